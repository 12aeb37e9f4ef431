//! When a node is probed, with what pod, and what is made of the kubelet's answer.

use serde_json::{Value, json};

use super::*;
use crate::testing::{Admission, daemon_set::PULLED};

fn new_image() -> World {
    on_delete(Problem::OnDeleteRolloutStalled)
}

fn probe(repair: &Harness) -> &Value {
    repair.world.all("Pod/unsnag-probe-").next().unwrap().1
}

/// Refuses a probe whose first container does not pass.
fn demand(pod: &Value, passes: fn(&Value) -> bool, refusal: &'static str) -> Result<(), &'static str> {
    let container = &pod["spec"]["containers"][0];
    if container["command"][0] != "/dev/null" || passes(container) { Ok(()) } else { Err(refusal) }
}

#[test]
#[rustfmt::skip]
fn a_refused_probe_is_tried_in_forms_that_look_more_like_the_real_pod() {
    const MINIMUM: &str = "minimum cpu usage per Container is 100m, but request is 0";
    let own = container("resources: {requests: {cpu: 200m, example.com/gpu: 0}, limits: {cpu: 400m}}");
    let rows: [(Admission, usize, Value); 4] = [
        (|_| Ok(()), 0, json!({"cpu": "0", "memory": "0"})),
        (|pod| demand(pod, |it| it["livenessProbe"].is_object(), "no probes"), 1, json!({"cpu": "10m", "memory": "32Mi"})),
        (|pod| demand(pod, |it| it["resources"]["requests"]["cpu"] != "0", MINIMUM), 1, json!({"cpu": "100m", "memory": "32Mi"})),
        (|pod| demand(pod, |it| it["resources"]["limits"] != it["resources"]["requests"], "no"), 2, json!({"cpu": "200m"})),
    ];
    for (admission, refusals, requests) in rows {
        let mut repair = new_image().with(&own).admitting(admission).repair(ReplacePods, "");
        assert_eq!(repair.run(), "cannot probe node-0, ".repeat(refusals) + "probe node-0, checking");
        assert_eq!(probe(&repair)["spec"]["containers"][0]["resources"]["requests"], requests);
        assert_eq!(repair.after(PULLED), "delete Pod, create Lease, evict old-0, verifying");
    }
}

#[test]
fn a_probe_that_is_refused_in_every_form_holds_the_repair_and_names_the_way_out() {
    let world = new_image().admitting(|pod| demand(pod, |_| false, "no strangers"));
    for action in BOTH {
        let mut repair = world.clone().repair(action, "");
        let run = repair.run();
        assert!(run.ends_with("cannot probe node-0, Unsafe ProbeRefused") && !run.contains(", probe"), "{run}");
        let cause = &repair.status().causes[0];
        assert!(
            cause.evidence[0].contains("no strangers") && cause.advice[1].to_string().contains("add Probe"),
            "{cause:?}"
        );
    }
    assert_eq!(outcome(&world, "rollout: {waive: [Probe]}"), "goes");
}

#[test]
fn a_probe_has_the_template_s_label_keys_and_none_of_its_values_commands_or_priority() {
    let labels = format!("{SET} {{spec: {{template: {{metadata: {{labels: {{team: network}}}}}}}}}};");
    let critical = template("priorityClassName: system-node-critical") + "PriorityClass/system-node-critical {};";
    let edits = labels + &critical + &container("args: [hunter2], env: [{name: PIN, value: hunter2}]");
    let mut repair = new_image().with(&edits).repair(ReplacePods, "");
    assert_eq!(repair.run(), "probe node-0, checking");
    let probe = probe(&repair);
    assert_eq!(["app", "team"].map(|key| &probe["metadata"]["labels"][key]), ["unsnag-probe"; 2]);
    assert!(!["hunter2", "critical"].iter().any(|word| probe.to_string().contains(word)), "{probe}");
}

#[test]
fn an_unchanged_image_is_probed_only_where_the_pod_needs_the_cni() {
    let without_host_network = template("hostNetwork: null") + &formerly("hostNetwork: null");
    assert_eq!(outcome(&world(""), ""), "goes");
    assert_eq!(
        outcome(&world(&without_host_network), ""),
        "probe node-0, probe node-1, probe node-2, checking | probe node-0, checking"
    );
}

#[test]
#[rustfmt::skip]
fn what_the_kubelet_says_of_a_probe_decides() {
    let stuck = |reason, message| waiting("PROBE", reason, message).replace("agent", "image-0");
    let no_network = "Failed to create pod sandbox: rpc error: code = Unknown desc = failed to setup network for sandbox";
    let goes = "delete Pod, create Lease, evict old-0, verifying";
    for (clock, edits, expected) in [
        ("10:00:05", stuck("ContainerCreating", ""), "checking"),
        ("10:10:00", stuck("ContainerCreating", ""), "delete Pod, Unsafe Unknown"),
        ("10:00:05", stuck("CreateContainerError", ""), goes),
        ("10:00:05", stuck("CreateContainerConfigError", "container has runAsNonRoot and image will run as root"), "delete Pod, Unsafe ContainerConfigInvalid"),
        ("10:00:05", stuck("ContainerCreating", "") + &warning("Pod/PROBE", "10:00:02", "FailedCreatePodSandBox", no_network), "delete Pod, Unsafe NetworkNotReady"),
        ("10:00:05", "Pod/PROBE {status: {phase: Failed, reason: OutOfpods}}".to_owned(), "delete Pod, Unsafe ProbeRefused"),
    ] {
        let mut repair = new_image().repair(ReplacePods, "");
        assert_eq!(repair.run(), "probe node-0, checking");
        let edits = edits.replace("PROBE", probe(&repair)["metadata"]["name"].as_str().unwrap());
        assert_eq!(repair.at(clock).after(&edits), expected, "{edits}");
    }
}

#[test]
fn one_node_s_probe_proves_nothing_for_the_next() {
    let mut repair = new_image().repair(ReplacePods, "rollout: {soak: 0s}");
    assert_eq!(repair.run(), "probe node-0, checking");
    assert_eq!(repair.after(PULLED), "delete Pod, create Lease, evict old-0, verifying");
    assert_eq!(repair.after(&pod("new", 0, "10:00:00")), "probe node-1, checking");
}
