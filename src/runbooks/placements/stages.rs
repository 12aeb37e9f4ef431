//! Reads a placement's own status: how far each member has come.

use strum::VariantArray;

use super::objects::{MemberStatus, Placement, PlacementType, StrategyType};
use crate::{
    api::{Cause, CauseName},
    cluster::{Condition, Truth},
    engine::{Cell, Grid},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString, VariantArray)]
pub enum Stage {
    #[strum(to_string = "Scheduled", serialize = "ResourceScheduled")]
    Scheduled,
    RolloutStarted,
    Overridden,
    #[strum(to_string = "WorkSynchronized", serialize = "Synchronized", serialize = "WorkCreated")]
    WorkSynchronized,
    #[strum(to_string = "Applied", serialize = "ResourceApplied")]
    Applied,
    Available,
    DiffReported,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Reason {
    HubNotReconciling,
    DeletionStuck,
    UpdateRunFailed,
    InvalidSelector,
    SelectorMatchesNothing,
    ClusterAffinityMismatch,
    ClusterTainted,
    ClusterNotFound,
    ClusterNotPicked,
    NotEnoughClusters,
    MemberHeartbeatStopped,
    OverrideFailed,
    WorkSyncFailed,
    NamespaceTerminating,
    NamespaceMissing,
    ManifestOverQuota,
    ManifestForbidden,
    ManifestInvalid,
    ManifestKindMissing,
    ManifestOwnedByOthers,
    ManifestDrifted,
    ManifestApplyFailed,
    ResourceNotAvailable,
    DiffReportFailed,
    StaleBindingStatus,
    MemberOnOldSnapshot,
    RolloutHeldByShortfall,
    RolloutHeldByMember,
    Unknown,
}

impl CauseName for Reason {}

impl Stage {
    pub fn of(condition: &Condition) -> Option<Self> {
        condition.r#type.trim_start_matches("Cluster").trim_start_matches("ResourcePlacement").parse().ok()
    }

    pub fn cause(self, reason: Reason, message: impl AsRef<str>) -> Cause {
        Cause { stage: Some(self.to_string()), ..Cause::new(reason, message) }
    }
}

impl Placement {
    pub fn is_external(&self) -> bool {
        self.spec.strategy.r#type == StrategyType::External
    }

    fn is_fresh(&self, condition: &Condition) -> bool {
        condition.observed_generation.is_none_or(|observed| observed >= self.metadata.generation)
    }

    pub fn condition(&self, stage: Stage) -> Option<&Condition> {
        self.status.conditions.0.iter().find(|it| Stage::of(it) == Some(stage) && self.is_fresh(it))
    }

    /// Whether the status describes the current spec.
    pub fn is_observed(&self) -> bool {
        self.condition(Stage::Scheduled).is_some_and(|scheduled| scheduled.status != Truth::Unknown)
    }

    pub fn is_short(&self) -> bool {
        self.condition(Stage::Scheduled).is_some_and(|scheduled| scheduled.status == Truth::False)
    }

    /// A failure that the placement reports, for when no member's status accounts for it.
    pub fn own_failure(&self) -> Option<Cause> {
        let is_awaited = |it: &Condition| Stage::of(it) == Some(Stage::RolloutStarted) && self.is_external();
        let mut conditions = self.status.conditions.0.iter();
        let failed = conditions.find(|it| it.status == Truth::False && self.is_fresh(it) && !is_awaited(it))?;
        let cause = Cause::new(Reason::Unknown, "the placement reports a failure that none of its members shows")
            .seen(format!("The placement has {failed}"))
            .advise("Check the hub agent's log.");
        Some(Cause { stage: Stage::of(failed).map(|stage| stage.to_string()), ..cause })
    }

    /// A placement can be green and place nothing.
    pub fn emptiness(&self) -> Option<Reason> {
        let status = &self.status;
        if self.spec.policy.placement_type == PlacementType::All && status.placement_statuses.is_empty() {
            Some(Reason::NotEnoughClusters)
        } else {
            let has_selected = !status.observed_resource_index.is_empty() && !self.is_external();
            (has_selected && status.selected_resources.is_empty()).then_some(Reason::SelectorMatchesNothing)
        }
    }

    pub fn members(&self) -> impl Iterator<Item = &MemberStatus> {
        self.status.placement_statuses.iter().filter(|status| !status.cluster_name.is_empty())
    }

    pub fn member(&self, name: &str) -> Option<&MemberStatus> {
        self.members().find(|status| status.cluster_name == name)
    }

    /// The first stage that a member has not passed. Older releases have fewer stages, so an absent one is no failure.
    pub fn first_open<'a>(&self, member: &'a MemberStatus) -> Option<(Stage, &'a Condition)> {
        let staged = member.conditions.0.iter().filter_map(|condition| Some((Stage::of(condition)?, condition)));
        staged.filter(|(_, it)| it.status != Truth::True || !self.is_fresh(it)).min_by_key(|(stage, _)| *stage)
    }

    /// Whether a member waits for something other than Fleet's own rollout, or for the hub to catch up with the spec.
    pub fn is_excused(&self, member: &MemberStatus) -> bool {
        self.first_open(member)
            .is_some_and(|(stage, it)| !self.is_fresh(it) || (stage == Stage::RolloutStarted && self.is_external()))
    }

    pub fn is_behind(&self, member: &MemberStatus) -> bool {
        let indexes = [&member.observed_resource_index, &self.status.observed_resource_index];
        !self.is_external() && indexes.iter().all(|index| !index.is_empty()) && indexes[0] != indexes[1]
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &MemberStatus> {
        self.members().filter(|it| (self.first_open(it).is_some() && !self.is_excused(it)) || self.is_behind(it))
    }

    pub fn grid(&self, causes: &[Cause]) -> Option<Grid> {
        let reports_diffs = self.members().any(|member| member.conditions.get("DiffReported").is_some());
        let is_used = |stage: &Stage| *stage < Stage::Applied || (*stage == Stage::DiffReported) == reports_diffs;
        let stages: Vec<_> = Stage::VARIANTS.iter().copied().filter(is_used).collect();
        let row = |stop: Option<(Stage, Cell)>| -> Vec<Cell> {
            let cell = |stage: &Stage| match stop {
                Some((open, cell)) if *stage == open => cell,
                Some((open, _)) if *stage > open => Cell::NotReached,
                _ => Cell::Passed,
            };
            stages.iter().map(cell).collect()
        };
        let mut stops: std::collections::BTreeMap<&str, _> = self
            .members()
            .map(|it| (it.cluster_name.as_str(), self.first_open(it).map(|(stage, _)| (stage, Cell::Waiting))))
            .collect();
        let is_held = |cause: &Cause| {
            [Reason::RolloutHeldByMember, Reason::RolloutHeldByShortfall]
                .iter()
                .any(|it| it.to_string() == cause.reason)
        };
        for cause in causes.iter().filter(|cause| !is_held(cause)) {
            let stop = cause.stage.as_ref().and_then(|stage| stage.parse().ok()).map(|stage| (stage, Cell::Failed));
            stops.extend(cause.places.iter().map(|member| (member.as_str(), stop)));
        }
        let rows: Vec<_> = stops.into_iter().map(|(member, stop)| (member.to_owned(), row(stop))).collect();
        (!rows.is_empty()).then(|| Grid { columns: stages.iter().map(Stage::to_string).collect(), rows })
    }
}
