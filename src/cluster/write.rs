//! Writes as values. Runbooks make them, tests compare them, and only the writer sends them.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{Kind, Meta, Resource};

/// The name under which the API server records the fields that we set.
pub const FIELD_MANAGER: &str = "unsnag";

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub location: Location,
    pub kind: Rc<Kind>,
    pub namespace: String,
    pub name: String,
    pub verb: Verb,
}

/// Which cluster a runbook's write goes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Location {
    /// The cluster that holds the target.
    Target,
    /// The cluster that the runbook reached through a kubeconfig Secret.
    Workload,
}

/// Every verb that touches an existing object carries the uid or resourceVersion that was read.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Verb {
    Create(Value),
    DryRun(Value),
    Patch(Value),
    PatchStatus(Value),
    ReplaceStatus(Value),
    Evict { uid: String },
    Delete { uid: String, resource_version: Option<String> },
}

impl Write {
    pub fn new(kind: &Kind, namespace: &str, name: &str, verb: Verb) -> Self {
        Self {
            location: Location::Target,
            kind: Rc::new(kind.clone()),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            verb,
        }
    }

    pub fn create(kind: &Kind, object: Value) -> Self {
        Self::of_new(kind, object, Verb::Create)
    }

    pub fn dry_run(kind: &Kind, object: Value) -> Self {
        Self::of_new(kind, object, Verb::DryRun)
    }

    /// A merge patch that holds only if the object is still as it was read.
    pub fn patch<T: Resource>(object: &T, patch: Value) -> Self {
        Self::patch_meta(T::KIND, object.meta(), patch)
    }

    /// The same, for an object of which only the metadata is known.
    pub fn patch_meta(kind: &Kind, meta: &Meta, patch: Value) -> Self {
        Self::new(kind, &meta.namespace, &meta.name, Verb::Patch(guarded(meta, patch)))
    }

    pub fn patch_status<T: Resource>(object: &T, status: Value) -> Self {
        Self::on(object, Verb::PatchStatus(guarded(object.meta(), json!({"status": status}))))
    }

    pub fn evict<T: Resource>(pod: &T) -> Self {
        Self::on(pod, Verb::Evict { uid: pod.meta().uid.clone() })
    }

    pub fn delete<T: Resource>(object: &T) -> Self {
        Self::on(object, Verb::Delete { uid: object.meta().uid.clone(), resource_version: None })
    }

    /// A delete that holds only if the object is still as it was read.
    pub fn delete_unchanged<T: Resource>(object: &T) -> Self {
        let Meta { uid, resource_version, .. } = object.meta().clone();
        Self::on(object, Verb::Delete { uid, resource_version: Some(resource_version) })
    }

    /// The same patch, which now holds for as long as the object is the same one, whatever else has changed in it.
    pub fn guarded_by_uid(mut self) -> Self {
        if let Verb::Patch(patch) = &mut self.verb
            && let Some(metadata) = patch.get_mut("metadata").and_then(Value::as_object_mut)
        {
            metadata.remove("resourceVersion");
        }
        self
    }

    pub fn at(self, location: Location) -> Self {
        Self { location, ..self }
    }

    fn on<T: Resource>(object: &T, verb: Verb) -> Self {
        Self::new(T::KIND, &object.meta().namespace, object.name(), verb)
    }

    fn of_new(kind: &Kind, mut object: Value, verb: fn(Value) -> Verb) -> Self {
        object["apiVersion"] = kind.preferred_api_version().into();
        object["kind"] = json!(kind.name);
        let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default().to_owned();
        Self::new(kind, &field("namespace"), &field("name"), verb(object))
    }
}

impl std::fmt::Display for Write {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {} {}{slash}{}", <&str>::from(&self.verb), self.kind.name, self.namespace, self.name)
    }
}

fn guarded(meta: &Meta, mut patch: Value) -> Value {
    patch["metadata"]["uid"] = meta.uid.as_str().into();
    patch["metadata"]["resourceVersion"] = meta.resource_version.as_str().into();
    patch
}
