mod errors;
mod simulation;

use serde_json::{Value, json};

use super::*;
use crate::{
    api::Action::{ReplacePods, RetryAddon, RollingUpdate},
    cluster::ReadError,
    testing::{
        Harness, World,
        daemon_set::{PULLED, pod, stalled, waiting},
        managing,
    },
};

const REMOTE: &[&str] = &[
    "PackageInstall",
    "App",
    "ConfigMap",
    "DaemonSet",
    "Deployment",
    "StatefulSet",
    "Namespace",
    "ControllerRevision",
    "Pod",
    "Node",
    "Lease",
];
const INSTALL: &str = "PackageInstall/c-antrea";
const TIMED_OUT: &str =
    "kapp: Error: Timed out waiting after 30s for resources: [daemonset/agent (apps/v1)\n  namespace: ns]";
const APP_PAUSED: &str = "App/c-antrea {spec: {paused: true}}";
const KAPP_DOWN: &str =
    "Deployment/kapp-controller {metadata: {namespace: tkg-system}, status: {observedGeneration: 1},
    spec: {selector: {matchLabels: {app: kapp}}}}";

fn shows(types: &[&str], message: &str) -> String {
    let condition =
        |name| json!({"type": name, "status": "True", "message": message, "lastTransitionTime": "09:00:00"});
    format!("ClusterBootstrap/c {};", json!({"status": {"conditions": types.iter().map(condition).collect::<Value>()}}))
}

fn fails(message: &str) -> String {
    shows(&["Antrea-ReconcileFailed"], message)
}

fn recovered() -> String {
    format!("Pod/old-0 null; {}", pod("new", 0, "09:00:00"))
}

fn reconciled(generation: &str) -> String {
    let status = format!(
        "{{status: {{observedGeneration: {generation}, conditions: [{{type: ReconcileSucceeded, status: True}}]}}}}"
    );
    format!("{INSTALL} {status}; App/c-antrea {status};")
}

/// The add-on antrea has timed out waiting for a stalled OnDelete DaemonSet on the cluster's one node.
fn world(edits: &str) -> World {
    World::new(Problem::AddonReconcileFailed, "ClusterBootstrap/c", &[Cluster::KIND])
        .across(REMOTE)
        .with(&stalled(1))
        .with(
            "ClusterBootstrap/c {spec: {cni: {refName: antrea.example.com.1.2}, kapp: {refName: kapp-controller.example.com.1}}};
             Cluster/c {spec: {topology: {version: v1.30.1}}};
             Machine/m {metadata: {labels: {cluster.x-k8s.io/cluster-name: c}}, spec: {version: v1.30.1+vmware.1},
               status: {nodeRef: {name: node-0}}};
             PackageInstall/c-antrea {spec: {packageRef: {refName: antrea.example.com}}};
             App/c-antrea {status: {deploy: {kapp: {associatedResources: {label: kapp.k14s.io/app=1}}}}};
             DaemonSet/agent {metadata: {labels: {kapp.k14s.io/app: '1'}}}",
        )
        .with(&fails(TIMED_OUT))
        .with(edits)
}

fn cut_off(error: ReadError) -> World {
    world("").cut_off(error)
}

fn is_paused(repair: &Harness) -> bool {
    repair.world.get(INSTALL)["spec"]["paused"] == true
}

#[test]
#[rustfmt::skip]
fn a_failed_add_on_is_followed_to_its_cause() {
    let without_workloads = |error| recovered() + &fails(error);
    let fetch = "vendir: Error: Syncing directory '0': Get \"https://r.example/v2/\": dial tcp: i/o timeout";
    for (edits, expected) in [
        (String::new(), "OnDeleteStrategy"),
        (recovered() + &waiting("new-0", "ErrImagePull", "manifest unknown"), "ImageNotFound"),
        (recovered(), "WorkloadsRecovered"),
        (without_workloads("kapp: Error: update daemonset/agent (apps/v1) namespace: ns: failed calling webhook \"w\""), "ApplyRefused"),
        (without_workloads("ytt: Error: Overlaying data values"), "TemplateFailed"),
        (without_workloads("Stopped installing matched version '1.1' since last attempted version '1.2' is higher"), "VersionRefused"),
        // The ClusterBootstrap's message is empty for all but kapp's own errors.
        (without_workloads("") + &format!("{INSTALL} {}", json!({"status": {"usefulErrorMessage": fetch}})), "BundleFetchFailed"),
        (format!("{INSTALL} {{spec: {{paused: true}}}}"), "PackagePaused OnDeleteStrategy"),
        (KAPP_DOWN.to_owned(), "KappControllerDown OnDeleteStrategy Unknown"),
        (fails("") + INSTALL + " null", "Unknown"),
        (shows(&["Antrea-Reconciling"], ""), "in time OnDeleteStrategy"),
        (shows(&["Antrea-ReconcileSucceeded"], ""), "Healthy"),
        (shows(&[], ""), "Undecided"),
        (shows(&["Kapp-Controller-ReconcileSucceeded"], ""), "Undecided"),
        (shows(&["Kapp-Controller-ReconcileSucceeded"], "") + &reconciled("current"), "Healthy"),
    ] {
        assert_eq!(world(&edits).diagnosis(), expected, "{edits}");
    }
}

