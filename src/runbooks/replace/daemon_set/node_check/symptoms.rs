//! What has changed on a node since it lost its pod. Pure.
//!
//! A symptom is something that worked before, does not now, and is not explained by the same trouble elsewhere.

use jiff::{SignedDuration, Timestamp};

use super::surroundings::Surroundings;
use crate::{
    cluster::{Condition, Labels, Meta, Resource, Truth},
    engine::{after, seconds},
    objects::{Event, Node, Pod, STEADY},
    runbooks::replace::{owned, tags::Tags},
};

/// A healthy network agent takes its node's network down for some seconds, and probes need a few more to notice its return.
pub const LASTING: SignedDuration = seconds(30);
/// A pod that took longer than this to be Ready may have lost its readiness and regained it.
const USUAL_START: SignedDuration = seconds(120);
/// Trouble elsewhere that began this long before a node was touched still explains the same trouble there.
const SAME_TIME: SignedDuration = seconds(120);

pub struct Symptom {
    pub since: Timestamp,
    pub what: String,
    /// It has happened, and cannot pass.
    pub is_event: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PodTrouble {
    Unready,
    Restarted,
    Rebooted,
    NotStarted,
}

/// Pods that are meant to end, or that are the repair's own, say nothing of the node.
fn is_witness(pod: &Pod, owner: &Meta) -> bool {
    !pod.metadata.is_deleting() && !pod.has_ended() && !owned::is_ours(pod) && !pod.metadata.is_controlled_by(owner)
}

fn is_of_a_job(pod: &Pod) -> bool {
    pod.metadata.controller().is_some_and(|owner| matches!(&*owner.kind, "Job" | "Workflow" | "TaskRun"))
}

pub fn is_steady(pod: &Pod, now: Timestamp) -> bool {
    let was_slow = |ready| pod.metadata.creation_timestamp.is_some_and(|created| after(created, USUAL_START) < ready);
    let has_regained = |ready| was_slow(ready) && now < after(ready, STEADY);
    !is_of_a_job(pod)
        && pod.ready_since().is_some_and(|ready| !has_regained(ready))
        && !pod.statuses().any(|it| it.has_restarted_lately(now))
}

fn condition_key(node: &Node, condition: &Condition) -> String {
    format!("{} {}", node.name(), condition.r#type)
}

/// What is unhealthy on a node already, by the names that [`Touched::unsteady`] holds.
pub fn unsteady_on<'a>(
    node: &'a Node,
    pods: impl Iterator<Item = &'a Pod>,
    owner: &'a Meta,
    now: Timestamp,
) -> impl Iterator<Item = String> {
    let pods = pods.filter(move |pod| is_witness(pod, owner) && !is_of_a_job(pod) && !is_steady(pod, now));
    node.bad_conditions()
        .map(|condition| condition_key(node, condition))
        .chain(pods.map(|pod| pod.metadata.uid.clone()))
}

/// Whether the last ten minutes would have counted against a version, had the node been touched before them.
pub fn has_new_trouble<'a>(node: &Node, mut pods: impl Iterator<Item = &'a Pod>, owner: &Meta, now: Timestamp) -> bool {
    let since = after(now, -STEADY);
    let is_new = |pod: &Pod| {
        pod.statuses().all(|it| it.waiting_reason() != "CrashLoopBackOff")
            && trouble_of(pod, owner, since).is_some_and(|(trouble, _)| trouble != PodTrouble::NotStarted)
    };
    node.bad_conditions().any(|it| it.last_transition_time >= Some(since)) || pods.any(is_new)
}

