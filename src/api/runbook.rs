//! `Runbook`: a jam that users teach unsnag.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PolicyStatus;

/// How to recognise one jam, and how to repair it. Expressions are CEL over `object`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(
    group = "unsnag.dev",
    version = "v1alpha1",
    kind = "Runbook",
    root = "RunbookObject",
    category = "unsnag",
    status = "PolicyStatus",
    doc = "A Runbook teaches unsnag one jam: how to recognise it, and how to repair it.",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.target.kind"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct RunbookSpec {
    /// The kind of object that gets stuck.
    pub target: TargetKind,
    /// Other objects that the expressions read, each as a list under `related`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4))]
    pub related: Vec<RelatedObjects>,
    /// The target is stuck while any of these holds. The first is the root cause.
    #[schemars(length(min = 1, max = 16))]
    pub causes: Vec<DeclaredCause>,
    /// Whether the target is healthy. One that is neither stuck nor healthy, as in a retry, keeps its clock and its record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub healthy: Option<String>,
    /// A value whose change, unless unsnag made it, restarts the clock and lifts a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub progress: Option<String>,
    /// Without it, the jam is only diagnosed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repair: Option<DeclaredRepair>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetKind {
    /// As in the objects, such as helm.toolkit.fluxcd.io/v2.
    #[schemars(length(max = 253), pattern(r"^([a-z0-9][-a-z0-9.]*/)?[a-z0-9]+$"))]
    pub api_version: String,
    /// As in the objects, such as HelmRelease.
    #[schemars(length(max = 63), pattern(r"^[A-Z][A-Za-z0-9]*$"))]
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RelatedObjects {
    /// Their name in expressions, such as claim for `related.claim`.
    #[serde(rename = "as")]
    #[schemars(length(max = 63), pattern(r"^[a-zA-Z][a-zA-Z0-9_]*$"))]
    pub alias: String,
    #[serde(flatten)]
    pub kind: TargetKind,
    /// An expression over `object` for their namespace. The default is the target's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub namespace: Option<String>,
    /// An expression over `object` for the name of the one object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub name: Option<String>,
    /// An expression over `object` for their labels, or for a label selector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub labels: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeclaredCause {
    /// The cause's name, such as RetriesExceeded.
    #[schemars(length(max = 63), pattern(r"^[A-Z][A-Za-z0-9]*$"))]
    pub reason: String,
    /// Whether the cause holds.
    #[schemars(length(min = 1, max = 2048))]
    pub when: String,
    /// What is wrong, in one sentence of plain text.
    #[schemars(length(min = 1, max = 512))]
    pub message: String,
    /// Expressions that give a string, or a list of strings, to show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4), inner(length(min = 1, max = 2048)))]
    pub evidence: Vec<String>,
    /// What to do, in plain text. `$(name)` and `$(namespace)` are filled in, quoted for a shell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4), inner(length(min = 1, max = 1024)))]
    pub advice: Vec<String>,
    /// When it began. With it, the cause only waits, and `diagnose` reports it after `--for`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub since: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeclaredRepair {
    /// What the patch does, for the plan.
    #[schemars(length(min = 1, max = 512))]
    pub description: String,
    /// Each holds the plan as Unsafe.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub unless: Vec<Unless>,
    /// The fields of the one patch.
    #[schemars(length(min = 1, max = 16))]
    pub set: Vec<SetField>,
    /// Whether the old values are put back when the repair does not succeed.
    #[serde(default)]
    pub undo: UndoPolicy,
    /// Whether the target has recovered. It must hold for the policy's `rollout.soak`.
    #[schemars(length(min = 1, max = 2048))]
    pub verify: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unless {
    /// Whether the plan is held.
    #[schemars(length(min = 1, max = 2048))]
    pub when: String,
    /// Why, in plain text.
    #[schemars(length(min = 1, max = 512))]
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SetField {
    /// A JSON pointer to one scalar, such as /spec/paused.
    #[schemars(length(min = 2, max = 512))]
    pub path: String,
    /// An expression over `object` and `now`. "null" removes the field.
    #[schemars(length(min = 1, max = 2048))]
    pub value: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum UndoPolicy {
    #[default]
    OnFailure,
    Never,
}