#[test]
fn a_cluster_that_cannot_be_entered_is_one_cause_and_gets_no_write() {
    for (error, cause, plan) in [
        (ReadError::Unavailable("timed out".into()), "ClusterUnreachable", "does not fit"),
        (ReadError::Untrusted("it uses `exec`".into()), "KubeconfigRefused", "does not fit"),
        (ReadError::Forbidden("no".into()), "MissingPermission", "MissingPermission MissingPermission"),
    ] {
        let world = cut_off(error).with(&shows(&["Antrea-ReconcileFailed", "Vsphere-Pv-Csi-ReconcileFailed"], ""));
        assert_eq!(world.diagnosis(), cause);
        let mut repair = world.repair(ReplacePods, "");
        let rest = if plan == "does not fit" { "NoAction" } else { plan };
        assert_eq!([repair.plan(), repair.step(), repair.run()], [plan, "superseded", rest]);
    }
}

#[test]
fn a_broken_chain_falls_back_on_kapp_s_record_and_then_on_the_error() {
    let stored = r#"ConfigMap/c-antrea.app {data: {spec: '{"labelKey": "kapp.k14s.io/app", "labelValue": "1"}'}};"#;
    for (edits, is_guessed) in [
        (format!("App/c-antrea {{status: null}}; {stored} {}", fails("")), false),
        ("App/c-antrea {status: null}".to_owned(), true),
        ("App/c-antrea null; PackageInstall/c-antrea null".to_owned(), true),
    ] {
        let world = world(&edits);
        assert_eq!(world.diagnosis(), "OnDeleteStrategy", "{edits}");
        assert_eq!(world.words().contains("going by its error"), is_guessed, "{edits}");
    }
}

#[test]
fn add_ons_with_one_cause_read_as_one() {
    let both = shows(&["Antrea-ReconcileFailed", "Vsphere-Pv-Csi-ReconcileFailed"], "vendir: Error: no such host");
    let world = world(&(recovered() + &both));
    assert_eq!(world.diagnosis(), "BundleFetchFailed");
    assert!(world.words().contains("add-on antrea") && world.words().contains("add-on vsphere-pv-csi"));
}

#[test]
fn a_retry_changes_neither_the_clock_nor_the_plan_nor_the_evidence() {
    let flips = ["Antrea-ReconcileFailed", "Antrea-Reconciling"].map(|state| shows(&[state], TIMED_OUT));
    let [failed, retrying] = flips.clone().map(|flip| world(&flip));
    let suspicions = |world: &World| classify(&world.get("ClusterBootstrap/c").to_string()).unwrap();
    assert_eq!((suspicions(&failed).len(), suspicions(&failed)), (1, suspicions(&retrying)));
    let mut repair = failed.repair(ReplacePods, "");
    assert_eq!([repair.run(), repair.after(&flips[1])], ["probe node-0, checking", "checking"]);

    for world in [world(""), world("PackageInstall/c-antrea null"), cut_off(ReadError::Unavailable("no".into()))] {
        assert_eq!(world.clone().with(&flips[0]).causes(), world.with(&flips[1]).causes());
    }
}

