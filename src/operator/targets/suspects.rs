//! The targets that look unhealthy, and since when.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::engine::{Followed, Key, Onset, SuspectClock, Suspicion, Verdict, WatchSource, after};

/// A container that lives longer than this is in no crash loop.
const LONGEST_LULL: SignedDuration = SignedDuration::from_mins(10);

struct Sign {
    watch: WatchSource,
    progress: String,
    since: Timestamp,
    clock: Clock,
    follows: Vec<Followed>,
}

#[derive(Clone, Copy, PartialEq)]
enum Clock {
    /// The target's own object shows that it is stuck.
    Running,
    /// The last pass found it stuck, by the objects that it follows.
    Confirmed,
    /// No pass has, or the last one found it healthy.
    Stopped,
}

/// Trouble that comes and goes. During a lull its target is no suspect, and nothing is read.
struct Episode {
    name: String,
    since: Timestamp,
    lull_since: Option<Timestamp>,
}

#[derive(Default)]
pub struct Suspects {
    episodes: BTreeMap<Key, Episode>,
    signs: BTreeMap<Key, Vec<Sign>>,
}

impl Episode {
    fn is_over(&self, now: Timestamp) -> bool {
        self.lull_since.is_some_and(|since| after(since, LONGEST_LULL) < now)
    }
}

impl Suspects {
    /// Returns whether the key is a suspect, or has just stopped being one.
    pub fn see(&mut self, key: &Key, watch: &WatchSource, suspicion: Option<&Suspicion>, now: Timestamp) -> bool {
        let known =
            self.signs.get(key).and_then(|signs| signs.iter().find(|sign| sign.watch == *watch)).map(|sign| sign.clock);
        let sign = suspicion.and_then(|suspicion| {
            let (since, clock) = match (suspicion.onset, known) {
                (Onset::Now, _) => (now, Clock::Running),
                (Onset::At(onset), _) => (onset.max(now), Clock::Running),
                (Onset::Earlier, Some(clock)) => (now, clock),
                (Onset::Unknown, Some(Clock::Running | Clock::Confirmed)) => (now, Clock::Confirmed),
                (Onset::Unknown, _) => (now, Clock::Stopped),
                (Onset::Hidden | Onset::Earlier, _) => return None,
            };
            let Suspicion { progress, follows, .. } = suspicion.clone();
            Some(Sign { watch: watch.clone(), progress, since, clock, follows })
        });
        self.note_episode(key, suspicion.filter(|_| sign.is_some()), now);
        let Some((key, mut signs)) =
            self.signs.remove_entry(key).or_else(|| sign.as_ref().map(|_| (key.clone(), Vec::new())))
        else {
            return false;
        };
        let earlier = signs.iter().position(|sign| sign.watch == *watch).map(|at| signs.swap_remove(at));
        signs.extend(sign.map(|sign| match earlier {
            Some(earlier) if earlier.progress == sign.progress && earlier.clock != Clock::Stopped => {
                Sign { since: earlier.since, ..sign }
            }
            _ => sign,
        }));
        if !signs.is_empty() {
            signs.shrink_to_fit();
            self.signs.insert(key, signs);
        }
        true
    }

    fn note_episode(&mut self, key: &Key, suspicion: Option<&Suspicion>, now: Timestamp) {
        let known = self.episodes.get_mut(key);
        match (suspicion.filter(|suspicion| !suspicion.episode.is_empty()), known) {
            (Some(suspicion), Some(known)) if known.name == suspicion.episode && !known.is_over(now) => {
                known.lull_since = None
            }
            (Some(suspicion), _) => {
                self.episodes
                    .insert(key.clone(), Episode { name: suspicion.episode.clone(), since: now, lull_since: None });
            }
            (None, Some(known)) => drop(known.lull_since.get_or_insert(now)),
            (None, None) => {}
        }
    }

    pub fn forget_old_episodes(&mut self, now: Timestamp) {
        let signs = &self.signs;
        self.episodes
            .retain(|key, episode| signs.contains_key(key) || (episode.lull_since.is_some() && !episode.is_over(now)));
    }

    pub fn clock(&self, key: &Key) -> Option<SuspectClock> {
        let since = self.signs.get(key)?.iter().map(|sign| sign.since).min()?;
        Some(SuspectClock {
            since,
            episode_since: self.episodes.get(key).map_or(since, |episode| episode.since.min(since)),
            needs_a_look: self.signs.get(key)?.iter().any(|sign| sign.clock != Clock::Running),
        })
    }

    /// When the `for` clock started, or will start.
    pub fn since(&self, key: &Key) -> Option<Timestamp> {
        self.signs.get(key)?.iter().filter(|sign| sign.clock != Clock::Stopped).map(|sign| sign.since).min()
    }

    /// For a target that its own object cannot show to be stuck.
    pub fn note_verdict(&mut self, key: &Key, verdict: &Verdict, now: Timestamp) {
        for sign in self.signs.get_mut(key).into_iter().flatten() {
            match (verdict, sign.clock) {
                (Verdict::Stuck(_), Clock::Stopped) => (sign.clock, sign.since) = (Clock::Confirmed, now),
                (Verdict::Healthy, Clock::Confirmed) => sign.clock = Clock::Stopped,
                _ => {}
            }
        }
    }

