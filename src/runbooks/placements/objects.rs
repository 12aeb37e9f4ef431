//! The parts of KubeFleet's hub objects that are read. Manifests and drifted values are not, as they may be Secrets.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::{Command, Selector, Target},
    cluster::{Condition, Conditions, Ignored, Kind, Meta, Object, Query, Resource, Truth, resource, views},
    text::Message,
};

/// The scheduler's own limit.
const HEARTBEAT_LIMIT: SignedDuration = SignedDuration::from_mins(5);

pub const NUMBER_OF_CLUSTERS: &str = "kubernetes-fleet.io/number-of-clusters";
pub const PLACEMENT_GENERATION: &str = "kubernetes-fleet.io/CRP-generation";
/// The hub has noticed a change, and waits for more before it takes a snapshot.
pub const CHANGE_NOTICED: &str = "kubernetes-fleet.io/next-resource-snapshot-candidate-detection-time";
const KEPT: &[&str] = &[NUMBER_OF_CLUSTERS, PLACEMENT_GENERATION, CHANGE_NOTICED];

const fn fleet(name: &'static str, plural: &'static str) -> Kind {
    Kind::new("placement.kubernetes-fleet.io", &["v1beta1"], name, plural)
}

pub type Placement = Object<PlacementSpec, PlacementStatus>;
resource!(Placement, fleet("ClusterResourcePlacement", "clusterresourceplacements").cluster_scoped());

pub type PolicySnapshot = Object<PolicySpec, Decisions>;
resource!(
    PolicySnapshot,
    fleet("ClusterSchedulingPolicySnapshot", "clusterschedulingpolicysnapshots").cluster_scoped().keeping(KEPT)
);

pub type ResourceSnapshot = Object<SnapshotSpec, Ignored>;
resource!(
    ResourceSnapshot,
    fleet("ClusterResourceSnapshot", "clusterresourcesnapshots").cluster_scoped().keeping(KEPT)
);

pub type Binding = Object<BindingSpec, Reported>;
resource!(Binding, fleet("ClusterResourceBinding", "clusterresourcebindings").cluster_scoped());

pub type UpdateRun = Object<RunSpec, Reported>;
resource!(UpdateRun, fleet("ClusterStagedUpdateRun", "clusterstagedupdateruns").cluster_scoped());

/// The twin of a cluster-scoped kind, which has the same fields.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Namespaced<T>(pub T);

macro_rules! namespaced {
    ($($view:ty: $name:literal, $plural:literal;)*) => {$(
        impl Resource for Namespaced<$view> {
            const KIND: &'static Kind = &fleet($name, $plural).keeping(KEPT);

            fn meta(&self) -> &Meta {
                &self.0.metadata
            }

            fn meta_mut(&mut self) -> &mut Meta {
                &mut self.0.metadata
            }
        }
    )*};
}

namespaced! {
    Placement: "ResourcePlacement", "resourceplacements";
    PolicySnapshot: "SchedulingPolicySnapshot", "schedulingpolicysnapshots";
    ResourceSnapshot: "ResourceSnapshot", "resourcesnapshots";
    Binding: "ResourceBinding", "resourcebindings";
    UpdateRun: "StagedUpdateRun", "stagedupdateruns";
}

pub type Work = Object<WorkSpec, Reported>;
resource!(Work, fleet("Work", "works"));

pub type Member = Object<Ignored, Agents>;
resource!(
    Member,
    Kind::new("cluster.kubernetes-fleet.io", &["v1beta1"], "MemberCluster", "memberclusters").cluster_scoped()
);

