//! The parts of a node that are read.

use std::fmt;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::quantity::Amounts;
use crate::cluster::{Condition, Conditions, Interned, Kind, Object, Truth, resource, views};

pub type Node = Object<NodeSpec, NodeStatus>;
resource!(Node, Kind::new("", &["v1"], "Node", "nodes").cluster_scoped());

views! {
    pub struct NodeSpec { pub taints: Vec<Taint>, pub unschedulable: bool }

    pub struct NodeStatus {
        pub allocatable: Interned<Amounts>,
        pub conditions: Conditions,
        pub node_info: Platform,
    }

    pub struct Platform {
        pub operating_system: String,
        pub architecture: String,
        #[serde(rename = "bootID", skip_serializing)]
        pub boot_id: String,
        #[serde(skip_serializing)]
        pub container_runtime_version: String,
    }

    pub struct Taint { pub key: String, pub value: String, pub effect: String }
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.status.conditions.is_true("Ready")
    }

    /// Its kubelet has stopped reporting.
    pub fn is_silent(&self) -> bool {
        self.status.conditions.get("Ready").is_some_and(|ready| ready.status == Truth::Unknown)
    }

    /// An autoscaler or the cloud is about to remove it.
    pub fn is_retiring(&self) -> bool {
        self.metadata.is_deleting() || self.spec.taints.iter().any(|taint| taint.meaning() == TaintMeaning::Retiring)
    }

    /// Its kubelet lives, and starts hostNetwork pods. A kubelet with several complaints lists them in brackets.
    pub fn lacks_only_its_cni(&self) -> bool {
        self.status.conditions.get("Ready").is_some_and(|ready| {
            ready.status == Truth::False
                && ready.message.contains("NetworkPluginNotReady")
                && !ready.message.starts_with('[')
        })
    }

    /// When its Ready condition last changed.
    pub fn readiness_since(&self) -> Option<Timestamp> {
        self.status.conditions.get("Ready")?.last_transition_time
    }

    pub fn pressure(&self) -> Option<&Condition> {
        let conditions = self.status.conditions.0.iter();
        conditions.filter(|it| it.status == Truth::True).find(|it| it.r#type.ends_with("Pressure"))
    }

    /// Its own conditions and those of detectors, where they say that something is wrong.
    pub fn bad_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.status.conditions.0.iter().filter(|condition| match good_status(&condition.r#type) {
            Some(Truth::True) => {
                condition.status == Truth::False || (condition.r#type == "Ready" && condition.status != Truth::True)
            }
            Some(_) => condition.status == Truth::True,
            None => false,
        })
    }

    pub fn is_control_plane(&self) -> bool {
        let has_role = |role: &&str| {
            self.metadata.label(&format!("node-role.kubernetes.io/{role}")).is_some()
                || self.metadata.label("kubernetes.io/role") == Some(role)
        };
        ["control-plane", "master"].iter().any(has_role)
    }

    pub fn platform(&self) -> String {
        let Platform { operating_system, architecture, .. } = &self.status.node_info;
        let os = self.metadata.label("kubernetes.io/os").unwrap_or(operating_system);
        format!("{os}/{}", self.metadata.label("kubernetes.io/arch").unwrap_or(architecture))
    }
}

/// What a node condition of this name says when all is healthy. `None` if it only informs.
pub(super) fn good_status(name: &str) -> Option<Truth> {
    const GOOD: [&str; 16] = [
        "Ready",
        "Healthy",
        "Available",
        "Reachable",
        "Up",
        "OK",
        "Ok",
        "Running",
        "Installed",
        "Initialized",
        "Configured",
        "Registered",
        "Synced",
        "Valid",
        "Voter",
        "Working",
    ];
    const NEWS: [&str; 9] =
        ["Scheduled", "Changed", "Maintenance", "Drain", "Terminat", "Preempt", "Deprecated", "Upgrad", "Enabled"];
    match GOOD.iter().find_map(|word| name.strip_suffix(word)) {
        Some(rest) if !rest.ends_with("Not") => Some(Truth::True),
        None if NEWS.iter().any(|word| name.contains(word)) => None,
        _ => Some(Truth::False),
    }
}

/// Only a taint that people chose is to be tolerated. The others report the state of their node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaintMeaning {
    Chosen,
    Pressure,
    NoNetwork,
    /// It is down or cordoned.
    Outage,
    Starting,
    Retiring,
}

impl TaintMeaning {
    pub fn of(key: &str) -> Self {
        match key.split_once('/').unwrap_or(("", key)) {
            ("node.kubernetes.io", "not-ready" | "unreachable" | "unschedulable" | "out-of-service") => Self::Outage,
            ("node.kubernetes.io", "network-unavailable") => Self::NoNetwork,
            ("node.kubernetes.io", "disk-pressure" | "memory-pressure" | "pid-pressure") => Self::Pressure,
            ("node.cloudprovider.kubernetes.io", "shutdown") => Self::Outage,
            ("", "ToBeDeletedByClusterAutoscaler")
            | ("karpenter.sh", "disrupted" | "disruption")
            | ("cloud.google.com", "impending-node-termination")
            | ("aws-node-termination-handler", "spot-itn" | "asg-lifecycle-termination") => Self::Retiring,
            (_, "uninitialized" | "agent-not-ready") | ("karpenter.sh", "unregistered") => Self::Starting,
            (prefix, _) if prefix.ends_with("-taint.cluster-autoscaler.kubernetes.io") => Self::Starting,
            _ => Self::Chosen,
        }
    }
}

impl Taint {
    /// The narrowest toleration that matches it.
    pub fn toleration(&self) -> Value {
        match self.value.as_str() {
            "" => json!({"key": self.key, "operator": "Exists", "effect": self.effect}),
            value => json!({"key": self.key, "operator": "Equal", "value": value, "effect": self.effect}),
        }
    }

    pub fn meaning(&self) -> TaintMeaning {
        TaintMeaning::of(&self.key)
    }

    pub fn marks_an_outage(&self) -> bool {
        self.meaning() == TaintMeaning::Outage
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}:{}", self.key, if self.value.is_empty() { "" } else { "=" }, self.value, self.effect)
    }
}
