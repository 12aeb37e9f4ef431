//! The one reader behind the operator, `diagnose` and `collect`. Its source is a cluster or a dump.

use std::{
    any::{Any, TypeId},
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    rc::Rc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    ApiError, Connection, Kind, Pool, Resource, Secret, decode,
    dump::{Dump, Recorder},
};
use crate::{api::Selector, text::quote};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum ReadError {
    #[error("{0}")]
    Forbidden(String),
    #[error("the API server does not serve {0}")]
    NotServed(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    Untrusted(String),
    #[error("not in the files; add the output of `{0}`")]
    NotInFiles(String),
}

impl From<ApiError> for ReadError {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Forbidden(why) => Self::Forbidden(why),
            ApiError::NotServed(kind) => Self::NotServed(kind),
            ApiError::Refused(why) => Self::Malformed(why),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

/// Evidence that was wanted and could not be had.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unread {
    pub what: String,
    pub why: String,
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Empty for all.
    pub namespace: String,
    pub labels: Selector,
    pub field: Option<(&'static str, String)>,
}

impl Query {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn within(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn labelled(self, labels: Selector) -> Self {
        Self { labels, ..self }
    }

    /// Dumps index `type` and `spec.nodeName`.
    pub fn with_field(self, field: &'static str, value: &str) -> Self {
        Self { field: Some((field, value.to_owned())), ..self }
    }

    pub fn field_selector(&self) -> Option<String> {
        self.field.as_ref().map(|(field, value)| format!("{field}={value}"))
    }
}

#[derive(Clone)]
enum Source {
    Live { connection: Connection, pool: Rc<Pool> },
    Dump(Rc<Dump>),
}

type Memo = HashMap<(TypeId, String, String), Rc<dyn Any>>;

/// Shared with the readers of workload clusters that are opened from this one.
#[derive(Default)]
struct Notes {
    memo: RefCell<Memo>,
    workload: RefCell<Option<Connection>>,
    recorder: Option<Rc<Recorder>>,
}

#[derive(Clone)]
pub struct Reader {
    source: Source,
    cluster: Rc<str>,
    notes: Rc<Notes>,
    unread: Rc<RefCell<BTreeSet<Unread>>>,
}

impl Reader {
    pub fn live(cluster: &str, connection: Connection, pool: Rc<Pool>) -> Self {
        Self {
            source: Source::Live { connection, pool },
            cluster: cluster.into(),
            notes: Rc::default(),
            unread: Rc::default(),
        }
    }

    pub fn of_dump(cluster: &str, dump: Rc<Dump>) -> Self {
        Self { source: Source::Dump(dump), cluster: cluster.into(), notes: Rc::default(), unread: Rc::default() }
    }

    /// Notes down all that is read, so that a dump can give the same answers.
    pub fn recording(self, recorder: Rc<Recorder>) -> Self {
        Self { notes: Rc::new(Notes { recorder: Some(recorder), ..Notes::default() }), ..self }
    }

    /// The same reader with a list of gaps of its own, for one of several targets.
    pub fn apart(&self) -> Self {
        Self { unread: Rc::default(), ..self.clone() }
    }

    pub fn cluster(&self) -> &str {
        &self.cluster
    }

    pub async fn serves(&self, kind: &'static Kind, namespace: &str) -> Result<bool, ReadError> {
        match &self.source {
            Source::Dump(dump) => Ok(dump.has(&self.cluster, kind, namespace)),
            Source::Live { connection, .. } => match connection.discover(kind).await {
                Err(ApiError::NotServed(_)) => Ok(false),
                found => Ok(found.map(|_| true)?),
            },
        }
    }

    pub async fn get<T: Resource>(&self, namespace: &str, name: &str) -> Result<Option<T>, ReadError> {
        self.get_json(T::KIND, namespace, name).await?.map(|json| self.view(&json)).transpose()
    }

    /// The whole object. It is never recorded.
    pub async fn get_json(
        &self,
        kind: &'static Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<String>, ReadError> {
        let namespace = if kind.scope == super::Scope::Cluster { "" } else { namespace };
        let request = format!("get {} {namespace}/{name}", kind.qualified());
        self.replay(&request)?;
        let reply = match &self.source {
            Source::Live { connection, .. } => connection.get(kind, namespace, name).await.map_err(Into::into),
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

    /// Hands over each object's JSON, and keeps and records none.
    pub async fn scan(&self, kind: &'static Kind, query: &Query, each: &mut dyn FnMut(&str)) -> Result<(), ReadError> {
        let request = format!("list {} {}", kind.qualified(), query.namespace);
        self.replay(&request)?;
        let reply = match &self.source {
            Source::Live { connection, .. } => connection.list(kind, query, each).await.map_err(Into::into),
            Source::Dump(dump) => dump.list(&self.cluster, kind, query, each),
        };
        self.record(&request, reply)
    }

    /// Reads something once for all the targets that this reader serves.
    pub async fn shared<T: 'static>(
        &self,
        key: &str,
        read: impl Future<Output = Result<T, ReadError>>,
    ) -> Result<Rc<T>, ReadError> {
        let key = (TypeId::of::<T>(), self.cluster.to_string(), key.to_owned());
        let known = self.notes.memo.borrow().get(&key).cloned();
        if let Some(Ok(value)) = known.map(Rc::downcast) {
            return Ok(value);
        }
        let value = Rc::new(read.await?);
        self.notes.memo.borrow_mut().insert(key, value.clone());
        Ok(value)
    }

    /// Goes on without evidence that we may not read, and notes the gap. A passing failure stays an error.
    pub fn optional<T>(&self, what: &str, read: Result<T, ReadError>) -> Result<Option<T>, ReadError> {
        match read {
            Ok(value) => Ok(Some(value)),
            Err(error @ ReadError::Unavailable(_)) => Err(error),
            Err(ReadError::NotServed(_)) => Ok(None),
            Err(error) => {
                self.note_unread(what, &error);
                Ok(None)
            }
        }
    }

    pub fn note_unread(&self, what: &str, why: &dyn ToString) {
        self.unread.borrow_mut().insert(Unread { what: what.to_owned(), why: why.to_string() });
    }

    pub fn take_unread(&self) -> BTreeSet<Unread> {
        self.unread.take()
    }

    /// A reader for the cluster whose kubeconfig is under `key` in a Secret.
    pub async fn workload(&self, namespace: &str, secret: &str, key: &str) -> Result<Self, ReadError> {
        let name = format!("{}/{namespace}/{secret}", self.cluster);
        let request = format!("connect {namespace}/{secret}");
        self.replay(&request)?;
        let pool = match &self.source {
            // Plain files do not say which cluster an object is from.
            Source::Dump(dump) if !dump.is_collected(&self.cluster) => return Ok(self.clone()),
            Source::Dump(_) => return Ok(Self { cluster: name.into(), ..self.clone() }),
            Source::Live { pool, .. } => pool.clone(),
        };
        let connect = async {
            let kubeconfig = self.get::<Secret>(namespace, secret).await?.and_then(|secret| secret.bytes(key));
            let missing = || ReadError::Malformed(format!("there is no Secret {secret} with the key {}", quote(key)));
            pool.connect(&kubeconfig.ok_or_else(missing)?).await
        };
        let connection = self.record(&request, connect.await)?;
        self.notes.workload.replace(Some(connection.clone()));
        Ok(Self { source: Source::Live { connection, pool }, cluster: name.into(), ..self.clone() })
    }

    /// The connection that [`Self::workload`] opened, so that a write goes where its facts came from.
    pub fn workload_connection(&self) -> Option<Connection> {
        self.notes.workload.borrow().clone()
    }

    /// Whether something accepts a TCP connection. Nothing is sent.
    pub async fn knock(&self, host: &str, port: u16) -> Result<(), ReadError> {
        let request = format!("knock {host} {port}");
        self.replay(&request)?;
        match &self.source {
            Source::Dump(dump) if dump.is_collected(&self.cluster) => Ok(()),
            Source::Dump(_) => Err(ReadError::NotInFiles("unsnag collect".to_owned())),
            Source::Live { .. } => {
                let attempt =
                    tokio::time::timeout(Duration::from_secs(2), tokio::net::TcpStream::connect((host, port)));
                let answer = attempt.await.ok().and_then(Result::ok).map(drop);
                self.record(&request, answer.ok_or_else(|| ReadError::Unavailable("no answer".to_owned())))
            }
        }
    }

    /// Whether an absent object is known not to exist, and was not just left out of the files.
    pub fn is_complete(&self) -> bool {
        match &self.source {
            Source::Live { .. } => true,
            Source::Dump(dump) => dump.is_collected(&self.cluster),
        }
    }

    fn view<T: Resource>(&self, json: &str) -> Result<T, ReadError> {
        let mut view: T = decode(json).map_err(|why| ReadError::Malformed(format!("in a {}, {why}", T::KIND.name)))?;
        let kept = |key: &str| T::KIND.annotations.iter().chain(&["unsnag.dev/"]).any(|prefix| key.starts_with(prefix));
        view.meta_mut().annotations.retain(|key, _| kept(key));
        if let Some(recorder) = &self.notes.recorder {
            recorder.object(&self.cluster, &view);
        }
        Ok(view)
    }

    fn record<T>(&self, request: &str, reply: Result<T, ReadError>) -> Result<T, ReadError> {
        if let (Some(recorder), Err(error)) = (&self.notes.recorder, &reply) {
            recorder.failure(&self.cluster, request, error);
        }
        reply
    }

    fn replay(&self, request: &str) -> Result<(), ReadError> {
        match &self.source {
            Source::Dump(dump) => dump.failure(&self.cluster, request).map_or(Ok(()), Err),
            Source::Live { .. } => Ok(()),
        }
    }
}
