//! A record's state machine. Pure: facts and a record in, a status and at most one write out.
//!
//! `assess` serves a record with no repair in hand, and `drive` one that has.

mod assess;
mod drive;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use kube::ResourceExt;

use super::queue::{Poll, Rest};
use crate::{
    api::{Action, Cause, Outcome, Phase, RecordStatus, Remediation},
    cluster::Write,
    gate::{Governor, Load},
    runbooks::{Case, Hold, Order, marker::Signature},
    text::digest,
};

/// As many as `limits.maxAttempts` can count.
const ATTEMPTS_KEPT: usize = 20;

pub struct Situation<'a> {
    pub record: &'a Remediation,
    pub case: &'a dyn Case,
    pub governor: Option<&'a Governor<'a>>,
    pub load: Load,
    /// Says which right an action lacks, and the cure.
    pub lacks: &'a dyn Fn(Action) -> Option<String>,
    pub install: &'a str,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Move {
    /// To be sent once the status is saved, and only if the policies are still as they were.
    Gated(Write),
    Ungated(Write),
    Rest(Rest),
}

pub fn decide(situation: &Situation) -> (RecordStatus, Move) {
    let mut status = situation.record.status.clone().unwrap_or_default();
    if let Some(governor) = situation.governor {
        (status.policy, status.outranked) = (governor.name.clone(), governor.outranked.clone());
    }
    // A run can end and the next begin in one decision. The bound only guards against a runbook at odds with itself.
    for _ in 0..8 {
        let step = if status.run.is_some() { drive::drive } else { assess::assess };
        if let Some(next) = step(situation, &mut status) {
            return (status, next);
        }
    }
    (status, Move::Rest(Poll::Idle.until(None)))
}

/// Closes a record, and with it any attempt that is still open.
pub fn close(status: &mut RecordStatus, phase: Phase, reason: &str, message: &str, now: Timestamp) -> Move {
    end_run(status, if phase == Phase::Succeeded { Outcome::Succeeded } else { Outcome::Stopped }, now);
    set_phase(status, phase, reason, message);
    status.closed_at = Some(now);
    // The target may have other trouble, or the same again.
    Move::Rest(Poll::Never.until(Some(now)))
}

fn end_run(status: &mut RecordStatus, outcome: Outcome, now: Timestamp) {
    status.run = None;
    if let Some(attempt) = status.attempts.last_mut().filter(|attempt| attempt.ended_at.is_none()) {
        (attempt.ended_at, attempt.outcome) = (Some(now), Some(outcome));
    }
}

fn set_phase(status: &mut RecordStatus, phase: Phase, reason: impl ToString, message: &str) {
    (status.phase, status.reason, status.message) = (phase, reason.to_string(), message.to_owned());
}

/// What stands in a repair's way comes before what called for the repair.
fn set_causes(status: &mut RecordStatus, first: Vec<Cause>, then: Vec<Cause>) {
    (status.causes, status.omitted) = (Cause::grouped(first.into_iter().chain(then)), None);
}

impl Situation<'_> {
    fn name(&self) -> &str {
        self.record.metadata.name.as_deref().unwrap_or_default()
    }

    fn order<'a>(&'a self, governor: &'a Governor, action: Action, subject: &'a str) -> Order<'a> {
        let signature = Signature { install: self.install, record: self.name(), problem: self.record.spec.problem };
        Order {
            action,
            policy: governor.spec,
            signature,
            subject,
            changed_at: None,
            progress_at: self.now,
            now: self.now,
        }
    }

    fn digest(&self, governor: &Governor, attempt: u32, action: Action, subject: &str) -> String {
        let uid = self.record.uid().unwrap_or_default();
        digest(&[&uid, &attempt.to_string(), &action.to_string(), &governor.spec.settings_for(action), subject])
    }

    fn unapproved(&self, governor: &Governor, digest: &str) -> Option<Hold> {
        governor.unapproved(self.name(), self.record.spec.approval.as_ref(), digest)
    }

    fn rest(&self, poll: Poll, until: Option<Timestamp>) -> Move {
        let window = self.governor.and_then(|governor| governor.next_window_change(self.now));
        Move::Rest(poll.until(until.into_iter().chain(window).filter(|at| *at > self.now).min()))
    }
}
