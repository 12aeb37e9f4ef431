use super::*;
use crate::{
    engine::{Certainty, Verdict},
    testing::time,
};

/// Makes `new-0` unready, with these container statuses.
fn unready(statuses: &str) -> String {
    format!("Pod/new-0 {{status: {{conditions: [], {statuses}}}}};")
}

pub fn finished() -> World {
    rolling().with("Pod/old-* null").with(&(pod("new", 1, "09:00:00") + &pod("new", 2, "09:00:00")))
}

#[test]
#[rustfmt::skip]
fn only_old_pods_under_on_delete_are_a_stall() {
    let all_new = format!("Pod/old-* null; {}", pod("new", 0, "09:00:00"));
    for (edits, expected) in [
        ("", "OnDeleteStrategy"),
        ("DaemonSet/agent {status: {updatedNumberScheduled: null}}", "OnDeleteStrategy"),
        ("DaemonSet/agent {spec: {updateStrategy: {type: RollingUpdate}}}", "Undecided"),
        ("DaemonSet/agent {metadata: {generation: 2}, status: {observedGeneration: 1}}", "Undecided"),
        ("DaemonSet/agent {metadata: {deletionTimestamp: 09:59:00}}", "Undecided"),
        ("Pod/old-* {metadata: {deletionTimestamp: 09:59:00}}", "Undecided"),
        (&all_new, "Healthy"),
        (&(all_new.clone() + &unready("")), "Undecided"),
        // The template went back, and the controller renumbered the revision that the pods run.
        ("ControllerRevision/old {revision: 3}; DaemonSet/agent {status: {updatedNumberScheduled: 3}}", "Healthy"),
    ] {
        assert_eq!(on_delete(Problem::OnDeleteRolloutStalled).with(edits).diagnosis(), expected, "{edits}");
    }
}

#[test]
fn replacing_pods_by_hand_is_progress_and_a_node_that_joins_is_not() {
    for (edits, expected) in [
        (format!("Pod/old-0 null; {}", pod("new", 0, "09:55:00")), Certainty::UnlessProgressing(time("09:55:00"))),
        (
            node(3) + &pod("new", 3, "09:55:00") + "Node/node-3 {metadata: {creationTimestamp: 09:54:00}}",
            Certainty::Definite,
        ),
    ] {
        let verdict = on_delete(Problem::OnDeleteRolloutStalled).with(&edits).verdict();
        assert!(matches!(&verdict, Verdict::Stuck(it) if it.certainty == expected), "{edits}: {verdict:?}");
    }
}

#[test]
fn a_daemon_set_alone_in_the_files_is_judged_by_its_counters() {
    let counters = "DaemonSet/agent {status: {desiredNumberScheduled: 3, currentNumberScheduled: 3}}";
    let world = on_delete(Problem::OnDeleteRolloutStalled).with("Pod/* null; Node/* null; ControllerRevision/* null");
    assert!(world.with(counters).in_files().words().starts_with("3 of 3 pods run an old revision"));
}

#[test]
fn files_with_some_of_the_pods_are_judged_by_the_counters_too() {
    let counters = "DaemonSet/agent {status: {desiredNumberScheduled: 3, currentNumberScheduled: 3}}";
    let world = on_delete(Problem::OnDeleteRolloutStalled).with("Pod/old-* null").with(&pod("new", 0, "09:00:00"));
    assert!(world.with(counters).in_files().words().starts_with("2 of 3 pods run an old revision"));
}

