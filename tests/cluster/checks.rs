//! No working pod is given up for one that cannot start, and the repair goes on once it can.

use serde_json::{Value, json};
use testbed::{
    Bed,
    jams::{
        Jam,
        daemon_set::{DaemonSet, container, image},
    },
    until,
};

use crate::{ROLL_ACTIONS, await_cause, bed, pools::assert_advises_no_delete, rolling};

/// Stalls one DaemonSet for each action behind the same obstacle.
fn held_until_cleared(cause: &str, template: Value, block: impl Fn(&Bed), clear: impl Fn(&Bed)) {
    let bed = bed();
    let sets =
        ROLL_ACTIONS.map(|action| (action, action.to_lowercase(), DaemonSet::healthy(&bed, &action.to_lowercase())));
    let before = sets.each_ref().map(|(.., set)| set.working("v1"));
    block(&bed);
    sets.iter().for_each(|(.., set)| set.change(template.clone()));
    let _operator = bed.operator(&[]);
    for (action, name, _) in &sets {
        bed.policy(name, rolling(action, json!({"match": {"names": [name]}})));
    }
    for ((_, name, set), before) in sets.iter().zip(before) {
        let record = await_cause(&bed, name, "Waiting/Unsafe", cause);
        assert_eq!(record["status"]["attempts"], Value::Null);
        assert_eq!(set.working("v1"), before, "{name}");
        assert_advises_no_delete(&record);
    }
    clear(&bed);
    for (_, name, set) in &sets {
        assert_advises_no_delete(&bed.await_record(name, "Succeeded"));
        assert_eq!(set.get()["status"]["currentNumberScheduled"], 3);
    }
    sets[0].2.assert_left_clean();
}

fn create(bed: &Bed, kind: &str, name: &str) {
    bed.api.create(json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": bed.namespace, "name": name}}));
}

#[test]
fn a_missing_image() {
    held_until_cleared(
        "ImageNotFound",
        container("missing", json!({})),
        |_| (),
        |bed| bed.push_image(&image("missing")),
    );
}

#[test]
fn an_untolerated_taint() {
    let bed = bed();
    let [rolled, replaced] = ROLL_ACTIONS.map(|action| DaemonSet::stalled(&bed, &action.to_lowercase(), "v2"));
    let before = rolled.working("v1");
    bed.taint_node("node-2", "dedicated");
    let _operator = bed.operator(&[]);
    for (action, set) in ROLL_ACTIONS.into_iter().zip([&rolled, &replaced]) {
        bed.policy(set.target(), rolling(action, json!({"match": {"names": [set.target()]}})));
    }
    // The DaemonSet controller cannot be told to pass over a node, so RollingUpdate does not begin.
    let record = await_cause(&bed, rolled.target(), "Waiting/Unsafe", "UntoleratedTaint");
    assert_eq!((&record["status"]["attempts"], rolled.working("v1")), (&Value::Null, before));
    until("the other nodes' new pods", || replaced.working("v2").len() == 2);
    await_cause(&bed, replaced.target(), "Waiting/Unsafe", "UntoleratedTaint");
    assert_eq!(replaced.working("v1").len(), 1);

    bed.reset_nodes();
    for set in [&rolled, &replaced] {
        bed.await_record(set.target(), "Succeeded");
    }
    [rolled, replaced].iter().for_each(Jam::assert_cured);
}

#[test]
fn too_large_a_request() {
    let block = |bed: &Bed| {
        let mut spec = container("v1", json!({"resources": {"requests": {"cpu": "3500m"}}}));
        spec["nodeName"] = "node-0".into();
        bed.api.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": bed.namespace, "name": "large"}, "spec": spec}));
    };
    let clear = |bed: &Bed| bed.api.delete(&format!("/api/v1/namespaces/{}/pods/large", bed.namespace));
    held_until_cleared(
        "InsufficientResources",
        container("v2", json!({"resources": {"requests": {"cpu": "1"}}})),
        block,
        clear,
    );
}

#[test]
fn a_missing_config_map() {
    let template = container("v2", json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}));
    held_until_cleared("MissingReference", template, |_| (), |bed| create(bed, "ConfigMap", "settings"));
}

#[test]
fn a_missing_service_account() {
    held_until_cleared(
        "MissingReference",
        json!({"serviceAccountName": "agent"}),
        |_| (),
        |bed| create(bed, "ServiceAccount", "agent"),
    );
}

#[test]
fn a_pod_security_refusal() {
    let enforce = |bed: &Bed, level: &str| {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        bed.api.patch(&format!("/api/v1/namespaces/{}", bed.namespace), json!({"metadata": {"labels": labels}}));
    };
    let template = container("v2", json!({"securityContext": {"privileged": true}}));
    held_until_cleared("AdmissionDenied", template, |bed| enforce(bed, "baseline"), |bed| enforce(bed, "privileged"));
}
