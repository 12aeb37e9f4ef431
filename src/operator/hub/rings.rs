//! Gathers what the gate needs to know of a record's other clusters, and confirms it before a repair begins.

use super::state::Hub;
use crate::{
    api::{ClusterId, Phase, Ring},
    cluster::{ApiError, Ignored, Object, decode},
    engine::{
        BakeHealth, Key,
        gate::{FailureNote, Ledger, OpenRecord, RecordSummary, RingGate, RingMember, SeenTarget, TargetState, within},
    },
    operator::{
        policies::PolicySet,
        records::{RecordEntry, RecordIndex},
        targets::{Inspected, TargetCluster},
    },
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use std::{
    collections::HashMap,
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
            // A record that ended without a repair tells nothing that the pods do not.
            let has_repaired = entry.phase == Phase::Succeeded || !entry.starts.is_empty();
            summary.last_closed_at = summary.last_closed_at.max(entry.closed_at.filter(|_| has_repaired));
            summary
                .succeeded
                .extend(entry.change.iter().filter(|_| entry.phase == Phase::Succeeded).map(|it| it.id.clone()));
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
            let open = Some((state, name.to_owned()));
            if summary.open.is_none() || open < summary.open {
                (summary.open, summary.reason) = (open, entry.reason.clone());
                summary.running = entry.change.as_ref().map(|change| change.running.clone()).unwrap_or_default();
            }
        }
    }
}

fn target_state(cluster: &TargetCluster, key: &Key, policy: &str, records: &Records) -> TargetState {
    if let Some(why) = cluster.why_unreadable(|source| source.kind.is_same_as(&key.kind)) {
        return TargetState::Unreadable(why);
    }
    let targets = cluster.targets.borrow();
    let Some(first) = targets.health_of(key).next().filter(|health| !health.has_no_pods) else {
        return TargetState::Absent;
    };
    // The old pods on skipped nodes hold no ring.
    let has_skipped = records.done_in_part.as_ref().is_some_and(|(images, _)| *images == first.images);
    let is_healthy = targets.health_of(key).all(|it| if has_skipped { it.is_available } else { it.is_healthy });
    let inspected = cluster.inspected.borrow();
    let is_current = |it: &&Inspected| {
        let is_as_then = match it.look.health {
            BakeHealth::HealthySince(_) => is_healthy,
            BakeHealth::Rolling => !first.is_complete,
            BakeHealth::Unknown(_) | BakeHealth::Troubled(_) => true,
        };
        it.template == first.template && (it.version == first.version || is_as_then || records.summary.open.is_some())
    };
    TargetState::Seen(SeenTarget {
        template: first.template.clone(),
        images: first.images.clone(),
        is_complete: first.is_complete || has_skipped,
        is_healthy,
        ran_healthy: first.ran_healthy.clone(),
        look: inspected.get(&(policy.to_owned(), key.object())).filter(is_current).map(|it| it.look.clone()),
    })
}

pub fn ring_of(cluster: &TargetCluster, policy: &str) -> Option<usize> {
    cluster.policies.borrow().rings.get(policy).copied()
}

/// In whichever cluster, and for whichever problem.
pub fn is_same_target(one: &Key, other: &Key) -> bool {
    (&one.name, &one.namespace) == (&other.name, &other.namespace) && one.kind.is_same_as(&other.kind)
}

pub fn ring_members<'a>(
    index: &RecordIndex,
    clusters: &'a [std::rc::Rc<TargetCluster>],
    key: &Key,
    policy: &str,
) -> Vec<RingMember<'a>> {
    let mut records = HashMap::<ClusterId, Records>::new();
    for (name, entry) in index.own_entries().filter(|(_, entry)| is_same_target(&entry.key, key)) {
        records.entry(entry.key.cluster.clone()).or_default().add(name, entry);
    }
    let member = |cluster: &'a std::rc::Rc<TargetCluster>| {
        let (ring, records) = (ring_of(cluster, policy)?, records.remove(&cluster.id).unwrap_or_default());
        let target = target_state(cluster, key, policy, &records);
        Some(RingMember { cluster: cluster.id.name()?, ring, target, records: records.summary })
    };
    clusters.iter().filter_map(member).collect()
}

