//! What a survey has found, and what it could not tell.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Selection;
use crate::{
    api::{Cause, Chain, ObjectRef, Problem, Target},
    cluster::{Unread, dump::Tally},
    engine::{Grid, RemoteTarget, RunbookId},
};

#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub cluster: String,
    pub target: Target,
    pub problem: Problem,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub runbook: String,
    pub causes: Vec<Cause>,
    #[serde(flatten)]
    pub chain: Chain,
    #[serde(skip)]
    pub grid: Option<Grid>,
    #[serde(skip)]
    pub waits_for: Vec<RemoteTarget>,
    /// Why those are stuck, until the linker has put that among the causes.
    #[serde(skip)]
    pub member_causes: Vec<Cause>,
    /// Other objects whose trouble its causes explain.
    #[serde(skip)]
    pub explains: Vec<Target>,
    #[serde(skip)]
    pub is_from_library: bool,
    /// Findings with the same number are shown as one.
    #[serde(skip)]
    pub group: usize,
}

impl Finding {
    pub fn new(cluster: &str, target: Target, problem: Problem, causes: Vec<Cause>) -> Self {
        let (runbook, chain, grid, waits_for, member_causes, explains, is_from_library, group) = Default::default();
        let cluster = cluster.to_owned();
        Self {
            cluster,
            target,
            problem,
            runbook,
            causes,
            chain,
            grid,
            waits_for,
            member_causes,
            explains,
            is_from_library,
            group,
        }
    }

    /// The target itself, unless it has another.
    pub fn root(&self) -> ObjectRef {
        self.chain.root.as_ref().map_or_else(|| (&self.target).into(), |root| root.object.clone())
    }

    /// With that of its root.
    pub fn all_causes_mut(&mut self) -> impl Iterator<Item = &mut Cause> {
        self.causes.iter_mut().chain(self.chain.root.as_mut().map(|root| &mut root.cause))
    }

    pub fn id(&self) -> RunbookId {
        RunbookId { problem: self.problem, name: self.runbook.clone() }
    }
}

/// A target that is neither healthy nor known to be stuck.
pub enum Unsettled {
    /// It would be this finding, had it waited for long enough.
    Waiting(Box<Finding>, Timestamp),
    Changing(Target),
    /// Its Runbook finds no cause, and does not call it healthy either, as during a retry.
    Unhealthy(Target),
}

#[derive(Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub unread: Vec<Unread>,
    /// What could not be read, and need not be.
    pub skipped: Vec<Unread>,
    /// Those of them that were not refused for lack of rights.
    #[serde(skip)]
    pub unanswered: BTreeSet<String>,
    /// More about a target that was named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub tally: Tally,
    #[serde(skip)]
    pub unsettled: Vec<Unsettled>,
    #[serde(skip)]
    pub clusters: Vec<String>,
    /// Whether some target has been healthy for moments only.
    #[serde(skip)]
    pub has_new_targets: bool,
    #[serde(skip)]
    pub has_kind_asked_for: bool,
}

impl Unsettled {
    pub fn into_finding(self) -> Option<Finding> {
        match self {
            Self::Waiting(finding, _) => Some(*finding),
            Self::Changing(_) | Self::Unhealthy(_) => None,
        }
    }

    pub fn target(&self) -> &Target {
        match self {
            Self::Waiting(finding, _) => &finding.target,
            Self::Changing(target) | Self::Unhealthy(target) => target,
        }
    }
}

impl Report {
    pub fn skip(&mut self, unread: Unread, is_forbidden: bool) {
        self.unanswered.extend((!is_forbidden).then(|| unread.what.clone()));
        self.skipped.push(unread);
    }

    /// With those that would be findings, had they waited for long enough.
    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(self.waiting().map(|(finding, _)| finding))
    }

    pub fn waiting(&self) -> impl Iterator<Item = (&Finding, Timestamp)> {
        self.unsettled.iter().filter_map(|unsettled| match unsettled {
            Unsettled::Waiting(finding, since) => Some((&**finding, *since)),
            Unsettled::Changing(_) | Unsettled::Unhealthy(_) => None,
        })
    }

    /// With those that would be findings, had they waited for long enough.
    pub fn all_findings_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        let waiting = self.unsettled.iter_mut().filter_map(|unsettled| match unsettled {
            Unsettled::Waiting(finding, _) => Some(&mut **finding),
            Unsettled::Changing(_) | Unsettled::Unhealthy(_) => None,
        });
        self.findings.iter_mut().chain(waiting)
    }

    pub fn merge(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.unread.extend(other.unread);
        self.skipped.extend(other.skipped);
        self.unanswered.extend(other.unanswered);
        self.notes.extend(other.notes);
        self.tally.add(other.tally);
        self.unsettled.extend(other.unsettled);
        self.clusters.extend(other.clusters);
        self.has_new_targets |= other.has_new_targets;
        self.has_kind_asked_for |= other.has_kind_asked_for;
    }

    /// A target that was asked for and is not there must not pass for healthy.
    pub fn note_if_absent(&mut self, selection: &Selection) {
        let (what, why) = match (&selection.only, &selection.selector) {
            _ if self.tally.seen() > 0 || !self.unread.is_empty() => return,
            (_, Some(selector)) => (format!("-l {}", selector.to_query()), "nothing has these labels"),
            (Some(only), None) if !self.tally.not_checked.is_empty() => {
                (only.text.clone(), "it says nothing of its health")
            }
            (Some(only), None) if !self.has_kind_asked_for => (only.text.clone(), "there is no such kind here"),
            (Some(only), None) if only.name.is_some() => (only.text.clone(), "not found; check its name and namespace"),
            _ => return,
        };
        self.unread.push(Unread { what, why: why.to_owned() });
    }
}
