//! Cluster API clusters whose first control plane never came up: `ControlPlaneInitTimedOut`.
//!
//! Only Clusters are watched. `class` is the cure that needs no operator: a ClusterClass with a longer timeout.

pub mod class;
mod diagnosis;
mod facts;
mod objects;
mod repair;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use jiff::Timestamp;

use super::cluster_api::{Cluster, Machine};
use crate::{
    api::{ClusterId, Journal, Problem, Target, UnreadableJournal},
    cluster::{Kind, Meta, Reader, Resource, decode},
    engine::{
        Diagnose, Failure, GatherRequest, Gathered, Inputs, Proposal, Repair, Runbook, Step, StepContext, Suspicion,
        Undo, UndoRequest, Verdict, Watch,
    },
    objects::ConfigMap,
};
use facts::Facts;
use objects::{ControlPlane, KubeadmConfig, Service};

pub struct ControlPlaneRunbook;

#[async_trait(?Send)]
impl Runbook for ControlPlaneRunbook {
    fn problem(&self) -> Problem {
        Problem::ControlPlaneInitTimedOut
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::on(Cluster::KIND, classify)]
    }

    fn evidence(&self) -> Vec<&Kind> {
        vec![ControlPlane::KIND, Machine::KIND, KubeadmConfig::KIND, Service::KIND, ConfigMap::KIND]
    }

    fn workers(&self) -> usize {
        32
    }

    async fn gather(&self, reader: &Reader, request: &GatherRequest) -> Gathered {
        Ok(Facts::gather(reader, request).await?.map(|facts| Box::new(facts) as Box<dyn Repair>))
    }

    async fn undo(&self, reader: &Reader, request: &UndoRequest<'_>, journal: &mut Journal) -> Undo {
        Undo::of([repair::undo(reader, request, journal).await])
    }
}

fn classify(json: &str) -> Result<Vec<Suspicion>, String> {
    let cluster: Cluster = decode(json)?;
    let kind = &cluster.spec.control_plane_ref.kind;
    // A class that cannot be applied leaves the cluster without a control plane of any kind.
    let is_ours = *kind == ControlPlane::KIND.name || (kind.is_empty() && cluster.spec.topology.is_some());
    let is_suspect = !cluster.is_initialised() && is_ours;
    Ok(is_suspect
        .then(|| Suspicion::new(Problem::ControlPlaneInitTimedOut, &cluster.metadata.uid))
        .into_iter()
        .collect())
}

impl Diagnose for Facts {
    fn target(&self) -> Target {
        let target = self.cluster.target();
        Target {
            cluster: ClusterId::Local,
            api_version: Some(self.cluster.api_version.clone())
                .filter(|it| !it.is_empty())
                .unwrap_or(target.api_version),
            ..target
        }
    }

    fn meta(&self) -> &Meta {
        &self.cluster.metadata
    }

    fn diagnose(&self, now: Timestamp) -> Verdict {
        self.verdict(now)
    }
}

impl Repair for Facts {
    fn subject(&self) -> String {
        self.first_machine().map(|machine| machine.metadata.uid.clone()).unwrap_or_default()
    }

    /// Nobody can tell a Machine that the repair caused from one that a person did, so only `retry` lifts a failure.
    fn inputs(&self) -> Inputs {
        Inputs::Named(Vec::new())
    }

    fn plan(&self, context: &StepContext) -> Result<Proposal, String> {
        self.propose(context)
    }

    fn next(&self, context: &StepContext, journal: &mut Journal) -> Result<Step, UnreadableJournal> {
        journal.edit(|journal| self.advance(context, journal))
    }

    fn left_behind(&self, context: &StepContext, _: &Journal) -> Failure {
        if self.is_replaced(context.subject) != Some(false) {
            Failure::new("TimedOut", "the longer timeout stays, and no other Machine is deleted")
        } else {
            Failure::new("TimedOut", "the timeout is put back, and no Machine was deleted").harmless()
        }
    }
}
