//! What a preview finds. This is its JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    api::{Cause, Mode, Plan, Problem, Target, WouldHold},
    cluster::Unread,
};

#[derive(Default, Serialize)]
pub struct Report {
    pub policies: Vec<PolicyReport>,
    pub unread: Vec<Unread>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyReport {
    pub kind: String,
    pub name: String,
    pub mode: Mode,
    /// Whether there is no policy that it replaces.
    pub is_new: bool,
    /// Whether the merge deletes it.
    pub is_removed: bool,
    /// Why it cannot work.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    pub governs: Vec<Target>,
    /// By the other policy's name, on how many targets.
    pub outranks: BTreeMap<String, usize>,
    pub yields_to: BTreeMap<String, usize>,
    pub stuck: Vec<Stuck>,
    pub worst_case: WorstCase,
    pub permits: Vec<String>,
    pub stops: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stuck {
    pub target: Target,
    pub problem: Problem,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub runbook: String,
    pub outlook: Outlook,
    /// As its record would give them.
    pub reason: String,
    pub message: String,
    pub causes: Vec<Cause>,
    pub plan: Option<Plan>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub would_hold: Vec<WouldHold>,
    pub unchecked: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Outlook {
    Starts,
    UnderWay,
    Held,
    Observed,
}

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorstCase {
    pub at_once: Disruption,
    pub in_an_hour: Disruption,
    /// What may disrupt pods that cannot be counted from here.
    pub not_counted: Vec<String>,
    /// Some clusters, targets or stored policies could not be read, so it may be worse.
    pub is_partial: bool,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Disruption {
    pub repairs: u64,
    pub pods: u64,
    pub nodes: u64,
    pub clusters: u64,
}
