//! The real program against real control planes. The operator always runs as the chart's ServiceAccount, confined by
//! the chart's admission policies.

mod addons;
mod approvals;
mod chart;
mod checks;
mod confinement;
mod control_planes;
mod diagnose;
mod faults;
mod greenhouse;
mod leadership;
mod limits;
mod offline;
mod placements;
mod policies;
mod rollouts;

use serde_json::{Value, json};
use testbed::{Bed, items, jams::enforce, text};

const PROGRAM: &str = env!("CARGO_BIN_EXE_unsnag");
const ROLL_ACTIONS: [&str; 2] = ["RollingUpdate", "ReplacePods"];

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

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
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
