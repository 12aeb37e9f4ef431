//! Nodes that go away, are skipped or take no pod, and how long a new pod must last on one.

use super::*;
use crate::api::Phase;

const RETIRING: &str = "Node/node-0 {spec: {taints: [{key: karpenter.sh/disrupted, effect: PreferNoSchedule}]}};";
const SKIP: &str = "rollout: {soak: 0s, maxUnavailable: 100%, skipNodes: {matchLabels: {dedicated: gpu}}}";
const GPU: &str = "Node/node-2 {metadata: {labels: {dedicated: gpu}}};";
/// It first kills 61 seconds after the start.
const LIVENESS: &str = "livenessProbe: {initialDelaySeconds: 10, periodSeconds: 10, failureThreshold: 5}";

#[test]
#[rustfmt::skip]
fn a_node_that_goes_after_it_lost_its_pod_fails_the_repair() {
    let successor = pod("new", 0, "10:00:00");
    let cordoned = "Node/node-0 {spec: {unschedulable: true}};";
    for (before, seen, goes_at, is_lost) in [
        ("", vec![], "10:00:10", true),
        ("", vec![("10:00:05", successor.clone())], "10:00:10", true),
        ("", vec![("10:00:31", successor.clone())], "10:10:30", true),
        // An autoscaler may remove it because it is broken.
        ("", vec![("10:00:05", format!("Node/node-0 {DEAD}; {RETIRING}"))], "10:00:10", true),
        ("", vec![("10:00:31", successor.clone())], "10:10:31", false),
        ("", vec![("10:00:31", successor.clone()), ("10:00:32", RETIRING.to_owned())], "10:00:40", false),
        ("", vec![("10:00:31", successor.clone()), ("10:00:32", cordoned.to_owned())], "10:00:40", false),
        (&RETIRING.replace("node-0", "*"), vec![], "10:00:10", false),
    ] {
        for action in BOTH {
            let mut repair = emptied(action, before, "limits: {timeout: 1h}");
            seen.iter().for_each(|(clock, edits)| drop(repair.at(clock).after(edits)));
            let run = repair.at(goes_at).after("Node/node-0 null; Pod/new-0 {}; Pod/new-0 null");
            let has_failed = run.ends_with("failed NodeLost NodeUnavailable");
            assert!(if is_lost { has_failed } else { repair.status().phase == Phase::Running }, "{action}, {seen:?}: {run}");
            assert!(!is_lost || repair.world.get(SET)["spec"]["updateStrategy"]["type"] == "OnDelete");
        }
    }
}

#[test]
fn a_node_that_goes_with_its_old_pod_is_no_failure() {
    for action in BOTH {
        let run = emptied(action, "", "").after("Node/node-2 null; Pod/old-2 null");
        assert_eq!(run, if action == RollingUpdate { "acting" } else { "verifying" });
    }
}

#[test]
fn a_node_that_the_controller_rolls_and_that_goes_between_two_looks_is_lost_too() {
    let mut repair = begun(RollingUpdate, "", "");
    let unseen = pod("new", 0, "10:00:01") + &waiting("new-0", "ContainerCreating", "");
    let run = repair.at("10:00:05").after(&(unseen + "Pod/old-0 null; Node/node-0 null"));
    assert_eq!(run, "patch DaemonSet, failed NodeLost NodeUnavailable");
}

#[test]
fn there_is_no_success_without_a_node_that_proves_it() {
    for action in BOTH {
        let mut repair = emptied(action, &RETIRING.replace("node-0", "*"), "");
        repair.after("Node/* null; Pod/* null");
        assert_eq!(repair.status().phase, Phase::Resolved, "{action}");
        assert_eq!(repair.world.get(SET)["spec"]["updateStrategy"]["type"], "OnDelete");
    }
}

