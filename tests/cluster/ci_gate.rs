//! What `diagnose` looks at, what it says of that, and its flags for a pipeline.

use serde_json::json;
use testbed::{
    Bed, items,
    jams::daemon_set::{DaemonSet, container, image},
    until,
};

use crate::{await_cause, bed, diagnose::deploy, observing};

fn diagnose(bed: &Bed, flags: &[&str]) -> testbed::Ran {
    bed.unsnag(&[&["diagnose", "-n", &bed.namespace], flags].concat())
}

#[test]
fn the_last_line_counts_what_was_checked_and_a_missing_namespace_is_an_error() {
    let bed = bed();
    DaemonSet::healthy(&bed, "agent");
    let screen = diagnose(&bed, &[]).ok();
    assert!(screen.starts_with("Nothing is stuck. Checked") && screen.contains("1 DaemonSet,"), "{screen}");
    assert_eq!(diagnose(&bed, &["-o", "json"]).json()["checked"]["DaemonSet"], 1);

    let typo = bed.unsnag(&["diagnose", "-n", "kube-sytsem"]);
    assert!(typo.code == 2 && typo.out.contains("kube-sytsem in testbed: it does not exist"), "{typo:?}");
}

#[test]
fn rights_in_one_namespace_are_enough_for_a_clean_bill_there() {
    let bed = bed();
    let set = DaemonSet::healthy(&bed, "agent");
    let in_namespace = |args: &[&str]| bed.kubectl(&[&["-n", &bed.namespace, "create"], args].concat()).ok();
    in_namespace(&["rolebinding", "alice", "--clusterrole=cluster-admin", "--user=alice"]);
    let as_alice = || bed.unsnag_as("alice", &["diagnose", "-n", &bed.namespace]);
    until("the right to take effect", || as_alice().code == 0);
    let screen = as_alice().out;
    assert!(screen.contains("skipped for lack of rights") && screen.contains("Nodes"), "{screen}");

    set.change(container("v2", json!({})));
    assert_eq!(as_alice().code, 1);
}

#[test]
fn labels_narrow_it_and_what_is_ignored_is_counted_unless_it_is_named() {
    let bed = bed();
    let [agent, _] = ["agent", "logs"].map(|name| DaemonSet::stalled(&bed, name, "v2"));
    bed.api.patch(&agent.path, json!({"metadata": {"labels": {"team": "net"}}}));
    let found = |flags: &[&str]| {
        let report = diagnose(&bed, &[flags, &["-o", "json"]].concat()).json();
        let names: Vec<_> = items(&report["findings"]).map(|it| it["target"]["name"].clone()).collect();
        json!([names, report["ignored"]])
    };
    assert_eq!(found(&["-l", "team=net"]), json!([["agent"], 0]));
    assert_eq!(found(&["-l", "team notin (net)"]), json!([["logs"], 0]));
    assert_eq!(diagnose(&bed, &["-l", "team=none"]).code, 2);

    bed.api.patch(&agent.path, json!({"metadata": {"annotations": {"unsnag.dev/ignore": "true"}}}));
    assert_eq!(found(&[]), json!([["logs"], 1]));
    assert_eq!(found(&["ds/agent"]), json!([["agent"], 0]));
}

#[test]
fn mere_waiting_is_a_finding_after_the_patience_or_the_wait() {
    let bed = bed();
    deploy(&bed, "slow", container("unready", json!({})));
    until("a pod that waits", || diagnose(&bed, &["--for=0s"]).code == 1);
    assert!(diagnose(&bed, &[]).ok().contains("1 not settled yet"));
    assert_eq!(diagnose(&bed, &["--wait=1s"]).code, 1);
}

#[test]
fn wait_ends_as_soon_as_all_is_healthy() {
    let bed = bed();
    deploy(&bed, "web", container("missing", json!({})));
    let waiting = bed.start_unsnag(&["diagnose", "-n", &bed.namespace, "--wait=10m"]);
    until("it to wait", || waiting.process.log().contains("Waiting for Deployment"));
    bed.push_image(&image("missing"));
    assert!(waiting.wait().ok().contains("Nothing is stuck"));
}

#[test]
fn a_crash_loop_with_ready_moments_gets_one_record() {
    let bed = bed();
    let _operator = bed.operator(&[]);
    let mut policy = observing("RolloutBlocked");
    policy["rules"][0]["for"] = "5s".into();
    bed.policy("observe", policy);
    deploy(&bed, "web", container("flaky", json!({})));
    await_cause(&bed, "web", "Observed", "CrashLoop");
    let pods = format!("/api/v1/namespaces/{}/pods", bed.namespace);
    let restarts = || bed.api.list(&pods)[0]["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap();
    let so_far = restarts();
    until("two more restarts", || restarts() >= so_far + 2);
    let phases: Vec<_> = bed.records().iter().map(|record| record["status"]["phase"].clone()).collect();
    assert_eq!(phases, ["Observed"]);
}
