//! The names of the causes.

use crate::api::CauseName;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Reason {
    ClusterUnreachable,
    KubeconfigRefused,
    MissingPermission,
    KappControllerDown,
    BundleFetchFailed,
    TemplateFailed,
    ApplyRefused,
    VersionRefused,
    PackageNotFound,
    MissingReference,
    ManifestKindMissing,
    ApiServiceUnavailable,
    ResourceNotReady,
    DeliberateOnDelete,
    PackagePaused,
    WorkloadsRecovered,
    ClusterPaused,
    MachinesRolling,
    Unknown,
}

impl CauseName for Reason {}
