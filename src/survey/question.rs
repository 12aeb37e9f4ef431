//! What a survey is asked about one cluster, once the cluster has said which kinds it has.

use std::collections::{BTreeMap, BTreeSet};

use super::{Only, Selection};
use crate::{
    cluster::{
        Kind, Labels, Reader, Resource, Scope, Served,
        dump::{Coverage, Tally},
    },
    objects::Pod,
    runbooks::{
        Registry,
        health::{Id, Item, Reading, Snapshot, Want, reading_of},
    },
};

pub struct Question {
    pub selection: Selection,
    /// Empty for all.
    pub namespace: String,
}

impl Question {
    /// A dump holds more than `collect` was asked about, as the way to roots. Its own question stands until replaced.
    pub fn new(reader: &Reader, selection: &Selection, namespace: &str, served: &[Served]) -> Self {
        let mut question = Self { selection: selection.clone(), namespace: namespace.to_owned() };
        if let Some(stored) = reader.coverage().filter(|_| selection.only.is_none()) {
            if namespace.is_empty() {
                question.namespace.clone_from(&stored.namespace);
                question.selection.namespace = stored.is_for_namespace_alone.then(|| stored.namespace.clone());
            }
            question.selection.only = stored.only.as_ref().and_then(|only| only.parse().ok());
            question.selection.selector = selection.selector.clone().or(stored.selector.clone());
        }
        question.selection.only.iter_mut().for_each(|only: &mut Only| only.learn_from(served));
        question
    }

    pub fn as_coverage(&self) -> Coverage {
        let Selection { only, selector, namespace, .. } = &self.selection;
        Coverage {
            namespace: self.namespace.clone(),
            is_for_namespace_alone: namespace.is_some(),
            only: only.as_ref().map(|only| only.text.clone()),
            selector: selector.clone(),
            ..Coverage::default()
        }
    }

    pub fn is_about_pods(&self) -> bool {
        self.selection.only.as_ref().is_some_and(|only| only.means(Pod::KIND))
    }

    fn includes(&self, kind: &Kind, is_in_files: bool) -> bool {
        match (&self.selection.only, reading_of(kind)) {
            (Some(only), _) => only.means(kind) && !kind.is_same_as(Pod::KIND),
            (None, _) if kind.scope == Scope::Cluster && self.selection.namespace.is_some() => false,
            (None, Reading::Judged) => true,
            (None, Reading::OnRequest) => is_in_files,
            (None, Reading::Evidence | Reading::Configuration) => false,
        }
    }

    /// All that must be read before anything is judged.
    pub fn first_wants(&self, snapshot: &Snapshot) -> Vec<Want> {
        let kinds = snapshot.kinds.iter().filter(|kind| self.includes(kind, !snapshot.is_complete));
        let mut wants: Vec<_> = kinds.map(|kind| Want::objects(kind, &self.namespace)).collect();
        if !snapshot.kinds.is_empty() && (self.selection.only.is_none() || self.is_about_pods()) {
            wants.extend([Want::Warnings(self.namespace.clone()), Want::Pods(self.namespace.clone())]);
        }
        wants
    }

    pub fn covers(&self, id: &Id, labels: &Labels) -> bool {
        (self.namespace.is_empty() || id.namespace.is_empty() || id.namespace == self.namespace)
            && self.selection.name().is_none_or(|name| name == id.name)
            && self.selection.selector.as_ref().is_none_or(|selector| selector.matches(labels))
    }

    fn items<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Item> {
        snapshot
            .items()
            .filter(|item| self.includes(&item.kind, !snapshot.is_complete) && self.covers(&item.id, &item.meta.labels))
    }

    pub fn is_ignored(&self, snapshot: &Snapshot, id: &Id) -> bool {
        let is_annotated = |id: &Id| snapshot.read_item(id).is_some_and(|item| item.meta.is_ignored());
        let of_pod = snapshot.pod_signs.get(id).is_some_and(|pods| pods.is_ignored);
        self.selection.name().is_none()
            && (of_pod || is_annotated(id) || snapshot.ignored_namespaces.contains(&id.namespace))
    }

    /// The objects to judge by the conventions, and the owners of unhealthy pods.
    pub fn subjects(&self, snapshot: &Snapshot) -> BTreeSet<Id> {
        let items = self.items(snapshot).map(|item| &item.id).filter(|id| !id.is_workload());
        let of_pods = snapshot.pod_signs.iter().filter(|(id, pods)| {
            let kind = Kind::declared(&pods.owner.api_version, &pods.owner.kind);
            let has_runbook = id.is_workload() && snapshot.read_item(id).is_some();
            !has_runbook && self.selection.includes(&kind) && self.covers(id, &pods.labels)
        });
        items.chain(of_pods.map(|(id, _)| id)).filter(|id| !self.is_ignored(snapshot, id)).cloned().collect()
    }

    /// Counts the kinds that no runbook has.
    pub fn count(&self, snapshot: &Snapshot, runbooks: &Registry, tally: &mut Tally) {
        let mut by_kind = BTreeMap::<(&str, &str), Vec<&Item>>::new();
        self.items(snapshot).for_each(|item| by_kind.entry((&item.id.kind, &item.id.group)).or_default().push(item));
        let of_runbooks = runbooks.target_kinds();
        for ((kind, group), items) in &by_kind {
            let is_shared = !group.is_empty()
                && (by_kind.keys().any(|other| other.0 == *kind && other.1 != *group)
                    || of_runbooks.iter().any(|it| it.name == *kind));
            let name = if is_shared { format!("{kind}.{group}") } else { (*kind).to_owned() };
            let ignored = items.iter().filter(|item| self.is_ignored(snapshot, &item.id)).count();
            if of_runbooks.iter().any(|it| (&*it.name, &*it.group) == (*kind, *group)) {
                continue;
            } else if items.iter().any(|item| item.can_be_judged()) {
                *tally.checked.entry(name).or_default() += items.len() - ignored;
                tally.ignored += ignored;
            } else {
                tally.not_checked.insert(name);
            }
        }
        let pods = snapshot.read_pods().filter(|pod| self.covers(&Id::of(&pod.target()), &pod.metadata.labels)).count();
        if pods > 0 && (self.selection.only.is_none() || self.is_about_pods()) {
            tally.checked.insert("Pod".to_owned(), pods);
        }
        // A cluster serves many a kind of which it has no object, and files only those that they hold.
        let is_passed_over = |kind: &&std::rc::Rc<Kind>| match reading_of(kind) {
            _ if self.selection.only.is_some()
                || (kind.scope == Scope::Cluster && self.selection.namespace.is_some()) =>
            {
                false
            }
            Reading::OnRequest => snapshot.is_complete,
            Reading::Configuration => !snapshot.is_complete,
            Reading::Judged | Reading::Evidence => false,
        };
        tally.not_checked.extend(snapshot.kinds.iter().filter(is_passed_over).map(|kind| kind.name.to_string()));
    }
}
