//! What must hold before a working pod is given up: small checks, in the order in which their causes are shown.

use std::collections::BTreeSet;

use super::{
    affinity,
    changes::{self, Change},
    fields::{Check, Coverage},
    quota, room, settings, spread,
    successor::Successor,
    surroundings::PodDependencies,
};
use crate::{
    api::{Advice, Cause, Rollout, Waiver},
    cluster::Resource,
    objects::{Node, Pod, Shape, Workload, messages::Reason},
    text::some_of,
};

/// One successor against the old pods that it is to replace.
pub struct Proof<'a> {
    pub workload: &'a Workload,
    pub successor: &'a Successor,
    /// `None` if they were not read, and then only the checks that need none are made.
    pub surroundings: Option<&'a PodDependencies>,
    /// In the order in which they go.
    pub turn: &'a [(&'a Node, &'a Pod)],
    pub rollout: &'a Rollout,
}

impl Proof<'_> {
    pub fn obstacles(&self) -> Vec<Cause> {
        let checks: [fn(&Self) -> Vec<Cause>; 8] = [
            Self::missing_references,
            Self::unselected_nodes,
            Self::refused_by_kubelet,
            Self::lack_of_room,
            Self::uneven_spread,
            Self::lack_of_quota,
            Self::unproven_changes,
            Self::unread_evidence,
        ];
        checks.iter().flat_map(|check| check(self)).collect()
    }

    fn missing_references(&self) -> Vec<Cause> {
        let missing = self.surroundings.iter().flat_map(|it| &it.references.missing);
        missing.map(|what| self.workload.missing(what).seen(format!("The new pod refers to {what}"))).collect()
    }

    /// The controller goes by the template, and the scheduler by what admission has added to it.
    fn unselected_nodes(&self) -> Vec<Cause> {
        let spec = &self.successor.spec;
        let obstacle = |node: &Node| {
            let mut spread = spec.required_spreads();
            if !spec.selects(node) {
                let labels = some_of(spec.node_selector.iter().map(|(key, value)| format!("{key}={value}")));
                Some(format!(
                    "As admitted, it has a nodeSelector ({labels}) or an affinity that {} does not meet",
                    node.name()
                ))
            } else if let Some(constraint) = spread.find(|it| node.metadata.label(&it.topology_key).is_none()) {
                Some(format!("It is spread over {}, and {} has no such label", constraint.topology_key, node.name()))
            } else {
                let is_other_system = !spec.os.name.is_empty() && !node.platform().starts_with(&spec.os.name);
                is_other_system
                    .then(|| format!("It asks for {}, and {} is {}", spec.os.name, node.name(), node.platform()))
            }
        };
        let cause = |node: &Node| {
            let cause = Cause::new(Reason::NoMatchingNode, "the new pod could not be placed on the old pod's node");
            let advice = self.workload.fix("Label the nodes, or correct the RuntimeClass or the rules");
            Some(cause.at([node.name()]).seen(obstacle(node)?).advise(advice))
        };
        self.turn.iter().filter_map(|(node, _)| cause(node)).collect()
    }

    fn refused_by_kubelet(&self) -> Vec<Cause> {
        let cause =
            |message| Cause::new(Reason::ContainerConfigInvalid, message).advise(self.workload.fix("Correct it"));
        settings::contradictions(self.successor).into_iter().map(cause).collect()
    }

    fn examined(&self) -> impl Iterator<Item = &(&Node, &Pod)> {
        self.turn.iter().filter(|(node, _)| self.surroundings.is_some_and(|it| it.examined.contains(node.name())))
    }

    fn lack_of_room(&self) -> Vec<Cause> {
        let (workload, successor) = (self.workload, self.successor);
        let of_node = |&(node, old): &(&Node, &Pod)| {
            let mut causes = workload.explain_room(&successor.spec, node, old);
            if causes.is_empty() && workload.neighbours_of(node.name(), old).is_some() {
                causes.extend(affinity::obstacles(workload, successor, node, old));
                causes.extend(room::rivals(workload, successor, node, old));
            }
            causes
        };
        self.examined().flat_map(of_node).collect()
    }

    /// A DaemonSet's pod can go to one node only, so no other domain counts against it.
    fn uneven_spread(&self) -> Vec<Cause> {
        let is_free_to_move =
            matches!(self.workload.shape, Shape::StatefulSet(_)) && !self.rollout.waives(Waiver::Room);
        let working = self.turn.iter().filter(|(_, old)| is_free_to_move && old.is_ready());
        working.filter_map(|(node, old)| spread::obstacle(self.workload, self.successor, node, old)).collect()
    }

    /// The pod that shows what works. For a StatefulSet's broken pod, a sibling that runs the new revision does that.
    fn baseline<'p>(&'p self, old: &'p Pod) -> &'p Pod {
        let is_stand_in = |pod: &&Pod| pod.is_ready() && self.workload.revision.as_deref() == Some(pod.revision());
        let needs_one = matches!(self.workload.shape, Shape::StatefulSet(_)) && !old.is_ready();
        self.workload.pods().take_while(|_| needs_one).find(is_stand_in).unwrap_or(old)
    }

    fn lack_of_quota(&self) -> Vec<Cause> {
        let quotas = self.surroundings.and_then(|it| it.quotas.found()).map_or(&[][..], Vec::as_slice);
        let old_pods: Vec<_> = self.turn.iter().map(|(_, old)| *old).collect();
        quota::shortfalls(self.workload, quotas, &self.successor.spec, &old_pods)
    }

    /// An admitted pod is compared with a running one, and a template with an earlier template.
    fn changes(&self) -> Vec<Change> {
        let revisions: BTreeSet<_> = self.turn.iter().map(|(_, old)| self.baseline(old).revision()).collect();
        let earlier = |revision: &str| match self.successor.is_admitted {
            true => self.workload.sample(revision),
            false => self.workload.templates.get(revision).cloned(),
        };
        let changes =
            revisions.into_iter().filter_map(earlier).flat_map(|old| changes::between(&old, &self.successor.whole));
        let Shape::StatefulSet(set) = &self.workload.shape else { return changes.collect() };
        // Each ordinal has claims of its own, which the check of references looks up.
        let is_own_claim = |change: &Change| {
            let mut claims = set.spec.volume_claim_templates.iter();
            claims.any(|claim| change.field == format!("volumes[{}].persistentVolumeClaim", claim.metadata.name))
        };
        changes.filter(|change| !is_own_claim(change)).collect()
    }

    fn unproven_changes(&self) -> Vec<Cause> {
        let changes = self.changes().into_iter().filter(|change| change.coverage == Coverage::Unproven);
        // The running pod has had its gates lifted, so they differ however old they are.
        let gates = (!self.successor.spec.scheduling_gates.is_empty()).then(|| "schedulingGates".to_owned());
        let fields: BTreeSet<_> = changes.map(|change| change.field).chain(gates).collect();
        let message = format!("no check can show that the new pod starts with its change to {}", some_of(&fields));
        Vec::from_iter(unproven(self.rollout, Waiver::UnprovenChange, message).filter(|_| !fields.is_empty()))
    }

    /// A check that could not read its evidence proves nothing of a change. What did not change is only listed.
    fn unread_evidence(&self) -> Vec<Cause> {
        let Some(surroundings) = self.surroundings else { return Vec::new() };
        let fields = |check| {
            let changed = self.changes().into_iter().filter(|change| change.coverage == Coverage::Proved(check));
            some_of(changed.map(|change| change.field).collect::<BTreeSet<_>>())
        };
        let mut causes = Vec::new();
        for reference in &surroundings.references.unread {
            if self
                .turn
                .iter()
                .any(|(_, old)| ![old, self.baseline(old)].iter().any(|pod| reference.is_vouched_for_by(&pod.spec)))
            {
                let message =
                    format!("the new pod needs {reference}, which unsnag may not read ({})", fields(Check::References));
                causes.extend(unproven(self.rollout, Waiver::UnprovenChange, message));
            }
        }
        let spec = &self.successor.spec;
        let asks_for_more = |(node, old): &&(&Node, &Pod)| {
            let is_unread = self.workload.neighbours_of(node.name(), old).is_none()
                || (affinity::looks_beyond_its_node(spec) && !surroundings.knows_every_pod);
            let (new, was) = (&spec.affinity, &old.spec.affinity);
            is_unread
                && (spec.outgrows(&old.spec)
                    || (&new.pod_affinity, &new.pod_anti_affinity) != (&was.pod_affinity, &was.pod_anti_affinity))
        };
        if self.examined().any(|pair| asks_for_more(&pair)) {
            let message = format!(
                "the new pod asks more of its node, and unsnag may not read the other pods there ({})",
                fields(Check::Room)
            );
            causes.extend(unproven(self.rollout, Waiver::Room, message));
        }
        causes
    }
}

/// `None` if the check is waived.
fn unproven(rollout: &Rollout, waiver: Waiver, message: String) -> Option<Cause> {
    let cause = way_out(Cause::new(Reason::UnprovenChange, message), "If you know that the pod can start", waiver);
    (!rollout.waives(waiver)).then_some(cause)
}

pub fn way_out(cause: Cause, condition: &str, waiver: Waiver) -> Cause {
    cause
        .advise(format!("{condition}, add {waiver} to the policy's rollout.waive."))
        .with_advice(Advice::flag_of_fix(&format!("--waive {waiver}")))
}

pub fn probe_refused(message: &str) -> Cause {
    way_out(Cause::new(Reason::ProbeRefused, message)
        .advise("Make room for one more pod, or exempt pods with the label unsnag.dev/probe from the rule that refuses them."), "If you know that the new pod can start on every node", Waiver::Probe)
}
