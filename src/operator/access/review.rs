//! Asks the API server whether this install has the CRDs and the rights for one need.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{
    answers::{Lack, LackReason, Need},
    rights::{Right, remedy, required},
};
use crate::{
    api::Action,
    cluster::{ApiError, Connection, Namespace, Resource, Scope},
    engine::{RunbookId, Watch},
    operator::runbooks::Runbooks,
    text::some_of,
};

pub fn missing_runbook(runbooks: &Runbooks, id: &RunbookId) -> Option<Lack> {
    let message = format!("{id} does not exist, or does not compile; see `kubectl get runbooks`");
    runbooks.registry().get(id.clone()).is_none().then_some(Lack { reason: LackReason::MissingRunbook, message })
}

/// An empty name among `namespaces` stands for all.
pub async fn review(
    runbooks: &Runbooks,
    target: &Connection,
    namespaces: &[String],
    need: &Need,
) -> Result<Option<Lack>, ApiError> {
    let Some(runbook) = runbooks.registry().get(need.0.clone()) else { return Ok(missing_runbook(runbooks, &need.0)) };
    let (reason, message) = match find_lack(&runbook.watches(), target, namespaces, need).await {
        Ok(None) => return Ok(None),
        Ok(Some(message)) => (LackReason::MissingPermission, message),
        // Anyone who is known may ask, so these credentials are no good at all.
        Err(error @ (ApiError::Forbidden(_) | ApiError::Unauthenticated(_))) => {
            (LackReason::MissingPermission, format!("{error}; renew the credentials in use"))
        }
        Err(ApiError::NotServed(kind)) => {
            (LackReason::MissingCrd, format!("{} needs the CRD {kind}; install it, or remove the rule", need.0))
        }
        Err(ApiError::Refused(message)) => (LackReason::MissingCrd, message),
        Err(error) => return Err(error),
    };
    Ok(Some(Lack { reason, message }))
}

async fn find_lack(
    watches: &[Watch],
    target: &Connection,
    namespaces: &[String],
    need: &Need,
) -> Result<Option<String>, ApiError> {
    let (everywhere, mut rights) = ([String::new()], required(need));
    for watch in watches.iter().filter(|watch| !watch.is_optional) {
        match need.1 {
            None => {
                target.discover(&watch.source.kind).await?;
                let (source, scope) =
                    (target.complete(&watch.source.kind).await?, target.complete(&watch.target).await?.scope);
                if scope == Scope::Cluster && !namespaces.contains(&String::new()) {
                    return Ok(Some(format!(
                        "{} has cluster-scoped targets; empty the chart value namespaces",
                        need.0
                    )));
                }
                rights.extend(["get", "list", "watch"].map(|verb| Right::to(verb, &source)));
                rights.extend((scope == Scope::Namespaced).then(|| Right::to("get", Namespace::KIND)));
            }
            Some(Action::Patch) => rights.push(Right::to("patch", &target.complete(&watch.target).await?)),
            Some(_) => {}
        }
    }
    let questions = rights.iter().flat_map(|right| {
        if right.is_namespaced { namespaces } else { &everywhere }.iter().map(move |namespace| (right, namespace))
    });
    let answers = stream::iter(questions).map(|(right, namespace)| denied(target, right, namespace)).buffered(8);
    let denied: BTreeSet<String> = answers.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
    let what = need.1.map_or(need.0.to_string(), |action| action.to_string());
    Ok((!denied.is_empty()).then(|| format!("{what} needs permission to {}: {}", some_of(&denied), remedy(need))))
}

async fn denied(target: &Connection, right: &Right, namespace: &str) -> Result<Option<String>, ApiError> {
    let Right { verb, group, resource, .. } = right;
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let asked =
        json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace});
    let after = |mark: &str, part: &str| if part.is_empty() { String::new() } else { format!("{mark}{part}") };
    let right =
        format!("{verb} {resource}{}{}{}", after(".", group), after("/", subresource), after(" in ", namespace));
    Ok((!target.is_allowed(asked).await?).then_some(right))
}
