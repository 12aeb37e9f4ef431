//! One cluster's API, as the engine and the runbooks see it.

use std::rc::Rc;

use async_trait::async_trait;

use super::{ApiError, Cache, Discovery, Kind, MetricSource, Query, ReadError, Write};
use crate::api::Crash;

/// Objects travel as JSON text. `LiveCluster` is the real one, and the unit tests have one in memory.
#[async_trait(?Send)]
pub trait ApiServer {
    /// Fails with `NotServed` if the kind is known not to exist here.
    async fn discover(&self, kind: &Kind) -> Result<(), ApiError>;

    async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<String>, ApiError>;

    async fn list(&self, kind: &Kind, query: &Query, each: &mut dyn for<'j> FnMut(&'j str)) -> Result<(), ApiError>;

    /// Looks a kind up by the names that an object has for it.
    async fn find_kind(&self, _api_version: &str, name: &str) -> Result<Kind, ApiError> {
        Err(ApiError::NotServed(name.to_owned()))
    }

    async fn served_kinds(&self) -> Result<Discovery, ApiError> {
        Ok(Discovery::default())
    }

    async fn log(&self, pods: &Kind, _crash: &Crash) -> Result<String, ApiError> {
        Err(ApiError::NotServed(format!("{}/log", pods.plural)))
    }

    /// Whether our credentials may patch an object. The question is no write.
    async fn may_patch(&self, kind: &Kind, namespace: &str, name: &str) -> Result<bool, ApiError>;

    /// `None` if every read is to go to the API server.
    fn cache(&self) -> Option<Rc<Cache>> {
        None
    }

    /// Where this cluster's metrics are asked, if anywhere.
    fn metrics(&self) -> Option<Rc<dyn MetricSource>> {
        None
    }

    /// Returns the API server's reply.
    async fn send(&self, write: &Write, purpose: Purpose) -> Result<String, ApiError>;

    /// Opens the cluster whose kubeconfig is in a Secret of this one.
    async fn connect(&self, secret: &SecretKey<'_>, purpose: Purpose) -> Result<Rc<dyn ApiServer>, ReadError>;

    /// Whether something accepts a TCP connection. Nothing is sent.
    async fn tcp_probe(&self, host: &str, port: u16) -> bool;
}

pub struct SecretKey<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub key: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Gives up early on a slow cluster, so that others are not kept waiting.
    Routine,
    /// Waits for a slow cluster, and for a Lease renewal that is on its way.
    Undo,
}

/// A cluster that there is no connection to, with the reason. A repair there fails as any unread one does.
pub struct Unreachable(pub String);

impl Unreachable {
    fn fail<T>(&self) -> Result<T, ApiError> {
        Err(ApiError::Unavailable(self.0.clone()))
    }
}

#[async_trait(?Send)]
impl ApiServer for Unreachable {
    async fn discover(&self, _: &Kind) -> Result<(), ApiError> {
        self.fail()
    }

    async fn get(&self, _: &Kind, _: &str, _: &str) -> Result<Option<String>, ApiError> {
        self.fail()
    }

    async fn list(&self, _: &Kind, _: &Query, _: &mut dyn for<'j> FnMut(&'j str)) -> Result<(), ApiError> {
        self.fail()
    }

    async fn find_kind(&self, _: &str, _: &str) -> Result<Kind, ApiError> {
        self.fail()
    }

    async fn may_patch(&self, _: &Kind, _: &str, _: &str) -> Result<bool, ApiError> {
        self.fail()
    }

    async fn send(&self, _: &Write, _: Purpose) -> Result<String, ApiError> {
        self.fail()
    }

    async fn connect(&self, _: &SecretKey<'_>, _: Purpose) -> Result<Rc<dyn ApiServer>, ReadError> {
        Ok(self.fail()?)
    }

    async fn tcp_probe(&self, _: &str, _: u16) -> bool {
        false
    }
}
