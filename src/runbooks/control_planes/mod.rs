//! Cluster API clusters whose first control plane never came up: `ControlPlaneInitTimedOut`.
//!
//! Only Clusters are watched. `class` is the cure that needs no operator: a ClusterClass with a longer timeout.

pub mod class;
mod diagnosis;
mod objects;
mod repair;
#[cfg(test)]
mod tests;

use futures::FutureExt;
use jiff::Timestamp;

use super::{
    Case, Depth, Failure, Gathered, Inquiry, Order, Proposal, Right, Runbook, Step, Suspicion, Undo, Verdict, Watch,
    cluster_api::{self, Cluster, Machine},
    workloads::ConfigMap,
};
use crate::{
    api::{Journal, Problem, Target},
    cluster::{Meta, Query, ReadError, Reader, Resource, Secret, decode},
};
use objects::{ControlPlane, HealthCheck, KubeadmConfig, Service};

pub static RUNBOOK: Runbook = Runbook {
    problem: Problem::ControlPlaneInitTimedOut,
    area: "controlPlanes",
    watches: &[Watch { kind: Cluster::KIND, field: None, target: Cluster::KIND, sight }],
    evidence: &[ControlPlane::KIND, Machine::KIND, KubeadmConfig::KIND, Service::KIND, ConfigMap::KIND],
    rights: |action| match action {
        None => {
            vec![Right::to("get", ControlPlane::KIND), Right::to("list", Machine::KIND), Right::to("get", Secret::KIND)]
        }
        Some(_) => vec![Right::to("patch", ControlPlane::KIND), Right::to("delete", Machine::KIND)],
    },
    workers: 32,
    gather: |reader, inquiry| gather(reader, inquiry).boxed_local(),
};

impl Cluster {
    fn is_initialised(&self) -> bool {
        let status = &self.status;
        status.conditions.is_true("ControlPlaneInitialized")
            || status.control_plane_ready
            || status.initialization.control_plane_initialized == Some(true)
    }
}

fn sight(json: &str) -> Result<Vec<Suspicion>, String> {
    let cluster: Cluster = decode(json)?;
    let is_suspect = !cluster.is_initialised() && cluster.spec.control_plane_ref.kind == ControlPlane::KIND.name;
    Ok(is_suspect
        .then(|| Suspicion::new(Problem::ControlPlaneInitTimedOut, &cluster.metadata.uid))
        .into_iter()
        .collect())
}

struct Facts {
    cluster: Cluster,
    control_plane: Option<ControlPlane>,
    /// All of the cluster's, workers too. `None` if they could not be read.
    machines: Option<Vec<Machine>>,
    /// The first control plane Machine's.
    config: Option<KubeadmConfig>,
    load_balancer: Option<Service>,
    health_checks: Vec<HealthCheck>,
    endpoint: Endpoint,
}

/// What the cluster's own API server said, through its load balancer.
#[derive(Debug, PartialEq)]
enum Endpoint {
    Untried(String),
    Silent(String),
    /// The endpoint is silent, and the Machine answers at this address.
    Bypassed(String, String),
    NoKubeadmConfig,
    HasKubeadmConfig,
}

impl Facts {
    fn control_plane_machines(&self) -> Vec<&Machine> {
        let is_control_plane = |machine: &&Machine| {
            machine.metadata.label("cluster.x-k8s.io/control-plane").is_some()
                || machine.metadata.controller().is_some_and(|owner| owner.kind == ControlPlane::KIND.name)
        };
        self.machines.iter().flatten().filter(is_control_plane).collect()
    }

    fn first_machine(&self) -> Option<&Machine> {
        self.control_plane_machines()
            .into_iter()
            .min_by_key(|it| (it.metadata.is_deleting(), it.metadata.creation_timestamp))
    }

    fn is_initialised(&self) -> bool {
        self.cluster.is_initialised() || self.control_plane.as_ref().is_some_and(ControlPlane::is_initialised)
    }
}

