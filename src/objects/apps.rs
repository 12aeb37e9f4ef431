//! The parts of DaemonSets, Deployments and StatefulSets that are read.

use std::{ops::Range, rc::Rc};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    pod::{Named, PodSpec},
    storage,
};
use crate::{
    api::{Command, Selector, Target},
    cluster::{Conditions, Ignored, Kind, Labels, Meta, Object, resource, views},
};

pub const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
pub const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
const ANNOTATIONS: &[&str] = &[
    TEMPLATE_GENERATION,
    DEPLOYMENT_REVISION,
    "argocd.argoproj.io/tracking-id",
    "meta.helm.sh/",
    "components.gke.io/component-name",
];

pub type DaemonSet = Object<DaemonSetSpec, Counters>;
resource!(DaemonSet, Kind::new("apps", &["v1"], "DaemonSet", "daemonsets").keeping(ANNOTATIONS));

pub type Deployment = Object<DeploymentSpec, Replicas>;
resource!(Deployment, Kind::new("apps", &["v1"], "Deployment", "deployments").keeping(ANNOTATIONS));

pub type StatefulSet = Object<StatefulSetSpec, StatefulSetStatus>;
resource!(StatefulSet, Kind::new("apps", &["v1"], "StatefulSet", "statefulsets").keeping(ANNOTATIONS));

pub type ReplicaSet = Object<Ignored, Replicas>;
resource!(ReplicaSet, Kind::new("apps", &["v1"], "ReplicaSet", "replicasets").keeping(&[DEPLOYMENT_REVISION]));

