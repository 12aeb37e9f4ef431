//! The parts of an operator, for the queue and for housekeeping, which use them all. No part sees this.

use std::{rc::Rc, sync::Arc};

use super::{
    hub::Hub,
    lifecycle::Lifecycle,
    metrics::Metrics,
    notify::Notifier,
    records::RecordClient,
    roots::Roots,
    runbooks::Runbooks,
    settings::Settings,
    targets::{Neighbours, TargetCluster},
    wakeups::Wakeups,
};
use crate::{
    api::ClusterId,
    cluster::{LiveCluster, Pool, Writer},
    engine::{Identity, gate::Policies},
    text::digest,
};

pub struct Operator {
    pub settings: Rc<Settings>,
    /// The install's name and a fingerprint of its home, since installs in two clusters may meet on one object.
    pub identity: Identity,
    pub runbooks: Rc<Runbooks>,
    pub records: Rc<RecordClient>,
    pub roots: Roots,
    pub writer: Writer,
    pub pool: Rc<Pool>,
    /// The cluster that RemediationPolicies govern.
    pub local: Rc<TargetCluster>,
    pub hub: Rc<Hub>,
    pub notifier: Notifier,
    pub wakeups: Wakeups,
    pub metrics: Arc<Metrics>,
    pub lifecycle: Rc<Lifecycle>,
    pub change_leases: super::change_leases::ChangeLeases,
}

impl Operator {
    pub fn new(
        settings: Settings,
        home_uid: String,
        writer: Writer,
        wakeups: Wakeups,
        metrics: Arc<Metrics>,
        lifecycle: Rc<Lifecycle>,
    ) -> Self {
        let (settings, pool, runbooks) = (Rc::new(settings), Rc::<Pool>::default(), Rc::new(Runbooks::built_in()));
        let local = LiveCluster {
            metrics: settings.prometheus.clone(),
            ..LiveCluster::new(settings.target.clone(), writer.clone(), pool.clone())
        };
        let records = Rc::new(RecordClient::new(&settings, writer.clone(), runbooks.clone(), wakeups.clone()));
        Self {
            identity: Identity::Operator(format!("{}@{}", settings.install, digest(&[&home_uid]))),
            notifier: Notifier::new(settings.notify_url_file.clone(), settings.notify_format, metrics.clone()),
            hub: Rc::new(Hub::new(
                home_uid,
                settings.clone(),
                records.clone(),
                wakeups.clone(),
                local.clone(),
                lifecycle.clone(),
            )),
            local: Rc::new(TargetCluster::local(local)),
            settings,
            runbooks,
            records,
            roots: Roots::default(),
            writer,
            pool,
            wakeups,
            metrics,
            lifecycle,
            change_leases: Default::default(),
        }
    }

    pub fn cluster(&self, id: &ClusterId) -> Option<Rc<TargetCluster>> {
        match id {
            ClusterId::Local => Some(self.local.clone()),
            ClusterId::Managed(_) => self.hub.cluster(id),
        }
    }

    pub fn all_clusters(&self) -> Vec<Rc<TargetCluster>> {
        std::iter::once(self.local.clone()).chain(self.hub.clusters()).collect()
    }

    pub async fn check_crds(&self) {
        if self.lifecycle.check_crds(&self.settings).await {
            self.lifecycle.crd_fault().inspect(|fault| tracing::warn!("{fault}"));
            self.follow_lifecycle();
        }
    }

    /// Tells the repairs of every cluster whether the operator lets them go on.
    pub fn follow_lifecycle(&self) {
        for cluster in self.all_clusters() {
            let policies =
                Policies { no_repairs: self.lifecycle.why_no_repairs(), ..Policies::clone(&cluster.policies.borrow()) };
            cluster.govern_by(policies, &self.records, &self.wakeups);
        }
        self.wakeups.housekeeping();
    }

    pub fn for_watches(&self) -> Neighbours {
        let install = self.identity.install().to_owned();
        Neighbours {
            runbooks: self.runbooks.clone(),
            records: self.records.clone(),
            wakeups: self.wakeups.clone(),
            install,
        }
    }
}
