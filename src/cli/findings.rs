//! A survey's report as text: each root once, and what was looked at.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    render,
    render::{BAD, BOLD, DIM, GOOD, WARN, field, paint},
};
use crate::{
    api::Cause,
    survey::{Finding, Report, Unsettled},
    text::{count, one_line, some_of},
};

const GAPS_SHOWN: usize = 20;
const TARGETS_SHOWN: usize = 10;
/// With more, the report opens with counts, and shows only this many.
const ROOTS_SHOWN: usize = 20;
const COUNT_ROWS: usize = 15;
const KINDS_NAMED: usize = 5;

pub fn report(report: &Report, hint: &str) -> String {
    let groups: Vec<_> = report.findings.chunk_by(|a, b| a.group == b.group).collect();
    let mut text = if groups.len() > ROOTS_SHOWN { counts(&groups) + "\n" } else { String::new() };
    text.extend(groups.iter().take(ROOTS_SHOWN).map(|it| group(it, report.clusters.len() > 1) + "\n"));
    if groups.len() > ROOTS_SHOWN {
        let more = count(groups.len() - ROOTS_SHOWN, "more root");
        text += &format!("... and {more}. -o yaml lists all, and -n, -l or a kind picks some.\n");
    }
    text.extend(report.notes.iter().map(|note| format!("{}\n", one_line(note))));
    for gap in report.unread.iter().take(GAPS_SHOWN) {
        text += &format!("{} {}: {}\n", paint(WARN, "Could not read"), one_line(&gap.what), one_line(&gap.why));
    }
    if let Some(more) = report.unread.len().checked_sub(GAPS_SHOWN).filter(|more| *more > 0) {
        text += &format!("... and {more} more, which -o yaml lists\n");
    }
    let unhealthy = report.unsettled.iter().filter(|it| matches!(it, Unsettled::Unhealthy(_)));
    let unhealthy = one_line(&some_of(unhealthy.map(|it| it.target().to_string())));
    if !unhealthy.is_empty() {
        text += &format!("{} {unhealthy}\n", paint(WARN, "Not healthy, and perhaps trying again:"));
    }
    let verdict = match (report.findings.len(), report.unread.is_empty()) {
        (0, true) if !unhealthy.is_empty() => paint(WARN, "No finding yet; look again, or use --wait."),
        (0, true) => paint(GOOD, "Nothing is stuck."),
        (0, false) => paint(WARN, "No finding, but not everything could be read."),
        (findings, _) => paint(BOLD, &format!("{}.", count(findings, "finding"))),
    };
    format!("{text}{verdict} {}{hint}\n", one_line(&looked_at(report)))
}

fn root_cause(group: &[Finding]) -> Option<&Cause> {
    let first = group.first()?;
    first.chain.root.as_ref().map(|root| &root.cause).or(first.causes.first())
}

/// How many findings each kind of root and cause accounts for.
fn counts(groups: &[&[Finding]]) -> String {
    let mut rows = BTreeMap::<(String, &str), (usize, usize, String)>::new();
    for (group, root) in groups.iter().filter_map(|group| Some((group, group.first()?.root()))) {
        let key = (root.kind.clone(), root_cause(group).map_or("", |cause| &cause.reason));
        let (findings, roots, _) = rows.entry(key).or_insert((0, 0, root.to_string()));
        (*findings, *roots) = (*findings + group.len(), *roots + 1);
    }
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, (findings, ..))| Reverse(*findings));
    let total = groups.iter().map(|group| group.len()).sum();
    let width = rows.iter().take(COUNT_ROWS).map(|((_, reason), _)| reason.len()).max().unwrap_or_default();
    let mut text =
        format!("{}\n", paint(BOLD, &format!("{} from {}", count(total, "finding"), count(groups.len(), "root"))));
    text += &format!("  {DIM}FINDINGS  ROOTS  {:width$}  WIDEST ROOT{DIM:#}\n", "CAUSE");
    for ((_, reason), (findings, roots, widest)) in rows.iter().take(COUNT_ROWS) {
        text += &format!("  {findings:8}  {roots:5}  {:width$}  {}\n", one_line(reason), one_line(widest));
    }
    if rows.len() > COUNT_ROWS {
        text += &format!("  and {}\n", count(rows.len() - COUNT_ROWS, "more cause"));
    }
    text
}

