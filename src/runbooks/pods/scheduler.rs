//! The scheduler finds no node for the pod.

use std::collections::BTreeSet;

use super::{
    Clue, autoscalers,
    clue::PodContext,
    explain::{node_unavailable, under_pressure},
    placement,
};
use crate::{
    api::{Blame, Cause, Command},
    cluster::{Resource, Truth},
    objects::{
        Node, Pod, PodTerm, Shape, Taint, TaintMeaning, messages,
        messages::{Reason, Reason::*, is_routine},
        port_holders, untolerated,
    },
    text::{between, some_of},
};

/// What the scheduler has said of a pod that it cannot place, as evidence.
pub fn verdict(it: PodContext) -> Option<String> {
    let scheduled = it.pod.status.conditions.get("PodScheduled");
    if !it.pod.spec.node_name.is_empty() && scheduled.is_none_or(|it| it.status != Truth::False) {
        return None;
    }
    let event =
        it.workload.warnings_on(it.pod).find(|it| it.reason == "FailedScheduling" && !autoscalers::is_karpenters(it));
    let (reason, message) = match (scheduled.filter(|it| it.status == Truth::False), event) {
        (Some(condition), None) => (&condition.reason, &condition.message),
        (Some(condition), _) if !condition.message.is_empty() => (&condition.reason, &condition.message),
        (_, event) => event.map(|event| (&event.reason, &event.message))?,
    };
    Some(format!("{reason}: {}", messages::scheduler_verdict(message)))
}

/// A rollout that surges waits for its new pod, and the new pod for what an old one holds.
pub fn blocked_by_old_pods(it: PodContext) -> Option<Clue> {
    let (workload, pod, seen) = (it.workload, it.pod, verdict(it)?);
    let (keeps_old_pods, cure) = match &workload.shape {
        Shape::DaemonSet(set) if !set.spec.update_strategy.is_on_delete() => {
            (true, "Set maxSurge to 0 and maxUnavailable to 1")
        }
        Shape::Deployment(deployment, _) => {
            (deployment.spec.keeps_every_old_pod(), "Set maxUnavailable to 1, or add a node,")
        }
        Shape::DaemonSet(_) | Shape::StatefulSet(_) | Shape::Other(_) => return None,
    };
    let is_in_its_way = |old: &&Pod| {
        !workload.is_current(old)
            && !old.spec.node_name.is_empty()
            && (pod.node().is_empty() || old.node() == pod.node())
    };
    let old: Vec<_> = workload.pods().filter(is_in_its_way).collect();
    let repels = |old: &&Pod| {
        let selects = |term: &PodTerm| term.label_selector.as_ref().is_some_and(|it| it.matches(&old.metadata.labels));
        pod.spec.affinity.pod_anti_affinity.required.iter().any(selects)
    };
    let (obstacle, holder) = match messages::of_scheduler(&seen)? {
        NoMatchingNode if seen.contains("anti-affinity") => {
            ("its anti-affinity keeps it away from them".to_owned(), old.iter().copied().find(repels)?)
        }
        HostPortConflict => {
            let (port, holder) = port_holders(&pod.spec, &old).into_iter().next()?;
            (format!("they hold the host port {port}"), holder)
        }
        _ => return None,
    };
    let message = format!("the old pods stay until a new one is Ready, and {obstacle}");
    let clue = it.clue(SurgeBlocked, message, seen).also_seen(format!(
        "The old pod {} is on {}",
        holder.name(),
        holder.node()
    ));
    Some(
        clue.advise(workload.fix(cure))
            .definite_if(keeps_old_pods && old.iter().all(|old| !old.metadata.is_deleting())),
    )
}

pub fn unschedulable(it: PodContext) -> Option<Clue> {
    let seen = verdict(it)?;
    let gates = some_of(it.pod.spec.scheduling_gates.iter().map(|gate| &gate.name));
    let clue = match reason(it, &seen) {
        _ if !gates.is_empty() => it
            .clue(SchedulingGated, format!("the pod waits behind the scheduling gate {gates}"), seen)
            .advise("Look at the controller that is to remove the gate, which is often a queue's.")
            .in_time(),
        Some(reason) => by_verdict(it, reason, seen),
        None => {
            it.unknown("the scheduler does not place the pod, for the reason that the evidence gives", seen).in_time()
        }
    };
    Some(autoscalers::weigh(it, clue))
}

/// A scheduler says within moments why it cannot place a pod.
pub fn unseen(it: PodContext) -> Option<Clue> {
    let (spec, status) = (&it.pod.spec, &it.pod.status);
    let is_seen = status.conditions.get("PodScheduled").is_some() || it.pod.statuses().next().is_some();
    if !spec.node_name.is_empty() || status.phase != "Pending" || is_seen {
        return None;
    }
    let name = if spec.scheduler_name.is_empty() { "default-scheduler" } else { &spec.scheduler_name };
    let advice = match name {
        "default-scheduler" => "See that kube-scheduler runs, and holds its Lease.".to_owned(),
        _ => it.workload.fix(format!("See that {name} runs, or correct schedulerName")),
    };
    let seen = "Pending, with no node and no word from a scheduler";
    let clue = it.clue(NeverScheduled, format!("the scheduler {name} has not looked at the pod"), seen);
    Some(clue.advise(advice).blaming(Blame::Scheduler(name.to_owned())).in_time())
}

