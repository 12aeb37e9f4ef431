//! Takes changes back. It needs neither a diagnosis nor a record that can be saved.

use std::{pin::pin, time::Duration};

use futures::future::{join_all, maybe_done};
use jiff::Timestamp;

use super::context::{Pass, send};
use crate::{
    api::{Journal, RecordStatus},
    cluster::{ApiError, Purpose, Reader, Write},
    engine::{
        Error, Record, Undo, UndoRequest, after, claim,
        gather::{self, Evidence},
        marker::{self, Marker},
        settle,
    },
};

/// The record is saved first if that is quick. An undo does not wait longer for it.
const SAVE_HEAD_START: Duration = Duration::from_millis(500);

/// After this many, the removal of a marker is guarded by the uid alone.
const CONFLICTS_BORNE: u32 = 3;

pub enum UndoResult {
    /// There may be more, so everything is read again.
    Wrote,
    NothingLeft,
}

/// What came of undoing changes that no run answers for.
#[derive(Default)]
pub struct Leftovers {
    pub were_sought: bool,
    pub wrote: bool,
    pub error: Option<Error>,
    /// When a marker of a run of `unsnag fix` will have expired, unless it is renewed.
    pub next_expiry: Option<Timestamp>,
}

/// Returns whether any write met a conflict. That is no error here: the object is read again.
pub async fn send_all(reader: &Reader, writes: &[Write]) -> Result<bool, Error> {
    let replies = join_all(writes.iter().map(|write| send(reader, write, Purpose::Undo))).await;
    let mut has_conflict = false;
    for (write, reply) in writes.iter().zip(replies) {
        match reply {
            Ok(_) => {}
            Err(error) if error.is_conflict() => has_conflict = true,
            Err(error) => return Err(Error::Write(write.to_string(), error)),
        }
    }
    Ok(has_conflict)
}

