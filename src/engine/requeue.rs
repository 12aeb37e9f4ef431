//! When to look at a target again, if no watch asks sooner.

use std::time::Duration;

use jiff::Timestamp;

/// Of all waiting targets together, or else their polls would leave no time for the repairs.
const IDLE_POLLS_A_SECOND: u64 = 10;
const LONGEST_IDLE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Requeue {
    pub poll: Poll,
    pub until: Option<Timestamp>,
}

/// Not all evidence is watched, so a target is polled too: less often the longer nothing changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Poll {
    Never,
    Idle,
    Active,
}

impl Poll {
    pub fn until(self, until: Option<Timestamp>) -> Requeue {
        Requeue { poll: self, until }
    }
}

impl Requeue {
    /// `quiet` is how long ago a pass last changed something, and `peers` how many targets are polled beside this one.
    pub fn delay(self, quiet: Duration, peers: usize, now: Timestamp) -> Option<Duration> {
        let poll = match self.poll {
            Poll::Never => None,
            Poll::Idle => {
                let shared = Duration::from_secs(peers as u64 / IDLE_POLLS_A_SECOND).min(LONGEST_IDLE);
                Some((quiet / 2).clamp(Duration::from_secs(1), Duration::from_secs(60)).max(shared))
            }
            Poll::Active => Some((quiet / 3).clamp(Duration::from_millis(200), Duration::from_secs(5))),
        };
        let until = self.until.map(|at| at.duration_since(now).try_into().unwrap_or_default());
        poll.into_iter().chain(until).min()
    }

    pub fn no_later_than(self, time: Option<Timestamp>) -> Self {
        Self { until: self.until.into_iter().chain(time).min(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_waiting_targets_slow_each_other_and_never_a_repair_or_a_deadline() {
        let now = Timestamp::UNIX_EPOCH;
        let soon = Some(now + Duration::from_secs(3));
        for (requeue, peers, millis) in [
            (Poll::Idle.until(None), 5, 1000),
            (Poll::Idle.until(None), 900, 90_000),
            (Poll::Idle.until(None), 50_000, 120_000),
            (Poll::Idle.until(soon), 900, 3000),
            (Poll::Active.until(None), 900, 200),
        ] {
            assert_eq!(
                requeue.delay(Duration::ZERO, peers, now),
                Some(Duration::from_millis(millis)),
                "{requeue:?} {peers}"
            );
        }
    }
}
