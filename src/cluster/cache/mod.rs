//! What the suspects and repairs of one cluster have read, shared between them and kept current by watches.
//!
//! A `Collection` is one list or one named object, and lives only while some target's `Subscriptions` holds it. A round
//! reads through a `CachedReads`, which knows how fresh its facts must be, and whether they were.

mod cached_reads;
mod collection;
mod freshness;
mod objects;

pub use cached_reads::{CachedReads, Subscriptions};
pub use freshness::Freshness;

use std::{
    cell::RefCell,
    collections::HashMap,
    hash::Hash,
    rc::{Rc, Weak},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::Semaphore, time::Instant};

use super::{Connection, Kind, Query, Write, watch::Change};
use collection::{Collection, Selection};
use objects::Decoder;

/// How many watches suspects and waiting records may hold, since each takes a connection. The rest is polled.
const RESTING_WATCHES: usize = 256;
/// The same for all managed and workload clusters together.
const RESTING_WATCHES_BESIDE: usize = 128;
/// Once those are taken, a hub may be polling a thousand clusters.
const REST_WHEN_CROWDED: Duration = Duration::from_secs(300);
/// Reads that run together each open a connection, which then stays open.
const RESTING_READS_IN_A_MANAGED_CLUSTER: usize = 1;

/// A kind, the text of a query, and the type of the views that are kept.
type Key = (Kind, String, std::any::TypeId);

pub struct Cache {
    connection: Connection,
    collections: RefCell<HashMap<Key, Weak<Collection>>>,
    /// By the key of a wide query, the one narrow collection that does without it.
    first_comers: RefCell<HashMap<Key, Weak<Collection>>>,
    /// The kinds and namespaces of which the owner's own watches offer every change, and since when.
    offered: RefCell<HashMap<(Kind, String), Instant>>,
    places: Arc<Semaphore>,
    /// All of a hub's managed clusters share one set of places for their small collections.
    places_for_small: Arc<Semaphore>,
    places_beside: Arc<Semaphore>,
    resting_reads: Semaphore,
    /// The caches of workload clusters, by the digest of their kubeconfig.
    of_workloads: RefCell<HashMap<String, Weak<Cache>>>,
}

fn key(kind: &Kind, query: &Query, decode: Decoder) -> Key {
    (kind.clone(), query.to_string(), decode.view)
}

impl Cache {
    /// Its watches are local tasks, so it must be used inside a `LocalSet`.
    pub fn new(connection: Connection) -> Self {
        let (collections, first_comers, offered, of_workloads) = Default::default();
        let [places, places_beside] =
            [RESTING_WATCHES, RESTING_WATCHES_BESIDE].map(|count| Arc::new(Semaphore::new(count)));
        let (places_for_small, resting_reads) = (places.clone(), Semaphore::new(Semaphore::MAX_PERMITS));
        Self {
            connection,
            collections,
            first_comers,
            offered,
            places,
            places_for_small,
            places_beside,
            resting_reads,
            of_workloads,
        }
    }

    /// For a cluster that is reached from this one.
    pub fn beside(&self, connection: Connection) -> Self {
        Self {
            places_for_small: self.places_beside.clone(),
            places_beside: self.places_beside.clone(),
            resting_reads: Semaphore::new(RESTING_READS_IN_A_MANAGED_CLUSTER),
            ..Self::new(connection)
        }
    }

