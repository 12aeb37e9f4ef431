use serde_json::{Value, json};

use super::*;
use crate::{cluster::ApiError, testing::daemon_set::PULLED};

fn budget(allowed: u32) -> String {
    let spec = "spec: {selector: {matchLabels: {app: agent}}}";
    format!("PodDisruptionBudget/b {{{spec}, status: {{disruptionsAllowed: {allowed}}}}};")
}

fn under(pressure: &str) -> String {
    format!("Node/* {{status: {{conditions: [{{type: Ready, status: True}}, {{type: {pressure}, status: True}}]}}}};")
}

/// A new pod on `node-2` that has been Ready since its last exit.
fn restarted(reason: &str, clock: &str) -> String {
    let last = format!("lastState: {{terminated: {{reason: {reason}, exitCode: 1, finishedAt: {clock}}}}}");
    let status = format!("containerStatuses: [{{name: agent, restartCount: 40, state: {{running: {{}}}}, {last}}}]");
    format!("Pod/old-2 null; {} Pod/new-2 {{status: {{{status}}}}};", pod("new", 2, clock))
}

fn all_replaced() -> String {
    (0..3).fold("Pod/old-* null;".to_owned(), |edits, node| edits + &pod("new", node, "10:00:00"))
}

fn strategy(repair: &Harness) -> (Value, Value) {
    let spec = &repair.world.get(SET)["spec"];
    (spec["updateStrategy"].clone(), spec["minReadySeconds"].clone())
}

#[test]
#[rustfmt::skip]
fn neither_action_gives_up_a_pod_whose_successor_cannot_start() {
    let one_cpu = container("resources: {requests: {cpu: 1}}");
    let other_install = r#"'{"install": "there", "record": "r", "problem": "OnDeleteRolloutStalled", "values": {}}'"#;
    for (edits, expected) in [
        (format!("Node/* {TAINTED}"), "Unsafe UntoleratedTaint"),
        (container("resources: {requests: {cpu: 3}}"), "Unsafe InsufficientResources"),
        (container("ports: [{containerPort: 80}]") + "Pod/other {spec: {nodeName: node-2, containers: [{ports: [{hostPort: 80}]}]}}", "Unsafe HostPortConflict"),
        (one_cpu + "ResourceQuota/q {status: {hard: {requests.cpu: 2}, used: {requests.cpu: 0}}}", "Unsafe QuotaExceeded"),
        (under("DiskPressure"), "Unsafe NodeUnderPressure"),
        (under("PIDPressure"), "Unsafe NodeUnderPressure"),
        (template("serviceAccountName: absent"), "Unsafe MissingReference"),
        (template("priorityClassName: absent"), "Unsafe MissingReference"),
        (template("volumes: [{configMap: {name: absent}}]"), "Unsafe MissingReference"),
        (container("env: [{valueFrom: {configMapKeyRef: {name: c, key: absent}}}]") + "ConfigMap/c {data: {a: b}}", "Unsafe MissingReference"),
        (format!("{SET} {{metadata: {{labels: {{app.kubernetes.io/component: nvidia-driver}}}}}}"), "Unsafe DeliberateOnDelete"),
        (format!("{SET} {{metadata: {{ownerReferences: [{{kind: Driver, controller: true}}]}}}}"), "Unsafe DeliberateOnDelete"),
        (format!("{SET} {{metadata: {{annotations: {{unsnag.dev/undo: {other_install}}}}}}}"), "Busy"),
    ] {
        for action in BOTH {
            let mut repair = world(&edits).repair(action, "");
            assert_eq!([repair.plan(), repair.step(), repair.run()], [expected; 3], "{action}: {edits}");
        }
    }
}

#[test]
#[rustfmt::skip]
fn what_only_looks_like_an_obstacle_holds_nothing() {
    let full = "Pod/old-* {spec: {containers: [{image: 'r.example/agent:new', resources: {requests: {cpu: 1500m}}}]}};";
    for (edits, policy) in [
        (template("tolerations: [{key: dedicated, operator: Exists}]") + "Node/node-2 " + TAINTED, ""),
        (format!("{} Node/node-3 {TAINTED}", node(3)), ""),
        ("Node/node-2 {spec: {taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}}".to_owned(), ""),
        (container("resources: {requests: {cpu: 2}}") + full, ""),
        (under("MemoryPressure"), ""),
        (under("DiskPressure") + &template("priorityClassName: system-node-critical") + "PriorityClass/system-node-critical {}", ""),
        (restarted("Error", "09:50:00"), ""),
        (restarted("Unknown", "09:55:00"), ""),
        (template("volumes: [{configMap: {name: absent, optional: true}}]"), ""),
        (template("volumes: [{configMap: {name: c, items: [{key: a}]}}]") + "ConfigMap/c {data: {a: b}}", ""),
        (format!("{SET} {{metadata: {{labels: {{nvidia.com/ofed-driver: ''}}}}}}"), "rollout: {allowDeliberate: [ns/agent]}"),
    ] {
        for action in BOTH {
            assert_eq!(world(&edits).repair(action, policy).plan(), "fits", "{action}: {edits}");
        }
    }
}

