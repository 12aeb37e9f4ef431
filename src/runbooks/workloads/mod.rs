//! The three workload runbooks, as the engine sees them. `rollouts` diagnoses for them, and `replace` repairs.

#[cfg(test)]
mod tests;

use async_trait::async_trait;
use jiff::Timestamp;

use super::{
    replace::{
        DaemonSetJournal, DaemonSetRepair, Probes, StatefulSetJournal, StatefulSetRepair, release_nodes, undo_beside,
        undo_daemon_set,
    },
    rollouts::classify,
};
use crate::{
    api::{Journal, Problem, Target},
    cluster::{Kind, Meta, Reader, Resource},
    engine::{Details, Diagnose, GatherRequest, Gathered, ReportOnly, Runbook, Undo, UndoRequest, Verdict, Watch},
    objects::{
        Claim, DaemonSet, Deployment, Event, Node, PersistentVolume, Pod, ReplicaSet, Revision, StatefulSet, Workload,
    },
};

pub struct OnDeleteRunbook;

#[async_trait(?Send)]
impl Runbook for OnDeleteRunbook {
    fn problem(&self) -> Problem {
        Problem::OnDeleteRolloutStalled
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::on(DaemonSet::KIND, classify::daemon_set)]
    }

    fn uses_cache(&self) -> bool {
        true
    }

    fn evidence(&self) -> Vec<&Kind> {
        vec![Pod::KIND, Node::KIND, Event::KIND, Revision::KIND, ReplicaSet::KIND, Claim::KIND, PersistentVolume::KIND]
    }

    async fn gather(&self, reader: &Reader, request: &GatherRequest) -> Gathered {
        let Some(set) = reader.get::<DaemonSet>(&request.namespace, &request.name).await? else { return Ok(None) };
        let (journal, damage) = (request.journal.read().unwrap_or_default(), request.damage.read().unwrap_or_default());
        Ok(Some(Box::new(DaemonSetRepair::gather(reader, set, self.problem(), request, &journal, &damage).await?)))
    }

    async fn undo(&self, reader: &Reader, request: &UndoRequest<'_>, journal: &mut Journal) -> Undo {
        // The marker is enough if the journal cannot be read.
        let probes = journal.edit(DaemonSetJournal::note_undo).unwrap_or(Probes::MayExist);
        match reader.get::<DaemonSet>(&request.key.namespace, &request.key.name).await {
            Ok(Some(set)) => undo_daemon_set(reader, &set, probes, request).await,
            // Its probes and its own Lease go with it.
            Ok(None) => {
                Undo::of([
                    release_nodes(reader, &format!("{}/{}", request.key.namespace, request.key.name), request).await
                ])
            }
            Err(error) => Undo::Blocked(error),
        }
    }
}

pub struct StatefulSetRunbook;

#[async_trait(?Send)]
impl Runbook for StatefulSetRunbook {
    fn problem(&self) -> Problem {
        Problem::StatefulSetRolloutStalled
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::on(StatefulSet::KIND, classify::stateful_set)]
    }

    fn uses_cache(&self) -> bool {
        true
    }

    fn evidence(&self) -> Vec<&Kind> {
        OnDeleteRunbook.evidence()
    }

    async fn gather(&self, reader: &Reader, request: &GatherRequest) -> Gathered {
        let Some(set) = reader.get::<StatefulSet>(&request.namespace, &request.name).await? else { return Ok(None) };
        Ok(Some(Box::new(StatefulSetRepair::gather(reader, set, request).await?)))
    }

    async fn undo(&self, reader: &Reader, request: &UndoRequest<'_>, journal: &mut Journal) -> Undo {
        let probes = journal.edit(StatefulSetJournal::note_undo).unwrap_or(Probes::MayExist);
        match reader.get::<StatefulSet>(&request.key.namespace, &request.key.name).await {
            Ok(Some(set)) => undo_beside(reader, &set.metadata, probes, request).await,
            Ok(None) => Undo::Done,
            Err(error) => Undo::Blocked(error),
        }
    }
}

pub struct BlockedRunbook;

#[async_trait(?Send)]
impl Runbook for BlockedRunbook {
    fn problem(&self) -> Problem {
        Problem::RolloutBlocked
    }

    fn watches(&self) -> Vec<Watch> {
        vec![
            Watch::on(DaemonSet::KIND, classify::daemon_set),
            Watch::on(Deployment::KIND, classify::deployment),
            Watch::on(StatefulSet::KIND, classify::stateful_set),
        ]
    }

    fn uses_cache(&self) -> bool {
        true
    }

    fn evidence(&self) -> Vec<&Kind> {
        OnDeleteRunbook.evidence()
    }

    async fn gather(&self, reader: &Reader, request: &GatherRequest) -> Gathered {
        let GatherRequest { namespace, name, .. } = request;
        let mut workload = if *request.kind == *DaemonSet::KIND {
            let Some(set) = reader.get(namespace, name).await? else { return Ok(None) };
            Workload::of_daemon_set(reader, set, request.now).await?
        } else if *request.kind == *StatefulSet::KIND {
            let Some(set) = reader.get(namespace, name).await? else { return Ok(None) };
            Workload::of_stateful_set(reader, set, request.now).await?
        } else {
            let Some(deployment) = reader.get(namespace, name).await? else { return Ok(None) };
            Workload::of_deployment(reader, deployment, request.now).await?
        };
        workload.read_history(reader).await?;
        Ok(Some(Box::new(ReportOnly(Blocked(workload)))))
    }

    /// It has no action of its own, and may still meet what an abandoned `unsnag fix` left on a DaemonSet.
    async fn undo(&self, reader: &Reader, request: &UndoRequest<'_>, journal: &mut Journal) -> Undo {
        if *request.key.kind == *DaemonSet::KIND {
            OnDeleteRunbook.undo(reader, request, journal).await
        } else {
            Undo::Done
        }
    }
}

struct Blocked(Workload);

impl Diagnose for Blocked {
    fn target(&self) -> Target {
        self.0.target()
    }

    fn meta(&self) -> &Meta {
        self.0.meta()
    }

    fn diagnose(&self, _: Timestamp) -> Verdict {
        self.0.blocked()
    }

    fn details(&self) -> Details {
        Details { images: self.0.images(), settles_at: self.0.settles_at(), ..Details::default() }
    }
}
