//! The nodes that a repair answers for, and where each stands. It goes by pods, since the counters can lie.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{
    journal::{DaemonSetJournal, Members},
    replaced_nodes::{NodeWatch, ReplacedNodes, SUSPECT_FOR},
};
use crate::{
    api::{Cause, Rollout},
    cluster::Resource,
    engine::{StepContext, after, seconds},
    objects::{DaemonSet, Node, Pod, Workload, messages::Reason},
    runbooks::{
        pods::{Clue, explain::node_unavailable},
        replace::{facts::OldPod, preflight::is_skipped, soak::SETTLING},
    },
};

#[derive(Clone, Copy, PartialEq)]
pub enum NodeState<'a> {
    Old(&'a Pod),
    /// An old pod that is to be left alone.
    Skipped,
    /// A pod on a node that went down without our doing.
    Dead(&'a Pod),
    /// No pod, or one that is terminating.
    Empty,
    Unproven(&'a Pod),
    Soaked,
}

pub struct NodeEntry<'a> {
    pub node: &'a Node,
    pub state: NodeState<'a>,
    /// Whether it had its pod of the new revision before the repair began.
    pub was_current: bool,
    /// Its pod of the new revision, unless that is leaving.
    pub successor: Option<&'a Pod>,
}

impl NodeEntry<'_> {
    /// Whether it has lost its old pod since the repair began.
    pub fn is_touched(&self) -> bool {
        !self.was_current && (self.successor.is_some() || self.state == NodeState::Empty)
    }
}

pub struct NodeSet<'a> {
    set: &'a DaemonSet,
    workload: &'a Workload,
    entries: Vec<NodeEntry<'a>>,
    /// Unproven pods of the new revision on nodes that joined since.
    newcomers: Vec<&'a Pod>,
    soak: SignedDuration,
}

impl<'a> NodeSet<'a> {
    pub fn of(
        set: &'a DaemonSet,
        workload: &'a Workload,
        journal: &DaemonSetJournal,
        rollout: &Rollout,
        soak: SignedDuration,
        now: Timestamp,
    ) -> Self {
        let mut pods = BTreeMap::<&str, Vec<&Pod>>::new();
        workload.pods().for_each(|pod| pods.entry(pod.node()).or_default().push(pod));
        let members = journal.members.as_ref();
        let (is_member, began) = (members.map(Members::test), members.map_or(now, |members| members.since));
        let mut node_set = Self { set, workload, entries: Vec::new(), newcomers: Vec::new(), soak };
        for node in workload.all_nodes().filter(|node| set.spec.template.spec.selects(node)) {
            let here = pods.remove(node.name()).unwrap_or_default();
            let pod = here.iter().copied().min_by_key(|pod| (pod.metadata.is_deleting(), workload.is_current(pod)));
            let is_replaced = journal.replaced.as_ref().is_some_and(|replaced| replaced.includes(node.name()));
            let is_skipped = !is_replaced && is_skipped(rollout, node);
            let state = match node_set.state(node, pod, began, now) {
                NodeState::Old(pod) | NodeState::Dead(pod) if is_skipped && !workload.is_current(pod) => {
                    NodeState::Skipped
                }
                _ if is_skipped => continue,
                NodeState::Unproven(pod)
                    if !node.is_ready() && journal.node_check.has_put_down_to_chance(node.name()) =>
                {
                    NodeState::Dead(pod)
                }
                NodeState::Soaked
                    if journal.node_check.holds_back(node.name()) || journal.metrics.owes(node.name()) =>
                {
                    pod.map_or(NodeState::Empty, NodeState::Unproven)
                }
                state => state,
            };
            match (is_member.as_ref().map_or(pod.is_some(), |is_member| is_member(node)), state) {
                (true, _) | (_, NodeState::Old(_) | NodeState::Dead(_) | NodeState::Skipped) => {
                    let predates =
                        |pod: &Pod| pod.metadata.creation_timestamp.is_some_and(|at| after(at, seconds(1)) <= began);
                    let was_current = !is_replaced && pod.is_some_and(|pod| workload.is_current(pod) && predates(pod));
                    let successor = pod.filter(|pod| workload.is_current(pod) && !pod.metadata.is_deleting());
                    node_set.entries.push(NodeEntry { node, state, was_current, successor })
                }
                (false, NodeState::Unproven(pod)) => node_set.newcomers.push(pod),
                _ => {}
            }
        }
        node_set
    }

