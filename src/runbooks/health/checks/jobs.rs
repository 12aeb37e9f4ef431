//! Jobs and CronJobs.

use crate::{
    cluster::{Ignored, Object, views},
    objects::{PodOwner, Shape, Workload},
    runbooks::health::{
        item::Item,
        judge::sign_of_event,
        snapshot::Snapshot,
        status::Health,
        trouble::{Level, Sign},
    },
};

views! {
    struct JobStatus { active: u32 }
}

/// A refusal to create pods leaves only an Event.
pub fn job(snapshot: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    let mut signs = snapshot.signs_of_status(item);
    let has_ended = !signs.is_empty() || item.status.health == Health::Done;
    let lacks_pods = item.view::<Object<Ignored, JobStatus>>()?.status.active == 0 && !has_ended;
    if lacks_pods && let Some(event) = snapshot.warnings_on(item).into_iter().find(|it| it.reason == "FailedCreate") {
        let owner = PodOwner::new((*item.kind).clone(), item.meta.clone());
        let cause = Workload::alone(Shape::Other(Box::new(owner)), snapshot.now).explain_refusal(&event.message);
        let quotes = vec![event.message.to_string()];
        signs.push(Sign { quotes, ..Sign::new(cause.seen(format!("{}: {event}", item.id)), Level::Failed) });
    }
    Some(signs)
}

/// It stands and falls with its Jobs.
pub fn cron_job(snapshot: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    snapshot.all("batch", "Job", &item.id.namespace);
    let mut signs: Vec<_> = snapshot.owned_by(item).filter_map(|job| snapshot.need(item, &job.id)).collect();
    // The controller says these once, and then schedules nothing.
    let is_final = |reason: &str| matches!(reason, "UnparseableSchedule" | "InvalidSchedule" | "UnknownTimeZone");
    let refusal = snapshot
        .warnings_on(item)
        .into_iter()
        .find(|it| is_final(&it.reason) && it.last_seen() >= Some(item.changed_at()));
    signs.extend(refusal.map(|event| sign_of_event(item, event)));
    Some(signs)
}
