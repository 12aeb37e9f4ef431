//! What an operator leaves when it is stopped or killed, and what the commands say without one.

use serde_json::{Value, json};
use testbed::{Bed, find, in_seconds, jams::daemon_set::DaemonSet, path_of, text, until};

use crate::{
    bed, findings, finish_rollout, is_marked, long_stalled, name, outcomes, reasons, soaking_long,
    stopped_at_first_pod, with,
};

#[test]
fn a_clean_stop_puts_on_delete_back_and_costs_no_approval_and_no_limit() {
    let bed = bed();
    let (set, mut operator) = (long_stalled(&bed, "agent"), bed.operator(&[]));
    let strict = json!({"mode": "Approve", "limits": {"maxAttempts": 1, "maxPerHour": 1}});
    bed.policy("roll", with(soaking_long("OnDeleteRolloutStalled", &["RollingUpdate"]), strict));
    let approved = bed.unsnag(&["approve", name(&bed.await_record("agent", "Waiting/AwaitingApproval")), "--yes"]);
    assert!(approved.code == 0 && approved.err.contains("cannot tell whether an operator runs"), "{approved:?}");
    until("the first new pod", || set.working("v2").len() == 1);

    operator.process.signal("TERM");
    assert!(find("a clean stop", || operator.process.exit_status()).success());
    set.assert_left_clean();
    let status = bed.unsnag(&["status"]).ok();
    assert!(status.starts_with("There is no operator since 20") && status.contains("1 open record"), "{status}");

    let _operator = bed.operator(&[]);
    assert_eq!(outcomes(&finish_rollout(&bed, &set)), ["Succeeded"]);
    assert_eq!(bed.unsnag(&["status", "-o", "json"]).json()["operator"]["state"], "Unknown");
}

/// Makes the marker look ten minutes old.
fn age_marker(bed: &Bed, set: &DaemonSet) {
    let mut marker: Value =
        serde_json::from_str(text(&set.get()["metadata"]["annotations"]["unsnag.dev/undo"])).unwrap();
    marker["since"] = in_seconds(-600).into();
    bed.api.patch(&set.path, json!({"metadata": {"annotations": {"unsnag.dev/undo": marker.to_string()}}}));
}

#[test]
fn what_a_killed_operator_leaves_is_found_and_taken_back() {
    let bed = bed();
    let operator = bed.operator(&["--leader-elect", "--leader-elect-namespace=unsnag"]);
    let (set, record) = stopped_at_first_pod(&bed, &["RollingUpdate"]);
    age_marker(&bed, &set);
    let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", bed.namespace);
    let lease = find("the Lease beside it", || bed.api.list(&leases).pop());
    let on_agent = |command: &[&str]| bed.unsnag(&[command, &["ds/agent", "-n", &bed.namespace]].concat());
    assert!(!on_agent(&["diagnose"]).out.contains("LeftoverChange"));
    assert!(on_agent(&["undo", "--yes"]).code == 1 && is_marked(&set.get()));

    drop(operator);
    let later = bed.unsnag(&["diagnose", "-n", &bed.namespace, "--at", &in_seconds(180)]);
    assert!(later.code == 1 && later.out.contains("unsnag undo daemonsets.apps/agent -n"), "{later:?}");
    let leader = "/apis/coordination.k8s.io/v1/namespaces/unsnag/leases/unsnag";
    for path in [&path_of(&lease), leader] {
        bed.api.patch(path, json!({"spec": {"renewTime": "2026-01-05T10:00:00.000000Z"}}));
    }
    assert_eq!(reasons(&findings(&bed)[0]["causes"])[0], "LeftoverChange");
    let aborted = bed.unsnag(&["abort", name(&record)]);
    assert!(aborted.code == 1 && aborted.out.contains("no operator since 2026-01-05T10:00:00Z"), "{aborted:?}");
    assert!(on_agent(&["fix", "--dry-run"]).out.contains("unsnag undo"));

    assert!(on_agent(&["undo"]).code == 2 && is_marked(&set.get()));
    on_agent(&["undo", "--yes"]).ok();
    set.assert_left_clean();
    assert_eq!(set.working("v1").len(), 2);
    until("fix to be free to go", || on_agent(&["fix", "--dry-run"]).out.contains("Planned"));
    bed.api.delete(leader);
}
