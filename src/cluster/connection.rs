//! One API server, with a deadline on every request.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use http::{Request, StatusCode, header::RETRY_AFTER};
use kube::{
    Client, Config,
    api::{GetParams, ListParams, LogParams},
    core::Status,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout_at},
};

use super::{
    ApiError, Kind, Namespace, Query, ReadError, Resource, Scope,
    credentials::{Credentials, Reload},
    decode,
    kubeconfig::inline_config,
};

use crate::api::Crash;

const LOG_LINES: i64 = 200;
const LOG_BYTES: i64 = 1 << 20;
/// A page is held twice while it is read. Many lists can begin at once, so their first pages are small.
const FIRST_PAGE: u32 = 50;
const LATER_PAGES: u32 = 250;
/// As often as kubectl.
const READ_RETRIES: u32 = 10;
/// For a 429 that does not say how long to wait.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Connection {
    /// Shared by all copies, so that new credentials reach each of them.
    credentials: Rc<RefCell<Credentials>>,
    pub(super) deadline: Duration,
    pub(super) versions: Rc<RefCell<HashMap<Kind, String>>>,
    pub(super) declared: Rc<RefCell<HashMap<Kind, Kind>>>,
    /// Long lists take turns, which bounds their memory however many there are.
    later_page: Rc<Semaphore>,
}

struct Failure {
    error: ApiError,
    /// Set if the server is only busy.
    retry_after: Option<Duration>,
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self { error, retry_after: None }
    }
}

impl Connection {
    pub fn new(config: Config) -> Result<Self, ApiError> {
        let (deadline, later_page) = (Duration::from_secs(30), Rc::new(Semaphore::new(1)));
        Ok(Self {
            credentials: Rc::new(RefCell::new(Credentials::new(config)?)),
            deadline,
            versions: Rc::default(),
            declared: Rc::default(),
            later_page,
        })
    }

    /// From a kubeconfig that was found in a Secret.
    pub fn untrusted(kubeconfig: &[u8]) -> Result<Self, ReadError> {
        let config = inline_config(kubeconfig).map_err(|why| ReadError::Untrusted(why.to_string()))?;
        Self::new(config).map_err(|_| ReadError::Untrusted("its certificates or key cannot be used".to_owned()))
    }

    /// The uid of the namespace kube-system, which tells one cluster from another.
    pub async fn cluster_uid(&self) -> Result<String, ApiError> {
        let json = self.get(Namespace::KIND, "", "kube-system").await?;
        let namespace = json.and_then(|json| decode::<Namespace>(&json).ok()).unwrap_or_default();
        Some(namespace.metadata.uid).filter(|uid| !uid.is_empty()).ok_or_else(not_kubernetes)
    }

    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    pub(super) fn client(&self) -> Client {
        self.credentials.borrow_mut().current()
    }

    /// From now on, each request has the credentials that `reload` finds.
    pub fn reload_with(&self, reload: Reload) {
        self.credentials.borrow_mut().reload_with(reload);
    }

    /// Watches that are open keep the old credentials until they end.
    pub fn take_credentials_of(&self, other: &Self) {
        self.credentials.borrow_mut().take_from(&other.credentials.borrow());
    }

    /// Each takes some 50 KB, which adds up over a thousand clusters.
    pub fn close_idle(&self) {
        self.credentials.borrow_mut().close_idle();
    }

    /// Sends a request once, whatever the answer.
    pub async fn send<E: ToString>(&self, request: Result<Request<Vec<u8>>, E>) -> Result<String, ApiError> {
        self.exchange(request, Instant::now() + self.deadline).await.map_err(|failure| failure.error)
    }

    /// Sends a read again for as long as the server asks us to come back, within the one deadline.
    pub(super) async fn read<E: ToString>(
        &self,
        request: impl Fn() -> Result<Request<Vec<u8>>, E>,
    ) -> Result<String, ApiError> {
        let deadline = Instant::now() + self.deadline;
        let mut retries = 0;
        loop {
            let failure = match self.exchange(request(), deadline).await {
                Ok(text) => return Ok(text),
                Err(failure) => failure,
            };
            let time_left = deadline.saturating_duration_since(Instant::now());
            match failure.retry_after {
                Some(wait) if wait < time_left && retries < READ_RETRIES => sleep(wait).await,
                _ => return Err(failure.error),
            }
            retries += 1;
        }
    }

    async fn exchange<E: ToString>(
        &self,
        request: Result<Request<Vec<u8>>, E>,
        deadline: Instant,
    ) -> Result<String, Failure> {
        String::from_utf8(self.exchange_bytes(request, deadline).await?).map_err(|_| not_kubernetes().into())
    }

