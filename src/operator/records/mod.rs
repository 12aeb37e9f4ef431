//! Records: the one way to read and write them, and the index that budgets are counted from.

mod client;
mod entry;
mod index;
mod news;

pub use client::{RecordClient, RecordWatch};
pub use entry::{Author, RecordEntry, install_label};
pub use index::{PolicyId, RecordIndex};

pub use news::{Event, News};
