//! How far a workload of any kind has rolled out, by its own counters. Rings go by this.

use super::{DaemonSet, Deployment, StatefulSet};
use crate::cluster::{Kind, Resource, decode, views};

views! {
    struct View { metadata: ViewMeta, spec: Spec, status: Status }
    struct ViewMeta { generation: i64 }
    struct Spec { replicas: Option<u32>, template: serde_json::Value }
    struct Status {
        observed_generation: i64,
        desired_number_scheduled: u32,
        updated_number_scheduled: u32,
        number_available: u32,
        replicas: u32,
        updated_replicas: u32,
        available_replicas: u32,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RolloutState {
    pub template: serde_json::Value,
    pub wanted_pods: u32,
    pub is_available: bool,
    /// Whether every pod is of the current template.
    pub is_complete: bool,
}

impl RolloutState {
    /// `None` for a kind that is no workload.
    pub fn of(kind: &Kind, json: &str) -> Option<Result<Self, String>> {
        let is_workload = [DaemonSet::KIND, Deployment::KIND, StatefulSet::KIND].iter().any(|it| it.is_same_as(kind));
        is_workload.then(|| {
            let View { metadata, spec, status } = decode(json)?;
            let (wanted_pods, updated, available) = if kind.is_same_as(DaemonSet::KIND) {
                (status.desired_number_scheduled, status.updated_number_scheduled, status.number_available)
            } else {
                (spec.replicas.unwrap_or(1), status.updated_replicas, status.available_replicas)
            };

            Ok(Self {
                template: spec.template,
                wanted_pods,
                is_available: available >= wanted_pods && status.observed_generation >= metadata.generation,
                is_complete: updated >= wanted_pods.max(status.replicas)
                    && status.observed_generation >= metadata.generation,
            })
        })
    }
}
