//! A record with no repair in hand: diagnose, choose a plan, and start it if the gate allows.

use super::{Move, Poll, Situation, close, set_causes, set_phase};
use crate::{
    api::{
        Action, Attempt, HoldReason, Journal, Mode, Outcome, Phase, Plan, PlanStep, RecordStatus, RunState, StepState,
    },
    gate::Governor,
    runbooks::{Hold, Proposal, Undo, Verdict},
};

/// `None` once a run has begun.
pub fn assess(situation: &Situation, status: &mut RecordStatus) -> Option<Move> {
    let Situation { case, now, .. } = *situation;
    if let Undo::Write(write) = case.undo(situation.install, &mut Journal::default()) {
        return Some(Move::Ungated(write));
    }
    let idle = Some(situation.rest(Poll::Idle, None));
    let governor = situation.governor.filter(|governor| !governor.ignored);
    let (diagnosis, governor) = match (case.diagnose(now), governor) {
        (Verdict::Healthy, _) => {
            return Some(close(status, Phase::Resolved, "Recovered", "the target is healthy", now));
        }
        (_, None) => return Some(close(status, Phase::Dropped, "Ungoverned", "no policy governs it any more", now)),
        (Verdict::Undecided, _) => {
            // How an attempt ended is worth more than this.
            if status.attempts.is_empty() {
                status.message =
                    "the target has changed, and is neither stuck nor well yet; the causes are as last seen".to_owned();
            }
            return idle;
        }
        (Verdict::Stuck(diagnosis), Some(governor)) => (diagnosis, governor),
    };

    let subject = case.subject();
    let failures = standing_failures(status, situation.record.spec.retry, &subject);
    let choice = choose(situation, governor, &subject, &failures);
    let (action, proposal) = match choice {
        Ok(choice) if failures.iter().all(|attempt| attempt.outcome == Some(Outcome::Undone)) => choice,
        Err(why) if failures.is_empty() && (status.phase != Phase::Failed || is_retried(situation, status)) => {
            status.plan = None;
            set_causes(status, Vec::new(), diagnosis.causes);
            set_phase(status, Phase::Observed, "NoAction", &why);
            return idle;
        }
        _ if status.phase == Phase::Failed => return idle,
        _ => {
            let message = format!("this repair has failed before; `unsnag retry {}` tries again", situation.name());
            set_phase(status, Phase::Failed, "FailedBefore", &message);
            return idle;
        }
    };

    let digest = situation.digest(governor, status.attempt_number(), action, &subject);
    let pending = |description| PlanStep { description, state: StepState::Pending, done: None, total: None };
    let steps = proposal.steps.into_iter().map(pending).collect();
    status.plan = Some(Plan { action, digest: digest.clone(), reversible: proposal.reversible, steps });
    let obstacles = proposal.hold.iter().flat_map(|hold| hold.causes.clone()).collect();
    set_causes(status, obstacles, diagnosis.causes);

    if governor.spec.mode == Mode::Observe {
        let message = format!("policy {} only observes; under Approve or Enforce the plan is {action}", governor.name);
        set_phase(status, Phase::Observed, "ObserveMode", &message);
        return idle;
    }
    // Nobody is asked to approve what could not run anyway.
    let hold = governor
        .switched_off()
        .or_else(|| (situation.lacks)(action).map(|lack| Hold::new(HoldReason::MissingPermission, lack)))
        .or(proposal.hold)
        .or_else(|| situation.unapproved(governor, &digest))
        .or_else(|| governor.outside_window(now))
        .or_else(|| situation.load.refuses_start(&governor.spec.limits));
    if let Some(hold) = hold {
        set_phase(status, Phase::Waiting, hold.reason, &hold.message);
        return idle;
    }
    status.run = Some(RunState { subject, progress_at: now, ending: None, refusal: None, journal: Journal::default() });
    set_phase(status, Phase::Running, action, &format!("{action} has started"));
    None
}

fn is_retried(situation: &Situation, status: &RecordStatus) -> bool {
    situation.record.spec.retry == status.attempts.last().map(|attempt| attempt.number)
}

/// Failed attempts on this very subject that nobody has asked to go past.
fn standing_failures(status: &RecordStatus, retry: Option<u32>, subject: &str) -> Vec<Attempt> {
    // A number that no attempt has yet must not wave future failures through.
    let passed = retry.filter(|retry| status.attempts.last().is_some_and(|last| *retry <= last.number)).unwrap_or(0);
    let failed = |attempt: &&Attempt| matches!(attempt.outcome, Some(Outcome::Failed | Outcome::Undone));
    status.attempts.iter().filter(failed).filter(|it| it.number > passed && it.subject == subject).cloned().collect()
}

/// The first action that fits and has not been tried, or else why there is none.
fn choose(
    situation: &Situation,
    governor: &Governor,
    subject: &str,
    failures: &[Attempt],
) -> Result<(Action, Proposal), String> {
    let mut misfits = Vec::new();
    for &action in governor.rule.actions.iter().filter(|action| failures.iter().all(|it| it.action != **action)) {
        match situation.case.plan(&situation.order(governor, action, subject)) {
            Ok(proposal) => return Ok((action, proposal)),
            Err(why) => misfits.push(format!("{action} does not fit: {why}")),
        }
    }
    Err(if misfits.is_empty() {
        "the rule names no action, so follow the advice".to_owned()
    } else {
        misfits.join("; ")
    })
}
