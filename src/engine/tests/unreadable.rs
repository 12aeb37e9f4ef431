//! What cannot be read is never taken for absent: a policy, a journal, the target, or the record.

use std::rc::Rc;

use super::*;
use crate::{
    cluster::ApiError,
    engine::gate::UnreadablePolicy,
    testing::{daemon_set::pod, yaml},
};

fn add_unreadable_policy(repair: &mut Harness) {
    let freeze = UnreadablePolicy { metadata: yaml("{name: freeze}"), why: "its priority is too high".to_owned() };
    Rc::make_mut(&mut repair.store.policies).unreadable.push(freeze);
}

fn garble_journal(repair: &mut Harness) {
    let mut status = repair.status().clone();
    status.run.as_mut().unwrap().journal = yaml("{patch: fromALaterRelease}");
    repair.store.set_status(status);
}

#[test]
fn nothing_starts_or_goes_on_while_a_policy_cannot_be_read() {
    for (mut repair, expected) in
        [(world().repair(Action::RollingUpdate, ""), "Suspended"), (switched(), "patch DaemonSet, Suspended")]
    {
        add_unreadable_policy(&mut repair);
        assert_eq!(repair.run(), expected);
        assert!(repair.status().message.contains("policy freeze cannot be read") && is_undone(&repair.world));

        // It may be the record's own policy that has become unreadable.
        let readable = std::mem::take(&mut Rc::make_mut(&mut repair.store.policies).readable);
        assert_eq!(repair.run(), "Suspended");

        let policies = Rc::make_mut(&mut repair.store.policies);
        (policies.readable, policies.unreadable) = (readable, Vec::new());
        assert_eq!((repair.run().as_str(), repair.status().attempts.len()), (SWITCHES, 1));
    }
}

#[test]
fn an_unreadable_journal_fails_a_repair_that_has_begun_and_restarts_one_that_has_not() {
    let mut repair = switched();
    garble_journal(&mut repair);
    assert_eq!(repair.run(), "patch DaemonSet, failed JournalUnreadable");
    assert!(is_undone(&repair.world));

    let young = pod("old", 0, "09:59:50") + SAME_IMAGE;
    let mut repair = world().with(&young).repair(Action::RollingUpdate, "");
    assert_eq!(repair.run(), "checking");
    garble_journal(&mut repair);
    assert_eq!((repair.at("10:00:22").run().as_str(), repair.status().attempts.len()), (SWITCHES, 1));
}

#[test]
fn a_repair_that_cannot_see_its_target_undoes_after_twenty_seconds_and_fails_after_the_timeout() {
    for (request, error) in [
        ("list nodes", ApiError::Throttled("slow down".to_owned())),
        ("get namespaces", ApiError::UnknownPath),
        ("read record", ApiError::Unavailable("no answer".to_owned())),
    ] {
        let mut repair = switched();
        repair.world.fail(request, error);
        assert_eq!([repair.run(), repair.at("10:00:19").run()], ["running"; 2], "{request}");
        assert_eq!(repair.at("10:00:20").run(), "patch DaemonSet, running", "{request}");
        assert!(is_undone(&repair.world));

        let mut fixed = repair.clone();
        fixed.world.end_failures();
        assert_eq!(fixed.run(), SWITCHES, "{request}");

        assert_eq!(repair.at("10:09:59").run(), "running", "{request}");
        assert_eq!(repair.at("10:10:00").run(), "failed Unreadable", "{request}");
    }
}

#[test]
fn only_the_api_server_s_own_word_makes_a_target_gone() {
    let mut repair = switched();
    assert_eq!(repair.clone().after(&format!("{KEY} null")), "TargetGone");

    repair.world.fail("get daemonsets", ApiError::UnknownPath);
    assert_eq!([repair.run(), repair.at("10:00:30").run()], ["running", "failed UndoBlocked"]);
    repair.world.end_failures();
    assert_eq!(repair.run(), format!("patch DaemonSet, {SWITCHES}"));
}
