//! A record as Markdown, for an incident report.

use kube::ResourceExt;

use super::render::{chain, reversibility};
use crate::{
    api::{Cause, Remediation, Root, TimelineEntry},
    engine::RunbookId,
    text::{one_line, some_of},
};

/// Text from outside, within a line. It can open no link, tag, emphasis, mention or table cell.
pub fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for c in one_line(text).chars() {
        match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '#' | '~' | '$' | '!' => {
                escaped.extend(['\\', c])
            }
            // Forges notify a name that follows, even after a backslash.
            '@' => escaped.push_str("@\u{2060}"),
            c => escaped.push(c),
        }
    }
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}

/// An indented block has no fence that its text could close.
fn block(lines: &[String]) -> String {
    lines.iter().map(|line| format!("    {}\n", one_line(line))).collect()
}

pub fn record(record: &Remediation) -> String {
    let status = record.status.clone().unwrap_or_default();
    let id = RunbookId { problem: record.spec.problem, name: record.spec.runbook.clone() };
    let mut text = format!("## {}: {}\n\n", plain(&record.spec.target.to_string()), plain(&id.to_string()));
    let plan = status.plan.as_ref().map(|plan| format!("{}; {}", plan.action, reversibility(plan)));
    let of_root = |root: &Root| {
        format!("{}; {}: {}", chain(&record.spec.target, &status.chain), root.cause.reason, root.cause.message)
    };
    let facts = [
        ("State", format!("{} ({}): {}", status.phase, status.reason, status.message)),
        ("Record", record.name_any()),
        ("Root", status.chain.root.as_ref().map(of_root).unwrap_or_default()),
        ("Policy", status.policy),
        ("Ring", status.ring),
        ("Images", status.images.join(", ")),
        ("Plan", plan.unwrap_or_default()),
        (
            "Would wait",
            status.would_hold.iter().map(|it| format!("{}: {}", it.reason, it.message)).collect::<Vec<_>>().join("; "),
        ),
        ("Not checked", status.unchecked.join("; ")),
    ];
    text.extend(
        facts
            .iter()
            .filter(|(_, fact)| !fact.is_empty())
            .map(|(label, fact)| format!("- **{label}:** {}\n", plain(fact))),
    );
    for attempt in &status.attempts {
        let outcome = attempt.outcome.map_or("under way".to_owned(), |outcome| outcome.to_string());
        let approver =
            attempt.approved_by.as_ref().map(|by| format!(", approved by {}", plain(by))).unwrap_or_default();
        text += &format!(
            "- **Attempt {}:** {} from {:.0}{approver}, {outcome}\n",
            attempt.number, attempt.action, attempt.started_at
        );
    }
    if !status.timeline.is_empty() {
        text += "\n### Timeline\n\n| Time | State | Images | What happened |\n|---|---|---|---|\n";
        text.extend(status.timeline.iter().map(row));
    }
    text.extend(status.causes.iter().map(cause));
    text
}

fn row(entry: &TimelineEntry) -> String {
    let cells = [
        format!("{:.0}", entry.at),
        format!("{} ({})", entry.phase, entry.reason),
        entry.images.clone(),
        [Some(entry.message.clone()), super::render::cause_in(entry)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(". "),
    ];
    format!("| {} |\n", cells.map(|cell| plain(&cell)).join(" | "))
}

fn cause(cause: &Cause) -> String {
    let mut text = format!("\n### Cause: {}\n\nWhat is wrong: {}\n", plain(&cause.reason), plain(&cause.message));
    if !cause.places.is_empty() {
        text += &format!("\nWhere: {}\n", plain(&some_of(&cause.places)));
    }
    let advice = cause.advice.iter().map(ToString::to_string).collect();
    for (label, lines) in
        [("Seen", &cause.evidence), ("Next", &advice)].into_iter().filter(|(_, lines)| !lines.is_empty())
    {
        text += &format!("\n{label}:\n\n{}", block(lines));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_text_stays_text() {
        assert_eq!(
            plain("a|b\n# <img src=x> ![c](https://d.example) `e` @f"),
            "a\\|b \\# \\<img src=x\\> \\!\\[c\\](https\\://d.example) \\`e\\` @\u{2060}f"
        );
        assert_eq!(block(&["```\n# a".to_owned()]), "    ``` # a\n");
    }
}
