//! We never advise an act that we would refuse ourselves.

use super::*;
use crate::{
    api::{Advice, Cause, Phase, RecordStatus},
    engine::fit_advice_to_state,
};

const DELETE: &str = "Start afresh: kubectl -n ns delete pod a";
const PATCH: &str = "Switch it: kubectl -n ns patch daemonset a";
const FIX: &str = "Replace the pods: unsnag fix daemonset/a -n ns";
const ROLL: &str = "For a lasting cure, set updateStrategy.type to RollingUpdate in its manifest.";
const LOOK: &str = "Bring the node back, or delete it: kubectl describe node a";

fn advice(causes: &[Cause]) -> String {
    causes.iter().flat_map(|cause| &cause.advice).map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

#[test]
fn only_an_observed_record_leaves_the_repair_to_a_person_and_a_held_one_advises_its_own_next_step() {
    let rings = "See what the earlier rings wait for: unsnag status";
    for (phase, reason, cause, expected) in [
        (Phase::Observed, "ObserveMode", "Jam", &[DELETE, PATCH, FIX, ROLL, LOOK][..]),
        (Phase::Observed, "ObserveMode", "Unknown", &[FIX, ROLL, LOOK]),
        (Phase::Observed, "DoneInPart", "Jam", &[LOOK]),
        (Phase::Waiting, "AwaitingApproval", "Jam", &[LOOK, "To let the plan run: unsnag approve r"]),
        (Phase::Waiting, "AwaitingRing", "Jam", &[LOOK, rings]),
        (Phase::Waiting, "Suspended", "Jam", &[LOOK, "See what has stopped its policy: unsnag status"]),
        (Phase::Waiting, "OutsideWindow", "Jam", &[LOOK]),
        (Phase::Waiting, "Unsafe", "Jam", &[LOOK]),
        (Phase::Running, "ReplacePods", "Jam", &[LOOK]),
        (Phase::Failed, "PodsFailed", "Jam", &[LOOK, "Once the cause is fixed: unsnag retry r"]),
        (Phase::Succeeded, "Verified", "Jam", &[ROLL, LOOK]),
        (Phase::Resolved, "Recovered", "Jam", &[ROLL, LOOK]),
        (Phase::Dropped, "Ungoverned", "Jam", &[ROLL, LOOK]),
    ] {
        // As a record stores them, with the step of an earlier state.
        let stored = [DELETE, PATCH, FIX, ROLL, LOOK, rings].map(|line| Advice::from(line.to_owned()));
        let causes = vec![stored.into_iter().fold(Cause::new(cause, ""), Cause::with_advice)];
        let mut status = RecordStatus { phase, reason: reason.to_owned(), causes, ..RecordStatus::default() };
        fit_advice_to_state(&mut status, "r");
        assert_eq!(advice(&status.causes), expected.join("\n"), "{phase} {reason} {cause}");
    }
}

#[test]
fn a_stall_is_cured_by_fix_unless_a_policy_holds_it_and_never_by_deleting_pods() {
    let held = template("serviceAccountName: absent");
    for (edits, policy, is_advised) in [("", "mode: Observe", true), ("", "mode: Approve", false), (&held, "", false)] {
        let mut repair = world(edits).repair(ReplacePods, policy);
        repair.run();
        for (advice, is_advised) in
            [(advice(&repair.status().causes), is_advised), (advice(&repair.world.causes()), true)]
        {
            assert_eq!(advice.contains("unsnag fix daemonset/agent"), is_advised, "{advice}");
            assert!(!advice.contains("delete pod"), "{advice}");
        }
    }
}

#[test]
fn a_deliberate_on_delete_is_not_advised_away() {
    let words = world(&template("volumes: [{name: v, hostPath: {path: /dev/fuse}}]")).words();
    assert!(words.contains("own upgrade procedure"), "{words}");
    assert!(!words.contains("unsnag fix daemonset") && !words.contains("RollingUpdate"), "{words}");
}
