//! A record with a repair in hand: ask the runbook for the next step, and the gate whether it may be taken.

use super::{ATTEMPTS_KEPT, Move, Poll, Situation, close, end_run, set_causes, set_phase};
use crate::{
    api::{Attempt, Cause, Ending, HoldReason, Mode, Outcome, Phase, Plan, RecordStatus, RunState, Span, StepState},
    gate::Governor,
    runbooks::{Activity, Damage, Failure, Hold, Order, Step, Then, Undo, Verdict, after},
};

/// `None` when the status has moved on and there is more to decide.
pub fn drive(situation: &Situation, status: &mut RecordStatus) -> Option<Move> {
    let run = status.run.take()?;
    let mut driver = Driver { situation, status, run, is_over: false };
    let next = driver.turn();
    status.run = (!driver.is_over).then_some(driver.run);
    next
}

struct Driver<'a> {
    situation: &'a Situation<'a>,
    status: &'a mut RecordStatus,
    run: RunState,
    is_over: bool,
}

impl Driver<'_> {
    fn turn(&mut self) -> Option<Move> {
        let situation = self.situation;
        if let Some(ending) = self.run.ending.clone() {
            return self.unwind(&ending);
        }
        let (Some(governor), Some(Plan { action, digest, .. })) = (situation.governor, self.status.plan.clone()) else {
            return self.end(Outcome::Stopped, "Ungoverned", "no policy governs the repair any more");
        };
        // The digest is worked out afresh, so that a record alone can never order a repair.
        let subject = self.run.subject.clone();
        if !governor.rule.actions.contains(&action)
            || digest != situation.digest(governor, self.status.attempt_number(), action, &subject)
        {
            return self.end(Outcome::Stopped, "PolicyChanged", "the policy no longer asks for this plan");
        }

        let changed_at = self.status.open_attempt().map(|attempt| attempt.started_at);
        let order =
            Order { changed_at, progress_at: self.run.progress_at, ..situation.order(governor, action, &subject) };
        let shut = governor
            .switched_off()
            .or_else(|| situation.unapproved(governor, &digest))
            .or_else(|| governor.outside_window(situation.now));
        if shut.is_some() && changed_at.is_none() {
            return self.end(Outcome::Stopped, "Stopped", "the repair was stopped before it changed anything");
        }
        self.run.refusal.take_if(|refusal| refusal.retry_at <= situation.now);
        let shut =
            shut.or_else(|| self.run.refusal.as_ref().map(|refusal| Hold::new(refusal.reason, &refusal.message)));

        let mut journal = self.run.journal.clone();
        let step = situation.case.next(&order, &mut journal);
        let activity = match &step.then {
            Then::Check(_) => Some(Activity::Checking),
            Then::Change(_) => Some(Activity::Acting),
            Then::Wait(wait) => Some(wait.activity),
            _ => None,
        };
        // The journal of a step that is not taken is thrown away with it.
        if let Some(hold) = activity.and_then(|activity| self.admit(governor, &order, activity, shut)) {
            return Some(self.hold(hold));
        }
        // Such a step ends a wait, and with it the time that was allowed for that, as for a slow pull.
        if journal != self.run.journal && matches!(step.then, Then::Change(_) | Then::Tidy(_)) {
            self.run.progress_at = order.now;
        }
        self.run.journal = journal;
        if self.status.phase == Phase::Running {
            self.show_progress(&step);
        }
        self.take(governor, &order, step.then)
    }

    /// Lets a step go on, which may resume a repair that was waiting, or says what holds it.
    fn admit(&mut self, governor: &Governor, order: &Order, activity: Activity, shut: Option<Hold>) -> Option<Hold> {
        let is_running = self.status.phase == Phase::Running;
        if is_running && activity == Activity::Verifying {
            return None;
        }
        // A check that failed is made again without taking a place, so the record stays Unsafe until it passes.
        let is_recheck = activity == Activity::Checking && self.status.reason == HoldReason::Unsafe.to_string();
        if shut.is_some() || is_running || is_recheck {
            return shut;
        }
        let (load, limits) = (&self.situation.load, &governor.spec.limits);
        let refusal = if order.changed_at.is_some() { load.refuses_resume(limits) } else { load.refuses_start(limits) };
        if refusal.is_none() {
            self.run.progress_at = order.now;
            self.show_causes(Vec::new());
            set_phase(self.status, Phase::Running, order.action, &format!("{} goes on", order.action));
        }
        refusal
    }

    fn take(&mut self, governor: &Governor, order: &Order, then: Then) -> Option<Move> {
        let now = order.now;
        let has_changed = order.changed_at.is_some();
        let timeout = governor.spec.limits.timeout;
        let deadline = after(self.run.progress_at, timeout.0);
        match then {
            Then::Check(write) => Some(Move::Gated(write)),
            Then::Change(write) => {
                if !has_changed {
                    self.begin_attempt(governor, order);
                }
                Some(Move::Gated(write))
            }
            Then::Tidy(write) => Some(Move::Ungated(write)),
            Then::Hold(hold) => Some(self.hold(hold)),
            Then::Wait(wait) if self.status.phase != Phase::Running => {
                Some(self.situation.rest(Poll::Active, wait.until))
            }
            Then::Wait(wait) if now < after(deadline, wait.needs) => {
                self.status.message = wait.message;
                let until = wait.until.into_iter().chain([after(deadline, wait.needs)]).filter(|at| *at > now).min();
                Some(self.situation.rest(Poll::Active, until))
            }
            Then::Wait(wait) => {
                let stall = format!("no progress for {} while {}", Span(timeout.0 + wait.needs), wait.message);
                if !has_changed {
                    // Nothing was touched, so this is a check that has not passed, and it is made again later.
                    let retry_at = after(now, timeout.0);
                    self.run.refusal =
                        Some(crate::api::Refusal { reason: HoldReason::Unsafe, message: stall, retry_at });
                    set_phase(self.status, Phase::Waiting, HoldReason::Unsafe, "");
                    return None;
                }
                let left = self.situation.case.left_behind(order, &self.run.journal);
                let message = if left.message.is_empty() { stall } else { format!("{stall}; {}", left.message) };
                self.fail(Failure { message, ..left })
            }
            Then::Done(message) if has_changed => self.end(Outcome::Succeeded, "Verified", &message),
            Then::Failed(failure) if has_changed => self.fail(failure),
            Then::Failed(Failure { message, causes, .. }) => {
                Some(self.hold(Hold { reason: HoldReason::Unsafe, message, causes }))
            }
            Then::Done(message) | Then::Superseded(message) => self.end(Outcome::Stopped, "Superseded", &message),
        }
    }

    fn begin_attempt(&mut self, governor: &Governor, order: &Order) {
        let approval = self.situation.record.spec.approval.as_ref().filter(|_| governor.spec.mode == Mode::Approve);
        let attempt = Attempt {
            number: self.status.attempt_number(),
            action: order.action,
            policy: governor.name.clone(),
            subject: self.run.subject.clone(),
            approved_by: approval.map(|approval| approval.by.clone()),
            started_at: order.now,
            ended_at: None,
            outcome: None,
        };
        self.status.attempts.push(attempt);
        self.status.attempts.drain(..self.status.attempts.len().saturating_sub(ATTEMPTS_KEPT));
        self.run.progress_at = order.now;
    }

    /// Steps only ever move forward, so a count that flaps is not progress.
    fn show_progress(&mut self, step: &Step) {
        let Some(plan) = &mut self.status.plan else { return };
        let reached = plan.steps.iter().rposition(|it| it.state != StepState::Pending);
        let best = reached.map(|stage| (stage, plan.steps.get(stage).and_then(|it| it.done)));
        let (done, total) = step.count.map(|(done, total)| (done as u32, total as u32)).unzip();
        if Some((step.stage, done)) <= best || step.stage >= plan.steps.len() {
            return;
        }
        self.run.progress_at = self.situation.now;
        for (stage, shown) in plan.steps.iter_mut().enumerate().take(step.stage + 1) {
            if stage == step.stage {
                (shown.state, shown.done, shown.total) = (StepState::Running, done, total);
            } else {
                (shown.state, shown.done) = (StepState::Done, shown.total);
            }
        }
    }

    fn show_causes(&mut self, first: Vec<Cause>) {
        match self.situation.case.diagnose(self.situation.now) {
            Verdict::Stuck(diagnosis) => set_causes(self.status, first, diagnosis.causes),
            // A repair can hide its own symptom, and then the causes that called for it still stand.
            _ => {
                let earlier = self.status.causes.iter().filter(|it| first.iter().all(|new| new.reason != it.reason));
                let earlier = earlier.cloned().collect();
                set_causes(self.status, first, earlier);
            }
        }
    }

    /// Undoes what would go on acting by itself, and waits.
    fn hold(&mut self, hold: Hold) -> Move {
        if let Some(undo) = self.undo() {
            return undo;
        }
        self.show_causes(hold.causes);
        set_phase(self.status, Phase::Waiting, hold.reason, &hold.message);
        self.situation.rest(Poll::Idle, self.run.refusal.as_ref().map(|refusal| refusal.retry_at))
    }

    fn undo(&mut self) -> Option<Move> {
        match self.situation.case.undo(self.situation.install, &mut self.run.journal) {
            Undo::Done => None,
            Undo::Write(write) => Some(Move::Ungated(write)),
            Undo::Blocked(why) => {
                self.status.message = format!("the repair has stopped, and its undo waits: {why}");
                // A cluster that stays dead must count as a failure, and not keep its place for ever.
                if let Some(Ending { message, .. }) = &self.run.ending {
                    set_phase(self.status, Phase::Failed, "UndoBlocked", &format!("{message}; the undo waits: {why}"));
                }
                Some(self.situation.rest(Poll::Idle, None))
            }
        }
    }

    fn fail(&mut self, failure: Failure) -> Option<Move> {
        self.show_causes(failure.causes);
        let outcome = if failure.damage == Damage::None { Outcome::Undone } else { Outcome::Failed };
        self.end(outcome, failure.reason, &failure.message)
    }

    /// The ending is saved before its undo, so that a restart in between cannot take the repair up again.
    fn end(&mut self, outcome: Outcome, reason: &str, message: &str) -> Option<Move> {
        self.run.ending = Some(Ending { outcome, reason: reason.to_owned(), message: crate::text::clip(message, 900) });
        None
    }

    fn unwind(&mut self, Ending { outcome, reason, message }: &Ending) -> Option<Move> {
        if let Some(undo) = self.undo() {
            return Some(undo);
        }
        self.is_over = true;
        let now = self.situation.now;
        for step in self.status.plan.iter_mut().flat_map(|plan| &mut plan.steps) {
            match (outcome, step.state) {
                (Outcome::Succeeded, _) => (step.state, step.done) = (StepState::Done, step.total),
                (Outcome::Stopped, StepState::Running) => step.state = StepState::Pending,
                (_, StepState::Running) => step.state = StepState::Failed,
                _ => {}
            }
        }
        match outcome {
            Outcome::Succeeded => return Some(close(self.status, Phase::Succeeded, reason, message, now)),
            Outcome::Stopped => set_phase(self.status, Phase::Observed, reason, message),
            Outcome::Failed | Outcome::Undone => set_phase(self.status, Phase::Failed, reason, message),
        }
        end_run(self.status, *outcome, now);
        None
    }
}
