use super::*;
use crate::{
    api::Action::{ResyncBinding, RetryWork, WidenRollout},
    engine::{Certainty, Verdict},
    testing::{Harness, time},
    text::digest,
};

const BINDING: &str = "ClusterResourceBinding/a";
const FORCED: &str = "{spec: {applyStrategy: {serverSideApplyConfig: {force: true}}}, metadata: {generation: 0}}";

fn over_quota() -> World {
    hub(&[refusing("a", "ManifestApplyFailed", "exceeded quota"), member("b", "")])
}

fn members(members: &[Value]) -> String {
    format!("{PLACEMENT} {};", json!({"status": {"placementStatuses": members}}))
}

fn max_unavailable(value: &str) -> String {
    format!("{PLACEMENT} {{spec: {{strategy: {{rollingUpdate: {{maxUnavailable: {value}}}}}}}}};")
}

fn pace(repair: &Harness) -> &Value {
    &repair.world.get(PLACEMENT)["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"]
}

fn assert_does_not_fit(mut repair: Harness, situation: &str) {
    assert_eq!([repair.plan(), repair.step()], ["does not fit", "superseded"], "{situation}");
    let run = repair.run();
    assert!(["no record", "NoAction"].contains(&run.as_str()), "{situation}: {run}");
}

#[test]
#[rustfmt::skip]
fn a_work_is_not_retried_where_that_cannot_help_or_could_harm() {
    assert_eq!(over_quota().repair(RetryWork, "").plan(), "fits");
    for (situation, world) in [
        ("healthy", hub(&[member("a", "")])),
        ("the Work is done", stale()),
        ("a workload is starting", hub(&[member("a", "type: Available")]).at("09:00:29")),
        ("drift", hub(&[refusing("a", "FoundDrifts", "")])),
        ("another owner", hub(&[refusing("a", "NotTakenOver", "")])),
        ("a dead member", over_quota().with(&format!("MemberCluster/a {DEAD}"))),
        ("an unknown member", over_quota().with("MemberCluster/a null")),
        ("a healthy binding would jump the budget", over_quota().with(&reports(BINDING, 1, ""))),
        ("the member is being left", over_quota().with(&format!("{BINDING} {{spec: {{state: Unscheduled}}}}"))),
        ("a new generation is on its way", over_quota().with("Work/a {metadata: {generation: 2}}")),
        ("force has one spelling", over_quota().with(&format!("Work/a {FORCED}"))),
        ("the Work is being deleted", over_quota().with("Work/a {metadata: {deletionTimestamp: 09:00:00}}")),
        ("a namespaced placement's Work", over_quota().with("Work/a {metadata: {labels: {kubernetes-fleet.io/parent-placement-namespace: ns}}}")),
    ] {
        assert_does_not_fit(world.repair(RetryWork, ""), situation);
    }
}

#[test]
fn a_work_is_retried_once_and_the_member_s_answer_decides() {
    let mut retried = over_quota().repair(RetryWork, "");
    assert_eq!(retried.run(), "patch Work, verifying");
    assert_eq!(retried.world.get("Work/a")["metadata"]["generation"], 2);
    let green = members(&[member("a", ""), member("b", "")]) + &reports(BINDING, 1, "");
    for (edits, expected) in [
        (String::new(), "verifying"),
        (reports("Work/a", 2, NOT_APPLIED), "patch Work, undone StillFailing"),
        (reports("Work/a", 2, ""), "verifying"),
        (green.clone(), "verifying"),
        (green + &reports("Work/a", 2, ""), "patch Work, done"),
    ] {
        assert_eq!(retried.clone().after(&edits), expected, "{edits}");
    }
}

#[test]
fn a_resource_that_is_still_unavailable_fails_the_retry_unless_it_was_only_now_applied() {
    for (world, expected) in
        [(hub(&[member("a", "type: Available")]), "patch Work, undone StillFailing"), (over_quota(), "verifying")]
    {
        let mut repair = world.repair(RetryWork, "");
        assert_eq!(repair.run(), "patch Work, verifying");
        assert_eq!(repair.after(&reports("Work/a", 2, "type: Available")), expected);
    }
}

#[test]
fn a_hub_that_is_catching_up_is_only_waiting() {
    let certainty =
        |clock| if let Verdict::Stuck(it) = stale().at(clock).verdict() { Some(it.certainty) } else { None };
    let since = time("09:00:00");
    assert_eq!(
        ["09:00:29", "09:00:30"].map(certainty),
        [Certainty::Waiting(since), Certainty::UnlessProgressing(since)].map(Some)
    );
}

