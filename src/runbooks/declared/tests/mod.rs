use serde_json::json;

use super::*;
use crate::{
    api::{Action, RunbookObject},
    runbooks::{Registry, Source},
    testing::{
        Harness, World, managing,
        simulation::{End, Scenario},
        yaml,
    },
};

const WIDGET: &str = "Widget/a";
const TURNING: &str = "Widget/a {status: {phase: Turning, observedGeneration: current}}";

/// The stored sample, with one field replaced.
fn spec(pointer: &str, value: Value) -> RunbookSpec {
    let mut spec = json!(yaml::<RunbookObject>(include_str!("../../../../tests/fixtures/v1alpha1/runbook.yaml")).spec);
    jsonptr::Pointer::parse(pointer).unwrap().assign(&mut spec, value).unwrap();
    serde_json::from_value(spec).unwrap()
}

fn sample() -> RunbookSpec {
    spec("/nothing", Value::Null)
}

fn registry(spec: &RunbookSpec) -> Registry {
    let mut registry = Registry::built_in();
    registry.add(Rc::new(DeclaredRunbook::compile("stuck-widget", spec).ok().unwrap()), Source::User);
    registry
}

fn world(spec: &RunbookSpec, edits: &str) -> World {
    World::under(&registry(spec), RunbookId::custom("stuck-widget"), WIDGET, &[])
        .with("Widget/a {spec: {gear: 7001}, status: {phase: Jammed, message: token=hunter2, observedGeneration: 1}}")
        .with(edits)
}

fn patched(spec: &RunbookSpec) -> Harness {
    let mut repair = world(spec, "").repair(Action::Patch, "rollout: {soak: 0s}");
    assert!(repair.run().starts_with("patch Widget, "));
    repair
}

fn spec_of(repair: &Harness) -> &Value {
    &repair.world.get(WIDGET)["spec"]
}

#[test]
fn every_runbook_of_the_library_compiles() {
    assert_eq!(library().count(), library::FILES.len());
}

#[test]
#[rustfmt::skip]
fn a_cause_holds_waits_or_is_not_known() {
    let failing = spec("/causes/0/when", json!("object.status.absent"));
    for (spec, edits, expected) in [
        (sample(), "", "Jammed"),
        (sample(), TURNING, "Healthy"),
        (sample(), "Widget/a {status: null}", "Healthy"),
        (sample(), "Widget/a {status: {phase: Turning, slowSince: 09:00:00}}", "in time Slow"),
        (sample(), "Widget/a {status: {phase: Turning, slowSince: soon}}", "Undecided"),
        (failing, "", "Undecided"),
    ] {
        assert_eq!(world(&spec, edits).diagnosis(), expected, "{edits}");
    }
    assert!(world(&sample(), "").words().contains("token=[redacted]"));
}

#[test]
#[rustfmt::skip]
fn nothing_is_written_while_an_objection_holds_or_an_expression_fails() {
    for (spec, edits, expected) in [
        (sample(), "Widget/a {spec: {locked: true}}", "Unsafe HeldByRunbook"),
        (sample(), "Widget/a {spec: {locked: maybe}}", "Unsafe ExpressionFailed"),
        (sample(), "Widget/a {spec: {gear: null}}", "Unsafe ExpressionFailed"),
        (sample(), "Widget/a {spec: {retry: [a]}}", "Unsafe ExpressionFailed"),
        (sample(), "Widget/a {spec: {retry: {at: {a: b}}}}", "Unsafe ExpressionFailed"),
        (sample(), "Widget/a {status: {slowSince: soon}}", "Unsafe ExpressionFailed"),
        (spec("/repair/set/0/value", json!("[1]")), "", "Unsafe ExpressionFailed"),
        (spec("/repair", Value::Null), "", "NoAction"),
    ] {
        assert_eq!(world(&spec, edits).repair(Action::Patch, "").run(), expected, "{edits}");
    }
}

