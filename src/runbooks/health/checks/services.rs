//! A Service that does not reach the pods that it is meant for. One that merely selects nothing is no fault.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::WorkloadExcerpt;
use crate::{
    api::{Blame, Cause},
    cluster::{Ignored, Labels, Object, Resource, views},
    objects::{Container, Pod, manager},
    runbooks::health::{
        item::{Id, Item},
        snapshot::Snapshot,
        trouble::{Level, Sign},
    },
    text::some_of,
};

pub type Service = Object<ServiceSpec, WithBalancer>;

views! {
    pub struct ServiceSpec {
        r#type: String,
        #[serde(rename = "clusterIP")]
        pub cluster_ip: String,
        selector: Labels,
        pub ports: Vec<ServicePort>,
        publish_not_ready_addresses: bool,
    }
    pub struct ServicePort { pub name: String, pub port: i64, protocol: Option<String>, target_port: Option<IntOrString> }
    pub struct WithBalancer { pub load_balancer: Balancer }
    pub struct Balancer { pub ingress: Vec<Ignored> }
}

/// One Service, beside the pods of its namespace.
struct Case<'a> {
    snapshot: &'a Snapshot,
    item: &'a Item,
    spec: ServiceSpec,
    pods: Vec<&'a Pod>,
}

pub fn check(snapshot: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    let service: Service = item.view()?;
    let lacks_address = service.spec.r#type == "LoadBalancer" && service.status.load_balancer.ingress.is_empty();
    let no_balancer = lacks_address.then(|| {
        let cause = Cause::new("NoLoadBalancer", "the Service is of the type LoadBalancer, and has no address")
            .advise_running(
                "See that the cluster has a provider of load balancers, and read the Events",
                item.kubectl("describe"),
            )
            .blaming(Blame::Controller("load-balancer".to_owned()));
        let said = item.status.symptoms.iter().map(|it| format!("{}: {}: {}", item.id, it.fact, it.message));
        Sign::vague(said.fold(cause, Cause::seen), Level::Waiting(item.changed_at()))
    });
    Some(backend_signs(snapshot, item).into_iter().chain(no_balancer).collect())
}

/// Why a client inside the cluster gets no answer.
pub fn backend_signs(snapshot: &Snapshot, item: &Item) -> Vec<Sign> {
    let Some(case) = Case::of(snapshot, item) else { return Vec::new() };
    let selected = case.selected_by(&case.spec.selector);
    match selected.iter().find(|pod| pod.is_ready()) {
        Some(_) => case.wrong_ports(&selected).into_iter().collect(),
        None if selected.is_empty() => case.without_pods(),
        None if case.spec.publish_not_ready_addresses => Vec::new(),
        None => selected.iter().map(|pod| Id::for_pod(pod)).collect::<BTreeSet<_>>().iter().map(no_ready_pod).collect(),
    }
}

/// Whether it is known to have no pod at all behind it.
pub fn selects_nothing(snapshot: &Snapshot, item: &Item) -> bool {
    Case::of(snapshot, item).is_some_and(|case| case.selected_by(&case.spec.selector).is_empty())
}

fn no_ready_pod(backend: &Id) -> Sign {
    let cause = Cause::new("NoReadyEndpoints", format!("the Service has no Ready pod of the {backend}"));
    Sign::new(cause.blaming(Blame::Dependency(backend.into())), Level::Dependent)
}

fn matches(selector: &Labels, labels: &Labels) -> bool {
    selector.iter().all(|(key, value)| labels.get(key) == Some(value))
}

fn pairs<'a>(labels: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    some_of(labels.into_iter().map(|(key, value)| format!("{key}={value}")))
}

/// Numbers tell versions and ordinals apart, so they make no typing error.
fn is_typo(one: &str, other: &str) -> bool {
    let letters = |text: &str| text.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase();
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    let distance = strsim::osa_distance(&letters(one), &letters(other));
    digits(one) == digits(other) && (distance == 0 || (distance == 1 && one.len() >= 5))
}

