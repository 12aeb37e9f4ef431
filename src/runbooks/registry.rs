//! The runbooks that this process knows.

use std::{collections::BTreeSet, rc::Rc};

use super::{addons, control_planes, declared::DeclaredRunbook, greenhouse, placements, workloads};
use crate::{
    api::Problem,
    cluster::{Kind, Namespace, Resource},
    engine::{Key, Runbook, RunbookId, Watch, WatchSource},
};

pub struct Registry {
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    BuiltIn,
    Library,
    User,
}

struct Entry {
    id: RunbookId,
    source: Source,
    runbook: Rc<dyn Runbook>,
    watches: Vec<Watch>,
}

impl Registry {
    pub fn built_in() -> Self {
        let runbooks: [Rc<dyn Runbook>; 8] = [
            Rc::new(workloads::OnDeleteRunbook),
            Rc::new(workloads::StatefulSetRunbook),
            Rc::new(workloads::BlockedRunbook),
            Rc::new(greenhouse::KubeconfigRunbook(Problem::KubeconfigMissing)),
            Rc::new(greenhouse::KubeconfigRunbook(Problem::KubeconfigInvalid)),
            Rc::new(addons::AddonRunbook),
            Rc::new(placements::PlacementRunbook),
            Rc::new(control_planes::ControlPlaneRunbook),
        ];
        let entry = |runbook: Rc<dyn Runbook>| Entry {
            id: runbook.id(),
            source: Source::BuiltIn,
            watches: runbook.watches(),
            runbook,
        };
        Self { entries: runbooks.map(entry).into() }
    }

    /// Takes the place of one with the same name.
    pub fn add(&mut self, runbook: Rc<DeclaredRunbook>, source: Source) {
        self.remove(&runbook.id());
        let built_in = self.entries.iter().filter(|entry| entry.source == Source::BuiltIn).count();
        let position = if runbook.has_repair() { built_in } else { self.entries.len() };
        self.entries.insert(position, Entry { id: runbook.id(), source, watches: runbook.watches(), runbook });
    }

    pub fn remove(&mut self, id: &RunbookId) {
        self.entries.retain(|entry| entry.id != *id);
    }

    fn entry(&self, id: &RunbookId) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.id == *id)
    }

    pub fn get(&self, id: impl Into<RunbookId>) -> Option<Rc<dyn Runbook>> {
        Some(self.entry(&id.into())?.runbook.clone())
    }

    pub fn source_of(&self, id: &RunbookId) -> Option<Source> {
        Some(self.entry(id)?.source)
    }

    /// False once a Runbook is gone, or is about another kind.
    pub fn serves(&self, key: &Key) -> bool {
        self.watches_of(key.id()).any(|watch| watch.target == key.kind)
    }

    /// Where it does not serve the key, one that can only undo.
    pub fn for_key(&self, key: &Key) -> Rc<dyn Runbook> {
        let absent = || Rc::new(DeclaredRunbook::absent(&key.runbook, key.kind.clone())) as Rc<dyn Runbook>;
        self.get(key.id()).filter(|_| self.serves(key)).unwrap_or_else(absent)
    }

    /// Each runbook's watches, so a shared one comes more than once. Problems with repairs come before those without.
    pub fn watches(&self) -> impl Iterator<Item = (&RunbookId, &Watch)> {
        self.entries.iter().flat_map(|entry| entry.watches.iter().map(|watch| (&entry.id, watch)))
    }

    pub fn watches_of(&self, id: impl Into<RunbookId>) -> impl Iterator<Item = &Watch> {
        self.entry(&id.into()).into_iter().flat_map(|entry| &entry.watches)
    }

    pub fn seen_by(&self, source: &WatchSource) -> Vec<RunbookId> {
        self.watches().filter(|(_, watch)| watch.source == *source).map(|(id, _)| id.clone()).collect()
    }

    /// One for each problem that an object can have.
    pub fn keys_of(&self, target: &Kind, namespace: &str, name: &str) -> Vec<Key> {
        let watches = self.watches().filter(|(_, watch)| watch.target.is_same_as(target));
        let mut keys: Vec<_> =
            watches.map(|(id, watch)| Key::new(id.clone(), watch.target.clone(), namespace, name)).collect();
        keys.dedup();
        keys
    }

    /// Each once, however many runbooks name it.
    pub fn target_kinds(&self) -> Vec<Rc<Kind>> {
        let mut seen = BTreeSet::new();
        let kinds = self.watches().map(|(_, watch)| &watch.target);
        kinds.filter(|kind| seen.insert((&kind.group, &kind.name))).cloned().collect()
    }

    /// Every kind that a diagnosis can read.
    pub fn kinds(&self) -> Vec<Kind> {
        let watched = self.watches().map(|(_, watch)| &*watch.source.kind);
        watched
            .chain(self.entries.iter().flat_map(|entry| entry.runbook.evidence()))
            .chain([Namespace::KIND])
            .cloned()
            .collect()
    }
}
