//! An Ingress whose class, backends or certificates are not there.

use std::collections::BTreeSet;

use super::services::{Service, WithBalancer};
use crate::{
    api::{Blame, Cause},
    cluster::{Ignored, Object, views},
    objects::manager,
    runbooks::health::{
        item::{Id, Item},
        snapshot::Snapshot,
        trouble::{Level, Sign},
    },
    text::some_of,
};

views! {
    struct IngressSpec { ingress_class_name: String, default_backend: Backend, rules: Vec<Rule>, tls: Vec<Tls> }
    struct Rule { http: Http }
    struct Http { paths: Vec<Path> }
    struct Path { backend: Backend }
    struct Backend { service: BackendService }
    struct BackendService { name: String, port: BackendPort }
    struct BackendPort { name: String, number: i64 }
    struct Tls { secret_name: String }
    struct ClassSpec { controller: String }
}

pub fn check(snapshot: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    let Object::<IngressSpec, WithBalancer> { spec, status, .. } = item.view()?;
    let in_namespace = |kind, name: &str| Id::new("v1", kind, &item.id.namespace, name);
    let of_rules = spec.rules.iter().flat_map(|rule| &rule.http.paths).map(|path| &path.backend);
    // With that port, the AWS controller takes the name for one of its annotations.
    let backends = of_rules.chain([&spec.default_backend]).map(|it| &it.service);
    let backends = backends.filter(|it| !it.name.is_empty() && it.port.name != "use-annotation");
    let (mut signs, mut needed) = (Vec::new(), BTreeSet::new());
    for backend in backends {
        let id = in_namespace("Service", &backend.name);
        signs.extend(snapshot.item(&id).and_then(|service| wrong_port(item, service, &backend.port)));
        needed.insert(id);
    }
    signs.extend(needed.iter().filter_map(|id| snapshot.need(item, id)));
    for tls in spec.tls.iter().filter(|tls| !tls.secret_name.is_empty()) {
        let cause =
            Cause::new("DependencyFailing", format!("its certificate in the Secret {} is not issued", tls.secret_name));
        signs.push(Sign::new(
            cause.blaming(Blame::Dependency((&in_namespace("Secret", &tls.secret_name)).into())),
            Level::Dependent,
        ));
    }
    if status.load_balancer.ingress.is_empty() && !spec.ingress_class_name.is_empty() {
        signs.extend(without_address(snapshot, item, &spec.ingress_class_name));
    }
    Some(signs)
}

fn wrong_port(item: &Item, service: &Item, asked: &BackendPort) -> Option<Sign> {
    let ports = service.view::<Service>()?.spec.ports;
    let is_there = ports
        .iter()
        .any(|port| if asked.name.is_empty() { port.port == asked.number } else { port.name == asked.name });
    (!is_there && !ports.is_empty()).then(|| {
        let asked = if asked.name.is_empty() { asked.number.to_string() } else { asked.name.clone() };
        let cause = Cause::new("BackendPortMismatch", format!("the {} has no port {asked}", service.id))
            .seen(format!(
                "{} has the ports {}",
                service.id,
                some_of(ports.iter().map(|it| format!("{} {}", it.port, it.name)))
            ))
            .advise(format!("Name one of its ports {}.", manager::source(&item.meta)));
        Sign::new(cause, Level::Waiting(item.changed_at()))
    })
}

/// Many controllers serve an Ingress and publish no address, so that alone is no fault.
fn without_address(snapshot: &Snapshot, item: &Item, class: &str) -> Option<Sign> {
    let id = Id::new("networking.k8s.io/v1", "IngressClass", "", class);
    let Some(class) = snapshot.item(&id) else { return snapshot.need(item, &id).filter(|sign| sign.level.is_own()) };
    let controller = class.view::<Object<ClassSpec, Ignored>>()?.spec.controller;
    let cause = Cause::new("NoAddress", format!("the controller {controller} has not given the Ingress an address"));
    Some(Sign::new(cause.blaming(Blame::Controller(controller)), Level::Dependent))
}
