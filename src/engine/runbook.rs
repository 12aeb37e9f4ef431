//! What a runbook is to the engine: what to watch, how to gather a [`Repair`], and how to take a change back.

use std::rc::Rc;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::{Key, Repair, RunbookId, marker};
use crate::{
    api::{Action, ClusterId, Journal, Problem, Rollout, Selector},
    cluster::{Kind, Labels, Meta, Query, ReadError, Reader, Write},
    text::digest,
};

#[async_trait(?Send)]
pub trait Runbook {
    fn problem(&self) -> Problem;

    fn id(&self) -> RunbookId {
        self.problem().into()
    }

    fn watches(&self) -> Vec<Watch>;

    /// The other kinds that its diagnosis reads, in any cluster.
    fn evidence(&self) -> Vec<&Kind>;

    /// How many targets it works on at once. Runbooks that wait on other clusters need more.
    fn workers(&self) -> usize {
        4
    }

    /// Whether its evidence grows with the cluster, and is kept between passes and followed by watch.
    fn uses_cache(&self) -> bool {
        false
    }

    async fn gather(&self, reader: &Reader, request: &GatherRequest) -> Gathered;

    /// The writes that take back what a repair left. It is called again after them, until it says `Done`.
    ///
    /// It reads only what a repair can have changed, and the part that acts by itself first. It works with an empty or
    /// unreadable journal, and when the target is gone. It writes into the journal that the change is no longer in
    /// force, whether or not it finds the change.
    async fn undo(&self, reader: &Reader, request: &UndoRequest<'_>, journal: &mut Journal) -> Undo;
}

/// `None` when the target is gone.
pub type Gathered = Result<Option<Box<dyn Repair>>, ReadError>;

pub struct GatherRequest {
    pub cluster: ClusterId,
    pub kind: Rc<Kind>,
    pub namespace: String,
    pub name: String,
    pub depth: Depth,
    /// Whether a person has asked about this one target, so that costly reads are worth it.
    pub is_named: bool,
    /// The repair in hand, and its journal.
    pub action: Option<Action>,
    pub journal: Journal,
    /// What an earlier repair has left broken.
    pub damage: Journal,

    /// The settings of the policy that governs.
    pub rollout: Rollout,
    pub now: Timestamp,
}

impl GatherRequest {
    /// With no repair in hand.
    pub fn new(key: &Key, depth: Depth, now: Timestamp) -> Self {
        let Key { cluster, kind, namespace, name, .. } = key.clone();
        Self {
            cluster,
            kind,
            namespace,
            name,
            depth,
            is_named: false,
            action: None,
            journal: Journal::default(),
            damage: Journal::default(),
            rollout: Rollout::default(),
            now,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Diagnose,
    /// Also what decides which action fits, and what the safety checks can read.
    Plan,
    /// Also the probes and the claims of repairs.
    Repair,
}

#[derive(Clone, Copy)]
pub struct UndoRequest<'a> {
    pub key: &'a Key,
    /// Whose changes are taken back. Those whose marker has expired are too.
    pub install: &'a str,
    /// `None` if the record is gone.
    pub action: Option<Action>,
    pub now: Timestamp,
}

impl UndoRequest<'_> {
    /// The old values on an object, if its marker is for this undo to take back.
    pub fn marker_values<T: DeserializeOwned>(&self, meta: &Meta) -> Result<Option<T>, ReadError> {
        marker::values_to_undo(meta, self.install, &self.key.id(), self.now)
    }
}

#[derive(Debug, PartialEq)]
pub enum Undo {
    Done,
    /// Each goes to another object, so that one refusal does not hold up the rest.
    Writes(Vec<Write>),
    /// Something may be left, and cannot be read now.
    Blocked(ReadError),
}

impl Undo {
    /// From what was found on each object. What can be taken back is, before the rest is called blocked.
    pub fn of(objects: impl IntoIterator<Item = Result<Option<Write>, ReadError>>) -> Self {
        let (mut writes, mut unread) = (Vec::new(), None);
        for object in objects {
            match object {
                Ok(write) => writes.extend(write),
                Err(error) => unread = unread.or(Some(error)),
            }
        }
        match unread {
            _ if !writes.is_empty() => Self::Writes(writes),
            Some(error) => Self::Blocked(error),
            None => Self::Done,
        }
    }

