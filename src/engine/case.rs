//! What the engine asks of the facts about one target.

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};

use super::{Comparison, Failure, Hold, Inputs, Next, Step, Verdict, after, marker::Signature};
use crate::{
    api::{Action, Journal, PolicySpec, Target, UnreadableJournal},
    cluster::{ApiError, Meta, ReadError, Reader, Write},
};

/// The facts about one target. No method reads a cluster or a clock.
pub trait Diagnose {
    fn target(&self) -> Target;

    fn meta(&self) -> &Meta;

    fn diagnose(&self, now: Timestamp) -> Verdict;

    fn details(&self) -> Details {
        Details::default()
    }
}

/// What some runbooks know of a target beside their verdict.
#[derive(Default)]
pub struct Details {
    /// The images that its template asks for.
    pub images: Vec<String>,
    /// What is worth telling whoever asked about this one target, whether or not it is stuck.
    pub notes: Vec<String>,
    /// Other objects in its cluster whose trouble its causes explain.
    pub explains: Vec<Target>,
    /// The objects in other clusters that it waits for.
    pub waits_for: Vec<RemoteTarget>,
    /// Until when a target that looks healthy is too new to be sure of.
    pub settles_at: Option<Timestamp>,
    /// Whether a target with no cause left may only be trying again. After a repair, that is no recovery.
    pub is_unverified: bool,
    /// Whether it shows no cause, and is known not to be healthy either.
    pub is_unhealthy: bool,
}

#[derive(Clone, PartialEq)]
pub struct RemoteTarget {
    pub cluster: String,
    pub target: Target,
}

/// The decisions of a repair. Only `take_answer` may read a cluster.
#[async_trait(?Send)]
pub trait Repair: Diagnose {
    /// A fingerprint of what a repair would change. An approval covers it, so its formula is a stored format.
    fn subject(&self) -> String;

    /// What people can change and the repair itself cannot. A failure stands until one of these differs.
    fn inputs(&self) -> Inputs;

    /// For inputs that the repair and its undo change too: how they stand once both are over.
    fn inputs_afterwards(&self) -> Option<Inputs> {
        None
    }

    /// The error says why the action does not fit.
    fn plan(&self, context: &StepContext) -> Result<Proposal, String>;

    /// The journal is saved before the step's write is sent.
    fn next(&self, context: &StepContext, journal: &mut Journal) -> Result<Step, UnreadableJournal>;

    /// What the target is left with when a repair runs out of time.
    fn left_behind(&self, context: &StepContext, journal: &Journal) -> Failure;

    /// What an earlier ring must have proved. Without one, it is the subject.
    fn change(&self, _: &Journal) -> super::Change {
        super::Change::Patch(self.subject())
    }

    /// Whether it needs an approval even under Enforce, unless the policy allows it.
    fn is_disruptive(&self) -> bool {
        false
    }

    /// For a repair that replaces pods.
    fn pods(&self) -> Option<&dyn ReplacesPods> {
        None
    }

    /// Takes in the answer to a dry run, or the refusal of a write, and reads what that answer calls for.
    ///
    /// Returns whether the facts now account for it. If not, the engine holds the repair in the API server's words.
    async fn take_answer(&mut self, _: &Reader, _: &Write, _reply: Result<&str, &ApiError>) -> Result<bool, ReadError> {
        Ok(false)
    }
}

/// What only a repair that replaces pods has to answer.
pub trait ReplacesPods {
    /// Whether all that is left to repair is what the policy says to skip.
    fn is_done_in_part(&self, context: &StepContext) -> bool;

    /// What a repair that ends now leaves broken, for [`Self::recover`]. It is empty if nothing.
    fn damage(&self, journal: &Journal, now: Timestamp) -> Journal;

    /// How what an earlier repair broke stands.
    fn recover(&self, damage: &mut Journal, now: Timestamp) -> RecoveryState;

    /// A cleanup that cannot wait for the next gather, given the object as a change of ours has left it.
    fn follow_up(&self, change: &Write, object: &str) -> Option<Write>;
}

#[derive(Debug, PartialEq)]
pub enum RecoveryState {
    /// Nothing is broken any more.
    Whole,
    /// It waits for no approval, window, budget or halt.
    Write(Write),
    Waiting,
    /// It waits, and the record is to say this.
    Unhealthy(String),
}

/// A problem that no action cures.
pub struct ReportOnly<T>(pub T);

const NO_ACTION: &str = "no action cures this problem";

impl<T: Diagnose> Diagnose for ReportOnly<T> {
    fn target(&self) -> Target {
        self.0.target()
    }

    fn meta(&self) -> &Meta {
        self.0.meta()
    }

    fn diagnose(&self, now: Timestamp) -> Verdict {
        self.0.diagnose(now)
    }

    fn details(&self) -> Details {
        self.0.details()
    }
}

impl<T: Diagnose> Repair for ReportOnly<T> {
    fn subject(&self) -> String {
        String::new()
    }

    fn inputs(&self) -> Inputs {
        Inputs::WholeSubject
    }

    fn plan(&self, _: &StepContext) -> Result<Proposal, String> {
        Err(NO_ACTION.to_owned())
    }

    fn next(&self, _: &StepContext, _: &mut Journal) -> Result<Step, UnreadableJournal> {
        Ok(Step::first(Next::Superseded(NO_ACTION.to_owned())))
    }

    fn left_behind(&self, _: &StepContext, _: &Journal) -> Failure {
        Failure::new("TimedOut", "")
    }
}

/// One action under one policy.
#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    pub action: Action,
    pub policy: &'a PolicySpec,
    pub signature: Signature<'a>,
    /// [`Repair::subject`] as it was when the repair was planned.
    pub subject: &'a str,
    /// How [`Repair::inputs`] compare with those that the repair began with.
    pub inputs: Comparison,
    /// When the repair first changed something.
    pub changed_at: Option<Timestamp>,
    pub progress_at: Timestamp,
    /// Whether the record is Waiting. Its timeout starts again when it goes on.
    pub is_held: bool,
    pub now: Timestamp,
}

impl StepContext<'_> {
    /// When a wait runs out of time, given what it is known to need.
    pub fn deadline(&self, needs: SignedDuration) -> Timestamp {
        after(after(self.progress_at, self.policy.limits.timeout.0), needs)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Proposal {
    pub steps: Vec<String>,
    /// What changes, and what covers each change.
    pub changes: Vec<String>,
    pub reversible: bool,
    pub hold: Option<Hold>,
}
