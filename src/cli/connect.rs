//! Finds the cluster as kubectl does.

use std::path::PathBuf;

use kube::{
    Config,
    config::{Kubeconfig, KubeconfigError},
};

use super::outcome::Error;
use crate::cluster::{Connection, client_config, dump::IN_CLUSTER};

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
    /// Its connection takes each new credential that the kubeconfig or a token file gets.
    pub fn only(&self) -> Result<Cluster, Error> {
        if self.contexts.len() > 1 {
            return Err(Error::Usage("this command takes one --context".to_owned()));
        }
        let cluster = self.open(self.contexts.first())?;
        // A pipe can be read only once, and a second try would wait for ever.
        if cluster.name != IN_CLUSTER
            && self.kubeconfig.iter().chain(&listed_files()).all(|file| file.is_file() || !file.exists())
        {
            let (files, context) = (self.clone(), cluster.name.clone());
            cluster
                .connection
                .reload_with(Box::new(move || client_config::of_context(&files.read().ok()?, Some(&context)).ok()));
        }
        Ok(cluster)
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

    /// By the endpoint of its server, the first context that leads to each cluster.
    pub fn contexts_by_endpoint(&self) -> std::collections::HashMap<String, String> {
        let file = self.read().unwrap_or_default();
        let endpoint = |context: &kube::config::NamedContext| {
            let name = &context.context.as_ref()?.cluster;
            let cluster = file.clusters.iter().find(|it| it.name == *name)?.cluster.as_ref()?;
            let endpoint =
                crate::cluster::kubeconfig::endpoint_at(cluster.server.as_ref()?, cluster.tls_server_name.as_deref());
            Some((endpoint?, context.name.clone()))
        };
        file.contexts.iter().rev().filter_map(endpoint).collect()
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
