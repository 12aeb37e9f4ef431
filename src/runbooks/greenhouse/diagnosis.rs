//! What is wrong with a cluster's generated kubeconfig, and why Greenhouse does not fix it.

use jiff::{SignedDuration, Timestamp};

use super::facts::{DELETION_ANNOTATIONS, Facts, KEY, OIDC_TYPE, SOURCE, has_workload_identity};
use crate::{
    api::{Advice, Cause, CauseName, Problem},
    cluster::{
        Resource, Secret, Truth, fix_command,
        kubeconfig::{Credential, Form, Summary, address},
    },
    engine::{Certainty, Verdict, after},
};

/// Greenhouse renews a token that has less than this left.
const RENEWAL_WINDOW: SignedDuration = SignedDuration::from_hours(20);

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Reason {
    RenewalNotDue,
    LongLivedSourceToken,
    GreenhouseNotRenewing,
    NoUsableCredential,
    KeyEmpty,
    KeyUnparsable,
    TokenExpired,
    TokenRejected,
    StaleEndpoint,
    ForeignSecret,
}

impl CauseName for Reason {}

pub fn is_complete(key: &Summary) -> bool {
    key.form == Form::Kubeconfig && key.credential != Credential::None
}

pub fn is_live(key: &Summary, now: Timestamp) -> bool {
    is_complete(key) && key.expires.is_none_or(|expires| now < expires)
}

impl Facts {
    pub(super) fn key(&self, key: &str) -> Option<&Summary> {
        self.secret.as_ref()?.summary.get(key)
    }

