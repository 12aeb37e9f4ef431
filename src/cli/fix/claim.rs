//! Holds the Lease that keeps other repairs off the target. It also carries the record, so a killed run can be resumed.

use std::{cell::Cell, rc::Rc, time::Duration};

use jiff::Timestamp;

use serde_json::json;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use crate::{
    api::Target,
    cluster::{ApiError, ApiServer, Lease, Purpose, Resource, Write, decode},
    engine::{
        claim::{self, RECORD_ANNOTATION, SavedRun},
        marker::TERM,
    },
    text::digest,
};

/// A run that resumes keeps the holder's name, since the markers bear it. This tells the two processes apart.
const PROCESS_ANNOTATION: &str = "unsnag.dev/process";
const RENEWAL: Duration = Duration::from_secs(2);
/// A run whose Lease stands still for this long, by our own clock, is taken for dead.
pub const SILENCE: Duration = Duration::from_secs(15);

/// A name that no other process has.
pub fn unique_name() -> String {
    digest(&[&Timestamp::now().to_string(), &std::process::id().to_string()])
}

pub async fn read(cluster: &dyn ApiServer, target: &Target) -> Result<Option<Lease>, ApiError> {
    let (namespace, name) = claim::location(&target.namespace, &target.uid);
    cluster
        .get(Lease::KIND, &namespace, &name)
        .await?
        .map(|json| decode(&json))
        .transpose()
        .map_err(ApiError::Unavailable)
}

pub enum Holder {
    Alive,
    Finished,
    Dead(Box<Lease>),
}

/// Watches another run's Lease until it is renewed, is removed, or has stood still for long enough.
pub async fn watch(cluster: &dyn ApiServer, target: &Target, lease: Lease) -> Result<Holder, ApiError> {
    let began = Instant::now();
    while began.elapsed() < SILENCE && Timestamp::now() < claim::expiry(&lease) {
        sleep(RENEWAL / 4).await;
        match read(cluster, target).await? {
            None => return Ok(Holder::Finished),
            Some(now) if now.spec != lease.spec => return Ok(Holder::Alive),
            Some(_) => {}
        }
    }
    Ok(Holder::Dead(Box::new(lease)))
}

pub struct Claim {
    cluster: Rc<dyn ApiServer>,
    target: Target,
    process: String,
    /// As last written. One write at a time holds it, since each is guarded by the version before.
    lease: Mutex<Lease>,
    is_deleted: Cell<bool>,
}

pub enum Loss {
    /// Nobody else has the repair, so it is still ours to undo.
    Deleted,
    TakenOver,
}

impl Claim {
    /// Fails with a conflict if another run was quicker.
    pub async fn take(
        cluster: Rc<dyn ApiServer>,
        target: &Target,
        install: &str,
        dead: Option<&Lease>,
    ) -> Result<Self, ApiError> {
        let ((namespace, name), process) = (claim::location(&target.namespace, &target.uid), unique_name());
        let metadata = json!({
            "namespace": namespace,
            "name": name,
            "ownerReferences": [target.as_owner()],
            "annotations": {PROCESS_ANNOTATION: process},
        });
        let write = Lease::hold(dead, metadata, install, TERM.as_secs().unsigned_abs(), Timestamp::now());
        let lease = decode(&cluster.send(&write, Purpose::Routine).await?).map_err(ApiError::Unavailable)?;
        Ok(Self { cluster, target: target.clone(), process, lease: Mutex::new(lease), is_deleted: Cell::new(false) })
    }

    /// Fails with `NotFound` once the Lease is no longer ours.
    pub async fn renew(&self, run: Option<&SavedRun>) -> Result<(), ApiError> {
        if self.is_deleted.get() {
            return Ok(());
        }
        let metadata = match run {
            Some(run) => json!({"annotations": {RECORD_ANNOTATION: json!(run).to_string()}}),
            None => json!({}),
        };
        let term = TERM.as_secs().unsigned_abs();
        let mut lease = self.lease.lock().await;
        let renewal = |lease: &Lease| {
            Lease::hold(Some(lease), metadata.clone(), &lease.spec.holder_identity, term, Timestamp::now())
        };
        let reply = self.send(&mut lease, renewal).await?;
        *lease = decode(&reply).map_err(ApiError::Unavailable)?;
        Ok(())
    }

    /// Returns once the Lease is no longer ours.
    pub async fn keep(&self) -> Loss {
        loop {
            if matches!(self.renew(None).await, Err(ApiError::NotFound(_))) {
                match read(self.cluster.as_ref(), &self.target).await {
                    Ok(Some(_)) => return Loss::TakenOver,
                    Ok(None) => {
                        self.is_deleted.set(true);
                        return Loss::Deleted;
                    }
                    Err(_) => {}
                }
            }
            sleep(RENEWAL).await;
        }
    }

    pub async fn release(&self) -> Result<(), ApiError> {
        match self.send(&mut *self.lease.lock().await, Write::delete_unchanged).await {
            Ok(_) | Err(ApiError::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn send(&self, lease: &mut Lease, write: impl Fn(&Lease) -> Write) -> Result<String, ApiError> {
        match self.cluster.send(&write(lease), Purpose::Routine).await {
            // Either another run has it, or a reply to us was lost.
            Err(ApiError::Conflict(_)) => {
                let current = read(self.cluster.as_ref(), &self.target).await?;
                let ours = current.filter(|it| it.metadata.annotation(PROCESS_ANNOTATION) == Some(&self.process));
                *lease =
                    ours.ok_or_else(|| ApiError::NotFound("another unsnag has taken the repair over".to_owned()))?;
                self.cluster.send(&write(lease), Purpose::Routine).await
            }
            reply => reply,
        }
    }
}
