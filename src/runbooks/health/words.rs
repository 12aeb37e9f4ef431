//! What the words of a reason, a phase or a message say, whichever project wrote them.

use heck::{ToSnakeCase, ToUpperCamelCase};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Failure,
    /// Someone has turned it off, or it has nothing to do.
    Rest,
    /// A healthy object may say so for a while.
    Doubt,
    /// It has not got going yet, or has not gone yet.
    Starting,
    /// It may rightly say so for hours.
    Busy,
    Done,
    Good,
    Neutral,
}

/// Enough to doubt an object that calls itself Ready.
const GRAVE: [&str; 10] =
    ["fail", "failed", "failing", "failure", "failures", "error", "errors", "errored", "degraded", "stalled"];

/// The first row that has a word of the text decides.
#[rustfmt::skip]
const TONES: [(Tone, &[&str]); 8] = [
    (Tone::Failure, &GRAVE),
    (Tone::Failure, &["err", "invalid", "denied", "rejected", "refused", "forbidden", "unauthorized", "unauthenticated",
        "exceeded", "timeout", "timed out", "aborted", "unhealthy", "unreachable", "unschedulable", "crash", "crashed",
        "backoff", "back off", "broken", "corrupt", "corrupted", "conflict", "conflicted", "mismatch", "misconfigured",
        "misconfiguration", "lost", "fatal", "faulted", "faulty", "unsupported", "incompatible", "insufficient",
        "not found", "not allowed", "not permitted", "not enough", "cannot", "unable", "could not", "exception",
        "unrecoverable", "irreconcilable", "critical", "bad", "red", "limit reached", "not satisfiable",
        "terminal", "disallowed", "violation"]),
    (Tone::Rest, &["paused", "pause", "suspended", "suspend", "stopped", "halted", "hibernated", "hibernating",
        "disabled", "canceled", "cancelled", "inactive", "idle", "no traffic", "scaled to zero", "superseded",
        "skipped", "ignored", "unmanaged", "not managed", "not configured", "not enabled", "not required",
        "not applicable", "approval", "retired", "powered off", "shutdown"]),
    (Tone::Doubt, &["unavailable", "not ready", "unready", "not available", "not healthy", "offline", "disconnected",
        "no matching", "stuck", "blocked", "warning", "warn", "expired"]),
    (Tone::Starting, &["pending", "creating", "provisioning", "initializing", "installing", "starting", "scheduling",
        "deleting", "terminating"]),
    (Tone::Busy, &["progress", "progressing", "updating", "upgrading", "scaling", "rolling", "reconciling", "waiting",
        "remediating", "issuing", "restarting", "restoring", "deploying", "processing"]),
    (Tone::Done, &["succeeded", "completed", "complete", "successful", "success", "finished", "done"]),
    (Tone::Good, &["ready", "running", "healthy", "available", "active", "bound", "provisioned", "deployed", "ok",
        "green", "valid", "accepted", "synced", "established", "operational", "enabled", "online"]),
];

/// A message with one of these tells that something waits or has run out of time, and not what went wrong.
#[rustfmt::skip]
const VAGUE: [&str; 20] = [
    "waiting", "wait for", "pending", "not ready", "unready", "progress", "progressing", "creating new",
    "minimum availability", "not available", "not yet", "timed out", "timeout after",
    "deadline exceeded", "health check", "health checks", "dependency", "dependencies", "backoff limit", "unhealthy",
];

/// The same, unless the message says that this has failed.
const UNDER_WAY: [&str; 4] = ["provisioning", "issuing", "rolling", "scaling"];

const NEGATIONS: [&str; 4] = ["no", "not", "non", "without"];

/// Lower case, whether it came as CamelCase, snake_case or a sentence.
pub struct Words(Vec<String>);

impl Words {
    pub fn of(text: &str) -> Self {
        Self(text.to_snake_case().split('_').filter(|word| !word.is_empty()).map(str::to_owned).collect())
    }

    /// A phrase that follows "no" or "not" does not count.
    pub fn has_any(&self, phrases: &[&str]) -> bool {
        let has_at = |at: usize, phrase: &str| {
            let mut rest = self.0.iter().skip(at);
            phrase.split(' ').all(|word| rest.next().is_some_and(|own| own == word))
        };
        let is_negated = |at: usize| self.0[..at].last().is_some_and(|word| NEGATIONS.contains(&word.as_str()));
        (0..self.0.len()).any(|at| phrases.iter().any(|phrase| has_at(at, phrase)) && !is_negated(at))
    }

    pub fn ends_with_any(&self, words: &[&str]) -> bool {
        self.0.last().is_some_and(|last| words.contains(&last.as_str()))
    }

    pub fn is_negated(&self) -> bool {
        self.0.iter().any(|word| NEGATIONS.contains(&word.as_str()))
    }

    pub fn is_grave(&self) -> bool {
        self.has_any(&GRAVE)
    }

    pub fn tone(&self) -> Tone {
        TONES.iter().find(|(_, phrases)| self.has_any(phrases)).map_or(Tone::Neutral, |(tone, _)| *tone)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

pub fn tone(text: &str) -> Tone {
    Words::of(text).tone()
}

/// Whether a message says what went wrong, so that one need look no further for it.
pub fn explains(message: &str) -> bool {
    let only_repeats_a_condition = message.contains("=False") || message.contains("=Unknown");
    let words = Words::of(message);
    words.len() > 2
        && !only_repeats_a_condition
        && !words.has_any(&VAGUE)
        && (words.is_grave() || !words.has_any(&UNDER_WAY))
}

/// A cause's name from another project's word for it.
pub fn as_reason(text: &str) -> Option<String> {
    let is_a_name = !text.is_empty() && text.len() <= 48 && text.starts_with(|c: char| c.is_ascii_alphabetic());
    let is_camel_case = text.starts_with(char::is_uppercase) && text.chars().all(|c| c.is_ascii_alphanumeric());
    is_a_name.then(|| if is_camel_case { text.to_owned() } else { text.to_upper_camel_case() })
}
