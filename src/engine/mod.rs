//! The one loop that diagnoses, repairs and undoes. The operator, `unsnag fix` and the unit tests all drive it.
//!
//! ```text
//! undo → gather → diagnose → plan → gate → record → step → settle → verify → close
//!        (reads)  (pure)     (pure) (pure)          (one writer) (pure)
//! ```
//!
//! A [`Runbook`] tells it about one problem, and a [`Store`] keeps its records and policies. Only `pass` and `gather`
//! do I/O. It knows no upstream project, and nothing of where records are kept.

mod case;
mod change;
pub mod claim;
mod decide;
mod errors;
pub mod gate;
mod gather;
mod hold;
mod key;
pub mod marker;
mod opening;
mod pass;
mod requeue;
mod runbook;
mod settle;
mod size;
mod state;
mod step;
mod store;
mod subject;
#[cfg(test)]
mod tests;
mod time;
mod timeline;
mod verdict;

pub use case::*;
pub use change::*;
pub use errors::Error;
pub use hold::Hold;
pub use key::{Key, RunbookId};
pub use pass::{Engine, Memory, Report};
pub use requeue::{Poll, Requeue};
pub use runbook::*;
pub use state::{Reason, State, abandon, fit_advice_to_state};
pub use step::*;
pub use store::*;
pub use subject::{Comparison, Inputs};
pub use time::{after, seconds};
pub use verdict::*;
