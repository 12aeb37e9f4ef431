//! One list or one named object: read once, kept current by a watch, and confirmed on demand.

use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
    time::Duration,
};

use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, watch},
    task::{AbortHandle, spawn_local},
    time::{Instant, sleep},
};

use super::{
    Freshness,
    objects::{Decoder, Objects, version_of},
};
use crate::cluster::{
    ApiError, Connection, Kind, Labels, Query, ReadError, Verb, Write,
    watch::{Change, WATCH_SECONDS, WatchError},
};

/// Up to this size, listing again is as cheap as catching up, and a second quicker.
const SMALL_LIST_BYTES: usize = 32 << 10;
/// A catch-up that brings more than this may have been cut off by its own timeout.
const MOST_CAUGHT_UP: usize = 200;
/// Opening watches would slow down the rest of the read, and the write that may follow it.
const WATCH_DELAY: Duration = Duration::from_millis(150);
const RETRY_FAILED_WATCH: Duration = Duration::from_secs(30);
const RETRY_REFUSED_WATCH: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub enum Selection {
    List(Query),
    Named { namespace: String, name: String },
}

/// The last time that the API server was asked.
#[derive(Clone)]
pub struct LastRead {
    pub began: Instant,
    pub took: Duration,
    /// A refusal is kept like any other answer.
    pub result: Result<(), ReadError>,
    pub is_catch_up: bool,
    bytes: usize,
}

enum Watch {
    Open { task: AbortHandle, _place: Option<OwnedSemaphorePermit> },
    Closed { until: Instant },
}

pub struct Collection {
    connection: Connection,
    pub kind: Kind,
    pub selection: Selection,
    pub objects: RefCell<Objects>,
    pub last_read: RefCell<Option<LastRead>>,
    /// When we last wrote to one of its objects. A watch may not show that yet.
    pub written_at: Cell<Option<Instant>>,
    /// Tells when its objects last changed, or their watch broke.
    pub changes: watch::Sender<Instant>,
    /// Held during a read, so that whoever comes meanwhile can use its answer.
    pub reading: Mutex<()>,
    watch: RefCell<Watch>,
    watch_user: RefCell<Weak<WatchUser>>,
    /// When its watch was closed for want of a user.
    pub unwatched_at: Cell<Option<Instant>>,
}

/// A watch that brings heartbeats stays open only while someone holds this.
pub struct WatchUser(Rc<Collection>);

impl Drop for WatchUser {
    fn drop(&mut self) {
        if self.0.is_watched() {
            self.0.unwatched_at.set(Some(Instant::now()));
            self.0.close_watch(Instant::now());
        }
    }
}

impl Selection {
    pub fn query(&self) -> Query {
        match self {
            Self::List(query) => query.clone(),
            Self::Named { namespace, name } => Query::within(namespace).named(name),
        }
    }
}

impl Collection {
    pub fn new(connection: Connection, kind: Kind, selection: Selection, decode: Decoder) -> Self {
        Self {
            connection,
            kind,
            selection,
            objects: RefCell::new(Objects::new(decode)),
            last_read: RefCell::default(),
            written_at: Cell::default(),
            changes: watch::Sender::new(Instant::now()),
            reading: Mutex::default(),
            watch: RefCell::new(Watch::Closed { until: Instant::now() }),
            watch_user: RefCell::default(),
            unwatched_at: Cell::default(),
        }
    }

    pub fn watch_user(self: &Rc<Self>) -> Rc<WatchUser> {
        let known = self.watch_user.borrow().upgrade();
        let user = known.unwrap_or_else(|| Rc::new(WatchUser(self.clone())));
        self.watch_user.replace(Rc::downgrade(&user));
        user
    }

    pub fn is_watched(&self) -> bool {
        matches!(*self.watch.borrow(), Watch::Open { .. })
    }

    /// For one without a watch, when it was last known to be current.
    pub fn last_current(&self) -> Option<Instant> {
        self.last_read.borrow().as_ref().map(|last| last.began).max(self.unwatched_at.get())
    }

    pub fn is_touched_by(&self, write: &Write) -> bool {
        let query = match &self.selection {
            _ if self.kind != *write.kind || matches!(write.verb, Verb::DryRun(_)) => return false,
            Selection::Named { namespace, name } => return (namespace, name) == (&write.namespace, &write.name),
            Selection::List(query) => query,
        };
        let brings_one_in = match &write.verb {
            Verb::Create(body) | Verb::Patch(body) => {
                let labels = body["metadata"]["labels"].as_object().into_iter().flatten();
                let labels: Labels = labels.filter_map(|(key, it)| Some((key.clone(), it.as_str()?.into()))).collect();
                query.namespace == write.namespace && query.labels.matches(&labels)
            }
            _ => false,
        };
        brings_one_in || self.objects.borrow().contains(&write.namespace, &write.name)
    }

    /// Brings in every change from before this call. Only a passing failure is returned, and a refusal is kept.
    pub async fn read(&self, freshness: Freshness) -> Result<(), ReadError> {
        let (began, last) = (Instant::now(), self.last_read.borrow().clone());
        if let Some(last) = last.filter(|last| last.bytes > SMALL_LIST_BYTES && self.is_watched())
            && !self.objects.borrow().is_kept_whole()
            && freshness != Freshness::Relisted
        {
            if self.catch_up().await {
                self.last_read.replace(Some(LastRead { began, is_catch_up: true, ..last }));
                return Ok(());
            }
            self.close_watch(began);
        }
        let (result, bytes) = match self.read_whole(&self.selection).await {
            Ok(bytes) => (Ok(()), bytes),
            Err(error) if error.is_passing() => return Err(error),
            Err(error) => {
                self.close_watch(began);
                (Err(error), 0)
            }
        };
        self.last_read.replace(Some(LastRead { began, took: began.elapsed(), result, is_catch_up: false, bytes }));
        Ok(())
    }

