//! How a repair takes its turn on a node, keeps it, and gives it up.

use super::node_claims::{NodeClaim, NodeClaims, key};

use jiff::SignedDuration;

use crate::{
    api::{HoldReason, Waiver},
    cluster::Write,
    engine::{Hold, Next, StepContext, after, seconds},
    runbooks::replace::{DaemonSetRepair, facts::Cleared, tags::Tags},
    text::one_line,
};

const RENEWAL: SignedDuration = seconds(60);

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
