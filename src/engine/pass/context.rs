//! What a pass works with, and its two ways out: saving the record, and sending a write.

use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;
use tracing::info;

use crate::{
    api::{HoldReason, RecordStatus},
    cluster::{ApiError, ApiServer, CachedReads, Freshness, Purpose, Reader, Subscriptions, Verb, Write},
    engine::{
        Identity, Key, Reason, Record, Requeue, Runbook, State, Store,
        gate::{self, Policies},
        size, timeline,
    },
};

/// How long a change of ours acts by itself on the word of watches, which can fall silent.
const WATCHES_TRUSTED: SignedDuration = SignedDuration::from_secs(20);

/// How long a record stays the same before the nodes are no longer watched for it.
const QUIET_AFTER: SignedDuration = SignedDuration::from_secs(30);

/// One runbook on one target in one cluster.
pub struct Engine<'a> {
    pub key: &'a Key,
    pub runbook: &'a dyn Runbook,
    pub cluster: Rc<dyn ApiServer>,
    pub store: &'a dyn Store,
    pub identity: &'a Identity,
    pub clock: &'a dyn Fn() -> Timestamp,
}

/// What one pass hands to the next. Losing it makes us later, and never wrong.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    /// The record, while it has a repair in hand, so that an undo need not wait for it to be read.
    pub(super) running: Option<Record>,
    /// The status of an undo that did not wait for it to be saved. It says why the change is gone.
    pub(super) unsaved: Option<RecordStatus>,
    /// Since when every pass has ended in an error.
    pub(super) failing_since: Option<Timestamp>,
    /// Since when an undo has been sending writes without coming to its end, and how many of them have conflicted.
    pub(super) undoing: Option<(Timestamp, u32)>,
    /// The record as it was last seen, if the runbook follows its evidence.
    pub(super) record: Option<Record>,
    /// When that record last changed, or a round last found that it might have to.
    pub(super) active_at: Option<Timestamp>,
    /// The evidence that was last read. It is dropped, with its watches, once no target holds it.
    pub(super) subscriptions: Subscriptions,
    /// Set until a round has had the API server confirm its facts.
    pub(super) must_confirm: Option<Freshness>,
    /// While a change of ours acts by itself, when the facts were last confirmed.
    pub(super) acting_confirmed_at: Option<Timestamp>,
    /// A digest of the causes whose root was last looked for, and when.
    pub(super) root_sought: Option<(String, Timestamp)>,
}

impl Memory {
    /// Ends when a watch brings news of the evidence.
    pub fn evidence_changed(&self) -> impl Future<Output = ()> + use<> {
        self.subscriptions.changed()
    }
}

pub enum Round {
    /// Read afresh, and decide again.
    Again,
    Requeue(Requeue),
}

pub struct Pass<'a> {
    pub engine: &'a Engine<'a>,
    pub memory: &'a mut Memory,
    pub policies: Rc<Policies>,
    pub policy_changes: watch::Receiver<Rc<Policies>>,
    /// When this round began.
    pub began: Timestamp,
    pub changed: bool,
    /// Whether this round went by the record in memory.
    pub trusts_record: bool,
    /// Whether some round of this pass has asked the API server to confirm its facts.
    pub has_confirmed: bool,
}

impl Engine<'_> {
    pub(super) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub(super) fn reader(&self) -> Reader {
        Reader::live("", self.cluster.clone())
    }
}

impl<'a> Pass<'a> {
    pub fn new(engine: &'a Engine<'a>, memory: &'a mut Memory) -> Self {
        let mut policy_changes = engine.store.policies();
        let policies = policy_changes.borrow_and_update().clone();
        Self {
            engine,
            memory,
            policies,
            policy_changes,
            began: engine.now(),
            changed: false,
            trusts_record: false,
            has_confirmed: false,
        }
    }

    pub fn failing_since(&self) -> Timestamp {
        self.memory.failing_since.unwrap_or(self.began)
    }

    pub fn failing_for(&self) -> SignedDuration {
        self.engine.now().duration_since(self.failing_since())
    }

