//! Both kinds of policy. One that cannot be read is kept as such, since it may have been meant to stop everything.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use kube::ResourceExt;

use super::kinds::{MULTI_CLUSTER_POLICIES, POLICIES};
use crate::{
    api::{MANAGED_PROBLEMS, RemediationPolicy, Ring, RingsSpec},
    cluster::{ApiError, Arrival, Connection, Ignored, Index, Kind, Object, ObjectName, Query, Watched, decode},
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
struct Policy {
    policy: Rc<RemediationPolicy>,
    rings: Rc<[Ring]>,
    /// The policy with each ring's mode.
    by_ring: Vec<Rc<RemediationPolicy>>,
}

impl Policy {
    fn read(kind: PolicyKind, json: &str) -> Result<Self, String> {
        let (mut policy, mut rings) = (decode::<RemediationPolicy>(json)?, Vec::new());
        if kind == PolicyKind::MultiCluster {
            rings = decode::<Object<RingsSpec, Ignored>>(json)?.spec.rings;
            policy.spec.rules.retain(|rule| MANAGED_PROBLEMS.contains(&rule.problem));
        }
        let with_mode = |ring: &Ring| {
            let mut own = RemediationPolicy { status: None, ..policy.clone() };
            own.spec.mode = own.spec.mode.min(ring.mode.unwrap_or(own.spec.mode));
            Rc::new(own)
        };
        Ok(Self { by_ring: rings.iter().map(with_mode).collect(), rings: rings.into(), policy: Rc::new(policy) })
    }
}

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

    fn insert(&mut self, json: &str) {
        let metadata = decode::<Object<Ignored, Ignored>>(json).map(|object| object.metadata).unwrap_or_default();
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

    pub fn reaching(&self, cluster: &ManagedCluster) -> Policies {
        let stand_down = cluster.stand_down.as_ref().map(|why| format!("no repair runs in {}: {why}", cluster.name));
        let mut policies = Policies { unreadable: self.unreadable(), stand_down, ..Policies::default() };
        for policy in self.by_name.values().flatten().filter(|_| !cluster.is_ignored) {
            let selects = |ring: &Ring| ring.selector.as_ref().is_none_or(|selector| selector.matches(&cluster.labels));
            if let Some(position) = policy.rings.iter().position(selects) {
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
        self.policies.borrow_mut().by_name.remove(&name.name);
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
