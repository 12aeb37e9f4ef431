//! After a failure, gives each node that lost its pod one of the revision that it ran.
//!
//! Under OnDelete, the DaemonSet controller keeps any one pod on a node: the scheduled one, and then the older. So the
//! first try evicts the broken pod and creates ours before the controller can create its own. If that race is lost,
//! ours is created as a standby, and is shown to the controller once it is sure to be the one that is kept.

use jiff::{SignedDuration, Timestamp};

use super::{
    journal::{DaemonSetJournal, Patch, Restore, Try},
    node_set::{NodeEntry, NodeState},
    replaced_nodes::{NODES_KEPT, ReplacedNodes, SUSPECT_FOR},
    restored_pod,
    restored_pod::is_restored,
    switch::{Afterwards, Switch, give_up_ownership},
};
use crate::{
    cluster::{Resource, Truth, Write},
    engine::{Activity, Next, Repair, StepContext, after, seconds},
    objects::{Pod, messages::Reason},
    runbooks::{pods::Clue, replace::DaemonSetRepair},
    text::{count, digest, some_of},
};

const MOST_TRIES: u32 = 5;
/// An old pod may start while the broken one still holds a socket or a lock, and crash once or twice for that.
const RESTARTS_BORNE: u32 = 2;
/// How long a harmed node may take to work again. A neighbour may be in a back-off.
const COMING_BACK: SignedDuration = seconds(120);
const STEADY_AFTER_RESTART: SignedDuration = seconds(10);

enum NodeStep {
    Send(Vec<Write>),
    Wait,
    Restored,
    Failed(String),
}

impl DaemonSetRepair {
    pub fn restore(&self, context: &StepContext, restore: &mut Restore, journal: &mut DaemonSetJournal) -> Next {
        if let Some(switch) = context.signature.values::<Switch>(&self.set.metadata) {
            journal.patch = Patch::TakenBack;
            return Next::Cleanup(switch.back(&self.set, Afterwards::OnDelete));
        }
        if let Some(write) = give_up_ownership(&self.set).filter(|_| journal.patch == Patch::TakenBack) {
            return Next::Cleanup(write);
        }
        // A controller that still rolls would delete the old pod at once.
        if !self.facts.workload.is_observed() {
            return Next::wait(Activity::Restoring, "waiting for the DaemonSet controller to see OnDelete");
        } else if self.subject() != context.subject {
            return Next::Failed(restore.ending("PodsFailed", "the template changed during the restore"));
        } else if !self.set.spec.update_strategy.is_on_delete() {
            return Next::Failed(restore.failed("the DaemonSet now rolls by itself"));
        }
        let (node_set, replaced) = (self.node_set(context, journal), journal.replaced.clone().unwrap_or_default());
        for entry in node_set.replaced_in_flight() {
            if restore.tries.len() < NODES_KEPT {
                restore.tries.entry(entry.node.name().to_owned()).or_default();
            }
        }
        restore.tries.retain(|name, _| node_set.entries().iter().any(|entry| entry.node.name() == name));

        let (mut waiting, mut failed) = (Vec::new(), Vec::new());
        for entry in node_set.entries() {
            let name = entry.node.name();
            let Some(tried) = restore.tries.get_mut(name) else { continue };
            let node = NodeRestore { repair: self, context, entry, replaced: &replaced, since: restore.since };
            match node.next(tried) {
                NodeStep::Send(_) if self.controller_sees_more_ready() => waiting.push(name),
                NodeStep::Send(writes) => {
                    journal.probes.are_cleared = false;
                    return Next::Restore(writes);
                }
                NodeStep::Wait => waiting.push(name),
                NodeStep::Failed(why) => failed.push(format!("on {name}, {why}")),
                NodeStep::Restored => {
                    restore.tries.remove(name);
                    restore.restored += 1;
                }
            }
        }
        if !waiting.is_empty() || (failed.is_empty() && node_set.replaced_in_flight().next().is_some()) {
            let message = format!("{}; putting the old pod back on {}", restore.message, some_of(waiting));
            Next::wait(Activity::Restoring, message).needing(self.set.spec.template.spec.grace_period())
        } else if !failed.is_empty() {
            Next::Failed(restore.failed(&some_of(failed)))
        } else if let Some(until) = self.others_may_fail_until(restore, &replaced).filter(|until| context.now < *until)
        {
            let message =
                format!("{}; watching the other new pods, which are younger than that one was", restore.message);
            Next::wait(Activity::Restoring, message).needing(2 * SUSPECT_FOR).until(Some(until))
        } else if restore.restored == 0 {
            Next::Failed(restore.ending("PodsFailed", "no node is left to restore"))
        } else {
            self.see_nodes_come_back(context, restore, &journal.node_check)
        }
    }

    /// The old pods are Ready. Whether that has undone the harm is another matter.
    fn see_nodes_come_back(
        &self,
        context: &StepContext,
        restore: &mut Restore,
        check: &super::node_check::NodeCheck,
    ) -> Next {
        let back = format!("a pod of the old revision is Ready again on {}", count(restore.restored, "node"));
        if !restore.cause.as_ref().is_some_and(|cause| cause.is("NodeHarmed")) {
            return Next::Failed(restore.ending("Restored", &back));
        }
        let unhealthy = check.harmed().find_map(|(node, watched)| {
            let probe = self
                .has_no_sandbox(context, node, watched.probes + 1)
                .then(|| "a probe on the pod network gets no sandbox".to_owned());
            Some((node, self.still_unhealthy(node, watched.since, &check.unsteady).or(probe)?))
        });
        let Some((node, what)) = unhealthy else {
            return Next::Failed(restore.ending("Restored", &format!("{back}, and the node works again")));
        };
        let until = after(*restore.done_at.get_or_insert(context.now), COMING_BACK);
        if context.now < until {
            let message = format!("{back}; waiting for {node} to work again: {what}");
            return Next::wait(Activity::Restoring, message)
                .needing(2 * COMING_BACK + self.set.spec.template.spec.grace_period())
                .until(Some(until));
        }
        Next::Failed(restore.ending("NodeHarmed", &format!("{back}, but {node} has not come back: {what}")))
    }

