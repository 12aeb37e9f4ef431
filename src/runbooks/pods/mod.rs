//! Why one pod does not work: small checks, of which the first that finds something has the answer.
//!
//! A cause's message names no pod, so that like causes fold into one.

mod clue;
mod containers;
pub mod explain;
mod lifecycle;
mod nodes;
mod pulls;
mod readiness;
mod registry;
mod sandbox;
mod scheduler;
mod volumes;

use std::collections::BTreeSet;

pub use clue::{Clue, Origin};
pub use lifecycle::{eviction, is_overdue};

use crate::objects::{ContainerStatus, Pod, Workload};
use clue::PodContext;

type Check = for<'a> fn(PodContext<'a>) -> Option<Clue<'a>>;

/// In the order of a pod's life.
const CHECKS: [Check; 18] = [
    nodes::silent,
    lifecycle::stuck_terminating,
    lifecycle::evicted,
    lifecycle::rejected,
    volumes::unbound_claim,
    volumes::in_other_zone,
    scheduler::blocked_by_old_pods,
    scheduler::unschedulable,
    containers::failing,
    sandbox::without_network,
    volumes::in_use,
    volumes::not_mounted,
    sandbox::not_created,
    nodes::unready,
    pulls::slow,
    readiness::init_container,
    readiness::probe,
    readiness::gate,
];

impl Workload {
    /// Why a pod that is not Ready is not.
    pub fn clue<'a>(&'a self, pod: &'a Pod) -> Clue<'a> {
        let examined = PodContext { workload: self, pod };
        CHECKS.iter().find_map(|check| check(examined)).unwrap_or_else(|| readiness::unexplained(examined))
    }

    /// Unbound pods of one workload all face the same nodes, so a few of them speak for the rest.
    pub fn clues<'a>(&'a self, pods: impl Iterator<Item = &'a Pod>) -> Vec<Clue<'a>> {
        let mut heard = BTreeSet::new();
        let is_distinct = |pod: &&'a Pod| {
            let verdict = pod.status.conditions.get("PodScheduled").map(|it| &*it.message);
            !pod.node().is_empty() || heard.insert((pod.revision(), verdict, pod.claim_names().next()))
        };
        pods.filter(is_distinct).map(|pod| self.clue(pod)).collect()
    }

    pub fn container_clue<'a>(&'a self, pod: &'a Pod, status: &'a ContainerStatus) -> Option<Clue<'a>> {
        containers::of_status(PodContext { workload: self, pod }, status)
    }

    /// For a container that has restarted, whether or not it is running again.
    pub fn restart_clue<'a>(&'a self, pod: &'a Pod, status: &'a ContainerStatus) -> Clue<'a> {
        containers::exited(PodContext { workload: self, pod }, status, status.last_state.terminated.as_ref())
    }
}
