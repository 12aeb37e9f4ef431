//! Both kinds of policy. One that cannot be read is kept as such, since it may have been meant to stop everything.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use kube::ResourceExt;

use super::kinds::{MULTI_CLUSTER_POLICIES, POLICIES};
use crate::{
    api::{MANAGED_PROBLEMS, RemediationPolicy, Ring, RingsSpec},
    cluster::{
        ApiError, Arrival, Connection, Ignored, Index, Kind, Object, ObjectName, Query, Watched, decode, decode_meta,
    },
    engine::gate::{Policies, UnreadablePolicy},
    inventory::ManagedCluster,
};

#[derive(Clone, Copy, PartialEq)]
pub enum PolicyKind {
    Local,
    MultiCluster,
}

impl PolicyKind {
    pub fn kind(self) -> &'static Kind {
        match self {
            Self::Local => &POLICIES,
            Self::MultiCluster => &MULTI_CLUSTER_POLICIES,
        }
    }
}

/// A RemediationPolicy is one with no rings.
#[derive(Clone)]
struct Policy {
    policy: Rc<RemediationPolicy>,
    rings: Rc<[Ring]>,
    per_cluster: Vec<String>,

    /// The policy with each ring's mode.
    by_ring: Vec<Rc<RemediationPolicy>>,
}

impl Policy {
    fn ring_of(&self, cluster: &ManagedCluster) -> Option<usize> {
        let selects = |ring: &Ring| ring.selector.as_ref().is_none_or(|selector| selector.matches(&cluster.labels));
        self.rings.iter().position(selects).filter(|_| !cluster.is_ignored)
    }

    fn read(kind: PolicyKind, json: &str) -> Result<Self, String> {
        let (mut policy, mut rings, mut per_cluster) = (decode::<RemediationPolicy>(json)?, Vec::new(), Vec::new());
        if kind == PolicyKind::MultiCluster {
            RingsSpec { rings, per_cluster } = decode::<Object<RingsSpec, Ignored>>(json)?.spec;
            policy.spec.rules.retain(|rule| MANAGED_PROBLEMS.contains(&rule.problem));
        }
        let with_mode = |ring: &Ring| {
            let mut own = RemediationPolicy { status: None, ..policy.clone() };
            own.spec.mode = ring.mode_under(own.spec.mode);
            Rc::new(own)
        };
        Ok(Self {
            by_ring: rings.iter().map(with_mode).collect(),
            rings: rings.into(),
            per_cluster,
            policy: Rc::new(policy),
        })
    }
}

#[derive(Clone)]
pub struct PolicySet {
    kind: PolicyKind,
    by_name: BTreeMap<String, Result<Policy, UnreadablePolicy>>,
}

impl PolicySet {
    pub fn new(kind: PolicyKind) -> Self {
        Self { kind, by_name: BTreeMap::new() }
    }

    /// As the API server has them at this moment.
    pub async fn read(kind: PolicyKind, home: &Connection) -> Result<Self, ApiError> {
        let mut policies = Self::new(kind);
        home.list(kind.kind(), &Query::all(), &mut |json| policies.insert(json)).await?;
        Ok(policies)
    }

    pub fn remove(&mut self, name: &str) {
        self.by_name.remove(name);
    }

    pub fn get(&self, name: &str) -> Option<Rc<RemediationPolicy>> {
        Some(self.by_name.get(name)?.as_ref().ok()?.policy.clone())
    }

    pub fn insert(&mut self, json: &str) {
        let metadata = decode_meta(json).unwrap_or_default();
        let name = metadata.name.clone();
        self.by_name.insert(name, Policy::read(self.kind, json).map_err(|why| UnreadablePolicy { metadata, why }));
    }

    fn unreadable(&self) -> Vec<UnreadablePolicy> {
        self.by_name.values().filter_map(|policy| policy.as_ref().err().cloned()).collect()
    }

    /// Whatever clusters they select.
    pub fn all(&self) -> Policies {
        let readable = self.by_name.values().flatten().map(|it| it.policy.clone()).collect();
        Policies { readable, unreadable: self.unreadable(), ..Policies::default() }
    }

    pub fn rings_of(&self, policy: &str) -> Option<Rc<[Ring]>> {
        Some(self.by_name.get(policy)?.as_ref().ok()?.rings.clone())
    }

