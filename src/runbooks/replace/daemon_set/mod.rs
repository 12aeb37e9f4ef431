//! The repair of a stalled DaemonSet.
//!
//! `node_set` says where each node stands, `plan` and `checks` whether a repair may begin, and `case` takes the next
//! step of `replace_pods` or `rolling_update`. `choice` orders the nodes, `node_claims` keeps other repairs off them, and
//! `node_check` sees that they still work. After a failure, `restore` puts old pods back and `damage` follows what
//! is still broken.

mod case;
mod checks;
mod choice;
mod damage;
mod journal;
mod node_check;
mod node_claims;
mod node_set;
mod node_turns;
mod plan;
mod replace_pods;
mod replaced_nodes;
mod restore;
mod restored_pod;
mod rolling_update;
mod step;
mod switch;
mod undo;

pub use damage::BrokenNodes;
pub use journal::DaemonSetJournal;
pub use node_check::{LASTING, Surroundings, Touched};
pub use node_claims::release_nodes;
pub use replaced_nodes::SUSPECT_FOR;
pub use undo::undo_daemon_set;

use super::{answers::RoomScope, facts::Facts};
use crate::{
    api::{Problem, Waiver},
    cluster::{ApiError, ReadError, Reader, Verb, Write},
    engine::{Depth, GatherRequest},
    objects::{DaemonSet, Pod, Workload},
};

use node_claims::NodeClaims;

pub struct DaemonSetRepair {
    set: DaemonSet,
    facts: Facts,
    surroundings: Surroundings,
    /// `None` if they were not read.
    node_claims: Option<NodeClaims>,
    /// Whether the next proof on all nodes is to list all pods, and whether one has.
    wants_all_pods: bool,
    has_all_pods: bool,
}

/// How many cordoned nodes are looked into for a drain. The others count as draining.
const CORDONS_EXAMINED: usize = 50;

impl DaemonSetRepair {
    pub fn has_replaced_a_pod_since(&self, time: jiff::Timestamp) -> bool {
        let workload = &self.facts.workload;
        let is_new = |pod: &Pod| pod.metadata.creation_timestamp.is_some_and(|at| at.as_second() >= time.as_second());
        workload.pods().any(|pod| workload.is_current(pod) && is_new(pod))
    }

    /// Whether it is under OnDelete, or would be but for a repair.
    pub fn is_ours_to_roll(&self) -> bool {
        self.set.spec.update_strategy.is_on_delete() || crate::engine::marker::is_marked(&self.set.metadata)
    }

    pub async fn gather(
        reader: &Reader,
        set: DaemonSet,
        problem: Problem,
        request: &GatherRequest,
        journal: &DaemonSetJournal,
        damage: &BrokenNodes,
    ) -> Result<Self, ReadError> {
        let workload = Workload::of_daemon_set(reader, set.clone(), request.now);
        let mut facts = Facts::gather(reader, &set.metadata, workload, problem, request).await?;
        let has_old_pods = facts.old_pods().next().is_some();
        if request.depth >= Depth::Plan && request.action.is_none() && has_old_pods {
            facts.read_for_plan(reader).await?;
        } else if request.depth == Depth::Diagnose && reader.cached_reads().is_none() && has_old_pods {
            facts.look_for_rivals(reader).await?;
        }
        facts.read_metrics(reader, &journal.metrics, request).await;
        let (mut surroundings, mut node_claims) = Default::default();
        if request.depth >= Depth::Plan {
            let watched = journal.node_check.nodes.iter().map(|(name, watched)| (name.as_str(), watched.since));
            let touched = watched.chain(damage.harmed()).collect();
            let is_closed = |name: &&str| {
                facts.workload.node(name).is_some_and(|node| node.spec.unschedulable || node.is_retiring())
            };
            let closed = facts.old_pods().map(Pod::node).filter(is_closed).take(CORDONS_EXAMINED);
            // A plan must say so if a node's other pods may not be read.
            let sample = facts.old_pods().map(Pod::node).next().filter(|_| request.action.is_none());
            surroundings = Surroundings::read(reader, &touched, closed.chain(sample).collect(), &set.metadata).await?;
        }
        let checks_nodes = request.depth >= Depth::Repair && !request.rollout.waives(Waiver::NodeHealth);
        if checks_nodes {
            node_claims = NodeClaims::read(reader).await?;
        }
        facts.freshness = reader.freshness();
        let wants_all_pods = checks_nodes && journal.node_check.wants_survey(request.now);
        Ok(Self { set, facts, surroundings, node_claims, wants_all_pods, has_all_pods: false })
    }

    /// Takes in the answer to a dry run. The pods of the nodes that it is for are read with it, as they are just before an eviction.
    pub async fn take_in(
        &mut self,
        reader: &Reader,
        write: &Write,
        reply: Result<&str, &ApiError>,
    ) -> Result<bool, ReadError> {
        let is_taken = self.facts.take_in(reader, write, reply).await?;
        let workload = &mut self.facts.workload;
        match super::dry_run::scope_of(write) {
            Some(RoomScope::EveryNode) if self.wants_all_pods => {
                self.wants_all_pods = false;
                self.has_all_pods = workload.read_all_neighbours(reader).await?;
            }
            Some(RoomScope::Node(name))
                if !self.facts.rollout.waives(Waiver::NodeHealth) && !workload.neighbours.contains_key(name) =>
            {
                workload.read_room(reader, [name.to_owned()].into()).await?
            }
            _ => {}
        }
        Ok(is_taken)
    }

    pub fn workload(&self) -> &Workload {
        &self.facts.workload
    }

    /// Whether a write creates a pod of this DaemonSet, or asks about rights in its namespace.
    pub fn is_concerned_by(&self, write: &Write) -> bool {
        let (Verb::DryRun(sent) | Verb::Create(sent)) = &write.verb else { return false };
        sent["metadata"]["ownerReferences"][0]["uid"] == self.set.metadata.uid
            || sent["spec"]["resourceAttributes"]["namespace"] == self.set.metadata.namespace
    }
}
