//! The operator. Watches feed `suspects`, `ledger` and the policies; each wakes keys in the `queue`; `reconcile`
//! gathers a key's facts, asks `machine` what to do, saves the record and sends the write.
//!
//! All of it runs on one thread, so a limit is checked and taken with nothing in between.

mod access;
mod housekeeping;
mod leader;
mod ledger;
mod machine;
mod queue;
mod reconcile;
mod records;
mod server;
mod suspects;
mod watches;

pub use records::{POLICIES, RECORDS};

use std::{
    cell::{Cell, RefCell},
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
    api::{Problem, RemediationPolicy, Span},
    cluster::{ApiError, Connection, Door, Kind, Meta, Namespace, Object, Pool, Resource, decode},
    text::digest,
};

pub struct Settings {
    /// Where policies, records and the Lease are.
    pub home: Connection,
    /// Where targets are.
    pub target: Connection,
    pub install: String,
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// The Lease's namespace, if a leader is to be elected.
    pub election: Option<String>,
    pub keep_closed_for: Span,
    pub keep_closed: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the namespace kube-system, whose uid tells this install from others: {0}")]
    Identity(ApiError),
    #[error("lost the Lease, and stops so that only the new leader acts")]
    LostLease,
    #[error("a part of the operator stopped unexpectedly")]
    Crashed,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// One problem on one target.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key {
    problem: Problem,
    kind: &'static Kind,
    namespace: String,
    name: String,
}

struct Operator {
    settings: Settings,
    /// The install's name and a fingerprint of its home, since installs in two clusters may meet on one object.
    identity: String,
    door: Door,
    pool: Rc<Pool>,
    policies: RefCell<Vec<Rc<RemediationPolicy>>>,
    ledger: RefCell<ledger::Ledger>,
    suspects: RefCell<suspects::Suspects>,
    access: RefCell<access::Access>,
    queue: queue::Handle,
    /// Rung when policies or records change.
    chores: Notify,
    /// How many watches have not yet delivered their first list or error.
    warming_up: Cell<usize>,
    status: Arc<server::Status>,
}

/// Must run inside a `LocalSet`.
pub async fn run(settings: Settings, listener: Option<TcpListener>) -> Result<(), Error> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let door = Door::default();
    let status = Arc::new(server::Status::new(&door));
    if let Some(listener) = listener {
        info!(address = %listener.local_addr()?, "listening");
        tokio::spawn(server::serve(listener, status.clone()));
    }
    let election = settings.election.clone().map(|namespace| leader::Election::new(&settings, namespace, door.clone()));
    let lead = async {
        let identity = identify(&settings).await?;
        if let Some(election) = &election {
            // A replica that stands by is doing its job.
            status.ready.store(true, Ordering::Relaxed);
            election.win().await;
        }
        status.leader.set(1);
        let work = work(settings, identity, door, status);
        match &election {
            None => work.await,
            Some(election) => tokio::select! {
                result = work => result,
                () = election.hold() => Err(Error::LostLease),
            },
        }
    };
    // Stopping anywhere is safe, since every step is in its record before it is taken.
    tokio::select! {
        result = lead => return result,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    if let Some(election) = &election {
        election.resign().await;
    }
    info!("stopped");
    Ok(())
}

async fn identify(settings: &Settings) -> Result<String, Error> {
    loop {
        match settings.home.get(Namespace::KIND, "", "kube-system").await {
            Ok(json) => {
                let namespace: Namespace = json.and_then(|json| decode(&json).ok()).unwrap_or_default();
                let Object { metadata: Meta { uid, .. }, .. } = namespace;
                return Ok(format!("{}@{}", settings.install, digest(&[&uid])));
            }
            Err(error @ ApiError::Forbidden(_)) => return Err(Error::Identity(error)),
            Err(error) => tracing::warn!(%error, "cannot reach the API server"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

async fn work(settings: Settings, identity: String, door: Door, status: Arc<server::Status>) -> Result<(), Error> {
    info!(install = identity, version = env!("CARGO_PKG_VERSION"), "started");
    let (queue, requests) = queue::channel();
    let operator = Rc::new(Operator {
        ledger: RefCell::new(ledger::Ledger::new(&settings.install)),
        settings,
        identity,
        door,
        pool: Rc::default(),
        policies: RefCell::default(),
        suspects: RefCell::default(),
        access: RefCell::default(),
        queue,
        chores: Notify::new(),
        warming_up: Cell::new(0),
        status,
    });
    let (policies_listed, records_listed) = (Notify::new(), Notify::new());
    let act = async {
        // Budgets and ranks would be wrong on part of a list.
        policies_listed.notified().await;
        records_listed.notified().await;
        let mut tasks = JoinSet::new();
        tokio::select! {
            () = queue::drain(&operator, requests) => {}
            () = housekeeping::run(&operator, &mut tasks) => {}
        }
    };
    tokio::select! {
        () = watches::policies(&operator, &policies_listed) => {}
        () = watches::records(&operator, &records_listed) => {}
        () = act => {}
    }
    Err(Error::Crashed)
}

impl Operator {
    /// The namespaces in which to watch a kind, where an empty name stands for all.
    fn namespaces_for(&self, kind: &Kind) -> Vec<String> {
        match (self.settings.namespaces.as_slice(), kind.scope) {
            ([], _) | (_, crate::cluster::Scope::Cluster) => vec![String::new()],
            (namespaces, _) => namespaces.to_vec(),
        }
    }

    /// Whether a target is within `--namespaces`.
    fn covers(&self, namespace: &str) -> bool {
        self.settings.namespaces.is_empty() || self.settings.namespaces.iter().any(|covered| covered == namespace)
    }

    fn wake_all(&self) {
        let (suspects, ledger) = (self.suspects.borrow(), self.ledger.borrow());
        suspects.keys().chain(ledger.open_keys()).for_each(|key| self.queue.wake(key.clone()));
    }
}
