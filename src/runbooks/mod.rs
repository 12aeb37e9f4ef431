//! One folder per area. A runbook says what to watch, gathers plain facts, and decides in pure functions.

mod addons;
pub mod cluster_api;
pub mod control_planes;
pub mod declared;
pub mod greenhouse;
pub mod health;
pub mod leftover;
mod placements;
mod pods;
mod registry;
pub mod replace;
mod rollouts;
pub mod workloads;

pub use registry::{Registry, Source};
