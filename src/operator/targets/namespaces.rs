//! Keeps the labels of a cluster's namespaces, so that a policy with a `namespaceSelector` counts its targets right.

use std::{rc::Rc, time::Duration};

use tokio::{sync::Notify, time::sleep};

use super::cluster::{Link, TargetCluster};
use crate::{
    cluster::{
        ApiError, Arrival, Connection, Index, Labels, Namespace, ObjectName, Query, Resource, Retry, Watched, decode,
    },
    operator::wakeups::Wakeups,
};

/// An install for some namespaces may only get each by its name.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(600);

struct NamespaceWatch<'a> {
    cluster: &'a TargetCluster,
    wakeups: &'a Wakeups,
    refused: &'a Notify,
}

pub async fn watch(cluster: Rc<TargetCluster>, wakeups: Wakeups) {
    let (mut link, refused) = (cluster.link.subscribe(), Notify::new());
    loop {
        let is_up = *link.borrow_and_update() == Link::Up;
        let follow = async {
            let Some(live) = cluster.live().filter(|_| is_up) else { return std::future::pending().await };
            let (mut index, all) =
                (NamespaceWatch { cluster: &cluster, wakeups: &wakeups, refused: &refused }, Query::all());
            tokio::select! {
                () = live.connection.keep_index(Namespace::KIND, &all, &mut index) => {}
                () = refused.notified() => {}
            }
            index.read_each(&live.connection).await;
            sleep(READ_AGAIN_AFTER).await;
        };
        tokio::select! {
            _ = link.changed() => {}
            () = follow => {}
        }
    }
}

impl NamespaceWatch<'_> {
    fn see(&self, name: &str, labels: Option<Labels>) {
        if self.cluster.targets.borrow_mut().see_namespace(name, labels) {
            self.wakeups.housekeeping();
        }
    }

    async fn read_each(&self, connection: &Connection) {
        while self.cluster.is_listing(|_| true) {
            sleep(Duration::from_millis(200)).await;
        }
        let mut names = self.cluster.targets.borrow().namespaces_in_use();
        names
            .extend(self.cluster.watches.borrow().keys().map(|(_, name)| name.clone()).filter(|name| !name.is_empty()));
        for name in names {
            let json = connection.get(Namespace::KIND, "", &name).await.ok().flatten();
            self.see(
                &name,
                json.and_then(|json| decode::<Namespace>(&json).ok()).map(|it| Labels::clone(&it.metadata.labels)),
            );
        }
    }
}

impl Index for NamespaceWatch<'_> {
    fn names(&self) -> Vec<ObjectName> {
        self.cluster.targets.borrow().known_namespaces().iter().map(|name| ObjectName::cluster_scoped(name)).collect()
    }

    fn put(&mut self, object: &Watched, _: Arrival) {
        self.see(&object.name.name, Some(serde_json::from_value(object.labels.clone()).unwrap_or_default()));
    }

    fn remove(&mut self, name: &ObjectName, _: Option<&Watched>) {
        self.see(&name.name, None);
    }

    fn listed(&mut self) {}

    fn failed(&mut self, error: &ApiError) -> Retry {
        if matches!(error, ApiError::Forbidden(_)) {
            self.refused.notify_one();
        }
        Retry::Soon
    }
}
