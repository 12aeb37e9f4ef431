//! Required affinity and anti-affinity between pods, as the scheduler applies them.

use super::successor::Successor;
use crate::{
    api::{Cause, Selector},
    cluster::{Labels, Resource},
    objects::{Node, Pod, PodSpec, PodTerm, Workload, messages::Reason},
};

const HOSTNAME: &str = "kubernetes.io/hostname";

pub fn looks_beyond_its_node(spec: &PodSpec) -> bool {
    let terms = spec.affinity.pod_affinity.required.iter().chain(&spec.affinity.pod_anti_affinity.required);
    terms.into_iter().any(|term| term.topology_key != HOSTNAME)
}

/// A pod, as a term sees it.
#[derive(Clone, Copy)]
struct Subject<'a> {
    namespace: &'a str,
    labels: &'a Labels,
}

fn subject(pod: &Pod) -> Subject<'_> {
    Subject { namespace: &pod.metadata.namespace, labels: &pod.metadata.labels }
}

/// `None` if that depends on a namespace's labels, which are not read.
fn selects(term: &PodTerm, own_namespace: &str, other: Subject) -> Option<bool> {
    if !term.label_selector.as_ref().is_some_and(|selector| selector.matches(other.labels)) {
        return Some(false);
    }
    match &term.namespace_selector {
        _ if term.namespaces.iter().any(|name| name == other.namespace) => Some(true),
        None => Some(term.namespaces.is_empty() && own_namespace == other.namespace),
        Some(selector) => (*selector == Selector::default()).then_some(true),
    }
}

/// Whether either pod's anti-affinity keeps it from sharing a node with the other.
pub fn repel(successor: &Successor, namespace: &str, other: &Pod) -> bool {
    let own = Subject { namespace, labels: &successor.labels };
    successor
        .spec
        .affinity
        .pod_anti_affinity
        .required
        .iter()
        .any(|term| selects(term, namespace, subject(other)) != Some(false))
        || other
            .spec
            .affinity
            .pod_anti_affinity
            .required
            .iter()
            .any(|term| selects(term, &other.metadata.namespace, own) != Some(false))
}

/// What keeps the successor of `old` off its node. What cannot be told counts against it.
pub fn obstacles(workload: &Workload, successor: &Successor, node: &Node, old: &Pod) -> Vec<Cause> {
    let namespace = old.metadata.namespace.as_str();
    let own = Subject { namespace, labels: &successor.labels };
    let others = || {
        let placed = workload.neighbours.iter().filter_map(|(name, pods)| Some((workload.node(name)?, pods)));
        let pods = placed.flat_map(|(at, pods)| pods.iter().map(move |pod| (at, pod)));
        pods.filter(|(_, pod)| !pod.has_ended() && pod.metadata.uid != old.metadata.uid)
    };
    let is_near = |term: &PodTerm, at: &Node| {
        let domain = node.metadata.label(&term.topology_key);
        domain.is_some() && domain == at.metadata.label(&term.topology_key)
    };
    let mut evidence = Vec::new();
    for (at, pod) in others() {
        let repels = |term: &PodTerm, from: &str, to| is_near(term, at) && selects(term, from, to) != Some(false);
        if successor.spec.affinity.pod_anti_affinity.required.iter().any(|term| repels(term, namespace, subject(pod))) {
            evidence.push(format!("Its podAntiAffinity rules out Pod {} on {}", pod.metadata.path(), at.name()));
        } else if pod
            .spec
            .affinity
            .pod_anti_affinity
            .required
            .iter()
            .any(|term| repels(term, &pod.metadata.namespace, own))
        {
            evidence.push(format!("The podAntiAffinity of Pod {} on {} rules it out", pod.metadata.path(), at.name()));
        }
    }
    // The scheduler counts only pods that match all of the terms.
    let terms = &successor.spec.affinity.pod_affinity.required;
    let matches_all = |pod: &Pod| terms.iter().all(|term| selects(term, namespace, subject(pod)) == Some(true));
    for term in terms.iter().filter(|term| !others().any(|(at, pod)| is_near(term, at) && matches_all(pod))) {
        evidence.push(format!(
            "No pod that its podAffinity asks for shares the {} of {}",
            term.topology_key,
            node.name()
        ));
    }
    let cause = |seen: String| {
        Cause::new(Reason::NoMatchingNode, "required affinity between pods keeps the new pod off its node")
            .at([node.name()])
            .seen(seen)
            .advise(workload.fix("Move the other pod, or loosen the rule"))
    };
    evidence.into_iter().take(2).map(cause).collect()
}
