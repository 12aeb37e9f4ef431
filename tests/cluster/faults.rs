//! Every action, through crashes and a misbehaving API server.

use std::collections::HashSet;

use serde_json::{Value, json};
use testbed::{
    Bed, FULL_ACCESS, Fault, Proxy, Request,
    jams::{
        Jam,
        bootstrap::Addon,
        cluster_api::{self, Version},
        daemon_set::DaemonSet,
        enforce,
        fleet::{Placement, Trouble},
        greenhouse::{self, Release},
    },
    path_of, until,
};

use crate::{PROGRAM, bed, outcomes, rolling};

/// Returns the problem that `action` cures, and a case of it. One plane plays both of an add-on's clusters.
pub fn jam_for(action: &str, bed: &Bed) -> (&'static str, Box<dyn Jam>) {
    let placement = |trouble| ("PlacementStuck", Box::new(Placement::stuck(bed, "shop", trouble)) as Box<dyn Jam>);
    let addon = |set| ("AddonReconcileFailed", Box::new(Addon::failed(bed, bed, "edge", set)) as Box<dyn Jam>);
    match action {
        "RollingUpdate" | "ReplacePods" => ("OnDeleteRolloutStalled", Box::new(DaemonSet::stalled(bed, "agent", "v2"))),
        "ExpireToken" => ("KubeconfigMissing", Box::new(greenhouse::Cluster::without_key(bed, "edge"))),
        "RegenerateKubeconfig" => {
            ("KubeconfigInvalid", Box::new(greenhouse::Cluster::with_garbled_key(bed, "edge", Release::V0_6)))
        }
        "RetryAddon" => addon(DaemonSet::healthy(bed, "agent")),
        "RetryWork" => placement(Trouble::BackingOff),
        "ResyncBinding" => placement(Trouble::StaleBinding),
        "WidenRollout" => placement(Trouble::Shortfall),
        _ => ("ControlPlaneInitTimedOut", Box::new(cluster_api::Cluster::timed_out(bed, "edge", Version::V1beta2))),
    }
}

fn has_ended(bed: &Bed) -> bool {
    bed.records().iter().any(|record| record["status"]["closedAt"].is_string() || record["status"]["phase"] == "Failed")
}

/// What an undisturbed repair sends to its target, not counting probes and claims.
fn steps_of(action: &str) -> usize {
    match action {
        "ExpireToken" => 1,
        "RetryAddon" | "RetryWork" | "ResyncBinding" => 2,
        "RollingUpdate" | "WidenRollout" => 4,
        _ => 3,
    }
}

#[track_caller]
fn assert_ends_as_if_undisturbed(bed: &Bed, action: &str, jam: &dyn Jam) {
    assert_eq!(outcomes(&bed.await_record(jam.target(), "Succeeded")), ["Succeeded"]);
    jam.assert_cured();
    let is_step = |it: &Request| it.resource != "pods" && it.resource != "leases";
    let steps: Vec<_> = bed.changes().into_iter().filter(is_step).collect();
    assert_eq!(steps.len(), steps_of(action), "{steps:#?}");
}

/// Runs one operator after another, each of which is killed once it has made one write.
pub fn kill_after_every_write(bed: &Bed, is_over: impl Fn() -> bool) {
    let proxy = Proxy::start(bed, |_, _| Fault::Freeze);
    let mut lives = 0;
    while !is_over() {
        let operator = bed.operator_with(&proxy.kubeconfig, &[]);
        until("the next write", || proxy.is_frozen());
        drop(operator);
        proxy.thaw();
        lives += 1;
        assert!(lives < 100, "the repair gets nowhere");
    }
}

fn stopped_dead_after_every_write(action: &str) {
    let bed = bed();
    let (problem, jam) = jam_for(action, &bed);
    bed.policy("repair", enforce(problem, &[action]));
    kill_after_every_write(&bed, || has_ended(&bed));
    assert_ends_as_if_undisturbed(&bed, action, jam.as_ref());
}

