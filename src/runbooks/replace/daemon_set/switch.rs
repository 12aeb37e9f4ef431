//! The switch to RollingUpdate as its marker records it, and the writes that take it back.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    cluster::{FIELD_MANAGER, Manager, Write},
    engine::marker,
    objects::{DaemonSet, Pace, StrategyType},
};

/// The marker's values. What we set is kept beside the old, to tell whether someone has changed it since.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Switch {
    pub old: Settings,
    pub set: Settings,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub rolling_update: Option<Pace>,
    pub min_ready_seconds: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Afterwards {
    OnDelete,
    KeepRolling,
}

impl Settings {
    pub fn of(set: &DaemonSet) -> Self {
        let spec = &set.spec;
        Self { rolling_update: spec.update_strategy.rolling_update.clone(), min_ready_seconds: spec.min_ready_seconds }
    }
}

impl Switch {
    pub fn back(&self, set: &DaemonSet, afterwards: Afterwards) -> Write {
        let now = Settings::of(set);
        let mut spec = json!({});
        if now.min_ready_seconds == self.set.min_ready_seconds {
            spec["minReadySeconds"] = json!(Some(self.old.min_ready_seconds).filter(|seconds| *seconds != 0));
        }
        // An owner who has applied RollingUpdate since holds the field too, and means it.
        let is_adopted = !set.spec.update_strategy.is_on_delete()
            && marker::is_taken_over(&set.metadata, &["spec", "updateStrategy", "type"]);
        if afterwards == Afterwards::OnDelete && !is_adopted {
            spec["updateStrategy"]["type"] = json!(StrategyType::OnDelete);
            if now.rolling_update == self.set.rolling_update {
                spec["updateStrategy"]["rollingUpdate"] = json!(self.old.rolling_update);
            }
        }
        Write::patch(set, marker::cleared(json!({"spec": spec})))
    }
}

/// While we are listed as a manager of its fields, the next server-side apply that changes them conflicts.
pub fn give_up_ownership(set: &DaemonSet) -> Option<Write> {
    let (ours, others): (Vec<_>, Vec<_>) =
        set.metadata.managed_fields.iter().partition(|it| it.manager == FIELD_MANAGER);
    let whole = |it: &Manager| {
        let mut entry = json!(it);
        it.entry.iter().for_each(|(key, value)| entry[key] = value.clone());
        entry
    };
    // To the API server, an empty list means no change, and one empty entry means none.
    let entries: Vec<Value> = if others.is_empty() { vec![json!({})] } else { others.into_iter().map(whole).collect() };
    (!ours.is_empty()).then(|| Write::patch(set, json!({"metadata": {"managedFields": entries}})))
}
