//! The objects behind what a cause blames.

use std::rc::Rc;

use super::{Lead, Link};
use crate::{
    api::{Blame, Cause, FailedWebhook},
    cluster::{Ignored, Object, views},
    objects::{Budget, Node, messages::Reason::*},
    runbooks::health::{
        checks::{WorkloadExcerpt, services, webhooks::Configuration},
        item::{Id, Item},
        references::KindHint,
        snapshot::Snapshot,
        status::Health,
    },
};

const NODES_FOLLOWED: usize = 20;

/// A sick node can cause any of these.
const MAY_COME_FROM_A_NODE: [crate::objects::messages::Reason; 7] =
    [Unknown, StuckTerminating, ReadinessProbeFailed, LivenessProbeFailed, VolumeMountFailed, ImagePullSlow, Evicted];

views! {
    struct SliceSpec { driver: String, node_name: String, devices: Vec<Ignored> }
}

fn needs<'a>(items: impl IntoIterator<Item = &'a Item>) -> Vec<Lead> {
    items.into_iter().map(|item| Lead::new(&item.id, Link::Needs)).collect()
}

impl Snapshot {
    pub(super) fn blamed(&self, from: &Id, cause: &Cause) -> Vec<Lead> {
        let blames = || Link::Blames(Rc::new(cause.clone()));
        let in_namespace = |api_version, kind, name: &String| Id::new(api_version, kind, &from.namespace, name);
        let mut leads = match &cause.blames {
            Blame::Target | Blame::Registry(_) | Blame::Surroundings => Vec::new(),
            Blame::Nodes => {
                let link = if cause.places.len() == 1 { blames() } else { Link::Needs };
                self.nodes_of(cause).iter().map(|node| Lead::new(&node.id, link.clone())).collect()
            }
            Blame::Network => needs(self.network_plugins().into_iter().filter(|plugin| self.fails_for(plugin, cause))),
            Blame::Driver(domain) => self.agent(self.agents_of(domain), cause),
            Blame::StartupTaint(key) => {
                let domain = key.split('/').next().unwrap_or(key);
                let nodes = self.nodes_of(cause).into_iter().filter(|node| node.id != *from).take(1);
                let leads = needs(self.stopped_controllers(domain))
                    .into_iter()
                    .chain(self.agent(self.agents_of(domain), cause));
                leads.chain(nodes.map(|node| Lead::new(&node.id, blames()))).collect()
            }
            Blame::Scheduler(name) => self.scheduler(name),
            Blame::Controller(domain) => {
                self.stopped_controllers_for(from, domain).iter().map(|it| Lead::new(&it.id, Link::Otherwise)).collect()
            }
            Blame::Webhook(webhook) => self.webhook(webhook, cause),
            Blame::Claims(names) => names
                .iter()
                .map(|name| Lead::new(&in_namespace("v1", "PersistentVolumeClaim", name), Link::Needs))
                .collect(),
            Blame::Devices(names) => self.devices(from, names, cause),
            Blame::Missing(object) => self.maker_of_missing(from, &self.identify(object), cause),
            Blame::Setting(object) => {
                let id = self.identify(object);
                self.under_budget(&id)
                    .into_iter()
                    .chain([Lead::new(&id, Link::EndsAt(Rc::new(cause.clone())))])
                    .collect()
            }
            Blame::Dependency(object) => match self.identify(object) {
                id if id.is("Secret") => needs(self.makers(&id)).into_iter().map(|lead| lead.through(&id)).collect(),
                id => vec![Lead::new(&id, Link::Needs)],
            },
            Blame::Program(_) => self.services_called_by(from),
        };
        if MAY_COME_FROM_A_NODE.iter().any(|reason| cause.is(*reason)) {
            let nodes = self.nodes_of(cause);
            let is_sick = |node: &&Item| node.view::<Node>().is_some_and(|node| node.bad_conditions().next().is_some());
            leads.extend(needs(nodes.iter().copied().filter(|_| nodes.iter().all(is_sick)).take(1)));
        }
        // An upgrade's pod drains its own node in an init container.
        if cause.is(InitContainerWaiting) {
            let is_cordoned = |node: &&Item| node.view::<Node>().is_some_and(|node| node.spec.unschedulable);
            leads.extend(needs(self.nodes_of(cause).into_iter().filter(|node| from.is("Job") && is_cordoned(node))));
        }
        leads
    }