#[test]
fn nothing_goes_while_a_new_pod_fails_admission_refuses_or_facts_are_unread() {
    for action in BOTH {
        let crashing = format!("Pod/old-2 null; {}", pod("new", 2, "09:00:00"));
        let mut repair = world(&(crashing + &waiting("new-2", "CrashLoopBackOff", ""))).repair(action, "");
        assert_eq!(
            [repair.plan(), repair.step(), repair.run()],
            ["Unsafe CrashLoop", "failed PodsFailed CrashLoop", "Unsafe CrashLoop"]
        );

        let mut repair = world("").repair(action, "");
        repair.world.fail("dry_run Pod", ApiError::Refused(r#"violates PodSecurity "baseline:latest""#.into()));
        assert_eq!(repair.run(), "Unsafe AdmissionDenied");

        for request in ["list nodes ", "list pods ns", "list poddisruptionbudgets.policy ns"] {
            let mut repair = world("").failing(request, ApiError::Forbidden("no".into())).repair(action, "");
            assert_eq!([repair.plan(), repair.step(), repair.run()], ["MissingPermission"; 3], "{request}");
        }
    }
}

#[test]
fn a_version_that_is_ready_between_its_crashes_costs_no_pod_and_is_not_healthy() {
    let crashing = restarted("OOMKilled", "09:58:00");
    for action in BOTH {
        let mut repair = world(&crashing).repair(action, "");
        assert_eq!(
            [repair.plan(), repair.step(), repair.run()],
            ["Unsafe OutOfMemory", "failed PodsFailed OutOfMemory", "Unsafe OutOfMemory"]
        );
    }
    let everywhere = world(&(crashing + "Pod/old-* null"));
    assert_eq!([everywhere.diagnosis(), everywhere.at("10:08:00").diagnosis()], ["Undecided", "Healthy"]);
}

#[test]
fn a_node_that_an_autoscaler_drains_is_waited_for() {
    let mut repair = begun(ReplacePods, "", "rollout: {soak: 0s}");
    let drained = "Pod/old-2 null; Node/node-2 {spec: {taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}};";
    assert_eq!(repair.after(&(pod("new", 0, "10:00:00") + drained)), "verifying");
    assert_eq!(repair.after("Node/node-2 null"), "evict old-1, verifying");
}

#[test]
fn the_grace_period_that_an_old_pod_used_is_not_taken_from_its_successor() {
    let repair = begun(ReplacePods, &template("terminationGracePeriodSeconds: 900"), "");
    assert_eq!(repair.allowance(), 30 + 900);
    for (created, used) in [("10:00:02", 2), ("10:14:00", 840), ("10:20:00", 900)] {
        let mut repair = repair.clone();
        repair.at(created).run();
        repair.after(&pod("new", 0, created));
        assert_eq!(repair.allowance(), 30 + used, "{created}");
    }
}

#[test]
#[rustfmt::skip]
fn a_new_image_is_pulled_before_a_pod_goes() {
    let image = |image| template(&format!("containers: [{{name: agent, image: '{image}'}}]"));
    let on_windows = "Node/node-0 {status: {nodeInfo: {operatingSystem: windows}}}";
    let everywhere = "probe node-0, probe node-1, probe node-2, checking";
    for (action, edits, expected) in [
        (RollingUpdate, image("r.example/b"), everywhere),
        (RollingUpdate, template("containers: [{image: b, imagePullPolicy: Never}]"), everywhere),
        (RollingUpdate, container("imagePullPolicy: Always"), everywhere),
        (RollingUpdate, image("r.example/b") + on_windows, "Unsafe ProbeRefused"),
        (ReplacePods, image("localhost:5000/b"), "probe node-0, checking"),
        (ReplacePods, template("initContainers: [{image: r.example/init}]"), "probe node-0, checking"),
    ] {
        assert_eq!(world(&edits).repair(action, "").run(), expected, "{action}: {edits}");
    }
}

#[test]
fn a_failed_probe_holds_the_repair_until_a_later_one_pulls() {
    let unpulled = waiting("unsnag-probe-*", "ErrImagePull", "manifest unknown").replace("agent", "image-0");
    for (action, goes_on) in [
        (RollingUpdate, "delete Pod, patch DaemonSet, acting"),
        (ReplacePods, "delete Pod, create Lease, evict old-0, verifying"),
    ] {
        let mut repair = World::new(Problem::OnDeleteRolloutStalled, SET, &[]).with(&stalled(1)).repair(action, "");
        assert_eq!(repair.run(), "probe node-0, checking");
        assert_eq!(repair.after(&unpulled), "delete Pod, Unsafe ImageNotFound");
        assert_eq!(repair.at("10:00:04").run(), "Unsafe ImageNotFound");
        assert_eq!([repair.at("10:00:05").run(), repair.step()], ["probe node-0, Unsafe ImageNotFound", "checking"]);
        assert_eq!(repair.after(PULLED), goes_on);
    }
}

#[test]
fn a_rolling_update_overrides_a_dormant_pace_and_puts_it_back() {
    let dormant = format!("{SET} {{spec: {{updateStrategy: {{rollingUpdate: {{maxUnavailable: 100%}}}}}}}}");
    let mut repair = begun(RollingUpdate, &dormant, "");
    let switched = json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}});
    assert_eq!(strategy(&repair), (switched, json!(30)));

    // The marker alone must do, since the record may be gone.
    repair.lose_record();
    assert_eq!(repair.undo(), "patch DaemonSet");
    assert_eq!(repair.world.get(SET)["spec"], world(&dormant).get(SET)["spec"]);
    assert_eq!(repair.world.get(SET)["metadata"]["annotations"], json!({}));
}

