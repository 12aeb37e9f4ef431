//! Cluster API's Cluster and Machine, in `v1beta1` and `v1beta2` at once. Two areas read them.

use jiff::Timestamp;

use crate::{
    api::Selector,
    cluster::{
        Conditions, Ignored, Kind, Meta, Object, Purpose, Query, Read, ReadError, Reader, Resource, SecretKey,
        resource, views,
    },
    text::Message,
};

pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";

pub const VERSIONS: &[&str] = &["v1beta2", "v1beta1"];
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
pub const REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";
pub const CERTIFICATES_EXPIRY: &str = "machine.cluster.x-k8s.io/certificates-expiry";

pub type Cluster = Object<ClusterSpec, ClusterStatus>;
resource!(Cluster, Kind::new("cluster.x-k8s.io", VERSIONS, "Cluster", "clusters").keeping(&[PAUSED]));

pub type Machine = Object<MachineSpec, MachineStatus>;
resource!(
    Machine,
    Kind::new("cluster.x-k8s.io", VERSIONS, "Machine", "machines").keeping(&[PAUSED, REMEDIATE, CERTIFICATES_EXPIRY])
);

views! {
    pub struct ClusterSpec {
        pub paused: bool,
        pub topology: Option<Topology>,
        pub control_plane_ref: Link,
        pub infrastructure_ref: Link,
        pub control_plane_endpoint: Endpoint,
    }

    pub struct Topology {
        pub version: String,
        class: String,
        class_namespace: String,
        class_ref: Link,
    }

    pub struct Link { pub kind: String, pub namespace: String, pub name: String }

    pub struct Endpoint { pub host: String, pub port: u16 }

    pub struct ClusterStatus {
        pub conditions: Conditions,
        pub control_plane_ready: bool,
        pub infrastructure_ready: bool,
        pub initialization: Initialization,
        pub v1beta2: Preview,
    }

    pub struct Initialization {
        pub control_plane_initialized: Option<bool>,
        pub infrastructure_provisioned: bool,
    }

    pub struct MachineSpec { pub version: String, pub bootstrap: Bootstrap }

    pub struct Bootstrap { pub config_ref: Link }

    pub struct MachineStatus {
        pub phase: String,
        pub node_ref: Option<Ignored>,
        pub addresses: Vec<Address>,
        pub failure_message: Message,
        pub deprecated: Deprecated,
        pub certificates_expiry_date: Option<Timestamp>,
        pub conditions: Conditions,
        pub v1beta2: Preview,
    }

    /// Where `v1beta2` keeps a Machine's failure.
    pub struct Deprecated { pub v1beta1: Failure }

    pub struct Failure { pub failure_message: Message }

    pub struct Address { pub r#type: String, pub address: String }

    /// Where `v1beta1` keeps the newer style of conditions.
    pub struct Preview { pub conditions: Conditions }
}

pub fn is_paused(meta: &Meta) -> bool {
    meta.annotation(PAUSED).is_some()
}

impl Cluster {
    pub fn is_paused(&self) -> bool {
        self.spec.paused || is_paused(&self.metadata)
    }

    /// The namespace and name of its ClusterClass.
    pub fn class(&self) -> Option<(&str, &str)> {
        let Topology { class, class_namespace, class_ref, .. } = self.spec.topology.as_ref()?;
        let namespace =
            [&class_ref.namespace, class_namespace, &self.metadata.namespace].into_iter().find(|it| !it.is_empty())?;
        Some((namespace, if class.is_empty() { &class_ref.name } else { class }))
    }
}

impl Machine {
    pub fn failure(&self) -> Option<&Message> {
        [&self.status.failure_message, &self.status.deprecated.v1beta1.failure_message]
            .into_iter()
            .find(|it| !it.is_empty())
    }
}

pub async fn machines(reader: &Reader, namespace: &str, cluster: &str) -> Result<Read<Vec<Machine>>, ReadError> {
    let query = Query::within(namespace).labelled(Selector::of(CLUSTER_LABEL, cluster));
    reader.detail(&Machine::KIND.plural, reader.list(query).await)
}

pub async fn connect(reader: &Reader, namespace: &str, cluster: &str, purpose: Purpose) -> Result<Reader, ReadError> {
    reader.workload(&SecretKey { namespace, name: &format!("{cluster}-kubeconfig"), key: "value" }, purpose).await
}