#[test]
#[rustfmt::skip]
fn every_action_stands_down_while_the_cluster_is_paused_or_changing() {
    let condition = |fields| format!("Cluster/c {{status: {{conditions: [{{{fields}}}]}}}}");
    for (edits, cause) in [
        ("Cluster/c {spec: {paused: true}}", "ClusterPaused"),
        ("Cluster/c {metadata: {annotations: {cluster.x-k8s.io/paused: ''}}}", "ClusterPaused"),
        ("Cluster/c {metadata: {deletionTimestamp: 09:00:00}}", "ClusterPaused"),
        ("ClusterBootstrap/c {spec: {paused: true}}", "ClusterPaused"),
        ("ClusterBootstrap/c {metadata: {deletionTimestamp: 09:00:00}}", "ClusterPaused"),
        ("Cluster/c null", "Unknown"),
        ("Cluster/c {spec: {topology: {version: v1.31.0}}}", "MachinesRolling"),
        ("Machine/m {spec: {version: v1.30.10+vmware.1}}", "MachinesRolling"),
        ("Machine/m {metadata: {deletionTimestamp: 09:00:00}}", "MachinesRolling"),
        ("Machine/m {status: {nodeRef: null}}", "MachinesRolling"),
        ("Machine/m {status: {conditions: [{type: UpToDate, status: False}]}}", "MachinesRolling"),
        ("Machine/m {status: {v1beta2: {conditions: [{type: UpToDate, status: False}]}}}", "MachinesRolling"),
        (&condition("type: TopologyReconciled, status: False, reason: ControlPlaneUpgradePending"), "MachinesRolling"),
        (&condition("type: RollingOut, status: True"), "MachinesRolling"),
        ("Cluster/c {status: {v1beta2: {conditions: [{type: RollingOut, status: True}]}}}", "MachinesRolling"),
        ("PackageInstall/c-antrea {spec: {paused: true}}", "PackagePaused"),
        ("PackageInstall/c-antrea {spec: {canceled: true}}", "PackagePaused"),
    ] {
        for (action, start) in [(RollingUpdate, String::new()), (ReplacePods, String::new()), (RetryAddon, recovered())] {
            let mut repair = world(&start).repair(action, "");
            assert_eq!(repair.plan(), "fits");
            let held = format!("Unsafe {cause}");
            assert_eq!([repair.after(edits), repair.plan(), repair.step(), repair.undo()], [&held, &held, &held, ""], "{action}: {edits}");
        }
    }
}

#[test]
#[rustfmt::skip]
fn each_action_fits_only_its_own_case() {
    let tainted = "Node/node-0 {spec: {taints: [{key: a, effect: NoSchedule}]}}";
    let controlled = "DaemonSet/agent {metadata: {ownerReferences: [{kind: Addon, controller: true}]}}";
    let no = "does not fit";
    for (edits, rolling, retrying) in [
        (String::new(), "fits", no),
        (controlled.to_owned(), "fits", no),
        (tainted.to_owned(), "Unsafe UntoleratedTaint", no),
        (recovered(), no, "fits"),
        (recovered() + &waiting("new-0", "ErrImagePull", "manifest unknown"), no, no),
        (recovered() + &fails("vendir: Error: no such host"), no, no),
        (recovered() + &shows(&["Antrea-Reconciling"], ""), no, no),
        (recovered() + KAPP_DOWN, no, no),
        (KAPP_DOWN.to_owned(), no, no),
    ] {
        let plans = [RollingUpdate, ReplacePods, RetryAddon].map(|action| world(&edits).repair(action, "").plan());
        assert_eq!(plans, [rolling, rolling, retrying], "{edits}");
    }
}

#[test]
fn a_package_is_kicked_once_and_succeeds_when_all_three_objects_agree() {
    let mut kicked = world(&recovered()).repair(RetryAddon, "");
    assert_eq!(kicked.run(), "patch PackageInstall, acting");
    assert!(is_paused(&kicked));
    assert_eq!(kicked.after(APP_PAUSED), "patch PackageInstall, verifying");
    assert!(!is_paused(&kicked));
    let success = shows(&["Antrea-ReconcileSucceeded"], "");
    for (edits, expected) in [
        (String::new(), "verifying"),
        (shows(&[], "") + &reconciled("current"), "verifying"),
        (success.clone() + &reconciled("1"), "verifying"),
        (success + &reconciled("current"), "done"),
    ] {
        assert_eq!(kicked.clone().after(&edits), expected, "{edits}");
    }
}

#[test]
fn our_pause_is_always_lifted_and_another_s_never() {
    let mut paused = world(&recovered()).repair(RetryAddon, "");
    paused.run();
    let theirs = "{metadata: {managedFields: [{manager: kctrl, fieldsV1: {'f:spec': {'f:paused': {}}}}]}}";
    for (edits, has_record, stays) in [
        (String::new(), true, false),
        (String::new(), false, false),
        (shows(&["Antrea-ReconcileSucceeded"], ""), false, false),
        (shows(&[], ""), true, false),
        (shows(&[], ""), false, false),
        (format!("{INSTALL} {theirs}"), true, true),
    ] {
        let mut repair = paused.clone();
        repair.world.edit(&edits);
        if !has_record {
            repair.lose_record();
        }
        assert_eq!((repair.undo().as_str(), is_paused(&repair)), ("patch PackageInstall", stays), "{edits}");
    }
    assert_eq!(paused.clone().at("10:00:30").run(), "patch PackageInstall, verifying", "the App never saw it");

    paused.world = paused.world.cut_off(ReadError::Unavailable("no".into()));
    assert_eq!(paused.undo(), "blocked");
}

