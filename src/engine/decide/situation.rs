//! All that one decision goes by, and what it can ask for.

use jiff::Timestamp;

use crate::{
    api::{Action, HoldReason, Problem, RecordStatus},
    cluster::{Freshness, Write},
    engine::{
        Comparison, Error, Hold, Identity, Poll, Record, Repair, Requeue, StepContext, after,
        gate::{EffectivePolicy, Load, Policies, ring_passing},
        marker,
        marker::Signature,
    },
    text::digest,
};

#[derive(Clone, Copy)]
pub enum Facts<'a> {
    Found(&'a dyn Repair),
    /// The API server said so, or another object has taken the target's name.
    TargetGone,
    /// No policy can match the target, so it was not read.
    Ungoverned,
    Unread {
        error: &'a Error,
        since: Timestamp,
    },
}

pub struct Situation<'a> {
    pub record: &'a Record,
    pub problem: Problem,
    pub runbook: &'a str,
    pub facts: Facts<'a>,
    /// Whether evidence is missing without which the target cannot be called healthy.
    pub has_essential_gap: bool,
    pub policies: &'a Policies,
    /// While the target is unread, this is the policy that the record names.
    pub policy: Option<&'a EffectivePolicy<'a>>,
    /// Set while a run of `unsnag fix` has claimed the target.
    pub claimed: Option<Hold>,
    pub load: Load,
    /// Whether an undo has just found nothing of ours left.
    pub is_undone: bool,
    /// Why a change of ours that no run answers for cannot be taken back.
    pub stuck_leftover: Option<&'a str>,
    pub missing_right: &'a dyn Fn(Action) -> Option<String>,
    pub how_to_grant: &'a dyn Fn(Option<Action>) -> String,
    pub identity: &'a Identity,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Instruction {
    /// To be sent once the status is saved.
    Send(Box<PlannedWrite>),
    /// Take back what the repair left, and decide again.
    Undo,
    /// Save nothing, ask the API server about every fact, and decide again.
    Confirm(Freshness),
    Requeue(Requeue),
}

#[derive(Debug, PartialEq)]
pub struct PlannedWrite {
    pub write: Write,
    /// Sent straight after it, if it goes through.
    pub rest: Vec<Write>,
    pub role: Role,
    /// What the record must say if the write surely does not happen.
    pub status_if_unsent: RecordStatus,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Sent only if the policies and the claim are still as they were.
    Gated,
    /// Gated too, and harmless even if the facts are out of date.
    Check,
    Cleanup,
}

pub enum Turn {
    /// The status has moved on, and there is more to decide.
    Again,
    Done(Instruction),
}

/// What an approval names. Its formula is a stored format.
pub fn plan_digest(record: &Record, policy: &EffectivePolicy, attempt: u32, action: Action, subject: &str) -> String {
    digest(&[&record.uid, &attempt.to_string(), &action.to_string(), &policy.spec.settings_for(action), subject])
}

impl Situation<'_> {
    pub(super) fn context<'a>(
        &'a self,
        policy: &'a EffectivePolicy,
        action: Action,
        subject: &'a str,
    ) -> StepContext<'a> {
        let expires = match self.identity {
            Identity::Operator(_) => None,
            Identity::Fix(_) => Some(after(self.now, marker::TERM)),
        };
        let install = self.identity.install();
        StepContext {
            action,
            policy: policy.spec,
            signature: Signature {
                install,
                record: &self.record.name,
                problem: self.problem,
                runbook: self.runbook,
                expires,
                now: self.now,
            },
            subject,
            inputs: Comparison::Same,
            changed_at: None,
            progress_at: self.now,
            is_held: false,
            now: self.now,
        }
    }

    /// A repair that is under way goes on through a restart or an outage, and stops only on evidence against its
    /// change. Once it has stopped, for whatever reason, it needs the whole proof again.
    pub(super) fn awaits_ring(
        &self,
        change: impl FnOnce() -> crate::engine::Change,
        digest: &str,
        is_under_way: bool,
    ) -> Option<Hold> {
        let approved = self.record.approval.as_ref().map(|approval| approval.plan.as_str());
        let verdict = self.load.rings.as_ref().filter(|_| approved != Some(&ring_passing(digest)))?.judge(&change());
        let unapproved = (verdict.needs_approval && approved != Some(digest)).then(|| {
            let why = "only fields under perCluster change, which no ring can prove";
            Hold::new(
                HoldReason::AwaitingApproval,
                format!("{why}, so this plan runs after `unsnag approve {}`", self.record.name),
            )
        });
        verdict.hold.filter(|_| !is_under_way || verdict.is_disproved).or(unapproved)
    }

    /// A runbook says which right is missing. Only the store knows how to grant it.
    pub(super) fn with_remedy(&self, hold: Hold, action: Action) -> Hold {
        if hold.reason != HoldReason::MissingPermission || !hold.causes.is_empty() {
            return hold;
        }
        Hold { message: format!("{}: {}", hold.message, (self.how_to_grant)(Some(action))), ..hold }
    }

    pub(super) fn requeue(&self, poll: Poll, until: Option<Timestamp>) -> Turn {
        let window = self.policy.and_then(|policy| policy.next_window_change(self.now));
        let until = until.into_iter().chain(window).filter(|at| *at > self.now).min();
        Turn::Done(Instruction::Requeue(poll.until(until)))
    }

    /// The target may have other trouble, or the same again.
    pub(super) fn after_closing(&self) -> Turn {
        Turn::Done(Instruction::Requeue(Poll::Never.until(Some(self.now))))
    }
}