#[test]
fn a_rolling_update_waits_for_young_old_pods_to_outlast_the_soak() {
    let mut repair = world(&(pod("old", 1, "09:59:50") + SAME_IMAGE)).repair(RollingUpdate, "");
    assert_eq!(repair.run(), "checking");
    assert_eq!(repair.at("10:00:21").run(), "checking");
    assert_eq!(repair.at("10:00:22").run(), "patch DaemonSet, acting");
}

#[test]
fn a_rolling_update_ends_after_the_soak_with_the_strategy_that_is_asked_for() {
    let helm = format!("{SET} {{metadata: {{annotations: {{meta.helm.sh/release-name: r}}}}}}");
    for (edits, policy, expected) in [
        ("", "", "RollingUpdate"),
        ("", "rollout: {restoreStrategy: true}", "OnDelete"),
        (&helm, "", "OnDelete"),
        (&helm, "rollout: {restoreStrategy: false}", "RollingUpdate"),
    ] {
        let mut repair = begun(RollingUpdate, edits, policy);
        assert_eq!(repair.at("10:00:30").after(&all_replaced()), "acting");
        assert_eq!(repair.at("10:00:31").run(), "patch DaemonSet, done");
        let (strategy, min_ready) = strategy(&repair);
        assert_eq!((&strategy["type"], min_ready), (&json!(expected), Value::Null), "{edits} {policy}");
    }
}

#[test]
fn an_owner_that_reverts_the_patch_is_not_fought() {
    let on_delete = "updateStrategy: {type: OnDelete, rollingUpdate: null}";
    for (revert, expected) in [
        (format!("{SET} {{spec: {{{on_delete}}}}}"), "patch DaemonSet, undone Reverted"),
        (format!("{SET} {{spec: {{minReadySeconds: null}}}}"), "patch DaemonSet, undone Reverted"),
        (
            format!("{SET} {{metadata: {{annotations: null}}, spec: {{{on_delete}, minReadySeconds: null}}}}"),
            "undone Reverted",
        ),
    ] {
        let mut repair = begun(RollingUpdate, "", "");
        assert_eq!(repair.after(&revert), expected, "{revert}");
        assert_eq!(strategy(&repair), (json!({"type": "OnDelete"}), Value::Null), "{revert}");
    }
}

#[test]
fn the_undo_leaves_what_someone_else_has_changed_since() {
    let mut repair = begun(RollingUpdate, "", "");
    let adopted = "managedFields: [{manager: helm, fieldsV1: {'f:spec': {'f:updateStrategy': {'f:type': {}}}}}]";
    repair.world.edit(&format!("{SET} {{metadata: {{{adopted}}}, spec: {{minReadySeconds: 5}}}}"));
    assert_eq!(repair.undo(), "patch DaemonSet");
    let (strategy, min_ready) = strategy(&repair);
    assert_eq!((&strategy["type"], min_ready), (&json!("RollingUpdate"), json!(5)));
}

#[test]
fn a_repair_that_was_stopped_and_undone_takes_up_again() {
    let mut repair = begun(RollingUpdate, "", "");
    assert_eq!([repair.undo(), repair.run()], ["patch DaemonSet", "patch DaemonSet, acting"]);
}

