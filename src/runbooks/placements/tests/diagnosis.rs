use std::time::{Duration, Instant};

use super::*;
use crate::{
    cluster::{Resource, documents, dump::Dump},
    engine::{Cell, Certainty, Verdict},
    runbooks::placements::{
        Facts,
        objects::{Member, MemberStatus, Placement},
    },
    testing::time,
};

/// Each cause as `Reason at Stage on members`.
fn outline(world: &World) -> String {
    let causes = world.causes().into_iter();
    let lines =
        causes.map(|it| format!("{} at {} on {}", it.reason, it.stage.unwrap_or_default(), it.places.join(" ")));
    lines.collect::<Vec<_>>().join(", ")
}

fn turned_down(why: &str) -> World {
    let decisions = json!([{"clusterName": "a", "selected": true}, {"clusterName": "b", "reason": why}]);
    let mut world = hub(&[member("a", "")]).with(&short(2));
    world.set("ClusterSchedulingPolicySnapshot/app", json!({"status": {"targetClusters": decisions}}));
    world
}

fn unavailable(name: &str) -> Value {
    let mut member = member(name, "type: Available, reason: NotAllWorkAreAvailable");
    member["failedPlacements"] = yaml("[{kind: Deployment, namespace: app, name: web, condition: {type: Available}}]");
    member
}

#[test]
#[rustfmt::skip]
fn each_jam_is_named_with_its_stage_its_member_and_its_evidence() {
    let mut drifted = refusing("b", "FoundDrifts", "");
    drifted["driftedPlacements"] = yaml(
        "[{kind: ConfigMap, namespace: app, name: c, observedDrifts: [{path: /data/mode, valueInMember: hunter2}]}]",
    );
    let unsynced = member("a", "type: WorkSynchronized, reason: SyncWorkFailed, message: the namespace is terminating");
    let healthy = || hub(&[member("a", "")]);
    let invalid = "conditions: [{type: ClusterResourcePlacementScheduled, status: False, reason: InvalidResourceSelectors}]";
    for (world, expected, evidence) in [
        (turned_down("matches none of the required cluster affinity terms"), "ClusterAffinityMismatch at Scheduled on b", "affinity terms"),
        (turned_down("taint gpu cannot be tolerated"), "ClusterTainted at Scheduled on b", "taint gpu"),
        (turned_down("Specified cluster is not found"), "ClusterNotFound at Scheduled on b", "2 clusters are wanted, and 1"),
        (turned_down("no recent heartbeat signals"), "MemberHeartbeatStopped at Scheduled on b", "no recent heartbeat"),
        (turned_down("it has left"), "ClusterNotPicked at Scheduled on b", "it has left"),
        (deadlocked(), "NotEnoughClusters at Scheduled on , RolloutHeldByShortfall at RolloutStarted on a b", "blocked by the rollout"),
        (hub(&[]), "NotEnoughClusters at Scheduled on ", "no cluster could be picked"),
        (healthy().with(&format!("{PLACEMENT} {{status: {{{invalid}}}}}")), "InvalidSelector at Scheduled on ", "InvalidResourceSelectors"),
        (healthy().with(&format!("{PLACEMENT} {{status: {{selectedResources: null}}}}")), "SelectorMatchesNothing at Scheduled on ", "selectedResources"),
        (override_failed("no such path"), "OverrideFailed at Overridden on a", "no such path"),
        (hub(&[unsynced]), "WorkSyncFailed at WorkSynchronized on a", "is terminating"),
        (hub(&[member("a", ""), drifted]), "ManifestDrifted at Applied on b", "ConfigMap app/c differs at /data/mode"),
        (stale(), "StaleBindingStatus at Applied on a", "ApplyInProgress"),
        (hub(&[unavailable("a")]), "ResourceNotAvailable at Available on a", "unsnag diagnose -n app Deployment/web"),
        (healthy().with(&format!("MemberCluster/a {DEAD}")), "MemberHeartbeatStopped at Available on a", "09:54:00"),
        (healthy().with("ClusterResourceBinding/a {spec: {resourceSnapshotName: app-0}}"), "MemberOnOldSnapshot at RolloutStarted on a", "is on app-0"),
        (hub(&[member("a", IN_PROGRESS)]), "Unknown at Applied on a", "Work fleet-member-a/a has Applied=False"),
    ] {
        assert_eq!(outline(&world), expected);
        let words = world.words();
        assert!(words.contains(evidence) && !words.contains("hunter2"), "{expected}:\n{words}");
    }
}

