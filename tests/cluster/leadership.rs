//! Several replicas, and an operator at rest.

use serde_json::json;
use testbed::{
    Bed, Operator, condition, find,
    jams::{Jam, daemon_set::DaemonSet, enforce},
    until,
};

use crate::{bed, outcomes, rolling};

fn replica(bed: &Bed) -> Operator {
    bed.operator(&["--leader-elect", "--leader-elect-namespace=unsnag"])
}

fn leads(operator: &Operator) -> bool {
    operator.metrics().contains("\nunsnag_leader 1")
}

#[test]
fn the_next_leader_carries_on_and_the_old_one_writes_no_more() {
    let bed = bed();
    let mut first = replica(&bed);
    until("a leader", || leads(&first));
    let second = replica(&bed);
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    bed.policy("roll", rolling("ReplacePods", json!({"rollout": {"soak": "3s"}})));
    until("the first new pod", || set.working("v2").len() == 1);
    assert!(!leads(&second));

    first.process.signal("STOP");
    until("the failover", || leads(&second));
    let writes = |operator: &Operator| operator.process.log().matches(" sent ").count();
    let before = writes(&first);
    first.process.signal("CONT");
    assert!(!find("the old leader to stop", || first.process.exit_status()).success());
    assert!(before > 0 && writes(&first) == before);

    assert_eq!(outcomes(&bed.await_record("agent", "Succeeded")), ["Succeeded"]);
    set.assert_cured();
    stop(second);
}

fn stop(mut operator: Operator) {
    operator.process.signal("TERM");
    assert!(find("a clean stop", || operator.process.exit_status()).success());
}

#[test]
fn at_rest_there_are_only_watches_and_lease_renewals_and_sigterm_frees_the_lease() {
    let bed = bed();
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    let operator = replica(&bed);
    let policy = bed.policy("roll", enforce("OnDeleteRolloutStalled", &["RollingUpdate"]));
    bed.await_record("agent", "Succeeded");
    set.assert_cured();
    assert_eq!(condition(&bed.api.get(&policy), "Ready")["status"], "True");

    // The renewals are the clock: the first few let the repair's last reads drain.
    let requests_during = |renewals| {
        bed.clear_audit_log();
        find("renewals", || {
            Some(bed.audit_log()).filter(|log| log.iter().filter(|it| it.resource == "leases").count() >= renewals)
        })
    };
    let others =
        || Vec::from_iter(requests_during(5).into_iter().filter(|it| it.verb != "watch" && it.resource != "leases"));
    requests_during(2);
    // On a busy machine the last look at the target comes later. A poll would show in both spans.
    let first = others();
    assert!(first.is_empty() || (first.len() == 1 && others().is_empty()), "{first:?}");

    stop(operator);
    assert_eq!(
        bed.api.get("/apis/coordination.k8s.io/v1/namespaces/unsnag/leases/unsnag")["spec"]["holderIdentity"],
        ""
    );
}

#[test]
fn a_repair_that_waits_for_its_soak_polls_nothing() {
    let bed = bed();
    let _operator = replica(&bed);
    crate::stopped_at_first_pod(&bed, &["ReplacePods"]);
    // The leader's renewals are the clock. A pass comes at least every five seconds.
    until("four renewals with nothing else but watches", || {
        bed.clear_audit_log();
        let is_renewal = |it: &&testbed::Request| it.resource == "leases" && it.name == "unsnag" && it.verb != "get";
        let log = find("renewals", || Some(bed.audit_log()).filter(|log| log.iter().filter(is_renewal).count() >= 4));
        log.iter().all(|it| it.verb == "watch" || it.name == "unsnag")
    });
}