resource!(Revision, Kind::new("apps", &["v1"], "ControllerRevision", "controllerrevisions"));
views! {
    pub struct DaemonSetSpec {
#[serde(skip_serializing)]
pub revision_history_limit: Option<usize>,
        pub selector: Selector,
        pub template: Template,
        pub update_strategy: Strategy,
        pub min_ready_seconds: i64,
    }

    pub struct Strategy {
        pub r#type: StrategyType,
        pub rolling_update: Option<Pace>,
    }

    pub struct Pace {
        pub max_unavailable: Option<IntOrString>,
        pub max_surge: Option<IntOrString>,
        /// A StatefulSet's pods below this position keep their revision.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub partition: Option<u32>,
    }

    pub struct Counters {
        pub observed_generation: i64,
        pub desired_number_scheduled: u32,
        pub current_number_scheduled: u32,
        pub updated_number_scheduled: u32,
        #[serde(skip_serializing)]
        pub number_ready: u32,
        pub number_misscheduled: u32,
        pub number_unavailable: u32,
    }

    pub struct DeploymentSpec {
        pub selector: Selector,
        pub template: Template,
        pub replicas: Option<u32>,
        pub paused: bool,
        pub min_ready_seconds: i64,
        pub strategy: DeploymentStrategy,
    }

    pub struct DeploymentStrategy { pub r#type: String, pub rolling_update: Option<Pace> }

    pub struct StatefulSetSpec {
        pub selector: Selector,
        pub template: Template,
        pub replicas: Option<u32>,
        pub update_strategy: Strategy,
        pub min_ready_seconds: i64,
        pub pod_management_policy: String,
        pub service_name: String,
        pub ordinals: Ordinals,
        pub volume_claim_templates: Vec<ClaimTemplate>,
    }

    pub struct Ordinals { pub start: u32 }

    pub struct ClaimTemplate { pub metadata: Named }

    pub struct StatefulSetStatus {
        pub observed_generation: i64,
        pub replicas: u32,
        pub ready_replicas: u32,
        pub updated_replicas: u32,
        pub current_revision: String,
        pub update_revision: String,
    }

    pub struct Replicas {
        pub observed_generation: i64,
        pub replicas: u32,
        pub updated_replicas: u32,
        pub available_replicas: u32,
        pub conditions: Conditions,
    }

    pub struct Revision {
        pub metadata: Meta,
        pub revision: i64,
        /// It holds environment values, so it is never written out.
        #[serde(skip_serializing)]
        pub data: Value,
    }

    pub struct TemplateMeta { pub labels: Labels }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum StrategyType {
    #[default]
    RollingUpdate,
    OnDelete,
    /// One that a later Kubernetes has added, such as `Recreate`.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Template {
    pub metadata: TemplateMeta,
    pub spec: PodSpec,
    /// Whether a restart may break the volumes that it serves. A dump keeps this, and not the mounts that show it.
    #[serde(rename = "servesMounts", skip_serializing_if = "std::ops::Not::not")]
    pub serves_mounts: bool,
    /// For the dry run. It holds environment values, so it is never written out.
    #[serde(skip_serializing)]
    pub whole: Value,
}

impl TryFrom<Value> for Template {
    type Error = serde_json::Error;

    fn try_from(whole: Value) -> Result<Self, Self::Error> {
        let metadata = Option::deserialize(&whole["metadata"])?.unwrap_or_default();
        let serves_mounts = whole["servesMounts"] == true || storage::serves_mounts(&whole["spec"]);
        Ok(Self { metadata, serves_mounts, spec: Option::deserialize(&whole["spec"])?.unwrap_or_default(), whole })
    }
}

impl Strategy {
    pub fn is_on_delete(&self) -> bool {
        self.r#type == StrategyType::OnDelete
    }

    pub fn partition(&self) -> u32 {
        self.rolling_update.as_ref().filter(|_| !self.is_on_delete()).and_then(|pace| pace.partition).unwrap_or(0)
    }
}

impl Counters {
    /// Pods that may run an old revision. The counters do not tell the revision of a stranded pod.
    pub fn old(&self) -> u32 {
        self.outdated().saturating_add(self.number_misscheduled)
    }

    pub fn outdated(&self) -> u32 {
        self.current_number_scheduled.saturating_sub(self.updated_number_scheduled)
    }

    /// Whether the controller has nothing left to do.
    pub fn is_settled(&self, strategy: &Strategy) -> bool {
        self.number_unavailable == 0
            && self.number_misscheduled == 0
            && self.current_number_scheduled >= self.desired_number_scheduled
            && (strategy.is_on_delete() || self.outdated() == 0)
    }
}

impl Replicas {
    pub fn is_settled(&self, wanted: Option<u32>) -> bool {
        let wanted = wanted.unwrap_or(1);
        self.updated_replicas >= wanted && self.available_replicas >= wanted && self.replicas <= self.updated_replicas
    }
}

impl StatefulSetStatus {
    pub fn outdated(&self) -> u32 {
        self.replicas.saturating_sub(self.updated_replicas)
    }

    pub fn is_settled(&self, wanted: Option<u32>, strategy: &Strategy) -> bool {
        let wanted = wanted.unwrap_or(1);
        self.replicas == wanted
            && self.ready_replicas >= wanted
            && (strategy.is_on_delete() || self.outdated() <= strategy.partition())
    }
}

impl StatefulSetSpec {
    pub fn ordinals(&self) -> Range<u32> {
        self.ordinals.start..self.ordinals.start.saturating_add(self.replicas.unwrap_or(1))
    }

    /// Those that are to get a new revision.
    pub fn updated_ordinals(&self) -> Range<u32> {
        self.ordinals.start.saturating_add(self.update_strategy.partition())..self.ordinals().end
    }

    pub fn is_ordered(&self) -> bool {
        self.pod_management_policy != "Parallel"
    }
}

impl DeploymentSpec {
    /// Whether no old pod goes until a new one is Ready.
    pub fn keeps_every_old_pod(&self) -> bool {
        let pace = self.strategy.rolling_update.as_ref().and_then(|pace| pace.max_unavailable.as_ref());
        let of_share = |percent: u64| percent * u64::from(self.replicas.unwrap_or(1)) < 100;
        self.strategy.r#type != "Recreate"
            && match pace {
                Some(IntOrString::Int(number)) => *number == 0,
                Some(IntOrString::String(share)) => {
                    of_share(share.trim_end_matches('%').parse::<u8>().unwrap_or(25).into())
                }
                None => of_share(25),
            }
    }
}

pub enum Shape {
    DaemonSet(DaemonSet),
    /// With its current ReplicaSet, if that is known.
    Deployment(Deployment, Option<Rc<ReplicaSet>>),
    StatefulSet(StatefulSet),
    Other(Box<PodOwner>),
}

/// Any other owner of pods, such as a Job or a custom resource, or a pod that has none. It has no template or counters.
pub struct PodOwner {
    pub kind: Kind,
    pub metadata: Meta,
    pub spec: DeploymentSpec,
    pub status: Replicas,
}

impl PodOwner {
    pub fn new(kind: Kind, metadata: Meta) -> Self {
        Self { kind, metadata, spec: DeploymentSpec::default(), status: Replicas::default() }
    }

    pub fn target(&self) -> Target {
        self.kind.target(&self.metadata)
    }

    pub fn kubectl(&self, verb: &str) -> Command {
        self.kind.kubectl(verb, &self.metadata.namespace, &self.metadata.name)
    }
}

impl Shape {
    /// How many pods its controller has counted.
    pub fn counted_pods(&self) -> usize {
        (match self {
            Self::DaemonSet(set) => set.status.current_number_scheduled,
            Self::Deployment(deployment, _) => deployment.status.replicas,
            Self::StatefulSet(set) => set.status.replicas,
            Self::Other(_) => 0,
        }) as usize
    }

    pub fn counted_ready(&self) -> usize {
        (match self {
            Self::DaemonSet(set) => set.status.number_ready,
            Self::Deployment(deployment, _) => deployment.status.available_replicas,
            Self::StatefulSet(set) => set.status.ready_replicas,
            Self::Other(_) => 0,
        }) as usize
    }
}
