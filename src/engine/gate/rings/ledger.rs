//! Keeps one policy's proofs: begins a bake, ends it, withdraws a proof, and suspends one.

use std::{collections::BTreeSet, rc::Rc};

use jiff::Timestamp;

use super::{
    facts::{self, FORMULA, Fact},
    member::{RingMember, SeenTarget, TargetState},
};
use crate::{
    api::{FailedChange, Proof, Ring},
    engine::{BakeHealth, after},
    text::digest,
};

const KEPT_FOR_EACH: usize = 8;
/// Of all proofs together. Each takes twelve bytes.
const HASHES_KEPT: usize = 30_000;

/// The oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    install: String,
    pub proofs: Vec<Rc<Proof>>,
}

/// A record that says that its change has failed.
pub struct FailureNote<'a> {
    pub record: &'a str,
    pub failed: &'a FailedChange,
    pub is_retried: bool,
}

impl Proof {
    pub fn ends_at(&self, ring: &Ring) -> Timestamp {
        after(self.since, ring.bake().0)
    }

    pub fn is_baked(&self, ring: &Ring) -> bool {
        self.until >= Some(self.ends_at(ring))
    }

    /// In hashes, of which its other fields take about thirty.
    fn size(&self) -> usize {
        self.hashes.0.len() + 30
    }

    pub fn has_revision(&self, revision: &str) -> bool {
        Fact::Revision(revision).is_in(&self.hashes)
    }

    /// Whether a cluster has gone back to something from before it.
    pub fn is_left_by(&self, seen: &SeenTarget) -> bool {
        !Fact::Runs(&seen.template).is_in(&self.hashes)
            && [&seen.template, &seen.images].into_iter().any(|what| Fact::Earlier(what).is_in(&self.hashes))
    }
}

/// The clusters of one ring that have the target, or may have it.
pub fn within<'a>(members: &'a [RingMember<'a>], ring: usize) -> impl Iterator<Item = &'a RingMember<'a>> + Clone {
    members.iter().filter(move |member| member.ring == ring && member.target != TargetState::Absent)
}

/// `None` unless each cluster has been looked at.
pub fn state_of<'a>(members: impl Iterator<Item = &'a RingMember<'a>>) -> Option<String> {
    let revisions = members.map(|member| Some(member.look()?.facts.as_ref()?.revision.as_str()));
    Some(revisions.collect::<Option<Vec<_>>>()?).filter(|all| !all.is_empty()).map(|all| digest(&all))
}

impl Ledger {
    pub fn load(install: &str, stored: &[Proof]) -> Self {
        let own = stored.iter().filter(|proof| proof.formula == FORMULA && proof.install == install);
        Self { install: install.to_owned(), proofs: own.cloned().map(Rc::new).collect() }
    }

