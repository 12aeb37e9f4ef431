//! What only looks dangerous is repaired, and the plan says how each change is covered.

use serde_json::{Value, json};
use testbed::{
    items,
    jams::daemon_set::{container, image},
    text,
};

use crate::{
    bed,
    pools::{Case, assert_repaired, mentions, requesting, stall},
    with,
};

fn assert_all_repaired(cases: &[Case]) -> Vec<Value> {
    let bed = bed();
    let pools = stall(&bed, cases);
    let _operator = bed.operator(&[]);
    assert_repaired(&pools)
}

#[test]
fn a_probe_passes_the_rules_that_the_daemon_sets_own_pod_passes() {
    let limits = Case::new("limits", |pool| {
        pool.demand_of_pods(
            "object.spec.containers.all(it, ['cpu', 'memory'].all(name,
                string(dyn(it).?resources.?limits[?name].orValue('0')) != '0'))",
        );
        pool.upgrade("v2");
    });
    // The selector has the key `app` too, and must not match the probe.
    let labels = Case::new("labels", |pool| {
        pool.demand_of_pods("['app', 'team'].all(key, object.metadata.?labels[?key].hasValue())");
        pool.add_label("team", "network");
        pool.upgrade("v2");
    });
    // The quota demands that amounts are given, and the minimum that they are not 0.
    let minimum = Case::new("minimum", |pool| {
        let limits = json!([{"type": "Container", "min": {"cpu": "50m", "memory": "16Mi"}}]);
        pool.create("LimitRange", "minimum", json!({"spec": {"limits": limits}}));
        pool.add_quota(json!({"hard": {"limits.cpu": "2", "limits.memory": "1Gi"}}));
        pool.upgrade("v2");
    });
    let full_quota = Case::new("full-quota", |pool| {
        pool.add_quota(json!({"hard": {"requests.cpu": "100m"}}));
        pool.upgrade("v2");
    });
    let limited = container("v1", json!({"resources": {"limits": {"cpu": "100m", "memory": "64Mi"}}}));
    assert_all_repaired(&[limits, labels, minimum, full_quota].map(|case| case.starting_from(limited.clone())));
}

#[test]
fn a_successor_that_can_start_is_not_held() {
    let port = |address| json!({"ports": [{"containerPort": 9100, "hostPort": 9100, "hostIP": address}]});
    let other_address = Case::new("other-address", move |pool| {
        assert!(pool.add_neighbour(&pool.nodes[0], port("192.0.2.1"), json!({})));
        pool.change(port("192.0.2.2"), json!({}));
    });
    let pod_limit = Case::new("pod-limit", |pool| {
        pool.change(
            with(requesting("100m"), json!({"image": image("v2")})),
            json!({"resources": {"limits": {"cpu": "8"}}}),
        );
    });
    let cni = Case::new("cni", |pool| {
        pool.bed.remove_cni(&pool.nodes[0]);
        pool.upgrade("v2");
    });
    let with_user = json!({"securityContext": {"runAsNonRoot": true, "runAsUser": 1000}});
    assert_all_repaired(&[
        other_address,
        pod_limit,
        cni.starting_from(json!({"hostNetwork": true, "tolerations": [{"operator": "Exists"}]})),
        Case::upgrade("own-user", "root").starting_from(with_user),
    ]);
}

#[test]
fn the_plan_lists_each_change_without_environment_values() {
    let password = |value| json!({"env": [{"name": "PASSWORD", "value": value}]});
    let case = Case::new("agent", move |pool| {
        pool.change(with(password("hunter-new"), json!({"image": image("v2")})), json!({}));
    });
    for record in assert_all_repaired(&[case.starting_from(container("v1", password("hunter-old")))]) {
        let changes = &record["status"]["plan"]["changes"];
        assert!(items(changes).any(|it| text(it) == "containers[agent].image: to prove with Probe"), "{changes}");
        assert!(mentions(changes, "containers[agent].env"), "{changes}");
        assert!(!record.to_string().contains("hunter"), "{record}");
    }
}
