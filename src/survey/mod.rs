//! Reads clusters or files with every runbook, and links what it finds. `diagnose` and `collect` share it.
//!
//! `scan` picks the suspects, `examine` diagnoses them, and `link` relates the findings to each other.

mod conclude;
mod examine;
mod files;
mod gather;
mod leftovers;
mod link;
mod logs;
mod members;
mod question;
mod report;
mod root_finder;
mod roots;
mod scan;
mod selection;

pub use conclude::Clock;
pub use examine::{PATIENCE, Survey};
pub use files::of_files;
pub use link::link;
pub use members::look_into_members;
pub use report::{Finding, Report, Unsettled};
pub use root_finder::RootFinder;
pub use selection::{NamedTwice, Only, Selection, UnknownKind};

#[cfg(test)]
pub use roots::follow;
