//! What the repair of a DaemonSet keeps in its record.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{node_check::NodeCheck, replaced_nodes::ReplacedNodes};
use crate::{
    api::Cause,
    cluster::Resource,
    engine::Failure,
    objects::{Node, Pod, Workload},
    runbooks::replace::{
        Probes,
        metrics::MetricJournal,
        probe_journal::{ProbeJournal, is_default},
        tags::Tags,
    },
    text::{clip, some_of},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DaemonSetJournal {
    /// The nodes that had a pod when the repair began, and when that was.
    pub members: Option<Members>,
    #[serde(flatten)]
    pub probes: ProbeJournal,
    pub patch: Patch,
    #[serde(rename = "taken", skip_serializing_if = "Option::is_none")]
    pub replaced: Option<ReplacedNodes>,
    #[serde(skip_serializing_if = "is_default")]
    pub node_check: NodeCheck,
    #[serde(skip_serializing_if = "is_default")]
    pub metrics: MetricJournal,
    /// From the failure on, if the policy asks for a restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
}

impl DaemonSetJournal {
    pub fn has_switched(&self) -> bool {
        matches!(self.patch, Patch::SentAt(_) | Patch::TakenBack)
    }

    /// From here on, a missing marker is our own doing and no owner's revert.
    pub fn note_undo(&mut self) -> Probes {
        if let Patch::SentAt(_) = self.patch {
            self.patch = Patch::TakenBack;
        }
        self.probes.note_undo()
    }
}

/// How the switch to RollingUpdate stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Patch {
    #[default]
    NotSent,
    /// On its way to, or in force on, a later generation than this.
    SentAt(i64),
    TakenBack,
    Reverted,
}

/// The nodes that had a pod. Short hashes of the smaller half keep 5,000 nodes within a record's size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Members {
    pub since: Timestamp,
    #[serde(flatten)]
    list: List,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum List {
    Only(Tags),
    AllBut(Tags),
}

impl Members {
    pub fn now(workload: &Workload, since: Timestamp) -> Self {
        let occupied: BTreeSet<_> = workload.pods().map(Pod::node).collect();
        let (with, without): (Vec<_>, Vec<_>) = workload.all_nodes().partition(|node| occupied.contains(node.name()));
        let tags = |nodes: Vec<&Node>| Tags::of(nodes.into_iter().map(Resource::name));
        Self {
            since,
            list: if with.len() <= without.len() + 100 { List::Only(tags(with)) } else { List::AllBut(tags(without)) },
        }
    }

    pub fn test(&self) -> impl Fn(&Node) -> bool {
        let (List::Only(tags) | List::AllBut(tags)) = &self.list;
        let is_listed = tags.test();
        move |node| match self.list {
            List::Only(_) => is_listed(node.name()),
            List::AllBut(_) => !is_listed(node.name()) && node.metadata.creation_timestamp <= Some(self.since),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    pub since: Timestamp,
    /// The failure, kept because the pod that shows it goes away.
    pub message: String,
    pub cause: Option<Cause>,
    /// By node, until its old pod is Ready.
    pub tries: BTreeMap<String, Try>,
    pub restored: usize,
    /// How old the successor was when it failed. Younger ones may be about to fail too.
    #[serde(default)]
    pub failed_after_seconds: i64,
    /// When the last old pod was Ready again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub done_at: Option<Timestamp>,
}

/// One for each pod that stood in the way, so that a write which is sent again uses none up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Try {
    pub number: u32,
    pub against: String,
}

const PLACES_KEPT: usize = 8;

impl Restore {
    pub fn after(failure: Failure, age: SignedDuration, now: Timestamp) -> Self {
        let (message, mut cause) = (clip(&failure.message, 400), failure.causes.into_iter().next());
        cause.iter_mut().for_each(|cause| cause.places.truncate(PLACES_KEPT));
        Self {
            since: now,
            message,
            cause,
            tries: BTreeMap::new(),
            restored: 0,
            done_at: None,
            failed_after_seconds: age.as_secs(),
        }
    }

    pub fn ending(&self, reason: &'static str, outcome: &str) -> Failure {
        Failure {
            causes: Vec::from_iter(self.cause.clone()),
            ..Failure::new(reason, format!("{}; {outcome}", self.message))
        }
    }

    pub fn failed(&self, why: &str) -> Failure {
        self.ending("RestoreFailed", &format!("the old pod did not come back: {why}"))
    }

    pub fn timed_out(&self) -> Failure {
        self.failed(&format!("still without a working pod: {}", some_of(self.tries.keys())))
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::replaced_nodes::{NODES_KEPT, NodeWatch},
        *,
    };

    #[test]
    fn on_5000_nodes_the_journal_leaves_room_for_the_rest_of_the_record() {
        let names: Vec<_> =
            (0..5000).map(|node| format!("ip-10-100-100-{node:04}.eu-central-1.compute.internal")).collect();
        let now = crate::testing::time("10:00:00");
        let members = Members { since: now, list: List::Only(Tags::of(names[..2550].iter().map(String::as_str))) };
        let mut journal = DaemonSetJournal { members: Some(members), ..DaemonSetJournal::default() };
        journal.node_check.note_unsteady(names.iter().cloned());
        let replaced = journal.replaced.insert(ReplacedNodes::default());
        for name in &names[..200] {
            let mut node = Node::default();
            (node.metadata.name, node.status.node_info.boot_id) = (name.clone(), name.clone());
            replaced.watch(name, NodeWatch::Unproven);
            journal.node_check.watch(&node, now);
        }
        journal.node_check.nodes.values_mut().for_each(|it| it.ready_at = Some(now));
        let size = |journal: &DaemonSetJournal| serde_json::to_vec(journal).unwrap().len();
        assert!(size(&journal) < 23 * 1024, "{}", size(&journal));

        let failure =
            Failure { causes: vec![Cause::new("NodeHarmed", "").at(&names)], ..Failure::new("NodeHarmed", "") };
        let mut restore = Restore::after(failure, SignedDuration::ZERO, now);
        restore
            .tries
            .extend(names[..NODES_KEPT].iter().map(|name| (name.clone(), Try { number: 1, against: "u".repeat(36) })));
        names[..20].iter().for_each(|name| journal.node_check.mark_harmed(name, now));
        journal.node_check.keep_only_trouble();
        journal.restore = Some(restore);
        assert!(size(&journal) < 28 * 1024, "{}", size(&journal));
    }
}
