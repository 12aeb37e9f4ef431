use super::*;

fn run(name: &str, created: &str, conditions: &str) -> String {
    format!(
        "ClusterStagedUpdateRun/{name} {{metadata: {{creationTimestamp: {created}}}, spec: {{placementName: app}},
           status: {{conditions: [{conditions}]}}}};"
    )
}

#[test]
#[rustfmt::skip]
fn the_hub_s_own_faults_are_named_and_get_no_repair() {
    let healthy = || hub(&[member("a", "")]);
    let external = || hub(&[member("a", HELD)]).with(&format!("{PLACEMENT} {EXTERNAL}"));
    let failed = run("first", "09:00:00", "{type: Succeeded, status: False}");
    let edited = |clock: &str| format!("{PLACEMENT} {{metadata: {{managedFields: [{{time: {clock}}}]}},
        status: {{conditions: [{{type: ClusterResourcePlacementScheduled, status: True, observedGeneration: 0}}]}}}}");
    let snapshot = |number: u32, policy: &str| format!(
        "{PLACEMENT} {{spec: {{policy: {{placementType: PickN, numberOfClusters: 1}}}}}};
         ClusterSchedulingPolicySnapshot/app {{spec: {{policy: {{placementType: PickN, {policy}}}}}, metadata: {{annotations: {{
           kubernetes-fleet.io/CRP-generation: '1', kubernetes-fleet.io/number-of-clusters: '{number}'}}}}}}");
    for (world, expected) in [
        (healthy().with(&format!("{PLACEMENT} {{status: null}}")), "in time HubNotReconciling"),
        (healthy().with(&edited("09:00:00")), "in time HubNotReconciling"),
        (healthy().with(&edited("09:59:50")), "Undecided"),
        (healthy().with(&snapshot(1, "")), "Healthy"),
        (healthy().with(&snapshot(2, "")), "in time HubNotReconciling"),
        (healthy().with(&snapshot(1, "tolerations: [{key: a}]")), "in time HubNotReconciling"),
        (deadlocked().with(&format!("{PLACEMENT} {{metadata: {{deletionTimestamp: 09:00:00}}}}")), "in time DeletionStuck"),
        (healthy().with("Work/a {metadata: {deletionTimestamp: 09:00:00}}"), "in time DeletionStuck"),
        (external().with(&failed), "UpdateRunFailed"),
        (external().with(&run("only", "09:00:00", "{type: Progressing, status: False, reason: UpdateRunStuck}")), "UpdateRunFailed"),
        (external().with(&run("only", "09:00:00", "{type: Progressing, status: False, reason: UpdateRunWaiting}")), "Healthy"),
        (external().with(&(failed.clone() + &run("second", "09:30:00", ""))), "Healthy"),
    ] {
        assert_eq!(world.diagnosis(), expected);
        for action in Problem::PlacementStuck.actions() {
            assert_eq!(world.clone().repair(*action, "").plan(), "does not fit", "{expected}");
        }
    }
}

#[test]
fn a_work_tells_what_the_placement_does_not_repeat() {
    let report = "Work/a {status: {manifestConditions: [{identifier: {kind: ConfigMap, name: prices},
        conditions: [{type: Applied, status: False, message: exceeded quota}]}]}}";
    let world = hub(&[member("a", NOT_APPLIED)]).with(report);
    assert_eq!(world.diagnosis(), "ManifestOverQuota");
    assert!(world.words().contains("ConfigMap prices"));
}

#[test]
fn a_member_that_pick_all_left_out_is_a_note_and_no_finding() {
    let world = hub(&[member("a", "")]).with(
        "MemberCluster/b {}; ClusterSchedulingPolicySnapshot/app {status: {targetClusters: [{clusterName: b, reason: tainted}]}}",
    );
    assert_eq!(
        (world.diagnosis().as_str(), world.case().details().notes),
        ("Healthy", vec!["b is left out: tainted".to_owned()])
    );
}
