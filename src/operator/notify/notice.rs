//! What the webhook is told, in JSON that Slack takes as it is. Pure.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    api::{HoldReason, Phase, Problem, RecordStatus},
    engine::State,
    operator::records::RecordEntry,
    text::{clip, count, one_line, quote},
};

const RECORDS_IN_TEXT: usize = 5;
const RECORDS_IN_JSON: usize = 100;

/// Ordered from the most urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Event {
    Failed,
    Halted,
    AwaitingApproval,
    Succeeded,
}

impl Event {
    pub fn of(before: Option<&RecordStatus>, status: &RecordStatus) -> Option<Self> {
        match State::of(status) {
            state if before.is_some_and(|before| State::of(before) == state) => None,
            State::Failed | State::UndoBlocked => Some(Self::Failed),
            State::Waiting(HoldReason::AwaitingApproval) => Some(Self::AwaitingApproval),
            State::Closed if status.phase == Phase::Succeeded => Some(Self::Succeeded),
            State::Observed | State::Waiting(_) | State::Running | State::Closed => None,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Notice {
    name: String,
    target: String,
    problem: Problem,
    phase: Phase,
    cause: String,
    #[serde(skip)]
    event: Event,
    #[serde(skip)]
    policy: String,
    #[serde(skip)]
    is_in_ring: bool,
    #[serde(skip)]
    detail: String,
}

impl Notice {
    pub fn new(event: Event, record: &str, line: &RecordEntry) -> Self {
        Self {
            name: record.to_owned(),
            target: one_line(&(line.key.object() + &line.key.cluster.suffix())),
            problem: line.key.problem,
            phase: line.phase,
            cause: line.cause.clone(),
            event,
            policy: line.policy.clone(),
            is_in_ring: line.is_managed(),
            detail: String::new(),
        }
    }

    pub fn telling(self, status: &RecordStatus) -> Self {
        let cause = status.causes.first().filter(|_| self.event == Event::AwaitingApproval);
        Self { detail: clip(cause.map_or(&status.message, |cause| &cause.message), 500), ..self }
    }
}

/// One message for each event and cause.
pub fn messages(notices: Vec<Notice>) -> Vec<Value> {
    let mut groups = BTreeMap::<_, Vec<Notice>>::new();
    for notice in notices {
        let shared = if notice.event == Event::Halted { &notice.policy } else { &notice.cause };
        let group = groups.entry((notice.event, shared.clone())).or_default();
        group.retain(|earlier| earlier.name != notice.name);
        group.push(notice);
    }
    groups.values().filter_map(|group| message(group)).collect()
}

fn message(group: &[Notice]) -> Option<Value> {
    let first = group.first()?;
    let (repairs, cause, name) = (count(group.len(), "repair"), code(&first.cause), quote(&first.name));
    let (headline, command) = match first.event {
        Event::Failed => (format!("{repairs} failed, with the cause {cause}"), format!("unsnag explain {name}")),
        Event::Halted => (
            format!("policy {} is halted, since {repairs} failed", code(&first.policy)),
            format!("unsnag explain {name}"),
        ),
        Event::AwaitingApproval => {
            let ring = if first.is_in_ring && group.len() > 1 { " --ring" } else { "" };
            (
                format!("approval is wanted for {repairs}, with the cause {cause}"),
                format!("unsnag approve {name}{ring}"),
            )
        }
        Event::Succeeded => (format!("{repairs} succeeded, for the cause {cause}"), format!("unsnag explain {name}")),
    };
    let mut lines = vec![format!("*unsnag*: {headline}")];
    lines.extend(group.iter().take(RECORDS_IN_TEXT).map(|notice| format!("• {}", code(&notice.target))));
    if group.len() > RECORDS_IN_TEXT {
        lines.push(format!("• and {} more, which `unsnag status` lists", group.len() - RECORDS_IN_TEXT));
    }
    lines.extend((!first.detail.is_empty()).then(|| code(&first.detail)));
    lines.push(format!("Next: {}", code(&command)));
    let records: Vec<_> = group.iter().take(RECORDS_IN_JSON).collect();
    Some(json!({"text": lines.join("\n"), "event": first.event, "records": records}))
}

/// Slack formats nothing within backticks, has no way to escape one, and still reads `<!channel>` and links there.
fn code(text: &str) -> String {
    let text = one_line(text).replace('`', "'").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("`{}`", if text.is_empty() { "-" } else { &text })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{operator::records::RecordEntry, runbooks::Registry, testing::record};

    fn notice(event: Event, name: &str, cause: &str, message: &str) -> Notice {
        let record =
            record(name, &format!("phase: Failed, message: {message:?}, causes: [{{reason: {cause}, message: m}}]"));
        let line = RecordEntry::of(&record, "unsnag", &Registry::built_in()).unwrap();
        Notice::new(event, name, &line).telling(&record.status.unwrap())
    }

    #[test]
    fn records_with_one_cause_share_a_message_and_a_failure_comes_first() {
        let mut notices =
            vec![notice(Event::Succeeded, "well", "OnDelete", ""), notice(Event::Failed, "other", "Evicted", "")];
        notices.extend((0..200).map(|number| notice(Event::Failed, &format!("r{number}"), "CrashLoop", "it exits")));
        let messages = messages(notices);
        let shown =
            |it: &Value| format!("{} {}", it["event"].as_str().unwrap(), it["records"].as_array().unwrap().len());
        assert_eq!(messages.iter().map(shown).collect::<Vec<_>>(), ["Failed 100", "Failed 1", "Succeeded 1"]);
        let text = messages[0]["text"].as_str().unwrap();
        assert!(
            text.contains("200 repairs failed") && text.ends_with("Next: `unsnag explain r0`") && text.len() < 600,
            "{text}"
        );
    }

    #[test]
    fn hostile_text_stays_text() {
        let message =
            messages(vec![notice(Event::Failed, "r", "CrashLoop", "` <!channel> *hi* <https://a.example|b> &\n`")]);
        let line = message[0]["text"].as_str().unwrap().lines().nth(2).unwrap();
        assert_eq!(line, "`' &lt;!channel&gt; *hi* &lt;https://a.example|b&gt; &amp; '`");
    }
}
