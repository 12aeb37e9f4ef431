mod before_init;
mod class;
mod simulation;

use serde_json::{Value, json};

use super::{
    objects::{
        HealthCheck,
        Version::{self, V1beta1, V1beta2},
    },
    *,
};
use crate::{
    api::Action::ExtendInitTimeout,
    cluster::{ApiError, ReadError},
    testing::{Harness, World},
};

const VERSIONS: [Version; 2] = [V1beta1, V1beta2];
const KCP: &str = "KubeadmControlPlane/c";
const CLASS_BASED: &str = "Cluster/c {spec: {topology: {class: standard, version: v1.30.1}}};";
const INITIALISED: &str = "Cluster/c {status: {conditions: [{type: ControlPlaneInitialized, status: True}]}};";
const RECONCILED: &str = "Cluster/c {status: {conditions: [{type: ControlPlaneInitialized, status: False},
    {type: TopologyReconciled, status: True}]}};";
const KUBEADM_CONFIG: &str = "ConfigMap/kubeadm-config {metadata: {namespace: kube-system}};";

fn machine(name: &str, up_since: &str) -> String {
    format!(
        "Machine/{name} {{metadata: {{labels: {{cluster.x-k8s.io/cluster-name: c, cluster.x-k8s.io/control-plane: ''}}}},
           spec: {{version: v1.30.1, bootstrap: {{configRef: {{kind: KubeadmConfig, name: {name}}}}}}},
           status: {{conditions: [{{type: InfrastructureReady, status: True, lastTransitionTime: {up_since}}}]}}}};
         KubeadmConfig/{name} {{}};"
    )
}

/// The part of a kubeadm config that sets the timeout.
fn timeout(version: Version, minutes: u32) -> Value {
    let timeouts = json!({"timeouts": {"controlPlaneComponentHealthCheckSeconds": minutes * 60}});
    match version {
        V1beta1 => json!({"clusterConfiguration": {"apiServer": {"timeoutForControlPlane": format!("{minutes}m")}}}),
        V1beta2 => json!({"initConfiguration": timeouts, "joinConfiguration": timeouts}),
    }
}

fn set_timeout(version: Version, minutes: u32) -> String {
    format!("{KCP} {};", json!({"spec": {"kubeadmConfigSpec": timeout(version, minutes)}}))
}

/// `before_init` has the tests of the timeout of API calls.
fn without_api_calls(config: &Value) -> Value {
    let mut config = config.clone();
    if let Some(timeouts) = config.pointer_mut("/initConfiguration/timeouts").and_then(Value::as_object_mut) {
        timeouts.remove("kubernetesAPICallSeconds");
    }
    config
}

fn kubeadm(repair: &Harness) -> Value {
    without_api_calls(&repair.world.get(KCP)["spec"]["kubeadmConfigSpec"])
}

/// The first Machine has been up for an hour. Its API server answers, and has no `kubeadm-config`.
fn world(version: Version, edits: &str) -> World {
    let (name, uninitialised) = match version {
        V1beta1 => ("v1beta1", "{type: Available, status: False, reason: WaitingForKubeadmInit}"),
        V1beta2 => ("v1beta2", "{type: Initialized, status: False}"),
    };
    World::new(Problem::ControlPlaneInitTimedOut, "Cluster/c", &[HealthCheck::KIND])
        .across(&["ConfigMap"])
        .with(&format!(
            "Cluster/c {{apiVersion: cluster.x-k8s.io/{name},
               spec: {{controlPlaneRef: {{kind: KubeadmControlPlane, name: c}}, infrastructureRef: {{kind: VSphereCluster}}}},
               status: {{conditions: [{{type: ControlPlaneInitialized, status: False}}]}}}};
             {KCP} {{apiVersion: controlplane.cluster.x-k8s.io/{name}, spec: {{version: v1.30.1}},
               status: {{observedGeneration: 1, conditions: [{uninitialised}]}}}}"
        ))
        .with(&machine("first", "09:00:00"))
        .with(edits)
}

