//! Causes and records as text. Every line from outside passes through `one_line`.

use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use kube::ResourceExt;

use crate::{
    api::{Action, Cause, Chain, ObjectRef, Phase, Plan, Remediation, StepState, Target, TimelineEntry},
    engine::{Cell, Grid, RunbookId},
    text::{clip, count, one_line, some_of},
};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();

/// What fits one screen.
const CAUSES_IN_FULL: usize = 2;
const CAUSES_IN_BRIEF: usize = 3;
const EVIDENCE_LINES: usize = 4;
const GRID_ROWS: usize = 6;

pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", one_line(text))
}

pub fn field(label: &str, text: &str) -> String {
    format!("    {DIM}{label:<6}{DIM:#} {}\n", one_line(text))
}

pub fn causes(causes: &[Cause]) -> String {
    let mut text = String::new();
    for (rank, cause) in causes.iter().take(CAUSES_IN_FULL + CAUSES_IN_BRIEF).enumerate() {
        let stage = cause.stage.as_ref().map_or(String::new(), |stage| format!(" at {}", one_line(stage)));
        text += &format!("  {}{stage}: {}\n", paint(WARN, &cause.reason), one_line(&cause.message));
        if !cause.places.is_empty() {
            text += &field("where", &some_of(&cause.places));
        }
        if rank < CAUSES_IN_FULL {
            text.extend(cause.evidence.iter().take(EVIDENCE_LINES).map(|line| field("seen", line)));
            text.extend(cause.advice.iter().map(|line| field("next", &line.to_string())));
        }
    }
    if causes.len() > CAUSES_IN_FULL {
        text += &format!("  {}\n", paint(DIM, &format!("-o yaml shows all {} in full", count(causes.len(), "cause"))));
    }
    text
}

/// From a symptom to its root. A namespace is named only where it changes.
pub fn chain(target: &Target, chain: &Chain) -> String {
    let (mut text, mut namespace) = (ObjectRef::from(target).to_string(), &target.namespace);
    for object in chain.via.iter().chain(chain.root.as_ref().map(|root| &root.object)) {
        let is_beside = std::mem::replace(&mut namespace, &object.namespace) == &object.namespace;
        text += &if is_beside { format!(" → {} {}", object.kind, object.name) } else { format!(" → {object}") };
    }
    text
}

/// Members that stand alike share a row.
pub fn grid(grid: &Grid) -> String {
    let mut alike = BTreeMap::<&[Cell], Vec<&str>>::new();
    grid.rows.iter().for_each(|(member, cells)| alike.entry(cells).or_default().push(member));
    let label = |members: &[&str]| match members {
        [first, rest @ ..] if rest.len() > 1 => format!("{} +{}", clip(&one_line(first), 24), rest.len()),
        members => clip(&one_line(&members.join(", ")), 40),
    };
    let rows: Vec<_> = alike.iter().take(GRID_ROWS).map(|(cells, members)| (label(members), *cells)).collect();
    let width = rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or_default();
    let mut text = format!("  {:width$}  {DIM}{}{DIM:#}\n", "", grid.columns.join("  "));
    for (label, cells) in rows {
        let cell = |(cell, column): (&Cell, &String)| {
            let (style, word) = match cell {
                Cell::Passed => (GOOD, "ok"),
                Cell::Failed => (BAD, "FAILED"),
                Cell::Waiting => (WARN, "waiting"),
                Cell::NotReached => (DIM, "-"),
            };
            format!("  {style}{word}{style:#}{}", " ".repeat(column.len().saturating_sub(word.len())))
        };
        text += format!("  {label:width$}{}", cells.iter().zip(&grid.columns).map(cell).collect::<String>()).trim_end();
        text += "\n";
    }
    text
}

