//! What a probe is: a pod bound to one node, with the successor's images and the command `/dev/null`.
//!
//! The kubelet sets up its sandbox, pulls each image and checks its user, and cannot start it. The chart's admission
//! policy pins this shape.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::owned;
use crate::{
    cluster::{Namespace, Resource, UID_RANGE_ANNOTATION},
    engine::seconds,
    objects::{Container, Node, Pod, PodSpec, PullPolicy, Workload, amount},
    text::between,
};

pub const DEADLINE: SignedDuration = seconds(600);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Image<'a> {
    name: &'a str,
    pull_policy: PullPolicy,
    /// With `runAsNonRoot` and no `runAsUser`, the kubelet goes by the user in the image.
    must_name_a_user: bool,
}

fn image_of<'a>(spec: &PodSpec, container: &'a Container) -> Image<'a> {
    let (own, shared) = (&container.security_context, &spec.security_context);
    let must_name_a_user = own.run_as_non_root.or(shared.run_as_non_root) == Some(true)
        && own.run_as_user.or(shared.run_as_user).is_none();
    Image { name: &container.image, pull_policy: container.image_pull_policy, must_name_a_user }
}

fn volume_images(spec: &PodSpec) -> impl Iterator<Item = Image<'_>> {
    let volumes = spec.volumes.iter().filter_map(|volume| volume.image.as_ref());
    volumes.map(|it| Image { name: &it.reference, pull_policy: it.pull_policy, must_name_a_user: false })
}

fn images(spec: &PodSpec) -> BTreeSet<Image<'_>> {
    spec.all_containers().map(|container| image_of(spec, container)).chain(volume_images(spec)).collect()
}

/// Whether the successor needs anything of the runtime or a registry that `old` does not show to work.
pub fn asks_anything_new(successor: &PodSpec, old: &Pod) -> bool {
    let has_run =
        |it: &&Container| old.is_ready() || old.statuses().any(|status| status.name == it.name && status.has_run());
    let of_containers = old.spec.all_containers().filter(has_run).map(|container| image_of(&old.spec, container));
    let shown: Vec<_> = of_containers.chain(volume_images(&old.spec).filter(|_| old.is_ready())).collect();
    let is_new = |image: &Image| {
        image.pull_policy == PullPolicy::Always
            || !shown.iter().any(|old| old.name == image.name && (old.must_name_a_user || !image.must_name_a_user))
    };
    let was = &old.spec;
    images(successor).iter().any(is_new)
        || successor.service_account_name != was.service_account_name
        || successor.image_pull_secrets != was.image_pull_secrets
        || successor.runtime_class_name != was.runtime_class_name
}

/// The user that a probe runs as, where its image need not name one.
pub fn user_in(namespace: Option<&Namespace>) -> u32 {
    const NOBODY: u32 = 65534;
    let range = namespace.and_then(|namespace| namespace.metadata.annotation(UID_RANGE_ANNOTATION));
    range.and_then(|range| range.split(['/', '-']).next()?.parse().ok()).filter(|user| *user != 0).unwrap_or(NOBODY)
}

pub struct ProbePod<'a> {
    pub workload: &'a Workload,
    pub successor: &'a PodSpec,
    pub node: &'a Node,
    pub name: &'a str,
    pub holder: String,
    pub user: u32,
}