#[test]
fn success_needs_verify_no_cause_and_a_controller_that_has_seen_the_patch() {
    let repair = patched(&sample());
    assert_eq!(*spec_of(&repair), json!({"gear": 7002, "retry": {"at": "2026-01-05T10:00:00Z"}}));
    assert!(!json!(repair.status()).to_string().contains("7001"));
    for (edits, expected) in [
        ("Widget/a {status: {phase: Turning}}", "acting"),
        ("Widget/a {status: {phase: Idle, observedGeneration: current}}", "acting"),
        ("Widget/a {status: {phase: null, observedGeneration: current}}", "acting"),
        ("Widget/a {status: {phase: Turning, observedGeneration: current, slowSince: 09:00:00}}", "acting"),
        (TURNING, "patch Widget, done"),
    ] {
        assert_eq!(repair.clone().after(edits), expected, "{edits}");
    }
}

#[test]
fn a_failure_is_undone_and_stands_until_someone_else_makes_progress() {
    let mut repair = patched(&sample());
    assert_eq!(repair.at("10:11:00").run(), "patch Widget, undone TimedOut");
    assert_eq!(*spec_of(&repair), json!({"gear": 7001}));
    assert_eq!(repair.at("10:30:00").run(), "undone TimedOut");
    assert_eq!(repair.after("Widget/a {spec: {oil: true}}"), "patch Widget, acting");
}

#[test]
fn an_undo_leaves_what_others_have_set_and_needs_no_runbook() {
    let stays = json!({"gear": 7002});
    for (edits, expected) in [
        ("Widget/a {spec: {gear: 9}}".to_owned(), json!({"gear": 9})),
        (format!("{WIDGET} {}", managing(&["spec gear"])), stays),
        ("Widget/a {spec: {retry: {by: me}}}".to_owned(), json!({"gear": 7001, "retry": {"by": "me"}})),
    ] {
        let mut repair = patched(&sample());
        repair.world.edit(&edits);
        repair.world.switch_to(&Registry::built_in());
        repair.lose_record();
        repair.undo();
        assert_eq!(*spec_of(&repair), expected);
    }
}

#[test]
fn a_patch_that_is_never_undone_is_sent_once_and_an_edit_ends_a_repair() {
    let mut repair = patched(&spec("/repair/undo", json!("Never")));
    repair.undo();
    assert_eq!((repair.run().as_str(), &spec_of(&repair)["gear"]), ("verifying", &json!(7002)));

    let mut repair = patched(&sample());
    repair.world.switch_to(&registry(&spec("/repair/set/0/value", json!("3"))));
    assert!(repair.run().starts_with("patch Widget, superseded"));
}

#[test]
#[rustfmt::skip]
fn only_ordinary_fields_of_ordinary_kinds_can_be_patched() {
    for path in [
        "spec/gear", "/spec//a", "/status/phase", "/metadata/name", "/metadata/finalizers/0", "/metadata/ownerReferences/0/uid",
        "/metadata/annotations/unsnag.dev~1ignore", "/spec/template/spec/hostPID", "/spec/jobTemplate/a", "/spec/taints/0/key",
        "/spec/finalizers/0", "/spec/a~2", "/spec/retry",
    ] {
        assert!(DeclaredRunbook::compile("a", &spec("/repair/set/0/path", json!(path))).is_err(), "{path}");
    }
    for (api_version, kind) in [("v1", "Secret"), ("v1", "Pod"), ("rbac.authorization.k8s.io/v1", "Role"), ("unsnag.dev/v1alpha1", "Runbook")] {
        assert!(DeclaredRunbook::compile("a", &spec("/target", json!({"apiVersion": api_version, "kind": kind}))).is_err(), "{kind}");
    }
}

