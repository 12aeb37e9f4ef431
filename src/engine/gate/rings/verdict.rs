//! How the earlier rings stand for one record, and what that means for its change.

use std::{collections::BTreeSet, rc::Rc};

use jiff::Timestamp;

use super::{
    compare::{Comparison, PerCluster, compare},
    facts::Fact,
    ledger::{Ledger, state_of, within},
    member::{Obstacle, OpenRecord, RingMember, TargetState},
};
use crate::{
    api::{HoldReason, Proof, Ring},
    engine::{Change, Hold, TemplateChange, after},
    text::some_of,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RingGate {
    pub ring: String,
    /// As a hash of its server's address.
    pub endpoint: String,
    pub per_cluster: PerCluster,
    pub earlier: Vec<EarlierRing>,
    /// The ids of the templates that this cluster last ran without trouble.
    pub ran_healthy: Vec<String>,
    /// Why it must leave its ring's first cluster to go alone.
    pub behind_first: Option<Hold>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EarlierRing {
    pub name: String,
    /// The newest first, each with whether it is of what the ring runs now.
    pub proofs: Vec<(Rc<Proof>, bool)>,
    /// What it runs now, and until when that bakes.
    pub baking: Option<(Rc<Proof>, Timestamp)>,
    /// The worst in any of its clusters.
    pub obstacle: Option<(Obstacle, String)>,
    /// The same, without a look at pods.
    plain_obstacle: Option<(Obstacle, String)>,
    unreadable: Option<String>,
    /// The worst for each template that has some, by its id.
    troubles: Vec<(String, String)>,
    /// One cluster for each set of images.
    images: Vec<(String, String)>,
    /// For a patch, which bakes from the end of the last record.
    rests_until: Option<Timestamp>,
    succeeded: BTreeSet<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct RingVerdict {
    pub hold: Option<Hold>,
    /// Whether the hold rests on evidence, and not on a lack of it. That stops a running repair too.
    pub is_disproved: bool,
    /// Whether only a person can say that it is the change that was baked.
    pub needs_approval: bool,
    pub unchecked: Vec<String>,
}

/// Why a ring has not proved a change.
enum Objection {
    Against(String),
    Unknown(String),
}

impl From<&(Obstacle, String)> for Objection {
    fn from((obstacle, why): &(Obstacle, String)) -> Self {
        if obstacle.is_trouble() { Self::Against(why.clone()) } else { Self::Unknown(why.clone()) }
    }
}

impl EarlierRing {
    pub fn of(
        ledger: &Ledger,
        (position, ring): (usize, &Ring),
        target: &str,
        all: &[RingMember],
        now: Timestamp,
    ) -> Self {
        let members = || within(all, position);
        let state = state_of(members());
        // While some cluster is not seen, the ring is taken to run what it last ran.
        let state = state.or_else(|| Some(ledger.of(ring, target).next()?.state.clone()));
        let is_current = |proof: &Proof| Some(&proof.state) == state.as_ref();
        let stands = |proof: &&Rc<Proof>| {
            proof.is_baked(ring) && !members().filter_map(RingMember::seen).any(|seen| proof.is_left_by(seen))
        };
        let baking = ledger.of(ring, target).find(|proof| is_current(proof) && !proof.is_baked(ring));
        let selected = Vec::from_iter(all.iter().filter(|it| it.ring == position).map(|it| it.cluster));
        let empty = match (selected.is_empty(), members().next()) {
            (true, _) => Some("it selects no cluster".to_owned()),
            (false, None) => Some(format!("none of its clusters runs this target: {}", some_of(selected))),
            (false, Some(_)) => None,
        };
        let mut troubles: Vec<_> = members()
            .filter_map(|member| Some((member.seen()?, member.obstacle().filter(|it| it.0.is_trouble())?)))
            .map(|(seen, (obstacle, why))| (seen.template.clone(), obstacle, why))
            .collect();
        troubles.sort();
        troubles.dedup_by(|a, b| a.0 == b.0);
        let mut images =
            Vec::from_iter(members().filter_map(|it| Some((it.seen()?.images.clone(), it.cluster.to_owned()))));
        images.sort();
        images.dedup_by(|a, b| a.0 == b.0);
        let unreadable = members().find_map(|member| match &member.target {
            TargetState::Unreadable(why) => Some(format!("{} cannot be read: {why}", member.cluster)),
            TargetState::Absent | TargetState::Seen(_) => None,
        });
        let unhealthy = members().find(|member| member.seen().is_some_and(|seen| !seen.is_healthy));
        let unhealthy =
            unhealthy.map(|member| (Obstacle::Unhealthy, format!("the target in {} is not healthy", member.cluster)));
        let last_closed = members().filter_map(|member| member.records.last_closed_at).max();
        Self {
            name: ring.name.clone(),
            proofs: ledger.of(ring, target).filter(stands).map(|proof| (proof.clone(), is_current(proof))).collect(),
            baking: baking.map(|proof| (proof.clone(), proof.ends_at(ring))),
            obstacle: members().filter_map(RingMember::obstacle).min(),
            plain_obstacle: members().filter_map(RingMember::plain_obstacle).chain(unhealthy).min(),
            unreadable: unreadable.or(empty),
            troubles: troubles.into_iter().map(|(template, _, why)| (template, why)).collect(),
            images,
            rests_until: last_closed.map(|at| after(at, ring.bake().0)).filter(|until| now < *until),
            succeeded: members().flat_map(|member| member.records.succeeded.iter().cloned()).collect(),
        }
    }

    /// Changes whenever a record that waits may be free to go, or has something else to say.
    pub fn outline(&self) -> String {
        let proofs =
            Vec::from_iter(self.proofs.iter().map(|(it, is_current)| (&it.state, &it.suspended_by, is_current)));
        // A ring goes between stuck and being repaired with each of its clusters, and that frees no record.
        let obstacle = self.obstacle.as_ref().map(|it| match it.0 {
            Obstacle::OpenRecord(OpenRecord::Repairing) => Obstacle::OpenRecord(OpenRecord::Stuck),
            other => other,
        });
        let end = self.baking.as_ref().map(|it| it.1);
        format!("{proofs:?} {obstacle:?} {end:?} {}", self.unreadable.is_some())
    }

    fn judge_patch(&self, spec: &str, verdict: &mut RingVerdict) -> Result<(), Objection> {
        self.plain_obstacle.as_ref().map_or(Ok(()), |obstacle| Err(Objection::from(obstacle)))?;
        let wait = self.unreadable.clone().or(self.rests_until.map(|until| format!("it bakes until {until:.0}")));
        wait.map_or(Ok(()), |why| Err(Objection::Unknown(why)))?;
        if !self.succeeded.contains(spec) {
            verdict
                .unchecked
                .push(format!("ring {}: this patch is untried there, since nothing there needed it", self.name));
        }
        Ok(())
    }

    fn judge_template(
        &self,
        change: &TemplateChange,
        gate: &RingGate,
        verdict: &mut RingVerdict,
    ) -> Result<(), Objection> {
        let compared = self
            .proofs
            .iter()
            .map(|(proof, is_current)| (proof, *is_current, compare(change, &gate.per_cluster, &proof.hashes)));
        // An older proof of values that differ by cluster is of an older change.
        let covering: Vec<_> = compared
            .filter(|(_, is_current, found)| found.unproved.is_empty() && (*is_current || !found.is_per_cluster_only))
            .collect();
        let Some((proof, is_current, found)) = covering.first() else { return Err(self.why_unproved(change, gate)) };
        if let Some(record) = covering.iter().map(|it| it.0.suspended_by.as_ref()).reduce(Option::and).flatten() {
            let why = format!("it has failed since, and waits for `unsnag retry {record}`");
            return Err(Objection::Against(why));
        }
        let trouble =
            self.troubles.iter().find(|(template, _)| *is_current || Fact::Runs(template).is_in(&proof.hashes));
        trouble.map_or(Ok(()), |(_, why)| Err(Objection::Against(why.clone())))?;
        // A cluster that is not seen may have gone back, or broken.
        let unseen = self.obstacle.as_ref().filter(|it| it.0 == Obstacle::Unknown).map(|it| it.1.clone());
        self.unreadable.clone().or(unseen).map_or(Ok(()), |why| Err(Objection::Unknown(why)))?;
        verdict.needs_approval |= found.is_per_cluster_only;
        if !found.by_reference.is_empty() {
            let images = some_of(&found.by_reference);
            verdict.unchecked.push(format!("ring {}: no digest to compare, so {images} matches by name", self.name));
        }
        Ok(())
    }

    fn why_unproved(&self, change: &TemplateChange, gate: &RingGate) -> Objection {
        let compare = |proof: &Proof| compare(change, &gate.per_cluster, &proof.hashes);
        let current = self.proofs.iter().find(|it| it.1).map(|it| &it.0).or(self.baking.as_ref().map(|it| &it.0));
        // What the ring runs now is not known while one of its clusters is not seen.
        let found = current.filter(|_| self.unreadable.is_none()).map(|proof| compare(proof));
        let is_other_digest = self
            .proofs
            .iter()
            .map(|it| compare(&it.0))
            .find(|it| it.unproved == it.other_digest && !it.unproved.is_empty());
        let changes_an_image = change.wanted.images.keys().any(|field| change.changed.contains(field));
        let wanted = change.wanted.image_names();
        let other = self.images.iter().find(|(images, _)| changes_an_image && *images != wanted);
        let lacks_image = |found: &Comparison| found.unproved.iter().any(|it| change.wanted.images.contains_key(*it));
        let why = match (is_other_digest, &found, other, &self.obstacle, &self.baking) {
            (Some(found), ..) => {
                format!("the image that it ran for {} has another digest", some_of(found.other_digest))
            }
            (_, found, Some((images, cluster)), ..) if found.as_ref().is_none_or(lacks_image) => {
                format!("{cluster} does not have this change yet, and runs {images}")
            }
            (_, Some(found), ..) if !found.unproved.is_empty() => {
                let advice = match found.changed_there.as_slice() {
                    fields if fields != found.unproved => String::new(),
                    fields => format!("; if each cluster has its own, add to the policy `perCluster: {fields:?}`"),
                };
                format!("it has not run this value of {}{advice}", some_of(&found.unproved))
            }
            (.., Some(obstacle), _) if obstacle.0.is_trouble() || self.proofs.is_empty() => return obstacle.into(),
            (.., Some((_, why)), _) => why.clone(),
            (.., Some((_, until))) => format!("it bakes until {until:.0}"),
            _ => self.unreadable.clone().unwrap_or_else(|| "its bake is about to begin".to_owned()),
        };
        Objection::Against(why)
    }
}

impl RingGate {
    /// `opened_at` is when the record in the cluster `own` opened.
    pub fn new(
        (rings, ledger): (&[Ring], &Ledger),
        target: &str,
        (members, own): (&[RingMember], &RingMember),
        opened_at: Timestamp,
        now: Timestamp,
    ) -> Self {
        let earlier = rings.iter().enumerate().take(own.ring);
        let peers = within(members, own.ring).filter(|peer| peer.cluster != own.cluster);
        Self {
            ring: rings.get(own.ring).map(|ring| ring.name.clone()).unwrap_or_default(),
            earlier: earlier.map(|ring| EarlierRing::of(ledger, ring, target, members, now)).collect(),
            ran_healthy: own.seen().map(|seen| seen.ran_healthy.clone()).unwrap_or_default(),
            behind_first: behind_first(peers, own.seen().map(|seen| seen.images.as_str()), opened_at),
            ..Self::default()
        }
    }

    pub fn unknown() -> Self {
        let unreadable = Some("the policy's rings are not known yet".to_owned());
        Self { earlier: vec![EarlierRing { unreadable, ..EarlierRing::default() }], ..Self::default() }
    }

    /// A version that reached every pod and failed all the same did not run without trouble.
    fn is_rollback(&self, change: &TemplateChange) -> bool {
        let mut proofs = self.earlier.iter().flat_map(|ring| &ring.proofs).map(|it| &it.0);
        let has_failed = |proof: &Rc<Proof>| {
            proof.suspended_by.is_some() && compare(change, &self.per_cluster, &proof.hashes).unproved.is_empty()
        };
        change.is_return || (self.ran_healthy.contains(&change.wanted.id()) && !proofs.any(has_failed))
    }

    pub fn judge(&self, change: &Change) -> RingVerdict {
        let mut verdict = RingVerdict::default();
        for ring in &self.earlier {
            let outcome = match change {
                Change::Patch(spec) => ring.judge_patch(spec, &mut verdict),
                Change::Template(change) if self.is_rollback(change) => Ok(()),
                Change::Template(change) => ring.judge_template(change, self, &mut verdict),
            };
            if let Err(objection) = outcome {
                verdict.is_disproved |= matches!(objection, Objection::Against(_));
                let (Objection::Against(why) | Objection::Unknown(why)) = objection;
                let message = format!("waits for ring {} to prove the change: {why}", ring.name);
                verdict.hold.get_or_insert(Hold::new(HoldReason::AwaitingRing, message));
            }
        }
        verdict
    }
}

/// Only a repair that has succeeded while this record waited lets the others go together. Changes with the same images
/// are taken for one, since their other values may differ by cluster.
fn behind_first<'a>(
    peers: impl Iterator<Item = &'a RingMember<'a>> + Clone,
    wanted: Option<&str>,
    opened_at: Timestamp,
) -> Option<Hold> {
    let has_led = |peer: &RingMember| {
        peer.seen().is_some_and(|seen| seen.is_healthy && Some(seen.images.as_str()) == wanted)
            && peer.records.open.is_none()
            && peer.records.last_succeeded_at >= Some(opened_at)
    };
    if peers.clone().any(has_led) {
        return None;
    }
    let has_other_change = |peer: &RingMember| peer.seen().zip(wanted).is_some_and(|(seen, own)| seen.images != own);
    let (state, record, cluster) = peers
        .filter(|peer| !has_other_change(peer))
        .filter_map(|peer| peer.records.open.as_ref().map(|(state, record)| (*state, record, peer.cluster)))
        .min()?;
    match state {
        OpenRecord::Failed => Some(Hold::new(
            HoldReason::Halted,
            format!("the change has failed in {cluster}, the first of this ring; see `unsnag explain {record}`"),
        )),
        OpenRecord::Repairing => Some(Hold::new(
            HoldReason::Busy,
            format!("waits for {cluster}, since the first cluster of a ring goes alone"),
        )),
        OpenRecord::Stuck => None,
    }
}
