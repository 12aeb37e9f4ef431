//! One object of any kind, as far as it is judged and linked.

use std::{fmt, rc::Rc};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    json::text,
    kinds::is_built_in,
    references::{self, KindHint, Reference, Role},
    status::{self, Status},
};
use crate::{
    api::{Command, ObjectRef, Target},
    cluster::{Kind, Meta, Owner},
};

/// Sorted so that the objects of one kind and namespace stand together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id {
    pub kind: String,
    pub group: String,
    pub namespace: String,
    pub name: String,
}

impl Id {
    /// `api_version` may be a group with a slash after it.
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self { kind: kind.to_owned(), group: group.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(target: &Target) -> Self {
        Self::new(&target.api_version, &target.kind, &target.namespace, &target.name)
    }

    pub fn of_owner(owner: &Owner, namespace: &str) -> Self {
        Self::new(&owner.api_version, &owner.kind, namespace, &owner.name)
    }

    /// Of one of Kubernetes' own kinds.
    pub fn is(&self, kind: &str) -> bool {
        self.kind == kind && is_built_in(&self.group)
    }

    pub fn is_workload(&self) -> bool {
        self.group == "apps" && ["DaemonSet", "Deployment", "StatefulSet"].contains(&self.kind.as_str())
    }
}

impl From<&Id> for ObjectRef {
    /// It has the group, and no version.
    fn from(id: &Id) -> Self {
        Self { api_version: format!("{}/", id.group), ..Self::new(&id.kind, &id.namespace, &id.name) }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        ObjectRef::from(self).fmt(f)
    }
}

pub struct Item {
    pub id: Id,
    /// In the version that was read.
    pub kind: Rc<Kind>,
    pub meta: Meta,
    pub generate_name: String,
    pub status: Status,
    pub references: Vec<Reference>,
    /// The namespace into which it deploys, if it names one.
    pub target_namespace: String,
    /// The excerpt, for Kubernetes' own kinds.
    json: String,
}

/// The tool that has applied an object without owning it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Applier {
    Helm,
    FluxHelm,
    FluxKustomize,
    ArgoCd,
}

impl Item {
    pub fn read(kind: &Rc<Kind>, excerpt: &Value) -> Option<Self> {
        let meta = Meta::deserialize(&excerpt["metadata"]).ok().filter(|meta| !meta.name.is_empty())?;
        let (api_version, spec) = (text(&excerpt["apiVersion"]), &excerpt["spec"]);
        let kind = match api_version.rsplit('/').next() {
            Some(version) if version != kind.preferred_version => {
                Rc::new(Kind { preferred_version: version.to_owned().into(), ..Kind::clone(kind) })
            }
            _ => kind.clone(),
        };
        Some(Self {
            id: Id::new(&api_version, &kind.name, &meta.namespace, &meta.name),
            json: if is_built_in(&kind.group) { excerpt.to_string() } else { String::new() },
            kind,
            generate_name: text(&excerpt["metadata"]["generateName"]),
            status: status::read(excerpt, &meta),
            references: references::read(excerpt),
            target_namespace: text(&spec["targetNamespace"]) + &text(&spec["destination"]["namespace"]),
            meta,
        })
    }

    /// `None` if it has another form than its kind should.
    pub fn view<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.json).ok()
    }

    pub fn target(&self) -> Target {
        self.kind.target(&self.meta)
    }

    pub fn kubectl(&self, verb: &str) -> Command {
        self.kind.kubectl(verb, &self.meta.namespace, &self.meta.name)
    }

    /// When it was made, or its spec last changed, as far as its metadata tells.
    pub fn changed_at(&self) -> jiff::Timestamp {
        self.meta.last_changed().max(self.meta.creation_timestamp).unwrap_or_default()
    }

    /// Each with the namespace, where that is known, and the name of its release or application.
    pub fn appliers(&self) -> impl Iterator<Item = (Applier, &str, &str)> {
        let meta = &self.meta;
        let of_flux = |applier, prefix: &str| {
            Some((applier, meta.label(&format!("{prefix}/namespace"))?, meta.label(&format!("{prefix}/name"))?))
        };
        // Helm does not annotate its hooks.
        let hook_of = meta
            .label("app.kubernetes.io/instance")
            .filter(|_| meta.label("app.kubernetes.io/managed-by") == Some("Helm"));
        let release = meta.annotation("meta.helm.sh/release-name").or(hook_of);
        let release_namespace = meta.annotation("meta.helm.sh/release-namespace").unwrap_or(&meta.namespace);
        let tracked =
            meta.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next()?.rsplit('_').next());
        let appliers = [
            release.map(|name| (Applier::Helm, release_namespace, name)),
            of_flux(Applier::FluxHelm, "helm.toolkit.fluxcd.io"),
            of_flux(Applier::FluxKustomize, "kustomize.toolkit.fluxcd.io"),
            tracked.or(meta.label("argocd.argoproj.io/instance")).map(|name| (Applier::ArgoCd, "", name)),
        ];
        appliers.into_iter().flatten()
    }

    /// Whose it says that it is: a word that ends in their kind, and their name.
    pub fn assignments(&self) -> impl Iterator<Item = (&str, &str)> {
        let served = self.references.iter().filter(|it| it.role == Role::Serves).filter_map(|it| match &it.kind {
            KindHint::Named(kind) => Some((kind.as_str(), it.name.as_str())),
            KindHint::FromKey(_) => None,
        });
        // A custom resource with such a label, as a backup is, more often needs the one that it names.
        let labels = self.meta.labels.iter().filter(|_| is_built_in(&self.id.group) && !self.id.is("Secret"));
        let labels =
            labels.filter_map(|(key, value)| Some((key.split_once('/')?.1.strip_suffix("-name")?, value.as_str())));
        served.chain(labels)
    }

    /// As [`Self::appliers`] names it, if it applies others.
    pub fn as_applier(&self) -> Option<(Applier, &str, &str)> {
        let Id { kind, group, namespace, name } = &self.id;
        Some(match (group.as_str(), kind.as_str()) {
            ("", "Secret") if self.meta.label("owner") == Some("helm") => {
                (Applier::Helm, namespace, self.meta.label("name")?)
            }
            ("helm.toolkit.fluxcd.io", "HelmRelease") => (Applier::FluxHelm, namespace, name),
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => (Applier::FluxKustomize, namespace, name),
            ("argoproj.io", "Application") => (Applier::ArgoCd, "", name),
            _ => return None,
        })
    }
}
