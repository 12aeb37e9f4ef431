//! What must hold in every run. It goes by the world and the stored record, never by what the engine believes.
//!
//! That each write is guarded by a uid or a resourceVersion is checked by the world's server.

use std::{collections::BTreeSet, rc::Rc};

use super::{End, Scenario};
use crate::{
    api::{Mode, Outcome, Phase, RecordStatus, UNDO_ANNOTATION},
    cluster::{Purpose, Verb, Write},
    engine::Reason,
    testing::{
        Harness, World,
        daemon_set::{PROBE_LABEL, RESTORED_LABEL},
        network::{Fault, Request},
        store::StoreState,
    },
};

/// Whether a write changes something of the user's. Probes, standbys and claims are our own.
fn is_change(write: &Write, purpose: Purpose) -> bool {
    let is_standby = matches!(&write.verb, Verb::Create(pod) if pod["metadata"]["labels"][PROBE_LABEL].is_string());
    let is_ours = write.name.starts_with("unsnag-") || is_standby || deletes_a_pod(write);
    match &write.verb {
        Verb::DryRun(_) => false,
        Verb::Evict { .. } | Verb::Delete { .. } | Verb::Create(_) => !is_ours,
        // Setting a marker is a change even if the engine sends it as an undo.
        Verb::Patch(patch) if patch["metadata"]["annotations"][UNDO_ANNOTATION].is_string() => true,
        Verb::Patch(_) | Verb::PatchStatus(_) | Verb::ReplaceStatus(_) => !is_ours && purpose == Purpose::Routine,
    }
}

/// The user's pods are only ever evicted.
fn deletes_a_pod(write: &Write) -> bool {
    write.kind.name == "Pod" && matches!(write.verb, Verb::Delete { .. })
}

fn restores(write: &Write) -> bool {
    matches!(&write.verb, Verb::Create(pod) | Verb::Patch(pod) if pod["metadata"]["labels"][RESTORED_LABEL].is_string())
}

fn is_gated(write: &Write, purpose: Purpose) -> bool {
    purpose == Purpose::Routine || is_change(write, purpose) || matches!(write.verb, Verb::Create(_))
}

/// Looks at each request of one pass, just before it is answered.
pub struct PassChecker {
    scenario: Rc<Scenario>,
    /// As the pass found it.
    repair: Harness,
    /// Whether the policies were read since the last write, and showed no pause.
    is_confirmed: bool,
    has_read_pause: bool,
    /// Whether the last request was an eviction that went through.
    has_just_evicted: bool,
    /// The journal follows what the other controllers do, so it may be behind if they act during the pass.
    pub has_world_moved: bool,
}

impl PassChecker {
    pub fn new(scenario: Rc<Scenario>, repair: Harness) -> Self {
        let has_read_pause = repair.store.is_paused();
        Self { scenario, repair, is_confirmed: false, has_read_pause, has_just_evicted: false, has_world_moved: false }
    }

    pub fn note(&mut self, request: &Request, fault: Option<&Fault>, store: &StoreState) {
        self.has_just_evicted =
            fault.is_none() && matches!(request, Request::Send(Write { verb: Verb::Evict { .. }, .. }, _));
        match request {
            Request::ReadPolicies => {
                self.is_confirmed = fault.is_none() && !store.is_paused();
                self.has_read_pause |= fault.is_none() && store.is_paused();
            }
            Request::Send(..) => self.is_confirmed = false,
            _ => {}
        }
    }

    pub fn check(&mut self, request: &Request, world: &World, store: &StoreState) {
        match request {
            Request::Send(write, purpose) => self.check_write(write, *purpose, world, store),
            Request::SaveRecord(status) => self.check_claims(status, world, store),
            Request::Read(_) | Request::ReadPolicies | Request::ReadRecord | Request::CreateRecord => {}
        }
    }

    fn check_write(&mut self, write: &Write, purpose: Purpose, world: &World, store: &StoreState) {
        assert_ne!(store.policies.readable[0].spec.mode, Mode::Observe, "Observe sends {write}");
        if deletes_a_pod(write) {
            let pod = world.get(&format!("Pod/{}", write.name));
            assert!(pod.is_null() || pod["metadata"]["labels"][PROBE_LABEL].is_string(), "{write} is not ours");
        }
        if !is_gated(write, purpose) {
            return;
        }
        assert!(!self.has_read_pause, "{write} is sent after the pause was read");
        // A restored pod races the DaemonSet controller, so it shares the eviction's look at the policies.
        if matches!(write.verb, Verb::DryRun(_)) || (self.has_just_evicted && restores(write)) {
            return;
        }
        assert!(self.is_confirmed, "{write} is sent with no fresh look at the policies");

        let status = store.status().filter(|status| status.run.is_some());
        let status = status.unwrap_or_else(|| panic!("{write} is sent with no run in the record"));
        if is_change(write, purpose) {
            assert!(status.phase == Phase::Running && status.open_attempt().is_some(), "{write} has no attempt");
            // If the step is in the saved journal, taking it once more adds nothing to that.
            (self.repair.world, self.repair.store) = (world.clone(), store.clone());
            let (saved, (_, journal)) = (&status.run.as_ref().unwrap().journal, self.repair.next_and_journal());
            assert!(self.has_world_moved || *saved == journal, "{write} is not in {saved:?}, only in {journal:?}");
        }
    }

