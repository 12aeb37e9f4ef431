//! What rings have proved, and where each change stands. Both are in a MultiClusterPolicy's status.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What one ring has run on one target, as hashes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Proof {
    /// How the hashes were made. A proof with another formula is not used.
    pub formula: u32,
    /// The install whose clusters ran it.
    pub install: String,
    /// The ring's name.
    pub ring: String,
    /// Such as "DaemonSet kube-system/agent".
    pub target: String,
    /// Tells these revisions in these clusters from any others.
    pub state: String,
    /// Since when the ring has run them without trouble.
    pub since: Timestamp,
    /// Until when that was seen. It is a proof once that is a whole bake.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The failure that suspends it until its record is retried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended_by: Option<String>,
    /// Each stands for one fact about the template or the images, and holds no value.
    #[schemars(with = "String")]
    pub hashes: Hashes,
}

/// Stored as one string, twelve hexadecimal digits for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Hashes(pub BTreeSet<u64>);

impl From<String> for Hashes {
    fn from(text: String) -> Self {
        let hash = |start| u64::from_str_radix(text.get(start..start + 12)?, 16).ok();
        Self((0..text.len()).step_by(12).filter_map(hash).collect())
    }
}

impl From<Hashes> for String {
    fn from(hashes: Hashes) -> Self {
        hashes.0.iter().map(|hash| format!("{hash:012x}")).collect()
    }
}

/// The change that a record in a managed cluster is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordedChange {
    /// Equal for two records whose changes differ in nothing outside perCluster.
    pub id: String,
    /// The hashes by which a proof of this change is known.
    #[schemars(with = "String")]
    pub hashes: Hashes,
    /// The images of the old pods.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub running: String,
    /// The last attempt that failed by its change's fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<FailedChange>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FailedChange {
    /// The attempt's number.
    pub attempt: u32,
    /// When it failed.
    pub at: Timestamp,
    /// The hashes of the change as it was then.
    #[schemars(with = "String")]
    pub hashes: Hashes,
}

/// Where the version of one workload stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ChangeStatus {
    /// The workload's kind.
    pub kind: String,
    /// Its namespace, in every cluster.
    pub namespace: String,
    /// Its name, in every cluster.
    pub name: String,
    /// Whether some cluster has yet to run what it is meant to, or a ring bakes.
    pub in_flight: bool,
    /// In the order of the policy.
    pub rings: Vec<RingProgress>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RingProgress {
    /// The ring's name.
    pub name: String,
    /// The images that its templates ask for, the most common first.
    pub wanted: Vec<Version>,
    /// The images that its clusters run on all pods, or still run on some.
    pub running: Vec<Version>,
    /// How many clusters run their template on all pods, and have no open record.
    pub done: u32,
    /// How many clusters have the workload, or cannot be read.
    pub clusters: u32,
    /// When its bake ends, if nothing goes wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bakes_until: Option<Timestamp>,
    /// The worst thing that keeps it from being done, or from proving the change.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub blocker: String,
    /// The record that says more of that.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub record: String,
    /// What that record waits for, or how it has ended.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Version {
    /// Without their registries.
    pub images: String,
    /// In how many clusters.
    pub clusters: u32,
}
