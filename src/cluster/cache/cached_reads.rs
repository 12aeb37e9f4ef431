//! One round's reads through the cache.

use std::{
    cell::{Cell, RefCell},
    fmt,
    future::pending,
    rc::Rc,
    time::Duration,
};

use futures::future::select_all;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::{
    Cache,
    collection::{Collection, LastRead, Selection, WatchUser},
    objects::{Decoder, Whole},
};
use crate::cluster::{Freshness, Kind, Query, ReadError, Slim};

/// A list that is polled is kept for this many times as long as it took, so that a large one cannot fill the wire.
const POLL_REST: u32 = 4;
/// However slow or numerous the polls are, a repair's facts and a resting record's get no older than these.
const OLDEST_IN_A_REPAIR: Duration = Duration::from_secs(20);
const OLDEST_AT_REST: Duration = Duration::from_secs(300);
/// A list of the nodes costs as much as this long a watch of their heartbeats.
const LIST_IN_HEARTBEATS: Duration = Duration::from_secs(5 * 60);
const OLDEST_WHEN_QUIET: Duration = Duration::from_secs(30 * 60);
/// After this, a read at rest no longer waits for the one before it.
const LONGEST_TURN: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct CachedReads {
    cache: Rc<Cache>,
    freshness: Freshness,
    began: Instant,
    /// Of all clusters that the round reads.
    seen: Rc<Seen>,
}

struct Seen {
    /// When an object that was read by name last changed. What has no watch may have changed with it.
    target_changed: Cell<Option<Instant>>,
    /// How fresh the oldest thing was.
    freshness: Cell<Freshness>,
    subscriptions: RefCell<Subscriptions>,
}

/// Keeps caches, collections and their watches alive.
#[derive(Clone, Default)]
pub struct Subscriptions {
    collections: Vec<(Rc<Collection>, watch::Receiver<Instant>)>,
    watch_users: Vec<Rc<WatchUser>>,
    workload_caches: Vec<Rc<Cache>>,
}

impl CachedReads {
    pub fn new(cache: Rc<Cache>, freshness: Freshness) -> Self {
        let (target_changed, subscriptions) = Default::default();
        let seen = Rc::new(Seen { target_changed, freshness: Cell::new(Freshness::Relisted), subscriptions });
        Self { cache, freshness, began: Instant::now(), seen }
    }

    /// For the same round's reads of a workload cluster.
    pub fn beside(&self, cache: Rc<Cache>) -> Self {
        self.seen.subscriptions.borrow_mut().workload_caches.push(cache.clone());
        Self { cache, ..self.clone() }
    }

    pub fn freshness(&self) -> Freshness {
        self.seen.freshness.get()
    }

    /// For a fact of this round, also one that came from memory by another way.
    pub fn note(&self, freshness: Freshness) {
        self.seen.freshness.set(self.freshness().max(freshness));
    }

    pub fn subscriptions(&self) -> Subscriptions {
        self.seen.subscriptions.borrow().clone()
    }

    pub(in crate::cluster) async fn list<T: Slim>(
        &self,
        query: &Query,
        wide: Option<Query>,
    ) -> Result<Vec<Rc<T>>, ReadError> {
        let collection = match wide {
            Some(wide) => self.cache.narrow_or_wide(T::KIND, query, wide, Decoder::slim::<T>()),
            None => self.cache.collection(T::KIND, Selection::List(query.clone()), Decoder::slim::<T>()),
        };
        match (T::HAS_HEARTBEATS, self.freshness) {
            (true, Freshness::Quiet) if self.can_go_unwatched(&collection) => self.read_unwatched(&collection).await?,
            (true, _) => {
                self.seen.subscriptions.borrow_mut().watch_users.push(collection.watch_user());
                self.read(&collection).await?;
            }
            (false, _) => self.read(&collection).await?,
        }
        Ok(collection.objects.borrow().views::<T>().filter(query.filter()).collect())
    }

    /// For a short list of objects that may be written to, which needs all of each.
    pub(in crate::cluster) async fn list_whole(
        &self,
        kind: &Kind,
        query: &Query,
        each: &mut dyn FnMut(&str),
    ) -> Result<(), ReadError> {
        let collection = self.cache.collection(kind, Selection::List(query.clone()), Decoder::whole());
        self.read(&collection).await?;
        collection.objects.borrow().views::<Whole>().for_each(|whole| each(&whole.json));
        Ok(())
    }

