//! The one reader behind the engine, `diagnose` and `collect`. Its source is a cluster or a dump.

mod excerpts;
mod shared;

use std::{
    any::{Any, TypeId},
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use tokio::sync::OnceCell;

use super::{
    ApiError, ApiServer, CachedReads, Gap, Kind, Location, Meta, Purpose, Query, Read, ReadError, Recorder, Resource,
    Scope, SecretKey, Unread, Weight, decode_meta, dump::Dump, object::decode_view,
};
use crate::api::UNDO_ANNOTATION;

#[derive(Clone)]
enum Source {
    Live(Rc<dyn ApiServer>),
    Dump(Rc<Dump>),
}

/// An object that was read, and carries an undo marker.
#[derive(Clone)]
pub struct MarkedObject {
    pub location: Location,
    pub kind: Kind,
    pub meta: Meta,
}

/// The reply to a `get`, by the cluster and the request.
type Replies = HashMap<(Rc<str>, String), Option<String>>;

/// By the type of what was read, its cluster, and the caller's key.
type Memo = HashMap<(TypeId, String, String), Rc<OnceCell<Result<Rc<dyn Any>, ReadError>>>>;

/// Shared with the readers of workload clusters that are opened from this one.
#[derive(Default)]
struct Shared {
    memo: RefCell<Memo>,
    /// The namespace, or all if it is empty, whose objects are listed once for all targets.
    surveyed: RefCell<Option<String>>,
    prefetched: RefCell<Replies>,
    marked: RefCell<Vec<MarkedObject>>,
    workload: RefCell<Option<Rc<dyn ApiServer>>>,
    recorder: Option<Rc<Recorder>>,
}

#[derive(Clone)]
pub struct Reader {
    source: Source,
    location: Location,
    cluster: Rc<str>,
    cached_reads: Option<CachedReads>,
    shared: Rc<Shared>,
    gaps: Rc<RefCell<BTreeSet<Gap>>>,
}

impl Reader {
    pub fn live(cluster: &str, server: Rc<dyn ApiServer>) -> Self {
        Self::new(cluster, Source::Live(server))
    }

    pub fn of_dump(cluster: &str, dump: Rc<Dump>) -> Self {
        Self::new(cluster, Source::Dump(dump))
    }

    fn new(cluster: &str, source: Source) -> Self {
        let (cached_reads, shared, gaps) = Default::default();
        Self { source, location: Location::Target, cluster: cluster.into(), cached_reads, shared, gaps }
    }

    /// Keeps all that is read, so that a dump can give the same answers.
    pub fn recording(self, recorder: Rc<Recorder>) -> Self {
        Self { shared: Rc::new(Shared { recorder: Some(recorder), ..Shared::default() }), ..self }
    }

    /// Reads what a runbook follows through the cluster's cache.
    pub fn through(self, cached_reads: Option<CachedReads>) -> Self {
        Self { cached_reads, ..self }
    }

    /// The same reader with a list of gaps of its own, for one of several targets.
    pub fn apart(&self) -> Self {
        Self { gaps: Rc::default(), ..self.clone() }
    }

    pub fn cluster(&self) -> &str {
        &self.cluster
    }

    pub async fn serves(&self, kind: &Kind, namespace: &str) -> Result<bool, ReadError> {
        match &self.source {
            Source::Dump(dump) => Ok(dump.has(&self.cluster, kind, namespace)),
            Source::Live(server) => match server.discover(kind).await {
                Ok(()) => Ok(true),
                Err(ApiError::NotServed(_)) => Ok(false),
                Err(error) => Err(error.into()),
            },
        }
    }

    pub async fn get<T: Resource>(&self, namespace: &str, name: &str) -> Result<Option<T>, ReadError> {
        self.get_json(T::KIND, namespace, name).await?.map(|json| self.view(&json)).transpose()
    }

    /// Like [`Self::get`], where a kind that is not served means that the object is gone.
    pub async fn get_if_served<T: Resource>(&self, namespace: &str, name: &str) -> Result<Option<T>, ReadError> {
        unless_unserved(self.get(namespace, name).await)
    }

    /// Reads an object's metadata, and keeps the object for each later `get` of it.
    pub async fn prefetch(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Meta>, ReadError> {
        let json = unless_unserved(self.get_json_cached(kind, namespace, name).await)?;
        let meta = json.as_deref().map(decode_meta).transpose();
        self.keep(kind, namespace, name, json);
        meta.map_err(|why| ReadError::malformed(kind, &why))
    }

    /// Answers each later `get` of this object.
    pub fn keep(&self, kind: &Kind, namespace: &str, name: &str, json: Option<String>) {
        self.shared.prefetched.borrow_mut().insert((self.cluster.clone(), get_request(kind, namespace, name)), json);
    }

    /// The whole object. It is never recorded.
    pub async fn get_json(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<String>, ReadError> {
        let namespace = if kind.scope == Scope::Cluster { "" } else { namespace };
        let request = get_request(kind, namespace, name);
        if let Some(json) = self.shared.prefetched.borrow().get(&(self.cluster.clone(), request.clone())) {
            return Ok(json.clone());
        }
        self.replay(&request)?;
        let reply = match &self.source {
            Source::Live(server) => server.get(kind, namespace, name).await.map_err(Into::into),
            Source::Dump(dump) => dump.get(&self.cluster, kind, namespace, name),
        };
        self.record(&request, reply)
    }

    /// Sorted by namespace and name.
    pub async fn list<T: Resource>(&self, query: Query) -> Result<Vec<T>, ReadError> {
        let mut views = Vec::new();
        self.scan(T::KIND, &query, &mut |json| views.push(self.view::<T>(json))).await?;
        let mut views = views.into_iter().collect::<Result<Vec<_>, _>>()?;
        views.sort_by(|a, b| (&a.meta().namespace, a.name()).cmp(&(&b.meta().namespace, b.name())));
        Ok(views)
    }

    /// Like [`Self::list`], where a kind that is not served has no objects.
    pub async fn list_if_served<T: Resource>(&self, query: Query) -> Result<Vec<T>, ReadError> {
        unless_unserved(self.list(query).await)
    }

    /// Hands over each object's JSON, and keeps and records none.
    pub async fn scan(&self, kind: &Kind, query: &Query, each: &mut dyn FnMut(&str)) -> Result<(), ReadError> {
        let request = format!("list {} {}", kind.qualified(), query.namespace);
        self.replay(&request)?;
        let reply = match &self.source {
            Source::Live(server) => server.list(kind, query, each).await.map_err(Into::into),
            Source::Dump(dump) => dump.list(&self.cluster, kind, query, each),
        };
        self.record(&request, reply)
    }

    /// Goes on without evidence that we may not read, though the target can then not be called healthy.
    pub fn essential<T>(&self, what: &str, reply: Result<T, ReadError>) -> Result<Read<T>, ReadError> {
        self.evidence(what, reply, Weight::Essential)
    }

    /// Goes on without evidence that only adds to a finding or a check.
    pub fn detail<T>(&self, what: &str, reply: Result<T, ReadError>) -> Result<Read<T>, ReadError> {
        self.evidence(what, reply, Weight::Detail)
    }

    pub fn optional<T>(&self, what: &str, reply: Result<T, ReadError>) -> Result<Read<T>, ReadError> {
        self.evidence(what, reply, Weight::Optional)
    }

    /// A passing failure stays an error, so that the whole read is made again.
    pub fn evidence<T>(&self, what: &str, reply: Result<T, ReadError>, weight: Weight) -> Result<Read<T>, ReadError> {
        match reply {
            Ok(value) => Ok(Read::Found(value)),
            Err(error @ ReadError::Unavailable(_)) => Err(error),
            Err(ReadError::NotServed(_)) => Ok(Read::Absent),
            Err(error) => {
                self.note_gap(what, &error, weight);
                Ok(Read::Unread(error))
            }
        }
    }

    pub fn note_gap(&self, what: &str, error: &ReadError, weight: Weight) {
        let weight = match (error, weight) {
            (ReadError::Forbidden(_), weight) => weight,
            (ReadError::NotInFiles(_), _) | (_, Weight::Optional) => Weight::Detail,
            (_, weight) => weight,
        };
        self.gaps.borrow_mut().insert(Gap { unread: Unread { what: what.to_owned(), why: error.to_string() }, weight });
    }

    pub fn take_gaps(&self) -> Vec<Gap> {
        self.gaps.take().into_iter().collect()
    }

    /// Those among all that was read, in any cluster.
    pub fn marked_objects(&self) -> Vec<MarkedObject> {
        self.shared.marked.borrow().clone()
    }

    /// A reader for the cluster whose kubeconfig is in a Secret.
    pub async fn workload(&self, secret: &SecretKey<'_>, purpose: Purpose) -> Result<Self, ReadError> {
        let cluster = format!("{}/{}/{}", self.cluster, secret.namespace, secret.name).into();
        let request = format!("connect {}/{}", secret.namespace, secret.name);
        self.replay(&request)?;
        let source = match &self.source {
            // Plain files do not say which cluster an object is from.
            Source::Dump(dump) if !dump.is_collected(&self.cluster) => return Ok(self.clone()),
            Source::Dump(dump) => Source::Dump(dump.clone()),
            Source::Live(server) => {
                let workload = self.record(&request, server.connect(secret, purpose).await)?;
                self.shared.workload.replace(Some(workload.clone()));
                Source::Live(workload)
            }
        };
        let cache = match &source {
            Source::Live(server) => server.cache(),
            Source::Dump(_) => None,
        };
        let cached_reads = self.cached_reads.as_ref().zip(cache).map(|(reads, cache)| reads.beside(cache));
        Ok(Self { source, cluster, location: Location::Workload, cached_reads, ..self.clone() })
    }

    /// The server that was read at a location, so that a write goes where its facts came from.
    pub fn server_at(&self, location: Location) -> Option<Rc<dyn ApiServer>> {
        match (location, &self.source) {
            (Location::Workload, _) => self.shared.workload.borrow().clone(),
            (Location::Target, Source::Live(server)) => Some(server.clone()),
            (Location::Target, Source::Dump(_)) => None,
        }
    }

    /// Whether something accepts a TCP connection. Nothing is sent.
    pub async fn tcp_probe(&self, host: &str, port: u16) -> Result<(), ReadError> {
        // Dumps of format 1 know the request by this name.
        let request = format!("knock {host} {port}");
        self.replay(&request)?;
        match &self.source {
            Source::Dump(dump) if dump.is_collected(&self.cluster) => Ok(()),
            Source::Dump(_) => Err(ReadError::NotInFiles("unsnag collect".to_owned())),
            Source::Live(server) if server.tcp_probe(host, port).await => Ok(()),
            Source::Live(_) => self.record(&request, Err(ReadError::Unavailable("no answer".to_owned()))),
        }
    }

    /// `None` for a dump.
    pub fn server(&self) -> Option<&dyn ApiServer> {
        match &self.source {
            Source::Live(server) => Some(&**server),
            Source::Dump(_) => None,
        }
    }

    pub fn is_dump(&self) -> bool {
        matches!(self.source, Source::Dump(_))
    }

    /// Whether an absent object is known not to exist, and was not just left out of the files.
    pub fn is_complete(&self) -> bool {
        match &self.source {
            Source::Live(_) => true,
            Source::Dump(dump) => dump.is_collected(&self.cluster),
        }
    }

    /// For an object that was read without a view.
    pub fn note_marker(&self, kind: &Kind, meta: &Meta) {
        if meta.has_annotation(UNDO_ANNOTATION) {
            let marked = MarkedObject { location: self.location, kind: kind.clone(), meta: meta.clone() };
            self.shared.marked.borrow_mut().push(marked);
        }
    }

    pub fn view<T: Resource>(&self, json: &str) -> Result<T, ReadError> {
        let view: T = decode_view(json)?;
        self.note_marker(T::KIND, view.meta());
        if let Some(recorder) = &self.shared.recorder {
            recorder.object(&self.cluster, &view);
        }
        Ok(view)
    }

    fn record<T>(&self, request: &str, reply: Result<T, ReadError>) -> Result<T, ReadError> {
        if let (Some(recorder), Err(error)) = (&self.shared.recorder, &reply) {
            recorder.failure(&self.cluster, request, error);
        }
        reply
    }

    fn replay(&self, request: &str) -> Result<(), ReadError> {
        match &self.source {
            Source::Dump(dump) => dump.failure(&self.cluster, request).map_or(Ok(()), Err),
            Source::Live(_) => Ok(()),
        }
    }
}

fn get_request(kind: &Kind, namespace: &str, name: &str) -> String {
    format!("get {} {namespace}/{name}", kind.qualified())
}

fn unless_unserved<T: Default>(reply: Result<T, ReadError>) -> Result<T, ReadError> {
    match reply {
        Err(ReadError::NotServed(_)) => Ok(T::default()),
        reply => reply,
    }
}