    /// Looks further only if there is nothing to write yet.
    pub async fn and(self, rest: impl Future<Output = Self>) -> Self {
        match self {
            Self::Writes(_) => self,
            Self::Done => rest.await,
            Self::Blocked(_) => match rest.await {
                writes @ Self::Writes(_) => writes,
                Self::Done | Self::Blocked(_) => self,
            },
        }
    }

    pub fn map_writes(self, map: impl Fn(Write) -> Write) -> Self {
        match self {
            Self::Writes(writes) => Self::Writes(writes.into_iter().map(map).collect()),
            other => other,
        }
    }
}

/// Tells healthy from suspect by one object's JSON. The error names a field that could not be read.
pub type Classifier = dyn Fn(&str) -> Result<Vec<Suspicion>, String>;

#[derive(Clone)]
pub struct Watch {
    pub source: WatchSource,
    /// A watched object points to the object of this kind that has the same namespace and name.
    pub target: Rc<Kind>,
    pub classify: Rc<Classifier>,
    /// Only newer versions of the upstream project have the kind.
    pub is_optional: bool,
    /// Its objects are no targets. Each wakes the suspects that follow it.
    pub is_of_related: bool,
}

/// Runbooks that name the same source share one watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WatchSource {
    pub kind: Rc<Kind>,
    pub field: Option<(&'static str, &'static str)>,
    /// Keeps the watch of a Runbook apart from others, and from that of its earlier spec.
    pub owner: String,
}

impl Watch {
    /// On the targets themselves.
    pub fn on(kind: &Kind, classify: impl Fn(&str) -> Result<Vec<Suspicion>, String> + 'static) -> Self {
        let kind = Rc::new(kind.clone());
        Self {
            source: WatchSource { kind: kind.clone(), field: None, owner: String::new() },
            target: kind,
            classify: Rc::new(classify),
            is_optional: false,
            is_of_related: false,
        }
    }

    /// On a kind that these targets depend on.
    pub fn of_related(&self, kind: &Rc<Kind>) -> Self {
        let source = WatchSource { kind: kind.clone(), field: None, owner: format!("{} related", self.source.owner) };
        Self { source, classify: Rc::new(|_| Ok(Vec::new())), is_of_related: true, ..self.clone() }
    }

    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    pub fn query(&self, namespace: &str) -> Query {
        Query { field: self.source.field.map(|(field, value)| (field, value.to_owned())), ..Query::within(namespace) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Suspicion {
    pub problem: Problem,
    /// Changes whenever the target makes progress, which restarts the `for` clock. It is never stored.
    pub progress: String,
    pub onset: Onset,
    /// Stays the same through the moments in which a target that keeps failing looks healthy. It is empty if it has none.
    pub episode: String,
    pub follows: Vec<Followed>,
}

/// The objects of another kind that one target's diagnosis depends on.
#[derive(Clone, Debug, PartialEq)]
pub struct Followed {
    pub kind: Rc<Kind>,
    /// Empty for all.
    pub namespace: String,
    pub name: Option<String>,
    pub labels: Selector,
}

impl Followed {
    /// The labels of an object that is gone may not be known.
    pub fn means(&self, namespace: &str, name: &str, labels: Option<&Labels>) -> bool {
        (self.namespace.is_empty() || namespace.is_empty() || self.namespace == namespace)
            && self.name.as_ref().is_none_or(|own| own == name)
            && labels.is_none_or(|labels| self.labels.matches(labels))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Onset {
    Now,
    /// All is healthy until then.
    At(Timestamp),
    /// Nothing looks wrong, yet related objects could show a fault. Only `diagnose` looks.
    Hidden,
    /// It is neither stuck nor healthy, as in a retry. A clock that runs goes on, and none starts.
    Earlier,
    /// Only the objects that it follows can tell, so the clock starts when a pass finds it stuck.
    Unknown,
}

impl Suspicion {
    pub fn new(problem: Problem, progress: impl std::fmt::Debug) -> Self {
        Self {
            problem,
            progress: digest(&[&format!("{progress:?}")]),
            onset: Onset::Now,
            episode: String::new(),
            follows: Vec::new(),
        }
    }

    pub fn within(self, episode: impl std::fmt::Debug) -> Self {
        Self { episode: digest(&[&format!("{episode:?}")]), ..self }
    }

    pub fn with_onset(self, onset: Onset) -> Self {
        Self { onset, ..self }
    }
}
