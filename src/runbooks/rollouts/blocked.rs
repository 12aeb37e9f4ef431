//! `RolloutBlocked`: small checks of the whole workload. `clues` has those of one pod.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::{
    api::Cause,
    cluster::{Resource, Truth},
    engine::{Certainty, Verdict, after, seconds},
    objects::{Event, Node, Pod, STEADY, Shape, Stability, TaintMeaning, Workload, messages::Reason},
    runbooks::pods::{Clue, eviction, is_overdue},
    text::between,
};

/// In the order in which their causes are shown.
const CHECKS: [fn(&Workload) -> Vec<Sign>; 5] =
    [refused_pods, stranded_pods, eviction_loop, failing_pods, broken_old_pods];

/// A new node has its CNI and its drivers by then.
const JOINING: SignedDuration = SignedDuration::from_mins(5);
const FIRST_MOMENTS: SignedDuration = SignedDuration::from_secs(15);
const EVICTIONS_IN_A_LOOP: usize = 2;

struct Sign {
    causes: Vec<Cause>,
    certainty: Certainty,
}

impl Sign {
    fn definite(cause: Cause) -> Self {
        Self { causes: vec![cause], certainty: Certainty::Definite }
    }
}

impl Workload {
    pub fn blocked(&self) -> Verdict {
        if self.meta().is_deleting() {
            return Verdict::Undecided;
        } else if !self.is_observed() {
            return self.unobserved();
        } else if matches!(&self.shape, Shape::Deployment(it, _) if it.spec.paused) {
            return Verdict::Healthy;
        }
        let mut signs: Vec<_> = CHECKS.iter().flat_map(|check| check(self)).collect();
        if signs.is_empty() && !self.is_settled() {
            signs.extend(unexplained(self));
        }
        signs.sort_by_key(|sign| matches!(sign.certainty, Certainty::Waiting(_)));
        let has_given_up = matches!(&self.shape, Shape::Deployment(it, _) if it.status.conditions.truth("Progressing") == Truth::False);
        match signs.iter().map(|sign| sign.certainty).min() {
            Some(Certainty::Waiting(_)) if has_given_up => Verdict::stuck(causes_of(signs), Certainty::Definite),
            Some(certainty) => Verdict::stuck(causes_of(signs), certainty),
            None if self.pods().any(|pod| self.is_live(pod) && pod.stability(self.read_at) != Stability::Steady) => {
                Verdict::Undecided
            }
            // A finished rollout with pods on dead nodes is the nodes' trouble.
            None if self.is_settled() || self.pods().any(|pod| self.is_on_dead_node(pod)) => Verdict::Healthy,
            None => Verdict::Undecided,
        }
    }

    /// Of a change that its controller has not seen. The managed fields tell when it was made.
    fn unobserved(&self) -> Verdict {
        let created = self.meta().creation_timestamp.filter(|_| self.observed_generation() == 0);
        let Some(changed) = self.meta().last_changed().or(created) else {
            return Verdict::Undecided;
        };
        let (wanted, seen) = (self.meta().generation, self.observed_generation());
        let cause = Cause::new(Reason::Unknown, "its controller has not looked at its latest change")
            .seen(format!("{} has the generation {wanted}, and the observedGeneration {seen}", self.target()));
        Verdict::stuck([cause.advise("See that kube-controller-manager is running.")], Certainty::Waiting(changed))
    }

    fn is_on_dead_node(&self, pod: &Pod) -> bool {
        self.node(pod.node()).is_some_and(Node::is_silent)
    }

    fn is_live(&self, pod: &Pod) -> bool {
        !pod.metadata.is_deleting() && !self.is_on_dead_node(pod)
    }

    /// Whether it is not Ready, or only between two crashes.
    pub fn is_failing(&self, pod: &Pod) -> bool {
        !pod.is_ready() || pod.stability(self.read_at) == Stability::Looping
    }

