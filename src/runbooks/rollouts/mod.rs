//! Why a workload does not roll: it is `blocked`, or it has `stalled` because nothing moves it on.
//!
//! At rest only the workloads are watched, and `classify` picks the suspects by their own counters.

mod blocked;
pub mod classify;
mod stalled;

pub use stalled::DeliberateSigns;
