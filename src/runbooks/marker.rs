//! The annotation by which a temporary change carries its own undo.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::Hold;
use crate::{
    api::{HoldReason, Problem, UNDO_ANNOTATION},
    cluster::{Ignored, Meta},
};

/// Whose repair this is.
#[derive(Clone, Copy, Debug)]
pub struct Signature<'a> {
    pub install: &'a str,
    pub record: &'a str,
    pub problem: Problem,
}

#[derive(Serialize, Deserialize)]
pub struct Marker<T> {
    pub install: String,
    pub record: String,
    pub problem: Problem,
    pub values: T,
}

impl<T: DeserializeOwned> Marker<T> {
    pub fn parse(annotation: &str) -> Option<Self> {
        serde_json::from_str(annotation).ok()
    }
}

/// The values that this install noted on an object while repairing this problem.
pub fn ours<T: DeserializeOwned>(meta: &Meta, install: &str, problem: Problem) -> Option<T> {
    let marker = Marker::<T>::parse(meta.annotation(UNDO_ANNOTATION)?)?;
    (marker.install == install && marker.problem == problem).then_some(marker.values)
}

pub fn is_marked(meta: &Meta) -> bool {
    meta.annotation(UNDO_ANNOTATION).is_some()
}

/// Adds the marker's removal to a patch.
pub fn cleared(patch: Value) -> Value {
    with_annotation(patch, Value::Null)
}

fn with_annotation(mut patch: Value, value: Value) -> Value {
    patch["metadata"]["annotations"][UNDO_ANNOTATION] = value;
    patch
}

impl Signature<'_> {
    /// Adds the marker to a patch, so that the change and its undo arrive together.
    pub fn mark(&self, patch: Value, values: impl Serialize) -> Value {
        let marker =
            Marker { install: self.install.to_owned(), record: self.record.to_owned(), problem: self.problem, values };
        with_annotation(patch, json!(marker).to_string().into())
    }

    pub fn values<T: DeserializeOwned>(&self, meta: &Meta) -> Option<T> {
        ours(meta, self.install, self.problem)
    }

    /// `Busy` while another repair has marked the object.
    pub fn unless_taken(&self, meta: &Meta) -> Result<(), Hold> {
        let Some(annotation) = meta.annotation(UNDO_ANNOTATION).filter(|_| self.values::<Ignored>(meta).is_none())
        else {
            return Ok(());
        };
        let holder = Marker::<Ignored>::parse(annotation).map_or_else(
            || "a repair whose marker cannot be read".to_owned(),
            |marker| format!("{} of the install {}", marker.record, marker.install),
        );
        Err(Hold::new(HoldReason::Busy, format!("{} carries {UNDO_ANNOTATION}, set by {holder}", meta.path())))
    }
}
