//! What a Runbook's patch leaves in its marker and its journal. The undo needs nothing else, not even the Runbook.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::pointer::Pointer;
use crate::{cluster::Meta, engine::marker};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PatchJournal {
    pub patch: Patch,
    /// The digest of the spec that the patch came from.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub runbook: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<Soak>,
    /// The most working pods that were counted, and whether fewer were since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub most_pods: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_pods: bool,
}

/// Since when `verify` has held, and when and at which resourceVersion that was last noted.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Soak {
    pub since: Timestamp,
    pub seen_at: Timestamp,
    pub version: String,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Patch {
    #[default]
    NotSent,
    /// To this resourceVersion. The marker shows whether it arrived.
    SentAt(String),
    /// It arrived, and is not to be taken back.
    Stays,
}

/// The marker's values. With `undo: Never` there are no fields, and the marker only shows that the patch arrived.
#[derive(Serialize, Deserialize)]
pub struct Changes {
    pub fields: Vec<Change>,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    path: Pointer,
    old: Value,
    set: Value,
    /// The outermost parent that the patch creates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    created: Option<Pointer>,
}

impl Change {
    pub fn of(object: &Value, path: &Pointer, set: &Value) -> Self {
        let created = path.parents().find(|parent| parent.get(object).is_null() && parent.segments()[0] != "metadata");
        Self { path: path.clone(), old: path.get(object).clone(), set: set.clone(), created }
    }
}

fn is_hollow(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(|fields| fields.values().all(is_hollow))
}

impl Changes {
    /// Leaves alone what someone else has changed since.
    pub fn reverse(&self, object: &Value, meta: &Meta) -> Value {
        let (mut patch, mut afterwards) = (json!({}), object.clone());
        let is_ours =
            |it: &&Change| *it.path.get(object) == it.set && !marker::is_taken_over(meta, &it.path.segments());
        for change in self.fields.iter().filter(|it| it.old != it.set).filter(is_ours) {
            change.path.put(&mut patch, change.old.clone());
            change.path.put(&mut afterwards, change.old.clone());
        }
        let mut created: Vec<_> = self.fields.iter().filter_map(|change| change.created.as_ref()).collect();
        created.retain(|parent| is_hollow(parent.get(&afterwards)) && !parent.get(&patch).is_null());
        created.into_iter().for_each(|parent| parent.put(&mut patch, Value::Null));
        marker::cleared(patch)
    }
}
