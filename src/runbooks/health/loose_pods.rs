//! Pods that no DaemonSet, Deployment or StatefulSet answers for: those of Jobs and custom resources, and bare ones.

use std::rc::Rc;

use jiff::Timestamp;

use super::{
    item::Id,
    runs::KEPT_AS_NEWS,
    trouble::{Level, Sign},
};
use crate::{
    api::Target,
    cluster::{Labels, Owner, ReadError, Reader},
    engine::after,
    objects::{Pod, PodOwner, Stability, Workload},
    runbooks::pods::{Clue, is_overdue, is_working_in_steps},
};

/// What an owner's pods say of it.
pub struct PodSigns {
    pub owner: Target,
    pub labels: Labels,
    pub is_ignored: bool,
    pub live: Vec<Sign>,
    /// Of the last one that failed. Its owner may have tried again, so that says why it failed, and not that it has.
    pub ended: Vec<Sign>,
}

/// The object that a pod stands for. `None` if that is the pod itself.
pub fn stands_for(pod: &Pod) -> Option<Owner> {
    let owners = &pod.metadata.owner_references;
    // A Node or a claim owns a pod only so that it goes with them.
    let runs_pods = |owner: &&Owner| owner.api_version != "v1" || owner.kind == "ReplicationController";
    let owner = pod.metadata.controller().or(owners.first()).filter(runs_pods)?;
    // A ReplicaSet has its owner's name, and the hash that its pods have as a label.
    let of_replica_set = |label, api_version: &str, kind: &str| {
        let name = owner
            .name
            .strip_suffix(pod.metadata.label(label)?)?
            .strip_suffix('-')
            .filter(|_| owner.kind == "ReplicaSet")?;
        Some(Owner {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            name: name.to_owned(),
            ..Owner::default()
        })
    };
    of_replica_set("pod-template-hash", "apps/v1", "Deployment")
        .or_else(|| of_replica_set("rollouts-pod-template-hash", "argoproj.io/v1alpha1", "Rollout"))
        .or_else(|| Some(owner.clone()))
}

impl Id {
    pub fn for_pod(pod: &Pod) -> Self {
        let (namespace, name) = (&pod.metadata.namespace, &pod.metadata.name);
        stands_for(pod)
            .map_or_else(|| Self::new("v1", "Pod", namespace, name), |owner| Self::of_owner(&owner, namespace))
    }
}

pub fn is_unhealthy(pod: &Pod, now: Timestamp) -> bool {
    // A repair answers for its own probes, and a queue for the pods that it holds back.
    let is_looked_after =
        pod.metadata.labels.keys().any(|key| key.starts_with("unsnag.dev/")) || !pod.spec.scheduling_gates.is_empty();
    match pod.status.phase.as_str() {
        _ if is_looked_after => false,
        _ if pod.metadata.is_deleting() => is_overdue(pod, now),
        "" | "Succeeded" => false,
        "Failed" => pod.unready_since().is_none_or(|ended| now < after(ended, KEPT_AS_NEWS)),
        _ => (!pod.is_ready() && !is_working_in_steps(pod)) || pod.stability(now) == Stability::Looping,
    }
}

impl PodSigns {
    /// From those of its pods that are unhealthy.
    pub async fn gather(
        reader: &Reader,
        owner: PodOwner,
        pods: Vec<Rc<Pod>>,
        now: Timestamp,
    ) -> Result<Self, ReadError> {
        let (labels, is_ignored) = (Labels::clone(&owner.metadata.labels), owner.metadata.is_ignored());
        let workload = Workload::of_pods(reader, owner, pods, now).await?;
        let signs = |clue: &Clue, level| clue.causes().map(|cause| Sign::new(cause, level)).collect::<Vec<_>>();
        let has_ended = |pod: &&Pod| pod.has_ended() && !pod.metadata.is_deleting();
        let live = workload.clues(workload.pods().filter(|pod| !has_ended(pod)));
        let last = workload.pods().filter(has_ended).max_by_key(|pod| pod.metadata.creation_timestamp);
        Ok(Self {
            owner: workload.target(),
            labels,
            is_ignored,
            live: live.iter().flat_map(|clue| signs(clue, workload.certainty_of(clue).into())).collect(),
            ended: last.iter().flat_map(|pod| signs(&workload.exit_clue(pod), Level::Failed)).collect(),
        })
    }
}
