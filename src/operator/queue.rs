//! Runs the engine for keys that are due: one pass at a time for a key, and a few at a time for a runbook in a cluster.

use super::{
    hub::review_managed,
    parts::Operator,
    store::RecordStore,
    targets::{Link, TargetCluster},
    wakeups::Requests,
};
use crate::engine::{Engine, Error, Key, Memory, Poll, Records, Report, abandon};
use futures::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use kube::runtime::scheduler::scheduler;
use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    rc::Rc,
    time::Duration,
};
use tokio::{task::JoinSet, time::Instant};
use tracing::{Instrument, info_span, warn};

/// Changes come in bursts, and one pass serves a whole burst.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// How many passes of one lane run in all managed clusters together, which bounds memory and the load on the hub.
const MANAGED_WORKERS: usize = 32;
/// A pass that takes longer waits for a slow cluster, and gives its place to another.
const SLOW_PASS: Duration = Duration::from_millis(500);
/// Slow ones included, since every pass is slow when the hub itself is busy.
const MOST_MANAGED_PASSES: usize = 64;

const FIRST_LOOK: Duration = Duration::from_secs(10);

/// What is kept of a key between two polls.
struct Polled {
    memory: Memory,
    quiet_since: Instant,
    /// While a repair waits, the task that wakes it when its evidence changes. It ends when it is dropped.
    listener: JoinSet<()>,
}

impl Default for Polled {
    fn default() -> Self {
        Self { memory: Memory::default(), quiet_since: Instant::now(), listener: JoinSet::new() }
    }
}

/// Each lane has its own workers, so that nothing waits behind the polls of old records.
#[derive(Clone, Copy, PartialEq)]
enum Lane {
    /// It never waits for a worker, or slow reads of other targets could delay its undo.
    Repair,
    /// Also a target with a change of ours that no record answers for.
    NewSuspect,
    OpenRecord,
}

fn lane(operator: &Operator, key: &Key) -> Lane {
    let records = operator.records.index();

    if records.may_be_in_force(key) {
        Lane::Repair
    } else if records.open_record(key).is_some() && !operator.records.may_have_leftovers(key) {
        Lane::OpenRecord
    } else {
        Lane::NewSuspect
    }
}

/// Returns when the operator is stopping, and each running repair has undone its temporary changes.
pub async fn drain(operator: &Rc<Operator>, requests: Requests) {
    let mut due = pin!(scheduler(requests));
    let (mut passes, started) = (FuturesUnordered::new(), Instant::now());
    let mut active = BTreeMap::<Key, (Lane, Instant)>::new();
    let mut polled = BTreeMap::<Key, Polled>::new();
    // Once the operator is stopping: since when, and the only keys that still get a pass.
    let mut winding_down: Option<(Instant, BTreeSet<Key>)> = None;
    while winding_down.as_ref().is_none_or(|(_, keys)| !keys.is_empty()) {
        let is_full = |lane: Lane| {
            let passes = || active.iter().filter(move |(key, (own, _))| key.cluster.is_managed() && *own == lane);
            let quick = passes().filter(|(_, (_, began))| began.elapsed() < SLOW_PASS).count();
            lane != Lane::Repair && (quick >= MANAGED_WORKERS || passes().count() >= MOST_MANAGED_PASSES)
        };
        let full: Vec<_> = [Lane::NewSuspect, Lane::OpenRecord].into_iter().filter(|lane| is_full(*lane)).collect();
        let has_room = |key: &Key| {
            let own = lane(operator, key);
            let is_too_late =
                winding_down.as_ref().map_or(operator.lifecycle.is_stopping(), |(_, keys)| !keys.contains(key));
            if is_too_late || active.contains_key(key) || (key.cluster.is_managed() && full.contains(&own)) {
                return false;
            }
            let is_peer = |other: &Key| {
                (&other.cluster, other.problem, &other.runbook) == (&key.cluster, key.problem, &key.runbook)
            };
            let peers = active.iter().filter(|(other, (lane, _))| *lane == own && is_peer(other)).count();
            own == Lane::Repair || peers < operator.runbooks.registry().for_key(key).workers()
        };
        let mut runnable = due.as_mut().hold_unless(has_room);
        tokio::select! {
                    Some(key) = runnable.next() => {
                        active.insert(key.clone(), (lane(operator, &key), Instant::now()));
                        let mut state = polled.remove(&key).unwrap_or_default();
                        state.listener = JoinSet::new();
                        let cluster = key.cluster.name();
                        let span = info_span!("reconcile", cluster, problem = %key.id(), namespace = key.namespace, name = key.name);
                        let run = async move { (Box::pin(pass(operator, &key, &mut state.memory)).await, key, state) };
                        passes.push(run.instrument(span));
                    }
                    Some((report, key, mut state)) = passes.next() => {
                        let began = active.remove(&key).map(|(_, began)| began);
                        if let Some((since, keys)) = &mut winding_down {
                            if began >= Some(*since) && has_wound_down(operator, &key, &report) {
                                keys.remove(&key);
                            }
                            operator.wakeups.wake_in(key.clone(), DEBOUNCE);
                        }
                        if report.changed {
                            state.quiet_since = Instant::now();
                        }
                        // An error may be a failed undo, which is tried again at its own pace.
        let peers = if report.error.is_none() { polled.len() } else { 0 };
        if let Some(delay) = report.requeue.delay(state.quiet_since.elapsed(), peers, Timestamp::now()) {
                            operator.wakeups.wake_in(key.clone(), delay);
                        }
                        if report.awaits_evidence {
                            let (changed, operator, key) = (state.memory.evidence_changed(), operator.clone(), key.clone());
                            state.listener.spawn_local(async move {
                                changed.await;
                                operator.wakeups.wake_in(key, DEBOUNCE);
                            });
                        }
                        if report.requeue.poll != Poll::Never {
                            polled.insert(key, state);
                        }
                    }
                    () = tokio::time::sleep(SLOW_PASS / 2), if !full.is_empty() => {}
                    () = time_to_wind_down(operator, started), if winding_down.is_none() => {
                        operator.follow_lifecycle();
                        let records = operator.records.index();
                        let keys = records.open_keys().filter(|key| records.may_be_in_force(key)).cloned().chain(operator.records.leftovers());
                        let keys: BTreeSet<_> = keys.inspect(|key| operator.wakeups.wake(key.clone())).collect();
                        winding_down = Some((Instant::now(), keys));
                    }
                    else => return,
                }
    }
}