    fn last_activity(&self) -> Timestamp {
        let times = self
            .pods()
            .flat_map(|pod| [pod.metadata.creation_timestamp, pod.metadata.deletion_timestamp, pod.ready_since()]);
        let condition = match &self.shape {
            Shape::Deployment(it, _) => it.status.conditions.0.iter().filter_map(|it| it.last_transition_time).max(),
            Shape::DaemonSet(_) | Shape::StatefulSet(_) | Shape::Other(_) => None,
        };
        let last = times.chain([self.meta().creation_timestamp, condition]).flatten().max();
        after(last.unwrap_or(Timestamp::UNIX_EPOCH), seconds(self.min_ready_seconds()))
    }

    /// Since when a node has been coming or going. A cluster whose nodes are all new has no such excuse.
    fn node_in_transit(&self, pod: &Pod) -> Option<Timestamp> {
        let is_new = |node: &Node| node.metadata.creation_timestamp.filter(|at| self.read_at < after(*at, JOINING));
        let since = |node: &Node| {
            let leaving = node.is_retiring().then(|| node.readiness_since().max(pod.unready_since())).flatten();
            is_new(node)
                .filter(|_| self.all_nodes().any(|other| other.is_ready() && is_new(other).is_none()))
                .or(leaving)
        };
        self.nodes_selected_by(pod).filter_map(since).max()
    }

    /// Each pod has its own clock, so that nodes which keep joining cannot hide one that has waited for hours.
    pub fn certainty_of(&self, clue: &Clue) -> Certainty {
        use Reason::*;
        let pod = clue.pod;
        let is_about_node = matches!(clue.reason, NetworkNotReady | NodeUnavailable | CsiDriverMissing);
        if let Some(since) = is_about_node.then(|| self.node_in_transit(pod)).flatten() {
            return Certainty::Waiting(since);
        }
        let lacks_a_node =
            pod.node().is_empty() && matches!(clue.reason, InsufficientResources | NoMatchingNode | UntoleratedTaint);
        let is_joining = |node: &Node| {
            let is_starting =
                !node.is_ready() || node.spec.taints.iter().any(|it| it.meaning() == TaintMeaning::Starting);
            is_starting && node.metadata.creation_timestamp.is_some_and(|at| self.read_at < after(at, JOINING))
        };
        let is_definite = clue.is_definite && !(lacks_a_node && self.nodes_selected_by(pod).any(is_joining));
        let unready = pod.unready_since().map(|since| after(since, pod.spec.start_allowance()));
        match (is_definite, clue.reason) {
            (true, CrashLoop | OutOfMemory | LivenessProbeFailed) => {
                Certainty::Recurring(pod.metadata.creation_timestamp.unwrap_or(Timestamp::UNIX_EPOCH))
            }
            (true, _) => Certainty::Definite,
            (false, SurgeBlocked) => Certainty::Waiting(self.last_activity()),
            (false, _) => {
                Certainty::Waiting(pod.metadata.deletion_timestamp.or(unready).unwrap_or_else(|| self.last_activity()))
            }
        }
    }

    /// A parallel StatefulSet replaces its broken old pods in their turn, so only time shows that it does not.
    pub fn certainty_of_old_pod(&self, certainty: Certainty) -> Certainty {
        match &self.shape {
            Shape::StatefulSet(set) if !set.spec.is_ordered() && !self.is_on_delete() => {
                let created = self.pods().filter_map(|pod| pod.metadata.creation_timestamp).max();
                certainty.max(Certainty::Waiting(created.unwrap_or(Timestamp::UNIX_EPOCH)))
            }
            _ => certainty,
        }
    }

    /// When its youngest pod will have been Ready for long enough to show that it does not crash at once.
    pub fn settles_at(&self) -> Option<Timestamp> {
        self.pods().filter_map(Pod::ready_since).max().map(|since| after(since, FIRST_MOMENTS))
    }

