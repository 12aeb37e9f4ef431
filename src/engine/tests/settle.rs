//! What each way of failing leaves in the record.

use crate::{
    api::RecordStatus,
    cluster::{
        ApiError::{self, *},
        Lease, Location, ReadError, Resource, Verb, Write,
    },
    engine::{
        Error,
        decide::{PlannedWrite, Role},
        seconds,
        settle::{
            self,
            FollowUp::{BackOff, DecideAgain},
        },
    },
    testing::{time, yaml},
};

const ATTEMPT: &str =
    "attempts: [{number: 1, action: ReplacePods, policy: p, subject: s, startedAt: '2026-01-05T09:00:00Z'}]";

fn status(fields: &str, run: &str) -> RecordStatus {
    yaml(&format!("{{run: {{subject: s, progressAt: '2026-01-05T09:00:00Z', {run}}}, {fields}}}"))
}

fn eviction() -> Write {
    Write::new(Lease::KIND, "ns", "a", Verb::Evict { uid: "a".to_owned() })
}

fn deletion() -> Write {
    Write { verb: Verb::Delete { uid: "a".to_owned(), resource_version: None }, ..eviction() }
}

fn no() -> String {
    "no".to_owned()
}

#[test]
#[rustfmt::skip]
fn a_step_leaves_the_record_only_if_it_surely_did_not_happen() {
    let budget = || Throttled("it would violate the pod's disruption budget".to_owned());
    let refused = "Unsafe: the request to delete Lease ns/a was refused: no";
    let lasting = "Unsafe: the request to delete Lease ns/a keeps failing: no";
    for (write, error, failing_for, has_step, hold, follow_up) in [
        (deletion(), Conflict(no()), 0, false, "", DecideAgain),
        (deletion(), Conflict(no()), 999, false, "", DecideAgain),
        (deletion(), NotFound(no()), 0, false, "", DecideAgain),
        (deletion(), NotServed(no()), 0, false, "", BackOff),
        (deletion(), Throttled(no()), 119, false, "", BackOff),
        (deletion(), Throttled(no()), 120, false, lasting, DecideAgain),
        (deletion(), Unavailable(no()), 119, true, "", BackOff),
        (deletion(), Unavailable(no()), 120, true, lasting, DecideAgain),
        (deletion(), UnknownPath, 0, true, "", BackOff),
        (deletion(), Refused(no()), 0, false, refused, DecideAgain),
        (deletion(), Forbidden(no()), 0, false, "MissingPermission: no: grant it", DecideAgain),
        (deletion().at(Location::Workload), Forbidden(no()), 0, false, "MissingPermission: in the workload cluster, no", DecideAgain),
        (deletion(), budget(), 0, false, "", BackOff),
        (eviction(), Throttled(no()), 0, false, "", BackOff),
        (eviction(), budget(), 0, false, "Unsafe: the request to evict Lease ns/a was refused: it would violate the pod's disruption budget", DecideAgain),
    ] {
        let (saved, row) = (status(ATTEMPT, ""), format!("{error:?} for {failing_for}s"));
        let planned = PlannedWrite { write, rest: Vec::new(), role: Role::Gated, status_if_unsent: status("", "") };
        let settled = settle::step(planned, &saved, &error, "grant it", seconds(failing_for), time("10:00:00"));
        let status = settled.status.unwrap_or(saved);
        let refusal = status.run.as_ref().unwrap().refusal.as_ref();
        let shown = refusal.map(|it| format!("{}: {}", it.reason, it.message)).unwrap_or_default();
        assert_eq!((status.open_attempt().is_some(), shown.as_str(), settled.follow_up), (has_step, hold, follow_up), "{row}");
        assert!(refusal.is_none_or(|it| it.retry_at == time("10:00:20")), "{row}");
    }
}

#[test]
#[rustfmt::skip]
fn an_undo_that_is_refused_or_keeps_failing_fails_the_record() {
    let unread = || Error::Read(ReadError::Unavailable(no()));
    let unsent = |error: fn(String) -> ApiError| Error::Write("patch".to_owned(), error(no()));
    let begun = |phase: &str| status(&format!("phase: {phase}, {ATTEMPT}"), "");
    let ending = |outcome| status(&format!("phase: Running, {ATTEMPT}"), &format!("ending: {{outcome: {outcome}, reason: R, message: over}}"));
    let blocked = "Failed UndoBlocked: the repair has stopped; the undo waits: cannot";
    for (before, error, failing_for, expected) in [
        (begun("Running"), unread(), 29, "Running : the undo waits: cannot read: no".to_owned()),
        (begun("Running"), unread(), 30, format!("{blocked} read: no")),
        (begun("Running"), unsent(Throttled), 29, "Running : the undo waits: cannot patch: no".to_owned()),
        (begun("Running"), unsent(Unavailable), 30, format!("{blocked} patch: no")),
        (begun("Running"), unsent(Refused), 0, format!("{blocked} patch: no")),
        (begun("Running"), unsent(Forbidden), 0, format!("{blocked} patch: no")),
        (begun("Failed, reason: UndoBlocked"), unread(), 0, format!("{blocked} read: no")),
        (begun("Waiting, reason: Suspended"), unsent(Refused), 0, format!("{blocked} patch: no")),
        (ending("Succeeded"), unread(), 0, "Running : the undo waits: cannot read: no".to_owned()),
        (ending("Failed"), unread(), 0, "Failed UndoBlocked: over; the undo waits: cannot read: no".to_owned()),
        (ending("Undone"), unread(), 0, "Failed UndoBlocked: over; the undo waits: cannot read: no".to_owned()),
        // Before the first change, only a probe or a claim can be left.
        (status("phase: Running", ""), unsent(Refused), 0, "Waiting Unsafe: the undo waits: cannot patch: no".to_owned()),
    ] {
        let after = settle::undo(before.clone(), &error, seconds(failing_for), time("10:00:00"));
        assert_eq!(format!("{} {}: {}", after.phase, after.reason, after.message), expected);
        assert!(after.run.is_some() && after.attempts == before.attempts, "the undo is still owed: {expected}");
    }
}
