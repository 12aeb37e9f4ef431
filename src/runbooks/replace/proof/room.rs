//! Whether a node has room for the successor, and whether another pod would take that room first.

use super::{affinity, successor::Successor};
use crate::{
    api::Cause,
    cluster::Resource,
    objects::{Node, Pod, PodSpec, Workload, messages::Reason, port_holders, shortages, untolerated},
};

fn fits(spec: &PodSpec, node: &Node, neighbours: &[&Pod]) -> bool {
    shortages(spec, node, neighbours).is_empty() && port_holders(spec, neighbours).is_empty()
}

/// The room that an old pod frees is not kept for its successor. A waiting pod is already in the scheduler's queue.
pub fn rivals(workload: &Workload, successor: &Successor, node: &Node, old: &Pod) -> Option<Cause> {
    let (without_old, waiting) = (workload.neighbours_of(node.name(), old)?, workload.neighbours_of("", old)?);
    let with_old: Vec<_> = without_old.iter().copied().chain([old]).collect();
    // The successor would preempt a pod of lower priority. Before admission, the old pod's priority stands in.
    let priority = successor.spec.priority.or(old.spec.priority).unwrap_or(0);
    let can_keep_it =
        |pod: &Pod| pod.spec.priority.unwrap_or(0) >= priority || successor.spec.preemption_policy == "Never";
    let is_repelled = |pod: &Pod| affinity::repel(successor, &old.metadata.namespace, pod);
    // A pod that would fit as things are waits for something else, unless the scheduler is about to place it here.
    let waits_for_this_room = |pod: &Pod| {
        pod.status.nominated_node_name == node.name()
            || (fits(&pod.spec, node, &without_old) && (!fits(&pod.spec, node, &with_old) || is_repelled(pod)))
    };
    let is_rival = |pod: &&Pod| {
        !pod.metadata.is_deleting()
            && pod.spec.scheduling_gates.is_empty()
            && can_keep_it(pod)
            && pod.spec.selects(node)
            && untolerated(node, &pod.spec.tolerations).is_empty()
            && waits_for_this_room(pod)
    };
    let mut taken = without_old.clone();
    let rival = waiting.into_iter().filter(is_rival).find(|&rival| {
        let alone: Vec<_> = without_old.iter().copied().chain([rival]).collect();
        if fits(&rival.spec, node, &taken) {
            taken.push(rival);
        }
        is_repelled(rival) || !fits(&successor.spec, node, &alone) || !fits(&successor.spec, node, &taken)
    })?;
    let cause = Cause::new(Reason::InsufficientResources, "a Pending pod would take the room that the old pod frees");
    let seen = format!(
        "Pod {} waits for room on {}, and the new pod could not preempt it",
        rival.metadata.path(),
        node.name()
    );
    Some(
        cause
            .at([node.name()])
            .seen(seen)
            .advise(workload.fix("Make room for the Pending pod, or give this one a higher priority")),
    )
}
