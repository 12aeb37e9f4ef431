//! A kind of object, and how to name it in a request or a command.

use std::borrow::Cow;

use crate::api::Command;

/// Built-in kinds are constants. The names may also be owned, so that a kind can be made while the program runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    pub group: Cow<'static, str>,
    pub name: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub preferred_version: Cow<'static, str>,
    /// Read too, where the preferred version is not served.
    pub other_versions: &'static [&'static str],
    pub scope: Scope,
    /// Prefixes of the annotations to keep besides our own. Others may hold whole manifests, with their credentials.
    pub annotations: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    Namespaced,
    Cluster,
    /// Of a kind that a Runbook names. Each cluster's discovery has its scope and its plural.
    Unknown,
}

pub static ACCESS_REVIEWS: Kind =
    Kind::new("authorization.k8s.io", &["v1"], "SelfSubjectAccessReview", "selfsubjectaccessreviews").cluster_scoped();

impl Kind {
    /// `versions` starts with the preferred one.
    pub const fn new(
        group: &'static str,
        versions: &'static [&'static str],
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        let (preferred, other_versions) = match versions {
            [preferred, others @ ..] => (*preferred, others),
            [] => ("v1", versions),
        };
        Self {
            group: Cow::Borrowed(group),
            name: Cow::Borrowed(name),
            plural: Cow::Borrowed(plural),
            preferred_version: Cow::Borrowed(preferred),
            other_versions,
            scope: Scope::Namespaced,
            annotations: &[],
        }
    }

    /// From the names that an object has for it. Only discovery knows its plural and its scope.
    pub fn declared(api_version: &str, name: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            group: group.to_owned().into(),
            name: name.to_owned().into(),
            plural: name.to_lowercase().into(),
            preferred_version: version.to_owned().into(),
            scope: Scope::Unknown,
            ..Self::new("", &[], "", "")
        }
    }

    pub const fn cluster_scoped(mut self) -> Self {
        self.scope = Scope::Cluster;
        self
    }

    pub const fn keeping(mut self, annotations: &'static [&'static str]) -> Self {
        self.annotations = annotations;
        self
    }

    pub fn versions(&self) -> impl Iterator<Item = &str> {
        [&*self.preferred_version].into_iter().chain(self.other_versions.iter().copied())
    }

    pub fn api_version(&self, version: &str) -> String {
        if self.group.is_empty() { version.to_owned() } else { format!("{}/{version}", self.group) }
    }

    pub fn preferred_api_version(&self) -> String {
        self.api_version(&self.preferred_version)
    }

    /// The name that kubectl takes without doubt.
    pub fn qualified(&self) -> String {
        if self.group.is_empty() { self.plural.to_string() } else { format!("{}.{}", self.plural, self.group) }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name && self.group == other.group
    }

    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.name == kind && self.group == api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// A kubectl command on one object.
    pub fn kubectl(&self, verb: &str, namespace: &str, name: &str) -> Command {
        Command::kubectl(namespace, verb).value(&format!("{}/{name}", self.qualified()))
    }
}