    async fn exchange_bytes<E: ToString>(
        &self,
        request: Result<Request<Vec<u8>>, E>,
        deadline: Instant,
    ) -> Result<Vec<u8>, Failure> {
        let request = request.map_err(|error| ApiError::Refused(error.to_string()))?;
        let exchange = async {
            let (client, sent_with) = (self.client(), self.credentials.borrow().fingerprint());
            let mut reply = client.send(request.clone().map(Into::into)).await?;
            // A 401 has changed nothing, so even a write can be sent again with a token that has just been rotated.
            if reply.status() == StatusCode::UNAUTHORIZED {
                self.credentials.borrow_mut().reread();
                if self.credentials.borrow().fingerprint() != sent_with {
                    reply = self.client().send(request.map(Into::into)).await?;
                }
            }
            let (head, body) = reply.into_parts();
            Ok::<_, kube::Error>((head, body.collect_bytes().await?))
        };
        let too_late = |_| ApiError::Unavailable(format!("no answer within {}s", self.deadline.as_secs()));
        let (head, body) = timeout_at(deadline, exchange).await.map_err(too_late)?.map_err(ApiError::from)?;
        if head.status.is_success() {
            return Ok(body.into());
        }
        let status = serde_json::from_slice::<Status>(&body).ok().filter(|status| status.code != 0);
        let status = status.unwrap_or_else(|| {
            let text = format!("{} {}", head.status, String::from_utf8_lossy(&body));
            Status::failure(text.trim(), "").with_code(head.status.as_u16())
        });
        let asked = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = match head.status {
            StatusCode::TOO_MANY_REQUESTS => Some(asked.map_or(DEFAULT_RETRY_AFTER, Duration::from_secs)),
            code if code.is_server_error() => asked.map(Duration::from_secs),
            _ => None,
        };
        Err(Failure { error: kube::Error::Api(status.boxed()).into(), retry_after })
    }

    pub async fn get_path(&self, path: &str) -> Result<String, ApiError> {
        self.read(|| Request::get(path).body(Vec::new())).await
    }

    pub async fn collection(&self, kind: &Kind, namespace: &str) -> Result<kube::core::Request, ApiError> {
        let kind = &self.complete(kind).await?;
        let known = self.versions.borrow().get(kind).cloned();
        let version = match known {
            Some(known) => known,
            None if kind.other_versions.is_empty() => kind.preferred_version.to_string(),
            None => self.discover(kind).await?,
        };
        let scope = match (kind.scope, namespace) {
            (Scope::Cluster, _) | (_, "") => String::new(),
            _ => format!("/namespaces/{}", segment(namespace)?),
        };
        Ok(kube::core::Request::new(format!("{}{scope}/{}", root(kind, &version), kind.plural)))
    }

    /// `None` only if the API server itself says that the object does not exist.
    pub async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<String>, ApiError> {
        let (collection, name) = (self.collection(kind, namespace).await?, segment(name)?);
        match self.read(|| collection.get(name, &GetParams::default())).await {
            Ok(json) => Ok(Some(json)),
            Err(ApiError::NotFound(_)) => Ok(None),
            Err(error) => Err(self.explain(kind, error).await),
        }
    }

    /// The end of a container's log.
    pub async fn log(&self, pods: &Kind, crash: &Crash) -> Result<String, ApiError> {
        let (collection, name) = (self.collection(pods, &crash.namespace).await?, segment(&crash.pod)?);
        let params = LogParams {
            container: Some(crash.container.clone()),
            previous: crash.has_restarted,
            tail_lines: Some(LOG_LINES),
            limit_bytes: Some(LOG_BYTES),
            ..LogParams::default()
        };
        let reply = self.exchange_bytes(collection.logs(name, &params), Instant::now() + self.deadline).await;
        Ok(String::from_utf8_lossy(&reply.map_err(|failure| failure.error)?).into_owned())
    }

    /// Hands over each object's JSON a page at a time, so that only what the caller keeps adds up.
    /// Returns the list's resourceVersion.
    pub async fn list(&self, kind: &Kind, query: &Query, each: &mut dyn FnMut(&str)) -> Result<String, ApiError> {
        self.list_pages(kind, query, async |json: &str| each(json)).await
    }

    pub(super) async fn list_pages(
        &self,
        kind: &Kind,
        query: &Query,
        mut each: impl AsyncFnMut(&str),
    ) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: kube::core::ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let collection = self.collection(kind, &query.namespace).await?;
        let mut params = ListParams {
            label_selector: query.label_selector(),
            field_selector: query.field_selector(),
            limit: Some(FIRST_PAGE),
            ..ListParams::default()
        };
        loop {
            let _turn = if params.continue_token.is_some() { self.later_page.acquire().await.ok() } else { None };
            let request =
                || if query.is_for_metadata { collection.list_metadata(&params) } else { collection.list(&params) };
            let text = match self.read(request).await {
                Ok(text) => text,
                Err(error) => return Err(self.explain(kind, error).await),
            };
            let page: Page = parse(&text)?;
            for item in page.items.into_iter().flatten() {
                each(item.get()).await;
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            params.limit = Some(LATER_PAGES);
            if params.continue_token.is_none() {
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    /// A 404 that names no object comes from a kind that is gone, from a retired version, or from a proxy.
    async fn explain(&self, kind: &Kind, error: ApiError) -> ApiError {
        if error != ApiError::UnknownPath {
            return error;
        }
        self.versions.borrow_mut().remove(kind);
        self.discover(kind).await.err().unwrap_or(error)
    }
}

pub(super) fn root(kind: &Kind, version: &str) -> String {
    format!("/{}/{}", if kind.group.is_empty() { "api" } else { "apis" }, kind.api_version(version))
}

/// Names come from objects and messages that others wrote, and must not steer a request elsewhere.
pub(super) fn segment(name: &str) -> Result<&str, ApiError> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
    if plain && !matches!(name, "" | "." | "..") {
        Ok(name)
    } else {
        Err(ApiError::Refused(format!("{name:?} is not the name of an object")))
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, ApiError> {
    serde_json::from_str(text).map_err(|_| not_kubernetes())
}

fn not_kubernetes() -> ApiError {
    ApiError::Unavailable("the reply is not from a Kubernetes API".to_owned())
}
