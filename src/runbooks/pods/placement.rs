//! Which of a pod's own rules keeps it off every node.

use super::clue::PodContext;
use crate::{
    api::{Blame, Cause},
    objects::{PodTerm, messages::Reason::*},
    text::some_of,
};

/// `verdict` is the scheduler's. Its later filters come first, since a node that reached one has passed the others.
pub fn unmet_rule(it: PodContext, verdict: &str) -> Cause {
    let (workload, spec) = (it.workload, &it.pod.spec);
    let topologies = |terms: &[PodTerm]| in_brackets(terms.iter().map(|term| term.topology_key.clone()));
    let has_labels = |node: &crate::objects::Node| {
        spec.node_selector.iter().all(|(key, value)| node.metadata.label(key) == Some(value))
    };
    let labels = in_brackets(spec.node_selector.iter().map(|(key, value)| format!("{key}={value}")));
    let tests = in_brackets(spec.affinity.node_tests());
    let (message, cure) = if verdict.contains("topology spread") {
        return spread(it);
    } else if verdict.contains("anti-affinity") {
        let keys = topologies(&spec.affinity.pod_anti_affinity.required);
        (format!("anti-affinity between pods rules out every node{keys}"), "Add a node, or make the rule preferred")
    } else if verdict.contains("pod affinity") {
        let keys = topologies(&spec.affinity.pod_affinity.required);
        (
            format!("no node is near the pods that the pod's affinity asks for{keys}"),
            "Start those pods, or loosen the rule",
        )
    } else if !labels.is_empty() && (tests.is_empty() || !workload.all_nodes().any(has_labels)) {
        (format!("no node meets the pod's node selector{labels}"), "Label or add a node, or correct the selector")
    } else {
        (format!("no node meets the pod's node affinity{tests}"), "Label or add a node, or loosen the rules")
    };
    Cause::new(NoMatchingNode, message).advise(workload.fix(cure))
}

fn spread(it: PodContext) -> Cause {
    let required = it.pod.spec.required_spreads();
    let keys: Vec<_> = required.map(|constraint| constraint.topology_key.clone()).collect();
    let nodes: Vec<_> = it.workload.nodes_selected_by(it.pod).collect();
    let is_on_no_node =
        |key: &&String| !nodes.is_empty() && nodes.iter().all(|node| node.metadata.label(key).is_none());
    match keys.iter().find(is_on_no_node) {
        Some(key) => {
            Cause::new(NoMatchingNode, format!("the pod's topology spread needs the label {key}, which no node has"))
                .advise(it.workload.fix("Label the nodes, or set whenUnsatisfiable: ScheduleAnyway"))
        }
        None => Cause::new(
            NoMatchingNode,
            format!("no node keeps the pod's topology spread{}", in_brackets(keys.into_iter())),
        )
        .advise(it.workload.fix("Make room where the fewest of its pods run, or raise maxSkew")),
    }
}

pub fn devices(it: PodContext) -> Cause {
    let claims =
        it.pod.spec.resource_claims.iter().flat_map(|it| [&it.resource_claim_name, &it.resource_claim_template_name]);
    let names: Vec<_> = claims.filter(|name| !name.is_empty()).cloned().collect();
    let message =
        format!("no node has free devices for the pod's resource claims{}", in_brackets(names.iter().cloned()));
    Cause::new(DevicesNotAllocated, message)
        .advise_running(
            "See which devices the drivers offer",
            crate::api::Command::kubectl("", "get").words("resourceslices -o yaml"),
        )
        .blaming(Blame::Devices(names))
}

fn in_brackets(names: impl Iterator<Item = String>) -> String {
    Some(some_of(names)).filter(|names| !names.is_empty()).map(|names| format!(" ({names})")).unwrap_or_default()
}