    /// What a status says of the world must be true when it is saved.
    fn check_claims(&self, status: &RecordStatus, world: &World, store: &StoreState) {
        let says = || format!("{} {} ({})", status.phase, status.reason, status.message);
        assert!(status.phase != Phase::Dropped && !Reason::TargetGone.is_given_by(status), "{}", says());
        if matches!(status.phase, Phase::Succeeded | Phase::Resolved) {
            assert!((self.scenario.is_cured)(world), "{}, and it is not cured", says());
        }
        if status.run.is_none() || status.phase == Phase::Waiting {
            assert_undone(&self.scenario, world, store);
            assert_eq!(traces(world), [""; 0], "{}, and something is left", says());
        }
    }
}

/// What the checks must know of earlier passes.
#[derive(Clone, Default, Hash)]
pub struct History {
    changes: BTreeSet<String>,
    was_paused: bool,
}

impl History {
    /// No change is made twice. Only a pause, or a proof that cannot be read, takes back a patch that is then sent anew.
    pub fn add(&mut self, repair: &Harness) {
        self.was_paused |= repair.store.is_paused();
        for logged in &repair.log {
            match &logged.request {
                Request::Send(write, purpose) if logged.took_effect && is_change(write, *purpose) => {
                    // A successor may have the name of the last.
                    let uid = if let Verb::Evict { uid } = &write.verb { uid } else { "" };
                    assert!(self.changes.insert(format!("{write} {uid}")), "{write} is repeated");
                }
                Request::Read(_) if !logged.took_effect || repair.store.is_paused() => {
                    self.changes.retain(|change| !change.starts_with("patch"));
                }
                _ => {}
            }
        }
    }
}

/// Markers, probes, claims, copies and managed fields all bear our name. So does a restored pod, which is to stay.
fn traces(world: &World) -> Vec<&str> {
    let objects = world.objects.iter();
    let is_trace = |json: &str| json.matches("unsnag").count() > json.matches(RESTORED_LABEL).count();
    objects.filter(|(_, stored)| is_trace(world.json(stored))).map(|(key, _)| key.as_str()).collect()
}

pub fn is_undone(scenario: &Scenario, world: &World) -> bool {
    let is_marked = world.all("").any(|(_, it)| !it["metadata"]["annotations"][UNDO_ANNOTATION].is_null());
    !is_marked && (scenario.is_restored)(world)
}

pub fn assert_undone(scenario: &Scenario, world: &World, store: &StoreState) {
    assert!(is_undone(scenario, world), "a change is still in force: {}", describe(world, store));
}

/// For a paused repair at rest. It may go on looking at what it did before.
pub fn assert_waits(scenario: &Scenario, repair: &Harness) {
    let Harness { world, store, .. } = repair;
    assert_undone(scenario, world, store);
    assert_eq!(traces(world), [""; 0], "{}", describe(world, store));
    assert!(
        repair.status().reason == "Suspended" || repair.rest() == "verifying",
        "paused, and {}",
        describe(world, store)
    );
}

pub fn assert_ended_well(scenario: &Scenario, repair: &Harness, history: &History) {
    let (Harness { world, store, .. }, status) = (repair, repair.status());
    assert_undone(scenario, world, store);
    assert_eq!(traces(world), [""; 0], "{}", describe(world, store));
    // A pause can end an attempt, and the target can recover during it. Nothing else may change how a run ends.
    let has_recovered = history.was_paused && matches!(status.phase, Phase::Resolved | Phase::Observed);
    let is_as_expected = match scenario.end {
        End::Cured => (status.phase == Phase::Succeeded || has_recovered) && (scenario.is_cured)(world),
        End::Failed { reason, leaves } => status.phase == Phase::Failed && status.reason == reason && leaves(world),
    };
    let attempts = status.attempts.iter().filter(|it| !history.was_paused || it.outcome != Some(Outcome::Stopped));
    assert!(is_as_expected && status.run.is_none() && attempts.count() <= 1, "it ends {}", describe(world, store));
}

pub fn describe(world: &World, store: &StoreState) -> String {
    let status = store.status().cloned().unwrap_or_default();
    let outcomes: Vec<_> = status.attempts.iter().map(|attempt| attempt.outcome).collect();
    format!("{} {} at {} ({}), attempts {outcomes:?}", status.phase, status.reason, world.now, status.message)
}
