//! What a failed write or a failed undo means for the record. Pure.

use jiff::{SignedDuration, Timestamp};

use super::{
    Error, Hold, State, after,
    decide::PlannedWrite,
    seconds,
    state::{Reason, set_phase, set_waiting},
};
use crate::{
    api::{HoldReason, Phase, RecordStatus, Refusal},
    cluster::{ApiError, Location, Verb, Write},
    text::clip,
};

const RETRY_AFTER_REFUSAL: SignedDuration = seconds(20);
/// How long passing errors may last before the record says so, and the repair gives up its place.
pub const PATIENCE: SignedDuration = seconds(30);

pub struct Settlement {
    /// `None` if the write may have happened, so that the step must stay in the record.
    pub status: Option<RecordStatus>,
    pub follow_up: FollowUp,
}

#[derive(Debug, PartialEq)]
pub enum FollowUp {
    DecideAgain,
    BackOff,
}

/// For a gated write. `saved` is the status that went before it.
pub fn step(
    planned: PlannedWrite,
    saved: &RecordStatus,
    error: &ApiError,
    how_to_grant: &str,
    failing_for: SignedDuration,
    now: Timestamp,
) -> Settlement {
    let may_have_happened = matches!(error, ApiError::Unavailable(_) | ApiError::UnknownPath);
    let lasting = (failing_for >= 4 * PATIENCE && !error.is_conflict())
        .then(|| Hold::new(HoldReason::Unsafe, format!("the request to {} keeps failing: {error}", planned.write)));
    // A write that fixes has no run in which to note when it is tried again.
    match refusal(&planned.write, error, how_to_grant).or(lasting).filter(|_| saved.run.is_some()) {
        Some(hold) => {
            let mut status = if may_have_happened { saved.clone() } else { planned.status_if_unsent };
            retry_later(&mut status, hold, now);
            Settlement { status: Some(status), follow_up: FollowUp::DecideAgain }
        }
        None => Settlement {
            status: (!may_have_happened).then_some(planned.status_if_unsent),
            follow_up: if error.is_conflict() { FollowUp::DecideAgain } else { FollowUp::BackOff },
        },
    }
}

/// The hold that an error calls for, if trying again at once cannot help.
fn refusal(write: &Write, error: &ApiError, how_to_grant: &str) -> Option<Hold> {
    let refused = |why| Some(Hold::new(HoldReason::Unsafe, format!("the request to {write} was refused: {why}")));
    let forbidden = |message| Some(Hold::new(HoldReason::MissingPermission, message));
    match error {
        ApiError::Forbidden(why) => match write.location {
            Location::Target => forbidden(format!("{why}: {how_to_grant}")),
            Location::Workload => forbidden(format!("in the workload cluster, {why}")),
        },
        ApiError::Unauthenticated(_) => forbidden(format!("{error}; renew the credentials in use")),
        ApiError::Refused(why) => refused(why),
        ApiError::Throttled(why) if matches!(write.verb, Verb::Evict { .. }) && why.contains("disruption budget") => {
            refused(why)
        }
        ApiError::NotFound(_)
        | ApiError::UnknownPath
        | ApiError::NotServed(_)
        | ApiError::Conflict(_)
        | ApiError::Throttled(_)
        | ApiError::Unavailable(_) => None,
    }
}

fn retry_later(status: &mut RecordStatus, Hold { reason, message, .. }: Hold, now: Timestamp) {
    if let Some(run) = &mut status.run {
        run.refusal = Some(Refusal { reason, message, retry_at: after(now, RETRY_AFTER_REFUSAL) });
    }
}

/// A record becomes Waiting only after its undo, so an undo that then cannot read has missed nothing.
pub fn is_known_undone(status: &RecordStatus) -> bool {
    matches!(State::of(status), State::Waiting(_))
        && status.run.as_ref().is_some_and(|run| run.ending.is_none() || status.open_attempt().is_none())
}

/// For an undo, or a cleanup within a repair, that could not read or write. It is tried again whatever this says.
pub fn undo(mut status: RecordStatus, error: &Error, failing_for: SignedDuration, now: Timestamp) -> RecordStatus {
    let is_refused =
        matches!(error, Error::Write(_, ApiError::Refused(_) | ApiError::Forbidden(_) | ApiError::Unauthenticated(_)));
    let ending = status.run.as_ref().and_then(|run| run.ending.clone());
    let has_failed = ending.as_ref().is_some_and(|it| it.outcome.is_failure());
    let state = State::of(&status);
    let waits = clip(&format!("the undo waits: {error}"), 700);

    // A new time for each refusal would mean a write of the record for each.
    if is_refused && status.run.as_ref().is_some_and(|run| run.refusal.as_ref().is_none_or(|it| it.retry_at <= now)) {
        retry_later(&mut status, Hold::new(HoldReason::Unsafe, error.to_string()), now);
    }
    if !(is_refused || has_failed || state == State::UndoBlocked || failing_for >= PATIENCE) {
        status.message = waits;
    } else if status.open_attempt().is_none() {
        // At most a probe or a claim is left, which harms nothing.
        set_waiting(&mut status, &Hold::new(HoldReason::Unsafe, waits));
    } else {
        let message =
            format!("{}; {waits}", ending.map_or("the repair has stopped".to_owned(), |it| clip(&it.message, 300)));
        set_phase(&mut status, Phase::Failed, Reason::UndoBlocked, &message);
    }
    status
}
