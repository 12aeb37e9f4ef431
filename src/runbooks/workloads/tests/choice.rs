//! Which node goes next, when none does, and the steps that are checked before the first.

use super::{
    node_check::{cluster, neighbour, play},
    *,
};
use crate::{engine::Identity, testing::stateful_set};

const JUST_DOWN: &str = "{status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: 09:55:00}]}}";

fn first_step(world: World, action: Action, policy: &str) -> String {
    world.repair(action, policy).run().trim_start_matches("create Lease, ").trim_end_matches(", verifying").to_owned()
}

#[test]
fn a_broken_pod_goes_first_and_then_the_node_with_least_to_lose() {
    let draining = "Node/node-0 {spec: {unschedulable: true}}; Pod/web-0 {metadata: {deletionTimestamp: 10:01:00}};";
    let broken = |node: usize| {
        format!(
            "Pod/old-{node} {{status: {{conditions: [{{type: Ready, status: False}}], containerStatuses: [{{name: agent, state: {{running: {{}}}}}}]}}}};"
        )
    };
    let zones = "Node/* {metadata: {labels: {topology.kubernetes.io/zone: a}}}; Node/node-0 {metadata: {labels: {topology.kubernetes.io/zone: b}}}";
    for (edits, expected) in [
        ("", 0),
        ("Pod/web-0 null", 1),
        ("Pod/old-0 {spec: {nodeName: node-2}}; Pod/old-2 {spec: {nodeName: node-0}}", 2),
        (&(neighbour("api", 0) + &neighbour("api", 1)), 2),
        ("Node/node-0 {metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}}", 1),
        (zones, 1),
        ("Pod/web-1 null; Pod/web-2 null;", 1),
        ("Pod/web-0 {metadata: {labels: {app.kubernetes.io/name: unsnag}}}", 1),
        (draining, 1),
        ("Node/node-0 {spec: {unschedulable: true}}", 0),
        (&broken(2), 2),
        (&(broken(0) + draining), 0),
    ] {
        assert_eq!(first_step(cluster(3).with(edits), ReplacePods, ""), format!("evict old-{expected}"), "{edits}");
    }
    assert_eq!(first_step(cluster(3).with(draining), RollingUpdate, ""), "Unsafe NodeUnavailable");
    assert_eq!(first_step(cluster(1).with(draining), ReplacePods, ""), "Unsafe NodeUnavailable");
    // A cordoned node that was not looked into may be draining.
    let cordoned = cluster(51).with("Node/* {spec: {unschedulable: true}}");
    assert_eq!(first_step(cordoned, RollingUpdate, ""), "Unsafe NodeUnavailable");
}

#[test]
fn in_an_outage_only_a_broken_pod_is_taken() {
    let down = format!("Node/node-1 {JUST_DOWN}; Node/node-2 {JUST_DOWN};");
    let broken = "Pod/old-3 {status: {conditions: [{type: Ready, status: False}], containerStatuses: [{name: agent, state: {running: {}}}]}}";
    let leaving = "Node/node-2 {spec: {taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}}";
    for (nodes, edits, expected) in [
        (6, down.clone(), "Unsafe ClusterUnstable"),
        (21, down.clone(), "evict old-0"),
        (6, format!("Node/node-1 {JUST_DOWN}; Node/node-2 {DEAD}"), "evict old-0"),
        (6, down.clone() + leaving, "evict old-0"),
        (6, down.clone() + broken, "evict old-3"),
    ] {
        assert_eq!(first_step(cluster(nodes).with(&edits), ReplacePods, ""), expected, "{nodes} {edits}");
    }
    let mut repair = cluster(6).repair(ReplacePods, "");
    repair.run();
    repair.world.edit(&down);
    assert_eq!(play(&mut repair, 10, 120, |_| ()), "Unsafe 1");
}

#[test]
fn a_node_takes_one_repair_at_a_time() {
    for (first, nodes, second, expected) in [
        (ReplacePods, 2, ReplacePods, "evict old-1"),
        (ReplacePods, 1, ReplacePods, "Busy"),
        (ReplacePods, 2, RollingUpdate, "Busy"),
        (RollingUpdate, 2, ReplacePods, "Busy"),
    ] {
        let mut other = cluster(nodes).repair(first, "");
        other.identity = Identity::Operator("elsewhere".to_owned());
        other.run();
        let mut world = cluster(nodes);
        world.set("Lease/unsnag-repair-nodes", other.world.get("Lease/unsnag-repair-nodes").clone());
        assert_eq!(first_step(world.clone(), second, ""), expected, "{first} {nodes} {second}");
        assert!(!first_step(world.at("10:03:01"), second, "").contains("Busy"), "a claim lapses");
        other.undo();
        assert!(other.world.get("Lease/unsnag-repair-nodes").is_null());
    }
}

