//! `diagnose`, `collect` and `RolloutBlocked` on a live cluster.

use serde_json::{Value, json};
use testbed::{
    Bed, find, in_seconds, items,
    jams::daemon_set::{DaemonSet, container, image, manifest},
    text, until,
};

use crate::{await_cause, bed, findings, observing, reasons};

const PASSWORD: &str = "correct-horse";

pub fn deploy(bed: &Bed, name: &str, pod_spec: Value) {
    let mut deployment = manifest(&bed.namespace, name);
    deployment["kind"] = "Deployment".into();
    deployment["spec"]["template"]["spec"] = pod_spec;
    deployment["spec"].as_object_mut().unwrap().remove("updateStrategy");
    bed.kubectl(&["apply", "-f", &bed.write("deployment.json", &deployment.to_string())]).ok();
}

fn summary(findings: &Value) -> Vec<String> {
    let line = |it: &Value| {
        format!("{} {} {}", text(&it["target"]["name"]), text(&it["problem"]), reasons(&it["causes"]).join(","))
    };
    items(findings).map(line).collect()
}

#[test]
fn a_live_cluster_its_dump_and_kubectls_files_give_the_same_causes() {
    let bed = bed();
    let namespace = bed.namespace.as_str();
    assert_eq!(bed.unsnag(&["diagnose", "-n", namespace]).code, 0);
    DaemonSet::stalled(&bed, "agent", "v2");
    deploy(&bed, "large", container("v1", json!({"resources": {"requests": {"cpu": "5"}}})));
    deploy(&bed, "nameless", crate::with(container("v1", json!({})), json!({"serviceAccountName": "nobody"})));
    deploy(&bed, "web", container("missing", json!({"env": [{"name": "PASSWORD", "value": PASSWORD}]})));
    let expected = [
        "agent OnDeleteRolloutStalled OnDeleteStrategy",
        "large RolloutBlocked InsufficientResources",
        "nameless RolloutBlocked MissingReference",
        "web RolloutBlocked ImageNotFound",
    ];
    let diagnose = |args: &[&str]| bed.unsnag(&[&["diagnose", "-o", "json"], args].concat());
    find("every cause", || (summary(&diagnose(&["-n", namespace]).json()["findings"]) == expected).then_some(()));
    // The evidence changes when a failed pull starts to back off.
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    until("the back-off", || bed.api.get(&pods).to_string().contains("ImagePullBackOff"));

    // The chart's own pod takes room on whichever node the scheduler gave it.
    let found = findings(&bed);
    let is_short = |node: &&str| found.to_string().contains(&format!("{node} is 1 cpu short"));
    assert!(["node-0", "node-1"].iter().any(is_short), "{found:#}");
    assert!(!bed.unsnag(&["collect", "-A"]).ok().contains(PASSWORD));
    let screen = bed.unsnag(&["diagnose", "-n", namespace, "deploy/web"]);
    assert!(screen.code == 1 && screen.out.lines().count() < 24 && !screen.out.contains('\u{1b}'), "{screen:?}");

    let kinds = "daemonsets,deployments,replicasets,controllerrevisions,pods,nodes,events,configmaps";
    let listed = bed.write("list.yaml", &bed.kubectl(&["get", kinds, "-n", namespace, "-o", "yaml"]).ok());
    let folder = bed.file(namespace).display().to_string();
    bed.kubectl(&["cluster-info", "dump", "--namespaces", namespace, "--output-directory", &folder]).ok();
    for files in [listed, folder] {
        assert_eq!(summary(&diagnose(&["-f", &files]).json()["findings"]), expected, "{files}");
    }
}

#[test]
fn the_advice_for_a_stalled_daemon_set_is_to_fix_it_in_the_same_context() {
    let bed = bed();
    DaemonSet::stalled(&bed, "agent", "v2");
    let screen = bed.unsnag(&["diagnose", "-n", &bed.namespace]).out;
    let command = format!("unsnag fix daemonset/agent -n {} --context testbed", bed.namespace);
    assert!(screen.contains(&command) && !screen.contains(" delete pod"), "{screen}");
}

#[test]
fn what_could_not_be_read_is_never_called_healthy() {
    let bed = bed();
    let denied = bed.unsnag_as("alice", &["diagnose", "-A"]);
    assert!(denied.code == 2 && denied.out.contains("Could not read daemonsets.apps"), "{denied:?}");

    DaemonSet::stalled(&bed, "agent", "v2");
    let several = bed.unsnag(&["diagnose", "-n", &bed.namespace, "--context=gone", "--context=testbed", "-o", "json"]);
    assert_eq!((several.code, &several.json()["unread"][0]["what"]), (1, &json!("the cluster gone")));
    assert_eq!(several.json()["findings"][0]["cluster"], "testbed");
}

#[test]
fn blocked_rollouts_get_a_record_that_resolves_with_their_cause() {
    let bed = bed();
    let _operator = bed.operator(&[]);
    bed.policy("observe", observing("RolloutBlocked"));
    let set = DaemonSet::healthy(&bed, "agent");
    deploy(&bed, "web", container("missing", json!({})));
    await_cause(&bed, "web", "Observed", "ImageNotFound");
    bed.push_image(&image("missing"));
    bed.await_record("web", "Resolved");

    bed.taint_node("node-1", "dedicated");
    assert_eq!(summary(&findings(&bed)), ["agent RolloutBlocked UntoleratedTaint"]);
    // The operator watches no nodes, so it learns of the taint when the DaemonSet controller next looks.
    until("the controller to count the pod", || {
        let touched = bed.api.patch(&set.path, json!({"metadata": {"annotations": {"touched": in_seconds(0)}}}));
        touched["status"]["numberMisscheduled"] == 1
    });
    let stranded = await_cause(&bed, "agent", "Observed", "UntoleratedTaint");
    assert_eq!(stranded["status"]["causes"][0]["where"], json!(["node-1"]));
    bed.reset_nodes();
    bed.await_record("agent", "Resolved");
}
