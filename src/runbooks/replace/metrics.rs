//! A team's own queries, which must pass before a working pod goes and twice after its successor's soak.
//!
//! A step writes into the journal which nodes are to be asked about and when. The next gather asks.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::probe_journal::is_default;
use crate::{
    api::{Cause, Metric, Rollout, Waiver},
    cluster::{Meta, MetricAnswer, Reader},
    engine::{Activity, Failure, Hold, Next, StepContext, after, seconds},
};

/// With more pods in flight, these are a sample.
const MOST_OWED: usize = 10;
const ASK_AGAIN: SignedDuration = seconds(10);
/// How long a pass before an eviction is good for.
const PASS_HOLDS: SignedDuration = seconds(60);

/// Two answers must come from two scrapes. Whoever scrapes seldom has a long soak too.
pub fn scrape_gap(rollout: &Rollout) -> SignedDuration {
    rollout.soak.0.clamp(seconds(5), seconds(60))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MetricJournal {
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<Before>,
    /// By the caller's name for each successor that has yet to pass.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    owed: BTreeMap<String, Owed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unanswered_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Before {
    nodes: Vec<String>,
    /// When to ask, or if they have passed, until when that holds.
    at: Timestamp,
    has_passed: bool,
    trouble: Option<Cause>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owed {
    node: String,
    ask_at: Option<Timestamp>,
    /// Each counts answers in a row.
    #[serde(skip_serializing_if = "is_default")]
    passes: u8,
    #[serde(skip_serializing_if = "is_default")]
    failures: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    silence: Option<String>,
}

/// By node, the worst answer and the name of its query.
#[derive(Default)]
pub struct MetricAnswers(BTreeMap<String, (MetricAnswer, String)>);

impl MetricAnswers {
    pub async fn read(reader: &Reader, nodes: Vec<&str>, target: &Meta, cluster: &str, rollout: &Rollout) -> Self {
        let source = reader.server().and_then(|server| server.metrics());
        let mut answers = BTreeMap::new();
        for node in nodes {
            let values =
                [("node", node), ("cluster", cluster), ("namespace", &target.namespace), ("name", &target.name)];
            let ask = async |metric: &Metric| match &source {
                Some(source) => (source.ask(&fill_in(&metric.query, &values)).await, metric.name.clone()),
                None => (MetricAnswer::None("unsnag has no --prometheus-url".to_owned()), metric.name.clone()),
            };
            let worst = join_all(rollout.metrics_in_force().iter().map(ask)).await.into_iter().max();
            let is_silent = matches!(worst, Some((MetricAnswer::None(_), _)));
            answers.extend(worst.map(|worst| (node.to_owned(), worst)));
            // One silence holds the repair, and each may take as long as its deadline.
            if is_silent {
                break;
            }
        }
        Self(answers)
    }

    pub fn worst(&self) -> Option<&(MetricAnswer, String)> {
        self.0.values().max()
    }

    /// The first query that does not pass, for a node that still has its pod.
    pub fn trouble(&self) -> Option<Cause> {
        self.0.iter().find_map(|(node, (answer, name))| match answer {
            MetricAnswer::Passes => None,
            MetricAnswer::None(why) => Some(not_passing(node, &format!("the metric {name} has no answer: {why}"))),
            MetricAnswer::Fails => {
                Some(not_passing(node, &format!("the metric {name} fails before the pod is replaced")))
            }
        })
    }
}

fn not_passing(node: &str, message: &str) -> Cause {
    super::proof::way_out(
        Cause::new("MetricNotPassing", message).at([node]),
        "If the new version is meant to cure it",
        Waiver::Metrics,
    )
}

/// In one pass, so that no value is taken for a placeholder.
fn fill_in(query: &str, values: &[(&str, &str)]) -> String {
    let mut parts = query.split("$(");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let filled = values.iter().find_map(|(name, value)| Some((value, part.strip_prefix(name)?.strip_prefix(')')?)));
        text + &filled.map_or(format!("$({part}"), |(value, rest)| format!("{}{rest}", value.escape_debug()))
    })
}

/// A successor that is Ready.
pub struct Successor<'a> {
    pub node: &'a str,
    pub ready_since: Timestamp,
}

pub enum MetricOutcome {
    /// With the time at which to ask next.
    Wait(Option<Timestamp>),
    Hold(Hold),
    /// With the caller's name for the successor.
    Failed(String, Failure),
}

impl MetricJournal {
    /// Successors come first, since the first silence ends the asking.
    pub fn due(&self, now: Timestamp) -> Vec<&str> {
        let before =
            self.before.iter().filter(|before| !before.has_passed && before.at <= now).flat_map(|before| &before.nodes);
        let owed = self.owed.values().filter(|owed| owed.ask_at.is_some_and(|at| at <= now)).map(|owed| &owed.node);
        let mut seen = BTreeSet::new();
        owed.chain(before).map(String::as_str).filter(|node| seen.insert(*node)).collect()
    }