pub fn record(record: &Remediation) -> String {
    let status = record.status.clone().unwrap_or_default();
    let style = match status.phase {
        Phase::Failed => BAD,
        Phase::Succeeded | Phase::Resolved => GOOD,
        _ => WARN,
    };
    let id = RunbookId { problem: record.spec.problem, name: record.spec.runbook.clone() };
    let outranked = if status.outranked.is_empty() {
        String::new()
    } else {
        format!(", which outranks {}", some_of(&status.outranked))
    };
    let mut text = format!("{}: {}\n", paint(BOLD, &record.spec.target.to_string()), one_line(&id.to_string()));
    text += &format!(
        "  {}: {}\n",
        paint(style, &format!("{} ({})", status.phase, status.reason)),
        one_line(&status.message)
    );
    text += &field("record", &record.name_any());
    let ring = if status.ring.is_empty() { String::new() } else { format!(", ring {}", status.ring) };
    text += &field("policy", &format!("{}{ring}{outranked}", status.policy));
    text += &causes(&status.causes);
    if let Some(root) = &status.chain.root {
        text += &format!("  {} {}\n", paint(BOLD, "Root:"), one_line(&chain(&record.spec.target, &status.chain)));
        text += &causes(std::slice::from_ref(&root.cause));
    }
    text.extend(status.omitted.iter().map(|what| field("cut", what)));
    text.extend(status.plan.iter().map(plan));
    text.extend(
        status.would_hold.iter().map(|it| {
            format!("  {} {}\n", paint(WARN, &format!("Would wait ({}):", it.reason)), one_line(&it.message))
        }),
    );
    text += &unchecked(&status.unchecked);
    for attempt in status.attempts.iter().skip(status.attempts.len().saturating_sub(3)) {
        let outcome = attempt.outcome.map_or("under way".to_owned(), |outcome| outcome.to_string());
        text +=
            &format!("  Attempt {}: {} from {:.0}, {outcome}\n", attempt.number, attempt.action, attempt.started_at);
    }

    text
}

pub fn timeline(record: &Remediation) -> String {
    let (mut text, mut images) = (String::new(), "");
    for entry in record.status.iter().flat_map(|status| &status.timeline) {
        let state = paint(BOLD, &format!("{} ({})", entry.phase, entry.reason));
        text += &format!("    {:.0}  {state}: {}\n", entry.at, one_line(&entry.message));
        let new_images = (std::mem::replace(&mut images, &entry.images) != entry.images)
            .then(|| format!("images: {}", entry.images));
        text.extend(
            new_images.into_iter().chain(cause_in(entry)).map(|line| format!("    {:22}{}\n", "", one_line(&line))),
        );
    }
    if text.is_empty() { text } else { format!("  {}\n{text}", paint(BOLD, "Timeline")) }
}

pub fn cause_in(entry: &TimelineEntry) -> Option<String> {
    let places = if entry.places.is_empty() { String::new() } else { format!(" on {}", entry.places) };
    (!entry.detail.is_empty()).then(|| format!("{}{places}: {}", entry.cause, entry.detail))
}

pub fn reversibility(plan: &Plan) -> &'static str {
    match plan.action {
        _ if plan.reversible => "it can be undone",
        Action::Patch => "it is not undone",
        _ => "it removes objects, which an undo does not bring back",
    }
}

pub fn unchecked(lines: &[String]) -> String {
    lines.iter().map(|line| format!("  {} {}\n", paint(WARN, "Not checked:"), one_line(line))).collect()
}

fn plan(plan: &Plan) -> String {
    let undo = reversibility(plan);
    let mut text =
        format!("  {} ({}); {undo}\n", paint(BOLD, &format!("Plan: {}", plan.action)), one_line(&plan.digest));
    for step in &plan.steps {
        let counted = step.done.zip(step.total).filter(|_| step.state != StepState::Done);
        let counted = counted.map_or(String::new(), |(done, total)| format!(" ({done} of {total})"));
        text += &format!("    {DIM}{:<7}{DIM:#} {}{counted}\n", step.state.to_string(), one_line(&step.description));
    }
    text + &changes(plan)
}

pub fn changes(plan: &Plan) -> String {
    plan.changes.iter().map(|change| field("change", change)).collect()
}