#[test]
fn a_nudge_is_taken_back_unless_the_hub_has_done_so() {
    let spelt = |config| format!("Work/a {{spec: {{applyStrategy: {{serverSideApplyConfig: {config}}}}}}};");
    let config = |world: &World| world.get("Work/a")["spec"]["applyStrategy"]["serverSideApplyConfig"].clone();
    for (before, by_hub) in [("null", false), ("null", true), ("{force: false}", false), ("{force: false}", true)] {
        let world = over_quota().with(&spelt(before)).with("Work/a {metadata: {generation: 1}}");
        let mut repair = world.clone().repair(RetryWork, "");
        assert_eq!(repair.run(), "patch Work, verifying");
        assert_ne!(config(&repair.world), config(&world));
        repair.world.edit(&if by_hub { spelt(before) } else { String::new() });
        assert_eq!(repair.undo(), "patch Work");
        assert_eq!(config(&repair.world), config(&world), "{before} {by_hub}");
    }
}

#[test]
#[rustfmt::skip]
fn a_binding_is_resynced_only_when_the_hub_has_missed_something() {
    let unlabelled = || override_failed("label key region not found on cluster a");
    let behind = format!("{BINDING} {{spec: {{resourceSnapshotName: app-0}}}}");
    for (situation, world, fits) in [
        ("stale", stale(), true),
        ("on an old snapshot", hub(&[member("a", "")]).with(&behind), true),
        ("the override's label has come", unlabelled().with("MemberCluster/a {metadata: {labels: {region: eu}}}"), true),
        ("the label is still missing", unlabelled(), false),
        ("healthy", hub(&[member("a", "")]), false),
        ("the Work has only just finished", stale().at("09:00:29"), false),
        ("the update has only just come", hub(&[member("a", "")]).with(&behind).with("ClusterResourceSnapshot/app-1 {metadata: {creationTimestamp: 09:59:50}}"), false),
        ("the member itself fails", over_quota(), false),
        ("held by the strategy", deadlocked(), false),
        ("under a staged run", stale().with(&format!("{PLACEMENT} {EXTERNAL}")), false),
        ("a dead member", stale().with(&format!("MemberCluster/a {DEAD}")), false),
        ("not bound", stale().with(&format!("{BINDING} {{spec: {{state: Scheduled}}}}")), false),
        ("force has one spelling", stale().with(&format!("{BINDING} {FORCED}")), false),
    ] {
        let mut repair = world.repair(ResyncBinding, "");
        if fits {
            assert_eq!([repair.plan(), repair.run()], ["fits", "patch ClusterResourceBinding, verifying"], "{situation}");
        } else {
            assert_does_not_fit(repair, situation);
        }
    }
}

#[test]
fn a_resync_succeeds_once_the_new_generation_passes() {
    let mut repair = stale().repair(ResyncBinding, "");
    repair.run();
    assert_eq!(repair.after(&(members(&[member("a", ""), member("b", "")]) + &reports(BINDING, 1, ""))), "verifying");
    assert_eq!(repair.after(&reports(BINDING, 2, "")), "patch ClusterResourceBinding, done");
}

#[test]
#[rustfmt::skip]
fn a_rollout_is_widened_for_nothing_but_a_shortfall() {
    let beside_held = |first| hub(&[first, member("b", HELD)]).with(&short(3));
    for (situation, world) in [
        ("a failing version is held back", beside_held(refusing("a", "ManifestApplyFailed", ""))),
        ("a new version is not available yet", beside_held(member("a", "type: Available"))),
        ("a held member is unhealthy", deadlocked().with(&reports(BINDING, 1, "type: Available"))),
        ("a dead member", deadlocked().with(&format!("MemberCluster/a {DEAD}"))),
        ("a binding is not known", deadlocked().with(&format!("{BINDING} null"))),
        ("a binding is being deleted", deadlocked().with(&format!("{BINDING} {{metadata: {{deletionTimestamp: 09:00:00}}}}"))),
        ("no shortfall", hub(&[member("a", HELD), member("b", HELD)])),
        ("no update", hub(&[member("a", ""), member("b", "")]).with(&short(3))),
        ("there is room already", deadlocked().with(&max_unavailable("2"))),
        ("there is room already, in percent", deadlocked().with(&max_unavailable("34%"))),
        ("under a staged run", deadlocked().with(&format!("{PLACEMENT} {EXTERNAL}"))),
    ] {
        assert_does_not_fit(world.repair(WidenRollout, ""), situation);
    }
}

