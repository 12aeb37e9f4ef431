//! Reads what kapp-controller and kapp say about a package.

use std::collections::BTreeSet;

use super::{
    objects::{App, Install, Phase},
    reason::Reason::{self, *},
};
use crate::{
    api::{Advice, Cause, Command, RunIn},
    cluster::Meta,
    objects::messages,
    text::{between, first_match, one_line},
};

const WAITS: [&str; 3] = ["timed out waiting after", "waiting on reconcile", "finished unsuccessfully"];

/// The package's error, or nothing if it has none that still holds. `shown` is the ClusterBootstrap's copy.
pub fn current(install: Option<&Install>, app: Option<&App>, shown: &str) -> String {
    let deploy = app.map(|app| &app.status.deploy).filter(|deploy| !deploy.finished);
    let retried = deploy.and_then(|deploy| deploy.stdout.retryable_error());
    let of_install = install.map(|it| &*it.status.useful_error_message);
    // A missing version or Package is told here alone.
    let failure = install.and_then(|it| it.status.conditions.get("ReconcileFailed")).map(|it| &*it.message);
    let failure = failure.filter(|message| !message.contains("usefulErrorMessage"));
    let errors = [retried, of_install, failure, app.map(|it| &*it.status.useful_error_message), Some(shown)];
    let holds = |error: &String| !error.is_empty() && !app.is_some_and(|app| has_recovered(error, app));
    errors.into_iter().flatten().map(one_line).find(holds).unwrap_or_default()
}

/// An App keeps its last error until its next deploy ends, however far beyond that error it has come.
fn has_recovered(error: &str, app: &App) -> bool {
    let has_passed = |phase: &Option<Phase>| phase.as_ref().is_some_and(|phase| phase.exit_code == 0);
    let status = &app.status;
    status.conditions.is_true("Reconciling")
        && match reason_of(error) {
            Some(BundleFetchFailed) => has_passed(&status.fetch),
            Some(TemplateFailed) => has_passed(&status.template),
            _ => !is_wait(error) && !status.deploy.finished && status.deploy.stdout.has_applied_everything(),
        }
}

/// Whether a deploy is under way that may yet be refused something.
pub fn is_still_applying(app: &App) -> bool {
    app.status.conditions.is_true("Reconciling") && !app.status.deploy.stdout.has_applied_everything()
}

/// Whether all was applied, and kapp gave up waiting for it.
pub fn is_wait(error: &str) -> bool {
    let error = error.to_lowercase();
    WAITS.iter().any(|words| error.contains(words)) && !error.contains("api server says")
}

/// Failures that come before any workload is waited for.
#[rustfmt::skip]
fn reason_of(error: &str) -> Option<Reason> {
    let is_missing = |kind: &str| error.contains(&format!("{kind} \"")) && error.contains("\" not found");
    if is_wait(error) {
        return None;
    } else if ["secrets", "configmaps", "serviceaccounts"].into_iter().any(is_missing) {
        return Some(MissingReference);
    } else if error.starts_with("Package ") && error.contains(" not found") {
        return Some(PackageNotFound);
    }
    first_match(error, &[
        (BundleFetchFailed, &["vendir: error", "syncing directory", "fetching resources", "imgpkg: error"]),
        (TemplateFailed, &["ytt: error", "kbld: error", "helm: error", "sops: error", "templating"]),
        (PackageNotFound, &["(details: all=0"]),
        (VersionRefused, &["stopped installing matched version", "expected to find at least one version"]),
        (ApiServiceUnavailable, &["complete list of server apis", "stale groupversion discovery"]),
        (ManifestKindMissing, &["expected to find kind", "no matches for kind"]),
        (ApplyRefused, &["error: create ", "error: update ", "error: delete ", "applying create", "applying update",
            "- create ", "- update ", "api server says", "ownership errors", "denied the request", "is forbidden",
            "validation errors"]),
    ])
}

pub fn explain(error: &str) -> Option<Cause> {
    let reason = reason_of(error)?;
    let quoted = |before: &str| between(error, &format!("{before} \""), "\"");
    let (message, advice) = match reason {
        BundleFetchFailed => {
            let host = between(error, "https://", "/").map_or(String::new(), |host| format!(" from {host}"));
            let why = messages::of_pull(error).map_or(String::new(), |why| format!(" ({why})"));
            (
                format!("the package's bundle cannot be fetched{host}{why}"),
                "Check that kapp-controller can reach the registry, trusts it, and has credentials for it.",
            )
        }
        TemplateFailed => {
            ("the package's templates cannot be rendered".to_owned(), "Correct the add-on's values or overlays.")
        }
        MissingReference => {
            let kinds = [("secrets", "Secret"), ("configmaps", "ConfigMap"), ("serviceaccounts", "ServiceAccount")];
            let named = kinds.iter().find_map(|(plural, kind)| Some(format!("the {kind} {}", quoted(plural)?)));
            (
                format!("the package needs {}, which does not exist", named.unwrap_or_default()),
                "Create it, or correct the reference in the PackageInstall.",
            )
        }
        PackageNotFound => (
            "kapp-controller knows no Package of that name".to_owned(),
            "See that its PackageRepository reconciles, or correct the name.",
        ),
        VersionRefused => (
            "kapp-controller finds no version of the package that it may install".to_owned(),
            "Name a version that exists and is no downgrade.",
        ),
        ApiServiceUnavailable => {
            let list = Command::kubectl("", "get").words("apiservices");
            let advice =
                Advice::run("Fix the pods behind it, or remove its APIService", list).in_cluster(RunIn::Workload);
            let message = "an aggregated API does not answer, so kapp cannot list the cluster's kinds";
            return Some(Cause::new(reason, message).seen(error).with_advice(advice));
        }
        ManifestKindMissing => {
            ("the cluster does not know a kind that the package holds".to_owned(), "Install that CRD first.")
        }
        _ => {
            let by = quoted("webhook").map_or(String::new(), |name| format!(", at the webhook {name}"));
            (
                format!("the workload cluster refuses to apply the package{by}"),
                "Fix the webhook, the right or the object that the error names.",
            )
        }
    };
    Some(Cause::new(reason, message).seen(error).advise(advice))
}

/// From kapp's `daemonset/agent (apps/v1) namespace: kube-system`, or `apiservice/a (…) cluster`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Awaited<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Awaited<'_> {
    pub fn is(&self, kind: &str, meta: &Meta) -> bool {
        self.kind.eq_ignore_ascii_case(kind) && self.namespace == meta.namespace && self.name == meta.name
    }
}

/// The objects that an error names.
pub fn awaited(error: &str) -> BTreeSet<Awaited<'_>> {
    let words: Vec<_> = error.split_whitespace().chain([""]).collect();
    let reference = |at: usize| {
        let [object, version, scope, namespace] = *words.get(at..at + 4)? else { return None };
        let (kind, name) = object.trim_start_matches(['[', '\'', '"']).split_once('/')?;
        let namespace = match scope {
            "namespace:" => namespace.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()),
            _ if scope.starts_with("cluster") => "",
            _ => return None,
        };
        version.starts_with('(').then_some(Awaited { kind, namespace, name })
    };
    (0..words.len()).filter_map(reference).collect()
}
