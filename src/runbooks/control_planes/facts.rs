//! Gathers a Cluster's control plane, its Machines, and what its own API server says.

use jiff::Timestamp;

use super::objects::{ControlPlane, HealthCheck, KubeadmConfig, Service};
use crate::{
    cluster::{
        Condition, Meta, Purpose, Query, Read, ReadError, Reader, Resource, Secret, Truth, Weight, kubeconfig::address,
    },
    engine::{Depth, GatherRequest},
    objects::ConfigMap,
    runbooks::{
        cluster_api,
        cluster_api::{Cluster, Machine},
    },
};

impl Cluster {
    pub(super) fn is_initialised(&self) -> bool {
        let status = &self.status;
        status.conditions.is_true("ControlPlaneInitialized")
            || status.control_plane_ready
            || status.initialization.control_plane_initialized == Some(true)
    }
}

pub fn prerequisites(machine: &Machine) -> impl Iterator<Item = &Condition> {
    ["InfrastructureReady", "BootstrapReady", "BootstrapConfigReady"]
        .into_iter()
        .filter_map(|name| machine.status.conditions.get(name))
}

/// `None` while its VM or its bootstrap data is not ready.
pub fn up_since(machine: &Machine) -> Option<Timestamp> {
    let infrastructure = machine.status.conditions.get("InfrastructureReady")?;
    let is_up = prerequisites(machine).all(|it| it.status == Truth::True) && !has_failed(machine);
    infrastructure.last_transition_time.or(machine.metadata.creation_timestamp).filter(|_| is_up)
}

pub fn has_failed(machine: &Machine) -> bool {
    machine.status.phase == "Failed" || machine.failure().is_some()
}

pub struct Facts {
    pub cluster: Cluster,
    pub control_plane: Option<ControlPlane>,
    /// All of the cluster's, workers too.
    pub machines: Read<Vec<Machine>>,
    /// The first control plane Machine's.
    pub config: Option<KubeadmConfig>,
    pub load_balancer: Option<Service>,
    pub health_checks: Read<Vec<HealthCheck>>,
    pub endpoint: Endpoint,
}

/// What the cluster's own API server said, through its load balancer.
#[derive(Debug, PartialEq)]
pub enum Endpoint {
    Untried(String),
    Silent(String),
    /// The endpoint is silent, and the Machine answers at this address.
    Bypassed(String, String),
    /// The kubeconfig leads to this other server, whose answer would prove nothing.
    Elsewhere(String),
    NoKubeadmConfig,
    HasKubeadmConfig,
}

impl Facts {
    pub fn control_plane_machines(&self) -> Vec<&Machine> {
        let is_control_plane = |machine: &&Machine| {
            machine.metadata.label("cluster.x-k8s.io/control-plane").is_some()
                || machine.metadata.controller().is_some_and(|owner| owner.kind == ControlPlane::KIND.name)
        };
        self.all_machines().filter(is_control_plane).collect()
    }

    pub fn all_machines(&self) -> impl Iterator<Item = &Machine> {
        self.machines.found().into_iter().flatten()
    }

    /// `None` if the Machines could not be read.
    pub fn is_replaced(&self, machine_uid: &str) -> Option<bool> {
        let machines = self.machines.found()?;
        Some(machines.iter().all(|it| it.metadata.uid != machine_uid || it.metadata.is_deleting()))
    }

    pub fn first_machine(&self) -> Option<&Machine> {
        self.control_plane_machines()
            .into_iter()
            .min_by_key(|it| (it.metadata.is_deleting(), it.metadata.creation_timestamp))
    }

    pub fn is_initialised(&self) -> bool {
        self.cluster.is_initialised() || self.control_plane.as_ref().is_some_and(ControlPlane::is_initialised)
    }
}

