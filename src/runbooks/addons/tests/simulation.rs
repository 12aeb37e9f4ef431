use super::*;
use crate::{
    api::Action,
    testing::{
        daemon_set::SAME_IMAGE,
        daemon_set_controller::{self, is_on_delete, is_rolled_out},
        simulation::{End, Scenario},
    },
};

const APP: &str = "App/c-antrea";

/// kapp-controller between two of its syncs, and Tanzu's mirror of its status.
///
/// Only a new generation of the App deploys, so a pause that is lifted before it reaches the App does nothing.
fn kapp_controller(world: &mut World) {
    world.set(APP, json!({"spec": {"paused": world.get(INSTALL)["spec"]["paused"]}}));
    let app = world.get(APP);
    if app["spec"]["paused"] == true || app["status"]["observedGeneration"] == app["metadata"]["generation"] {
        return;
    }
    let state = if is_rolled_out(world) { "ReconcileSucceeded" } else { "ReconcileFailed" };
    for key in [APP, INSTALL] {
        let (generation, condition) =
            (&world.get(key)["metadata"]["generation"], json!({"type": state, "status": "True"}));
        world.set(key, json!({"status": {"observedGeneration": generation, "conditions": [condition]}}));
    }
    world.edit(&shows(&[&format!("Antrea-{state}")], ""));
}

fn scenario(action: Action, edits: &str) -> Scenario {
    Scenario {
        world: world(edits).with("App/c-antrea {spec: {}, status: {observedGeneration: 2}}"),
        action,
        policy: "",
        controllers: |world| {
            daemon_set_controller::step(world);
            kapp_controller(world);
        },
        undo_reads: &["connect", "get daemonsets", "list packageinstalls"],
        is_restored: |world| is_on_delete(world) && world.get(INSTALL)["spec"]["paused"].is_null(),
        is_cured: |world| {
            is_rolled_out(world) && world.get(INSTALL)["status"]["conditions"][0]["type"] == "ReconcileSucceeded"
        },
        end: End::Cured,
    }
}

#[test]
fn retry_addon() {
    scenario(RetryAddon, &recovered()).simulate();
}

#[test]
fn replace_pods() {
    scenario(ReplacePods, "").simulate();
}

#[test]
fn rolling_update() {
    scenario(RollingUpdate, SAME_IMAGE).simulate();
}
