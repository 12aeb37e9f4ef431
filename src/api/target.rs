//! The object that is stuck, and the cluster that it is in.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The object that is stuck.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// Its API group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its uid. A new object of the same name is another target.
    #[serde(default)]
    pub uid: String,
    /// For a target in a managed cluster, the namespace/name of that cluster's object on the hub.
    #[serde(default, skip_serializing_if = "ClusterId::is_local")]
    #[schemars(with = "String")]
    pub cluster: ClusterId,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}{}", self.kind, self.namespace, self.name, self.cluster.suffix())
    }
}

/// Which of an operator's clusters. It is stored as the name of a managed one, and as nothing for the local one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum ClusterId {
    /// The one that unsnag was pointed at.
    #[default]
    Local,
    /// By the namespace/name of its object on the hub.
    Managed(String),
}

impl ClusterId {
    pub fn is_local(&self) -> bool {
        *self == Self::Local
    }

    pub fn is_managed(&self) -> bool {
        !self.is_local()
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Local => None,
            Self::Managed(name) => Some(name),
        }
    }

    /// What follows an object's name to say where it is, such as " in fleet/edge-1".
    pub fn suffix(&self) -> String {
        self.name().map(|name| format!(" in {name}")).unwrap_or_default()
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name().unwrap_or_default())
    }
}

impl From<String> for ClusterId {
    fn from(name: String) -> Self {
        if name.is_empty() { Self::Local } else { Self::Managed(name) }
    }
}

impl From<ClusterId> for String {
    fn from(id: ClusterId) -> Self {
        id.to_string()
    }
}

impl Target {
    /// An owner reference that is no controller's. It only lets the garbage collector take our objects along.
    pub fn as_owner(&self) -> serde_json::Value {
        serde_json::json!({"apiVersion": self.api_version, "kind": self.kind, "name": self.name, "uid": self.uid})
    }
}
