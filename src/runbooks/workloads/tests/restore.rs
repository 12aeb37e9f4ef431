//! `rollout.onFailure: Restore`.

use serde_json::{Value, json};

use super::*;
use crate::{
    api::Phase,
    testing::{
        Admission,
        daemon_set::{PROBE_LABEL, RESTORED_LABEL},
    },
};

const RESTORE: &str = "rollout: {onFailure: Restore}";
const PUTS_BACK: &str = "evict new-0, restore node-0, restoring";
const READY: &str = "Pod/agent-* {spec: {nodeName: node-0},
    status: {phase: Running, conditions: [{type: Ready, status: True}]}};";
const BOUND: &str = "Pod/agent-* {spec: {nodeName: node-0}};";

/// With the first try at a restore under way on `node-0`.
fn restoring() -> Harness {
    let mut repair = begun(ReplacePods, "", RESTORE);
    assert_eq!(repair.after(&crashing(0)), PUTS_BACK);
    repair
}

fn restored(repair: &Harness) -> &Value {
    repair.world.all("Pod/agent-").next().unwrap().1
}

/// The DaemonSet controller deletes our pod, and keeps one of its own.
fn outrun(uid: usize) -> String {
    format!("Pod/agent-* null; {} Pod/new-0 {{metadata: {{uid: new-{uid}}}}};", crashing(0))
}

fn refuse_restored(pod: &Value, refusal: &'static str) -> Result<(), &'static str> {
    if pod["metadata"]["labels"][RESTORED_LABEL].is_null() { Ok(()) } else { Err(refusal) }
}

fn deny(review: &mut Value, verb: &str) -> Result<(), &'static str> {
    if review["spec"]["resourceAttributes"]["verb"] == verb {
        review["status"]["allowed"] = false.into();
    }
    Ok(())
}

#[test]
#[rustfmt::skip]
fn no_pod_goes_unless_it_could_be_put_back() {
    let settings = formerly("volumes: [{name: v, configMap: {name: old}}]");
    let rows: [(&str, Admission, &str); 9] = [
        ("ControllerRevision/old null", |_| Ok(()), "Unsafe MissingReference"),
        ("Pod/old-2 {metadata: {labels: {controller-revision-hash: older}}}", |_| Ok(()), "Unsafe MissingReference"),
        (&settings, |_| Ok(()), "Unsafe MissingReference"),
        (&(settings.clone() + "ConfigMap/old {}"), |_| Ok(()), "goes"),
        ("", |pod| refuse_restored(pod, "the old image is banned"), "Unsafe AdmissionDenied"),
        ("", |pod| refuse_restored(pod, "exceeded quota: q"), "Unsafe QuotaExceeded"),
        ("", |pod| refuse_restored(pod, "this needs access.restorePods"), "MissingPermission"),
        ("", |review| deny(review, "patch"), "MissingPermission"),
        ("", |review| deny(review, "create"), "MissingPermission"),
    ];
    for (index, (edits, admission, expected)) in rows.into_iter().enumerate() {
        let world = world(edits).admitting(admission);
        assert_eq!([outcome(&world, RESTORE), outcome(&world, "")], [expected, "goes"], "row {index}");
    }
}

#[test]
#[rustfmt::skip]
fn each_kind_of_failure_ends_with_the_old_pod_back_and_the_spec_as_it_was() {
    let late = pod("new", 0, "10:00:00") + "Pod/new-0 {status: {containerStatuses: [{name: agent, restartCount: 1}]}}";
    let no_room = pod("new", 0, "10:00:00") + &unschedulable("1 Insufficient cpu");
    let never_ready = pod("new", 0, "10:00:00") + &waiting("new-0", "ContainerCreating", "");
    for (clock, edits, cause) in [
        ("10:00:05", crashing(0), "CrashLoop"),
        ("10:00:29", late, "CrashLoop"),
        ("10:00:10", no_room, "InsufficientResources"),
        ("10:11:00", never_ready, "Unknown"),
    ] {
        for action in BOTH {
            let mut repair = emptied(action, "", RESTORE);
            let (before, after) = if action == RollingUpdate { ("patch DaemonSet, ", "") } else { ("", "delete Lease, ") };
            let run = repair.at(clock).after(&edits).replace("patch Lease, ", "");
            assert_eq!(run, format!("{before}{PUTS_BACK}"), "{action}: {edits}");
            assert_eq!(repair.after(READY), format!("{after}failed Restored {cause}"), "{action}: {edits}");
            assert_eq!(repair.world.get(SET)["spec"], world("").get(SET)["spec"]);
            assert_eq!(repair.at("23:00:00").run(), format!("failed Restored {cause}"), "it is not tried again");
        }
    }
}

