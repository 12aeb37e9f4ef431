//! The names of problems and actions, and which belong together.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

#[derive(
    Clone, Copy, Debug, Display, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, VariantArray,
)]
pub enum Problem {
    OnDeleteRolloutStalled,
    RolloutBlocked,
    KubeconfigMissing,
    KubeconfigInvalid,
    AddonReconcileFailed,
    PlacementStuck,
    ControlPlaneInitTimedOut,
    StatefulSetRolloutStalled,
    Custom,
    // Only findings have it, so no policy or record may.
    #[schemars(skip)]
    Unhealthy,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantArray)]
pub enum Action {
    RollingUpdate,
    ReplacePods,
    ExpireToken,
    RegenerateKubeconfig,
    RetryAddon,
    RetryWork,
    ResyncBinding,
    WidenRollout,
    ExtendInitTimeout,
    Patch,
}

impl Problem {
    pub fn actions(self) -> &'static [Action] {
        use Action::*;
        match self {
            Self::OnDeleteRolloutStalled => &[RollingUpdate, ReplacePods],
            Self::StatefulSetRolloutStalled => &[ReplacePods],
            Self::RolloutBlocked | Self::Unhealthy => &[],
            Self::KubeconfigMissing => &[ExpireToken],
            Self::KubeconfigInvalid => &[RegenerateKubeconfig],
            Self::AddonReconcileFailed => &[RollingUpdate, ReplacePods, RetryAddon],
            Self::PlacementStuck => &[RetryWork, ResyncBinding, WidenRollout],
            Self::ControlPlaneInitTimedOut => &[ExtendInitTimeout],
            Self::Custom => &[Patch],
        }
    }
}

impl Action {
    pub fn replaces_pods(self) -> bool {
        matches!(self, Self::RollingUpdate | Self::ReplacePods)
    }
}
