//! One API server, with a deadline on every request.

use std::{cell::RefCell, collections::HashMap, error::Error, rc::Rc, time::Duration};

use http::Request;
use kube::{
    Client, Config,
    api::{GetParams, ListParams},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Kind, Query, Scope, views};
use crate::text::{clip, one_line, redact};

const PAGE: u32 = 500;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    /// The named object does not exist, in the API server's own words. A proxy's 404 is not this.
    #[error("{0}")]
    NotFound(String),
    #[error("the API server does not serve {0}")]
    NotServed(String),
    /// Our credentials lack the right.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Conflict(String),
    /// Too many requests, or an eviction that a disruption budget forbids.
    #[error("{0}")]
    Throttled(String),
    /// Validation or admission said no.
    #[error("{0}")]
    Refused(String),
    /// There was no clear answer, so a write may or may not have happened.
    #[error("{0}")]
    Unavailable(String),
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            let first: &dyn Error = &error;
            let deepest = std::iter::successors(Some(first), |error| (*error).source()).last().unwrap_or(first);
            return Self::Unavailable(clip(&one_line(&redact(&deepest.to_string())), 300));
        };
        let message = clip(&one_line(&redact(&status.message)), 1000);
        let names_an_object = status.details.as_ref().is_some_and(|details| !details.name.is_empty());
        match status.code {
            404 if names_an_object => Self::NotFound(message),
            404 => Self::NotServed("that resource".to_owned()),
            401 => Self::Forbidden(format!("the credentials were not accepted: {message}")),
            403 if message.contains("is forbidden: User ") => Self::Forbidden(message),
            409 => Self::Conflict(message),
            429 => Self::Throttled(message),
            // A webhook that cannot be reached gives a 500, yet the write surely did not happen.
            500 if message.contains("failed calling webhook") => Self::Refused(message),
            400 | 402..=407 | 411..=422 => Self::Refused(message),
            _ => Self::Unavailable(message),
        }
    }
}

#[derive(Clone)]
pub struct Connection {
    client: Client,
    deadline: Duration,
    versions: Rc<RefCell<HashMap<&'static Kind, &'static str>>>,
}

impl Connection {
    pub fn new(mut config: Config) -> Result<Self, ApiError> {
        // The client's own retries would repeat writes, and would hang on an eviction that a budget forbids.
        config.default_retry = false;
        // Longer than a watch may stay silent. It ends the lists behind watches, which have no other deadline.
        config.read_timeout = Some(Duration::from_secs(310));
        let agent = http::HeaderValue::from_static(concat!("unsnag/", env!("CARGO_PKG_VERSION")));
        config.headers.push((http::header::USER_AGENT, agent));
        Ok(Self { client: Client::try_from(config)?, deadline: Duration::from_secs(30), versions: Rc::default() })
    }

    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub async fn send<E: ToString>(&self, request: Result<Request<Vec<u8>>, E>) -> Result<String, ApiError> {
        let request = request.map_err(|error| ApiError::Refused(error.to_string()))?;
        match tokio::time::timeout(self.deadline, self.client.request_text(request)).await {
            Ok(reply) => Ok(reply?),
            Err(_) => Err(ApiError::Unavailable(format!("no answer within {}s", self.deadline.as_secs()))),
        }
    }

    pub async fn get_path(&self, path: &str) -> Result<String, ApiError> {
        self.send(Request::get(path).body(Vec::new())).await
    }

    /// Asks which of a kind's versions is served.
    pub async fn discover(&self, kind: &'static Kind) -> Result<&'static str, ApiError> {
        views! {
            struct Served { resources: Vec<Named> }
            struct Named { name: String }
        }
        for version in kind.versions {
            let served: Served = match self.get_path(&root(kind, version)).await {
                Err(ApiError::NotServed(_) | ApiError::NotFound(_)) => continue,
                reply => parse(&reply?)?,
            };
            if served.resources.iter().any(|resource| resource.name == kind.plural) {
                self.versions.borrow_mut().insert(kind, version);
                return Ok(version);
            }
        }
        Err(ApiError::NotServed(kind.qualified()))
    }

    pub async fn collection(&self, kind: &'static Kind, namespace: &str) -> Result<kube::core::Request, ApiError> {
        let known = self.versions.borrow().get(kind).copied();
        let version = match (kind.versions, known) {
            ([only], _) => only,
            (_, Some(known)) => known,
            _ => self.discover(kind).await?,
        };
        let scope = match (kind.scope, namespace) {
            (Scope::Cluster, _) | (_, "") => String::new(),
            _ => format!("/namespaces/{}", segment(namespace)?),
        };
        Ok(kube::core::Request::new(format!("{}{scope}/{}", root(kind, version), kind.plural)))
    }

    pub async fn get(&self, kind: &'static Kind, namespace: &str, name: &str) -> Result<Option<String>, ApiError> {
        let request = self.collection(kind, namespace).await?.get(segment(name)?, &GetParams::default());
        match self.send(request).await {
            Ok(json) => Ok(Some(json)),
            Err(ApiError::NotFound(_)) => Ok(None),
            Err(error) => Err(self.about(kind, error)),
        }
    }

    /// Hands over each object's JSON a page at a time, so that only what the caller keeps adds up.
    pub async fn list(&self, kind: &'static Kind, query: &Query, each: &mut dyn FnMut(&str)) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: kube::core::ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let collection = self.collection(kind, &query.namespace).await?;
        let mut params = ListParams {
            label_selector: Some(query.labels.to_query()).filter(|selector| !selector.is_empty()),
            field_selector: query.field_selector(),
            limit: Some(PAGE),
            ..ListParams::default()
        };
        loop {
            let text = self.send(collection.list(&params)).await.map_err(|error| self.about(kind, error))?;
            let page: Page = parse(&text)?;
            page.items.into_iter().flatten().for_each(|item| each(item.get()));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    fn about(&self, kind: &'static Kind, error: ApiError) -> ApiError {
        let ApiError::NotServed(_) = error else { return error };
        // An upgrade may have retired the version that we found earlier.
        self.versions.borrow_mut().remove(kind);
        ApiError::NotServed(kind.qualified())
    }
}

fn root(kind: &Kind, version: &str) -> String {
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

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, ApiError> {
    serde_json::from_str(text).map_err(|_| ApiError::Unavailable("the reply is not from a Kubernetes API".to_owned()))
}
