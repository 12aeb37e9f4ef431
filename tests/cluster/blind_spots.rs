//! A policy says what it cannot see or trust, and the others go on.

use serde_json::{Value, json};
use testbed::{
    Bed, condition, find,
    jams::{Jam, daemon_set::DaemonSet, widget},
    path_of, series, text, until,
};

use crate::{PROGRAM, message, rolling};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

series!(in_order: Bed = set_up; an_api_or_a_conversion_webhook_that_is_down_shows_in_its_own_policy, older_crds_start_no_repair);

fn set_up() -> Bed {
    let bed = Bed::bare(PROGRAM);
    widget::install_crd(&bed);
    let runbook = |api_version: &str, kind: &str| {
        let spec = json!({"target": {"apiVersion": api_version, "kind": kind}, "causes": [{"reason": "Jammed", "when": "true", "message": "m"}]});
        json!({"access": "Observe", "resource": format!("{}s", kind.to_lowercase()), "spec": spec})
    };
    let runbooks =
        json!({"widget": runbook("example.com/v1", "Widget"), "gauge": runbook("down.example.com/v1", "Gauge")});
    bed.install(&format!(r#"runbooks={runbooks},access.workloads="Repair""#));
    bed
}

#[track_caller]
fn await_reason(bed: &Bed, policy: &str, reason: &str) -> String {
    let ready = || Some(condition(&bed.api.get(policy), "Ready").clone()).filter(|ready| ready["reason"] == reason);
    text(&find(&format!("{policy} to be {reason}"), ready)["message"]).to_owned()
}

fn an_api_or_a_conversion_webhook_that_is_down_shows_in_its_own_policy(bed: &mut Bed) {
    let nowhere = json!({"namespace": bed.namespace, "name": "nowhere"});
    let spec = json!({"group": "down.example.com", "version": "v1", "service": nowhere, "groupPriorityMinimum": 1, "versionPriority": 1, "insecureSkipTLSVerify": true});
    let api = bed.api.create(json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.down.example.com"}, "spec": spec}));
    // The widget is stored as v2, and so needs the webhook to be read as v1.
    let crd = format!("{CRDS}/widgets.example.com");
    let [mut v1, mut v2] = [(); 2].map(|()| bed.api.get(&crd)["spec"]["versions"][0].take());
    (v1["storage"], v2["name"]) = (false.into(), "v2".into());
    let conversion = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"service": nowhere}}});
    bed.api.patch(&crd, json!({"spec": {"versions": [v1, v2], "conversion": conversion}}));
    let stored = json!({"apiVersion": "example.com/v2", "kind": "Widget", "metadata": {"namespace": bed.namespace, "name": "w"}});
    until("v2 to be served", || bed.api.try_create(&stored, "").is_ok());

    let _operator = bed.operator(&["--keep-closed-for=0s"]);
    let [gauges, widgets] = ["gauge", "widget"].map(|name| bed.policy(name, json!({"runbooks": [{"name": name}]})));
    let roll = bed.policy("roll", rolling("ReplacePods", json!({"limits": {"maxFailed": 1}})));
    assert!(await_reason(bed, &gauges, "CannotRead").contains("gauge"));
    assert!(await_reason(bed, &widgets, "CannotRead").contains("conversion webhook"));
    let set = DaemonSet::stalled(bed, "broken", "crash");
    until("the halt", || condition(&bed.api.get(&roll), "Halted")["status"] == "True");
    await_reason(bed, &roll, "Ready");

    bed.api.patch(&crd, json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}));
    await_reason(bed, &widgets, "Ready");
    [gauges, widgets, roll, set.path, path_of(&api)].iter().for_each(|path| bed.api.delete(path));
}

fn older_crds_start_no_repair(bed: &mut Bed) {
    let crd = format!("{CRDS}/remediationpolicies.unsnag.dev");
    let current = bed.api.get(&crd)["spec"]["versions"].take();
    let mut older: Value = current.clone();
    let rollout = &mut older[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["rollout"];
    rollout["properties"].as_object_mut().unwrap().remove("skipNodes");
    bed.api.patch(&crd, json!({"spec": {"versions": older}}));
    until("the older schema", || bed.kubectl(&["explain", "rempol.spec.rollout.skipNodes"]).code != 0);

    let (set, _operator) = (DaemonSet::stalled(bed, "agent", "v2"), bed.operator(&[]));
    let policy = bed.policy("roll", rolling("ReplacePods", json!({})));
    assert!(await_reason(bed, &policy, "OutdatedCRDs").contains("RemediationPolicy.spec.rollout.skipNodes"));
    assert!(message(&bed.await_record("agent", "Waiting/Suspended")).contains("CRDs are older"));
    assert_eq!(set.working("v1").len(), 3);

    bed.api.patch(&crd, json!({"spec": {"versions": current}}));
    bed.await_record("agent", "Succeeded");
    set.assert_cured();
}
