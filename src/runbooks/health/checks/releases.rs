//! A Helm release that is left pending. Only the labels of its Secrets are read.

use jiff::Timestamp;

use crate::{
    api::Cause,
    runbooks::health::{
        item::Item,
        snapshot::Snapshot,
        trouble::{Level, Sign},
    },
    text::quote,
};

fn revision(item: &Item) -> Option<u64> {
    item.meta.label("version")?.parse().ok()
}

pub fn check(snapshot: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    let (release, state) =
        (item.meta.label("name")?, item.meta.label("status").filter(|it| it.starts_with("pending-"))?);
    let mut revisions = snapshot.all("", "Secret", &item.id.namespace);
    revisions.retain(|other| other.meta.label("name") == Some(release));
    if revisions.iter().any(|other| revision(other) > revision(item)) {
        return None;
    }
    let was_deployed = |it: &&&Item| matches!(it.meta.label("status"), Some("deployed" | "superseded"));
    let last_good = revisions.iter().filter(was_deployed).filter_map(|it| revision(it)).max();
    let (name, namespace) = (quote(release), quote(&item.id.namespace));
    let step = match last_good {
        Some(last) => format!("go back to its last good revision: helm rollback {name} {last}"),
        None if revision(item) == Some(1) => {
            format!("remove this first attempt, and install again: helm uninstall {name}")
        }
        None => format!("find its last good revision, and roll back to that: helm history {name}"),
    };
    let advice = format!("Once no helm command is running for it, {step} -n {namespace}");
    let modified = item.meta.label("modifiedAt").and_then(|seconds| Timestamp::from_second(seconds.parse().ok()?).ok());
    let since = modified.max(item.meta.creation_timestamp).unwrap_or_default();
    let cause = Cause::new(
        "HelmReleasePending",
        format!("the Helm release {release} is {state}, so Helm refuses any other change to it"),
    )
    .seen(format!("{}: the revision {} has been {state} since {since}", item.id, revision(item)?))
    .advise(advice);
    Some(vec![Sign::vague(cause, Level::Waiting(since))])
}
