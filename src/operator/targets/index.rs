//! An entry for every watched target of one cluster: enough to count what each policy governs, and to open a ring.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::health::{Seen, TargetHealth};
use crate::{
    cluster::{Labels, ObjectName, decode},
    engine::{
        Key, RunbookId, WatchSource,
        gate::{Candidate, Policies, candidates},
    },
    runbooks::Registry,
};
use jiff::Timestamp;
use kube::ResourceExt;

struct TargetEntry {
    /// As JSON, which takes a fraction of a map's memory.
    labels: Box<str>,
    /// Only in a managed cluster.
    health: Option<Box<TargetHealth>>,
}

/// What one policy governs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicyCounts {
    pub governed: u32,
    /// For each policy that outranks it, on how many targets.
    pub outranked_by: BTreeMap<String, u32>,
}

#[derive(Default)]
pub struct Targets {
    /// By `namespace/name`.
    entries: BTreeMap<WatchSource, BTreeMap<Box<str>, TargetEntry>>,
    /// Their labels, while some policy selects by those.
    namespaces: BTreeMap<String, Labels>,
    /// By policy name. `None` once it may be out of date.
    shares: Option<Rc<BTreeMap<String, PolicyCounts>>>,
}

fn path(namespace: &str, name: &str) -> Box<str> {
    format!("{namespace}/{name}").into()
}

fn is_within(path: &str, namespace: &str) -> bool {
    namespace.is_empty() || path.split_once('/').is_some_and(|(own, _)| own == namespace)
}

impl TargetEntry {
    /// The strongest first.
    fn candidates<'a>(
        &self,
        targets: &Targets,
        policies: &'a Policies,
        id: RunbookId,
        namespace: &str,
        name: &str,
    ) -> Vec<Candidate<'a>> {
        let mut found = candidates(&policies.readable, id, namespace, name);
        found.retain(|candidate| {
            targets.namespaces.get(namespace).is_none_or(|labels| candidate.admits_namespace(labels))
        });
        found.retain(|candidate| candidate.may_govern(|| decode::<Labels>(&self.labels).unwrap_or_default()));
        found
    }
}

impl Targets {
    /// Returns whether the counts may have changed.
    pub fn see(
        &mut self,
        source: &WatchSource,
        (namespace, name): (&str, &str),
        labels: &str,
        seen: Option<Seen>,
        now: Timestamp,
    ) -> bool {
        let entries = self.entries.entry(source.clone()).or_default();
        let earlier = entries.remove(&path(namespace, name));
        let health =
            seen.map(|seen| TargetHealth::next(earlier.as_ref().and_then(|it| it.health.as_deref()), seen, now));
        entries.insert(path(namespace, name), TargetEntry { labels: labels.into(), health: health.map(Box::new) });
        let is_new = earlier.is_none_or(|earlier| &*earlier.labels != labels);
        self.shares.take_if(|_| is_new);
        is_new
    }

    pub fn remove(&mut self, source: &WatchSource, namespace: &str, name: &str) {
        self.entries.get_mut(source).map(|entries| entries.remove(&path(namespace, name)));
        self.count_again();
    }

    pub fn names(&self, source: &WatchSource) -> impl Iterator<Item = ObjectName> {
        self.entries.get(source).into_iter().flat_map(BTreeMap::keys).map(|path| ObjectName::of_path(path))
    }

    pub fn forget(&mut self, source: &WatchSource, namespace: &str) {
        self.entries
            .get_mut(source)
            .into_iter()
            .for_each(|entries| entries.retain(|path, _| !is_within(path, namespace)));
        self.entries.retain(|_, entries| !entries.is_empty());
        self.count_again();
    }

    /// `None` for one that is gone. Returns whether that is news.
    pub fn see_namespace(&mut self, name: &str, labels: Option<Labels>) -> bool {
        let earlier = match labels.clone() {
            Some(labels) => self.namespaces.insert(name.to_owned(), labels),
            None => self.namespaces.remove(name),
        };
        self.shares.take_if(|_| earlier != labels);
        earlier != labels
    }

