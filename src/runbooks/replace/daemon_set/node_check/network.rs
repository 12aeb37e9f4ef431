//! Has a node's kubelet set up a pod on the pod network, before the node loses its pod and after the soak.

use jiff::{SignedDuration, Timestamp};

use super::{journal::NetworkBaseline, symptoms::LASTING};
use crate::{
    api::Waiver,
    cluster::{Resource, Truth, Write},
    engine::{Activity, Next, StepContext, after, seconds},
    objects::{Node, Pod, PullPolicy, messages::Reason},
    runbooks::replace::{
        DaemonSetRepair,
        facts::{Cleared, OldPod},
        probe_journal::ProbeJournal,
        probe_pod::ProbePod,
    },
    text::{digest, some_of},
};

const PREFIX: &str = "unsnag-probe-net-";
/// Its image is on the node, so it has little else to wait for.
pub const PATIENCE: SignedDuration = seconds(90);
const BROKEN_KEPT: usize = 60;

pub enum Sandbox {
    /// The probe does not exist yet.
    Unasked(Box<Write>),
    Pending,
    Made,
    /// Since when.
    Missing(Timestamp),
    /// The probe is refused, or has failed for another reason.
    Unknown,
}

pub fn is_network_probe(pod: &Pod) -> bool {
    pod.name().starts_with(PREFIX)
}

fn can_be_probed(context: &StepContext, node: &Node) -> bool {
    let rollout = &context.policy.rollout;
    !rollout.waives(Waiver::Probe) && !rollout.waives(Waiver::NodeHealth) && !node.platform().starts_with("windows")
}

impl NetworkBaseline {
    pub fn calls_for_a_probe(&self, context: &StepContext, node: &Node) -> bool {
        can_be_probed(context, node) && !self.is_absent && !self.broken.contains(node.name())
    }
}

impl DaemonSetRepair {
    /// Round 0 is before the eviction.
    pub(super) fn probe_name(&self, context: &StepContext, node: &str, round: u8) -> String {
        format!(
            "{PREFIX}{}",
            digest(&[context.signature.install, &self.set.metadata.uid, context.subject, node, &round.to_string()])
        )
    }

    /// The probe has the image of `resident`, a pod on that node.
    pub(super) fn sandbox(&self, context: &StepContext, (node, resident): OldPod, round: u8) -> Sandbox {
        let (name, workload) = (self.probe_name(context, node.name(), round), &self.facts.workload);
        let Some(probe) = self.facts.probes.iter().find(|probe| probe.name() == name) else {
            let mut spec = crate::objects::PodSpec::clone(&resident.spec);
            (spec.host_network, spec.init_containers, spec.volumes) = Default::default();
            spec.containers.truncate(1);
            spec.containers.iter_mut().for_each(|container| container.image_pull_policy = PullPolicy::IfNotPresent);
            let probe = ProbePod {
                workload,
                successor: &spec,
                node,
                name: &name,
                holder: self.facts.holder(context),
                user: self.facts.probe_user,
            };
            let pod = probe.after(&self.facts.answers.probe_refusals);
            return pod.map_or(Sandbox::Unknown, |pod| Sandbox::Unasked(Box::new(Write::create(Pod::KIND, pod))));
        };
        let created = probe.metadata.creation_timestamp.unwrap_or(context.now);
        let is_past_it = |status: &crate::objects::ContainerStatus| {
            let exit = status.state.terminated.as_ref();
            status.is_refused()
                || status.state.running.is_some()
                || exit.is_some_and(|exit| exit.reason != "ContainerStatusUnknown")
        };
        if probe.metadata.is_deleting() {
            Sandbox::Pending
        } else if probe.statuses().any(is_past_it)
            || probe.status.conditions.truth("PodReadyToStartContainers") == Truth::True
        {
            Sandbox::Made
        } else if workload.clue(probe).reason == Reason::NetworkNotReady {
            Sandbox::Missing(created)
        } else if probe.has_ended() {
            Sandbox::Unknown
        } else if after(created, PATIENCE) <= context.now {
            Sandbox::Missing(created)
        } else {
            Sandbox::Pending
        }
    }

    /// Whether a probe that is there already still waits. The kubelet keeps trying, so it shows when the network is back.
    pub fn has_no_sandbox(&self, context: &StepContext, node: &str, round: u8) -> bool {
        let workload = &self.facts.workload;
        let resident = workload.node(node).zip(workload.pods().find(|pod| pod.node() == node));
        resident.is_some_and(|resident| matches!(self.sandbox(context, resident, round), Sandbox::Missing(_)))
    }

    /// Clears once it is known whether these nodes' pod network works before they lose their pod. The ordinary probe
    /// has shown that, unless the pod is on the host's network.
    pub fn probe_network_before(
        &self,
        context: &StepContext,
        batch: &[OldPod],
        baseline: &mut NetworkBaseline,
        probes: &mut ProbeJournal,
    ) -> Cleared {
        let needs_one =
            |(node, _): &&OldPod| self.set.spec.template.spec.host_network && baseline.calls_for_a_probe(context, node);
        let (mut pending, mut broken, mut until) = (Vec::new(), Vec::new(), None);
        for &(node, old) in batch.iter().filter(needs_one) {
            match if node.is_ready() { self.sandbox(context, (node, old), 0) } else { Sandbox::Missing(context.now) } {
                Sandbox::Unasked(write) => {
                    probes.are_cleared = false;
                    return Err(Next::Check(*write));
                }
                Sandbox::Pending => pending.push(node.name()),
                // The kubelet tries again, and one failure does not show that the network is down.
                Sandbox::Missing(since) if node.is_ready() && context.now < after(since, LASTING) => {
                    pending.push(node.name());
                    until = Some(after(since, LASTING));
                }
                Sandbox::Missing(_) => broken.push(node.name()),
                Sandbox::Made | Sandbox::Unknown => {}
            }
        }
        if !pending.is_empty() {
            return Err(Next::wait(Activity::Checking, format!("probing the pod network on {}", some_of(pending)))
                .needing(PATIENCE)
                .until(until));
        }
        baseline.is_absent |= baseline.broken.len() + broken.len() > BROKEN_KEPT;
        broken.into_iter().for_each(|node| baseline.broken.add(node, BROKEN_KEPT));
        baseline.through = batch.last().map(|(node, _)| node.name().to_owned()).unwrap_or_default();
        Ok(())
    }
}
