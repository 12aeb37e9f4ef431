//! Keeps two installs off one DaemonSet. `ReplacePods` leaves no marker on it, so it holds a Lease beside it.

use jiff::SignedDuration;
use serde_json::json;

use super::{Cleared, Roll, probe};
use crate::{
    api::HoldReason,
    cluster::{Lease, Write},
    runbooks::{Hold, Order, Then, after, seconds, workloads::objects::DaemonSet},
    text::digest,
};

/// After this, the claim of an install that is gone no longer counts.
const TERM: SignedDuration = seconds(180);
const RENEWAL: SignedDuration = seconds(60);

pub fn name(set: &DaemonSet) -> String {
    format!("unsnag-repair-{}", digest(&[&set.metadata.uid]))
}

impl Roll {
    pub(super) fn holder(&self, install: &str) -> String {
        digest(&[install, &self.problem.to_string()])
    }

    fn own_claim(&self, install: &str) -> Option<&Lease> {
        self.claim.as_ref().filter(|lease| lease.spec.holder_identity == self.holder(install))
    }

    pub(super) fn unless_claimed(&self, order: &Order) -> Result<(), Hold> {
        order.signature.unless_taken(&self.set.metadata)?;
        let is_live = |lease: &&Lease| lease.spec.renew_time.is_some_and(|renewed| order.now < after(renewed, TERM));
        match self.claim.as_ref().filter(is_live).filter(|_| self.own_claim(order.signature.install).is_none()) {
            Some(lease) => {
                Err(Hold::new(HoldReason::Busy, format!("another repair holds the Lease {}", lease.metadata.path())))
            }
            None => Ok(()),
        }
    }

    pub(super) fn take_claim(&self, order: &Order) -> Cleared {
        if self.own_claim(order.signature.install).is_some() {
            Ok(())
        } else {
            Err(Then::Check(self.hold_claim(order)))
        }
    }

    pub(super) fn renew_claim(&self, order: &Order) -> Cleared {
        let renewed = self.own_claim(order.signature.install).and_then(|lease| lease.spec.renew_time);
        if renewed.is_some_and(|at| after(at, RENEWAL) <= order.now) {
            Err(Then::Tidy(self.hold_claim(order)))
        } else {
            Ok(())
        }
    }

    fn hold_claim(&self, order: &Order) -> Write {
        let set = &self.set;
        let metadata =
            json!({"namespace": set.metadata.namespace, "name": name(set), "ownerReferences": [probe::owner(set)]});
        Lease::hold(
            self.claim.as_ref(),
            metadata,
            &self.holder(order.signature.install),
            TERM.as_secs().unsigned_abs(),
            order.now,
        )
    }

    pub(super) fn release_claim(&self, install: &str) -> Option<Write> {
        self.own_claim(install).map(Write::delete_unchanged)
    }
}
