//! A record with a repair in hand: ask the runbook for the next step, and the gate whether it may be taken.

use jiff::{SignedDuration, Timestamp};

use super::{
    aftermath::ABORTED,
    assess::show_missing_right,
    progress,
    situation::{Facts, Instruction, PlannedWrite, Role, Situation, Turn, plan_digest},
    stop::{self, Gate},
};
use crate::{
    api::{Attempt, Cause, Ending, HoldReason, Journal, Outcome, Phase, RecordStatus, Refusal, RunState, Span},
    cluster::{Freshness, Write},
    engine::{
        Activity, Comparison, Damage, Error, Failure, Hold, Next, Poll, Repair, State, StepContext, Verdict, Wait,
        after,
        gate::EffectivePolicy,
        seconds,
        state::{Reason, close, end_run, set_causes, set_phase, set_waiting},
        subject,
    },
    text::clip,
};

/// As many as `limits.maxAttempts` can count.
const ATTEMPTS_KEPT: usize = 20;
/// How long a change of ours may go on acting by itself while we cannot see what it does.
const UNWATCHED: SignedDuration = seconds(20);

pub fn drive(situation: &Situation, status: &mut RecordStatus) -> Turn {
    let Some(run) = status.run.take() else { return Turn::Again };
    let mut driver = Driver { situation, status, run, is_over: false };
    let turn = driver.turn();
    status.run = (!driver.is_over).then_some(driver.run);
    turn
}

struct Driver<'a> {
    situation: &'a Situation<'a>,
    status: &'a mut RecordStatus,
    run: RunState,
    is_over: bool,
}

