//! `Remediation`: the record of one problem on one target.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use strum::{Display, VariantArray};

use super::{Action, Cause, Problem, Target};

/// What is stuck, and what people have said about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(
    group = "unsnag.dev",
    version = "v1alpha1",
    kind = "Remediation",
    shortname = "rem",
    category = "unsnag",
    status = "RecordStatus",
    doc = "A Remediation is unsnag's record of one problem on one target: its causes, the plan, and what was done.",
    printcolumn(name = "Problem", type_ = "string", json_path = ".spec.problem"),
    printcolumn(name = "Namespace", type_ = "string", json_path = ".spec.target.namespace"),
    printcolumn(name = "Target", type_ = "string", json_path = ".spec.target.name"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Cause", type_ = "string", json_path = ".status.causes[0].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.target.cluster"),
    printcolumn(name = "Root", type_ = "string", json_path = ".status.root.name", priority = 1),
    printcolumn(name = "Ring", type_ = "string", json_path = ".status.ring", priority = 1),
    printcolumn(name = "Runbook", type_ = "string", json_path = ".spec.runbook", priority = 1),
    printcolumn(name = "Policy", type_ = "string", json_path = ".status.policy", priority = 1),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1)
)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.target == oldSelf.target && self.problem == oldSelf.problem && has(self.runbook) == has(oldSelf.runbook) && (!has(self.runbook) || self.runbook == oldSelf.runbook)",
    "message": "target and problem cannot change",
}]))]
pub struct RecordSpec {
    /// The object that is stuck.
    pub target: Target,
    /// The problem that it has.
    pub problem: Problem,
    /// For the problem Custom, the Runbook that found it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253))]
    pub runbook: String,
    /// Written by a person, to let one plan run under an Approve policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// Written by a person: the number of the failed attempt to go past.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub retry: Option<u32>,
    /// Written by a person: the number of the attempt to stop and undo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub abort: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// The digest of the approved plan, from status.plan.digest.
    #[schemars(pattern(r"^[0-9a-f]{12}$"))]
    pub plan: String,
    /// The approver's user name, as the API server knows it.
    #[schemars(length(min = 1, max = 512))]
    pub by: String,
}

/// What unsnag found and did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecordStatus {
    /// The policy that governs the record.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub policy: String,
    /// Policies that match too, and were outranked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outranked: Vec<String>,
    /// Under a MultiClusterPolicy, the ring that the target's cluster is in.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ring: String,
    /// In a managed cluster, the change that rings judge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<super::RecordedChange>,
    /// A hash of the managed cluster's address, by which the command line finds your context for it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub server: String,
    /// The images that a workload's template asks for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    /// Where the record stands.
    #[serde(default)]
    pub phase: Phase,
    /// Why it stands there, in one word. Later releases may add reasons.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// What happens next, in one sentence.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Why the target is stuck, the root cause first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    #[serde(flatten)]
    pub chain: super::Chain,
    /// What was left out of causes to keep the record small.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<String>,
    /// What could not be read or checked, for example for lack of a permission.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<String>,
    /// The repair that is proposed, running, or was last run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    /// Under Observe, all that would hold the plan, as far as reads can tell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub would_hold: Vec<WouldHold>,
    /// Under Observe, when nothing would first have held the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub would_start_at: Option<Timestamp>,
    /// The latest repairs that changed something.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    /// The operator's notes on the repair in hand, from which it resumes after a restart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunState>,
    /// The operator's notes on the nodes that a repair has left without a working pod.
    #[serde(default, skip_serializing_if = "Journal::is_empty")]
    pub damage: Journal,
    /// What happened, the oldest first. Recovery erases none of it, and failures are the last to make room.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<TimelineEntry>,
    /// The latest news of this record that the webhook has taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub announced: Vec<String>,
    /// Set once the record is no longer open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WouldHold {
    /// The reason that a Waiting record would give.
    pub reason: String,
    /// Its message.
    pub message: String,
}

/// A change of the record's phase, reason, root cause or images.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimelineEntry {
    /// When.
    pub at: Timestamp,
    /// The record's phase from then on.
    pub phase: Phase,
    /// Its reason.
    pub reason: String,
    /// Its message.
    pub message: String,
    /// The name of its root cause.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
    /// What that cause said, where it is new or the repair has failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The first few nodes or members that the cause concerned.
    #[serde(default, rename = "where", skip_serializing_if = "String::is_empty")]
    pub places: String,
    /// The images that the template asked for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub images: String,
}

