//! Tells a suspect workload from a healthy one by its own counters.

use std::fmt::Debug;

use crate::{
    api::Problem,
    cluster::{decode, views},
    engine::{Onset, Suspicion},
    objects::{Counters, Replicas, StatefulSetStatus, Strategy},
};

views! {
    /// The little of a workload that the watch decodes.
    struct WatchView<Spec, Status> { metadata: WatchViewMeta, spec: Spec, status: Status }
    struct WatchViewMeta { uid: String, generation: i64, annotations: WatchViewAnnotations }
    struct WatchViewAnnotations {
        #[serde(rename = "deprecated.daemonset.template.generation")]
        template_generation: String,
        #[serde(rename = "deployment.kubernetes.io/revision")]
        revision: String,
    }
    struct DaemonSetWatchView { update_strategy: Strategy }
    struct DeploymentWatchView { replicas: Option<u32>, paused: bool }
    struct StatefulSetWatchView { replicas: Option<u32>, update_strategy: Strategy }
}

pub fn daemon_set(json: &str) -> Result<Vec<Suspicion>, String> {
    let WatchView::<DaemonSetWatchView, Counters> { metadata, spec, status } = decode(json)?;
    // Counting old pods, not new ones, keeps a node that joins from looking like progress.
    let progress = (&metadata.uid, &metadata.annotations.template_generation, status.old());
    let stalled = spec.update_strategy.is_on_delete() && status.old() > 0;
    let episode = (&metadata.uid, &metadata.annotations.template_generation, status.desired_number_scheduled);
    let blocked = blocked(status.is_settled(&spec.update_strategy), progress, episode);
    Ok([blocked]
        .into_iter()
        .chain(stalled.then(|| Suspicion::new(Problem::OnDeleteRolloutStalled, progress)))
        .collect())
}

pub fn deployment(json: &str) -> Result<Vec<Suspicion>, String> {
    let WatchView::<DeploymentWatchView, Replicas> { metadata, spec, status } = decode(json)?;
    let progress = (&metadata.uid, metadata.generation, status.updated_replicas, status.replicas);
    let episode = (&metadata.uid, &metadata.annotations.revision, spec.replicas);
    Ok(Vec::from_iter((!spec.paused).then(|| blocked(status.is_settled(spec.replicas), progress, episode))))
}

pub fn stateful_set(json: &str) -> Result<Vec<Suspicion>, String> {
    let WatchView::<StatefulSetWatchView, StatefulSetStatus> { metadata, spec, status } = decode(json)?;
    let progress = (&metadata.uid, &status.update_revision, status.outdated());
    let episode = (&metadata.uid, &status.update_revision, spec.replicas);
    // While the pods are coming up, each one that is Ready is progress.
    let blocked =
        blocked(status.is_settled(spec.replicas, &spec.update_strategy), (progress, status.replicas), episode);
    let may_wait_for_an_old_pod = spec.update_strategy.is_on_delete() || status.ready_replicas < status.replicas;
    let stalled = Suspicion::new(Problem::StatefulSetRolloutStalled, progress).within(episode);
    Ok([blocked].into_iter().chain((status.outdated() > 0 && may_wait_for_an_old_pod).then_some(stalled)).collect())
}

/// The counters show neither a crash loop in its Ready moments, nor a pod that a new taint has stranded.
fn blocked(is_settled: bool, progress: impl Debug, episode: impl Debug) -> Suspicion {
    let onset = if is_settled { Onset::Hidden } else { Onset::Now };
    Suspicion::new(Problem::RolloutBlocked, progress).within(episode).with_onset(onset)
}
