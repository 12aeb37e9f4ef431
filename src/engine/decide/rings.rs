//! What a record in a managed cluster notes for the sake of its rings.

use super::situation::{Facts, Situation, plan_digest};
use crate::{
    api::{FailedChange, HoldReason, Outcome, RecordStatus},
    engine::{Change, Repair, State, gate::ring_passing},
};

/// The failures that a version is to blame for.
const FAULTS_OF_THE_CHANGE: [&str; 6] =
    ["PodsFailed", "NodeHarmed", "NodeLost", "MetricFailed", "Restored", "RestoreFailed"];

pub fn note_change(situation: &Situation, case: &dyn Repair, status: &mut RecordStatus) -> Option<()> {
    let rings = situation.load.rings.as_ref()?;
    (status.ring, status.server) = (rings.ring.clone(), rings.endpoint.clone());
    let change = case.change(&Default::default());
    // A run keeps its change, although no old pod may be left to tell it by.
    let is_empty = matches!(&change, Change::Template(change) if change.changed.is_empty());
    if !is_empty && status.run.as_ref().is_none_or(|run| run.subject == case.subject()) {
        let failed = status.change.take().and_then(|earlier| earlier.failed);
        status.change = Some(crate::api::RecordedChange { failed, ..rings.per_cluster.record(&change) });
    }
    Some(())
}

/// It counts from the moment at which the old pods are being put back.
pub fn note_failure(situation: &Situation, status: &mut RecordStatus) -> Option<()> {
    let attempt = status.attempts.last()?;
    let is_to_blame = |reason: &str| FAULTS_OF_THE_CHANGE.contains(&reason);
    let has_failed = match &status.run {
        Some(run) => run.is_restoring || run.ending.as_ref().is_some_and(|ending| is_to_blame(&ending.reason)),
        None => attempt.outcome.is_some_and(Outcome::is_failure) && is_to_blame(&status.reason),
    };
    let change = status.change.as_mut().filter(|_| has_failed)?;
    if change.failed.as_ref().is_none_or(|failed| failed.attempt != attempt.number) {
        change.failed =
            Some(FailedChange { attempt: attempt.number, at: situation.now, hashes: change.hashes.clone() });
    }
    Some(())
}

/// What the earlier rings have let pass without proof.
pub fn unproved(situation: &Situation, status: &RecordStatus) -> Vec<String> {
    let (Facts::Found(case), Some(rings), Some(_)) = (situation.facts, &situation.load.rings, &status.plan) else {
        return Vec::new();
    };
    rings.judge(&case.change(&status.run.as_ref().map(|run| run.journal.clone()).unwrap_or_default())).unchecked
}

/// A plan has another digest while it waits for a ring, so that no earlier approval can pass for one of a hot fix.
pub fn name_plan_for_approval(situation: &Situation, status: &mut RecordStatus) -> Option<()> {
    let subject = match (&status.run, situation.facts) {
        (Some(run), _) => run.subject.clone(),
        (None, Facts::Found(case)) => case.subject(),
        (None, _) => return None,
    };
    let (attempt, state) = (status.attempt_number(), State::of(status));
    let plan = status.plan.as_mut()?;
    let usual = plan_digest(situation.record, situation.policy?, attempt, plan.action, &subject);
    let passing = ring_passing(&usual);
    if plan.digest == usual || plan.digest == passing {
        plan.digest = if state == State::Waiting(HoldReason::AwaitingRing) { passing } else { usual };
    }
    Some(())
}
