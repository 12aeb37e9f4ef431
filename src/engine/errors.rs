//! How a pass can fail.

use crate::cluster::{ApiError, ReadError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read: {0}")]
    Read(#[from] ReadError),
    #[error("cannot keep the record: {0}")]
    Record(#[from] ApiError),
    #[error("cannot {0}: {1}")]
    Write(String, ApiError),
}

impl Error {
    pub const CATEGORIES: [&str; 3] = ["read", "record", "write"];

    /// A metric's label.
    pub fn category(&self) -> &'static str {
        let [read, record, write] = Self::CATEGORIES;
        match self {
            Self::Read(_) => read,
            Self::Record(_) => record,
            Self::Write(..) => write,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Read(ReadError::Forbidden(_)) | Self::Write(_, ApiError::Forbidden(_)))
    }
}
