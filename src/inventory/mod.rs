//! A hub's managed clusters, put together from the objects of its sources. Pure: lists and watches feed it.

mod sources;
#[cfg(test)]
mod tests;

pub use sources::{ClusterSource, Credential, Feed};

use std::collections::{BTreeMap, HashMap};

use crate::{api::Target, cluster::Labels};
use sources::Item;

#[derive(Clone, PartialEq)]
pub struct ManagedCluster {
    /// The namespace/name of its object.
    pub name: String,
    pub object: Target,
    pub labels: Labels,
    pub is_ignored: bool,
    /// Why nothing may be repaired in it at present.
    pub stand_down: Option<String>,
    /// The error says why there is none.
    pub credential: Result<Credential, String>,
    /// What other namespaces have for the same cluster. They lend it nothing.
    pub rivals: Vec<ManagedCluster>,
}

#[derive(Default)]
pub struct Inventory {
    /// By feed, and the namespace/name of the object.
    items: BTreeMap<(Feed, String), Item>,
    /// By endpoint, the uid of the cluster that answered there.
    uids: HashMap<String, String>,
}

impl Inventory {
    /// `json` is `None` for an object that is gone. Returns whether that changes anything.
    pub fn update(&mut self, feed: Feed, path: String, json: Option<&str>) -> bool {
        match json.and_then(|json| feed.read(json)) {
            Some(item) => self.items.insert((feed, path), item.clone()) != Some(item),
            None => self.items.remove(&(feed, path)).is_some(),
        }
    }

    /// The namespace/name of each object that a feed has brought from this namespace, or from all for an empty one.
    pub fn paths(&self, feed: Feed, namespace: &str) -> impl Iterator<Item = &String> {
        let prefix = if namespace.is_empty() { String::new() } else { format!("{namespace}/") };
        self.items.keys().filter(move |(own, path)| *own == feed && path.starts_with(&prefix)).map(|(_, path)| path)
    }

    /// Returns whether it is news that the same cluster answers at another endpoint too.
    pub fn identify(&mut self, endpoint: &str, uid: &str) -> bool {
        let is_news = self.uids.insert(endpoint.to_owned(), uid.to_owned()).is_none_or(|known| known != uid);
        is_news && self.uids.iter().any(|(other, known)| other != endpoint && known == uid)
    }

    /// Each cluster once, however many sources have it, and never the hub.
    pub fn clusters(&self, hub_uid: &str) -> Vec<ManagedCluster> {
        let (mut clusters, mut positions) = (Vec::<ManagedCluster>::new(), HashMap::new());
        for cluster in self.as_each_source_has_them() {
            let identity =
                cluster.credential.as_ref().ok().map(|it| self.uids.get(&it.endpoint).unwrap_or(&it.endpoint).clone());
            if identity.as_deref() == Some(hub_uid) {
                continue;
            }
            // Records go by the name, so two sources with one name are one cluster as well.
            let keys = [identity, Some(cluster.name.clone())];
            let position = keys.iter().flatten().find_map(|key| positions.get(key).copied()).unwrap_or(clusters.len());
            for key in keys.into_iter().flatten() {
                positions.entry(key).or_insert(position);
            }
            match clusters.get_mut(position) {
                Some(first) => first.absorb(cluster),
                None => clusters.push(cluster),
            }
        }
        clusters.into_iter().map(|cluster| cluster.led_by(|it| !it.is_ignored)).collect()
    }

    fn as_each_source_has_them(&self) -> impl Iterator<Item = ManagedCluster> {
        let mut joined = BTreeMap::<(ClusterSource, &str), Item>::new();
        for ((feed, _), item) in &self.items {
            let known = joined.entry((feed.source(), &item.cluster)).or_default();
            known.object = known.object.take().or_else(|| item.object.clone());
            known.credential = known.credential.take().or_else(|| item.credential.clone());
            known.changing_machine = known.changing_machine.take().or_else(|| item.changing_machine.clone());
        }
        joined.into_iter().filter_map(|((_, name), item)| {
            let object = item.object?;
            let machine =
                item.changing_machine.map(|what| format!("Cluster API is adding, removing or updating its {what}"));
            Some(ManagedCluster {
                name: name.to_owned(),
                object: object.target,
                labels: object.labels,
                is_ignored: object.is_ignored,
                stand_down: object.stand_down.map(str::to_owned).or(machine),
                credential: item.credential.unwrap_or_else(|| Err("it has no kubeconfig Secret".to_owned())),
                rivals: Vec::new(),
            })
        })
    }
}

impl ManagedCluster {
    /// Gives the name, the labels and the credential to the first namespace's object that passes the test, if any does.
    pub fn led_by(mut self, test: impl Fn(&Self) -> bool) -> Self {
        let Some(position) = self.rivals.iter().position(&test).filter(|_| !test(&self)) else { return self };
        let mut rivals = std::mem::take(&mut self.rivals);
        let leader = Self { stand_down: self.stand_down.clone(), ..rivals.remove(position) };
        rivals.push(self);
        Self { rivals, ..leader }
    }

    /// Within a namespace, the first source's labels and credential win. A stand-down holds whichever object has it.
    fn absorb(&mut self, other: Self) {
        self.stand_down = self.stand_down.take().or(other.stand_down.clone());
        if other.object.namespace != self.object.namespace {
            return match self.rivals.iter_mut().find(|rival| rival.object.namespace == other.object.namespace) {
                Some(rival) => rival.absorb(other),
                None => self.rivals.push(other),
            };
        }
        for (key, value) in other.labels {
            self.labels.entry(key).or_insert(value);
        }
        self.is_ignored |= other.is_ignored;

        if self.credential.is_err() && other.credential.is_ok() {
            self.credential = other.credential;
        }
    }
}