    pub(super) fn is_oidc(&self) -> bool {
        self.secret.as_ref().is_some_and(|secret| secret.r#type == OIDC_TYPE)
    }

    pub(super) fn expiry(&self) -> Option<Timestamp> {
        self.cluster.status.bearer_token_expiration_timestamp
    }

    /// Empty if it cannot be told.
    pub(super) fn expected_server(&self) -> String {
        let url =
            self.secret.as_ref().and_then(|secret| secret.metadata.annotation("oidc.greenhouse.sap/api-server-url"));
        if self.is_oidc() { url.map(address) } else { self.key(SOURCE).map(|source| source.server.clone()) }
            .unwrap_or_default()
    }

    /// The Secret of a cluster that is neither onboarding nor being deleted.
    pub(super) fn settled_secret(&self) -> Option<&Secret> {
        let meta = &self.cluster.metadata;
        let is_leaving = meta.is_deleting() || DELETION_ANNOTATIONS.iter().any(|key| meta.annotation(key).is_some());
        self.secret.as_ref().filter(|secret| !is_leaving && !secret.metadata.is_deleting() && self.expiry().is_some())
    }

    pub(super) fn verdict(&self, now: Timestamp) -> Verdict {
        // No key is wanted, so a cluster that cannot be reached is an outage.
        if self.secret.as_ref().is_some_and(has_workload_identity) {
            return if self.cluster.kubeconfig_valid() == Truth::True { Verdict::Healthy } else { Verdict::Undecided };
        }
        let Some(secret) = self.settled_secret() else { return Verdict::Undecided };
        let causes = match (self.problem, self.key(KEY)) {
            (Problem::KubeconfigMissing, Some(_)) => return Verdict::Healthy,
            (Problem::KubeconfigMissing, None) => vec![self.why_missing(secret, now).1],
            (_, None) => return Verdict::Undecided,
            (_, Some(key)) => match self.why_invalid(secret, key, now) {
                Some(cause) => [cause].into_iter().chain(self.unusable_source(secret, now)).collect(),
                // With a sound key, this is an outage, and no business of ours.
                None if self.cluster.kubeconfig_valid() == Truth::False => return Verdict::Undecided,
                None => return Verdict::Healthy,
            },
        };
        Verdict::stuck(causes, Certainty::Definite)
    }

    fn inventory(&self, secret: &Secret) -> String {
        let keys: Vec<_> = secret.summary.keys().map(String::as_str).collect();
        let keys = if keys.is_empty() { "no keys".to_owned() } else { format!("the keys {}", keys.join(", ")) };
        format!(
            "Secret {} has {keys}; the Cluster has KubeConfigValid={}",
            secret.metadata.path(),
            self.cluster.kubeconfig_valid()
        )
    }

    pub(super) fn why_missing(&self, secret: &Secret, now: Timestamp) -> (Reason, Cause) {
        use Reason::*;
        if let Some(cause) = self.unusable_source(secret, now) {
            return (NoUsableCredential, cause);
        }
        let is_far = |time: Option<Timestamp>| time.filter(|time| *time > after(now, RENEWAL_WINDOW));
        let source_token = self.key(SOURCE).filter(|source| source.credential == Credential::Jwt);
        let upgrade = Advice::words("Greenhouse v0.7.0 and later recreate a missing key by themselves.");
        let (reason, message, advice) = match (source_token.map(|it| is_far(it.expires)), is_far(self.expiry())) {
            (Some(Some(expires)), _) if !self.is_oidc() => (
                LongLivedSourceToken,
                format!(
                    "{KEY} is missing, and Greenhouse renews nothing while the token in {SOURCE} lasts until {expires}"
                ),
                vec![
                    Advice::words(format!(
                        "Expiring the timestamp cannot help. Put a client certificate or a shorter token in {SOURCE}."
                    )),
                    upgrade,
                ],
            ),
            (None, Some(expiry)) if !self.is_oidc() => {
                let patch = r#"{"status":{"bearerTokenExpirationTimestamp":"2000-01-01T00:00:00Z"}}"#;
                let command = self.cluster.kubectl("patch").words("--subresource=status --type=merge -p").value(patch);
                let message = format!(
                    "{KEY} is missing, and Greenhouse does not recreate it while it takes the token to last until {expiry}"
                );
                (RenewalNotDue, message, vec![Advice::run("Expire the timestamp", command), upgrade])
            }
            _ => (
                GreenhouseNotRenewing,
                format!("{KEY} is missing, although nothing keeps Greenhouse from recreating it"),
                vec![Advice::words(
                    "Expiring the timestamp cannot help. Read the log of Greenhouse's manager, and check that it can reach the cluster.",
                )],
            ),
        };
        (reason, advice.into_iter().fold(Cause::new(reason, message).seen(self.inventory(secret)), Cause::with_advice))
    }

    pub(super) fn why_invalid(&self, secret: &Secret, key: &Summary, now: Timestamp) -> Option<Cause> {
        let expected = self.expected_server();
        let source = self.key(SOURCE).filter(|source| source.form == Form::Kubeconfig && !self.is_oidc());
        let is_reported = self.cluster.kubeconfig_valid() == Truth::False;
        let (reason, fault) = match (key.form, key.expires) {
            (Form::Empty, _) => (Reason::KeyEmpty, "is empty".to_owned()),
            _ if !is_complete(key) => {
                (Reason::KeyUnparsable, "is not a kubeconfig with a server and a credential".to_owned())
            }
            (_, Some(expired)) if expired <= now => {
                (Reason::TokenExpired, format!("holds a credential that expired at {expired}"))
            }
            _ if is_reported && !expected.is_empty() && key.server != expected => {
                (Reason::StaleEndpoint, format!("names the server {}, and the cluster is at {expected}", key.server))
            }
            _ if is_reported && source.is_some_and(|source| source.authority != key.authority) => {
                (Reason::StaleEndpoint, format!("trusts another CA than {SOURCE} does"))
            }
            _ => (
                Reason::TokenRejected,
                format!("holds a credential that is turned down ({})", self.cluster.rejection()?),
            ),
        };
        let fix = fix_command("cluster.greenhouse.sap", &self.cluster.metadata);
        let cause = Cause::new(reason, format!("{KEY} {fault}, and Greenhouse does not replace a key that is present"));
        let advice = "To have it generated anew, with a backup and once Greenhouse has a credential that works";
        Some(cause.seen(self.inventory(secret)).advise_running(advice, fix))
    }

    /// Why Greenhouse would have nothing to regenerate the key from.
    pub(super) fn unusable_source(&self, secret: &Secret, now: Timestamp) -> Option<Cause> {
        let fault = match self.key(SOURCE) {
            _ if self.is_oidc() => {
                let has_authority = self.key("ca.crt").is_some_and(|it| it.form != Form::Empty);
                (!has_authority || self.expected_server().is_empty())
                    .then(|| "the OIDC Secret lacks ca.crt or its API server's URL".to_owned())?
            }
            None => format!("the key {SOURCE} is missing"),
            Some(source) if !is_complete(source) => {
                format!("{SOURCE} is not a kubeconfig with a server and a credential")
            }
            Some(source) if !is_live(source, now) => format!("the credential in {SOURCE} has expired"),
            Some(source) if source.credential == Credential::External && self.key(KEY).is_some() => {
                format!("{SOURCE} relies on a program or a file that Greenhouse may not have")
            }
            // With the key gone, Greenhouse's own verdict is about the source.
            Some(_) if self.key(KEY).is_none() && self.cluster.kubeconfig_valid() == Truth::False => {
                format!("it cannot reach the cluster with {SOURCE}")
            }
            Some(_) => return None,
        };
        let cause = Cause::new(Reason::NoUsableCredential, format!("Greenhouse cannot generate {KEY}: {fault}"));
        Some(cause.seen(self.inventory(secret)).advise_running(
            "Check that the cluster is up, and give the Secret working access to it",
            secret.kubectl("edit"),
        ))
    }
}
