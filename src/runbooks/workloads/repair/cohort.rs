//! The nodes that a repair answers for, and where each stands. It goes by pods, since the counters can lie.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Roll;
use crate::{
    api::Cause,
    cluster::Resource,
    runbooks::{
        Order, after, seconds,
        workloads::{blocked::Clue, explain::node_unavailable, messages::Reason, objects::Node, pod::Pod},
    },
};

/// A pod is briefly unschedulable, or misses a volume, in many a healthy start.
const SETTLING: SignedDuration = seconds(10);
const TAG: usize = 5;

/// The nodes that had a pod. Short hashes of the smaller half keep 5,000 nodes within a record's size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Members {
    pub since: Timestamp,
    #[serde(flatten)]
    list: List,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum List {
    Only(String),
    AllBut(String),
}

fn tag(node: &Node) -> String {
    STANDARD.encode(Sha256::digest(node.name())).chars().take(TAG).collect()
}

impl Members {
    pub fn now(roll: &Roll, since: Timestamp) -> Self {
        let occupied: BTreeSet<_> = roll.workload.pods().map(Pod::node).collect();
        let (with, without): (Vec<_>, Vec<_>) =
            roll.workload.all_nodes().partition(|node| occupied.contains(node.name()));
        let tags = |nodes: Vec<&Node>| nodes.into_iter().map(tag).collect();
        Self {
            since,
            list: if with.len() <= without.len() + 100 { List::Only(tags(with)) } else { List::AllBut(tags(without)) },
        }
    }