    /// The newest first.
    pub fn of<'a>(&'a self, ring: &'a Ring, target: &'a str) -> impl Iterator<Item = &'a Rc<Proof>> {
        self.proofs.iter().rev().filter(move |proof| proof.ring == ring.name && proof.target == target)
    }

    /// Takes in how the clusters of one ring stand.
    pub fn update(&mut self, ring: &Ring, target: &str, members: &[&RingMember]) {
        let is_own = |proof: &Proof| proof.ring == ring.name && proof.target == target;
        let state = state_of(members.iter().copied());
        let is_current = |proof: &Proof| is_own(proof) && Some(&proof.state) == state.as_ref();
        let is_left = |proof: &Proof| members.iter().filter_map(|it| it.seen()).any(|seen| proof.is_left_by(seen));
        let is_given_up = |proof: &Proof| state.is_some() && !proof.is_baked(ring);
        self.proofs.retain(|proof| !is_own(proof) || is_current(proof) || !(is_left(proof) || is_given_up(proof)));
        let (Some(state), current) = (&state, self.proofs.iter().position(|proof| is_current(proof))) else { return };

        let looks = || members.iter().filter_map(|member| member.look());
        let last_troubles = looks().filter_map(|look| match look.health {
            BakeHealth::HealthySince(since) => Some(since),
            BakeHealth::Rolling | BakeHealth::Troubled(_) => Some(look.at),
            BakeHealth::Unknown(_) => None,
        });
        let since = last_troubles.chain(members.iter().filter_map(|it| it.records.last_closed_at)).max();
        let worst = members.iter().filter_map(|member| member.obstacle()).map(|(obstacle, _)| obstacle).min();
        let mut proof = match (current, since) {
            (Some(at), _) => Rc::unwrap_or_clone(self.proofs.remove(at)),
            (None, Some(since)) if worst.is_none() => Proof {
                formula: FORMULA,
                install: self.install.clone(),
                ring: ring.name.clone(),
                target: target.to_owned(),
                state: state.clone(),
                since,
                ..Proof::default()
            },
            (None, _) => return,
        };
        // Pods that leave take their history along, so the start never moves back.
        if since > Some(proof.since) || worst.is_some_and(|obstacle| obstacle.is_trouble()) {
            (proof.since, proof.until) = (proof.since.max(since.unwrap_or_default()), None);
        }
        if worst.is_none() && !proof.is_baked(ring) {
            // Only a look after the end shows that nothing happened while nobody looked.
            proof.until = looks().map(|look| look.at).min().filter(|seen| proof.ends_at(ring) <= *seen);
            // The pods that showed a digest may have left by the end.
            proof
                .hashes
                .0
                .extend(facts::of_ring(&looks().filter_map(|look| look.facts.as_ref()).collect::<Vec<_>>()).0);
        }
        self.proofs.insert(current.unwrap_or(self.proofs.len()), Rc::new(proof));
        let oldest_kept = self.of(ring, target).nth(KEPT_FOR_EACH - 1).map(|proof| proof.since);
        self.proofs.retain(|proof| !is_own(proof) || is_current(proof) || Some(proof.since) >= oldest_kept);
    }

    /// A suspension outlives its record.
    pub fn suspend(&mut self, target: &str, failures: &[FailureNote]) {
        for proof in self.proofs.iter_mut().filter(|proof| proof.target == target) {
            let counts = |it: &&FailureNote| {
                !it.is_retried && !it.failed.hashes.0.is_empty() && it.failed.hashes.0.is_subset(&proof.hashes.0)
            };
            let is_lifted = |record: &&str| failures.iter().any(|it| it.record == *record && it.is_retried);
            let earlier = proof.suspended_by.as_deref().filter(|record| !is_lifted(record));
            let record = earlier.or(failures.iter().find(counts).map(|it| it.record)).map(str::to_owned);
            if record != proof.suspended_by {
                Rc::make_mut(proof).suspended_by = record;
            }
        }
    }

    /// Makes room: first the proofs of targets that are not seen, and then the oldest that a newer one has followed.
    pub fn trim(&mut self, rings: &[Ring], targets: &BTreeSet<String>) {
        self.proofs.retain(|proof| rings.iter().any(|ring| ring.name == proof.ring));
        while self.proofs.iter().map(|proof| proof.size()).sum::<usize>() > HASHES_KEPT {
            let mut newer = BTreeSet::new();
            let followed = self.proofs.iter().enumerate().rev().filter(|(_, it)| !newer.insert((&it.ring, &it.target)));
            let unseen = self.proofs.iter().position(|proof| !targets.contains(&proof.target));
            let Some(oldest) = unseen.or(followed.map(|(at, _)| at).min()) else { return };
            self.proofs.remove(oldest);
        }
    }

    /// The newest that fit the status. The rest are earned anew after a restart.
    pub fn to_store(&self) -> Vec<Proof> {
        let mut size = 0;
        let fits = |proof: &&Rc<Proof>| {
            size += proof.size();
            size <= HASHES_KEPT
        };
        let kept = self.proofs.iter().rev().take_while(fits).count();
        self.proofs.iter().skip(self.proofs.len() - kept).map(|proof| Proof::clone(proof)).collect()
    }
}