    fn signs_of<'a>(&'a self, pods: impl Iterator<Item = &'a Pod>) -> Vec<Sign> {
        let mut clues = self.clues(pods);
        clues.sort_by_key(|clue| clue.reason);
        clues.iter().map(|clue| Sign { causes: clue.causes().collect(), certainty: self.certainty_of(clue) }).collect()
    }

    /// A refusal to create pods leaves no pod to look at.
    pub fn refused(&self) -> Option<Cause> {
        let is_refusal = |event: &&Event| event.reason == "FailedCreate";
        let (event, conditions) = match &self.shape {
            _ if !self.lacks_pods() => return None,
            Shape::DaemonSet(_) | Shape::StatefulSet(_) | Shape::Other(_) => {
                (self.own_warnings().find(is_refusal), [None, None])
            }
            Shape::Deployment(deployment, set) => (
                set.as_deref().and_then(|set| self.warnings_on(set).find(is_refusal)),
                [set.as_ref().map(|set| &set.status.conditions), Some(&deployment.status.conditions)],
            ),
        };
        let newest_pod = self.pods().filter_map(|pod| pod.metadata.creation_timestamp).max();
        let event = event.filter(|event| event.last_seen() >= newest_pod).map(|event| (&event.reason, &event.message));
        let failure = conditions.into_iter().flatten().find_map(|it| it.get("ReplicaFailure"));
        let failure = failure.filter(|it| it.status == Truth::True);
        let (reason, message) = failure.map(|it| (&it.reason, &it.message)).or(event)?;
        Some(self.explain_refusal(message).seen(format!("{}: {reason}: {message}", self.target())))
    }

    pub fn not_replaced(&self, pod: &Pod) -> Cause {
        let why = if self.is_on_delete() {
            "OnDelete will not replace it"
        } else {
            "the controller waits for it to be Ready first"
        };
        Cause::new(Reason::BrokenPodNotReplaced, format!("a pod of an earlier template is broken, and {why}"))
            .at([pod.node()])
            .seen(format!("Pod {} has the revision {}, which is no longer wanted", pod.name(), pod.revision()))
    }
}

fn causes_of(signs: Vec<Sign>) -> impl Iterator<Item = Cause> {
    signs.into_iter().flat_map(|sign| sign.causes)
}

fn refused_pods(workload: &Workload) -> Vec<Sign> {
    workload.refused().into_iter().map(Sign::definite).collect()
}

/// Pods that run on, but would not be replaced. The DaemonSet's counters call that healthy.
fn stranded_pods(workload: &Workload) -> Vec<Sign> {
    let Shape::DaemonSet(set) = &workload.shape else { return Vec::new() };
    let (spec, tolerations) = (&set.spec.template.spec, workload.tolerations());
    let is_at_rest = |node: &Node| {
        node.spec
            .taints
            .iter()
            .all(|it| matches!(it.meaning(), TaintMeaning::Chosen | TaintMeaning::Pressure | TaintMeaning::Outage))
    };
    let nodes = workload.pods().filter(|pod| !pod.metadata.is_deleting()).filter_map(|pod| workload.node(pod.node()));
    let nodes = nodes.filter(|node| node.is_ready() && !node.is_retiring() && is_at_rest(node) && spec.selects(node));
    nodes.flat_map(|node| workload.explain_taints(node, &tolerations)).map(Sign::definite).collect()
}

/// Each new pod looks like progress, and may even be Ready for a while.
fn eviction_loop(workload: &Workload) -> Vec<Sign> {
    let now = workload.read_at;
    let is_proven =
        |pod: &Pod| pod.is_ready() && pod.metadata.creation_timestamp.is_none_or(|at| after(at, STEADY) <= now);
    let unproven: Vec<_> = workload.pods().filter(|pod| !is_proven(pod)).collect();
    if unproven.is_empty() && !workload.lacks_pods() {
        return Vec::new();
    }
    let causes = match &workload.shape {
        Shape::Deployment(..) | Shape::Other(_) => evictions_by_pods(workload),
        Shape::DaemonSet(_) => evictions_by_node(workload, &unproven),
        Shape::StatefulSet(_) => evictions_by_name(workload, &unproven),
    };
    let sign = |cause| Sign { causes: vec![cause], certainty: Certainty::Recurring(Timestamp::UNIX_EPOCH) };
    causes.into_iter().map(sign).collect()
}

