//! Keeps each policy's proofs up to date, and has the clusters of a ring that bakes inspected.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use tokio::task::JoinSet;

use super::{
    rings::{is_same_target, ring_members, ring_of, update_ledger},
    state::{Hub, PolicyProofs},
};
use crate::{
    api::{ChangeStatus, ClusterId, HoldReason, Proof, RemediationPolicy, Ring},
    cluster::{Reader, Resource},
    engine::{
        BakeHealth, Key, after,
        gate::{EarlierRing, Ledger, RingMember, progress, within},
        seconds,
    },
    objects::{DaemonSet, StatefulSet},
    operator::targets::{Inspected, TargetCluster},
    runbooks::replace::BakeRequest,
};

const AT_ONCE: usize = 32;
const LEAST_GAP: SignedDuration = seconds(1);
const USUAL_GAP: SignedDuration = seconds(10);
/// With the deadline of the question, a cluster that hangs is noticed within half a minute.
const SIGN_OF_LIFE: Duration = Duration::from_secs(20);
const CHANGES_SHOWN: usize = 50;

/// The inspections and questions that are under way.
#[derive(Default)]
pub struct Errands {
    tasks: JoinSet<(ClusterId, String)>,
    busy: BTreeSet<(ClusterId, String)>,
}

impl Errands {
    fn start(&mut self, key: &Key, errand: impl Future<Output = ()> + 'static) {
        let id = (key.cluster.clone(), key.object());
        if self.tasks.len() < AT_ONCE && self.busy.insert(id.clone()) {
            self.tasks.spawn_local(async {
                errand.await;
                id
            });
        }
    }

    /// Returns when one has ended.
    pub async fn next(&mut self) {
        let Some(first) = self.tasks.join_next().await else { return std::future::pending().await };
        for id in std::iter::once(first).chain(std::iter::from_fn(|| self.tasks.try_join_next())).flatten() {
            self.busy.remove(&id);
        }
    }
}

/// One target under one policy.
struct Subject<'a> {
    policy: &'a RemediationPolicy,
    rings: &'a [Ring],
    key: &'a Key,
}

impl Hub {
    pub fn proofs_and_changes(&self, policy: &str) -> Option<(Vec<Proof>, Vec<ChangeStatus>)> {
        self.proofs.borrow().get(policy).map(|it| (it.ledger.to_store(), it.changes.clone()))
    }

    pub(super) fn tend_proofs(self: &Rc<Self>, errands: &mut Errands) {
        let (policies, clusters, mut earlier) = (self.policies(), self.clusters(), self.proofs.take());
        let mut all = BTreeMap::new();
        for policy in &policies.readable {
            let (name, uid) = (policy.name_any(), policy.uid().unwrap_or_default());
            let mut kept = earlier.remove(&name).filter(|it| it.uid == uid).unwrap_or_else(|| {
                let stored = policy.status.as_ref().map(|status| status.proofs.as_slice()).unwrap_or_default();
                PolicyProofs { uid, ledger: Ledger::load(&self.settings.install, stored), ..PolicyProofs::default() }
            });
            let (rings, before) = (self.policies.borrow().rings_of(&name).unwrap_or_default(), kept.ledger.clone());
            let keys = workloads_of(&name, &clusters);
            let tend = |key| self.tend(&Subject { policy, rings: &rings, key }, &clusters, &mut kept, errands);
            let mut changes: Vec<_> = keys.iter().map(tend).collect();
            changes.sort_by_key(|change| !change.in_flight);
            changes.truncate(CHANGES_SHOWN);
            kept.ledger.trim(&rings, &keys.iter().map(Key::object).collect());
            if std::mem::replace(&mut kept.changes, changes) != kept.changes || before != kept.ledger {
                self.wakeups.housekeeping();
            }
            all.insert(name, kept);
        }
        self.proofs.replace(all);
    }