async fn gather(reader: &Reader, Inquiry { namespace, name, depth, .. }: &Inquiry) -> Gathered {
    let Some(cluster) = reader.get::<Cluster>(namespace, name).await? else { return Ok(None) };
    let control_plane = reader.get(namespace, &cluster.spec.control_plane_ref.name).await;
    let mut facts = Facts {
        control_plane: reader.optional("the KubeadmControlPlane", control_plane)?.flatten(),
        machines: cluster_api::machines(reader, namespace, name).await?,
        config: None,
        load_balancer: None,
        health_checks: Vec::new(),
        endpoint: Endpoint::Untried("the Machine is not up".to_owned()),
        cluster,
    };
    let Some(machine) = facts.first_machine().cloned() else {
        for service in [name.clone(), format!("{name}-control-plane-service")] {
            facts.load_balancer =
                facts.load_balancer.or(reader.optional("Services", reader.get(namespace, &service).await)?.flatten());
        }
        return Ok(Some(Box::new(facts)));
    };
    if let Some(config) = Some(&machine.spec.bootstrap.config_ref).filter(|it| it.kind == KubeadmConfig::KIND.name) {
        facts.config = reader.optional("the KubeadmConfig", reader.get(namespace, &config.name).await)?.flatten();
    }
    if *depth >= Depth::Plan {
        facts.health_checks =
            reader.optional("MachineHealthChecks", reader.list(Query::within(namespace)).await)?.unwrap_or_default();
    }
    // Asked last, so that the proof is the freshest fact when a Machine is deleted on it.
    if diagnosis::up_since(&machine).is_some() && !facts.is_initialised() {
        facts.endpoint = ask_endpoint(reader, &facts, &machine).await;
    }
    Ok(Some(Box::new(facts)))
}

async fn ask_endpoint(reader: &Reader, facts: &Facts, machine: &Machine) -> Endpoint {
    // A kubeadm-config among plain files is more likely the management cluster's own.
    if !reader.is_complete() {
        return Endpoint::Untried(
            "files cannot show whether it answers; run `unsnag diagnose` on the management cluster".to_owned(),
        );
    }
    let Meta { namespace, name, .. } = &facts.cluster.metadata;
    let ask = async {
        cluster_api::connect(reader, namespace, name).await?.get::<ConfigMap>("kube-system", "kubeadm-config").await
    };
    match ask.await {
        Ok(Some(_)) => Endpoint::HasKubeadmConfig,
        Ok(None) => Endpoint::NoKubeadmConfig,
        Err(ReadError::Unavailable(why)) => {
            let port = facts.control_plane.as_ref().map_or(6443, ControlPlane::api_port);
            let addresses = machine.status.addresses.iter().filter(|it| it.r#type.ends_with("IP")).take(2);
            for address in addresses.map(|it| &it.address) {
                if reader.knock(address, port).await.is_ok() {
                    return Endpoint::Bypassed(why, format!("{address}:{port}"));
                }
            }
            Endpoint::Silent(why)
        }
        Err(error) => {
            reader.note_unread(&format!("the API server of {namespace}/{name}"), &error);
            Endpoint::Untried(error.to_string())
        }
    }
}

impl Case for Facts {
    fn target(&self) -> Target {
        let target = self.cluster.target();
        Target {
            api_version: Some(self.cluster.api_version.clone())
                .filter(|it| !it.is_empty())
                .unwrap_or(target.api_version),
            ..target
        }
    }

    fn meta(&self) -> &Meta {
        &self.cluster.metadata
    }

    fn diagnose(&self, now: Timestamp) -> Verdict {
        self.verdict(now)
    }

    fn subject(&self) -> String {
        self.first_machine().map(|machine| machine.metadata.uid.clone()).unwrap_or_default()
    }

    fn plan(&self, order: &Order) -> Result<Proposal, String> {
        self.propose(order)
    }

    fn next(&self, order: &Order, journal: &mut Journal) -> Step {
        journal.edit(|notes| self.advance(order, notes))
    }

    fn undo(&self, install: &str, journal: &mut Journal) -> Undo {
        journal.edit(|notes| self.take_back(install, notes)).into()
    }

    fn left_behind(&self, order: &Order, _: &Journal) -> Failure {
        if self.is_replaced(order.subject) {
            Failure::new("TimedOut", "the longer timeout stays, and no other Machine is deleted")
        } else {
            Failure::new("TimedOut", "the timeout is put back, and no Machine was deleted").harmless()
        }
    }
}