    pub fn following(&self, is_meant: impl Fn(&Followed) -> bool) -> impl Iterator<Item = &Key> {
        self.signs
            .iter()
            .filter(move |(_, signs)| signs.iter().flat_map(|sign| &sign.follows).any(&is_meant))
            .map(|(key, _)| key)
    }

    pub fn restart_clock(&mut self, key: &Key, now: Timestamp) {
        self.episodes.remove(key);
        self.signs.get_mut(key).into_iter().flatten().for_each(|sign| sign.since = sign.since.max(now));
    }

    pub fn seen_by<'a>(&'a self, watch: &'a WatchSource) -> impl Iterator<Item = &'a Key> {
        self.signs.iter().filter(move |(_, signs)| signs.iter().any(|sign| sign.watch == *watch)).map(|(key, _)| key)
    }

    /// An empty namespace stands for all.
    pub fn forget(&mut self, watch: &WatchSource, namespace: &str) {
        self.signs.retain(|key, signs| {
            signs.retain(|sign| sign.watch != *watch || !(namespace.is_empty() || key.namespace == namespace));
            !signs.is_empty()
        });
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.signs.keys()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::Problem,
        engine::{Key, Suspicion},
        runbooks::Registry,
        testing::time,
    };

    #[test]
    fn an_episode_outlasts_the_moments_in_which_its_target_looks_healthy() {
        let problem = Problem::RolloutBlocked;
        let watch = &Registry::built_in().watches_of(problem).next().unwrap().source.clone();
        let key = Key::new(problem, watch.kind.clone(), "ns", "agent");
        let mut suspects = Suspects::default();
        for (template, at, since) in [
            (Some("a"), "10:00:00", Some("10:00:00")),
            (None, "10:01:00", None),
            (Some("a"), "10:09:00", Some("10:00:00")),
            (None, "10:10:00", None),
            (Some("a"), "10:20:01", Some("10:20:01")),
            (None, "10:21:00", None),
            (Some("b"), "10:22:00", Some("10:22:00")),
            (None, "10:23:00", None),
        ] {
            suspects.see(&key, watch, template.map(|it| Suspicion::new(problem, ()).within(it)).as_ref(), time(at));
            assert_eq!(suspects.clock(&key).map(|it| it.episode_since), since.map(time), "{at}");
        }
        suspects.forget_old_episodes(time("10:33:01"));
        assert!(suspects.episodes.is_empty());
    }

    #[test]
    fn a_retry_keeps_a_clock_and_a_look_starts_one_that_the_object_cannot() {
        let problem = Problem::RolloutBlocked;
        let watch = &Registry::built_in().watches_of(problem).next().unwrap().source.clone();
        let key = Key::new(problem, watch.kind.clone(), "ns", "agent");
        let stuck = || Some(Verdict::stuck([], crate::engine::Certainty::Definite));
        let mut suspects = Suspects::default();
        for (onset, verdict, at, since) in [
            (Onset::Earlier, None, "09:00:00", None),
            (Onset::Now, None, "10:00:00", Some("10:00:00")),
            (Onset::Earlier, None, "10:01:00", Some("10:00:00")),
            (Onset::Now, None, "10:02:00", Some("10:00:00")),
            (Onset::Unknown, Some(Verdict::Healthy), "10:03:00", None),
            (Onset::Unknown, stuck(), "11:00:00", Some("11:00:00")),
            (Onset::Unknown, Some(Verdict::Undecided), "11:01:00", Some("11:00:00")),
            (Onset::Unknown, stuck(), "11:02:00", Some("11:00:00")),
        ] {
            suspects.see(&key, watch, Some(&Suspicion::new(problem, ()).with_onset(onset)), time(at));
            verdict.inspect(|verdict| suspects.note_verdict(&key, verdict, time(at)));
            assert_eq!(suspects.since(&key), since.map(time), "{at}");
        }
    }

    #[test]
    fn the_clock_restarts_on_progress_alone() {
        let problem = Problem::OnDeleteRolloutStalled;
        let watch = &Registry::built_in().watches_of(problem).next().unwrap().source.clone();
        let key = Key::new(problem, watch.kind.clone(), "ns", "agent");
        let mut suspects = Suspects::default();
        assert!(!suspects.see(&key, watch, None, time("09:00:00")));
        for (old_pods, at, since) in
            [(3, "10:00:00", "10:00:00"), (3, "10:05:00", "10:00:00"), (2, "10:06:00", "10:06:00")]
        {
            suspects.see(&key, watch, Some(&Suspicion::new(problem, old_pods)), time(at));

            assert_eq!(suspects.since(&key), Some(time(since)));
        }

        suspects.forget(watch, "other");
        assert!(suspects.since(&key).is_some());
        suspects.forget(watch, "ns");
        assert_eq!(suspects.since(&key), None);
    }
}
