//! What a pod depends on or counts against: budgets, quotas, volumes and the objects that it names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Amounts, Pod, VolumeAffinity};
use crate::{
    api::Selector,
    cluster::{Conditions, Ignored, Kind, Labels, Meta, Object, resource, views},
    text::Message,
};

pub type Budget = Object<BudgetSpec, BudgetStatus>;
resource!(Budget, Kind::new("policy", &["v1"], "PodDisruptionBudget", "poddisruptionbudgets"));

pub type Quota = Object<QuotaSpec, QuotaStatus>;
resource!(Quota, Kind::new("", &["v1"], "ResourceQuota", "resourcequotas"));

pub type Claim = Object<ClaimSpec, ClaimStatus>;
resource!(Claim, Kind::new("", &["v1"], "PersistentVolumeClaim", "persistentvolumeclaims"));

pub type PersistentVolume = Object<VolumeSpec, Ignored>;
resource!(PersistentVolume, Kind::new("", &["v1"], "PersistentVolume", "persistentvolumes").cluster_scoped());

resource!(ConfigMap, Kind::new("", &["v1"], "ConfigMap", "configmaps"));

pub static SERVICE_ACCOUNTS: Kind = Kind::new("", &["v1"], "ServiceAccount", "serviceaccounts");

const DRA_VERSIONS: &[&str] = &["v1", "v1beta2", "v1beta1"];
pub static RESOURCE_CLAIMS: Kind = Kind::new("resource.k8s.io", DRA_VERSIONS, "ResourceClaim", "resourceclaims");
pub static RESOURCE_CLAIM_TEMPLATES: Kind =
    Kind::new("resource.k8s.io", DRA_VERSIONS, "ResourceClaimTemplate", "resourceclaimtemplates");
pub static PRIORITY_CLASSES: Kind =
    Kind::new("scheduling.k8s.io", &["v1"], "PriorityClass", "priorityclasses").cluster_scoped();

views! {
    pub struct ClaimSpec { pub storage_class_name: String, pub volume_name: String }

    pub struct ClaimStatus { pub phase: String }

    pub struct VolumeSpec { pub node_affinity: VolumeAffinity }

    pub struct BudgetSpec { pub selector: Option<Selector>, pub unhealthy_pod_eviction_policy: String }

    pub struct BudgetStatus {
pub observed_generation: Option<i64>,
        pub disruptions_allowed: i64,
        pub current_healthy: i64,
        pub desired_healthy: i64,
        pub conditions: Conditions,
    }

    pub struct QuotaSpec { pub scopes: Vec<String>, pub scope_selector: ScopeSelector }

    pub struct ScopeSelector { pub match_expressions: Vec<ScopeTest> }

    pub struct ScopeTest { pub scope_name: String, pub operator: String, pub values: Vec<String> }

    pub struct QuotaStatus { pub hard: Amounts, pub used: Amounts }

    /// Only kapp's own record of an app is read.
    pub struct ConfigMap { pub metadata: Meta, pub data: KappData }

    pub struct KappData { pub spec: Message }

    /// The keys of a ConfigMap or a Secret, without their values.
    pub struct Keys {
        pub metadata: Meta,
        pub data: BTreeMap<String, Unkept>,
        pub binary_data: BTreeMap<String, Unkept>,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "serde::de::IgnoredAny")]
pub struct Unkept;

impl From<serde::de::IgnoredAny> for Unkept {
    fn from(_: serde::de::IgnoredAny) -> Self {
        Self
    }
}

impl Budget {
    /// As the eviction API decides, for a pod that [`Self::applies_to`] it.
    pub fn lets_go(&self, pod: &Pod) -> bool {
        let status = &self.status;
        let is_current = status.observed_generation.is_none_or(|seen| seen >= self.metadata.generation);
        (!pod.is_ready() && self.lets_unready_go(status.current_healthy))
            || (is_current && status.disruptions_allowed > 0)
    }

    fn lets_unready_go(&self, healthy: i64) -> bool {
        self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            || (self.status.desired_healthy > 0 && healthy >= self.status.desired_healthy)
    }

    /// Whether a failed successor could be evicted, once this many Ready pods have been. The budget itself keeps
    /// `desiredHealthy` pods, so only one that asks for none can get in the way.
    pub fn lets_failures_go(&self, evicted: usize) -> bool {
        self.lets_unready_go(i64::MAX) || self.status.current_healthy > evicted as i64
    }

    /// The eviction API asks no budget about a pod that has not started, has ended, or is leaving.
    pub fn applies_to(&self, pod: &Pod) -> bool {
        self.covers(&pod.metadata.labels)
            && pod.status.phase != "Pending"
            && !pod.has_ended()
            && !pod.metadata.is_deleting()
    }

    pub fn covers(&self, labels: &Labels) -> bool {
        self.spec.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}
