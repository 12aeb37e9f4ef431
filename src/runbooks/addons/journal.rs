//! What the repair of add-ons keeps in its record and in its marker.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::runbooks::replace::{BrokenNodes, DaemonSetJournal};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AddonJournal {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<Task>,
    pub finished: usize,
    /// Whether the task in hand has changed anything.
    pub begun: bool,
    pub roll: DaemonSetJournal,
    /// The PackageInstall's generation when our pause was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_at: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Task {
    Roll { addon: String, daemon_set: String, subject: String, steps: usize },
    Kick { addon: String },
}

/// What an ended repair has left broken.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddonDamage {
    /// As namespace/name, in the workload cluster.
    pub daemon_set: String,
    pub nodes: BrokenNodes,
}

/// The marker's values.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pause {
    pub paused_at: Timestamp,
}

impl AddonJournal {
    pub fn addons(&self) -> impl Iterator<Item = &str> {
        self.tasks.iter().filter_map(|task| if let Task::Kick { addon } = task { Some(addon.as_str()) } else { None })
    }

    /// Whether an earlier task has replaced pods.
    pub fn has_rolled(&self) -> bool {
        self.tasks.iter().take(self.finished).any(|task| matches!(task, Task::Roll { .. }))
    }

    /// The index of the plan's step at which the task in hand begins.
    pub fn stage(&self) -> usize {
        self.tasks
            .iter()
            .take(self.finished)
            .map(|task| if let Task::Roll { steps, .. } = task { *steps } else { 1 })
            .sum()
    }
}
