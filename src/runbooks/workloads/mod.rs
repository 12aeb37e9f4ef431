//! DaemonSets and Deployments: `OnDeleteRolloutStalled` and `RolloutBlocked`.
//!
//! Only the workloads are watched. `workload` gathers one's pods, nodes and Events, `blocked` and `stalled` diagnose
//! it, and `repair` holds the two actions with their checks.

mod blocked;
mod explain;
mod manager;
mod messages;
mod objects;
mod pod;
mod repair;
mod resources;
mod scheduling;
mod stalled;
#[cfg(test)]
mod tests;
mod workload;

pub use messages::of_pull;
pub use objects::{ConfigMap, DaemonSet, Deployment};
pub use repair::{Notes, Roll};
pub use workload::Workload;

use futures::FutureExt;
use jiff::Timestamp;

use super::{Case, Gathered, Inquiry, Onset, Right, Runbook, Suspicion, Verdict, Watch};
use crate::{
    api::{Action, Problem, Target},
    cluster::{Kind, Lease, Meta, Reader, Resource, decode, views},
};
use objects::{Budget, Counters, Event, Node, ReplicaSet, Replicas, Revision, Strategy};
use pod::Pod;

const DAEMON_SETS: Watch =
    Watch { kind: DaemonSet::KIND, field: None, target: DaemonSet::KIND, sight: sight_daemon_set };
const DEPLOYMENTS: Watch =
    Watch { kind: Deployment::KIND, field: None, target: Deployment::KIND, sight: sight_deployment };
const EVIDENCE: &[&Kind] = &[Pod::KIND, Node::KIND, Event::KIND, Revision::KIND, ReplicaSet::KIND];

pub static ON_DELETE: Runbook = Runbook {
    problem: Problem::OnDeleteRolloutStalled,
    area: "workloads",
    watches: &[DAEMON_SETS],
    evidence: EVIDENCE,
    rights,
    workers: 4,
    gather: |reader, inquiry| gather_stalled(reader, inquiry).boxed_local(),
};

pub static BLOCKED: Runbook = Runbook {
    problem: Problem::RolloutBlocked,
    area: "workloads",
    watches: &[DAEMON_SETS, DEPLOYMENTS],
    evidence: EVIDENCE,
    rights,
    workers: 4,
    gather: |reader, inquiry| gather_blocked(reader, inquiry).boxed_local(),
};

fn rights(action: Option<Action>) -> Vec<Right> {
    let checks = [
        Right::to("list", Node::KIND),
        Right::to("list", Budget::KIND),
        Right::to("create", Pod::KIND),
        Right::to("delete", Pod::KIND),
    ];
    match action {
        None => vec![Right::to("list", Pod::KIND), Right::to("list", Revision::KIND)],
        Some(Action::RollingUpdate) => [Right::to("patch", DaemonSet::KIND)].into_iter().chain(checks).collect(),
        Some(_) => [Right::to("create", Pod::KIND).on("eviction"), Right::to("create", Lease::KIND)]
            .into_iter()
            .chain(checks)
            .collect(),
    }
}

views! {
    /// The little of a workload that the watch decodes.
    struct Glance<Spec, Status> { metadata: GlanceMeta, spec: Spec, status: Status }
    struct GlanceMeta { uid: String, generation: i64, annotations: GlanceAnnotations }
    struct GlanceAnnotations {
        #[serde(rename = "deprecated.daemonset.template.generation")]
        template_generation: String,
    }
    struct DaemonSetGlance { update_strategy: Strategy }
    struct DeploymentGlance { replicas: Option<u32>, paused: bool }
}

fn sight_daemon_set(json: &str) -> Result<Vec<Suspicion>, String> {
    let Glance::<DaemonSetGlance, Counters> { metadata, spec, status } = decode(json)?;
    // Counting old pods, not new ones, keeps a node that joins from looking like progress.
    let progress = (&metadata.uid, &metadata.annotations.template_generation, status.old());
    let stalled = spec.update_strategy.is_on_delete() && status.old() > 0;
    // The controller does not count a pod that a new taint has stranded until something else makes it look.
    let onset = if status.is_settled(&spec.update_strategy) { Onset::Hidden } else { Onset::Now };
    let blocked = Suspicion::new(Problem::RolloutBlocked, progress).from(onset);
    Ok([blocked]
        .into_iter()
        .chain(stalled.then(|| Suspicion::new(Problem::OnDeleteRolloutStalled, progress)))
        .collect())
}

fn sight_deployment(json: &str) -> Result<Vec<Suspicion>, String> {
    let Glance::<DeploymentGlance, Replicas> { metadata, spec, status } = decode(json)?;
    let progress = (&metadata.uid, metadata.generation, status.updated_replicas, status.replicas);
    let suspect = !spec.paused && !status.is_settled(spec.replicas);
    Ok(suspect.then(|| Suspicion::new(Problem::RolloutBlocked, progress)).into_iter().collect())
}

async fn gather_stalled(reader: &Reader, inquiry: &Inquiry) -> Gathered {
    let Some(set) = reader.get::<DaemonSet>(&inquiry.namespace, &inquiry.name).await? else { return Ok(None) };
    Ok(Some(Box::new(Roll::gather(reader, set, Problem::OnDeleteRolloutStalled, inquiry).await?)))
}

async fn gather_blocked(reader: &Reader, inquiry: &Inquiry) -> Gathered {
    let Inquiry { namespace, name, .. } = inquiry;
    let workload = if inquiry.kind == DaemonSet::KIND {
        let Some(set) = reader.get(namespace, name).await? else { return Ok(None) };
        Workload::of_daemon_set(reader, set, inquiry.now).await?
    } else {
        let Some(deployment) = reader.get(namespace, name).await? else { return Ok(None) };
        Workload::of_deployment(reader, deployment, inquiry.now).await?
    };
    Ok(Some(Box::new(workload)))
}

impl Case for Workload {
    fn target(&self) -> Target {
        match &self.shape {
            workload::Shape::DaemonSet(set) => set.target(),
            workload::Shape::Deployment(deployment, _) => deployment.target(),
        }
    }

    fn meta(&self) -> &Meta {
        match &self.shape {
            workload::Shape::DaemonSet(set) => &set.metadata,
            workload::Shape::Deployment(deployment, _) => &deployment.metadata,
        }
    }

    fn diagnose(&self, _: Timestamp) -> Verdict {
        self.blocked()
    }
}