    fn tend(
        self: &Rc<Self>,
        subject: &Subject,
        clusters: &[Rc<TargetCluster>],
        kept: &mut PolicyProofs,
        errands: &mut Errands,
    ) -> ChangeStatus {
        let &Subject { policy, rings, key } = subject;
        let (name, target, now) = (policy.name_any(), key.object(), Timestamp::now());
        let index = self.records.index();
        let members = ring_members(&index, clusters, key, &name);
        let records =
            || index.own_entries().filter(|(_, entry)| entry.policy == name && is_same_target(&entry.key, key));
        let mut outline = String::new();
        let proving = || rings.iter().enumerate().take(rings.len().saturating_sub(1));
        update_ledger(&mut kept.ledger, &index, (&name, rings), key, &members);
        for (position, ring) in proving() {
            outline += &EarlierRing::of(&kept.ledger, (position, ring), &target, &members, now).outline();
            let is_waited_for = members.iter().any(|it| it.ring > position && it.records.open.is_some());
            let proofs: Rc<[_]> = kept.ledger.of(ring, &target).cloned().collect();
            for member in within(&members, position) {
                self.look_after(subject, (ring, &proofs), member, is_waited_for, errands);
            }
        }
        if kept.outlines.insert(target.clone(), outline.clone()) != Some(outline) {
            let waiting = records().filter(|(_, entry)| entry.hold == Some(HoldReason::AwaitingRing));
            waiting.for_each(|(_, entry)| self.wakeups.wake(entry.key.clone()));
        }
        let rings = progress(rings, &kept.ledger, &target, &members);
        let wanted: BTreeSet<_> = rings.iter().flat_map(|ring| &ring.wanted).map(|it| &it.images).collect();
        let is_busy =
            members.iter().any(|it| it.records.open.is_some() || it.seen().is_some_and(|seen| !seen.is_complete));
        ChangeStatus {
            kind: key.kind.name.to_string(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            in_flight: is_busy || wanted.len() > 1 || rings.iter().any(|ring| ring.bakes_until.is_some()),
            rings,
        }
    }

    /// Inspects a cluster if that is due, or else asks it for a sign of life while something depends on it.
    fn look_after(
        self: &Rc<Self>,
        subject: &Subject,
        (ring, proofs): (&Ring, &Rc<[Rc<Proof>]>),
        member: &RingMember,
        is_waited_for: bool,
        errands: &mut Errands,
    ) -> Option<()> {
        let (key, now) = (subject.key.clone().within(&ClusterId::Managed(member.cluster.to_owned())), Timestamp::now());
        let cluster = self.cluster(&key.cluster).filter(|_| member.seen().is_some())?;
        let health = cluster.targets.borrow().health_of(&key).next()?.clone();
        let id = (subject.policy.name_any(), key.object());
        let ends_at = proofs.first().filter(|proof| !proof.is_baked(ring)).map(|proof| proof.ends_at(ring));
        let is_due = cluster.inspected.borrow().get(&id).is_none_or(|Inspected { version, template, look }| {
            let gap = (ring.bake().0 / 10).clamp(USUAL_GAP, seconds(300));
            // A rollout or a busy autoscaler changes the counters all the time.
            let has_come_up = health.is_healthy && !matches!(look.health, BakeHealth::HealthySince(_));
            let has_changed = *template != health.template
                || (*version != health.version && (has_come_up || after(look.at, USUAL_GAP) <= now));
            let is_open =
                ends_at.is_some() || !matches!(look.health, BakeHealth::HealthySince(_) | BakeHealth::Rolling);
            let has_ended = ends_at.is_some_and(|end| look.at < end && end <= now);
            // While a repair runs there, only a new template is news.
            let is_needless = member.records.open.is_some() && *template == health.template;
            !is_needless
                && after(look.at, LEAST_GAP) <= now
                && (has_changed || has_ended || ((is_open || is_waited_for) && after(look.at, gap) <= now))
        });
        let was_asked = cluster.last_confirmed.borrow().as_ref().is_some_and(|(_, at)| at.elapsed() < SIGN_OF_LIFE);
        if is_due {
            let (rollout, proofs, own_key) = (subject.policy.spec.rollout.clone(), proofs.clone(), key.clone());
            errands.start(&key, async move {
                let reader = Reader::live(&cluster.id.to_string(), cluster.server());
                let request = BakeRequest { key: &own_key, rollout: &rollout, proofs: &proofs, now: Timestamp::now() };
                if !cluster.inspect(&reader, &id.0, &request).await {
                    super::rings::confirm(&cluster, &own_key).await;
                }
            });
        } else if !was_asked && (is_waited_for || ends_at.is_some()) {
            let own_key = key.clone();
            errands.start(&key, async move { super::rings::confirm(&cluster, &own_key).await });
        }
        Some(())
    }
}

/// The DaemonSets and StatefulSets that the policy may govern in any cluster. The keys name no cluster.
fn workloads_of(policy: &str, clusters: &[Rc<TargetCluster>]) -> BTreeSet<Key> {
    let mut keys = BTreeSet::new();
    for cluster in clusters.iter().filter(|cluster| ring_of(cluster, policy).is_some()) {
        let (targets, policies) = (cluster.targets.borrow(), cluster.policies.borrow());
        for (problem, kind) in [
            (crate::api::Problem::OnDeleteRolloutStalled, DaemonSet::KIND),
            (crate::api::Problem::StatefulSetRolloutStalled, StatefulSet::KIND),
        ] {
            for key in targets.keys_of(problem, kind) {
                if !keys.contains(&key) && targets.may_be_governed_by(&key, &policies, policy) {
                    keys.insert(key);
                }
            }
        }
    }
    keys
}
