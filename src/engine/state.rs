//! A record's phase and reason as one typed value, and the changes to a status that every decision makes.

use jiff::Timestamp;

use super::Hold;
use crate::api::{Cause, Effect, HoldReason, Journal, Outcome, Phase, RecordStatus, RecordStep};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Observed,
    Waiting(HoldReason),
    Running,
    /// Failed, with a change of ours that may still be in force.
    UndoBlocked,
    Failed,
    Closed,
}

impl State {
    pub fn of(status: &RecordStatus) -> Self {
        match status.phase {
            Phase::Succeeded | Phase::Resolved | Phase::Dropped => Self::Closed,
            Phase::Observed => Self::Observed,
            Phase::Waiting => Self::Waiting(status.reason.parse().unwrap_or(HoldReason::Unsafe)),
            Phase::Running => Self::Running,
            Phase::Failed if Reason::UndoBlocked.is_given_by(status) => Self::UndoBlocked,
            Phase::Failed => Self::Failed,
        }
    }
}

/// The reasons that the engine itself gives. Holds and runbooks' failures have their own.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
pub enum Reason {
    ObserveMode,
    NoAction,
    FailedBefore,
    Verified,
    Recovered,
    TargetGone,
    Ungoverned,
    NotOurs,
    NotDiagnosed,
    PolicyChanged,
    Stopped,
    Superseded,
    UndoBlocked,
    JournalUnreadable,
    Unreadable,
    DoneInPart,
    Aborted,
    ClusterGone,
}

impl Reason {
    pub fn is_given_by(self, status: &RecordStatus) -> bool {
        status.reason.parse() == Ok(self)
    }
}

pub fn set_phase(status: &mut RecordStatus, phase: Phase, reason: impl ToString, message: &str) {
    (status.phase, status.reason, status.message) = (phase, reason.to_string(), message.to_owned());
}

pub fn set_waiting(status: &mut RecordStatus, hold: &Hold) {
    set_phase(status, Phase::Waiting, hold.reason, &hold.message);
}

/// What stands in a repair's way comes before what called for the repair.
pub fn set_causes(status: &mut RecordStatus, first: Vec<Cause>, then: Vec<Cause>) {
    (status.causes, status.omitted) = (Cause::grouped(first.into_iter().chain(then)), None);
}

/// A target that recovers goes through moments in which nothing says why it waits. Its last known cause stays behind
/// `Unknown`, so that the record closes with that.
pub fn with_last_known(status: &RecordStatus, mut causes: Vec<Cause>) -> Vec<Cause> {
    const EARLIER: &str = "This was the cause earlier, and no longer shows";
    if let Some(known) =
        status.causes.iter().find(|cause| !cause.is_unknown()).filter(|_| causes.iter().all(Cause::is_unknown))
    {
        let is_marked = status.causes.first().is_some_and(Cause::is_unknown) && known.advice.is_empty();
        let evidence = (!is_marked).then(|| EARLIER.to_owned()).into_iter().chain(known.evidence.clone()).take(4);
        causes.push(Cause { evidence: evidence.collect(), advice: Vec::new(), ..known.clone() });
    }
    causes
}

pub fn end_run(status: &mut RecordStatus, outcome: Outcome, now: Timestamp) {
    status.run = None;
    if let Some(attempt) = status.attempts.last_mut().filter(|attempt| attempt.ended_at.is_none()) {
        (attempt.ended_at, attempt.outcome) = (Some(now), Some(outcome));
    }
}

/// Closes a record, and with it any attempt that is still open.
pub fn close(status: &mut RecordStatus, phase: Phase, reason: impl ToString, message: &str, now: Timestamp) {
    end_run(status, if phase == Phase::Succeeded { Outcome::Succeeded } else { Outcome::Stopped }, now);
    set_phase(status, phase, reason, message);
    if !status.causes.iter().all(Cause::is_unknown) {
        status.causes.retain(|cause| !cause.is_unknown());
    }
    (status.closed_at, status.damage) = (Some(now), Journal::default());
}

/// Closes the record of a cluster that there is no way to any more, and claims no undo.
pub fn abandon(stored: Option<&RecordStatus>, now: Timestamp) -> RecordStatus {
    let mut status = stored.cloned().unwrap_or_default();
    let left = if status.run.is_some() { ", so what its repair left there is not undone" } else { "" };
    close(&mut status, Phase::Dropped, Reason::ClusterGone, &format!("the hub no longer has this cluster{left}"), now);
    fit_advice_to_state(&mut status, "");
    super::timeline::carry_on(stored, &mut status, now);
    status
}

/// Only a record that is merely Observed leaves the repair to a person. Any other advises its own next step, and
/// nothing that would go round its policy.
pub fn fit_advice_to_state(status: &mut RecordStatus, record: &str) {
    let state = State::of(status);
    let is_left_to_a_person = state == State::Observed && !Reason::DoneInPart.is_given_by(status);
    for cause in &mut status.causes {
        cause.drop_advice(&[Effect::RecordStep]);
        if state == State::Closed {
            cause.drop_advice(&[Effect::Destroys, Effect::Repairs, Effect::FlagOfFix]);
        } else if !is_left_to_a_person {
            cause.drop_advice(&[Effect::Destroys, Effect::Repairs, Effect::FlagOfFix, Effect::RollsUnchecked]);
        } else if cause.is_unknown() {
            cause.drop_advice(&[Effect::Destroys]);
        }
    }
    let step = match state {
        State::Waiting(HoldReason::AwaitingApproval) => RecordStep::Approve,
        State::Waiting(HoldReason::AwaitingRing) => RecordStep::SeeRings,
        State::Waiting(HoldReason::Suspended | HoldReason::Halted) => RecordStep::SeePolicy,
        State::Failed => RecordStep::Retry,
        _ => return,
    };
    if let Some(first) = status.causes.first_mut() {
        first.advice.push(step.advice(record));
    }
}
