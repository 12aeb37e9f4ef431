//! Runs the engine until one repair has come to rest and nothing of it is left.

use std::{cell::RefCell, future::pending, time::Duration};

use futures::future::select_all;
use jiff::Timestamp;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::{Instant, sleep},
};

use super::{
    claim::Loss,
    outcome::{Outcome, Summary},
    screen::Screen,
    store::LocalStore,
};
use crate::{
    api,
    api::{Phase, RecordStatus, StepState},
    cli::outcome::Error,
    engine,
    engine::{Engine, Memory, PolicySource, State},
};

/// How long an undo is tried before it is left to the next unsnag.
const UNDO_PATIENCE: Duration = Duration::from_secs(60);
/// Most targets are not watched, so even a wait that an operator would sleep through is polled.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
const LEFT_BEHIND: &str = "run the same command again to finish or undo it";

/// Once these are caught, they stay caught for the rest of the process.
#[derive(Default)]
pub struct Signals(Vec<Signal>);

impl Signals {
    pub fn catch() -> std::io::Result<Self> {
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        kinds.into_iter().map(signal).collect::<Result<_, _>>().map(Self)
    }

    async fn next(&mut self) {
        if self.0.is_empty() {
            return pending().await;
        }
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

/// Ctrl-C stops and undoes the repair, and a second one leaves at once.
pub async fn to_the_end(
    engine: &Engine<'_>,
    store: &LocalStore<'_>,
    screen: &Screen,
    mut signals: Signals,
) -> Result<Summary, Error> {
    let target = store.record.borrow().target.clone();
    let summary = |status| Summary::of(&target, engine.key, status);
    let interrupted = RefCell::new(None);
    let interrupts = async {
        signals.next().await;
        if store.status().run.is_some_and(|run| run.is_restoring) {
            screen.say("The old pod is being put back. Interrupt again to stop that.");
            signals.next().await;
        }
        interrupted.replace(Some(store.status()));
        screen.say("Stopping, and undoing the temporary changes ...");
        store.withdraw_policy();
        signals.next().await;
    };
    let lost = async {
        let Some(claim) = store.claim else { return pending().await };
        if let Loss::Deleted = claim.keep().await {
            interrupted.borrow_mut().get_or_insert_with(|| store.status());
            screen.say("This run's Lease was deleted. Undoing the temporary changes ...");
            store.withdraw_policy();
            pending().await
        }
    };
    let at_rest = tokio::select! {
        at_rest = repair_and_undo(engine, store, screen) => at_rest?,
        () = interrupts => return Err(Error::Usage(format!("left before the undo was done; {LEFT_BEHIND}"))),
        () = lost => return Ok(summary(store.status()).saying(Outcome::Held, "another unsnag has taken the repair over")),
    };
    let last = store.status();
    if last.run.is_some() {
        return Ok(summary(at_rest).saying(Outcome::Failed, format!("{}; {LEFT_BEHIND}", last.message)));
    }
    if let Some(claim) = store.claim {
        claim.release().await?;
    }
    let has_failed =
        at_rest.phase == Phase::Failed || at_rest.attempts.iter().any(|it| it.outcome == Some(api::Outcome::Failed));
    Ok(match interrupted.take() {
        Some(before) if at_rest.phase != Phase::Succeeded && !has_failed => {
            let message = interruption(&before);
            summary(before).saying(Outcome::Interrupted, message)
        }
        Some(before) if has_failed => {
            let ending = before.run.as_ref().and_then(|run| run.ending.as_ref());
            let message = ending.map_or(before.message.clone(), |ending| ending.message.clone());
            summary(before).saying(Outcome::Failed, message)
        }
        _ => summary(at_rest),
    })
}

/// Returns the status in which the repair first came to rest.
async fn repair_and_undo(engine: &Engine<'_>, store: &LocalStore<'_>, screen: &Screen) -> Result<RecordStatus, Error> {
    let mut memory = Memory::default();
    let mut changes = store.policies();
    let mut quiet_since = Instant::now();
    let (mut undoing_since, mut failing_since) = (None, None);
    loop {
        let report = engine.pass(&mut memory).await;
        let status = store.status();
        if report.changed {
            quiet_since = Instant::now();
        }
        match &report.error {
            None => failing_since = None,
            Some(error) if failing_since.is_none() => {
                screen.say(&format!("Trying again: {error}"));
                failing_since = Some(Instant::now());
            }
            Some(_) => {}
        }
        let is_undoing = store.policies.borrow().readable.is_empty() || State::of(&status) == State::UndoBlocked;
        let has_given_up = is_undoing && undoing_since.get_or_insert_with(Instant::now).elapsed() >= UNDO_PATIENCE;
        match (State::of(&status), report.error) {
            _ if has_given_up => return Ok(status),
            // The record cannot even say that it has failed.
            (_, Some(error @ engine::Error::Record(_)))
                if failing_since.is_some_and(|it| it.elapsed() >= UNDO_PATIENCE) =>
            {
                return Err(Error::Usage(format!("{error}; {LEFT_BEHIND}")));
            }
            (State::Running | State::UndoBlocked, _) => {}
            // It has not begun, and would not be told of the error.
            (State::Observed, Some(error)) if status.attempts.is_empty() => {
                release_quietly(store).await;
                return Err(error.into());
            }
            (State::Waiting(_), _) if status.run.is_some() && !is_undoing => {
                store.withdraw_policy();
                Box::pin(repair_and_undo(engine, store, screen)).await?;
                return Ok(status);
            }
            _ if status.run.is_none() => return Ok(status),
            _ => {}
        }
        let delay = report.requeue.delay(quiet_since.elapsed(), 0, Timestamp::now()).unwrap_or(LONGEST_SLEEP);
        tokio::select! {
            () = sleep(delay.min(LONGEST_SLEEP)) => {}
            Ok(()) = changes.changed() => {}
            () = memory.evidence_changed(), if failing_since.is_none() => sleep(Duration::from_millis(50)).await,
        }
    }
}

/// The error that ends the run matters more than this one, and the Lease expires.
async fn release_quietly(store: &LocalStore<'_>) {
    if let Some(claim) = store.claim {
        let _ = claim.release().await;
    }
}

fn interruption(before: &RecordStatus) -> String {
    if before.open_attempt().is_none() {
        return "nothing was changed".to_owned();
    }
    let running = before.plan.iter().flat_map(|plan| &plan.steps).find(|step| step.state == StepState::Running);
    let counted = running.and_then(|step| step.done.zip(step.total));
    let counted = counted.map_or(String::new(), |(done, total)| format!(" with {done} of {total} done"));
    format!("stopped{counted} ({}); the temporary changes are undone; run the same command to continue", before.message)
}