    pub fn known_namespaces(&self) -> Vec<String> {
        self.namespaces.keys().cloned().collect()
    }

    pub fn namespaces_in_use(&self) -> BTreeSet<String> {
        let namespaces = self.entries.values().flat_map(BTreeMap::keys).filter_map(|path| path.split_once('/'));
        namespaces.map(|(namespace, _)| namespace).filter(|it| !it.is_empty()).map(str::to_owned).collect()
    }

    pub fn count_again(&mut self) {
        self.shares = None;
    }

    fn lines_of(&self, key: &Key) -> impl Iterator<Item = &TargetEntry> {
        let path = path(&key.namespace, &key.name);
        let of_kind = self.entries.iter().filter(|(source, _)| source.kind.is_same_as(&key.kind));
        of_kind.filter_map(move |(_, entries)| entries.get(&path))
    }

    /// One from each watch that sees the key's object, whichever cluster the key names.
    pub fn health_of(&self, key: &Key) -> impl Iterator<Item = &TargetHealth> {
        self.lines_of(key).filter_map(|entry| entry.health.as_deref())
    }

    pub fn likely_policy<'a>(&self, key: &Key, policies: &'a Policies) -> Option<Candidate<'a>> {
        self.lines_of(key).next()?.candidates(self, policies, key.id(), &key.namespace, &key.name).first().copied()
    }

    /// One for each watched object of a kind, in no cluster.
    pub fn keys_of(&self, problem: crate::api::Problem, kind: &crate::cluster::Kind) -> impl Iterator<Item = Key> {
        let of_kind =
            self.entries.iter().filter(move |(source, _)| source.kind.is_same_as(kind) && source.owner.is_empty());
        of_kind.flat_map(move |(source, entries)| {
            let names = entries.keys().filter_map(|path| path.split_once('/'));
            names.map(move |(namespace, name)| Key::new(RunbookId::from(problem), source.kind.clone(), namespace, name))
        })
    }

    pub fn may_be_governed_by(&self, key: &Key, policies: &Policies, policy: &str) -> bool {
        let found =
            self.lines_of(key).flat_map(|it| it.candidates(self, policies, key.id(), &key.namespace, &key.name));
        found.into_iter().any(|candidate| candidate.policy.metadata.name.as_deref() == Some(policy))
    }

    /// Until a namespace has been read, a policy that asks for its labels is taken to match, and to outrank nothing.
    pub fn shares(&mut self, policies: &Policies, runbooks: &Registry) -> Rc<BTreeMap<String, PolicyCounts>> {
        if let Some(shares) = &self.shares {
            return shares.clone();
        }
        let count = || {
            let mut shares = BTreeMap::<String, PolicyCounts>::new();
            for (source, entries) in &self.entries {
                let ids = runbooks.seen_by(source);
                for (path, entry) in entries {
                    let (namespace, name) = path.split_once('/').unwrap_or_default();
                    let mut standings = BTreeSet::new();
                    for id in &ids {
                        let mut stronger = None;
                        for candidate in entry.candidates(self, policies, id.clone(), namespace, name) {
                            standings.insert((candidate.policy.name_any(), stronger.clone()));
                            let is_sure =
                                !candidate.asks_for_namespace_labels() || self.namespaces.contains_key(namespace);
                            stronger = stronger.or(is_sure.then(|| candidate.policy.name_any()));
                        }
                    }
                    for (policy, stronger) in standings {
                        let share = shares.entry(policy).or_default();
                        *stronger.map_or(&mut share.governed, |name| share.outranked_by.entry(name).or_default()) += 1;
                    }
                }
            }
            Rc::new(shares)
        };
        let shares = count();
        self.shares.insert(shares).clone()
    }
}
