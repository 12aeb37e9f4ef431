//! Leader election on a Lease.
//!
//! Each renewal moves the writer's fence, so a replica that was frozen past its term writes nothing when it thaws.
//! A library that only reports "leader or not" cannot promise that.

use std::{cell::RefCell, time::Duration};

use super::settings::Settings;
use crate::{
    cluster::{ApiError, Connection, Fence, Lease, Resource, Write, Writer, decode},
    text::digest,
};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tracing::{info, warn};

pub struct Election {
    home: Connection,
    term: Duration,
    namespace: String,
    name: String,
    holder: String,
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
    pub async fn hold(&self) {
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
                    Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => self.take_if_free().await,
                    renewed => renewed,
                }
            };
            // On a slow API server, a fence that has closed opens again in this time.
            match timeout_at(end + self.grace(), renew).await {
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
        if holder.is_empty() || *holder == self.holder || since.elapsed() >= self.term {
            self.take(Some(&lease)).await
        } else {
            Ok(false)
        }
    }

    async fn take(&self, lease: Option<&Lease>) -> Result<bool, ApiError> {
        let sent = Instant::now();
        let metadata = json!({"namespace": self.namespace, "name": self.name});
        let write = Lease::hold(lease, metadata, &self.holder, self.term.as_secs(), Timestamp::now());
        let lease = decode(&Writer::default().send(&self.home, &write).await?).map_err(ApiError::Unavailable)?;
        self.seen.replace(Some((lease, sent)));
        self.guarded.fence.send_replace(Fence::Until(sent + self.grace()));
        Ok(true)
    }
}
