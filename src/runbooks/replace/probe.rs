//! Has a node's own kubelet show, before the old pod goes, that it can set up a sandbox and get the new images.

use jiff::Timestamp;

use super::{
    answers::RoomScope,
    facts::{Cleared, Facts, OldPod},
    owned,
    probe_journal::{ProbeFailure, ProbeJournal},
    probe_pod,
    probe_pod::{DEADLINE, ProbePod},
    proof::{probe_refused, way_out},
};
use crate::{
    api::{Cause, Waiver},
    cluster::{Resource, Write},
    engine::{Activity, Hold, Next, StepContext, after, seconds},
    objects::{
        ContainerStatus, Node, Pod,
        messages::{NOT_PULLED, Reason},
    },
    text::{count, digest, some_of},
};

pub const AT_ONCE: usize = 10;

/// The nodes to probe now, and what is proved before a probe is created.
pub struct Batch<'a> {
    pub pods: &'a [OldPod<'a>],
    pub turn: &'a [OldPod<'a>],
}

impl Facts {
    /// Clears once every node of the batch has passed, or needs no probe.
    pub fn probe(&self, context: &StepContext, batch: &Batch, journal: &mut ProbeJournal) -> Cleared {
        if let Some(setback) = journal.setback.as_ref().filter(|setback| context.now < setback.retry_at) {
            return Err(Hold::from(setback.cause.clone()).into());
        }
        let tries = journal.setback.as_ref().map_or(0, |setback| setback.tries);
        let name_for = |node: &Node| {
            let (install, uid) = (context.signature.install, &self.workload.meta().uid);
            format!("unsnag-probe-{}", digest(&[install, uid, context.subject, node.name(), &tries.to_string()]))
        };
        let names: Vec<_> = batch.pods.iter().map(|(node, _)| name_for(node)).collect();
        if let Some(write) = self.stray_probe(context, &names) {
            return Err(Next::Cleanup(write));
        }
        let (mut pending, mut unprobed) = (Vec::new(), Vec::new());
        for (old_pod, name) in batch.pods.iter().zip(&names) {
            match self.probes.iter().find(|probe| probe.name() == name) {
                None => unprobed.push((old_pod, name)),
                Some(probe) if has_pulled(probe) => {}
                Some(probe) => match self.probe_failure(probe, context.now) {
                    None => pending.push(old_pod.0.name()),
                    Some(cause) => {
                        let retry_at = after(context.now, seconds(5 << tries.min(5)));
                        journal.setback =
                            Some(ProbeFailure { tries: tries.saturating_add(1), retry_at, cause: cause.clone() });
                        return Err(Hold::from(cause).into());
                    }
                },
            }
        }
        match unprobed.into_iter().try_for_each(|(old_pod, name)| self.start_probe(context, batch, old_pod, name)) {
            Ok(()) => {}
            // The probes that are under way may be what fills a quota.
            Err(Next::Hold(_)) if !pending.is_empty() => {}
            Err(next) => {
                journal.are_cleared &= !matches!(next, Next::Check(_));
                return Err(next);
            }
        }
        if pending.is_empty() {
            journal.setback = None;
            self.note_digests(journal.digests.get_or_insert_default());
            return Ok(());
        }
        let message = format!("probing {}: {}", count(pending.len(), "node"), some_of(pending));
        Err(Next::wait(Activity::Checking, message).needing(DEADLINE))
    }

    /// Clears if the node needs none.
    fn start_probe(&self, context: &StepContext, batch: &Batch, &(node, old): &OldPod, name: &str) -> Cleared {
        let successor = &self.prove(context, batch.turn, RoomScope::NoNode)?.spec;
        let (has_news, is_windows) =
            (probe_pod::asks_anything_new(successor, old), node.platform().starts_with("windows"));
        // Even an unchanged pod needs the node's CNI to work, and its pull secrets, which may have been rotated.
        let needs_nothing = successor.host_network && successor.image_pull_secrets.is_empty();
        if !has_news && (needs_nothing || is_windows) {
            return Ok(());
        } else if is_windows {
            let cause = way_out(
                Cause::new(Reason::ProbeRefused, "a probe cannot show on Windows that the new images can be pulled"),
                "If you know that the new pod can start on every node",
                Waiver::Probe,
            );
            return Err(Hold::from(cause.at([node.name()])).into());
        }
        let refusals = &self.answers.probe_refusals;
        let probe = ProbePod {
            workload: &self.workload,
            successor,
            node,
            name,
            holder: self.holder(context),
            user: self.probe_user,
        };
        Err(match probe.after(refusals) {
            Some(pod) => Next::Check(Write::create(Pod::KIND, pod)),
            None => {
                let cause = probe_refused("admission refuses the probe pod").at([node.name()]);
                Hold::from(refusals.last().into_iter().fold(cause, Cause::seen)).into()
            }
        })
    }

