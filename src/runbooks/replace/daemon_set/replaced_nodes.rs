//! The nodes that have given up their old pod: which revision they ran, and whether they are still there.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    cluster::Resource,
    engine::{after, seconds},
    objects::{Pod, Workload},
    runbooks::replace::facts::OldPod,
};

/// A node that goes down this soon after it got the new revision may have gone down for that reason.
pub const SUSPECT_FOR: SignedDuration = seconds(600);

/// Keeps a record within its size.
pub const NODES_KEPT: usize = 60;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplacedNodes {
    /// The hash of the revision that is being rolled out.
    pub new_revision: String,
    /// The one that most nodes ran.
    old_revision: String,
    /// By node, where it was another.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    other_revisions: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<String, NodeWatch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeWatch {
    Unproven,
    /// Its new pod has soaked. If it goes before this time, that still counts against the revision.
    SoakedUntil(Timestamp),
    /// It was on its way out while it was still healthy.
    Retiring,
}

impl ReplacedNodes {
    pub fn before_any<'a>(new_revision: &str, old_pods: impl Iterator<Item = &'a Pod>) -> Self {
        let mut by_revision = BTreeMap::<_, Vec<_>>::new();
        old_pods.for_each(|pod| by_revision.entry(pod.revision()).or_default().push(pod.node()));
        let usual = by_revision.iter().max_by_key(|(_, nodes)| nodes.len()).map_or("", |(revision, _)| *revision);
        by_revision.remove(usual);
        let others = by_revision
            .iter()
            .flat_map(|(revision, nodes)| nodes.iter().map(move |node| (node.to_string(), revision.to_string())));
        Self {
            new_revision: new_revision.to_owned(),
            old_revision: usual.to_owned(),
            other_revisions: others.take(NODES_KEPT).collect(),
            nodes: BTreeMap::new(),
        }
    }

    pub fn includes(&self, node: &str) -> bool {
        self.nodes.contains_key(node)
    }

    pub fn old_revision_of(&self, node: &str) -> &str {
        self.other_revisions.get(node).unwrap_or(&self.old_revision)
    }

    pub fn unproven(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().filter(|(_, watch)| **watch == NodeWatch::Unproven).map(|(name, _)| name.as_str())
    }

    /// Goes into the record before the eviction is sent, since the node may be gone by the next look.
    pub fn note(&mut self, (node, old): OldPod) {
        self.watch(node.name(), if node.is_retiring() { NodeWatch::Retiring } else { NodeWatch::Unproven });
        if old.revision() != self.old_revision && self.includes(node.name()) {
            self.other_revisions.insert(node.name().to_owned(), old.revision().to_owned());
        }
    }

    pub fn watch(&mut self, node: &str, watch: NodeWatch) {
        if self.nodes.len() >= NODES_KEPT && !self.includes(node) {
            let until = |watch: &NodeWatch| if let NodeWatch::SoakedUntil(until) = watch { Some(*until) } else { None };
            let oldest = self.nodes.iter().filter_map(|(name, watch)| Some((until(watch)?, name.clone()))).min();
            let Some((_, oldest)) = oldest else { return };
            self.forget(&oldest);
        }
        self.nodes.insert(node.to_owned(), watch);
    }

    pub fn forget(&mut self, node: &str) {
        self.nodes.remove(node);
        self.other_revisions.remove(node);
    }

    /// The nodes that have gone since they lost their old pod, and were not on their way out.
    pub fn lost(&self, workload: &Workload, began: Timestamp, now: Timestamp) -> Vec<String> {
        let counts = |watch: &NodeWatch| match watch {
            NodeWatch::Unproven => true,
            NodeWatch::SoakedUntil(until) => now < *until,
            NodeWatch::Retiring => false,
        };
        let watched = self.nodes.iter().filter(|(_, watch)| counts(watch)).map(|(name, _)| name.as_str());
        // The DaemonSet controller can take a pod, and its node can go, between two looks. The new pod outlasts it.
        let is_unseen = |pod: &&Pod| {
            let created = pod.metadata.creation_timestamp;
            let is_recent = created.is_some_and(|created| began <= created && now < after(created, SUSPECT_FOR));
            pod.revision() == self.new_revision && is_recent && !pod.is_ready() && !self.includes(pod.node())
        };
        let unseen = workload.pods().filter(is_unseen).map(Pod::node);
        watched.chain(unseen).filter(|name| workload.node(name).is_none()).map(str::to_owned).collect()
    }
}
