//! A line for every record, from which budgets are counted.
//!
//! It learns from our own writes as well as from the watch, so a watch that lags cannot break a limit.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::Key;
use crate::{
    api::{HoldReason, INSTALL_LABEL, Phase, Remediation},
    gate::{BUDGET_MEMORY, Load},
    runbooks,
};

const HOUR: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub key: Key,
    pub uid: String,
    pub origin: Origin,
    pub policy: String,
    pub phase: Phase,
    pub hold: Option<HoldReason>,
    pub closed_at: Option<Timestamp>,
    pub has_run: bool,
    target_uid: String,
    version: u64,
    generation: i64,
    /// When each attempt began, and under which policy.
    starts: Vec<(Timestamp, String)>,
    has_open_attempt: bool,
    /// A write that would make it Running is on its way, or its reply was lost.
    reserved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Ours,
    OtherInstall,
    /// It bears our label, and appeared while we led without our creating it.
    Forged,
}

impl Line {
    fn is_running(&self) -> bool {
        self.closed_at.is_none() && (self.reserved || self.phase == Phase::Running)
    }

    pub fn is_open_here(&self) -> bool {
        self.closed_at.is_none() && self.origin != Origin::OtherInstall
    }
}

pub struct Ledger {
    install: String,
    lines: BTreeMap<String, Line>,
    open: BTreeSet<(Key, String)>,
    /// Names that we have asked to create and not yet seen. `None` until the first list is in.
    expected: Option<BTreeSet<String>>,
}

impl Ledger {
    pub fn new(install: &str) -> Self {
        Self { install: install.to_owned(), lines: BTreeMap::new(), open: BTreeSet::new(), expected: None }
    }

    pub fn first_list_done(&mut self) {
        self.expected.get_or_insert_default();
    }

    pub fn expect(&mut self, name: &str) {
        self.expected.get_or_insert_default().insert(name.to_owned());
    }

    /// Returns the keys that should be looked at because of the change.
    pub fn learn(&mut self, record: &Remediation) -> Vec<Key> {
        let name = record.name_any();
        let Some(mut line) = self.line_for(record) else { return Vec::new() };
        let known = self.lines.get(&name);
        if known.is_some_and(|known| known.version >= line.version) {
            return Vec::new();
        }
        if let Some(known) = known.filter(|known| known.uid == line.uid) {
            (line.origin, line.reserved) = (known.origin, known.reserved);
        } else if line.origin == Origin::Ours && self.expected.as_mut().is_some_and(|names| !names.remove(&name)) {
            line.origin = Origin::Forged;
        }
        let before = self.take(&name);
        let mut wake = before.as_ref().map(|before| self.unblocked_by(before, Some(&line))).unwrap_or_default();
        if line.is_open_here() {
            self.open.insert((line.key.clone(), name.clone()));
            // Our own status writes leave the generation alone, so they wake nothing.
            if before.is_none_or(|before| before.generation != line.generation) {
                wake.push(line.key.clone());
            }
        }
        self.lines.insert(name, line);
        wake
    }

    /// Returns the line, and the keys that should be looked at.
    pub fn forget(&mut self, name: &str) -> Option<(Line, Vec<Key>)> {
        let line = self.take(name)?;
        let mut wake = self.unblocked_by(&line, None);
        wake.extend(line.closed_at.is_none().then(|| line.key.clone()));
        Some((line, wake))
    }

    fn take(&mut self, name: &str) -> Option<Line> {
        let line = self.lines.remove(name)?;
        self.open.remove(&(line.key.clone(), name.to_owned()));
        Some(line)
    }

    fn line_for(&self, record: &Remediation) -> Option<Line> {
        let (target, problem) = (&record.spec.target, record.spec.problem);
        let mut kinds = runbooks::of(problem).watches.iter().map(|watch| watch.target);
        let kind = kinds.find(|kind| kind.is(&target.api_version, &target.kind))?;
        let status = record.status.clone().unwrap_or_default();
        Some(Line {
            key: Key { problem, kind, namespace: target.namespace.clone(), name: target.name.clone() },
            uid: record.uid()?,
            origin: if *record.labels().get(INSTALL_LABEL)? == self.install {
                Origin::Ours
            } else {
                Origin::OtherInstall
            },
            phase: status.phase,
            hold: status.reason.parse().ok(),
            closed_at: status.closed_at,
            has_run: status.run.is_some(),
            target_uid: target.uid.clone(),
            version: record.resource_version()?.parse().ok()?,
            generation: record.metadata.generation.unwrap_or_default(),
            starts: status.attempts.iter().map(|attempt| (attempt.started_at, attempt.policy.clone())).collect(),
            has_open_attempt: status.open_attempt().is_some(),
            reserved: false,
            policy: status.policy,
        })
    }

