//! `RollingUpdate` and `ReplacePods` against the real DaemonSet controller.

use serde_json::{Value, json};
use testbed::{
    items,
    jams::{
        Jam,
        daemon_set::{DaemonSet, container},
    },
    text, until,
};

use crate::{ROLL_ACTIONS, await_cause, bed, minor_version, name, outcomes, reasons, rolling};

fn soaking(action: &str, soak: &str) -> Value {
    rolling(action, json!({"rollout": {"soak": soak, "restoreStrategy": true}}))
}

fn await_switch(set: &DaemonSet) {
    until("the switch to RollingUpdate", || set.get()["spec"]["updateStrategy"]["type"] == "RollingUpdate");
}

#[test]
fn each_action_takes_a_stalled_daemon_set_to_succeeded() {
    for action in ROLL_ACTIONS {
        let bed = bed();
        let set = DaemonSet::stalled(&bed, "agent", "v2");
        let generation = set.get()["metadata"]["generation"].clone();
        let operator = bed.operator(&[]);
        bed.policy("roll", soaking(action, "1s"));

        let record = bed.await_record("agent", "Succeeded");
        set.assert_cured();
        assert_eq!(reasons(&record["status"]["causes"]), ["OnDeleteStrategy"]);
        assert!(items(&record["status"]["plan"]["steps"]).all(|step| step["state"] == "Done"));
        assert_eq!(set.get()["metadata"]["generation"] == generation, action == "ReplacePods");
        let events = format!("/api/v1/namespaces/{}/events?fieldSelector=reason=RemediationSucceeded", bed.namespace);
        until("an Event on the target", || {
            bed.api.list(&events).iter().any(|it| it["involvedObject"]["name"] == "agent")
        });
        assert!(operator.metrics().contains(&format!("action=\"{action}\",outcome=\"Succeeded\"}} 1")));
        assert!(bed.unsnag(&["explain", name(&record)]).ok().contains("3 of 3 nodes run a Ready pod"));
    }
}

#[test]
fn an_unmanaged_daemon_set_keeps_rolling_update_by_default() {
    let bed = bed();
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    let _operator = bed.operator(&[]);
    bed.policy("roll", rolling("RollingUpdate", json!({"rollout": {"soak": "1s"}})));
    bed.await_record("agent", "Succeeded");
    let spec = set.get()["spec"].take();
    assert_eq!((&spec["updateStrategy"]["type"], &spec["minReadySeconds"]), (&json!("RollingUpdate"), &Value::Null));
}

#[test]
fn a_crashing_version_costs_one_pod_despite_a_dormant_value_and_young_old_pods() {
    for (action, tag) in ROLL_ACTIONS.into_iter().flat_map(|action| [(action, "crash"), (action, "flaky")]) {
        let bed = bed();
        let _operator = bed.operator(&[]);
        bed.policy("roll", soaking(action, "6s"));
        let set = DaemonSet::healthy(&bed, "agent");
        let dormant = json!({"type": "OnDelete", "rollingUpdate": {"maxUnavailable": "100%", "maxSurge": 0}});
        bed.api.patch(&set.path, json!({"spec": {"updateStrategy": dormant}}));
        set.change(container(tag, json!({})));

        let record = bed.await_record("agent", "Failed");
        assert_eq!(set.working("v1").len(), 2, "{action} to {tag}");
        assert_eq!(set.get()["spec"]["updateStrategy"], dormant);
        set.assert_left_clean();
        assert_eq!(reasons(&record["status"]["causes"])[0], "CrashLoop");
        assert!(text(&record["status"]["message"]).contains("left without a working pod: node-"));
    }
}

#[test]
fn a_failed_record_goes_on_once_the_template_is_fixed() {
    let bed = bed();
    let set = DaemonSet::stalled(&bed, "agent", "crash");
    let _operator = bed.operator(&[]);
    bed.policy("roll", soaking("ReplacePods", "1s"));
    bed.await_record("agent", "Failed");
    let broken = set.pods().into_iter().find(|pod| text(&pod["spec"]["containers"][0]["image"]).ends_with("crash"));

    set.change(container("v2", json!({})));
    assert_eq!(outcomes(&bed.await_record("agent", "Succeeded")), ["Failed", "Succeeded"]);
    set.assert_cured();
    let evictions: Vec<_> = bed.changes().into_iter().filter(|it| it.resource == "pods/eviction").collect();
    assert_eq!(evictions[1].name, name(&broken.unwrap()), "the unready pod goes first");
}

