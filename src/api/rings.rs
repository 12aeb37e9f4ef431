//! `MultiClusterPolicy`: a policy's fields, and the rings of managed clusters that it goes through.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Mode, Problem, Selector, Span};

/// The built-in problems that a managed cluster is looked at for. The others belong to a hub.
pub const MANAGED_PROBLEMS: [Problem; 3] =
    [Problem::OnDeleteRolloutStalled, Problem::StatefulSetRolloutStalled, Problem::RolloutBlocked];

/// What a MultiClusterPolicy's spec has beyond a RemediationPolicy's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RingsSpec {
    /// Fields whose value differs from cluster to cluster, as a plan names them. `*` stands for any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 256), pattern(r"[^*]")))]
    pub per_cluster: Vec<String>,
    /// The managed clusters, in the order of their repair. A cluster is in the first ring that selects it.
    #[schemars(length(min = 1, max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub rings: Vec<Ring>,
}

/// Clusters that are repaired together, once every earlier ring has proved the change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ring {
    /// Shown in records and in the status.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Labels of the cluster's object on the hub. Unset, every cluster that no earlier ring has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// How long this ring's targets must run a change with no problem before a later ring gets it. The default is 10m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bake: Option<Span>,
    /// A stricter mode than the policy's, for this ring.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
}

impl Ring {
    /// A ring can only be stricter than its policy.
    pub fn mode_under(&self, of_policy: Mode) -> Mode {
        self.mode.map_or(of_policy, |own| own.min(of_policy))
    }

    pub fn bake(&self) -> Span {
        self.bake.unwrap_or(Span::minutes(10))
    }
}
