//! `ExpireToken` and `RegenerateKubeconfig`. Neither deletes an object, and both can be undone.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    diagnosis::{Reason, is_live},
    facts::{Cluster, Facts, KEY},
};
use crate::{
    api::{Action, Cause},
    cluster::{ReadError, Resource, Secret, Truth, Write},
    engine::{Activity, Hold, Next, Proposal, Repair, Step, StepContext, UndoRequest, after, marker, seconds},
};

const BACKUP: &str = "greenhousekubeconfig.unsnag-backup";
/// Greenhouse answers within a second when it answers at all.
const REACTION: SignedDuration = seconds(3);

/// Until then, the Cluster's condition may still be about the old key.
const VERDICT: SignedDuration = seconds(30);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TokenJournal {
    /// A status patch cannot carry a marker, so its old value is kept here.
    #[serde(skip_serializing_if = "Option::is_none")]
    expiry: Option<Expiry>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Expiry {
    old: Timestamp,
    set: Timestamp,
}

impl TokenJournal {
    pub fn has_expired_the_token(&self) -> bool {
        self.expiry.is_some()
    }
}

/// The steps of ExpireToken's plan.
#[derive(Clone, Copy, PartialEq)]
enum ExpireStage {
    Expire,
    Verify,
}

impl From<ExpireStage> for usize {
    fn from(stage: ExpireStage) -> Self {
        stage as Self
    }
}

/// The steps of RegenerateKubeconfig's plan.
#[derive(Clone, Copy, PartialEq)]
enum RegenerateStage {
    MoveAside,
    Nudge,
    Verify,
    DropCopy,
}

impl From<RegenerateStage> for usize {
    fn from(stage: RegenerateStage) -> Self {
        stage as Self
    }
}

/// The marker's values. The key itself stays in the Secret.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct MovedAside {
    moved_at: Timestamp,
}

