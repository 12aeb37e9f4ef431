//! What the operator asks of the facts about one target, and the answers that they can give.

use jiff::{SignedDuration, Timestamp};

use super::marker::Signature;
use crate::{
    api::{Action, Cause, HoldReason, Journal, PolicySpec, Target},
    cluster::{ApiError, Meta, Write},
};

/// The facts about one target. No method reads a cluster or a clock.
pub trait Case {
    fn target(&self) -> Target;

    fn meta(&self) -> &Meta;

    fn diagnose(&self, now: Timestamp) -> Verdict;

    /// A fingerprint of what a repair would change. A failed repair is not tried again until it differs.
    fn subject(&self) -> String {
        String::new()
    }

    /// The error says why the action does not fit.
    fn plan(&self, _: &Order) -> Result<Proposal, String> {
        Err("no action cures this problem".to_owned())
    }

    /// The journal is saved before the step's write is sent.
    fn next(&self, _: &Order, _: &mut Journal) -> Step {
        Step::at(0, Then::Superseded("no action cures this problem".to_owned()))
    }

    /// The next write that takes back what this install left on the target. It must work with an empty journal.
    fn undo(&self, _install: &str, _: &mut Journal) -> Undo {
        Undo::Done
    }

    /// What the target is left with when a repair runs out of time.
    fn left_behind(&self, _: &Order, _: &Journal) -> Failure {
        Failure::new("TimedOut", "")
    }

    /// Takes in the answer to a dry run.
    fn heard(&mut self, _reply: Result<(), ApiError>) {}
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Healthy,
    /// Neither can be said yet, as when a controller has not seen the latest change.
    Undecided,
    Stuck(Diagnosis),
}

impl Verdict {
    pub fn stuck(causes: impl IntoIterator<Item = Cause>, certainty: Certainty) -> Self {
        Self::Stuck(Diagnosis { causes: Cause::grouped(causes), certainty, grid: None })
    }
}

#[derive(Debug, PartialEq)]
pub struct Diagnosis {
    pub causes: Vec<Cause>,
    pub certainty: Certainty,
    pub grid: Option<Grid>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Certainty {
    Definite,
    /// Definite, but for a sign of progress at this time, which only a watcher can weigh.
    UnlessProgressing(Timestamp),
    /// Mere waiting since this time.
    Waiting(Timestamp),
}

/// Members against stages.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    pub columns: Vec<String>,
    pub rows: Vec<(String, Vec<Cell>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Failed,
    Waiting,
    NotReached,
    Passed,
}

/// One action under one policy.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub action: Action,
    pub policy: &'a PolicySpec,
    pub signature: Signature<'a>,
    /// [`Case::subject`] as it was when the repair was planned.
    pub subject: &'a str,
    /// When the repair first changed something.
    pub changed_at: Option<Timestamp>,
    pub progress_at: Timestamp,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub struct Proposal {
    pub steps: Vec<String>,
    pub reversible: bool,
    pub hold: Option<Hold>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub reason: HoldReason,
    pub message: String,
    pub causes: Vec<Cause>,
}

impl Hold {
    pub fn new(reason: HoldReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), causes: Vec::new() }
    }

    /// `Unsafe` for these causes, if there are any.
    pub fn unless_clear(causes: impl IntoIterator<Item = Cause>) -> Result<(), Self> {
        let causes = Cause::grouped(causes);
        let Some(first) = causes.first() else { return Ok(()) };
        Err(Self { reason: HoldReason::Unsafe, message: format!("held until this clears: {}", first.message), causes })
    }
}

impl From<Cause> for Hold {
    fn from(cause: Cause) -> Self {
        let message = format!("held until this clears: {}", cause.message);
        Self { reason: HoldReason::Unsafe, message, causes: vec![cause] }
    }
}

#[derive(Debug, PartialEq)]
pub struct Step {
    /// An index into the plan's steps. Reaching a later one is progress, and so is a higher count.
    pub stage: usize,
    /// How many of the stage's items are done, and how many it has.
    pub count: Option<(usize, usize)>,
    pub then: Then,
}

impl Step {
    pub fn at(stage: usize, then: Then) -> Self {
        Self { stage, count: None, then }
    }
}

#[derive(Debug, PartialEq)]
pub enum Then {
    /// A dry run, a probe or a claim: gated, and not yet an attempt.
    Check(Write),
    /// Gated. The first one begins the attempt.
    Change(Write),
    /// Never gated.
    Tidy(Write),
    Wait(Wait),
    Hold(Hold),
    /// The target was seen to recover.
    Done(String),
    Failed(Failure),
    /// What was to change is no longer what was planned for.
    Superseded(String),
}

impl Then {
    pub fn wait(activity: Activity, message: impl Into<String>) -> Self {
        Self::Wait(Wait { activity, message: message.into(), needs: SignedDuration::ZERO, until: None })
    }

    /// Adds time that the step is known to need to the policy's timeout.
    pub fn needing(self, needs: SignedDuration) -> Self {
        if let Self::Wait(wait) = self { Self::Wait(Wait { needs, ..wait }) } else { self }
    }

    /// Asks to be looked at again at a certain time.
    pub fn until(self, until: Option<Timestamp>) -> Self {
        if let Self::Wait(wait) = self { Self::Wait(Wait { until, ..wait }) } else { self }
    }

    pub fn map_write(self, map: impl FnOnce(Write) -> Write) -> Self {
        match self {
            Self::Check(write) => Self::Check(map(write)),
            Self::Change(write) => Self::Change(map(write)),
            Self::Tidy(write) => Self::Tidy(map(write)),
            other => other,
        }
    }
}

impl From<Hold> for Then {
    fn from(hold: Hold) -> Self {
        Self::Hold(hold)
    }
}

#[derive(Debug, PartialEq)]
pub struct Wait {
    pub activity: Activity,
    pub message: String,
    pub needs: SignedDuration,
    pub until: Option<Timestamp>,
}

/// What goes on during a wait, which decides what a closed gate does to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    /// A check is under way. A closed gate stops it.
    Checking,
    /// A change of ours acts by itself. A closed gate undoes it.
    Acting,
    /// We only look. It goes on behind a closed gate.
    Verifying,
}

#[derive(Debug, PartialEq)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
    pub causes: Vec<Cause>,
    pub damage: Damage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Damage {
    /// All can be undone and no working pod was lost, so the next action may be tried.
    None,
    Lasting,
}

impl Failure {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), causes: Vec::new(), damage: Damage::Lasting }
    }

    pub fn harmless(self) -> Self {
        Self { damage: Damage::None, ..self }
    }
}

#[derive(Debug, PartialEq)]
pub enum Undo {
    Done,
    Write(Write),
    /// Something may be left, and cannot be reached now.
    Blocked(String),
}

impl From<Option<Write>> for Undo {
    fn from(write: Option<Write>) -> Self {
        write.map_or(Self::Done, Self::Write)
    }
}

/// Cannot overflow, whatever time a cluster or a file holds.
pub fn after(time: Timestamp, span: SignedDuration) -> Timestamp {
    time.saturating_add(span).unwrap_or(time)
}

pub const fn seconds(seconds: i64) -> SignedDuration {
    SignedDuration::from_secs(seconds)
}
