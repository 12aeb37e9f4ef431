//! A DaemonSet's repair as the engine sees it: the next step of either action.

use async_trait::async_trait;
use jiff::Timestamp;

use super::{
    journal::{DaemonSetJournal, Members, Restore},
    node_check::Judgement,
    node_set::NodeSet,
    replaced_nodes::ReplacedNodes,
    switch::give_up_ownership,
};
use crate::{
    api::{Cause, Journal, Target, UnreadableJournal},
    cluster::{ApiError, Meta, ReadError, Reader, Resource, Verb, Write, decode},
    engine::{
        Activity, Details, Diagnose, Failure, Inputs, Next, Proposal, RecoveryState, Repair, ReplacesPods, Step,
        StepContext, Verdict, after, marker,
    },
    objects::{DaemonSet, messages::Reason},
    runbooks::{replace::DaemonSetRepair, rollouts::DeliberateSigns},
    text::some_of,
};

impl DaemonSetRepair {
    pub fn advance(&self, context: &StepContext, signs: DeliberateSigns, journal: &mut DaemonSetJournal) -> Step {
        if let Some(mut restore) = journal.restore.take() {
            let next =
                self.facts.is_readable().map_or_else(Next::from, |()| self.restore(context, &mut restore, journal));
            journal.restore = Some(restore);
            return Step::first(next);
        }
        if let Some(write) = self.notice_revert(context, &mut journal.patch) {
            return Step::first(Next::Cleanup(write));
        }
        // The write that follows the switch does this, unless a crash came between the two.
        if let Some(write) = give_up_ownership(&self.set).filter(|_| journal.has_switched()) {
            return Step::first(Next::Cleanup(write));
        }
        let activity = if marker::is_marked(&self.set.metadata) { Activity::Acting } else { Activity::Verifying };
        let early = if let Err(hold) = self.facts.unless_deliberate(context, signs).and(self.facts.is_readable()) {
            Some(hold.into())
        } else if self.set.metadata.is_deleting() {
            Some(Next::Superseded("the DaemonSet is being deleted".to_owned()))
        } else if self.subject() != context.subject
            && (self.facts.workload.is_observed() || activity == Activity::Acting)
        {
            Some(Next::Superseded("the DaemonSet's template changed".to_owned()))
        } else {
            (!self.facts.workload.is_observed()).then(|| Next::wait(activity, "waiting for the DaemonSet controller"))
        };
        if let Some(next) = early {
            return Step::first(next);
        }
        if context.changed_at.is_none() || journal.members.is_none() {
            let since = journal.members.as_ref().map_or(context.now, |members| members.since);
            journal.members = Some(Members::now(&self.facts.workload, since));
        }
        if context.changed_at.is_none() || journal.replaced.is_none() {
            journal.replaced = Some(ReplacedNodes::before_any(
                self.facts.workload.revision.as_deref().unwrap_or_default(),
                self.facts.old_pods(),
            ));
        }
        self.note_survey(&mut journal.node_check, context.now);
        let (judgement, metrics) = self.judge(context, journal);
        let node_set = self.node_set(context, journal);
        if let Some(replaced) = journal.replaced.as_mut().filter(|_| context.changed_at.is_some()) {
            replaced.update(&node_set, context.now);
        }
        let failure = match self.failure(context, &node_set, journal).or(judgement.harm) {
            Some(failure) => failure,
            None => {
                let judgement = Judgement { harm: None, ..judgement };
                let step = self.step(context, &node_set, judgement, metrics, journal);
                let Some(failure) = overdue(context, &node_set, &step.next) else { return step };
                failure
            }
        };
        if restores(context, &node_set) {
            journal.restore = Some(Restore::after(failure, node_set.age_at_failure(context.now), context.now));
            journal.node_check.keep_only_trouble();
            return self.advance(context, signs, journal);
        }
        let message = format!("{}; {}", failure.message, left_without(&node_set));
        Step::first(Next::Failed(Failure { message, ..failure }))
    }

    fn failure(&self, context: &StepContext, node_set: &NodeSet, journal: &DaemonSetJournal) -> Option<Failure> {
        let watch = journal.replaced.as_ref().zip(context.changed_at);
        let lost =
            watch.map(|(replaced, began)| replaced.lost(&self.facts.workload, began, context.now)).unwrap_or_default();
        if !lost.is_empty() {
            let message = format!("{} went away after it got the new revision", some_of(&lost));
            let cause = Cause::new(Reason::NodeUnavailable, &message).at(&lost);
            let cause =
                cause.advise("Find out why it was removed before you retry: the new revision may take nodes down.");
            return Some(Failure { causes: vec![cause], ..Failure::new("NodeLost", message) });
        }
        let causes = node_set.failures(context);
        let message = format!("the new revision fails: {}", causes.first()?.message);
        Some(Failure { causes, ..Failure::new("PodsFailed", message) })
    }

