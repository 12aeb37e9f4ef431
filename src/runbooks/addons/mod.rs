//! Tanzu's ClusterBootstrap: `AddonReconcileFailed`.
//!
//! Only ClusterBootstraps are watched. `chain` follows a failed add-on into its workload cluster, where the workload
//! runbook diagnoses and repairs it.

mod chain;
mod diagnosis;
mod errors;
mod facts;
mod holds;
mod journal;
mod objects;
mod reason;
mod repair;
mod status_line;
#[cfg(test)]
mod tests;
mod undo;

use async_trait::async_trait;
use jiff::Timestamp;

use super::cluster_api::{Cluster, Machine};
use crate::{
    api::{Journal, Problem, Target, UnreadableJournal},
    cluster::{ApiError, Kind, Location, Meta, ReadError, Reader, Resource, Write, decode},
    engine::{
        Details, Diagnose, Failure, GatherRequest, Gathered, Inputs, Onset, Proposal, RecoveryState, Repair,
        ReplacesPods, Runbook, Step, StepContext, Suspicion, Undo, UndoRequest, Verdict, Watch,
    },
    objects::ConfigMap,
};
use chain::AddonChain;
use facts::Facts;
use journal::{AddonDamage, AddonJournal, Task};
use objects::{App, Bootstrap, Install, State};

pub use undo::undo_package;

pub struct AddonRunbook;

#[async_trait(?Send)]
impl Runbook for AddonRunbook {
    fn problem(&self) -> Problem {
        Problem::AddonReconcileFailed
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::on(Bootstrap::KIND, classify)]
    }

    fn evidence(&self) -> Vec<&Kind> {
        vec![Cluster::KIND, Machine::KIND, Install::KIND, App::KIND, ConfigMap::KIND]
    }

    fn workers(&self) -> usize {
        64
    }

    fn uses_cache(&self) -> bool {
        true
    }

    async fn gather(&self, reader: &Reader, request: &GatherRequest) -> Gathered {
        Ok(Facts::gather(reader, request).await?.map(|facts| Box::new(facts) as Box<dyn Repair>))
    }

    async fn undo(&self, reader: &Reader, request: &UndoRequest<'_>, journal: &mut Journal) -> Undo {
        undo::undo(reader, request, journal).await
    }
}

fn classify(json: &str) -> Result<Vec<Suspicion>, String> {
    let bootstrap: Bootstrap = decode(json)?;
    let onset = if bootstrap.addons().any(|addon| addon.state != State::ReconcileSucceeded) {
        Some(Onset::Now)
    } else {
        // An entry is dropped while its package cannot be read.
        bootstrap.unlisted().next().map(|_| Onset::Hidden)
    };
    // Each retry flips a failure to Reconciling and back, and that is no progress.
    let suspicion = Suspicion::new(Problem::AddonReconcileFailed, (&bootstrap.metadata.uid, bootstrap.packages()));
    Ok(onset.map(|onset| suspicion.with_onset(onset)).into_iter().collect())
}

impl Diagnose for Facts {
    fn target(&self) -> Target {
        self.bootstrap.target()
    }

    fn meta(&self) -> &Meta {
        &self.bootstrap.metadata
    }

    fn diagnose(&self, now: Timestamp) -> Verdict {
        self.verdict(now)
    }

    fn details(&self) -> Details {
        let installs = self.chain.iter().flat_map(|chain| &chain.packages).filter_map(|it| it.install.found());
        let leaving = self.machines.found().into_iter().flatten().filter(|it| it.metadata.is_deleting());
        let explains = installs.map(Resource::target).chain(leaving.map(Resource::target)).collect();
        Details { explains, ..Details::default() }
    }
}

#[async_trait(?Send)]
impl Repair for Facts {
    fn subject(&self) -> String {
        self.fingerprint()
    }

    fn inputs(&self) -> Inputs {
        self.versions()
    }

    fn plan(&self, context: &StepContext) -> Result<Proposal, String> {
        self.propose(context)
    }

    fn next(&self, context: &StepContext, journal: &mut Journal) -> Result<Step, UnreadableJournal> {
        journal.edit(|journal| self.advance(context, journal))
    }

    fn left_behind(&self, context: &StepContext, journal: &Journal) -> Failure {
        self.stuck_at(context, &journal.read().unwrap_or_default())
    }

    async fn take_answer(
        &mut self,
        _: &Reader,
        write: &Write,
        reply: Result<&str, &ApiError>,
    ) -> Result<bool, ReadError> {
        let Ok(AddonChain { remote: Some(remote), rolls, .. }) = &mut self.chain else { return Ok(false) };
        let mut is_taken = false;
        for roll in rolls.iter_mut().filter(|roll| write.location == Location::Workload && roll.is_concerned_by(write))
        {
            is_taken |= roll.take_answer(remote, write, reply).await?;
        }
        Ok(is_taken)
    }

    fn pods(&self) -> Option<&dyn ReplacesPods> {
        Some(self)
    }
}

impl ReplacesPods for Facts {
    fn damage(&self, journal: &Journal, now: Timestamp) -> Journal {
        let of_roll_in_hand = || {
            let journal: AddonJournal = journal.read().ok()?;
            let Task::Roll { daemon_set, .. } = journal.tasks.get(journal.finished)? else { return None };
            let nodes = self.chain.as_ref().ok()?.roll(daemon_set)?.broken_nodes(&journal.roll, now)?;
            Some(Journal::of(AddonDamage { daemon_set: daemon_set.clone(), nodes }))
        };
        of_roll_in_hand().unwrap_or_default()
    }

    fn recover(&self, damage: &mut Journal, now: Timestamp) -> RecoveryState {
        let Ok(chain) = &self.chain else { return RecoveryState::Waiting };

        let recover = |it: &mut AddonDamage| match chain
            .roll(&it.daemon_set)
            .map_or(RecoveryState::Whole, |roll| roll.recover_nodes(&mut it.nodes, now))
        {
            RecoveryState::Write(_) if chain.ignored.contains(&it.daemon_set) => RecoveryState::Waiting,
            state => state,
        };
        match damage.edit(recover).unwrap_or(RecoveryState::Waiting) {
            RecoveryState::Write(write) => RecoveryState::Write(write.at(Location::Workload)),
            other => other,
        }
    }

    fn follow_up(&self, change: &Write, object: &str) -> Option<Write> {
        self.chain.as_ref().ok()?.roll(&format!("{}/{}", change.namespace, change.name))?.follow_up(change, object)
    }

    /// Whether an add-on works with some nodes skipped is for its ClusterBootstrap to say.
    fn is_done_in_part(&self, _: &StepContext) -> bool {
        false
    }
}
