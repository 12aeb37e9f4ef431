//! What a read of evidence found, and the gaps that it left.

use serde::{Deserialize, Serialize};

use super::ReadError;

/// Evidence that a decision may have to go without. What could not be read is never taken for absent.
#[derive(Clone, Debug, PartialEq)]
pub enum Read<T> {
    Found(T),
    /// The API server said that there is no such object, or no such kind.
    Absent,
    Unread(ReadError),
}

impl<T> Read<T> {
    /// For evidence that counts only when it is there.
    pub fn found(&self) -> Option<&T> {
        match self {
            Self::Found(value) => Some(value),
            Self::Absent | Self::Unread(_) => None,
        }
    }

    pub fn into_found(self) -> Option<T> {
        match self {
            Self::Found(value) => Some(value),
            Self::Absent | Self::Unread(_) => None,
        }
    }

    pub fn error(&self) -> Option<&ReadError> {
        match self {
            Self::Unread(error) => Some(error),
            Self::Found(_) | Self::Absent => None,
        }
    }

    pub fn is_unread(&self) -> bool {
        self.error().is_some()
    }

    pub fn and_then<U>(self, pick: impl FnOnce(T) -> Option<U>) -> Read<U> {
        match self {
            Self::Found(value) => pick(value).map_or(Read::Absent, Read::Found),
            Self::Absent => Read::Absent,
            Self::Unread(error) => Read::Unread(error),
        }
    }
}

impl<T> Read<Option<T>> {
    /// For a read of one object, which says `None` when it does not exist.
    pub fn flatten(self) -> Read<T> {
        self.and_then(|object| object)
    }
}

/// Evidence that was wanted and could not be had, as reports and dumps show it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unread {
    pub what: String,
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub unread: Unread,
    pub weight: Weight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Without it, the target cannot be called healthy.
    Essential,
    /// It adds to a finding or a check. Whatever users left out of their files is this too.
    Detail,
    /// A detail that limited rights do not cover. To be refused it is no failure.
    Optional,
}
