//! The Lease by which `unsnag fix` keeps every other unsnag off its target.
//!
//! `fix` takes it, and then looks for a running record. An operator saves its record, and then looks for the Lease
//! before each write. So one of the two always sees the other.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Hold, after, marker::TERM};
use crate::{
    api::{Approval, HoldReason, Problem, RecordStatus},
    cluster::{Lease, or_default_namespace},
    text::digest,
};

pub const RECORD_ANNOTATION: &str = "unsnag.dev/record";

/// What a run keeps on its Lease.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedRun {
    pub problem: Problem,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub runbook: String,
    pub approval: Option<Approval>,
    pub status: RecordStatus,
    /// A fingerprint of the flags.
    pub settings: String,
}

impl SavedRun {
    pub fn on(lease: &Lease) -> Option<Self> {
        serde_json::from_str(lease.metadata.annotation(RECORD_ANNOTATION)?).ok()
    }
}

/// Its namespace and name. The name starts as the chart's admission policy asks, so an operator may clear it away.
pub fn location(target_namespace: &str, target_uid: &str) -> (String, String) {
    let namespace = or_default_namespace(target_namespace);
    (namespace.to_owned(), format!("unsnag-repair-fix-{}", digest(&[target_uid])))
}

pub fn expiry(claim: &Lease) -> Timestamp {
    claim.spec.renew_time.map_or(Timestamp::MIN, |renewed| after(renewed, TERM))
}

/// `Busy` while someone else holds the claim.
pub fn hold(claim: &Lease, install: &str, now: Timestamp) -> Option<Hold> {
    let message = format!("a run of `unsnag fix` is repairing it, and holds the Lease {}", claim.metadata.path());
    (claim.spec.holder_identity != install && now < expiry(claim)).then(|| Hold::new(HoldReason::Busy, message))
}

pub fn is_abandoned(claim: &Lease, install: &str, now: Timestamp) -> bool {
    claim.spec.holder_identity != install && expiry(claim) <= now
}
