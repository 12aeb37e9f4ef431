//! Tells people what has happened to a record: by an Event on its target, and by the webhook.

pub mod events;
mod format;
mod message;
mod notifier;
mod webhook;

pub use format::Format;
pub use notifier::Notifier;
