//! What must hold before any workload's pod is evicted, in the order in which it is asked.

use jiff::SignedDuration;

use super::{
    answers::RoomScope,
    facts::{Cleared, Facts, OldPod},
    probe::Batch,
    probe_journal::ProbeJournal,
};
use crate::{
    api::{Cause, HoldReason, Rollout, Waiver},
    cluster::{Freshness, Resource},
    engine::{Activity, Hold, Next, Step, StepContext, after},
    objects::{Node, Pod, messages::Reason, untolerated},
    runbooks::{
        pods::explain::{node_unavailable, under_pressure},
        rollouts::DeliberateSigns,
    },
};

/// A budget's status trails the pod that has just become Ready.
const BUDGET_LAG: SignedDuration = SignedDuration::from_secs(10);

/// The steps of a `ReplacePods` plan.
#[derive(Clone, Copy)]
enum Stage {
    Check,
    Evict,
}

/// `done` of the `total` pods have been replaced.
pub fn eviction_step(context: &StepContext, next: Next, done: usize, total: usize) -> Step {
    if context.changed_at.is_some() || matches!(next, Next::Change(_)) {
        Step::at(Stage::Evict as usize, next).counting(done, total)
    } else {
        Step::at(Stage::Check as usize, next)
    }
}

/// The pod that is to go next, and what is checked along with it.
pub struct Eviction<'a> {
    pub next: OldPod<'a>,
    /// The pods whose nodes are probed together, `next` among them.
    pub batch: &'a [OldPod<'a>],
    /// Every pod that is still to go, in order.
    pub turn: &'a [OldPod<'a>],
    pub room: RoomScope<'a>,
    /// Whether a successor that is still starting may be what uses up a disruption budget.
    pub has_others_in_flight: bool,
    /// Whether this successor has not been proved before in this repair.
    pub is_first_proof: bool,
}

impl Facts {
    /// Clears once the pod may be evicted. `also` adds the caller's own checks to each proof of the successor, and
    /// `baseline` notes how things stand once the probe has passed.
    pub fn preflight(
        &self,
        context: &StepContext,
        eviction: &Eviction,
        probes: &mut ProbeJournal,
        also: impl Fn() -> Cleared,
        baseline: impl FnOnce(&mut ProbeJournal) -> Cleared,
    ) -> Cleared {
        let &Eviction { next: (node, old), batch, turn, room, has_others_in_flight, is_first_proof } = eviction;
        if let Some(cause) = self.budget_trouble(old) {
            let may_lag = context.changed_at.is_some() && context.now < after(context.progress_at, BUDGET_LAG);
            return Err(match has_others_in_flight || may_lag {
                true => Next::wait(Activity::Verifying, "waiting for the disruption budget"),
                false => Hold::from(cause).into(),
            });
        }
        let prove = || self.prove(context, turn, room).and_then(|_| also());
        if !probes.pulled.contains(node.name()) && !context.policy.rollout.waives(Waiver::Probe) {
            // No probe is sent for a successor that is known not to start. A hold gives up the claim.
            let was_held = context.changed_at.is_some() && self.own_claim(context).is_none();
            if self.probes.is_empty() && probes.setback.is_none() && (is_first_proof || was_held) {
                prove()?;
            }
            let unprobed: Vec<_> =
                batch.iter().copied().filter(|(node, _)| !probes.pulled.contains(node.name())).collect();
            self.probe(context, &Batch { pods: &unprobed, turn }, probes)?;
            probes.pulled.extend(unprobed.iter().map(|(node, _)| node.name().to_owned()));
        }
        baseline(probes)?;
        self.clear_probes(context, probes)?;
        prove()?;
        self.take_claim(context)
    }

    /// Clears once no probe is left, and the controller agrees with what we see.
    pub fn clear_probes(&self, context: &StepContext, probes: &mut ProbeJournal) -> Cleared {
        if let Some(write) = self.stray_probe(context, &[]) {
            return Err(Next::Cleanup(write));
        }
        probes.are_cleared = true;
        self.agrees_with_controller()
    }

    /// Checks that hold whichever pod is next.
    pub fn may_act(&self, context: &StepContext) -> Result<(), Hold> {
        self.is_readable()?;
        self.unless_claimed(context)
    }

    pub fn is_readable(&self) -> Result<(), Hold> {
        let workload = &self.workload;
        let parts = [
            ("pods", workload.pods.is_some()),
            ("nodes", workload.nodes.is_some()),
            ("controllerrevisions", workload.revision.is_some()),
            ("poddisruptionbudgets", self.budgets.is_some()),
        ];
        let Some((part, _)) = parts.into_iter().find(|(_, is_read)| !is_read) else { return Ok(()) };
        let message = format!("no pod is removed while the {part} cannot be read");
        Err(Hold::new(HoldReason::MissingPermission, message))
    }

