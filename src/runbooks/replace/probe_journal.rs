//! What a repair keeps of its probes.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::Cause;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProbeJournal {
    /// Nodes that have the images and still have their old pod.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub pulled: BTreeSet<String>,
    /// When many nodes are probed in the order of their names, the last that has the images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pulled_through: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<ProbeFailure>,
    /// What the probes have pulled, for rings to compare. `None` until some have passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digests: Option<BTreeSet<crate::engine::Pulled>>,
    /// Set when a pod is about to go and no probe is left, so that an undo then need not list pods.
    #[serde(rename = "probesCleared", skip_serializing_if = "std::ops::Not::not")]
    pub are_cleared: bool,
}

impl ProbeJournal {
    pub fn note_undo(&mut self) -> Probes {
        // A repair may wait for days, and what a probe showed does not keep.
        self.pulled.clear();
        // A probe that failed is tried again where it was, and not from the first node on.
        if self.setback.is_none() {
            self.pulled_through = None;
        }

        if self.are_cleared { Probes::None } else { Probes::MayExist }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Probes {
    None,
    MayExist,
}

/// A probe's failure, kept because the probe and its Events go away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProbeFailure {
    pub tries: u32,
    pub retry_at: Timestamp,
    pub cause: Cause,
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
