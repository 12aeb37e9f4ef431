//! Whether a stored attempt is about the facts in hand. Each runbook's tests show what its inputs are.

use super::*;
use crate::{
    cluster::ApiError,
    engine::{
        Comparison::{Changed, Same, Unknown},
        Inputs,
        subject::{compare, stored_form},
    },
    testing::daemon_set::{pod, waiting},
};

/// A subject, and its inputs as `name=value` if it has named ones.
struct Facts(&'static str, Option<&'static str>);

impl Facts {
    fn inputs(&self) -> Inputs {
        let Some(inputs) = self.1 else { return Inputs::WholeSubject };
        let pairs = inputs.split(' ').filter_map(|input| input.split_once('='));
        Inputs::Named(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}

#[test]
fn only_an_input_that_is_known_then_and_now_can_have_changed() {
    for (then, now, expected) in [
        (Facts("one", None), Facts("one", None), Same),
        (Facts("one", None), Facts("two", None), Changed),
        (Facts("one", None), Facts("two", Some("")), Unknown),
        (Facts("one", Some("a=1 b=1")), Facts("two", Some("a=1 b=1")), Same),
        (Facts("one", Some("a=1 b=1")), Facts("two", Some("b=1 c=1")), Same),
        (Facts("one", Some("a=1 b=1")), Facts("one", Some("a=1 b=2")), Changed),
        (Facts("one", Some("a=1")), Facts("two", Some("b=1")), Unknown),
        (Facts("one", Some("a=1")), Facts("one", Some("")), Same),
        // The first release stored the subject alone.
        (Facts("one", None), Facts("one", Some("a=1")), Same),
        (Facts("one", None), Facts("two", Some("a=1")), Unknown),
    ] {
        let row = format!("{} {:?}, then {} {:?}", then.0, then.1, now.0, now.1);
        assert_eq!(compare(then.0 == now.0, &stored_form(then.inputs()), now.inputs()), expected, "{row}");
    }
}

#[test]
fn the_stored_forms_do_not_change() {
    assert_eq!(stored_form(Facts("one", Some("a=1")).inputs()), "3b196f=031dc88d");

    let template = format!("{KEY} {{spec: {{template: {{spec: {{hostNetwork: null}}}}}}}}");
    let mut repair = world().with(&template).repair(Action::ReplacePods, "");
    repair.run();
    repair.after(crate::testing::daemon_set::PULLED);
    assert_eq!(repair.status().attempts[0].subject, "da839eb09117");
    assert_eq!(repair.status().plan.as_ref().unwrap().digest, "be13db559a2f");
}

#[test]
fn a_daemon_set_s_failure_stands_until_its_template_changes() {
    let mut repair = world().repair(Action::ReplacePods, "");
    repair.run();
    let crashing = pod("new", 0, "10:00:00") + &waiting("new-0", "CrashLoopBackOff", "");
    assert_eq!(repair.after(&crashing), "delete Lease, failed PodsFailed CrashLoop");
    let put_back = format!("Pod/new-0 null; {} {SAME_IMAGE}", pod("old", 0, "08:00:00"));
    assert_eq!(repair.after(&put_back), "failed PodsFailed CrashLoop");

    repair.world.fail("list controllerrevisions", ApiError::Forbidden("no".to_owned()));
    assert_eq!(repair.run(), "failed PodsFailed CrashLoop", "an unread revision is no new one");
    repair.world.end_failures();

    let changed = format!("{KEY} {{spec: {{template: {{spec: {{hostPID: true}}}}}}}}");
    assert_eq!(repair.after(&changed), "create Lease, evict old-0, verifying");
}