fn silent(world: World) -> World {
    world.cut_off(ReadError::Unavailable("timed out".into()))
}

fn observed() -> String {
    format!("{KCP} {{status: {{observedGeneration: current}}}};")
}

/// A repair that has raised the timeout, and waits for Cluster API to see it.
fn raised(version: Version, edits: &str) -> Harness {
    let mut repair = world(version, edits).repair(ExtendInitTimeout, "");
    assert_eq!(repair.run(), "patch KubeadmControlPlane, acting");
    repair
}

#[test]
#[rustfmt::skip]
fn each_cause_claims_only_what_was_seen() {
    // The world answers for the Machine's address, and nothing is dialled.
    let address = "Machine/first {status: {addresses: [{type: InternalIP, address: 127.0.0.1}]}}";
    let no_address = "Machine/first null; Cluster/c {status: {conditions: [{type: InfrastructureReady, reason: WaitingForLoadBalancerIP}]}}";
    let service = "Machine/first null; Service/c-control-plane-service {spec: {type: LoadBalancer}};";
    for version in VERSIONS {
        let world = |edits: &str| world(version, edits);
        let patient = format!("KubeadmConfig/first {}", json!({"spec": timeout(version, 61)}));
        for (world, expected) in [
            (world(""), "LoadBalancerLate"),
            (world(&set_timeout(version, 90)), "LoadBalancerLate"),
            (silent(world("")), "EndpointSilent"),
            (silent(world(address)), "LoadBalancerDown"),
            (silent(world(address)).failing("tcp_probe 127.0.0.1 6443", ApiError::Unavailable(String::new())), "EndpointSilent"),
            (world(KUBEADM_CONFIG), "InitNotReported"),
            (world("").cut_off(ReadError::Forbidden("no".into())), "Unknown"),
            (world(KUBEADM_CONFIG).in_files(), "Unknown"),
            (world(no_address), "in time LoadBalancerHasNoAddress"),
            (world(service), "in time LoadBalancerHasNoAddress"),
            (world(&format!("{service} Service/* {{status: {{loadBalancer: {{ingress: [{{}}]}}}}}}")), "in time InfrastructureNotReady"),
            (world("Machine/first {status: {phase: Failed}}"), "MachineFailed"),
            (world("Machine/first {status: {conditions: [{type: InfrastructureReady, status: False}]}}"), "in time MachineFailed"),
            (world("").at("09:03:59"), "Undecided"),
            (world(&patient), "Undecided"),
            (world("Cluster/c {metadata: {deletionTimestamp: 09:30:00}}"), "Undecided"),
            (world(INITIALISED), "Healthy"),
        ] {
            assert_eq!(world.diagnosis(), expected, "{version:?}");
        }
        let words = world(CLASS_BASED).words();
        assert!(words.contains("unsnag clusterclass standard -n ns") && words.contains("Service Engine"), "{words}");
    }
}

