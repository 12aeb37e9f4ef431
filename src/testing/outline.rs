//! A few words for what a repair did and where it stands, so that a table's row can hold them.

use super::{
    Harness,
    daemon_set::{PROBE_LABEL, RESTORED_LABEL, node_of},
    diagnosis::reasons,
    network::{Logged, Request},
};
use crate::{
    api::{Cause, Outcome, Phase},
    cluster::{Verb, Write},
    engine::{Damage, Failure, Hold, Next, Reason},
};

impl Harness {
    /// Where the record rests: what goes on while it runs, its hold, its failure, `done`, or else its reason.
    pub(super) fn rest(&self) -> String {
        let Some(status) = self.store.status() else { return "no record".to_owned() };
        // A record lists what stands in the way together with what called for the repair. Only the former is news.
        let news = |known: &[Cause]| -> Vec<Cause> {
            let is_known = |cause: &Cause| known.iter().chain(&*self.first_causes).any(|it| it.reason == cause.reason);
            status.causes.iter().filter(|it| status.message.contains(&it.message) || !is_known(it)).cloned().collect()
        };
        let is_readable = self.world.failures.is_empty();
        match status.phase {
            Phase::Running if is_readable => self.step(),
            Phase::Running => "running".to_owned(),
            Phase::Waiting => {
                with_causes(&status.reason, &news(&if is_readable { self.world.causes() } else { Vec::new() }))
            }
            Phase::Failed => {
                let is_undone = status.attempts.last().is_some_and(|it| it.outcome == Some(Outcome::Undone));
                failed(is_undone, &status.reason, &news(&[]))
            }
            Phase::Succeeded => "done".to_owned(),
            Phase::Observed if Reason::Superseded.is_given_by(status) => "superseded".to_owned(),
            Phase::Observed | Phase::Resolved | Phase::Dropped => status.reason.clone(),
        }
    }
}

/// The writes. A run that was superseded is named too, since the record may go straight on to something else.
pub fn events(log: &[Logged]) -> Vec<String> {
    let (mut words, mut is_superseded) = (Vec::new(), false);
    for logged in log {
        words.extend(write(logged));
        if let Request::SaveRecord(status) = &logged.request {
            let ending = status.run.as_ref().and_then(|run| run.ending.as_ref());
            if is_superseded && ending.is_none() {
                words.push("superseded".to_owned());
            }
            is_superseded = ending.is_some_and(|ending| ending.reason.parse() == Ok(Reason::Superseded));
        }
    }
    words
}

pub fn write(logged: &Logged) -> Option<String> {
    match &logged.request {
        Request::Send(Write { verb: Verb::DryRun(_), .. }, _) => None,
        // These go with every node, and have tests of their own.
        Request::Send(write, _)
            if write.name.starts_with(super::daemon_set::NETWORK_PROBE) || write.name == "unsnag-repair-nodes" =>
        {
            None
        }
        Request::Send(write, _) if logged.took_effect => Some(name(write)),
        Request::Send(write, _) => Some(format!("cannot {}", name(write))),
        _ => None,
    }
}

fn name(write: &Write) -> String {
    match &write.verb {
        Verb::Create(pod) if write.kind.name == "Pod" => {
            let labels = &pod["metadata"]["labels"];
            let what = match (labels[RESTORED_LABEL].is_string(), labels[PROBE_LABEL].is_string()) {
                (false, _) => "probe",
                (true, false) => "restore",
                (true, true) => "stand by on",
            };
            format!("{what} {}", node_of(pod))
        }
        Verb::Patch(patch) if !patch["metadata"]["managedFields"].is_null() => format!("disown {}", write.kind.name),
        Verb::Evict { .. } => format!("evict {}", write.name),
        verb => format!("{} {}", <&str>::from(verb), write.kind.name),
    }
}

pub fn next(next: &Next) -> String {
    match next {
        Next::Check(write) | Next::Change(write) | Next::Cleanup(write) => format!("would {}", name(write)),
        Next::Restore(writes) => format!("would {}", writes.iter().map(name).collect::<Vec<_>>().join(" and ")),
        Next::Confirm => "confirm".to_owned(),
        Next::Relist => "relist".to_owned(),
        Next::DoneInPart(_) => "done in part".to_owned(),
        Next::Wait(wait) => format!("{:?}", wait.activity).to_lowercase(),
        Next::Hold(held) => hold(held),
        Next::Done(_) => "done".to_owned(),
        Next::Failed(failed) => failure(failed),
        Next::Superseded(_) => "superseded".to_owned(),
    }
}

pub fn hold(hold: &Hold) -> String {
    with_causes(&hold.reason.to_string(), &hold.causes)
}

pub fn failure(failure: &Failure) -> String {
    failed(failure.damage == Damage::None, failure.reason, &failure.causes)
}

fn failed(is_undone: bool, reason: &str, causes: &[Cause]) -> String {
    with_causes(&format!("{} {reason}", if is_undone { "undone" } else { "failed" }), causes)
}

fn with_causes(words: &str, causes: &[Cause]) -> String {
    let mut causes = causes.to_vec();
    causes.dedup_by_key(|cause| cause.reason.clone());
    format!("{words} {}", reasons(&causes)).trim().to_owned()
}
