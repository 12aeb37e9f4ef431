//! Follows each member's first open stage to its cause, and puts root causes before their consequences.

use jiff::{SignedDuration, Timestamp};

use super::{
    facts::Facts,
    manifests,
    objects::{Manifest, Member, MemberStatus, PlacementType, Work},
    stages::{Reason, Stage},
};
use crate::{
    api::{Blame, Cause, Command, ObjectRef},
    cluster::{Condition, Resource, Truth},
    engine::{Certainty, Diagnosis, Verdict},
    text::some_of,
};

/// Beside a definite fault, a member that merely waits is worth naming only after this long.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

/// In every update, a member's Works are done a moment before the hub says so.
const CATCHING_UP: SignedDuration = SignedDuration::from_secs(30);

/// Where one member stands.
#[derive(Debug, PartialEq)]
pub enum Standing {
    Healthy,
    /// Its turn in the rollout has not come.
    Held,
    Failing(Vec<Cause>),
    /// The hub has the news, and has not passed it on.
    Stale(Box<Cause>),
    Waiting(Vec<Cause>),
}

impl Facts {
    pub(super) fn verdict(&self, now: Timestamp) -> Verdict {
        let placement = &self.placement;
        if let Some(since) = placement.metadata.deletion_timestamp {
            let is_under_way = now.duration_since(since) < CATCHING_UP;
            return if is_under_way {
                Verdict::Undecided
            } else {
                Verdict::stuck([self.deletion_stuck(now)], Certainty::Waiting(since))
            };
        } else if !placement.is_observed() {
            return self
                .unobserved(now)
                .map_or(Verdict::Undecided, |(cause, certainty)| Verdict::stuck([cause], certainty));
        }
        // An invalid selector leaves the members' old status in place.
        if let Some(cause) = placement.invalid_selector() {
            return Verdict::stuck([cause], Certainty::Definite);
        }
        let (mut definite, mut stale, mut waiting, mut held) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        match placement.emptiness() {
            _ if placement.is_short() => definite.extend(self.shortfall()),
            Some(Reason::SelectorMatchesNothing) => stale.push(placement.selects_nothing()),
            Some(_) => stale.extend(self.shortfall()),
            None => {}
        }
        let mut hub_since = None;
        for (cause, certainty) in self.signs_on_the_hub(now) {
            match certainty {
                Certainty::Waiting(since) => {
                    hub_since = hub_since.max(Some(since));
                    waiting.push(cause);
                }
                _ => definite.push(cause),
            }
        }
        let mut blockers = Vec::new();
        for member in placement.members() {
            match self.standing(member, now) {
                Standing::Healthy => continue,
                Standing::Held => {
                    held.push(member);
                    continue;
                }
                Standing::Failing(causes) => definite.extend(causes),
                Standing::Stale(cause) if self.is_at_rest(member, now) => stale.push(*cause),
                Standing::Stale(cause) => waiting.push(*cause),
                Standing::Waiting(causes) => waiting.extend(causes),
            }
            blockers.push(&member.cluster_name);
        }

        let since = self.last_transition().max(hub_since.filter(|_| blockers.is_empty()).unwrap_or_default());
        let certainty = match (definite.is_empty(), stale.is_empty()) {
            (false, _) => Certainty::Definite,
            (_, false) => Certainty::UnlessProgressing(since),
            _ => Certainty::Waiting(since),
        };
        let is_cause_of_hold = !held.is_empty() || certainty != Certainty::Definite;
        waiting.retain(|_| is_cause_of_hold || now.duration_since(since) >= PATIENCE);
        let mut causes: Vec<_> = definite.into_iter().chain(stale).chain(waiting).collect();
        causes.sort_by_key(|cause| {
            // An update run stops because of what is wrong on a member.
            let is_about = |reason: Reason| cause.reason == reason.to_string();
            (
                is_about(Reason::Unknown),
                is_about(Reason::UpdateRunFailed),
                cause.stage.as_ref().and_then(|it| it.parse::<Stage>().ok()),
            )
        });
        causes.extend(self.held_back(&held, &blockers));
        let is_catching_up = placement.members().any(|it| placement.is_excused(it)) && !placement.is_external();
        if causes.is_empty() && !is_catching_up {
            causes.extend(placement.own_failure());
        }
        let causes = Cause::grouped(causes);
        if causes.is_empty() {
            return if is_catching_up { Verdict::Undecided } else { Verdict::Healthy };
        }
        Verdict::Stuck(Diagnosis { grid: placement.grid(&causes), causes, certainty })
    }

    fn last_transition(&self) -> Timestamp {
        let status = &self.placement.status;
        let conditions = status.placement_statuses.iter().flat_map(|it| &it.conditions.0).chain(&status.conditions.0);
        let created =
            self.latest.iter().map(|it| &it.metadata).chain([&self.placement.metadata]).map(|it| it.creation_timestamp);
        conditions.map(|condition| condition.last_transition_time).chain(created).flatten().max().unwrap_or_default()
    }

