use super::*;
use crate::{
    objects::{Budget, Quota},
    testing::stateful_set::{KEY, pod, with_pods},
};

const ALLOWED: &str = "rollout: {allowDeliberate: [ns/db], waive: [Probe], maxUnavailable: 3}";
const PARALLEL: &str = "StatefulSet/db {spec: {podManagementPolicy: Parallel}};";

/// Pods of the revision `bad` cannot be pulled.
fn set(problem: Problem, strategy: &str, revisions: [&str; 3]) -> World {
    let broken = (0..3).filter(|ordinal| revisions[*ordinal] == "bad");
    let broken: String = broken.map(|it| waiting(&format!("db-{it}"), "ErrImagePull", "manifest unknown")).collect();
    World::new(problem, KEY, &[Budget::KIND, Quota::KIND]).with(&with_pods(strategy, revisions)).with(&broken)
}

fn stalled(strategy: &str, revisions: [&str; 3]) -> World {
    set(Problem::StatefulSetRolloutStalled, strategy, revisions)
}

fn partition(first: usize) -> String {
    format!("{KEY} {{spec: {{updateStrategy: {{rollingUpdate: {{partition: {first}}}}}}}}};")
}

#[test]
#[rustfmt::skip]
fn only_a_pod_that_nothing_will_replace_is_a_stall() {
    for (strategy, revisions, edits, expected) in [
        ("RollingUpdate", ["new", "new", "new"], String::new(), "Healthy"),
        ("RollingUpdate", ["old", "old", "new"], String::new(), "Undecided"),
        ("RollingUpdate", ["old", "old", "new"], partition(2), "Healthy"),
        ("RollingUpdate", ["old", "old", "bad"], String::new(), "BrokenPodNotReplaced ImageNotFound"),
        // The wanted revision itself is broken, which no eviction cures.
        ("RollingUpdate", ["old", "old", "new"], waiting("db-2", "CrashLoopBackOff", ""), "Undecided"),
        ("OnDelete", ["old", "old", "old"], String::new(), "DeliberateOnDelete OnDeleteStrategy"),
        ("OnDelete", ["new", "new", "new"], String::new(), "Healthy"),
    ] {
        assert_eq!(stalled(strategy, revisions).with(&edits).diagnosis(), expected, "{strategy} {revisions:?} {edits}");
    }
}

#[test]
fn a_broken_new_revision_is_a_blocked_rollout_and_a_partition_is_none() {
    let blocked = || set(Problem::RolloutBlocked, "RollingUpdate", ["old", "old", "new"]);
    assert_eq!(blocked().with(&waiting("db-2", "ErrImagePull", "manifest unknown")).diagnosis(), "ImageNotFound");
    assert_eq!(blocked().with(&partition(2)).diagnosis(), "Healthy");
}