    /// The next in line. It wakes the one after it in turn, so a freed place does not stir a thousand records.
    fn unblocked_by(&self, before: &Line, now: Option<&Line>) -> Vec<Key> {
        let queued = |line: &Line| matches!(line.hold, Some(HoldReason::Busy | HoldReason::Halted));
        let mattered = queued(before) || matches!(before.phase, Phase::Running | Phase::Failed);
        if !mattered || now.is_some_and(|now| (now.phase, now.hold) == (before.phase, before.hold)) {
            return Vec::new();
        }
        let first = |reason| {
            self.open_lines()
                .find(|line| line.policy == before.policy && line.hold == Some(reason) && line.uid != before.uid)
        };
        [HoldReason::Busy, HoldReason::Halted].into_iter().filter_map(first).map(|line| line.key.clone()).collect()
    }

    pub fn reserve(&mut self, name: &str, policy: &str) {
        if let Some(line) = self.lines.get_mut(name) {
            (line.reserved, line.policy) = (true, policy.to_owned());
        }
    }

    /// For when the record has just been read or written, so that its line is known to be true.
    pub fn release(&mut self, name: &str) {
        if let Some(line) = self.lines.get_mut(name) {
            line.reserved = false;
        }
    }

    pub fn get(&self, name: &str) -> Option<&Line> {
        self.lines.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.lines.keys()
    }

    /// A forged record comes first, to be closed and out of the way.
    pub fn open_record(&self, key: &Key) -> Option<(String, Origin)> {
        let names = self.open.range((key.clone(), String::new())..).take_while(|(open, _)| open == key);
        let found = names.filter_map(|(_, name)| Some((name.clone(), self.lines.get(name)?.origin)));
        found.min_by_key(|(_, origin)| *origin != Origin::Forged)
    }

    pub fn open_keys(&self) -> impl Iterator<Item = &Key> {
        self.open.iter().map(|(key, _)| key)
    }

    pub fn open_lines(&self) -> impl Iterator<Item = &Line> {
        self.lines.values().filter(|line| line.closed_at.is_none() && line.origin == Origin::Ours)
    }

    /// Whether a record must not open: its target is under repair, or another install has the problem in hand.
    pub fn is_taken(&self, key: &Key, target_uid: &str) -> bool {
        self.rival("", target_uid).is_some()
            || self
                .lines
                .values()
                .any(|line| line.closed_at.is_none() && line.key == *key && line.target_uid == target_uid)
    }

    fn rival(&self, own_name: &str, target_uid: &str) -> Option<&String> {
        let repairs = |line: &Line| line.is_running() || (line.closed_at.is_none() && line.has_open_attempt);
        let others = self.lines.iter().filter(|(name, line)| *name != own_name && line.origin != Origin::Forged);
        others.filter(|(_, line)| line.target_uid == target_uid && repairs(line)).map(|(name, _)| name).next()
    }

    /// The lowest number above every record whose name has this stem.
    pub fn next_sequence(&self, stem: &str) -> u64 {
        let numbers = self.lines.keys().filter_map(|name| name.strip_prefix(stem)?.parse::<u32>().ok());
        numbers.max().map_or(1, |highest| u64::from(highest) + 1)
    }

    pub fn failed_under(&self, policy: &str) -> usize {
        self.open_lines().filter(|line| line.policy == policy && line.phase == Phase::Failed).count()
    }

