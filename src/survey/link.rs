//! Relates findings to each other: what repeats another, what shares a cause, and what comes first. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::report::{Finding, Report, Unsettled};
use crate::api::{Blame, Cause, RunIn, Target};

/// Roots come first. A CNI or a driver is a DaemonSet, and a webhook is some workload's pods.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Node,
    DaemonSet,
    Other,
    DaemonSetThatWaitsForAnother,
    WaitsForTheCni,
    WaitsForADriver,
    WaitsForAWebhook,
}

impl Rank {
    /// A stored cause has only its name to say what it blames, so findings and records both go by that.
    pub fn of(target: &Target, causes: &[Cause]) -> Self {
        let reason = causes.first().and_then(|cause| cause.reason.parse::<crate::objects::messages::Reason>().ok());
        let waits = match reason.map(|reason| crate::api::CauseName::blames(&reason)) {
            Some(Blame::Nodes) => return Self::Node,
            Some(Blame::Network) => Some(Self::WaitsForTheCni),
            Some(Blame::Driver) => Some(Self::WaitsForADriver),
            Some(Blame::Webhook) => Some(Self::WaitsForAWebhook),
            _ => None,
        };
        match (waits, target.kind == "DaemonSet") {
            (None, true) => Self::DaemonSet,
            (None, false) => Self::Other,
            (Some(_), true) => Self::DaemonSetThatWaitsForAnother,
            (Some(rank), false) => rank,
        }
    }
}

/// Every output shows the findings as this leaves them.
pub fn link(report: &mut Report) {
    take_in_member_causes(report);
    drop_repeats(report);
    group_and_order(&mut report.findings);
}

/// A target that merely waited is stuck if what it waits for is.
fn take_in_member_causes(report: &mut Report) {
    for unsettled in std::mem::take(&mut report.unsettled) {
        match unsettled {
            Unsettled::Waiting(finding, _) if !finding.member_causes.is_empty() => report.findings.push(*finding),
            other => report.unsettled.push(other),
        }
    }
    for finding in report.findings.iter_mut().filter(|finding| !finding.member_causes.is_empty()) {
        let points_to_member = |cause: &Cause| cause.advice.iter().any(|advice| advice.cluster == RunIn::Member);
        let at = finding.causes.iter().position(points_to_member).unwrap_or(0);
        finding.causes.iter_mut().for_each(|cause| cause.advice.retain(|advice| advice.cluster != RunIn::Member));
        finding.causes.splice(at..at, Cause::grouped(std::mem::take(&mut finding.member_causes)));
    }
}

/// An object, by its cluster, kind, namespace and name.
fn identity(cluster: &str, target: &Target) -> (String, String) {
    (cluster.to_owned(), target.to_string())
}

fn drop_repeats(report: &mut Report) {
    // A target's second problem is left out where the other has said it all.
    let repeats = |it: &Finding, other: &Finding| {
        let is_said = |cause: &Cause| other.causes.iter().any(|said| said.message == cause.message);
        (&it.cluster, &it.target) == (&other.cluster, &other.target) && it.causes.iter().all(is_said)
    };
    for finding in std::mem::take(&mut report.findings) {
        report.findings.pop_if(|last| repeats(last, &finding));
        if !report.findings.last().is_some_and(|last| repeats(&finding, last)) {
            report.findings.push(finding);
        }
    }
    let explained: BTreeSet<_> =
        report.findings.iter().filter(|it| it.runbook.is_empty()).flat_map(explained_by).collect();
    let is_news = |it: &Finding| !it.is_from_library || !explained.contains(&identity(&it.cluster, &it.target));
    report.findings.retain(is_news);
    let stuck: BTreeSet<_> = report.findings.iter().map(|it| (it.target.to_string(), it.target.uid.clone())).collect();
    report.unsettled.retain(|unsettled| match unsettled {
        Unsettled::Waiting(finding, _) if !is_news(finding) => false,
        _ => !stuck.contains(&(unsettled.target().to_string(), unsettled.target().uid.clone())),
    });
}

