//! The operator: the engine over records that are kept as custom resources.
//!
//! The watches of `targets`, `records`, `policies` and `runbooks` wake keys in the `queue`, which runs one pass of the
//! engine for a key, over a `store`. All of it runs on one thread, so a limit is checked and taken with nothing in
//! between. `hub` adds the managed clusters, each with watches and suspects of its own.

mod access;
mod change_leases;
mod housekeeping;
mod hub;
mod kinds;
mod leader;
mod lifecycle;
mod metrics;
mod notify;
mod parts;
mod policies;
pub mod preview;
mod queue;
mod records;
mod roots;
mod runbooks;
mod schemas;
mod settings;
mod status;
mod store;
mod targets;
mod wakeups;

pub use kinds::{MULTI_CLUSTER_POLICIES, POLICIES, RECORDS, RUNBOOKS};
pub use notify::Format as NotifyFormat;
pub use settings::Settings;

use std::{
    cell::RefCell,
    rc::Rc,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Notify,
    task::JoinSet,
};
use tracing::info;

use crate::{
    cluster::{ApiError, Query, Writer},
    engine::{RunbookId, gate::Policies},
};
use parts::Operator;
use policies::{PolicyKind, PolicySet, watch_policies};
use records::RecordWatch;
use runbooks::RunbookWatch;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the namespace kube-system, whose uid tells this install from others: {0}")]
    Identity(ApiError),
    #[error("cannot list Runbooks; upgrade the chart, or grant list and watch on runbooks.unsnag.dev")]
    NoRunbooks,
    #[error("lost the Lease, and stops so that only the new leader acts")]
    LostLease,
    #[error("stopped before every temporary change was undone; `unsnag diagnose -A` finds what is left")]
    NotUndone,
    #[error("a part of the operator stopped unexpectedly")]
    Crashed,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// The kubelet kills a pod 30 s after it has asked it to stop.
const STOP_DEADLINE: Duration = Duration::from_secs(25);

/// Must run inside a `LocalSet`.
pub async fn run(settings: Settings, listener: Option<TcpListener>) -> Result<(), Error> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let writer = Writer::default();
    let metrics = Arc::new(metrics::Metrics::new(&writer));
    if let Some(listener) = listener {
        info!(address = %listener.local_addr()?, "listening");
        tokio::spawn(metrics::serve(listener, metrics.clone()));
    }
    if settings.only_undoes && matches!(settings.home.discover(&RECORDS).await, Err(ApiError::NotServed(_))) {
        return Ok(());
    }
    let lifecycle = Rc::new(lifecycle::Lifecycle::default());
    let election =
        settings.election.clone().map(|namespace| leader::Election::new(&settings, namespace, writer.clone()));
    let lead = async {
        let stand_by = async {
            let home_uid = identify(&settings).await?;
            if let Some(election) = &election {
                // A replica that stands by is doing its job.
                metrics.ready.store(true, Ordering::Relaxed);
                election.win().await;
            }
            Ok::<_, Error>(home_uid)
        };
        let home_uid = tokio::select! {
            home_uid = stand_by => home_uid?,
            () = lifecycle.stopping() => return Ok(()),
        };
        if settings.only_undoes {
            lifecycle.stop();
        }
        metrics.leader.set(1);
        let work = work(settings, home_uid, writer, metrics, lifecycle.clone());
        match &election {
            None => work.await,
            Some(election) => tokio::select! {
                result = work => result,
                () = election.hold(&lifecycle) => Err(Error::LostLease),
            },
        }
    };
    // The first signal lets the undos finish. Stopping at any point is safe, since every step is in its record first.
    let signals = async {
        for _ in 0..2 {
            tokio::select! {
                _ = terminate.recv() => lifecycle.stop(),
                _ = interrupt.recv() => lifecycle.stop(),
            }
        }
    };
    let deadline = async {
        lifecycle.stopping().await;
        tokio::time::sleep(STOP_DEADLINE).await;
    };
    let result = tokio::select! {
        result = lead => result,
        () = signals => Err(Error::NotUndone),
        () = deadline => Err(Error::NotUndone),
    };
    if let Some(election) = election.as_ref().filter(|_| lifecycle.is_stopping()) {
        election.resign().await;
    }
    result.inspect(|()| info!("stopped"))
}

async fn identify(settings: &Settings) -> Result<String, Error> {
    loop {
        match settings.home.cluster_uid().await {
            Ok(uid) => return Ok(uid),
            Err(error @ (ApiError::Forbidden(_) | ApiError::Unauthenticated(_))) => return Err(Error::Identity(error)),
            Err(error) => tracing::warn!(%error, "cannot reach the API server"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

async fn work(
    settings: Settings,
    home_uid: String,
    writer: Writer,
    metrics: Arc<metrics::Metrics>,
    lifecycle: Rc<lifecycle::Lifecycle>,
) -> Result<(), Error> {
    let (wakeups, requests) = wakeups::channel();
    let operator = Rc::new(Operator::new(settings, home_uid, writer, wakeups, metrics, lifecycle));
    info!(install = operator.identity.install(), version = env!("CARGO_PKG_VERSION"), "started");
    let [policies_listed, records_listed, runbooks_listed, runbooks_refused] = [(); 4].map(|()| Notify::new());
    let act = async {
        // Budgets and ranks would be wrong on part of a list.
        policies_listed.notified().await;
        records_listed.notified().await;
        tokio::select! {
         biased;
         () = runbooks_listed.notified() => {}
         () = runbooks_refused.notified() => return Err(Error::NoRunbooks),
        }
        operator.check_crds().await;
        let mut tasks = JoinSet::new();
        tokio::select! {
            () = queue::drain(&operator, requests) => {}
            () = housekeeping::run(&operator, &mut tasks) => return Err(Error::Crashed),
            () = operator.hub.run() => return Err(Error::Crashed),
            () = operator.notifier.run(&operator.records) => return Err(Error::Crashed),
        }
        status::report_stop(&operator).await;
        Ok(())
    };
    let Operator { settings, runbooks, records, wakeups, local, .. } = &*operator;
    let policies = RefCell::new(PolicySet::new(PolicyKind::Local));
    let policies_changed = || {
        let no_repairs = operator.lifecycle.why_no_repairs();
        local.govern_by(Policies { no_repairs, ..policies.borrow().all() }, records, wakeups);
        policies_listed.notify_one();
        wakeups.housekeeping();
    };
    let replaced = &|id: &RunbookId| {
        for cluster in operator.all_clusters() {
            cluster.access.borrow_mut().forget(id);
            cluster.wake_all(records, wakeups);
        }
    };
    let mut record_watch = RecordWatch { records, listed: &records_listed };
    let mut runbook_watch =
        RunbookWatch { runbooks, wakeups, listed: &runbooks_listed, refused: &runbooks_refused, replaced };
    let all = Query::all();
    tokio::select! {
    () = watch_policies(&settings.home, &policies, &policies_changed) => {}
    () = settings.home.keep_index(&RECORDS, &all, &mut record_watch) => {}
    () = settings.home.keep_index(&RUNBOOKS, &all, &mut runbook_watch) => {}
    result = act => return result,
    }
    Err(Error::Crashed)
}
