//! `ExpireToken` and `RegenerateKubeconfig`. Neither deletes an object, and both can be undone.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Cluster, Facts, KEY,
    diagnosis::{Reason, is_live},
};
use crate::{
    api::{Action, Cause},
    cluster::{Resource, Secret, Truth, Write},
    runbooks::{Activity, Case, Hold, Order, Proposal, Step, Then, after, marker, seconds},
};

const BACKUP: &str = "greenhousekubeconfig.unsnag-backup";
/// Greenhouse answers within a second when it answers at all.
const REACTION: SignedDuration = seconds(3);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    /// A status patch cannot carry a marker, so its old value is kept here.
    #[serde(skip_serializing_if = "Option::is_none")]
    expiry: Option<Expiry>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Expiry {
    old: Timestamp,
    set: Timestamp,
}

/// The marker's values. The key itself stays in the Secret.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct MovedAside {
    moved_at: Timestamp,
}

impl Facts {
    pub(super) fn propose(&self, order: &Order) -> Result<Proposal, String> {
        let secret = self.settled_secret().ok_or("the cluster is onboarding or being deleted")?;
        let expire = "Set the Cluster's bearerTokenExpirationTimestamp just into the past";
        let verify = format!("See Greenhouse write a {KEY} that holds a live token");
        let steps = if order.action == Action::ExpireToken {
            match self.why_missing(secret, order.now) {
                (Reason::RenewalNotDue, _) => vec![expire.to_owned(), verify],
                (_, cause) => return Err(cause.message),
            }
        } else {
            let nudge = if self.is_oidc() {
                "Give Greenhouse time to notice".to_owned()
            } else {
                format!("{expire}, if the key stays absent")
            };
            vec![format!("Move {KEY} aside within the Secret"), nudge, verify, "Drop the copy".to_owned()]
        };
        Ok(Proposal { steps, reversible: true, hold: self.may_begin(order, secret).err() })
    }

    fn may_begin(&self, order: &Order, secret: &Secret) -> Result<(), Hold> {
        order.signature.unless_taken(&secret.metadata)?;
        let owners =
            secret.metadata.owner_references.iter().filter(|owner| Cluster::KIND.is(&owner.api_version, &owner.kind));
        let foreign = owners.filter(|owner| owner.uid != self.cluster.metadata.uid).map(|owner| {
            Cause::new(
                Reason::ForeignSecret,
                format!("the Secret belongs to another Cluster, whose uid is {}", owner.uid),
            )
        });
        let in_the_way = self.key(BACKUP).filter(|_| order.action == Action::RegenerateKubeconfig).map(|_| {
            Cause::new(Reason::ForeignSecret, format!("the Secret already has a key {BACKUP}, which would be lost"))
                .advise("Remove or rename that key.")
        });
        Hold::unless_clear(self.unusable_source(secret, order.now).into_iter().chain(foreign).chain(in_the_way))
    }

    pub(super) fn advance(&self, order: &Order, notes: &mut Notes) -> Step {
        let Some(secret) = self.settled_secret() else {
            return Step::at(0, Then::Superseded("the cluster or its Secret is going away".to_owned()));
        };
        match order.action {
            Action::ExpireToken => self.expire_token(order, secret, notes),
            _ => self.regenerate(order, secret, notes),
        }
    }

    fn expire_token(&self, order: &Order, secret: &Secret, notes: &mut Notes) -> Step {
        let is_expired = self.expired_by_us(notes).is_some();
        if self.has_new_key(order.now) {
            return Step::at(1, self.await_timestamp(order, notes).unwrap_or_else(|| self.done()));
        }
        if notes.expiry.is_some_and(|expiry| self.expiry() != Some(expiry.old)) {
            return Step::at(1, self.await_key(if is_expired { Activity::Acting } else { Activity::Verifying }));
        }
        let then = match self.propose(order) {
            _ if self.subject() != order.subject => Then::Superseded("the Secret changed".to_owned()),
            Err(why) => Then::Superseded(why),
            Ok(_) => self.may_begin(order, secret).map_or_else(Then::Hold, |()| self.expire(order.now, notes)),
        };
        Step::at(0, then)
    }