impl Driver<'_> {
    fn turn(&mut self) -> Turn {
        let Situation { record, facts, policies, policy, now, .. } = *self.situation;
        if let Some(ending) = self.run.ending.clone() {
            return self.finish(&ending);
        }
        if self.state() == State::UndoBlocked {
            if !self.situation.is_undone {
                return Turn::Done(Instruction::Undo);
            }
            // It gave up its place when the undo failed, and needs one again.
            set_waiting(self.status, &Hold::new(HoldReason::Busy, "the undo has gone through"));
        }
        let gate = stop::gate(record, self.status, &self.run.subject, policies, policy, now);
        match (facts, gate) {
            (Facts::TargetGone, _) => self.stop(Reason::TargetGone, "the target no longer exists"),
            (Facts::Ungoverned, _) => self.stop(Reason::Ungoverned, "no policy governs the repair any more"),
            (_, Gate::Aborted) => self.end(Outcome::Failed, Reason::Aborted, ABORTED),
            (_, Gate::Closed(_)) if self.changed_at().is_none() => {
                self.stop(Reason::Stopped, "the repair was stopped before it changed anything")
            }
            (_, Gate::Withdrawn(reason, message)) => self.stop(reason, message),
            (Facts::Unread { .. }, Gate::Closed(hold)) => self.hold(hold),
            (Facts::Unread { error, since }, Gate::Open) => self.go_on_unread(error, since),
            (Facts::Found(case), Gate::Open) => self.step(case, self.situation.claimed.clone()),
            (Facts::Found(_), Gate::Closed(hold)) if !policies.unreadable.is_empty() => self.hold(hold),
            (Facts::Found(case), Gate::Closed(hold)) => self.step(case, Some(hold)),
        }
    }

    fn state(&self) -> State {
        State::of(self.status)
    }

    fn changed_at(&self) -> Option<Timestamp> {
        self.status.open_attempt().map(|attempt| attempt.started_at)
    }

    /// A repair that cannot see its target stops acting, keeps its place, and fails once its timeout has passed.
    fn go_on_unread(&mut self, error: &Error, since: Timestamp) -> Turn {
        let Situation { policy, now, is_undone, .. } = *self.situation;
        let timeout = policy.map_or(Span::minutes(0), |policy| policy.spec.limits.timeout);
        if self.state() != State::Running {
            show_missing_right(self.situation, self.status, error);
        } else if now >= after(since, timeout.0.max(UNWATCHED)) {
            let outcome = if self.changed_at().is_some() { Outcome::Failed } else { Outcome::Stopped };
            let message = format!("the target could not be read for {timeout}, so its health is unknown: {error}");
            return self.end(outcome, Reason::Unreadable, &message);
        } else if now >= after(since, UNWATCHED) {
            if !is_undone {
                return Turn::Done(Instruction::Undo);
            }
            self.status.message = format!("its temporary changes are undone until the target can be seen: {error}");
        }
        self.situation.requeue(Poll::Active, None)
    }

    fn step(&mut self, case: &dyn Repair, closed: Option<Hold>) -> Turn {
        let situation = self.situation;
        let (Some(policy), Some(action)) = (situation.policy, self.status.plan.as_ref().map(|plan| plan.action)) else {
            return self.stop(Reason::Ungoverned, "no policy governs the repair any more");
        };
        let subject = self.run.subject.clone();
        let begun_with = self.status.open_attempt().map_or("", |attempt| &attempt.inputs);
        let context = StepContext {
            inputs: subject::compare(subject == case.subject(), begun_with, case.inputs()),
            changed_at: self.changed_at(),
            progress_at: self.run.progress_at,
            is_held: self.state() != State::Running,
            ..situation.context(policy, action, &subject)
        };
        self.run.refusal.take_if(|refusal| refusal.retry_at <= situation.now);
        let digest = plan_digest(situation.record, policy, self.status.attempt_number(), action, &subject);
        let closed = closed
            .or_else(|| self.run.refusal.as_ref().map(|it| Hold::new(it.reason, &it.message)))
            .or_else(|| situation.load.halts_running(&policy.spec.limits));

        let mut journal = self.run.journal.clone();
        let step = match case.next(&context, &mut journal) {
            Ok(step) => step,
            Err(error) if context.changed_at.is_none() => {
                return self.stop(Reason::JournalUnreadable, &error.to_string());
            }
            Err(error) => {
                let message = format!("{error}; what carries a marker is undone, so check the target by hand");
                return self.end(Outcome::Failed, Reason::JournalUnreadable, &message);
            }
        };
        let activity = match &step.next {
            Next::Check(_) | Next::Confirm => Some(Activity::Checking),
            Next::Change(_) => Some(Activity::Acting),
            Next::Restore(_) => Some(Activity::Restoring),
            Next::Wait(wait) => Some(wait.activity),
            Next::Cleanup(_)
            | Next::Relist
            | Next::Hold(_)
            | Next::Done(_)
            | Next::DoneInPart(_)
            | Next::Failed(_)
            | Next::Superseded(_) => None,
        };
        if context.inputs == Comparison::Changed && matches!(activity, Some(Activity::Checking | Activity::Acting)) {
            return self.stop(Reason::Superseded, "the target has changed since the plan was made");
        }
        // A ring may let a probe go ahead to learn an image's digest. A pod goes only on what is known.
        let change = || match activity {
            Some(Activity::Acting) => case.change(&journal).with_no_probe_to_come(),
            _ => case.change(&self.run.journal),
        };
        let is_under_way = context.changed_at.is_some() && !context.is_held;
        let (record, approval) = (&situation.record.name, situation.record.approval.as_ref());
        // The gate knows no facts, and so not whether the patch is disruptive.
        let unconsented = || policy.unapproved(record, approval, &digest, true).filter(|_| case.is_disruptive());
        let closed = closed.or_else(unconsented).or_else(|| situation.awaits_ring(change, &digest, is_under_way));
        // The journal of a step that is not taken is thrown away with it.
        if let Some(hold) = activity.and_then(|activity| self.admit(policy, &context, activity, closed)) {
            return self.hold(hold);
        }
        if activity == Some(Activity::Restoring) && !std::mem::replace(&mut self.run.is_restoring, true) {
            self.run.progress_at = context.now;
        }
        let status_if_unsent = RecordStatus { run: Some(self.run.clone()), ..self.status.clone() };
        // A write that brings news restarts the timeout. One that is only sent again does not.
        if journal != self.run.journal && matches!(step.next, Next::Change(_) | Next::Cleanup(_) | Next::Restore(_)) {
            self.run.progress_at = context.now;
        }
        self.run.journal = journal;
        let is_running = self.state() == State::Running;
        if is_running && self.status.plan.as_mut().is_some_and(|plan| progress::advance(plan, &step)) {
            self.run.progress_at = context.now;
            // The message still names what was waited for, which is now done.
            if step.count.is_some_and(|(done, _)| done > 0) {
                self.status.message = format!("{action} continues");
            }
        }

        let send_all = |write, rest, role| {
            Turn::Done(Instruction::Send(Box::new(PlannedWrite {
                write,
                rest,
                role,
                status_if_unsent: status_if_unsent.clone(),
            })))
        };
        let send = |write: Write, role| send_all(write, Vec::new(), role);
        let has_changed = context.changed_at.is_some();
        match step.next {
            Next::Check(write) => send(write, Role::Check),
            Next::Confirm => Turn::Done(Instruction::Confirm(Freshness::Confirmed)),
            Next::Relist => Turn::Done(Instruction::Confirm(Freshness::Relisted)),
            Next::Restore(mut writes) if !writes.is_empty() => send_all(writes.remove(0), writes, Role::Gated),
            Next::Restore(_) => situation.requeue(Poll::Active, None),
            Next::Change(write) => {
                if !has_changed {
                    self.begin_attempt(case, policy, &context);
                }
                send(write, Role::Gated)
            }
            Next::Cleanup(write) => send(write, Role::Cleanup),
            Next::Hold(hold) => self.hold(situation.with_remedy(hold, action)),
            Next::Wait(wait) => self.wait(case, &context, wait),
            Next::Done(message) if has_changed => self.end(Outcome::Succeeded, Reason::Verified, &message),
            Next::DoneInPart(message) if has_changed => self.end(Outcome::Succeeded, Reason::DoneInPart, &message),
            Next::Failed(failure) if has_changed => self.fail(failure),
            Next::Failed(Failure { message, causes, .. }) => {
                self.hold(Hold { reason: HoldReason::Unsafe, message, causes })
            }
            Next::Done(message) | Next::DoneInPart(message) | Next::Superseded(message) => {
                self.stop(Reason::Superseded, &message)
            }
        }
    }

    /// Lets a step go on, which may resume a repair that was waiting, or says what holds it.
    fn admit(
        &mut self,
        policy: &EffectivePolicy,
        context: &StepContext,
        activity: Activity,
        closed: Option<Hold>,
    ) -> Option<Hold> {
        // A node that we left without its pod waits for no window, approval, ring or halt, nor for newer CRDs.
        let is_timing = |hold: &Hold| {
            use HoldReason::*;
            matches!(hold.reason, OutsideWindow | AwaitingApproval | AwaitingRing | Halted)
                || self.situation.policies.hold_of_operator().as_ref() == Some(hold)
        };
        let closed = closed.filter(|hold| !(activity == Activity::Restoring && is_timing(hold)));
        match (self.state(), activity) {
            (State::Running, Activity::Verifying) => return None,
            (State::Running, _) => return closed,
            // A check that failed is made again without taking a place, so the record stays Unsafe until it passes.
            (State::Waiting(HoldReason::Unsafe), Activity::Checking) => return closed,
            _ if closed.is_some() => return closed,
            _ => {}
        }
        let (load, limits) = (&self.situation.load, &policy.spec.limits);
        let refusal = match (activity, context.changed_at) {
            (Activity::Restoring, _) => None,
            (_, Some(_)) => load.refuses_resume(limits),
            (_, None) => load.refuses_start(limits),
        };
        if refusal.is_none() {
            self.run.progress_at = context.now;
            self.show_causes(Vec::new());
            set_phase(self.status, Phase::Running, context.action, &format!("{} continues", context.action));
        }
        refusal
    }

    fn wait(&mut self, case: &dyn Repair, context: &StepContext, wait: Wait) -> Turn {
        if self.state() != State::Running {
            return self.situation.requeue(Poll::Active, wait.until);
        }
        let (now, timeout) = (context.now, context.policy.limits.timeout.0);
        let deadline = StepContext { progress_at: self.run.progress_at, ..*context }.deadline(wait.needs);
        if now < deadline {
            self.status.message = wait.message;
            let until = wait.until.filter(|at| *at > now).map_or(deadline, |at| at.min(deadline));
            return self.situation.requeue(Poll::Active, Some(until));
        }
        let stall = format!("no progress for {} while {}", Span::rounded(timeout + wait.needs), wait.message);
        if context.changed_at.is_none() {
            // Nothing was touched, so this is a check that has not passed, and it is made again later.
            self.run.refusal =
                Some(Refusal { reason: HoldReason::Unsafe, message: stall, retry_at: after(now, timeout) });
            set_phase(self.status, Phase::Waiting, HoldReason::Unsafe, "");
            return Turn::Again;
        }
        let left = case.left_behind(context, &self.run.journal);
        let message = if left.message.is_empty() { stall } else { format!("{stall}; {}", left.message) };
        self.fail(Failure { message, ..left })
    }

    fn begin_attempt(&mut self, case: &dyn Repair, policy: &EffectivePolicy, context: &StepContext) {
        let approval = self.situation.record.approval.as_ref().filter(|_| policy.needs_approval(case.is_disruptive()));
        let attempt = Attempt {
            number: self.status.attempt_number(),
            action: context.action,
            policy: policy.name.clone(),
            subject: self.run.subject.clone(),
            inputs: subject::stored_form(case.inputs()),
            approved_by: approval.map(|approval| approval.by.clone()),
            started_at: context.now,
            ended_at: None,
            outcome: None,
        };
        self.status.attempts.push(attempt);
        self.status.attempts.drain(..self.status.attempts.len().saturating_sub(ATTEMPTS_KEPT));
        self.run.progress_at = context.now;
    }

    fn show_causes(&mut self, first: Vec<Cause>) {
        let verdict = match self.situation.facts {
            Facts::Found(case) => case.diagnose(self.situation.now),
            Facts::TargetGone | Facts::Ungoverned | Facts::Unread { .. } => Verdict::Undecided,
        };
        let rest = match verdict {
            Verdict::Stuck(diagnosis) => diagnosis.causes,
            // A repair can hide its own symptom, and then the causes that called for it still stand.
            Verdict::Healthy | Verdict::Undecided => {
                let is_replaced = |earlier: &Cause| first.iter().any(|new| new.reason == earlier.reason);
                self.status.causes.iter().filter(|earlier| !is_replaced(earlier)).cloned().collect()
            }
        };
        set_causes(self.status, first, rest);
    }

    /// Undoes the repair's temporary changes, and waits.
    fn hold(&mut self, hold: Hold) -> Turn {
        if !self.situation.is_undone {
            return Turn::Done(Instruction::Undo);
        }
        set_waiting(self.status, &hold);
        self.show_causes(hold.causes);
        self.situation.requeue(Poll::Idle, self.run.refusal.as_ref().map(|refusal| refusal.retry_at))
    }

    fn damage(&self, case: &dyn Repair) -> Journal {
        case.pods().map(|pods| pods.damage(&self.run.journal, self.situation.now)).unwrap_or_default()
    }

    fn fail(&mut self, failure: Failure) -> Turn {
        self.show_causes(failure.causes);
        let outcome = match failure.damage {
            Damage::None => Outcome::Undone,
            Damage::Lasting => Outcome::Failed,
        };
        self.end(outcome, failure.reason, &failure.message)
    }

    fn stop(&mut self, reason: Reason, message: &str) -> Turn {
        self.end(Outcome::Stopped, reason, message)
    }

    /// The ending is saved with its undo, so that a restart in between cannot take the repair up again.
    fn end(&mut self, outcome: Outcome, reason: impl ToString, message: &str) -> Turn {
        if let (Facts::Found(case), Some(_)) = (self.situation.facts, self.changed_at()) {
            self.status.damage = self.damage(case);
        }
        self.run.ending = Some(Ending { outcome, reason: reason.to_string(), message: clip(message, 900) });
        Turn::Again
    }

    fn finish(&mut self, Ending { outcome, reason, message }: &Ending) -> Turn {
        if !self.situation.is_undone {
            return Turn::Done(Instruction::Undo);
        }
        self.is_over = true;
        let now = self.situation.now;
        // A stop does not wait for fresh facts, so what it left broken may show only now.
        if let (Facts::Found(case), Some(_)) = (self.situation.facts, self.changed_at())
            && self.status.damage.is_empty()
            && *outcome != Outcome::Succeeded
        {
            self.status.damage = self.damage(case);
        }
        if let (Facts::Found(case), Some(attempt)) = (self.situation.facts, self.status.attempts.last_mut())
            && let Some(inputs) = case.inputs_afterwards().filter(|_| attempt.ended_at.is_none())
        {
            attempt.inputs = subject::stored_form(inputs);
        }
        self.status.plan.iter_mut().for_each(|plan| progress::finish(plan, *outcome));
        match outcome {
            Outcome::Succeeded if reason.parse() == Ok(Reason::DoneInPart) => {
                set_phase(self.status, Phase::Observed, reason, message)
            }
            Outcome::Succeeded => {
                close(self.status, Phase::Succeeded, reason, message, now);
                return self.situation.after_closing();
            }
            Outcome::Stopped => set_phase(self.status, Phase::Observed, reason, message),
            Outcome::Failed | Outcome::Undone => set_phase(self.status, Phase::Failed, reason, message),
        }
        end_run(self.status, *outcome, now);
        Turn::Again
    }
}