    /// Whether the hub has had the time to pass on the latest news about a member.
    pub(super) fn is_at_rest(&self, member: &MemberStatus, now: Timestamp) -> bool {
        let conditions =
            self.works(&member.cluster_name).flat_map(|work| &work.status.conditions.0).chain(&member.conditions.0);
        let times = conditions
            .map(|it| it.last_transition_time)
            .chain(self.latest.iter().map(|it| it.metadata.creation_timestamp));
        times.flatten().all(|time| now.duration_since(time) >= CATCHING_UP)
    }

    pub(super) fn standing(&self, member: &MemberStatus, now: Timestamp) -> Standing {
        let (placement, name) = (&self.placement, &member.cluster_name);
        let open = placement.first_open(member);
        if placement.is_excused(member) {
            return Standing::Healthy;
        }
        // A dead member stays Joined and Healthy, and its last report stays in place.
        if open.is_none_or(|(stage, _)| stage >= Stage::Applied)
            && let Some(last) = self.members.get(name).filter(|it| !it.is_alive(now)).and_then(|it| it.heartbeat())
        {
            return Standing::Failing(vec![self.heartbeat_stopped(name, last, open)]);
        }
        let Some((stage, condition)) = open else {
            return self.old_snapshot(member).map_or(Standing::Healthy, |it| Standing::Waiting(vec![it]));
        };
        let seen = |cause: Cause| cause.at([name]).seen(format!("{name} has {condition}"));
        let of_manifests = manifests::causes(member, &self.failed_manifests(member), stage);
        let is_reported_done = self.works(name).next().is_some() && self.works(name).all(|work| work.is_done());
        match (stage, condition.status) {
            (Stage::Scheduled, Truth::False) => Standing::Healthy,
            (Stage::RolloutStarted, Truth::False) => Standing::Held,
            (Stage::Overridden, Truth::False) => Standing::Failing(vec![override_failed(member, seen)]),
            (Stage::WorkSynchronized, Truth::False) if self.works(name).any(|work| work.metadata.is_deleting()) => {
                Standing::Waiting(vec![seen(self.deletion_stuck(now))])
            }
            (Stage::WorkSynchronized, Truth::False) if condition.reason.contains("Failed") => Standing::Failing(vec![
                seen(stage.cause(Reason::WorkSyncFailed, "the hub cannot write the member's Work"))
                    .advise("This is on the hub alone. Fix the envelope or the namespace that the evidence names; a member that is leaving must join again."),
            ]),
            _ if stage >= Stage::Applied && is_reported_done => Standing::Stale(Box::new(
                seen(stage.cause(Reason::StaleBindingStatus, "the member has finished, and the hub's status has not caught up"))
                    .seen(format!("Its Works are applied and available: {}", some_of(self.works(name).map(|work| work.metadata.path()))))
                    .advise("ResyncBinding wakes the hub for this binding. So does a restart of the hub agent."),
)),
            (Stage::Applied | Stage::DiffReported, Truth::False) if !of_manifests.is_empty() => Standing::Failing(of_manifests),
            (Stage::Available, Truth::False) if !of_manifests.is_empty() => Standing::Waiting(of_manifests),
            (Stage::Available, Truth::False) => {
                Standing::Waiting(vec![seen(stage.cause(Reason::ResourceNotAvailable, "a resource is applied and does not become available"))])
            }
            _ => {
                let cause = seen(stage.cause(Reason::Unknown, "the stage does not finish, and the evidence does not say why"));
                let failures = self.works(name).filter_map(|it| Some(format!("Work {} has {}", it.metadata.path(), it.failure(&["Applied", "Available", "DiffReported"])?)));
                let works = Command::kubectl(&format!("fleet-member-{name}"), "get").words("works.placement.kubernetes-fleet.io -o yaml");
                Standing::Waiting(vec![failures.fold(cause, Cause::seen).advise_running("Check the hub and member agents, and read the Works", works)])
            }
        }
    }

    /// The placement repeats up to 100 of them, and none that fails to report a diff.
    pub(super) fn failed_manifests(&self, member: &MemberStatus) -> Vec<Manifest> {
        match member.failed_placements.as_slice() {
            [] => self.works(&member.cluster_name).flat_map(Work::failed_manifests).collect(),
            repeated => repeated.to_vec(),
        }
    }