#[test]
fn a_repair_that_goes_well_restores_nothing_however_late_we_look() {
    let mut repair = begun(ReplacePods, "", RESTORE);
    let run = repair.at("11:00:00").after(&pod("new", 0, "10:00:00"));
    assert!(run.ends_with("evict old-1, verifying") && !run.contains("restore"), "{run}");
}

#[test]
fn a_node_gets_the_revision_that_it_ran_itself() {
    let mut world = world("Pod/old-0 {metadata: {labels: {controller-revision-hash: older}}}");
    let mut older = world.get("ControllerRevision/old").clone();
    (older["metadata"]["name"], older["revision"]) = (json!("older"), json!(0));
    older["metadata"]["labels"]["controller-revision-hash"] = json!("older");
    older["data"]["spec"]["template"]["spec"]["containers"][0]["image"] = json!("r.example/agent:older");
    world.set("ControllerRevision/older", older);

    let mut repair = world.repair(ReplacePods, RESTORE);
    assert_eq!([repair.run(), repair.after(&crashing(0))], [first_change(ReplacePods), PUTS_BACK]);
    let pod = restored(&repair);
    assert_eq!(pod["spec"]["containers"][0]["image"], "r.example/agent:older");
    assert_eq!(
        pod["metadata"]["labels"],
        json!({"app": "agent", "controller-revision-hash": "older", RESTORED_LABEL: "true"})
    );
    assert_eq!(pod["metadata"]["ownerReferences"][0]["controller"], true);
}

#[test]
fn nothing_is_put_back_until_the_controller_has_seen_on_delete() {
    let mut repair = emptied(RollingUpdate, "", RESTORE);
    let lagging =
        format!("{SET} {{status: {{observedGeneration: {}}}}};", repair.world.get(SET)["metadata"]["generation"]);
    assert_eq!(repair.after(&(lagging + &crashing(0))), "patch DaemonSet, restoring");
    assert_eq!(repair.after(&format!("{SET} {{status: {{observedGeneration: current}}}}")), PUTS_BACK);
}

#[test]
fn after_a_lost_race_the_old_pod_stands_by_until_it_is_sure_to_be_kept() {
    let mut repair = restoring();
    assert_eq!(repair.after(&outrun(2)), "stand by on node-0, restoring");
    assert_ne!(restored(&repair)["metadata"]["labels"]["app"], "agent");
    assert_eq!(repair.after(BOUND), "evict new-0, patch Pod, restoring");
    let labels = &restored(&repair)["metadata"]["labels"];
    assert_eq!(*labels, json!({"app": "agent", "controller-revision-hash": "old", RESTORED_LABEL: "true"}));

    let adopted = "Pod/agent-* {metadata: {ownerReferences: [{name: agent, uid: agent, controller: true}]}};";
    assert_eq!(repair.after(&(adopted.to_owned() + READY)), "delete Lease, failed Restored CrashLoop");
}

#[test]
fn a_standby_that_has_no_room_gets_that_of_the_broken_pod() {
    let mut repair = restoring();
    repair.after(&outrun(2));
    let no_port = unschedulable("1 node(s) didn't have free ports").replace("new-0", "agent-*");
    assert_eq!(repair.after(&no_port), "evict new-0, restoring");
}

#[test]
fn a_pause_deletes_a_standby_and_leaves_a_pod_that_is_back() {
    let mut repair = restoring();
    assert_eq!(repair.clone().undo(), "delete Lease");
    repair.after(&outrun(2));
    assert!(restored(&repair)["metadata"]["labels"][PROBE_LABEL].is_string());
    assert_eq!([repair.undo(), repair.run()], ["delete Pod, delete Lease", "stand by on node-0, restoring"]);
}

