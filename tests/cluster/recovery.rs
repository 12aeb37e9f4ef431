//! A pod that our own repair broke is replaced as soon as the template is put back.

use std::{collections::BTreeSet, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use testbed::{condition, path_of, until};

use crate::{
    bed, name,
    pools::{Case, await_ends, await_records, await_witness, stall},
};

#[test]
fn only_a_pause_delays_the_replacing_of_our_own_broken_pod() {
    let bed = bed();
    let case = Case::upgrade("agent", "crash").on_nodes(3).rollout(json!({"soak": "5s"}));
    let cases = [case.limits(json!({"maxFailed": 1})).ends("Failed", &[])];
    let pools = stall(&bed, &cases);
    let _operator = bed.operator(&[]);
    await_ends(&pools);
    let ours: BTreeSet<_> = pools.iter().map(|pool| name(&pool.pods_of("crash")[0]).to_owned()).collect();

    let clock = |hours| (Timestamp::now() + SignedDuration::from_hours(hours)).strftime("%H:%M").to_string();
    for pool in &pools {
        // Someone else breaks a second pod, which is not ours to fix.
        bed.api.delete(&path_of(&pool.pods_of("v1")[0]));
        until("the second broken pod", || pool.pods_of("crash").len() == 2);
        pool.patch_policy(json!({"windows": [{"start": clock(2), "end": clock(3)}]}));
        until("the halt", || condition(&bed.api.get(&pool.policy_path()), "Halted")["status"] == "True");
        // This leaves time to see the record while the node has no pod.
        pool.nodes.iter().for_each(|node| bed.set_stop_time(node, Duration::from_secs(2)));
    }
    bed.unsnag(&["pause", "--all", "--wait"]).ok();
    bed.clear_audit_log();
    pools.iter().for_each(|pool| pool.upgrade("v1"));
    await_witness(&bed, "witness");
    assert_eq!(bed.changes(), []);
    await_ends(&pools);

    for pool in &pools {
        bed.unsnag(&["resume", &pool.name]).ok();
    }
    await_records(&pools, |pool, record| {
        let is_failed = record["status"]["phase"] == "Failed";
        assert!(is_failed || pool.set.working("v1").len() == 2, "the node has no working pod yet: {record}");
        !is_failed
    });
    let evictions = bed.changes().into_iter().filter(|it| it.resource == "pods/eviction");
    assert_eq!(evictions.map(|it| it.name).collect::<BTreeSet<_>>(), ours);
    pools.iter().for_each(|pool| assert_eq!((pool.kept(), pool.pods_of("crash").len()), (1, 1), "{}", pool.name));
}
