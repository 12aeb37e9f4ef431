//! What counts against a version on its node, and what must not stop a repair.

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::{
    api::Phase,
    engine::{after, seconds},
    testing::{daemon_set_controller, time},
};

/// A Ready pod `APP-NODE` of an application.
pub fn neighbour(app: &str, node: usize) -> String {
    format!(
        "Pod/{app}-{node} {{metadata: {{labels: {{app: {app}}}, ownerReferences: [{{kind: ReplicaSet, uid: {app}, controller: true}}]}},
        spec: {{nodeName: node-{node}}}, status: {{phase: Running, conditions: [{{type: Ready, status: True, lastTransitionTime: 08:00:00}}]}}}};"
    )
}

/// In these edits, NOW stands for the time at which they are made.
fn ready(pod: &str, status: &str) -> String {
    format!("Pod/{pod} {{status: {{conditions: [{{type: Ready, status: {status}, lastTransitionTime: NOW}}]}}}};")
}

fn restart(pod: &str, count: u32, reason: &str, began: &str) -> String {
    format!(
        "Pod/{pod} {{status: {{containerStatuses: [{{name: main, restartCount: {count}, state: {{running: {{startedAt: NOW}}}},
        lastState: {{terminated: {{reason: {reason}, startedAt: {began}, finishedAt: NOW}}}}}}]}}}};"
    )
}

fn condition(node: usize, name: &str, status: &str) -> String {
    format!(
        "Node/node-{node} {{status: {{conditions: [{{type: Ready, status: True}}, {{type: {name}, status: {status}, lastTransitionTime: NOW}}]}}}};"
    )
}

fn arrives(reason: &str, message: &str) -> String {
    let event = json!({"type": "Warning", "reason": reason, "message": message, "lastTimestamp": "NOW", "involvedObject": {"kind": "Pod", "name": "late"}});
    format!(
        "Pod/late {{metadata: {{creationTimestamp: NOW}}, spec: {{nodeName: node-0}}, status: {{phase: Pending,
        containerStatuses: [{{name: main, state: {{waiting: {{reason: ContainerCreating}}}}}}]}}}}; Event/late {event};"
    )
}

pub fn cluster(nodes: usize) -> World {
    let neighbours: String = (0..nodes).map(|node| neighbour("web", node)).collect();
    World::new(Problem::OnDeleteRolloutStalled, SET, &[Budget::KIND])
        .with(&stalled(nodes))
        .with(SAME_IMAGE)
        .with(&neighbours)
}

pub fn edit(world: &mut World, edits: &str) {
    world.edit(&edits.replace("NOW", &world.now.strftime("%T").to_string()));
}

/// Plays the controller and `others` in steps of some seconds, until the repair has ended or the time is up.
pub fn play(repair: &mut Harness, step: i64, most: i64, mut others: impl FnMut(&mut World)) -> String {
    let end = after(repair.world.now, seconds(most));
    loop {
        repair.run();
        if matches!(repair.status().phase, Phase::Succeeded | Phase::Failed) || end <= repair.world.now {
            let touched = repair.world.all("Pod/new-").count();
            return format!("{} {touched}", repair.status().reason);
        }
        repair.world.now = after(repair.world.now, seconds(step));
        daemon_set_controller::step(&mut repair.world);
        others(&mut repair.world);
    }
}

/// Each edit is made once, so many seconds after the new pod on a node has come.
fn rollout(world: World, action: Action, policy: &str, node: usize, edits: &[(i64, &str)]) -> (String, Harness) {
    let (mut repair, mut edits, mut came) = (world.repair(action, policy), edits.iter().peekable(), None);
    let end = play(&mut repair, 3, 900, |world| {
        if !world.get(&format!("Pod/new-{node}"))["status"].is_null() {
            came.get_or_insert(world.now);
        }
        while let Some((_, edits)) =
            edits.next_if(|(delay, _)| came.is_some_and(|came| after(came, seconds(*delay)) <= world.now))
        {
            edit(world, edits);
        }
    });
    (end, repair)
}