/// Workloads are always named, and of the other kinds as many as fit a line.
fn checked(report: &Report) -> String {
    let is_workload = |kind: &str| ["DaemonSet", "Deployment", "StatefulSet"].contains(&kind);
    let mut kinds =
        Vec::from_iter(report.tally.checked.iter().filter(|(kind, number)| **number > 0 || is_workload(kind)));
    kinds.sort_by_key(|(kind, _)| !is_workload(kind));
    let others = if kinds.len() > KINDS_NAMED { kinds.split_off(KINDS_NAMED - 2) } else { Vec::new() };
    let named = kinds.iter().map(|(kind, number)| match kind.split_once('.') {
        Some((kind, group)) => format!("{} ({group})", count(**number, kind)),
        None => count(**number, kind),
    });
    let rest = (!others.is_empty()).then(|| {
        format!("and {} of {} other kinds", count(others.iter().map(|it| it.1).sum(), "object"), others.len())
    });
    Some(named.chain(rest).collect::<Vec<_>>().join(", "))
        .filter(|text| !text.is_empty())
        .unwrap_or("nothing".to_owned())
}

fn looked_at(report: &Report) -> String {
    let clusters =
        if report.clusters.len() > 1 { format!(" in {} clusters", report.clusters.len()) } else { String::new() };
    let changing: BTreeSet<_> = report.unsettled.iter().map(|it| it.target().to_string()).collect();
    let (unanswered, forbidden): (Vec<_>, Vec<_>) =
        report.skipped.iter().map(|it| &it.what).partition(|it| report.unanswered.contains(*it));
    let not_checked = &report.tally.not_checked;
    let parts = [
        Some(format!("Checked {}{clusters}", checked(report))),
        (!changing.is_empty()).then(|| format!("{} not settled yet", changing.len())),
        (report.tally.ignored > 0).then(|| format!("{} ignored", report.tally.ignored)),
        (!not_checked.is_empty()).then(|| format!("not checked: {}", some_of(not_checked))),
        (!forbidden.is_empty()).then(|| format!("skipped for lack of rights: {}", some_of(forbidden))),
        (!unanswered.is_empty()).then(|| format!("skipped for lack of an answer: {}", some_of(unanswered))),
    ];
    format!("{}.", parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
}

/// The first few, and how many more there are.
fn listed(names: Vec<String>) -> String {
    let more = match names.len().saturating_sub(TARGETS_SHOWN) {
        0 => String::new(),
        more => format!(" and {more} more, which -o yaml lists"),
    };
    names.into_iter().take(TARGETS_SHOWN).collect::<Vec<_>>().join(", ") + &more
}

/// The root's own findings, or else the cause that it is blamed for, and then what follows from it.
fn under_root(findings: &[Finding], title: impl Fn(String, String) -> String) -> String {
    let (own, symptoms): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.chain.root.is_none());
    let mut text: String =
        own.iter().map(|it| title(it.target.to_string(), it.id().to_string()) + &render::causes(&it.causes)).collect();
    // A Service only passes on what its workload has.
    let farthest = symptoms.iter().rev().max_by_key(|it| (it.target.kind != "Service", it.chain.via.len()));
    let Some((farthest, root)) = farthest.and_then(|finding| Some((finding, finding.chain.root.as_ref()?))) else {
        return text;
    };
    if own.is_empty() {
        text = title(root.object.to_string(), "Root".to_owned()) + &render::causes(std::slice::from_ref(&root.cause));
    }
    text += &format!("  {} {}\n", paint(BOLD, "Chain:"), one_line(&render::chain(&farthest.target, &farthest.chain)));
    let of_symptom = farthest.causes.iter().take(2).filter(|cause| cause.message != root.cause.message);
    text.extend(of_symptom.map(|cause| field("shows", &format!("{}: {}", cause.reason, cause.message))));
    let affected: Vec<_> = symptoms.iter().map(|finding| finding.target.to_string()).collect();
    if affected.len() > 1 {
        text +=
            &format!("  {} {}\n", paint(BOLD, &format!("Affects {}:", affected.len())), one_line(&listed(affected)));
    }
    text
}

