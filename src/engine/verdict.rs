//! What a diagnosis concludes.

use jiff::{SignedDuration, Timestamp};

use crate::api::Cause;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Healthy,
    /// Neither can be said yet, as when a controller has not seen the latest change.
    Undecided,
    Stuck(Diagnosis),
}

impl Certainty {
    /// Whether it is worth reporting from one look.
    pub fn is_ripe(self, patience: SignedDuration, now: Timestamp) -> bool {
        match self {
            Self::Definite | Self::Recurring(_) => true,
            Self::UnlessProgressing(since) | Self::Waiting(since) => super::after(since, patience) <= now,
        }
    }
}

impl Verdict {
    pub fn stuck(causes: impl IntoIterator<Item = Cause>, certainty: Certainty) -> Self {
        Self::Stuck(Diagnosis { causes: Cause::grouped(causes), certainty, grid: None })
    }
}

#[derive(Debug, PartialEq)]
pub struct Diagnosis {
    pub causes: Vec<Cause>,
    pub certainty: Certainty,
    pub grid: Option<Grid>,
}

/// The surest and oldest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// Definite, although the target looks healthy between two failures. They began no earlier than this time.
    Recurring(Timestamp),
    Definite,
    /// Definite, but for a sign of progress at this time, which only a watcher can weigh.
    UnlessProgressing(Timestamp),
    /// Mere waiting since this time.
    Waiting(Timestamp),
}

/// Members against stages.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    pub columns: Vec<String>,
    pub rows: Vec<(String, Vec<Cell>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Failed,
    Waiting,
    NotReached,
    Passed,
}
