//! `ReplacePods` for a StatefulSet. `order` says which pod is next, and `steps` proves its successor and evicts it.
//!
//! Only pods are evicted. The StatefulSet and its claims are never written to.

mod order;
mod steps;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Probes, facts::Facts, probe_journal::ProbeJournal};
use crate::{
    api::{Journal, Problem, Target, UnreadableJournal},
    cluster::{ApiError, Meta, ReadError, Reader, Resource, Write},
    engine::{
        Details, Diagnose, Failure, GatherRequest, Inputs, Proposal, RecoveryState, Repair, ReplacesPods, Step,
        StepContext, Verdict,
    },
    objects::{Pod, StatefulSet, Workload},
};

pub struct StatefulSetRepair {
    set: StatefulSet,
    facts: Facts,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StatefulSetJournal {
    #[serde(flatten)]
    probes: ProbeJournal,
    #[serde(skip_serializing_if = "Option::is_none")]
    evicted: Option<Evicted>,
    #[serde(skip_serializing_if = "super::probe_journal::is_default")]
    metrics: super::metrics::MetricJournal,
}

/// The last pod to be evicted. After a failure it is also the record's damage, if it was working.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Evicted {
    name: String,
    uid: String,
    was_ready: bool,
    /// The revision that the eviction brought.
    new_revision: String,
    /// The pod that followed, once it has been seen after a failure.
    #[serde(skip_serializing_if = "String::is_empty")]
    successor_uid: String,
}

impl StatefulSetJournal {
    pub fn note_undo(&mut self) -> Probes {
        self.probes.note_undo()
    }
}

impl StatefulSetRepair {
    pub async fn gather(reader: &Reader, set: StatefulSet, request: &GatherRequest) -> Result<Self, ReadError> {
        let workload = Workload::of_stateful_set(reader, set.clone(), request.now);
        let mut facts =
            Facts::gather(reader, &set.metadata, workload, Problem::StatefulSetRolloutStalled, request).await?;
        facts
            .read_metrics(reader, &request.journal.read::<StatefulSetJournal>().unwrap_or_default().metrics, request)
            .await;
        Ok(Self { set, facts })
    }

    fn live_pod(&self, name: &str) -> Option<&Pod> {
        self.facts.workload.pods().find(|pod| pod.name() == name && !pod.metadata.is_deleting())
    }

    /// Once the template has moved on, evicts the successor that our eviction brought, and no other pod.
    fn recover_pod(&self, evicted: &mut Evicted, now: Timestamp) -> RecoveryState {
        let workload = &self.facts.workload;
        let ordinal = evicted.name.rsplit('-').next().and_then(|number| number.parse().ok());
        if ordinal.is_none_or(|ordinal| !self.set.spec.ordinals().contains(&ordinal)) {
            return RecoveryState::Whole;
        }
        let Some(pod) = self.live_pod(&evicted.name) else { return RecoveryState::Waiting };
        if pod.metadata.uid == evicted.uid || (pod.is_ready() && !pod.is_unsteady(now)) {
            return RecoveryState::Whole;
        }
        if evicted.successor_uid.is_empty() && pod.revision() == evicted.new_revision {
            evicted.successor_uid.clone_from(&pod.metadata.uid);
        }
        // Any later pod is left to an ordinary repair.
        if pod.metadata.uid != evicted.successor_uid {
            return RecoveryState::Whole;
        }
        let is_outdated = workload.is_observed() && workload.revision.is_some() && !workload.is_current(pod);
        if is_outdated && !pod.is_ready() { RecoveryState::Write(Write::evict(pod)) } else { RecoveryState::Waiting }
    }
}

impl Diagnose for StatefulSetRepair {
    fn target(&self) -> Target {
        self.set.target()
    }

    fn meta(&self) -> &Meta {
        &self.set.metadata
    }

    fn diagnose(&self, _: Timestamp) -> Verdict {
        self.facts.workload.stalled_stateful_set()
    }

    fn details(&self) -> Details {
        Details { images: self.facts.workload.images(), ..Details::default() }
    }
}

#[async_trait(?Send)]
impl Repair for StatefulSetRepair {
    fn subject(&self) -> String {
        self.facts.subject()
    }

    fn inputs(&self) -> Inputs {
        self.facts.inputs()
    }

    fn plan(&self, context: &StepContext) -> Result<Proposal, String> {
        self.propose(context)
    }

    fn next(&self, context: &StepContext, journal: &mut Journal) -> Result<Step, UnreadableJournal> {
        journal.edit(|journal| self.advance(context, journal))
    }

    fn left_behind(&self, context: &StepContext, _: &Journal) -> Failure {
        self.timed_out(context)
    }

    async fn take_answer(
        &mut self,
        reader: &Reader,
        write: &Write,
        reply: Result<&str, &ApiError>,
    ) -> Result<bool, ReadError> {
        self.facts.take_in(reader, write, reply).await
    }

    fn change(&self, journal: &Journal) -> crate::engine::Change {
        self.facts.change(&journal.read::<StatefulSetJournal>().unwrap_or_default().probes)
    }

    fn pods(&self) -> Option<&dyn ReplacesPods> {
        Some(self)
    }
}

impl ReplacesPods for StatefulSetRepair {
    fn is_done_in_part(&self, context: &StepContext) -> bool {
        self.has_only_skipped_pods_left(context)
    }

    fn damage(&self, journal: &Journal, now: Timestamp) -> Journal {
        let evicted = journal.read::<StatefulSetJournal>().ok().and_then(|journal| journal.evicted);
        let broken = evicted
            .filter(|it| it.was_ready)
            .and_then(|mut it| (self.recover_pod(&mut it, now) != RecoveryState::Whole).then_some(it));
        broken.map(Journal::of).unwrap_or_default()
    }

    fn recover(&self, damage: &mut Journal, now: Timestamp) -> RecoveryState {
        damage.edit(|evicted| self.recover_pod(evicted, now)).unwrap_or(RecoveryState::Waiting)
    }

    fn follow_up(&self, _: &Write, _: &str) -> Option<Write> {
        None
    }
}
