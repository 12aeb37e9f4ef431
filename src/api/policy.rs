//! `RemediationPolicy`: what to look for, where, and how far a repair may go.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::{Display, VariantArray};

use super::{Action, PolicyStatus, Problem, Span};

/// What unsnag looks for, where, and how far it may go to repair it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "unsnag.dev",
    version = "v1alpha1",
    kind = "RemediationPolicy",
    plural = "remediationpolicies",
    shortname = "rempol",
    category = "unsnag",
    status = "PolicyStatus",
    derive = "PartialEq",
    doc = "A RemediationPolicy tells unsnag what to look for, where, and how far it may go to repair it.",
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Halted", type_ = "string", json_path = ".status.conditions[?(@.type==\"Halted\")].status"),
    printcolumn(name = "Paused", type_ = "string", json_path = ".status.conditions[?(@.type==\"Paused\")].status"),
    printcolumn(name = "Targets", type_ = "integer", json_path = ".status.targets"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(validation = Rule::new(NARROWED).message("Approve and Enforce need a match that is not empty; to select everything, write match.names: [\"*\"]"))]
#[x_kube(validation = Rule::new("has(self.rules) || has(self.runbooks)").message("a policy needs rules or runbooks"))]
#[serde(rename_all = "camelCase")]
pub struct PolicySpec {
    /// Observe only diagnoses. Approve repairs once a person approves the plan. Enforce repairs by itself.
    #[serde(default)]
    pub mode: Mode,
    /// Starts no repair, and stops those that run. The policy still governs its targets.
    #[serde(default)]
    pub suspend: bool,
    /// Of the policies that match a target's problem, the highest governs.
    #[serde(default)]
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub priority: i32,
    /// Which targets the policy covers. Every part given must hold.
    #[serde(default, rename = "match", skip_serializing_if = "Option::is_none")]
    pub scope: Option<Match>,
    /// The problems to look for, each at most once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["problem"]))]
    pub rules: Vec<ProblemRule>,
    /// The Runbooks to apply, each at most once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub runbooks: Vec<RunbookRule>,
    /// Settings for RollingUpdate and ReplacePods.
    #[serde(default)]
    pub rollout: Rollout,
    /// Settings for ExtendInitTimeout.
    #[serde(default)]
    pub control_plane: ControlPlane,
    /// Limits on repairs under this policy.
    #[serde(default)]
    pub limits: Limits,
    /// When repairs may act. With none, always.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub windows: Vec<Window>,
}

impl PolicySpec {
    /// The settings that decide what an action does. An approval covers them.
    pub fn settings_for(&self, action: Action) -> String {
        let Rollout { max_unavailable, soak, restore_strategy, .. } = &self.rollout;
        match action {
            Action::RollingUpdate => {
                json!([max_unavailable, soak, restore_strategy]).to_string() + &self.rollout.later_settings()
            }
            Action::ReplacePods => json!([max_unavailable, soak]).to_string() + &self.rollout.later_settings(),
            Action::ExtendInitTimeout => self.control_plane.init_timeout.to_string(),
            Action::ExpireToken
            | Action::RegenerateKubeconfig
            | Action::RetryAddon
            | Action::RetryWork
            | Action::ResyncBinding
            | Action::WidenRollout
            | Action::Patch => String::new(),
        }
    }
}

const NARROWED: &str = "!has(self.mode) || self.mode == 'Observe' || (has(self.match) && (has(self.match.names) \
    || has(self.match.namespaces) || has(self.match.selector) || has(self.match.namespaceSelector)))";

// Ordered from the strictest.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Observe,
    Approve,
    Enforce,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Match {
    /// Globs for the target's namespace. They never match a cluster-scoped target.
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 253)))]
    pub namespaces: Option<Vec<String>>,
    /// Globs for the target's name.
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 253)))]
    pub names: Option<Vec<String>>,
    /// Labels of the target.
    pub selector: Option<Selector>,
    /// Labels of the target's namespace. They never match a cluster-scoped target.
    pub namespace_selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
    "message": "an empty selector would select everything: give matchLabels or matchExpressions",
}]))]
pub struct Selector {
    /// Labels that must have these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "message": "values must be given for In and NotIn, and only for those",
}]))]
pub struct Requirement {
    /// The label.
    #[schemars(length(min = 1))]
    pub key: String,
    /// How the label relates to the values.
    pub operator: Operator,
    /// The values, for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// One problem to look for, and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = only_own_actions)]
pub struct ProblemRule {
    /// The problem.
    pub problem: Problem,
    /// How long the target must go without progress before a record opens. The default is 10m, and 0s is allowed.
    #[serde(default, rename = "for", skip_serializing_if = "Option::is_none")]
    pub patience: Option<Span>,
    /// Repairs in order of preference. With none, the problem is only diagnosed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "set"))]
    pub actions: Vec<Action>,
}

/// One Runbook to apply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunbookRule {
    /// The Runbook's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// How long the target must go without progress before a record opens. The default is 10m, and 0s is allowed.
    #[serde(default, rename = "for", skip_serializing_if = "Option::is_none")]
    pub patience: Option<Span>,
    /// Whether its repair may run. Otherwise the jam is only diagnosed.
    #[serde(default)]
    pub repair: bool,
    /// Whether a disruptive patch may run without an approval under Enforce.
    #[serde(default, rename = "allowDisruptive", skip_serializing_if = "std::ops::Not::not")]
    pub allow_disruptive: bool,
}