impl ServicePort {
    fn target(&self) -> IntOrString {
        let own = || IntOrString::Int(self.port.try_into().unwrap_or_default());
        self.target_port.clone().filter(|port| *port != IntOrString::Int(0)).unwrap_or_else(own)
    }

    fn protocol(&self) -> &str {
        self.protocol.as_deref().unwrap_or("TCP")
    }

    /// The protocols in which a pod declares its target.
    fn declared_by<'a>(&self, pod: &'a Pod) -> Vec<&'a str> {
        let ports = pod.spec.all_containers().flat_map(|container| &container.ports);
        let ports = ports.filter(|port| match self.target() {
            IntOrString::Int(number) => i64::from(port.container_port) == i64::from(number),
            IntOrString::String(name) => port.name == name,
        });
        ports.map(|port| port.protocol.as_deref().unwrap_or("TCP")).collect()
    }

    fn is_probed_in(&self, pod: &Pod) -> bool {
        let probes = |it: &Container| {
            [&it.readiness_probe, &it.liveness_probe].into_iter().flatten().any(|it| it.port() == Some(&self.target()))
        };
        pod.spec.containers.iter().any(probes)
    }
}

impl<'a> Case<'a> {
    fn of(snapshot: &'a Snapshot, item: &'a Item) -> Option<Self> {
        let spec = item.view::<Service>()?.spec;
        if spec.selector.is_empty() || spec.r#type == "ExternalName" {
            return None;
        }
        let pods = snapshot.pods(&item.id.namespace)?.iter().map(AsRef::as_ref);
        Some(Self {
            snapshot,
            item,
            spec,
            pods: pods.filter(|pod: &&Pod| !pod.has_ended() && !pod.metadata.is_deleting()).collect(),
        })
    }

    fn selected_by(&self, selector: &Labels) -> Vec<&'a Pod> {
        self.pods.iter().copied().filter(|pod| matches(selector, &pod.metadata.labels)).collect()
    }

    fn fault(&self, reason: &str, message: String, pod: &Pod, seen: String, cure: &str) -> Sign {
        let cause = Cause::new(reason, message).seen(format!("Pod {} {seen}", pod.name()));
        let since = self.item.changed_at().max(pod.ready_since().unwrap_or_default());
        Sign::new(cause.advise(format!("{cure} {}.", manager::source(&self.item.meta))), Level::Waiting(since))
    }

    /// Whether the Service has the name of the pod's workload or application.
    fn is_named_after(&self, pod: &Pod) -> bool {
        let names = ["app", "app.kubernetes.io/name", "k8s-app"].into_iter().filter_map(|key| pod.metadata.label(key));
        names.chain([Id::for_pod(pod).name.as_str()]).any(|name| name == self.item.id.name)
    }

    fn has_other_service(&self, pod: &Pod) -> bool {
        let others =
            self.snapshot.all("", "Service", &self.item.id.namespace).into_iter().filter(|it| it.id != self.item.id);
        others
            .filter_map(Item::view::<Service>)
            .any(|it| !it.spec.selector.is_empty() && matches(&it.spec.selector, &pod.metadata.labels))
    }

    fn without_pods(&self) -> Vec<Sign> {
        let workloads = self.snapshot.workloads(&self.item.id.namespace).into_iter();
        let workloads = workloads.filter_map(|item| Some((item, item.view::<WorkloadExcerpt>()?)));
        let meant = workloads.filter(|(_, it)| matches(&self.spec.selector, &it.spec.template.metadata.labels));
        let sign = |(workload, excerpt): (&Item, WorkloadExcerpt)| {
            if excerpt.spec.replicas != Some(0) {
                return no_ready_pod(&workload.id);
            }
            let cause =
                Cause::new("ScaledToZero", format!("the {} behind the {} has no replicas", workload.id, self.item.id))
                    .advise(format!("Scale it up {}, or remove what still calls it.", manager::source(&workload.meta)));
            Sign::new(cause.blaming(Blame::Setting((&workload.id).into())), Level::Dependent)
        };
        let signs: Vec<_> = meant.map(sign).collect();
        // An operator moves the labels of roles from pod to pod, and may rightly leave a role empty.
        if !signs.is_empty() || self.item.meta.controller().is_some() {
            return signs;
        }
        self.pods.iter().filter(|pod| pod.is_ready()).find_map(|pod| self.near_miss(pod)).into_iter().collect()
    }

    fn near_miss(&self, pod: &Pod) -> Option<Sign> {
        let labels = &pod.metadata.labels;
        let unmet: Vec<_> = self.spec.selector.iter().filter(|(key, value)| labels.get(*key) != Some(value)).collect();
        let is_near = match unmet[..] {
            // Several workloads of one application share its name, and differ in their component.
            _ if self.is_named_after(pod) => Id::for_pod(pod).name == self.item.id.name || !self.has_other_service(pod),
            [(key, value)] => match labels.get(key) {
                Some(own) => is_typo(own, value) && !self.has_other_service(pod),
                None => {
                    labels.values().any(|own| own == value)
                        && value.len() > 4
                        && value != "false"
                        && !self.has_other_service(pod)
                }
            },
            _ => false,
        };
        let is_generated =
            |key: &str| key.ends_with("-hash") || key.contains("kubernetes.io/pod-") || key.ends_with("-generation");
        is_near.then(|| {
            let message = format!("the Service's selector matches no pod, for lack of the label {}", pairs(unmet));
            let seen =
                format!("is Ready, and has the labels {}", pairs(labels.iter().filter(|(key, _)| !is_generated(key))));
            self.fault("SelectorMismatch", message, pod, seen, "Give the selector the pods' labels")
        })
    }

    /// A container need not declare its ports, so a number counts only where nothing of the Service fits.
    fn wrong_ports(&self, selected: &[&Pod]) -> Option<Sign> {
        let pod = *selected.iter().find(|pod| pod.is_ready())?;
        let ports = &self.spec.ports;
        let is_served =
            |port: &ServicePort| selected.iter().any(|pod| port.declared_by(pod).contains(&port.protocol()));
        let declared = pod.spec.containers.iter().flat_map(|it| &it.ports).map(|port| {
            let name = if port.name.is_empty() { String::new() } else { format!(" ({})", port.name) };
            format!("{}/{}{name}", port.container_port, port.protocol.as_deref().unwrap_or("TCP"))
        });
        let seen = match some_of(declared) {
            none if none.is_empty() => "declares no port".to_owned(),
            ports => format!("declares {ports}"),
        };
        let first = ports.first().filter(|_| !ports.iter().any(is_served))?;
        let target = match first.target() {
            IntOrString::Int(number) => number.to_string(),
            IntOrString::String(name) => name,
        };
        let is_named = ports.iter().all(|port| matches!(port.target(), IntOrString::String(_)));
        if let Some(protocol) = first.declared_by(pod).first().filter(|_| first.protocol() != "TCP" || is_named) {
            let message = format!(
                "the Service uses the protocol {}, and its pods serve {target} in {protocol}",
                first.protocol()
            );
            return Some(self.fault("ServiceProtocolMismatch", message, pod, seen, "Give it the pods' protocol"));
        }
        let is_for_operators =
            |name: &str| ["metric", "prom", "health", "admin", "debug"].iter().any(|it| name.contains(it));
        let declares_ports = |container: &Container| container.ports.iter().any(|port| !is_for_operators(&port.name));
        let is_told = pod.spec.containers.iter().all(declares_ports) && !pod.spec.host_network;
        let is_unheard_of = |port: &ServicePort| port.declared_by(pod).is_empty() && !port.is_probed_in(pod);
        let is_the_way_in = self.is_named_after(pod) || !self.has_other_service(pod);
        // A headless Service passes nothing on, and has a port only because it once had to.
        let is_wrong = self.spec.cluster_ip != "None"
            && (is_named || (is_told && is_the_way_in && ports.iter().all(is_unheard_of)));
        is_wrong.then(|| {
            let message = format!("the Service sends to the port {target}, which its pods do not declare");
            self.fault("TargetPortMismatch", message, pod, seen, "Set targetPort to a port that the pods listen on")
        })
    }
}
