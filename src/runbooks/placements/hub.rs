//! What the hub itself fails to do for a placement: to see it, to follow a change, to run an update, or to delete it.

use jiff::{SignedDuration, Timestamp};

use super::{
    facts::Facts,
    objects::{CHANGE_NOTICED, NUMBER_OF_CLUSTERS, PLACEMENT_GENERATION, PlacementType, Policy},
    stages::{Reason, Stage},
};
use crate::{
    api::Cause,
    cluster::{Condition, Resource, Truth},
    engine::{Certainty, after},
    text::{quote, some_of},
};

/// A hub that works has answered by then. It waits up to 45 s for more changes before it takes a snapshot.
const ANSWER: SignedDuration = SignedDuration::from_secs(30);
const NEW_SNAPSHOT: SignedDuration = SignedDuration::from_mins(2);
const NOTES_SHOWN: usize = 40;
const EVENTS_SHOWN: usize = 5;

pub type Sign = (Cause, Certainty);

fn not_reconciling(message: &str) -> Cause {
    Cause::new(Reason::HubNotReconciling, message).advise("See that the hub agent runs and leads, and read its log.")
}

impl Facts {
    /// For a placement whose status is not about its spec. `None` while that may be a matter of moments.
    pub(super) fn unobserved(&self, now: Timestamp) -> Option<Sign> {
        let (placement, meta) = (&self.placement, &self.placement.metadata);
        let (cause, since) = match placement.condition(Stage::Scheduled) {
            Some(pending) => (
                not_reconciling("the hub's scheduler has not picked the clusters")
                    .seen(format!("The placement has {pending}")),
                pending.last_transition_time.max(meta.last_changed())?,
            ),
            None => (
                not_reconciling("the hub has not looked at the placement's latest spec")
                    .seen(format!("No condition is about its generation {}", meta.generation)),
                meta.last_changed().or(meta.creation_timestamp.filter(|_| placement.status.conditions.0.is_empty()))?,
            ),
        };
        let cause = self.outdated_policy().into_iter().fold(cause, Cause::seen);
        (after(since, ANSWER) <= now).then_some((cause, Certainty::Waiting(since)))
    }

    /// How the latest scheduling snapshot differs from the placement.
    fn outdated_policy(&self) -> Option<String> {
        let (snapshot, wanted) = (self.policy.as_ref()?, &self.placement.spec.policy);
        // Dumps of the first release kept neither this nor the snapshot's policy.
        snapshot.metadata.annotation(PLACEMENT_GENERATION)?;
        let number = snapshot.metadata.annotation(NUMBER_OF_CLUSTERS).and_then(|it| it.parse().ok());
        let of_snapshot = Policy { number_of_clusters: wanted.number_of_clusters, ..snapshot.spec.policy.clone() };
        if of_snapshot != *wanted {
            Some(format!("The latest scheduling snapshot, {}, has another policy", snapshot.name()))
        } else {
            let number: usize =
                number.filter(|it| wanted.placement_type == PlacementType::Some && *it != wanted.number_of_clusters)?;
            Some(format!(
                "The latest scheduling snapshot asks for {number} clusters, and the placement for {}",
                wanted.number_of_clusters
            ))
        }
    }

    pub(super) fn signs_on_the_hub(&self, now: Timestamp) -> Vec<Sign> {
        let changed = self.placement.metadata.last_changed().unwrap_or_default();
        let policy = self.outdated_policy().map(|seen| {
            (not_reconciling("the scheduler works from an outdated policy").seen(seen), Certainty::Waiting(changed))
        });
        let is_overdue = |since: Timestamp| after(since, ANSWER) <= now;
        let leaving = self.works.values().flatten().filter_map(|work| work.metadata.deletion_timestamp).min();
        let leaving = leaving
            .filter(|since| is_overdue(*since))
            .map(|since| (self.deletion_stuck(now), Certainty::Waiting(since)));
        [policy, self.change_not_picked_up(now), self.failed_run(), leaving].into_iter().flatten().collect()
    }

