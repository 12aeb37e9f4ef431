//! Gathers what the gate needs to know of a record's other clusters, and confirms it before a repair begins.

use super::state::Hub;
use crate::{
    api::{ClusterId, HoldReason, Phase},
    cluster::{ApiError, Ignored, Object, decode},
    engine::{
        Hold, Key,
        gate::{OpenRecord, RecordSummary, RingGate, RingMember, TargetState, ring_gate},
    },
    operator::{records::RecordEntry, targets::TargetCluster},
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

const CONFIRMED_FOR: Duration = Duration::from_secs(5);
const CONFIRMED_AT_ONCE: usize = 64;
const CONFIRMATION_DEADLINE: Duration = Duration::from_secs(5);
/// How long a watch may take to bring what a read has just shown.
const WATCH_LAG: Duration = Duration::from_secs(2);

/// One cluster's records of one target.
#[derive(Default)]
struct Records {
    summary: RecordSummary,
    done_in_part: Option<(String, Option<Timestamp>)>,
}

impl Records {
    fn add(&mut self, name: &str, entry: &RecordEntry) {
        let summary = &mut self.summary;
        if entry.closed_at.is_some() {
            summary.last_closed_at = summary.last_closed_at.max(entry.closed_at);
            summary.last_succeeded_at =
                summary.last_succeeded_at.max(entry.closed_at.filter(|_| entry.phase == Phase::Succeeded));
        } else if let Some((_, since)) = &entry.done_in_part {
            self.done_in_part = entry.done_in_part.clone();
            summary.last_closed_at = summary.last_closed_at.max(*since);
            summary.last_succeeded_at = summary.last_succeeded_at.max(since.filter(|_| !entry.starts.is_empty()));
        } else {
            let state = match (entry.has_failed(), entry.is_repairing()) {
                (true, _) => OpenRecord::Failed,
                (false, true) => OpenRecord::Repairing,
                (false, false) => OpenRecord::Stuck,
            };
            summary.open = summary.open.take().into_iter().chain([(state, name.to_owned())]).min();
        }
    }
}

fn target_state(cluster: &TargetCluster, key: &Key, records: &Records) -> TargetState {
    if let Some(why) = cluster.why_unreadable(Some(&key.kind)) {
        return TargetState::Unreadable(why);
    }
    let targets = cluster.targets.borrow();
    let Some(first) = targets.health_of(key).next().filter(|health| !health.has_no_pods()) else {
        return TargetState::Absent;
    };
    // The old pods on skipped nodes hold no ring.
    let has_skipped = records.done_in_part.as_ref().is_some_and(|(images, _)| *images == first.images);
    let clocks = targets.health_of(key).map(|it| if has_skipped { it.since.available } else { it.since.well });
    let well_since = clocks.reduce(|a, b| Some(a?.max(b?))).flatten();
    TargetState::Seen { images: first.images.clone(), well_since }
}

fn ring_of(cluster: &TargetCluster, policy: &str) -> Option<usize> {
    cluster.policies.borrow().rings.get(policy).copied()
}

impl Hub {
    pub fn ring_gate(&self, key: &Key, policy: &str, now: Timestamp) -> RingGate {
        let (index, members) = (self.records.index(), self.members.borrow());
        let is_same_target = |other: &Key| {
            (&other.name, &other.namespace) == (&key.name, &key.namespace) && other.kind.is_same_as(&key.kind)
        };
        let mut records = HashMap::<&ClusterId, Records>::new();
        for (name, entry) in index.own_entries().filter(|(_, entry)| is_same_target(&entry.key)) {
            records.entry(&entry.key.cluster).or_default().add(name, entry);
        }
        let own_ring = members.get(&key.cluster).and_then(|member| ring_of(&member.cluster, policy));
        let ring_members = members.values().map(|member| &member.cluster).filter_map(|cluster| {
            let ring = ring_of(cluster, policy).filter(|ring| Some(*ring) <= own_ring)?;
            let records = records.remove(&cluster.id).unwrap_or_default();
            Some(RingMember {
                cluster: cluster.id.name()?,
                ring,
                target: target_state(cluster, key, &records),
                records: records.summary,
            })
        });
        let ring_members: Vec<_> = ring_members.collect();
        let opened_at = index.open_record(key).and_then(|name| index.get(&name)?.created_at).unwrap_or(now);
        let own = ring_members.iter().find(|member| Some(member.cluster) == key.cluster.name());
        match self.policies.borrow().rings_of(policy).zip(own) {
            Some((rings, own)) => ring_gate(&rings, &ring_members, own, opened_at, now),
            None => {
                let hold = Hold::new(HoldReason::AwaitingRing, "waits until the policy's rings are known");
                RingGate { unproved: Some(hold), ..RingGate::default() }
            }
        }
    }

    /// Wakes the records that wait for a ring which has opened. Those with the same change share one look.
    ///
    /// Returns their names, for the next call: one that goes on waiting for another reason is woken only once.
    pub(super) fn wake_opened_rings(&self, woken: &BTreeSet<String>) -> BTreeSet<String> {
        let mut free = BTreeSet::new();
        let (records, now, mut gates) = (self.records.index(), Timestamp::now(), HashMap::new());
        for (name, entry) in records.open_entries().filter(|(_, entry)| entry.hold == Some(HoldReason::AwaitingRing)) {
            let (key, Some(cluster)) = (&entry.key, self.cluster(&entry.key.cluster)) else { continue };
            let TargetState::Seen { images, .. } = target_state(&cluster, key, &Records::default()) else { continue };
            let change =
                (&entry.policy, ring_of(&cluster, &entry.policy), &key.kind, &key.namespace, &key.name, images);
            let gate = gates.entry(change).or_insert_with(|| self.ring_gate(key, &entry.policy, now));
            if gate.unproved.is_none() && free.insert(name.clone()) && !woken.contains(name) {
                self.wakeups.wake(key.clone());
            }
        }
        free
    }

    /// Asks the key's own cluster, and each one of an earlier ring, whether its watch has told the truth. A watch on a
    /// cluster that has died looks the same as one on a cluster where all is well.
    pub async fn confirm_earlier_rings(&self, key: &Key, policy: &str) {
        let Some(own) = self.cluster(&key.cluster) else { return };
        let Some(own_ring) = ring_of(&own, policy).filter(|ring| *ring > 0) else { return };
        let is_confirmed = |cluster: &TargetCluster| {
            cluster
                .last_confirmed
                .borrow()
                .as_ref()
                .is_some_and(|(object, at)| *object == key.object() && at.elapsed() < CONFIRMED_FOR)
        };
        let confirm = async |cluster: &TargetCluster| match is_watch_current(cluster, key).await {
            Ok(true) => drop(cluster.last_confirmed.replace(Some((key.object(), Instant::now())))),
            Ok(false) => cluster.lose("its watch has fallen behind"),
            Err(error) => cluster.lose(&error.to_string()),
        };
        confirm(&own).await;
        let _turn = self.confirming.lock().await;
        let mut asked = self.clusters();
        asked.retain(|cluster| ring_of(cluster, policy).is_some_and(|ring| ring < own_ring) && !is_confirmed(cluster));
        stream::iter(&asked).for_each_concurrent(CONFIRMED_AT_ONCE, |cluster| confirm(cluster)).await;
    }
}

async fn is_watch_current(cluster: &TargetCluster, key: &Key) -> Result<bool, ApiError> {
    // A cluster that is known to be unreachable holds the ring as it is.
    let Some(live) = cluster.live().filter(|_| cluster.why_unreadable(Some(&key.kind)).is_none()) else {
        return Ok(true);
    };
    let json =
        match live.connection.with_deadline(CONFIRMATION_DEADLINE).get(&key.kind, &key.namespace, &key.name).await {
            Err(ApiError::NotServed(_)) => None,
            json => json?,
        };
    let object =
        json.map(|json| decode::<Object<Ignored, Ignored>>(&json)).transpose().map_err(ApiError::Unavailable)?;
    let read = object.map(|object| object.metadata.resource_version);
    let number = |version: &str| version.parse::<u64>().ok();
    let has_caught_up = || match (&read, cluster.targets.borrow().health_of(key).next()) {
        (Some(read), Some(seen)) => {
            *read == seen.version || number(read).is_some_and(|read| Some(read) < number(&seen.version))
        }
        (read, seen) => read.is_none() && seen.is_none(),
    };
    let began = Instant::now();
    while !has_caught_up() && began.elapsed() < WATCH_LAG {
        tokio::time::sleep(WATCH_LAG / 40).await;
    }
    Ok(has_caught_up())
}
