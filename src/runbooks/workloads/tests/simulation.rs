use super::*;
use crate::testing::{
    daemon_set_controller::{self, BAD_VERSION, is_on_delete, is_rolled_out, restored_pods},
    simulation::{End, Scenario},
    stateful_set,
};

fn scenario(action: Action) -> Scenario {
    Scenario {
        world: World::new(Problem::OnDeleteRolloutStalled, SET, &[]).with(&stalled(2)),
        action,
        policy: "rollout: {restoreStrategy: true}",
        controllers: daemon_set_controller::step,
        undo_reads: &["get daemonsets"],
        is_restored: is_on_delete,
        is_cured: is_rolled_out,
        end: End::Cured,
    }
}

fn bad_version(action: Action) -> Scenario {
    let scenario = scenario(action);
    let end = End::Failed { reason: "PodsFailed", leaves: |world| world.all("Pod/old-").count() == 1 };
    Scenario { world: scenario.world.with(SAME_IMAGE).with(BAD_VERSION), end, ..scenario }
}

fn restoring(action: Action) -> Scenario {
    let end = End::Failed { reason: "Restored", leaves: |world| restored_pods(world) == Some(1) };
    Scenario { policy: "rollout: {onFailure: Restore}", end, ..bad_version(action) }
}

fn has_started_a_successor(world: &World) -> bool {
    !world.get("Pod/new-0")["status"].is_null()
}

#[test]
fn replace_pods() {
    scenario(ReplacePods).simulate();
}

#[test]
fn rolling_update() {
    scenario(RollingUpdate).simulate();
}

#[test]
fn a_bad_version_costs_one_pod_under_replace_pods() {
    bad_version(ReplacePods).simulate();
}

#[test]
fn a_bad_version_costs_one_pod_under_rolling_update() {
    bad_version(RollingUpdate).simulate();
}

#[test]
fn the_old_pod_is_put_back_under_replace_pods() {
    restoring(ReplacePods).simulate();
}

#[test]
fn the_old_pod_is_put_back_under_rolling_update() {
    restoring(RollingUpdate).simulate_from(has_started_a_successor);
}

/// The new pod is Ready, and its node's network is down for as long as it runs.
fn harming(action: Action, policy: &'static str, end: End) -> Scenario {
    let controllers = |world: &mut World| {
        daemon_set_controller::step(world);
        let is_down = !world.get("Pod/new-0")["status"].is_null();
        if is_down != (world.get("Node/node-0")["status"]["conditions"][1]["status"] == true) {
            let conditions = format!(
                "[{{type: Ready, status: True}}, {{type: NetworkUnavailable, status: {is_down}, lastTransitionTime: NOW}}]"
            );
            node_check::edit(world, &format!("Node/node-0 {{status: {{conditions: {conditions}}}}}"));
        }
    };
    let scenario = scenario(action);
    Scenario { world: scenario.world.with(SAME_IMAGE), controllers, policy, end, ..scenario }
}

#[test]
fn a_harmful_version_costs_one_node_under_rolling_update() {
    let end = End::Failed { reason: "NodeHarmed", leaves: |world| world.all("Pod/old-").count() == 1 };
    harming(RollingUpdate, "", end).simulate_from(has_started_a_successor);
}

#[test]
fn a_harmful_pod_is_replaced_by_the_old_one() {
    let end = End::Failed { reason: "Restored", leaves: |world| restored_pods(world) == Some(1) };
    harming(ReplacePods, "rollout: {onFailure: Restore}", end).simulate_from(has_started_a_successor);
}

#[test]
fn two_old_pods_are_put_back() {
    let end = End::Failed { reason: "Restored", leaves: |world| restored_pods(world) == Some(2) };
    Scenario { policy: "rollout: {onFailure: Restore, maxUnavailable: 2}", end, ..restoring(ReplacePods) }
        .simulate_from(has_started_a_successor);
}

#[test]
fn a_stateful_set_loses_its_broken_pod_and_then_its_old_one() {
    let edits = stateful_set::with_pods("OnDelete", ["old", "new", "bad"]) + &waiting("db-2", "CrashLoopBackOff", "");
    Scenario {
        world: World::new(Problem::StatefulSetRolloutStalled, stateful_set::KEY, &[]).with(&edits),
        action: ReplacePods,
        policy: "rollout: {allowDeliberate: [ns/db]}",
        controllers: stateful_set::step,
        undo_reads: &["get statefulsets"],
        is_restored: |_| true,
        is_cured: stateful_set::is_rolled_out,
        end: End::Cured,
    }
    .simulate();
}
