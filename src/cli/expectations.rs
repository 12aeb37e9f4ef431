//! The cases that `validate` tries Runbooks on: objects whose annotation says what must be found.

use jiff::Timestamp;
use serde_json::Value;

use crate::{runbooks::declared::DeclaredRunbook, survey::PATIENCE};

const EXPECT: &str = "unsnag.dev/expect";
const NOTHING: &str = "none";

pub fn expectation(object: &Value) -> Option<&Value> {
    object["metadata"]["annotations"].get(EXPECT)
}

/// Stands for the time at which the cases were saved.
pub fn newest_time(value: &Value) -> Option<Timestamp> {
    crate::cluster::dump::newest_time(
        value,
        &["creationTimestamp", "deletionTimestamp", "lastTransitionTime", "lastHeartbeatTime"],
    )
}

/// A cause that merely waits counts where it is expected, and otherwise only once it has waited long enough.
pub fn check(case: &Value, all: &[Value], runbooks: &[DeclaredRunbook], now: Timestamp) -> Result<(), String> {
    let expected =
        expectation(case).and_then(Value::as_str).ok_or(format!("{EXPECT} must be a reason, or {NOTHING}"))?;
    let mut runbooks = runbooks.iter().filter(|runbook| runbook.targets(case)).peekable();
    runbooks.peek().ok_or("no valid Runbook among the files has this kind as its target")?;
    let (mut first_reasons, mut reported) = (Vec::new(), None);
    for runbook in runbooks {
        let causes = runbook.try_on(case, all, now)?;
        let first = causes.first().map(|(cause, _)| cause.reason.clone());
        reported = reported.or(first.clone().filter(|_| causes.iter().any(|(_, it)| it.is_ripe(PATIENCE, now))));
        first_reasons.extend(first);
    }
    match (expected, reported) {
        (NOTHING, None) => Ok(()),
        (NOTHING, Some(reason)) => Err(format!("it expects no cause, and gets {reason}")),
        _ if first_reasons.iter().any(|reason| reason == expected) => Ok(()),
        _ => {
            Err(format!("it expects {expected}, and gets {}", first_reasons.first().map_or("no cause", String::as_str)))
        }
    }
}
