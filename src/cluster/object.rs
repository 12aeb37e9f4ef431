//! Small, tolerant views of objects. A field that no view names is never kept, so it cannot reach a dump.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Interned, Kind, ReadError};
use crate::{
    api::{ClusterId, Command, IGNORE_ANNOTATION, Target},
    text::Message,
};

pub type Labels = BTreeMap<String, String>;

/// Declares structs that read the named fields of an object, take defaults for the absent, and ignore the rest.
macro_rules! views {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}
pub(crate) use views;

/// Ties a view that has a `metadata` field to its kind.
macro_rules! resource {
    ($view:ty, $kind:expr) => {
        impl $crate::cluster::Resource for $view {
            const KIND: &'static $crate::cluster::Kind = &$kind;

            fn meta(&self) -> &$crate::cluster::Meta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut $crate::cluster::Meta {
                &mut self.metadata
            }
        }
    };
}
pub(crate) use resource;

/// `kind` is as a person would type it.
pub fn fix_command(kind: &str, meta: &Meta) -> Command {
    Command::unsnag("fix").value(&format!("{kind}/{}", meta.name)).words("-n").value(&meta.namespace)
}

pub trait Resource: Serialize + DeserializeOwned + 'static {
    const KIND: &'static Kind;

    fn meta(&self) -> &Meta;

    fn meta_mut(&mut self) -> &mut Meta;

    fn name(&self) -> &str {
        &self.meta().name
    }

    fn kubectl(&self, verb: &str) -> Command {
        Self::KIND.kubectl(verb, &self.meta().namespace, self.name())
    }

    fn target(&self) -> Target {
        Self::KIND.target(self.meta())
    }
}

impl Kind {
    pub fn target(&self, meta: &Meta) -> Target {
        Target {
            cluster: ClusterId::Local,
            api_version: self.preferred_api_version(),
            kind: self.name.to_string(),
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
        }
    }
}

/// Reads a view. The error is the field's path and never its value, which may be a credential.
pub fn decode<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|_| {
        let located = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        let path = located.err().map(|error| error.path().to_string());
        format!("the field {} has an unexpected form", path.unwrap_or_default())
    })
}

/// Keeps only the annotations that its kind names, and our own.
pub(super) fn decode_view<T: Resource>(json: &str) -> Result<T, ReadError> {
    let mut view: T = decode(json).map_err(|why| ReadError::malformed(T::KIND, &why))?;
    let is_kept = |key: &str| T::KIND.annotations.iter().chain(&["unsnag.dev/"]).any(|prefix| key.starts_with(prefix));
    let annotations = &mut view.meta_mut().annotations;
    *annotations = std::mem::take(annotations).into_iter().filter(|(key, _)| is_kept(key)).collect();
    Ok(view)
}

views! {
    /// An object with a spec and a status.
    pub struct Object<Spec, Status> {
        pub api_version: String,
        pub metadata: Meta,
        pub spec: Spec,
        pub status: Status,
    }

    /// Stands for a part that is not read.
    pub struct Ignored {}

    pub struct Meta {
        pub name: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        pub namespace: String,
        pub uid: String,
        #[serde(skip_serializing)]
        pub resource_version: String,
        pub generation: i64,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
        pub labels: Interned<Labels>,
        pub annotations: Labels,
        pub owner_references: Interned<Vec<Owner>>,
        pub managed_fields: Vec<Manager>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub finalizers: Vec<String>,
    }

    pub struct Owner {
        pub api_version: String,
        pub kind: String,
        pub name: String,
        pub uid: String,
        pub controller: bool,
    }

    pub struct Manager {
        pub manager: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        pub subresource: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub time: Option<Timestamp>,
        /// Whole, because giving up our fields means writing everyone else's entries back.
        #[serde(flatten, skip_serializing)]
        pub entry: serde_json::Map<String, Value>,
    }

    pub struct Condition {
        pub r#type: String,
        pub status: Truth,
        pub reason: String,
        pub message: Message,
        pub last_transition_time: Option<Timestamp>,
        pub observed_generation: Option<i64>,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions(pub Vec<Condition>);

pub type Namespace = Object<NamespaceSpec, Ignored>;
resource!(
    Namespace,
    Kind::new("", &["v1"], "Namespace", "namespaces").cluster_scoped().keeping(&[UID_RANGE_ANNOTATION])
);

/// The users that OpenShift allows in a namespace, as `FIRST/COUNT` or `FIRST-LAST`.
pub const UID_RANGE_ANNOTATION: &str = "openshift.io/sa.scc.uid-range";

views! {
    pub struct NamespaceSpec {}
}

impl Meta {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn has_annotation(&self, key: &str) -> bool {
        self.annotations.contains_key(key)
    }

    /// A brake errs towards being on: any value but "false" sets it.
    pub fn is_ignored(&self) -> bool {
        self.annotation(IGNORE_ANNOTATION).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    }

    /// When someone last wrote to more than its status, as far as the managed fields tell.
    pub fn last_changed(&self) -> Option<Timestamp> {
        self.managed_fields.iter().filter(|it| it.subresource != "status").filter_map(|it| it.time).max()
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn is_controlled_by(&self, owner: &Self) -> bool {
        self.controller().is_some_and(|controller| controller.uid == owner.uid && controller.name == owner.name)
    }

    /// The managers that hold a field, such as `["spec", "paused"]`.
    pub fn managers_of<'a>(&'a self, field: &'a [&str]) -> impl Iterator<Item = &'a str> {
        let holds = |manager: &&Manager| {
            let fields = manager.entry.get("fieldsV1");
            field.iter().fold(fields, |fields, name| fields?.get(format!("f:{name}"))).is_some()
        };
        self.managed_fields.iter().filter(holds).map(|manager| manager.manager.as_str())
    }

    pub fn path(&self) -> String {
        if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(from = "Value")]
pub enum Truth {
    True,
    False,
    #[default]
    Unknown,
}

impl From<Value> for Truth {
    // YAML that has passed through an editor may have lost the quotes around "True".
    fn from(value: Value) -> Self {
        match (value.as_str(), value.as_bool()) {
            (Some("True"), _) | (_, Some(true)) => Self::True,
            (Some("False"), _) | (_, Some(false)) => Self::False,
            _ => Self::Unknown,
        }
    }
}

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == name)
    }

    pub fn truth(&self, name: &str) -> Truth {
        self.get(name).map_or(Truth::Unknown, |condition| condition.status)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.truth(name) == Truth::True
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}={}", self.r#type, self.status)?;
        if !self.reason.is_empty() {
            write!(f, " ({})", self.reason)?;
        }
        if self.message.is_empty() { Ok(()) } else { write!(f, ": {}", self.message) }
    }
}

pub fn decode_meta(json: &str) -> Result<Meta, String> {
    decode::<Object<Ignored, Ignored>>(json).map(|object| object.metadata)
}

/// The Events and Leases of a cluster-scoped object are in `default`.
pub fn or_default_namespace(namespace: &str) -> &str {
    if namespace.is_empty() { "default" } else { namespace }
}

/// Those of a JSON list. Anything else has none.
pub fn items(list: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    list.as_array().into_iter().flatten()
}