/// The objects on which the library has nothing to add to a built-in runbook's finding.
fn explained_by(finding: &Finding) -> Vec<(String, String)> {
    let nodes = finding.causes.iter().filter(|cause| cause.blames == Blame::Nodes).flat_map(|cause| &cause.places);
    let nodes = nodes.map(|name| Target { kind: "Node".to_owned(), name: name.clone(), ..Target::default() });
    let targets = finding.explains.iter().chain([&finding.target]).cloned().chain(nodes);
    targets.map(|target| identity(&finding.cluster, &target)).collect()
}

/// What findings that are shown as one have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Shared {
    /// A cause outside them, by its reason and its message.
    Cause(String, String),
    /// A registry that refuses them, whatever their images.
    Registry(String),
    /// One target, stuck in several clusters for the same reasons.
    Jam(String, Vec<(String, String)>),
}

fn shared(finding: &Finding) -> Option<Shared> {
    let first = finding.causes.first().filter(|_| finding.grid.is_none())?;
    // A second cause must not be hidden, unless it is only a pod that has not got that far yet.
    let is_alone = finding.causes.iter().all(|other| other.reason == first.reason || other.is_unknown());
    Some(match &first.blames {
        Blame::Registry(host) if is_alone => Shared::Registry(host.clone()),
        blame if is_alone && *blame != Blame::Target => Shared::Cause(first.reason.clone(), first.message.clone()),
        _ => Shared::Jam(
            format!("{} {}", finding.target, finding.id()),
            finding.causes.iter().map(without_counts).collect(),
        ),
    })
}

/// Clusters differ in their number of nodes.
fn without_counts(cause: &Cause) -> (String, String) {
    let words = cause.message.split(' ').filter(|word| word.parse::<u32>().is_err());
    (cause.reason.clone(), words.map(|word| word.trim_end_matches('s')).collect())
}

fn group_and_order(findings: &mut [Finding]) {
    findings.sort_by_key(|finding| !finding.runbook.is_empty());
    let (mut groups, mut ranks) = (BTreeMap::new(), BTreeMap::<usize, Rank>::new());
    for (position, finding) in findings.iter_mut().enumerate() {
        finding.group = shared(finding).map_or(position, |key| *groups.entry(key).or_insert(position));
        let rank = Rank::of(&finding.target, &finding.causes);
        ranks.entry(finding.group).and_modify(|best| *best = rank.min(*best)).or_insert(rank);
    }
    findings.sort_by_key(|finding| (ranks.get(&finding.group).copied(), finding.group));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{objects::messages::Reason::*, testing::finding};

    #[test]
    fn a_root_comes_before_what_follows_from_it_and_only_a_shared_cause_is_shared() {
        let refused = |name| {
            let mut refused = finding("Deployment", name, ImagePullUnauthorized, name);
            refused.causes[0].blames = Blame::Registry("r.example".to_owned());
            refused
        };
        let findings = vec![
            finding("Deployment", "a", WebhookUnavailable, "the webhook"),
            finding("Deployment", "b", CsiDriverMissing, "the driver"),
            finding("Deployment", "c", NetworkNotReady, "the network"),
            finding("Deployment", "d", CrashLoop, "the container main"),
            finding("Deployment", "e", CrashLoop, "the container main"),
            finding("Deployment", "f", NetworkNotReady, "the network"),
            refused("g"),
            refused("h"),
            finding("DaemonSet", "cni", CrashLoop, "the container agent"),
            finding("StatefulSet", "db", NodeUnavailable, "the node"),
        ];
        let mut report = Report { findings, ..Report::default() };
        link(&mut report);
        let names = |group: &[Finding]| group.iter().map(|it| it.target.name.as_str()).collect::<Vec<_>>().join("+");
        assert_eq!(
            report.findings.chunk_by(|a, b| a.group == b.group).map(names).collect::<Vec<_>>(),
            ["db", "cni", "d", "e", "g+h", "c+f", "b", "a"]
        );
    }
}
