//! What is healthy gets no finding, and what only looks healthy does.

use super::{diagnosis::finished, *};
use crate::engine::{Verdict, seconds};

/// Whether `diagnose` would report it, with its usual patience.
fn is_reported(world: &World) -> bool {
    matches!(world.verdict(), Verdict::Stuck(it) if it.certainty.is_ripe(seconds(600), world.now))
}

/// Makes `new-0` a pod that is Ready, after a run of some seconds that ended at a time.
fn restarted(times: u32, started: &str, ended: &str) -> String {
    format!(
        "Pod/new-0 {{status: {{containerStatuses: [{{name: agent, ready: true, restartCount: {times},
           state: {{running: {{startedAt: {ended}}}}},
           lastState: {{terminated: {{exitCode: 1, reason: Error, startedAt: {started}, finishedAt: {ended}}}}}}}]}}}};"
    )
}

#[test]
#[rustfmt::skip]
fn ordinary_things_are_not_reported() {
    let starting = pod("new", 0, "09:58:00") + &waiting("new-0", "ContainerCreating", "");
    let taint = |key: &str| format!("Node/node-0 {{spec: {{taints: [{{key: {key}, effect: NoSchedule}}]}}}};");
    let joining = waiting("new-0", "ContainerCreating", "") + &warning("Pod/new-0", "09:59:50", "NetworkNotReady", "network is not ready: NetworkPluginNotReady")
        + "Node/node-0 {metadata: {creationTimestamp: 09:59:00}}; Pod/new-0 {metadata: {creationTimestamp: 09:59:00}};";
    let first_consumer = "Pod/new-0 {metadata: {creationTimestamp: 09:59:50}, spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}};
        PersistentVolumeClaim/data {status: {phase: Pending}};
        Event/wait {type: Normal, reason: WaitForFirstConsumer, message: waiting for first consumer to be created before binding,
          lastTimestamp: 09:59:51, involvedObject: {kind: PersistentVolumeClaim, name: data, uid: data}}";
    for (situation, world) in [
        ("a slow rollout that progresses", rolling().with(&starting)),
        ("one restart long ago", finished().with(&restarted(1, "01:00:00", "02:00:00"))),
        ("many restarts long ago", finished().with(&restarted(40, "01:59:50", "02:00:00"))),
        ("one restart just now", finished().with(&restarted(1, "09:59:40", "09:59:50"))),
        ("a claim that waits for its first consumer", deployment().with(first_consumer)),
        ("no replicas", deployment().with("Pod/* null; Deployment/web {spec: {replicas: 0}, status: {replicas: 0, updatedReplicas: 0}}")),
        ("paused", deployment().with("Deployment/web {spec: {paused: true}}")),
        ("a node that joins", finished().with(&joining)),
        ("a node that the autoscaler removes", finished().with(&taint("ToBeDeletedByClusterAutoscaler"))),
        ("a node that Karpenter removes", finished().with(&taint("karpenter.sh/disrupted"))),
    ] {
        assert!(!is_reported(&world), "{situation}: {}", world.words());
    }
}

#[test]
fn a_crash_loop_is_stuck_in_its_ready_moment_and_after_the_template_is_put_back() {
    assert_eq!(finished().with(&restarted(5, "09:59:47", "09:59:55")).diagnosis(), "CrashLoop");
    let put_back = on_delete(Problem::RolloutBlocked).with(&waiting("old-1", "CrashLoopBackOff", ""));
    assert_eq!(put_back.diagnosis(), "CrashLoop BrokenPodNotReplaced");
}

#[test]
fn no_advice_is_to_tolerate_a_taint_that_the_system_has_set() {
    for key in [
        "node.kubernetes.io/disk-pressure",
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unschedulable",
        "ToBeDeletedByClusterAutoscaler",
        "karpenter.sh/disrupted",
        "karpenter.sh/unregistered",
    ] {
        let message = format!("0/2 nodes are available: 2 node(s) had untolerated taint {{{key}: }}.");
        for nodes in
            [format!("Node/* {{spec: {{taints: [{{key: {key}, effect: NoSchedule}}]}}}}"), "Node/* null".to_owned()]
        {
            let causes = deployment().with(&unschedulable(&message)).with(&nodes).causes();
            let advice = causes.iter().flat_map(|cause| &cause.advice).map(ToString::to_string).collect::<String>();
            assert!(!causes.is_empty() && !advice.contains("toleration"), "{key}: {advice}");
        }
    }
}

#[test]
fn a_change_that_the_controller_never_sees_is_reported_in_time() {
    let changed = |clock: &str| {
        finished().with(&format!(
            "{SET} {{metadata: {{generation: 9, managedFields: [{{manager: helm, time: {clock}}}]}}, status: {{observedGeneration: 8}}}}"
        ))
    };
    assert!(is_reported(&changed("09:00:00")) && !is_reported(&changed("09:59:00")));
}