/// Ways in which the proof falls short, with how a repair under way reacts.
#[rustfmt::skip]
fn missing_proofs() -> Vec<(String, &'static str)> {
    let worker = "Machine/worker {metadata: {labels: {cluster.x-k8s.io/cluster-name: c}}, status: {nodeRef: {name: w}}}";
    let annotated = |object: &str, key: &str| format!("{object} {{metadata: {{annotations: {{{key}: ''}}}}}}");
    let unproven = [
        KUBEADM_CONFIG.to_owned(),
        "Cluster/c {status: null}".to_owned(),
        format!("{KCP} {{status: {{conditions: null}}}}"),
        "Cluster/c {spec: {paused: true}}".to_owned(),
        annotated(KCP, "cluster.x-k8s.io/paused"),
        annotated("Machine/first", "cluster.x-k8s.io/paused"),
        "Cluster/c {metadata: {deletionTimestamp: 09:30:00}}".to_owned(),
        "Machine/first {metadata: {deletionTimestamp: 09:30:00}}".to_owned(),
        "Machine/first {status: {nodeRef: {name: a}}}".to_owned(),
        worker.to_owned(),
        machine("second", "09:00:00"),
        format!("{KCP} {{spec: {{kubeadmConfigSpec: {{clusterConfiguration: {{etcd: {{external: {{}}}}}}}}}}}}"),
        "Cluster/c {metadata: {labels: {velero.io/restore-name: r}}}".to_owned(),
        annotated("KubeadmConfig/first", "machine.cluster.x-k8s.io/certificates-expiry"),
        "Machine/first {spec: {version: v1.29.0}}".to_owned(),
        "Cluster/c {spec: {topology: {version: v1.31.0}}}".to_owned(),
        annotated("Machine/first", "cluster.x-k8s.io/remediate-machine"),
        annotated(KCP, "controlplane.cluster.x-k8s.io/remediation-in-progress"),
        machine("first", "09:54:01"),
    ];
    let initialised = [
        INITIALISED.to_owned(),
        "Cluster/c {status: {initialization: {controlPlaneInitialized: true}}}".to_owned(),
        format!("{KCP} {{status: {{initialized: true}}}}"),
        format!("{KCP} {{status: {{initialization: {{controlPlaneInitialized: true}}}}}}"),
    ];
    let unproven = unproven.into_iter().map(|edits| (edits, "Unsafe NoProof"));
    unproven.chain(initialised.map(|edits| (edits, "superseded"))).collect()
}

#[test]
fn nothing_is_changed_or_deleted_without_the_whole_proof() {
    for version in VERSIONS {
        for (edits, expected) in missing_proofs() {
            let mut fresh = world(version, &edits).repair(ExtendInitTimeout, "");
            assert_eq!([fresh.plan(), fresh.step()], ["Unsafe NoProof", expected], "{version:?}: {edits}");
            // No record opens for a cluster that is not known to be stuck.
            let rest = if fresh.world.causes().is_empty() { "no record" } else { expected };
            assert_eq!(fresh.run(), rest, "{version:?}: {edits}");

            let closing = if expected == "superseded" { ", Recovered" } else { "" };
            let run = raised(version, "").after(&(observed() + &edits));
            assert_eq!(run, format!("patch KubeadmControlPlane, {expected}{closing}"), "{version:?}: {edits}");
        }
        let mut repair = raised(version, "");
        repair.world = silent(repair.world);
        assert_eq!(repair.after(&observed()), "patch KubeadmControlPlane, Unsafe NoProof");
    }
}

#[test]
#[rustfmt::skip]
fn the_action_fits_only_where_a_longer_timeout_can_hold_and_help() {
    let owned = "{'f:spec': {'f:kubeadmConfigSpec': {'f:clusterConfiguration': {'f:apiServer': {'f:timeoutForControlPlane': {}}}}}}";
    let check = |fields| format!("MachineHealthCheck/h {{spec: {{clusterName: c, {fields}}}}}");
    for version in VERSIONS {
        for (edits, expected) in [
            (String::new(), "fits"),
            ("Cluster/c {metadata: {ownerReferences: [{kind: TanzuKubernetesCluster}]}}".to_owned(), "does not fit"),
            (format!("{KCP} {{metadata: {{managedFields: [{{manager: capi-topology, fieldsV1: {owned}}}]}}}}"), "does not fit"),
            (format!("KubeadmConfig/first {}", json!({"spec": timeout(version, 25)})), "does not fit"),
            ("Machine/first {status: {phase: Failed}}".to_owned(), "does not fit"),
            (format!("{KCP} null"), "does not fit"),
            (check(""), "Unsafe HealthCheckTooShort"),
            (check("checks: {nodeStartupTimeoutSeconds: 1500}"), "Unsafe HealthCheckTooShort"),
            (check("nodeStartupTimeout: 2h0m0s"), "fits"),
            (check("nodeStartupTimeout: 0s"), "fits"),
            (check("selector: {matchLabels: {pool: workers}}"), "fits"),
        ] {
            assert_eq!(world(version, &edits).repair(ExtendInitTimeout, "").plan(), expected, "{version:?}: {edits}");
        }
    }
}