#[test]
#[rustfmt::skip]
fn container_states_name_the_cause() {
    let looping = "state: {waiting: {reason: CrashLoopBackOff}}";
    let after = |exit: &str| format!("containerStatuses: [{{name: agent, {looping}, lastState: {{terminated: {{{exit}}}}}}}]");
    let sidecar = "{name: proxy, ready: true, restartCount: 4, state: {running: {}}, lastState: {terminated: {exitCode: 1}}}";
    let unready_since = |exit: &str| format!("containerStatuses: [{{name: agent, restartCount: 2, state: {{running: {{}}}},
        lastState: {{terminated: {{exitCode: 1, finishedAt: {exit}}}}}}}]");
    let unpulled = "{name: agent, state: {waiting: {reason: ErrImagePull, message: manifest unknown}}}";
    for (statuses, expected) in [
        (after("reason: Error, exitCode: 1"), "CrashLoop"),
        (after("reason: Completed, exitCode: 0"), "CrashLoop"),
        (after("reason: OOMKilled, exitCode: 137"), "OutOfMemory"),
        (after("reason: StartError, exitCode: 128, message: container init was OOM-killed"), "OutOfMemory"),
        (after("reason: Error, exitCode: 255, message: 'exec /agent: exec format error'"), "ImageWrongPlatform"),
        (after("reason: Error, exitCode: 1, message: 'the program says: network not ready'"), "CrashLoop"),
        (format!("initContainerStatuses: [{unpulled}]"), "ImageNotFound"),
        (format!("initContainerStatuses: [{{state: {{terminated: {{exitCode: 0}}}}}}], containerStatuses: [{unpulled}]"), "ImageNotFound"),
        // A container that is healthy is not to blame, whatever its past.
        (format!("containerStatuses: [{sidecar}, {unpulled}]"), "ImageNotFound"),
        (format!("containerStatuses: [{sidecar}, {{name: agent, state: {{running: {{}}}}}}]"), "in time Unknown"),
        (unready_since("09:55:00"), "CrashLoop"),
        (unready_since("09:00:00"), "in time Unknown"),
        ("phase: Failed, reason: OutOfcpu".to_owned(), "InsufficientResources"),
        ("phase: Failed, reason: Evicted".to_owned(), "Evicted"),
    ] {
        assert_eq!(rolling().with(&unready(&statuses)).diagnosis(), expected, "{statuses}");
    }
}

