//! How one target stands in one cluster of a policy, and what of that keeps its ring from proving anything.

use std::rc::Rc;

use jiff::Timestamp;

use super::facts::ClusterFacts;
use crate::engine::BakeHealth;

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
    Seen(SeenTarget),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SeenTarget {
    /// The id of its template.
    pub template: String,
    /// Without their registries.
    pub images: String,
    /// Whether its counters show all pods updated.
    pub is_complete: bool,
    /// And available, with no problem.
    pub is_healthy: bool,
    /// The ids of the last two templates of which that was seen.
    pub ran_healthy: Vec<String>,
    /// Absent in the last ring, and until it has been looked at as it is now.
    pub look: Option<Rc<Look>>,
}

/// What is kept of an inspection.
#[derive(Clone, Debug, PartialEq)]
pub struct Look {
    pub at: Timestamp,
    pub health: BakeHealth,
    /// `None` if its pods and revisions could not be read.
    pub facts: Option<ClusterFacts>,
}

/// What one cluster's records of the target say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecordSummary {
    /// The worst open record, by name.
    pub open: Option<(OpenRecord, String)>,
    /// Its reason, and the images of the old pods.
    pub reason: String,
    pub running: String,
    pub last_closed_at: Option<Timestamp>,
    pub last_succeeded_at: Option<Timestamp>,
    /// The ids of the changes that have succeeded.
    pub succeeded: Vec<String>,
}

/// Ordered from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OpenRecord {
    Failed,
    Repairing,
    Stuck,
}

/// Ordered from the worst, which is the one that is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    OpenRecord(OpenRecord),
    Unhealthy,
    Unreadable,
    Unknown,
}

impl Obstacle {
    /// Whether it is evidence against a change, and not a lack of evidence.
    pub fn is_trouble(self) -> bool {
        self <= Self::Unhealthy
    }
}

impl RingMember<'_> {
    pub fn seen(&self) -> Option<&SeenTarget> {
        if let TargetState::Seen(seen) = &self.target { Some(seen) } else { None }
    }

    pub fn look(&self) -> Option<&Look> {
        self.seen()?.look.as_deref()
    }

    /// By its records and its watch alone.
    pub fn plain_obstacle(&self) -> Option<(Obstacle, String)> {
        let cluster = self.cluster;
        if let Some((state, record)) = &self.records.open {
            let how = match state {
                OpenRecord::Failed => "has failed",
                OpenRecord::Repairing => "is being repaired",
                OpenRecord::Stuck => "is stuck",
            };
            let unread = if matches!(self.target, TargetState::Unreadable(_)) { ", and cannot be read" } else { "" };
            return Some((
                Obstacle::OpenRecord(*state),
                format!("{cluster} {how}{unread}; see `unsnag explain {record}`"),
            ));
        }
        let TargetState::Unreadable(why) = &self.target else { return None };
        Some((Obstacle::Unreadable, format!("{cluster} cannot be read: {why}")))
    }

    pub fn obstacle(&self) -> Option<(Obstacle, String)> {
        let cluster = self.cluster;
        self.plain_obstacle().or_else(|| match self.seen()?.look.as_ref().map(|look| &look.health) {
            Some(BakeHealth::HealthySince(_)) => None,
            Some(BakeHealth::Rolling) => Some((Obstacle::Unhealthy, format!("{cluster} is not fully rolled out"))),
            Some(BakeHealth::Troubled(why)) => Some((Obstacle::Unhealthy, format!("in {cluster}, {why}"))),
            Some(BakeHealth::Unknown(why)) => Some((Obstacle::Unknown, format!("in {cluster}, {why}"))),
            None => Some((Obstacle::Unknown, format!("{cluster} is being looked at"))),
        })
    }
}