#[test]
fn simulation() {
    let is_turning = |world: &World| world.get(WIDGET)["status"]["phase"] == "Turning";
    Scenario {
        world: world(&sample(), ""),
        action: Action::Patch,
        policy: "",
        controllers: |world| {
            if world.get(WIDGET)["spec"]["gear"] == 7002 {
                world.edit(TURNING);
            }
        },
        undo_reads: &["get widget"],
        is_restored: |world| {
            world.get(WIDGET)["spec"] == json!({"gear": 7001}) || world.get(WIDGET)["status"]["phase"] == "Turning"
        },
        is_cured: is_turning,
        end: End::Cured,
    }
    .simulate();
}

#[test]
fn a_failed_repair_stays_failed_while_its_target_only_tries_again() {
    let mut repair = patched(&spec("/repair/undo", json!("Never")));
    repair.after("Widget/a {status: {phase: Retrying, observedGeneration: current}}");
    assert!(repair.at("10:11:00").run().contains("failed TimedOut"));
    assert_eq!(repair.at("10:12:00").run(), "failed TimedOut");
    assert_eq!(repair.after(TURNING), "Recovered");
}

#[test]
fn evidence_is_redacted_however_it_is_nested() {
    let program = Program::compile(&spec("/causes/0/evidence/0", json!("[[object.status.message]]"))).ok().unwrap();
    let reading = program.read(
        &json!({"metadata": {"generation": 1}, "status": {"phase": "Jammed", "message": "https://bob:hunter2@host"}}),
        &Related::new(),
    );
    assert_eq!(reading.causes[0].0.evidence, [r#"["https://[redacted]host"]"#]);
}

#[test]
fn verify_must_hold_for_the_whole_soak_which_the_timeout_does_not_count() {
    let mut repair = world(&sample(), "").repair(Action::Patch, "rollout: {soak: 5m}");
    repair.run();
    assert_eq!(repair.at("10:01:00").after(TURNING), "acting");
    assert_eq!(repair.at("10:05:59").after("Widget/a {status: {phase: Idle}}"), "acting");
    assert_eq!(repair.clone().at("10:11:00").run(), "patch Widget, undone TimedOut");
    assert_eq!(repair.at("10:09:00").after(TURNING), "acting");
    let after_a_gap = repair.clone().at("10:14:00").after("Widget/a {status: {message: it was down meanwhile}}");
    assert_eq!(after_a_gap, "acting");
    assert_eq!(repair.at("10:13:59").run(), "acting");
    assert_eq!(repair.at("10:14:00").run(), "patch Widget, done");
}

#[test]
#[rustfmt::skip]
fn a_patch_is_disruptive_by_its_kind_and_its_path() {
    for (api_version, path, expected) in [
        ("example.com/v1", "/spec/gear", false),
        ("example.com/v1", "/spec/replicas", true),
        ("v1", "/metadata/annotations/a", false),
        ("v1", "/metadata/labels/a", true),
        ("storage.k8s.io/v1", "/spec/gear", true),
        ("cluster.x-k8s.io/v1beta2", "/metadata/annotations/a", true),
        ("controlplane.cluster.x-k8s.io/v1beta2", "/spec/gear", true),
        ("kueue.x-k8s.io/v1", "/spec/gear", false),
    ] {
        let kind = Kind::declared(api_version, "Widget");
        assert_eq!(pointer::Pointer::allowed(&kind, path).unwrap().disruption(&kind).is_some(), expected, "{api_version} {path}");
    }
}

#[test]
fn a_disruptive_patch_needs_consent_and_is_never_called_undone() {
    let scaling = spec("/repair/set/0/path", json!("/spec/replicas"));
    assert_eq!(world(&scaling, "").repair(Action::Patch, "").run(), "AwaitingApproval");
    let allowed = "runbooks: [{name: stuck-widget, for: 0s, repair: true, allowDisruptive: true}]";
    let mut repair = world(&scaling, "").repair(Action::Patch, allowed);
    assert_eq!(repair.run(), "patch Widget, acting");
    assert_eq!(repair.at("10:11:00").run(), "patch Widget, failed TimedOut");
}

#[test]
fn a_patch_that_cost_a_working_pod_is_never_called_undone() {
    let mut repair = world(&sample(), "Widget/a {status: {readyReplicas: 1}}").repair(Action::Patch, "");
    repair.run();
    repair.after("Widget/a {status: {readyReplicas: null}}");
    repair.after("Widget/a {status: {readyReplicas: 1}}");
    assert_eq!(repair.at("10:11:00").run(), "patch Widget, failed TimedOut");
}

#[test]
fn a_target_that_is_neither_stuck_nor_healthy_keeps_its_record() {
    let strict = spec("/healthy", json!("object.status.phase == 'Turning'"));
    let retrying = "Widget/a {status: {phase: Retrying}}";
    assert_eq!(world(&strict, retrying).diagnosis(), "Undecided");
    let mut repair = world(&strict, "").repair(Action::Patch, "mode: Observe");
    let open = repair.run();
    assert_eq!(repair.after(retrying), open);
    assert_eq!(repair.after(TURNING), "Recovered");
}

#[test]
#[rustfmt::skip]
fn related_objects_decide_only_where_they_were_read() {
    let mut spec = spec("/related", json!([
        {"as": "lock", "apiVersion": "example.com/v1", "kind": "Lock", "name": "object.spec.lock"},
        {"as": "all", "apiVersion": "example.com/v1", "kind": "Lock", "labels": "{'of': object.metadata.name}"},
    ]));
    spec.causes[0].when = "has(object.spec.lock) && (related.lock.size() == 0 || related.all.size() > 0)".to_owned();
    let (needs, lock) = ("Widget/a {spec: {lock: b}};", Kind::declared("example.com/v1", "Lock"));
    let world = |edits: &str| World::under(&registry(&spec), RunbookId::custom("stuck-widget"), WIDGET, &[&lock])
        .with("Widget/a {spec: {gear: 1}}").with(edits);
    for (edits, expected) in [
        (String::new(), "Healthy"),
        (needs.to_owned(), "Jammed"),
        (format!("{needs} Lock/b {{}}"), "Healthy"),
        (format!("{needs} Lock/b {{}}; Lock/c {{metadata: {{labels: {{of: a}}}}}}"), "Jammed"),
    ] {
        assert_eq!(world(&edits).diagnosis(), expected, "{edits}");
    }
    assert_eq!(world(&format!("{needs} Lock/b {{apiVersion: example.com/v2}}")).diagnosis(), "Undecided");
    let mut repair = world(needs).repair(Action::Patch, "");
    assert!(repair.clone().run().contains("patch"));
    repair.world.fail("get lock", crate::cluster::ApiError::Unavailable("down".to_owned()));
    assert!(!repair.run().contains("patch"));
    spec.related[0].kind = serde_json::from_value(json!({"apiVersion": "v1", "kind": "Secret"})).unwrap();
    assert!(DeclaredRunbook::compile("a", &spec).is_err());
}

#[test]
fn a_watch_asks_for_a_look_or_waits_where_the_object_alone_does_not_decide() {
    let mut spec = spec("/related", json!([{"as": "lock", "apiVersion": "example.com/v1", "kind": "Lock"}]));
    spec.causes[0].when = "has(object.spec) && (related.lock.size() == 0 || object.spec.absent)".to_owned();
    let program = Program::compile(&spec).ok().unwrap();
    let (metadata, far) = (json!({"name": "a", "generation": 1}), "2999-01-01T00:00:00Z");
    for (object, expected) in [
        (json!({"metadata": metadata}), None),
        (json!({"metadata": metadata, "spec": {}}), Some(Onset::Unknown)),
        (json!({"metadata": metadata, "status": {"slowSince": far}}), Some(Onset::At(far.parse().unwrap()))),
    ] {
        let found = classify(&program, &RefCell::default(), &object.to_string()).unwrap();
        assert_eq!(found.first().map(|suspicion| suspicion.onset), expected, "{object}");
    }
}
