//! What a container's restarts say. One without a readiness probe is Ready at each of them.

use jiff::{SignedDuration, Timestamp};

use super::{
    messages::NOT_PULLED,
    pod::{ContainerStatus, Pod},
};

/// The kubelet forgets a container's crashes once it has run for this long.
pub const STEADY: SignedDuration = SignedDuration::from_mins(10);
/// Many a healthy pod crashes once or twice while what it needs is starting.
const RESTARTS_IN_A_LOOP: u32 = 3;
const SHORTEST_RECOVERY: SignedDuration = SignedDuration::from_mins(2);

/// Of a container that is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stability {
    Steady,
    /// It is too early to say.
    Doubtful,
    Looping,
}

/// How long a run must last to show that runs of this length are over.
pub fn recovery_after(run: SignedDuration) -> SignedDuration {
    run.saturating_mul(3).clamp(SHORTEST_RECOVERY, STEADY)
}

impl Pod {
    /// Whether it may only be between two crashes. A reboot of its node, which leaves the reason Unknown, is no crash.
    pub fn is_unsteady(&self, now: Timestamp) -> bool {
        let has_crashed = |it: &ContainerStatus| it.last_state.terminated.is_some() && !it.was_rebooted();
        self.stability(now) == Stability::Looping
            || self.statuses().any(|it| it.state.running.is_some() && it.has_restarted_lately(now) && has_crashed(it))
    }

    pub fn stability(&self, now: Timestamp) -> Stability {
        self.statuses().map(|status| self.stability_of(status, now)).max().unwrap_or(Stability::Steady)
    }

    pub fn stability_of(&self, status: &ContainerStatus, now: Timestamp) -> Stability {
        let exit = status.last_state.terminated.as_ref();
        let exited = exit.and_then(|exit| exit.finished_at);
        let started = status.state.running.as_ref().and_then(|running| running.started_at.or(exited));
        let Some(started) = started.filter(|_| status.restart_count > 0 && !status.was_rebooted()) else {
            return Stability::Steady;
        };
        // The kubelet may already have cleared the last container away.
        let average_run = self
            .metadata
            .creation_timestamp
            .and_then(|created| started.duration_since(created).checked_div(status.restart_count.try_into().ok()?));
        let last_run = exit.and_then(|exit| Some(exited?.duration_since(exit.started_at?))).or(average_run);
        let Some(last_run) = last_run.filter(|run| *run < STEADY) else { return Stability::Steady };
        let (this_run, has_looped) = (now.duration_since(started), status.restart_count >= RESTARTS_IN_A_LOOP);
        match (has_looped, this_run < recovery_after(last_run)) {
            (true, true) => Stability::Looping,
            (true, false) if this_run < STEADY => Stability::Doubtful,
            (false, true) => Stability::Doubtful,
            (_, false) => Stability::Steady,
        }
    }
}

impl ContainerStatus {
    pub fn has_restarted_lately(&self, now: Timestamp) -> bool {
        let exited = self.last_state.terminated.as_ref().and_then(|exit| exit.finished_at);
        let restarted = exited.or(self.state.running.as_ref().and_then(|running| running.started_at));
        self.restart_count > 0 && restarted.is_none_or(|restarted| now.duration_since(restarted) < STEADY)
    }

    pub fn was_rebooted(&self) -> bool {
        self.last_state.terminated.as_ref().is_some_and(|exit| exit.reason == "Unknown")
    }

    pub fn waiting_reason(&self) -> &str {
        self.state.waiting.as_ref().map_or("", |waiting| &waiting.reason)
    }

    /// Whether the kubelet has tried to pull or create it, and says that it could not.
    pub fn is_refused(&self) -> bool {
        const REFUSALS: [&str; 3] = ["CreateContainerError", "CreateContainerConfigError", "RunContainerError"];
        REFUSALS.contains(&self.waiting_reason()) || NOT_PULLED.contains(&self.waiting_reason())
    }

    pub fn has_run(&self) -> bool {
        self.state.running.is_some() || self.state.terminated.is_some() || self.last_state.terminated.is_some()
    }
}
