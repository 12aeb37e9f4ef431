//! The gate: budgets, pauses and windows.

use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testbed::{
    Bed, Fault, Proxy, Ran, condition, items,
    jams::{
        Jam,
        daemon_set::{DaemonSet, container, manifest},
    },
    text, until,
};

use crate::{bed, outcomes, rolling};

fn count(bed: &Bed, field: &str, value: &str) -> usize {
    bed.records().iter().filter(|record| record["status"][field] == value).count()
}

#[test]
fn fifty_crashing_daemon_sets_halt_the_policy_across_a_restart() {
    let bed = bed();
    let names: Vec<_> = (0..50).map(|number| format!("agent-{number}")).collect();
    for name in &names {
        let mut set = manifest(&bed.namespace, name);
        set["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": "node-0"});
        bed.api.create(set);
    }
    let sets: Vec<_> = names.iter().map(|name| DaemonSet::named(&bed, name)).collect();
    sets.iter().for_each(|set| until("its pod", || set.get()["status"]["numberAvailable"] == 1));
    sets.iter().for_each(|set| set.change(container("crash", json!({}))));

    let operator = bed.operator(&[]);
    let limits = json!({"maxConcurrent": 2, "maxFailed": 3, "maxPerHour": 100});
    let policy = bed.policy("roll", rolling("ReplacePods", json!({"limits": limits})));
    let is_halted = || {
        assert!(count(&bed, "phase", "Running") <= 2);
        count(&bed, "phase", "Failed") + count(&bed, "reason", "Halted") == 50
    };
    until("the halt", is_halted);
    until("the condition", || condition(&bed.api.get(&policy), "Halted")["status"] == "True");
    // Of two that run at once, the second may still fail after the first has reached the limit.
    let failed = count(&bed, "phase", "Failed");
    assert!((3..=4).contains(&failed), "{failed} failed");

    drop(operator);
    let _operator = bed.operator(&[]);
    DaemonSet::stalled(&bed, "witness", "v2");
    bed.await_record("witness", "Waiting/Halted");
    assert_eq!(bed.changes().iter().filter(|it| it.resource == "pods/eviction").count(), failed);
    let records = bed.records();
    let attempts: Vec<_> = records.iter().flat_map(|record| items(&record["status"]["attempts"])).collect();
    let time = |value: &Value| text(value).parse::<Timestamp>().unwrap();
    for start in attempts.iter().map(|attempt| time(&attempt["startedAt"])) {
        assert!(
            attempts.iter().filter(|it| (time(&it["startedAt"])..time(&it["endedAt"])).contains(&start)).count() <= 2
        );
    }
}

#[test]
fn the_hourly_budget_outlives_a_restart_and_keeps_its_records_from_pruning() {
    let bed = bed();
    let [first, _] = ["first", "resolved"].map(|name| DaemonSet::stalled(&bed, name, "v2"));
    let operator = bed.operator(&["--keep-closed=0"]);
    bed.policy(
        "roll",
        rolling("ReplacePods", json!({"match": {"names": ["first", "second"]}, "limits": {"maxPerHour": 1}})),
    );
    let observer =
        bed.policy("observe", crate::with(crate::observing("OnDeleteRolloutStalled"), json!({"priority": -100})));
    assert_eq!(bed.await_record("first", "Succeeded")["status"]["outranked"], json!(["observe"]));
    first.assert_cured();
    bed.await_record("resolved", "Observed");
    bed.api.delete(&observer);
    until("the dropped record to be pruned", || bed.records().len() == 1);

    drop(operator);
    let _operator = bed.operator(&["--keep-closed=0"]);
    let second = DaemonSet::stalled(&bed, "second", "v2");
    bed.await_record("second", "Waiting/RateLimited");
    assert_eq!(second.working("v1").len(), 3);
}

/// Returns the DaemonSet and the policy's path, once the first pod has been replaced.
fn rolling_slowly(bed: &Bed) -> (DaemonSet, String) {
    let set = DaemonSet::stalled(bed, "agent", "v2");
    let policy =
        bed.policy("roll", rolling("RollingUpdate", json!({"rollout": {"soak": "4s", "restoreStrategy": true}})));
    until("the first new pod", || set.working("v2").len() == 1);
    (set, policy)
}

#[test]
fn a_pause_restores_on_delete_and_resume_carries_on() {
    let bed = bed();
    let _operator = bed.operator(&[]);
    let (set, _) = rolling_slowly(&bed);
    bed.unsnag(&["pause", "--all", "--wait"]).ok();
    set.assert_left_clean();
    assert!(!set.working("v1").is_empty());
    bed.await_record("agent", "Waiting/Suspended");

    bed.unsnag(&["resume", "roll"]).ok();
    assert_eq!(outcomes(&bed.await_record("agent", "Succeeded")), ["Succeeded"]);
    set.assert_cured();
}

#[test]
fn a_pause_at_the_last_moment_stops_the_first_write() {
    let bed = bed();
    let set = DaemonSet::healthy(&bed, "agent");
    let mut pause = Command::new(crate::PROGRAM);
    pause.args(["pause", "--all", "--kubeconfig", &bed.kubeconfig_of("admin")]);
    // The record is saved after the checks, and the patch follows in the same pass.
    let proxy = Proxy::start(&bed, move |method, path| {
        if method == "PUT" && path.contains("/remediations/") {
            Ran::of(&mut pause).ok();
        }
        Fault::None
    });
    let _operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
    bed.policy("roll", rolling("RollingUpdate", json!({"rollout": {"soak": "0s"}})));
    set.change(container("v1", json!({"args": ["--new"]})));
    assert_eq!(bed.await_record("agent", "Waiting/Suspended")["status"]["attempts"], Value::Null);
    set.assert_left_clean();
}

#[test]
fn a_window_that_closes_restores_on_delete() {
    let bed = bed();
    let _operator = bed.operator(&[]);
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    // Windows end on the minute, so the repair starts shortly before one, and is slow enough to be caught by it.
    let (now, lead) = (Timestamp::now().as_second(), 15);
    let end = Timestamp::from_second((now + lead + 60) / 60 * 60).unwrap();
    until("the last seconds of the window", || Timestamp::now() >= end - SignedDuration::from_secs(lead));
    let clock = |time: Timestamp| time.strftime("%H:%M").to_string();
    let window = json!({"start": clock(end - SignedDuration::from_hours(1)), "end": clock(end)});
    bed.policy(
        "roll",
        rolling("RollingUpdate", json!({"windows": [window], "rollout": {"soak": "10s", "restoreStrategy": true}})),
    );

    let record = bed.await_record("agent", "Waiting/OutsideWindow");
    assert_eq!(record["status"]["attempts"][0]["action"], "RollingUpdate");
    set.assert_left_clean();
    assert!(!set.working("v1").is_empty());
}

#[test]
fn a_deleted_policy_drops_its_record_and_restores_on_delete() {
    let bed = bed();
    let _operator = bed.operator(&[]);
    let (set, policy) = rolling_slowly(&bed);
    bed.api.delete(&policy);
    bed.await_record("agent", "Dropped");
    set.assert_left_clean();
}
