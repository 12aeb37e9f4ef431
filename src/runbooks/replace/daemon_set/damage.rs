//! The nodes that a repair has left without a working pod, and how they get one again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{journal::DaemonSetJournal, node_check::Touched, replaced_nodes::NODES_KEPT};
use crate::{
    cluster::Write,
    engine::RecoveryState,
    objects::Pod,
    runbooks::replace::{DaemonSetRepair, tags::Tags},
};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BrokenNodes {
    /// The hash of the revision that our eviction brought onto them.
    revision: String,
    /// By node, the uid of the pod that followed our eviction. It is empty until that pod is seen.
    successors: BTreeMap<String, String>,
    /// A revision that takes nodes down leaves no broken pod, and a DaemonSet with no nodes left looks healthy.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_lost_nodes: bool,
    /// The nodes on which that revision did harm although its pod may be Ready, and since when.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    harmed: BTreeMap<String, Timestamp>,
    #[serde(skip_serializing_if = "String::is_empty")]
    harmful_revision: String,
    #[serde(skip_serializing_if = "Tags::is_empty")]
    unsteady: Tags,
}

impl BrokenNodes {
    pub fn harmed(&self) -> impl Iterator<Item = (&str, Timestamp)> {
        self.harmed.iter().map(|(node, since)| (node.as_str(), *since))
    }

    fn does_harm(&self, pod: &Pod) -> bool {
        self.harmed.contains_key(pod.node()) && pod.revision() == self.harmful_revision
    }
}

fn works(pod: &Pod, now: Timestamp) -> bool {
    pod.is_ready() && !pod.is_unsteady(now)
}

impl DaemonSetRepair {
    /// It does not go by the template, which may already have been put back.
    pub fn broken_nodes(&self, journal: &DaemonSetJournal, now: Timestamp) -> Option<BrokenNodes> {
        let (members, replaced) = (journal.members.as_ref()?, journal.replaced.as_ref()?);
        let is_member = members.test();
        let is_failing_successor = |pod: &&Pod| {
            pod.revision() == replaced.new_revision
                && pod.metadata.creation_timestamp >= Some(members.since)
                && !works(pod, now)
                && self.facts.workload.node(pod.node()).is_some_and(&is_member)
        };
        let failing = self.facts.workload.pods().filter(is_failing_successor).map(Pod::node);
        let harmed: BTreeMap<_, _> =
            journal.node_check.harmed().map(|(node, watched)| (node.clone(), watched.since)).collect();
        let nodes: BTreeSet<_> = replaced
            .unproven()
            .chain(failing)
            .chain(journal.node_check.harmed().map(|(node, _)| node.as_str()))
            .collect();
        let successors = nodes.into_iter().take(NODES_KEPT).map(|node| (node.to_owned(), String::new())).collect();
        let has_lost_nodes =
            self.facts.workload.nodes.is_some() && !replaced.lost(&self.facts.workload, members.since, now).is_empty();
        let revision = replaced.new_revision.clone();
        let (harmful_revision, unsteady) = if harmed.is_empty() {
            Default::default()
        } else {
            (revision.clone(), journal.node_check.unsteady.clone())
        };
        let mut broken = BrokenNodes { revision, successors, has_lost_nodes, harmed, harmful_revision, unsteady };
        self.note_successors(&mut broken);
        Some(broken).filter(|broken| !self.is_whole(broken, now) || self.unhealthy_node(broken).is_some())
    }

    fn live_pod_on(&self, node: &str) -> Option<&Pod> {
        self.facts.workload.pods().find(|pod| pod.node() == node && !pod.metadata.is_deleting())
    }

    fn note_successors(&self, broken: &mut BrokenNodes) {
        for (node, uid) in broken.successors.iter_mut().filter(|(_, uid)| uid.is_empty()) {
            if let Some(pod) = self.live_pod_on(node).filter(|pod| pod.revision() == broken.revision) {
                uid.clone_from(&pod.metadata.uid);
            }
        }
    }

    fn is_whole(&self, broken: &BrokenNodes, now: Timestamp) -> bool {
        if broken.has_lost_nodes
            && self.facts.workload.revision.as_ref().is_none_or(|current| *current == broken.revision)
        {
            return false;
        }
        let is_read = self.facts.workload.pods.is_some() && self.facts.workload.nodes.is_some();
        let needs_a_pod = |name: &&String| {
            self.facts.workload.node(name).is_some_and(|node| self.set.spec.template.spec.selects(node))
        };
        let has_one =
            |name: &String| self.live_pod_on(name).is_some_and(|pod| works(pod, now) && !broken.does_harm(pod));
        broken.successors.is_empty() || (is_read && broken.successors.keys().filter(needs_a_pod).all(has_one))
    }

    /// What is still wrong on a harmed node. A restart or a reboot is over, and does not count.
    pub fn still_unhealthy(&self, node: &str, since: Timestamp, unsteady: &Tags) -> Option<String> {
        let (node, owner) = (self.facts.workload.node(node)?, &self.set.metadata);
        Touched { node, since, owner, unsteady, surroundings: &self.surroundings, is_untouched: &|_| false }.lingering()
    }

    fn unhealthy_node(&self, broken: &BrokenNodes) -> Option<String> {
        broken.harmed().find_map(|(node, since)| {
            let what = self.still_unhealthy(node, since, &broken.unsteady)?;
            Some(format!("the pod that did harm is replaced, but {node} has not come back: {what}"))
        })
    }

    /// Once the template has moved on, evicts each successor of ours that is not Ready or did harm, and no other pod.
    pub fn recover_nodes(&self, broken: &mut BrokenNodes, now: Timestamp) -> RecoveryState {
        if self.is_whole(broken, now) {
            return self.unhealthy_node(broken).map_or(RecoveryState::Whole, RecoveryState::Unhealthy);
        }
        self.note_successors(broken);
        let may_evict = self.facts.workload.is_observed() && self.set.spec.update_strategy.is_on_delete();
        let Some(current) =
            self.facts.workload.revision.as_ref().filter(|current| may_evict && **current != broken.revision)
        else {
            return RecoveryState::Waiting;
        };
        let is_ours = |pod: &&Pod| broken.successors.get(pod.node()) == Some(&pod.metadata.uid);
        if let Some(pod) = self
            .facts
            .workload
            .pods()
            .filter(is_ours)
            .find(|pod| (!pod.is_ready() || broken.does_harm(pod)) && !pod.metadata.is_deleting())
        {
            return RecoveryState::Write(Write::evict(pod));
        }
        // The pods that follow those evictions are ours too, should this template fail as well.
        if self.facts.workload.pods().filter(is_ours).all(|pod| pod.metadata.is_deleting()) {
            (broken.revision, broken.has_lost_nodes) = (current.clone(), false);
            broken.successors.values_mut().for_each(String::clear);
        }
        RecoveryState::Waiting
    }
}