    fn test(&self) -> impl Fn(&Node) -> bool {
        let (List::Only(tags) | List::AllBut(tags)) = &self.list;
        let tags: BTreeSet<_> = tags.as_bytes().chunks(TAG).collect();
        move |node| match self.list {
            List::Only(_) => tags.contains(tag(node).as_bytes()),
            List::AllBut(_) => {
                !tags.contains(tag(node).as_bytes()) && node.metadata.creation_timestamp <= Some(self.since)
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Seat<'a> {
    Old(&'a Pod),
    /// An old pod on a node that went down without our doing.
    Dead(&'a Pod),
    /// No pod, or one that is terminating.
    Empty,
    Unproven(&'a Pod),
    Soaked,
}

pub struct Post<'a> {
    pub node: &'a Node,
    pub seat: Seat<'a>,
}

pub struct Cohort<'a> {
    roll: &'a Roll,
    posts: Vec<Post<'a>>,
    /// Unproven pods of the new revision on nodes that joined since.
    newcomers: Vec<&'a Pod>,
    soak: SignedDuration,
}

impl<'a> Cohort<'a> {
    pub fn of(roll: &'a Roll, members: Option<&Members>, soak: SignedDuration, now: Timestamp) -> Self {
        let workload = &roll.workload;
        let mut pods = BTreeMap::<&str, Vec<&Pod>>::new();
        workload.pods().for_each(|pod| pods.entry(pod.node()).or_default().push(pod));
        let (is_member, began) = (members.map(Members::test), members.map_or(now, |members| members.since));
        let mut cohort = Self { roll, posts: Vec::new(), newcomers: Vec::new(), soak };
        for node in workload.all_nodes().filter(|node| roll.set.spec.template.spec.selects(node)) {
            let here = pods.remove(node.name()).unwrap_or_default();
            let pod = here.iter().copied().min_by_key(|pod| (pod.metadata.is_deleting(), workload.is_current(pod)));
            let was_down =
                node.status.conditions.get("Ready").is_none_or(|ready| ready.last_transition_time < Some(began));
            let has_soaked = |pod: &Pod| cohort.soaked_at(pod).is_some_and(|at| at <= now) && !pod.is_unsteady(now);
            let seat = match pod.map(|pod| (pod, workload.is_current(pod), pod.metadata.is_deleting())) {
                // A node that went down after losing its pod may have gone down for that very reason.
                Some((pod, false, is_leaving)) if !node.is_ready() && (!is_leaving || was_down) => Seat::Dead(pod),
                None | Some((_, _, true)) => Seat::Empty,
                Some((pod, false, _)) => Seat::Old(pod),
                Some((pod, ..)) if node.is_ready() && has_soaked(pod) => Seat::Soaked,
                Some((pod, ..)) => Seat::Unproven(pod),
            };
            match (is_member.as_ref().map_or(pod.is_some(), |is_member| is_member(node)), seat) {
                (true, _) | (_, Seat::Old(_) | Seat::Dead(_)) => cohort.posts.push(Post { node, seat }),
                (false, Seat::Unproven(pod)) => cohort.newcomers.push(pod),
                _ => {}
            }
        }
        cohort
    }

    /// Times are cut to whole seconds, so one more makes sure of the full soak.
    fn soaked_at(&self, pod: &Pod) -> Option<Timestamp> {
        let since = pod.ready_since()?;
        Some(if self.soak.is_zero() { Timestamp::MIN } else { after(since, self.soak + seconds(1)) })
    }

    pub fn len(&self) -> usize {
        self.posts.len()
    }

    pub fn soaked_count(&self) -> usize {
        self.posts.iter().filter(|post| post.seat == Seat::Soaked).count()
    }

    pub fn old_count(&self) -> usize {
        self.posts.iter().filter(|post| matches!(post.seat, Seat::Old(_) | Seat::Dead(_))).count()
    }

    pub fn is_complete(&self) -> bool {
        self.soaked_count() == self.len()
    }

    /// The nodes that have neither their old pod nor a proven new one.
    pub fn in_flight(&self) -> impl Iterator<Item = &Post<'a>> {
        self.posts.iter().filter(|post| matches!(post.seat, Seat::Empty | Seat::Unproven(_)))
    }

    /// The old pods on live nodes, in the order in which they go: the unready first.
    pub fn in_turn(&self) -> Vec<(&'a Node, &'a Pod)> {
        let old = |post: &Post<'a>| if let Seat::Old(pod) = post.seat { Some((post.node, pod)) } else { None };
        let mut turn: Vec<_> = self.posts.iter().filter_map(old).collect();
        turn.sort_by_key(|(_, pod)| pod.is_ready());
        turn
    }

    pub fn dead_nodes(&self) -> impl Iterator<Item = Cause> {
        self.posts.iter().filter_map(|post| {
            let Seat::Dead(pod) = post.seat else { return None };
            let name = post.node.name();
            Some(
                node_unavailable(name)
                    .at([name])
                    .seen(format!("Node {name} is not Ready, and holds the old pod {}", pod.name())),
            )
        })
    }

    /// How much of their grace period the old pods have used since a time, or may yet use.
    pub fn shutdown(&self, since: Timestamp, grace: SignedDuration) -> SignedDuration {
        let used = |post: &Post| match post.seat {
            Seat::Unproven(pod) => pod.metadata.creation_timestamp.map(|created| created.duration_since(since)),
            _ => Some(grace),
        };
        self.in_flight().filter_map(used).max().unwrap_or_default().clamp(SignedDuration::ZERO, grace)
    }

    /// When the next pod will have soaked.
    pub fn next_soaked(&self) -> Option<Timestamp> {
        self.unproven().filter_map(|pod| self.soaked_at(pod)).min()
    }

    fn unproven(&self) -> impl Iterator<Item = &'a Pod> {
        self.posts.iter().filter_map(|post| if let Seat::Unproven(pod) = post.seat { Some(pod) } else { None })
    }

    fn clue(&self, pod: &'a Pod) -> Option<Clue<'a>> {
        let clue = if pod.is_ready() { None } else { self.roll.workload.clue(pod) };
        // A version that crashes after a few seconds can look Ready each time that we look.
        let restarted =
            pod.statuses().find(|status| status.has_restarted_lately(self.roll.workload.read_at)).map(|status| Clue {
                reason: if status.last_state.terminated.as_ref().is_some_and(|it| it.reason == "OOMKilled") {
                    Reason::OutOfMemory
                } else {
                    Reason::CrashLoop
                },
                pod,
                container: &status.name,
                seen: "has restarted lately".to_owned(),
            });
        clue.into_iter().chain(restarted).min_by_key(|clue| clue.reason == Reason::Unknown)
    }

    /// What shows that the new revision will not work. Whatever may yet pass is left to the timeout.
    pub fn failures(&self, order: &Order) -> Vec<Cause> {
        use Reason::*;
        let is_fatal = |clue: &Clue| match clue.reason {
            Unknown | NodeUnavailable | NetworkNotReady => false,
            InsufficientResources | HostPortConflict | UntoleratedTaint | NoMatchingNode | MissingReference => {
                clue.pod.metadata.creation_timestamp.is_some_and(|created| after(created, SETTLING) <= order.now)
            }
            _ => true,
        };
        let of_newcomers = self
            .newcomers
            .iter()
            .filter_map(|pod| self.clue(pod))
            .filter(|it| matches!(it.reason, CrashLoop | OutOfMemory));
        let clues: Vec<_> =
            self.unproven().filter_map(|pod| self.clue(pod)).filter(is_fatal).chain(of_newcomers).collect();
        let workload = &self.roll.workload;
        let tolerations = self.roll.set.spec.template.spec.daemon_tolerations();
        let empty = || self.posts.iter().filter(|post| post.seat == Seat::Empty);
        // A node that an autoscaler drains is waited for until it is gone.
        let never_refilled = empty()
            .filter(|post| !post.node.is_retiring())
            .flat_map(|post| workload.explain_taints(post.node, &tolerations));
        let refused =
            workload.refused().filter(|_| empty().next().is_some() && after(order.progress_at, SETTLING) <= order.now);
        Cause::grouped(workload.explain_all(&clues).into_iter().chain(never_refilled).chain(refused))
    }

    /// All that can be said of the pods that are not proven, decisive or not.
    pub fn troubles(&self) -> Vec<Cause> {
        let clues: Vec<_> = self.unproven().filter_map(|pod| self.clue(pod)).collect();
        self.roll.workload.explain_all(&clues).into_iter().chain(self.roll.workload.refused()).collect()
    }
}
