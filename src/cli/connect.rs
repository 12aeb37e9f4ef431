//! Finds the cluster as kubectl does.

use std::{path::PathBuf, time::Duration};

use kube::{
    Config,
    config::{Kubeconfig, KubeconfigError},
};
use tracing::{info, warn};

use super::outcome::Error;
use crate::{
    cluster::{Connection, client_config, dump::IN_CLUSTER},
    text::digest,
};

const RELOAD: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Clusters {
    pub kubeconfig: Option<PathBuf>,
    pub contexts: Vec<String>,
}

pub struct Cluster {
    /// The context's name.
    pub name: String,
    /// The context's namespace, or the pod's.
    pub namespace: String,
    pub connection: Connection,
}

impl Clusters {
    pub fn only(&self) -> Result<Cluster, Error> {
        match self.contexts.as_slice() {
            [] | [_] => self.open(self.contexts.first()),
            _ => Err(Error::Usage("this command takes one --context".to_owned())),
        }
    }

    pub fn open(&self, context: Option<&String>) -> Result<Cluster, Error> {
        let was_named = self.kubeconfig.is_some() || context.is_some() || !listed_files().is_empty();
        match self.read() {
            Ok(file) => Cluster::in_file(&file, context),
            // A kubeconfig that was asked for and is broken must not fall back on another cluster.
            Err(error) if was_named => Err(error),
            Err(error) => Cluster::new(IN_CLUSTER, Config::incluster().map_err(|_| error)?),
        }
    }

    pub fn read(&self) -> Result<Kubeconfig, Error> {
        let files = match (&self.kubeconfig, listed_files()) {
            (Some(file), _) => vec![file.clone()],
            (None, listed) if listed.is_empty() => return Kubeconfig::read().map_err(unusable),
            (None, listed) if listed.iter().any(|file| file.exists()) => {
                listed.into_iter().filter(|file| file.exists()).collect()
            }
            (None, listed) => listed,
        };
        let merge = |merged: Kubeconfig, path: &PathBuf| {
            let mut file = Kubeconfig::read_from(path)?;
            file.current_context.take_if(|name| name.is_empty());
            merged.merge(file)
        };
        files.iter().try_fold(Kubeconfig::default(), merge).map_err(unusable)
    }

    /// Gives a connection each new credential that its kubeconfig or token file gets, and never another server.
    pub async fn keep_current(self, cluster: String, connection: Connection) {
        let load = || client_config::of_context(&self.read().ok()?, Some(&cluster)).ok();
        let fingerprint =
            |config: &Config| digest(&[&serde_json::json!([config.auth_info, config.root_cert]).to_string()]);
        let Some(first) = load().filter(|_| cluster != IN_CLUSTER) else { return };
        let mut known = fingerprint(&first);
        loop {
            tokio::time::sleep(RELOAD).await;
            let Some(config) = load().filter(|config| fingerprint(config) != known) else { continue };
            known = fingerprint(&config);
            if config.cluster_url != first.cluster_url {
                warn!(context = cluster, "the kubeconfig now names another server, which takes a restart");
                continue;
            }
            match Connection::new(config) {
                Ok(renewed) => {
                    connection.take_credentials_of(&renewed);
                    info!(context = cluster, "took the new credentials");
                }
                Err(error) => warn!(context = cluster, %error, "cannot use the new credentials"),
            }
        }
    }
}

impl Cluster {
    fn new(name: &str, config: Config) -> Result<Self, Error> {
        Ok(Self {
            name: name.to_owned(),
            namespace: config.default_namespace.clone(),
            connection: Connection::new(config)?,
        })
    }

    pub fn in_file(file: &Kubeconfig, context: Option<&String>) -> Result<Self, Error> {
        let name = context.or(file.current_context.as_ref()).filter(|name| !name.is_empty()).map(String::as_str);
        Self::new(name.unwrap_or_default(), client_config::of_context(file, name).map_err(Error::Kubeconfig)?)
    }
}

fn listed_files() -> Vec<PathBuf> {
    let list = std::env::var_os("KUBECONFIG").unwrap_or_default();
    std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
}

fn unusable(error: KubeconfigError) -> Error {
    Error::Kubeconfig(match error {
        // The parser's message quotes the file.
        KubeconfigError::Parse(_) => "it is not valid YAML, or not a kubeconfig".to_owned(),
        error => error.to_string(),
    })
}
