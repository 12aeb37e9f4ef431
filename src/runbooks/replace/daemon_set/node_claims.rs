//! Keeps two repairs off one node, so that harm there has one author.
//!
//! All repairs of a cluster share one Lease, on which each has an annotation with its nodes. A write is guarded by the
//! Lease's resourceVersion, so of two repairs that want a node only one gets it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{HoldReason, Waiver},
    cluster::{Lease, ReadError, Reader, Resource, Write},
    engine::{Hold, Next, StepContext, UndoRequest, after, seconds},
    runbooks::replace::{
        DaemonSetRepair,
        facts::Cleared,
        owned::{self, CLAIM_TERM},
        tags::Tags,
    },
    text::{digest, one_line},
};

/// Every cluster has this namespace, and no Lease in it that matters.
const NAMESPACE: &str = "kube-public";
const NAME: &str = "unsnag-repair-nodes";
const PREFIX: &str = "unsnag.dev/nodes-";
const RENEWAL: SignedDuration = seconds(60);

#[derive(Serialize, Deserialize)]
struct NodeClaim {
    /// As namespace/name.
    by: String,
    at: Timestamp,
    nodes: Tags,
}

/// `None` within if no repair has a node.
pub struct NodeClaims(Option<Lease>);

fn key(holder: &str, path: &str) -> String {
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

    fn live(&self, now: Timestamp) -> impl Iterator<Item = (&String, NodeClaim)> {
        let annotations =
            self.0.iter().flat_map(|lease| &lease.metadata.annotations).filter(|(key, _)| key.starts_with(PREFIX));
        let claims = annotations.filter_map(|(key, text)| Some((key, serde_json::from_str::<NodeClaim>(text).ok()?)));
        claims.filter(move |(_, claim)| now < after(claim.at, CLAIM_TERM))
    }

    /// Sets or clears one claim, and clears those that have lapsed. The last one takes the Lease along.
    fn write(&self, own: &str, claim: Option<NodeClaim>, now: Timestamp) -> Option<Write> {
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

impl DaemonSetRepair {
    fn claims(&self, context: &StepContext) -> Option<(&NodeClaims, String)> {
        let claims = self.node_claims.as_ref().filter(|_| !context.policy.rollout.waives(Waiver::NodeHealth))?;
        Some((claims, key(&self.facts.holder(context), &self.set.metadata.path())))
    }

    /// Gives the hold for a node that another repair has.
    pub fn rival_test(&self, context: &StepContext) -> impl Fn(&str) -> Option<Hold> {
        let rivals = self
            .claims(context)
            .into_iter()
            .flat_map(|(claims, own)| claims.live(context.now).filter(move |(key, _)| **key != own));
        let rivals: Vec<_> = rivals.map(|(_, claim)| claim).collect();
        move |node| {
            let rival = rivals.iter().find(|claim| claim.nodes.contains(node))?;
            Some(Hold::new(
                HoldReason::Busy,
                format!("the repair of {} is at work on {node}, and a node takes one at a time", one_line(&rival.by)),
            ))
        }
    }

    fn own_nodes(&self, context: &StepContext) -> Option<NodeClaim> {
        let (claims, own) = self.claims(context)?;
        claims.live(context.now).find(|(key, _)| **key == own).map(|(_, claim)| claim)
    }

    fn set_nodes(&self, context: &StepContext, nodes: Option<Tags>) -> Option<Write> {
        let (claims, own) = self.claims(context)?;
        claims.write(
            &own,
            nodes.map(|nodes| NodeClaim { by: self.set.metadata.path(), at: context.now, nodes }),
            context.now,
        )
    }

    /// Clears once the claim has these nodes. Those that it had before are given up.
    pub fn claim_nodes(&self, context: &StepContext, nodes: &[&str]) -> Cleared {
        if self.own_nodes(context).is_some_and(|own| nodes.iter().copied().all(own.nodes.test())) {
            return Ok(());
        }
        self.set_nodes(context, Some(Tags::of(nodes))).map_or(Ok(()), |write| Err(Next::Check(write)))
    }

    /// Cuts the claim down to these nodes.
    pub fn renew_nodes<'a>(&self, context: &StepContext, nodes: impl Iterator<Item = &'a str>) -> Cleared {
        let is_due = self.own_nodes(context).is_some_and(|own| after(own.at, RENEWAL) <= context.now);
        let write = is_due.then(|| self.set_nodes(context, Some(Tags::of(nodes)))).flatten();
        write.map_or(Ok(()), |write| Err(Next::Cleanup(write)))
    }

    pub fn give_up_nodes(&self, context: &StepContext) -> Option<Write> {
        self.own_nodes(context).and_then(|_| self.set_nodes(context, None))
    }
}