impl ProbePod<'_> {
    /// Asks for nothing at first, and after each refusal looks more like the workload's own pod. `None` if no form is left.
    pub fn after(&self, refusals: &[String]) -> Option<Value> {
        let equal = |amounts: Value| json!({"requests": amounts, "limits": amounts});
        let resources = match refusals {
            [] => equal(json!({"cpu": "0", "memory": "0"})),
            [refusal] => {
                equal(json!({"cpu": minimum(refusal, "cpu", "10m"), "memory": minimum(refusal, "memory", "32Mi")}))
            }
            [_, _] => self.own_resources(),
            _ => return None,
        };
        let mut pod = self.pod(&resources);
        for container in pod["spec"]["containers"].as_array_mut().into_iter().flatten().filter(|_| !refusals.is_empty())
        {
            // Some rules ask every container for these. It never runs, so they never do.
            let never = json!({"tcpSocket": {"port": 1}, "initialDelaySeconds": DEADLINE.as_secs()});
            container["livenessProbe"] = never.clone();
            container["readinessProbe"] = never;
        }
        Some(pod)
    }

    /// Without devices, which a probe must not take from anyone.
    fn own_resources(&self) -> Value {
        let smallest = self.successor.containers.iter().min_by_key(|it| amount(&it.resources.requests, "cpu"));
        let mut resources = smallest.map(|container| container.resources.clone()).unwrap_or_default();
        for amounts in [&mut resources.requests, &mut resources.limits] {
            amounts.retain(|name, _| matches!(name.as_str(), "cpu" | "memory" | "ephemeral-storage"));
        }
        json!(resources)
    }

    /// The priority is never copied, lest the kubelet evict for a probe.
    fn pod(&self, resources: &Value) -> Value {
        let (spec, images) = (self.successor, images(self.successor));
        let names: Vec<_> = (0..images.len()).map(|index| format!("image-{index}")).collect();
        let container = |(name, image): (&String, Image)| {
            let mut security = json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
            if !image.must_name_a_user {
                security["runAsUser"] = self.user.into();
            }
            json!({
                "name": name,
                "image": image.name,
                "imagePullPolicy": image.pull_policy,
                "command": ["/dev/null"],
                "resources": resources,
                "securityContext": security,
            })
        };
        // Rules ask for label keys, and selectors for their values.
        let keys = self.workload.template().metadata.labels.keys();
        let mut labels = owned::labels(
            self.workload.selector(),
            self.workload.meta(),
            keys.map(|key| (key.clone(), owned::PLACEHOLDER.to_owned())).collect(),
            &self.holder,
        );
        labels.insert("sidecar.istio.io/inject".to_owned(), "false".to_owned());
        labels.insert("apiserver-proxy.networking.gardener.cloud/inject".to_owned(), "disable".to_owned());
        let mut pod = json!({
            "metadata": {
                "namespace": self.workload.meta().namespace,
                "name": self.name,
                "labels": labels,
                "annotations": {
                    "linkerd.io/inject": "disabled",
                    "sidecar.istio.io/inject": "false",
                    "kuma.io/sidecar-injection": "disabled",
                    "eks.amazonaws.com/skip-containers": names.join(","),
                },
                "ownerReferences": [self.workload.target().as_owner()],
            },
            "spec": {
                "nodeName": self.node.name(),
                "restartPolicy": "Never",
                "activeDeadlineSeconds": DEADLINE.as_secs(),
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "hostNetwork": spec.host_network,
                "serviceAccountName": spec.service_account_name,
                "imagePullSecrets": spec.image_pull_secrets,
                "tolerations": self.workload.tolerations(),
                "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": names.iter().zip(images).map(container).collect::<Value>(),
            },
        });
        if !spec.runtime_class_name.is_empty() {
            pod["spec"]["runtimeClassName"] = spec.runtime_class_name.as_str().into();
        }
        pod
    }
}

/// From a LimitRange's "minimum cpu usage per Container is 100m, but request is 0".
fn minimum<'a>(refusal: &'a str, resource: &str, otherwise: &'a str) -> &'a str {
    let sentence = between(refusal, &format!("minimum {resource} usage per "), ",");
    sentence.and_then(|sentence| sentence.split(' ').nth(2)).unwrap_or(otherwise)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{objects::Pod, testing::yaml};

    #[test]
    fn only_what_the_old_pod_does_not_show_is_new() {
        let old: Pod =
            yaml("{spec: {containers: [{image: a}]}, status: {conditions: [{type: Ready, status: 'True'}]}}");
        for (successor, is_new) in [
            ("containers: [{image: a}]", false),
            ("containers: [{image: b}]", true),
            ("containers: [{image: a, imagePullPolicy: Always}]", true),
            ("containers: [{image: a}], initContainers: [{image: b}]", true),
            ("containers: [{image: a}], volumes: [{image: {reference: b}}]", true),
            ("containers: [{image: a}], imagePullSecrets: [{name: new}]", true),
            ("containers: [{image: a}], serviceAccountName: new", true),
            ("containers: [{image: a}], runtimeClassName: new", true),
            ("containers: [{image: a}], securityContext: {runAsNonRoot: true}", true),
            ("containers: [{image: a, securityContext: {runAsUser: 1}}], securityContext: {runAsNonRoot: true}", false),
        ] {
            assert_eq!(asks_anything_new(&yaml(&format!("{{{successor}}}")), &old), is_new, "{successor}");
        }
    }

    #[test]
    fn a_limit_range_names_its_minimum() {
        let refusal =
            "[minimum cpu usage per Container is 100m, but request is 0, minimum memory usage per Pod is 64Mi, but";
        assert_eq!(["cpu", "memory", "other"].map(|resource| minimum(refusal, resource, "1")), ["100m", "64Mi", "1"]);
    }
}
