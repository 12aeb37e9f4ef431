//! The status of policies and Runbooks.

mod conditions;
mod reporter;
mod runbook;

pub use reporter::{Reporter, report_stop};
