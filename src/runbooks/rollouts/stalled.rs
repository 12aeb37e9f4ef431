//! `OnDeleteRolloutStalled` and `StatefulSetRolloutStalled`: pods run an old revision, and nothing will replace them.

use crate::{
    api::{Advice, Cause},
    cluster::Resource,
    engine::{Certainty, Verdict},
    objects::{Pod, PodSpec, Shape, Stability, Workload, manager, manager::Manager, messages::Reason},
    text::some_of,
};

/// Which signs of a deliberate OnDelete count.
#[derive(Clone, Copy, PartialEq)]
pub enum DeliberateSigns {
    Any,
    /// An add-on's OnDelete is its packaging's own, so only what a restart would break counts.
    MountsOnly,
}

impl Workload {
    pub fn deliberate(&self, signs: DeliberateSigns) -> Option<Cause> {
        let by_shape = "it is a storage driver that is not known to restart safely, and a restart can break every mount on its node";
        let why = match &self.shape {
            Shape::DaemonSet(set) if set.spec.template.serves_mounts => by_shape.to_owned(),
            Shape::DaemonSet(set) => manager::deliberate(&set.metadata).filter(|_| signs == DeliberateSigns::Any)?,
            Shape::StatefulSet(_) if self.is_on_delete() => {
                "the members of a StatefulSet often have to be restarted in an order of their own".to_owned()
            }
            Shape::StatefulSet(_) | Shape::Deployment(..) | Shape::Other(_) => return None,
        };
        let allow =
            format!("If a restart is safe here, add {} to the policy's rollout.allowDeliberate.", self.meta().path());
        let cause = Cause::new(Reason::DeliberateOnDelete, format!("OnDelete is likely on purpose: {why}"));
        Some(
            cause
                .advise("Follow its own upgrade procedure.")
                .advise(allow)
                .with_advice(Advice::flag_of_fix("--allow-deliberate")),
        )
    }

    pub fn stalled(&self) -> Verdict {
        self.stalled_within(DeliberateSigns::Any)
    }

    pub fn stalled_within(&self, signs: DeliberateSigns) -> Verdict {
        let Shape::DaemonSet(set) = &self.shape else { return Verdict::Healthy };
        if !self.is_observed() || set.metadata.is_deleting() {
            return Verdict::Undecided;
        }
        let (current, old): (Vec<&Pod>, Vec<&Pod>) = self.pods().partition(|pod| self.is_current(pod));
        let counters = &set.status;
        let (outdated, all) = match self.pods.as_ref().filter(|_| self.has_all_pods) {
            Some(pods) => (old.len(), pods.len()),
            None => (counters.outdated() as usize, counters.current_number_scheduled as usize),
        };
        if outdated == 0 || !set.spec.update_strategy.is_on_delete() {
            // An old pod that is gone is no cure until its successor works.
            let is_healthy = outdated == 0
                && counters.is_settled(&set.spec.update_strategy)
                && current.iter().all(|pod| pod.is_ready());
            return if is_healthy { Verdict::Healthy } else { Verdict::Undecided };
        }
        if self.has_all_pods && old.iter().all(|pod| pod.metadata.is_deleting()) {
            return Verdict::Undecided;
        }

        let seen =
            format!("{} of {} pods are updated", counters.updated_number_scheduled, counters.desired_number_scheduled);
        let causes = self.on_delete_causes(&old, (outdated, all), &seen, signs);

        // A pod on a node that joined later replaced nothing.
        let newest_old = old.iter().filter_map(|pod| pod.metadata.creation_timestamp).max();
        let is_successor =
            |pod: &&&Pod| self.node(pod.node()).is_none_or(|node| node.metadata.creation_timestamp <= newest_old);
        let replaced = current.iter().filter(is_successor).filter_map(|pod| pod.metadata.creation_timestamp).max();
        Verdict::stuck(causes, replaced.map_or(Certainty::Definite, Certainty::UnlessProgressing))
    }

