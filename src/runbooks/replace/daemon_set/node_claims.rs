//! Keeps two repairs off one node, so that harm there has one author.
//!
//! All repairs of a cluster share one Lease, on which each has an annotation with its nodes. A write is guarded by the
//! Lease's resourceVersion, so of two repairs that want a node only one gets it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    cluster::{Lease, ReadError, Reader, Resource, Write},
    engine::{UndoRequest, after},
    runbooks::replace::{owned, owned::CLAIM_TERM, tags::Tags},
    text::digest,
};

/// Every cluster has this namespace, and no Lease in it that matters.
const NAMESPACE: &str = "kube-public";
const NAME: &str = "unsnag-repair-nodes";
const PREFIX: &str = "unsnag.dev/nodes-";

#[derive(Serialize, Deserialize)]
pub struct NodeClaim {
    /// As namespace/name.
    pub by: String,
    pub at: Timestamp,
    pub nodes: Tags,
}

/// `None` within if no repair has a node.
pub struct NodeClaims(Option<Lease>);

pub fn key(holder: &str, path: &str) -> String {
    format!("{PREFIX}{}", digest(&[holder, path]))
}

impl NodeClaims {
    /// `None` if the Lease may not be read.
    pub async fn read(reader: &Reader) -> Result<Option<Self>, ReadError> {
        let lease = reader.optional(
            "whether another repair is at work on the same nodes",
            reader.get_cached(NAMESPACE, NAME).await,
        )?;
        Ok(lease.into_found().map(Self))
    }

    pub fn live(&self, now: Timestamp) -> impl Iterator<Item = (&String, NodeClaim)> {
        let annotations =
            self.0.iter().flat_map(|lease| &lease.metadata.annotations).filter(|(key, _)| key.starts_with(PREFIX));
        let claims = annotations.filter_map(|(key, text)| Some((key, serde_json::from_str::<NodeClaim>(text).ok()?)));
        claims.filter(move |(_, claim)| now < after(claim.at, CLAIM_TERM))
    }

    /// Sets or clears one claim, and clears those that have lapsed. The last one takes the Lease along.
    pub fn write(&self, own: &str, claim: Option<NodeClaim>, now: Timestamp) -> Option<Write> {
        let text = claim.map(|claim| json!(claim).to_string());
        let Some(lease) = &self.0 else {
            return Some(Write::create(
                Lease::KIND,
                json!({"metadata": {"namespace": NAMESPACE, "name": NAME, "annotations": {own: text?}}}),
            ));
        };
        let others: BTreeSet<_> = self.live(now).map(|(key, _)| key).filter(|key| *key != own).collect();
        if text.is_none() && others.is_empty() {
            return Some(Write::delete_unchanged(lease));
        } else if text.is_none() && !lease.metadata.annotations.contains_key(own) {
            return None;
        }
        let lapsed = lease.metadata.annotations.keys().filter(|key| key.starts_with(PREFIX) && !others.contains(key));
        let mut annotations: Value =
            lapsed.map(|key| (key.clone(), Value::Null)).collect::<serde_json::Map<_, _>>().into();
        annotations[own] = text.into();
        Some(Write::patch(lease, json!({"metadata": {"annotations": annotations}})))
    }
}

/// `path` is the DaemonSet's, which may be gone.
pub async fn release_nodes(reader: &Reader, path: &str, request: &UndoRequest<'_>) -> Result<Option<Write>, ReadError> {
    match reader.get::<Lease>(NAMESPACE, NAME).await {
        Err(ReadError::Forbidden(_)) => Ok(None),
        lease => Ok(NodeClaims(lease?).write(
            &key(&owned::holder(request.install, request.key.problem), path),
            None,
            request.now,
        )),
    }
}
