//! The status of policies and Runbooks.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whether it can do its job. Its conditions say nothing of how its targets are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation that the conditions describe.
    pub observed_generation: Option<i64>,
    /// Ready, Stalled while it is not, and those of its kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition>,
    /// The operator that last reported on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator: Option<OperatorNote>,
    /// How many objects it governs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub targets: Option<u32>,
    /// The first few targets that look unhealthy and have no record yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clocks: Vec<Clock>,
    /// How the clusters of each ring stand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rings: Vec<RingStatus>,
    /// Where the version of each workload stands, those in flight first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<super::ChangeStatus>,
    /// The operator's notes on what each ring has run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proofs: Vec<super::Proof>,
}

impl PolicyStatus {
    pub fn holds(&self, condition: &str) -> bool {
        self.conditions.iter().any(|it| it.type_ == condition && it.status == "True")
    }
}

/// How to tell whether an operator still runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperatorNote {
    /// The namespace/name of the Lease that it renews. It has none without leader election.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<String>,
    /// When it stopped, if that was a clean stop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_at: Option<Timestamp>,
}

/// A `for` clock that is running.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Clock {
    /// The earliest time at which its record can open.
    pub due: Timestamp,
    /// The target.
    pub target: String,
    /// The problem that it may have.
    pub problem: String,
}

/// How the clusters of one ring stand. Each is counted once, under the worst that holds for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RingStatus {
    /// The ring's name.
    pub name: String,
    /// Clusters that can be read, and have no open record.
    pub healthy: u32,
    /// Clusters with an open record that is neither Running nor Failed.
    pub stuck: u32,
    /// Clusters with a Running record.
    pub repairing: u32,
    /// Clusters with a Failed record.
    pub failed: u32,
    /// Clusters that cannot be read.
    pub unreachable: u32,
    /// The first few that are not healthy, the worst first.
    pub clusters: Vec<ClusterNote>,
    /// The first few that are here although an object in another namespace puts them in an earlier ring.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterNote {
    /// The namespace/name of the cluster's object on the hub.
    pub name: String,
    /// How it stands.
    pub state: ClusterState,
    /// Why it cannot be read, or the record to look at.
    pub message: String,
}

// Ordered from the worst.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::VariantArray,
)]
pub enum ClusterState {
    Failed,
    Unreachable,
    Repairing,
    Stuck,
    Healthy,
}
