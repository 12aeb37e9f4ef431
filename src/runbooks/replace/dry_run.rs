//! Asks admission for the pod that would really be created, and has that pod proved.
//!
//! A step asks by returning a dry run. The engine sends it, hands the answer to `take_in`, and asks for the step again.

use std::{collections::BTreeSet, rc::Rc};

use serde_json::Value;

use super::{
    answers::{RoomScope, is_about_restoring},
    facts::{Cleared, Facts, OldPod},
    proof,
    proof::{PodDependencies, Proof, Successor, probe_refused},
};
use crate::{
    api::{Cause, Waiver},
    cluster::{ApiError, Freshness, Query, ReadError, Reader, Resource, Verb, Write},
    engine::{Activity, Hold, Next, StepContext},
    objects::{Amount, Amounts, Node, Pod, Shape, amount},
    text::between,
};

/// Carries the [`RoomScope`] from the question to its answer.
const REACH: &str = "unsnag.dev/dry-run-for";
/// The names are fixed, so that a refusal reads the same each time.
const AS_WRITTEN: &str = "unsnag-dry-run";
const WITHOUT_AMOUNTS: &str = "unsnag-dry-run-0";

impl Facts {
    /// Clears once nothing is known to keep the admitted successor from starting on the nodes of `turn`.
    pub fn prove(&self, context: &StepContext, turn: &[OldPod], reach: RoomScope) -> Cleared<&Successor> {
        if reach != RoomScope::NoNode && self.freshness > Freshness::Confirmed {
            return Err(Next::Confirm);
        }
        let refusal = self.answers.refusal.as_deref();
        let is_leaving = |probe: &Pod| probe.metadata.is_deleting();
        if refusal.is_some_and(|refusal| refusal.contains("exceeded quota")) && self.probes.iter().any(is_leaving) {
            return Err(Next::wait(Activity::Checking, "waiting for a probe to leave the quota"));
        }
        if let Some(refusal) = refusal.filter(|refusal| !self.is_only_full(refusal, turn)) {
            let cause = self.workload.explain_refusal(refusal);
            return Err(Hold::from(cause.seen(format!("A dry run of the new pod: {refusal}"))).into());
        }
        let Some((successor, surroundings)) = self.answers.successor(reach) else {
            return Err(Next::Check(self.dry_run(reach, turn)));
        };
        let (rollout, surroundings) = (&context.policy.rollout, Some(surroundings));
        Hold::unless_clear(Proof { workload: &self.workload, successor, surroundings, turn, rollout }.obstacles())?;
        if !successor.is_admitted && !rollout.waives(Waiver::Probe) {
            let message = "a full quota refuses any trial pod, so admission cannot show what the new pod would be";
            let cause: Cause = probe_refused(message).seen(refusal.unwrap_or_default());
            return Err(Hold::from(cause).into());
        }

        Ok(successor)
    }

    fn is_only_full(&self, refusal: &str, turn: &[OldPod]) -> bool {
        turn.first().is_some_and(|(_, old)| fits_once_freed(refusal, &old.spec.quota_share()))
    }

    fn dry_run(&self, reach: RoomScope, turn: &[OldPod]) -> Write {
        let name = if self.answers.refusal.is_some() { WITHOUT_AMOUNTS } else { AS_WRITTEN };
        let revision = self.workload.revision.as_deref().unwrap_or_default();
        let mut pod = proof::controller_pod(&self.workload, &self.workload.template().whole, revision, name);
        turn.iter().take(1).for_each(|(_, old)| proof::add_identity(&self.workload, &mut pod, old));
        pod["metadata"]["annotations"][REACH] = reach.text().into();
        if name == WITHOUT_AMOUNTS {
            proof::zero_amounts(&mut pod);
        }
        Write::dry_run(Pod::KIND, pod)
    }

