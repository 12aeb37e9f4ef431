//! A record with no repair in hand: diagnose, choose a plan, and start it if the gate allows.

use super::{
    aftermath,
    situation::{Facts, Situation, Turn, plan_digest},
};
use crate::{
    api::{
        Action, Attempt, HoldReason, Journal, Mode, Outcome, Phase, Plan, PlanStep, RecordStatus, Rollout, RunState,
        StepState, Waiver, WouldHold,
    },
    cluster::ReadError,
    engine::{
        Comparison, Diagnosis, Error, Hold, Inputs, Poll, Proposal, Repair, State, Verdict,
        gate::EffectivePolicy,
        state::{Reason, close, set_causes, set_phase, set_waiting, with_last_known},
        subject,
    },
    text::{clip, one_line},
};

pub fn assess(situation: &Situation, status: &mut RecordStatus) -> Turn {
    let idle = || situation.requeue(Poll::Idle, None);
    let close_as = |status: &mut RecordStatus, phase, reason: Reason, message| {
        close(status, phase, reason, message, situation.now);
        situation.after_closing()
    };
    let case = match situation.facts {
        Facts::Found(case) => case,
        Facts::TargetGone => {
            return close_as(status, Phase::Resolved, Reason::TargetGone, "the target no longer exists");
        }
        Facts::Ungoverned => return close_as(status, Phase::Dropped, Reason::Ungoverned, UNGOVERNED),
        Facts::Unread { error, .. } => {
            show_missing_right(situation, status, error);
            return idle();
        }
    };
    if let Some(why) = situation.stuck_leftover {
        set_phase(status, Phase::Failed, Reason::UndoBlocked, &format!("an earlier change is not undone: {why}"));
        return idle();
    }
    if State::of(status) == State::UndoBlocked {
        set_phase(status, Phase::Observed, Reason::Stopped, "the earlier change is undone");
    }

    let policy = situation.policy.filter(|policy| !policy.ignored);
    if let Some(turn) = policy.and_then(|policy| aftermath::recover(situation, status, case, policy)) {
        return turn;
    }
    match (case.diagnose(situation.now), policy) {
        (Verdict::Healthy, _)
            if !situation.has_essential_gap && (status.attempts.is_empty() || !case.details().is_unverified) =>
        {
            close_as(status, Phase::Resolved, Reason::Recovered, "the target is healthy")
        }
        // The policy that cannot be read may be this record's own.
        (_, None) if !situation.policies.unreadable.is_empty() => idle(),
        (_, None) => close_as(status, Phase::Dropped, Reason::Ungoverned, UNGOVERNED),
        (Verdict::Stuck(diagnosis), Some(policy)) => aftermath::keep_aborted(situation, status)
            .unwrap_or_else(|| plan_and_start(situation, status, case, policy, diagnosis)),
        (Verdict::Healthy | Verdict::Undecided, Some(_)) => {
            if let Some(turn) = aftermath::keep_aborted(situation, status) {
                return turn;
            }
            // How an attempt ended is worth more than this.
            if status.attempts.is_empty() {
                status.message =
                    "the target has changed and is not healthy yet, so unsnag waits; the causes shown are the earlier ones".to_owned();
            }
            idle()
        }
    }
}

const UNGOVERNED: &str = "no policy governs it any more";

/// A failed read changes nothing in a record, except that a right which was taken away is named.
pub fn show_missing_right(situation: &Situation, status: &mut RecordStatus, error: &Error) {
    if let (Error::Read(ReadError::Forbidden(why)), State::Observed | State::Waiting(_)) = (error, State::of(status)) {
        let message = format!("{why}: {}", (situation.how_to_grant)(None));
        set_waiting(status, &Hold::new(HoldReason::MissingPermission, message));
    }
}

fn plan_and_start(
    situation: &Situation,
    status: &mut RecordStatus,
    case: &dyn Repair,
    policy: &EffectivePolicy,
    diagnosis: Diagnosis,
) -> Turn {
    let idle = situation.requeue(Poll::Idle, None);
    let subject = case.subject();
    status.would_hold.clear();
    let failures = standing_failures(status, situation.record.retried(status), case);
    let has_failed = State::of(status) == State::Failed;
    let (action, proposal) = match choose(situation, case, policy, &subject, &failures) {
        Ok(choice) if failures.iter().all(|attempt| attempt.outcome == Some(Outcome::Undone)) => choice,
        Err(why) if failures.is_empty() && (!has_failed || is_retried(situation, status)) => {
            status.plan = None;
            set_causes(status, Vec::new(), with_last_known(status, diagnosis.causes));
            let is_done = |action: &Action| {
                case.pods().is_some_and(|pods| pods.is_done_in_part(&situation.context(policy, *action, &subject)))
            };
            let reason = if policy.rule.actions.iter().any(is_done) { Reason::DoneInPart } else { Reason::NoAction };
            set_phase(status, Phase::Observed, reason, &why);
            return idle;
        }
        _ if has_failed => return idle,
        _ => {
            let message =
                format!("this repair has failed before; `unsnag retry {}` tries again", situation.record.name);
            set_phase(status, Phase::Failed, Reason::FailedBefore, &message);
            return idle;
        }
    };

    let digest = plan_digest(situation.record, policy, status.attempt_number(), action, &subject);
    let pending = |description| PlanStep { description, state: StepState::Pending, done: None, total: None };
    let steps = proposal.steps.into_iter().map(pending).collect();
    status.plan = Some(Plan {
        action,
        digest: digest.clone(),
        reversible: proposal.reversible,
        steps,
        changes: proposal.changes,
    });
    let obstacles = proposal.hold.iter().flat_map(|hold| hold.causes.clone()).collect();
    set_causes(status, obstacles, diagnosis.causes);

    let holds = holds(situation, case, policy, action, proposal.hold, &digest);
    if policy.spec.mode == Mode::Observe {
        status.would_start_at = status.would_start_at.or(holds.is_empty().then_some(situation.now));
        rehearse(status, policy, action, holds);
        return idle;
    }
    if let Some(hold) = holds.into_iter().next() {
        set_waiting(status, &hold);
        return idle;
    }
    let progress_at = situation.now;
    status.run = Some(RunState {
        subject,
        progress_at,
        ending: None,
        refusal: None,
        is_restoring: false,
        journal: Journal::default(),
    });
    set_phase(status, Phase::Running, action, &format!("{action} has started"));
    Turn::Again
}