    pub fn load(&self, own_name: &str, policy: &str, now: Timestamp) -> Load {
        let Some(own) = self.lines.get(own_name) else { return Load::default() };
        let mut load = Load { rival: self.rival(own_name, &own.target_uid).cloned(), ..Load::default() };
        for (name, line) in self.lines.iter().filter(|(_, line)| line.origin == Origin::Ours) {
            for (start, charged) in &line.starts {
                load.started_this_hour += u32::from(charged == policy && now.duration_since(*start) < HOUR);
                load.attempts_on_target += u32::from(line.key == own.key && now.duration_since(*start) < BUDGET_MEMORY);
            }
            if name != own_name && line.policy == policy && line.closed_at.is_none() {
                load.running += u32::from(line.is_running());
                load.started_this_hour += u32::from(line.is_running() && !line.has_open_attempt);
                load.failed += u32::from(line.phase == Phase::Failed);
            }
        }
        load
    }

    /// Closed records past the age or the count, as names and uids. One that a budget still counts is kept.
    pub fn prunable(&self, keep_for: SignedDuration, keep: usize, now: Timestamp) -> Vec<(String, String)> {
        let ours = self.lines.iter().filter(|(_, line)| line.origin != Origin::OtherInstall);
        let mut closed: Vec<_> = ours.filter_map(|(name, line)| Some((line.closed_at?, name, line))).collect();
        closed.sort_by_key(|(closed_at, ..)| std::cmp::Reverse(*closed_at));
        let surplus = closed
            .into_iter()
            .enumerate()
            .filter(|(rank, (at, ..))| *rank >= keep || now.duration_since(*at) > keep_for);
        let uncounted = |line: &Line| line.starts.iter().all(|(start, _)| now.duration_since(*start) >= BUDGET_MEMORY);
        surplus
            .filter(|(_, (.., line))| uncounted(line))
            .map(|(_, (_, name, line))| (name.clone(), line.uid.clone()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{record, time};

    fn ledger(records: &[(&str, &str)]) -> Ledger {
        let mut ledger = Ledger::new("unsnag");
        records.iter().for_each(|(name, status)| drop(ledger.learn(&record(name, status))));
        ledger.first_list_done();
        ledger
    }

    fn attempt(day: u8) -> String {
        format!(
            "attempts: [{{number: 1, action: ReplacePods, policy: p, subject: s, startedAt: '2026-01-0{day}T09:30:00Z'}}]"
        )
    }

    #[test]
    fn a_place_is_taken_before_its_write_lands_and_a_late_event_does_not_free_it() {
        let mut ledger = ledger(&[("a", "phase: Waiting"), ("b", "phase: Waiting")]);
        ledger.reserve("a", "p");
        assert_eq!(
            ledger.load("b", "p", time("10:00:00")),
            Load { running: 1, started_this_hour: 1, ..Load::default() }
        );
        let mut saved = record("a", "phase: Running");
        saved.metadata.resource_version = Some("9".into());
        ledger.learn(&saved);
        ledger.release("a");
        ledger.learn(&record("a", "phase: Waiting"));
        assert_eq!(ledger.load("b", "p", time("10:00:00")).running, 1);
        assert_eq!(ledger.load("a", "p", time("10:00:00")).running, 0);
    }

    #[test]
    fn a_record_that_we_did_not_create_counts_for_nothing() {
        let mut ledger = ledger(&[("a", "phase: Waiting")]);
        ledger.learn(&record("b", "phase: Running"));
        assert_eq!(ledger.get("b").unwrap().origin, Origin::Forged);
        assert_eq!(ledger.load("a", "p", time("10:00:00")), Load::default());
    }

    #[test]
    fn pruning_spares_the_open_the_newest_and_the_counted() {
        let closed = |day: u8, rest: &str| format!("phase: Succeeded, closedAt: '2026-01-0{day}T09:40:00Z', {rest}");
        let ledger = ledger(&[
            ("open", "phase: Failed"),
            ("newest", "phase: Resolved, closedAt: '2026-01-05T09:50:00Z'"),
            ("counted", &closed(5, &attempt(5))),
            ("spent", &closed(3, &attempt(3))),
        ]);
        let names = |hours, keep| {
            let prunable = ledger.prunable(SignedDuration::from_hours(hours), keep, time("10:00:00"));
            prunable.into_iter().map(|(name, _)| name).collect::<Vec<_>>()
        };
        assert_eq!(names(100, 1), ["spent"]);
        assert_eq!(names(0, 9), ["newest", "spent"]);
        assert!(names(100, 9).is_empty());
    }
}
