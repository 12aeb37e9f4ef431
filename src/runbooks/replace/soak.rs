//! How long a successor must work, and what shows that it never will.

use jiff::{SignedDuration, Timestamp};

use super::facts::Facts;
use crate::{
    api::Action,
    engine::{StepContext, after, seconds},
    objects::{ContainerStatus, Pod, Workload, messages::Reason},
    runbooks::pods::{Clue, Origin},
};

/// A pod is briefly unschedulable, or misses a volume, in many a healthy start.
pub const SETTLING: SignedDuration = seconds(10);
/// The kubelet tries a sandbox again, and a busy CNI may fail the first.
const SANDBOX_SETTLING: SignedDuration = seconds(30);
/// A disk may still be on its way from the old pod.
const VOLUME_SETTLING: SignedDuration = seconds(120);

impl Facts {
    /// Never shorter than the workload's own `minReadySeconds`, nor, unless it is zero, than a liveness probe takes to kill.
    pub fn soak(&self, context: &StepContext) -> SignedDuration {
        let asked = seconds(context.policy.rollout.soak.whole_seconds());
        let spec = &self.workload.template().spec;
        let until_killed = match spec.liveness_window() {
            // The controller reads no Events, and a container that hangs stays Ready until its grace period ends.
            window if !window.is_zero() && context.action == Action::RollingUpdate => window + spec.grace_period(),
            window => window,
        };
        let soak = if asked.is_zero() { asked } else { asked.max(until_killed) };
        // The controller must not go on before both answers are in.
        let rollout = &context.policy.rollout;
        let has_metrics = context.action == Action::RollingUpdate && !rollout.metrics_in_force().is_empty();
        let until_answered =
            if has_metrics { asked + super::metrics::scrape_gap(rollout) + seconds(15) } else { SignedDuration::ZERO };
        soak.max(until_answered).max(seconds(self.workload.min_ready_seconds()))
    }
}

impl Workload {
    /// Times are cut to whole seconds, so one more makes sure of the full soak.
    pub fn soaked_at(&self, pod: &Pod, soak: SignedDuration) -> Option<Timestamp> {
        let since = pod.ready_since()?;
        // A container that its liveness probe has condemned shows no restart until it has stopped.
        let may_be_stopping = self.warnings_on(pod).any(|event| event.message.starts_with("Liveness probe failed"));
        let stop = if may_be_stopping { pod.spec.grace_period() } else { SignedDuration::ZERO };
        Some(if soak.is_zero() { Timestamp::MIN } else { after(since, soak + stop + seconds(1)) })
    }

    pub fn has_soaked(&self, pod: &Pod, soak: SignedDuration, now: Timestamp) -> bool {
        self.soaked_at(pod, soak).is_some_and(|at| at <= now) && !pod.is_unsteady(now)
    }

    /// All that can be said against a successor, decisive or not.
    pub fn trouble<'a>(&'a self, pod: &'a Pod) -> Option<Clue<'a>> {
        let clue = (!pod.is_ready()).then(|| self.clue(pod));
        // A version that crashes after a few seconds can look Ready each time that we look.
        let restarted =
            pod.statuses().find(|status| status.has_restarted_lately(self.read_at) && !status.was_rebooted());
        let clues = clue.into_iter().chain(restarted.map(|status| self.restart_clue(pod, status)));
        clues.min_by_key(|clue| clue.reason == Reason::Unknown || !clue.is_definite)
    }

    pub fn fatal_clue<'a>(&'a self, pod: &'a Pod, now: Timestamp) -> Option<Clue<'a>> {
        use Reason::*;
        let is_older_than = |age| pod.metadata.creation_timestamp.is_some_and(|created| after(created, age) <= now);
        self.trouble(pod).filter(|clue| match clue.reason {
            Unknown => pod.statuses().any(ContainerStatus::is_refused) && is_older_than(SETTLING),
            _ if !clue.is_definite => false,
            NodeUnavailable | StuckTerminating | DevicesNotAllocated => false,
            NetworkNotReady => is_older_than(SANDBOX_SETTLING),
            VolumeMountFailed if clue.origin == Origin::HostPath => true,
            VolumeMountFailed | VolumeInUse | VolumeNotBound | CsiDriverMissing => is_older_than(VOLUME_SETTLING),
            ContainerConfigInvalid if clue.origin == Origin::Runtime => is_older_than(SETTLING),
            InsufficientResources
            | HostPortConflict
            | SurgeBlocked
            | UntoleratedTaint
            | NoMatchingNode
            | VolumeInOtherZone
            | MissingReference => is_older_than(SETTLING),
            _ => true,
        })
    }
}
