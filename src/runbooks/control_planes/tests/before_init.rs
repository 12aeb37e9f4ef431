use super::*;
use crate::testing::kubeconfig;

fn without_a_machine(conditions: &str) -> World {
    world(V1beta2, &format!("Machine/first null; Cluster/c {{status: {{conditions: [{conditions}]}}}}"))
}

#[test]
#[rustfmt::skip]
fn a_cluster_without_a_machine_is_stuck_in_time_unless_it_is_paused() {
    let no_control_plane = "Cluster/c {spec: {controlPlaneRef: null, topology: {class: a}}}";
    for (world, expected) in [
        (without_a_machine(""), "in time InfrastructureNotReady"),
        (without_a_machine("{type: InfrastructureReady, status: False}"), "in time InfrastructureNotReady"),
        (without_a_machine("{type: InfrastructureReady, status: True}"), "in time MachineNotCreated"),
        (without_a_machine("{type: TopologyReconciled, status: False}").with(no_control_plane), "in time MachineNotCreated"),
        (without_a_machine("").with("Cluster/c {spec: {paused: true}}"), "Undecided"),
        (world(V1beta2, "Machine/first {status: {deprecated: {v1beta1: {failureMessage: no disk}}}}"), "MachineFailed"),
    ] {
        assert_eq!(world.diagnosis(), expected);
        assert_eq!(world.repair(ExtendInitTimeout, "").plan(), "does not fit");
    }
}

#[test]
fn an_answer_from_another_server_than_the_endpoint_is_no_proof() {
    for (host, server, is_proof) in [
        ("lb.example", "https://LB.example:6443", true),
        ("'2001:db8::1'", "https://[2001:db8::1]:6443", true),
        ("lb.example", "https://other.example:6443", false),
        ("lb.example", "https://lb.example", false),
    ] {
        let secret = json!({"stringData": {"value": kubeconfig(&format!("server: '{server}'"), "token: a")}});
        let endpoint = format!("Cluster/c {{spec: {{controlPlaneEndpoint: {{host: {host}, port: 6443}}}}}}");
        let world = world(V1beta2, &format!("Secret/c-kubeconfig {secret}; {endpoint}"));
        assert_eq!(
            world.words().contains("cloud-init") && !world.words().contains("unsnag fix"),
            !is_proof,
            "{server}"
        );
        assert_eq!(world.repair(ExtendInitTimeout, "").plan(), if is_proof { "fits" } else { "Unsafe NoProof" });
    }
}

#[test]
fn the_timeout_of_api_calls_is_raised_and_put_back_with_the_other() {
    for (before, raised) in [(Value::Null, 1500), (json!(90), 1500), (json!(3000), 3000)] {
        let spec = json!({"initConfiguration": {"timeouts": {"kubernetesAPICallSeconds": before}}});
        let edits = format!("{KCP} {}", json!({"spec": {"kubeadmConfigSpec": spec}}));
        let mut repair = world(V1beta2, &edits).repair(ExtendInitTimeout, "");
        let seconds = |repair: &Harness| {
            repair.world.get(KCP)["spec"]["kubeadmConfigSpec"]["initConfiguration"]["timeouts"]["kubernetesAPICallSeconds"].clone()
        };
        repair.run();
        assert_eq!(seconds(&repair), raised);
        repair.undo();
        assert_eq!(seconds(&repair), before);
    }
}
