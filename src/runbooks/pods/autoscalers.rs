//! What Karpenter or the cluster autoscaler says of a pod that has no node.

use super::{Clue, clue::PodContext};
use crate::{
    api::{Blame, ObjectRef},
    objects::Event,
    text::between,
};

#[derive(PartialEq)]
enum Answer {
    AddsANode,
    AddsNone,
}

/// Karpenter uses the scheduler's reason for an Event of its own.
pub fn is_karpenters(event: &Event) -> bool {
    event.message.starts_with("Failed to schedule pod")
}

fn answer_in(event: &Event) -> Option<Answer> {
    match event.reason.as_str() {
        "TriggeredScaleUp" | "Nominated" => Some(Answer::AddsANode),
        "NotTriggerScaleUp" | "FailedScaleUp" => Some(Answer::AddsNone),
        _ => is_karpenters(event).then_some(Answer::AddsNone),
    }
}

/// The NodePool whose limits are used up, in either of Karpenter's wordings.
fn full_node_pool(message: &str) -> Option<&str> {
    let rest = message.split_once("exceed limits for nodepool")?.1;
    between(rest, "NodePool=", ")").or(between(rest, "\"", "\""))
}

/// Adds the autoscaler's latest word to what the scheduler has said.
pub fn weigh<'a>(it: PodContext<'a>, clue: Clue<'a>) -> Clue<'a> {
    let events = it.workload.warnings_on(it.pod).chain(it.workload.notices_on(it.pod));
    let answers = events.filter_map(|event| Some((event, answer_in(event)?)));
    let Some((event, answer)) = answers.max_by_key(|(event, _)| event.last_seen()) else { return clue };
    let clue = clue.also_seen(format!("The autoscaler says {event}"));
    match (answer, full_node_pool(&event.message)) {
        (Answer::AddsANode, _) => clue.in_time(),
        (Answer::AddsNone, Some(pool)) => clue
            .advise(format!(
                "Karpenter adds no node while the NodePool {pool} is at its limits. Raise its spec.limits."
            ))
            .blaming(Blame::Setting(ObjectRef::new("NodePool", "", pool))),
        (Answer::AddsNone, None) => {
            match between(&event.message, "nodepool \"", "\"").or(between(&event.message, "NodePool=", ")")) {
                Some(pool) => clue.blaming(Blame::Dependency(ObjectRef::new("NodePool", "", pool))),
                None => clue,
            }
        }
    }
}
