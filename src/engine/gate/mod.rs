//! Whether a repair may go ahead: which policy governs, and its mode, windows, approval, rings and limits. All pure.

mod budget;
mod policies;
mod policy;
mod rings;
mod window;

pub use budget::{BUDGET_MEMORY, Load, Rival};
pub use policies::{Policies, UnreadablePolicy};
pub use policy::{Candidate, EffectivePolicy, candidates, may_be_stale, pause_of, ring_passing, rules};
pub use rings::*;
pub use window::{is_open, unknown_zone};
