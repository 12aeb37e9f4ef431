//! Runs a watch for whatever a policy names or an open record needs, and no other.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use super::{
    cluster::TargetCluster,
    watch::{Neighbours, TargetWatch},
};
use crate::{
    api::RemediationPolicy,
    cluster::{Namespace, Resource, Scope},
    engine::{RunbookId, WatchSource, gate::rules},
    operator::records::RecordClient,
};
use tokio::task::{AbortHandle, JoinSet};
use tracing::{Instrument, info_span};

const ALL: &str = "";

/// By cluster, source and namespace. A cluster that comes back under its old name is another, and has another address.
#[derive(Default)]
pub struct WatchSet(HashMap<(*const TargetCluster, WatchSource, String), AbortHandle>);

impl WatchSet {
    pub fn update(
        &mut self,
        neighbours: &Rc<Neighbours>,
        clusters: &[Rc<TargetCluster>],
        local_namespaces: &[String],
        tasks: &mut JoinSet<()>,
    ) {
        let mut unwanted = std::mem::take(&mut self.0);
        let runbooks = neighbours.runbooks.registry();
        for cluster in clusters {
            let needs = needs(&neighbours.records, cluster, local_namespaces);
            let selects_namespaces = |policy: &Rc<RemediationPolicy>| {
                policy.spec.scope.as_ref().is_some_and(|it| it.namespace_selector.is_some())
            };
            if cluster.policies.borrow().readable.iter().any(selects_namespaces) {
                let source =
                    WatchSource { kind: Rc::new(Namespace::KIND.clone()), field: None, owner: "labels".to_owned() };
                let id = (Rc::as_ptr(cluster), source, ALL.to_owned());
                let start = || tasks.spawn_local(super::namespaces::watch(cluster.clone(), neighbours.wakeups.clone()));
                self.0.insert(id.clone(), unwanted.remove(&id).unwrap_or_else(start));
            }
            let mut wanted = BTreeMap::new();
            for (watch, namespaces) in runbooks.watches().filter_map(|(id, watch)| Some((watch, needs.get(id)?))) {
                if watch.target.scope != Scope::Cluster || namespaces.contains(ALL) {
                    wanted
                        .entry(&watch.source)
                        .or_insert((watch, BTreeSet::new()))
                        .1
                        .extend(namespaces.iter().map(String::as_str));
                }
            }
            for (watch, namespaces) in wanted.into_values() {
                // Related objects may be in other namespaces than those that a policy names.
                let may_be_anywhere =
                    watch.is_of_related && cluster.is_managed() && cluster.namespaces.borrow().is_empty();
                let is_everywhere =
                    namespaces.contains(ALL) || watch.source.kind.scope == Scope::Cluster || may_be_anywhere;
                for namespace in if is_everywhere { BTreeSet::from([ALL]) } else { namespaces } {
                    let id = (Rc::as_ptr(cluster), watch.source.clone(), namespace.to_owned());
                    let task = unwanted.remove(&id).unwrap_or_else(|| {
                        let span = info_span!("watch", cluster = cluster.id.name());
                        tasks
                            .spawn_local(TargetWatch::new(neighbours, cluster, watch, namespace).run().instrument(span))
                    });
                    self.0.insert(id, task);
                }
            }
        }
        unwanted.values().for_each(AbortHandle::abort);
    }
}

/// The namespaces in which each runbook is needed.
fn needs(
    records: &RecordClient,
    cluster: &TargetCluster,
    local_namespaces: &[String],
) -> BTreeMap<RunbookId, BTreeSet<String>> {
    let mut needs = BTreeMap::<_, BTreeSet<_>>::new();
    let mut add = |id, in_managed_cluster: Vec<String>| {
        let mut namespaces = if cluster.is_managed() { in_managed_cluster } else { local_namespaces.to_vec() };
        let allowed = cluster.namespaces.borrow();
        if !allowed.is_empty() {
            let is_wanted = |name: &&String| namespaces.iter().any(|wanted| wanted == ALL || wanted == *name);
            namespaces = allowed.iter().filter(is_wanted).cloned().collect();
        }
        needs.entry(id).or_default().extend(namespaces);
    };
    for policy in &cluster.policies.borrow().readable {
        rules(&policy.spec).for_each(|(id, _)| add(id, namespaces_of(policy)));
    }
    for key in records.index().open_keys_in(&cluster.id) {
        add(key.id(), vec![key.namespace.clone()]);
    }
    needs
}

/// Each namespace takes a connection to each cluster, so a policy that names many gets one watch on all.
pub fn namespaces_of(policy: &RemediationPolicy) -> Vec<String> {
    let named = policy.spec.scope.as_ref().and_then(|scope| scope.namespaces.clone());
    let is_plain = |names: &Vec<String>| names.len() <= 8 && !names.iter().any(|name| name.contains(['*', '?']));
    named.filter(is_plain).unwrap_or_else(|| vec![ALL.to_owned()])
}
