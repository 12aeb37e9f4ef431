//! Whether a managed cluster's turn has come: earlier rings have proved the change, and the first cluster went alone.

use jiff::Timestamp;

use crate::{
    api::{HoldReason, Ring},
    engine::{Hold, after},
    text::some_of,
};

/// One cluster of a policy, as far as one target goes.
#[derive(Clone, Debug)]
pub struct RingMember<'a> {
    pub cluster: &'a str,
    /// Its position in the policy's rings.
    pub ring: usize,
    pub target: TargetState,
    pub records: RecordSummary,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TargetState {
    /// With the reason.
    Unreadable(String),
    /// It does not exist, or has no pod to prove anything with.
    Absent,
    Seen {
        /// As [`image_names`] gives them.
        images: String,
        /// Since when it has run these images on all of its pods, with no problem.
        well_since: Option<Timestamp>,
    },
}

/// What one cluster's records of the target say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecordSummary {
    /// The worst open record, by name.
    pub open: Option<(OpenRecord, String)>,
    pub last_closed_at: Option<Timestamp>,
    pub last_succeeded_at: Option<Timestamp>,
}

/// Ordered from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OpenRecord {
    Failed,
    Repairing,
    Stuck,
}

/// How the rings stand for one record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RingGate {
    pub ring: String,
    /// Why an earlier ring has not proved the change.
    pub unproved: Option<Hold>,
    /// Whether an earlier ring is seen to have a problem, or to have left the change. That stops a running repair too.
    pub is_disproved: bool,
    /// Why it must leave its ring's first cluster to go alone.
    pub behind_first: Option<Hold>,
}

/// Ordered from the worst, which is the one that a record names.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Objection {
    OpenRecord(OpenRecord),
    Unreadable,
    OtherImages,
    Unwell,
    /// The latest first.
    Baking(std::cmp::Reverse<Timestamp>),
}

/// Images without their registries, which differ from location to location. A mirror may add to the path, so that goes too.
pub fn image_names<T: AsRef<str>>(images: impl IntoIterator<Item = T>) -> String {
    let name = |image: T| image.as_ref().rsplit('/').next().unwrap_or_default().to_owned();
    let names: std::collections::BTreeSet<_> = images.into_iter().map(name).collect();
    Vec::from_iter(names).join(", ")
}

/// `opened_at` is when the record in the cluster `own` opened.
pub fn ring_gate(
    rings: &[Ring],
    members: &[RingMember],
    own: &RingMember,
    opened_at: Timestamp,
    now: Timestamp,
) -> RingGate {
    let mut gate =
        RingGate { ring: rings.get(own.ring).map(|ring| ring.name.clone()).unwrap_or_default(), ..RingGate::default() };
    let images = match &own.target {
        TargetState::Seen { images, .. } => Some(images.as_str()),
        TargetState::Unreadable(_) | TargetState::Absent => None,
    };
    let within = |position: usize| members.iter().filter(move |it| it.ring == position && it.cluster != own.cluster);
    gate.behind_first = behind_first(within(own.ring), images, opened_at);
    for (position, ring) in rings.iter().enumerate().take(own.ring) {
        let objections = || within(position).filter_map(|member| objection(member, ring, images?, now));
        let worst = objections().min_by(|a, b| a.0.cmp(&b.0));
        gate.is_disproved |= objections().any(|(it, _)| !matches!(it, Objection::Unreadable | Objection::Baking(_)));
        let why = match worst {
            _ if images.is_none() => "the target has not been seen in its own cluster yet".to_owned(),
            Some((_, why)) => why,
            None if within(position).next().is_none() => "it selects no cluster".to_owned(),
            None if within(position).all(|member| member.target == TargetState::Absent) => {
                format!("none of its clusters runs this target: {}", some_of(within(position).map(|it| it.cluster)))
            }
            None => continue,
        };
        let message = format!("waits for ring {} to prove the change: {why}", ring.name);
        gate.unproved.get_or_insert(Hold::new(HoldReason::AwaitingRing, message));
    }
    gate
}

fn objection(member: &RingMember, ring: &Ring, wanted: &str, now: Timestamp) -> Option<(Objection, String)> {
    let cluster = member.cluster;
    if let TargetState::Seen { images, .. } = &member.target
        && images != wanted
    {
        return Some((Objection::OtherImages, format!("{cluster} has not got it, and runs {images}")));
    }
    if let Some((state, record)) = &member.records.open {
        let how = match state {
            OpenRecord::Failed => "has failed",
            OpenRecord::Repairing => "is being repaired",
            OpenRecord::Stuck => "is stuck",
        };
        let unread = if matches!(member.target, TargetState::Unreadable(_)) { ", and cannot be read" } else { "" };
        return Some((
            Objection::OpenRecord(*state),
            format!("{cluster} {how}{unread}; see `unsnag explain {record}`"),
        ));
    }
    let well_since = match &member.target {
        TargetState::Unreadable(why) => {
            return Some((Objection::Unreadable, format!("{cluster} cannot be read: {why}")));
        }
        TargetState::Absent => return None,
        TargetState::Seen { well_since, .. } => *well_since,
    };
    let Some(well_since) = well_since else {
        return Some((Objection::Unwell, format!("the target in {cluster} is not well, or not fully rolled out")));
    };
    let baked_at = after(member.records.last_closed_at.map_or(well_since, |at| at.max(well_since)), ring.bake().0);
    (now < baked_at).then(|| (Objection::Baking(std::cmp::Reverse(baked_at)), format!("it bakes until {baked_at:.0}")))
}

/// A cluster that is well with the same images proves nothing by that alone: the change may lie in another field, and
/// not have reached it. So only a repair that has succeeded while this record waited lets the others go together.
fn behind_first<'a>(
    peers: impl Iterator<Item = &'a RingMember<'a>> + Clone,
    wanted: Option<&str>,
    opened_at: Timestamp,
) -> Option<Hold> {
    let has_led = |peer: &RingMember| {
        matches!(&peer.target, TargetState::Seen { images, well_since: Some(_) } if Some(images.as_str()) == wanted)
            && peer.records.open.is_none()
            && peer.records.last_succeeded_at >= Some(opened_at)
    };
    if peers.clone().any(has_led) {
        return None;
    }
    let has_other_change = |peer: &RingMember| matches!((&peer.target, wanted), (TargetState::Seen { images, .. }, Some(own)) if images != own);
    let (state, record, cluster) = peers
        .filter(|peer| !has_other_change(peer))
        .filter_map(|peer| peer.records.open.as_ref().map(|(state, record)| (*state, record, peer.cluster)))
        .min()?;
    match state {
        OpenRecord::Failed => Some(Hold::new(
            HoldReason::Halted,
            format!("the change has failed in {cluster}, the first of this ring; see `unsnag explain {record}`"),
        )),
        OpenRecord::Repairing => {
            Some(Hold::new(HoldReason::Busy, format!("the first cluster of a ring goes alone, and that is {cluster}")))
        }
        OpenRecord::Stuck => None,
    }
}
