//! Which node loses its pod next, and when none should.

use std::{collections::BTreeMap, rc::Rc};

use jiff::{SignedDuration, Timestamp};

use super::{
    node_check::{NodeCheck, Survey, has_new_trouble, is_steady, unsteady_on},
    node_set::{NodeSet, NodeState},
};
use crate::{
    api::Cause,
    cluster::Resource,
    engine::{after, seconds},
    objects::{Node, Pod},
    runbooks::replace::{DaemonSetRepair, facts::OldPod, tags::Tags},
};

const OUTAGE_MEMORY: SignedDuration = seconds(900);
const FIRST_KEPT: usize = 16;
const LATE_KEPT: usize = 100;
const ZONE: &str = "topology.kubernetes.io/zone";

impl DaemonSetRepair {
    /// Takes in the list of all pods, if one has just been made.
    pub fn note_survey(&self, check: &mut NodeCheck, now: Timestamp) {
        if !self.has_all_pods || !check.wants_survey(now) {
            return;
        }
        let (workload, owner) = (&self.facts.workload, &self.set.metadata);
        let pods_on =
            |node: &str| workload.neighbours.get(node).into_iter().flat_map(|pods| pods.iter().map(Rc::as_ref));
        let mut nodes: Vec<_> = self.facts.old_pods().filter_map(|old| workload.node(old.node())).collect();
        // Pods' names are random, and equal nodes should go in an order that people can foresee.
        nodes.sort_by_key(|node| node.name());
        check.note_unsteady(nodes.iter().flat_map(|node| unsteady_on(node, pods_on(node.name()), owner, now)));

        let mut replicas = BTreeMap::<&str, usize>::new();
        let running =
            workload.neighbours.values().flat_map(|pods| pods.iter()).filter(|pod| pod.is_movable() && pod.is_ready());
        running
            .filter_map(|pod| pod.metadata.controller())
            .for_each(|owner| *replicas.entry(&owner.uid).or_default() += 1);
        let is_precious = |pod: &Pod| {
            let is_sole_replica =
                |owner: &crate::cluster::Owner| &*owner.kind != "Job" && replicas.get(owner.uid.as_str()) == Some(&1);
            pod.metadata.label("app.kubernetes.io/name") == Some("unsnag")
                || pod.metadata.controller().is_some_and(is_sole_replica)
        };
        let (late, mut others): (Vec<&Node>, Vec<_>) =
            nodes.iter().partition(|node| pods_on(node.name()).any(is_precious));
        // An empty node shows little, so one with a steady neighbour comes first.
        let is_by_itself_late = self.late_test();
        others.sort_by_cached_key(|node| {
            let movable = || pods_on(node.name()).filter(|pod| pod.is_movable());
            (is_by_itself_late(node), !movable().any(|pod| is_steady(pod, now)), movable().count())
        });
        let names = |nodes: &[&Node], most| Tags::of(nodes.iter().take(most).map(|node| node.name()));
        let noisy = nodes.iter().filter(|node| has_new_trouble(node, pods_on(node.name()), owner, now)).count();
        let noise = (1000 * noisy / nodes.len().max(1)) as u32;
        check.survey =
            Some(Survey { at: now, noise, first: names(&others, FIRST_KEPT), late: names(&late, LATE_KEPT) });
    }

    /// A control-plane node, or a zone's only one.
    fn late_test(&self) -> impl Fn(&Node) -> bool {
        let mut zones = BTreeMap::<&str, usize>::new();
        self.facts
            .workload
            .all_nodes()
            .filter_map(|node| node.metadata.label(ZONE))
            .for_each(|zone| *zones.entry(zone).or_default() += 1);
        move |node| node.is_control_plane() || node.metadata.label(ZONE).is_some_and(|zone| zones.get(zone) == Some(&1))
    }

    /// Broken pods go first, wherever they are. Then comes the node with least to lose.
    pub fn put_in_order(&self, turn: &mut [OldPod], check: &NodeCheck) {
        let survey = check.survey.clone().unwrap_or_default();
        let (is_late, holds_something_precious) = (self.late_test(), survey.late.test());
        turn.sort_by_cached_key(|(node, old)| {
            let is_closed = node.is_retiring() || self.surroundings.is_draining(node);
            let rank = survey.first.position(node.name()).unwrap_or(usize::MAX);
            (old.is_ready(), is_closed, is_late(node) || holds_something_precious(node.name()), rank)
        });
    }

    /// Why a pod is put off. A broken one never is.
    pub fn drain_of(&self, (node, old): OldPod) -> Option<Cause> {
        let cause = || {
            let cause = Cause::new(
                crate::objects::messages::Reason::NodeUnavailable,
                "a node is being drained, and its last pods need their agents",
            );
            cause.at([node.name()]).advise("The repair goes on once the drain is over.")
        };
        (old.is_ready() && self.surroundings.is_draining(node)).then(cause)
    }

    /// In an outage no working pod is taken. One node that has long been dead is none.
    pub fn outage(&self, node_set: &NodeSet, now: Timestamp) -> Option<Cause> {
        let untouched: Vec<_> = node_set
            .entries()
            .iter()
            .filter(|entry| !entry.is_touched() && entry.state != NodeState::Empty && !entry.node.is_retiring())
            .collect();
        let went_down = |node: &&Node| {
            !node.is_ready() && node.readiness_since().is_some_and(|since| now < after(since, OUTAGE_MEMORY))
        };
        let down: Vec<_> = untouched.iter().map(|entry| entry.node).filter(went_down).map(Resource::name).collect();
        let message = format!(
            "{} of the {} nodes that it has not touched have gone down in the last 15 minutes",
            down.len(),
            untouched.len()
        );
        let cause = Cause::new("ClusterUnstable", message).at(&down).advise(
            "Find out why. The repair goes on once the nodes are back or gone, or have been down for 15 minutes.",
        );
        (down.len() >= 2 && 10 * down.len() >= untouched.len()).then_some(cause)
    }
}