#[test]
fn harm_that_shows_at_once_costs_one_node() {
    for (harm, said) in [
        (ready("web-0", "False"), "ns/web-0 is no longer Ready"),
        (restart("web-0", 1, "Error", "08:00:00"), "ns/web-0 has restarted"),
        (restart("web-0", 1, "Unknown", "08:00:00"), "rebooted"),
        ("Node/node-0 {status: {nodeInfo: {bootID: second}}}".to_owned(), "rebooted"),
        (arrives("FailedCreatePodSandBox", "failed to setup network for sandbox"), "ns/late gets no sandbox"),
        (
            arrives("FailedMount", "driver name disk.example not found in the list of registered CSI drivers"),
            "no mount",
        ),
        ("Node/node-0 {hasNetwork: false}".to_owned(), "a probe on the pod network gets no sandbox"),
        (condition(0, "NetworkUnavailable", "True"), "NetworkUnavailable=True"),
        (condition(0, "MemoryPressure", "True"), "MemoryPressure=True"),
        (condition(0, "KernelDeadlock", "True"), "KernelDeadlock=True"),
        (condition(0, "KernelDeadlock", "True") + "Node/node-0 {spec: {unschedulable: true}}", "KernelDeadlock=True"),
        (condition(0, "NetworkingReady", "False"), "NetworkingReady=False"),
        (condition(0, "StorageNotReady", "True"), "StorageNotReady=True"),
    ] {
        for action in BOTH {
            let world = cluster(3).with("Node/* {status: {nodeInfo: {bootID: first}}}");
            let (end, repair) = rollout(world, action, "", 0, &[(0, &harm)]);
            let message = &repair.status().message;
            assert!(
                end == "NodeHarmed 1" && message.contains("node-0") && message.contains(said),
                "{action} {said}: {end}: {message}"
            );
            assert!(daemon_set_controller::is_on_delete(&repair.world));
        }
    }
}

#[test]
fn later_harm_costs_one_more_node_for_each_soak_and_the_last_node_counts_too() {
    let flaps: Vec<_> = (1..4)
        .flat_map(|minute| [(60 * minute, ready("new-0", "False")), (60 * minute + 3, ready("new-0", "True"))])
        .collect();
    let flaps: Vec<_> = flaps.iter().map(|(delay, edits)| (*delay, edits.as_str())).collect();
    for action in BOTH {
        for (node, edits, expected) in [
            (0, &[(45, &*ready("web-0", "False"))][..], "NodeHarmed 2"),
            (0, &[(39, "Node/node-0 {hasNetwork: false}")], "NodeHarmed 2"),
            (0, &[(120, &ready("web-0", "False"))], "NodeHarmed 4"),
            (4, &[(6, &ready("web-4", "False"))], "NodeHarmed 5"),
            (0, &flaps, "NodeHarmed 2"),
        ] {
            assert_eq!(rollout(cluster(5), action, "", node, edits).0, expected, "{action} {edits:?}");
        }
    }
}

