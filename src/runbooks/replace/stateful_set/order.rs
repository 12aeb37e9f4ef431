//! Where each ordinal stands, and which pod may go next.

use super::StatefulSetRepair;
use crate::{
    api::Cause,
    cluster::Resource,
    engine::StepContext,
    objects::{Pod, messages::Reason},
    runbooks::replace::preflight::is_skipped,
};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// Failing, with a revision that was given up.
    Broken,
    /// Of an old revision, and working.
    Old,
    /// Of an old revision, and on a node that is to be left alone.
    Skipped,
    /// Of a revision that has worked, and not working. It may be recovering its data, so it is never evicted.
    OldAndUnready,
    Leaving,
    Unproven,
    Soaked,
}

pub struct Members<'a> {
    /// By ordinal.
    pub pods: Vec<(&'a Pod, State)>,
    /// How many ordinals have no pod.
    pub missing: usize,
}

pub enum Turn<'a> {
    Evict(&'a Pod),
    /// For these pods, or for those that are missing.
    Wait(Vec<&'a Pod>),
    /// No pod is left that is ours to evict.
    Nobody,
}

impl StatefulSetRepair {
    pub fn members(&self, context: &StepContext) -> Members<'_> {
        let (workload, soak, ordinals) = (&self.facts.workload, self.facts.soak(context), self.set.spec.ordinals());
        let is_member = |pod: &Pod| pod.ordinal().is_some_and(|ordinal| ordinals.contains(&ordinal));
        let state = |pod: &Pod| {
            let is_on_skipped_node =
                workload.node(pod.node()).is_some_and(|node| is_skipped(&context.policy.rollout, node));
            if pod.metadata.is_deleting() || !is_member(pod) {
                State::Leaving
            } else if workload.is_current(pod) {
                if workload.has_soaked(pod, soak, context.now) { State::Soaked } else { State::Unproven }
            } else if is_on_skipped_node {
                State::Skipped
            } else if !workload.is_failing(pod) {
                State::Old
            } else if workload.is_of_an_abandoned_revision(pod) {
                State::Broken
            } else {
                State::OldAndUnready
            }
        };
        let pods: Vec<_> = workload.pods().map(|pod| (pod, state(pod))).collect();
        Members { missing: ordinals.len().saturating_sub(pods.iter().filter(|(pod, _)| is_member(pod)).count()), pods }
    }

    /// `last` is the name of the pod that was evicted last.
    pub fn turn<'a>(&self, members: &Members<'a>, last: Option<&str>) -> Turn<'a> {
        let is_last = |pod: &Pod| Some(pod.name()) == last;
        let under_way =
            members.those(|pod, state| state == State::Leaving || (state == State::Unproven && is_last(pod)));
        if !under_way.is_empty() || (last.is_some() && members.pods.iter().all(|(pod, _)| !is_last(pod))) {
            return Turn::Wait(under_way);
        }
        if let Some(&broken) = members.with(State::Broken).first() {
            // The controller creates no pod while one with a lower ordinal is not Ready.
            let is_ahead = |pod: &Pod| self.set.spec.is_ordered() && pod.ordinal() < broken.ordinal();
            let ahead = members.those(|pod, _| is_ahead(pod));
            let expected = broken.ordinal().unwrap_or(0).saturating_sub(self.set.spec.ordinals.start) as usize;
            let unready: Vec<_> = ahead.iter().copied().filter(|pod| !pod.is_ready()).collect();
            return match () {
                () if !unready.is_empty() || (self.set.spec.is_ordered() && ahead.len() < expected) => {
                    Turn::Wait(unready)
                }
                // It is between two crashes, and is evicted once it is down again.
                () if broken.is_ready() => Turn::Wait(vec![broken]),
                () => Turn::Evict(broken),
            };
        }
        let is_working = |pod: &Pod| !self.facts.workload.is_failing(pod);
        let unhealthy = members.those(|pod, state| state == State::Unproven || !is_working(pod));
        match members.with(State::Old).last() {
            _ if !unhealthy.is_empty() || members.missing > 0 => Turn::Wait(unhealthy),
            Some(&old) if self.set.spec.update_strategy.is_on_delete() => Turn::Evict(old),
            // Under RollingUpdate the controller replaces them, now that nothing is in its way.
            Some(&old) => Turn::Wait(vec![old]),
            None => Turn::Nobody,
        }
    }

    /// Why these pods keep the repair from going on.
    pub fn troubles(&self, pods: &[&Pod]) -> Vec<Cause> {
        let workload = &self.facts.workload;
        let explain = |pod: &&Pod| {
            let clue = workload.trouble(pod).filter(|_| !pod.metadata.is_deleting())?;
            let message = format!("{} is not working, and no other pod goes meanwhile", pod.name());
            let wait = Cause::new(clue.reason, message).at([pod.node()]).seen(&clue.seen);
            Some(if clue.reason == Reason::Unknown { vec![wait] } else { clue.causes().collect() })
        };
        pods.iter().filter_map(explain).flatten().collect()
    }
}

impl<'a> Members<'a> {
    fn those(&self, is_chosen: impl Fn(&Pod, State) -> bool) -> Vec<&'a Pod> {
        self.pods.iter().filter(|(pod, state)| is_chosen(pod, *state)).map(|(pod, _)| *pod).collect()
    }

    pub fn with(&self, wanted: State) -> Vec<&'a Pod> {
        self.those(|_, state| state == wanted)
    }

    pub fn total(&self) -> usize {
        self.pods.len() + self.missing
    }
}
