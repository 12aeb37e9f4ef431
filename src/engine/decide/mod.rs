//! A record's state machine. Pure: facts and a record in, a status and at most one write out.
//!
//! `assess` serves a record with no repair in hand, and `drive` one that has. `stop` says when a repair must stop, and
//! needs no facts for that.

mod aftermath;
mod assess;
mod confirm;
mod drive;
mod progress;
mod rings;
mod situation;
pub mod stop;
#[cfg(test)]
mod tests;

pub use assess::unrehearsed;
pub use situation::{Facts, Instruction, PlannedWrite, Role, Situation};

use super::{Poll, fit_advice_to_state, subject};
use crate::{
    api::RecordStatus,
    text::{clip, one_line},
};

/// A run can end and the next begin in one decision. The bound only guards against a runbook at odds with itself.
const MOST_TURNS: usize = 8;
const IMAGES_SHOWN: usize = 8;

pub struct Decision {
    pub status: RecordStatus,
    pub instruction: Instruction,
    /// For the record's `unchecked`.
    pub unproved: Vec<String>,
}

pub fn decide(situation: &Situation) -> Decision {
    let mut status = situation.record.status.clone().unwrap_or_default();
    if let Facts::Found(case) = situation.facts {
        if let Some(policy) =
            situation.policy.filter(|_| situation.policies.unreadable.is_empty() || status.policy.is_empty())
        {
            (status.policy, status.outranked) = (policy.name.clone(), policy.outranked.clone());
        }
        rings::note_change(situation, case, &mut status);
        status.images =
            case.details().images.iter().take(IMAGES_SHOWN).map(|image| clip(&one_line(image), 200)).collect();
        // Attempts from before inputs were stored get them while their subject still holds.
        let current = case.subject();
        for attempt in
            status.attempts.iter_mut().filter(|attempt| attempt.subject == current && attempt.inputs.is_empty())
        {
            attempt.inputs = subject::stored_form(case.inputs());
        }
    }
    for _ in 0..MOST_TURNS {
        let turn = if status.run.is_some() { drive::drive } else { assess::assess };
        if let situation::Turn::Done(mut instruction) = turn(situation, &mut status) {
            fit_advice(situation, &mut status);
            rings::note_failure(situation, &mut status);
            if let Instruction::Send(planned) = &mut instruction {
                fit_advice(situation, &mut planned.status_if_unsent);
            }
            if situation.record.target.cluster.is_managed() {
                rings::name_plan_for_approval(situation, &mut status);
            }
            return Decision { unproved: rings::unproved(situation, &status), status, instruction };
        }
    }
    Decision { status, instruction: Instruction::Requeue(Poll::Idle.until(None)), unproved: Vec::new() }
}

fn fit_advice(situation: &Situation, status: &mut RecordStatus) {
    fit_advice_to_state(status, &situation.record.name);
    if let Some(cluster) = situation.record.target.cluster.name() {
        status.causes.iter_mut().for_each(|cause| cause.pin_advice_to(cluster));
    }
}