    fn nodes_of(&self, cause: &Cause) -> Vec<&Item> {
        cause
            .places
            .iter()
            .take(NODES_FOLLOWED)
            .filter_map(|name| self.item(&Id::new("v1", "Node", "", name)))
            .collect()
    }

    /// Looking for it takes every workload of the cluster, so that is left until nothing else says why.
    fn stopped_controllers_for(&self, from: &Id, domain: &str) -> Vec<&Item> {
        if self.trouble(from).is_some_and(|trouble| trouble.explains) {
            Vec::new()
        } else {
            self.stopped_controllers(domain)
        }
    }

    /// An agent that does not do its job is the root even while its pods are Ready, or it has none on the node.
    fn agent(&self, agents: Vec<&Item>, cause: &Cause) -> Vec<Lead> {
        let likeliest = agents.first().map(|agent| Lead::new(&agent.id, Link::EndsAt(Rc::new(cause.clone()))));
        needs(agents.into_iter().filter(|agent| self.fails_for(agent, cause))).into_iter().chain(likeliest).collect()
    }

    fn scheduler(&self, name: &str) -> Vec<Lead> {
        if name != "default-scheduler" {
            return needs(self.stopped_workloads(|id| id.name.contains(name) && id.name.contains("scheduler")));
        }
        let pods = self.pods("kube-system").into_iter().flatten();
        let own: Vec<_> = pods.filter(|pod| pod.metadata.label("component") == Some("kube-scheduler")).collect();
        let is_stopped = own.iter().all(|pod| !pod.is_ready());
        own.iter().filter(|_| is_stopped).map(|pod| Lead::new(&Id::for_pod(pod), Link::Needs)).collect()
    }

    fn webhook(&self, failed: &FailedWebhook, cause: &Cause) -> Vec<Lead> {
        let kinds = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
        let mut configurations = kinds.iter().flat_map(|kind| self.all("admissionregistration.k8s.io", kind, ""));
        let found = configurations.find_map(|item| {
            Some((
                item,
                item.view::<Configuration>()?.webhooks.into_iter().find(|webhook| webhook.name == failed.name)?,
            ))
        });
        let Some((configuration, webhook)) = found else {
            return failed.service.iter().map(|service| Lead::new(&self.identify(service), Link::Needs)).collect();
        };
        let behind =
            match configuration.meta.annotation("cert-manager.io/inject-ca-from").and_then(|it| it.split_once('/')) {
                Some((namespace, name)) if failed.has_bad_certificate => {
                    let certificate =
                        Lead::new(&Id::new("cert-manager.io/v1", "Certificate", namespace, name), Link::Needs);
                    [certificate]
                        .into_iter()
                        .chain(needs(self.stopped_workloads(|id| id.name.contains("cainjector"))))
                        .collect()
                }
                _ if failed.has_bad_certificate => Vec::new(),
                _ => Vec::from_iter(webhook.service().map(|service| Lead::new(&service, Link::Needs))),
            };
        let itself = Lead::new(&configuration.id, Link::Blames(Rc::new(cause.clone())));
        behind.into_iter().map(|lead| lead.through(&configuration.id)).chain([itself]).collect()
    }

