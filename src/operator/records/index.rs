//! An entry for every record, from which budgets are counted.
//!
//! It learns from our own writes as well as from the watch, so a watch that lags cannot break a limit.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::{Author, RecordEntry};
use crate::{
    api::{ClusterId, HoldReason, Phase, Remediation},
    engine::{
        Key,
        gate::{BUDGET_MEMORY, Load, Rival},
    },
    runbooks::Registry,
};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// The two kinds of policy may share a name, and never a budget.
#[derive(Clone, Copy)]
pub struct PolicyId<'a> {
    pub name: &'a str,
    pub is_multi_cluster: bool,
}

pub struct RecordIndex {
    install: String,
    entries: BTreeMap<String, RecordEntry>,
    open: BTreeMap<ClusterId, BTreeSet<(Key, String)>>,
    /// Names that we have asked to create and not yet seen. `None` until the first list is in.
    expected: Option<BTreeSet<String>>,
}

impl RecordIndex {
    pub fn new(install: &str) -> Self {
        Self { install: install.to_owned(), entries: BTreeMap::new(), open: BTreeMap::new(), expected: None }
    }

    pub fn first_list_done(&mut self) {
        self.expected.get_or_insert_default();
    }

    pub fn expect(&mut self, name: &str) {
        self.expected.get_or_insert_default().insert(name.to_owned());
    }

    /// Returns the keys that should be looked at because of the change.
    pub fn learn(&mut self, record: &Remediation, runbooks: &Registry) -> Vec<Key> {
        let name = record.name_any();
        let Some(mut entry) = RecordEntry::of(record, &self.install, runbooks) else { return Vec::new() };
        let known = self.entries.get(&name);
        if known.is_some_and(|known| known.version >= entry.version) {
            return Vec::new();
        }
        if let Some(known) = known.filter(|known| known.uid == entry.uid) {
            (entry.author, entry.reserved) = (known.author, known.reserved);
        } else if entry.author == Author::ThisInstall
            && self.expected.as_mut().is_some_and(|names| !names.remove(&name))
        {
            entry.author = Author::Forger;
        }
        let before = self.take(&name);
        let mut wake = before.as_ref().map(|before| self.unblocked_by(before, Some(&entry))).unwrap_or_default();
        if entry.is_managed() && entry.has_failed() && !before.as_ref().is_some_and(RecordEntry::has_failed) {
            wake.extend(
                self.open_entries()
                    .map(|(_, it)| it)
                    .filter(|it| it.is_managed() && it.is_running())
                    .map(|it| it.key.clone()),
            );
        }
        if entry.is_open_here() {
            self.open.entry(entry.key.cluster.clone()).or_default().insert((entry.key.clone(), name.clone()));
            // Our own status writes leave the generation alone, so they wake nothing.
            if before.is_none_or(|before| before.generation != entry.generation) {
                wake.push(entry.key.clone());
            }
        }
        self.entries.insert(name, entry);
        wake
    }

    /// Returns the entry, and the keys that should be looked at.
    pub fn forget(&mut self, name: &str) -> Option<(RecordEntry, Vec<Key>)> {
        let entry = self.take(name)?;
        let mut wake = self.unblocked_by(&entry, None);
        wake.extend(entry.closed_at.is_none().then(|| entry.key.clone()));
        Some((entry, wake))
    }

    fn take(&mut self, name: &str) -> Option<RecordEntry> {
        let entry = self.entries.remove(name)?;
        if let Some(open) = self.open.get_mut(&entry.key.cluster) {
            open.remove(&(entry.key.clone(), name.to_owned()));
            if open.is_empty() {
                self.open.remove(&entry.key.cluster);
            }
        }
        Some(entry)
    }

    /// The next in entry. It wakes the one after it in turn, so a freed place does not stir a thousand records.
    fn unblocked_by(&self, before: &RecordEntry, now: Option<&RecordEntry>) -> Vec<Key> {
        let queued = |entry: &RecordEntry| matches!(entry.hold, Some(HoldReason::Busy | HoldReason::Halted));
        let mattered = queued(before) || matches!(before.phase, Phase::Running | Phase::Failed);
        if !mattered || now.is_some_and(|now| (now.phase, now.hold) == (before.phase, before.hold)) {
            return Vec::new();
        }
        // In managed clusters, each target and ring has a queue of its own, behind its first cluster.
        let mut queues = BTreeSet::new();
        let peers = self.open_entries().map(|(_, entry)| entry).filter(|entry| {
            queued(entry)
                && entry.uid != before.uid
                && (&entry.policy, entry.is_managed()) == (&before.policy, before.is_managed())
        });
        let heads = peers.filter(|entry| {
            let change = entry.is_managed().then_some((&entry.ring, &entry.key.namespace, &entry.key.name));
            queues.insert((&entry.reason, change))
        });
        heads.map(|entry| entry.key.clone()).collect()
    }

