//! Phases, states, flags of readiness and fields that hold an error.

use serde_json::Value;

use super::{
    Context, Health, Symptom, conditions::Summary, is_error_key, is_message_key, is_readiness_key, is_state_key, parts,
};
use crate::runbooks::health::{
    json::{fields, items, text, time},
    trouble::Level,
    words::{Tone, as_reason, explains, tone},
};

/// A longer text is a message.
const STATE_BYTES: usize = 120;

/// The plain `phase` speaks for the whole where there are others, such as `backupPhase`, beside it.
fn states(part: &Value) -> Vec<(&str, &str)> {
    let texts = fields(part).filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)));
    let all = texts.filter(|(key, state)| is_state_key(key) && !state.is_empty() && state.len() <= STATE_BYTES);
    let (plain, others): (Vec<_>, Vec<_>) = all.partition(|(key, _)| key.chars().all(char::is_lowercase));
    if plain.is_empty() { others } else { plain }
}

fn readiness(status: &Value) -> Option<(&String, bool)> {
    fields(status).filter(|(key, _)| is_readiness_key(key)).find_map(|(key, value)| Some((key, value.as_bool()?)))
}

/// All the text under the keys that pass the test.
fn texts_of(part: &Value, is_wanted: fn(&str) -> bool) -> Vec<String> {
    let values = fields(part).filter(|(key, _)| is_wanted(key)).flat_map(|(_, value)| items(value).chain([value]));
    let texts = values.map(|value| text(if value.is_object() { &value["message"] } else { value }));
    let mut texts: Vec<_> = texts.filter(|text| !text.trim().is_empty()).collect();
    texts.dedup();
    texts
}

pub fn summary(context: &Context) -> Health {
    let tones: Vec<_> = states(context.status).into_iter().map(|(_, state)| tone(state)).collect();
    let has = |wanted: &[Tone]| tones.iter().any(|tone| wanted.contains(tone));
    match readiness(context.status) {
        _ if has(&[Tone::Failure]) => Health::Unsure,
        _ if has(&[Tone::Rest]) => Health::Paused,
        _ if has(&[Tone::Doubt, Tone::Starting, Tone::Busy]) => Health::Unsure,
        _ if has(&[Tone::Done]) => Health::Done,
        Some((_, true)) => Health::Good(None),
        _ if has(&[Tone::Good]) => Health::Good(None),
        None if tones.is_empty() => Health::Silent,
        _ => Health::Unsure,
    }
}

pub fn symptoms(context: &Context, conditions: &Summary) -> Vec<Symptom> {
    let parts = parts(context.status);
    // The shallowest states speak for the whole. Deeper ones are those of parts, which come and go.
    let deciding_depth = match conditions.health {
        _ if conditions.is_ready => None,
        Health::Good(_) => Some(0),
        _ => parts.iter().find(|(_, _, part)| !states(part).is_empty()).map(|(depth, ..)| *depth),
    };
    let mut symptoms = Vec::new();
    for (depth, path, part) in &parts {
        for (key, state) in states(part) {
            let is_health = *depth <= 1 && (key == "health" || path == "health");
            if is_health || Some(*depth) == deciding_depth {
                symptoms.extend(symptom(context, part, path, key, state));
            }
        }
    }
    if let (Some((key, false)), Health::Silent | Health::Unsure, Health::Unsure, []) =
        (readiness(context.status), conditions.health, summary(context), symptoms.as_slice())
    {
        symptoms.push(Symptom {
            level: Level::Waiting(context.undated),
            reason: "NotReady".to_owned(),
            fact: format!("its status.{key} is false"),
            message: texts_of(context.status, is_message_key).join("; "),
            part: String::new(),
            since: None,
        });
    }
    symptoms
}

fn symptom(context: &Context, part: &Value, path: &str, key: &str, state: &str) -> Option<Symptom> {
    let (since, message) = (time(&part["lastTransitionTime"]), texts_of(part, is_message_key).join("; "));
    let last_write = context.meta.managed_fields.iter().filter_map(|manager| manager.time).max();
    let level = match (tone(state), since) {
        (Tone::Failure, _) => Level::Failed,
        (Tone::Doubt | Tone::Starting, _) if explains(&message) && tone(&message) == Tone::Failure => Level::Failed,
        (Tone::Doubt, _) => Level::Waiting(since.unwrap_or(context.undated)),
        (Tone::Starting | Tone::Busy, Some(since)) => Level::Waiting(since),
        (Tone::Starting, None) if path.is_empty() => {
            Level::Waiting(context.undated.max(last_write.unwrap_or_default()))
        }
        (Tone::Busy, None) if path.is_empty() => Level::Busy,
        _ => return None,
    };
    let errors = if path.is_empty() { Vec::new() } else { texts_of(part, is_error_key) };
    let field = if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    // A phase may be a whole sentence.
    let message = [message]
        .into_iter()
        .chain(errors)
        .chain([state.to_owned()].into_iter().filter(|it| it.contains(' ')))
        .find(|it| !it.is_empty());
    Some(Symptom {
        level,
        reason: as_reason(state).unwrap_or_default(),
        fact: format!("its status.{field} is {state}"),
        message: message.unwrap_or_default(),
        part: String::new(),
        since,
    })
}

/// A field of its own often has the error that a condition only points to.
pub fn add_errors(context: &Context, health: Health, symptoms: &mut Vec<Symptom>) {
    let errors = texts_of(context.status, is_error_key).join("; ");
    if errors.is_empty() || matches!(health, Health::Good(_) | Health::Done) {
        return;
    }
    match symptoms.iter_mut().min_by_key(|symptom| symptom.level) {
        Some(symptom) if symptom.message.contains(&errors) => {}
        Some(symptom) => {
            symptom.level = symptom.level.min(Level::Waiting(context.undated));
            symptom.message =
                if symptom.message.is_empty() { errors } else { format!("{errors} ({})", symptom.message) };
        }
        None => symptoms.push(Symptom {
            level: if health == Health::Silent { Level::Failed } else { Level::Waiting(context.undated) },
            reason: "Error".to_owned(),
            fact: "its status holds an error".to_owned(),
            message: errors,
            part: String::new(),
            since: None,
        }),
    }
}
