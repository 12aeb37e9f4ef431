//! Whether this install has the CRDs and the rights that its policies need.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::Operator;
use crate::{
    api::{Action, Mode, Problem, RemediationPolicy},
    cluster::{ApiError, Kind, Namespace, Resource, Scope, Write, decode, views},
    runbooks::{self, Right},
    text::some_of,
};

static REVIEWS: Kind =
    Kind::new("authorization.k8s.io", &["v1"], "SelfSubjectAccessReview", "selfsubjectaccessreviews").cluster_scoped();

/// To diagnose a problem, or to run one of its actions.
pub type Need = (Problem, Option<Action>);

#[derive(Clone, Debug, PartialEq)]
pub struct Lack {
    pub reason: &'static str,
    /// Holds the cure.
    pub message: String,
}

#[derive(Default)]
pub struct Access {
    answers: Vec<(Need, Option<Lack>)>,
    /// A request was refused since the last review.
    pub doubted: bool,
}

impl Access {
    pub fn is_known(&self, need: Need) -> bool {
        self.answers.iter().any(|(known, _)| *known == need)
    }

    pub fn lack(&self, need: Need) -> Option<&Lack> {
        self.answers.iter().find(|(known, _)| *known == need)?.1.as_ref()
    }

    /// Returns whether the answer differs from the last.
    pub fn answer(&mut self, need: Need, lack: Option<Lack>) -> bool {
        let changed = self.lack(need) != lack.as_ref();
        self.answers.retain(|(known, _)| *known != need);
        self.answers.push((need, lack));
        changed
    }
}

pub fn needs(policy: &RemediationPolicy) -> Vec<Need> {
    let repairs = policy.spec.mode != Mode::Observe;
    let of_rules = policy.spec.rules.iter().flat_map(|rule| {
        let actions = rule.actions.iter().filter(move |_| repairs).copied().map(Some);
        [None].into_iter().chain(actions).map(|action| (rule.problem, action))
    });
    of_rules.collect()
}

/// What to tell a person whose install lacks a right.
pub fn cure((problem, action): Need) -> String {
    let level = if action.is_some() { "Repair" } else { "Observe" };
    format!("set the chart value access.{}={level}, or grant it to the credentials in use", runbooks::of(problem).area)
}

impl Operator {
    pub(super) fn doubt_access(&self) {
        self.access.borrow_mut().doubted = true;
        self.chores.notify_one();
    }

    pub(super) async fn review(&self, need: Need) -> Result<Option<Lack>, ApiError> {
        match self.find_lack(need).await {
            // Anyone who is known may ask, so these credentials are no good at all.
            Err(ApiError::Forbidden(why)) => {
                let message = format!("{why}; renew the credentials in use, and restart unsnag");
                Ok(Some(Lack { reason: "MissingPermission", message }))
            }
            answer => answer,
        }
    }

    async fn find_lack(&self, need: Need) -> Result<Option<Lack>, ApiError> {
        let runbook = runbooks::of(need.0);
        let mut rights = (runbook.rights)(need.1);
        for watch in runbook.watches.iter().filter(|_| need.1.is_none()) {
            if watch.target.scope == Scope::Cluster && !self.settings.namespaces.is_empty() {
                let message = format!("{} has cluster-scoped targets; empty the chart value namespaces", need.0);
                return Ok(Some(Lack { reason: "MissingPermission", message }));
            }
            match self.settings.target.discover(watch.kind).await {
                Err(ApiError::NotServed(kind)) => {
                    let message = format!("{} needs the CRD {kind}; install it, or remove the rule", need.0);
                    return Ok(Some(Lack { reason: "MissingCRD", message }));
                }
                found => found?,
            };
            rights.extend(["get", "list", "watch"].map(|verb| Right::to(verb, watch.kind)));
            rights.extend((watch.target.scope == Scope::Namespaced).then_some(Right::to("get", Namespace::KIND)));
        }
        let questions = rights.iter().flat_map(|right| {
            // RBAC takes a Namespace to lie within itself.
            let kind = if right.kind == Namespace::KIND { &crate::cluster::Secret::KIND } else { &right.kind };
            self.namespaces_for(kind).into_iter().map(move |namespace| (right, namespace))
        });
        let answers = stream::iter(questions).map(|(right, namespace)| self.denied(right, namespace)).buffered(8);
        let denied: BTreeSet<String> = answers.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
        let what = need.1.map_or(need.0.to_string(), |action| action.to_string());
        let message = format!("{what} needs permission to {}: {}", some_of(&denied), cure(need));
        Ok((!denied.is_empty()).then_some(Lack { reason: "MissingPermission", message }))
    }

    async fn denied(&self, right: &Right, namespace: String) -> Result<Option<String>, ApiError> {
        views! {
            struct Review { status: Answer }
            struct Answer { allowed: bool }
        }
        let Right { verb, kind, subresource } = right;
        let question = json!({"spec": {"resourceAttributes": {
            "verb": verb, "group": kind.group, "resource": kind.plural, "subresource": subresource, "namespace": namespace,
        }}});
        let reply = self.door.send(&self.settings.target, &Write::create(&REVIEWS, question)).await?;
        let allowed = decode::<Review>(&reply).map_err(ApiError::Unavailable)?.status.allowed;
        let part = if subresource.is_empty() { String::new() } else { format!("/{subresource}") };
        let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        Ok((!allowed).then(|| format!("{verb} {}{part}{place}", kind.qualified())))
    }
}