#[test]
#[rustfmt::skip]
fn the_soak_outlasts_the_liveness_probe_unless_there_is_to_be_none() {
    let failing = warning("Pod/new-0", "10:00:20", "Unhealthy", "Liveness probe failed: refused");
    for (probe, policy, events, last_wait, goes_on) in [
        ("", "", "", "10:00:30", "10:00:31"),
        (LIVENESS, "", "", "10:01:01", "10:01:02"),
        (LIVENESS, "rollout: {soak: 2m}", "", "10:02:00", "10:02:01"),
        // A container that is being killed shows no restart until its grace period is over.
        (LIVENESS, "", &failing, "10:01:31", "10:01:32"),
        ("livenessProbe: {}", "rollout: {soak: 1s}", "", "10:00:31", "10:00:32"),
        ("readinessProbe: {initialDelaySeconds: 300}", "", "", "10:00:30", "10:00:31"),
    ] {
        let mut repair = begun(ReplacePods, &container(probe), policy);
        repair.world.edit(&(pod("new", 0, "10:00:00") + events));
        let runs = [last_wait, goes_on].map(|clock| repair.at(clock).run().replace("patch Lease, ", ""));
        assert_eq!(runs, ["verifying", "evict old-1, verifying"], "{probe} {policy}");
    }
    let mut repair = begun(ReplacePods, &container(LIVENESS), "rollout: {soak: 0s}");
    assert_eq!(repair.after(&pod("new", 0, "10:00:00")), "evict old-1, verifying");
    // The controller reads no Events, so it is always given the grace period too.
    assert_eq!(begun(RollingUpdate, &container(LIVENESS), "").world.get(SET)["spec"]["minReadySeconds"], 91);
}

#[test]
fn a_pod_that_its_liveness_probe_kills_during_the_soak_fails_the_repair() {
    let killed = "Pod/new-0 {status: {containerStatuses: [{name: agent, restartCount: 1, state: {running: {}},
        lastState: {terminated: {reason: Completed, exitCode: 0, finishedAt: 10:00:52}}}]}}";
    for action in BOTH {
        let mut repair = emptied(action, &container(LIVENESS), "");
        repair.at("10:00:40").after(&pod("new", 0, "10:00:00"));
        assert_eq!(repair.at("10:00:53").after(killed), format!("{}, failed PodsFailed CrashLoop", undo(action)));
    }
}

#[test]
fn a_skipped_node_keeps_its_pod_and_no_success_is_claimed_for_it() {
    // Nothing is asked of a skipped node either.
    for state in [TAINTED, DEAD, "{status: {allocatable: {pods: 0}}}", "{}"] {
        let world = world(&format!("{GPU} Node/node-2 {state}"));
        assert_eq!(world.clone().repair(RollingUpdate, SKIP).plan(), "does not fit");
        let mut repair = world.repair(ReplacePods, SKIP);
        assert_eq!(repair.run(), "create Lease, evict old-0, evict old-1, verifying", "{state}");
        let run = repair.after(&(pod("new", 0, "10:00:00") + &pod("new", 1, "10:00:00")));
        assert_eq!((run.as_str(), repair.status().phase), ("delete Lease, DoneInPart", Phase::Observed), "{state}");
        assert!(repair.status().message.ends_with("only skipped nodes are left: node-2"));
    }
}

#[test]
fn a_selector_that_skips_no_old_pod_changes_nothing() {
    for edits in [String::new(), format!("{GPU} Pod/old-2 null; {}", pod("new", 2, "09:00:00"))] {
        assert_eq!(outcome(&world(&edits), "rollout: {skipNodes: {matchLabels: {dedicated: gpu}}}"), "goes", "{edits}");
    }
}

#[test]
fn a_label_that_comes_midway_stops_a_rolling_update_and_hides_no_failure() {
    let policy = "rollout: {skipNodes: {matchLabels: {dedicated: gpu}}}";
    assert_eq!(begun(RollingUpdate, "", policy).after(GPU), "patch DaemonSet, superseded, NoAction");
    let late = GPU.replace("node-2", "node-0") + &crashing(0);
    assert_eq!(begun(ReplacePods, "", policy).after(&late), "delete Lease, failed PodsFailed CrashLoop");
}

#[test]
#[rustfmt::skip]
fn a_node_that_takes_no_pod_holds_only_its_own_eviction() {
    let not_ready = |message: &str| format!("{{status: {{conditions: [{{type: Ready, status: False, message: '{message}'}}]}}}}");
    let no_cni = not_ready("container runtime network not ready: reason:NetworkPluginNotReady");
    for (node, expected) in [
        (TAINTED, "Unsafe UntoleratedTaint | create Lease, evict old-1, verifying"),
        (&not_ready("PLEG is not healthy"), "Unsafe NodeUnavailable | create Lease, evict old-1, verifying"),
        (&not_ready("[NetworkPluginNotReady, PLEG is not healthy]"), "Unsafe NodeUnavailable | create Lease, evict old-1, verifying"),
        (&no_cni, "goes"),
    ] {
        assert_eq!(outcome(&world(&format!("Node/node-0 {node}")), ""), expected, "{node}");
    }
    let needs_the_cni = world(&(template("hostNetwork: null") + "Node/* " + &no_cni));
    assert_eq!(outcome(&needs_the_cni, ""), "Unsafe NodeUnavailable");
}
