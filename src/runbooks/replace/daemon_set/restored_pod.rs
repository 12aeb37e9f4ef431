//! What a restored pod is, and the check, before any pod goes, that one could be created.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    api::{Advice, Cause, HoldReason},
    cluster::{ACCESS_REVIEWS, Labels, Resource, Write},
    engine::{Hold, Next, StepContext},
    objects::{Pod, messages::Reason},
    runbooks::replace::{
        DaemonSetRepair,
        answers::RESTORED_LABEL,
        facts::{Cleared, OldPod},
        owned, proof,
    },
    text::{digest, some_of},
};

const CHART_VALUE: &str = "access.restorePods";
const WAY_OUT: &str =
    "To continue without restoring old pods after a failure, set the policy's rollout.onFailure to Stop.";
/// What a restore needs on pods besides creating them, as verb and subresource.
const RIGHTS: [(&str, &str); 2] = [("patch", ""), ("create", "eviction")];

pub fn is_restored(pod: &Pod) -> bool {
    pod.metadata.label(RESTORED_LABEL).is_some()
}

impl DaemonSetRepair {
    /// `None` if the revision is gone. Of two pods as old as each other, the controller keeps the first by name.
    pub fn restored_pod(&self, revision: &str, node: &str, unique: &str) -> Option<Value> {
        let name = format!("0{}", digest(&[revision, unique]));
        let mut pod =
            proof::controller_pod(&self.facts.workload, self.facts.workload.templates.get(revision)?, revision, &name);
        pod["metadata"]["labels"][RESTORED_LABEL] = "true".into();
        pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]});
        Some(pod)
    }

    /// The same pod, hidden from the DaemonSet controller. Until its release it counts as a probe, and an undo deletes it.
    pub fn standby(&self, mut pod: Value, holder: &str) -> Value {
        let labels: Labels = serde_json::from_value(pod["metadata"]["labels"].take()).unwrap_or_default();
        pod["metadata"]["labels"] =
            json!(owned::labels(self.facts.workload.selector(), &self.set.metadata, labels, holder));
        pod["metadata"]["ownerReferences"] = json!([self.set.target().as_owner()]);
        pod
    }

    /// Clears if every old revision among these pods could be put back, or the policy does not ask for that.
    pub fn can_restore(&self, context: &StepContext, node_set: &super::node_set::NodeSet, turn: &[OldPod]) -> Cleared {
        if !context.policy.rollout.restores() {
            return Ok(());
        }
        let answers = &self.facts.answers.restore;
        let no_way_back = |reason, why: String| {
            Next::from(Hold::from(
                Cause::new(reason, format!("no old pod could be put back: {why}"))
                    .advise(WAY_OUT)
                    .with_advice(Advice::flag_of_fix("--on-failure stop")),
            ))
        };
        let lacks_the_right = |why: String| {
            let message = format!(
                "{why}; an operator gets the right in its own cluster from the chart value {CHART_VALUE}. {WAY_OUT}"
            );
            Next::from(Hold::new(HoldReason::MissingPermission, message))
        };
        // The controller keeps a revision past its limit only while a pod has it.
        if self.set.spec.revision_history_limit.is_some_and(|limit| self.facts.workload.templates.len() > limit + 1)
            && !turn.is_empty()
        {
            let why = "revisionHistoryLimit is so low that an old revision goes with its last pod; raise it".to_owned();
            return Err(no_way_back(Reason::MissingReference, why));
        }
        let working: Vec<_> = turn.iter().filter(|(_, old)| old.is_ready()).collect();
        let at_once =
            working.len().min(self.pace(context, node_set).saturating_sub(node_set.in_flight().count()).max(1));
        let is_in_the_way = |budget: &&crate::objects::Budget| {
            working.first().is_some_and(|(_, old)| budget.applies_to(old)) && !budget.lets_failures_go(at_once)
        };
        if let Some(budget) = self.facts.budgets.iter().flatten().find(is_in_the_way) {
            let why = format!(
                "the disruption budget {} would refuse the eviction of a pod that fails; set its unhealthyPodEvictionPolicy to AlwaysAllow",
                budget.name()
            );
            return Err(no_way_back(Reason::DisruptionBudget, why));
        }
        let mut seen = BTreeSet::new();
        for (node, old) in turn.iter().filter(|(_, old)| seen.insert(old.revision())) {
            let revision = old.revision();
            let Some(pod) = self.restored_pod(revision, node.name(), "") else {
                return Err(no_way_back(
                    Reason::MissingReference,
                    format!("the ControllerRevision {revision} no longer exists"),
                ));
            };
            let write = Write::dry_run(Pod::KIND, pod);
            match answers.trials.get(&write.name) {
                None => return Err(Next::Check(write)),
                Some(Ok(missing)) if missing.is_empty() => {}
                Some(Ok(missing)) => {
                    return Err(no_way_back(
                        Reason::MissingReference,
                        format!("it needs {}, which no longer exists", some_of(missing)),
                    ));
                }
                Some(Err(refusal)) if refusal.contains(CHART_VALUE) => {
                    return Err(lacks_the_right("a restore is not allowed".to_owned()));
                }
                // It is created while the failing pod still counts, so here a full quota is an obstacle.
                Some(Err(refusal)) if refusal.contains("exceeded quota") => {
                    return Err(no_way_back(Reason::QuotaExceeded, refusal.clone()));
                }
                Some(Err(refusal)) => return Err(no_way_back(Reason::AdmissionDenied, refusal.clone())),
            }
        }
        for (verb, subresource) in RIGHTS {
            let attributes = json!({"verb": verb, "resource": "pods", "subresource": subresource, "namespace": self.set.metadata.namespace});
            match answers.rights.get(verb) {
                None => {
                    return Err(Next::Check(Write::dry_run(
                        &ACCESS_REVIEWS,
                        json!({"spec": {"resourceAttributes": attributes}}),
                    )));
                }
                Some(true) => {}
                Some(false) => {
                    let resource = format!("pods/{subresource}");
                    return Err(lacks_the_right(format!(
                        "a restore needs permission to {verb} {}",
                        resource.trim_end_matches('/')
                    )));
                }
            }
        }
        Ok(())
    }
}

/// Gives a standby the labels of `restored`, so that the DaemonSet controller adopts it.
pub fn release(standby: &Pod, restored: &Value) -> Write {
    let mut labels = restored["metadata"]["labels"].clone();
    for key in
        standby.metadata.labels.keys().filter(|key| {
            key.starts_with("unsnag.dev/probe") || standby.metadata.label(key) == Some(owned::PLACEHOLDER)
        })
    {
        labels[key] = restored["metadata"]["labels"][key].clone();
    }
    Write::patch(standby, json!({"metadata": {"labels": labels}})).guarded_by_uid()
}