#[test]
#[rustfmt::skip]
fn a_manifest_s_failure_is_read_from_its_reason_and_its_message() {
    let failed = "ManifestApplyFailed";
    for (reason, message, expected) in [
        (failed, r#"configmaps "c" is forbidden: exceeded quota: q"#, "ManifestOverQuota"),
        (failed, r#"configmaps "c" is forbidden: User "agent" cannot create"#, "ManifestForbidden"),
        (failed, r#"admission webhook "w" denied the request: the label is invalid"#, "ManifestForbidden"),
        (failed, r#"Job.batch "j" is invalid: spec.selector: field is immutable"#, "ManifestInvalid"),
        (failed, "Apply failed with 1 conflict", "ManifestOwnedByOthers"),
        (failed, "etcdserver: request timed out", "ManifestApplyFailed"),
        ("DecodingErred", r#"no matches for kind "Widget""#, "ManifestKindMissing"),
        ("DecodingErred", "unexpected end of input", "ManifestInvalid"),
        ("FoundGenerateName", "", "ManifestInvalid"),
        ("NotTakenOver", "", "ManifestOwnedByOthers"),
        ("FailedToTakeOver", "", "ManifestOwnedByOthers"),
        ("ManifestsAlreadyOwnedByOthers", "", "ManifestOwnedByOthers"),
        ("FoundDriftsInDegradedMode", "", "ManifestDrifted"),
    ] {
        assert_eq!(alone(&[refusing("a", reason, message)]).diagnosis(), expected, "{reason}: {message}");
    }
}

#[test]
fn the_root_cause_comes_first_and_members_that_share_one_are_grouped() {
    let refused = |name| refusing(name, "ManifestApplyFailed", "is forbidden");
    let world = hub(&[member("a", HELD), refused("b"), member("c", ""), refused("d")]);
    assert_eq!(outline(&world), "ManifestForbidden at Applied on b d, RolloutHeldByMember at RolloutStarted on a");

    let Verdict::Stuck(diagnosis) = world.verdict() else { panic!("it is stuck") };
    let stop = |(_, cells): (_, Vec<Cell>)| cells.into_iter().enumerate().find(|(_, cell)| *cell != Cell::Passed);
    let stops: Vec<_> = diagnosis.grid.unwrap().rows.into_iter().map(stop).collect();
    assert_eq!(stops, [Some((1, Cell::Waiting)), Some((4, Cell::Failed)), None, Some((4, Cell::Failed))]);

    let dead = hub(&[refused("a")]).with(&format!("MemberCluster/a {DEAD}"));
    assert_eq!(outline(&dead), "MemberHeartbeatStopped at Applied on a", "its last report may be out of date");
}

#[test]
#[rustfmt::skip]
fn waiting_is_no_fault() {
    let external = format!("{PLACEMENT} {EXTERNAL}");
    let mut reporting = member("a", "type: WorkSynchronized, status: True");
    reporting["conditions"].as_array_mut().unwrap().push(yaml("{type: DiffReported, status: True}"));
    reporting["diffedPlacements"] = yaml("[{kind: ConfigMap, name: c, observedDiffs: [{path: /data}]}]");
    let scheduled = |fields| format!("{PLACEMENT} {{status: {{conditions: [{{type: ClusterResourcePlacementScheduled, {fields}}}]}}}}");
    for (situation, world, expected) in [
        ("healthy", hub(&[member("a", ""), member("b", "")]), "Healthy"),
        ("no staged run yet", alone(&[member("a", "type: RolloutStarted, status: Unknown")]).with(&external), "Healthy"),
        ("a later stage of a run", hub(&[member("a", ""), member("b", HELD)]).with(&external), "Healthy"),
        ("differences are only reported", hub(&[reporting]), "Healthy"),
        ("a spec that is not seen yet", deadlocked().with(&scheduled("status: False, observedGeneration: 1")), "Undecided"),
        ("scheduling", alone(&[]).with(&scheduled("status: Unknown")), "Undecided"),
        ("a failure of an earlier spec", hub(&[member("a", "type: Overridden, observedGeneration: 0")]), "Undecided"),
        ("being deleted", deadlocked().with(&format!("{PLACEMENT} {{metadata: {{deletionTimestamp: 09:59:50}}}}")), "Undecided"),
        ("rolling", hub(&[unavailable("a"), member("b", HELD)]), "in time ResourceNotAvailable RolloutHeldByMember"),
        ("applying", hub(&[member("a", IN_PROGRESS)]), "in time Unknown"),
    ] {
        assert_eq!(world.diagnosis(), expected, "{situation}");
    }
}

#[test]
fn progress_on_any_member_restarts_the_wait() {
    let world = hub(&[member("a", IN_PROGRESS), member("b", "type: Available, lastTransitionTime: 09:58:00")]);
    assert!(matches!(world.verdict(), Verdict::Stuck(it) if it.certainty == Certainty::Waiting(time("09:58:00"))));
}

#[test]
fn older_condition_names_are_read() {
    let old = |last: &str| {
        let conditions = format!("[{{type: ResourceScheduled, status: True}}, {{{last}, status: False}}]");
        let failed =
            "[{kind: Job, condition: {type: Applied, reason: AppliedManifestFailedReason, message: is invalid}}]";
        alone(&[yaml(&format!("{{clusterName: a, conditions: {conditions}, failedResourcePlacements: {failed}}}"))])
    };
    assert_eq!(outline(&old("type: ResourceApplied")), "ManifestInvalid at Applied on a");
    assert_eq!(outline(&old("type: WorkCreated, reason: WorkCreateFailed")), "WorkSyncFailed at WorkSynchronized on a");
}

#[test]
#[rustfmt::skip]
fn a_placement_alone_in_the_files_says_what_it_can() {
    let unnamed = yaml(r#"{conditions: [{type: Scheduled, status: False, message: 'Specified cluster "b" is not found'}]}"#);
    let mut behind = member("a", "");
    behind["observedResourceIndex"] = "0".into();
    let failing = |condition| alone(&[member("a", "")]).with(&format!(
        "{PLACEMENT} {{status: {{conditions: [{{type: ClusterResourcePlacementScheduled, status: True}},
           {{type: ClusterResourcePlacement{condition}, status: False}}]}}}}"
    ));
    for (world, expected) in [
        (alone(&[member("a", "")]), ""),
        (alone(&[member("a", ""), unnamed]).with(&short(2)), "ClusterNotFound at Scheduled on b"),
        (alone(&[member("a", HELD)]).with(&short(2)), "NotEnoughClusters at Scheduled on , RolloutHeldByShortfall at RolloutStarted on a"),
        (alone(&[refusing("a", "NotTakenOver", "")]), "ManifestOwnedByOthers at Applied on a"),
        (alone(&[behind]), "MemberOnOldSnapshot at RolloutStarted on a"),
        (failing("Applied"), "Unknown at Applied on "),
        (failing("StatusSynced"), "Unknown at  on "),
    ] {
        assert_eq!(outline(&world.in_files()), expected);
    }
}

#[test]
fn heartbeats_tell_how_long_a_hub_in_files_has_stood_still() {
    let mut dump = Dump::of_kinds(vec![Placement::KIND.clone(), Member::KIND.clone()]);
    let text = [PLACEMENT, "MemberCluster/a"].map(|key| stale().get(key).to_string()).concat();
    let mut unread = Vec::new();
    documents::parse("f", text.as_bytes(), None, &mut unread, &mut |origin, document| dump.add(origin, document))
        .unwrap();
    assert_eq!(unread, []);
    assert_eq!(dump.time(), Some(time("09:59:30")));
}

#[test]
fn a_thousand_members_with_a_hundred_failed_manifests_each_are_one_cause() {
    let world = alone(&[refusing("a", "ManifestApplyFailed", "is forbidden")]);
    let mut placement = world.get(PLACEMENT).to_string().replace(r#""current""#, "1").parse::<Value>().unwrap();
    let failed = &mut placement["status"]["placementStatuses"][0]["failedPlacements"];
    *failed = vec![failed[0].clone(); 100].into();
    let mut placement: Placement = serde_json::from_value(placement).unwrap();
    let first = placement.status.placement_statuses.remove(0);
    let named = |index| MemberStatus { cluster_name: format!("member-{index}"), ..first.clone() };
    placement.status.placement_statuses = (0..1000).map(named).collect();

    let started = Instant::now();
    let Verdict::Stuck(diagnosis) = Facts { placement, ..Facts::default() }.verdict(world.now) else { panic!() };
    // Far more than it takes on a busy machine, and far less than it would if it were quadratic.
    assert!(started.elapsed() < Duration::from_secs(30));
    let [cause] = diagnosis.causes.as_slice() else { panic!("{:?}", diagnosis.causes) };
    assert_eq!((cause.places.len(), cause.evidence.len()), (1000, 6));
    assert!(cause.evidence.iter().any(|line| line.contains("97 more manifests")));
    assert!(cause.evidence[5].ends_with("left out"));
}
