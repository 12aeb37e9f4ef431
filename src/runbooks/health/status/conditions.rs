//! Conditions of either polarity, at the top of a status and within it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::{Context, Health, Symptom, name_of, parts};
use crate::runbooks::health::{
    json::{items, text, time},
    trouble::Level,
    words::{Tone, Words, as_reason, tone},
};

/// The types that speak for the whole object.
const PRIMARY: [&str; 6] = ["ready", "available", "healthy", "synced", "succeeded", "programmed"];

/// How the types end that a healthy object has True.
#[rustfmt::skip]
const POSITIVE: [&str; 22] = [
    "ready", "available", "healthy", "synced", "succeeded", "programmed", "accepted", "admitted", "established",
    "reconciled", "valid", "installed", "deployed", "provisioned", "applied", "initialized", "launched", "registered",
    "joined", "connected", "reachable", "refs",
];

struct Condition {
    name: String,
    words: Words,
    /// `None` for Unknown, and for any other word.
    holds: Option<bool>,
    status: String,
    reason: String,
    message: String,
    severity: String,
    since: Option<Timestamp>,
}

/// What the conditions at the top of a status say of the whole.
pub struct Summary {
    pub health: Health,
    /// By convention Ready sums up all others, so only a failure that is newer speaks against it.
    pub is_ready: bool,
}

/// The last of each type, but for those that are about an older generation than the others.
fn list(part: &Value) -> Vec<Condition> {
    let generation = |it: &Value| it["observedGeneration"].as_i64().filter(|generation| *generation > 0);
    let newest = items(&part["conditions"]).filter_map(generation).max();
    let typed = items(&part["conditions"]).enumerate().filter(|(_, it)| it["type"].is_string());
    let current = typed.filter(|(_, it)| generation(it).is_none_or(|own| Some(own) == newest));
    let last: BTreeMap<_, _> = current.map(|(position, it)| (text(&it["type"]), (position, it))).collect();
    let in_order: BTreeMap<_, _> = last.into_values().collect();
    in_order.into_values().map(Condition::of).collect()
}

impl Condition {
    fn of(condition: &Value) -> Self {
        let (name, status) = (text(&condition["type"]), text(&condition["status"]));
        let errors: Vec<_> =
            items(&condition["errors"]).map(|error| text(&error["message"])).filter(|it| !it.is_empty()).collect();
        let holds = match status.to_lowercase().as_str() {
            // Argo CD lists a condition only while it holds.
            "true" | "" => Some(true),
            "false" => Some(false),
            _ => None,
        };
        Self {
            words: Words::of(&name),
            name,
            holds,
            status: if status.is_empty() { "True".to_owned() } else { status },
            reason: text(&condition["reason"]),
            message: if errors.is_empty() { text(&condition["message"]) } else { errors.join("; ") },
            severity: text(&condition["severity"]),
            since: time(&condition["lastTransitionTime"]),
        }
    }

