//! Which decisions may rest on what watches have said. A watch can lag by minutes, and not show it.

use super::{Decision, Instruction, Role};
use crate::{
    api::{HoldReason, Outcome, RecordStatus, StepState},
    cluster::Freshness,
    engine::{Reason, Record, marker, size},
};

impl Decision {
    /// Waiting, checking and stopping are safe on old facts. Disrupting and judging are not.
    pub fn freshness_needed(&self, record: &Record) -> Freshness {
        let before = record.status.clone().unwrap_or_default();
        let of_instruction = match &self.instruction {
            Instruction::Confirm(freshness) => *freshness,
            Instruction::Send(planned) => match planned.role {
                Role::Gated if self.status.run.is_none() => Freshness::Relisted,
                // There is one for each pod, and its runbook guards it against a cache that lags.
                Role::Gated => Freshness::Confirmed,
                // A rollout's switch is taken back this way when all nodes seem done.
                Role::Cleanup if marker::is_cleared_by(&planned.write) && is_complete(&self.status) => {
                    Freshness::Relisted
                }
                Role::Cleanup | Role::Check => Freshness::AtRest,
            },
            Instruction::Requeue(_) if says_the_same(&before, &self.status) => return Freshness::Quiet,
            Instruction::Undo | Instruction::Requeue(_) => Freshness::AtRest,
        };
        let ends_attempt = before.open_attempt().is_some() && self.status.open_attempt().is_none();
        let of_status = match !has_verdict(&before) && (has_verdict(&self.status) || ends_attempt) {
            _ if has_recovered(&before, &self.status) => Freshness::Relisted,
            true if before.open_attempt().is_some() => Freshness::Relisted,
            true => Freshness::Confirmed,
            false => Freshness::AtRest,
        };
        of_instruction.min(of_status)
    }
}

/// A wait for a ring or a turn names whichever cluster is in the way, and that says nothing of the target.
fn says_the_same(stored: &RecordStatus, decided: &RecordStatus) -> bool {
    let mut decided = decided.clone();
    if matches!(stored.reason.parse(), Ok(HoldReason::AwaitingRing | HoldReason::Busy | HoldReason::Halted)) {
        decided.message.clone_from(&stored.message);
    }
    size::fit(&mut decided);
    decided == *stored
}

fn is_complete(status: &RecordStatus) -> bool {
    status.plan.iter().flat_map(|plan| plan.steps.last()).any(|last| last.state != StepState::Pending)
}

fn has_verdict(status: &RecordStatus) -> bool {
    let ending = status.run.as_ref().and_then(|run| run.ending.as_ref());
    let judges = ending.is_some_and(|it| it.outcome != Outcome::Stopped && it.reason.parse() != Ok(Reason::Aborted));
    judges || status.closed_at.is_some()
}

fn has_recovered(before: &RecordStatus, after: &RecordStatus) -> bool {
    !before.damage.is_empty() && after.damage.is_empty()
}
