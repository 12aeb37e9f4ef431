//! Whether a repair may go on, as far as the record and the policies tell. It needs no fact about the target.

use jiff::Timestamp;

use super::situation::plan_digest;
use crate::{
    api::{Plan, RecordStatus},
    engine::{
        Hold, Record, State,
        gate::{EffectivePolicy, Policies, ring_passing},
        state::Reason,
    },
};

pub enum Gate {
    Open,
    /// The repair undoes its temporary changes, and waits.
    Closed(Hold),
    /// The policy no longer backs the repair, so it is undone and over.
    Withdrawn(Reason, &'static str),
    Aborted,
}

pub fn gate(
    record: &Record,
    status: &RecordStatus,
    subject: &str,
    policies: &Policies,
    policy: Option<&EffectivePolicy>,
    now: Timestamp,
) -> Gate {
    if record.aborted(status).is_some() {
        return Gate::Aborted;
    }
    if let Some(hold) = policies.hold() {
        return Gate::Closed(hold);
    }
    let (Some(policy), Some(Plan { action, digest, .. })) = (policy, &status.plan) else {
        return Gate::Withdrawn(Reason::Ungoverned, "no policy governs the repair any more");
    };
    // The digest is worked out afresh, so that a record alone can never order a repair.
    let expected = plan_digest(record, policy, status.attempt_number(), *action, subject);
    let is_planned = *digest == expected || *digest == ring_passing(&expected);
    // A restore that is under way outlasts an edit to the policy, for as long as that asks for restores.
    let is_restoring = status.run.as_ref().is_some_and(|run| run.is_restoring);
    let is_backed = is_planned || (is_restoring && policy.spec.rollout.restores());
    if !is_backed || !policy.rule.actions.contains(action) {
        return Gate::Withdrawn(Reason::PolicyChanged, "the policy no longer asks for this plan");
    }
    if is_restoring {
        return policy.switched_off().map_or(Gate::Open, Gate::Closed);
    }
    policy
        .switched_off()
        .or_else(|| policies.hold_of_operator())
        .or_else(|| policy.unapproved(&record.name, record.approval.as_ref(), &expected, false))
        .or_else(|| policy.outside_window(now))
        .map_or(Gate::Open, Gate::Closed)
}

/// Whether the undo is to come before anything else is read.
pub fn must_undo(record: &Record, policies: &Policies, policy: Option<&EffectivePolicy>, now: Timestamp) -> bool {
    let Some((status, run)) = record.status.as_ref().and_then(|status| Some((status, status.run.as_ref()?))) else {
        return false;
    };
    run.ending.is_some()
        || State::of(status) == State::UndoBlocked
        || !matches!(gate(record, status, &run.subject, policies, policy, now), Gate::Open)
}