/// The labels that all pods of its application have, whatever their revision.
pub fn application_of(pod: &Pod) -> Labels {
    let is_own = |key: &str| ["-hash", "-generation", "/pod-name", "/pod-index"].iter().any(|end| key.ends_with(end));
    pod.metadata
        .labels
        .iter()
        .filter(|(key, _)| !is_own(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// What has happened to a pod since a time, and when.
pub fn trouble_of(pod: &Pod, owner: &Meta, since: Timestamp) -> Option<(PodTrouble, Timestamp)> {
    let created = pod.metadata.creation_timestamp.filter(|_| is_witness(pod, owner))?;
    let is_creating = |reason: &str| matches!(reason, "ContainerCreating" | "PodInitializing");
    if pod.status.phase == "Pending" && pod.statuses().all(|status| is_creating(status.waiting_reason())) {
        return Some((PodTrouble::NotStarted, created.max(since)));
    } else if is_of_a_job(pod) || since < created {
        // A new pod that has started may fail for reasons of its own.
        return None;
    }
    let unready_since = pod.unready_since().filter(|_| !pod.is_ready());
    if unready_since.is_some_and(|unready| unready < since) {
        return None;
    }
    let restart = pod.statuses().find_map(|status| {
        let exit =
            status.last_state.terminated.iter().chain(&status.state.terminated).filter(|_| status.restart_count > 0);
        let exit = exit.max_by_key(|exit| exit.finished_at)?;
        let was_looping =
            status.restart_count > 1 && exit.started_at.is_some_and(|at| at < since && since < after(at, STEADY));
        let at = exit.finished_at.filter(|at| since <= *at && !was_looping)?;
        Some((if status.was_rebooted() { PodTrouble::Rebooted } else { PodTrouble::Restarted }, at))
    });
    restart.or(unready_since.map(|at| (PodTrouble::Unready, at)))
}

/// The kubelet's word that the node, and not the pod's own spec, keeps it from starting.
fn blames_the_node(event: &Event) -> Option<&'static str> {
    const OWN_FAULTS: [&str; 9] = [
        "configmap \"",
        "secret \"",
        "non-existent",
        "hostPath type check",
        "Unable to attach or mount",
        "failed to sync",
        "no runtime for",
        "network-attachment-definition",
        "sysctl",
    ];
    match event.reason.as_str() {
        _ if OWN_FAULTS.iter().any(|words| event.message.contains(words)) => None,
        "FailedCreatePodSandBox" | "NetworkNotReady" => Some("gets no sandbox"),
        "FailedMount" | "FailedMapVolume" => Some("gets no mount"),
        _ => None,
    }
}

/// A node that lost its pod.
pub struct Touched<'a> {
    pub node: &'a Node,
    pub since: Timestamp,
    pub owner: &'a Meta,
    pub unsteady: &'a Tags,
    pub surroundings: &'a Surroundings,
    pub is_untouched: &'a dyn Fn(&str) -> bool,
}

impl Touched<'_> {
    pub fn symptoms(&self) -> Vec<Symptom> {
        let of_pods = self.surroundings.pods_on(self.node.name()).filter_map(|pod| self.of_pod(pod));
        self.of_conditions().chain(of_pods).collect()
    }

    /// The uids of the pods whose application fails on untouched nodes too. Soon there may be none of those to compare.
    pub fn failing_everywhere(&self) -> Vec<String> {
        self.surroundings
            .pods_on(self.node.name())
            .filter(|pod| self.fails_elsewhere(pod))
            .map(|pod| pod.metadata.uid.clone())
            .collect()
    }

    /// The first symptom that has not passed. A pod that restarted has recovered once it is Ready.
    pub fn lingering(&self) -> Option<String> {
        let unready = self.surroundings.pods_on(self.node.name()).filter(|pod| !pod.is_ready());
        self.of_conditions().chain(unready.filter_map(|pod| self.of_pod(pod))).next().map(|symptom| symptom.what)
    }

    fn of_conditions(&self) -> impl Iterator<Item = Symptom> {
        self.node.bad_conditions().filter_map(|condition| {
            let since = condition.last_transition_time.filter(|at| self.since <= *at)?;
            let what = format!("it has {}={:?}", condition.r#type, condition.status);
            (!self.unsteady.contains(&condition_key(self.node, condition))).then_some(Symptom {
                since,
                what,
                is_event: false,
            })
        })
    }

    fn of_pod(&self, pod: &Pod) -> Option<Symptom> {
        let (trouble, since) = trouble_of(pod, self.owner, self.since)?;
        let path = pod.metadata.path();
        let what = match trouble {
            PodTrouble::Rebooted => return Some(Symptom { since, what: "it has rebooted".to_owned(), is_event: true }),
            _ if self.unsteady.contains(&pod.metadata.uid) || self.fails_elsewhere(pod) => return None,
            PodTrouble::Unready => format!("its pod {path} is no longer Ready"),
            PodTrouble::Restarted => format!("its pod {path} has restarted"),
            PodTrouble::NotStarted => format!("its new pod {path} {}", self.obstacle(pod)?),
        };
        Some(Symptom { since, what, is_event: trouble == PodTrouble::Restarted })
    }

    /// A pull comes after the sandbox and the mounts, and the pod's status does not show that it has begun.
    fn obstacle(&self, pod: &Pod) -> Option<&'static str> {
        let [warnings, notices] = self.surroundings.events.get(&pod.metadata.namespace)?;
        let (at, what) = warnings
            .about("Pod", &pod.metadata)
            .find_map(|event| Some((event.last_seen()?, blames_the_node(event)?)))?;
        let has_gone_on = pod.status.conditions.truth("PodReadyToStartContainers") == Truth::True
            || notices
                .about("Pod", &pod.metadata)
                .any(|event| event.reason.starts_with("Pull") && event.last_seen() >= Some(at));
        (self.since <= at && !has_gone_on).then_some(what)
    }

    /// Whether a third of its application's pods on untouched nodes have got into trouble too.
    fn fails_elsewhere(&self, pod: &Pod) -> bool {
        let siblings = self.surroundings.siblings.get(&pod.metadata.uid).into_iter().flatten();
        let elsewhere: Vec<_> = siblings
            .filter(|it| !it.spec.node_name.is_empty() && (self.is_untouched)(it.node()) && is_witness(it, self.owner))
            .collect();
        let lately = after(self.since, -SAME_TIME);
        let has_trouble = |it: &Pod| {
            let has_restarted = it.statuses().any(|status| {
                status.last_state.terminated.as_ref().is_some_and(|exit| exit.finished_at >= Some(lately))
            });
            has_restarted || (!it.is_ready() && it.unready_since() >= Some(lately))
        };
        let troubled = elsewhere.iter().filter(|it| has_trouble(it)).count();
        troubled > 0 && 3 * troubled >= elsewhere.len()
    }
}
