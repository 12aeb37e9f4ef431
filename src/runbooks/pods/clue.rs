//! One sign of why a pod does not work.

use crate::{
    api::{Blame, Cause, Command},
    cluster::Resource,
    objects::{ContainerStatus, Pod, Workload, messages::Reason},
};

#[derive(Clone, Copy)]
pub struct PodContext<'a> {
    pub(super) workload: &'a Workload,
    pub(super) pod: &'a Pod,
}

/// One sign of why a pod does not work.
pub struct Clue<'a> {
    pub reason: Reason,
    pub pod: &'a Pod,
    /// Empty if it concerns the whole pod.
    pub container: &'a str,
    pub seen: String,
    /// Otherwise a healthy start may look the same for a while.
    pub is_definite: bool,
    pub origin: Origin,
    causes: Vec<Cause>,
}

impl<'a> PodContext<'a> {
    pub(super) fn clue(self, reason: Reason, message: impl AsRef<str>, seen: impl ToString) -> Clue<'a> {
        self.clue_from(reason, vec![Cause::new(reason, message)], seen)
    }

    pub(super) fn clue_from(self, reason: Reason, causes: Vec<Cause>, seen: impl ToString) -> Clue<'a> {
        Clue {
            reason,
            pod: self.pod,
            container: "",
            seen: seen.to_string(),
            is_definite: true,
            origin: Origin::Other,
            causes,
        }
    }

    /// For what no table knows. The message says how far the pod has come, and the evidence the rest.
    pub(super) fn unknown(self, message: &str, seen: impl ToString) -> Clue<'a> {
        self.clue(Reason::Unknown, message, seen).advise_running("Look at one", self.pod.kubectl("describe"))
    }

    pub(super) fn logs(self, container: &str) -> Command {
        self.pod.kubectl("logs").words("-c").value(container)
    }
}

impl<'a> Clue<'a> {
    pub(super) fn advise(mut self, advice: impl AsRef<str>) -> Self {
        self.causes = self.causes.into_iter().map(|cause| cause.advise(&advice)).collect();
        self
    }

    pub(super) fn advise_running(mut self, words: &str, command: Command) -> Self {
        self.causes = self.causes.into_iter().map(|cause| cause.advise_running(words, command.clone())).collect();
        self
    }

    pub(super) fn also_seen(mut self, evidence: impl AsRef<str>) -> Self {
        self.causes = self.causes.into_iter().map(|cause| cause.seen(&evidence)).collect();
        self
    }

    pub(super) fn blaming(mut self, blame: Blame) -> Self {
        self.causes.iter_mut().for_each(|cause| cause.blames = blame.clone());
        self
    }

    pub(super) fn of_container(self, status: &'a ContainerStatus) -> Self {
        Self { container: &status.name, ..self }
    }

    pub(super) fn definite_if(self, is_definite: bool) -> Self {
        Self { is_definite, ..self }
    }

    pub(super) fn coming_from(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    pub(super) fn in_time(self) -> Self {
        self.definite_if(false)
    }

    pub fn causes(&self) -> impl Iterator<Item = Cause> {
        let container =
            if self.container.is_empty() { String::new() } else { format!(", container {}", self.container) };
        let seen = format!("Pod {}{container}: {}", self.pod.name(), self.seen);
        self.causes.iter().cloned().map(move |cause| {
            let cause = if cause.places.is_empty() { cause.at([self.pod.node()]) } else { cause };
            cause.seen(&seen)
        })
    }
}

/// Where a failure comes from, if that tells whether a retry can cure it.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// A path on the node, which does not come by itself.
    HostPath,
    /// The container runtime, which may only be busy.
    Runtime,
    Other,
}
