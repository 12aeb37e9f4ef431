//! Whether a repair may go ahead: which policy governs, and its mode, windows, approval and limits. All pure.

mod budget;
mod governor;
mod window;

pub use budget::{BUDGET_MEMORY, Load};
pub use governor::{Candidate, Governor, candidates};
pub use window::unknown_zone;
