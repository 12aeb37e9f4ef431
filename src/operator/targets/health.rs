//! Since when a target in a managed cluster has run its images with no problem. Pure.

use jiff::{SignedDuration, Timestamp};

use crate::{
    api::Problem,
    engine::{Onset, Suspicion, after, gate::image_names},
    objects::RolloutState,
};

/// How long the pods of new nodes or replicas may take to come up, without the bake starting again.
const GROWTH: SignedDuration = SignedDuration::from_mins(5);

/// One watch event, or one line of a list.
pub struct Seen<'a> {
    pub uid: &'a str,
    pub version: &'a str,
    /// `None` if the object could not be classified.
    pub suspicions: Option<&'a [Suspicion]>,
    /// `None` if it is no workload.
    pub rollout: Option<RolloutState>,
    pub is_from_list: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetHealth {
    uid: String,
    pub version: String,
    pub images: String,
    wanted_pods: Option<u32>,
    pub since: Since,
    /// When it began to grow while it was well, and its clocks until then.
    growth: Option<(Timestamp, Since)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Since {
    pub well: Option<Timestamp>,
    /// The same, but for pods of an old revision.
    pub available: Option<Timestamp>,
}

impl TargetHealth {
    pub fn has_no_pods(&self) -> bool {
        self.wanted_pods == Some(0)
    }

    pub fn next(earlier: Option<&Self>, seen: Seen, now: Timestamp) -> Self {
        let images = image_names(seen.rollout.iter().flat_map(|rollout| &rollout.images));
        let wanted_pods = seen.rollout.as_ref().map(|rollout| rollout.wanted_pods);
        // A list does not tell what happened to an object on its way to a new version.
        let is_continuous = |earlier: &&Self| {
            (earlier.uid.as_str(), &earlier.images) == (seen.uid, &images)
                && !earlier.has_no_pods()
                && (!seen.is_from_list || earlier.version == seen.version)
        };
        let earlier = earlier.filter(is_continuous);
        let growth = earlier.and_then(|earlier| {
            let begins = (wanted_pods > earlier.wanted_pods && earlier.since.available.is_some())
                .then_some((now, earlier.since));
            earlier.growth.or(begins).filter(|(began, _)| now <= after(*began, GROWTH))
        });
        let before = growth.map(|(_, since)| since).or(earlier.map(|earlier| earlier.since)).unwrap_or_default();

        let shows = |suspicion: &&Suspicion| match suspicion.onset {
            Onset::Now => true,
            Onset::At(onset) => onset <= now,
            Onset::Hidden => false,
        };
        let problems: Vec<_> = seen.suspicions.unwrap_or_default().iter().filter(shows).map(|it| it.problem).collect();
        let is_stall =
            |it: &Problem| matches!(it, Problem::OnDeleteRolloutStalled | Problem::StatefulSetRolloutStalled);
        let is_available = seen.suspicions.is_some()
            && problems.iter().all(is_stall)
            && seen.rollout.as_ref().is_none_or(|rollout| rollout.is_available);
        let is_well = is_available && problems.is_empty() && seen.rollout.is_none_or(|rollout| rollout.is_complete);
        let since = Since {
            well: is_well.then(|| before.well.unwrap_or(now)),
            available: is_available.then(|| before.available.unwrap_or(now)),
        };
        let growth = growth.filter(|_| !is_available);
        Self { uid: seen.uid.to_owned(), version: seen.version.to_owned(), images, wanted_pods, since, growth }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{objects::RolloutState, testing::time};

    #[test]
    fn the_bake_starts_again_on_any_trouble_or_new_image_and_not_on_growth() {
        let mut health = None;
        for (at, image, wanted, available, is_from_list, since) in [
            ("10:00:00", "v1", 3, 3, true, Some("10:00:00")),
            ("10:01:00", "v1", 3, 3, false, Some("10:00:00")),
            ("10:02:00", "v2", 3, 3, false, Some("10:02:00")),
            ("10:03:00", "v2", 3, 2, false, None),
            ("10:04:00", "v2", 3, 3, false, Some("10:04:00")),
            ("10:05:00", "v2", 4, 3, false, None),
            ("10:06:00", "v2", 4, 4, false, Some("10:04:00")),
            ("10:07:00", "v2", 5, 4, false, None),
            ("10:12:01", "v2", 5, 5, false, Some("10:12:01")),
            ("10:13:00", "v2", 5, 5, true, Some("10:13:00")),
            ("10:14:00", "v2", 0, 0, false, Some("10:13:00")),
            ("10:15:00", "v2", 1, 1, false, Some("10:15:00")),
        ] {
            let (images, is_available) = (vec![image.to_owned()], available == wanted);
            let rollout = Some(RolloutState { images, wanted_pods: wanted, is_available, is_complete: true });
            let seen = Seen { uid: "u", version: at, suspicions: Some(&[]), rollout, is_from_list };
            let next = TargetHealth::next(health.as_ref(), seen, time(at));
            assert_eq!(next.since.well, since.map(time), "{at}");
            health = Some(next);
        }
    }

    #[test]
    fn what_cannot_be_classified_is_not_well() {
        let seen = Seen { uid: "u", version: "1", suspicions: None, rollout: None, is_from_list: false };
        assert_eq!(TargetHealth::next(None, seen, time("10:00:00")).since, Since::default());
    }
}