impl Facts {
    pub(super) fn propose(&self, context: &StepContext) -> Result<Proposal, String> {
        let secret = self.settled_secret().ok_or("the cluster is onboarding or being deleted")?;
        let expire = "Set the Cluster's bearerTokenExpirationTimestamp just into the past";
        let verify = format!("See Greenhouse write a {KEY} that holds a live token");
        let steps = if context.action == Action::ExpireToken {
            match self.why_missing(secret, context.now) {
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
        Ok(Proposal { changes: Vec::new(), steps, reversible: true, hold: self.may_begin(context, secret).err() })
    }

    fn may_begin(&self, context: &StepContext, secret: &Secret) -> Result<(), Hold> {
        context.signature.unless_taken(&secret.metadata)?;
        let owners =
            secret.metadata.owner_references.iter().filter(|owner| Cluster::KIND.is(&owner.api_version, &owner.kind));
        let foreign = owners.filter(|owner| owner.uid != self.cluster.metadata.uid).map(|owner| {
            Cause::new(
                Reason::ForeignSecret,
                format!("the Secret belongs to another Cluster, whose uid is {}", owner.uid),
            )
        });
        let in_the_way = self.key(BACKUP).filter(|_| context.action == Action::RegenerateKubeconfig).map(|_| {
            Cause::new(Reason::ForeignSecret, format!("the Secret already has a key {BACKUP}, which would be lost"))
                .advise("Remove or rename that key.")
        });
        Hold::unless_clear(self.unusable_source(secret, context.now).into_iter().chain(foreign).chain(in_the_way))
    }

    pub(super) fn advance(&self, context: &StepContext, journal: &mut TokenJournal) -> Step {
        let Some(secret) = self.settled_secret() else {
            return Step::first(Next::Superseded("the cluster or its Secret is going away".to_owned()));
        };
        match context.action {
            Action::ExpireToken => self.expire_token(context, secret, journal),
            _ => self.regenerate(context, secret, journal),
        }
    }

    fn expire_token(&self, context: &StepContext, secret: &Secret, journal: &mut TokenJournal) -> Step {
        let is_expired = self.expired_by_us(journal).is_some();
        if self.has_new_key(context.now) {
            return Step::at(
                ExpireStage::Verify,
                self.await_timestamp(context, journal).unwrap_or_else(|| self.done()),
            );
        }
        if journal.expiry.is_some_and(|expiry| self.expiry() != Some(expiry.old)) {
            return Step::at(
                ExpireStage::Verify,
                self.await_key(if is_expired { Activity::Acting } else { Activity::Verifying }),
            );
        }
        let next = match self.propose(context) {
            _ if self.subject() != context.subject => Next::Superseded("the Secret changed".to_owned()),
            Err(why) => Next::Superseded(why),
            Ok(_) => self.may_begin(context, secret).map_or_else(Next::Hold, |()| self.expire(context.now, journal)),
        };
        Step::at(ExpireStage::Expire, next)
    }

    fn regenerate(&self, context: &StepContext, secret: &Secret, journal: &mut TokenJournal) -> Step {
        let is_verified = self.has_new_key(context.now) && self.cluster.kubeconfig_valid() != Truth::False;
        let Some(MovedAside { moved_at }) = context.signature.values(&secret.metadata) else {
            let is_invalid = self.key(KEY).is_some_and(|key| self.why_invalid(secret, key, context.now).is_some());
            let is_same = self.subject() == context.subject;
            let next = match self.may_begin(context, secret) {
                _ if is_verified && !is_same => return Step::at(RegenerateStage::DropCopy, self.done()),
                _ if !is_same || !is_invalid => Next::Superseded("the Secret or its Cluster changed".to_owned()),
                Err(hold) => hold.into(),
                Ok(()) => {
                    let patch = json!({"data": {KEY: null, BACKUP: secret.encoded(KEY)}});
                    Next::Change(Write::patch(
                        secret,
                        context.signature.mark(patch, MovedAside { moved_at: context.now }),
                    ))
                }
            };
            return Step::at(RegenerateStage::MoveAside, next);
        };
        let nudge_at = after(moved_at, REACTION);
        let needs_nudge = !self.is_oidc()
            && self.expiry() > Some(context.now)
            && journal.expiry.is_none_or(|it| self.expiry() == Some(it.old));
        match self.key(KEY) {
            Some(_) if is_verified => match self.await_timestamp(context, journal) {
                Some(wait) => Step::at(RegenerateStage::Verify, wait),
                None => Step::at(RegenerateStage::DropCopy, Next::Cleanup(clear_up(secret, Keep::NewKey))),
            },
            Some(_) => Step::at(
                RegenerateStage::Verify,
                Next::wait(Activity::Verifying, "waiting for Greenhouse to find the new key valid"),
            ),
            None if context.now < nudge_at => {
                Step::at(RegenerateStage::Nudge, self.await_key(Activity::Acting).until(Some(nudge_at)))
            }
            None if needs_nudge => Step::at(RegenerateStage::Nudge, self.expire(context.now, journal)),
            None => Step::at(RegenerateStage::Verify, self.await_key(Activity::Acting)),
        }
    }

    fn has_new_key(&self, now: Timestamp) -> bool {
        self.key(KEY).is_some_and(|key| is_live(key, now) && key.server == self.expected_server())
    }

    /// The old key may be the last that the cluster accepts, so only a sound one takes its place. But a dead one never
    /// takes the place of a live one.
    fn key_to_keep(&self, moved: &MovedAside, now: Timestamp) -> Keep {
        let is_refused = self.cluster.kubeconfig_valid() == Truth::False && after(moved.moved_at, VERDICT) <= now;
        let [new_is_live, old_is_live] = [KEY, BACKUP].map(|name| self.key(name).is_some_and(|key| is_live(key, now)));
        let is_sound = self.has_new_key(now) && !is_refused;
        if is_sound || (new_is_live && !old_is_live) { Keep::NewKey } else { Keep::OldKey }
    }

    pub(super) fn keeps_new_key(&self, context: &StepContext) -> bool {
        let moved = self.secret.as_ref().and_then(|secret| context.signature.values(&secret.metadata));
        moved.is_some_and(|moved| self.key_to_keep(&moved, context.now) == Keep::NewKey)
    }

    pub(super) fn undo_move(&self, request: &UndoRequest) -> Result<Option<Write>, ReadError> {
        let Some(secret) = &self.secret else { return Ok(None) };
        let moved = request.marker_values::<MovedAside>(&secret.metadata)?;
        Ok(moved.map(|moved| clear_up(secret, self.key_to_keep(&moved, request.now))))
    }

    fn await_key(&self, activity: Activity) -> Next {
        Next::wait(activity, format!("waiting for Greenhouse to write {KEY}"))
    }

    /// Greenhouse sets the timestamp after the key. If it does not, the undo puts the old one back.
    fn await_timestamp(&self, context: &StepContext, journal: &TokenJournal) -> Option<Next> {
        let deadline = after(context.progress_at, REACTION);
        (self.expired_by_us(journal).is_some() && context.now < deadline)
            .then(|| Next::wait(Activity::Verifying, "waiting for the new timestamp").until(Some(deadline)))
    }

    fn expired_by_us(&self, journal: &TokenJournal) -> Option<Expiry> {
        journal.expiry.filter(|expiry| self.expiry() == Some(expiry.set))
    }

    fn done(&self) -> Next {
        let expires = self.key(KEY).and_then(|key| key.expires).map(|at| format!(" until {at}"));
        Next::Done(format!("Greenhouse wrote a {KEY} whose token is live{}", expires.unwrap_or_default()))
    }

    /// Just into the past, since a null timestamp would wreck Greenhouse's gauge of token validity.
    fn expire(&self, now: Timestamp, journal: &mut TokenJournal) -> Next {
        let set = Timestamp::from_second(now.as_second() - 60).unwrap_or(now);
        journal.expiry = self.expiry().map(|old| Expiry { old, set });
        Next::Change(set_expiry(&self.cluster, set))
    }
}

fn set_expiry(cluster: &Cluster, time: Timestamp) -> Write {
    Write::patch_status(cluster, json!({"bearerTokenExpirationTimestamp": time}))
}

#[derive(PartialEq)]
enum Keep {
    NewKey,
    OldKey,
}

fn clear_up(secret: &Secret, keep: Keep) -> Write {
    let mut data = json!({BACKUP: null});
    if keep == Keep::OldKey && secret.summary.contains_key(BACKUP) {
        data[KEY] = json!(secret.encoded(BACKUP));
    }
    Write::patch(secret, marker::cleared(json!({"data": data})))
}

pub fn undo_expiry(cluster: &Cluster, journal: &TokenJournal) -> Option<Write> {
    let expiry =
        journal.expiry.filter(|expiry| cluster.status.bearer_token_expiration_timestamp == Some(expiry.set))?;
    Some(set_expiry(cluster, expiry.old))
}