#[test]
fn what_is_not_the_version_s_doing_stops_no_repair() {
    let blip = condition(0, "NetworkUnavailable", "True")
        + &ready("web-0", "False")
        + &arrives("FailedCreatePodSandBox", "no network");
    let blip_over = condition(0, "NetworkUnavailable", "False") + &ready("web-0", "True") + "Pod/late null";
    let pulling =
        "Event/pull {type: Normal, reason: Pulling, lastTimestamp: NOW, involvedObject: {kind: Pod, name: late}}";
    let everywhere: String = (0..3).map(|node| ready(&format!("web-{node}"), "False")).collect();
    let job = "Pod/web-0 {metadata: {ownerReferences: [{kind: Job, uid: j, controller: true}]}}";
    let newcomer = neighbour("young", 0)
        + "Pod/young-0 {metadata: {creationTimestamp: NOW}};"
        + &restart("young-0", 3, "Error", "NOW");
    let removed = "Node/node-0 {spec: {taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}};"
        .to_owned()
        + &ready("web-0", "False");
    for (before, edits) in [
        ("", &[(0, &*blip), (12, &blip_over)][..]),
        (
            &restart("web-0", 4, "Error", "09:58:00").replace("NOW", "09:59:00"),
            &[(6, &restart("web-0", 5, "Error", "09:59:00"))],
        ),
        (&ready("web-0", "True").replace("NOW", "09:58:00"), &[(6, &ready("web-0", "False"))]),
        (&ready("web-0", "False").replace("NOW", "09:00:00"), &[]),
        (job, &[(6, &ready("web-0", "False"))]),
        ("", &[(6, &(ready("web-0", "False") + "Pod/web-0 {metadata: {deletionTimestamp: 11:00:00}}"))]),
        ("", &[(6, &newcomer)]),
        ("", &[(6, &arrives("FailedMount", "configmap \"settings\" not found"))]),
        ("", &[(0, &arrives("FailedCreatePodSandBox", "no network")), (6, pulling)]),
        ("", &[(6, &everywhere)]),
        (
            &condition(0, "KernelDeadlock", "True").replace("NOW", "09:00:00"),
            &[(3, &condition(0, "KernelDeadlock", "True"))],
        ),
        ("", &[(3, &condition(0, "AgentIsUp", "True"))]),
        ("", &[(3, &condition(0, "MaintenanceScheduled", "True"))]),
        ("Node/node-0 {hasNetwork: false}", &[]),
        ("", &[(12, &removed)]),
        (
            "Node/* {status: {nodeInfo: {bootID: first}}}",
            &[
                (6, "Node/node-0 {spec: {unschedulable: true}}"),
                (18, "Node/node-0 {spec: {unschedulable: false}, status: {nodeInfo: {bootID: second}}}"),
            ],
        ),
        ("", &[(12, &ready("new-0", "False")), (15, &ready("new-0", "True"))]),
    ] {
        for action in BOTH {
            let (end, repair) = rollout(cluster(3).with(before), action, "", 0, edits);
            assert_eq!(end, "Verified 3", "{action} {before} {edits:?}: {}", repair.status().message);
        }
    }
}

#[test]
fn the_check_can_be_waived_and_says_what_it_may_not_read() {
    let harm = [(0, &*ready("web-0", "False"))];
    let (end, repair) = rollout(cluster(2), ReplacePods, "rollout: {waive: [NodeHealth]}", 0, &harm);
    assert_eq!(
        (end.as_str(), &repair.status().unchecked[..]),
        ("Verified 2", &["NodeHealth: this check is waived".to_owned()][..])
    );

    let mut repair = cluster(2).repair(ReplacePods, "mode: Approve");
    repair.world.fail_exactly("list pods ", crate::cluster::ApiError::Forbidden("no".to_owned()));
    repair.run();
    assert!(
        repair.status().unchecked.iter().any(|line| line.contains("the other pods of each node")),
        "{:?}",
        repair.status()
    );
}

#[test]
fn a_ready_pod_that_did_harm_is_replaced_and_the_record_says_whether_the_node_came_back() {
    for action in BOTH {
        for (comes_back, expected, said) in
            [(true, "Restored 0", "the node works again"), (false, "NodeHarmed 0", "node-0 has not come back")]
        {
            let mut repair = cluster(2).repair(action, "rollout: {onFailure: Restore}");
            let (mut is_harmed, mut is_over) = (false, false);
            let end = play(&mut repair, 3, 900, |world| {
                let runs_it = !world.get("Pod/new-0")["status"].is_null();
                if runs_it && !std::mem::replace(&mut is_harmed, true) {
                    edit(world, &ready("web-0", "False"));
                } else if is_harmed && !runs_it && comes_back && !std::mem::replace(&mut is_over, true) {
                    edit(world, &ready("web-0", "True"));
                }
            });
            assert!(
                end == expected && repair.status().message.contains(said),
                "{action}: {end}: {}",
                repair.status().message
            );
            assert_eq!(daemon_set_controller::restored_pods(&repair.world), Some(1));
        }
    }
}

#[test]
fn slow_harm_has_the_younger_pods_restored_too() {
    let harm = [(120, &*ready("web-0", "False")), (180, &ready("web-0", "True"))];
    let (_, repair) = rollout(cluster(5), ReplacePods, "rollout: {onFailure: Restore}", 0, &harm);
    assert_eq!(daemon_set_controller::restored_pods(&repair.world), Some(4), "{}", repair.status().message);
}

