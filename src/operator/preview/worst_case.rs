//! The most that a policy's limits allow, if every target that it governs gets stuck at once. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::report::{Disruption, WorstCase};
use crate::{
    api::{PolicySpec, Problem},
    engine::Key,
};

/// A target that a repair may touch.
pub struct Exposure {
    pub key: Key,
    pub pods: Option<u32>,
    /// Of its cluster.
    pub nodes: Option<u64>,
    pub replaces_pods: bool,
}

impl Exposure {
    /// How many of its pods are down at once, and how many it has.
    fn pace_and_pods(&self, spec: &PolicySpec) -> (u64, u64) {
        let pods = self.pods.filter(|_| self.replaces_pods).unwrap_or(0);
        let pace =
            if self.key.problem == Problem::StatefulSetRolloutStalled { 1 } else { spec.rollout.pace(pods as usize) };
        (u64::from(pods).min(pace as u64), pods.into())
    }
}

fn sum_of_largest(values: impl Iterator<Item = u64>, count: u64) -> u64 {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(|a, b| b.cmp(a));
    values.into_iter().take(count as usize).fold(0, u64::saturating_add)
}

pub fn of(spec: &PolicySpec, targets: &[Exposure]) -> WorstCase {
    let targets = if spec.suspend { &[] } else { targets };
    let within = |repairs: u64, rounds: u64, most_pods: u64| {
        let of_target = |it: &Exposure| {
            let (pace, pods) = it.pace_and_pods(spec);
            pace.saturating_mul(rounds).min(pods)
        };
        let pods = sum_of_largest(targets.iter().map(of_target), repairs).min(most_pods);
        let nodes: BTreeMap<_, _> = targets.iter().map(|it| (&it.key.cluster, it.nodes.unwrap_or(u64::MAX))).collect();
        let clusters = repairs.min(nodes.len() as u64);
        Disruption {
            repairs: repairs.min(targets.len() as u64),
            pods,
            nodes: pods.min(sum_of_largest(nodes.into_values(), repairs)),
            clusters,
        }
    };
    let (concurrent, started) = (u64::from(spec.limits.max_concurrent), u64::from(spec.limits.max_per_hour));
    // A pod keeps its place for the soak at least. Repairs that began in the hour before go on beside the new ones.
    let rounds = 3600u64.checked_div(spec.rollout.soak.whole_seconds().unsigned_abs()).map_or(u64::MAX, |it| it + 1);
    let at_once = within(concurrent, 1, u64::MAX);
    let in_an_hour = within(concurrent + started, rounds, at_once.pods.saturating_mul(rounds));
    let uncounted = targets.iter().filter(|it| !it.replaces_pods || it.pods.is_none());
    let not_counted: BTreeSet<_> = uncounted.map(|it| it.key.id().to_string()).collect();
    WorstCase { at_once, in_an_hour, not_counted: not_counted.into_iter().collect(), is_partial: false }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::ClusterId, cluster::Resource, objects::DaemonSet, testing::policy};

    #[test]
    fn each_limit_bounds_the_worst_case() {
        // Three clusters of 100 nodes, each with a DaemonSet of 100 pods and one of 10.
        let target = |(cluster, pods): (u32, u32)| Exposure {
            key: Key::new(Problem::OnDeleteRolloutStalled, DaemonSet::KIND.clone().into(), "ns", &pods.to_string())
                .within(&ClusterId::Managed(cluster.to_string())),
            pods: Some(pods),
            nodes: Some(100),
            replaces_pods: true,
        };
        let targets: Vec<_> = (0..3).flat_map(|cluster| [(cluster, 100), (cluster, 10)]).map(target).collect();
        for (spec, at_once, in_an_hour) in [
            ("priority: 0", [1, 1, 1, 1], [6, 121, 121, 3]),
            ("rollout: {soak: 10m}", [1, 1, 1, 1], [6, 7, 7, 3]),
            ("rollout: {soak: 0s}, limits: {maxPerHour: 1}", [1, 1, 1, 1], [2, 200, 200, 2]),
            ("rollout: {maxUnavailable: 25%}, limits: {maxConcurrent: 4}", [4, 78, 78, 3], [6, 330, 300, 3]),
            ("rollout: {maxUnavailable: 500}, limits: {maxConcurrent: 99}", [6, 330, 300, 3], [6, 330, 300, 3]),
            ("suspend: true", [0; 4], [0; 4]),
        ] {
            let found = of(&policy("p", spec).spec, &targets);
            let shown = |it: Disruption| [it.repairs, it.pods, it.nodes, it.clusters];
            assert_eq!([shown(found.at_once), shown(found.in_an_hour)], [at_once, in_an_hour], "{spec}");
        }
    }
}
