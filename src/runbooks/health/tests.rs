//! Small clusters, written as `Kind/name {fields}; ...`, and what is found in them.

use std::rc::Rc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Id, Item, Level, Snapshot, Want, excerpt};
use crate::{cluster::Kind, objects::Pod, survey::follow, testing::yaml};

const CREATED: &str = "2026-03-10T08:00:00Z";
const FAILED: &str =
    "status: {conditions: [{type: Ready, status: 'False', reason: SyncFailed, message: the disk is full}]}";
const WAITING: &str = "status: {conditions: [{type: Ready, status: 'False'}]}";

fn object(text: &str) -> (Kind, Value) {
    let (kind, rest) = text.trim().split_once('/').unwrap();
    let (name, fields) = rest.split_once(' ').unwrap();
    let api_version = match kind {
        "Pod" | "Secret" | "Service" => "v1",
        "CronJob" | "Job" => "batch/v1",
        _ => "example.com/v1",
    };
    let mut object: Value = yaml(fields);
    object["metadata"]["name"] = name.into();
    object["metadata"]["namespace"] = "shop".into();
    object["metadata"].as_object_mut().unwrap().entry("creationTimestamp").or_insert(json!(CREATED));
    (Kind::declared(api_version, kind), object)
}

/// With the id of its first object.
fn snapshot(objects: &str) -> (Snapshot, Id) {
    let objects: Vec<_> = objects.split(';').map(object).collect();
    let mut kinds: Vec<_> = objects.iter().map(|(kind, _)| kind.clone()).collect();
    kinds.dedup();
    let mut snapshot = Snapshot::new(kinds, true, "2026-03-10T12:00:00Z".parse::<Timestamp>().unwrap());
    let (pods, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(|(kind, _)| kind.name == "Pod");
    let pods: Vec<Rc<Pod>> = pods.into_iter().map(|(_, pod)| Rc::new(serde_json::from_value(pod).unwrap())).collect();
    snapshot.add_pods(&pods);
    snapshot.note_read(Want::Pods(String::new()), true);
    let item = |(kind, object): (Kind, Value)| Item::read(&Rc::new(kind.clone()), &excerpt(&kind, object)).unwrap();
    let items: Vec<_> = others.into_iter().map(item).collect();
    let first = items[0].id.clone();
    items.into_iter().for_each(|item| snapshot.add(item));
    (snapshot, first)
}

/// Of the first object.
fn verdict(objects: &str) -> String {
    let (snapshot, id) = snapshot(objects);
    match snapshot.trouble(&id).map(|trouble| (trouble.level, trouble.causes[0].reason.clone())) {
        Some((Level::Failed, reason)) => reason,
        Some((Level::Waiting(_), reason)) => format!("in time {reason}"),
        _ => "healthy".to_owned(),
    }
}

#[test]
#[rustfmt::skip]
fn any_status_is_read_by_its_conventions() {
    let conditions = |list: &str| format!("status: {{conditions: [{list}]}}");
    for (fields, expected) in [
        (FAILED.to_owned(), "SyncFailed"),
        (WAITING.to_owned(), "in time NotReady"),
        (conditions("{type: Degraded, status: 'True'}"), "Degraded"),
        (conditions("{type: Degraded, status: 'False', reason: NoErrors}"), "healthy"),
        (conditions("{type: UpdateAvailable, status: 'False'}"), "healthy"),
        (conditions("{type: Succeeded, status: Unknown, reason: Running, message: one step is left}"), "healthy"),
        (conditions("{type: Succeeded, status: Unknown, reason: ExceededQuota}"), "in time ExceededQuota"),
        (conditions("{type: Ready, status: 'False', reason: Suspended}"), "healthy"),
        (conditions("{type: Ready, status: 'False', reason: APIDisabled, message: Error 403}"), "in time APIDisabled"),
        (conditions("{type: AutoscalingDisabled, status: 'True'}, {type: Ready, status: 'False', reason: Invalid}"), "Invalid"),
        (conditions("{type: Failed, status: 'True', lastTransitionTime: '2026-03-10T09:00:00Z'},
                     {type: Ready, status: 'True', lastTransitionTime: '2026-03-10T10:00:00Z'}"), "healthy"),
        ("status: {parents: [{conditions: [{type: Accepted, status: 'False', reason: Rejected}]}]}".to_owned(), "Rejected"),
        ("status: {phase: Failed}".to_owned(), "Failed"),
        ("status: {phase: Pending}".to_owned(), "in time Pending"),
        ("status: {phase: Upgrading}".to_owned(), "healthy"),
        ("status: {phase: Running, lastError: once}".to_owned(), "healthy"),
        ("metadata: {generation: 2, managedFields: [{manager: a, time: '2026-03-10T09:00:00Z'}]}, status: {observedGeneration: 1}".to_owned(), "in time NotObserved"),
        ("metadata: {deletionTimestamp: '2026-03-10T09:00:00Z', finalizers: [a.io/b]}".to_owned(), "in time DeletionWaiting"),
        (format!("spec: {{suspend: true}}, {FAILED}"), "healthy"),
        (format!("spec: {{replicas: 0}}, {FAILED}"), "healthy"),
        (format!("spec: {{backup: {{suspend: true}}}}, {FAILED}"), "SyncFailed"),
    ] {
        assert_eq!(verdict(&format!("Widget/a {{{fields}}}")), expected, "{fields}");
    }
}

#[test]
fn a_failed_run_is_history_only_once_a_later_one_of_its_series_has_ended() {
    let later = "{metadata: {creationTimestamp: '2026-03-10T09:00:00Z'}, status: {conditions: [{type: Complete, status: 'True'}]}}";
    let failed = "{status: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}}";
    for (first, second, expected) in
        [("backup-2901", "backup-2902", "healthy"), ("backup-s3", "backup-k8s", "BackoffLimitExceeded")]
    {
        assert_eq!(verdict(&format!("Job/{first} {failed}; Job/{second} {later}")), expected);
    }
}

#[test]
#[rustfmt::skip]
fn a_service_is_at_fault_only_beside_pods_that_it_is_meant_for() {
    let own = "Service/own {spec: {selector: {app: worker-a}}}";
    for (selector, target, ports, other, expected) in [
        ("worker-a", "80", "{containerPort: 80}", "", "healthy"),
        ("billing", "80", "{containerPort: 80}", "", "healthy"),
        ("wokrer-a", "80", "{containerPort: 80}", "", "in time SelectorMismatch"),
        ("worker-b", "80", "{containerPort: 80}", own, "healthy"),
        ("worker-a", "8080", "{containerPort: 80}", "", "in time TargetPortMismatch"),
        ("worker-a", "http", "", "", "in time TargetPortMismatch"),
        ("worker-a", "8080", "", "", "healthy"),
        ("worker-a", "8080", "{containerPort: 9090, name: metrics}", "", "healthy"),
    ] {
        let objects = format!(
            "Service/front {{spec: {{selector: {{app: {selector}}}, ports: [{{port: 80, targetPort: {target}}}]}}}};
             Pod/a {{metadata: {{labels: {{app: worker-a}}}}, spec: {{containers: [{{name: a, ports: [{ports}]}}]}},
               status: {{phase: Running, conditions: [{{type: Ready, status: 'True'}}]}}}};{other}"
        );
        assert_eq!(verdict(objects.trim_end_matches(';')), expected, "{objects}");
    }
}

#[test]
fn a_helm_release_is_to_be_removed_only_if_it_never_was_deployed() {
    let secret = |version: u32, status: &str| {
        format!(
            "Secret/v{version} {{metadata: {{labels: {{owner: helm, name: db, version: '{version}', status: {status}}}}}}}"
        )
    };
    for (objects, command) in [
        (secret(1, "pending-install"), "helm uninstall db"),
        (secret(41, "pending-upgrade"), "helm history db"),
        ([secret(4, "pending-rollback"), secret(3, "failed"), secret(2, "superseded")].join(";"), "helm rollback db 2"),
    ] {
        let (snapshot, id) = snapshot(&objects);
        let advice = json!(snapshot.trouble(&id).unwrap().causes[0].advice).to_string();
        assert!(advice.contains(command), "{advice}");
    }
}

#[test]
#[rustfmt::skip]
fn a_link_rests_on_evidence_and_a_cycle_ends() {
    let says = |message: &str| format!("status: {{conditions: [{{type: Ready, status: 'False', message: '{message}'}}]}}");
    let owned = "metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: a, controller: true}]}";
    let after = |name: &str| format!("spec: {{dependsOn: [{{name: {name}}}]}}, {WAITING}");
    for (objects, root) in [
        (format!("Widget/a {{{WAITING}}}; Store/b {{{FAILED}}}"), None),
        (format!("Widget/a {{spec: {{storeRef: {{name: b}}}}, {WAITING}}}; Store/b {{{FAILED}}}"), Some("b")),
        (format!("Widget/a {{spec: {{storeRef: {{name: b}}}}, {WAITING}}}; Store/b {{status: {{phase: Ready}}}}"), None),
        (format!("Widget/a {{{WAITING}}}; Store/b {{{owned}, {FAILED}}}"), Some("b")),
        (format!("Widget/a {{{}}}; Store/b {{{FAILED}}}", says("waiting for Store b")), Some("b")),
        (format!("Widget/a {{{}}}; Store/main-store {{{FAILED}}}", says("waiting for main-store")), Some("main-store")),
        (format!("Widget/a {{{}}}; Store/default {{{FAILED}}}", says("waiting for the default time")), None),
        (format!("Widget/a {{{}}}; Store/b {{status: {{phase: Ready}}}}", says("Store b does not allow it")), Some("b")),
        (format!("Widget/b {{{}}}; Widget/a {{{}}}", after("a"), after("b")), Some("a")),
        (format!("Widget/a {{{}}}; Widget/b {{{}}}", after("b"), after("a")), None),
    ] {
        let (snapshot, id) = snapshot(&objects);
        let found = follow(&snapshot, &id).unwrap().chain(&snapshot).root;
        assert_eq!(found.as_ref().map(|root| root.object.name.as_str()), root, "{objects}");
    }
}

#[test]
fn an_excerpt_holds_no_setting_and_is_its_own_excerpt() {
    let (kind, object) = object(
        "Widget/a {metadata: {annotations: {a.io/b: hunter2}},
           spec: {password: hunter2, secrets: {a: hunter2, b: {name: kept, value: hunter2}}, values: {aRef: hunter2},
             storeRef: {name: kept, token: hunter2}},
           status: {token: hunter2, atProvider: {name: hunter2}, message: 'https://bob:hunter2@host is down'}}",
    );
    let once = excerpt(&kind, object);
    assert!(!once.to_string().contains("hunter2") && once.to_string().matches("kept").count() == 2, "{once}");
    assert_eq!(excerpt(&kind, once.clone()), once);
}
