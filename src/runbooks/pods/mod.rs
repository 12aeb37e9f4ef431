//! Why one pod does not work: small checks, of which the first that finds something has the answer.
//!
//! A cause's message names no pod, so that like causes fold into one.

mod autoscalers;
mod clue;
mod containers;
pub mod explain;
mod lifecycle;
mod nodes;
mod placement;
mod probes;
mod pulls;
mod readiness;
mod registry;
mod sandbox;
mod scheduler;
mod volumes;

use std::collections::BTreeSet;

pub use clue::{Clue, Origin};
pub use lifecycle::{eviction, is_overdue};
pub use readiness::is_working_in_steps;

use crate::objects::{ContainerStatus, Pod, Workload};
use clue::PodContext;

type Check = for<'a> fn(PodContext<'a>) -> Option<Clue<'a>>;

/// In the order of a pod's life.
const CHECKS: [Check; 20] = [
    nodes::silent,
    lifecycle::stuck_terminating,
    lifecycle::evicted,
    lifecycle::rejected,
    volumes::unbound_claim,
    volumes::in_other_zone,
    scheduler::blocked_by_old_pods,
    scheduler::unschedulable,
    scheduler::unseen,
    containers::failing,
    sandbox::without_network,
    volumes::in_use,
    volumes::not_mounted,
    sandbox::not_created,
    nodes::unready,
    pulls::slow,
    readiness::sidecar,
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

    /// Whether a pod that is Ready now is sure to be killed again, by a liveness probe that cannot pass.
    pub fn has_hopeless_probe(&self, pod: &Pod) -> bool {
        pod.statuses().any(|status| probes::is_hopeless(PodContext { workload: self, pod }, status))
    }

    /// For a pod that has failed, and is not restarted.
    pub fn exit_clue<'a>(&'a self, pod: &'a Pod) -> Clue<'a> {
        containers::failed_for_good(PodContext { workload: self, pod }).unwrap_or_else(|| self.clue(pod))
    }

    pub fn container_clue<'a>(&'a self, pod: &'a Pod, status: &'a ContainerStatus) -> Option<Clue<'a>> {
        containers::of_status(PodContext { workload: self, pod }, status)
    }

    /// For a container that has restarted, whether or not it is running again.
    pub fn restart_clue<'a>(&'a self, pod: &'a Pod, status: &'a ContainerStatus) -> Clue<'a> {
        containers::exited(PodContext { workload: self, pod }, status, status.last_state.terminated.as_ref())
    }
}
