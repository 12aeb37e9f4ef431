//! A survey's report as text: a shared cause once, and what was looked at.

use std::collections::BTreeSet;

use super::{
    render,
    render::{BAD, BOLD, GOOD, WARN, field, paint},
};
use crate::{
    api::Cause,
    survey::{Finding, Report},
    text::{count, one_line, some_of},
};

const GAPS_SHOWN: usize = 20;
const TARGETS_SHOWN: usize = 10;

pub fn report(report: &Report, hint: &str) -> String {
    let mut text: String = report
        .findings
        .chunk_by(|a, b| a.group == b.group)
        .map(|it| group(it, report.clusters.len() > 1) + "\n")
        .collect();
    text.extend(report.notes.iter().map(|note| format!("{}\n", one_line(note))));
    for gap in report.unread.iter().take(GAPS_SHOWN) {
        text += &format!("{} {}: {}\n", paint(WARN, "Could not read"), one_line(&gap.what), one_line(&gap.why));
    }
    if let Some(more) = report.unread.len().checked_sub(GAPS_SHOWN).filter(|more| *more > 0) {
        text += &format!("... and {more} more, which -o yaml lists\n");
    }
    let verdict = match (report.findings.len(), report.unread.is_empty()) {
        (0, true) => paint(GOOD, "Nothing is stuck."),
        (0, false) => paint(WARN, "No finding, but this is not the whole picture."),
        (findings, _) => paint(BOLD, &format!("{}.", count(findings, "finding"))),
    };
    format!("{text}{verdict} {}{hint}\n", one_line(&looked_at(report)))
}

fn looked_at(report: &Report) -> String {
    let kinds = report.tally.checked.iter().map(|(kind, number)| match kind.split_once('.') {
        Some((kind, group)) => format!("{} ({group})", count(*number, kind)),
        None => count(*number, kind),
    });
    let kinds = kinds.collect::<Vec<_>>().join(", ");
    let clusters =
        if report.clusters.len() > 1 { format!(" in {} clusters", report.clusters.len()) } else { String::new() };
    let changing: BTreeSet<_> = report.unsettled.iter().map(|it| it.target().to_string()).collect();
    let parts = [
        Some(format!("Checked {}{clusters}", if kinds.is_empty() { "nothing" } else { &kinds })),
        (!changing.is_empty()).then(|| format!("{} not settled yet", changing.len())),
        (report.tally.ignored > 0).then(|| format!("{} ignored", report.tally.ignored)),
        (!report.tally.not_served.is_empty())
            .then(|| format!("{} not installed", count(report.tally.not_served.len(), "kind"))),
        (!report.skipped.is_empty())
            .then(|| format!("skipped for lack of rights: {}", some_of(report.skipped.iter().map(|it| &it.what)))),
    ];
    format!("{}.", parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
}

fn group(findings: &[Finding], names_cluster: bool) -> String {
    let Some(first) = findings.first() else { return String::new() };
    let clusters: BTreeSet<_> = findings.iter().map(|finding| &finding.cluster).collect();
    let place = match clusters.len() {
        1 if names_cluster => format!(" in {}", one_line(&first.cluster)),
        1 => String::new(),
        many => format!(" in {many} clusters"),
    };
    let title =
        |subject: String| format!("{}{place}: {}\n", paint(BOLD, &subject), paint(BAD, &first.id().to_string()));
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
    let targets: Vec<_> = findings.iter().take(TARGETS_SHOWN).map(name).collect();
    let more = match findings.len() - targets.len() {
        0 => String::new(),
        more => format!(" and {more} more, which -o yaml lists"),
    };
    let stuck = format!("{}{more}. The evidence and advice are for the first.", targets.join(", "));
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
}
