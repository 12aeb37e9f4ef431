//! Why a member does not apply a manifest, or never finds it available.

use std::collections::BTreeMap;

use super::{
    objects::{Manifest, MemberStatus},
    stages::{
        Reason::{self, *},
        Stage,
    },
};
use crate::{
    api::{Advice, Cause, Command, RunIn},
    text::{first_match, some_of},
};

const SHOWN_PER_MEMBER: usize = 3;

/// Forbidden and quota are no reasons of Fleet's: they are text inside a failed apply.
#[rustfmt::skip]
pub fn reason_of(manifest: &Manifest) -> Reason {
    let condition = &manifest.condition;
    match condition.reason.as_str() {
        _ if condition.r#type == "Available" => ResourceNotAvailable,
        _ if condition.r#type == "DiffReported" => DiffReportFailed,
        "FoundDrifts" | "FoundDriftsInDegradedMode" => ManifestDrifted,
        "FailedToTakeOver" | "NotTakenOver" | "ManifestsAlreadyOwnedByOthers" | "ApplyConflictBetweenPlacements" => ManifestOwnedByOthers,
        "FoundGenerateName" | "Duplicated" => ManifestInvalid,
        _ if condition.message.contains(": namespaces \"") && condition.message.contains("\" not found") => NamespaceMissing,
        other => first_match(&condition.message, &[
            // A policy's own words may mention anything.
            (ManifestForbidden, &["denied the request", "denied request"]),
            (NamespaceTerminating, &["because it is being terminated"]),
            (ManifestOverQuota, &["exceeded quota", "failed quota", "insufficient quota"]),
            (ManifestKindMissing, &["no matches for kind", "could not find the requested resource", "no matches for"]),
            (ManifestOwnedByOthers, &["not managed by", "already owned by", "apply failed with"]),
            (ManifestInvalid, &["is invalid", "cannot be handled as", "unknown field", "failed to create typed patch"]),
            (ManifestForbidden, &["forbidden", "unauthorized"]),
        ]).unwrap_or(if other == "DecodingErred" { ManifestInvalid } else { ManifestApplyFailed }),
    }
}

/// One cause for each way in which the member's manifests fail.
pub fn causes(member: &MemberStatus, failed: &[Manifest], stage: Stage) -> Vec<Cause> {
    let mut by_reason = BTreeMap::<Reason, Vec<&Manifest>>::new();
    let of_stage = failed.iter().filter(|it| (it.condition.r#type == "Available") == (stage == Stage::Available));
    of_stage.for_each(|manifest| by_reason.entry(reason_of(manifest)).or_default().push(manifest));
    let name = &member.cluster_name;
    let cause = |(reason, manifests): (Reason, Vec<&Manifest>)| {
        let (message, advice) = words(reason);
        let mut cause = stage.cause(reason, message).at([name]).advise(advice);
        for manifest in manifests.iter().take(SHOWN_PER_MEMBER) {
            let differing = member
                .drifted_placements
                .iter()
                .chain(&member.diffed_placements)
                .filter(|it| it.to_string() == manifest.to_string());
            let paths = some_of(differing.flat_map(|it| &it.observed_drifts).map(|difference| &difference.path));
            let paths = if paths.is_empty() { paths } else { format!(" differs at {paths}") };
            cause = cause.seen(format!("On {name}, {manifest}{paths}: {}", manifest.condition));
        }
        if manifests.len() > SHOWN_PER_MEMBER {
            cause = cause.seen(format!(
                "On {name}, {} more manifests fail alike, and are left out",
                manifests.len() - SHOWN_PER_MEMBER
            ));
        }
        match manifests.first().filter(|it| reason == ResourceNotAvailable && it.is_workload()) {
            Some(it) => {
                let diagnose = Command::unsnag("diagnose")
                    .words("-n")
                    .value(&it.namespace)
                    .value(&format!("{}/{}", it.kind, it.name));
                let advice = Advice::run("Add the member's --context beside the hub's, or run there", diagnose);
                cause.with_advice(advice.in_cluster(RunIn::Member))
            }
            None => cause,
        }
    };
    by_reason.into_iter().map(cause).collect()
}

impl Manifest {
    pub fn is_workload(&self) -> bool {
        ["Deployment", "DaemonSet", "StatefulSet"].contains(&self.kind.as_str())
    }
}

fn words(reason: Reason) -> (&'static str, &'static str) {
    match reason {
        ManifestOverQuota => (
            "a quota on the member refuses a manifest",
            "Raise the quota on the member. Its agent may then wait up to 15 minutes, which a RetryWork after that cuts short.",
        ),
        NamespaceTerminating => (
            "a manifest's namespace is being deleted on the member",
            "Read that Namespace's conditions on the member: they name what keeps it. Fleet makes it anew once it is gone.",
        ),
        NamespaceMissing => (
            "a manifest's namespace does not exist on the member",
            "Place the Namespace there with a ClusterResourcePlacement.",
        ),
        DiffReportFailed => {
            ("the member cannot compare a manifest with what it has", "Fix what the evidence names, on the member.")
        }
        ManifestForbidden => (
            "the member forbids a manifest",
            "Change the manifest on the hub, or the admission rule or RBAC on the member that the evidence names.",
        ),
        ManifestInvalid => (
            "the member finds a manifest invalid",
            "Correct the manifest on the hub. A field that cannot change needs the object to be recreated.",
        ),
        ManifestKindMissing => (
            "the member does not know a manifest's kind",
            "Install the CRD on the member, or select it in a placement.",
        ),
        ManifestOwnedByOthers => (
            "an object already exists on the member, and belongs to someone else",
            "Decide which side wins. Taking over affects every member at once, and what is adopted is deleted with the placement.",
        ),
        ManifestDrifted => (
            "an object was changed on the member, and whenToApply is IfNotDrifted",
            "Undo the change on the member, or make the same change on the hub.",
        ),
        ResourceNotAvailable => {
            ("a resource is applied and does not become available", "Look at the resource on the member.")
        }
        _ => ("the member fails to apply a manifest", "Fix what the evidence names, on the hub or on the member."),
    }
}