#[test]
fn kapp_controller_s_own_package_is_kicked_in_the_management_cluster() {
    let install = "PackageInstall/c-kapp-controller {home: true};";
    let edits = recovered() + install + &shows(&["Kapp-Controller-ReconcileFailed"], TIMED_OUT);
    assert_eq!(world(&edits).repair(RetryAddon, "").run(), "patch PackageInstall, patch PackageInstall, verifying");
}

#[test]
fn pods_are_replaced_in_the_workload_cluster_before_the_package_is_kicked() {
    let successor = pod("new", 0, "10:00:00");
    for (action, begins, replacement, ends) in [
        (ReplacePods, "delete Pod, create Lease, evict old-0, verifying", "", "delete Lease"),
        (RollingUpdate, "delete Pod, patch DaemonSet, acting", "Pod/old-0 null;", "patch DaemonSet"),
    ] {
        let mut repair = world("").repair(action, "");
        assert_eq!([repair.run(), repair.after(PULLED)], ["probe node-0, checking", begins]);
        let run = repair.at("10:01:00").after(&(successor.clone() + replacement));
        assert_eq!(run, format!("{ends}, patch PackageInstall, acting"));
        assert_eq!(repair.world.get("DaemonSet/agent")["spec"]["updateStrategy"], json!({"type": "OnDelete"}));
        assert_eq!(repair.after(APP_PAUSED), "patch PackageInstall, verifying");
        assert_eq!(repair.after(&(shows(&["Antrea-ReconcileSucceeded"], "") + &reconciled("current"))), "done");
    }
}

#[test]
fn an_upgrade_that_begins_stops_a_rolling_update() {
    let mut repair = world("").repair(RollingUpdate, "");
    repair.run();
    assert_eq!(repair.after(PULLED), "delete Pod, patch DaemonSet, acting");
    assert_eq!(
        repair.after("Cluster/c {spec: {topology: {version: v1.31.0}}}"),
        "patch DaemonSet, Unsafe MachinesRolling"
    );
}

#[test]
fn a_kick_that_was_undone_before_it_reached_the_app_is_made_again() {
    let mut repair = world(&recovered()).repair(RetryAddon, "");
    let kick = "patch PackageInstall, acting";
    assert_eq!([repair.run(), repair.undo(), repair.run()], [kick, "patch PackageInstall", kick]);
}

#[test]
fn a_pause_that_a_restore_has_copied_is_still_lifted() {
    let mut paused = world(&recovered()).repair(RetryAddon, "");
    paused.run();
    let copied = managing(&["spec paused", "metadata annotations unsnag.dev/undo"]);
    let mut repair = paused.world.with(&format!("{INSTALL} {copied}")).repair(RetryAddon, "");
    assert_eq!((repair.undo().as_str(), is_paused(&repair)), ("patch PackageInstall", false));
}

#[test]
fn a_failure_outlasts_the_stall_that_the_repair_ended_and_is_lifted_by_a_new_package() {
    let second = stalled(1).replace("agent", "relay").replace("/old", "/relay-old").replace("/new", "/relay-new");
    let mut repair =
        world(&(second + "DaemonSet/relay {metadata: {labels: {kapp.k14s.io/app: '1'}}}")).repair(ReplacePods, "");
    repair.run();
    assert_eq!(repair.after(PULLED), "delete Pod, create Lease, evict old-0, verifying");
    let crashing = pod("new", 0, "10:00:00") + &waiting("new-0", "CrashLoopBackOff", "");
    assert_eq!(repair.after(&crashing), "delete Lease, failed PodsFailed CrashLoop");
    repair.assert_failure_stands();
    let upgrade = "ClusterBootstrap/c {spec: {cni: {refName: antrea.example.com.1.3}}}";
    assert_eq!(repair.after(upgrade), "failed PodsFailed CrashLoop", "a node still has no working pod");
    assert_eq!(repair.after(&format!("Pod/new-0 null; {}", pod("new", 0, "10:00:00"))), "probe node-0, checking");
}

#[test]
fn stored_journals_are_understood() {
    crate::testing::assert_journals_survive::<journal::AddonJournal>("bootstrap");
}