    /// The open watch may lag, or be dead. A new one sends all that we have missed, and its end shows that it has.
    async fn catch_up(&self) -> bool {
        let (version, began) = (self.objects.borrow().version.to_string(), Instant::now());
        let (mut events, mut is_whole) = (0, true);
        let apply = async |change: Change<'_>| {
            events += 1;
            is_whole = is_whole && self.apply(change);
        };
        let ended = self.connection.watch(&self.kind, &self.selection.query(), &version, 1, apply).await;
        let was_cut_short = began.elapsed() < Duration::from_secs(1) || events > MOST_CAUGHT_UP;
        ended.is_ok() && is_whole && !was_cut_short
    }

    /// Returns the size of the reply.
    async fn read_whole(&self, selection: &Selection) -> Result<usize, ReadError> {
        let (before, mut views, mut bytes) = (self.objects.borrow().version, Vec::new(), 0);
        let mut keep = |json: &str| {
            bytes += json.len();
            views.push(self.objects.borrow_mut().decode(json));
        };
        let version = match selection {
            Selection::List(query) => self.connection.list(&self.kind, query, &mut keep).await?.parse().ok(),
            Selection::Named { namespace, name } => {
                let json = self.connection.get(&self.kind, namespace, name).await?;
                json.inspect(|json| keep(json)).as_deref().and_then(version_of)
            }
        };
        // A 404 has no version, so only a list can tell whether an event that came meanwhile is the newer.
        if matches!(selection, Selection::Named { .. }) && views.is_empty() && self.objects.borrow().version != before {
            return Box::pin(self.read_whole(&Selection::List(selection.query()))).await;
        }
        let views = views.into_iter().collect::<Result<_, _>>()?;
        let mut objects = self.objects.borrow_mut();
        let is_overtaken = objects.version != before && version.is_some_and(|read| read < objects.version);
        let version = version.unwrap_or(objects.version);
        if !is_overtaken && objects.replace(views, version) {
            self.changes.send_replace(Instant::now());
        }
        Ok(bytes)
    }

    /// Returns whether the event could be read.
    pub fn apply(&self, change: Change) -> bool {
        let applied = self.objects.borrow_mut().apply(change);
        if applied == Ok(true) {
            self.changes.send_replace(Instant::now());
        }
        applied.is_ok()
    }

    /// Whether reading it again now and then costs no more than a watch.
    pub fn is_small(&self) -> bool {
        self.last_read.borrow().as_ref().is_none_or(|last| last.bytes <= SMALL_LIST_BYTES)
    }

    /// For when it has just been read. It keeps `place` for as long as the watch is open.
    pub fn open_watch(self: &Rc<Self>, place: Option<OwnedSemaphorePermit>) {
        let is_due = matches!(*self.watch.borrow(), Watch::Closed { until } if until <= Instant::now());
        let has_version = matches!(self.selection, Selection::Named { .. }) || self.objects.borrow().version > 0;
        if is_due && has_version && self.last_read.borrow().as_ref().is_some_and(|last| last.result.is_ok()) {
            let task = spawn_local(keep_watching(Rc::downgrade(self))).abort_handle();
            self.watch.replace(Watch::Open { task, _place: place });
        }
    }

    fn close_watch(&self, until: Instant) {
        if let Watch::Open { task, .. } = self.watch.replace(Watch::Closed { until }) {
            task.abort();
        }
    }

    /// From here on it is polled, and whoever waits for a change must look for themselves.
    fn lose_watch(&self, until: Instant) {
        self.close_watch(until);
        self.changes.send_replace(Instant::now());
    }
}

impl Drop for Collection {
    fn drop(&mut self) {
        self.close_watch(Instant::now());
    }
}

/// It does not keep the collection alive, and ends with it.
async fn keep_watching(weak: Weak<Collection>) -> Option<()> {
    sleep(WATCH_DELAY).await;
    loop {
        let collection = weak.upgrade()?;
        let (connection, kind) = (collection.connection.clone(), collection.kind.clone());
        let query = collection.selection.query();
        // One object's own version is mostly too old to watch from, and with an old etcd no watch begins without one.
        if matches!(collection.selection, Selection::Named { .. })
            && let Err(error) = collection.read_whole(&Selection::List(query.clone())).await
        {
            collection
                .lose_watch(Instant::now() + if error.is_passing() { RETRY_FAILED_WATCH } else { RETRY_REFUSED_WATCH });
            return None;
        }
        let version = collection.objects.borrow().version.to_string();
        drop(collection);
        let (began, mut is_whole) = (Instant::now(), true);
        let apply = async |change: Change<'_>| {
            if let Some(collection) = weak.upgrade().filter(|collection| is_whole && !collection.apply(change)) {
                is_whole = false;
                collection.lose_watch(began + RETRY_FAILED_WATCH);
            }
        };
        let retry = match connection.watch(&kind, &query, &version, WATCH_SECONDS, apply).await {
            Ok(()) if is_whole && began.elapsed() > Duration::from_secs(5) => continue,
            Err(WatchError::Failed(ApiError::Forbidden(_))) => RETRY_REFUSED_WATCH,
            Ok(()) | Err(_) => RETRY_FAILED_WATCH,
        };
        weak.upgrade()?.lose_watch(began + retry);
        return None;
    }
}
