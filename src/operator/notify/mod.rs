//! Tells people what has happened to a record: by an Event on its target, and by the webhook.

pub mod events;
mod notice;
mod webhook;

pub use notice::{Event, Notice};
pub use webhook::Notifier;
