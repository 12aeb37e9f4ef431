//! Why a registry does not give an image, in words and with its fix.

use super::clue::PodContext;
use crate::{
    api::{Blame, Cause, ObjectRef},
    objects::{
        Node,
        messages::Reason::{self, *},
    },
    text::{between, some_of},
};

/// The registry in an image's name.
pub fn host_of(image: &str) -> &str {
    match image.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => "docker.io",
    }
}

pub fn explain(it: PodContext, reason: Reason, container: &str, seen: &str) -> Cause {
    let (workload, pod) = (it.workload, it.pod);
    let named = between(seen, "sandbox image \"", "\"").or(between(seen, "image \"", "\""));
    let image = pod.container(container).map(|it| it.image.as_str()).or(named).unwrap_or("of the pod's sandbox");
    // A mirror or a redirect may be the host that fails.
    let host = between(seen, "https://", "/").or(between(seen, "http://", "/")).unwrap_or(host_of(image));
    let host = host.split(['"', ' ', '\\']).next().unwrap_or(host);
    let cause = |message: String| Cause::new(reason, message);
    match reason {
        ImagePullUnauthorized => {
            let secrets = some_of(pod.spec.image_pull_secrets.iter().map(|secret| &secret.name));
            if let Some(event) = workload.warnings_on(pod).find(|it| it.reason == "FailedToRetrieveImagePullSecret") {
                let absent = between(&event.message, "(", ")").unwrap_or(&secrets);
                let first = absent.split(',').next().unwrap_or_default();
                return cause(format!(
                    "{host} refuses the image {image}, and the pod's pull secret {absent} does not exist"
                ))
                .seen(format!("Pod {}: {event}", pod.metadata.name))
                .advise(
                    workload.fix(format!("Create it in the namespace {}, or correct its name", pod.metadata.namespace)),
                )
                .blaming(Blame::Missing(ObjectRef::new("Secret", &pod.metadata.namespace, first)));
            }

            let sent = match secrets.as_str() {
                "" => "no pull secret was sent".to_owned(),
                _ => format!("the pod has the pull secrets {secrets}"),
            };
            Cause { blames: Blame::Registry(host.to_owned()), ..cause(format!("{host} refuses the image {image}, and {sent}")) }
                    .advise("Check the image's name as well as the credentials: registries give this answer for a repository that does not exist.")
                    .advise(workload.fix(format!("Name a pull secret for {host} under imagePullSecrets")))
        }
        ImagePullRateLimited if seen.contains("QPS exceeded") => {
            cause(format!("the kubelet's own pull limit holds back the image {image}"))
                .advise("This clears by itself. If it recurs, raise the kubelet's registryPullQPS.")
        }
        ImagePullRateLimited => cause(format!("{host} is rate-limiting image pulls"))
            .advise(workload.fix("Wait, or set imagePullSecrets or a mirror's image")),
        RegistryUnreachable => cause(format!("nodes cannot reach the registry {host}"))
            .advise(format!("Check DNS, the proxy and the firewall between the nodes and {host}, and that it is up.")),
        RegistryUntrusted => {
            cause(format!("nodes cannot make a trusted connection to the registry {host}")).advise(format!(
                "Serve {host} over HTTPS with a valid certificate, and add its CA to the nodes' container runtime."
            ))
        }
        ImageWrongPlatform => {
            let platform = workload.node(pod.node()).map_or("the node's platform".to_owned(), Node::platform);
            cause(format!("the image {image} is not built for {platform}"))
                .advise(workload.fix("Use a multi-platform image, or select only nodes that it suits,"))
        }
        _ => cause(format!("the image {image} does not exist"))
            .advise(workload.fix("Push the image, or correct its name and tag")),
    }
}