/// A process that only undoes has first to see what its predecessor left.
async fn time_to_wind_down(operator: &Operator, started: Instant) {
    operator.lifecycle.stopping().await;
    let is_unread =
        |cluster: &Rc<TargetCluster>| *cluster.link.borrow() == Link::Connecting || cluster.is_listing(|_| true);
    let has_seen_all = || {
        started.elapsed() > FIRST_LOOK / 10
            && operator.hub.is_listed()
            && !operator.all_clusters().iter().any(is_unread)
    };
    while operator.settings.only_undoes && started.elapsed() < FIRST_LOOK && !has_seen_all() {
        tokio::time::sleep(DEBOUNCE).await;
    }
}

/// A repair that only waits for a new pod has nothing to undo, and is left Running. A restore is seen through.
fn has_wound_down(operator: &Operator, key: &Key, report: &Report) -> bool {
    let records = operator.records.index();
    let was_skipped = report.requeue.poll == Poll::Never && records.may_be_in_force(key);
    let is_restoring = records
        .open_record(key)
        .and_then(|name| records.get(&name))
        .is_some_and(|it| it.is_winding_down && it.is_running());
    report.error.is_none() && !report.changed && !was_skipped && !is_restoring
}

async fn pass(operator: &Rc<Operator>, key: &Key, memory: &mut Memory) -> Report {
    let Some(cluster) = operator.cluster(&key.cluster) else { return without_cluster(operator, key).await };
    // Its keys are woken once it is known whether it can be reached.
    if *cluster.link.borrow() == Link::Connecting {
        return rest(None);
    }
    if cluster.is_managed() && lane(operator, key) != Lane::Repair {
        review_managed(&operator.runbooks, &cluster, key).await;
    }
    let (store, runbook) = (RecordStore::new(operator, &cluster, key), operator.runbooks.registry().for_key(key));
    let engine = Engine {
        key,
        runbook: runbook.as_ref(),
        cluster: cluster.server(),
        store: &store,
        identity: &operator.identity,
        clock: &Timestamp::now,
    };
    let report = engine.pass(memory).await;
    if let Some(error) = &report.error {
        warn!(%error, "will try again");
        operator.metrics.errors.get_or_create(&[("category", error.category())]).inc();
    }
    store.publish_events();
    if cluster.is_managed() && report.requeue.poll != Poll::Active {
        cluster.live().iter().for_each(|live| live.connection.close_idle());
    }
    report
}

fn rest(error: Option<Error>) -> Report {
    let poll = if error.is_some() { Poll::Idle } else { Poll::Never };
    Report { requeue: poll.until(None), error, changed: false, awaits_evidence: false }
}

/// Closes the record of a cluster that the hub surely no longer has.
async fn without_cluster(operator: &Rc<Operator>, key: &Key) -> Report {
    if !operator.hub.has_lost(&key.cluster) {
        return rest(None);
    }
    let cluster = TargetCluster { id: key.cluster.clone(), ..TargetCluster::default() };
    operator.records.set_leftovers(key, false);
    let store = RecordStore::new(operator, &cluster, key);
    let close = async {
        while let Some(record) = store.read_record().await? {
            store.save(&record, abandon(record.status.as_ref(), Timestamp::now())).await?;
        }
        Ok(())
    };
    rest(close.await.inspect_err(|error: &Error| warn!(%error, "will try again")).err())
}
