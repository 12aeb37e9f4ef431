//! The custom resources and the finding: types only.

#![expect(clippy::duplicated_attributes, reason = "printer columns repeat their type")]

mod advice;
mod cause;
mod crds;
mod names;
mod policy;
mod proofs;
mod record;
mod rings;
mod root;
mod runbook;
mod span;
mod status;
mod target;
#[cfg(test)]
mod tests;

pub use advice::*;
pub use cause::*;
pub use crds::*;
pub use names::*;
pub use policy::*;
pub use proofs::*;
pub use record::*;
pub use rings::*;
pub use root::*;
pub use runbook::*;
pub use span::Span;
pub use status::*;
pub use target::*;

pub const API_VERSION: &str = "unsnag.dev/v1alpha1";
pub const IGNORE_ANNOTATION: &str = "unsnag.dev/ignore";
pub const PAUSED_ANNOTATION: &str = "unsnag.dev/paused";
pub const PAUSED_BY_ANNOTATION: &str = "unsnag.dev/paused-by";
pub const PAUSE_REASON_ANNOTATION: &str = "unsnag.dev/pause-reason";
pub const UNDO_ANNOTATION: &str = "unsnag.dev/undo";
pub const INSTALL_LABEL: &str = "unsnag.dev/install";