/// Says what Enforce would do.
fn rehearse(status: &mut RecordStatus, policy: &EffectivePolicy, action: Action, holds: Vec<Hold>) {
    let outlook = match holds.first() {
        Some(Hold { reason, message, .. }) => format!("would wait ({reason}): {message}"),
        None => "would start".to_owned(),
    };
    let message = format!("policy {} only observes; under Enforce, {action} {outlook}", policy.name);
    set_phase(status, Phase::Observed, Reason::ObserveMode, &message);
    let note = |hold: Hold| WouldHold { reason: hold.reason.to_string(), message: clip(&one_line(&hold.message), 400) };
    status.would_hold = holds.into_iter().map(note).collect();
}

/// The checks that no read can make.
pub fn unrehearsed(action: Action, rollout: &Rollout) -> Vec<String> {
    let probe = action.replaces_pods() && !rollout.waives(Waiver::Probe);
    let admission = if action.replaces_pods() { "a dry run of the new pod" } else { "the repair's own write" };
    let lines = [Some(("Admission", admission)), probe.then_some(("Probe", "a probe pod on each node"))];
    lines
        .into_iter()
        .flatten()
        .map(|(check, write)| format!("{check}: this check needs {write}, and was not made"))
        .collect()
}

/// The approval comes late, so that nobody is asked to approve what could not run anyway.
fn holds(
    situation: &Situation,
    case: &dyn Repair,
    policy: &EffectivePolicy,
    action: Action,
    of_runbook: Option<Hold>,
    digest: &str,
) -> Vec<Hold> {
    let (record, limits) = (situation.record, &policy.spec.limits);
    let is_with_other_install = situation.load.rival.as_ref().is_some_and(|rival| rival.install.is_some());
    let holds = [
        situation.policies.hold(),
        policy.stopped(),
        situation.policies.hold_of_operator(),
        situation.claimed.clone(),
        situation.load.refuses_resume(limits).filter(|_| is_with_other_install),
        (situation.missing_right)(action).map(|lack| Hold::new(HoldReason::MissingPermission, lack)),
        of_runbook.map(|hold| situation.with_remedy(hold, action)),
        situation.awaits_ring(|| case.change(&Journal::default()), digest, false),
        policy.unapproved(&record.name, record.approval.as_ref(), digest, case.is_disruptive()),
        policy.outside_window(situation.now),
        situation.load.refuses_start(limits),
    ];
    holds.into_iter().flatten().collect()
}

fn is_retried(situation: &Situation, status: &RecordStatus) -> bool {
    situation.record.retry == status.attempts.last().map(|attempt| attempt.number)
}

/// Failed attempts that nobody has asked to go past, and whose inputs are not known to have changed.
fn standing_failures(status: &RecordStatus, passed: u32, case: &dyn Repair) -> Vec<Attempt> {
    let stands = |attempt: &&Attempt| {
        attempt.outcome.is_some_and(Outcome::is_failure)
            && attempt.number > passed
            && match subject::compare(attempt.subject == case.subject(), &attempt.inputs, case.inputs()) {
                Comparison::Same => true,
                Comparison::Changed => false,
                // An attempt that was stored without inputs stands only if its record has not moved on since.
                Comparison::Unknown if attempt.inputs.is_empty() && case.inputs() != Inputs::Named(Vec::new()) => {
                    State::of(status) == State::Failed && status.attempts.last() == Some(attempt)
                }
                Comparison::Unknown => true,
            }
    };
    status.attempts.iter().filter(stands).cloned().collect()
}

/// The first action that fits and has not been tried, or else why there is none.
fn choose(
    situation: &Situation,
    case: &dyn Repair,
    policy: &EffectivePolicy,
    subject: &str,
    failures: &[Attempt],
) -> Result<(Action, Proposal), String> {
    let mut misfits = Vec::new();
    for &action in policy.rule.actions.iter().filter(|action| failures.iter().all(|it| it.action != **action)) {
        match case.plan(&situation.context(policy, action, subject)) {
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
