//! The nodes that a repair has left without a working pod, and how they get one again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{journal::DaemonSetJournal, replaced_nodes::NODES_KEPT};
use crate::{cluster::Write, engine::RecoveryState, objects::Pod, runbooks::replace::DaemonSetRepair};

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
        let nodes: BTreeSet<_> = replaced.unproven().chain(failing).collect();
        let successors = nodes.into_iter().take(NODES_KEPT).map(|node| (node.to_owned(), String::new())).collect();
        let has_lost_nodes =
            self.facts.workload.nodes.is_some() && !replaced.lost(&self.facts.workload, members.since, now).is_empty();
        let mut broken = BrokenNodes { revision: replaced.new_revision.clone(), successors, has_lost_nodes };
        self.note_successors(&mut broken);
        Some(broken).filter(|broken| !self.is_whole(broken, now))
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
        let has_one = |name: &String| self.live_pod_on(name).is_some_and(|pod| works(pod, now));
        broken.successors.is_empty() || (is_read && broken.successors.keys().filter(needs_a_pod).all(has_one))
    }

    /// Once the template has moved on, evicts each successor of ours that is not Ready, and no other pod.
    pub fn recover_nodes(&self, broken: &mut BrokenNodes, now: Timestamp) -> RecoveryState {
        if self.is_whole(broken, now) {
            return RecoveryState::Whole;
        }
        self.note_successors(broken);
        let may_evict = self.facts.workload.is_observed() && self.set.spec.update_strategy.is_on_delete();
        let Some(current) =
            self.facts.workload.revision.as_ref().filter(|current| may_evict && **current != broken.revision)
        else {
            return RecoveryState::Waiting;
        };
        let is_ours = |pod: &&Pod| broken.successors.get(pod.node()) == Some(&pod.metadata.uid);
        if let Some(pod) =
            self.facts.workload.pods().filter(is_ours).find(|pod| !pod.is_ready() && !pod.metadata.is_deleting())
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