#[test]
#[rustfmt::skip]
fn one_pod_goes_at_a_time_the_broken_from_below_and_then_the_working_from_above() {
    let budget = "PodDisruptionBudget/b {spec: {selector: {matchLabels: {app: db}}}, status: {disruptionsAllowed: 0}};";
    let evicts = |ordinal: usize| format!("create Lease, evict db-{ordinal}, verifying");
    for (strategy, revisions, edits, expected) in [
        ("RollingUpdate", ["old", "old", "bad"], String::new(), evicts(2)),
        ("RollingUpdate", ["old", "bad", "bad"], PARALLEL.to_owned(), evicts(1)),
        ("OnDelete", ["bad", "old", "old"], String::new(), evicts(0)),
        ("OnDelete", ["old", "old", "old"], String::new(), evicts(2)),
        ("OnDelete", ["old", "old", "new"], String::new(), evicts(1)),
        ("RollingUpdate", ["old", "bad", "bad"], partition(2) + PARALLEL, evicts(2)),
        // The first revision never started.
        ("RollingUpdate", ["old"; 3], waiting("db-0", "ErrImagePull", "manifest unknown") + "Pod/db-1 null; Pod/db-2 null", evicts(0)),
    ] {
        let run = stalled(strategy, revisions).with(&edits).with("StatefulSet/db {spec: {minReadySeconds: 30}}").repair(ReplacePods, ALLOWED).run();
        assert_eq!(run, expected, "{strategy} {revisions:?} {edits}");
    }
    for (why, revisions, edits) in [
        ("another pod is not Ready", ["old", "old", "old"], waiting("db-0", "ContainerCreating", "")),
        ("a pod of the current revision may be recovering", ["new", "new", "old"], waiting("db-2", "CrashLoopBackOff", "")),
        ("a pod of a revision that works elsewhere may be too", ["old"; 3], pod(1, "bad", "08:00:00") + &pod(2, "bad", "08:00:00") + &waiting("db-2", "CrashLoopBackOff", "")),
        ("a budget that is not met spares a pod that runs", ["old", "old", "bad"], budget.to_owned() + "PodDisruptionBudget/b {status: {desiredHealthy: 3}}; Pod/db-2 {status: {phase: Running}}"),
        ("a pod is missing", ["old", "old", "old"], "Pod/db-0 null".to_owned()),
        ("a pod is leaving", ["old", "old", "old"], "Pod/db-0 {metadata: {deletionTimestamp: 09:59:59}}".to_owned()),
        ("a new pod has not soaked", ["old", "old", "new"], pod(2, "new", "09:59:59")),
        ("a budget", ["old", "old", "old"], budget.to_owned()),
        ("its node is dead", ["old", "old", "bad"], format!("Node/node-2 {DEAD}")),
        ("its node is cordoned", ["old", "old", "old"], "Node/node-2 {spec: {unschedulable: true}}".to_owned()),
        ("its node is tainted", ["old", "old", "old"], format!("Node/node-2 {TAINTED}")),
        ("no room", ["old", "old", "old"], format!("{KEY} {{spec: {{template: {{spec: {{containers: [{{name: agent, resources: {{requests: {{cpu: 3}}}}}}]}}}}}}}}")),
    ] {
        let run = stalled("OnDelete", revisions).with(&edits).repair(ReplacePods, ALLOWED).run();
        assert!(!run.contains("evict") && !run.contains("done"), "{why}: {run}");
    }
    let skipping = stalled("RollingUpdate", ["old", "old", "bad"]).with("Node/node-0 {metadata: {labels: {a: b}}}");
    assert_eq!(skipping.repair(ReplacePods, "rollout: {skipNodes: {matchLabels: {a: b}}}").plan(), "does not fit");
    let unallowed = stalled("OnDelete", ["old"; 3]).repair(ReplacePods, "").run();
    assert_eq!(unallowed, "Unsafe DeliberateOnDelete");
}

#[test]
fn the_next_pod_waits_for_the_soak_and_a_failed_successor_ends_the_repair() {
    let mut repair = stalled("OnDelete", ["old"; 3]).repair(ReplacePods, ALLOWED);
    repair.run();
    assert_eq!(repair.after(&pod(2, "new", "10:00:00")), "verifying");
    let mut crashed = repair.clone();
    assert!(repair.at("10:00:31").run().contains("evict db-1"));
    assert_eq!(crashed.after(&waiting("db-2", "CrashLoopBackOff", "")), "delete Lease, failed PodsFailed CrashLoop");
}

#[test]
fn two_evictions_of_one_name_are_a_loop_and_one_is_not() {
    let evicted = |uid: &str, clock: &str| {
        let event = warning("Pod/db-2", clock, "Evicted", "The node was low on resource: ephemeral-storage.");
        format!("{event} Event/Evicted-{clock} {{involvedObject: {{uid: {uid}}}}};")
    };
    let once = set(Problem::RolloutBlocked, "RollingUpdate", ["new"; 3]).with(&pod(2, "new", "09:59:00"));
    let once = once.with(&evicted("first", "09:55:00"));
    assert_eq!(once.diagnosis(), "Healthy");
    assert_ne!(once.with(&evicted("second", "09:58:50")).causes(), []);
}

#[test]
fn a_strategy_that_we_do_not_know_is_diagnosed_and_never_repaired() {
    assert_eq!(stalled("Recreate", ["new", "new", "new"]).diagnosis(), "Healthy");
    let blocked = set(Problem::RolloutBlocked, "Recreate", ["new", "new", "new"]);
    assert_eq!(blocked.with(&waiting("db-2", "ErrImagePull", "manifest unknown")).diagnosis(), "ImageNotFound");
    assert_eq!(stalled("Recreate", ["old", "old", "bad"]).repair(Action::ReplacePods, ALLOWED).plan(), "does not fit");
}
