//! What is wrong with one object, in the form that the linker follows.

use jiff::{SignedDuration, Timestamp};

use crate::{
    api::{Cause, Problem},
    engine::{Certainty, after},
};

const CAUSES_KEPT: usize = 4;

/// The surest and oldest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Failed,
    /// A healthy object may look so for a while.
    Waiting(Timestamp),
    /// It is changing, which may rightly take hours. It is stuck if what it waits for is.
    Busy,
    /// It shows no trouble, and cannot do its job if what it blames has failed.
    Dependent,
}

impl Level {
    pub fn is_ripe(self, patience: SignedDuration, now: Timestamp) -> bool {
        match self {
            Self::Failed => true,
            Self::Waiting(since) => after(since, patience) <= now,
            Self::Busy | Self::Dependent => false,
        }
    }

    /// Whether the object can be a root.
    pub fn is_own(self) -> bool {
        self < Self::Busy
    }
}

impl From<Certainty> for Level {
    fn from(certainty: Certainty) -> Self {
        match certainty {
            Certainty::Definite | Certainty::Recurring(_) => Self::Failed,
            Certainty::Waiting(since) | Certainty::UnlessProgressing(since) => Self::Waiting(since),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Judge {
    /// The conventions, and the checks of Kubernetes' own kinds.
    Conventions,
    /// `RolloutBlocked`: the workload's pods do not work.
    Pods,
    /// Another built-in runbook, which has read all around its target.
    BuiltIn,
    Runbook,
}

impl Judge {
    pub fn of(problem: Problem) -> Self {
        match problem {
            Problem::RolloutBlocked => Self::Pods,
            Problem::Custom => Self::Runbook,
            Problem::Unhealthy => Self::Conventions,
            _ => Self::BuiltIn,
        }
    }
}

/// One thing that is wrong.
#[derive(Clone)]
pub struct Sign {
    pub cause: Cause,
    pub level: Level,
    /// Whether it says what went wrong, and not only that something waits.
    pub explains: bool,
    /// The controller's own words, which may name other objects.
    pub quotes: Vec<String>,
}

impl Sign {
    pub fn new(cause: Cause, level: Level) -> Self {
        Self { explains: level.is_own() && !cause.is_unknown(), cause, level, quotes: Vec::new() }
    }

    /// For one that leaves the reason to be found.
    pub fn vague(cause: Cause, level: Level) -> Self {
        Self { explains: false, ..Self::new(cause, level) }
    }
}

#[derive(Clone)]
pub struct Trouble {
    pub causes: Vec<Cause>,
    pub level: Level,
    pub explains: bool,
    pub quotes: Vec<String>,
    pub judge: Judge,
}

impl Trouble {
    pub fn found_by(judge: Judge, causes: Vec<Cause>, level: Level) -> Self {
        let explains = judge != Judge::Runbook && !causes.iter().all(Cause::is_unknown);
        Self { causes, level, explains, quotes: Vec::new(), judge }
    }

    pub fn of(mut signs: Vec<Sign>) -> Option<Self> {
        let level = signs.iter().map(|sign| sign.level).min()?;
        signs.sort_by_key(|sign| (!sign.level.is_own(), !sign.explains, sign.level != Level::Failed));
        let quotes = signs.iter().flat_map(|sign| sign.quotes.clone()).collect();
        let explains = signs.iter().any(|sign| sign.explains);
        signs.retain(|sign| sign.level.is_own() || sign.level == level);
        let mut causes = Cause::grouped(signs.into_iter().map(|sign| sign.cause));
        if level != Level::Dependent {
            causes.truncate(CAUSES_KEPT);
        }
        Some(Self { causes, level, explains, quotes, judge: Judge::Conventions })
    }
}