impl Pass<'_> {
    /// Undoes a record's repair. `status` is what a decision wants saved with that.
    pub async fn undo_run(
        &mut self,
        record: &mut Record,
        status: Option<RecordStatus>,
        reader: &Reader,
    ) -> Result<UndoResult, Error> {
        let engine = self.engine;
        let mut status = status.or_else(|| record.status.clone()).unwrap_or_default();
        let action = status.plan.as_ref().map(|plan| plan.action);
        let request = UndoRequest { key: engine.key, install: engine.identity.install(), action, now: engine.now() };
        let mut no_journal = Journal::default();
        let journal = status.run.as_mut().map_or(&mut no_journal, |run| &mut run.journal);
        let undo = engine.runbook.undo(reader, &request, journal).await;
        self.memory.unsaved = Some(status.clone());
        match undo {
            Undo::Writes(writes) => {
                let (since, _) = *self.memory.undoing.get_or_insert((engine.now(), 0));
                let request = writes.first().map(Write::to_string).unwrap_or_default();
                let result = self.clean_up(record, status.clone(), writes, reader).await?;
                if engine.now() < after(since, 2 * settle::PATIENCE) {
                    return Ok(result);
                }
                self.memory.failing_since.get_or_insert(since);
                let error =
                    Error::Write(request, ApiError::Unavailable("it keeps conflicting, or has no effect".to_owned()));
                Err(self.report_failed_undo(record, status, error).await)
            }
            Undo::Blocked(error) if !settle::is_known_undone(&status) => {
                Err(self.report_failed_undo(record, status, error.into()).await)
            }
            Undo::Done | Undo::Blocked(_) => {
                self.memory.undoing = None;
                engine.store.release_leases().await;
                self.save(record, status).await?;
                Ok(UndoResult::NothingLeft)
            }
        }
    }

    /// Sends writes that are never gated, whether or not the status can be saved.
    pub async fn clean_up(
        &mut self,
        record: &mut Record,
        status: RecordStatus,
        writes: Vec<Write>,
        reader: &Reader,
    ) -> Result<UndoResult, Error> {
        // A large rollout can change its status faster than we can read and patch it.
        let is_outpaced = self.memory.undoing.is_some_and(|(_, conflicts)| conflicts >= CONFLICTS_BORNE);
        let loosen =
            |write: Write| if is_outpaced && marker::is_cleared_by(&write) { write.guarded_by_uid() } else { write };
        let writes: Vec<_> = writes.into_iter().map(loosen).collect();
        let (saved, sent) = {
            let mut saving = pin!(maybe_done(self.save(record, status.clone())));
            let _ = tokio::time::timeout(SAVE_HEAD_START, saving.as_mut()).await;
            let ((), sent) = tokio::join!(saving.as_mut(), send_all(reader, &writes));
            (saving.take_output().unwrap_or(Ok(())), sent)
        };
        match sent {
            Ok(true) => self.memory.undoing.get_or_insert((self.engine.now(), 0)).1 += 1,
            Ok(false) => self.changed = true,
            Err(error) => return Err(self.report_failed_undo(record, status, error).await),
        }
        saved?;
        Ok(UndoResult::Wrote)
    }

    /// Returns the error that ends the round.
    async fn report_failed_undo(&mut self, record: &mut Record, status: RecordStatus, error: Error) -> Error {
        let status = settle::undo(status, &error, self.failing_for(), self.engine.now());
        match self.save(record, status).await {
            // The record that we remember is out of date.
            Err(conflict) if conflict.is_conflict() => conflict.into(),
            _ => error,
        }
    }

    pub fn sees_own_marker(&self, reader: &Reader) -> bool {
        let (install, id) = (self.engine.identity.install(), self.engine.key.id());
        markers(reader).any(|marker| marker.is_from(install, &id))
    }

    pub fn sees_leftovers(&self, reader: &Reader, evidence: &Evidence) -> bool {
        let (install, now) = (self.engine.identity.install(), self.engine.now());
        self.sees_own_marker(reader)
            || markers(reader).any(|marker| marker.has_expired(now))
            || evidence.claim.as_ref().is_some_and(|claim| claim::is_abandoned(claim, install, now))
    }

    /// Undoes what this install left with no record, and what an abandoned run of `unsnag fix` left.
    pub async fn undo_leftovers(&mut self) -> Leftovers {
        let (engine, reader) = (self.engine, self.engine.reader());
        let undo =
            self.undo_of(engine.identity.install(), None, &reader).await.and(self.undo_abandoned_fix(&reader)).await;
        let now = engine.now();
        let next_expiry = markers(&reader).filter_map(|marker| marker.expires).filter(|at| *at > now).min();
        let mut leftovers = Leftovers { were_sought: true, next_expiry, ..Leftovers::default() };
        match undo {
            Undo::Done if next_expiry.is_none() => {
                engine.store.set_leftovers(false);
                engine.store.release_leases().await;
            }
            Undo::Done => {}
            Undo::Blocked(error) => leftovers.error = Some(error.into()),
            Undo::Writes(writes) => {
                engine.store.set_leftovers(true);
                leftovers.error = send_all(&reader, &writes).await.err();
                leftovers.wrote = leftovers.error.is_none();
                self.changed |= leftovers.wrote;
            }
        }
        leftovers
    }

    async fn undo_of(&self, install: &str, status: Option<RecordStatus>, reader: &Reader) -> Undo {
        let RecordStatus { plan, run, .. } = status.unwrap_or_default();
        let action = plan.map(|plan| plan.action).filter(|_| run.is_some());
        let request = UndoRequest { key: self.engine.key, install, action, now: self.engine.now() };
        self.engine.runbook.undo(reader, &request, &mut run.map(|run| run.journal).unwrap_or_default()).await
    }

    /// Its claim names it, so its probes can be found too. The claim goes last.
    async fn undo_abandoned_fix(&self, reader: &Reader) -> Undo {
        let (engine, key) = (self.engine, self.engine.key);
        let find_claim = async {
            let Some(target) = reader.prefetch(&key.kind, &key.namespace, &key.name).await? else { return Ok(None) };
            gather::read_claim(reader, &target).await
        };
        match find_claim.await {
            Ok(Some(claim)) if claim::is_abandoned(&claim, engine.identity.install(), engine.now()) => {
                match self
                    .undo_of(&claim.spec.holder_identity, claim::SavedRun::on(&claim).map(|saved| saved.status), reader)
                    .await
                {
                    Undo::Done => Undo::Writes(vec![Write::delete_unchanged(&claim)]),
                    unfinished => unfinished,
                }
            }
            Ok(_) => Undo::Done,
            Err(error) => Undo::Blocked(error),
        }
    }
}

fn markers(reader: &Reader) -> impl Iterator<Item = Marker> {
    reader.marked_objects().into_iter().filter_map(|object| Marker::on(&object.meta))
}
