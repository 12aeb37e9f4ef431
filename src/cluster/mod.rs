//! Reading, live or from a dump, and the one door for writes.

mod connection;
pub mod documents;
mod door;
pub mod dump;
pub mod kubeconfig;
mod lease;
mod object;
mod pool;
mod reader;
mod secret;
mod selector;
mod write;

pub use connection::{ApiError, Connection};
pub use door::{Door, Fence};
pub use lease::Lease;
pub use object::*;
pub use pool::Pool;
pub use reader::{Query, ReadError, Reader, Unread};
pub use secret::Secret;
pub use write::*;
