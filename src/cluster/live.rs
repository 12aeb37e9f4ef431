//! A real cluster: its connection, the writer, and the way on to its workload clusters.

use std::{rc::Rc, time::Duration};

use async_trait::async_trait;
use serde_json::json;
use tokio::{net::TcpStream, time::timeout};

use super::{
    ApiError, ApiServer, Cache, Connection, Kind, MetricSource, Pool, Purpose, Query, ReadError, Resource, Secret,
    SecretKey, Write, Writer, decode,
};
use crate::text::quote;

#[derive(Clone)]
pub struct LiveCluster {
    pub connection: Connection,
    pub writer: Writer,
    pub pool: Rc<Pool>,
    pub cache: Rc<Cache>,
    pub metrics: Option<Rc<dyn MetricSource>>,
}

impl LiveCluster {
    pub fn new(connection: Connection, writer: Writer, pool: Rc<Pool>) -> Self {
        Self { cache: Rc::new(Cache::new(connection.clone())), connection, writer, pool, metrics: None }
    }

    /// Another cluster, with the same writer, pool and Prometheus.
    pub fn beside(&self, connection: Connection) -> Self {
        Self { cache: Rc::new(self.cache.beside(connection.clone())), connection, ..self.clone() }
    }

    /// For the command line, which needs no Lease to write.
    pub fn unfenced(connection: Connection) -> Self {
        Self::new(connection, Writer::default(), Rc::default())
    }
}

#[async_trait(?Send)]
impl ApiServer for LiveCluster {
    async fn discover(&self, kind: &Kind) -> Result<(), ApiError> {
        self.connection.discover(kind).await.map(drop)
    }

    async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<String>, ApiError> {
        self.connection.get(kind, namespace, name).await
    }

    async fn list(&self, kind: &Kind, query: &Query, each: &mut dyn for<'j> FnMut(&'j str)) -> Result<(), ApiError> {
        self.connection.list(kind, query, each).await.map(drop)
    }

    async fn find_kind(&self, api_version: &str, name: &str) -> Result<Kind, ApiError> {
        self.connection.find_kind(api_version, name).await
    }

    async fn served_kinds(&self) -> Result<super::Discovery, ApiError> {
        self.connection.served_kinds().await
    }

    async fn log(&self, pods: &Kind, crash: &crate::api::Crash) -> Result<String, ApiError> {
        self.connection.log(pods, crash).await
    }

    async fn may_patch(&self, kind: &Kind, namespace: &str, name: &str) -> Result<bool, ApiError> {
        let asked = json!({"verb": "patch", "group": kind.group, "resource": kind.plural, "namespace": namespace, "name": name});
        self.connection.is_allowed(asked).await
    }

    fn cache(&self) -> Option<Rc<Cache>> {
        Some(self.cache.clone())
    }

    fn metrics(&self) -> Option<Rc<dyn MetricSource>> {
        self.metrics.clone()
    }

    async fn send(&self, write: &Write, purpose: Purpose) -> Result<String, ApiError> {
        if purpose == Purpose::Undo {
            self.writer.await_renewal().await;
        }
        let reply = self.writer.send(&self.connection, write).await;
        self.cache.note_write(write);
        reply
    }

    async fn connect(&self, secret: &SecretKey<'_>, purpose: Purpose) -> Result<Rc<dyn ApiServer>, ReadError> {
        let SecretKey { namespace, name, key } = *secret;
        let json = self.get(Secret::KIND, namespace, name).await?;
        let secret = json.map(|json| decode::<Secret>(&json)).transpose().map_err(ReadError::Malformed)?;
        let missing = || ReadError::Malformed(format!("there is no Secret {name} with the key {}", quote(key)));
        let kubeconfig = secret.and_then(|secret| secret.bytes(key)).ok_or_else(missing)?;
        let connection = match purpose {
            Purpose::Routine => self.pool.connect(&kubeconfig).await?,
            Purpose::Undo => self.pool.connect_patiently(&kubeconfig)?,
        };
        let cache = self.cache.of_workload(super::pool::key_of(&kubeconfig), &connection);
        Ok(Rc::new(Self { connection, cache, ..self.clone() }))
    }

    async fn tcp_probe(&self, host: &str, port: u16) -> bool {
        matches!(timeout(Duration::from_secs(2), TcpStream::connect((host, port))).await, Ok(Ok(_)))
    }
}