/// A loop takes a pod that replaced an evicted one. Many pods that one node evicted at once are none.
fn evictions_by_pods(workload: &Workload) -> Vec<Cause> {
    let ended = |pod: &Pod| {
        let exits = pod.statuses().filter_map(|status| status.state.terminated.as_ref()?.finished_at);
        exits.chain(pod.unready_since()).max()
    };
    let is_recent = |pod: &&Pod| ended(pod).is_some_and(|at| workload.read_at < after(at, 3 * STEADY));
    let recent: Vec<&Pod> = workload.evicted.iter().map(AsRef::as_ref).filter(is_recent).collect();
    let first_end = recent.iter().filter_map(|pod| ended(pod)).min();
    let has_repeated =
        recent.len() >= EVICTIONS_IN_A_LOOP && recent.iter().any(|pod| pod.metadata.creation_timestamp >= first_end);
    recent.iter().filter(|_| has_repeated).flat_map(|pod| workload.clue(pod).causes().collect::<Vec<_>>()).collect()
}

/// A StatefulSet deletes a failed pod at once, and gives the next one the same name.
fn evictions_by_name(workload: &Workload, unproven: &[&Pod]) -> Vec<Cause> {
    let explain = |pod: &&Pod| {
        let is_eviction = |event: &&Event| event.reason == "Evicted" && event.involved_object.name == pod.name();
        let events: Vec<_> = workload.warnings.all().filter(is_eviction).filter(|it| workload.is_recent(it)).collect();
        let evicted: BTreeSet<_> = events.iter().map(|event| &event.involved_object.uid).collect();
        let latest = events.first().filter(|_| evicted.len() >= EVICTIONS_IN_A_LOOP && !pod.has_ended())?;
        let seen = format!("Pod {} was evicted {} times: {}", pod.name(), evicted.len(), latest.message);
        Some(eviction(workload, pod.node(), &latest.message).1.at([pod.node()]).seen(seen))
    };
    unproven.iter().filter_map(explain).collect()
}

