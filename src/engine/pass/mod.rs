//! One pass over one key: undo, read, decide, save, write, and again until there is only waiting left.

mod act;
mod context;
mod preview;
mod root;
mod round;
mod undo;

pub use context::{Engine, Memory};

use super::{Error, Poll, Requeue};
use context::{Pass, Round};

/// Gives other keys a turn, and slows down a write that keeps conflicting.
const MOST_ROUNDS: usize = 8;

pub struct Report {
    pub requeue: Requeue,
    pub error: Option<Error>,
    /// Whether the pass wrote anything, to the record or to a target, and ended without an error.
    pub changed: bool,
    /// Whether the next pass should come as soon as the evidence changes. Otherwise it backs off.
    pub awaits_evidence: bool,
}

impl Engine<'_> {
    pub async fn pass(&self, memory: &mut Memory) -> Report {
        let mut pass = Pass::new(self, memory);
        let (mut requeue, mut error, mut awaits_evidence) = (Poll::Active.until(None), None, false);
        for _ in 0..MOST_ROUNDS {
            pass.began = self.now();
            match pass.round().await {
                Ok(Round::Again) => continue,
                Ok(Round::Requeue(next)) => {
                    (requeue, pass.memory.failing_since) = (next, None);
                    // A wait that confirms its facts each time is too dear to repeat at every change.
                    awaits_evidence = next.poll == Poll::Active && (pass.changed || !pass.has_confirmed);
                }
                // Someone approved or deleted the record just now.
                Err(Error::Record(conflict)) if conflict.is_conflict() => {
                    (pass.memory.running, pass.memory.record) = (None, None);
                    continue;
                }
                Err(failure) => {
                    if failure.is_forbidden() {
                        self.store.saw_forbidden();
                    }
                    pass.memory.failing_since.get_or_insert(pass.began);
                    let poll = if pass.memory.running.is_some() { Poll::Active } else { Poll::Idle };
                    (requeue, error) = (poll.until(None), Some(failure));
                }
            }
            break;
        }
        Report { requeue, changed: pass.changed && error.is_none(), error, awaits_evidence }
    }
}