#[test]
fn a_reverted_patch_is_not_sent_again_and_the_next_action_takes_over() {
    let bed = bed();
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    let _operator = bed.operator(&[]);
    let rules = json!([{"problem": "OnDeleteRolloutStalled", "for": "0s", "actions": ROLL_ACTIONS}]);
    bed.policy("roll", crate::with(soaking("RollingUpdate", "3s"), json!({"rules": rules})));
    await_switch(&set);
    bed.api.patch(&set.path, json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));

    let record = bed.await_record("agent", "Succeeded");
    assert_eq!(outcomes(&record), ["Undone", "Succeeded"]);
    assert_eq!(record["status"]["attempts"][1]["action"], "ReplacePods");
    set.assert_cured();
}

#[test]
fn a_template_change_stops_the_repair() {
    let bed = bed();
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    let _operator = bed.operator(&[]);
    bed.policy("roll", soaking("RollingUpdate", "4s"));
    await_switch(&set);
    until("the first new pod", || set.working("v2").len() == 1);
    set.change(container("missing", json!({})));

    let record = await_cause(&bed, "agent", "Waiting/Unsafe", "ImageNotFound");
    assert_eq!(outcomes(&record), ["Stopped"]);
    assert_eq!(set.get()["spec"]["updateStrategy"]["type"], "OnDelete");
    // The controller at once replaces the pod that was soaking. An older one does not count it, and takes one more.
    let counts_it = minor_version(&bed) >= 34;
    assert!(set.working("v1").len() >= if counts_it { 2 } else { 1 });
}

#[test]
fn a_disruption_budget_rules_out_rolling_update_and_holds_evictions() {
    let bed = bed();
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    let budget = testbed::path_of(&bed.api.create(json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"namespace": bed.namespace, "name": "all"},
        "spec": {"minAvailable": 3, "selector": {"matchLabels": {"app": "agent"}}},
    })));
    let _operator = bed.operator(&[]);
    bed.policy("roll", testbed::jams::enforce("OnDeleteRolloutStalled", &ROLL_ACTIONS));

    let record = await_cause(&bed, "agent", "Waiting/Unsafe", "DisruptionBudget");
    assert_eq!(record["status"]["plan"]["action"], "ReplacePods");
    assert_eq!(set.working("v1").len(), 3);
    bed.api.patch(&budget, json!({"spec": {"minAvailable": 2}}));
    bed.await_record("agent", "Succeeded");
    set.assert_cured();
}

#[test]
fn a_deliberate_on_delete_is_held_until_the_policy_names_it() {
    let bed = bed();
    let set = DaemonSet::stalled(&bed, "nvidia-driver-daemonset", "v2");
    let _operator = bed.operator(&[]);
    let policy = bed.policy("roll", rolling("ReplacePods", json!({})));
    await_cause(&bed, set.target(), "Waiting/Unsafe", "DeliberateOnDelete");
    assert_eq!(bed.changes(), []);

    let allowed = format!("{}/{}", bed.namespace, set.target());
    bed.api.patch(&policy, json!({"spec": {"rollout": {"allowDeliberate": [allowed]}}}));
    bed.await_record(set.target(), "Succeeded");
}

#[test]
fn a_dead_node_is_passed_over_and_reported_without_a_claim_of_success() {
    let bed = bed();
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    bed.kill_node("node-1");
    let _operator = bed.operator(&[]);
    bed.policy("roll", rolling("ReplacePods", json!({})));

    let record = await_cause(&bed, "agent", "Waiting/Unsafe", "NodeUnavailable");
    assert_eq!(record["status"]["causes"][0]["where"], json!(["node-1"]));
    assert_eq!(set.working("v2").len(), 2);
    bed.reset_nodes();
    bed.await_record("agent", "Succeeded");
    set.assert_cured();
}

#[test]
fn healthy_ignored_and_normally_rolling_workloads_get_no_record() {
    let bed = bed();
    let _operator = bed.operator(&[]);
    let rules = ["OnDeleteRolloutStalled", "RolloutBlocked"].map(|problem| json!({"problem": problem, "for": "0s"}));
    bed.policy("observe", json!({"rules": rules}));
    let [_, ignored, normal] = ["healthy", "ignored", "normal"].map(|name| DaemonSet::healthy(&bed, name));
    bed.api.patch(&ignored.path, json!({"metadata": {"annotations": {"unsnag.dev/ignore": "true"}}}));
    ignored.change(container("v2", json!({})));
    bed.api.patch(&normal.path, json!({"spec": {"updateStrategy": {"type": "RollingUpdate"}, "minReadySeconds": 1}}));
    normal.change(container("v2", json!({})));
    until("the rollout", || normal.working("v2").len() == 3);

    // A later jam shows that the operator has seen all that came before.
    DaemonSet::stalled(&bed, "witness", "v2");
    bed.await_record("witness", "Observed");
    assert_eq!(bed.records().len(), 1);
}
