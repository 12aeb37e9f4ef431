//! Any kind's health, and what each object depends on.
//!
//! An object is cut down to its `excerpt`, from which `status` and `references` read an [`Item`]. A [`Snapshot`] holds
//! the items of a cluster. `judge` says what [`Trouble`] one has, with `checks` for Kubernetes' own kinds, and `leads`
//! says where that trouble may come from. Only `loose_pods` reads a cluster.

mod checks;
mod excerpt;
mod item;
mod json;
mod judge;
mod kinds;
mod leads;
mod loose_pods;
mod references;
mod runs;
mod snapshot;
mod status;
#[cfg(test)]
mod tests;
mod trouble;
mod words;
mod workload_hints;

pub use excerpt::excerpt;
pub use item::{Id, Item};
pub use kinds::{Reading, reading_of};
pub use leads::{Lead, Link};
pub use loose_pods::{PodSigns, is_unhealthy, stands_for};
pub use snapshot::{Snapshot, Want};
pub use trouble::{Judge, Level, Trouble};