    pub fn reserve(&mut self, name: &str, policy: &str) {
        if let Some(entry) = self.entries.get_mut(name) {
            (entry.reserved, entry.policy) = (true, policy.to_owned());
        }
    }

    /// For when the record has just been read or written, so that its entry is known to be true.
    pub fn release(&mut self, name: &str) {
        if let Some(entry) = self.entries.get_mut(name) {
            entry.reserved = false;
        }
    }

    pub fn get(&self, name: &str) -> Option<&RecordEntry> {
        self.entries.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.entries.keys()
    }

    /// A forged record comes first, to be closed and out of the way.
    pub fn open_record(&self, key: &Key) -> Option<String> {
        let names =
            self.open.get(&key.cluster)?.range((key.clone(), String::new())..).take_while(|(open, _)| open == key);
        let found = names.filter_map(|(_, name)| Some((name, self.entries.get(name)?.author)));
        found.min_by_key(|(_, author)| *author != Author::Forger).map(|(name, _)| name.clone())
    }

    /// Whether this is the key's open record, with no change to it seen or on its way since this version.
    pub fn is_open_at(&self, key: &Key, name: &str, version: &str) -> bool {
        let is_unchanged = |entry: &RecordEntry| !entry.reserved && version.parse() == Ok(entry.version);
        self.open_record(key).is_some_and(|open| open == name) && self.entries.get(name).is_some_and(is_unchanged)
    }

    /// Whether a change of ours may stand on the key's target.
    pub fn may_be_in_force(&self, key: &Key) -> bool {
        let entry = self.open_record(key).and_then(|name| self.entries.get(&name));
        entry.is_some_and(|entry| entry.is_running() || (entry.has_run && entry.phase == Phase::Failed))
    }

    pub fn open_keys(&self) -> impl Iterator<Item = &Key> {
        self.open.values().flatten().map(|(key, _)| key)
    }