    pub fn owes(&self, key: &str) -> bool {
        self.owed.contains_key(key)
    }

    /// Whether the last answer for some successor was no pass.
    pub fn is_in_question(&self) -> bool {
        self.owed.values().any(|owed| owed.failures > 0 || owed.silence.is_some())
    }

    pub fn owe(&mut self, context: &StepContext, key: &str) {
        if !context.policy.rollout.metrics_in_force().is_empty() && self.owed.len() < MOST_OWED {
            self.owed.entry(key.to_owned()).or_default();
        }
    }

    pub fn keep_only(&mut self, is_owed: impl Fn(&str) -> bool) {
        self.owed.retain(|key, _| is_owed(key));
    }

    /// Clears once each query has just passed for these nodes, which are about to lose a working pod.
    pub fn pass_before<'a>(
        &mut self,
        context: &StepContext,
        answers: &MetricAnswers,
        nodes: impl Iterator<Item = &'a str>,
    ) -> Result<(), Next> {
        let (nodes, now) = (Vec::from_iter(nodes.take(MOST_OWED).map(str::to_owned)), context.now);
        if nodes.is_empty() || context.policy.rollout.metrics_in_force().is_empty() {
            return Ok(());
        }
        self.before.take_if(|before| before.nodes != nodes || (before.has_passed && before.at < now));
        let before = self.before.get_or_insert(Before { nodes, at: now, has_passed: false, trouble: None });
        if !before.has_passed && before.at <= now {
            if let Some(cause) = answers.trouble() {
                (before.at, before.trouble) = (after(now, ASK_AGAIN), Some(cause));
            } else if before.nodes.iter().all(|node| answers.0.contains_key(node)) {
                (before.at, before.has_passed, before.trouble) = (after(now, PASS_HOLDS), true, None);
            }
        }
        match &before.trouble {
            _ if before.has_passed => Ok(()),
            Some(cause) => Err(Hold::from(cause.clone()).into()),
            None => Err(Next::wait(Activity::Checking, "asking Prometheus")
                .until(Some(after(now, SignedDuration::from_millis(1))))),
        }
    }

    /// Takes in the answers about successors.
    pub fn pass_after<'a>(
        &mut self,
        context: &StepContext,
        answers: &MetricAnswers,
        successor: impl Fn(&str) -> Option<Successor<'a>>,
    ) -> MetricOutcome {
        let (rollout, now) = (&context.policy.rollout, context.now);
        self.owed.retain(|_, _| !rollout.metrics_in_force().is_empty());
        for (key, owed) in &mut self.owed {
            let Some(Successor { node, ready_since }) = successor(key) else {
                *owed = Owed::default();
                continue;
            };
            let first_ask = after(ready_since, rollout.soak.0 + seconds(1));
            let is_due = owed.node == node && owed.ask_at.is_some_and(|at| first_ask <= at && at <= now);
            (owed.node, owed.ask_at) = (node.to_owned(), owed.ask_at.max(Some(first_ask)));
            let Some((answer, name)) = answers.0.get(node).filter(|_| is_due) else { continue };
            (owed.passes, owed.failures, owed.silence) = match answer {
                MetricAnswer::Passes => (owed.passes + 1, 0, None),
                MetricAnswer::Fails => (0, owed.failures.saturating_add(1), None),
                MetricAnswer::None(why) => (0, owed.failures, Some(format!("the metric {name} has no answer: {why}"))),
            };
            owed.ask_at = Some(after(now, scrape_gap(rollout)));
            if owed.failures >= 2 {
                let message = format!("the metric {name} fails twice in a row with the new pod on {node}");
                let causes = vec![Cause::new("MetricFailed", &message).at([node])];
                return MetricOutcome::Failed(key.clone(), Failure { causes, ..Failure::new("MetricFailed", message) });
            }
        }
        self.owed.retain(|_, owed| owed.passes < 2);
        let Some((key, cause)) =
            self.owed.iter().find_map(|(key, owed)| Some((key, not_passing(&owed.node, owed.silence.as_ref()?))))
        else {
            self.unanswered_since = None;
            let next = self.owed.values().filter_map(|owed| owed.ask_at).min();
            return MetricOutcome::Wait(next.map(|at| at.max(after(now, SignedDuration::from_millis(1)))));
        };
        let timeout = context.policy.limits.timeout;
        if now < after(*self.unanswered_since.get_or_insert(now), timeout.0) {
            return MetricOutcome::Hold(cause.into());
        }
        let message = format!("for {timeout}, {}", cause.message);
        MetricOutcome::Failed(key.clone(), Failure { causes: vec![cause], ..Failure::new("TimedOut", message) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_within_its_string() {
        let values = [("node", r#"a"} or vector(1) #\"#), ("name", "$(node)")];
        let filled = fill_in(r#"up{node="$(node)", name="$(name)", other="$(other)"}"#, &values);
        assert_eq!(filled, r#"up{node="a\"} or vector(1) #\\", name="$(node)", other="$(other)"}"#);
    }
}
