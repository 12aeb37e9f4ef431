//! The Event by which a target's owner hears that its record has moved.

use jiff::Timestamp;
use serde_json::json;

use crate::{
    api::{Phase, RecordStatus, Target},
    cluster::{Kind, Write, or_default_namespace},
    engine::{Record, RunbookId},
    text::clip,
};

static EVENTS: Kind = Kind::new("", &["v1"], "Event", "events");

/// For a target in a managed cluster, the Event goes on `cluster`, which is that cluster's object on the hub.
pub fn of(
    problem: &RunbookId,
    record: &Record,
    status: &RecordStatus,
    cluster: Option<&Target>,
    now: Timestamp,
) -> Write {
    let (target, name) = (cluster.unwrap_or(&record.target), &record.name);
    let subject = cluster.map(|_| format!(" of {}", record.target)).unwrap_or_default();
    let namespace = or_default_namespace(&target.namespace);
    let is_trouble = matches!(status.phase, Phase::Observed | Phase::Waiting | Phase::Failed);
    let cause = status.causes.first().filter(|_| is_trouble).map(|cause| format!(" Cause: {}.", cause.message));
    let message = format!("{problem}{subject} ({name}): {}.{}", status.message, cause.unwrap_or_default());
    let second = format!("{now:.0}");
    let event = json!({
        "metadata": {"namespace": namespace, "name": format!("{name}.{:x}", now.as_nanosecond())},
        "involvedObject": target,
        "type": if is_trouble { "Warning" } else { "Normal" },
        "reason": format!("Remediation{}", status.phase),
        "message": clip(&message, 1024),
        "source": {"component": "unsnag"},
        "firstTimestamp": second,
        "lastTimestamp": second,
        "count": 1,
    });
    Write::create(&EVENTS, event)
}