    pub(in crate::cluster) async fn get(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<String>, ReadError> {
        let selection = Selection::Named { namespace: namespace.to_owned(), name: name.to_owned() };
        let collection = self.cache.collection(kind, selection, Decoder::whole());
        self.read(&collection).await?;
        let changed = &self.seen.target_changed;
        changed.set(changed.get().max(Some(*collection.changes.borrow())));
        Ok(collection.objects.borrow().views::<Whole>().next().map(|whole| whole.json.clone()))
    }

    async fn read(&self, collection: &Rc<Collection>) -> Result<(), ReadError> {
        let good_read = || collection.last_read.borrow().clone().filter(|last| self.is_good(collection, last));
        if good_read().is_none() {
            let is_resting = self.freshness >= Freshness::AtRest;
            let _place =
                if is_resting { timeout(LONGEST_TURN, self.cache.resting_reads.acquire()).await.ok() } else { None };
            let _turn = collection.reading.lock().await;
            if good_read().is_none() {
                collection.read(self.freshness).await?;
                self.cache.watch(collection, self.freshness);
            }
        }
        self.subscribe(collection)
    }

    fn can_go_unwatched(&self, collection: &Collection) -> bool {
        let Some(last) = collection.last_read.borrow().clone().filter(|last| last.result.is_ok()) else { return false };
        match collection.is_watched() {
            // A watch that had to be opened again may soon be needed once more.
            true => collection.unwatched_at.get().is_none() || last.began.elapsed() > LIST_IN_HEARTBEATS,
            false => self.seen.target_changed.get() <= collection.last_current(),
        }
    }

    /// Opens no watch, and keeps none open.
    async fn read_unwatched(&self, collection: &Rc<Collection>) -> Result<(), ReadError> {
        if !collection.is_watched() {
            let _turn = collection.reading.lock().await;
            if collection.last_current().is_none_or(|at| at.elapsed() > OLDEST_WHEN_QUIET) {
                collection.read(self.freshness).await?;
            }
            self.note(Freshness::Quiet);
        }
        self.subscribe(collection)
    }

    /// Returns the answer to its last read.
    fn subscribe(&self, collection: &Rc<Collection>) -> Result<(), ReadError> {
        self.seen.subscriptions.borrow_mut().collections.push((collection.clone(), collection.changes.subscribe()));
        let last = collection.last_read.borrow().clone();
        self.note(match &last {
            Some(last) if self.began <= last.began && last.is_catch_up => Freshness::Confirmed,
            Some(last) if self.began <= last.began => Freshness::Relisted,
            _ => Freshness::Watched,
        });
        last.map_or(Ok(()), |last| last.result)
    }

    fn is_good(&self, collection: &Collection, last: &LastRead) -> bool {
        if collection.written_at.get().is_some_and(|written| last.began <= written) {
            return false;
        } else if self.began <= last.began {
            return !(last.is_catch_up && self.freshness == Freshness::Relisted);
        }
        let is_offered = self.cache.offered_since(collection).is_some_and(|since| since <= last.began);
        let is_kept_current = last.result.is_ok() && (is_offered || collection.is_watched());
        let is_resting = last.began.elapsed() < (last.took * (POLL_REST + 1)).min(OLDEST_IN_A_REPAIR);
        match self.freshness {
            Freshness::Relisted | Freshness::Confirmed => false,
            _ if is_kept_current || is_resting => true,
            Freshness::Watched => false,
            Freshness::AtRest | Freshness::Quiet => {
                self.seen.target_changed.get().is_none_or(|changed| changed <= last.began)
                    && last.began.elapsed() < self.cache.rest_between_polls().min(OLDEST_AT_REST)
            }
        }
    }
}

impl Subscriptions {
    /// Ends when any of them has changed since it was read.
    pub fn changed(&self) -> impl Future<Output = ()> + use<> {
        let mut receivers: Vec<_> = self.collections.iter().map(|(_, receiver)| receiver.clone()).collect();
        async move {
            if receivers.is_empty() {
                return pending().await;
            }
            let _ = select_all(receivers.iter_mut().map(|receiver| Box::pin(receiver.changed()))).await;
        }
    }
}

impl fmt::Debug for Subscriptions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} collections", self.collections.len())
    }
}

impl PartialEq for Subscriptions {
    fn eq(&self, other: &Self) -> bool {
        self.collections.iter().map(|it| Rc::as_ptr(&it.0)).eq(other.collections.iter().map(|it| Rc::as_ptr(&it.0)))
    }
}
