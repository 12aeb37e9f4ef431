//! Whether this install has the CRDs and the rights that its policies need.

mod answers;
mod review;
mod rights;

pub use answers::{Access, Lack, LackReason, Need, needs};
pub use review::{missing_runbook, review};
pub use rights::remedy;