views! {
    pub struct PlacementSpec { pub policy: Policy, pub strategy: Strategy, pub resource_selectors: Vec<ResourceSelector> }

    pub struct ResourceSelector {
        pub group: String,
        pub version: String,
        pub kind: String,
        pub name: String,
        pub label_selector: Selector,
        pub selection_scope: String,
    }

    pub struct PolicySpec { pub policy: Policy }

    pub struct RunSpec { pub placement_name: String }

    pub struct Policy {
        pub placement_type: PlacementType,
        pub number_of_clusters: usize,
        pub cluster_names: Vec<String>,
        pub affinity: Value,
        pub tolerations: Value,
        pub topology_spread_constraints: Value,
    }

    pub struct Strategy { pub r#type: StrategyType, pub rolling_update: Option<RollingUpdate> }

    pub struct RollingUpdate {
        pub max_unavailable: Option<IntOrString>,
        pub unavailable_period_seconds: Option<i32>,
    }

    pub struct PlacementStatus {
        pub conditions: Conditions,
        pub observed_resource_index: String,
        pub selected_resources: Vec<Ignored>,
        pub placement_statuses: Vec<MemberStatus>,
    }

    pub struct MemberStatus {
        pub cluster_name: String,
        pub observed_resource_index: String,
        pub conditions: Conditions,
        #[serde(alias = "failedResourcePlacements")]
        pub failed_placements: Vec<Manifest>,
        pub drifted_placements: Vec<Manifest>,
        pub diffed_placements: Vec<Manifest>,
        pub applicable_cluster_resource_overrides: Vec<String>,
        pub applicable_resource_overrides: Vec<Named>,
    }

    pub struct Named { pub namespace: String, pub name: String }

    pub struct Manifest {
        pub kind: String,
        pub namespace: String,
        pub name: String,
        pub condition: Condition,
        #[serde(alias = "observedDiffs")]
        pub observed_drifts: Vec<Difference>,
    }

    pub struct Difference { pub path: String }

    pub struct Decisions { pub target_clusters: Vec<Decision> }

    pub struct Decision { pub cluster_name: String, pub selected: bool, pub reason: Message }

    pub struct SnapshotSpec {}

    pub struct BindingSpec {
        pub state: String,
        pub target_cluster: String,
        pub resource_snapshot_name: String,
        pub apply_strategy: ApplyStrategy,
    }

    pub struct WorkSpec { pub apply_strategy: ApplyStrategy }

    pub struct ApplyStrategy { pub server_side_apply_config: Option<ServerSideApply> }

    pub struct ServerSideApply { pub force: bool }

    pub struct Reported { pub conditions: Conditions, pub manifest_conditions: Vec<ManifestReport> }

    pub struct ManifestReport { pub identifier: Identifier, pub conditions: Conditions }

    pub struct Identifier { pub kind: String, pub namespace: String, pub name: String }

    pub struct Agents { agent_status: Vec<Agent> }

    struct Agent { r#type: String, last_received_heartbeat: Option<Timestamp> }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum PlacementType {
    #[default]
    #[serde(rename = "PickAll")]
    All,
    #[serde(rename = "PickN")]
    Some,
    #[serde(rename = "PickFixed")]
    Fixed,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum StrategyType {
    #[default]
    RollingUpdate,
    #[serde(other)]
    External,
}

impl<Spec> Object<Spec, Reported> {
    /// A condition that describes the current generation.
    pub fn fresh(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.get(name).filter(|it| it.observed_generation == Some(self.metadata.generation))
    }

    pub fn failure(&self, among: &[&str]) -> Option<&Condition> {
        among.iter().filter_map(|name| self.fresh(name)).find(|condition| condition.status == Truth::False)
    }

    pub fn is_done(&self) -> bool {
        let holds = |name| self.fresh(name).is_some_and(|condition| condition.status == Truth::True);
        (holds("Applied") && holds("Available")) || holds("DiffReported")
    }
}

/// These take the place of `Resource`'s methods, which know only the cluster-scoped kind.
impl Placement {
    pub fn is_namespaced(&self) -> bool {
        !self.metadata.namespace.is_empty()
    }

    fn kind(&self) -> &'static Kind {
        if self.is_namespaced() { Namespaced::<Self>::KIND } else { Self::KIND }
    }

    pub fn kubectl(&self, verb: &str) -> Command {
        self.kind().kubectl(verb, &self.metadata.namespace, self.name())
    }

    pub fn target(&self) -> Target {
        Target { kind: self.kind().name.to_string(), ..Resource::target(self) }
    }
}

impl Work {
    /// The manifests that its current generation fails on.
    pub fn failed_manifests(&self) -> impl Iterator<Item = Manifest> {
        let is_failing = self.failure(&["Applied", "Available", "DiffReported"]).is_some();
        self.status.manifest_conditions.iter().filter(move |_| is_failing).filter_map(|report| {
            let Identifier { kind, namespace, name } = report.identifier.clone();
            let condition = report.conditions.0.iter().find(|it| it.status == Truth::False)?.clone();
            Some(Manifest { kind, namespace, name, condition, observed_drifts: Vec::new() })
        })
    }
}

impl Binding {
    pub fn is_bound(&self) -> bool {
        self.spec.state == "Bound" && !self.metadata.is_deleting()
    }
}

impl Member {
    pub fn heartbeat(&self) -> Option<Timestamp> {
        self.status.agent_status.iter().find(|agent| agent.r#type == "MemberAgent")?.last_received_heartbeat
    }

    pub fn is_alive(&self, now: Timestamp) -> bool {
        self.heartbeat().is_some_and(|last| now.duration_since(last) <= HEARTBEAT_LIMIT)
    }
}

impl std::fmt::Display for Manifest {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}{}{}", self.kind, self.namespace, if self.namespace.is_empty() { "" } else { "/" }, self.name)
    }
}

/// Selects the objects that the hub has made for a placement.
pub fn children(placement: &str) -> Query {
    Query::all().labelled(Selector::of(super::PARENT_LABEL, placement))
}