/// `clusters` are those of the key's own ring and the earlier ones, at least.
pub fn ring_gate(
    index: &RecordIndex,
    clusters: &[std::rc::Rc<TargetCluster>],
    key: &Key,
    (policies, policy, ledger): (&PolicySet, &str, &Ledger),
    now: Timestamp,
) -> RingGate {
    let members = ring_members(index, clusters, key, policy);
    let own = members.iter().find(|member| Some(member.cluster) == key.cluster.name());
    let (Some(own), Some(rings)) = (own, policies.rings_of(policy)) else { return RingGate::unknown() };
    let opened_at = index.open_record(key).and_then(|name| index.get(&name)?.created_at).unwrap_or(now);
    RingGate {
        per_cluster: policies.per_cluster_of(policy),
        ..RingGate::new((&rings, ledger), &key.object(), (&members, own), opened_at, now)
    }
}

/// Takes in how the rings stand now, and which of their changes have failed.
pub fn update_ledger(
    ledger: &mut Ledger,
    index: &RecordIndex,
    (policy, rings): (&str, &[Ring]),
    key: &Key,
    members: &[RingMember],
) {
    for (position, ring) in rings.iter().enumerate().take(rings.len().saturating_sub(1)) {
        ledger.update(ring, &key.object(), &within(members, position).collect::<Vec<_>>());
    }
    let records = index.own_entries().filter(|(_, entry)| entry.policy == policy && is_same_target(&entry.key, key));
    let failures = records.filter_map(|(record, entry)| {
        let failed = entry.change.as_ref()?.failed.as_ref()?;
        Some(FailureNote { record, failed, is_retried: entry.retry >= Some(failed.attempt) })
    });
    ledger.suspend(&key.object(), &failures.collect::<Vec<_>>());
}

impl Hub {
    pub fn ring_gate(&self, key: &Key, policy: &str, now: Timestamp) -> RingGate {
        let (mut clusters, index) = (self.clusters(), self.records.index());
        let own_ring = self.cluster(&key.cluster).and_then(|cluster| ring_of(&cluster, policy));
        clusters.retain(|cluster| ring_of(cluster, policy) <= own_ring);
        let (proofs, policies) = (self.proofs.borrow(), self.policies.borrow());
        let Some(proofs) = proofs.get(policy) else { return RingGate::unknown() };
        let endpoint = self
            .members
            .borrow()
            .get(&key.cluster)
            .and_then(|it| Some(it.entry.credential.as_ref().ok()?.endpoint.clone()));
        RingGate {
            endpoint: endpoint.unwrap_or_default(),
            ..ring_gate(&index, &clusters, key, (&policies, policy, &proofs.ledger), now)
        }
    }

    /// Asks the key's own cluster, and each one of an earlier ring, whether its watch has told the truth. A watch on a
    /// cluster that has died looks the same as one on a cluster where all is healthy.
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
        confirm(&own, key).await;
        let _turn = self.confirming.lock().await;
        let mut asked = self.clusters();
        asked.retain(|cluster| ring_of(cluster, policy).is_some_and(|ring| ring < own_ring) && !is_confirmed(cluster));
        stream::iter(&asked).for_each_concurrent(CONFIRMED_AT_ONCE, |cluster| confirm(cluster, key)).await;
    }
}

pub async fn confirm(cluster: &TargetCluster, key: &Key) {
    match is_watch_current(cluster, key).await {
        Ok(true) => drop(cluster.last_confirmed.replace(Some((key.object(), Instant::now())))),
        Ok(false) => cluster.lose("its watch has fallen behind"),
        Err(error) => cluster.lose(&error.to_string()),
    }
}

async fn is_watch_current(cluster: &TargetCluster, key: &Key) -> Result<bool, ApiError> {
    // A cluster that is known to be unreachable holds the ring as it is.
    let Some(live) =
        cluster.live().filter(|_| cluster.why_unreadable(|source| source.kind.is_same_as(&key.kind)).is_none())
    else {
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
