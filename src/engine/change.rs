//! What a repair would change, and what a cluster has been running, in the terms in which rings compare the two.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::digest;

/// A pod template, by the names that a plan gives its fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
    /// A hash of each value but the images.
    pub values: BTreeMap<String, String>,
    pub images: BTreeMap<String, String>,
}

impl Fields {
    pub fn id(&self) -> String {
        let parts = self.values.iter().chain(&self.images).flat_map(|(field, value)| [field.as_str(), value]);
        digest(&parts.collect::<Vec<_>>())
    }

    pub fn image_names(&self) -> String {
        image_names(self.images.values())
    }

    fn get(&self, field: &str) -> Option<&String> {
        self.values.get(field).or(self.images.get(field))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.values.keys().chain(self.images.keys())
    }

    /// The fields that either has, and that the other lacks or gives another value.
    pub fn differences(&self, other: &Self) -> BTreeSet<String> {
        self.names().chain(other.names()).filter(|field| self.get(field) != other.get(field)).cloned().collect()
    }
}

/// Images without their registries and paths, for people to read.
pub fn image_names<T: AsRef<str>>(images: impl IntoIterator<Item = T>) -> String {
    let names: BTreeSet<_> = images.into_iter().map(|image| last_part(image.as_ref()).to_owned()).collect();
    Vec::from_iter(names).join(", ")
}

pub fn last_part(image: &str) -> &str {
    image.rsplit('/').next().unwrap_or_default()
}

/// What a kubelet got for an image.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pulled {
    pub image: String,
    /// The node's system, architecture and runtime. One image may have another digest on each.
    pub platform: String,
    pub digest: String,
}

pub enum Change {
    Template(TemplateChange),
    /// With the digest of the Runbook's spec.
    Patch(String),
}

impl Change {
    pub fn with_no_probe_to_come(mut self) -> Self {
        if let Self::Template(change) = &mut self {
            change.pulled.get_or_insert_default();
        }
        self
    }
}

#[derive(Clone, Debug, Default)]
pub struct TemplateChange {
    pub wanted: Fields,
    /// The fields in which some running pod's revision differs.
    pub changed: BTreeSet<String>,
    /// As [`image_names`] gives those of the old pods.
    pub running: String,
    /// `None` while a probe may yet show digests.
    pub pulled: Option<BTreeSet<Pulled>>,
    /// Whether it returns to a revision that was there first, and that still has a working pod.
    pub is_return: bool,
}

/// One look at a workload in a ring that later ones wait for.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// Changes with the template, and again when a template comes back.
    pub revision: String,
    pub template: Fields,
    /// The templates of its earlier revisions, the latest first.
    pub earlier: Vec<Fields>,
    /// By the field of the image.
    pub pulled: BTreeSet<(String, Pulled)>,
    pub health: BakeHealth,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum BakeHealth {
    /// When it last had trouble, or its last pod came up.
    HealthySince(Timestamp),
    #[default]
    Rolling,
    /// The bake cannot end now, and does not start again for this.
    Unknown(String),
    Troubled(String),
}