impl RecordStatus {
    /// The attempt in hand. An attempt begins with its first change, so checks cost no budget.
    pub fn open_attempt(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| attempt.ended_at.is_none())
    }

    /// The number of the attempt in hand, or else of the next.
    pub fn attempt_number(&self) -> u32 {
        self.attempts.last().map_or(1, |last| last.number.saturating_add(u32::from(last.ended_at.is_some())))
    }
}

#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantArray)]
pub enum Phase {
    #[default]
    Observed,
    Waiting,
    Running,
    Succeeded,
    Failed,
    Resolved,
    Dropped,
}

/// Why a plan is held.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::EnumString)]
pub enum HoldReason {
    AwaitingApproval,
    AwaitingRing,
    Unsafe,
    Suspended,
    OutsideWindow,
    RateLimited,
    Halted,
    Busy,
    MissingPermission,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// The repair.
    pub action: Action,
    /// Names this plan in an approval. It changes when the attempt, the settings or what is to change does.
    pub digest: String,
    /// Whether all that the plan does can be undone.
    pub reversible: bool,
    /// The stages of the repair, in order.
    pub steps: Vec<PlanStep>,
    /// The fields of the pod that change, each with what covers the change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanStep {
    /// What the step does.
    pub description: String,
    /// How far it is.
    pub state: StepState,
    /// How many of its items are done, for a step that has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub done: Option<u32>,
    /// How many items it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<u32>,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum StepState {
    Pending,
    Running,
    Done,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// Counts from 1 within the record.
    pub number: u32,
    /// The repair.
    pub action: Action,
    /// The policy whose budget it used.
    pub policy: String,
    /// A fingerprint of what was to change.
    pub subject: String,
    /// Fingerprints of what only people change. A failure stands until one of them differs.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub inputs: String,
    /// Who approved it, under an Approve policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    /// When it first changed something.
    pub started_at: Timestamp,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// How it ended. Undone is a failure that left nothing behind. Stopped means that the target or the policy changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Serialize, Deserialize, JsonSchema, VariantArray)]
pub enum Outcome {
    Succeeded,
    Failed,
    Undone,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunState {
    /// A fingerprint of what is to change.
    pub subject: String,
    /// When the repair last made progress.
    pub progress_at: Timestamp,
    /// Set once the repair is over and only its undo remains.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    /// A write that the API server turned down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    /// Set once the repair has failed, and only puts back what it broke.
    #[serde(default, rename = "mending", skip_serializing_if = "std::ops::Not::not")]
    pub is_restoring: bool,
    /// What the action must remember.
    #[serde(default, skip_serializing_if = "Journal::is_empty")]
    pub journal: Journal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ending {
    /// The attempt's outcome.
    pub outcome: Outcome,
    /// The record's reason, once the undo is done.
    pub reason: String,
    /// The record's message, once the undo is done.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    /// Why the plan is held for it.
    pub reason: HoldReason,
    /// What the API server said, and what to do.
    pub message: String,
    /// When the write is tried again.
    pub retry_at: Timestamp,
}

/// What an action must remember. Each runbook gives it a type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal(Map<String, Value>);

impl Journal {
    /// Empty unless `fields` is a struct or a map.
    pub fn of(fields: impl Serialize) -> Self {
        serde_json::to_value(fields).and_then(serde_json::from_value).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, UnreadableJournal> {
        T::deserialize(&self.0).map_err(|_| UnreadableJournal)
    }

    /// A journal that cannot be read is left as it is.
    pub fn edit<T: Serialize + DeserializeOwned, R>(
        &mut self,
        edit: impl FnOnce(&mut T) -> R,
    ) -> Result<R, UnreadableJournal> {
        let mut typed = self.read()?;
        let result = edit(&mut typed);
        let Ok(Value::Object(fields)) = serde_json::to_value(typed) else { return Err(UnreadableJournal) };
        self.0 = fields;
        Ok(result)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the record's journal cannot be read, so what the repair has already done is not known")]
pub struct UnreadableJournal;

impl JsonSchema for Journal {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Journal".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Undone)
    }
}