#[test]
fn after_a_rollback_the_ready_pod_that_did_harm_goes() {
    let (end, mut repair) = rollout(cluster(1), ReplacePods, "", 0, &[(0, &ready("web-0", "False"))]);
    assert_eq!((end.as_str(), repair.run().as_str()), ("NodeHarmed 1", "failed NodeHarmed NodeHarmed"));
    assert!(repair.after("ControllerRevision/old {revision: 3}").starts_with("evict new-0"));
    repair.after(&pod("old", 0, "10:05:00"));
    assert!(
        repair.status().phase == Phase::Failed && repair.status().message.contains("node-0 has not come back"),
        "{:?}",
        repair.status()
    );
    assert!(repair.status().damage != Default::default());
    edit(&mut repair.world, &ready("web-0", "True"));
    repair.run();
    assert!(repair.status().damage.is_empty());
}

#[test]
fn once_many_nodes_have_passed_trouble_counts_only_when_it_recurs() {
    for (troubled, expected) in [(&[12][..], "Verified 17"), (&[11, 12, 13, 14, 15, 16], "NodeHarmed 14")] {
        let (mut repair, mut seen) = (cluster(17).repair(ReplacePods, "rollout: {soak: 5s}"), Vec::new());
        let end = play(&mut repair, 6, 1800, |world| {
            let started = world.all("Pod/new-").filter(|(_, pod)| !pod["status"].is_null());
            let new: Vec<_> =
                started.map(|(key, _)| key.replace("Pod/new", "web")).filter(|it| !seen.contains(it)).collect();
            for neighbour in new {
                if troubled.contains(&seen.len()) {
                    edit(world, &restart(&neighbour, 1, "Error", "08:00:00"));
                }
                seen.push(neighbour);
            }
        });
        assert_eq!(end, expected, "{}", repair.status().message);
    }
}

#[test]
fn after_ten_minutes_one_node_s_trouble_is_chance_and_several_nodes_is_harm() {
    for (troubled, expected) in [(1, "Verified 6"), (3, "NodeHarmed 6")] {
        let mut repair = cluster(6).repair(ReplacePods, "rollout: {soak: 10m}");
        let end = play(&mut repair, 60, 7200, |world| {
            if world.now == time("11:06:00") {
                (0..troubled).for_each(|node| edit(world, &ready(&format!("web-{node}"), "False")));
            }
        });
        assert_eq!(end, expected, "{}", repair.status().message);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 10, ..crate::testing::seeded() })]

    #[test]
    fn ordinary_noise_neither_fails_nor_hangs_a_good_rollout(action in 0..2usize, noise in proptest::collection::vec((0..50i64, 0..6u8, 0..4usize), 0..12)) {
        let loopers: String = (0..4).map(|node| neighbour("loop", node) + &restart(&format!("loop-{node}"), 9, "Error", "09:57:00").replace("NOW", "09:59:00")).collect();
        let mut edits = Vec::new();
        for (number, (tick, kind, node)) in noise.into_iter().enumerate() {
            let (app, own) = (format!("app{number}"), format!("app{number}-{node}"));
            let arrives = neighbour(&app, node) + &format!("Pod/{own} {{metadata: {{creationTimestamp: NOW}}}};");
            let (first, second) = match kind {
                0 => (ready(&format!("web-{node}"), "False"), ready(&format!("web-{node}"), "True")),
                1 => (condition(node, "NetworkUnavailable", "True"), condition(node, "NetworkUnavailable", "False")),
                2 => (restart(&format!("loop-{node}"), 10, "Error", "09:59:00"), String::new()),
                3 => (arrives, format!("Pod/{own} {{metadata: {{deletionTimestamp: 12:00:00}}}};") + &ready(&own, "False")),
                4 => (format!("Node/node-{node} {{spec: {{unschedulable: true}}}}"), format!("Node/node-{node} {{spec: {{unschedulable: false}}}}")),
                _ => (arrives + &format!("Pod/{own} {{metadata: {{ownerReferences: [{{kind: Job, uid: j, controller: true}}]}}}}"), ready(&own, "False")),
            };
            edits.extend([(tick, first), (tick + 2, second)]);
        }
        let (mut repair, mut tick) = (cluster(4).with(&loopers).repair(BOTH[action], ""), 0);
        let end = play(&mut repair, 4, 900, |world| {
            edits.iter().filter(|(at, _)| *at == tick).for_each(|(_, edits)| edit(world, edits));
            tick += 1;
        });
        prop_assert_eq!(end, "Verified 4", "{}", &repair.status().message);
    }
}
