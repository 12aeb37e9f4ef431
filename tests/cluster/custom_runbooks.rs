//! A Runbook for a kind that unsnag has never seen, installed by the chart with its rights and admission policy.

use serde_json::{Value, json};
use testbed::{Api, Bed, condition, jams::widget, repository, text, until};

use crate::{PROGRAM, await_cause, is_marked, name};

const RUNBOOK: &str = "/apis/unsnag.dev/v1alpha1/runbooks/stuck-widget";

fn gear(bed: &Bed, path: &str) -> Value {
    bed.api.get(path)["spec"]["gear"].take()
}

fn await_patch(bed: &Bed, path: &str) {
    until("the patch", || gear(bed, path) == 7002);
}

fn await_undo(bed: &Bed, path: &str) {
    until("the undo", || !is_marked(&bed.api.get(path)));
    assert_eq!(bed.api.get(path)["spec"], json!({"gear": 7001, "password": "hunter2"}));
}

fn turn(bed: &Bed, path: &str) {
    bed.api.set_status(
        path,
        json!({"phase": "Turning", "observedGeneration": bed.api.get(path)["metadata"]["generation"]}),
    );
}

#[test]
fn a_runbook_gets_every_guard_of_the_engine() {
    let bed = Bed::bare(PROGRAM);
    widget::install_crd(&bed);
    let entry = json!({"access": "Repair", "resource": "widgets", "spec": widget::runbook()["spec"]});
    bed.install(&format!("runbooks={}", json!({"stuck-widget": entry})));
    let first = widget::create(&bed, "first", "Jammed");
    tries_it_from_a_laptop(&bed, &first);

    let account = Api::new(bed.service_account().as_ref());
    let may_patch = |patch: Value| account.attempt("PATCH", &format!("{first}?dryRun=All"), &patch).is_ok();
    until("the admission policy", || !may_patch(json!({"spec": {"password": "other"}})));
    assert!(
        !may_patch(json!({"metadata": {"labels": {"a": "b"}}})) && !may_patch(json!({"spec": {"retry": {"other": 1}}}))
    );

    let operator = bed.operator(&[]);
    let rule = json!([{"name": "stuck-widget", "for": "0s", "repair": true}]);
    let policy = bed.policy(
        "widgets",
        json!({"match": {"names": ["*"]}, "runbooks": rule, "limits": {"maxFailed": 9}, "rollout": {"soak": "1s"}}),
    );
    let record = await_cause(&bed, "first", "Observed/ObserveMode", "Jammed");
    assert_eq!(record["spec"]["runbook"], "stuck-widget");
    until("its status", || condition(&bed.api.get(RUNBOOK), "CanRepair")["status"] == "True");

    // An approval that was given during a pause does not cover the Runbook as it is after an edit.
    bed.api.patch(&policy, json!({"spec": {"mode": "Approve", "suspend": true}}));
    bed.await_record("first", "Waiting/Suspended");
    bed.unsnag(&["approve", name(&record), "--yes"]).ok();
    let approved = bed.await_record("first", "")["spec"]["approval"]["plan"].take();
    bed.api.patch(RUNBOOK, json!({"spec": {"repair": {"description": "Change up"}}}));
    until("the new plan", || bed.await_record("first", "")["status"]["plan"]["digest"] != approved);
    bed.api.patch(&policy, json!({"spec": {"suspend": false}}));
    assert!(crate::message(&bed.await_record("first", "Waiting/AwaitingApproval")).contains("for another plan"));
    assert_eq!(bed.changes(), vec![]);
    bed.unsnag(&["approve", name(&record), "--yes"]).ok();
    await_patch(&bed, &first);
    turn(&bed, &first);
    let record = bed.await_record("first", "Succeeded");
    assert!(gear(&bed, &first) == 7002 && !is_marked(&bed.api.get(&first)));
    assert!(!record.to_string().contains("hunter2") && !record["status"].to_string().contains("7001\""), "{record}");

    bed.api.patch(&policy, json!({"spec": {"mode": "Enforce", "limits": {"timeout": "3s"}}}));
    let killed = widget::create(&bed, "killed", "Jammed");
    await_patch(&bed, &killed);
    drop(operator);
    let _operator = bed.operator(&[]);
    bed.await_record("killed", "Failed/TimedOut");
    await_undo(&bed, &killed);

    let odd = widget::create(&bed, "odd", "Turning");
    bed.api.patch(&odd, json!({"spec": {"gear": "top"}}));
    bed.api.set_status(&odd, json!({"phase": "Jammed"}));
    await_cause(&bed, "odd", "Waiting/Unsafe", "ExpressionFailed");
    bed.api.set_status(&odd, json!({"phase": "Turning", "slowSince": "soon"}));
    until("the failure to be reported", || {
        text(&condition(&bed.api.get(RUNBOOK), "ExpressionFailed")["message"]).contains("/odd")
    });
    assert_eq!(gear(&bed, &odd), "top");

    bed.api.patch(&policy, json!({"spec": {"limits": {"timeout": "10m"}}}));
    let orphan = widget::create(&bed, "orphan", "Jammed");
    await_patch(&bed, &orphan);
    bed.api.delete(RUNBOOK);
    await_undo(&bed, &orphan);
    bed.await_record("orphan", "Dropped");
    until("the policy to say so", || condition(&bed.api.get(&policy), "Ready")["reason"] == "MissingRunbook");
}

fn tries_it_from_a_laptop(bed: &Bed, path: &str) {
    let file = repository("tests/fixtures/v1alpha1/runbook.yaml").display().to_string();
    let run = |args: &[&str]| bed.unsnag(&[args, &["-n", &bed.namespace, "--runbooks", &file]].concat());
    let plan = run(&["fix", "widget/first", "--dry-run"]).ok();
    assert!(plan.contains(r#""gear":7002"#) && gear(bed, path) == 7001, "{plan}");

    let dump = run(&["collect"]).ok();
    assert!(!dump.contains("hunter2") && !dump.contains("gear:"), "{dump}");
    let report = bed.unsnag(&["diagnose", "-o", "json", "-f", &bed.write("dump.yaml", &dump)]).json();
    assert_eq!(report["findings"][0]["runbook"], "stuck-widget");
    let without = bed.write("without.yaml", &bed.unsnag(&["collect", "-n", &bed.namespace]).ok());
    assert_eq!(bed.unsnag(&["diagnose", "-f", &without, "--runbooks", &file]).code, 2);
}
