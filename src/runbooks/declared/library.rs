//! The Runbooks that are built into the command line.

use super::DeclaredRunbook;
use crate::api::RunbookObject;

macro_rules! files {
    ($($name:literal),*) => { [$(include_str!(concat!("../../../charts/unsnag/files/runbooks/", $name, ".yaml"))),*] };
}

pub const FILES: [&str; 10] = files!(
    "api-service",
    "argo-cd-application",
    "certificate",
    "flux-kustomization",
    "helm-release-retries",
    "machine-drain",
    "namespace-terminating",
    "node",
    "package-install",
    "released-volume"
);

/// A test sees to it that every file compiles.
pub fn library() -> impl Iterator<Item = DeclaredRunbook> {
    FILES.into_iter().filter_map(|text| {
        let object: RunbookObject = serde_json::from_value(serde_saphyr::from_str(text).ok()?).ok()?;
        DeclaredRunbook::compile(object.metadata.name.as_ref()?, &object.spec).ok()
    })
}
