//! The `for` clock: when a suspect has been stuck for long enough to get a record. Pure.

use jiff::{SignedDuration, Timestamp};

use super::{
    Certainty, SuspectClock, Verdict, after,
    gate::{Candidate, EffectivePolicy},
    seconds,
};

/// However short `for` is, a rollout that merely waits gets this long before it is called stuck.
pub const LEAST_WAITING: SignedDuration = seconds(30);

/// When the first of these policies could want a record. Until then the target need not be read.
pub fn earliest(candidates: &[Candidate], suspect_since: Option<Timestamp>) -> Option<Timestamp> {
    let patience = candidates.iter().map(|candidate| candidate.rule.patience().0).min()?;
    Some(after(suspect_since?, patience))
}

#[derive(Debug, PartialEq)]
pub enum Opening {
    Now,
    At(Timestamp),
    /// It is governed and not known to be healthy, but no clock runs.
    NotYet,
    Never,
}

pub fn when(
    verdict: &Verdict,
    policy: Option<&EffectivePolicy>,
    clock: Option<SuspectClock>,
    now: Timestamp,
) -> Opening {
    let Some(policy) = policy.filter(|policy| !policy.ignored) else { return Opening::Never };
    let patience = policy.rule.patience().0;
    let due = match (verdict, clock) {
        (Verdict::Healthy, _) => return Opening::Never,
        (Verdict::Undecided, _) | (_, None) => return Opening::NotYet,
        (Verdict::Stuck(diagnosis), Some(SuspectClock { since: suspected, episode_since, .. })) => {
            match diagnosis.certainty {
                Certainty::Recurring(began) => after(episode_since.max(began).min(suspected), patience),
                Certainty::Definite | Certainty::UnlessProgressing(_) => after(suspected, patience),
                Certainty::Waiting(waiting) => after(suspected.max(waiting), patience.max(LEAST_WAITING)),
            }
        }
    };
    if due <= now { Opening::Now } else { Opening::At(due) }
}

#[cfg(test)]
mod tests {
    use crate::engine::SuspectClock;
    use std::rc::Rc;

    use super::*;
    use crate::{
        api::Problem,
        engine::gate::candidates,
        testing::{policy, time},
    };

    #[test]
    fn a_record_opens_after_the_patience_and_mere_waiting_gets_at_least_half_a_minute() {
        let stuck = |certainty| Verdict::stuck([], certainty);
        for (patience, verdict, suspected, expected) in [
            ("10m", stuck(Certainty::Definite), Some("09:50:00"), Opening::Now),
            ("10m", stuck(Certainty::Definite), Some("09:50:01"), Opening::At(time("10:00:01"))),
            ("10m", stuck(Certainty::Waiting(time("09:55:00"))), Some("09:00:00"), Opening::At(time("10:05:00"))),
            ("0s", stuck(Certainty::Waiting(time("09:00:00"))), Some("10:00:00"), Opening::At(time("10:00:30"))),
            ("10m", stuck(Certainty::Recurring(time("09:00:00"))), Some("09:59:00"), Opening::Now),
            ("10m", stuck(Certainty::Recurring(time("09:55:00"))), Some("09:59:00"), Opening::At(time("10:05:00"))),
            ("0s", stuck(Certainty::Definite), None, Opening::NotYet),
            ("0s", Verdict::Undecided, Some("09:00:00"), Opening::NotYet),
            ("0s", Verdict::Healthy, Some("09:00:00"), Opening::Never),
        ] {
            let policies = [Rc::new(policy("p", &format!("rules: [{{problem: RolloutBlocked, for: {patience}}}]")))];
            let policy = EffectivePolicy::presumed(candidates(&policies, Problem::RolloutBlocked, "ns", "a")[0]);
            assert_eq!(
                when(
                    &verdict,
                    Some(&policy),
                    suspected.map(|at| SuspectClock {
                        since: time(at),
                        episode_since: time("09:45:00"),
                        needs_a_look: false
                    }),
                    time("10:00:00")
                ),
                expected
            );
        }
    }
}
