//! Finds the roots of records, from one snapshot for all the records of a cluster.

use std::rc::Rc;

use jiff::Timestamp;

use super::{gather::Gatherer, roots::follow};
use crate::{
    api::{Cause, Chain, Problem, Target},
    cluster::Reader,
    runbooks::health::{Id, Judge, Level, Trouble, Want},
};

pub struct RootFinder(Gatherer);

impl RootFinder {
    pub async fn new(reader: &Reader, now: Timestamp) -> Self {
        Self(Gatherer::new(reader, now).await)
    }

    /// It goes as far as the reader's rights reach. `None` if a read has failed that may work next time.
    pub async fn find(&mut self, target: &Target, problem: Problem, causes: &[Cause]) -> Option<Chain> {
        let (id, snapshot) = (Id::of(target), &mut self.0.snapshot);
        snapshot
            .verdicts
            .insert(id.clone(), Rc::new(Trouble::found_by(Judge::of(problem), causes.to_vec(), Level::Failed)));
        snapshot.note_read(Want::Diagnosis(id.clone()), true);
        let chain =
            self.0.answer(|snapshot| follow(snapshot, &id).map(|path| path.chain(snapshot))).await.unwrap_or_default();
        (chain.root.is_some() || !self.0.has_passing_failure()).then_some(chain)
    }
}