    /// The same one for as long as a target subscribes to it, so that each write there is noted in it.
    pub fn of_workload(&self, kubeconfig_digest: String, connection: &Connection) -> Rc<Self> {
        let known = self.of_workloads.borrow().get(&kubeconfig_digest).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            // One bad package can fail in every cluster, so their large collections share the places too.
            let cache = Rc::new(Self { places: self.places_beside.clone(), ..self.beside(connection.clone()) });
            insert(&self.of_workloads, kubeconfig_digest, &cache);
            cache
        })
    }

    /// From now on the caller offers each change to this kind in a namespace, or in all if that is empty.
    pub fn begin_offering(&self, kind: &Kind, namespace: &str) {
        self.offered.borrow_mut().insert((kind.clone(), namespace.to_owned()), Instant::now());
    }

    pub fn end_offering(&self, kind: &Kind, namespace: &str) {
        self.offered.borrow_mut().remove(&(kind.clone(), namespace.to_owned()));
    }

    /// It is kept only if someone follows that object.
    pub fn offer(&self, kind: &Kind, namespace: &str, name: &str, json: &str, is_deleted: bool) {
        if let Some(collection) = self.find(&key(kind, &Query::within(namespace).named(name), Decoder::whole())) {
            collection.apply(if is_deleted { Change::Deleted(json) } else { Change::Applied(json) });
        }
    }

    /// Makes sure that the next read shows the write, whatever came of it.
    pub(super) fn note_write(&self, write: &Write) {
        for collection in self.all().iter().filter(|collection| collection.is_touched_by(write)) {
            collection.written_at.set(Some(Instant::now()));
        }
    }

    fn all(&self) -> Vec<Rc<Collection>> {
        self.collections.borrow().values().filter_map(Weak::upgrade).collect()
    }

    fn find(&self, key: &Key) -> Option<Rc<Collection>> {
        self.collections.borrow().get(key)?.upgrade()
    }

    fn collection(&self, kind: &Kind, selection: Selection, decode: Decoder) -> Rc<Collection> {
        let key = key(kind, &selection.query(), decode);
        self.find(&key).unwrap_or_else(|| {
            let collection = Rc::new(Collection::new(self.connection.clone(), kind.clone(), selection, decode));
            insert(&self.collections, key, &collection);
            collection
        })
    }

    /// One workload reads only its own objects. As soon as a second wants some of `wide`, all share that.
    fn narrow_or_wide(&self, kind: &Kind, narrow: &Query, wide: Query, decode: Decoder) -> Rc<Collection> {
        let wide_key = key(kind, &wide, decode);
        let first_comer = self.first_comers.borrow().get(&wide_key).and_then(Weak::upgrade);
        let is_another = first_comer.is_some_and(|it| it.selection.query().to_string() != narrow.to_string());
        if is_another || self.find(&wide_key).is_some() {
            return self.collection(kind, Selection::List(wide), decode);
        }
        let collection = self.collection(kind, Selection::List(narrow.clone()), decode);
        insert(&self.first_comers, wide_key, &collection);
        collection
    }

    fn offered_since(&self, collection: &Collection) -> Option<Instant> {
        let Selection::Named { namespace, .. } = &collection.selection else { return None };
        let since =
            |namespace: &str| self.offered.borrow().get(&(collection.kind.clone(), namespace.to_owned())).copied();
        since("").or_else(|| since(namespace))
    }

    /// About one collection a second is read again.
    fn rest_between_polls(&self) -> Duration {
        let polled = self.all().iter().filter(|it| !it.is_watched() && self.offered_since(it).is_none()).count();
        let least = if self.places_for_small.available_permits() == 0 { REST_WHEN_CROWDED } else { Duration::ZERO };
        Duration::from_secs(polled as u64).max(least)
    }

    /// A running repair always gets its watch. A record that only confirms its facts may not get to start.
    fn watch(&self, collection: &Rc<Collection>, freshness: Freshness) {
        if collection.is_watched() || self.offered_since(collection).is_some() {
            return;
        }
        let places = if collection.is_small() { &self.places_for_small } else { &self.places };
        let place = places.clone().try_acquire_owned().ok();
        if place.is_some() || freshness == Freshness::Watched {
            collection.open_watch(place);
        }
    }
}

fn insert<K: Hash + Eq, T>(map: &RefCell<HashMap<K, Weak<T>>>, key: K, value: &Rc<T>) {
    let mut map = map.borrow_mut();
    map.retain(|_, known| known.strong_count() > 0);
    map.insert(key, Rc::downgrade(value));
}
