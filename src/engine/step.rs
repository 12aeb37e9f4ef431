//! What a runbook says is to happen next in a repair.

use jiff::{SignedDuration, Timestamp};

use super::Hold;
use crate::{api::Cause, cluster::Write};

#[derive(Debug, PartialEq)]
pub struct Step {
    /// An index into the plan's steps. Reaching a later one is progress, and so is a higher count.
    pub stage: usize,
    /// How many of the stage's items are done, and how many it has.
    pub count: Option<(usize, usize)>,
    pub next: Next,
}

impl Step {
    /// Each action has an enum of its stages, in the order of its plan's steps.
    pub fn at(stage: impl Into<usize>, next: Next) -> Self {
        Self { stage: stage.into(), count: None, next }
    }

    /// For what can happen at any stage. The plan shows no progress for it.
    pub fn first(next: Next) -> Self {
        Self { stage: 0, count: None, next }
    }

    pub fn counting(self, done: usize, total: usize) -> Self {
        Self { count: Some((done, total)), ..self }
    }
}

#[derive(Debug, PartialEq)]
pub enum Next {
    /// A dry run, a probe or a claim: gated, and not yet an attempt.
    Check(Write),
    /// Gated. The first one begins the attempt.
    Change(Write),
    /// Takes back something of ours. Never gated.
    Cleanup(Write),
    /// Puts back what the repair broke. The writes are sent one straight after the other.
    Restore(Vec<Write>),
    /// The facts came from watches, and what comes next needs the API server's own word.
    Confirm,
    /// A part of the repair seems done, and all is to be read again before that is believed. Never gated.
    Relist,
    Wait(Wait),
    Hold(Hold),
    /// The target was seen to recover.
    Done(String),
    /// All that was to be repaired is, and the rest was left alone on purpose. The record stays open.
    DoneInPart(String),
    Failed(Failure),
    /// What was to change is no longer what was planned for.
    Superseded(String),
}

impl Next {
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

    pub fn map_write(self, map: impl Fn(Write) -> Write) -> Self {
        match self {
            Self::Check(write) => Self::Check(map(write)),
            Self::Change(write) => Self::Change(map(write)),
            Self::Cleanup(write) => Self::Cleanup(map(write)),
            Self::Restore(writes) => Self::Restore(writes.into_iter().map(map).collect()),
            other => other,
        }
    }
}

impl From<Hold> for Next {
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
    /// What the repair broke is being put back. Only a person's stop holds that up.
    Restoring,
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
