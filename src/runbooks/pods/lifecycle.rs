//! The pod has ended, or does not end.

use jiff::{SignedDuration, Timestamp};

use super::{Clue, clue::PodContext, explain::under_pressure, sandbox::by_message};
use crate::{
    api::Cause,
    cluster::Resource,
    engine::after,
    objects::{
        Pod, Workload,
        messages::{Reason, Reason::*},
    },
    text::{between, some_of},
};

/// What a kubelet may take, after the grace period, to kill the containers and unmount the volumes.
const TEARDOWN: SignedDuration = SignedDuration::from_mins(1);

/// A deletion's timestamp is the end of its grace period.
pub fn is_overdue(pod: &Pod, now: Timestamp) -> bool {
    pod.metadata.deletion_timestamp.is_some_and(|deadline| after(deadline, TEARDOWN) <= now)
}

pub fn stuck_terminating(it: PodContext) -> Option<Clue> {
    let (workload, pod) = (it.workload, it.pod);
    let deadline = pod.metadata.deletion_timestamp.filter(|_| is_overdue(pod, workload.read_at))?;
    let (seen, finalizers) = (format!("it should have been gone at {deadline}"), some_of(&pod.metadata.finalizers));
    let clue = match workload.warnings_on(pod).find(|event| event.reason == "FailedKillPod") {
        Some(event) => {
            let clue = it.clue(StuckTerminating, "the kubelet cannot stop a deleted pod", format!("{seen}; {event}"));
            clue.advise("Look at the container runtime on these nodes, and at the CNI if the error names it.")
        }
        None if !finalizers.is_empty() => {
            let message = format!("a deleted pod is kept by the finalizer {finalizers}");
            it.clue(StuckTerminating, message, seen).advise("Fix the controller that set the finalizer.").in_time()
        }
        None => {
            let clue = it.clue(StuckTerminating, "a deleted pod is stuck Terminating", seen).in_time();
            clue.advise("Read the kubelet's log on these nodes: a volume may not unmount.")
        }
    };
    Some(clue.advise("Do not force the deletion: its containers may still be running."))
}

/// From what the kubelet said when it evicted or rejected a pod.
pub fn eviction(workload: &Workload, node: &str, message: &str) -> (Reason, Cause) {
    let condition = between(message, "condition: [", "]").map(str::to_owned);
    let shortage = between(message, "low on resource: ", ".").map(|resource| format!("pressure on {resource}"));
    match condition.or(shortage) {
        Some(pressure) => (NodeUnderPressure, under_pressure(node, &pressure)),
        None if message.contains("exceed") => {
            let cause =
                Cause::new(Evicted, "the kubelet evicts the pod for using more ephemeral storage than its limit");
            let advice = "Raise the ephemeral-storage limit or the emptyDir's sizeLimit, or write to a volume,";
            (Evicted, cause.advise(workload.fix(advice)))
        }
        None => {
            let cause = Cause::new(Evicted, "pods keep failing on their node, and being replaced");
            (Evicted, cause.advise_running("Look at its Events", workload.kubectl("describe")))
        }
    }
}

pub fn evicted(it: PodContext) -> Option<Clue> {
    let status = Some(&it.pod.status).filter(|status| status.reason == "Evicted")?;
    let (reason, cause) = eviction(it.workload, it.pod.node(), &status.message);
    Some(it.clue_from(reason, vec![cause], format!("Evicted: {}", status.message)))
}

/// The kubelet checks again what the scheduler has, and more.
pub fn rejected(it: PodContext) -> Option<Clue> {
    let status = Some(&it.pod.status).filter(|_| it.pod.has_ended())?;
    let seen = format!("{} {}: {}", status.phase, status.reason, status.message);
    Some(match status.reason.as_str() {
        reason if reason.starts_with("OutOf") => super::scheduler::by_verdict(it, InsufficientResources, seen),
        "NodePorts" => super::scheduler::by_verdict(it, HostPortConflict, seen),
        "NodeAffinity" => super::scheduler::by_verdict(it, NoMatchingNode, seen),
        "SysctlForbidden" | "AppArmor" | "PodOSNotSupported" => by_message(it, ContainerConfigInvalid, "", seen),
        "UnexpectedAdmissionError" | "TopologyAffinityError" | "SMTAlignmentError" => {
            let clue = it.clue(
                InsufficientResources,
                "the kubelet cannot allocate the devices or CPUs that the pod asks for",
                seen,
            );
            clue.advise_running("Check the node's device plugin and topology policy", it.pod.kubectl("describe"))
        }
        _ => it.unknown("pods have terminated and are not restarted", seen).in_time(),
    })
}