    /// A successor that works is never replaced, so one that will crash at the same age must be waited for.
    fn others_may_fail_until(&self, restore: &Restore, replaced: &ReplacedNodes) -> Option<Timestamp> {
        let others = self
            .facts
            .workload
            .pods()
            .filter(|pod| self.facts.workload.is_current(pod) && replaced.includes(pod.node()));
        let youngest = others.filter(|pod| pod.is_ready()).filter_map(|pod| pod.metadata.creation_timestamp).max()?;
        Some(after(youngest, seconds(restore.failed_after_seconds.saturating_mul(3) / 2)))
    }
}

struct NodeRestore<'a> {
    repair: &'a DaemonSetRepair,
    context: &'a StepContext<'a>,

    entry: &'a NodeEntry<'a>,
    replaced: &'a ReplacedNodes,
    since: Timestamp,
}

impl<'a> NodeRestore<'a> {
    fn next(&self, tried: &mut Try) -> NodeStep {
        match self.entry.state {
            NodeState::Old(pod) => self.verify(pod),
            NodeState::Dead(_) | NodeState::Skipped => NodeStep::Wait,
            NodeState::Empty | NodeState::Unproven(_) | NodeState::Soaked => self.replace(tried),
        }
    }

    fn pods_here(&self) -> impl Iterator<Item = &'a Pod> {
        self.repair.facts.workload.pods().filter(|pod| pod.node() == self.entry.node.name())
    }

    fn verify(&self, pod: &'a Pod) -> NodeStep {
        let others: Vec<_> = self.pods_here().filter(|other| other.metadata.uid != pod.metadata.uid).collect();
        // With two live pods, the controller has yet to choose. One that is stopping may hold the room or a port.
        if others.iter().any(|other| !other.metadata.is_deleting()) {
            return NodeStep::Wait;
        }
        let now = self.context.now;
        let restarts = pod.statuses().map(|status| status.restart_count).max().unwrap_or(0);
        let is_steady =
            |since| !pod.is_unsteady(now) || (restarts <= RESTARTS_BORNE && after(since, STEADY_AFTER_RESTART) <= now);
        let is_final =
            |clue: &Clue| others.is_empty() && (clue.reason != Reason::CrashLoop || restarts > RESTARTS_BORNE);
        match self.repair.facts.workload.fatal_clue(pod, now).filter(is_final) {
            _ if pod.ready_since().is_some_and(is_steady) => NodeStep::Restored,
            Some(clue) => NodeStep::Failed(format!("{} fails too ({}): {}", pod.name(), clue.reason, clue.seen)),
            None => NodeStep::Wait,
        }
    }

    fn replace(&self, tried: &mut Try) -> NodeStep {
        let (repair, node) = (self.repair, self.entry.node.name());
        if let Some(refusal) = &repair.facts.answers.restore.refusal {
            return NodeStep::Failed(refusal.clone());
        } else if let Some(cause) = repair.facts.why_no_new_pod(self.entry.node).first() {
            return NodeStep::Failed(cause.message.clone());
        }
        let newest = self.pods_here().max_by_key(|pod| (!pod.metadata.is_deleting(), pod.metadata.creation_timestamp));
        let (broken, against) =
            (newest.filter(|pod| !pod.metadata.is_deleting()), newest.map_or("", |pod| &pod.metadata.uid));
        let against = digest(&[against]);
        let this_try = Try { number: tried.number.saturating_add((tried.against != against).into()), against };
        let revision = self.replaced.old_revision_of(node);
        let unique = format!("{node} {} {}", self.since, this_try.number);
        let Some(pod) = repair.restored_pod(revision, node, &unique) else {
            return NodeStep::Failed(format!("the ControllerRevision {revision} no longer exists"));
        };
        let evict = |broken: Option<&Pod>| Vec::from_iter(broken.map(Write::evict));
        let is_bound = |pod: &Pod| !pod.spec.node_name.is_empty();
        let standby =
            repair.facts.probes.iter().find(|it| is_restored(it) && it.node() == node && !it.metadata.is_deleting());
        let writes = match standby {
            Some(standby) if is_bound(standby) => {
                let would_be_kept =
                    |it: &&Pod| is_bound(it) && it.metadata.creation_timestamp <= standby.metadata.creation_timestamp;
                return NodeStep::Send(
                    [evict(broken.filter(would_be_kept)), vec![restored_pod::release(standby, &pod)]].concat(),
                );
            }
            Some(standby)
                if standby.status.conditions.truth("PodScheduled") != Truth::False || !broken.is_some_and(is_bound) =>
            {
                return NodeStep::Wait;
            }
            _ if this_try.number > MOST_TRIES => {
                return NodeStep::Failed("the DaemonSet controller's own pod keeps taking its place".to_owned());
            }
            // The broken pod holds the room or the port that the standby waits for.
            Some(_) => evict(broken),
            None if this_try.number == 1 || broken.is_none() => {
                [evict(broken), vec![Write::create(Pod::KIND, pod)]].concat()
            }
            None => vec![Write::create(Pod::KIND, repair.standby(pod, &repair.facts.holder(self.context)))],
        };
        *tried = this_try;
        NodeStep::Send(writes)
    }
}