    fn regenerate(&self, order: &Order, secret: &Secret, notes: &mut Notes) -> Step {
        let is_verified = self.has_new_key(order.now) && self.cluster.kubeconfig_valid() != Truth::False;
        let Some(MovedAside { moved_at }) = order.signature.values(&secret.metadata) else {
            let is_invalid = self.key(KEY).is_some_and(|key| self.why_invalid(secret, key, order.now).is_some());
            let is_same = self.subject() == order.subject;
            let then = match self.may_begin(order, secret) {
                _ if is_verified && !is_same => return Step::at(3, self.done()),
                _ if !is_same || !is_invalid => Then::Superseded("the Secret or its Cluster changed".to_owned()),
                Err(hold) => hold.into(),
                Ok(()) => {
                    let patch = json!({"data": {KEY: null, BACKUP: secret.encoded(KEY)}});
                    Then::Change(Write::patch(secret, order.signature.mark(patch, MovedAside { moved_at: order.now })))
                }
            };
            return Step::at(0, then);
        };
        let nudge_at = after(moved_at, REACTION);
        let needs_nudge = !self.is_oidc()
            && self.expiry() > Some(order.now)
            && notes.expiry.is_none_or(|it| self.expiry() == Some(it.old));
        match self.key(KEY) {
            Some(_) if is_verified => match self.await_timestamp(order, notes) {
                Some(wait) => Step::at(2, wait),
                None => Step::at(3, Then::Tidy(self.put_back(secret))),
            },
            Some(_) => Step::at(2, Then::wait(Activity::Verifying, "waiting for Greenhouse to find the new key valid")),
            None if order.now < nudge_at => Step::at(1, self.await_key(Activity::Acting).until(Some(nudge_at))),
            None if needs_nudge => Step::at(1, self.expire(order.now, notes)),
            None => Step::at(2, self.await_key(Activity::Acting)),
        }
    }

    fn has_new_key(&self, now: Timestamp) -> bool {
        self.key(KEY).is_some_and(|key| is_live(key, now) && key.server == self.expected_server())
    }

    fn await_key(&self, activity: Activity) -> Then {
        Then::wait(activity, format!("waiting for Greenhouse to write {KEY}"))
    }

    /// Greenhouse sets the timestamp after the key. If it does not, the undo puts the old one back.
    fn await_timestamp(&self, order: &Order, notes: &Notes) -> Option<Then> {
        let deadline = after(order.progress_at, REACTION);
        (self.expired_by_us(notes).is_some() && order.now < deadline)
            .then(|| Then::wait(Activity::Verifying, "waiting for the new timestamp").until(Some(deadline)))
    }

    fn expired_by_us(&self, notes: &Notes) -> Option<Expiry> {
        notes.expiry.filter(|expiry| self.expiry() == Some(expiry.set))
    }

    fn done(&self) -> Then {
        let expires = self.key(KEY).and_then(|key| key.expires).map(|at| format!(" until {at}"));
        Then::Done(format!("Greenhouse wrote a {KEY} whose token is live{}", expires.unwrap_or_default()))
    }

    /// Just into the past, since a null timestamp would wreck Greenhouse's gauge of token validity.
    fn expire(&self, now: Timestamp, notes: &mut Notes) -> Then {
        let set = Timestamp::from_second(now.as_second() - 60).unwrap_or(now);
        notes.expiry = self.expiry().map(|old| Expiry { old, set });
        Then::Change(self.set_expiry(set))
    }

    fn set_expiry(&self, time: Timestamp) -> Write {
        Write::patch_status(&self.cluster, json!({"bearerTokenExpirationTimestamp": time}))
    }

    /// Drops the copy, and makes it the key again unless there is a new one.
    fn put_back(&self, secret: &Secret) -> Write {
        let mut data = json!({BACKUP: null});
        if self.key(KEY).is_none() {
            data[KEY] = json!(secret.encoded(BACKUP));
        }
        Write::patch(secret, marker::cleared(json!({"data": data})))
    }

    pub(super) fn take_back(&self, install: &str, notes: &Notes) -> Option<Write> {
        let moved =
            self.secret.as_ref().filter(|it| marker::ours::<MovedAside>(&it.metadata, install, self.problem).is_some());
        let expired = self.expired_by_us(notes);
        expired.map(|expiry| self.set_expiry(expiry.old)).or_else(|| moved.map(|secret| self.put_back(secret)))
    }
}