    fn probe_failure(&self, probe: &Pod, now: Timestamp) -> Option<Cause> {
        let has_failed = |status: &&ContainerStatus| {
            runs_as_root(status)
                || status.state.waiting.as_ref().is_some_and(|it| NOT_PULLED.contains(&it.reason.as_str()))
        };
        let of_container =
            probe.statuses().find(has_failed).and_then(|status| self.workload.container_clue(probe, status));
        let of_pod = self.workload.clue(probe);
        let has_no_sandbox = matches!(of_pod.reason, Reason::NetworkNotReady | Reason::RuntimeNotConfigured);
        let is_overdue = probe.metadata.creation_timestamp.is_some_and(|created| after(created, DEADLINE) <= now);
        let clue = of_container.or((has_no_sandbox || probe.has_ended() || is_overdue).then_some(of_pod))?;
        if clue.reason != Reason::Unknown && (has_no_sandbox || !clue.container.is_empty()) {
            return clue.causes().next();
        }
        let cause = if probe.has_ended() && probe.statuses().all(|status| status.state.terminated.is_none()) {
            probe_refused("the kubelet rejects the probe pod, which needs room for one more pod on the node")
        } else {
            Cause::new(Reason::Unknown, "a probe pod could not show that the new pod can start")
                .advise("The node must have room for one more pod, and be able to start it.")
        };
        Some(cause.at([probe.node()]).seen(format!("Pod {}: {}", probe.name(), clue.seen)))
    }

    pub fn stray_probe(&self, context: &StepContext, keep: &[String]) -> Option<Write> {
        owned::stray_probes(&self.probes, &self.holder(context), keep).next()
    }
}

fn runs_as_root(status: &ContainerStatus) -> bool {
    status.state.waiting.as_ref().is_some_and(|waiting| waiting.message.contains("runAsNonRoot"))
}

fn has_pulled(probe: &Pod) -> bool {
    const AFTER_THE_PULL: [&str; 4] =
        ["StartError", "RunContainerError", "CreateContainerError", "CreateContainerConfigError"];
    let is_pulled = |status: &ContainerStatus| {
        let state = &status.state;
        // A pod that is ended from outside has terminated containers too, whether or not they were ever created.
        state.running.is_some()
            || state.terminated.as_ref().is_some_and(|exit| exit.reason != "ContainerStatusUnknown")
            || (state.waiting.as_ref().is_some_and(|it| AFTER_THE_PULL.contains(&it.reason.as_str()))
                && !runs_as_root(status))
    };
    probe
        .spec
        .containers
        .iter()
        .all(|container| probe.statuses().any(|status| status.name == container.name && is_pulled(status)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_a_state_that_follows_the_pull_proves_it() {
        for (state, pulled) in [
            ("terminated: {reason: StartError, exitCode: 128}", true),
            ("waiting: {reason: CreateContainerError}", true),
            ("waiting: {reason: CreateContainerConfigError, message: container has runAsNonRoot}", false),
            ("waiting: {reason: ContainerCreating}", false),
            ("waiting: {reason: ErrImagePull}", false),
            ("terminated: {reason: ContainerStatusUnknown, exitCode: 137}", false),
        ] {
            let probe = format!(
                "{{spec: {{containers: [{{name: a}}]}}, status: {{containerStatuses: [{{name: a, state: {{{state}}}}}]}}}}"
            );
            assert_eq!(has_pulled(&yaml(&probe)), pulled, "{state}");
        }
        assert!(!has_pulled(&yaml("{spec: {containers: [{name: a}]}, status: {phase: Failed, reason: OutOfpods}}")));
    }
}
