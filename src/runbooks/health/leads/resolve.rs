//! Finds the object that a reference means.

use std::{cmp::Reverse, rc::Rc};

use crate::{
    api::ObjectRef,
    cluster::{Kind, Scope},
    runbooks::health::{
        item::{Id, Item},
        kinds::{Reading, is_built_in, reading_of, shared_labels},
        references::{KindHint, Reference},
        snapshot::Snapshot,
    },
};

impl Id {
    pub(super) fn within(kind: &Kind, namespace: &str, name: &str) -> Self {
        let namespace = if kind.scope == Scope::Cluster { "" } else { namespace };
        Self::new(&kind.preferred_api_version(), &kind.name, namespace, name)
    }
}

impl Snapshot {
    /// The object may not exist. `None` if the cluster has no such kind, or the kind has no health.
    pub(in crate::runbooks::health) fn resolve(&self, from: &Item, reference: &Reference) -> Option<Id> {
        let namespace = if reference.namespace.is_empty() { &from.id.namespace } else { &reference.namespace };
        if reference.is_to_a_secret() {
            return Some(Id::new("v1", "Secret", namespace, &reference.name)).filter(|_| !namespace.is_empty());
        }
        let is_kin = |kind: &Kind| shared_labels(&kind.group, &from.id.group) >= 2;
        let mut kinds: Vec<&Rc<Kind>> = match &reference.kind {
            KindHint::Named(name) => self
                .kinds_called(name)
                .filter(|kind| reference.group.is_empty() || kind.group == reference.group)
                .collect(),
            KindHint::FromKey(stem) => {
                let exact = self.kinds_called(stem).filter(|kind| is_built_in(&kind.group) || is_kin(kind));
                let by_ending = self.kinds.iter().filter(|kind| {
                    is_kin(kind) && !is_built_in(&kind.group) && kind.name.to_lowercase().ends_with(stem)
                });
                exact.chain(by_ending).collect()
            }
        };
        kinds.retain(|kind| {
            reading_of(kind) == Reading::Judged && (kind.scope == Scope::Cluster || !namespace.is_empty())
        });
        // A reference without a group is to its own project, or else to Kubernetes.
        let is_core_by_default = |kind: &Kind| kind.name == "Service" && kind.group.is_empty();
        kinds.sort_by_key(|kind| (!is_core_by_default(kind), Reverse(shared_labels(&kind.group, &from.id.group))));
        let ids: Vec<_> = kinds.iter().map(|kind| Id::within(kind, namespace, &reference.name)).collect();
        ids.iter().find(|id| self.item(id).is_some()).or(ids.first()).cloned()
    }

    /// What a cause blames may come without its group.
    pub(super) fn identify(&self, object: &ObjectRef) -> Id {
        let given = Id::new(&object.api_version, &object.kind, &object.namespace, &object.name);
        if !object.api_version.is_empty() {
            return given;
        }
        let kinds: Vec<_> = self.kinds_called(&object.kind).collect();
        let ids: Vec<_> = kinds.iter().map(|kind| Id::within(kind, &object.namespace, &object.name)).collect();
        let of_core = ids.iter().find(|id| id.group.is_empty());
        of_core.or_else(|| ids.iter().find(|id| self.item(id).is_some())).or(ids.first()).cloned().unwrap_or(given)
    }
}