    fn state(&self, node: &Node, pod: Option<&'a Pod>, began: Timestamp, now: Timestamp) -> NodeState<'a> {
        let Some(pod) = pod else { return NodeState::Empty };
        let starts_pods = node.is_ready() || (self.set.spec.template.spec.host_network && node.lacks_only_its_cni());
        // A node that went down after losing its pod may have gone down for that very reason.
        let was_down = !node.is_ready() && node.readiness_since() < Some(began);
        let outlived_its_pod = pod.metadata.creation_timestamp.is_some_and(|created| {
            created < began
                && node.readiness_since().is_none_or(|since| since < created || after(created, SUSPECT_FOR) < since)
        });
        let went_down_much_later = pod
            .metadata
            .creation_timestamp
            .is_some_and(|created| node.readiness_since() > Some(after(created, self.soak + SUSPECT_FOR)));
        let has_soaked = self.workload.has_soaked(pod, self.soak, now);
        match (self.workload.is_current(pod), pod.metadata.is_deleting()) {
            (false, is_leaving) if !starts_pods && (!is_leaving || was_down) => NodeState::Dead(pod),
            (true, _) if !starts_pods && was_down && outlived_its_pod => NodeState::Dead(pod),
            (true, false) if !starts_pods && went_down_much_later => NodeState::Dead(pod),
            (_, true) => NodeState::Empty,
            (false, _) => NodeState::Old(pod),
            (true, _) if has_soaked && (node.is_ready() || (starts_pods && was_down)) => NodeState::Soaked,
            (true, _) => NodeState::Unproven(pod),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn soaked_count(&self) -> usize {
        self.entries.iter().filter(|entry| entry.state == NodeState::Soaked).count()
    }

    pub fn old_count(&self) -> usize {
        let is_old = |entry: &&NodeEntry| matches!(entry.state, NodeState::Old(pod) | NodeState::Dead(pod) if !self.workload.is_current(pod));
        self.entries.iter().filter(is_old).count()
    }

    pub fn entries(&self) -> &[NodeEntry<'a>] {
        &self.entries
    }

    pub fn skipped(&self) -> impl Iterator<Item = &'a str> {
        self.entries.iter().filter(|entry| entry.state == NodeState::Skipped).map(|entry| entry.node.name())
    }

    /// Whether nothing is left to do.
    pub fn is_complete(&self) -> bool {
        self.soaked_count() + self.skipped().count() == self.len()
    }

    /// The nodes that have neither their old pod nor a proven new one.
    pub fn in_flight(&self) -> impl Iterator<Item = &NodeEntry<'a>> {
        self.entries.iter().filter(|entry| matches!(entry.state, NodeState::Empty | NodeState::Unproven(_)))
    }

    /// Those of them that lost their old pod to this repair.
    pub fn replaced_in_flight(&self) -> impl Iterator<Item = &NodeEntry<'a>> {
        self.in_flight().filter(|entry| !entry.was_current)
    }

    /// Since when the successor that has been unready for longest has been so.
    pub fn unready_since(&self) -> Option<Timestamp> {
        let since = |entry: &NodeEntry| match entry.state {
            NodeState::Unproven(pod) if !pod.is_ready() => {
                let ready = pod.status.conditions.get("Ready").and_then(|ready| ready.last_transition_time);
                ready.or(pod.metadata.creation_timestamp)
            }
            _ => None,
        };
        self.replaced_in_flight().filter_map(since).min()
    }

    /// The age of the oldest successor that has failed.
    pub fn age_at_failure(&self, now: Timestamp) -> SignedDuration {
        let failed = self.unproven().filter(|pod| self.workload.fatal_clue(pod, now).is_some());
        let created = failed.filter_map(|pod| pod.metadata.creation_timestamp).min();
        created.map_or(SignedDuration::ZERO, |created| now.duration_since(created).min(SUSPECT_FOR))
    }

