//! Objects that run once and are kept, such as Jobs, backups and revisions. Their failures become history.

use jiff::{SignedDuration, Timestamp};

use super::{item::Item, snapshot::Snapshot, status::Health, trouble::Level, words::Words};
use crate::{cluster::views, engine::after};

/// How long the last failure of a series stays news.
pub const KEPT_AS_NEWS: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Runs that began this close together are of one batch, and neither replaces the other.
const ONE_BATCH: SignedDuration = SignedDuration::from_mins(1);

/// How their kinds end.
#[rustfmt::skip]
const RUNS: [&str; 16] = [
    "job", "run", "backup", "restore", "workflow", "build", "snapshot", "request", "order", "revision", "task", "plan",
    "execution", "migration", "upload", "experiment",
];

views! {
    struct CronJob { status: CronJobStatus }
    struct CronJobStatus { last_successful_time: Option<Timestamp> }
}

impl Item {
    pub(super) fn is_run(&self) -> bool {
        let kind = Words::of(&self.id.kind);
        self.status.ended_at.is_some() || (kind.ends_with_any(&RUNS) && !kind.has_any(&["cron", "scheduled", "scaled"]))
    }

    /// When it failed or was done, as far as it tells.
    fn end(&self) -> Option<Timestamp> {
        let failures: Vec<_> = self.status.symptoms.iter().filter(|symptom| symptom.level == Level::Failed).collect();
        // A revision does not run, and a later one replaces it in any state.
        let has_ended = !failures.is_empty()
            || matches!(self.status.health, Health::Done | Health::Good(_))
            || (self.id.kind.ends_with("Revision") && !self.status.symptoms.is_empty());
        let times =
            failures.iter().map(|symptom| symptom.since).chain([self.status.ended_at, self.meta.creation_timestamp]);
        times.flatten().max().filter(|_| has_ended)
    }

    /// What it has in common with the runs before and after it.
    fn series(&self) -> String {
        // A counter, a time or a hash, and not the end of a name such as `backup-s3`.
        let is_generated = |part: &str| {
            let digits = part.bytes().filter(u8::is_ascii_digit).count();
            digits == part.len() || (digits > 0 && part.len() >= 5)
        };
        let mut stem = self.id.name.as_str();
        while let Some((head, _)) = stem.rsplit_once('-').filter(|(_, last)| is_generated(last)) {
            stem = head;
        }
        let stem = if self.generate_name.is_empty() { stem } else { &self.generate_name };
        let owner = self.meta.controller().map_or("", |owner| &owner.name);
        [&self.id.kind, &self.id.group, &self.id.namespace, owner, stem].join(" ")
    }
}

impl Snapshot {
    pub(super) fn note_run(&mut self, item: &Item) {
        // Succeeded is what a run says at its end. One that says Running is not there yet.
        let is_running = item.status.health == Health::Good(None) && item.status.ended_at.is_none();
        if let Some(created) =
            item.meta.creation_timestamp.filter(|_| item.is_run() && item.end().is_some() && !is_running)
        {
            let last = self.last_runs.entry(item.series()).or_insert(created);
            *last = created.max(*last);
        }
    }

    /// Whether it has failed long ago, or a later run or its owner's recovery has made up for it.
    pub(super) fn is_history(&self, item: &Item) -> bool {
        let (Some(end), Some(created)) = (item.end().filter(|_| item.is_run()), item.meta.creation_timestamp) else {
            return false;
        };
        let has_recovered = |owner: &Item| match owner.status.health {
            Health::Done => true,
            Health::Good(since) => since >= Some(end),
            _ => owner.view::<CronJob>().and_then(|it| it.status.last_successful_time) > Some(end),
        };
        // A backup that is a schedule, or a task that is retried, may fail for weeks and still be the current one.
        let is_scheduled = item.meta.controller().is_some_and(|owner| owner.kind == "CronJob");
        let is_over = item.status.ended_at.is_some() || item.id.is("Job");
        let has_aged = after(end, KEPT_AS_NEWS) < self.now && is_over && !is_scheduled;
        has_aged
            || self.last_runs.get(&item.series()).is_some_and(|last| *last > after(created, ONE_BATCH))
            || self.owner_of(item).is_some_and(has_recovered)
    }
}
