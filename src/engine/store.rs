//! What the engine needs from whoever runs it: policies, one record, and what is known of the others.

use std::rc::Rc;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::watch;

use super::gate::{Load, Policies};
use crate::{
    api::{Action, Approval, Cause, Chain, RecordStatus, Target},
    cluster::{ApiError, ApiServer, MarkedObject},
};

/// Who signs markers and claims.
#[derive(Clone, Debug)]
pub enum Identity {
    /// It comes back after a crash, so its markers last.
    Operator(String),
    /// Its markers expire unless it renews them.
    Fix(String),
}

impl Identity {
    pub fn install(&self) -> &str {
        let (Self::Operator(install) | Self::Fix(install)) = self;
        install
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub name: String,
    pub uid: String,
    /// The store's own mark of this copy. A save fails with a conflict if the record has changed since.
    pub version: String,
    pub origin: Origin,
    pub target: Target,
    pub approval: Option<Approval>,
    pub retry: Option<u32>,
    pub abort: Option<u32>,
    /// `None` until it is first diagnosed.
    pub status: Option<RecordStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Ours,
    /// It bears our name, and we did not create it.
    Forged,
}

impl Record {
    pub fn has_run(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.run.is_some())
    }

    /// The attempt that someone has aborted, unless a retry has gone past it. A number that no attempt has yet waits.
    pub fn aborted(&self, status: &RecordStatus) -> Option<u32> {
        self.abort.filter(|aborted| *aborted <= status.attempt_number() && self.retried(status) < *aborted)
    }

    /// The last attempt that someone has asked to go past. A number that no attempt has yet counts for nothing.
    pub fn retried(&self, status: &RecordStatus) -> u32 {
        self.retry.filter(|retry| status.attempts.last().is_some_and(|last| *retry <= last.number)).unwrap_or(0)
    }

    pub fn planned_action(&self) -> Option<Action> {
        self.status.as_ref()?.plan.as_ref().map(|plan| plan.action)
    }
}

/// A store serves one key.
pub trait Store: PolicySource + Records + Limits + Suspects + Rights + ChangeLeases {}

#[async_trait(?Send)]
pub trait PolicySource {
    /// The policies that reach this key. It may lag, and tells of each change that could matter.
    fn policies(&self) -> watch::Receiver<Rc<Policies>>;

    /// The policies as they are at this moment.
    async fn read_policies(&self) -> Result<Rc<Policies>, ApiError>;
}

#[async_trait(?Send)]
pub trait Records {
    /// The open record, as it is at this moment.
    async fn read_record(&self) -> Result<Option<Record>, ApiError>;

    /// Whether a watch says that this is still the open record, unchanged. It may lag.
    fn seems_current(&self, _record: &Record) -> bool {
        false
    }

    /// `None` if no record may open now.
    async fn create_record(&self, target: Target) -> Result<Option<Record>, ApiError>;

    /// Where the causes lead. `None` if that cannot be told now.
    async fn root_of(&self, _target: &Target, _causes: &[Cause]) -> Option<Chain> {
        None
    }

    /// Returns the record as it is now stored.
    async fn save(&self, record: &Record, status: RecordStatus) -> Result<Record, ApiError>;
}

/// What the other records mean for this one. The defaults suit a repair that has no others beside it.
pub trait Limits {
    fn load(&self, _record: &Record, _policy: &str, _now: Timestamp) -> Load {
        Load::default()
    }

    /// While it is set, the record counts as Running under this policy, though that is not saved yet.
    fn keep_place(&self, _record: &Record, _policy: Option<&str>) {}
}

/// What is known of the target from its watch.
pub trait Suspects {
    /// `None` unless it is a suspect.
    fn clock(&self) -> Option<SuspectClock>;

    /// Starts or stops a clock that [needs a look](SuspectClock::needs_a_look).
    fn note_verdict(&self, _: &super::Verdict) {}

    /// Whether something may be left on the target that no record answers for.
    fn may_have_leftovers(&self) -> bool;

    fn set_leftovers(&self, may_have_some: bool);
}

#[derive(Clone, Copy)]
pub struct SuspectClock {
    /// When the `for` clock started, or will start.
    pub since: Timestamp,
    /// The same, without regard to moments in which the target looked healthy.
    pub episode_since: Timestamp,
    /// Whether only a pass can tell that the target is stuck, and so whether the clock runs.
    pub needs_a_look: bool,
}

/// The defaults suit credentials that have not been reviewed.
pub trait Rights {
    /// Says which right an action is known to lack, and the remedy.
    fn missing_right(&self, _action: Action) -> Option<String> {
        None
    }

    /// How to get a right that was refused: to diagnose for `None`, or else to run the action.
    fn how_to_grant(&self, action: Option<Action>) -> String;

    /// A request was refused for lack of a right.
    fn saw_forbidden(&self) {}
}

/// Shows others that a repair looks after its temporary changes. The defaults suit markers that expire.
#[async_trait(?Send)]
pub trait ChangeLeases {
    /// Is called in each round of a repair, for each object that it has marked. It must not wait.
    fn keep_lease(&self, _object: MarkedObject, _server: Rc<dyn ApiServer>) {}

    /// Nothing is marked any more.
    async fn release_leases(&self) {}
}
