//! Where one workload's version stands in each ring, for people.

use std::collections::BTreeMap;

use super::{
    ledger::{Ledger, state_of, within},
    member::RingMember,
};
use crate::{
    api::{Ring, RingProgress, Version},
    text::{clip, one_line},
};

const VERSIONS_SHOWN: usize = 3;

fn versions<'a>(images: impl Iterator<Item = &'a str>) -> Vec<Version> {
    let mut counts = BTreeMap::<_, u32>::new();
    images.for_each(|images| *counts.entry(images).or_default() += 1);
    let version = |(images, clusters)| Version { images: clip(&one_line(images), 120), clusters };
    let mut versions: Vec<_> = counts.into_iter().map(version).collect();
    versions.sort_by_key(|version| std::cmp::Reverse(version.clusters));
    versions.truncate(VERSIONS_SHOWN);
    versions
}

fn running<'a>(member: &'a RingMember) -> Option<&'a str> {
    let seen = member.seen()?;
    Some(match member.records.running.as_str() {
        _ if seen.is_complete => &seen.images,
        "" => "an earlier revision",
        images => images,
    })
}

pub fn progress(rings: &[Ring], ledger: &Ledger, target: &str, all: &[RingMember]) -> Vec<RingProgress> {
    let of_ring = |(position, ring): (usize, &Ring)| {
        let members = || within(all, position);
        let is_done = |it: &&RingMember| it.seen().is_some_and(|seen| seen.is_complete) && it.records.open.is_none();
        let state = state_of(members());
        let baking = ledger.of(ring, target).find(|it| Some(&it.state) == state.as_ref() && !it.is_baked(ring));
        let obstacle = if position + 1 < rings.len() { RingMember::obstacle } else { RingMember::plain_obstacle };
        let worst = members().filter_map(|member| Some((obstacle(member)?, member))).min_by(|a, b| a.0.cmp(&b.0));
        let (blocker, record, reason) = match worst {
            Some((
                _,
                RingMember { cluster, records: records @ super::RecordSummary { open: Some((_, record)), .. }, .. },
            )) => (format!("{cluster} is {}", records.reason), record.clone(), records.reason.clone()),
            Some(((_, why), _)) => (clip(&one_line(&why), 200), String::new(), String::new()),
            None => Default::default(),
        };
        RingProgress {
            name: ring.name.clone(),
            wanted: versions(members().filter_map(|member| Some(member.seen()?.images.as_str()))),
            running: versions(members().filter_map(running)),
            done: members().filter(is_done).count() as u32,
            clusters: members().count() as u32,
            bakes_until: baking.filter(|_| blocker.is_empty()).map(|proof| proof.ends_at(ring)),
            blocker,
            record,
            reason,
        }
    };
    rings.iter().enumerate().map(of_ring).collect()
}