    /// Returns whether the write was a question of this repair.
    pub async fn take_in(
        &mut self,
        reader: &Reader,
        write: &Write,
        reply: Result<&str, &ApiError>,
    ) -> Result<bool, ReadError> {
        let (Verb::DryRun(sent) | Verb::Create(sent)) = &write.verb else { return Ok(false) };
        if is_about_restoring(sent) {
            return self.answers.restore.take_in(reader, write, reply).await;
        }
        let Some(reach) = scope_of(write) else {
            let refusal = reply.err().filter(|_| *write.kind == *Pod::KIND).map(ApiError::to_string);
            self.answers.probe_refusals.extend(refusal.clone());
            return Ok(refusal.is_some());
        };
        let successor = match (reply, self.answers.refusal.is_some()) {
            (Ok(reply), had_no_amounts) => {
                let mut pod: Value = serde_json::from_str(reply).unwrap_or_default();
                if had_no_amounts && pod.is_object() {
                    proof::restore_amounts(&mut pod, &self.workload.template().whole);
                }
                let Some(successor) = Successor::admitted(pod) else { return Ok(false) };
                successor
            }
            (Err(refusal), false) => {
                self.answers.refusal = Some(refusal.to_string());
                return Ok(true);
            }
            (Err(_), true) => Successor::of_template(&self.workload),
        };
        let nodes: BTreeSet<_> = match reach {
            RoomScope::NoNode => BTreeSet::new(),
            RoomScope::Node(name) => [name.to_owned()].into(),
            RoomScope::EveryNode => self.old_pods().map(|old| old.node().to_owned()).collect(),
        };
        let labels = &self.workload.template().metadata.labels;
        let lacks_a_label = |old: &Pod| labels.iter().any(|(key, value)| old.metadata.labels.get(key) != Some(value));
        let is_stateful = matches!(self.workload.shape, Shape::StatefulSet(_));
        let may_be_repelled = (reach == RoomScope::EveryNode || is_stateful) && self.old_pods().any(lacks_a_label);
        let may_be_repelled =
            may_be_repelled || (is_stateful && !successor.spec.topology_spread_constraints.is_empty());
        let read = PodDependencies::read(reader, &mut self.workload, &successor, nodes, may_be_repelled, &self.rollout);
        let (surroundings, nodes) = tokio::try_join!(read, reread_nodes(reader, reach))?;
        if let Some(nodes) = nodes {
            self.workload.replace_nodes(reach.node(), nodes);
        }
        self.answers.successors.insert(reach.text().to_owned(), (successor, surroundings));
        Ok(true)
    }
}

/// For a dry run of the successor.
pub fn scope_of(write: &Write) -> Option<RoomScope<'_>> {
    let Verb::DryRun(sent) = &write.verb else { return None };
    sent["metadata"]["annotations"][REACH].as_str().map(RoomScope::parse)
}

/// Watches are fed by the API server's own cache, which can lag too. A node that is to lose its pod is read past it.
async fn reread_nodes(reader: &Reader, reach: RoomScope<'_>) -> Result<Option<Vec<Rc<Node>>>, ReadError> {
    let query = match reach {
        _ if reader.freshness() == Freshness::Relisted => return Ok(None),
        RoomScope::NoNode => return Ok(None),
        RoomScope::Node(name) => Query::all().named(name),
        RoomScope::EveryNode => Query::all(),
    };
    reader.list_afresh(&query).await.map(Some)
}

/// A dry run fails on a quota that is merely full, although the old pod's share would be freed first.
fn fits_once_freed(refusal: &str, freed: &Amounts) -> bool {
    let amounts = |label| -> Option<Amounts> {
        let pairs = between(refusal, label, " ")?.split(',').filter(|pair| !pair.is_empty());
        pairs
            .map(|pair| pair.split_once('=').and_then(|(name, value)| Some((name.to_owned(), Amount::parse(value)?))))
            .collect()
    };
    let (Some(requested), Some(used), Some(limited)) =
        (amounts("requested: "), amounts("used: "), amounts("limited: "))
    else {
        return false;
    };
    refusal.contains("exceeded quota")
        && requested
            .iter()
            .all(|(name, wanted)| amount(&used, name) - amount(freed, name) + wanted.0 <= amount(&limited, name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{objects::PodSpec, testing::yaml};

    #[test]
    fn a_full_quota_is_no_obstacle_if_the_old_pod_frees_enough() {
        let freed = yaml::<PodSpec>("containers: [{resources: {requests: {cpu: 500m}}}]").quota_share();
        for (refusal, fits) in [
            ("exceeded quota: q, requested: pods=1, used: pods=3, limited: pods=3", true),
            ("exceeded quota: q, requested: pods=1, used: pods=4, limited: pods=3", false),
            (
                "exceeded quota: q, requested: pods=1,requests.cpu=500m, used: pods=3,requests.cpu=2, limited: pods=3,requests.cpu=2",
                true,
            ),
            ("exceeded quota: q, requested: requests.cpu=600m, used: requests.cpu=2, limited: requests.cpu=2", false),
            ("failed quota: q: must specify limits.cpu", false),
        ] {
            assert_eq!(fits_once_freed(refusal, &freed), fits, "{refusal}");
        }
    }
}
