//! Keeps two installs off one workload. `ReplacePods` leaves no marker on it, so it holds a Lease beside it.

use jiff::SignedDuration;
use serde_json::json;

use super::{
    facts::{Cleared, Facts},
    owned::{self, CLAIM_TERM},
};
use crate::{
    api::HoldReason,
    cluster::{Lease, Write},
    engine::{Hold, Next, StepContext, after, seconds},
};

const RENEWAL: SignedDuration = seconds(60);

impl Facts {
    pub fn holder(&self, context: &StepContext) -> String {
        owned::holder(context.signature.install, self.problem)
    }

    pub fn own_claim(&self, context: &StepContext) -> Option<&Lease> {
        self.claim.as_ref().filter(|lease| lease.spec.holder_identity == self.holder(context))
    }

    pub fn unless_claimed(&self, context: &StepContext) -> Result<(), Hold> {
        context.signature.unless_taken(self.workload.meta())?;
        let is_live = |lease: &&Lease| !owned::has_lapsed(lease, context.now);
        match self.claim.as_ref().filter(is_live).filter(|_| self.own_claim(context).is_none()) {
            Some(lease) => {
                Err(Hold::new(HoldReason::Busy, format!("another repair holds the Lease {}", lease.metadata.path())))
            }
            None => Ok(()),
        }
    }

    pub fn take_claim(&self, context: &StepContext) -> Cleared {
        if self.own_claim(context).is_some() { Ok(()) } else { Err(Next::Check(self.hold_claim(context))) }
    }

    pub fn renew_claim(&self, context: &StepContext) -> Cleared {
        let renewed = self.own_claim(context).and_then(|lease| lease.spec.renew_time);
        if renewed.is_some_and(|at| after(at, RENEWAL) <= context.now) {
            Err(Next::Cleanup(self.hold_claim(context)))
        } else {
            Ok(())
        }
    }

    fn hold_claim(&self, context: &StepContext) -> Write {
        let meta = self.workload.meta();
        let metadata = json!({"namespace": meta.namespace, "name": owned::claim_name(meta), "ownerReferences": [self.workload.target().as_owner()]});
        Lease::hold(
            self.claim.as_ref(),
            metadata,
            &self.holder(context),
            CLAIM_TERM.as_secs().unsigned_abs(),
            context.now,
        )
    }
}
