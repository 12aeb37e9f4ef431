//! Why a first control plane has not initialised. Each cause claims only what was seen.

use jiff::Timestamp;

use super::{
    facts::{Endpoint, Facts, has_failed, prerequisites, up_since},
    objects::KUBEADM_DEFAULT,
};
use crate::{
    api::{Advice, Blame, Cause, CauseName, Command, ObjectRef, Span},
    cluster::{Condition, Resource, Truth, fix_command},
    engine::{Certainty, Verdict, after},
    runbooks::cluster_api::{Link, Machine},
};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Reason {
    LoadBalancerHasNoAddress,
    LoadBalancerDown,
    LoadBalancerLate,
    EndpointSilent,
    InfrastructureNotReady,
    MachineNotCreated,
    MachineFailed,
    InitNotReported,
    NoProof,
    HealthCheckTooShort,
    Unknown,
}

impl CauseName for Reason {}

impl Facts {
    /// The timeout that the first Machine was started with.
    pub(super) fn machine_timeout(&self) -> Span {
        let of_control_plane = || self.control_plane.as_ref().map_or(KUBEADM_DEFAULT, |it| it.timeout());
        self.config.as_ref().map_or_else(of_control_plane, |config| config.spec.timeout())
    }

    pub(super) fn verdict(&self, now: Timestamp) -> Verdict {
        if self.is_initialised() {
            return Verdict::Healthy;
        }
        if self.cluster.metadata.is_deleting() {
            return Verdict::Undecided;
        }
        let waiting_since = |created: Option<Timestamp>| Certainty::Waiting(created.unwrap_or_default());
        let Some(machine) = self.first_machine() else { return self.without_a_machine() };
        match up_since(machine) {
            _ if machine.metadata.is_deleting() => Verdict::Undecided,
            None if has_failed(machine) => Verdict::stuck([machine_failed(machine)], Certainty::Definite),
            None => Verdict::stuck([machine_failed(machine)], waiting_since(machine.metadata.creation_timestamp)),
            Some(since) if now < after(since, self.machine_timeout().0) => Verdict::Undecided,
            Some(since) => Verdict::stuck([self.timed_out(machine, since)], Certainty::Definite),
        }
    }

    fn without_a_machine(&self) -> Verdict {
        let (cluster, status) = (&self.cluster, &self.cluster.status);
        let counts_none = self.control_plane.as_ref().is_some_and(|it| it.status.replicas == 0);
        let created = Certainty::Waiting(cluster.metadata.creation_timestamp.unwrap_or_default());
        if let Some(cause) = self.no_address() {
            return Verdict::stuck([cause], created);
        } else if cluster.is_paused() || (self.machines.is_unread() && !counts_none) {
            return Verdict::Undecided;
        }
        let infrastructure = status.conditions.get("InfrastructureReady");
        let is_class_applied = status.conditions.truth("TopologyReconciled") != Truth::False;
        if is_class_applied && !self.is_provisioned() {
            let Link { kind, name, .. } = &cluster.spec.infrastructure_ref;
            let cause = Cause::new(
                Reason::InfrastructureNotReady,
                "the infrastructure is not ready, so no Machine has been created",
            )
            .seen(
                infrastructure
                    .map_or(format!("{kind} {name} has reported nothing"), |it| format!("The Cluster has {it}")),
            )
            .advise_running(
                format!("See that its provider runs, and read the {kind} and its Events"),
                cluster.kubectl("describe"),
            )
            .blaming(Blame::Dependency(ObjectRef::new(kind, &cluster.metadata.namespace, name)));
            return Verdict::stuck([cause], created);
        }
        let of_control_plane = self.control_plane.iter().flat_map(|it| &it.status.conditions.0);
        let is_failure = |it: &&Condition| {
            it.reason.contains("Failed") || it.reason.contains("Error") || it.message.contains("ailed")
        };
        let failure = of_control_plane.chain(&status.conditions.0).find(is_failure);
        let describe = self.control_plane.as_ref().map_or(cluster.kubectl("describe"), |it| it.kubectl("describe"));
        let cause = Cause::new(Reason::MachineNotCreated, "Cluster API has not created the first Machine")
            .seen(failure.map_or("The cluster has no control plane Machine".to_owned(), ToString::to_string))
            .advise_running("Fix the template or class that is named, and see that the controllers run", describe);
        let since = failure.or(infrastructure).and_then(|it| it.last_transition_time);
        Verdict::stuck([cause], since.map_or(created, Certainty::Waiting))
    }

    fn is_provisioned(&self) -> bool {
        let status = &self.cluster.status;
        status.infrastructure_ready
            || status.initialization.infrastructure_provisioned
            || status.conditions.is_true("InfrastructureReady")
    }

