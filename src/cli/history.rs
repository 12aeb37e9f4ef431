//! `unsnag history`.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::{SignedDuration, SpanRelativeTo, Timestamp};
use kube::ResourceExt;
use serde::Serialize;

use super::{
    connect::Clusters,
    encode::DocumentFormat,
    markdown::plain,
    outcome::{Outcome, print},
    presence::Presence,
    records,
    render::{BOLD, DIM, paint},
};
use crate::{
    api::{Action, Attempt, Phase, Problem, Remediation, Root, Span, Target, WouldHold},
    engine::{Reason, after},
    text::{count, one_line},
};

#[derive(clap::Args)]
pub struct Args {
    /// How far to look back, such as 12h or 7d
    #[arg(long, default_value = "7d", value_name = "TIME", value_parser = days_or_less)]
    since: SignedDuration,
    #[arg(long, short, value_enum, default_value = "text")]
    output: DocumentFormat,
}

fn days_or_less(text: &str) -> Result<SignedDuration, &'static str> {
    let length = text.parse::<jiff::Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    length.ok().filter(SignedDuration::is_positive).ok_or("expected a time such as 12h or 7d")
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct History {
    since: Timestamp,
    /// When the oldest record that is still kept was opened.
    records_since: Option<Timestamp>,
    records: Vec<Entry>,
    totals: Totals,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Totals {
    by_outcome: BTreeMap<String, usize>,
    by_cause: BTreeMap<String, usize>,
    /// Records with a failed attempt, also those whose target has recovered since.
    failed_attempts: usize,
    seconds_open: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    target: Target,
    problem: Problem,
    #[serde(skip_serializing_if = "String::is_empty")]
    runbook: String,
    policy: String,
    opened_at: Timestamp,
    closed_at: Option<Timestamp>,
    seconds_open: i64,
    /// Why it first got stuck.
    cause: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    root: Option<Root>,
    outcome: Phase,
    reason: String,
    attempts: Vec<Attempt>,
    /// For a record without an attempt, the plan that did not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    would_have: Option<WouldHave>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WouldHave {
    action: Action,
    /// When nothing would first have held it.
    started_at: Option<Timestamp>,
    /// As last seen.
    held_by: Vec<WouldHold>,
}

pub async fn run(clusters: &Clusters, args: Args) -> Outcome {
    let (connection, now) = (clusters.only()?.connection, Timestamp::now());
    let history = History::of(records::all(&connection).await?, after(now, -args.since), now);
    Presence::of(&connection, None).await.warn("nothing has been recorded after that");
    print(&args.output.render(&history, || history.text(), || history.markdown())?)
}

impl Entry {
    fn of(record: Remediation, now: Timestamp) -> Option<Self> {
        let (name, opened_at) = (record.name_any(), record.creation_timestamp()?.0);
        let status = record.status.filter(|status| !Reason::NotOurs.is_given_by(status))?;
        let earliest = status.timeline.iter().map(|entry| &entry.cause);
        let cause = earliest
            .chain(status.causes.iter().map(|it| &it.reason))
            .find(|it| !["", "Unknown"].contains(&it.as_str()));
        let last_open = status.timeline.iter().rfind(|entry| matches!(entry.phase, Phase::Observed | Phase::Waiting));
        let held_by = match last_open.filter(|entry| entry.phase == Phase::Waiting) {
            Some(entry) => vec![WouldHold { reason: entry.reason.clone(), message: entry.message.clone() }],
            None => status.would_hold,
        };
        Some(Self {
            name,
            target: record.spec.target,
            problem: record.spec.problem,
            runbook: record.spec.runbook,
            opened_at,
            closed_at: status.closed_at,
            seconds_open: status.closed_at.unwrap_or(now).duration_since(opened_at).as_secs().max(0),
            cause: cause.map_or("Unknown", String::as_str).to_owned(),
            root: status.chain.root,
            outcome: status.phase,
            would_have: status.plan.filter(|_| status.attempts.is_empty()).map(|plan| WouldHave {
                action: plan.action,
                started_at: status.would_start_at,
                held_by,
            }),
            policy: status.policy,
            reason: status.reason,
            attempts: status.attempts,
        })
    }

    fn length(&self) -> String {
        format!(
            "{}{}",
            Span::rounded(SignedDuration::from_secs(self.seconds_open)),
            if self.closed_at.is_none() { " so far" } else { "" }
        )
    }

    fn why(&self) -> String {
        self.root
            .iter()
            .fold(self.cause.clone(), |cause, root| format!("{cause}, from {} ({})", root.object, root.cause.reason))
    }

    fn what_was_done(&self) -> String {
        let attempt = |it: &Attempt| {
            let outcome = it.outcome.map_or("under way".to_owned(), |outcome| outcome.to_string());
            format!(
                "{} {outcome}{}",
                it.action,
                it.approved_by.as_ref().map(|by| format!(", approved by {by}")).unwrap_or_default()
            )
        };
        match &self.would_have {
            Some(WouldHave { action, .. }) if self.outcome == Phase::Running => {
                format!("{action} is making its checks")
            }
            Some(WouldHave { action, started_at: Some(at), .. }) => format!("{action} would have started at {at:.0}"),
            Some(WouldHave { action, held_by, .. }) if held_by.is_empty() => {
                format!("{action} was planned, and did not run")
            }
            Some(WouldHave { action, held_by, .. }) => format!(
                "{action} was held by {}",
                Vec::from_iter(held_by.iter().map(|it| it.reason.as_str())).join(", ")
            ),
            None if self.attempts.is_empty() => "no repair".to_owned(),
            None => self.attempts.iter().map(attempt).collect::<Vec<_>>().join("; "),
        }
    }
}

impl History {
    fn of(records: Vec<Remediation>, since: Timestamp, now: Timestamp) -> Self {
        let mut records: Vec<_> = records.into_iter().filter_map(|record| Entry::of(record, now)).collect();
        records.sort_by(|a, b| (a.opened_at, &a.name).cmp(&(b.opened_at, &b.name)));
        let (records_since, mut totals) = (records.first().map(|oldest| oldest.opened_at), Totals::default());
        records.retain(|record| record.closed_at.is_none_or(|at| since <= at));
        for record in &records {
            *totals.by_outcome.entry(record.outcome.to_string()).or_default() += 1;
            *totals.by_cause.entry(record.cause.clone()).or_default() += 1;
            let has_failed = |it: &Attempt| it.outcome.is_some_and(crate::api::Outcome::is_failure);
            totals.failed_attempts += usize::from(record.attempts.iter().any(has_failed));
            totals.seconds_open += record.seconds_open;
        }
        Self { since, records_since, records, totals }
    }

    fn summary(&self) -> Vec<String> {
        let ranked = |counts: &BTreeMap<String, usize>| {
            let mut counts = Vec::from_iter(counts);
            counts.sort_by_key(|(_, count)| Reverse(**count));
            counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
        };
        let mut lines = vec![format!("{} since {:.0}", count(self.records.len(), "record"), self.since)];
        if !self.records.is_empty() {
            let (length, failed) =
                (Span::rounded(SignedDuration::from_secs(self.totals.seconds_open)), self.totals.failed_attempts);
            lines[0] += &format!(", open for {length} in all, {failed} with a failed attempt");
            lines.extend([
                format!("By outcome: {}", ranked(&self.totals.by_outcome)),
                format!("By cause: {}", ranked(&self.totals.by_cause)),
            ]);
        }
        lines.push(match self.records_since {
            Some(oldest) => format!("The records go back to {oldest:.0}. Closed ones are pruned by age and by number"),
            None => "No record is kept, of any time".to_owned(),
        });
        lines
    }

    fn text(&self) -> String {
        let entry = |it: &Entry| {
            let title = format!(
                "{:.0}  {}: {} after {}",
                it.opened_at,
                paint(BOLD, &it.target.to_string()),
                it.outcome,
                it.length()
            );
            format!(
                "{title}\n    {}\n    {}\n",
                one_line(&format!("{}; {}", it.why(), it.what_was_done())),
                paint(DIM, &format!("unsnag explain {}", it.name))
            )
        };
        let records: String =
            self.records.iter().map(entry).chain((!self.records.is_empty()).then(|| "\n".to_owned())).collect();
        self.summary().iter().fold(records, |text, line| text + &one_line(line) + ".\n")
    }

    fn markdown(&self) -> String {
        let mut text = self
            .summary()
            .iter()
            .fold("## unsnag history\n\n".to_owned(), |text, line| text + &format!("- {}.\n", plain(line)));
        text += "\n| Opened | Target | Open for | Why | What unsnag did | Outcome |\n|---|---|---|---|---|---|\n";
        for it in &self.records {
            let cells = [
                format!("{:.0}", it.opened_at),
                it.target.to_string(),
                it.length(),
                it.why(),
                it.what_was_done(),
                it.outcome.to_string(),
            ];
            text += &format!("| {} |\n", cells.map(|cell| plain(&cell)).join(" | "));
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{record, time};

    fn opened(at: &str, name: &str, status: &str) -> Remediation {
        let mut record = record(name, status);
        record.metadata.creation_timestamp = Some(k8s_openapi::apimachinery::pkg::apis::meta::v1::Time(time(at)));
        record
    }

    #[test]
    fn a_week_says_what_was_done_what_would_have_been_and_how_far_back_it_goes() {
        let plan = "plan: {action: ReplacePods, digest: d, reversible: false, steps: []}, causes: [{reason: Stall, message: m}]";
        let closed = |at: &str| format!("phase: Resolved, closedAt: '{}', {plan}", time(at));
        let attempt =
            "number: 1, action: ReplacePods, policy: p, subject: s, startedAt: '2026-01-05T09:00:00Z', outcome: Failed";
        let records = vec![
            opened(
                "09:30:00",
                "open",
                &format!("phase: Observed, {plan}, wouldHold: [{{reason: OutsideWindow, message: m}}]"),
            ),
            opened("01:00:00", "old", &closed("02:00:00")),
            opened(
                "07:00:00",
                "observed",
                &format!(
                    "{}, wouldStartAt: '{}', wouldHold: [{{reason: OutsideWindow, message: m}}]",
                    closed("08:30:00"),
                    time("07:05:00")
                ),
            ),
            opened(
                "09:00:00",
                "failed",
                &format!("{}, attempts: [{{{attempt}, approvedBy: '@all|<b>'}}]", closed("09:10:00")),
            ),
        ];
        let history = History::of(records, time("08:00:00"), time("10:00:00"));
        let rows: Vec<_> =
            history.records.iter().map(|it| format!("{}: {}", it.length(), it.what_was_done())).collect();
        assert_eq!(
            rows,
            [
                "1h30m: ReplacePods would have started at 2026-01-05T07:05:00Z",
                "10m: ReplacePods Failed, approved by @all|<b>",
                "30m so far: ReplacePods was held by OutsideWindow"
            ]
        );
        let summary = history.summary().join("\n");
        for words in
            ["2h10m in all, 1 with a failed", "2 Resolved, 1 Observed", "3 Stall", "back to 2026-01-05T01:00:00Z"]
        {
            assert!(summary.contains(words), "{summary}");
        }
        assert!(history.markdown().contains("@\u{2060}all\\|\\<b\\>"));
        assert_eq!(
            ["7d", "1d12h", "0s", "x"].map(|it| days_or_less(it).ok().map(|it| it.as_hours())),
            [Some(168), Some(36), None, None]
        );
    }
}