    /// A member's own index shows what the hub wants, so the binding is the better witness.
    pub(super) fn old_snapshot(&self, member: &MemberStatus) -> Option<Cause> {
        let name = &member.cluster_name;
        let evidence = match self.binding(name).zip(self.latest.as_ref()) {
            _ if self.placement.is_external() => return None,
            Some((binding, latest)) if binding.spec.resource_snapshot_name != latest.name() => {
                format!(
                    "Binding {} is on {}, and the latest snapshot is {}",
                    binding.name(),
                    binding.spec.resource_snapshot_name,
                    latest.name()
                )
            }
            None if self.placement.is_behind(member) => {
                format!(
                    "{name} is at index {}, and the placement at {}",
                    member.observed_resource_index, self.placement.status.observed_resource_index
                )
            }
            _ => return None,
        };
        let cause = Stage::RolloutStarted
            .cause(Reason::MemberOnOldSnapshot, "the member looks healthy, and runs an old snapshot");
        Some(cause.at([name]).seen(evidence).advise("ResyncBinding makes the hub look at the binding again."))
    }

    fn heartbeat_stopped(&self, member: &str, last: Timestamp, open: Option<(Stage, &Condition)>) -> Cause {
        let stage = open.map_or(Stage::Available, |(stage, _)| stage);
        let cause = stage
            .cause(Reason::MemberHeartbeatStopped, "the member's agent has stopped sending heartbeats")
            .at([member])
            .seen(format!("MemberCluster {member} was last heard at {last}"))
            .advise("Bring the member agent back, and check its route and credentials to the hub.");
        if self.placement.spec.policy.placement_type != PlacementType::Some
            || self.placement.is_external()
            || self.placement.is_namespaced()
        {
            return cause;
        }
        let taint =
            r#"[{"op":"add","path":"/spec/taints","value":[{"key":"unsnag.dev/avoid","effect":"NoSchedule"}]}]"#;
        let taint = Member::KIND.kubectl("patch", "", member).words("--type=json -p").value(taint);
        let eviction = serde_json::json!({
            "apiVersion": "placement.kubernetes-fleet.io/v1beta1",
            "kind": "ClusterResourcePlacementEviction",
            "metadata": {"generateName": "move-"},
            "spec": {"placementName": self.placement.name(), "clusterName": member},
        });
        cause
            .advise(format!("Moving off {member} cannot be undone: on its return it deletes all that this placement put there or adopted, namespaces with their volumes included."))
            .advise_running("If there is a spare cluster, first taint it for all placements (this replaces its taints)", taint)
            .advise_running("Then evict, and untaint once the new member is available", Command::kubectl("", "create").words("-f -").reading(&eviction.to_string()))
    }

    fn held_back(&self, held: &[&MemberStatus], blockers: &[&String]) -> Option<Cause> {
        let first = held.first()?;
        let cause = if !blockers.is_empty() {
            Stage::RolloutStarted
                .cause(
                    Reason::RolloutHeldByMember,
                    format!("held back until {} is healthy, as the rollout strategy intends", some_of(blockers)),
                )
                .advise("Fix that member. Widening the rollout would spread the failure.")
        } else if self.placement.is_short() {
            Stage::RolloutStarted
                .cause(
                    Reason::RolloutHeldByShortfall,
                    "the missing clusters use up maxUnavailable, so no member may be updated",
                )
                .advise("Fix the shortfall. WidenRollout gets this one update through; the next jams again.")
        } else {
            Stage::RolloutStarted
                .cause(Reason::Unknown, "the rollout does not move on, although no member fails")
                .advise("Check maxUnavailable, and the hub agent's log.")
        };
        let evidence =
            self.placement.first_open(first).map(|(_, condition)| format!("{} has {condition}", first.cluster_name));
        Some(evidence.into_iter().fold(cause, Cause::seen).at(held.iter().map(|member| &member.cluster_name)))
    }
}

fn override_failed(member: &MemberStatus, seen: impl Fn(Cause) -> Cause) -> Cause {
    let namespaced = member.applicable_resource_overrides.iter().map(|it| format!("{}/{}", it.namespace, it.name));
    let overrides = some_of(member.applicable_cluster_resource_overrides.iter().cloned().chain(namespaced));
    let cause = seen(Stage::Overridden.cause(Reason::OverrideFailed, "an override cannot be applied"))
        .advise("Correct the override's patch, or add the label that it reads. Fleet does not notice a label by itself: ResyncBinding wakes it.");
    // A snapshot has the name of its override, and a number.
    let of_snapshot =
        |kind, namespace, name: &str| ObjectRef::new(kind, namespace, name.rsplit_once('-').map_or(name, |it| it.0));
    let cause = match (&member.applicable_cluster_resource_overrides[..], &member.applicable_resource_overrides[..]) {
        ([only], []) => cause.blaming(Blame::Setting(of_snapshot("ClusterResourceOverride", "", only))),
        ([], [only]) => cause.blaming(Blame::Setting(of_snapshot("ResourceOverride", &only.namespace, &only.name))),
        _ => cause,
    };
    if overrides.is_empty() { cause } else { cause.seen(format!("The override snapshots that apply are {overrides}")) }
}
