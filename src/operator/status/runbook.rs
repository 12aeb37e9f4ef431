//! A Runbook's conditions.

use jiff::{SignedDuration, Timestamp};

use super::conditions::Builder;
use crate::{
    api::{Action, PolicyStatus},
    engine::{
        Runbook, RunbookId, after,
        gate::{Policies, may_be_stale, rules},
    },
    operator::{
        access::{Lack, LackReason},
        runbooks::Declared,
        targets::TargetCluster,
    },
    text::clip,
};

/// Nothing tells when the object that an expression failed on is deleted.
const FAILURE_SHOWN: SignedDuration = SignedDuration::from_hours(1);

pub fn of(
    local: &TargetCluster,
    multi_cluster: &Policies,
    declared: &Declared,
    earlier: Option<&PolicyStatus>,
    now: Timestamp,
) -> PolicyStatus {
    let (id, access) = (RunbookId::custom(&declared.meta.name), local.access.borrow());
    // A hub need not have the kind, or any right to it, for a Runbook that only its managed clusters use.
    let names_it = |all: &Policies| all.readable.iter().any(|policy| rules(&policy.spec).any(|(own, _)| own == id));
    let is_for_managed_clusters = names_it(multi_cluster) && !names_it(&local.policies.borrow());
    let lack = match &declared.compiled {
        Err(why) => Some(Lack { reason: LackReason::DoesNotCompile, message: why.clone() }),
        Ok(_) if is_for_managed_clusters => None,
        Ok(runbook) => {
            let blind_spot = || runbook.watches().iter().find_map(|watch| local.blind_spot(watch));
            access.lack(&(id.clone(), None)).cloned().or_else(blind_spot)
        }
    };
    let stale = may_be_stale("runbooks", &declared.meta.name, &declared.meta.labels, &declared.meta.annotations);
    let lack = stale.map(|message| Lack { reason: LackReason::HelmHook, message }).or(lack);
    let mut builder =
        Builder::new(Some(declared.meta.generation), earlier, lack, "It compiles, and its kind can be watched", now);
    let Ok(runbook) = &declared.compiled else { return builder.status };
    match access.lack(&(id, Some(Action::Patch))) {
        _ if !runbook.has_repair() || is_for_managed_clusters => {}
        Some(lack) => builder.add("CanRepair", false, &lack.reason.to_string(), &lack.message),
        None => builder.add("CanRepair", true, "Allowed", "unsnag may patch its targets"),
    }
    if let Some(failure) = runbook.last_failure().filter(|failure| now < after(failure.at, FAILURE_SHOWN)) {
        builder.add(
            "ExpressionFailed",
            true,
            "ExpressionFailed",
            &clip(&format!("On {}, {}", failure.object, failure.why), 900),
        );
    }
    builder.status
}
