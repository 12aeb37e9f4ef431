//! Since when a workload has been healthy, by its own objects.

use super::{node_check::neighbour, *};
use crate::{
    engine::BakeHealth,
    runbooks::replace::{BakeRequest, inspect},
    testing::time,
};

#[test]
fn only_trouble_moves_the_start_of_a_bake() {
    let crash = |pod: &str, at: &str| {
        format!(
            "Pod/{pod} {{status: {{containerStatuses: [{{name: agent, restartCount: 1, state: {{running: {{}}}},
            lastState: {{terminated: {{reason: Error, startedAt: 08:00:00, finishedAt: {at}}}}}}}]}}}};"
        )
    };
    let unready = |pod: &str, at: &str| {
        format!("Pod/{pod} {{status: {{conditions: [{{type: Ready, status: False, lastTransitionTime: {at}}}]}}}};")
    };
    let joins = "Node/node-2 {metadata: {creationTimestamp: 09:58:00}};".to_owned() + &pod("new", 2, "09:58:30");
    let retires = "Node/node-1 {spec: {taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}};";
    let harm = "Node/node-1 {status: {conditions: [{type: Ready, status: True}, {type: KernelDeadlock, status: True, lastTransitionTime: 09:11:00}]}}";
    let metrics = "metrics: [{name: drops, query: $(node)}]";
    for (edits, rollout, expected) in [
        ("", "", "09:10:00"),
        (&joins, "", "09:10:00"),
        (&(joins.clone() + &crash("new-2", "09:59:00")), "", "09:59:00"),
        (&(retires.to_owned() + &unready("new-1", "09:59:00")), "", "09:10:00"),
        (&crash("new-0", "09:40:00"), "", "09:40:00"),
        (&unready("new-0", "09:59:00"), "", "the pod new-0 is not Ready"),
        (&("Pod/new-0 null;".to_owned() + &pod("old", 0, "08:00:00")), "", "Rolling"),
        (&unready("web-1", "09:12:00"), "", "the node node-1 is harmed"),
        (&unready("web-1", "09:12:00"), "waive: [NodeHealth]", "09:10:00"),
        (&unready("web-1", "09:55:00"), "", "09:10:00"),
        (&crash("web-1", "09:15:00"), "", "09:15:00"),
        (harm, "", "KernelDeadlock"),
        (
            "Node/node-1 {status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: 09:59:00}]}}",
            "",
            "Unknown(\"the node node-1 has just gone down",
        ),
        (&(joins.clone() + &crash("web-2", "09:59:00")), "", "09:10:00"),
        ("Node/* {metric: 1}", metrics, "09:10:00"),
        ("Node/* {metric: 0}", metrics, "Troubled(\"the metric drops fails"),
        ("", metrics, "Unknown(\"the metric drops has no answer"),
    ] {
        let rolled: String = (0..3).map(|node| pod("new", node, "09:10:00") + &neighbour("web", node)).collect();
        let world = World::new(Problem::OnDeleteRolloutStalled, SET, &[]).with(&stalled(3)).with("Pod/old-* null");
        let world = world.with(&rolled).with(edits);
        let (key, rollout) = (world.key().clone(), crate::testing::yaml(&format!("{{{rollout}}}")));
        let request = BakeRequest { key: &key, rollout: &rollout, proofs: &[], now: time("10:00:00") };
        let health =
            futures::FutureExt::now_or_never(inspect(&world.live_reader(), &request)).unwrap().unwrap().unwrap().health;
        let said = if let BakeHealth::HealthySince(since) = health { since.to_string() } else { format!("{health:?}") };
        assert!(said.contains(expected), "{edits}: {said}");
    }
}

#[test]
fn only_a_pod_from_before_the_rollout_shows_that_a_template_is_a_return() {
    for (pod_since, is_return) in [("08:10:00", true), ("09:50:00", false)] {
        let ages = "ControllerRevision/new {metadata: {creationTimestamp: 08:00:00}}; ControllerRevision/old {metadata: {creationTimestamp: 09:00:00}};";
        let world = World::new(Problem::OnDeleteRolloutStalled, SET, &[]).with(&stalled(2)).with(ages);
        let world = world.with("Pod/old-1 null").with(&pod("new", 1, pod_since));
        let (reader, request) = (
            world.live_reader(),
            crate::engine::GatherRequest::new(world.key(), crate::engine::Depth::Plan, world.now),
        );
        let gathered = crate::engine::Runbook::gather(&crate::runbooks::workloads::OnDeleteRunbook, &reader, &request);
        let change = futures::FutureExt::now_or_never(gathered).unwrap().unwrap().unwrap().change(&Default::default());
        assert!(matches!(change, crate::engine::Change::Template(it) if it.is_return == is_return), "{pod_since}");
    }
}
