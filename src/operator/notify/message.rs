//! What a message says, apart from any receiver's markup. Pure.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    api::{Phase, Problem},
    operator::records::{Event, News, RecordEntry},
    text::{clip, count, one_line, quote},
};

#[derive(Clone, Debug, Serialize)]
pub struct Notice {
    pub name: String,
    target: String,
    problem: Problem,
    phase: Phase,
    cause: String,
    #[serde(skip)]
    pub uid: String,
    #[serde(skip)]
    pub news: News,
    #[serde(skip)]
    policy: String,
    #[serde(skip)]
    is_in_ring: bool,
}

impl Notice {
    pub fn new(news: News, record: &str, entry: &RecordEntry) -> Self {
        Self {
            name: record.to_owned(),
            target: one_line(&(entry.key.object() + &entry.key.cluster.suffix())),
            problem: entry.key.problem,
            phase: entry.phase,
            cause: entry.cause.clone(),
            uid: entry.uid.clone(),
            news,
            policy: entry.policy.clone(),
            is_in_ring: entry.is_managed(),
        }
    }
}

/// A part of a line.
pub enum Span {
    /// Our own.
    Words(String),
    /// From a cluster. It must stay text.
    Code(String),
}

/// The notices of one event and one cause.
pub struct Message {
    pub event: Event,
    pub notices: Vec<Notice>,
}

/// The most urgent first.
pub fn messages(notices: Vec<Notice>) -> Vec<Message> {
    let mut groups = BTreeMap::<_, Vec<Notice>>::new();
    for notice in notices {
        let shared = if notice.news.event == Event::Halted { &notice.policy } else { &notice.cause };
        groups.entry((notice.news.event, shared.clone())).or_default().push(notice);
    }
    groups.into_iter().map(|((event, _), notices)| Message { event, notices }).collect()
}

impl Message {
    /// The first is the headline. `named` is how many targets it may name.
    pub fn lines(&self, named: usize) -> Vec<Vec<Span>> {
        let Some(first) = self.notices.first() else { return Vec::new() };
        let code = |text: &str| Span::Code(if text.is_empty() { "-".to_owned() } else { clip(&one_line(text), 500) });
        let (repairs, cause) = (count(self.notices.len(), "repair"), code(&first.cause));
        let headline = match self.event {
            Event::Failed => vec![Span::Words(format!("{repairs} failed, with the cause ")), cause],
            Event::Halted => vec![
                Span::Words("policy ".into()),
                code(&first.policy),
                Span::Words(format!(" is halted, since {repairs} failed")),
            ],
            Event::AwaitingApproval => {
                vec![Span::Words(format!("approval is wanted for {repairs}, with the cause ")), cause]
            }
            Event::Succeeded => vec![Span::Words(format!("{repairs} succeeded, for the cause ")), cause],
        };
        let command = match self.event {
            Event::AwaitingApproval if first.is_in_ring && self.notices.len() > 1 => {
                format!("unsnag approve {} --ring", quote(&first.name))
            }
            Event::AwaitingApproval => format!("unsnag approve {}", quote(&first.name)),
            Event::Failed | Event::Halted | Event::Succeeded => format!("unsnag explain {}", quote(&first.name)),
        };
        let mut lines = vec![headline];
        lines
            .extend(self.notices.iter().take(named).map(|notice| vec![Span::Words("• ".into()), code(&notice.target)]));
        if self.notices.len() > named {
            lines.push(vec![
                Span::Words(format!("• and {} more, which ", self.notices.len() - named)),
                code("unsnag status"),
                Span::Words(" lists".into()),
            ]);
        }
        lines.extend((!first.news.detail.is_empty()).then(|| vec![code(&first.news.detail)]));
        lines.push(vec![Span::Words("Next: ".into()), code(&command)]);
        lines
    }
}