#[test]
fn the_first_machine_is_deleted_once_and_its_successor_decides() {
    for version in VERSIONS {
        let mut deleted = raised(version, "");
        assert_eq!(kubeadm(&deleted), timeout(version, 25));
        assert_eq!(deleted.after(&observed()), "delete Machine, verifying");
        let hasty = machine("second", "09:00:00");
        let patient = format!("{hasty} KubeadmConfig/second {};", json!({"spec": timeout(version, 25)}));
        let unmark = "patch KubeadmControlPlane";
        for (edits, expected, undo) in [
            (patient.clone(), "verifying", unmark),
            (patient.clone() + INITIALISED, "verifying", unmark),
            (
                patient + INITIALISED + "Machine/second {status: {nodeRef: {name: a}}}",
                "patch KubeadmControlPlane, done",
                "",
            ),
            (hasty, "patch KubeadmControlPlane, failed TimeoutNotApplied", ""),
        ] {
            let mut repair = deleted.clone();
            assert_eq!([repair.after(&edits), repair.timed_out()], [expected, "failed TimedOut"], "{edits}");
            assert_eq!((repair.undo().as_str(), kubeadm(&repair)), (undo, timeout(version, 25)));
        }
    }
}

#[test]
fn a_second_machine_is_deleted_only_after_a_retry() {
    for version in VERSIONS {
        let mut repair = raised(version, "");
        repair.after(&observed());
        assert_eq!(repair.after(&machine("second", "09:00:00")), "patch KubeadmControlPlane, failed TimeoutNotApplied");
        repair.assert_failure_stands();
        repair.store.record.as_mut().unwrap().retry = Some(1);
        assert_eq!(repair.run(), "delete Machine, verifying");
    }
}

#[test]
fn under_a_class_the_value_must_be_seen_to_hold() {
    for version in VERSIONS {
        let raised = raised(version, CLASS_BASED);
        for (clock, edits, expected) in [
            ("10:00:09", observed() + RECONCILED, "acting"),
            ("10:00:10", observed(), "acting"),
            ("10:00:10", RECONCILED.to_owned(), "acting"),
            (
                "10:00:10",
                observed() + RECONCILED + &set_timeout(version, 4),
                "patch KubeadmControlPlane, undone Reverted",
            ),
            ("10:00:10", observed() + RECONCILED, "delete Machine, verifying"),
        ] {
            assert_eq!(raised.clone().at(clock).after(&edits), expected, "{clock} {edits}");
        }
    }
}

#[test]
fn a_longer_timeout_is_never_lowered() {
    for version in VERSIONS {
        let mut repair = world(version, &(set_timeout(version, 40) + &observed())).repair(ExtendInitTimeout, "");
        assert_eq!((repair.run().as_str(), kubeadm(&repair)), ("delete Machine, verifying", timeout(version, 40)));
    }
}

#[test]
fn the_timeout_is_put_back_only_while_that_is_harmless() {
    for version in VERSIONS {
        for (edits, minutes) in [
            (String::new(), 8),
            (INITIALISED.to_owned(), 25),
            (KUBEADM_CONFIG.to_owned(), 25),
            (set_timeout(version, 30), 30),
        ] {
            let mut repair = raised(version, &set_timeout(version, 8));
            repair.world.edit(&edits);
            repair.lose_record();
            assert_eq!(repair.undo(), "patch KubeadmControlPlane");
            assert_eq!(kubeadm(&repair), timeout(version, minutes), "{edits}");
        }
    }
}

#[test]
fn stored_journals_are_understood() {
    crate::testing::assert_journals_survive::<repair::TimeoutJournal>("controlPlanes");
}