    pub fn unless_deliberate(&self, context: &StepContext, signs: DeliberateSigns) -> Result<(), Hold> {
        let rollout = &context.policy.rollout;
        let is_allowed =
            rollout.by_flags.allows_any_deliberate || rollout.allow_deliberate.contains(&self.workload.meta().path());
        Hold::unless_clear(self.workload.deliberate(signs).filter(|_| !is_allowed))
    }

    /// The controller counts from a watch of its own. If it sees more pods that are not Ready, ours may be behind.
    fn agrees_with_controller(&self) -> Cleared {
        let counted = self.workload.shape.counted_pods().saturating_sub(self.workload.shape.counted_ready());
        if self.freshness == Freshness::Confirmed
            && counted > self.workload.pods().filter(|pod| !pod.is_ready()).count()
        {
            return Err(Next::wait(Activity::Verifying, "waiting for the controller to count the Ready pods"));
        }
        Ok(())
    }

    /// A typing error must not cost the pod that was to be spared.
    pub fn misspelt_nodes(&self, context: &StepContext) -> Vec<Cause> {
        let names = context.policy.rollout.by_flags.skipped_nodes.iter();
        let unknown = names.filter(|name| context.changed_at.is_none() && self.workload.node(name).is_none());
        let cause =
            |name| Cause::new(Reason::NoMatchingNode, format!("--skip-node names {name}, and there is no such node"));
        unknown.map(cause).collect()
    }

    /// An eviction would be refused, or a budget cannot be worked out at all.
    pub fn budget_trouble(&self, old: &Pod) -> Option<Cause> {
        let budgets: Vec<_> = self.budgets.iter().flatten().filter(|budget| budget.applies_to(old)).collect();
        let cause = |message: String| Cause::new(Reason::DisruptionBudget, message).at([old.node()]);
        match budgets.as_slice() {
            [] => None,
            [budget] if budget.lets_go(old) => None,
            [budget] => {
                let condition = budget.status.conditions.get("DisruptionAllowed");
                let advice = match condition {
                    Some(it) if it.reason == "SyncFailed" => {
                        "Over a DaemonSet, only a whole number in minAvailable works"
                    }
                    _ => "Loosen it, or fix the pods that use it up",
                };
                let cause = cause(format!("the disruption budget {} allows no eviction", budget.name()));
                let cause = condition
                    .into_iter()
                    .fold(cause, |cause, it| cause.seen(format!("PodDisruptionBudget {}: {it}", budget.name())));
                Some(cause.advise_running(advice, budget.kubectl("edit")))
            }
            _ => Some(
                cause("several disruption budgets cover the pod, and Kubernetes evicts no such pod".to_owned())
                    .advise("Leave one of them."),
            ),
        }
    }

    pub fn why_no_new_pod(&self, node: &Node) -> Vec<Cause> {
        let (name, tolerations) = (node.name(), self.workload.tolerations());
        let mut causes = self.workload.explain_taints(node, &tolerations);
        // A node without its CNI starts hostNetwork pods, but the controller sends it none that does not tolerate this.
        let outage = untolerated(node, &tolerations).into_iter().find(|taint| taint.marks_an_outage());
        causes.extend(
            outage.map(|taint| node_unavailable(name).at([name]).seen(format!("Node {name} has the taint {taint}"))),
        );
        // A pod may tolerate these conditions, and the kubelet still admits only critical ones.
        let pressure = ["DiskPressure", "PIDPressure"].into_iter().find(|it| node.status.conditions.is_true(it));
        let pressure = pressure.filter(|_| !self.workload.template().spec.is_critical());
        causes
            .extend(pressure.map(|it| under_pressure(name, it).at([name]).seen(format!("Node {name} has {it}=True"))));
        causes
    }
}

pub fn is_skipped(rollout: &Rollout, node: &Node) -> bool {
    rollout.skip_nodes.as_ref().is_some_and(|selector| selector.matches(&node.metadata.labels))
        || rollout.by_flags.skipped_nodes.iter().any(|name| name == node.name())
}

pub fn check_step(rollout: &Rollout) -> String {
    let checks = match (rollout.waives(Waiver::Room), rollout.waives(Waiver::Probe)) {
        (false, false) => "admission, references, room, and a probe on each node",
        (false, true) => "admission, references and room",
        (true, false) => "admission, references, and a probe on each node",
        (true, true) => "admission and references",
    };
    format!("Check that the new pod can start: {checks}")
}
