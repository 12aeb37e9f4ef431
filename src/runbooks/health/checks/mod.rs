//! Checks of those of Kubernetes' own kinds whose status says too little, or misleads.

mod claims;
mod ingresses;
mod jobs;
mod nodes;
mod releases;
pub mod routes;
pub mod services;
pub mod webhooks;

use super::{
    item::Item,
    judge::sign_of,
    kinds::is_built_in,
    snapshot::Snapshot,
    trouble::{Level, Sign},
    workload_hints::Hints,
};
use crate::{
    api::Cause,
    cluster::{Conditions, Ignored, Labels, Object, Truth, views},
};

type Check = fn(&Snapshot, &Item) -> Option<Vec<Sign>>;

const CHECKS: [(&str, Check); 12] = [
    ("CronJob", jobs::cron_job),
    ("HorizontalPodAutoscaler", autoscaler),
    ("Ingress", ingresses::check),
    ("Job", jobs::job),
    ("MutatingWebhookConfiguration", webhooks::check),
    ("Namespace", namespace),
    ("Node", nodes::check),
    ("PersistentVolumeClaim", claims::check),
    ("PodDisruptionBudget", budget),
    ("Secret", releases::check),
    ("Service", services::check),
    ("ValidatingWebhookConfiguration", webhooks::check),
];

views! {
    /// What an excerpt keeps of a DaemonSet, Deployment or StatefulSet.
    pub struct WorkloadExcerpt { pub spec: WorkloadSpec, status: WorkloadStatus, pub hints: Hints }
    pub struct WorkloadSpec { pub replicas: Option<u32>, pub template: Template }
    pub struct Template { pub metadata: TemplateMeta }
    pub struct TemplateMeta { pub labels: Labels }
    struct WorkloadStatus { ready_replicas: u32, number_ready: u32 }
}

impl WorkloadExcerpt {
    pub fn has_ready_pods(&self) -> bool {
        self.status.ready_replicas > 0 || self.status.number_ready > 0
    }
}

fn check_of(item: &Item) -> Option<Check> {
    CHECKS.iter().find(|(kind, _)| *kind == item.id.kind && is_built_in(&item.id.group)).map(|(_, check)| *check)
}

impl Item {
    /// Whether anything could have shown that it is unhealthy.
    pub fn can_be_judged(&self) -> bool {
        self.status.health != super::status::Health::Silent || check_of(self).is_some()
    }
}

/// They take the place of what the conventions would say. `None` for a kind without a check.
pub fn signs(snapshot: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    check_of(item)?(snapshot, item)
}

/// It has no metrics for some minutes after its pods start.
fn autoscaler(snapshot: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    let since = item.status.symptoms.iter().filter_map(|symptom| symptom.since).min().unwrap_or(item.changed_at());
    let failures = snapshot.signs_of_status(item).into_iter().filter(|sign| sign.level.is_own());
    Some(failures.map(|sign| Sign { level: Level::Waiting(since), ..sign }).collect())
}

/// One that allows no disruption is a fault only while a drain waits for it.
fn budget(_: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    Some(item.status.symptoms.iter().filter(|it| it.reason == "SyncFailed").map(|it| sign_of(item, it)).collect())
}

/// Its conditions only ever tell of what is in it.
fn namespace(_: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    let Some(since) = item.meta.deletion_timestamp else { return Some(Vec::new()) };
    let conditions = item.view::<Object<Ignored, WithConditions>>()?.status.conditions;
    let holding = conditions.0.iter().filter(|condition| condition.status == Truth::True);
    let quotes: Vec<_> = holding.map(|condition| condition.message.to_string()).collect();
    let cause = Cause::new("DeletionWaiting", "the namespace stays Terminating");
    let cause =
        quotes.iter().fold(cause, Cause::seen).advise_running("See what is left in it", item.kubectl("describe"));
    Some(vec![Sign { quotes, ..Sign::vague(cause, Level::Waiting(since)) }])
}

views! {
    struct WithConditions { conditions: Conditions }
}
