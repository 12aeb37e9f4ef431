//! What a repair would do, at what pace, and whether it may begin.

use super::{journal::DaemonSetJournal, node_set::NodeSet};
use crate::{
    api::{Action, Span},
    cluster::Resource,
    engine::{Hold, Next, Proposal, StepContext},
    objects::Budget,
    runbooks::{
        replace::{DaemonSetRepair, preflight::check_step},
        rollouts::DeliberateSigns,
    },
    text::{count, some_of},
};

impl DaemonSetRepair {
    pub fn propose(&self, context: &StepContext, signs: DeliberateSigns) -> Result<Proposal, String> {
        let node_set = self.node_set(context, &DaemonSetJournal::default());
        self.fits(context, &node_set)?;
        let pods = count(node_set.old_count(), "pod");
        let (pace, soak) = (self.pace(context, &node_set), Span(self.facts.soak(context)));
        // It is no step of its own, since a repair that succeeds never takes it.
        let restore = match context.policy.rollout.restores() {
            true => "; after a failure, restore the old pod on each node that lost its own",
            false => "",
        };
        let mut steps = vec![check_step(&context.policy.rollout)];
        match context.action {
            Action::RollingUpdate => {
                let ending = if self.restores_strategy(context) {
                    "Put OnDelete back"
                } else {
                    "Keep RollingUpdate, and put minReadySeconds back"
                };
                steps.extend([
                    format!("Switch {} to RollingUpdate, {pace} at a time, each Ready for {soak}", self.set.name()),
                    format!("Follow the replacement of {pods}, and put OnDelete back if one fails{restore}"),
                    ending.to_owned(),
                ]);
            }
            Action::ReplacePods => steps.push(format!(
                "Evict {pods} of {}, {pace} at a time, and see each successor Ready for {soak}{restore}",
                self.set.name()
            )),
            _ => return Err("it does not replace pods".to_owned()),
        }
        let may_begin = self.facts.unless_deliberate(context, signs).and_then(|()| self.may_begin(context, &node_set));
        let hold = may_begin.and_then(|()| self.unless_budgets_keep_all(&node_set)).err();
        Ok(Proposal { steps, changes: self.changes(context, &node_set), reversible: false, hold })
    }

    /// Each eviction has its own check. This one lets a plan say so when none could pass.
    fn unless_budgets_keep_all(&self, node_set: &NodeSet) -> Result<(), Hold> {
        let troubles: Option<Vec<_>> =
            node_set.in_turn().iter().map(|(_, old)| self.facts.budget_trouble(old)).collect();
        Hold::unless_clear(troubles.into_iter().flatten().take(1))
    }

    pub fn has_only_skipped_nodes_left(&self, context: &StepContext) -> bool {
        let node_set = self.node_set(context, &DaemonSetJournal::default());
        node_set.skipped().next().is_some() && node_set.old_count() == 0
    }

    /// The error says why the action cannot be used here.
    pub fn fits(&self, context: &StepContext, node_set: &NodeSet) -> Result<(), String> {
        let skipped = some_of(node_set.skipped());
        if !skipped.is_empty() && node_set.old_count() == 0 {
            return Err(format!("only skipped nodes are left: {skipped}"));
        } else if context.action != Action::RollingUpdate {
            return Ok(());
        } else if !skipped.is_empty() {
            return Err(format!("a rolling update cannot skip {skipped}"));
        }
        let covers_a_pod = |budget: &&Budget| {
            budget.covers(&self.set.spec.template.metadata.labels)
                || self.facts.workload.pods().any(|pod| budget.covers(&pod.metadata.labels))
        };
        let budget = self.facts.budgets.iter().flatten().find(covers_a_pod);
        budget.map_or(Ok(()), |it| Err(format!("a rolling update would ignore the disruption budget {}", it.name())))
    }

    fn changes(&self, context: &StepContext, node_set: &NodeSet) -> Vec<String> {
        self.facts.changes(context, node_set.in_turn().iter().map(|(_, old)| *old))
    }

    pub fn may_begin(&self, context: &StepContext, node_set: &NodeSet) -> Result<(), Hold> {
        self.facts.may_act(context)?;
        self.check(context, node_set)
    }

    pub fn node_set<'a>(&'a self, context: &StepContext, journal: &DaemonSetJournal) -> NodeSet<'a> {
        NodeSet::of(
            &self.set,
            &self.facts.workload,
            journal,
            &context.policy.rollout,
            self.facts.soak(context),
            context.now,
        )
    }

    /// How many nodes may be without a proven pod at once.
    pub fn pace(&self, context: &StepContext, node_set: &NodeSet) -> usize {
        context.policy.rollout.pace(node_set.len())
    }

    pub fn done(&self, node_set: &NodeSet, check: &super::node_check::NodeCheck) -> Next {
        let (proved, skipped) = (node_set.soaked_count(), some_of(node_set.skipped()));
        let mut message = format!("{proved} of {} run a Ready pod of the new revision", count(node_set.len(), "node"));
        let troubles = check.troubles();
        if troubles > 0 {
            message += &format!("; {} had trouble, too few to blame the new revision", count(troubles, "node"));
        }
        let unprobed = check.unprobed as usize + check.network.broken.len();
        if check.network.is_absent {
            message += "; the pod network was not tested, since it was down on many nodes before";
        } else if unprobed > 0 {
            message += &format!("; no probe could test the pod network of {}", count(unprobed, "node"));
        }
        if proved == 0 {
            Next::Superseded("no node is left on which the new revision could be proved".to_owned())
        } else if skipped.is_empty() {
            Next::Done(message)
        } else {
            Next::DoneInPart(format!("{message}; skipped, and still on an old revision: {skipped}"))
        }
    }
}
