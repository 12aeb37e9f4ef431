//! What the kinds of workload have in common, and where their controllers differ.

use crate::{
    api::{Command, Selector, Target},
    cluster::{Kind, Meta, Resource, fix_command},
    objects::{
        DaemonSet, Deployment, Pod, REVISION_LABEL, Shape, StatefulSet, TEMPLATE_GENERATION, Template, Toleration,
        Workload,
    },
};

/// For the fields that all kinds have under the same name.
macro_rules! of_any {
    ($shape:expr, |$it:ident| $value:expr) => {
        match $shape {
            Shape::DaemonSet($it) => $value,
            Shape::Deployment($it, _) => $value,
            Shape::StatefulSet($it) => $value,
            Shape::Other($it) => $value,
        }
    };
}

impl Workload {
    pub fn target(&self) -> Target {
        of_any!(&self.shape, |it| it.target())
    }

    pub fn meta(&self) -> &Meta {
        of_any!(&self.shape, |it| &it.metadata)
    }

    pub fn kind(&self) -> &Kind {
        match &self.shape {
            Shape::DaemonSet(_) => DaemonSet::KIND,
            Shape::Deployment(..) => Deployment::KIND,
            Shape::StatefulSet(_) => StatefulSet::KIND,
            Shape::Other(owner) => &owner.kind,
        }
    }

    pub fn kubectl(&self, verb: &str) -> Command {
        of_any!(&self.shape, |it| it.kubectl(verb))
    }

    pub fn images(&self) -> Vec<String> {
        let images = self.template().spec.all_containers().map(|container| container.image.clone());
        Vec::from_iter(images.collect::<std::collections::BTreeSet<_>>())
    }

    pub fn fix_command(&self) -> Command {
        fix_command(&self.kind().name.to_lowercase(), self.meta())
    }

    pub fn template(&self) -> &Template {
        of_any!(&self.shape, |it| &it.spec.template)
    }

    pub fn selector(&self) -> &Selector {
        of_any!(&self.shape, |it| &it.spec.selector)
    }

    pub fn min_ready_seconds(&self) -> i64 {
        of_any!(&self.shape, |it| it.spec.min_ready_seconds)
    }

    pub fn observed_generation(&self) -> i64 {
        of_any!(&self.shape, |it| it.status.observed_generation)
    }

    /// Whether its controller has seen its latest spec.
    pub fn is_observed(&self) -> bool {
        self.observed_generation() >= self.meta().generation
    }

    /// Those that its controller gives a new pod.
    pub fn tolerations(&self) -> Vec<Toleration> {
        match &self.shape {
            Shape::DaemonSet(set) => set.spec.template.spec.daemon_tolerations(),
            Shape::Deployment(..) | Shape::StatefulSet(_) | Shape::Other(_) => self.template().spec.tolerations.clone(),
        }
    }

    pub fn is_on_delete(&self) -> bool {
        match &self.shape {
            Shape::DaemonSet(set) => set.spec.update_strategy.is_on_delete(),
            Shape::Deployment(..) | Shape::Other(_) => false,
            Shape::StatefulSet(set) => set.spec.update_strategy.is_on_delete(),
        }
    }

    /// Whether, by its counters, the controller has nothing left to do.
    pub fn is_settled(&self) -> bool {
        match &self.shape {
            Shape::DaemonSet(set) => set.status.is_settled(&set.spec.update_strategy),
            Shape::Deployment(deployment, _) => deployment.status.is_settled(deployment.spec.replicas),
            Shape::StatefulSet(set) => set.status.is_settled(set.spec.replicas, &set.spec.update_strategy),
            Shape::Other(_) => false,
        }
    }

    /// Whether a pod runs the revision that is wanted.
    pub fn is_current(&self, pod: &Pod) -> bool {
        match (&self.shape, &self.revision) {
            (Shape::Other(_), _) => true,
            (Shape::Deployment(_, set), _) => {
                set.as_ref().is_none_or(|set| pod.metadata.is_controlled_by(&set.metadata))
            }
            (Shape::DaemonSet(set), revision) => {
                let generation = set.metadata.annotation(TEMPLATE_GENERATION);
                let same_generation =
                    generation.is_some() && pod.metadata.label("pod-template-generation") == generation;
                same_generation
                    || match revision {
                        Some(hash) => pod.metadata.label(REVISION_LABEL) == Some(hash),
                        // A template that went back to an earlier revision keeps those pods, with their old generation.
                        None => set.status.outdated() == 0,
                    }
            }
            (Shape::StatefulSet(set), revision) => {
                let is_to_be_updated = pod.ordinal().is_some_and(|it| set.spec.updated_ordinals().contains(&it));
                !is_to_be_updated || revision.as_ref().is_none_or(|revision| pod.revision() == revision)
            }
        }
    }

    pub fn lacks_pods(&self) -> bool {
        match &self.shape {
            Shape::DaemonSet(set) => {
                set.status.current_number_scheduled < set.status.desired_number_scheduled
                    || set.status.outdated() > 0 && !set.spec.update_strategy.is_on_delete()
            }
            Shape::Deployment(deployment, _) => {
                deployment.status.updated_replicas < deployment.spec.replicas.unwrap_or(1)
            }
            Shape::StatefulSet(set) => set.status.replicas < set.spec.replicas.unwrap_or(1),
            Shape::Other(_) => false,
        }
    }

    pub fn counters(&self) -> String {
        let replicas = |wanted: Option<u32>, exist, updated, ready| {
            format!(
                "{} pods are wanted, {exist} exist, {updated} are updated, and {ready} are available",
                wanted.unwrap_or(1)
            )
        };
        match &self.shape {
            Shape::DaemonSet(DaemonSet { status: it, .. }) => format!(
                "{} pods are wanted, {} exist, {} are updated, {} are unavailable, and {} run where they no longer should",
                it.desired_number_scheduled,
                it.current_number_scheduled,
                it.updated_number_scheduled,
                it.number_unavailable,
                it.number_misscheduled
            ),
            Shape::Deployment(Deployment { spec, status: it, .. }, _) => {
                replicas(spec.replicas, it.replicas, it.updated_replicas, it.available_replicas)
            }
            Shape::StatefulSet(StatefulSet { spec, status: it, .. }) => {
                replicas(spec.replicas, it.replicas, it.updated_replicas, it.ready_replicas)
            }
            Shape::Other(_) => format!("{} pods exist", self.pods().count()),
        }
    }
}