    fn no_address(&self) -> Option<Cause> {
        let status = &self.cluster.status;
        let is_about_address = |it: &&Condition| {
            ["WaitingForLoadBalancerIP", "WaitingForIP"].iter().any(|why| it.reason == *why || it.message.contains(why))
        };
        let condition = status.conditions.0.iter().filter(|it| it.status != Truth::True).find(is_about_address);
        let service = self
            .load_balancer
            .as_ref()
            .filter(|it| it.spec.r#type == "LoadBalancer" && it.status.load_balancer.ingress.is_empty());
        let evidence = condition.map(|it| format!("The Cluster has {it}")).into_iter();
        let evidence: Vec<_> = evidence
            .chain(service.map(|it| format!("Service {} has no ingress address", it.metadata.path())))
            .collect();
        let cause = Cause::new(Reason::LoadBalancerHasNoAddress, "the load balancer has no address, so no Machine has been created")
            .advise("A longer timeout cannot help. Check the load balancer's controller, and that its pool of addresses is not used up.");
        (!evidence.is_empty() && !self.is_provisioned()).then(|| evidence.into_iter().fold(cause, Cause::seen))
    }

    fn timed_out(&self, machine: &Machine, since: Timestamp) -> Cause {
        let endpoint = &self.cluster.spec.control_plane_endpoint;
        let (endpoint, timeout) = (format!("{}:{}", endpoint.host, endpoint.port), self.machine_timeout());
        let cause = match &self.endpoint {
            Endpoint::NoKubeadmConfig => Cause::new(
                Reason::LoadBalancerLate,
                format!("{endpoint} answers now, but kubeadm did not finish in its {timeout}, as when the load balancer comes up too late"),
            )
            .seen("Its API server has no ConfigMap kube-system/kubeadm-config"),
            Endpoint::Bypassed(why, address) => {
                Cause::new(Reason::LoadBalancerDown, format!("the load balancer at {endpoint} is still down, while the Machine behind it answers"))
                    .seen(format!("{endpoint}: {why}"))
                    .seen(format!("{address} accepts connections"))
                    .advise("Fix the load balancer first. A new Machine would time out as well.")
            }
            Endpoint::Silent(why) => {
                Cause::new(Reason::EndpointSilent, format!("{endpoint} does not answer: its load balancer is down, or the API server never started"))
                    .seen(format!("{endpoint}: {why}"))
                    .advise("Check the load balancer, and read /var/log/cloud-init-output.log on the Machine.")
            }
            Endpoint::HasKubeadmConfig => {
                return Cause::new(Reason::InitNotReported, "kubeadm has finished, and Cluster API has not noticed")
                    .seen("Its API server has the ConfigMap kube-system/kubeadm-config")
                    .advise("Do not delete the Machine: it holds the only etcd. Check that Cluster API's controllers run, and reach the endpoint.");
            }
            Endpoint::Untried(why) => Cause::new(Reason::Unknown, format!("the control plane did not initialise within its timeout of {timeout}"))
                .seen(format!("{endpoint} could not be asked: {why}")),
            Endpoint::Elsewhere(server) => Cause::new(Reason::Unknown, format!("the control plane did not initialise within its timeout of {timeout}"))
                .seen(format!("{endpoint} could not be asked: the cluster's kubeconfig leads to {server}")),
        };
        let cause = cause.seen(format!(
            "Machine {} has been up since {since} with no node, and its init timeout is {timeout}",
            machine.name()
        ));
        if matches!(self.endpoint, Endpoint::Untried(_) | Endpoint::Elsewhere(_)) {
            return cause.advise(
                "Keep the Machine, and read /var/log/cloud-init-output.log on it to see how far kubeadm came.",
            );
        }
        let is_vsphere = self.cluster.spec.infrastructure_ref.kind.starts_with("VSphere");
        let engine = is_vsphere.then(|| {
            "With Avi, a new Service Engine takes 10 to 12 minutes to build: keep an extra one ready in its group."
                .to_owned()
        });
        self.by_hand().into_iter().chain(engine.map(Advice::words)).fold(cause, Cause::with_advice)
    }

    pub(super) fn is_owned_by_tanzu(&self) -> bool {
        self.cluster.metadata.owner_references.iter().any(|owner| owner.kind == "TanzuKubernetesCluster")
    }

    fn by_hand(&self) -> Vec<Advice> {
        let replace = Advice::run(
            "Then have the first Machine replaced, if the cluster has provably never held data",
            fix_command("cluster.cluster.x-k8s.io", &self.cluster.metadata),
        );
        let Some((namespace, class)) = self.cluster.class() else {
            return vec![Advice::words("Raise the init timeout on the KubeadmControlPlane."), replace];
        };
        let clone =
            Command::unsnag("clusterclass").value(class).words("-n").value(namespace).words("--init-timeout 25m");
        let clone = Advice::run("Clone the class with a longer timeout", clone);
        if self.is_owned_by_tanzu() {
            let anew = "The TanzuKubernetesCluster would reset the class, so create the cluster anew as a Cluster of the clone.";
            return vec![clone, Advice::words(anew)];
        }
        let apply = "Apply the clone, name it under spec.topology, and see TopologyReconciled turn True";
        vec![clone, Advice::run(apply, self.cluster.kubectl("edit")), replace]
    }
}

fn machine_failed(machine: &Machine) -> Cause {
    let failure = machine.failure().map(ToString::to_string);
    let evidence = prerequisites(machine).filter(|it| it.status != Truth::True).map(ToString::to_string).chain(failure);
    let cause = Cause::new(Reason::MachineFailed, "the first Machine is not up, so the init timeout is not the cause")
        .seen(format!("Machine {} is in the phase {:?}", machine.name(), machine.status.phase));
    evidence
        .fold(cause, Cause::seen)
        .advise_running("Look at its infrastructure and bootstrap data", machine.kubectl("describe"))
}