    fn is(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.name.eq_ignore_ascii_case(name))
    }

    fn is_positive(&self) -> bool {
        // That no update is available is no fault.
        self.words.ends_with_any(&POSITIVE)
            && !self.words.is_negated()
            && !self.words.has_any(&["update", "updates", "upgrade"])
    }

    fn says_rest(&self) -> bool {
        // A type such as AutoscalingDisabled is about a part.
        let is_of_the_whole =
            self.words.len() == 1 || self.words.has_any(&["reconciliation", "reconcile", "paused", "hibernation"]);
        let is_a_pause =
            is_of_the_whole && self.words.len() <= 2 && self.words.tone() == Tone::Rest && self.holds == Some(true);
        let is_waiting = if self.holds == Some(true) { self.words.tone() == Tone::Starting } else { self.is(&PRIMARY) };
        is_a_pause || (is_waiting && self.has_restful_reason())
    }

    fn has_restful_reason(&self) -> bool {
        // With the status Unknown, what has stopped may be a heartbeat.
        let is_sure = self.holds.is_some() || !Words::of(&self.reason).ends_with_any(&["stopped"]);
        is_sure && tone(&self.reason) == Tone::Rest && !Words::of(&self.message).is_grave()
    }

    fn level(&self, summary: &Summary, undated: Timestamp) -> Option<Level> {
        let (waiting, reason) = (Level::Waiting(self.since.unwrap_or(undated)), Words::of(&self.reason));
        let (of_type, is_primary) = (self.words.tone(), self.is(&PRIMARY));
        let is_negative = !self.is_positive() && matches!(of_type, Tone::Failure | Tone::Doubt);
        let level = match self.holds {
            Some(true) if is_negative && self.words.has_any(&["warning", "warn", "blocked"]) => return None,
            Some(true) if is_negative && (of_type == Tone::Failure || reason.tone() == Tone::Failure) => Level::Failed,
            Some(true) if is_negative => waiting,
            Some(true) if !self.is_positive() && matches!(of_type, Tone::Busy | Tone::Starting) => Level::Busy,
            Some(true) if summary.health == Health::Unsure && !self.is_positive() && reason.tone() == Tone::Busy => {
                Level::Busy
            }
            Some(true) => return None,
            _ if is_negative || self.has_restful_reason() => return None,
            Some(false) if reason.tone() == Tone::Failure => Level::Failed,
            Some(false) if self.is_positive() => waiting,
            // Succeeded is Unknown for as long as a run lasts.
            None if is_primary && (!self.is(&["succeeded"]) || reason.tone() == Tone::Failure) => waiting,
            // Some put a mere number in the message of such a condition.
            None if summary.health == Health::Unsure
                && self.is_positive()
                && self.words.ends_with_any(&["available"])
                && self.message.contains(' ') =>
            {
                waiting
            }
            // Its polarity is not known, so it counts only if it leads to something that has failed.
            Some(false) | None
                if summary.health == Health::Unsure && (!self.message.is_empty() || of_type == Tone::Done) =>
            {
                Level::Busy
            }
            Some(false) | None => return None,
        };
        let level = match self.severity.as_str() {
            "Info" if !is_primary => return None,
            "Info" | "Warning" => level.max(waiting),
            "Error" if self.holds == Some(false) => Level::Failed,
            _ => level,
        };
        let counts = match summary.health {
            _ if level == Level::Busy => true,
            Health::Good(ready_since) if summary.is_ready => {
                let is_grave = level == Level::Failed && (self.words.is_grave() || reason.is_grave());
                let is_over = self.since.zip(ready_since).is_some_and(|(since, ready_since)| since < ready_since);
                is_primary || (is_grave && !is_over)
            }
            Health::Good(_) => is_primary || level == Level::Failed || self.words.ends_with_any(&["ready", "healthy"]),
            _ => true,
        };
        counts.then_some(level)
    }

    fn symptom(self, level: Level, path: &str, part: &Value) -> Symptom {
        let negated = if self.holds == Some(true) { self.name.clone() } else { format!("Not{}", self.name) };
        let place = if path.is_empty() { String::new() } else { format!(" in {path}") };
        Symptom {
            level,
            reason: as_reason(&self.reason).or_else(|| as_reason(&negated)).unwrap_or_default(),
            fact: format!("its condition {}{place} is {}", self.name, self.status),
            message: if self.message.is_empty() && self.reason.contains(' ') { self.reason } else { self.message },
            part: name_of(part).unwrap_or_default().to_owned(),
            since: self.since,
        }
    }
}

pub fn summary(context: &Context) -> Summary {
    let conditions = list(context.status);
    let holding = |names: &[&str]| conditions.iter().find(|it| it.is(names) && it.holds == Some(true));
    let has_ready = conditions.iter().any(|it| it.is(&["ready"]));
    let good = holding(&["ready"]).or(holding(&PRIMARY).filter(|_| !has_ready));
    let health = match good {
        _ if conditions.iter().any(Condition::says_rest) => Health::Paused,
        _ if holding(&["complete"]).is_some() && !has_ready => Health::Done,
        Some(good) if good.is(&["succeeded"]) && conditions.len() == 1 => Health::Done,
        Some(good) => Health::Good(good.since),
        None if conditions.is_empty() => Health::Silent,
        None => Health::Unsure,
    };
    Summary { health, is_ready: holding(&["ready"]).is_some() }
}

pub fn symptoms(context: &Context, summary: &Summary) -> Vec<Symptom> {
    let mut symptoms = Vec::new();
    for (depth, path, part) in parts(context.status) {
        for condition in list(part) {
            let Some(level) = condition.level(summary, context.undated) else { continue };
            let is_outweighed = depth > 0 && level != Level::Failed && matches!(summary.health, Health::Good(_));
            if !is_outweighed {
                symptoms.push(condition.symptom(level, &path, part));
            }
        }
    }
    symptoms
}
