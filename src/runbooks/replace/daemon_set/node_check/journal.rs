//! What the node check keeps in the record. Its size does not grow with the cluster.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    cluster::Resource,
    engine::seconds,
    objects::Node,
    runbooks::replace::{
        probe_journal::is_default,
        tags::{Tags, tag},
    },
};

/// The first nodes are watched for the whole repair, since slow harm shows there first. The others take turns.
const FIRST_NODES: usize = 4;
pub const RECENT_NODES: usize = 20;
const UNSTEADY_KEPT: usize = 300;
const SURVEY_HOLDS: SignedDuration = seconds(600);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeCheck {
    pub survey: Option<Survey>,
    /// The pods and the node conditions that were unhealthy before their node was touched.
    #[serde(skip_serializing_if = "is_default")]
    pub unsteady: Tags,
    #[serde(skip_serializing_if = "is_default")]
    pub network: NetworkBaseline,
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: BTreeMap<String, WatchedNode>,
    /// When the newest pod became Ready whose node has given its place to another.
    #[serde(skip_serializing_if = "is_default")]
    pub done_through: Option<Timestamp>,
    pub passed: u32,
    /// For each of the latest troubles that were put down to chance, how many nodes had passed by then.
    #[serde(skip_serializing_if = "is_default")]
    pub recent_troubles: Vec<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_troubles: u32,
    /// On how many nodes a probe could not tell whether the pod network works.
    #[serde(skip_serializing_if = "is_default")]
    pub unprobed: u32,
}

/// What one list of all pods showed, before the first of them went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Survey {
    pub at: Timestamp,
    /// Of a thousand nodes, how many had some new trouble in the ten minutes before.
    pub noise: u32,
    /// The best nodes to begin with, in order.
    pub first: Tags,
    pub late: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkBaseline {
    /// The last node that was probed before it lost its pod. Under RollingUpdate they go by name.
    pub through: String,
    /// The nodes whose pod network did not work then.
    pub broken: Tags,
    /// There were too many of those to list.
    pub is_absent: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WatchedNode {
    /// When it lost its old pod.
    pub since: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub boot: String,
    #[serde(skip_serializing_if = "is_default")]
    pub was_cordoned: bool,
    /// When its new pod last became Ready.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_at: Option<Timestamp>,
    /// How often that pod has lost its readiness, and until when a recurrence is waited for.
    #[serde(skip_serializing_if = "is_default")]
    pub lapses: u8,
    #[serde(skip_serializing_if = "is_default")]
    pub wary_until: Option<Timestamp>,
    /// How many probes of its pod network are done with.
    #[serde(skip_serializing_if = "is_default")]
    pub probes: u8,
    #[serde(skip_serializing_if = "is_default")]
    pub is_suspect: bool,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    #[default]
    Soaking,
    Passed,
    /// It had trouble, which counts only if that recurs on other nodes.
    Troubled,
    /// Someone cordoned it or began to remove it while it was healthy.
    TakenOut,
    Harmed,
}

pub fn boot_of(node: &Node) -> String {
    let id = &node.status.node_info.boot_id;
    if id.is_empty() { String::new() } else { tag(id) }
}

impl NodeCheck {
    pub fn wants_survey(&self, now: Timestamp) -> bool {
        self.survey.as_ref().is_none_or(|survey| crate::engine::after(survey.at, SURVEY_HOLDS) < now)
    }

    pub fn note_unsteady(&mut self, names: impl IntoIterator<Item = String>) {
        names.into_iter().take(UNSTEADY_KEPT).for_each(|name| self.unsteady.add(&name, UNSTEADY_KEPT));
    }

    /// Whether the node does not count as done, however long its pod has been Ready.
    pub fn holds_back(&self, node: &str) -> bool {
        self.nodes
            .get(node)
            .is_some_and(|it| it.is_suspect || matches!(it.standing, Standing::Soaking | Standing::Harmed))
    }

    pub fn has_put_down_to_chance(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|it| it.standing == Standing::Troubled)
    }

    pub fn harmed(&self) -> impl Iterator<Item = (&String, &WatchedNode)> {
        self.nodes.iter().filter(|(_, it)| it.standing == Standing::Harmed)
    }

    pub fn mark_harmed(&mut self, node: &str, since: Timestamp) {
        self.nodes.entry(node.to_owned()).or_insert(WatchedNode { since, ..WatchedNode::default() }).standing =
            Standing::Harmed;
    }

    /// A pod that came after the last one that did harm may just not have lived long enough to do the same.
    pub fn distrust_younger_pods(&mut self) {
        let Some(last) = self.harmed().map(|(_, it)| it.since).max() else { return };
        let younger = self.nodes.values_mut().filter(|it| it.standing != Standing::TakenOut && last < it.since);
        younger.for_each(|it| it.standing = Standing::Harmed);
    }

    /// Makes room in the record for a restore.
    pub fn keep_only_trouble(&mut self) {
        self.survey = None;
        self.nodes.retain(|_, it| matches!(it.standing, Standing::Harmed | Standing::Troubled));
        for it in self.nodes.values_mut() {
            *it = WatchedNode { since: it.since, probes: it.probes, standing: it.standing, ..WatchedNode::default() };
        }
    }

    /// On how many nodes trouble was put down to chance.
    pub fn troubles(&self) -> usize {
        self.earlier_troubles as usize + self.recent_troubles.len()
    }

    /// Begins to watch a node, if one that is done can make room.
    pub fn watch(&mut self, node: &Node, since: Timestamp) {
        if self.nodes.contains_key(node.name()) {
            return;
        } else if self.nodes.len() >= FIRST_NODES + RECENT_NODES {
            let mut by_age: Vec<_> =
                self.nodes.iter().map(|(name, it)| (it.since, name.clone(), it.ready_at)).collect();
            by_age.sort();
            let Some((_, name, ready_at)) =
                by_age.into_iter().skip(FIRST_NODES).find(|(_, name, _)| !self.holds_back(name))
            else {
                return;
            };
            self.nodes.remove(&name);
            self.done_through = self.done_through.max(ready_at);
        }
        // A kubelet's times are cut to whole seconds.
        let since = Timestamp::from_second(since.as_second()).unwrap_or(since);
        let watched =
            WatchedNode { since, boot: boot_of(node), was_cordoned: node.spec.unschedulable, ..WatchedNode::default() };
        self.nodes.insert(node.name().to_owned(), watched);
    }
}
