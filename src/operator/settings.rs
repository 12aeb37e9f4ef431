//! What an operator is started with.

use std::{path::PathBuf, rc::Rc, time::Duration};

use crate::{
    api::Span,
    cluster::{Connection, MetricSource},
    inventory::ClusterSource,
};

pub struct Settings {
    /// Where policies, records and the Lease are.
    pub home: Connection,
    /// Where targets are.
    pub target: Connection,
    pub install: String,
    pub prometheus: Option<Rc<dyn MetricSource>>,
    /// Where on the hub managed clusters are found. With none, MultiClusterPolicies are not read.
    pub cluster_sources: Vec<ClusterSource>,
    /// The file with the webhook's URL.
    pub notify_url_file: Option<PathBuf>,
    pub notify_format: super::notify::Format,
    /// Whether to take over from the leader, undo what is running, and exit.
    pub only_undoes: bool,
    /// Of local targets. Empty for all.
    pub namespaces: Vec<String>,
    /// Of the objects that stand for managed clusters. Empty for the same.
    pub cluster_namespaces: Vec<String>,
    /// The Lease's namespace, if a leader is to be elected.
    pub election: Option<String>,
    /// How long the others wait for a leader that has stopped renewing.
    pub lease_term: Duration,
    pub keep_closed_for: Span,
    /// `None` lets it grow with the number of clusters.
    pub keep_closed: Option<usize>,
}

impl Settings {
    /// The namespaces in which to watch, where an empty name stands for all.
    pub fn namespaces(&self) -> Vec<String> {
        if self.namespaces.is_empty() { vec![String::new()] } else { self.namespaces.clone() }
    }

    pub fn cluster_namespaces(&self) -> Vec<String> {
        if self.cluster_namespaces.is_empty() { self.namespaces() } else { self.cluster_namespaces.clone() }
    }

    /// Whether a local target is within `--namespaces`.
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|covered| covered == namespace)
    }
}
