//! unsnag finds what is stuck in a Kubernetes platform, says why, and repairs it as far as a policy allows.
//!
//! The product is the `unsnag` program and its custom resources. The library offers only [`main`].

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod api;
mod cli;
mod cluster;
mod engine;
mod inventory;
mod objects;
mod operator;
mod runbooks;
mod survey;
#[cfg(test)]
mod testing;
mod text;
mod web;

pub use cli::main;