/// A DaemonSet deletes a failed pod at once, and leaves an Event that names its node.
fn evictions_by_node(workload: &Workload, unproven: &[&Pod]) -> Vec<Cause> {
    let mut by_place = BTreeMap::<&str, (usize, &Event)>::new();
    for event in workload.own_warnings().filter(|event| workload.is_recent(event)) {
        let place = between(&event.message, " on node ", ",").filter(|_| event.reason == "FailedDaemonPod");
        place
            .into_iter()
            .for_each(|place| by_place.entry(place).or_insert((0, event)).0 += event.times_seen() as usize);
    }
    let prefix = format!("{}-", workload.meta().name);
    let is_eviction = |event: &&Event| event.reason == "Evicted" && event.involved_object.name.starts_with(&prefix);
    let latest = workload.warnings.all().filter(is_eviction).max_by_key(|event| event.last_seen());
    let explain = |(place, (times, event)): (&str, (usize, &Event))| {
        let pod = workload.pods().find(|pod| pod.node() == place);
        // A pod that has failed says why by itself.
        if times < EVICTIONS_IN_A_LOOP || pod.is_some_and(|pod| pod.has_ended() || !unproven.contains(&pod)) {
            return None;
        }
        let node = workload.node(place);
        if pod.is_none() && !(node.is_some() && workload.lacks_pods()) {
            return None;
        }
        let pressure = node.and_then(Node::pressure).map(|it| format!("The node had condition: [{}]", it.r#type));
        let message = latest.map(|it| it.message.to_string()).or(pressure)?;
        let name = node.map_or("", Resource::name);
        Some(
            eviction(workload, name, &message)
                .1
                .at([name])
                .seen(format!("{}: {event}", workload.target()))
                .seen(message),
        )
    };
    by_place.into_iter().filter_map(explain).collect()
}

/// While the counters are settled, a crash loop may be in a Ready moment, and a pod that cannot stop is still counted.
fn failing_pods(workload: &Workload) -> Vec<Sign> {
    let (now, is_settled) = (workload.read_at, workload.is_settled());
    let has_replicas = matches!(workload.shape, Shape::Deployment(..));
    let is_rolling = workload.lacks_pods() || workload.pods().any(|pod| !workload.is_current(pod));
    let blocks = |pod: &&Pod| {
        if workload.is_on_dead_node(pod) {
            let is_irreplaceable = matches!(workload.shape, Shape::StatefulSet(_));
            !is_settled && (is_rolling || is_irreplaceable || pod.status.phase == "Pending")
        } else if pod.metadata.is_deleting() {
            is_overdue(pod, now) && !(has_replicas && is_settled)
        } else {
            let is_failing = workload.is_failing(pod) || workload.has_hopeless_probe(pod);
            workload.is_current(pod) && is_failing && (!is_settled || pod.is_ready())
        }
    };
    workload.signs_of(workload.pods().filter(blocks))
}

/// An old pod's troubles may be what the rollout cures, so they count only where nothing will replace it.
fn broken_old_pods(workload: &Workload) -> Vec<Sign> {
    if !workload.is_on_delete() && !matches!(workload.shape, Shape::StatefulSet(_)) {
        return Vec::new();
    }
    let is_broken = |pod: &&Pod| !workload.is_current(pod) && workload.is_live(pod) && workload.is_failing(pod);
    let mut signs = workload.signs_of(workload.pods().filter(is_broken));
    signs.iter_mut().for_each(|sign| sign.certainty = workload.certainty_of_old_pod(sign.certainty));
    if let Some(certainty) = signs.iter().map(|sign| sign.certainty).min() {
        let causes = workload.pods().filter(is_broken).map(|pod| workload.not_replaced(pod)).collect();
        signs.push(Sign { causes, certainty });
    }
    signs
}

/// `None` if the counters only lag behind pods that are healthy.
fn unexplained(workload: &Workload) -> Option<Sign> {
    let is_stranded = matches!(&workload.shape, Shape::DaemonSet(set) if set.status.number_misscheduled > 0 && workload.nodes.is_none());
    let is_stale = |pod: &Pod| !workload.is_current(pod) && !workload.is_on_delete();
    let leaving: Vec<_> = workload.pods().filter(|pod| pod.metadata.is_deleting()).collect();
    let is_fine = workload.pods().next().is_some() && !workload.pods().any(is_stale);
    if is_fine && leaving.is_empty() && !workload.lacks_pods() && !is_stranded {
        return None;
    }
    let certainty = Certainty::Waiting(workload.last_activity());
    let of_old_pods = workload.clues(workload.pods().filter(|pod| workload.is_live(pod) && workload.is_failing(pod)));
    let causes: Vec<_> = of_old_pods.iter().filter(|clue| clue.is_definite).flat_map(Clue::causes).collect();
    if !causes.is_empty() {
        return Some(Sign { causes, certainty });
    }
    let cause = Cause::new(Reason::Unknown, "the rollout does not advance, and no pod shows why")
        .seen(format!("{}: {}", workload.target(), workload.counters()))
        .at(leaving.iter().map(|pod| pod.node()));
    let cause = leaving.iter().fold(cause, |cause, pod| cause.seen(format!("Pod {} is still terminating", pod.name())));
    Some(Sign { causes: vec![cause.advise_running("Look at its Events", workload.kubectl("describe"))], certainty })
}
