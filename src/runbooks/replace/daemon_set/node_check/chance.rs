//! How much trouble among the touched nodes is more than chance explains. Pure.

use super::journal::{NodeCheck, RECENT_NODES};

/// Until this many nodes have passed, one node's trouble is enough.
pub const MANY: u32 = 10;
const SEVERAL: usize = 3;
/// However quiet a cluster was, this share of its nodes may have trouble in the course of a long repair.
pub const LEAST_NOISE: f64 = 0.005;

/// How many of `nodes` must have trouble, where each has it by chance at `rate`: several, and far more than chance gives.
pub(super) fn beyond_chance(nodes: usize, rate: f64) -> usize {
    let expected = nodes as f64 * rate;
    SEVERAL + (expected + 4.0 * expected.sqrt()) as usize
}

impl NodeCheck {
    pub(super) fn noise(&self) -> f64 {
        self.survey.as_ref().map_or(0.0, |survey| f64::from(survey.noise) / 1000.0)
    }

    pub(super) fn troubles_left(&self) -> usize {
        if self.passed < MANY {
            return 1;
        }
        // The rate is from before the repair. One that was learned on the way would be raised by the harm itself.
        let (recent, all) = (self.recent_troubles.len(), self.troubles());
        let lately = beyond_chance(RECENT_NODES, self.noise()).min(RECENT_NODES * 4 / 5).saturating_sub(recent);
        lately.min(beyond_chance(self.passed as usize + all, self.noise().max(LEAST_NOISE)).saturating_sub(all))
    }

    pub(super) fn note_pass(&mut self) {
        self.passed = self.passed.saturating_add(1);
        let (before, passed) = (self.recent_troubles.len(), self.passed);
        self.recent_troubles.retain(|at| passed.saturating_sub(*at) < RECENT_NODES as u32);
        self.earlier_troubles = self.earlier_troubles.saturating_add((before - self.recent_troubles.len()) as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Survey, *};

    #[test]
    fn harm_to_a_share_of_the_nodes_does_not_raise_its_own_threshold() {
        for (noise, every, expected) in [(0, 10, Some(50)), (0, 40, Some(400)), (0, 500, None), (100, 10, None)] {
            let mut check =
                NodeCheck { survey: Some(Survey { noise, ..Survey::default() }), passed: MANY, ..NodeCheck::default() };
            let stopped_at = (1..=5000).find(|node| {
                let is_harm = node % every == 0 && check.troubles_left() <= 1;
                if node % every == 0 {
                    check.recent_troubles.push(check.passed)
                } else {
                    check.note_pass()
                }
                is_harm
            });
            assert_eq!(stopped_at.is_some(), expected.is_some(), "one in {every}");
            assert!(stopped_at <= expected, "one in {every}: {stopped_at:?}");
        }
    }
}
