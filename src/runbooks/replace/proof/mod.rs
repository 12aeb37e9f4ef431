//! The proof that a successor can start.
//!
//! `fields` sorts every field of a pod spec, and `changes` finds those that differ. `successor` has admission say what
//! the pod would really be, `surroundings` reads what that pod depends on, and `checks` goes through the rest in order.

mod affinity;
mod changes;
mod checks;
mod fields;
mod quota;
mod references;
mod room;
mod settings;
mod spread;
mod successor;
mod surroundings;

pub use changes::{describe as describe_changes, fields_of};
pub use checks::{Proof, probe_refused, way_out};
pub use references::look_up as look_up_references;
pub use room::rivals;
pub use successor::{Successor, add_identity, controller_pod, restore_amounts, zero_amounts};
pub use surroundings::PodDependencies;