    pub fn stuck_at(&self, context: &StepContext, journal: &DaemonSetJournal) -> Failure {
        if let Some(restore) = &journal.restore {
            return restore.timed_out();
        }
        let node_set = self.node_set(context, journal);
        let failure = Failure { causes: node_set.troubles(), ..Failure::new("TimedOut", left_without(&node_set)) };
        if node_set.in_flight().next().is_none() { failure.harmless() } else { failure }
    }
}

fn restores(context: &StepContext, node_set: &NodeSet) -> bool {
    context.policy.rollout.restores() && context.changed_at.is_some() && node_set.replaced_in_flight().next().is_some()
}

/// The engine would end the repair at this point, and the restore must come first.
fn overdue(context: &StepContext, node_set: &NodeSet, next: &Next) -> Option<Failure> {
    let timeout = context.policy.limits.timeout;
    let message = match next {
        _ if !restores(context, node_set) => return None,
        Next::Wait(wait) if !context.is_held && context.deadline(wait.needs) <= context.now => {
            format!("no progress while {}", wait.message)
        }
        // Progress on other nodes, or a hold, must not leave this one without a pod for ever.
        _ if node_set.unready_since().is_some_and(|since| after(since, timeout.0) <= context.now) => {
            format!("a new pod has not been Ready for {timeout}")
        }
        _ => return None,
    };
    Some(Failure { causes: node_set.troubles(), ..Failure::new("TimedOut", message) })
}

fn left_without(node_set: &NodeSet) -> String {
    match some_of(node_set.in_flight().map(|entry| entry.node.name())).as_str() {
        "" => "every node still has its pod".to_owned(),
        nodes => format!("left without a working pod: {nodes}"),
    }
}

impl Diagnose for DaemonSetRepair {
    fn target(&self) -> Target {
        self.set.target()
    }

    fn meta(&self) -> &Meta {
        &self.set.metadata
    }

    fn diagnose(&self, now: Timestamp) -> Verdict {
        match self.facts.workload.stalled() {
            // A version that is Ready between its crashes must not close the record of its failure.
            Verdict::Healthy if self.facts.workload.pods().any(|pod| pod.is_unsteady(now)) => Verdict::Undecided,
            Verdict::Stuck(mut diagnosis) => {
                diagnosis.causes.extend(Cause::grouped(self.facts.foreseen.clone()));
                Verdict::Stuck(diagnosis)
            }
            verdict => verdict,
        }
    }

    fn details(&self) -> Details {
        Details { images: self.facts.workload.images(), ..Details::default() }
    }
}

#[async_trait(?Send)]
impl Repair for DaemonSetRepair {
    fn subject(&self) -> String {
        self.facts.subject()
    }

    fn inputs(&self) -> Inputs {
        self.facts.inputs()
    }

    fn plan(&self, context: &StepContext) -> Result<Proposal, String> {
        self.propose(context, DeliberateSigns::Any)
    }

    fn next(&self, context: &StepContext, journal: &mut Journal) -> Result<Step, UnreadableJournal> {
        journal.edit(|journal| self.advance(context, DeliberateSigns::Any, journal))
    }

    fn left_behind(&self, context: &StepContext, journal: &Journal) -> Failure {
        self.stuck_at(context, &journal.read().unwrap_or_default())
    }

    async fn take_answer(
        &mut self,
        reader: &Reader,
        write: &Write,
        reply: Result<&str, &ApiError>,
    ) -> Result<bool, ReadError> {
        self.take_in(reader, write, reply).await
    }

    fn change(&self, journal: &Journal) -> crate::engine::Change {
        self.facts.change(&journal.read::<DaemonSetJournal>().unwrap_or_default().probes)
    }

    fn pods(&self) -> Option<&dyn ReplacesPods> {
        Some(self)
    }
}

impl ReplacesPods for DaemonSetRepair {
    fn is_done_in_part(&self, context: &StepContext) -> bool {
        self.has_only_skipped_nodes_left(context)
    }

    fn damage(&self, journal: &Journal, now: Timestamp) -> Journal {
        journal.read().ok().and_then(|journal| self.broken_nodes(&journal, now)).map(Journal::of).unwrap_or_default()
    }

    fn recover(&self, damage: &mut Journal, now: Timestamp) -> RecoveryState {
        damage.edit(|broken| self.recover_nodes(broken, now)).unwrap_or(RecoveryState::Waiting)
    }

    /// While we own the strategy, a `helm rollback` would fail half applied.
    fn follow_up(&self, change: &Write, object: &str) -> Option<Write> {
        let is_switch = *change.kind == *DaemonSet::KIND && matches!(change.verb, Verb::Patch(_));
        give_up_ownership(&decode(object).ok().filter(|_| is_switch)?).map(|write| write.at(change.location))
    }
}
