//! How the managed clusters stand, for the status of policies and for the metrics.

use std::collections::BTreeMap;

use super::state::Hub;
use crate::{
    api::{ClusterId, ClusterNote, ClusterState, RingStatus},
    engine::WatchSource,
    operator::records::RecordEntry,
    text::clip,
};

const CLUSTERS_NAMED: usize = 5;

impl Hub {
    /// By cluster. Only these watches count, and any open record, whichever policy governs it.
    pub fn cluster_notes(&self, is_asked: impl Fn(&WatchSource) -> bool) -> BTreeMap<ClusterId, ClusterNote> {
        let (records, mut notes) = (self.records.index(), BTreeMap::new());
        for cluster in self.clusters() {
            let of_record = |name: String, entry: &RecordEntry| {
                let state = match (entry.has_failed(), entry.is_running()) {
                    (true, _) => ClusterState::Failed,
                    (false, true) => ClusterState::Repairing,
                    (false, false) => ClusterState::Stuck,
                };
                (state, name)
            };
            let names = records.open_keys_in(&cluster.id).filter_map(|key| records.open_record(key));
            let of_records = names.filter_map(|name| Some(of_record(name.clone(), records.get(&name)?)));
            let unreachable = cluster.why_unreadable(&is_asked).map(|why| (ClusterState::Unreachable, clip(&why, 300)));
            let (state, message) =
                of_records.chain(unreachable).min().unwrap_or((ClusterState::Healthy, String::new()));
            notes.insert(cluster.id.clone(), ClusterNote { name: cluster.id.to_string(), state, message });
        }
        notes
    }

    pub fn ring_statuses(&self, policy: &str, notes: &BTreeMap<ClusterId, ClusterNote>) -> Vec<RingStatus> {
        let rings = self.policies.borrow().rings_of(policy).unwrap_or_default();
        let mut statuses: Vec<_> =
            rings.iter().map(|ring| RingStatus { name: ring.name.clone(), ..RingStatus::default() }).collect();
        for cluster in self.clusters() {
            let position = cluster.policies.borrow().rings.get(policy).copied();
            let Some((status, note)) = position.and_then(|at| statuses.get_mut(at)).zip(notes.get(&cluster.id)) else {
                continue;
            };
            *match note.state {
                ClusterState::Healthy => &mut status.healthy,
                ClusterState::Stuck => &mut status.stuck,
                ClusterState::Repairing => &mut status.repairing,
                ClusterState::Failed => &mut status.failed,
                ClusterState::Unreachable => &mut status.unreachable,
            } += 1;
            let rival = self.members.borrow().get(&cluster.id).and_then(|it| it.conflicts.get(policy).cloned());
            status.conflicts.extend(rival.map(|rival| {
                format!("{} and {rival} are the same cluster in different rings, so the later ring applies", cluster.id)
            }));
            status.clusters.extend((note.state != ClusterState::Healthy).then(|| note.clone()));
        }
        for status in &mut statuses {
            status.clusters.sort_by_key(|note| note.state);
            status.clusters.truncate(CLUSTERS_NAMED);
            status.conflicts.truncate(CLUSTERS_NAMED);
        }
        statuses
    }
}
