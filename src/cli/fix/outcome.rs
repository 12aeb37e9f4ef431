//! How a run of `unsnag fix` ended.

use std::process::ExitCode;

use serde::Serialize;

use crate::{
    api::{self, Cause, Effect, HoldReason, Phase, Plan, Problem, RecordStatus, Target},
    engine::{Hold, Key, Reason, State},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
pub enum Outcome {
    Healthy,
    /// A dry run found no hold.
    Planned,
    Succeeded,
    Held,
    Failed,
    Interrupted,
}

/// This is the JSON output.
#[derive(Serialize)]
pub struct Summary {
    pub outcome: Outcome,
    /// As in a record, such as `Restored`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    pub message: String,
    pub target: Target,
    pub problem: Option<Problem>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub runbook: String,
    pub causes: Vec<Cause>,
    pub plan: Option<Plan>,
    pub unchecked: Vec<String>,
}

impl Summary {
    pub fn bare(outcome: Outcome, target: &Target, message: impl Into<String>) -> Self {
        let (message, target) = (message.into(), target.clone());
        let (reason, runbook, causes, unchecked) = Default::default();
        Self { outcome, reason, message, target, problem: None, runbook, causes, plan: None, unchecked }
    }

    /// For a record that has come to rest, or for a preview.
    pub fn of(target: &Target, key: &Key, status: RecordStatus) -> Self {
        let has_failed = status.attempts.last().is_some_and(|it| it.outcome.is_some_and(api::Outcome::is_failure));
        let is_done_in_part = status.attempts.last().is_some_and(|it| it.outcome == Some(api::Outcome::Succeeded));
        let (outcome, message) = match (State::of(&status), status.phase) {
            (State::Running, _) => (Outcome::Planned, "no check holds this plan, and nothing was changed".to_owned()),
            (_, Phase::Succeeded) => (Outcome::Succeeded, status.message),
            (State::Observed, _) if is_done_in_part => (Outcome::Succeeded, status.message),
            // A diagnosis asks less of a target than a repair's own proof does.
            (_, Phase::Resolved) if has_failed => (
                Outcome::Failed,
                "the repair did not see the target recover, although it no longer looks stuck".to_owned(),
            ),
            (_, Phase::Resolved) if Reason::Recovered.is_given_by(&status) => (Outcome::Healthy, status.message),
            (_, Phase::Resolved) | (State::Failed | State::UndoBlocked, _) => (Outcome::Failed, status.message),
            (State::Closed, _) => {
                (Outcome::Held, "the target or its namespace is annotated unsnag.dev/ignore".to_owned())
            }
            (State::Waiting(HoldReason::AwaitingApproval), _) => {
                (Outcome::Held, "the target has changed since the plan was shown; run the command again".to_owned())
            }
            (State::Waiting(_) | State::Observed, _) => {
                let held_by =
                    status.causes.first().filter(|cause| Hold::from((*cause).clone()).message == status.message);
                (Outcome::Held, held_by.map_or(status.message, |cause| cause.message.clone()))
            }
        };
        let RecordStatus { reason, mut causes, plan, unchecked, .. } = status;
        // Whoever reads this has just run `unsnag fix`, and has no record.
        causes.iter_mut().for_each(|cause| cause.drop_advice(&[Effect::Repairs, Effect::RecordStep]));
        Self {
            reason,
            problem: Some(key.problem),
            runbook: key.runbook.clone(),
            causes,
            plan,
            unchecked,
            ..Self::bare(outcome, target, message)
        }
    }

    pub fn saying(self, outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, reason: String::new(), message: message.into(), ..self }
    }

    pub fn exit_code(&self) -> ExitCode {
        match self.outcome {
            Outcome::Healthy | Outcome::Planned | Outcome::Succeeded => ExitCode::SUCCESS,
            Outcome::Held | Outcome::Failed | Outcome::Interrupted => ExitCode::FAILURE,
        }
    }
}
