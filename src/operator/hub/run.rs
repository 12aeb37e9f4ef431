//! Watches the hub's sources and policies, and keeps the members true to them.

use std::{rc::Rc, time::Duration};

use futures::future::join_all;
use tokio::time::sleep;

use super::{sources, state::Hub};
use crate::{
    api::ClusterId,
    cluster::ApiError,
    engine::gate::Policies,
    operator::policies::{PolicyKind, PolicySet, watch_policies},
};

/// Objects change in bursts, and one regrouping serves a whole burst.
const SETTLE: Duration = Duration::from_millis(50);

/// How often the rings are looked at.
const RING_TICK: Duration = Duration::from_millis(500);

impl Hub {
    pub async fn run(self: &Rc<Self>) {
        let sources = &self.settings.cluster_sources;
        if sources.is_empty() {
            self.is_listed.set(true);
            self.wake_records_without_cluster();
            return std::future::pending().await;
        }
        let in_each_namespace =
            |feed| self.settings.cluster_namespaces().into_iter().map(move |namespace| (feed, namespace));
        let feeds: Vec<_> = sources.iter().flat_map(|source| source.feeds()).flat_map(in_each_namespace).collect();
        let has_policies = std::cell::Cell::new(false);
        let policies_changed = || {
            if !has_policies.replace(true) || !self.grouped_by.borrow().governs_like(&self.policies()) {
                self.mark_stale();
            }
            self.wakeups.housekeeping();
        };
        let keep_up = async {
            while !has_policies.get() || !feeds.iter().all(|feed| self.feeds.borrow().contains_key(feed)) {
                self.changed.notified().await;
            }
            self.is_listed.set(true);
            let mut errands = super::proofs::Errands::default();
            loop {
                self.regroup();
                self.wake_records_without_cluster();
                while !self.is_stale.get() {
                    let began = std::time::Instant::now();
                    self.tend_proofs(&mut errands);
                    self.release_finished_members();
                    // A look at every cluster must leave most of the thread to the repairs.
                    sleep(10 * began.elapsed()).await;
                    tokio::select! {
                        () = sleep(RING_TICK) => {}
                        () = self.changed.notified() => {}
                        () = errands.next() => {}
                    }
                }
                sleep(SETTLE).await;
            }
        };
        tokio::select! {
            _ = join_all(feeds.iter().map(|(feed, namespace)| sources::watch(self, *feed, namespace))) => {}
            () = watch_policies(&self.settings.home, &self.policies, &policies_changed) => {}
            () = keep_up => {}
        }
    }

    /// The policies that reach a managed cluster, as the hub's API server has them at this moment.
    pub async fn read_policies_for(self: &Rc<Self>, cluster: &ClusterId) -> Result<Policies, ApiError> {
        let before = self.policies();
        let fresh = PolicySet::read(PolicyKind::MultiCluster, &self.settings.home).await?;
        if !before.governs_like(&self.policies.borrow().all()) {
            // The list may be the older of the two.
            return Err(ApiError::Conflict("a MultiClusterPolicy has just changed".to_owned()));
        }
        // Rings are worked out from what the watch has brought, so that must not be behind.
        if !fresh.all().governs_like(&before) {
            self.policies.replace(fresh);
            self.mark_stale();
        }
        if self.is_stale.get() {
            self.regroup();
        }
        Ok(self.cluster(cluster).map(|cluster| Policies::clone(&cluster.policies.borrow())).unwrap_or_default())
    }
}
