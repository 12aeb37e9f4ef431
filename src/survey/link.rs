//! Relates findings to each other: what repeats another, what shares a cause, and what comes first. Pure.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::report::{Finding, Report, Unsettled};
use crate::api::{Blame, Cause, ObjectRef, Problem, RunIn, Target};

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
    let explained: BTreeSet<_> = report
        .findings
        .iter()
        .filter(|it| it.runbook.is_empty() && it.problem != Problem::Unhealthy)
        .flat_map(explained_by)
        .collect();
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
    finding.explains.iter().chain([&finding.target]).map(|target| identity(&finding.cluster, target)).collect()
}

/// What findings that are shown as one have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Shared {
    /// By its cluster.
    Root(String, ObjectRef),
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
        blame if is_alone && blame.is_shared() => Shared::Cause(first.reason.clone(), first.message.clone()),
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

/// The widest group comes first, and in each the root before what follows from it.
fn group_and_order(findings: &mut [Finding]) {
    let roots: BTreeSet<_> = findings
        .iter()
        .filter(|it| it.chain.root.is_some())
        .map(|it| Shared::Root(it.cluster.clone(), it.root()))
        .collect();
    let (mut groups, mut sizes) = (BTreeMap::new(), BTreeMap::<usize, (usize, Precedence)>::new());
    for (position, finding) in findings.iter_mut().enumerate() {
        let root = Some(Shared::Root(finding.cluster.clone(), finding.root())).filter(|root| roots.contains(root));
        finding.group = root.or_else(|| shared(finding)).map_or(position, |key| *groups.entry(key).or_insert(position));
        let (size, precedence) = sizes.entry(finding.group).or_insert((0, Precedence::of(finding)));
        (*size, *precedence) = (*size + 1, Precedence::of(finding).min(*precedence));
    }
    findings.sort_by_key(|finding| {
        let of_group = sizes.get(&finding.group).map(|(size, precedence)| (Reverse(*size), *precedence));
        (of_group, finding.group, finding.chain.root.is_some(), finding.chain.via.len())
    });
}

/// Among groups that are equally wide.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Node,
    OfBuiltInRunbook,
    Other,
}

impl Precedence {
    fn of(finding: &Finding) -> Self {
        match finding.problem {
            _ if finding.root().kind == "Node" => Self::Node,
            Problem::Custom | Problem::Unhealthy => Self::Other,
            _ => Self::OfBuiltInRunbook,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{objects::messages::Reason::*, testing::finding};

    #[test]
    fn the_widest_root_comes_first_and_only_a_shared_cause_is_shared() {
        let refused = |name| {
            let mut refused = finding("Deployment", name, ImagePullUnauthorized, name);
            refused.causes[0].blames = Blame::Registry("r.example".to_owned());
            refused
        };
        let cni = finding("DaemonSet", "cni", CrashLoop, "the container agent");
        let behind_cni = |name| {
            let root = Some(crate::api::Root { object: cni.root(), cause: cni.causes[0].clone() });
            Finding {
                chain: crate::api::Chain { via: Vec::new(), root },
                ..finding("Deployment", name, NetworkNotReady, "m")
            }
        };
        let mut findings = vec![
            behind_cni("c"),
            finding("Deployment", "d", CrashLoop, "the container main"),
            finding("Deployment", "e", CrashLoop, "the container main"),
            behind_cni("f"),
            refused("g"),
            refused("h"),
            finding("Node", "n", NodeUnavailable, "the node"),
        ];
        findings.push(cni);
        let mut report = Report { findings, ..Report::default() };
        link(&mut report);
        let names = |group: &[Finding]| group.iter().map(|it| it.target.name.as_str()).collect::<Vec<_>>().join("+");
        let groups: Vec<_> = report.findings.chunk_by(|a, b| a.group == b.group).map(names).collect();
        assert_eq!(groups, ["cni+c+f", "g+h", "n", "d", "e"]);
    }
}
