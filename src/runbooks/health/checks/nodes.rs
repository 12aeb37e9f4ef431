//! A node that is unhealthy or does not finish starting, and a drain that does not end.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::{
    api::{Blame, Cause},
    cluster::{Condition, Ignored, Object, Resource, views},
    objects::{Budget, DO_NOT_DISRUPT, Node, Pod, SAFE_TO_EVICT, TaintMeaning, manager, messages::Reason},
    runbooks::health::{
        item::{Id, Item},
        snapshot::Snapshot,
        trouble::{Level, Sign},
    },
};

views! {
    struct DatedTaints { taints: Vec<DatedTaint> }
    struct DatedTaint { time_added: Option<Timestamp> }
    struct BudgetLimits { min_available: Option<IntOrString>, max_unavailable: Option<IntOrString> }
}

pub fn check(snapshot: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    let node: Node = item.view()?;
    // Someone is at work on it, and its conditions are no news.
    if node.spec.unschedulable || node.is_retiring() {
        return Some(blocked_drain(snapshot, item, &node));
    }
    let created = item.meta.creation_timestamp.unwrap_or_default();
    let starting = node.spec.taints.iter().filter(|taint| taint.meaning() == TaintMeaning::Starting).map(|taint| {
        let cause = Cause::new(
            Reason::NodeUnavailable,
            format!("the node has not finished starting, and still has the taint {taint}"),
        )
        .at([node.name()])
        .advise("Fix the agent or the controller that is to remove this taint.");
        Sign::vague(cause.blaming(Blame::StartupTaint(taint.key.clone())), Level::Waiting(created))
    });
    Some(node.bad_conditions().map(|condition| unhealthy(item, condition)).chain(starting).collect())
}

fn unhealthy(item: &Item, condition: &Condition) -> Sign {
    let reason = match condition.r#type.as_str() {
        "Ready" => Reason::NodeUnavailable.to_string(),
        name if name.ends_with("Pressure") => Reason::NodeUnderPressure.to_string(),
        _ => "NodeUnhealthy".to_owned(),
    };
    let lacks_network = condition.r#type == "NetworkUnavailable" || condition.message.contains("NetworkPluginNotReady");
    let cause =
        Cause::new(reason.as_str(), format!("the node's condition {} is {}", condition.r#type, condition.status))
            .at([&item.id.name])
            .seen(format!("{}: {condition}", item.id))
            .advise_running("Fix what the condition names, or drain and replace the node", item.kubectl("describe"))
            .blaming(if lacks_network { Blame::Network } else { Blame::Target });
    Sign::new(
        cause,
        Level::Waiting(condition.last_transition_time.or(item.meta.creation_timestamp).unwrap_or_default()),
    )
}

/// A node that is only cordoned keeps its pods. A drain has taken all but those that it may not.
fn blocked_drain(snapshot: &Snapshot, item: &Item, node: &Node) -> Vec<Sign> {
    let mut pods = snapshot.pods_on(node.name());
    let is_meant_to_stay =
        |pod: &Pod| pod.spec.tolerations.iter().any(|it| it.key == "node.kubernetes.io/unschedulable");
    pods.retain(|pod| pod.is_movable() && !pod.metadata.is_deleting() && !is_meant_to_stay(pod));
    let obstacle = |pod: &&Pod| {
        by_budget(snapshot, item, pod).or_else(|| by_annotation(snapshot, item, pod).filter(|_| node.is_retiring()))
    };
    let causes: Vec<_> = pods.iter().filter_map(obstacle).collect();
    if !node.is_retiring() && causes.len() < pods.len() {
        return Vec::new();
    }
    let taints = item.view::<Object<DatedTaints, Ignored>>().unwrap_or_default().spec.taints;
    let tainted = taints.iter().filter_map(|taint| taint.time_added).max();
    let since = item.meta.deletion_timestamp.or(tainted).unwrap_or(item.changed_at());
    causes.into_iter().map(|cause| Sign::new(cause.at([node.name()]), Level::Waiting(since))).collect()
}

fn by_budget(snapshot: &Snapshot, node: &Item, pod: &Pod) -> Option<Cause> {
    let budgets = snapshot.all("policy", "PodDisruptionBudget", &pod.metadata.namespace).into_iter();
    let mut budgets = budgets.filter_map(|item| Some((item, item.view::<Budget>()?)));
    let (item, budget) = budgets.find(|(_, budget)| budget.applies_to(pod) && !budget.lets_go(pod))?;
    let limits = item.view::<Object<BudgetLimits, Ignored>>()?.spec;
    let limit = match (limits.min_available, limits.max_unavailable) {
        (Some(least), _) => format!("minAvailable {}", serde_json::json!(least)),
        (None, most) => format!("maxUnavailable {}", serde_json::json!(most)),
    };
    let message = format!("the {}, with {limit}, keeps the {} from being drained", item.id, node.id);
    let seen = format!(
        "Pod {} is still on it, and the budget has {} healthy pods of {} needed",
        pod.metadata.path(),
        budget.status.current_healthy,
        budget.status.desired_healthy
    );
    let cause = Cause::new("DrainBlocked", message).seen(seen);
    Some(
        cause
            .advise(format!("Add a replica, or loosen the budget {}.", manager::source(&item.meta)))
            .blaming(Blame::Setting((&item.id).into())),
    )
}

fn by_annotation(snapshot: &Snapshot, node: &Item, pod: &Pod) -> Option<Cause> {
    let forbids = |(key, value): &(&str, &str)| pod.metadata.annotation(key) == Some(value);
    let (key, value) = [(DO_NOT_DISRUPT, "true"), (SAFE_TO_EVICT, "false")].into_iter().find(forbids)?;
    let owner = Id::for_pod(pod);
    let source = manager::source(snapshot.item(&owner).map_or(&pod.metadata, |owner| &owner.meta));
    let cause = Cause::new(
        "DrainBlocked",
        format!("the annotation {key}: {value} on its pod keeps the {} from being drained", node.id),
    )
    .seen(format!("Pod {} is still on it", pod.metadata.path()))
    .advise(format!("Let the pod finish, or take the annotation off it {source}."));
    Some(cause.blaming(Blame::Setting((&owner).into())))
}