fn group(findings: &[Finding], names_cluster: bool) -> String {
    let Some(first) = findings.first() else { return String::new() };
    let clusters: BTreeSet<_> = findings.iter().map(|finding| &finding.cluster).collect();
    let place = match clusters.len() {
        1 if names_cluster => format!(" in {}", one_line(&first.cluster)),
        1 => String::new(),
        many => format!(" in {many} clusters"),
    };
    let titled =
        |subject: String, problem: String| format!("{}{place}: {}\n", paint(BOLD, &subject), paint(BAD, &problem));
    let title = |subject: String| titled(subject, first.id().to_string());
    if findings.iter().any(|finding| finding.chain.root.is_some()) {
        return under_root(findings, titled)
            + &findings.iter().find_map(|it| it.grid.as_ref()).map(render::grid).unwrap_or_default();
    }
    if findings.len() == 1 {
        let grid = first.grid.as_ref().map(render::grid).unwrap_or_default();
        return title(first.target.to_string()) + &grid + &render::causes(&first.causes);
    }
    let causes =
        findings.iter().filter(|finding| finding.cluster == first.cluster).filter_map(|finding| finding.causes.first());
    let places: BTreeSet<_> = causes.flat_map(|cause| cause.places.clone()).collect();
    let shared = Vec::from_iter(
        first.causes.first().map(|cause| Cause { places: places.into_iter().collect(), ..cause.clone() }),
    );
    let is_one_target = findings.iter().all(|finding| finding.target.to_string() == first.target.to_string());
    let name = |finding: &Finding| match clusters.len() {
        1 => finding.target.to_string(),
        _ if is_one_target => finding.cluster.clone(),
        _ => format!("{} in {}", finding.target, finding.cluster),
    };
    let stuck = format!("{}. The evidence and advice are for the first.", listed(findings.iter().map(name).collect()));
    let subject = if is_one_target { first.target.to_string() } else { format!("{} targets", findings.len()) };
    let further = first.causes.iter().skip(1).filter(|_| is_one_target).cloned();
    title(subject) + &render::causes(&Vec::from_iter(shared.into_iter().chain(further))) + &field("stuck", &stuck)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{objects::messages::Reason, testing::finding};

    #[test]
    fn five_hundred_targets_with_one_cause_fit_a_screen() {
        let down = |number: u32| {
            finding("Deployment", &format!("web-{number}"), Reason::RegistryUnreachable, "r.example is down")
        };
        let mut found = Report { findings: (0..500).map(down).collect(), ..Report::default() };
        crate::survey::link(&mut found);
        let text = report(&found, "");
        assert!(text.lines().count() < 10 && text.contains("490 more") && text.contains("500 findings"), "{text}");
    }

    #[test]
    fn a_thousand_roots_open_with_one_screen_of_counts() {
        let reasons = [Reason::CrashLoop, Reason::OutOfMemory, Reason::CrashLoop, Reason::CrashLoop];
        let own = |number: usize| finding("Deployment", &format!("web-{number}"), reasons[number % 4], "it fails");
        let mut found = Report { findings: (0..1000).map(own).collect(), ..Report::default() };
        crate::survey::link(&mut found);
        let text = anstream::adapter::strip_str(&report(&found, "")).to_string();
        let opening: Vec<_> = text.lines().take_while(|line| !line.is_empty()).map(one_line).collect();
        let rows = ["750 750 CrashLoop Deployment web-0", "250 250 OutOfMemory Deployment web-1"];
        assert_eq!(opening, ["1000 findings from 1000 roots", "FINDINGS ROOTS CAUSE WIDEST ROOT", rows[0], rows[1]]);
        assert!(text.lines().count() < 150 && text.contains("980 more roots"), "{text}");
    }
}