#[test]
fn widening_frees_one_place_wakes_the_hub_and_is_put_back() {
    for (edits, widened, restored) in
        [(short(3), 2, Value::Null), (short(5) + &max_unavailable("10%"), 4, json!("10%"))]
    {
        let mut repair = deadlocked().with(&edits).repair(WidenRollout, "");
        assert_eq!(repair.run(), "patch ClusterResourcePlacement, patch ClusterResourceBinding, acting");
        assert_eq!(pace(&repair), widened);
        assert_eq!(repair.undo(), "patch ClusterResourcePlacement, patch ClusterResourceBinding");
        assert_eq!(*pace(&repair), restored);
    }
}

#[test]
#[rustfmt::skip]
fn a_widened_rollout_is_followed_to_its_end() {
    let mut widened = deadlocked().repair(WidenRollout, "");
    widened.run();
    let green = members(&[member("a", ""), member("b", "")]);
    let updated = "ClusterResourceBinding/* {spec: {resourceSnapshotName: app-1}};".to_owned()
        + &reports(BINDING, 3, "") + &reports("ClusterResourceBinding/b", 2, "");
    let refused = members(&[refusing("a", "ManifestApplyFailed", "is invalid"), member("b", HELD)]);
    let newer = format!("ClusterResourceSnapshot/app-1 null; ClusterResourceSnapshot/app-2 {{metadata: {{labels: {{{OWN},
        kubernetes-fleet.io/is-latest-snapshot: 'true'}}}}}}");
    for (edits, expected, afterwards) in [
        (green.clone(), "acting", Value::Null),
        (green + &updated, "done", Value::Null),
        (refused + &reports("Work/a", 1, NOT_APPLIED), "failed MemberFailed ManifestInvalid RolloutHeldByMember", Value::Null),
        (newer, "superseded, NoAction", Value::Null),
        (max_unavailable("1"), "undone Reverted", json!(1)),
    ] {
        let mut repair = widened.clone();
        let undo = "patch ClusterResourcePlacement, patch ClusterResourceBinding";
        if expected == "acting" {
            assert_eq!([repair.after(&edits), repair.undo()], [expected, undo], "{edits}");
        } else {
            assert_eq!(repair.after(&edits), format!("{undo}, {expected}"), "{edits}");
        }
        assert_eq!(*pace(&repair), afterwards, "{edits}");
    }
}

#[test]
fn a_failure_outlasts_a_member_that_was_cured_and_is_lifted_by_a_new_label_or_new_resources() {
    let full = |name| refusing(name, "ManifestApplyFailed", "exceeded quota");
    let mut repair = hub(&[full("a"), full("b")]).repair(RetryWork, "");
    assert_eq!(repair.run(), "patch Work, patch Work, verifying");
    let answers = reports("Work/a", 2, "") + &reports(BINDING, 1, "") + &reports("Work/b", 2, NOT_APPLIED);
    let run = repair.after(&(answers + &members(&[member("a", ""), full("b")])));
    assert_eq!(run, "patch Work, patch Work, undone StillFailing");
    repair.world.edit(&reports("Work/b", 3, NOT_APPLIED));
    repair.assert_failure_stands();
    for edits in [
        "MemberCluster/b {metadata: {labels: {region: eu}}}".to_owned(),
        format!("{PLACEMENT} {{status: {{observedResourceIndex: '2'}}}}"),
    ] {
        assert_eq!(repair.clone().after(&edits), "patch Work, verifying", "{edits}");
    }
}

/// The first release hashed the `Debug` output of a list, and stored approvals and failures rest on that.
#[test]
#[rustfmt::skip]
fn the_subject_is_spelt_as_the_first_release_spelt_it() {
    let labelled = "MemberCluster/a {metadata: {labels: {tier: '1', example.com/region: eu-west_1}}}; MemberCluster/b null";
    for (world, spelling, pinned) in [
        (hub(&[member("a", "")]), "[]", "a1a74fae0b2e"),
        (stale(), r#"[("a", Some({}))]"#, "0161d176d136"),
        (hub(&[member("b", HELD), member("a", HELD)]).with(labelled),
            r#"[("a", Some({"example.com/region": "eu-west_1", "tier": "1"})), ("b", None)]"#, "72bb631fee5e"),
    ] {
        assert_eq!([world.case().subject(), digest(&["1", spelling])], [pinned; 2], "{spelling}");
    }
}
