//! Asks the node check and the metrics, and only then takes either action's own step.

use super::{
    journal::{DaemonSetJournal, Patch},
    node_check::Judgement,
    node_set::{NodeEntry, NodeSet, NodeState},
    rolling_update::following_step,
    switch::{Afterwards, Switch},
};
use crate::{
    api::Action,
    cluster::Resource,
    engine::{Activity, Hold, Next, Step, StepContext},
    runbooks::replace::{
        DaemonSetRepair,
        facts::Cleared,
        metrics::{self, MetricOutcome},
        preflight::eviction_step,
    },
};

/// The longest that the node check can take on top of the soak.
const NODE_CHECK_NEEDS: jiff::SignedDuration = crate::engine::seconds(240);

impl DaemonSetRepair {
    /// What the nodes and the metrics say of the successors. The second part is a hold for a metric that has no answer.
    pub fn judge(&self, context: &StepContext, journal: &mut DaemonSetJournal) -> (Judgement, Option<Hold>) {
        if context.changed_at.is_none() {
            return (Judgement::default(), None);
        }
        let node_set = self.node_set(context, journal);
        let touched =
            |name: &str| node_set.entries().iter().find(|entry| entry.node.name() == name && entry.is_touched());
        if context.action == Action::RollingUpdate {
            let is_new = |name: &&str| journal.replaced.as_ref().is_none_or(|replaced| !replaced.includes(name));
            let taken: Vec<_> = node_set.replaced_in_flight().map(|entry| entry.node.name()).filter(is_new).collect();
            taken.into_iter().for_each(|node| journal.metrics.owe(context, node));
        }
        journal.metrics.keep_only(|name| touched(name).is_some());
        let successor = |name: &str| {
            let entry = touched(name)?;
            Some(metrics::Successor { node: entry.node.name(), ready_since: entry.successor?.ready_since()? })
        };
        let outcome = journal.metrics.pass_after(context, &self.facts.metrics, successor);
        let mut judgement = self.judge_nodes(context, &node_set, journal);
        if journal.metrics.is_in_question() {
            judgement.must_stop_rolling = true;
            judgement.suspicion.get_or_insert_with(|| "a metric has failed once, and is asked again".to_owned());
        }
        match outcome {
            MetricOutcome::Wait(until) => judgement.look_again = judgement.look_again.into_iter().chain(until).min(),
            MetricOutcome::Hold(hold) => return (judgement, Some(hold)),
            MetricOutcome::Failed(node, failure) => {
                journal.node_check.mark_harmed(&node, context.now);
                judgement.harm.get_or_insert(failure);
            }
        }
        (judgement, None)
    }

    /// The node check and the metrics come before either action's own step.
    pub fn step(
        &self,
        context: &StepContext,
        node_set: &NodeSet,
        judgement: Judgement,
        unanswered: Option<Hold>,
        journal: &mut DaemonSetJournal,
    ) -> Step {
        let Judgement { suspicion, must_stop_rolling, write, is_probing, look_again, .. } = judgement;
        let (is_rolling, switch) =
            (context.action == Action::RollingUpdate, context.signature.values::<Switch>(&self.set.metadata));
        let first = || -> Cleared {
            if let Some(switch) = switch.as_ref().filter(|_| must_stop_rolling) {
                journal.patch = Patch::TakenBack;
                return Err(Next::Cleanup(switch.back(&self.set, Afterwards::OnDelete)));
            }
            unanswered.map_or(Ok(()), Err)?;
            write.map_or(Ok(()), Err)?;
            let is_ours = |entry: &&NodeEntry| {
                matches!(entry.state, NodeState::Empty | NodeState::Unproven(_))
                    || (switch.is_some() && matches!(entry.state, NodeState::Old(_)))
            };
            self.renew_nodes(context, node_set.entries().iter().filter(is_ours).map(|entry| entry.node.name()))?;
            let Some(message) = suspicion.or(is_probing.then(|| "probing the pod network".to_owned())) else {
                return Ok(());
            };
            // What stops the DaemonSet controller cannot wait.
            if switch.is_some() && !node_set.is_complete() {
                match self.roll(context, node_set, journal).next {
                    Next::Wait(_) => {}
                    next => return Err(next),
                }
            }
            self.facts.renew_claim(context)?;
            let activity = if switch.is_some() { Activity::Acting } else { Activity::Verifying };
            Err(Next::wait(activity, message).needing(self.facts.soak(context) + NODE_CHECK_NEEDS))
        };
        let mut step = match (first(), is_rolling) {
            (Err(next), true) => following_step(next, node_set),
            (Err(next), false) => eviction_step(context, next, node_set.soaked_count(), node_set.len()),
            (Ok(()), true) => self.roll(context, node_set, journal),
            (Ok(()), false) => self.replace(context, node_set, journal),
        };
        if let Next::Wait(wait) = &mut step.next {
            wait.until = wait.until.into_iter().chain(look_again).min();
        }
        step
    }
}
