//! The checks on the nodes of a DaemonSet, each of which must be able to take a new pod.

use super::node_set::NodeSet;
use crate::{
    api::{Action, Cause},
    cluster::Freshness,
    engine::{Hold, StepContext},
    runbooks::replace::{
        DaemonSetRepair,
        facts::OldPod,
        proof::{Proof, Successor},
    },
};

impl DaemonSetRepair {
    /// They cover every node, so that a repair which cannot finish does not begin.
    pub fn check(&self, context: &StepContext, node_set: &NodeSet) -> Result<(), Hold> {
        // Before anything has changed, even a vague trouble of the new revision is reason enough.
        let troubles = if context.changed_at.is_none() { node_set.troubles() } else { Vec::new() };
        let proof = Proof {
            workload: &self.facts.workload,
            successor: &Successor::of_template(&self.facts.workload),
            surroundings: self.facts.surroundings.as_ref(),
            turn: &self.turn(node_set),
            rollout: &context.policy.rollout,
        };
        let causes = troubles.into_iter().chain(self.facts.misspelt_nodes(context)).chain(proof.obstacles());
        let begins_with_broken =
            context.action == Action::ReplacePods && proof.turn.iter().any(|(_, old)| !old.is_ready());
        let metric = self.facts.metrics.trouble().filter(|_| context.changed_at.is_none() && !begins_with_broken);
        Hold::unless_clear(causes.chain(self.node_troubles(context, node_set)).chain(metric))
    }

    /// The old pods whose nodes would take a new one, in the order in which they go.
    pub fn turn<'a>(&self, node_set: &NodeSet<'a>) -> Vec<OldPod<'a>> {
        node_set.in_turn().into_iter().filter(|(node, _)| self.facts.why_no_new_pod(node).is_empty()).collect()
    }

    /// `ReplacePods` passes such nodes over until no other is left. The DaemonSet controller would not.
    pub fn node_troubles(&self, context: &StepContext, node_set: &NodeSet) -> Vec<Cause> {
        let turn = self.turn(node_set);
        let is_cure = context.action == Action::ReplacePods && turn.iter().any(|(_, old)| !old.is_ready());
        let outage =
            self.outage(node_set, context.now).filter(|_| !is_cure && turn.iter().any(|(_, old)| old.is_ready()));
        let has_other_work =
            turn.iter().any(|old| self.drain_of(*old).is_none()) || node_set.in_flight().next().is_some();
        if context.action == Action::ReplacePods && has_other_work {
            return Vec::from_iter(outage);
        }
        let closed = node_set.in_turn().into_iter().flat_map(|(node, _)| self.facts.why_no_new_pod(node));
        let draining = turn.iter().filter_map(|old| self.drain_of(*old));
        outage.into_iter().chain(closed).chain(node_set.dead_nodes()).chain(draining).collect()
    }

    /// Whether the controller counts more Ready pods than we see. A restore then waits, since the successor may be Ready.
    pub fn controller_sees_more_ready(&self) -> bool {
        let ready = self.facts.workload.pods().filter(|pod| pod.status.conditions.is_true("Ready")).count();
        self.facts.freshness == Freshness::Confirmed && self.set.status.number_ready as usize > ready
    }
}
