//! One run of a scenario: the engine, the other controllers and the clock take turns.

use std::{
    cell::RefCell,
    hash::{DefaultHasher, Hash, Hasher},
    rc::Rc,
};

use jiff::Timestamp;

use super::{
    Scenario,
    promises::{self, History, PassChecker},
};
use crate::{
    api::Phase,
    cluster::ApiError,
    engine::{Report, after, seconds},
    testing::{
        Harness, World,
        network::{Fault, Request},
        store::StoreState,
        time,
    },
};

/// Longer after any step than the timeout, which must not run during a pause.
const END_OF_PAUSE: &str = "10:30:00";

#[derive(Clone, Debug, PartialEq)]
pub enum Disturbance {
    Fault(Fault),
    Pause,
    /// The watch on policies tells of it only in the next pass.
    PauseSeenLate,
    /// Everything fails for a while, the record too, but for what the undo itself needs.
    PauseInOutage,
    /// The other controllers act in the middle of a pass.
    Race,
}

#[derive(PartialEq)]
pub enum Progress {
    GoesOn,
    Ended,
}

#[derive(Clone)]
pub struct Run {
    scenario: Rc<Scenario>,
    repair: Harness,
    history: History,
}

impl Run {
    pub fn enforcing(scenario: &Scenario) -> Self {
        let repair = scenario.world.clone().noting_managers().repair(scenario.action, scenario.policy);
        Self { scenario: Rc::new(scenario.clone()), repair, history: History::default() }
    }

    pub fn observing(scenario: &Scenario) -> Self {
        Self::enforcing(&Scenario { policy: "mode: Observe", ..scenario.clone() })
    }

    pub fn paused(mut self) -> Self {
        self.repair.store.set_paused(true);
        self
    }

    pub fn is_paused(&self) -> bool {
        self.repair.store.is_paused()
    }

    pub fn world(&self) -> &World {
        &self.repair.world
    }

    /// Those of the last step.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.repair.log.iter().map(|logged| &logged.request)
    }

    pub fn describe(&self) -> String {
        promises::describe(&self.repair.world, &self.repair.store)
    }

    /// Whatever request fails, the plan is made in the end. The checker sees to it that nothing is sent.
    pub fn assert_only_observes(&self) {
        let mut undisturbed = self.clone();
        undisturbed.step(None);
        for index in 0..undisturbed.requests().count() {
            let mut run = self.clone();
            run.step(Some((index, Disturbance::Fault(Fault::Error(ApiError::UnknownPath)))));
            run.step(None);
            assert_eq!(run.repair.status().reason, "ObserveMode");
        }
    }

    /// One pass, disturbed at the request with this index, and then the others' turn. Time passes only if nobody acts.
    pub fn step(&mut self, disturbance: Option<(usize, Disturbance)>) -> Progress {
        self.repair.log.clear();
        let (is_disturbed, is_outage) =
            (disturbance.is_some(), matches!(disturbance, Some((_, Disturbance::PauseInOutage))));
        let report = self.pass(disturbance);
        if is_outage {
            // While the record cannot be saved, a pass takes back one object's change.
            for _ in 0..3 {
                if !promises::is_undone(&self.scenario, &self.repair.world) {
                    self.pass(Some((0, Disturbance::PauseInOutage)));
                }
            }
            promises::assert_undone(&self.scenario, &self.repair.world, &self.repair.store);
        }
        self.history.add(&self.repair);

        let version = self.repair.world.version;
        (self.scenario.controllers)(&mut self.repair.world);
        match report {
            Some(report) if !report.changed && !is_disturbed && self.repair.world.version == version => {
                assert!(report.error.is_none(), "{:?} with no fault: {}", report.error, self.describe());
                self.wait(report.requeue.until)
            }
            _ => Progress::GoesOn,
        }
    }

    fn wait(&mut self, until: Option<Timestamp>) -> Progress {
        let (repair, status) = (&self.repair, self.repair.store.status());
        let is_over =
            repair.store.is_closed() || status.is_some_and(|it| matches!(it.phase, Phase::Failed | Phase::Observed));
        if is_over {
            promises::assert_ended_well(&self.scenario, repair, &self.history);
            return Progress::Ended;
        }
        if self.is_paused() {
            promises::assert_waits(&self.scenario, repair);
        }
        if self.is_paused() && repair.status().phase == Phase::Waiting {
            let is_due = repair.world.now >= time(END_OF_PAUSE);
            self.repair.store.set_paused(!is_due);
            self.repair.world.now = self.repair.world.now.max(time(END_OF_PAUSE));
        } else {
            self.repair.world.now = until.unwrap_or(after(repair.world.now, seconds(5)));
        }
        (self.scenario.controllers)(&mut self.repair.world);
        Progress::GoesOn
    }

    fn pass(&mut self, disturbance: Option<(usize, Disturbance)>) -> Option<Report> {
        let scenario = self.scenario.clone();
        let state = RefCell::new((0, PassChecker::new(scenario.clone(), self.repair.clone())));
        let report = self.repair.pass(Some(Box::new(move |request, world, store| {
            let (index, checker) = &mut *state.borrow_mut();
            let version = world.version;
            let fault = match &disturbance {
                Some((at, disturbance)) if index == at => disturbance.begin(&scenario, world, store),
                _ => None,
            };
            checker.has_world_moved |= world.version != version;
            let is_outage = matches!(&disturbance, Some((at, Disturbance::PauseInOutage)) if *at <= *index);
            let fault = if is_outage { outage(&scenario, request) } else { fault };
            // Up to the disturbance, the pass is one that has been checked already.
            if disturbance.as_ref().is_none_or(|(at, _)| *at <= *index) {
                checker.check(request, world, store);
            }
            checker.note(request, fault.as_ref(), store);
            *index += 1;
            fault
        })));
        self.repair.store.is_watch_late = false;
        report
    }

    /// Equal for two runs that will go on alike.
    pub fn fingerprint(&self) -> u64 {
        let (Harness { world, store, memory, .. }, mut hasher) = (&self.repair, DefaultHasher::new());
        world.objects.iter().for_each(|(key, stored)| (key, stored.digest()).hash(&mut hasher));
        let record = store.record.as_ref().map(|record| &record.version);
        (world.now, record, store.is_paused(), store.may_have_leftovers, &self.history).hash(&mut hasher);
        format!("{memory:?}").hash(&mut hasher);
        hasher.finish()
    }
}

impl Disturbance {
    fn begin(&self, scenario: &Scenario, world: &mut World, store: &mut StoreState) -> Option<Fault> {
        match self {
            Self::Fault(fault) => return Some(fault.clone()),
            Self::Race => (scenario.controllers)(world),
            Self::Pause | Self::PauseSeenLate | Self::PauseInOutage => {
                store.set_paused(true);
                store.is_watch_late = *self == Self::PauseSeenLate;
            }
        }
        None
    }
}

fn outage(scenario: &Scenario, request: &Request) -> Option<Fault> {
    let is_spared = match request {
        Request::Send(..) => true,
        Request::Read(name) => scenario.undo_reads.iter().any(|start| name.starts_with(start)),
        Request::ReadPolicies | Request::ReadRecord | Request::CreateRecord | Request::SaveRecord(_) => false,
    };
    (!is_spared).then(|| Fault::Error(ApiError::Throttled("too many requests".to_owned())))
}
