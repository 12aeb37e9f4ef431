//! Keeps a connection's client true to the files that its credentials come from.

use std::time::{Duration, Instant};

use kube::{Client, Config};
use tracing::{info, warn};

use super::{ApiError, pinned};
use crate::text::digest;

const REREAD_AFTER: Duration = Duration::from_secs(1);

/// Reads the kubeconfig again, with the files that it names.
pub type Reload = Box<dyn Fn() -> Option<Config>>;

pub struct Credentials {
    client: Client,
    config: Config,
    /// Whether the client may have connections that it keeps for the next request.
    is_used: bool,
    fingerprint: String,
    reload: Option<(Reload, Instant)>,
}

fn fingerprint(config: &Config) -> String {
    digest(&[&serde_json::json!([config.auth_info, config.root_cert]).to_string()])
}

fn client(mut config: Config) -> Result<Client, ApiError> {
    // The client's own retries would repeat writes, and would hang on an eviction that a budget forbids.
    config.default_retry = false;
    let agent = http::HeaderValue::from_static(concat!("unsnag/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, agent));
    if pinned::is_needed(&config) { pinned::client(&config) } else { Ok(Client::try_from(config)?) }
}

impl Credentials {
    pub fn new(config: Config) -> Result<Self, ApiError> {
        let (client, fingerprint) = (client(config.clone())?, fingerprint(&config));
        Ok(Self { client, config, is_used: false, fingerprint, reload: None })
    }

    pub fn take_from(&mut self, other: &Self) {
        (self.client, self.config) = (other.client.clone(), other.config.clone());
    }

    /// A client closes its idle connections only when it is dropped. Requests that are under way go on.
    pub fn close_idle(&mut self) {
        if std::mem::take(&mut self.is_used)
            && let Ok(client) = client(self.config.clone())
        {
            self.client = client;
        }
    }

    pub fn reload_with(&mut self, reload: Reload) {
        self.reload = Some((reload, Instant::now()));
    }

    pub fn current(&mut self) -> Client {
        if self.reload.as_ref().is_some_and(|(_, read_at)| read_at.elapsed() > REREAD_AFTER) {
            self.reread();
        }
        self.is_used = true;
        self.client.clone()
    }

    /// Takes new credentials, and never another server.
    pub fn reread(&mut self) {
        let Some((reload, read_at)) = &mut self.reload else { return };
        *read_at = Instant::now();
        let Some(config) = reload().filter(|config| fingerprint(config) != self.fingerprint) else { return };
        self.fingerprint = fingerprint(&config);
        if config.cluster_url != self.config.cluster_url {
            return warn!("the kubeconfig now names another server, which takes a restart");
        }
        match client(config.clone()) {
            Ok(client) => {
                (self.client, self.config) = (client, config);
                info!("took the new credentials");
            }
            Err(error) => warn!(%error, "cannot use the new credentials"),
        }
    }

    pub fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }
}