    /// For a round's facts. An undo never reads through it.
    pub fn evidence_reader(&self, record: Option<&Record>) -> Reader {
        let is_quiet = self.memory.active_at.is_some_and(|at| self.began.duration_since(at) >= QUIET_AFTER);
        let usual = match record {
            Some(record) if record.has_run() && !waits_for_its_gate(record) => Freshness::Watched,
            Some(record) if record.has_run() => Freshness::AtRest,
            Some(record) if is_quiet && record.status.as_ref().is_some_and(|it| !self.may_wait_for_nodes(it)) => {
                Freshness::Quiet
            }
            _ => Freshness::AtRest,
        };
        let freshness = self.memory.must_confirm.unwrap_or(usual);
        let cache = self.engine.cluster.cache().filter(|_| self.engine.runbook.uses_cache());
        let cached_reads = cache.map(|cache| CachedReads::new(cache, freshness));
        cached_reads
            .iter()
            .filter(|_| self.trusts_record)
            .for_each(|cached_reads| cached_reads.note(Freshness::Watched));
        self.engine.reader().through(cached_reads)
    }

    /// A change to a node can end a check's hold, make an action fit, or show that damage has healed.
    fn may_wait_for_nodes(&self, status: &RecordStatus) -> bool {
        let key = self.engine.key;
        let mut holds = status.would_hold.iter().map(|hold| &hold.reason).chain([&status.reason]);
        let rules = gate::candidates(&self.policies.readable, key.id(), &key.namespace, &key.name);
        !status.damage.is_empty()
            || holds.any(|reason| reason.parse() == Ok(HoldReason::Unsafe))
            || Reason::DoneInPart.is_given_by(status)
            || (Reason::NoAction.is_given_by(status) && rules.iter().any(|it| !it.rule.actions.is_empty()))
    }

    pub fn keep_subscriptions(&mut self, reader: &Reader) {
        self.memory.subscriptions = reader.cached_reads().map(CachedReads::subscriptions).unwrap_or_default();
        let is_acting = reader.cached_reads().is_some() && !reader.marked_objects().is_empty();
        let earlier = self.memory.acting_confirmed_at.filter(|_| reader.freshness() > Freshness::Confirmed);
        self.memory.acting_confirmed_at = is_acting.then(|| earlier.unwrap_or(self.began));
        if self.memory.must_confirm.take().is_some() {
            (self.has_confirmed, self.memory.active_at) = (true, Some(self.began));
        }
    }

    /// The record, if it need not be read.
    pub fn trusted_record(&mut self) -> Option<Record> {
        if self.memory.acting_confirmed_at.is_some_and(|at| self.began.duration_since(at) >= WATCHES_TRUSTED) {
            self.memory.must_confirm.get_or_insert(Freshness::Confirmed);
        }
        let is_trusted =
            |record: &Record| self.memory.must_confirm.is_none() && self.engine.store.seems_current(record);
        let record = self.memory.record.clone().filter(is_trusted);
        self.trusts_record = record.is_some();
        record
    }

    pub fn remember(&mut self, record: Option<&Record>) {
        if self.engine.runbook.uses_cache() && self.memory.record.as_ref() != record {
            (self.memory.record, self.memory.active_at) = (record.cloned(), Some(self.began));
        }
        self.memory.running = record.filter(|record| record.has_run()).cloned();
        if self.memory.running.is_none() {
            (self.memory.undoing, self.memory.unsaved) = (None, None);
        }
    }

    pub async fn save(&mut self, record: &mut Record, mut status: RecordStatus) -> Result<(), ApiError> {
        timeline::carry_on(record.status.as_ref(), &mut status, self.engine.now());
        // Only the notifier writes this, and a status that was kept for an undo may be older than its note.
        status.announced = record.status.iter().flat_map(|stored| stored.announced.clone()).collect();
        size::fit(&mut status);
        if record.status.as_ref() != Some(&status) {
            *record = self.engine.store.save(record, status).await?;
            self.changed = true;
        }
        self.memory.unsaved = None;
        self.remember(Some(record));
        Ok(())
    }
}

/// Its changes are undone, and it makes no checks meanwhile.
fn waits_for_its_gate(record: &Record) -> bool {
    matches!(record.status.as_ref().map(State::of), Some(State::Waiting(reason)) if reason != HoldReason::Unsafe)
}

/// Sends a write to the cluster from which `reader` read its facts.
pub async fn send(reader: &Reader, write: &Write, purpose: Purpose) -> Result<String, ApiError> {
    let unconnected = || ApiError::Unavailable("no workload cluster is connected".to_owned());
    let reply = reader.server_at(write.location).ok_or_else(unconnected)?.send(write, purpose).await?;
    if !matches!(write.verb, Verb::DryRun(_)) {
        info!(%write, "sent");
    }
    Ok(reply)
}
