//! The kubelet or the runtime cannot set the pod up.

use super::{
    Clue,
    clue::{Origin, PodContext},
    explain::{network_not_ready, under_pressure},
    registry,
};
use crate::{
    api::{Blame, ObjectRef},
    objects::{
        ContainerStatus, Event, messages,
        messages::{Reason, Reason::*},
    },
    text::{between, some_of},
};

/// The kubelet tries a sandbox again, and a busy runtime may fail the first few.
const TRIES: u32 = 3;

/// An Event may be older than its cure, so it counts only while the pod is still at that stage.
pub fn warnings<'a>(it: PodContext<'a>, reasons: &'a [&str]) -> impl Iterator<Item = &'a Event> {
    let is_past_sandbox = it.pod.statuses().any(ContainerStatus::has_run)
        || it.pod.status.conditions.is_true("PodReadyToStartContainers");
    it.workload.warnings_on(it.pod).filter(move |event| !is_past_sandbox && reasons.contains(&event.reason.as_str()))
}

pub fn no_network(it: PodContext, seen: String) -> Clue {
    it.clue_from(NetworkNotReady, vec![network_not_ready()], seen)
}

/// Such a kubelet does not look at the pod's volumes, though it complains of them too.
pub fn without_network(it: PodContext) -> Option<Clue> {
    let node_has_recovered = it.workload.node(it.pod.node()).is_some_and(|node| node.is_ready());
    let event = warnings(it, &["NetworkNotReady"]).next()?;
    let mut others = warnings(it, &["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"]);
    let is_outdated = node_has_recovered && others.any(|other| other.last_seen() > event.last_seen());
    (!is_outdated).then(|| no_network(it, event.to_string()))
}

pub fn not_created(it: PodContext) -> Option<Clue> {
    let event = warnings(it, &["FailedCreatePodSandBox"]).next()?;
    Some(match messages::of_start(&event.message) {
        Some(reason) => by_message(it, reason, "", event.to_string()),
        None => {
            let tries: u32 =
                warnings(it, &["FailedCreatePodSandBox"]).map(Event::times_seen).fold(0, u32::saturating_add);
            let message = "the runtime cannot create the pod's sandbox, for the reason that the evidence gives";
            it.unknown(message, event).definite_if(tries > TRIES)
        }
    })
}

/// For a reason that was read from a message, whichever part of the kubelet gave it.
pub fn by_message<'a>(it: PodContext<'a>, reason: Reason, container: &str, seen: String) -> Clue<'a> {
    let (workload, pod) = (it.workload, it.pod);
    let origin = match reason {
        VolumeMountFailed if seen.contains("hostPath") => Origin::HostPath,
        ContainerConfigInvalid if seen.starts_with("CreateContainerError") => Origin::Runtime,
        _ => Origin::Other,
    };
    let clue =
        |message: &str, advice: &str| it.clue(reason, message, &seen).advise(workload.fix(advice)).coming_from(origin);
    match reason {
        ImageNotFound
        | ImagePullUnauthorized
        | ImagePullRateLimited
        | RegistryUnreachable
        | RegistryUntrusted
        | ImageWrongPlatform => it.clue_from(reason, vec![registry::explain(it, reason, container, &seen)], &seen),
        MissingReference => {
            let what = match (messages::missing_object(&seen), between(&seen, "couldn't find key ", "\n")) {
                (Some((kind, name)), _) => format!("the {kind} {name}"),
                (None, Some(key)) => format!("the key {key}"),
                (None, None) => "a key of a ConfigMap or Secret".to_owned(),
            };
            let namespace = &pod.metadata.namespace;
            // A key that is missing is named with its Secret's namespace and name.
            let lacks_key = seen.split_once(" in Secret ").and_then(|(_, path)| path.trim().rsplit('/').next());
            let lacks_key = lacks_key.map(|name| Blame::Dependency(ObjectRef::new("Secret", namespace, name)));
            let blame = messages::blame_in(&seen, namespace).or(lacks_key).unwrap_or_default();
            it.clue_from(reason, vec![workload.missing(&what).blaming(blame)], &seen)
        }
        NetworkNotReady => no_network(it, seen),
        NodeUnderPressure => it.clue_from(reason, vec![under_pressure(pod.node(), "disk pressure")], &seen),
        HostPortConflict => {
            let ports = some_of(pod.spec.host_ports().iter().map(ToString::to_string));
            it.clue_from(reason, vec![workload.port_taken(&ports)], &seen)
        }
        OutOfMemory => {
            let limit = pod.container(container).and_then(|it| it.resources.limits.get("memory"));
            let limit = limit.map_or(String::new(), |limit| format!(", with a limit of {}", limit.show("memory")));
            clue(&format!("the container {container} is killed for lack of memory{limit}"), "Raise its memory limit")
        }
        ContainerConfigInvalid if seen.contains("runAsNonRoot") => {
            clue("runAsNonRoot is set, and the image's user is root or is not numeric", "Give a numeric runAsUser")
        }
        ContainerConfigInvalid => {
            clue("the kubelet or the runtime refuses the pod's settings", "Correct the setting that the evidence names")
        }
        RuntimeNotConfigured => {
            let handler = between(&seen, "runtime for \"", "\"").unwrap_or("of the pod's RuntimeClass");
            let advice = "Configure the handler on these nodes, or select only nodes that have it,";
            clue(&format!("the node's container runtime lacks the handler {handler}"), advice)
        }
        VolumeMountFailed => {
            let volume = between(&seen, "volume \"", "\"").unwrap_or("that it needs");
            let advice = "Provide what the evidence names on these nodes, or correct the volume";
            clue(&format!("the kubelet cannot mount the volume {volume}"), advice)
        }
        _ => it.unknown("the pod cannot be started, for the reason that the evidence gives", &seen),
    }
}
