//! The real program against real control planes. The operator always runs as the chart's ServiceAccount, confined by
//! the chart's admission policies.

mod addons;
mod approvals;
mod blind_spots;
mod cases;
mod cel;
mod chart;
mod checks;
mod ci_gate;
mod confinement;
mod control_planes;
mod custom_runbooks;
mod diagnose;
mod failed_reads;
mod faults;
mod fix;
mod fix_with_operator;
mod gitops;
mod greenhouse;
mod helm;
mod holds;
mod kubeconfigs;
mod leadership;
mod library;
mod limits;
mod manual;
mod node_check;
mod nodes;
mod offline;
mod on_call;
mod placements;
mod pod_guards;
mod policies;
mod pools;
mod preview;
mod probes;
mod random_changes;
mod recovery;
mod repeats;
mod restore;
mod ring_proofs;
mod rings;
mod rollouts;
mod roots;
mod safe_changes;
mod saved_files;
mod scale;
mod soak;
mod stateful_sets;
mod stopping;
mod storage_drivers;
mod undo;
mod upgrades;

use serde_json::{Value, json};
use testbed::{
    Bed, items,
    jams::{Jam, daemon_set::DaemonSet, enforce},
    text, until,
};

const PROGRAM: &str = env!("CARGO_BIN_EXE_unsnag");
const ROLL_ACTIONS: [&str; 2] = ["RollingUpdate", "ReplacePods"];
/// Longer than any test, so that a fault meets a repair at a known step.
const LONG_SOAK: &str = "10m";

fn bed() -> Bed {
    Bed::shared(PROGRAM)
}

/// An Enforce policy for stalled DaemonSets, with `changes` laid over its top-level fields.
fn rolling(action: &str, changes: Value) -> Value {
    with(enforce("OnDeleteRolloutStalled", &[action]), changes)
}

fn with(mut spec: Value, changes: Value) -> Value {
    changes.as_object().into_iter().flatten().for_each(|(key, value)| spec[key] = value.clone());
    spec
}

fn observing(problem: &str) -> Value {
    json!({"rules": [{"problem": problem, "for": "0s"}]})
}

fn minor_version(bed: &Bed) -> u32 {
    text(&bed.api.get("/version")["minor"]).parse().expect("a number")
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn message(record: &Value) -> &str {
    text(&record["status"]["message"])
}

fn is_marked(object: &Value) -> bool {
    object["metadata"]["annotations"]["unsnag.dev/undo"].is_string()
}

fn reasons(causes: &Value) -> Vec<&str> {
    items(causes).map(|cause| text(&cause["reason"])).collect()
}

fn outcomes(record: &Value) -> Vec<&str> {
    items(&record["status"]["attempts"]).map(|attempt| text(&attempt["outcome"])).collect()
}

/// Waits for a record of the target that is in this state and names this cause.
#[track_caller]
fn await_cause(bed: &Bed, target: &str, state: &str, cause: &str) -> Value {
    let names_it = |record: &Value| reasons(&record["status"]["causes"]).contains(&cause);
    testbed::find(cause, || Some(bed.await_record(target, state)).filter(names_it))
}

/// The findings of `diagnose` on the bed's namespace, once it is shown that a dump gives the same.
#[track_caller]
fn findings(bed: &Bed) -> Value {
    let live = bed.unsnag(&["diagnose", "-n", &bed.namespace, "-o", "json"]).json();
    let dump = bed.write("dump.yaml", &bed.unsnag(&["collect", "-n", &bed.namespace]).ok());
    assert_eq!(bed.unsnag(&["diagnose", "-f", &dump, "-o", "json"]).json(), live);
    live["findings"].clone()
}

/// A stalled DaemonSet whose old pods have outlasted [`LONG_SOAK`], so that a repair need not wait for them.
fn long_stalled(bed: &Bed, name: &str) -> DaemonSet {
    let set = DaemonSet::stalled(bed, name, "v2");
    set.age_pods();
    set
}

/// An Enforce policy whose repair stays at its first new pod until the test ages that pod.
fn soaking_long(problem: &str, actions: &[&str]) -> Value {
    with(enforce(problem, actions), json!({"rollout": {"soak": LONG_SOAK, "restoreStrategy": true}}))
}

/// Has a running operator replace the first pod of `agent`, and stay there. Returns the record too.
fn stopped_at_first_pod(bed: &Bed, actions: &[&str]) -> (DaemonSet, Value) {
    let set = long_stalled(bed, "agent");
    bed.policy("roll", soaking_long("OnDeleteRolloutStalled", actions));
    until("the first new pod", || set.working("v2").len() == 1);
    (set, bed.await_record("agent", "Running"))
}

/// Lets every soak pass, and returns the record once it has succeeded.
#[track_caller]
fn finish_rollout(bed: &Bed, set: &DaemonSet) -> Value {
    let record = testbed::find("the rollout to succeed", || {
        set.age_pods();
        bed.records().into_iter().find(|record| record["status"]["phase"] == "Succeeded")
    });
    set.assert_cured();
    record
}
