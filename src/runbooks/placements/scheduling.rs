//! Why a placement has no resources, or too few clusters.

use super::{
    facts::Facts,
    objects::{Placement, PlacementType},
    stages::{Reason, Stage},
};
use crate::{
    api::Cause,
    cluster::Truth,
    text::{between, first_match},
};

impl Placement {
    /// `None` for PickAll.
    pub fn wanted(&self) -> Option<usize> {
        let policy = &self.spec.policy;
        match policy.placement_type {
            PlacementType::All | PlacementType::Unknown => None,
            PlacementType::Some => Some(policy.number_of_clusters),
            PlacementType::Fixed => Some(policy.cluster_names.len()),
        }
    }

    pub fn invalid_selector(&self) -> Option<Cause> {
        let condition = self.condition(Stage::Scheduled).filter(|it| it.reason == "InvalidResourceSelectors")?;
        let cause = Stage::Scheduled.cause(Reason::InvalidSelector, "the placement's resource selectors are invalid");
        Some(
            cause
                .seen(format!("The placement has {condition}"))
                .advise_running("Correct spec.resourceSelectors", self.kubectl("edit")),
        )
    }

    pub fn selects_nothing(&self) -> Cause {
        Stage::Scheduled
            .cause(
                Reason::SelectorMatchesNothing,
                "the resource selectors match nothing on the hub, so nothing is placed",
            )
            .seen("The placement's status lists no selectedResources")
            .advise_running("Create the resources on the hub, or correct spec.resourceSelectors", self.kubectl("edit"))
    }
}

impl Facts {
    /// The snapshot names the clusters that were turned down. The placement alone has only the reasons.
    fn rejections(&self) -> Vec<(&str, &str)> {
        if let Some(policy) = &self.policy {
            let rejected = policy.status.target_clusters.iter().filter(|decision| !decision.selected);
            return rejected.map(|decision| (decision.cluster_name.as_str(), &*decision.reason)).collect();
        }
        let statuses = self.placement.status.placement_statuses.iter();
        let conditions =
            statuses.flat_map(|status| status.conditions.0.iter().map(move |it| (status.cluster_name.as_str(), it)));
        let failed = conditions.filter(|(_, it)| Stage::of(it) == Some(Stage::Scheduled) && it.status == Truth::False);
        failed.map(|(name, it)| (between(&it.message, "cluster \"", "\"").unwrap_or(name), &*it.message)).collect()
    }

    pub(super) fn shortfall(&self) -> Vec<Cause> {
        let placement = &self.placement;
        let found = placement.members().count();
        let tally = match placement.wanted() {
            Some(wanted) => format!("{wanted} clusters are wanted, and {found} could be picked"),
            None => "no cluster could be picked".to_owned(),
        };
        let mut causes: Vec<_> =
            self.rejections().into_iter().map(|(member, why)| rejected(member, why, &tally)).collect();
        if causes.is_empty() {
            causes.push(
                Stage::Scheduled
                    .cause(Reason::NotEnoughClusters, &tally)
                    .advise_running("Join more members, or ask for fewer", placement.kubectl("edit")),
            );
        }
        let conditions =
            [Stage::Scheduled, Stage::RolloutStarted].into_iter().filter_map(|stage| placement.condition(stage));
        let evidence: Vec<_> =
            conditions.filter(|it| it.status == Truth::False).map(|it| format!("The placement has {it}")).collect();
        causes.into_iter().map(|cause| evidence.iter().fold(cause, Cause::seen)).collect()
    }
}

#[rustfmt::skip]
fn rejected(member: &str, why: &str, tally: &str) -> Cause {
    use Reason::*;
    let reason = first_match(why, &[
        (ClusterTainted, &["cannot be tolerated", "taint"]),
        (ClusterAffinityMismatch, &["affinity term"]),
        (MemberHeartbeatStopped, &["heartbeat"]),
        (ClusterNotFound, &["not found"]),
    ]).unwrap_or(ClusterNotPicked);
    let (what, advice) = match reason {
        ClusterTainted => ("others have a taint that the placement does not tolerate", "Remove the taint from the MemberCluster, or add a toleration to spec.policy."),
        ClusterAffinityMismatch => ("others do not match the required affinity", "Label the MemberClusters that should match, or loosen the affinity in spec.policy."),
        MemberHeartbeatStopped => ("others have stopped sending heartbeats", "Bring their member agents back."),
        ClusterNotFound => ("others are named and do not exist", "Join them, or correct spec.policy.clusterNames."),
        _ => ("the scheduler turned others down", "Fix what the scheduler names, or loosen spec.policy."),
    };
    let name = if member.is_empty() { "a cluster" } else { member };
    Stage::Scheduled.cause(reason, format!("{tally}: {what}")).at([member]).seen(format!("The scheduler on {name}: {why}")).advise(advice)
}