#[test]
fn a_controller_that_always_wins_gets_five_tries() {
    let mut repair = restoring();
    for uid in 2..=5 {
        assert_eq!(repair.after(&outrun(uid)), "stand by on node-0, restoring", "try {uid}");
    }
    assert_eq!(repair.after(&outrun(6)), "delete Lease, failed RestoreFailed CrashLoop");
    assert_eq!(repair.at("23:00:00").run(), "failed RestoreFailed CrashLoop");
}

#[test]
#[rustfmt::skip]
fn an_old_pod_that_does_not_come_back_ends_the_repair() {
    let failed = "delete Lease, failed RestoreFailed CrashLoop";
    let crashed = |times| format!("Pod/agent-* {{status: {{containerStatuses: [{{name: agent, restartCount: {times}, state: {{waiting: {{reason: CrashLoopBackOff}}}}}}]}}}}");
    for (clock, edits, expected, says) in [
        ("10:00:05", crashed(2), "restoring", "putting the old pod back on node-0"),
        ("10:00:05", crashed(3), failed, "fails too (CrashLoop)"),
        ("10:00:05", waiting("agent-*", "ErrImagePull", "manifest unknown"), failed, "fails too (ImageNotFound)"),
        ("10:00:05", "Pod/agent-* null; ControllerRevision/old null".to_owned(), failed, "no longer exists"),
        ("10:00:05", format!("Pod/agent-* null; Node/node-0 {TAINTED}"), failed, "does not tolerate"),
        ("10:10:30", String::new(), failed, "still without a working pod: node-0"),
        ("10:10:29", String::new(), "restoring", "putting the old pod back on node-0"),
    ] {
        let mut repair = restoring();
        assert_eq!(repair.at(clock).after(&edits), expected, "{edits}");
        assert!(repair.status().message.contains(says), "{}", repair.status().message);
        assert!(!repair.at("23:00:00").run().contains("node-0"), "{edits}");
        assert_eq!(repair.status().phase, Phase::Failed);
    }
}

#[test]
fn a_restored_pod_that_is_refused_is_not_sent_again() {
    let mut repair = begun(ReplacePods, "", RESTORE);
    repair.world = repair.world.admitting(|pod| refuse_restored(pod, "banned since"));
    let run = repair.after(&crashing(0));
    assert_eq!(
        run,
        "evict new-0, cannot restore node-0, cannot restore node-0, delete Lease, failed RestoreFailed CrashLoop"
    );
    assert!(repair.status().message.contains("banned since"), "{}", repair.status().message);
}

#[test]
fn a_restore_waits_for_a_pause_and_for_no_window() {
    let policy = format!("{RESTORE}, windows: [{{start: '09:00', end: '10:01'}}]");
    for action in BOTH {
        let mut repair = emptied(action, "", &policy);
        repair.at("10:02:00").world.edit(&crashing(0));
        let mut paused = repair.clone();
        assert_eq!(paused.undo(), undo(action));
        for run in [repair.run(), paused.run()] {
            assert!(run.ends_with(PUTS_BACK), "{action}: {run}");
        }
    }
}

#[test]
fn every_node_in_flight_is_restored_and_one_that_has_soaked_is_not() {
    let mut repair = world("").repair(ReplacePods, "rollout: {onFailure: Restore, maxUnavailable: 2}");
    assert_eq!(repair.run(), "create Lease, evict old-0, evict old-1, verifying");
    assert_eq!(repair.at("10:00:31").after(&pod("new", 0, "10:00:00")), "evict old-2, verifying");
    let run = repair.after(&(crashing(1) + &pod("new", 2, "10:00:31")));
    assert_eq!(run, "evict new-1, restore node-1, evict new-2, restore node-2, restoring");
}

#[test]
fn an_operator_that_repairs_nothing_for_now_still_puts_a_pod_back() {
    let mut repair = begun(ReplacePods, "", RESTORE);
    std::rc::Rc::make_mut(&mut repair.store.policies).no_repairs = Some("its CRDs are old".to_owned());
    assert!(repair.after(&crashing(0)).ends_with(PUTS_BACK));
}
