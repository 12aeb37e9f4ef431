use super::*;
use crate::cluster::ApiError;

const REFUSED: &str = "kapp: Error: create service/a (v1) namespace: ns: API server says: Service \"a\" is invalid";
const WITH_A_SERVICE: &str = "kapp: Error: Timed out waiting after 30s for resources: \
    [daemonset/agent (apps/v1) namespace: ns, service/envoy (v1) namespace: ns]";

fn retrying(error: &str, phases: Value) -> String {
    let mut status = phases;
    status["usefulErrorMessage"] = error.into();
    status["consecutiveReconcileFailures"] = 2.into();
    status["conditions"] = json!([{"type": "Reconciling", "status": "True"}]);
    shows(&["Antrea-Reconciling"], "") + &format!("App/c-antrea {};", json!({"status": status}))
}

#[test]
#[rustfmt::skip]
fn workloads_have_recovered_only_if_they_are_what_was_waited_for() {
    for (error, expected) in [
        (TIMED_OUT, "WorkloadsRecovered"),
        (WITH_A_SERVICE, "ResourceNotReady"),
        ("kapp: Error: Timed out waiting after 30s for resources: [apiservice/v1.a (apiregistration.k8s.io/v1) cluster]", "ResourceNotReady"),
        ("kapp: Error: Timed out waiting after 30s", "Unknown"),
        ("kapp: Error: something new", "Unknown"),
        ("", "Unknown"),
        ("Package antrea.example.com not found", "PackageNotFound"),
        ("Writing paths: configmaps \"values\" not found", "MissingReference"),
    ] {
        let world = world(&(recovered() + &fails(error)));
        assert_eq!(world.diagnosis(), expected, "{error}");
        assert_eq!(world.repair(RetryAddon, "").plan() == "fits", expected == "WorkloadsRecovered", "{error}");
    }
}

#[test]
#[rustfmt::skip]
fn a_retry_is_stuck_and_an_error_that_it_has_passed_is_no_cause() {
    let output = |line: &str| json!({"deploy": {"stdout": format!("9:00AM: ---- applying\n9:00AM: {line}")}});
    for (error, phases, expected) in [
        (TIMED_OUT, json!({}), "OnDeleteStrategy"),
        ("kapp: Error: something new", json!({}), "OnDeleteStrategy"),
        ("ytt: Error: undefined", json!({"template": {"exitCode": 0}}), "OnDeleteStrategy"),
        ("ytt: Error: undefined", json!({"template": {"exitCode": 1}}), "TemplateFailed OnDeleteStrategy"),
        ("vendir: Error: no such host", json!({"fetch": {"exitCode": 0}}), "OnDeleteStrategy"),
        (REFUSED, output("---- waiting on 1 changes [4/5 done] ----"), "OnDeleteStrategy"),
        (REFUSED, output("---- waiting on 1 changes [2/5 done] ----"), "ApplyRefused OnDeleteStrategy"),
        ("", output(" ^ Retryable error: API server says: failed calling webhook"), "ApplyRefused OnDeleteStrategy"),
    ] {
        assert_eq!(world(&retrying(error, phases.clone())).diagnosis(), expected, "{error} {phases}");
    }
}

#[test]
#[rustfmt::skip]
fn no_pod_goes_while_the_package_fails_for_another_reason_or_the_daemon_set_is_ignored() {
    let ignore = "{metadata: {annotations: {unsnag.dev/ignore: 'true'}}}";
    let refused_pods = "StatefulSet/db {metadata: {labels: {kapp.k14s.io/app: '1'}},
        spec: {selector: {matchLabels: {app: db}}}, status: {observedGeneration: current}}";
    for edits in [
        fails(REFUSED),
        fails(WITH_A_SERVICE),
        fails("kapp: Error: something new"),
        fails(""),
        retrying(REFUSED, json!({})),
        retrying("", json!({"deploy": {"stdout": "---- waiting on 1 changes [2/5 done] ----"}})),
        refused_pods.to_owned(),
        format!("DaemonSet/agent {ignore}"),
        format!("Namespace/ns {ignore}"),
    ] {
        for action in [ReplacePods, RollingUpdate] {
            assert!(world(&edits).repair(action, "").run().starts_with("Unsafe"), "{edits}");
            let mut begun = world("").repair(action, "");
            begun.run();
            begun.world.edit(&edits);
            let run = begun.after(PULLED);
            assert!(run.contains("Unsafe") && !run.contains("evict") && !run.contains("patch"), "{edits}: {run}");
        }
    }
}

#[test]
fn an_attempt_that_replaced_pods_is_not_called_undone() {
    let mut repair = world("").repair(ReplacePods, "");
    repair.run();
    repair.after(PULLED);
    repair.at("10:01:00").after(&pod("new", 0, "10:00:00"));
    repair.after(APP_PAUSED);
    assert!(repair.at("11:00:00").run().starts_with("failed TimedOut"));
}

#[test]
fn only_the_package_in_the_management_cluster_needs_the_right_to_patch_there() {
    let refusing = |edits: &str| world(edits).failing("may_patch", ApiError::Forbidden("no".to_owned()));
    assert_eq!(refusing(&recovered()).repair(RetryAddon, "").run(), "patch PackageInstall, running");
    let own = recovered() + "PackageInstall/c-kapp-controller {home: true};";
    let own = own + &shows(&["Kapp-Controller-ReconcileFailed"], TIMED_OUT);
    assert_eq!(refusing(&own).repair(RetryAddon, "").run(), "MissingPermission");
}