    pub fn open_keys_in(&self, cluster: &ClusterId) -> impl Iterator<Item = &Key> + use<'_> {
        self.open.get(cluster).into_iter().flatten().map(|(key, _)| key)
    }

    /// This install's, with their names.
    pub fn own_entries(&self) -> impl Iterator<Item = (&String, &RecordEntry)> {
        self.entries.iter().filter(|(_, entry)| entry.author == Author::ThisInstall)
    }

    pub fn open_entries(&self) -> impl Iterator<Item = (&String, &RecordEntry)> {
        self.own_entries().filter(|(_, entry)| entry.closed_at.is_none())
    }

    /// Whether a record must not open: it has one, or its symptom may come from a repair of ours that is under way.
    pub fn is_taken(&self, key: &Key, target_uid: &str) -> bool {
        let is_same_object = |entry: &RecordEntry| entry.target_uid == target_uid && entry.key.cluster == key.cluster;
        self.open_entries().any(|(_, entry)| is_same_object(entry) && (entry.key == *key || entry.is_repairing()))
    }

    /// A record that is repairing the same object, or an older one by which another install has the same problem.
    fn rival(&self, own_name: &str, own: &RecordEntry) -> Option<Rival> {
        let came_first = |name: &str, entry: &RecordEntry| {
            entry.author == Author::OtherInstall
                && entry.key == own.key
                && !own.has_open_attempt
                && (entry.created_at, name) < (own.created_at, own_name)
        };
        let (name, entry) = self.entries.iter().find(|(name, entry)| {
            let is_other = *name != own_name && entry.author != Author::Forger && entry.closed_at.is_none();
            is_other
                && (&entry.target_uid, &entry.key.cluster) == (&own.target_uid, &own.key.cluster)
                && (entry.is_repairing() || came_first(name, entry))
        })?;
        Some(Rival {
            record: name.clone(),
            install: (entry.author == Author::OtherInstall).then(|| entry.install.clone()),
        })
    }

    /// The lowest number above every record whose name has this stem.
    pub fn next_sequence(&self, stem: &str) -> u64 {
        let numbers = self.entries.keys().filter_map(|name| name.strip_prefix(stem)?.parse::<u32>().ok());
        numbers.max().map_or(1, |highest| u64::from(highest) + 1)
    }

    pub fn failed_under(&self, policy: PolicyId) -> impl Iterator<Item = (&String, &RecordEntry)> {
        let is_under =
            move |entry: &RecordEntry| entry.policy == policy.name && entry.is_managed() == policy.is_multi_cluster;
        self.open_entries().filter(move |(_, entry)| entry.has_failed() && is_under(entry))
    }

    pub fn load(&self, own_name: &str, policy: &str, now: Timestamp) -> Load {
        let Some(own) = self.entries.get(own_name) else { return Load::default() };
        let mut load = Load { rival: self.rival(own_name, own), ..Load::default() };
        for (name, entry) in self.own_entries().filter(|(_, entry)| entry.is_managed() == own.is_managed()) {
            for (start, charged) in &entry.starts {
                load.started_this_hour += u32::from(charged == policy && now.duration_since(*start) < HOUR);
                load.attempts_on_target +=
                    u32::from(entry.key == own.key && now.duration_since(*start) < BUDGET_MEMORY);
            }
            if name != own_name && entry.policy == policy && entry.closed_at.is_none() {
                load.running += u32::from(entry.is_running());
                load.started_this_hour += u32::from(entry.is_running() && !entry.has_open_attempt);
                load.failed += u32::from(entry.has_failed());
            }
        }
        load
    }

    /// Closed records past the age or the count, as names and uids. One that a budget still counts is kept.
    pub fn prunable(&self, keep_for: SignedDuration, keep: usize, now: Timestamp) -> Vec<(String, String)> {
        let ours = self.entries.iter().filter(|(_, entry)| entry.author != Author::OtherInstall);
        let mut closed: Vec<_> = ours.filter_map(|(name, entry)| Some((entry.closed_at?, name, entry))).collect();
        closed.sort_by_key(|(closed_at, ..)| std::cmp::Reverse(*closed_at));
        let surplus = closed
            .into_iter()
            .enumerate()
            .filter(|(rank, (at, ..))| *rank >= keep || now.duration_since(*at) > keep_for);
        let uncounted =
            |entry: &RecordEntry| entry.starts.iter().all(|(start, _)| now.duration_since(*start) >= BUDGET_MEMORY);
        surplus
            .filter(|(_, (.., entry))| uncounted(entry))
            .map(|(_, (_, name, entry))| (name.clone(), entry.uid.clone()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        engine::gate::Load,
        runbooks::Registry,
        testing::{record, time},
    };
    use jiff::SignedDuration;

    fn index(records: &[(&str, &str)]) -> RecordIndex {
        let mut index = RecordIndex::new("unsnag");
        records.iter().for_each(|(name, status)| drop(index.learn(&record(name, status), &Registry::built_in())));
        index.first_list_done();
        index
    }

    fn attempt(day: u8) -> String {
        format!(
            "attempts: [{{number: 1, action: ReplacePods, policy: p, subject: s, startedAt: '2026-01-0{day}T09:30:00Z'}}]"
        )
    }

    #[test]
    fn a_place_is_taken_before_its_write_lands_and_a_late_event_does_not_free_it() {
        let mut index = index(&[("a", "phase: Waiting"), ("b", "phase: Waiting")]);
        index.reserve("a", "p");
        assert_eq!(
            index.load("b", "p", time("10:00:00")),
            Load { running: 1, started_this_hour: 1, ..Load::default() }
        );
        let mut saved = record("a", "phase: Running");
        saved.metadata.resource_version = Some("9".into());
        index.learn(&saved, &Registry::built_in());
        index.release("a");
        index.learn(&record("a", "phase: Waiting"), &Registry::built_in());
        assert_eq!(index.load("b", "p", time("10:00:00")).running, 1);
        assert_eq!(index.load("a", "p", time("10:00:00")).running, 0);
    }

    #[test]
    fn a_record_that_we_did_not_create_counts_for_nothing() {
        let mut index = index(&[("a", "phase: Waiting")]);
        index.learn(&record("b", "phase: Running"), &Registry::built_in());
        assert_eq!(index.get("b").unwrap().author, Author::Forger);
        assert_eq!(index.load("a", "p", time("10:00:00")), Load::default());
    }

    #[test]
    fn pruning_spares_the_open_the_newest_and_the_counted() {
        let closed = |day: u8, rest: &str| format!("phase: Succeeded, closedAt: '2026-01-0{day}T09:40:00Z', {rest}");
        let index = index(&[
            ("open", "phase: Failed"),
            ("newest", "phase: Resolved, closedAt: '2026-01-05T09:50:00Z'"),
            ("counted", &closed(5, &attempt(5))),
            ("spent", &closed(3, &attempt(3))),
        ]);
        let names = |hours, keep| {
            let prunable = index.prunable(SignedDuration::from_hours(hours), keep, time("10:00:00"));
            prunable.into_iter().map(|(name, _)| name).collect::<Vec<_>>()
        };
        assert_eq!(names(100, 1), ["spent"]);
        assert_eq!(names(0, 9), ["newest", "spent"]);
        assert!(names(100, 9).is_empty());
    }
}
