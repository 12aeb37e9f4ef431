//! A hub's managed clusters, and the MultiClusterPolicies that govern them.
//!
//! `sources` feeds the inventory. `members` joins that with the policies into the clusters that are connected, each by
//! a `link` of its own. `rings` gathers what the gate needs to know of the other clusters, and `proofs` keeps
//! what they have baked.

mod link;
mod members;
mod proofs;
mod rings;
mod run;
mod sources;
mod state;
mod status;

pub use link::review_managed;
pub use rings::{ring_gate, ring_members, update_ledger};
pub use state::Hub;