    pub fn per_cluster_of(&self, policy: &str) -> crate::engine::gate::PerCluster {
        let policy = self.by_name.get(policy).and_then(|policy| policy.as_ref().ok());
        crate::engine::gate::PerCluster(policy.map(|policy| policy.per_cluster.clone()).unwrap_or_default())
    }

    /// Of several namespaces' objects, the one in the latest ring gives the cluster its name and its credential.
    pub fn led_by_latest(&self, cluster: ManagedCluster) -> ManagedCluster {
        let ring = |it: &ManagedCluster| self.by_name.values().flatten().filter_map(|policy| policy.ring_of(it)).max();
        let latest = cluster.rivals.iter().map(ring).max().flatten();
        cluster.led_by(|it| ring(it) >= latest)
    }

    /// By policy, an object that stands for the cluster too, and is in another ring.
    pub fn conflicts(&self, cluster: &ManagedCluster) -> BTreeMap<String, String> {
        let conflict = |policy: &Policy| {
            let own = policy.ring_of(cluster)?;
            let rival = cluster.rivals.iter().find(|rival| policy.ring_of(rival).is_some_and(|ring| ring != own))?;
            Some((policy.policy.name_any(), rival.name.clone()))
        };
        self.by_name.values().flatten().filter_map(conflict).collect()
    }

    /// Where objects in several namespaces stand for the cluster, it is in the latest ring that any of them is in.
    pub fn reaching(&self, cluster: &ManagedCluster) -> Policies {
        let stand_down = cluster.stand_down.as_ref().map(|why| format!("no repair runs in {}: {why}", cluster.name));
        let mut policies = Policies { unreadable: self.unreadable(), stand_down, ..Policies::default() };
        for policy in self.by_name.values().flatten() {
            if let Some(own) = policy.ring_of(cluster) {
                let position = cluster.rivals.iter().filter_map(|rival| policy.ring_of(rival)).fold(own, usize::max);
                policies.rings.insert(policy.policy.name_any(), position);
                policies.readable.extend(policy.by_ring.get(position).cloned());
            }
        }
        policies
    }
}

struct PolicyWatch<'a> {
    policies: &'a RefCell<PolicySet>,
    /// Part of a list could rank wrongly, so it takes effect whole.
    listing: PolicySet,
    changed: &'a dyn Fn(),
}

pub async fn watch_policies(home: &Connection, policies: &RefCell<PolicySet>, changed: &dyn Fn()) {
    let kind = policies.borrow().kind;
    home.keep_index(kind.kind(), &Query::all(), &mut PolicyWatch { policies, listing: PolicySet::new(kind), changed })
        .await;
}

impl Index for PolicyWatch<'_> {
    fn names(&self) -> Vec<ObjectName> {
        Vec::new()
    }

    fn put(&mut self, object: &Watched, arrival: Arrival) {
        if arrival == Arrival::InList {
            return self.listing.insert(object.json);
        }
        self.policies.borrow_mut().insert(object.json);
        (self.changed)();
    }

    fn remove(&mut self, name: &ObjectName, _: Option<&Watched>) {
        self.policies.borrow_mut().remove(&name.name);
        (self.changed)();
    }

    fn listed(&mut self) {
        self.policies.borrow_mut().by_name = std::mem::take(&mut self.listing.by_name);
        (self.changed)();
    }

    fn failed(&mut self, _: &ApiError) -> crate::cluster::Retry {
        self.listing.by_name.clear();
        crate::cluster::Retry::Soon
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_takes_effect_whole_or_not_at_all() {
        let (policies, changes) = (RefCell::new(PolicySet::new(PolicyKind::Local)), std::cell::Cell::new(0));
        let changed = &|| changes.update(|count| count + 1);
        let mut watch = PolicyWatch { policies: &policies, listing: PolicySet::new(PolicyKind::Local), changed };
        let names = || policies.borrow().by_name.keys().cloned().collect::<String>();
        watch.put(&Watched::of(r#"{"metadata": {"name": "a"}}"#), Arrival::AsChange);
        watch.put(&Watched::of(r#"{"metadata": {"name": "b"}}"#), Arrival::InList);
        watch.failed(&ApiError::UnknownPath);
        watch.put(&Watched::of(r#"{"metadata": {"name": "c"}}"#), Arrival::InList);
        assert_eq!((names().as_str(), changes.get()), ("a", 1));
        watch.listed();
        assert_eq!((names().as_str(), changes.get()), ("c", 2));
    }
}
