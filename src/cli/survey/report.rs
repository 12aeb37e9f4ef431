//! What a survey has found, and what it could not tell.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Selection;
use crate::{
    api::{Cause, Problem, Target},
    cluster::{Unread, dump::Tally},
    engine::{Grid, RemoteTarget, RunbookId},
    runbooks::{Registry, Source},
};

#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub cluster: String,
    pub target: Target,
    pub problem: Problem,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub runbook: String,
    pub causes: Vec<Cause>,
    #[serde(skip)]
    pub grid: Option<Grid>,
    #[serde(skip)]
    pub leads: Vec<RemoteTarget>,
    #[serde(skip)]
    pub covers: Vec<Target>,
}

impl Finding {
    pub fn id(&self) -> RunbookId {
        RunbookId { problem: self.problem, name: self.runbook.clone() }
    }

    fn reports_on(&self, target: &Target) -> bool {
        let blames_node = |it: &Cause| it.reason.starts_with("NodeUn") && it.places.contains(&target.name);
        self.covers.iter().chain([&self.target]).any(|it| it.to_string() == target.to_string() && it.uid == target.uid)
            || (target.kind == "Node" && self.causes.iter().any(blames_node))
    }
}

/// A target that is neither well nor known to be stuck.
pub enum Unsettled {
    /// It would be this finding, had it waited for long enough.
    Waiting(Box<Finding>, Timestamp),
    Changing(Target),
}

#[derive(Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub unread: Vec<Unread>,
    /// What the caller's rights do not reach, and need not.
    pub skipped: Vec<Unread>,
    /// More about a target that was named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub tally: Tally,
    #[serde(skip)]
    pub unsettled: Vec<Unsettled>,
    #[serde(skip)]
    pub clusters: Vec<String>,
    /// Whether some target has been well for moments only.
    #[serde(skip)]
    pub has_new_targets: bool,
}

impl Unsettled {
    pub fn target(&self) -> &Target {
        match self {
            Self::Waiting(finding, _) => &finding.target,
            Self::Changing(target) => target,
        }
    }
}

impl Report {
    pub fn merge(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.unread.extend(other.unread);
        self.skipped.extend(other.skipped);
        self.notes.extend(other.notes);
        self.tally.add(other.tally);
        self.unsettled.extend(other.unsettled);
        self.clusters.extend(other.clusters);
        self.has_new_targets |= other.has_new_targets;
    }

    /// A target that was asked for and is not there must not pass for healthy.
    pub fn note_if_absent(&mut self, selection: &Selection) {
        let (what, why) = match (&selection.only, &selection.selector) {
            _ if self.tally.seen() > 0 || !self.unread.is_empty() => return,
            (_, Some(selector)) => (format!("-l {}", selector.to_query()), "nothing has these labels"),
            (Some(only), None) if only.name.is_some() => (only.text.clone(), "not found; check its name and namespace"),
            _ => return,
        };
        self.unread.push(Unread { what, why: why.to_owned() });
    }

    /// Drops what the library has found and a built-in runbook reports already.
    pub(super) fn drop_repeats(&mut self, runbooks: &Registry) {
        let is_repeat = |finding: &Finding| {
            runbooks.source_of(&finding.id()) == Some(Source::Library)
                && self.findings.iter().any(|other| other.runbook.is_empty() && other.reports_on(&finding.target))
        };
        let mut repeats = self.findings.iter().map(is_repeat).collect::<Vec<_>>().into_iter();
        let waits = |it: &Unsettled| matches!(it, Unsettled::Waiting(finding, _) if is_repeat(finding));
        let mut waiting = self.unsettled.iter().map(waits).collect::<Vec<_>>().into_iter();
        self.findings.retain(|_| repeats.next() != Some(true));
        self.unsettled.retain(|_| waiting.next() != Some(true));
    }

    /// A target's second problem is left out where its first has said it all.
    pub(super) fn add(&mut self, finding: Finding) {
        let says_it = |cause: &Cause, other: &Finding| other.causes.iter().any(|it| it.message == cause.message);
        let is_repeated_by =
            |it: &Finding, other: &Finding| it.target == other.target && it.causes.iter().all(|it| says_it(it, other));
        self.findings.pop_if(|last| is_repeated_by(last, &finding));
        if !self.findings.last().is_some_and(|last| is_repeated_by(&finding, last)) {
            self.findings.push(finding);
        }
    }
}
