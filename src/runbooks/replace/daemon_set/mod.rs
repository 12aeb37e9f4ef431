//! The repair of a stalled DaemonSet.
//!
//! `node_set` says where each node stands, `plan` and `checks` whether a repair may begin, and `case` takes the next
//! step of `replace_pods` or `rolling_update`. After a failure, `restore` puts old pods back and `damage` follows what
//! is still broken.

mod case;
mod checks;
mod damage;
mod journal;
mod node_set;
mod plan;
mod replace_pods;
mod replaced_nodes;
mod restore;
mod restored_pod;
mod rolling_update;
mod switch;
mod undo;

pub use damage::BrokenNodes;
pub use journal::DaemonSetJournal;
pub use undo::undo_daemon_set;

use super::facts::Facts;
use crate::{
    api::Problem,
    cluster::{ReadError, Reader, Verb, Write},
    engine::{Depth, GatherRequest},
    objects::{DaemonSet, Pod, Workload},
};

pub struct DaemonSetRepair {
    set: DaemonSet,
    facts: Facts,
}

impl DaemonSetRepair {
    pub fn has_replaced_a_pod_since(&self, time: jiff::Timestamp) -> bool {
        let workload = &self.facts.workload;
        let is_new = |pod: &Pod| pod.metadata.creation_timestamp.is_some_and(|at| at.as_second() >= time.as_second());
        workload.pods().any(|pod| workload.is_current(pod) && is_new(pod))
    }

    /// Whether it is under OnDelete, or would be but for a repair.
    pub fn is_ours_to_roll(&self) -> bool {
        self.set.spec.update_strategy.is_on_delete() || crate::engine::marker::is_marked(&self.set.metadata)
    }

    pub async fn gather(
        reader: &Reader,
        set: DaemonSet,
        problem: Problem,
        request: &GatherRequest,
    ) -> Result<Self, ReadError> {
        let workload = Workload::of_daemon_set(reader, set.clone(), request.now);
        let mut facts = Facts::gather(reader, &set.metadata, workload, problem, request).await?;
        let has_old_pods = facts.old_pods().next().is_some();
        if request.depth >= Depth::Repair && request.action.is_none() && has_old_pods {
            facts.read_for_plan(reader).await?;
        } else if request.depth == Depth::Diagnose && reader.cached_reads().is_none() && has_old_pods {
            facts.look_for_rivals(reader).await?;
        }
        facts.freshness = reader.freshness();
        Ok(Self { set, facts })
    }

    pub fn workload(&self) -> &Workload {
        &self.facts.workload
    }

    /// Whether a write creates a pod of this DaemonSet, or asks about rights in its namespace.
    pub fn is_concerned_by(&self, write: &Write) -> bool {
        let (Verb::DryRun(sent) | Verb::Create(sent)) = &write.verb else { return false };
        sent["metadata"]["ownerReferences"][0]["uid"] == self.set.metadata.uid
            || sent["spec"]["resourceAttributes"]["namespace"] == self.set.metadata.namespace
    }
}