fn only_own_actions(schema: &mut Schema) {
    let rules = Problem::VARIANTS.iter().filter(|problem| **problem != Problem::Unhealthy).map(|problem| {
        if *problem == Problem::Custom {
            return json!({"rule": "self.problem != 'Custom'", "message": "name a Runbook under spec.runbooks instead"});
        }
        let names: Vec<_> = problem.actions().iter().map(Action::to_string).collect();
        let (test, message) = match names.as_slice() {
            [] => ("size(self.actions) == 0".to_owned(), format!("actions: {problem} has none")),
            _ => (
                format!("self.actions.all(a, a in ['{}'])", names.join("', '")),
                format!("actions: {problem} allows only {}", names.join(", ")),
            ),
        };
        json!({"rule": format!("self.problem != '{problem}' || !has(self.actions) || {test}"), "message": message})
    });
    schema.insert("x-kubernetes-validations".into(), rules.collect());
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Rollout {
    /// How many pods are replaced at a time: a number, or a percentage that is rounded up.
    #[schemars(schema_with = "number_or_percentage")]
    pub max_unavailable: IntOrString,
    /// How long a new pod must stay Ready to count.
    pub soak: Span,
    /// Whether RollingUpdate puts OnDelete back after success. Unset, it does if a tool manages the DaemonSet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_strategy: Option<bool>,
    /// The namespace/name of each DaemonSet or StatefulSet to roll although its OnDelete is on purpose.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(pattern(r"^[a-z0-9-]+/[a-z0-9.-]+$")))]
    pub allow_deliberate: Vec<String>,
    /// What becomes of a node whose new pod fails. Stop leaves it so. Restore gives it a pod of the old revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// Labels of the nodes whose pods are left alone. No success is claimed for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_nodes: Option<Selector>,
    /// Checks to go without. Each is listed under the record's status.unchecked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "set"))]
    pub waive: Vec<Waiver>,
    /// PromQL queries that must pass before a working pod goes, and after each soak.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub metrics: Vec<Metric>,
    /// Only `unsnag fix` sets these.
    #[serde(skip)]
    pub by_flags: RolloutFlags,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metric {
    /// What records call it.
    #[schemars(length(max = 63), pattern(r"^[A-Za-z0-9][A-Za-z0-9._-]*$"))]
    pub name: String,
    /// It passes if it returns samples and none is 0. $(node), $(cluster), $(namespace) and $(name) are filled in.
    #[schemars(length(min = 1, max = 4096))]
    pub query: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RolloutFlags {
    pub skipped_nodes: Vec<String>,
    pub allows_any_deliberate: bool,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Serialize, Deserialize, JsonSchema, VariantArray)]
pub enum OnFailure {
    Stop,
    Restore,
}

#[derive(
    Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, VariantArray,
)]
pub enum Waiver {
    Probe,
    Room,
    UnprovenChange,
    NodeHealth,
    Metrics,
}

