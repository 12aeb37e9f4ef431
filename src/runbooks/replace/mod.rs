//! Takes a pod safely. DaemonSets, StatefulSets and add-ons all come this way.
//!
//! `facts` gathers. `preflight` has the checks before an eviction, in order: `dry_run` has admission return the
//! successor, `proof` judges it, `probe` asks the kubelet, and `claim` keeps other repairs out. `soak` then says when
//! the successor has worked for long enough. `daemon_set` and `stateful_set` choose the pods, and follow up a failure.
//! For rings, `change` says what a repair would change, and `bake` how a workload has fared since.

mod answers;
mod bake;
mod change;
mod claim;
mod daemon_set;
mod dry_run;
mod facts;
mod metrics;
mod owned;
mod preflight;
mod probe;
mod probe_journal;
mod probe_pod;
mod proof;
mod soak;
mod stateful_set;
mod tags;
mod undo;

pub use bake::{BakeRequest, inspect};
pub use daemon_set::{BrokenNodes, DaemonSetJournal, DaemonSetRepair, release_nodes, undo_daemon_set};
pub use probe_journal::Probes;
pub use proof::fields_of;
pub use stateful_set::{StatefulSetJournal, StatefulSetRepair};
pub use undo::undo_beside;
