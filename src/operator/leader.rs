//! Leader election on a Lease.
//!
//! Each renewal moves the writer's fence, so a replica that was frozen past its term writes nothing when it thaws.
//! A library that only reports "leader or not" cannot promise that.

use std::{cell::RefCell, time::Duration};

use super::{lifecycle::Lifecycle, settings::Settings};
use crate::{
    cluster::{ApiError, Connection, Fence, Lease, Resource, Write, Writer, decode},
    engine::after,
    text::digest,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tracing::{info, warn};

/// Until the time in it, only a replica that undoes and exits may take the Lease.
const STOP_ANNOTATION: &str = "unsnag.dev/stopped-until";
/// Long enough for an uninstall. If that fails, the operator then goes on.
const STOPPED_FOR: SignedDuration = SignedDuration::from_mins(3);

fn is_asked_to_stop(lease: &Lease) -> bool {
    lease.metadata.annotation(STOP_ANNOTATION).and_then(|until| until.parse().ok()) > Some(Timestamp::now())
}

pub struct Election {
    home: Connection,
    term: Duration,
    namespace: String,
    name: String,
    holder: String,
    only_undoes: bool,
    /// The operator's writer, whose fence we move. The Lease itself is written through one without a fence.
    guarded: Writer,
    /// The Lease as we last saw it, and since when. Only our own clock is trusted.
    seen: RefCell<Option<(Lease, Instant)>>,
}

impl Election {
    pub fn new(settings: &Settings, namespace: String, guarded: Writer) -> Self {
        guarded.fence.send_replace(Fence::Until(Instant::now()));
        let run = digest(&[&Timestamp::now().to_string(), &std::process::id().to_string()]);
        Self {
            home: settings.home.with_deadline(settings.lease_term * 2 / 3),
            term: settings.lease_term,
            namespace,
            name: settings.install.clone(),
            holder: format!("{}_{run}", std::env::var("HOSTNAME").unwrap_or_else(|_| "unsnag".to_owned())),
            only_undoes: settings.only_undoes,
            guarded,
            seen: RefCell::default(),
        }
    }

    /// How long after a renewal the leader may write. The rest of the term lets its last write land.
    fn grace(&self) -> Duration {
        self.term * 2 / 3
    }

    fn renewal(&self) -> Duration {
        self.term * 2 / 15
    }

    pub async fn win(&self) {
        info!(lease = self.name, namespace = self.namespace, "standing by");
        loop {
            match self.take_if_free().await {
                Ok(true) => return info!(holder = self.holder, "leading"),
                Ok(false) | Err(ApiError::Conflict(_)) => {}
                Err(error) => warn!(%error, "cannot take the Lease"),
            }
            sleep(self.renewal()).await;
        }
    }

    /// Returns once the Lease is lost.
    pub async fn hold(&self, lifecycle: &Lifecycle) {
        let mut sent = Instant::now();
        loop {
            let Fence::Until(end) = *self.guarded.fence.borrow() else { break };
            let renew = async {
                // The wait for a slow reply counts towards the interval.
                sleep_until(sent + self.renewal()).await;
                sent = Instant::now();
                let last = self.seen.borrow().as_ref().map(|(lease, _)| lease.clone());
                match self.take(last.as_ref()).await {
                    // Either another replica has it, or a reply to us was lost.
                    Err(error) if error.is_conflict() => self.take_if_free().await,
                    renewed => renewed,
                }
            };
            // On a slow API server, a fence that has closed opens again in this time.
            match timeout_at(end + self.grace(), renew).await {
                Ok(Ok(true)) if self.seen.borrow().as_ref().is_some_and(|(lease, _)| is_asked_to_stop(lease)) => {
                    lifecycle.stop()
                }
                Ok(Ok(true)) => {}
                Ok(Err(error)) => warn!(%error, "cannot renew the Lease"),
                Ok(Ok(false)) | Err(_) => break,
            }
        }
        self.guarded.fence.send_replace(Fence::Until(Instant::now()));
    }

    /// Lets the next leader start at once.
    pub async fn resign(&self) {
        self.guarded.fence.send_replace(Fence::Until(Instant::now()));
        if let Ok(Some(lease)) = self.read().await
            && lease.spec.holder_identity == self.holder
            && let Err(error) =
                Writer::default().send(&self.home, &Write::patch(&lease, json!({"spec": {"holderIdentity": ""}}))).await
        {
            warn!(%error, "cannot give up the Lease");
        }
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        let json = self.home.get(Lease::KIND, &self.namespace, &self.name).await?;
        json.map(|json| decode(&json)).transpose().map_err(ApiError::Unavailable)
    }

    async fn take_if_free(&self) -> Result<bool, ApiError> {
        let Some(lease) = self.read().await? else { return self.take(None).await };
        let unchanged = self.seen.take().filter(|(seen, _)| seen.spec == lease.spec);
        let since = unchanged.map_or_else(Instant::now, |(_, since)| since);
        self.seen.replace(Some((lease.clone(), since)));
        let holder = &lease.spec.holder_identity;
        let is_free = holder.is_empty() || since.elapsed() >= self.term;
        if *holder == self.holder || (is_free && (self.only_undoes || !is_asked_to_stop(&lease))) {
            return self.take(Some(&lease)).await;
        }
        if self.only_undoes && !is_asked_to_stop(&lease) {
            // The leader's renewals would make a guard by version conflict again and again.
            let request = Write::patch(&lease, json!({"metadata": self.metadata()})).guarded_by_uid();
            Writer::default().send(&self.home, &request).await?;
        }
        Ok(false)
    }

    fn metadata(&self) -> Value {
        let mut metadata = json!({"namespace": self.namespace, "name": self.name});
        if self.only_undoes {
            metadata["annotations"][STOP_ANNOTATION] = json!(after(Timestamp::now(), STOPPED_FOR));
        }
        metadata
    }

    async fn take(&self, lease: Option<&Lease>) -> Result<bool, ApiError> {
        let sent = Instant::now();
        let write = Lease::hold(lease, self.metadata(), &self.holder, self.term.as_secs(), Timestamp::now());
        let lease = decode(&Writer::default().send(&self.home, &write).await?).map_err(ApiError::Unavailable)?;
        self.seen.replace(Some((lease, sent)));
        self.guarded.fence.send_replace(Fence::Until(sent + self.grace()));
        Ok(true)
    }
}
