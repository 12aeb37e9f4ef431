//! Reads clusters or files with every runbook, and links what it finds. `diagnose` and `collect` share it.
//!
//! `scan` picks the suspects, `examine` diagnoses them, and `link` relates the findings to each other.

mod examine;
mod files;
mod link;
mod members;
mod report;
mod scan;
mod selection;

pub use examine::{Clock, PATIENCE, of_cluster};
pub use files::of_files;
pub use link::{Rank, link};
pub use members::look_into_members;
pub use report::{Finding, Report, Unsettled};
pub use selection::{Only, Selection, UnknownKind};
