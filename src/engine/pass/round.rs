//! One round of a pass, up to its decision. At each stage, an undo that is due goes before the next read.

use std::{future::pending, rc::Rc};

use jiff::Timestamp;
use kube::ResourceExt;
use tracing::warn;

use jiff::SignedDuration;

use super::{
    act::{Findings, Observation},
    context::{Pass, Round},
    undo::{Leftovers, UndoResult},
};

const SECOND_LOOK: SignedDuration = SignedDuration::from_mins(10);
use crate::{
    api::{Phase, RecordStatus},
    cluster::{ReadError, Reader},
    engine::{
        Error, Origin, Poll, Record, after,
        decide::stop::must_undo,
        gate::{self, Candidate, EffectivePolicy, Policies},
        gather::{self, Evidence, TargetMetadata},
        opening::{self, Opening},
        state::{self, Reason},
    },
};

/// The policy that a record names, for as long as its target's labels are not read.
fn presumed<'p>(candidates: &[Candidate<'p>], record: &Record) -> Option<EffectivePolicy<'p>> {
    let named = &record.status.as_ref()?.policy;
    let candidate = candidates.iter().find(|candidate| candidate.policy.name_any() == *named);
    candidate.or(candidates.first()).copied().map(EffectivePolicy::presumed)
}

