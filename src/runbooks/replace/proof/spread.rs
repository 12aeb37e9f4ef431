//! Whether topology spread constraints let a successor back into its old pod's domain, where its volumes are.

use std::collections::BTreeMap;

use super::successor::Successor;
use crate::{
    api::Cause,
    cluster::Resource,
    objects::{Node, Pod, Spread, Workload, messages::Reason},
};

/// A constraint may select the pods of other workloads too.
pub fn obstacle(workload: &Workload, successor: &Successor, node: &Node, old: &Pod) -> Option<Cause> {
    let is_other = |pod: &&Pod| {
        pod.metadata.namespace == old.metadata.namespace
            && !pod.metadata.is_controlled_by(workload.meta())
            && !pod.has_ended()
    };
    let others = || workload.neighbours.values().flat_map(|pods| pods.iter()).map(AsRef::as_ref).filter(is_other);
    let is_violated = |constraint: &&Spread| {
        let domain_of = |node: &Node| node.metadata.label(&constraint.topology_key).map(str::to_owned);
        let is_eligible = |node: &&Node| constraint.node_affinity_policy == "Ignore" || successor.spec.selects(node);
        let mut counts: BTreeMap<_, usize> =
            workload.all_nodes().filter(is_eligible).filter_map(domain_of).map(|it| (it, 0)).collect();
        let is_counted = |pod: &&Pod| {
            pod.metadata.uid != old.metadata.uid
                && constraint.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
                && constraint
                    .match_label_keys
                    .iter()
                    .all(|key| pod.metadata.labels.get(key) == successor.labels.get(key))
        };
        for domain in
            workload.pods().chain(others()).filter(is_counted).filter_map(|pod| domain_of(workload.node(pod.node())?))
        {
            counts.entry(domain).and_modify(|count| *count += 1);
        }
        let fewest =
            if counts.len() < constraint.min_domains { 0 } else { counts.values().copied().min().unwrap_or(0) };
        domain_of(node).and_then(|own| counts.get(&own)).is_some_and(|here| here + 1 - fewest > constraint.max_skew)
    };
    let required = successor.spec.required_spreads();
    let key = &required.into_iter().find(is_violated)?.topology_key;
    let cause = Cause::new(
        Reason::NoMatchingNode,
        format!("the spread over {key} would keep the new pod from where the old one is"),
    );
    let seen =
        format!("The {key} of {} has too many of the pods, and {} could not go back there", node.name(), old.name());
    Some(cause.at([node.name()]).seen(seen).advise(workload.fix("Raise maxSkew, or use ScheduleAnyway,")))
}
