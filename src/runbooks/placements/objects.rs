//! The parts of KubeFleet's hub objects that are read. Manifests and drifted values are not, as they may be Secrets.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::{
    cluster::{Condition, Conditions, Ignored, Kind, Object, Truth, resource, views},
    text::Message,
};

/// The scheduler's own limit.
const HEARTBEAT_LIMIT: SignedDuration = SignedDuration::from_mins(5);

const fn fleet(name: &'static str, plural: &'static str) -> Kind {
    Kind::new("placement.kubernetes-fleet.io", &["v1beta1"], name, plural)
}

pub type Placement = Object<PlacementSpec, PlacementStatus>;
resource!(Placement, fleet("ClusterResourcePlacement", "clusterresourceplacements").cluster_scoped());

pub type PolicySnapshot = Object<Ignored, Decisions>;
resource!(
    PolicySnapshot,
    fleet("ClusterSchedulingPolicySnapshot", "clusterschedulingpolicysnapshots").cluster_scoped()
);

pub type ResourceSnapshot = Object<SnapshotSpec, Ignored>;
resource!(ResourceSnapshot, fleet("ClusterResourceSnapshot", "clusterresourcesnapshots").cluster_scoped());

pub type Binding = Object<BindingSpec, Reported>;
resource!(Binding, fleet("ClusterResourceBinding", "clusterresourcebindings").cluster_scoped());

pub type Work = Object<WorkSpec, Reported>;
resource!(Work, fleet("Work", "works"));

pub type Member = Object<Ignored, Agents>;
resource!(
    Member,
    Kind::new("cluster.kubernetes-fleet.io", &["v1beta1"], "MemberCluster", "memberclusters").cluster_scoped()
);

views! {
    pub struct PlacementSpec { pub policy: Policy, pub strategy: Strategy }

    pub struct Policy {
        pub placement_type: PlacementType,
        pub number_of_clusters: usize,
        pub cluster_names: Vec<String>,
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

    pub struct Reported { pub conditions: Conditions }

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
