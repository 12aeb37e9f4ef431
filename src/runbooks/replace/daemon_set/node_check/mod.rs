//! Soaks the node as well as its pod.
//!
//! `gather` reads what is on the touched nodes, and `symptoms` says what has changed there. `network` has a kubelet
//! show that it can still set up a pod's network. `judge` weighs all that against `chance`, and keeps its notes in `journal`.

mod chance;
mod gather;
mod journal;
mod judge;
mod network;
mod surroundings;
mod symptoms;

pub use journal::{NodeCheck, Survey};
pub use judge::Judgement;
pub use surroundings::Surroundings;
pub use symptoms::{LASTING, Touched, has_new_trouble, is_steady, unsteady_on};