    /// The old pods on live nodes, in the order in which they go: the unready first, and then those on departing nodes last.
    pub fn in_turn(&self) -> Vec<OldPod<'a>> {
        let old =
            |entry: &NodeEntry<'a>| if let NodeState::Old(pod) = entry.state { Some((entry.node, pod)) } else { None };
        let mut turn: Vec<_> = self.entries.iter().filter_map(old).collect();
        turn.sort_by_key(|(node, pod)| (pod.is_ready(), node.is_retiring()));
        turn
    }

    pub fn dead_nodes(&self) -> impl Iterator<Item = Cause> {
        self.entries.iter().filter_map(|entry| {
            let NodeState::Dead(pod) = entry.state else { return None };
            let name = entry.node.name();
            Some(
                node_unavailable(name)
                    .at([name])
                    .seen(format!("Node {name} is not Ready, and holds the pod {}", pod.name())),
            )
        })
    }

    /// How much of their grace period the old pods have used since a time, or may yet use.
    pub fn shutdown(&self, since: Timestamp, grace: SignedDuration) -> SignedDuration {
        let used = |entry: &NodeEntry| match entry.state {
            NodeState::Unproven(pod) => pod.metadata.creation_timestamp.map(|created| created.duration_since(since)),
            _ => Some(grace),
        };
        self.in_flight().filter_map(used).max().unwrap_or_default().clamp(SignedDuration::ZERO, grace)
    }

    /// When the next pod will have soaked.
    pub fn next_soaked(&self) -> Option<Timestamp> {
        self.unproven()
            .filter_map(|pod| self.workload.soaked_at(pod, self.soak))
            .filter(|at| self.workload.read_at < *at)
            .min()
    }

    fn unproven(&self) -> impl Iterator<Item = &'a Pod> {
        self.entries
            .iter()
            .filter_map(|entry| if let NodeState::Unproven(pod) = entry.state { Some(pod) } else { None })
    }

    /// What shows that the new revision will not work. Whatever may yet pass is left to the timeout.
    pub fn failures(&self, context: &StepContext) -> Vec<Cause> {
        let of_newcomers =
            self.newcomers.iter().filter_map(|pod| self.workload.trouble(pod)).filter(|it| {
                matches!(it.reason, Reason::CrashLoop | Reason::OutOfMemory | Reason::LivenessProbeFailed)
            });
        let clues: Vec<_> =
            self.unproven().filter_map(|pod| self.workload.fatal_clue(pod, context.now)).chain(of_newcomers).collect();
        let workload = self.workload;
        let tolerations = self.set.spec.template.spec.daemon_tolerations();
        let empty = || self.entries.iter().filter(|entry| entry.state == NodeState::Empty);
        // A node that an autoscaler drains is waited for until it is gone.
        let never_refilled = empty()
            .filter(|entry| !entry.node.is_retiring())
            .flat_map(|entry| workload.explain_taints(entry.node, &tolerations));
        let refused = workload
            .refused()
            .filter(|_| empty().next().is_some() && after(context.progress_at, SETTLING) <= context.now);
        Cause::grouped(clues.iter().flat_map(Clue::causes).chain(never_refilled).chain(refused))
    }

    /// All that can be said of the pods that are not proven, decisive or not.
    pub fn troubles(&self) -> Vec<Cause> {
        let clues: Vec<_> = self.unproven().filter_map(|pod| self.workload.trouble(pod)).collect();
        clues.iter().flat_map(Clue::causes).chain(self.workload.refused()).collect()
    }
}

impl ReplacedNodes {
    /// Brings each node's entry up to date.
    pub fn update(&mut self, node_set: &NodeSet, now: Timestamp) {
        for entry in node_set.entries().iter().filter(|entry| !entry.was_current) {
            let (node, name) = (entry.node, entry.node.name());
            let is_leaving_while_healthy = node.is_ready() && node.is_retiring();
            match (entry.state, self.nodes.get(name).copied()) {
                // The eviction never went through.
                (NodeState::Old(_), Some(_)) => drop(self.nodes.remove(name)),
                (NodeState::Soaked, Some(NodeWatch::SoakedUntil(until))) if until <= now => self.forget(name),
                (NodeState::Soaked, Some(_))
                    if is_leaving_while_healthy || (node.is_ready() && node.spec.unschedulable) =>
                {
                    self.watch(name, NodeWatch::Retiring)
                }
                (NodeState::Unproven(pod), _) if pod.is_ready() && is_leaving_while_healthy => {
                    self.watch(name, NodeWatch::Retiring)
                }
                (NodeState::Soaked, Some(NodeWatch::Unproven)) => {
                    self.watch(name, NodeWatch::SoakedUntil(after(now, SUSPECT_FOR)))
                }
                (NodeState::Empty | NodeState::Unproven(_), None | Some(NodeWatch::SoakedUntil(_))) => {
                    self.watch(name, if is_leaving_while_healthy { NodeWatch::Retiring } else { NodeWatch::Unproven })
                }
                _ => {}
            }
        }
    }
}