impl Rollout {
    /// How many of a DaemonSet's pods are replaced at a time.
    pub fn pace(&self, pods: usize) -> usize {
        let pace = match &self.max_unavailable {
            IntOrString::Int(number) => usize::try_from(*number).unwrap_or(1),
            IntOrString::String(share) => (share.trim_end_matches('%').parse().unwrap_or(0) * pods).div_ceil(100),
        };
        pace.max(1)
    }

    pub fn restores(&self) -> bool {
        self.on_failure == Some(OnFailure::Restore)
    }

    pub fn waives(&self, check: Waiver) -> bool {
        self.waive.contains(&check)
    }

    pub fn metrics_in_force(&self) -> &[Metric] {
        if self.waives(Waiver::Metrics) { &[] } else { &self.metrics }
    }

    /// Empty while they have their defaults, so that an approval from before they existed still holds.
    fn later_settings(&self) -> String {
        let waived: BTreeSet<_> = self.waive.iter().collect();
        let skipped_names = &self.by_flags.skipped_nodes;
        let metrics = if self.metrics.is_empty() { String::new() } else { json!(self.metrics).to_string() };
        if !self.restores() && self.skip_nodes.is_none() && waived.is_empty() && skipped_names.is_empty() {
            return metrics;
        }
        json!([self.restores(), self.skip_nodes, waived, skipped_names]).to_string() + &metrics
    }
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            max_unavailable: IntOrString::Int(1),
            soak: Span::seconds(30),
            restore_strategy: None,
            allow_deliberate: Vec::new(),
            on_failure: None,
            skip_nodes: None,
            waive: Vec::new(),
            metrics: Vec::new(),
            by_flags: RolloutFlags::default(),
        }
    }
}

fn number_or_percentage(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "maximum": 100_000, "pattern": "^([1-9][0-9]?|100)%$"})
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ControlPlane {
    /// How long kubeadm is to wait for the control plane. A longer value is never lowered.
    pub init_timeout: Span,
}

impl Default for ControlPlane {
    fn default() -> Self {
        Self { init_timeout: Span::minutes(25) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    /// How many repairs run at once.
    #[schemars(range(min = 1, max = 100_000))]
    pub max_concurrent: u32,
    /// How many repairs start in any hour.
    #[schemars(range(min = 1, max = 100_000))]
    pub max_per_hour: u32,
    /// How many repairs start for one target and problem in any 24 hours.
    #[schemars(range(min = 1, max = 20))]
    pub max_attempts: u32,
    /// Nothing starts while this many open records are Failed.
    #[schemars(range(min = 1, max = 100_000))]
    pub max_failed: u32,
    /// How long a repair may go without progress, on top of the time that a step is known to need.
    #[schemars(extend("x-kubernetes-validations" = [Span::rule(), {"rule": "self.matches('[1-9]')", "message": "timeout must be longer than 0s"}]))]
    pub timeout: Span,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_concurrent: 1, max_per_hour: 10, max_attempts: 3, max_failed: 2, timeout: Span::minutes(10) }
    }
}

/// A weekly stretch of wall-clock time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The days on which the window opens. Unset, every day.
    #[schemars(length(min = 1, max = 7))]
    pub days: Option<Vec<Day>>,
    /// When it opens, as HH:MM.
    #[schemars(pattern(r"^([01][0-9]|2[0-3]):[0-5][0-9]$"))]
    pub start: String,
    /// When it closes, as HH:MM. A time that is not after start is on the next day.
    #[schemars(pattern(r"^([01][0-9]|2[0-3]):[0-5][0-9]$"))]
    pub end: String,
    /// An IANA time zone, such as Europe/Berlin. Unset, UTC.
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}
