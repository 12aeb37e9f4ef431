//! Reads any object's status by the conventions that most projects share. Precision comes first.

mod conditions;
mod keys;
mod states;

pub use keys::*;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    json::{fields, items, text, time},
    trouble::Level,
    words::{Tone, tone},
};
use crate::cluster::Meta;

/// How far below `status` conditions and states are looked for.
pub const MAX_DEPTH: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    /// It says nothing of its health.
    #[default]
    Silent,
    Unsure,
    /// Since this time, if that is known.
    Good(Option<Timestamp>),
    Done,
    Paused,
    ScaledToZero,
}

/// One thing that a status says against its object.
#[derive(Clone, Debug, PartialEq)]
pub struct Symptom {
    pub level: Level,
    /// The project's own word for it.
    pub reason: String,
    /// Such as "its condition Ready is False".
    pub fact: String,
    pub message: String,
    /// The name of the item of a list that it is about, such as one of a route's parents. Else empty.
    pub part: String,
    pub since: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub struct Status {
    pub health: Health,
    pub symptoms: Vec<Symptom>,
    /// For an object that runs once.
    pub ended_at: Option<Timestamp>,
    /// The generation that its controller has last seen, if that is an old one.
    pub stale_generation: Option<i64>,
}

/// What the readers of conditions and of states have in common.
struct Context<'a> {
    status: &'a Value,
    meta: &'a Meta,
    /// The latest time at which something without a time of its own can have begun.
    undated: Timestamp,
}

/// From an excerpt.
pub fn read(object: &Value, meta: &Meta) -> Status {
    let status = &object["status"];
    let times =
        fields(status).filter(|(key, _)| is_start_key(key) || *key == "lastTransitionTime").map(|(_, it)| time(it));
    let of_conditions = items(&status["conditions"]).map(|condition| time(&condition["lastTransitionTime"]));
    let undated = times.chain(of_conditions).chain([meta.creation_timestamp, meta.last_changed()]).flatten().max();
    let context = Context { status, meta, undated: undated.unwrap_or_default() };

    let (by_conditions, by_states) = (conditions::summary(&context), states::summary(&context));
    let health = match (switched_off(&object["spec"], meta), by_conditions.health, by_states) {
        (Some(rest), ..) => rest,
        (_, Health::Paused, _) | (_, _, Health::Paused) => Health::Paused,
        (_, Health::Silent, health) | (_, _, health @ Health::Done) | (_, health, _) => health,
    };
    let mut symptoms = conditions::symptoms(&context, &by_conditions);
    symptoms.extend(states::symptoms(&context, &by_conditions));
    states::add_errors(&context, health, &mut symptoms);
    if health == Health::Done {
        symptoms.retain(|symptom| symptom.level == Level::Failed && by_conditions.health != Health::Done);
    }
    let stale_generation = stale_generation(status, meta);
    if stale_generation.is_some() {
        // The change may be the cure.
        let since = meta.last_changed().unwrap_or(context.undated);
        symptoms.iter_mut().for_each(|symptom| symptom.level = symptom.level.max(Level::Waiting(since)));
    }
    let health = if health == Health::Silent && !symptoms.is_empty() { Health::Unsure } else { health };
    let ended_at = fields(status).filter(|(key, _)| is_end_key(key)).find_map(|(_, it)| time(it));
    Status { health, symptoms, ended_at, stale_generation }
}

fn switched_off(spec: &Value, meta: &Meta) -> Option<Health> {
    let is_on = |value: &str| !matches!(value.to_lowercase().as_str(), "false" | "off" | "disabled");
    let says_rest = |(key, value): (&String, &Value)| match (key.as_str(), value) {
        ("running" | "enabled", _) => *value == false,
        (_, Value::Bool(is_set)) => is_switch(key) && *is_set,
        (_, Value::String(word)) => is_switch(key) && (tone(word) == Tone::Rest || word == "Removed"),
        _ => false,
    };
    // A part that is suspended, such as its backups, does not stop the whole. Its strategy or policy does.
    let of_parts = fields(spec)
        .filter(|(key, _)| key.to_lowercase().ends_with("strategy") || key.ends_with("Policy"))
        .flat_map(|(_, part)| fields(part))
        .filter(|(key, _)| key.starts_with("pause") || key.starts_with("suspend"));
    let is_annotated = meta.annotations.iter().any(|(key, value)| is_pause_annotation(key) && is_on(value));
    if is_annotated || fields(spec).chain(of_parts).any(says_rest) {
        Some(Health::Paused)
    } else {
        (spec["replicas"] == 0 || spec["instances"] == 0).then_some(Health::ScaledToZero)
    }
}

/// Some controllers write it only in their conditions, and some as text.
fn stale_generation(status: &Value, meta: &Meta) -> Option<i64> {
    let parts = items(&status["conditions"]).chain([status]);
    let seen = parts.filter_map(|part| text(&part["observedGeneration"]).parse().ok()).max()?;
    (seen > 0 && seen < meta.generation && !meta.is_deleting()).then_some(seen)
}

/// The maps within a status, the shallowest first, each with its depth and its path.
fn parts(status: &Value) -> Vec<(usize, String, &Value)> {
    let mut found = vec![(0, String::new(), status)];
    let mut next = 0;
    while let Some((depth, path, part)) = found.get(next).cloned().filter(|(depth, ..)| *depth < MAX_DEPTH) {
        for (key, value) in fields(part).filter(|(key, _)| *key != "conditions") {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            let in_list = items(value)
                .map(|item| (name_of(item).map_or_else(|| path.clone(), |name| format!("{path}[{name}]")), item));
            let maps = in_list.chain([(path.clone(), value)]).filter(|(_, it)| it.is_object());
            found.extend(maps.map(|(path, map)| (depth + 1, path, map)));
        }
        next += 1;
    }
    found
}

fn name_of(part: &Value) -> Option<&str> {
    [&part["name"], &part["parentRef"]["name"]].into_iter().find_map(Value::as_str)
}
