//! The parts of a pod that are read. Environment values, commands and arguments are not among them.

use std::{
    ops::{Deref, DerefMut},
    rc::Rc,
};

use jiff::{SignedDuration, Timestamp};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

use super::{
    node::Node,
    probe::Probe,
    quantity::{Amounts, Requirements},
    scheduling::{Affinity, Toleration},
};
use crate::{
    api::Selector,
    cluster::{Conditions, Ignored, Interned, Kind, Labels, Object, Truth, resource, views},
    text::Message,
};

pub const REVISION_LABEL: &str = "controller-revision-hash";

/// Admission adds this volume to every pod, each time with another suffix.
pub const TOKEN_VOLUME: &str = "kube-api-access-";

pub type Pod = Object<SlimSpec, PodStatus>;
resource!(Pod, Kind::new("", &["v1"], "Pod", "pods").keeping(&[DO_NOT_DISRUPT, SAFE_TO_EVICT]));

pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

views! {
    pub struct PodSpec {
        pub node_name: String,
        pub node_selector: Labels,
        pub affinity: Affinity,
        pub tolerations: Vec<Toleration>,
        pub host_network: bool,
        pub service_account_name: String,
        pub priority_class_name: String,
        pub image_pull_secrets: Vec<Named>,
        pub init_containers: Vec<Container>,
        pub containers: Vec<Container>,
        pub resources: Requirements,
        pub overhead: Amounts,
        #[serde(serialize_with = "claims_only")]
        pub volumes: Vec<Volume>,
                #[serde(skip_serializing_if = "String::is_empty")]
        pub scheduler_name: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        pub restart_policy: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub resource_claims: Vec<ResourceClaim>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub scheduling_gates: Vec<Named>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub topology_spread_constraints: Vec<Spread>,
        // Only the checks before a repair read the rest, so dumps do without it.
        #[serde(skip_serializing)]
        pub priority: Option<i64>,
        #[serde(skip_serializing)]
        pub preemption_policy: String,
        #[serde(skip_serializing)]
        pub runtime_class_name: String,
        #[serde(skip_serializing)]
        pub active_deadline_seconds: Option<i64>,
        #[serde(skip_serializing)]
        pub termination_grace_period_seconds: Option<i64>,
        #[serde(skip_serializing)]
        pub security_context: RunAs,

        #[serde(skip_serializing)]
        pub os: Named,
    }

    pub struct RunAs { pub run_as_non_root: Option<bool>, pub run_as_user: Option<i64> }

    pub struct ResourceClaim { pub resource_claim_name: String, pub resource_claim_template_name: String }

    pub struct Spread {
        pub topology_key: String,
        pub when_unsatisfiable: String,
        pub max_skew: usize,
        pub min_domains: usize,
        pub label_selector: Option<Selector>,
        pub match_label_keys: Vec<String>,
        pub node_affinity_policy: String,
    }



    pub struct Named { pub name: String }

    pub struct Container {
        pub name: String,
        pub image: String,
        pub image_pull_policy: PullPolicy,
        pub restart_policy: String,
        pub resources: Requirements,
        pub ports: Vec<Port>,
        #[serde(skip_serializing)]
        pub env: Vec<Variable>,
        #[serde(skip_serializing)]
        pub env_from: Vec<Source>,
        #[serde(skip_serializing)]
        pub security_context: RunAs,
        pub liveness_probe: Option<Probe>,
        pub readiness_probe: Option<Probe>,
        pub startup_probe: Option<Probe>,
    }

    pub struct Port {
        #[serde(skip_serializing_if = "String::is_empty")]
        pub name: String,
        pub container_port: u32,
        pub host_port: u32,
        pub protocol: Option<String>,
        #[serde(rename = "hostIP", skip_serializing_if = "String::is_empty")]
        pub host_ip: String,
    }

    pub struct Variable { pub value_from: Source }

    pub struct Volume {
        pub name: String,
        pub image: Option<ImageVolume>,
        #[serde(flatten)]
        pub source: Source,
        pub projected: Projected,
        pub persistent_volume_claim: Option<Link>,
        pub ephemeral: Option<Ignored>,
    }

    pub struct ImageVolume { pub reference: String, pub pull_policy: PullPolicy }

    pub struct Projected { pub sources: Vec<Source> }

    pub struct Source {
        #[serde(alias = "configMapRef", alias = "configMapKeyRef")]
        pub config_map: Option<Link>,
        #[serde(alias = "secretRef", alias = "secretKeyRef")]
        pub secret: Option<Link>,
    }

    pub struct Link {
        #[serde(alias = "secretName", alias = "claimName")]
        pub name: String,
        pub key: Option<String>,
        pub items: Vec<Item>,
        pub optional: bool,
    }

    pub struct Item { pub key: String }

    pub struct PodStatus {
        pub phase: String,
        pub reason: String,
        pub message: Message,
        pub conditions: Conditions,
        pub init_container_statuses: Interned<Vec<ContainerStatus>>,
        pub container_statuses: Interned<Vec<ContainerStatus>>,
        #[serde(skip_serializing)]
        pub nominated_node_name: String,
    }

    pub struct ContainerStatus {
        pub name: String,
        pub ready: bool,
        pub restart_count: u32,
        #[serde(rename = "imageID", skip_serializing)]
        pub image_id: String,
        pub state: State,
        pub last_state: State,
        /// These two differ from the spec while the pod is being resized in place.
        #[serde(skip_serializing_if = "Amounts::is_empty")]
        pub allocated_resources: Amounts,
        pub resources: Option<Requirements>,
    }

    pub struct State {
        pub waiting: Option<Waiting>,
        pub running: Option<Running>,
        pub terminated: Option<Terminated>,
    }

    pub struct Running { pub started_at: Option<Timestamp> }

    pub struct Waiting { pub reason: String, pub message: Message }

    struct Exit { reason: String, exit_code: i64, message: String, started_at: Option<Timestamp>, finished_at: Option<Timestamp> }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PullPolicy {
    Never,
    #[default]
    IfNotPresent,
    /// Also any that we do not know, since this is the one that gets a probe.
    #[serde(other)]
    Always,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Exit", rename_all = "camelCase")]
pub struct Terminated {
    pub reason: String,
    pub exit_code: i64,
    pub message: Message,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl From<Exit> for Terminated {
    // Unless the runtime wrote it, the message is the program's own output, which may hold anything.
    fn from(Exit { reason, exit_code, message, started_at, finished_at }: Exit) -> Self {
        const WRONG_BINARY: &str = "exec format error";
        let message = match reason.as_str() {
            "StartError" | "ContainerCannotRun" => message,
            _ if message.contains(WRONG_BINARY) => WRONG_BINARY.to_owned(),
            _ => String::new(),
        };
        Self { reason, exit_code, message: message.into(), started_at, finished_at }
    }
}

/// A dump needs no other volume, and their names tell which Secrets there are.
fn claims_only<S: Serializer>(volumes: &[Volume], serializer: S) -> Result<S::Ok, S::Error> {
    let claims = volumes.iter().filter(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some());
    let shown = |it: &Volume| {
        let claim = it.persistent_volume_claim.as_ref().map(|claim| json!({"claimName": claim.name}));
        json!({"name": it.name, "persistentVolumeClaim": claim, "ephemeral": it.ephemeral})
    };
    serializer.collect_seq(claims.map(shown))
}

impl PodSpec {
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// How long its containers may take to stop.
    pub fn grace_period(&self) -> SignedDuration {
        SignedDuration::from_secs(self.termination_grace_period_seconds.unwrap_or(30).clamp(0, 86_400))
    }

    /// How long after its start a liveness probe can first have a container killed.
    pub fn liveness_window(&self) -> SignedDuration {
        let longest = self
            .all_containers()
            .filter_map(|container| container.liveness_probe.as_ref())
            .map(Probe::seconds_to_fail)
            .max();
        SignedDuration::from_secs(longest.unwrap_or(0).clamp(0, 86_400))
    }

    /// How long its own probes allow it to take before it is Ready.
    pub fn start_allowance(&self) -> SignedDuration {
        let of_container = |container: &Container| {
            let startup = container.startup_probe.as_ref().map_or(0, Probe::seconds_to_fail);
            startup.max(container.readiness_probe.as_ref().map_or(0, |probe| probe.initial_delay_seconds))
        };
        SignedDuration::from_secs(self.all_containers().map(of_container).max().unwrap_or(0).clamp(0, 86_400))
    }

    pub fn selects(&self, node: &Node) -> bool {
        let meta = &node.metadata;
        (self.node_name.is_empty() || self.node_name == meta.name)
            && self.node_selector.iter().all(|(key, value)| meta.labels.get(key) == Some(value))
            && self.affinity.admits(node)
    }

    /// Its own tolerations, and those that the DaemonSet controller gives every pod.
    pub fn daemon_tolerations(&self) -> Vec<Toleration> {
        let evicting = ["not-ready", "unreachable"].map(|name| (name, "NoExecute"));
        let repelling = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].into_iter();
        let repelling =
            repelling.chain(self.host_network.then_some("network-unavailable")).map(|name| (name, "NoSchedule"));
        let added = evicting.into_iter().chain(repelling).map(|(name, effect)| Toleration {
            key: format!("node.kubernetes.io/{name}"),
            operator: "Exists".to_owned(),
            value: String::new(),
            effect: effect.to_owned(),
        });
        self.tolerations.iter().cloned().chain(added).collect()
    }

    pub fn is_critical(&self) -> bool {
        matches!(self.priority_class_name.as_str(), "system-node-critical" | "system-cluster-critical")
    }
}

impl Pod {
    /// A DaemonSet's pod names its node in its affinity until it is bound.
    pub fn node(&self) -> &str {
        if self.spec.node_name.is_empty() { self.spec.affinity.pinned_node() } else { &self.spec.node_name }
    }

    pub fn ready_since(&self) -> Option<Timestamp> {
        let ready = self
            .status
            .conditions
            .get("Ready")
            .filter(|it| it.status == Truth::True && !self.metadata.is_deleting())?;
        ready.last_transition_time.or(self.metadata.creation_timestamp).or(Some(Timestamp::UNIX_EPOCH))
    }

    pub fn is_ready(&self) -> bool {
        self.ready_since().is_some()
    }

    pub fn revision(&self) -> &str {
        self.metadata.label(REVISION_LABEL).unwrap_or_default()
    }

    /// Its number within a StatefulSet.
    pub fn ordinal(&self) -> Option<u32> {
        self.metadata.name.rsplit_once('-')?.1.parse().ok()
    }

    pub fn claim_names(&self) -> impl Iterator<Item = String> {
        self.spec.volumes.iter().filter_map(|volume| {
            let own = volume.ephemeral.as_ref().map(|_| format!("{}-{}", self.metadata.name, volume.name));
            volume.persistent_volume_claim.as_ref().map(|claim| claim.name.clone()).or(own)
        })
    }

    /// Since when it has not been Ready.
    pub fn unready_since(&self) -> Option<Timestamp> {
        let ready = self.status.conditions.get("Ready").filter(|ready| ready.status != Truth::True);
        ready.and_then(|ready| ready.last_transition_time).or(self.metadata.creation_timestamp)
    }

    /// Whether a drain would move it: it runs, and belongs neither to its node nor to a DaemonSet.
    pub fn is_movable(&self) -> bool {
        !self.has_ended()
            && self.metadata.controller().is_none_or(|owner| !matches!(&*owner.kind, "DaemonSet" | "Node"))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Failed" | "Succeeded")
    }

    pub fn statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(self.status.container_statuses.iter())
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.spec.all_containers().find(|container| container.name == name)
    }
}

/// A pod's spec, split into what is its own and what its siblings have too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "PodSpec", into = "PodSpec")]
pub struct SlimSpec {
    pub node_name: String,
    pub(super) common: Interned<PodSpec>,
    /// The whole of one pod with the same revision and readiness. It holds environment values, and is never written out.
    pub sample: Option<Rc<String>>,
}

impl From<PodSpec> for SlimSpec {
    fn from(mut spec: PodSpec) -> Self {
        Self { node_name: std::mem::take(&mut spec.node_name), common: spec.into(), sample: None }
    }
}

impl From<SlimSpec> for PodSpec {
    fn from(spec: SlimSpec) -> Self {
        Self { node_name: spec.node_name, ..PodSpec::clone(&spec.common) }
    }
}

impl Deref for SlimSpec {
    type Target = PodSpec;

    fn deref(&self) -> &PodSpec {
        &self.common
    }
}

impl DerefMut for SlimSpec {
    fn deref_mut(&mut self) -> &mut PodSpec {
        &mut self.common
    }
}

impl PodSpec {
    pub fn required_spreads(&self) -> impl Iterator<Item = &Spread> + Clone {
        self.topology_spread_constraints.iter().filter(|it| it.when_unsatisfiable != "ScheduleAnyway")
    }
}
