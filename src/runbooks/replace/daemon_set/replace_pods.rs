//! `ReplacePods`: evicts old pods a few at a time, and leaves the DaemonSet untouched.

use super::{journal::DaemonSetJournal, node_check::unsteady_on, node_set::NodeSet};
use crate::{
    api::Waiver,
    cluster::{Resource, Write},
    engine::{Activity, Hold, Next, Step, StepContext},
    runbooks::replace::{
        DaemonSetRepair,
        answers::RoomScope,
        facts::{Cleared, OldPod},
        preflight::{Eviction, eviction_step},
        probe,
        probe_journal::ProbeJournal,
    },
    text::some_of,
};

impl DaemonSetRepair {
    pub fn replace(&self, context: &StepContext, node_set: &NodeSet, journal: &mut DaemonSetJournal) -> Step {
        let is_in_flight = context.changed_at.is_some() && node_set.replaced_in_flight().next().is_some();
        let next = match self.next_eviction(context, node_set, journal) {
            // The successors that are under way are seen through before the next node can hold the repair.
            Ok(Next::Hold(_)) | Err(Next::Hold(_)) if is_in_flight => {
                self.await_successors(context, node_set, Activity::Verifying)
            }
            Ok(next) | Err(next) => next,
        };
        eviction_step(context, next, node_set.soaked_count(), node_set.len())
    }

    fn next_eviction(
        &self,
        context: &StepContext,
        node_set: &NodeSet,
        journal: &mut DaemonSetJournal,
    ) -> Cleared<Next> {
        if node_set.is_complete() {
            return Ok(self.done(node_set, &journal.node_check));
        }
        self.facts.renew_claim(context)?;
        let DaemonSetJournal { probes, node_check, metrics, replaced, .. } = journal;
        let mut turn = self.turn(node_set);
        self.put_in_order(&mut turn, node_check);
        let in_flight = node_set.in_flight().count();
        // The first pod goes only once every node is in a known state.
        let room = if context.changed_at.is_none() && in_flight > 0 {
            0
        } else {
            self.pace(context, node_set).saturating_sub(in_flight)
        };
        probes.pulled.retain(|pulled| turn.iter().any(|(node, _)| node.name() == pulled));
        let rival_on = self.rival_test(context);
        let is_free = |old: &OldPod| self.drain_of(*old).is_none() && rival_on(old.0.name()).is_none();
        // A working pod does not go ahead of a broken one that waits for its node.
        let is_its_turn = |(_, old): &OldPod| turn.first().is_some_and(|(_, first)| first.is_ready() == old.is_ready());
        let next_up: Vec<_> =
            turn.iter().copied().take_while(is_its_turn).filter(is_free).take(room.min(probe::AT_ONCE)).collect();
        let Some(&(node, old)) = next_up.first() else {
            return Ok(match turn.iter().find_map(|(node, _)| rival_on(node.name())) {
                _ if in_flight > 0 => self.await_successors(context, node_set, Activity::Verifying),
                Some(hold) => hold.into(),
                None => self.await_nodes(context, node_set),
            });
        };
        if !self.set.spec.update_strategy.is_on_delete() && self.facts.unless_claimed(context).is_ok() {
            return Ok(Next::Superseded("the DaemonSet now rolls by itself".to_owned()));
        }
        self.may_begin(context, node_set)?;
        // A repair that could not finish does not begin. From then on, only the next node is looked into.
        let is_beginning = context.changed_at.is_none() && self.facts.probes.is_empty() && probes.pulled.is_empty();
        // The first proof brings the survey, by which the nodes are chosen.
        if is_beginning && self.wants_all_pods {
            self.facts.prove(context, &turn, RoomScope::EveryNode)?;
        }
        let eviction = Eviction {
            next: (node, old),
            batch: &next_up,
            turn: &turn,
            room: if is_beginning { RoomScope::EveryNode } else { RoomScope::Node(node.name()) },
            has_others_in_flight: in_flight > 0,
            is_first_proof: is_beginning,
        };
        // A hold clears the probes away, so none is sent before the metrics pass.
        metrics.pass_before(context, &self.facts.metrics, old.is_ready().then(|| node.name()).into_iter())?;
        let in_hand = Vec::from_iter(node_set.replaced_in_flight().map(|entry| entry.node.name()).chain([node.name()]));
        let baseline = |probes: &mut ProbeJournal| {
            if node_check.network.through != node.name() {
                self.probe_network_before(context, &[(node, old)], &mut node_check.network, probes)?;
            }
            // After any write, the last proof is made again. While pods are going, the claim therefore comes before it.
            // A hold gives up both claims, and only a proof that passes takes the first again.
            if context.changed_at.is_some() && self.facts.own_claim(context).is_some() {
                self.claim_nodes(context, &in_hand)?;
            }
            Ok(())
        };
        self.facts.preflight(context, &eviction, probes, || self.can_restore(context, node_set, &turn), baseline)?;
        self.claim_nodes(context, &in_hand)?;

        replaced.iter_mut().for_each(|replaced| replaced.note((node, old)));
        if old.is_ready() {
            metrics.owe(context, node.name());
        }
        if !context.policy.rollout.waives(Waiver::NodeHealth) {
            let neighbours = self.facts.workload.neighbours_of(node.name(), old).unwrap_or_default();
            node_check.note_unsteady(unsteady_on(node, neighbours.into_iter(), &self.set.metadata, context.now));
            node_check.watch(node, context.now);
        }
        Ok(Next::Change(Write::evict(old)))
    }

    /// Only nodes that would take no new pod are left. They are reported, and no success is claimed.
    fn await_nodes(&self, context: &StepContext, node_set: &NodeSet) -> Next {
        let hold = Hold::unless_clear(self.node_troubles(context, node_set)).err();
        hold.map_or_else(|| Next::wait(Activity::Verifying, "waiting for the nodes"), Next::Hold)
    }

    pub fn await_successors(&self, context: &StepContext, node_set: &NodeSet, activity: Activity) -> Next {
        let (soak, nodes) = (self.facts.soak(context), some_of(node_set.in_flight().map(|entry| entry.node.name())));
        let message = match nodes.as_str() {
            "" => "waiting for the DaemonSet controller to replace the next pod".to_owned(),
            nodes => format!("waiting for the new pod on {nodes} to be Ready for {}", crate::api::Span(soak)),
        };
        let shutdown = node_set.shutdown(context.progress_at, self.set.spec.template.spec.grace_period());
        let rollout = &context.policy.rollout;
        let answers = if rollout.metrics_in_force().is_empty() {
            jiff::SignedDuration::ZERO
        } else {
            2 * crate::runbooks::replace::metrics::scrape_gap(rollout)
        };
        Next::wait(activity, message).needing(soak + shutdown + answers).until(node_set.next_soaked())
    }
}