    /// By convention a DeviceClass has the name of its driver.
    fn devices(&self, from: &Id, names: &[String], cause: &Cause) -> Vec<Lead> {
        let claims = ["ResourceClaimTemplate", "ResourceClaim"]
            .iter()
            .flat_map(|kind| self.all("resource.k8s.io", kind, &from.namespace));
        let references = claims.filter(|claim| names.contains(&claim.id.name)).flat_map(|claim| &claim.references);
        let classes = references.filter(|reference| reference.kind == KindHint::FromKey("deviceclass".to_owned()));
        let mut leads = Vec::new();
        for driver in classes.map(|reference| &reference.name) {
            leads.extend(needs(self.agents_of(driver).into_iter().filter(|agent| self.fails_for(agent, cause))));
            let slices = self.all("resource.k8s.io", "ResourceSlice", "").into_iter();
            let slices = slices.filter_map(|item| Some((item, item.view::<Object<SliceSpec, Ignored>>()?.spec)));
            let mut of_driver = slices.filter(|(_, spec)| spec.driver == *driver);
            if let Some((slice, spec)) = of_driver.find(|(_, spec)| spec.devices.is_empty()) {
                let empty = Cause::new(
                    DevicesNotAllocated,
                    format!("the ResourceSlice of the driver {driver} offers no device"),
                )
                .at([&spec.node_name])
                .advise(
                    "Read the log of the driver's pod on that node. It may have started before the devices were there.",
                );
                leads.push(Lead::new(&slice.id, Link::EndsAt(Rc::new(empty))));
            }
        }
        leads
    }

    fn maker_of_missing(&self, from: &Id, missing: &Id, cause: &Cause) -> Vec<Lead> {
        if !missing.is("Secret") && !missing.is("ConfigMap") {
            return Vec::new();
        }
        let makers = if missing.is("Secret") { self.makers(missing) } else { Vec::new() };
        let lead = |maker: &&Item| {
            let cause = Cause::new(MissingReference, format!("it has not made the {missing}"))
                .seen(cause.evidence.first().unwrap_or(&cause.message))
                .advise_running("See that its controller runs, and read its Events", maker.kubectl("describe"));
            let is_silent = matches!(maker.status.health, Health::Silent | Health::Unsure);
            Lead::new(&maker.id, if is_silent { Link::Blames(Rc::new(cause)) } else { Link::Needs })
        };
        let silent = makers.iter().filter(|maker| maker.status.health == Health::Silent);
        let of_controllers = silent.flat_map(|maker| {
            needs(self.stopped_controllers(&maker.id.group)).into_iter().map(|it| it.through(&maker.id))
        });
        // An owner that only waits for what it owns has passed the name on, and does not make it.
        let owners: Vec<_> =
            self.item(from).into_iter().flat_map(|item| self.ancestors(item)).map(|it| &it.id).collect();
        let only_waits = |it: &&Item| owners.contains(&&it.id) && !self.trouble(&it.id).is_some_and(|it| it.explains);
        let namesakes = self.namesakes(missing).into_iter().filter(|it| !only_waits(it));
        let leads = of_controllers.chain(makers.iter().map(lead)).chain(needs(namesakes));
        leads.map(|lead| lead.through(missing)).collect()
    }

    /// A budget allows nothing while one of its pods is unhealthy, and that is then the root.
    fn under_budget(&self, id: &Id) -> Vec<Lead> {
        let Some(budget) = id.is("PodDisruptionBudget").then(|| self.item(id)?.view::<Budget>()).flatten() else {
            return Vec::new();
        };
        let pods = self.pods(&id.namespace).into_iter().flatten();
        let unready = pods.filter(|pod| budget.covers(&pod.metadata.labels) && !pod.is_ready() && !pod.has_ended());
        unready.map(|pod| Lead::new(&Id::for_pod(pod), Link::Needs).through(id)).collect()
    }

    /// Those in its environment or commands that give no answer.
    fn services_called_by(&self, from: &Id) -> Vec<Lead> {
        let excerpt = from.is_workload().then(|| self.item(from)?.view::<WorkloadExcerpt>()).flatten();
        let hosts = excerpt.unwrap_or_default().hints.hosts;
        if !hosts.is_empty() {
            self.all("", "Service", &from.namespace);
        }
        let called = hosts.iter().filter_map(|host| self.service_at(host));
        // What is scaled to zero may be an optional part.
        let is_down = |service: &&Item| {
            services::backend_signs(self, service).iter().any(|it| !matches!(it.cause.blames, Blame::Setting(_)))
        };
        needs(called.filter(is_down))
    }
}
