//! The path of a field that a Runbook sets.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::Kind;

/// Its segments, without escapes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pointer(Vec<String>);

impl Pointer {
    pub fn allowed(kind: &Kind, text: &str) -> Result<Self, &'static str> {
        let names: Vec<String> = match jsonptr::Pointer::parse(text) {
            Ok(pointer) if !pointer.is_root() => pointer.tokens().map(|token| token.decoded().into_owned()).collect(),
            Err(error) if !error.is_no_leading_slash() => {
                return Err("in a name, write ~1 for a slash and ~0 for a tilde");
            }
            _ => return Err("a path starts with a slash, as in /spec/paused"),
        };
        if names.iter().any(String::is_empty) {
            return Err("a path has no empty part");
        }
        super::rules::check_path(kind, text).map(|()| Self(names))
    }

    /// Why setting it may take something down that an undo does not bring back.
    pub fn disruption(&self, kind: &Kind) -> Option<&'static str> {
        let is_of_kubernetes = !kind.group.contains('.') || kind.group.ends_with(".k8s.io");
        match self.segments()[..] {
            _ if format!(".{}", kind.group).ends_with(".cluster.x-k8s.io") => {
                Some("it changes an object of Cluster API")
            }
            ["spec", "replicas"] => Some("it sets /spec/replicas"),
            ["metadata", "annotations", _] => None,
            _ => is_of_kubernetes.then_some("it sets more than annotations on one of Kubernetes' own kinds"),
        }
    }

    pub fn segments(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0) || other.0.starts_with(&self.0)
    }

    /// Null if it is absent.
    pub fn get<'a>(&self, object: &'a Value) -> &'a Value {
        self.0.iter().fold(object, |parent, name| &parent[name])
    }

    /// Whether a merge patch would change this one scalar, and replace no list or other value on the way.
    pub fn names_a_scalar(&self, object: &Value) -> bool {
        let value = self.get(object);
        self.parents().all(|parent| parent.get(object).is_object() || parent.get(object).is_null())
            && !value.is_object()
            && !value.is_array()
    }

    /// The outermost first.
    pub fn parents(&self) -> impl Iterator<Item = Self> {
        (1..self.0.len()).map(|length| Self(self.0[..length].to_vec()))
    }

    pub fn put(&self, patch: &mut Value, value: Value) {
        let field = self.0.iter().fold(patch, |parent, name| {
            if !parent.is_object() {
                *parent = Value::Object(Default::default());
            }
            &mut parent[name]
        });
        *field = value;
    }
}

impl std::fmt::Display for Pointer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        jsonptr::PointerBuf::from_tokens(&self.0).fmt(f)
    }
}