#[test]
#[rustfmt::skip]
fn both_actions_stop_at_the_first_successor_that_fails() {
    let successor = pod("new", 0, "10:00:00");
    for (edits, expected) in [
        (successor.clone() + &waiting("new-0", "CrashLoopBackOff", ""), "failed PodsFailed CrashLoop"),
        // It is Ready whenever we look.
        (successor + "Pod/new-0 {status: {containerStatuses: [{name: agent, restartCount: 1}]}}", "failed PodsFailed CrashLoop"),
        // The counters now call two updated pods of two a finished rollout.
        (format!("Node/node-0 {TAINTED}"), "failed PodsFailed UntoleratedTaint"),
        (template("hostPID: true"), "superseded"),
        (format!("{SET} {{metadata: {{deletionTimestamp: 10:00:01}}}}"), "superseded"),
    ] {
        for action in BOTH {
            let (mut repair, undo) = (emptied(action, "", ""), undo(action));
            let run = repair.at("10:00:20").after(&edits);
            // A new template is a new stall, which gets a repair of its own.
            let next_repair = match action {
                _ if !edits.contains("hostPID") => "",
                RollingUpdate => ", patch DaemonSet, acting",
                _ => ", create Lease, evict old-1, verifying",
            };
            assert_eq!(run, format!("{undo}, {expected}{next_repair}"), "{action}: {edits}");
        }
    }
}

#[test]
fn a_timeout_is_harmless_only_while_every_node_has_its_pod() {
    assert_eq!(begun(RollingUpdate, "", "").timed_out(), "undone TimedOut");
    assert_eq!(begun(ReplacePods, "", "").timed_out(), "failed TimedOut");
}

#[test]
fn pods_are_replaced_one_by_one_each_after_the_last_has_soaked() {
    let mut repair = begun(ReplacePods, "", "");
    assert_eq!(repair.at("10:00:30").after(&pod("new", 0, "10:00:00")), "verifying");
    assert_eq!(repair.at("10:00:31").run(), "evict old-1, verifying");
    assert_eq!(repair.at("10:01:02").after(&pod("new", 1, "10:00:31")), "patch Lease, evict old-2, verifying");
    assert_eq!(repair.at("10:01:33").after(&pod("new", 2, "10:01:02")), "delete Lease, done");
    assert_eq!(repair.world.get(SET), world("").get(SET));
}

#[test]
#[rustfmt::skip]
fn evictions_keep_to_their_order_their_pace_and_the_budget() {
    let unready = "Pod/old-2 {status: {conditions: [], containerStatuses: [{name: agent, state: {running: {}}}]}};";
    let two = "create Lease, evict old-0, evict old-1, verifying";
    for (edits, policy, expected) in [
        (unready.to_owned(), "", "create Lease, evict old-2, verifying"),
        (String::new(), "rollout: {maxUnavailable: 2}", two),
        (String::new(), "rollout: {maxUnavailable: 34%}", two),
        (String::new(), "rollout: {maxUnavailable: 1%}", "create Lease, evict old-0, verifying"),
        (budget(1), "", "create Lease, evict old-0, verifying"),
        (budget(0), "", "Unsafe DisruptionBudget"),
        (budget(1) + &budget(1).replace("/b", "/c"), "", "Unsafe DisruptionBudget"),
        // Someone else has just replaced a pod, and it has yet to prove itself.
        (format!("Pod/old-2 null; {}", pod("new", 2, "09:59:55")), "rollout: {maxUnavailable: 2}", "verifying"),
    ] {
        assert_eq!(world(&edits).repair(ReplacePods, policy).run(), expected, "{edits} {policy}");
    }
    assert_eq!(world(&budget(1)).repair(RollingUpdate, "").plan(), "does not fit");
}

#[test]
fn a_dead_node_holds_a_rolling_update_and_denies_evictions_their_success() {
    let world = world(&format!("Node/node-0 {DEAD}"));
    assert_eq!(world.clone().repair(RollingUpdate, "").run(), "Unsafe NodeUnavailable");

    let mut repair = world.repair(ReplacePods, "rollout: {maxUnavailable: 100%, soak: 0s}");
    assert_eq!(repair.run(), "create Lease, evict old-1, evict old-2, verifying");
    assert_eq!(
        repair.after(&(pod("new", 1, "10:00:00") + &pod("new", 2, "10:00:00"))),
        "delete Lease, Unsafe NodeUnavailable"
    );
    assert_eq!(repair.after("Node/node-0 null"), "done");
}

#[test]
fn the_claim_of_another_install_counts_until_it_lapses() {
    let mut claimed = begun(ReplacePods, "", "").world;
    claimed.edit(&(pod("old", 0, "08:00:00") + SAME_IMAGE + "Lease/* {spec: {holderIdentity: other}}"));
    for action in BOTH {
        assert_eq!(claimed.clone().at("10:02:59").repair(action, "").run(), "Busy");
        assert_eq!(claimed.clone().at("10:03:00").repair(action, "").plan(), "fits");
    }
}
