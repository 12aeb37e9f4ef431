//! What the names of fields mean. An excerpt keeps these, and nothing else.

fn ends_with_any(key: &str, endings: &[&str]) -> bool {
    let key = key.to_lowercase();
    endings.iter().any(|ending| key.ends_with(ending))
}

pub fn is_state_key(key: &str) -> bool {
    ends_with_any(key, &["phase", "state", "status", "health"]) && !key.starts_with("desired")
}

pub fn is_error_key(key: &str) -> bool {
    ends_with_any(key, &["error", "errors", "errmsg", "errormessage", "errordescription", "failuremessage"])
}

pub fn is_message_key(key: &str) -> bool {
    ends_with_any(key, &["message", "messages", "reason"])
}

/// Whether its text is kept.
pub fn is_word_key(key: &str) -> bool {
    is_state_key(key)
        || is_error_key(key)
        || is_message_key(key)
        || ["type", "severity", "name", "observedGeneration"].contains(&key)
}

pub fn is_flag_key(key: &str) -> bool {
    is_readiness_key(key) || ["status", "observedGeneration"].contains(&key)
}

pub fn is_readiness_key(key: &str) -> bool {
    ["ready", "healthy", "readyToUse"].contains(&key)
}

pub fn is_start_key(key: &str) -> bool {
    ["startTime", "startedAt", "startTimestamp"].contains(&key)
}

pub fn is_end_key(key: &str) -> bool {
    ["completionTime", "completionTimestamp", "completedAt", "finishedAt", "endTime", "stoppedAt"].contains(&key)
}

pub fn is_time_key(key: &str) -> bool {
    is_start_key(key) || is_end_key(key) || key == "lastTransitionTime"
}

/// Also parts that copy another system's data, which may hold anything.
pub fn is_about_the_past(key: &str) -> bool {
    let key = key.to_lowercase();
    key.starts_with("last")
        || ["history", "previous", "deprecated", "operation", "outputs", "atprovider", "inventory"]
            .iter()
            .any(|word| key.contains(word))
}

/// A field of a spec that can turn its object off.
pub fn is_switch(key: &str) -> bool {
    const SWITCHES: [&str; 16] = [
        "paused",
        "pause",
        "suspend",
        "suspended",
        "hibernate",
        "hibernated",
        "stopped",
        "shutdown",
        "canceled",
        "running",
        "enabled",
        "runStrategy",
        "state",
        "managementState",
        "replicas",
        "instances",
    ];
    SWITCHES.contains(&key)
}

pub fn is_pause_annotation(key: &str) -> bool {
    let endings = [
        "/paused",
        "/pause",
        "/suspend",
        "/skip-reconcile",
        "/pause-reconciliation",
        "/hibernation",
        "/paused-replicas",
    ];
    ends_with_any(key, &endings)
}