    fn change_not_picked_up(&self, now: Timestamp) -> Option<Sign> {
        let latest = self.latest.as_ref()?;
        let noticed = latest.metadata.annotation(CHANGE_NOTICED).and_then(|time| time.parse().ok());
        let edited = self.placement.metadata.last_changed();
        let differences = self.differences.iter().filter(|it| !it.may_be_skipped);
        let since = differences.clone().map(|it| it.since.max(noticed).max(edited).unwrap_or_default()).min()?;
        let cause = not_reconciling("a change on the hub is not in the latest resource snapshot")
            .advise("Its --skipped-propagating-apis or --allowed-propagating-apis may leave that kind out.");
        let cause = differences.fold(cause, |cause, it| cause.seen(&it.text));
        Some((cause, if after(since, NEW_SNAPSHOT) <= now { Certainty::Definite } else { Certainty::Waiting(since) }))
    }

    fn failed_run(&self) -> Option<Sign> {
        let placement = &self.placement;
        let run = self
            .update_run
            .as_ref()
            .filter(|it| it.metadata.creation_timestamp >= placement.metadata.creation_timestamp)?;
        let is_failure = |it: &&Condition| {
            it.status == Truth::False
                && (["Initialized", "Succeeded"].contains(&it.r#type.as_str()) || it.reason == "UpdateRunStuck")
        };
        let failure = run.status.conditions.0.iter().rev().find(is_failure)?;
        // A run that never began has cost nothing if no member waits for one.
        if failure.r#type == "Initialized" && placement.members().all(|member| placement.first_open(member).is_none()) {
            return None;
        }
        let (what, advice) = match failure.reason.as_str() {
            "UpdateRunStuck" => ("is stuck", "Fix the member that it names, and it goes on by itself."),
            _ => ("has failed", "A run that has failed is never resumed. Fix what it names, and create a new run."),
        };
        let cause = Stage::RolloutStarted
            .cause(Reason::UpdateRunFailed, format!("the staged update run {} {what}", run.name()))
            .seen(format!("It has {failure}"));
        Some((cause.advise(advice), Certainty::Definite))
    }

    pub(super) fn deletion_stuck(&self, now: Timestamp) -> Cause {
        let meta = &self.placement.metadata;
        let mut cause = Cause::new(Reason::DeletionStuck, "the deletion of the placed resources is stuck");
        for (member, works) in &self.works {
            for work in works.iter().filter(|work| work.metadata.is_deleting()) {
                let is_dead = self.members.get(member).is_some_and(|it| !it.is_alive(now));
                let whom = if is_dead { "whose agent sends no heartbeats" } else { "which has not finished deleting" };
                cause = cause.at([member]).seen(format!("Work {} waits for {member}, {whom}", work.metadata.path()));
            }
        }
        let advice = match cause.places.first() {
            Some(member) => format!(
                "Look on {} for a namespace or an object that stays Terminating, and fix what holds it.",
                quote(member)
            ),
            None => "See that the hub agent runs, and read its log.".to_owned(),
        };
        let finalizers =
            meta.is_deleting().then(|| format!("The placement has the finalizers {}", some_of(&meta.finalizers)));
        let cause = finalizers.into_iter().fold(cause, Cause::seen).advise(advice);
        cause.advise("Leave the finalizers: without them, what was placed stays on the members for ever.")
    }

    /// Why each member was left out, what the snapshot lacks, and the latest Events.
    pub(super) fn notes_on_the_hub(&self) -> Vec<String> {
        let decisions = self.policy.iter().flat_map(|snapshot| &snapshot.status.target_clusters);
        let why = |member: &str| match decisions.clone().find(|it| it.cluster_name == member) {
            Some(decision) => decision.reason.to_string(),
            None if self.placement.spec.policy.placement_type == PlacementType::Fixed => "it is not named".to_owned(),
            None => "the scheduler keeps its reasons for 20 clusters at most, and has none for this one".to_owned(),
        };
        let is_decided = self.placement.is_observed() && self.policy.is_some();
        let left_out = self.members.keys().filter(|member| is_decided && self.placement.member(member).is_none());
        let left_out = left_out.map(|member| format!("{member} is left out: {}", why(member)));
        let differences = self.differences.iter().map(|it| format!("Not picked up yet: {}", it.text));
        let events = self.events.iter().skip(self.events.len().saturating_sub(EVENTS_SHOWN));
        let events = events.map(|event| format!("Event at {}: {event}", event.last_seen().unwrap_or_default()));
        left_out.take(NOTES_SHOWN).chain(differences.take(NOTES_SHOWN)).chain(events).collect()
    }
}
