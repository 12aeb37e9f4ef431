//! Slim views of Kubernetes' own kinds, and what can be worked out from them alone.
//!
//! A [`Workload`] is one DaemonSet, Deployment or StatefulSet together with its pods, nodes and Events.

mod apps;
#[cfg(test)]
mod budget_tests;
mod dependencies;
mod event;
mod host_ports;
pub mod manager;
pub mod messages;
mod node;
mod pod;
mod probe;
mod quantity;
mod resources;
mod restarts;
mod rollout_state;
mod scheduling;
mod slim;
mod storage;
mod workload;

pub use apps::*;
pub use dependencies::*;
pub use event::*;
pub use node::*;
pub use pod::*;
pub use probe::Probe;
pub use quantity::*;
pub use resources::*;
pub use restarts::*;
pub use rollout_state::RolloutState;
pub use scheduling::*;
pub use workload::*;
