//! Whether a managed cluster's turn has come: earlier rings have proved the change, and the first cluster went alone.
//!
//! `member` says how a target stands in one cluster. `facts` turns what a ring runs into hashes, `ledger` keeps those
//! through the bake and afterwards, and `compare` holds a change against them. `verdict` puts that together,
//! and `progress` shows it.

mod compare;
mod facts;
mod ledger;
mod member;
mod progress;
mod verdict;

pub use compare::PerCluster;
pub use facts::ClusterFacts;
pub use ledger::{FailureNote, Ledger, within};
pub use member::{Look, OpenRecord, RecordSummary, RingMember, SeenTarget, TargetState};
pub use progress::progress;
pub use verdict::{EarlierRing, RingGate};