#[test]
fn a_restore_that_would_fail_at_the_last_step_holds_the_first() {
    let budget = |healthy: usize, policy: &str| {
        format!(
            "PodDisruptionBudget/b {{spec: {{selector: {{matchLabels: {{app: agent}}}}, {policy}}}, status: {{currentHealthy: {healthy}, desiredHealthy: 0, disruptionsAllowed: {healthy}}}}}"
        )
    };
    for (nodes, edits, expected) in [
        (2, "DaemonSet/agent {spec: {revisionHistoryLimit: 0}}", "Unsafe MissingReference"),
        (2, "DaemonSet/agent {spec: {revisionHistoryLimit: 1}}", "evict old-0"),
        (1, &budget(1, ""), "Unsafe DisruptionBudget"),
        (1, &budget(1, "unhealthyPodEvictionPolicy: AlwaysAllow"), "evict old-0"),
        (2, &budget(2, ""), "evict old-0"),
    ] {
        assert_eq!(
            first_step(cluster(nodes).with(edits), ReplacePods, "rollout: {onFailure: Restore}"),
            expected,
            "{edits}"
        );
        assert_eq!(first_step(cluster(nodes).with(edits), ReplacePods, ""), "evict old-0", "{edits}");
    }
}

#[test]
fn a_stateful_set_s_controller_is_not_set_rolling_to_an_unproved_revision() {
    for (pods, edits, is_held) in [
        (["old", "old", "bad"], "", true),
        (["old", "old", "bad"], "StatefulSet/db {spec: {minReadySeconds: 30}}", false),
        (["new", "new", "bad"], "", false),
        (["old", "new", "bad"], "", false),
    ] {
        let world = World::new(Problem::StatefulSetRolloutStalled, stateful_set::KEY, &[])
            .with(&stateful_set::with_pods("RollingUpdate", pods));
        let run = world
            .with(&waiting("db-2", "CrashLoopBackOff", ""))
            .with("StatefulSet/db {spec: {minReadySeconds: 0}}")
            .with(edits)
            .repair(ReplacePods, "")
            .run();
        assert_eq!(run.contains("UnprovenChange"), is_held, "{pods:?} {edits}: {run}");
    }
}

#[test]
fn a_metric_must_pass_before_a_working_pod_goes_and_twice_after_the_soak() {
    let policy = "rollout: {metrics: [{name: drops, query: $(node)}]}";
    let sample = |value: &str| format!("Node/node-0 {{metric: {value}}}");
    for action in BOTH {
        for (before, afterwards, expected) in [
            ("1", &["1"][..], "Verified 2"),
            ("0", &[], "Unsafe 0"),
            ("null", &[], "Unsafe 0"),
            ("1", &["0"], "MetricFailed 1"),
            ("1", &["0", "1"], "Verified 2"),
            ("1", &["1", "0"], "MetricFailed 1"),
            ("1", &["null", "1"], "Verified 2"),
            ("1", &["null"], "TimedOut 1"),
        ] {
            let (mut repair, mut ticks) =
                (cluster(2).with("Node/* {metric: 1}").with(&sample(before)).repair(action, policy), 0);
            // The first answer is taken after 31 s, and the second 30 s later.
            let end = play(&mut repair, 5, 900, |world| {
                if !world.get("Pod/new-0")["status"].is_null() {
                    world.edit(&sample(afterwards[(ticks / 10).min(afterwards.len() - 1)]));
                    ticks += 1;
                }
            });
            assert_eq!(end, expected, "{action} {before} {afterwards:?}: {}", repair.status().message);
        }
    }
    let failing = cluster(1).with("Node/* {metric: 0}");
    assert_eq!(first_step(failing.clone(), ReplacePods, policy), "Unsafe MetricNotPassing");
    assert_eq!(first_step(failing.clone(), ReplacePods, &policy.replace("]}", "], waive: [Metrics]}")), "evict old-0");
    let broken = "Pod/old-0 {status: {conditions: [{type: Ready, status: False}], containerStatuses: [{name: agent, state: {running: {}}}]}}";
    assert_eq!(first_step(failing.with(broken), ReplacePods, policy), "evict old-0");
}