    /// Whether a StatefulSet's failing pod has a revision that was given up, so that it is not worth waiting for.
    pub fn is_of_an_abandoned_revision(&self, pod: &Pod) -> bool {
        let Shape::StatefulSet(set) = &self.shape else { return false };
        let works_elsewhere = self.pods().any(|other| other.revision() == pod.revision() && !self.is_failing(other));
        let never_works = || !works_elsewhere && self.clue(pod).is_definite;
        if self.is_current(pod) {
            false
        } else if pod.revision() == set.status.current_revision {
            // The first revision is the current one even if it never started.
            never_works() && !pod.statuses().any(|it| it.has_run() || it.waiting_reason() == "CrashLoopBackOff")
        } else {
            // Under OnDelete the controller leaves `currentRevision` at the first one for ever.
            !self.is_on_delete() || never_works()
        }
    }

    pub fn stalled_stateful_set(&self) -> Verdict {
        let Shape::StatefulSet(set) = &self.shape else { return Verdict::Healthy };
        if !self.is_observed() || set.metadata.is_deleting() {
            return Verdict::Undecided;
        }
        let (current, old): (Vec<&Pod>, Vec<&Pod>) =
            self.pods().filter(|pod| !pod.metadata.is_deleting()).partition(|pod| self.is_current(pod));
        let (mut causes, mut certainties) = (Vec::new(), Vec::new());
        for pod in old.iter().filter(|pod| self.is_failing(pod)) {
            let clue = self.clue(pod);
            // A pod of the current revision that is merely unready may be recovering, and its template is not to blame.
            if clue.reason == Reason::NodeUnavailable || !(clue.is_definite || self.is_of_an_abandoned_revision(pod)) {
                continue;
            }
            causes.insert(
                0,
                self.not_replaced(pod).with_advice(match self.is_of_an_abandoned_revision(pod) {
true => Advice::run("To replace it once its successor is proved able to start", self.fix_command()),
false => Advice::words("Its revision has worked before, so it may be recovering data. unsnag leaves that to its owner."),
}),
            );
            // Their advice is to fix a template, which has been done.
            causes.extend(clue.causes().map(|cause| Cause { advice: Vec::new(), ..cause }));
            certainties.push(self.certainty_of_old_pod(self.certainty_of(&clue)));
        }
        let outdated = if self.has_all_pods { old.len() } else { set.status.outdated() as usize };
        if self.is_on_delete() && outdated > 0 {
            let (all, updated) = (set.status.replicas as usize, set.status.updated_replicas);
            causes.extend(self.on_delete_causes(
                &old,
                (outdated, all),
                &format!("{updated} of {all} pods are updated"),
                DeliberateSigns::Any,
            ));
            let replaced = current.iter().filter_map(|pod| pod.metadata.creation_timestamp).max();
            certainties.push(replaced.map_or(Certainty::Definite, Certainty::UnlessProgressing));
        }
        let works = |pod: &Pod| pod.is_ready() && pod.stability(self.read_at) == Stability::Steady;
        match certainties.into_iter().min() {
            Some(certainty) => Verdict::stuck(causes, certainty),
            None if outdated == 0 && self.is_settled() && self.pods().all(works) => Verdict::Healthy,
            None => Verdict::Undecided,
        }
    }

    fn on_delete_causes(
        &self,
        old: &[&Pod],
        (outdated, all): (usize, usize),
        counters: &str,
        signs: DeliberateSigns,
    ) -> Vec<Cause> {
        let message = format!("{outdated} of {all} pods run an old revision, and OnDelete will not replace them");
        let mut cause = Cause::new(Reason::OnDeleteStrategy, message)
            .at(old.iter().map(|pod| pod.node()))
            .seen(format!("{}: updateStrategy is OnDelete, and {counters}", self.target()));
        if let Some(pod) = old.first() {
            let images = |spec: &PodSpec| some_of(spec.all_containers().map(|container| &container.image));
            let (runs, wants) = (images(&pod.spec), images(&self.template().spec));
            if runs != wants {
                cause = cause.seen(format!("Pod {} runs {runs}, and the template asks for {wants}", pod.name()));
            }
        }
        if let Some(manager) = Manager::of(self.meta()) {
            cause = cause.seen(format!("It is managed by {manager}"));
        }
        let deliberate = self.deliberate(signs).map(|cause| cause.at(old.iter().map(|pod| pod.node())));
        if deliberate.is_none() {
            cause = cause.with_advice(Advice::switch_to_rolling_update(&manager::source(self.meta()))).advise_running(
                "To replace the pods, each only once its successor is proved able to start",
                self.fix_command(),
            );
        }

        deliberate.into_iter().chain([cause]).collect()
    }
}