impl Facts {
    /// `None` if the Cluster is gone.
    pub async fn gather(reader: &Reader, request: &GatherRequest) -> Result<Option<Self>, ReadError> {
        let GatherRequest { namespace, name, depth, .. } = request;
        let Some(cluster) = reader.get::<Cluster>(namespace, name).await? else { return Ok(None) };
        let control_plane = match cluster.spec.control_plane_ref.name.as_str() {
            "" => Ok(None),
            name => reader.get(namespace, name).await,
        };
        let mut facts = Self {
            control_plane: reader.detail("the KubeadmControlPlane", control_plane)?.flatten().into_found(),
            machines: cluster_api::machines(reader, namespace, name).await?,
            config: None,
            load_balancer: None,
            health_checks: Read::Absent,
            endpoint: Endpoint::Untried("the Machine is not up".to_owned()),
            cluster,
        };
        let Some(machine) = facts.first_machine().cloned() else {
            for service in [name.clone(), format!("{name}-control-plane-service")] {
                let service = reader.detail("Services", reader.get(namespace, &service).await)?;
                facts.load_balancer = facts.load_balancer.or(service.flatten().into_found());
            }
            return Ok(Some(facts));
        };
        let config = &machine.spec.bootstrap.config_ref;
        if config.kind == KubeadmConfig::KIND.name {
            let config = reader.detail("the KubeadmConfig", reader.get(namespace, &config.name).await)?;
            facts.config = config.flatten().into_found();
        }
        if *depth >= Depth::Plan {
            facts.health_checks = reader.detail("MachineHealthChecks", reader.list(Query::within(namespace)).await)?;
        }
        // Asked last, so that the proof is the freshest fact when a Machine is deleted on it.
        if up_since(&machine).is_some() && !facts.is_initialised() {
            facts.endpoint = ask_endpoint(reader, &facts, &machine).await;
        }
        Ok(Some(facts))
    }
}

async fn ask_endpoint(reader: &Reader, facts: &Facts, machine: &Machine) -> Endpoint {
    // A kubeadm-config among plain files is more likely the management cluster's own.
    if !reader.is_complete() {
        return Endpoint::Untried(
            "files cannot show whether it answers; run `unsnag diagnose` on the management cluster".to_owned(),
        );
    }
    let Meta { namespace, name, .. } = &facts.cluster.metadata;
    let answer = match other_server(reader, &facts.cluster).await {
        Ok(Some(server)) => return Endpoint::Elsewhere(server),
        Ok(None) => has_kubeadm_config(reader, namespace, name).await,
        Err(error) => return Endpoint::Untried(error.to_string()),
    };
    match answer {
        Ok(true) => Endpoint::HasKubeadmConfig,
        Ok(false) => Endpoint::NoKubeadmConfig,
        Err(ReadError::Unavailable(why)) => {
            let port = facts.control_plane.as_ref().map_or(6443, ControlPlane::api_port);
            let addresses = machine.status.addresses.iter().filter(|it| it.r#type.ends_with("IP")).take(2);
            for address in addresses.map(|it| &it.address) {
                if reader.tcp_probe(address, port).await.is_ok() {
                    return Endpoint::Bypassed(why, format!("{address}:{port}"));
                }
            }
            Endpoint::Silent(why)
        }
        Err(error) => {
            reader.note_gap(&format!("the API server of {namespace}/{name}"), &error, Weight::Detail);
            Endpoint::Untried(error.to_string())
        }
    }
}

/// The server in the cluster's kubeconfig, if that is not its endpoint.
async fn other_server(reader: &Reader, cluster: &Cluster) -> Result<Option<String>, ReadError> {
    let secret = reader.get::<Secret>(&cluster.metadata.namespace, &format!("{}-kubeconfig", cluster.name())).await?;
    let server = secret.and_then(|secret| Some(secret.summary.get("value")?.server.clone()));
    let cluster_api::Endpoint { host, port } = &cluster.spec.control_plane_endpoint;
    let host = if host.contains(':') && !host.starts_with('[') { format!("[{host}]") } else { host.clone() };
    Ok(server.filter(|server| *server != address(&format!("https://{host}:{port}"))))
}

pub async fn has_kubeadm_config(reader: &Reader, namespace: &str, cluster: &str) -> Result<bool, ReadError> {
    let workload = cluster_api::connect(reader, namespace, cluster, Purpose::Routine).await?;
    Ok(workload.get::<ConfigMap>("kube-system", "kubeadm-config").await?.is_some())
}
