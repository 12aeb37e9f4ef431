//! One folder per area. A runbook says what to watch, gathers facts into a [`Case`], and decides in pure functions.

pub mod bootstrap;
mod case;
mod cluster_api;
pub mod control_planes;
pub mod greenhouse;
pub mod marker;
pub mod placements;
pub mod workloads;

pub use case::*;

use futures::future::LocalBoxFuture;
use jiff::Timestamp;

use crate::{
    api::{Action, Journal, Problem},
    cluster::{Kind, Query, ReadError, Reader},
};

pub static ALL: [&Runbook; 7] = [
    &workloads::ON_DELETE,
    &workloads::BLOCKED,
    &greenhouse::MISSING,
    &greenhouse::INVALID,
    &bootstrap::RUNBOOK,
    &placements::RUNBOOK,
    &control_planes::RUNBOOK,
];

pub fn of(problem: Problem) -> &'static Runbook {
    match problem {
        Problem::OnDeleteRolloutStalled => &workloads::ON_DELETE,
        Problem::RolloutBlocked => &workloads::BLOCKED,
        Problem::KubeconfigMissing => &greenhouse::MISSING,
        Problem::KubeconfigInvalid => &greenhouse::INVALID,
        Problem::AddonReconcileFailed => &bootstrap::RUNBOOK,
        Problem::PlacementStuck => &placements::RUNBOOK,
        Problem::ControlPlaneInitTimedOut => &control_planes::RUNBOOK,
    }
}

/// Every kind that a diagnosis can read.
pub fn kinds() -> Vec<&'static Kind> {
    let watched = ALL.iter().flat_map(|runbook| runbook.watches).map(|watch| watch.kind);
    watched.chain(ALL.iter().flat_map(|runbook| runbook.evidence).copied()).collect()
}

/// `None` when the target is gone.
pub type Gathered = Result<Option<Box<dyn Case>>, ReadError>;

pub struct Runbook {
    pub problem: Problem,
    /// The chart's value under `access` that grants its rights.
    pub area: &'static str,
    pub watches: &'static [Watch],
    /// The other kinds that its diagnosis reads, in any cluster.
    pub evidence: &'static [&'static Kind],
    /// What it cannot do without, beyond its watches: to diagnose for `None`, or else to run the action.
    pub rights: fn(Option<Action>) -> Vec<Right>,
    /// How many targets it works on at once. Runbooks that wait on other clusters need more.
    pub workers: usize,
    pub gather: for<'a> fn(&'a Reader, &'a Inquiry) -> LocalBoxFuture<'a, Gathered>,
}

pub struct Watch {
    pub kind: &'static Kind,
    pub field: Option<(&'static str, &'static str)>,
    /// A watched object points to the object of this kind that has the same namespace and name.
    pub target: &'static Kind,
    /// Tells healthy from suspect by one object's JSON. The error names a field that could not be read.
    pub sight: fn(&str) -> Result<Vec<Suspicion>, String>,
}

impl Watch {
    pub fn id(&self) -> WatchId {
        (self.kind, self.field)
    }

    pub fn query(&self, namespace: &str) -> Query {
        Query { field: self.field.map(|(field, value)| (field, value.to_owned())), ..Query::within(namespace) }
    }
}

/// Runbooks that name the same watch share it.
pub type WatchId = (&'static Kind, Option<(&'static str, &'static str)>);

#[derive(Clone, Debug, PartialEq)]
pub struct Suspicion {
    pub problem: Problem,
    /// Changes whenever the target makes progress, which restarts the `for` clock.
    pub progress: String,
    pub onset: Onset,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Onset {
    Now,
    /// All is well until then.
    At(Timestamp),
    /// Nothing looks wrong, yet related objects could show a fault. Only `diagnose` looks.
    Hidden,
}

impl Suspicion {
    pub fn new(problem: Problem, progress: impl std::fmt::Debug) -> Self {
        Self { problem, progress: crate::text::digest(&[&format!("{progress:?}")]), onset: Onset::Now }
    }

    pub fn from(self, onset: Onset) -> Self {
        Self { onset, ..self }
    }
}

/// What to gather.
pub struct Inquiry {
    pub kind: &'static Kind,
    pub namespace: String,
    pub name: String,
    pub depth: Depth,
    /// The repair in hand, and its notes.
    pub action: Option<Action>,
    pub journal: Journal,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Diagnose,
    /// Also what decides which action fits.
    Plan,
    /// Also what the safety checks need.
    Repair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Right {
    pub verb: &'static str,
    pub kind: &'static Kind,
    pub subresource: &'static str,
}

impl Right {
    pub const fn to(verb: &'static str, kind: &'static Kind) -> Self {
        Self { verb, kind, subresource: "" }
    }

    pub const fn on(self, subresource: &'static str) -> Self {
        Self { subresource, ..self }
    }
}
