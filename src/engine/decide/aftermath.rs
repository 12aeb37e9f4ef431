//! What an ended repair leaves to decide: an abort that stands, and pods that it broke.

use super::situation::{Instruction, PlannedWrite, Role, Situation, Turn};
use crate::{
    api::{Attempt, Journal, Outcome, Phase, RecordStatus},
    engine::{
        Poll, RecoveryState, Repair, State,
        gate::EffectivePolicy,
        state::{Reason, set_phase},
    },
};

/// Replaces a pod that our own repair broke. A failed record stays Failed until nothing is broken, or a retry.
pub fn recover(
    situation: &Situation,
    status: &mut RecordStatus,
    case: &dyn Repair,
    policy: &EffectivePolicy,
) -> Option<Turn> {
    let is_retried = status.attempts.last().is_none_or(|last| situation.record.retried(status) >= last.number);
    if status.damage.is_empty() || is_retried {
        status.damage = Journal::default();
        return None;
    }
    let has_failed = State::of(status) == State::Failed;
    let may_write = policy.switched_off().or(situation.policies.hold()).is_none()
        && situation.claimed.is_none()
        && !policy.rule.actions.is_empty();
    let mut damage = status.damage.clone();
    match case.pods().map_or(RecoveryState::Whole, |pods| pods.recover(&mut damage, situation.now)) {
        RecoveryState::Whole => {
            status.damage = Journal::default();
            return None;
        }
        RecoveryState::Write(write) if may_write => {
            let status_if_unsent = status.clone();
            status.damage = damage;
            let planned = PlannedWrite { write, rest: Vec::new(), role: Role::Gated, status_if_unsent };
            return Some(Turn::Done(Instruction::Send(Box::new(planned))));
        }
        RecoveryState::Write(_) => {}
        RecoveryState::Waiting => status.damage = damage,
        RecoveryState::Unhealthy(message) => {
            status.damage = damage;
            if has_failed {
                status.message = message;
            }
        }
    }
    has_failed.then(|| situation.requeue(Poll::Idle, None))
}

/// An aborted record is Failed until a retry, whatever else changes.
pub fn keep_aborted(situation: &Situation, status: &mut RecordStatus) -> Option<Turn> {
    let number = situation.record.aborted(status)?;
    // An attempt that was aborted before its first change still uses up its number, so that a retry can name it.
    if number == status.attempt_number() {
        let (now, action) = (situation.now, status.plan.as_ref()?.action);
        status.attempts.push(Attempt {
            number,
            action,
            policy: status.policy.clone(),
            subject: String::new(),
            inputs: String::new(),
            approved_by: None,
            started_at: now,
            ended_at: Some(now),
            outcome: Some(Outcome::Stopped),
        });
    }
    if !Reason::Aborted.is_given_by(status) || status.phase != Phase::Failed {
        set_phase(status, Phase::Failed, Reason::Aborted, ABORTED);
    }
    Some(situation.requeue(Poll::Idle, None))
}

pub const ABORTED: &str = "someone aborted the repair, and its temporary changes are undone";
