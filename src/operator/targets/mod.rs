//! The clusters that have targets, and the watches that tell which of those look unhealthy.

mod cluster;
mod health;
mod index;
mod namespaces;
mod suspects;
mod watch;
mod watch_set;

pub use cluster::{Link, TargetCluster, WatchState};
pub use health::{Inspected, Seen};
pub use index::PolicyCounts;
pub use watch::Neighbours;
pub use watch_set::{WatchSet, namespaces_of};
