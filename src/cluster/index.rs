//! The watch loop, which keeps an index true to the objects of one query for ever.

use std::{collections::BTreeSet, fmt, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::{
    ApiError, Connection, Kind, Query, decode, views,
    watch::{Change, WATCH_SECONDS, WatchError},
};

const LONGEST_TURN: Duration = Duration::from_millis(20);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A watch that ends sooner than this has been cut off.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// What is kept of the objects of one query.
pub trait Index {
    /// The objects that it holds. Those that a list does not show are removed.
    fn names(&self) -> Vec<ObjectName>;

    fn put(&mut self, object: &Watched, arrival: Arrival);

    /// `last` is how the object was when it was deleted, if that was seen.
    fn remove(&mut self, name: &ObjectName, last: Option<&Watched>);

    /// It is now as the API server had it at one moment.
    fn listed(&mut self);

    /// Changes may be missed from here on, until the next list.
    fn failed(&mut self, _: &ApiError) -> Retry {
        Retry::Soon
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    InList,
    AsChange,
}

pub enum Retry {
    Soon,
    After(Duration),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectName {
    pub namespace: String,
    pub name: String,
}

impl ObjectName {
    pub fn cluster_scoped(name: &str) -> Self {
        Self { namespace: String::new(), name: name.to_owned() }
    }

    /// From what [`fmt::Display`] gives.
    pub fn of_path(path: &str) -> Self {
        let (namespace, name) = path.split_once('/').unwrap_or(("", path));
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// An object whose body is still text, so that one odd object cannot fail a list.
pub struct Watched<'a> {
    pub name: ObjectName,
    pub uid: String,
    pub version: String,
    pub labels: serde_json::Value,
    pub marker: Option<String>,
    pub json: &'a str,
}

impl<'a> Watched<'a> {
    pub fn of(json: &'a str) -> Self {
        views! {
            struct Head { metadata: Identity }
            struct Identity { namespace: String, name: String, uid: String, resource_version: String, labels: serde_json::Value, annotations: Annotations }
            struct Annotations {
                #[serde(rename = "unsnag.dev/undo")]
                marker: Option<String>,
            }
        }
        let Identity { namespace, name, uid, resource_version, labels, annotations } =
            decode::<Head>(json).unwrap_or_default().metadata;
        Self {
            name: ObjectName { namespace, name },
            uid,
            version: resource_version,
            labels,
            marker: annotations.marker,
            json,
        }
    }
}

/// Pauses that double up to about `longest`. Clusters that failed together do not try again together.
pub fn backoff(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(first / 2)
        .with_max_delay(longest / 2)
        .with_jitter()
        .without_max_times()
        .build()
}

/// Objects come with no pause between them, and a Runbook may be slow on each. The one thread has other work too.
#[derive(Default)]
struct Turn(Duration);

impl Turn {
    async fn take(&mut self, work: impl FnOnce()) {
        let began = Instant::now();
        work();
        self.0 += began.elapsed();
        if self.0 > LONGEST_TURN {
            self.0 = Duration::ZERO;
            sleep(Duration::from_millis(1)).await;
        }
    }
}

impl Connection {
    /// It goes on through outages, and through a CRD that is absent, comes late or goes away.
    pub async fn keep_index(&self, kind: &Kind, query: &Query, index: &mut dyn Index) {
        let (mut pauses, mut last_error) = (backoff(FIRST_PAUSE, LONGEST_PAUSE), None);
        loop {
            let began = Instant::now();
            let ended = match self.list_into(kind, query, index).await {
                Ok(version) => self.watch_into(kind, query, version, index).await,
                Err(error) => Err(error),
            };
            if began.elapsed() > LONGEST_PAUSE {
                (pauses, last_error) = (backoff(FIRST_PAUSE, LONGEST_PAUSE), None);
            }
            let mut retry = Retry::Soon;
            if let Err(error) = ended {
                retry = index.failed(&error);
                if last_error.replace(error.clone()).as_ref() != Some(&error) {
                    warn!(kind = kind.qualified(), namespace = query.namespace, %error, "cannot watch");
                }
            }
            match retry {
                Retry::Soon => sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await,
                Retry::After(pause) => sleep(pause).await,
            }
        }
    }

    async fn list_into(&self, kind: &Kind, query: &Query, index: &mut dyn Index) -> Result<String, ApiError> {
        self.discover(kind).await?;
        let (mut unlisted, mut turn) = (BTreeSet::from_iter(index.names()), Turn::default());
        let put = async |json: &str| {
            let object = Watched::of(json);
            unlisted.remove(&object.name);
            turn.take(|| index.put(&object, Arrival::InList)).await;
        };
        let version = self.list_pages(kind, query, put).await?;
        unlisted.iter().for_each(|name| index.remove(name, None));
        index.listed();
        Ok(version)
    }

    /// `Ok` once the version has expired, which is routine.
    async fn watch_into(
        &self,
        kind: &Kind,
        query: &Query,
        mut version: String,
        index: &mut dyn Index,
    ) -> Result<(), ApiError> {
        let (mut pauses, mut turn) = (backoff(FIRST_PAUSE, LONGEST_PAUSE), Turn::default());
        loop {
            let (began, from) = (Instant::now(), version.clone());
            let apply = async |change: Change<'_>| match change {
                Change::Bookmark(mark) => version = mark.to_owned(),
                Change::Applied(json) | Change::Deleted(json) => {
                    let (object, is_deleted) = (Watched::of(json), matches!(change, Change::Deleted(_)));
                    turn.take(|| {
                        if is_deleted {
                            index.remove(&object.name, Some(&object))
                        } else {
                            index.put(&object, Arrival::AsChange)
                        }
                    })
                    .await;
                    version = object.version;
                }
            };
            match self.watch(kind, query, &from, WATCH_SECONDS, apply).await {
                Err(WatchError::Expired) => return Ok(()),
                Err(WatchError::Failed(error)) => return Err(error),
                Err(WatchError::Broken(error)) => tracing::debug!(kind = kind.qualified(), %error, "a watch broke off"),
                Ok(()) => {}
            }
            if began.elapsed() < SHORTEST_WATCH {
                sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
            } else {
                pauses = backoff(FIRST_PAUSE, LONGEST_PAUSE);
            }
        }
    }
}
