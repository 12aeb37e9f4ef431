//! The annotation by which a temporary change carries its own undo.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Hold, RunbookId, after, seconds};
use crate::{
    api::{HoldReason, Problem, UNDO_ANNOTATION},
    cluster::{FIELD_MANAGER, Lease, MarkedObject, Meta, ReadError, Verb, Write, or_default_namespace},
    text::digest,
};

/// How long a marker or a claim of `unsnag fix` lasts. It is long enough to allow for a laptop's clock.
pub const TERM: SignedDuration = seconds(120);
pub const RENEW_AFTER: SignedDuration = seconds(30);

/// Whose repair this is.
#[derive(Clone, Copy, Debug)]
pub struct Signature<'a> {
    pub install: &'a str,
    pub record: &'a str,
    pub problem: Problem,
    pub runbook: &'a str,
    pub expires: Option<Timestamp>,
    pub now: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct Marker {
    pub install: String,
    pub record: String,
    pub problem: Problem,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub runbook: String,
    /// Set by `unsnag fix`, which may never come back. After this time, any unsnag undoes the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// When the change was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    values: Value,
}

impl Marker {
    pub fn parse(annotation: &str) -> Option<Self> {
        serde_json::from_str(annotation).ok()
    }

    pub fn on(meta: &Meta) -> Option<Self> {
        Self::parse(meta.annotation(UNDO_ANNOTATION)?)
    }

    pub fn id(&self) -> RunbookId {
        RunbookId { problem: self.problem, name: self.runbook.clone() }
    }

    pub fn is_from(&self, install: &str, id: &RunbookId) -> bool {
        self.install == install && self.id() == *id
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    /// Whether no repair looks after the change. An operator shows that it does by renewing the Lease at [`lease_of`].
    pub fn is_left_over(&self, lease: Option<&Lease>, now: Timestamp) -> bool {
        let last_sign = self.since.max(lease.and_then(|lease| lease.spec.renew_time));
        self.expires.or(last_sign.map(|at| after(at, TERM))).is_none_or(|end| end <= now)
    }

    /// For a dump, since a Runbook's values may be anything.
    pub fn without_values(self) -> String {
        json!(Self { values: Value::Null, ..self }).to_string()
    }

    fn add_to(&self, patch: Value) -> Value {
        with_annotation(patch, json!(self).to_string().into())
    }
}

/// A marker of ours whose values make no sense is an error, since its change cannot be called undone.
pub fn values_to_undo<T: DeserializeOwned>(
    meta: &Meta,
    install: &str,
    id: &RunbookId,
    now: Timestamp,
) -> Result<Option<T>, ReadError> {
    let marker = Marker::on(meta).filter(|marker| marker.is_from(install, id) || marker.has_expired(now));
    marker.map(|marker| serde_json::from_value(marker.values)).transpose().map_err(|_| {
        let path = meta.path();
        ReadError::Malformed(format!("{UNDO_ANNOTATION} on {path} cannot be read; undo it by hand, and remove it"))
    })
}

/// The namespace and name of the Lease beside a marked object.
pub fn lease_of(meta: &Meta) -> (String, String) {
    let namespace = or_default_namespace(&meta.namespace);
    (namespace.to_owned(), format!("unsnag-repair-change-{}", digest(&[&meta.uid])))
}

pub fn is_marked(meta: &Meta) -> bool {
    meta.has_annotation(UNDO_ANNOTATION)
}

/// Whether someone else has set a field since we did, and so means its value.
///
/// Whoever restores the object from a backup holds all its fields, and our marker too. That is a copy, and no intent.
pub fn is_taken_over(meta: &Meta, field: &[&str]) -> bool {
    let copiers: Vec<_> = meta.managers_of(&["metadata", "annotations", UNDO_ANNOTATION]).collect();
    meta.managers_of(field).any(|manager| manager != FIELD_MANAGER && !copiers.contains(&manager))
}

/// Adds the marker's removal to a patch.
pub fn cleared(patch: Value) -> Value {
    with_annotation(patch, Value::Null)
}

pub fn is_cleared_by(write: &Write) -> bool {
    matches!(&write.verb, Verb::Patch(patch) if patch["metadata"]["annotations"].get(UNDO_ANNOTATION) == Some(&Value::Null))
}

fn with_annotation(mut patch: Value, value: Value) -> Value {
    patch["metadata"]["annotations"][UNDO_ANNOTATION] = value;
    patch
}

/// The write that extends a marker of this install's, if one is due.
pub fn renewal(object: &MarkedObject, install: &str, now: Timestamp) -> Option<Write> {
    let marker = Marker::on(&object.meta).filter(|marker| marker.install == install)?;
    let is_due = marker.expires? <= after(now, TERM - RENEW_AFTER);
    let patch = Marker { expires: Some(after(now, TERM)), ..marker }.add_to(json!({}));
    is_due.then(|| Write::patch_meta(&object.kind, &object.meta, patch).at(object.location))
}

impl Signature<'_> {
    fn id(&self) -> RunbookId {
        RunbookId { problem: self.problem, name: self.runbook.to_owned() }
    }

    /// Adds the marker to a patch, so that the change and its undo arrive together.
    pub fn mark(&self, patch: Value, values: impl Serialize) -> Value {
        let (install, record) = (self.install.to_owned(), self.record.to_owned());
        Marker {
            install,
            record,
            problem: self.problem,
            runbook: self.runbook.to_owned(),
            expires: self.expires,
            since: Some(self.now),
            values: json!(values),
        }
        .add_to(patch)
    }

    pub fn values<T: DeserializeOwned>(&self, meta: &Meta) -> Option<T> {
        let marker = Marker::on(meta).filter(|marker| marker.is_from(self.install, &self.id()))?;
        serde_json::from_value(marker.values).ok()
    }

    /// `Busy` while another repair has marked the object.
    pub fn unless_taken(&self, meta: &Meta) -> Result<(), Hold> {
        let holder = match Marker::on(meta) {
            _ if !is_marked(meta) => return Ok(()),
            Some(marker) if marker.is_from(self.install, &self.id()) => return Ok(()),
            Some(Marker { expires: Some(_), .. }) => "a run of `unsnag fix`".to_owned(),
            Some(marker) => format!(
                "{} of the install {}. If that install is gone, `unsnag undo` takes it back",
                marker.record, marker.install
            ),
            None => "a repair whose marker cannot be read".to_owned(),
        };
        Err(Hold::new(HoldReason::Busy, format!("{} carries {UNDO_ANNOTATION}, set by {holder}", meta.path())))
    }
}
