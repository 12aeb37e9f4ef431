//! Keeps the connected clusters true to the inventory and the policies.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use super::{
    link,
    state::{Hub, Member},
};
use crate::{
    api::ClusterId,
    engine::gate::Policies,
    inventory::ManagedCluster,
    operator::targets::{Link, TargetCluster},
};
use tokio::task::JoinSet;
use tracing::info;

/// A handshake takes the one thread for a moment, so many are spread out.
const START_SPREAD: Duration = Duration::from_millis(3);

impl Hub {
    fn policies_of(&self, entry: Option<&ManagedCluster>) -> Policies {
        let policies = entry.map(|entry| self.policies.borrow().reaching(entry)).unwrap_or_default();
        Policies {
            stand_down: self.why_incomplete().or(policies.stand_down),
            no_repairs: self.lifecycle.why_no_repairs(),
            ..policies
        }
    }

    pub(super) fn regroup(self: &Rc<Self>) {
        self.is_stale.set(false);
        self.grouped_by.replace(self.policies());
        let entries = self.inventory.borrow().clusters(&self.uid);
        let spread =
            START_SPREAD * u32::try_from(entries.len().saturating_sub(self.members.borrow().len())).unwrap_or_default();
        let (mut earlier, mut members) = (self.members.take(), BTreeMap::new());
        for entry in entries {
            let entry = self.policies.borrow().led_by_latest(entry);
            let (policies, conflicts) = (self.policies_of(Some(&entry)), self.policies.borrow().conflicts(&entry));
            let id = ClusterId::Managed(entry.name.clone());
            let known = earlier.remove(&id);
            if policies.rings.is_empty() && !self.has_business_in(&id) {
                continue;
            }
            let mut member = known.unwrap_or_else(|| {
                info!(cluster = entry.name, "managing");
                let cluster = Rc::new(TargetCluster { id: id.clone(), ..TargetCluster::default() });
                Member {
                    cluster,
                    entry: entry.clone(),
                    is_gone: false,
                    conflicts: BTreeMap::new(),
                    link: JoinSet::new(),
                }
            });
            if member.link.is_empty() || member.entry.credential != entry.credential {
                let delay = spread.mul_f64(fastrand::f64());
                member.link = JoinSet::new();
                member.link.spawn_local(link::keep(
                    self.clone(),
                    member.cluster.clone(),
                    entry.credential.clone(),
                    delay,
                ));
            }
            member.cluster.namespaces.replace(entry.credential.iter().flat_map(|it| it.namespaces.clone()).collect());
            member.cluster.govern_by(policies, &self.records, &self.wakeups);
            members.insert(id, Member { entry, is_gone: false, conflicts, ..member });
        }
        for (name, member) in earlier {
            member.cluster.govern_by(self.policies_of(None), &self.records, &self.wakeups);
            members.insert(name, Member { is_gone: true, ..member });
        }
        self.members.replace(members);
        self.release_finished_members();
        self.wakeups.housekeeping();
    }

    /// Whether a record or a change of ours needs the cluster, though no ring selects it.
    fn has_business_in(&self, name: &ClusterId) -> bool {
        self.records.index().open_keys_in(name).next().is_some() || self.records.has_leftovers_in(name)
    }

    pub(super) fn release_finished_members(&self) {
        self.members.borrow_mut().retain(|name, member| {
            let is_lost = member.is_gone && matches!(*member.cluster.link.borrow(), Link::Down(_));
            let is_kept =
                !member.cluster.policies.borrow().rings.is_empty() || (self.has_business_in(name) && !is_lost);
            if !is_kept {
                info!(cluster = %name, "no longer managing");
                self.records.forget_leftovers_in(name);
                member.cluster.wake_all(&self.records, &self.wakeups);
                self.wakeups.housekeeping();
            }
            is_kept
        });
    }

    pub(super) fn wake_records_without_cluster(&self) {
        let records = self.records.index();
        let orphans =
            records.open_keys().filter(|key| key.cluster.is_managed() && self.cluster(&key.cluster).is_none());
        orphans.for_each(|key| self.wakeups.wake(key.clone()));
    }
}