#[test]
#[rustfmt::skip]
fn an_event_that_may_be_older_than_its_cure_decides_nothing() {
    let mount = warning("Pod/new-0", "09:01:00", "FailedMount", r#"configmap "settings" not found"#);
    let creating = waiting("new-0", "ContainerCreating", "");
    let pull = |clock, message| warning("Pod/new-0", clock, "Failed", message);
    let refusal = |clock| warning("DaemonSet/agent", clock, "FailedCreate", "exceeded quota: q");
    for (edits, expected) in [
        (creating.clone() + &mount, "MissingReference"),
        (creating.clone() + &mount + &warning("Pod/new-0", "09:02:00", "FailedMount", "Unable to attach or mount volumes"), "MissingReference"),
        (unready("containerStatuses: [{name: agent, state: {running: {}}}]") + &mount, "in time Unknown"),
        (creating.clone() + &mount + "Pod/new-0 {metadata: {uid: recreated}}", "in time Unknown"),
        (creating.clone() + &pull("09:01:00", "manifest unknown"), "in time Unknown"),
        (creating + &warning("Pod/new-0", "09:01:00", "FailedToRetrieveImagePullSecret", r#"secret "a" not found"#), "in time Unknown"),
        (waiting("new-0", "ImagePullBackOff", "") + &pull("09:01:00", "no such host") + &pull("09:30:00", "manifest unknown"), "ImageNotFound"),
        (refusal("09:30:00"), "QuotaExceeded"),
        (refusal("08:30:00"), "in time Unknown"),
    ] {
        assert_eq!(rolling().with(&edits).diagnosis(), expected, "{edits}");
    }
    assert_eq!(finished().with(&refusal("09:30:00")).diagnosis(), "Healthy");
}

#[test]
#[rustfmt::skip]
fn nodes_are_at_fault_only_where_the_rollout_needs_them() {
    let misscheduled = "DaemonSet/agent {status: {numberMisscheduled: 1, desiredNumberScheduled: 2}}";
    for (situation, world, expected) in [
        ("finished", finished(), "Healthy"),
        ("a taint strands a pod", finished().with(&format!("Node/node-1 {TAINTED}; {misscheduled}")), "UntoleratedTaint"),
        ("it never ran on the tainted node", finished().with(&format!("{} Node/node-3 {TAINTED}", node(3))), "Healthy"),
        ("a dead node stops the rollout", rolling().with(&format!("Node/node-1 {DEAD}")), "NodeUnavailable"),
        ("a node dies after the rollout", finished().with(&format!("{} Node/node-0 {DEAD}", unready(""))), "Healthy"),
        ("only an old pod crashes", rolling().with(&waiting("old-1", "CrashLoopBackOff", "")), "in time CrashLoop"),
        ("a paused Deployment", deployment().with("Deployment/web {spec: {paused: true}}"), "Healthy"),
        ("a Deployment that is starting", deployment(), "in time NeverScheduled"),
        ("one that gave up", deployment().with("Deployment/web {status: {conditions: [{type: Progressing, status: False}]}}"), "NeverScheduled"),
    ] {
        assert_eq!(world.diagnosis(), expected, "{situation}");
    }
}

#[test]
#[rustfmt::skip]
fn the_nodes_settle_what_the_scheduler_leaves_open() {
    let unnamed = "0/2 nodes are available: 2 node(s) had untolerated taint(s).";
    let mixed = "0/2 nodes are available: 1 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }, \
                 1 node(s) didn't match Pod's node affinity/selector.";
    let control_plane = "Node/node-0 {metadata: {labels: {role: cp}},
        spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}};";
    let down = "{spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]}}";
    let selecting = |role| format!("Pod/new-0 {{spec: {{nodeSelector: {{role: {role}}}}}}};");
    for (message, edits, expected) in [
        (unnamed, format!("Node/* {TAINTED}"), "UntoleratedTaint"),
        (unnamed, selecting("gpu") + control_plane, "NoMatchingNode"),
        (unnamed, format!("Node/* {down}"), "NodeUnavailable"),
        (unnamed, format!("{control_plane} Node/node-1 {down}"), "NodeUnavailable"),
        (unnamed, "Node/* null".to_owned(), "UntoleratedTaint"),
        ("1 node(s) had untolerated taint(s), 3 node(s) didn't match Pod's node affinity/selector.", "Node/* null".to_owned(), "in time Unknown"),
        (mixed, selecting("gpu") + control_plane, "NoMatchingNode"),
        (mixed, selecting("cp") + control_plane, "UntoleratedTaint"),
    ] {
        assert_eq!(deployment().with(&unschedulable(message)).with(&edits).diagnosis(), expected, "{message} {edits}");
    }
}

#[test]
#[rustfmt::skip]
fn causes_are_specific() {
    let denied = waiting("new-0", "ErrImagePull", "401 Unauthorized");
    let asks = |cpu| format!("{{spec: {{nodeName: node-0, containers: [{{ports: [{{containerPort: 9100, hostPort: 9100}}], resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}");
    let crowded = format!("Pod/new-0 {}; Pod/other {};", asks("1"), asks("1500m"));
    for (edits, expected) in [
        (denied.clone(), "no pull secret was sent"),
        (denied + "Pod/new-0 {spec: {imagePullSecrets: [{name: login}]}}", "the pod has the pull secrets login"),
        (waiting("new-0", "ErrImagePull", r#"Head "https://mirror.example/v2/a": i/o timeout"#), "reach the registry mirror.example"),
        (unschedulable("1 Insufficient cpu") + &crowded, "node-0 is 500m cpu short"),
        (unschedulable("1 node(s) didn't have free ports") + &crowded, "Pod ns/other holds 9100/TCP on node-0"),
        (unschedulable("1 node(s) had untolerated taint(s)") + "Node/node-0 " + TAINTED, "the taint dedicated=db:NoSchedule"),
        (waiting("new-0", "CreateContainerConfigError", r#"secret "token" not found"#), "needs the Secret token"),
        (unready("") + &warning("Pod/new-0", "09:30:00", "Unhealthy", "Readiness probe failed"), "Unhealthy: Readiness probe failed"),
    ] {
        let words = rolling().with(&edits).words();
        assert!(words.contains(expected), "{expected} is not in:\n{words}");
    }
}

#[test]
fn five_hundred_pods_with_one_bad_image_are_one_cause() {
    let mut world = rolling().with("Pod/old-* null").with(&waiting("new-0", "ErrImagePull", "manifest unknown"));
    for index in 1..500 {
        let mut pod = world.get("Pod/new-0").clone();
        pod["metadata"]["name"] = format!("new-{index}").into();
        pod["spec"]["nodeName"] = format!("node-{index}").into();
        world.set(&format!("Pod/new-{index}"), pod);
    }
    let causes = world.causes();
    let shape: Vec<_> = causes.iter().map(|it| (it.reason.as_str(), it.places.len(), it.evidence.len())).collect();
    assert_eq!(shape, [("ImageNotFound", 500, 6)]);
}
