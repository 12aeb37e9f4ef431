//! After a repair has ended: the pods that it broke, an abort, and whose the strategy is.

use super::*;
use crate::api::{Outcome, Phase};

const FAILED: &str = "failed PodsFailed CrashLoop";

/// The template goes back to that of the old pods.
fn rolled_back() -> String {
    template("containers: [{name: agent, image: 'r.example/agent:old'}]") + "ControllerRevision/old {revision: 3};"
}

fn failed(action: Action, policy: &str) -> Harness {
    let mut repair = emptied(action, "", policy);
    assert_eq!(repair.after(&crashing(0)), format!("{}, {FAILED}", undo(action)));
    repair
}

#[test]
#[rustfmt::skip]
fn once_the_template_is_put_back_our_own_broken_successor_goes_and_no_other_pod() {
    let evicts = format!("evict new-0, {FAILED}");
    let lagging = format!("{SET} {{status: {{observedGeneration: 1}}}}");
    for (edits, expected) in [
        (rolled_back(), &*evicts),
        (rolled_back() + &waiting("old-1", "CrashLoopBackOff", "") + "Pod/old-2 null;" + &crashing(2), &evicts),
        (String::new(), FAILED),
        (rolled_back() + "Pod/new-0 {metadata: {uid: another}}", FAILED),
        (rolled_back() + "Pod/new-0 {metadata: {deletionTimestamp: 10:00:00}}", FAILED),
        (rolled_back() + &lagging, FAILED),
        (rolled_back() + SET + " {spec: {updateStrategy: {type: RollingUpdate}}}", FAILED),
        (rolled_back() + SET + " {metadata: {annotations: {unsnag.dev/ignore: 'true'}}}", "Ungoverned"),
    ] {
        for action in BOTH {
            assert_eq!(failed(action, "").after(&edits), expected, "{action}: {edits}");
        }
    }
}

#[test]
fn that_eviction_waits_for_a_pause_and_for_no_window() {
    let mut repair = failed(ReplacePods, "windows: [{start: '09:00', end: '10:01'}]");
    repair.at("12:00:00").world.edit(&rolled_back());
    assert_eq!([repair.undo(), repair.run()], [String::new(), format!("evict new-0, {FAILED}")]);
}

#[test]
fn a_record_stays_failed_until_each_node_that_lost_its_pod_has_a_working_one() {
    let settled = format!("{SET} {{status: {{updatedNumberScheduled: 3}}}};");
    let starting = pod("old", 0, "10:00:00") + &waiting("old-0", "ContainerCreating", "");
    for (edits, expected) in [
        (String::new(), Phase::Failed),
        (starting, Phase::Failed),
        (pod("old", 0, "10:00:00"), Phase::Resolved),
        ("Node/node-0 null".to_owned(), Phase::Resolved),
    ] {
        let mut repair = failed(ReplacePods, "");
        repair.after(&rolled_back());
        let run = repair.after(&(settled.clone() + &edits));
        assert_eq!(repair.status().phase, expected, "{edits}");
        assert!(!run.contains("evict"), "{run}");
    }
}

#[test]
fn a_successor_that_has_recovered_or_was_retried_past_is_not_ours_to_recover() {
    let mut recovered = failed(ReplacePods, "");
    assert_eq!(recovered.after(&format!("Pod/new-0 null; {}", pod("new", 0, "10:00:00"))), FAILED);
    let mut retried = failed(ReplacePods, "");
    assert_eq!(retried.retry().run(), "Unsafe CrashLoop");
    assert!(recovered.status().damage.is_empty() && retried.status().damage.is_empty());
}

#[test]
fn a_successor_that_is_broken_when_the_template_goes_back_midway_goes_too() {
    let mut repair = begun(ReplacePods, "", "");
    assert_eq!(repair.after(&(pod("new", 0, "10:00:00") + &waiting("new-0", "ContainerCreating", ""))), "verifying");
    let run = repair.after(&rolled_back());
    assert!(run.starts_with("delete Lease, ") && run.contains("evict new-0") && !run.contains("old-"), "{run}");
}

#[test]
fn an_abort_undoes_the_repair_and_stands_until_a_retry() {
    for action in BOTH {
        let mut repair = emptied(action, "", "");
        assert_eq!(repair.abort().run(), format!("{}, failed Aborted", undo(action)));
        assert_eq!(repair.world.get(SET)["spec"], world("").get(SET)["spec"]);
        assert_eq!(repair.status().attempts[0].outcome, Some(Outcome::Failed));

        repair.restart();
        let new_template = pod("new", 0, "10:00:00") + &template("hostPID: true");
        assert_eq!(repair.at("11:00:00").after(&new_template), "failed Aborted", "{action}");
        assert_eq!(repair.retry().run(), first_change(action).replace("old-0", "old-1"));
    }
}

#[test]
fn an_abort_before_the_first_change_stands_too() {
    let probing = on_delete(Problem::OnDeleteRolloutStalled).repair(ReplacePods, "");
    let unapproved = world("").repair(ReplacePods, "mode: Approve");
    for (mut repair, at_first, aborted) in [
        (probing, "probe node-0, checking", "delete Pod, failed Aborted"),
        (unapproved, "AwaitingApproval", "failed Aborted"),
    ] {
        assert_eq!(repair.run(), at_first);
        assert_eq!([repair.abort().run(), repair.run()], [aborted, "failed Aborted"]);
        assert_eq!(repair.retry().run(), at_first);
    }
}

#[test]
fn an_abort_of_an_attempt_that_has_not_come_stops_nothing() {
    let mut repair = begun(RollingUpdate, "", "");
    repair.store.record.as_mut().unwrap().abort = Some(2);
    assert_eq!(repair.run(), "acting");
}

#[test]
fn the_strategy_is_disowned_in_the_very_next_request() {
    let mut repair = world("").noting_managers().repair(RollingUpdate, "");
    assert_eq!(repair.run(), "patch DaemonSet, disown DaemonSet, acting");
    assert!(repair.requests().windows(2).any(|pair| pair == ["patch DaemonSet ns/agent"; 2]));

    // As a crash between the two leaves it.
    repair.restart();
    let owned = format!("{SET} {{metadata: {{managedFields: [{{manager: unsnag}}]}}}}");
    assert_eq!(repair.after(&owned), "disown DaemonSet, acting");
    assert_eq!(repair.undo(), "patch DaemonSet, disown DaemonSet");
}
