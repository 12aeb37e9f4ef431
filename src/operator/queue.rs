//! Runs `reconcile` for keys that are due: one pass at a time for a key, and a few at a time for a runbook.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    rc::Rc,
    time::Duration,
};

use futures::{
    StreamExt,
    channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded},
    stream::FuturesUnordered,
};
use jiff::Timestamp;
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::time::Instant;
use tracing::{Instrument, info_span, warn};

use super::{Key, Operator, reconcile};
use crate::runbooks;

const LONGEST_SLEEP: Duration = Duration::from_secs(24 * 3600);

/// When to look at a key again, if no watch asks sooner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rest {
    pub poll: Poll,
    pub until: Option<Timestamp>,
}

/// Pods and other evidence are not watched, so they are polled: less often the longer nothing changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Poll {
    Never,
    Idle,
    Active,
}

impl Poll {
    pub fn until(self, until: Option<Timestamp>) -> Rest {
        Rest { poll: self, until }
    }

    fn interval(self, quiet: Duration) -> Option<Duration> {
        match self {
            Self::Never => None,
            Self::Idle => Some((quiet / 2).clamp(Duration::from_secs(1), Duration::from_secs(60))),
            Self::Active => Some((quiet / 3).clamp(Duration::from_millis(200), Duration::from_secs(5))),
        }
    }
}

pub struct Handle(UnboundedSender<ScheduleRequest<Key>>);

pub fn channel() -> (Handle, UnboundedReceiver<ScheduleRequest<Key>>) {
    let (sender, receiver) = unbounded();
    (Handle(sender), receiver)
}

impl Handle {
    pub fn wake(&self, key: Key) {
        self.wake_in(key, Duration::ZERO);
    }

    fn wake_in(&self, key: Key, delay: Duration) {
        // The receiver is gone only when the operator is stopping.
        let _ =
            self.0.unbounded_send(ScheduleRequest { message: key, run_at: Instant::now() + delay.min(LONGEST_SLEEP) });
    }
}

pub async fn drain(operator: &Rc<Operator>, requests: UnboundedReceiver<ScheduleRequest<Key>>) {
    let mut due = pin!(scheduler(requests));
    let mut passes = FuturesUnordered::new();
    let mut active = BTreeSet::<Key>::new();
    let mut quiet_since = BTreeMap::<Key, Instant>::new();
    loop {
        let has_room = |key: &Key| {
            let peers = active.iter().filter(|other| other.problem == key.problem).count();
            peers < runbooks::of(key.problem).workers && !active.contains(key)
        };
        let mut runnable = due.as_mut().hold_unless(has_room);
        tokio::select! {
            Some(key) = runnable.next() => {
                active.insert(key.clone());
                let span = info_span!("reconcile", problem = %key.problem, namespace = key.namespace, name = key.name);
                passes.push(async move { (Box::pin(reconcile::pass(operator, &key)).await, key) }.instrument(span));
            }
            Some((report, key)) = passes.next() => {
                active.remove(&key);
                let rest = report.rest.unwrap_or_else(|error| {
                    warn!(problem = %key.problem, namespace = key.namespace, name = key.name, %error, "will try again");
                    operator.status.errors.get_or_create(&[("category", error.category())]).inc();
                    report.retry.until(None)
                });
                let since = quiet_since.remove(&key).filter(|_| !report.changed).unwrap_or_else(Instant::now);
                let poll = rest.poll.interval(since.elapsed());
                if poll.is_some() {
                    quiet_since.insert(key.clone(), since);
                }
                let until = rest.until.map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
                if let Some(delay) = poll.into_iter().chain(until).min() {
                    operator.queue.wake_in(key, delay);
                }
            }
            else => return,
        }
    }
}