/// The scheduler's counts do not say which cordons and taints are on nodes that the pod selects.
fn reason(it: PodContext, verdict: &str) -> Option<Reason> {
    let (workload, pod, reason) = (it.workload, it.pod, messages::of_scheduler(verdict)?);
    let is_by_a_late_filter =
        ["pod affinity", "anti-affinity", "topology spread"].iter().any(|it| verdict.contains(it));
    if is_by_a_late_filter
        || !matches!(reason, UntoleratedTaint | NoMatchingNode | NodeUnavailable | NodeUnderPressure | NetworkNotReady)
    {
        return Some(reason);
    } else if workload.all_nodes().next().is_none() {
        return Some(reason).filter(|_| !pod.node().is_empty() || !messages::needs_the_nodes(verdict));
    }
    let nodes: Vec<_> = workload.nodes_selected_by(pod).map(|node| untolerated(node, &pod.spec.tolerations)).collect();
    if nodes.is_empty() {
        return Some(if pod.node().is_empty() { NoMatchingNode } else { reason });
    } else if nodes.iter().any(Vec::is_empty) {
        return Some(reason);
    }
    // A rule that shuts out every worker is the fault, unless the pod is meant for the control plane.
    let is_for_control_plane = pod.spec.tolerations.iter().any(|it| it.key.starts_with("node-role.kubernetes.io/"));
    let selects_no_worker = workload.nodes_selected_by(pod).all(Node::is_control_plane);
    if selects_no_worker && !is_for_control_plane && pod.node().is_empty() && verdict.contains("node affinity") {
        return Some(NoMatchingNode);
    }
    // A node that is set aside for others would not take the pod even if it were healthy.
    let workers = nodes.iter().filter(|taints| !taints.iter().any(|taint| is_routine(&taint.key)));
    let meanings: Vec<TaintMeaning> = workers.filter_map(|taints| taints.iter().map(|it| it.meaning()).min()).collect();
    messages::of_taints(meanings).or(Some(UntoleratedTaint))
}

fn is_out(node: &Node) -> bool {
    node.spec.taints.iter().any(Taint::marks_an_outage)
}

/// With the specifics of each node, where they are known.
pub fn by_verdict(it: PodContext, reason: Reason, seen: String) -> Clue {
    let (workload, pod) = (it.workload, it.pod);
    let mut causes: Vec<_> = match reason {
        UntoleratedTaint | NodeUnderPressure | NetworkNotReady | NodeUnavailable => workload
            .nodes_selected_by(pod)
            .flat_map(|node| workload.explain_taints(node, &pod.spec.tolerations))
            .collect(),
        InsufficientResources | HostPortConflict => {
            workload.nodes_for(pod).flat_map(|node| workload.explain_room(&pod.spec, node, pod)).collect()
        }
        _ => Vec::new(),
    };
    causes.retain(|cause| cause.reason == reason.to_string());
    if !causes.is_empty() {
        return it.clue_from(reason, causes, seen);
    }
    let cause = match reason {
        InsufficientResources if seen.contains("volume count") => {
            Cause::new(reason, "nodes cannot attach any more volumes")
                .advise("Add nodes, or use a type that takes more volumes.")
        }
        InsufficientResources => {
            let named = seen.split("Insufficient ").skip(1).flat_map(|rest| rest.split([',', ' ']).next());
            let named: BTreeSet<_> = named.map(|name| name.trim_end_matches('.')).collect();
            workload.short_of(&if named.is_empty() { "room".to_owned() } else { some_of(named) })
        }
        HostPortConflict => workload.port_taken(&some_of(pod.spec.host_ports().iter().map(ToString::to_string))),
        UntoleratedTaint => Cause::new(reason, "the nodes that it selects have taints that it does not tolerate")
            .advise_running(
                "List the taints",
                Command::kubectl("", "get").words("nodes -o custom-columns=NAME:.metadata.name,TAINTS:.spec.taints"),
            )
            .advise(workload.fix("If your team set the taint, and the pod belongs there, add a toleration")),
        NoMatchingNode => placement::unmet_rule(it, &seen),
        DevicesNotAllocated => placement::devices(it),
        NodeUnderPressure => {
            under_pressure(pod.node(), between(&seen, "node.kubernetes.io/", ":").unwrap_or("pressure"))
        }
        NodeUnavailable => {
            let (own, workers): (Vec<_>, Vec<_>) =
                workload.nodes_selected_by(pod).filter(|node| is_out(node)).partition(|node| node.is_control_plane());
            let names: Vec<_> = if workers.is_empty() { own } else { workers }.into_iter().map(Node::name).collect();
            node_unavailable(if let [only] = names[..] { only } else { pod.node() }).at(names)
        }
        VolumeInUse => Cause::new(reason, format!("another pod is using the claim {}", some_of(pod.claim_names())))
            .advise(workload.fix("Give each pod a claim of its own, or use the strategy Recreate,")),
        _ => return super::sandbox::by_message(it, reason, "", seen),
    };
    it.clue_from(reason, vec![cause], seen)
}