/// Each distinct write is first refused with each of three statuses, and then loses its reply.
fn refused_and_then_unanswered(action: &str) {
    let bed = bed();
    let (problem, jam) = jam_for(action, &bed);
    let mut dealt = HashSet::new();
    let proxy = Proxy::start(&bed, move |method, path| {
        // Every probe has a name of its own, and so has every pod that is evicted.
        let path = path.split_inclusive("/pods/").next().unwrap_or(path);
        let faults = [Fault::Refuse(409), Fault::Refuse(429), Fault::Refuse(500), Fault::LoseReply];
        faults.into_iter().find(|fault| dealt.insert(format!("{method} {path} {fault:?}"))).unwrap_or(Fault::None)
    });
    let _operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
    bed.policy("repair", enforce(problem, &[action]));
    bed.await_record(jam.target(), "");
    proxy.expire_watches();
    until("the repair to end", || has_ended(&bed));
    assert_ends_as_if_undisturbed(&bed, action, jam.as_ref());
}

macro_rules! for_each_action {
    ($($module:ident: $action:literal,)*) => {$(
        mod $module {
            #[test]
            fn survives_a_crash_after_every_write() {
                super::stopped_dead_after_every_write($action);
            }

            #[test]
            fn survives_refusals_lost_replies_and_an_expired_watch() {
                super::refused_and_then_unanswered($action);
            }
        }
    )*};
}

for_each_action! {
    rolling_update: "RollingUpdate",
    replace_pods: "ReplacePods",
    expire_token: "ExpireToken",
    regenerate_kubeconfig: "RegenerateKubeconfig",
    retry_addon: "RetryAddon",
    retry_work: "RetryWork",
    resync_binding: "ResyncBinding",
    widen_rollout: "WidenRollout",
    extend_init_timeout: "ExtendInitTimeout",
}

/// Returns the DaemonSet and its record, once the first pod has been replaced.
fn midway(bed: &Bed) -> (DaemonSet, Value) {
    let set = DaemonSet::stalled(bed, "agent", "v2");
    bed.policy("roll", rolling("RollingUpdate", json!({"rollout": {"soak": "3s", "restoreStrategy": true}})));
    until("the first new pod", || !set.working("v2").is_empty());
    (set, bed.await_record("agent", "Running"))
}

#[test]
fn a_repair_outlasts_a_restart_of_the_api_server() {
    let mut bed = Bed::bare(PROGRAM);
    bed.install(FULL_ACCESS);
    let _operator = bed.operator(&[]);
    let (set, _) = midway(&bed);
    bed.restart_api_server();
    // A probe that the outage delays has OnDelete put back meanwhile, so the number of patches varies.
    assert_eq!(outcomes(&bed.await_record("agent", "Succeeded")), ["Succeeded"]);
    set.assert_cured();
    DaemonSet::stalled(&bed, "later", "v2");
    bed.await_record("later", "");
}

#[test]
fn a_target_recreated_under_its_name_is_another_target() {
    let bed = bed();
    let _operator = bed.operator(&[]);
    let (set, _) = midway(&bed);
    bed.api.delete(&set.path);
    let successor = DaemonSet::healthy(&bed, "agent");
    bed.await_record("agent", "Resolved/TargetGone");
    assert_eq!(successor.get()["metadata"]["generation"], 1);
    assert_eq!(bed.records().len(), 1);
}

#[test]
fn a_record_deleted_while_it_runs_has_its_patch_undone() {
    for is_operator_up in [true, false] {
        let bed = bed();
        let mut operator = Some(bed.operator(&[]));
        let (set, record) = midway(&bed);
        operator.take_if(|_| !is_operator_up);
        // A longer `for` keeps a successor from opening, so that what is left can be seen.
        let rules = json!([{"problem": "OnDeleteRolloutStalled", "for": "1h", "actions": ["RollingUpdate"]}]);
        bed.api.patch("/apis/unsnag.dev/v1alpha1/remediationpolicies/roll", json!({"spec": {"rules": rules}}));
        bed.api.delete(&path_of(&record));
        let _operator = operator.unwrap_or_else(|| bed.operator(&[]));
        until("the undo", || !set.get()["metadata"].to_string().contains("unsnag"));
        set.assert_left_clean();
    }
}
