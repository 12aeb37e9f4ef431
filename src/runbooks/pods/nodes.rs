//! The pod's node is down, or not ready for it.

use super::{Clue, clue::PodContext, explain::node_unavailable, sandbox::no_network};
use crate::{
    cluster::{Condition, Truth},
    objects::{messages, messages::Reason},
};

fn complaint<'a>(it: PodContext<'a>) -> Option<&'a Condition> {
    it.workload.node(it.pod.node())?.status.conditions.get("Ready").filter(|ready| ready.status != Truth::True)
}

fn unavailable<'a>(it: PodContext<'a>, ready: &Condition) -> Clue<'a> {
    it.clue_from(Reason::NodeUnavailable, vec![node_unavailable(it.pod.node())], format!("its node has {ready}"))
}

/// Nothing that the pod's status says can be trusted then.
pub fn silent(it: PodContext) -> Option<Clue> {
    complaint(it).filter(|ready| ready.status == Truth::Unknown).map(|ready| unavailable(it, ready))
}

pub fn unready(it: PodContext) -> Option<Clue> {
    let ready = complaint(it)?;
    match messages::of_start(&ready.message) {
        Some(Reason::NetworkNotReady) if it.pod.spec.host_network => None,
        Some(Reason::NetworkNotReady) => Some(no_network(it, format!("its node has {ready}"))),
        _ => Some(unavailable(it, ready)),
    }
}
