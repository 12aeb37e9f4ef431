//! A policy's limits, against what the records say is going on.

use jiff::SignedDuration;

use super::RingGate;
use crate::{
    api::{HoldReason, Limits},
    engine::Hold,
    text::quote,
};

/// How far back any budget counts.
pub const BUDGET_MEMORY: SignedDuration = SignedDuration::from_hours(24);

/// As seen from one record, which does not count itself as running or failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Load {
    pub running: u32,
    pub failed: u32,
    pub started_this_hour: u32,
    pub attempts_on_target: u32,
    /// Another record that has the same object in hand.
    pub rival: Option<Rival>,
    /// For a record in a managed cluster.
    pub rings: Option<RingGate>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rival {
    pub record: String,
    /// `None` for a record of our own.
    pub install: Option<String>,
}

impl Load {
    fn halt(&self, limits: &Limits) -> Option<Hold> {
        let message = format!("limits.maxFailed is {}; fix or retry a Failed record", limits.max_failed);
        (self.failed >= limits.max_failed).then(|| Hold::new(HoldReason::Halted, message))
    }

    /// Many clusters get the same change, so there a halt stops the repairs that are running too.
    pub fn halts_running(&self, limits: &Limits) -> Option<Hold> {
        self.halt(limits).filter(|_| self.rings.is_some())
    }

    pub fn refuses_start(&self, limits: &Limits) -> Option<Hold> {
        if let Some(hold) = self.halt(limits).or_else(|| self.rings.as_ref()?.behind_first.clone()) {
            return Some(hold);
        }
        let (reason, message) = if self.attempts_on_target >= limits.max_attempts {
            let message = format!("limits.maxAttempts allows {} in 24 hours on this target", limits.max_attempts);
            (HoldReason::RateLimited, message)
        } else if self.started_this_hour >= limits.max_per_hour {
            (HoldReason::RateLimited, format!("limits.maxPerHour allows {} in an hour", limits.max_per_hour))
        } else {
            return self.refuses_resume(limits);
        };
        Some(Hold::new(reason, message))
    }

    /// A repair that has begun is already paid for, and needs only a free place.
    pub fn refuses_resume(&self, limits: &Limits) -> Option<Hold> {
        let message = match &self.rival {
            Some(Rival { record, install: None }) => format!("waits for {record}, which is repairing the same object"),
            Some(Rival { record, install: Some(install) }) => format!(
                "waits for {record}, a record of the install {install} for the same object; if that install is \
                 gone, run `kubectl delete remediation {}`",
                quote(record)
            ),
            None if self.running >= limits.max_concurrent => {
                format!("waits for its turn: limits.maxConcurrent is {}", limits.max_concurrent)
            }
            None => return None,
        };
        Some(Hold::new(HoldReason::Busy, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_holds_at_its_value_and_not_below() {
        use HoldReason::*;
        let idle = Load::default;
        for (load, start, resume) in [
            (Load { failed: 1, started_this_hour: 9, attempts_on_target: 2, ..idle() }, None, None),
            (Load { running: 1, ..idle() }, Some(Busy), Some(Busy)),
            (Load { rival: Some(Rival { record: "other".into(), install: None }), ..idle() }, Some(Busy), Some(Busy)),
            (Load { failed: 2, running: 1, ..idle() }, Some(Halted), Some(Busy)),
            (Load { started_this_hour: 10, ..idle() }, Some(RateLimited), None),
            (Load { attempts_on_target: 3, ..idle() }, Some(RateLimited), None),
        ] {
            assert_eq!(load.refuses_start(&Limits::default()).map(|hold| hold.reason), start, "{load:?}");
            assert_eq!(load.refuses_resume(&Limits::default()).map(|hold| hold.reason), resume, "{load:?}");
        }
    }
}
