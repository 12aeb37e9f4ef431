//! `rollout.onFailure: Restore` gives each node that lost its pod one of the old revision.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::{
    Api, Proxy,
    jams::{
        bootstrap::Addon,
        daemon_set::{DaemonSet, container, image},
        enforce,
    },
    path_of, text,
};

use crate::{
    ROLL_ACTIONS, bed,
    confinement::assert_confined,
    faults::kill_after_every_write,
    name, outcomes,
    pools::{Case, Pool, await_ends, await_witness, requesting, stall, state},
    with,
};

pub const RESTORED: &str = "unsnag.dev/restored";

fn is_restored(pod: &Value) -> bool {
    pod["metadata"]["labels"][RESTORED].is_string()
}

fn restoring(case: Case) -> Case {
    case.on_nodes(2).rollout(json!({"onFailure": "Restore", "soak": "5s"})).ends("Failed/Restored", &[])
}

fn specs(pools: &[Pool]) -> Vec<Value> {
    pools.iter().map(|pool| pool.set.get()["spec"].take()).collect()
}

/// Every node has a Ready old pod, of which `lost` are ours, and nothing else is left.
#[track_caller]
pub fn assert_restored(set: &DaemonSet, nodes: usize, lost: usize) {
    let mut pods = set.pods();
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let restored = pods.iter().filter(|pod| is_restored(pod)).count();
    assert_eq!((set.working("v1").len(), pods.len(), restored), (nodes, nodes, lost), "{}", set.path);
    pods.sort_by_key(|pod| pod["spec"]["nodeName"].to_string());
    pods.dedup_by_key(|pod| pod["spec"]["nodeName"].clone());
    assert_eq!(pods.len(), nodes, "{}", set.path);
    set.assert_left_clean();
}

#[test]
fn a_version_that_fails_is_taken_back_and_the_spec_is_untouched() {
    let bed = bed();
    let unschedulable = Case::new("unschedulable", |pool| pool.change(requesting("5"), json!({})));
    // The port is free only once the broken pod has stopped.
    let host_port = Case::new("host-port", |pool| {
        pool.nodes.iter().for_each(|node| pool.bed.set_stop_time(node, Duration::from_secs(2)));
        pool.upgrade("crash");
    });
    // The second pod must have gone before the first successor fails.
    let two_at_once = Case::new("two-at-once", |pool| {
        pool.nodes.iter().for_each(|node| pool.bed.set_stop_time(node, Duration::MAX));
        pool.upgrade("flaky");
    });
    let port = container("v1", json!({"ports": [{"containerPort": 9100, "hostPort": 9100}]}));
    let cases = [
        restoring(Case::upgrade("crash", "crash")),
        restoring(Case::upgrade("late-crash", "flaky")),
        restoring(unschedulable).rollout(json!({"waive": ["Room"]})),
        restoring(host_port).starting_from(port),
        restoring(two_at_once).on_nodes(3).rollout(json!({"maxUnavailable": 2})),
    ];
    let pools = stall(&bed, &cases);
    let before = specs(&pools);
    let _operator = bed.operator(&[]);
    for pool in pools.iter().filter(|pool| pool.nodes.len() == 3) {
        testbed::until("two old pods to be stopping", || pool.kept() == 1);
        pool.nodes.iter().for_each(|node| bed.set_stop_time(node, Duration::ZERO));
    }
    for (pool, record) in pools.iter().zip(await_ends(&pools)) {
        assert_eq!(outcomes(&record), ["Failed"], "{}", pool.name);
        assert_eq!(pool.kept(), 1, "{}", pool.name);
        assert_restored(&pool.set, pool.nodes.len(), pool.nodes.len() - 1);
    }
    assert_eq!(specs(&pools), before);
}

fn restores_through_a_crash_after_every_write(action: &'static str) {
    let bed = bed();
    let cases = [restoring(Case::upgrade("agent", "crash")).only(action)];
    let pools = stall(&bed, &cases);
    let before = specs(&pools);
    kill_after_every_write(&bed, || bed.records().iter().any(|record| state(record).starts_with("Failed/Restore")));
    assert_eq!(outcomes(&await_ends(&pools)[0]), ["Failed"]);
    assert_restored(&pools[0].set, 2, 1);
    assert_eq!((pools[0].kept(), specs(&pools)), (1, before));
}

#[test]
fn rolling_update_restores_through_a_crash_after_every_write() {
    restores_through_a_crash_after_every_write("RollingUpdate");
}

#[test]
fn replace_pods_restores_through_a_crash_after_every_write() {
    restores_through_a_crash_after_every_write("ReplacePods");
}