impl Pass<'_> {
    pub async fn round(&mut self) -> Result<Round, Error> {
        if self.policy_changes.has_changed().unwrap_or(false) {
            self.policies = self.policy_changes.borrow_and_update().clone();
        }
        let (engine, policies) = (self.engine, self.policies.clone());
        let candidates = gate::candidates(&policies.readable, engine.key.id(), &engine.key.namespace, &engine.key.name);
        let is_stopped =
            |record: &Record, now| must_undo(record, &policies, presumed(&candidates, record).as_ref(), now);

        let mut is_undone = false;
        // Without the status of an earlier undo, a repair that has ended would be taken up again.
        let unsaved = self.memory.unsaved.clone();
        let needs_undo = |record: &Record| unsaved.is_some() || is_stopped(record, engine.now());
        if let Some(mut record) = self.memory.running.clone().filter(needs_undo) {
            match self.undo_run(&mut record, unsaved.clone(), &engine.reader()).await? {
                UndoResult::Wrote => return Ok(Round::Again),
                UndoResult::NothingLeft => is_undone = true,
            }
        }
        let read = match self.trusted_record() {
            Some(record) => Some(Ok(Some(record))),
            None => self.unless_gate_moves(None, engine.store.read_record()).await,
        };
        let record = match read {
            None => return Ok(Round::Again),
            Some(Ok(record)) => record,
            Some(Err(error)) => {
                let Some(record) = self.memory.running.clone() else { return Err(error.into()) };
                let policy = presumed(&candidates, &record);
                return self.act(record, Findings::new(Observation::Unread(error.into()), policy, is_undone)).await;
            }
        };
        match record {
            Some(record) if record.origin == Origin::Forged => {
                self.drop_record(record, Reason::NotOurs, "the operator did not write this record").await
            }
            Some(record) if record.has_run() => {
                self.remember(Some(&record));
                if !is_undone && needs_undo(&record) {
                    return Ok(Round::Again);
                }
                self.with_run(record, &policies, &candidates, is_undone).await
            }
            record => {
                self.remember(record.as_ref());
                self.without_run(record, &policies, &candidates).await
            }
        }
    }

    async fn with_run(
        &mut self,
        mut record: Record,
        policies: &Rc<Policies>,
        candidates: &[Candidate<'_>],
        mut is_undone: bool,
    ) -> Result<Round, Error> {
        let (engine, reader) = (self.engine, self.evidence_reader(Some(&record)));
        let policy = presumed(candidates, &record);
        if candidates.is_empty() && policies.unreadable.is_empty() {
            return self.act(record, Findings::new(Observation::Ungoverned, None, is_undone)).await;
        }
        let window = policy.as_ref().and_then(|policy| policy.next_window_change(engine.now()));
        let labelled = match self.unless_gate_moves(window, gather::labels(&reader, engine.key, Some(&record))).await {
            None => return Ok(Round::Again),
            Some(Ok(Some(labelled))) => labelled,
            Some(other) => return self.act(record, Findings::new(missing(other.err()), policy, is_undone)).await,
        };
        let policy = labelled.policy(candidates);
        if !is_undone && must_undo(&record, policies, policy.as_ref(), engine.now()) {
            let direct = engine.reader();
            match self
                .undo_run(&mut record, None, if reader.cached_reads().is_some() { &direct } else { &reader })
                .await?
            {
                UndoResult::Wrote => return Ok(Round::Again),
                UndoResult::NothingLeft => is_undone = true,
            }
        }
        let window = policy.as_ref().and_then(|policy| policy.next_window_change(engine.now()));
        let request = gather::request(engine.key, policy.as_ref(), Some(&record), engine.now());
        let evidence = gather::evidence(engine.runbook, &reader, &request, &labelled.target);
        let observation = match self.unless_gate_moves(window, evidence).await {
            None => return Ok(Round::Again),
            Some(Ok(Some(evidence))) => Observation::Found(Box::new(evidence), reader),
            Some(other) => missing(other.err()),
        };
        self.act(record, Findings::new(observation, policy, is_undone)).await
    }

    /// Gives up a read when a policy changes or a window closes, so that a slow read never delays an undo.
    async fn unless_gate_moves<T>(&self, window: Option<Timestamp>, read: impl Future<Output = T>) -> Option<T> {
        let mut changes = self.policy_changes.clone();
        let window_moves = async {
            let Some(at) = window else { return pending().await };
            tokio::time::sleep(at.duration_since(self.engine.now()).try_into().unwrap_or_default()).await;
        };
        tokio::select! {
            biased;
            value = read => Some(value),
            Ok(()) = changes.changed() => None,
            () = window_moves => None,
        }
    }

    async fn without_run(
        &mut self,
        record: Option<Record>,
        policies: &Policies,
        candidates: &[Candidate<'_>],
    ) -> Result<Round, Error> {
        let engine = self.engine;
        let mut leftovers = Leftovers::default();
        if engine.store.may_have_leftovers() {
            leftovers = self.undo_leftovers().await;
            if leftovers.wrote {
                return Ok(Round::Again);
            }
        }
        let round = match record {
            Some(record) if candidates.is_empty() && policies.unreadable.is_empty() && leftovers.error.is_none() => {
                self.act(record, Findings::new(Observation::Ungoverned, None, true)).await?
            }
            None if leftovers.error.is_none() => {
                let clock = engine.store.clock();
                match opening::earliest(candidates, clock.map(|it| it.episode_since)) {
                    Some(due) if due <= engine.now() || clock.is_some_and(|it| it.needs_a_look) => {
                        self.examine(None, candidates, &mut leftovers).await?
                    }
                    due => Round::Requeue(Poll::Never.until(due)),
                }
            }
            record => self.examine(record, candidates, &mut leftovers).await?,
        };
        match (round, leftovers.error) {
            (Round::Again, _) => Ok(Round::Again),
            (Round::Requeue(_), Some(error)) => Err(error),
            (Round::Requeue(requeue), None) => Ok(Round::Requeue(requeue.no_later_than(leftovers.next_expiry))),
        }
    }

    /// Diagnoses a target with no repair in hand, and opens its record if that is due.
    async fn examine(
        &mut self,
        record: Option<Record>,
        candidates: &[Candidate<'_>],
        leftovers: &mut Leftovers,
    ) -> Result<Round, Error> {
        let (engine, reader) = (self.engine, self.evidence_reader(record.as_ref()));
        let (labelled, evidence) = match (self.read_all(&reader, record.as_ref(), candidates).await, record.clone()) {
            (Ok(Some(found)), _) => found,
            (other, Some(record)) => return self.act(record, Findings::new(missing(other.err()), None, true)).await,
            (Ok(None), None) => return Ok(Round::Requeue(Poll::Idle.until(None))),
            (Err(error), None) => return Err(error.into()),
        };
        self.keep_subscriptions(&reader);
        if !leftovers.were_sought && self.sees_leftovers(&reader, &evidence) {
            *leftovers = self.undo_leftovers().await;
            if leftovers.wrote {
                return Ok(Round::Again);
            }
        }
        let stuck_leftover = leftovers.error.as_ref().filter(|_| self.sees_own_marker(&reader)).map(Error::to_string);
        let (policy, needs_a_look) =
            (labelled.policy(candidates), engine.store.clock().is_some_and(|it| it.needs_a_look));
        if needs_a_look {
            engine.store.note_verdict(&evidence.case.diagnose(engine.now()));
        }

        // A record with no status has never been diagnosed, whoever made it, so it too waits for the clock.
        let is_new = record.as_ref().is_none_or(|record| record.status.is_none());
        if is_new && !(stuck_leftover.is_some() && policy.is_some()) {
            let now = engine.now();
            let opening = opening::when(&evidence.case.diagnose(now), policy.as_ref(), engine.store.clock(), now);
            match (opening, record.clone()) {
                (Opening::Now, _) => {}
                (Opening::At(due), _) => return Ok(Round::Requeue(Poll::Idle.until(Some(due)))),
                (Opening::Never, Some(record)) => {
                    return self
                        .drop_record(record, Reason::NotDiagnosed, "the operator did not find this problem")
                        .await;
                }
                // A watch tells of the next change, unless that takes an object out of a selector.
                (Opening::Never, None) if needs_a_look => {
                    return Ok(Round::Requeue(Poll::Never.until(Some(after(now, SECOND_LOOK)))));
                }
                (Opening::NotYet | Opening::Never, _) => return Ok(Round::Requeue(Poll::Idle.until(None))),
            }
        }
        let record = match record {
            Some(record) => Some(record),
            None => engine.store.create_record(evidence.case.target()).await?,
        };
        let Some(record) = record else { return Ok(Round::Requeue(Poll::Idle.until(None))) };
        let findings = Findings::new(Observation::Found(Box::new(evidence), reader), policy, true);
        self.act(record, Findings { stuck_leftover, ..findings }).await
    }

    pub async fn read_all(
        &self,
        reader: &Reader,
        record: Option<&Record>,
        candidates: &[Candidate<'_>],
    ) -> Result<Option<(TargetMetadata, Evidence)>, ReadError> {
        let engine = self.engine;
        let Some(labelled) = gather::labels(reader, engine.key, record).await? else { return Ok(None) };

        let request = gather::request(engine.key, labelled.policy(candidates).as_ref(), record, engine.now());
        let evidence = gather::evidence(engine.runbook, reader, &request, &labelled.target).await?;
        Ok(evidence.map(|evidence| (labelled, evidence)))
    }

    async fn drop_record(&mut self, mut record: Record, reason: Reason, message: &str) -> Result<Round, Error> {
        if reason == Reason::NotOurs {
            warn!(record = record.name, "{message}");
        }
        let mut status: RecordStatus = record.status.clone().unwrap_or_default();
        state::close(&mut status, Phase::Dropped, reason, message, self.engine.now());
        self.save(&mut record, status).await?;
        Ok(Round::Again)
    }
}

/// For a target that was not found: it is gone, unless the read failed.
fn missing(error: Option<ReadError>) -> Observation {
    error.map_or(Observation::TargetGone, |error| Observation::Unread(error.into()))
}