#[test]
fn an_addon_is_restored_in_its_own_cluster() {
    for action in ROLL_ACTIONS {
        let (management, workload) = (bed(), bed());
        let set = DaemonSet::stalled(&workload, "antrea-agent", "crash");
        set.age_pods();
        let addon = Addon::failed(&management, &workload, "edge", set);
        let before = addon.set.get()["spec"].take();
        let _operator = management.operator(&[]);
        let rollout = json!({"rollout": {"soak": "5s", "onFailure": "Restore"}});
        management.policy("addons", with(enforce("AddonReconcileFailed", &[action]), rollout));

        management.await_record("edge", "Failed/Restored");
        assert_restored(&addon.set, 3, 1);
        assert_eq!(addon.set.get()["spec"], before);
        assert_eq!(workload.api.get(&addon.install)["spec"]["paused"], Value::Null);
        assert_eq!(management.changes(), []);
    }
}

#[test]
fn an_old_pod_that_does_not_come_back_is_tried_once() {
    let bed = bed();
    let case = Case::new("gone", |pool| {
        pool.bed.lose_image(&image("v1"));
        pool.upgrade("crash");
    });
    let always = container("v1", json!({"imagePullPolicy": "Always"}));
    let cases = [restoring(case).starting_from(always).ends("Failed/RestoreFailed", &[])];
    let (pools, proxy) = (stall(&bed, &cases), Proxy::for_operator(&bed));
    let operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
    await_ends(&pools);

    // A new operator looks at every record again.
    drop(operator);
    proxy.clear_log();
    let _operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
    bed.cache_image("node-0", &image("v1"));
    await_witness(&bed, "witness");
    await_ends(&pools);
    let mut writes = proxy.log();
    writes.retain(|it| it.is_write() && !it.path.contains("/events") && !it.path.contains("unsnag.dev"));
    assert!(writes.is_empty(), "{writes:#?}");
    pools.iter().for_each(|pool| assert_eq!(pool.kept(), 1, "{}", pool.name));
}

#[test]
fn the_right_to_restore_allows_only_a_copy_of_a_revision() {
    let bed = bed();
    let cases = [restoring(Case::upgrade("agent", "crash")).only("ReplacePods")];
    let (pools, proxy) = (stall(&bed, &cases), Proxy::for_operator(&bed));
    let operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
    await_ends(&pools);
    drop(operator);

    // The operator's own request is the model, so each refusal is due to the one thing that differs from it.
    let (pool, own) = (&pools[0], Api::new(bed.service_account().as_ref()));
    let sent = proxy.log().into_iter().find(|it| it.is_write() && it.method == "POST" && is_restored(&it.body));
    let mut model = with(sent.expect("a restored pod").body, json!({"apiVersion": "v1", "kind": "Pod"}));
    model["metadata"] =
        with(model["metadata"].take(), json!({"namespace": pool.namespace, "name": format!("{}-0abc", pool.name)}));
    let revisions = bed.api.list(&format!("/apis/apps/v1/namespaces/{}/controllerrevisions", pool.namespace));
    let newer = revisions.iter().find(|it| it["revision"] == 2).expect("the newer revision");
    let hash = text(&newer["metadata"]["labels"]["controller-revision-hash"]);
    let mut wrong = [model.clone(), model.clone(), model.clone()];
    wrong[0]["spec"]["containers"][0]["command"] = json!(["sh"]);
    wrong[1]["spec"]["containers"][0]["image"] = image("v9").into();
    wrong[2]["metadata"]["labels"]["controller-revision-hash"] = hash.into();
    wrong.iter().for_each(|pod| assert_confined(own.try_create(pod, ""), pod));

    let (ours, theirs): (Vec<_>, Vec<_>) = pool.pods_of("v1").into_iter().partition(is_restored);
    for (pod, patch) in [
        (&ours[0], json!({"spec": {"activeDeadlineSeconds": 1}})),
        (&ours[0], json!({"metadata": {"annotations": {"example.com/note": "x"}}})),
        (&ours[0], json!({"metadata": {"finalizers": ["example.com/hold"]}})),
        (&theirs[0], json!({"metadata": {"labels": {"app": "other"}}})),
        (&theirs[0], json!({"metadata": {"labels": {RESTORED: ours[0]["metadata"]["labels"][RESTORED]}}})),
    ] {
        assert_confined(own.attempt("PATCH", &path_of(pod), &patch), &json!([name(pod), patch]));
    }
    own.try_create(&model, "").unwrap();
}
