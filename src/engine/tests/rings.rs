//! What rings prove, in a fleet whose clusters are plain values.

use std::{collections::BTreeSet, rc::Rc};

use jiff::Timestamp;
use proptest::prelude::*;

use crate::{
    api::{FailedChange, HoldReason, Proof, Ring},
    engine::{BakeHealth, Change, Fields, Inspection, Pulled, TemplateChange, after, gate::*, seconds},
    testing::{seeded, time, yaml},
};

const BAKE_MINUTES: i64 = 5;

/// Words such as `image=agent:v2` and `MTU=1450`. `digest` and `arch` say what a pull yields, and are no fields.
#[derive(Clone, Debug, PartialEq)]
struct Spec(String);

impl Spec {
    fn words(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(' ').filter_map(|word| word.split_once('='))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.words().find(|word| word.0 == name).map(|word| word.1)
    }

    fn fields(&self) -> Fields {
        let words = self.words().filter(|word| !["digest", "arch"].contains(&word.0));
        let (images, values) =
            words.map(|(name, value)| (name.to_owned(), value.to_owned())).partition(|word| word.0 == "image");
        Fields { values, images }
    }

    fn pulled(&self) -> Option<Pulled> {
        let (image, platform) = (self.get("image")?.to_owned(), self.get("arch").unwrap_or("amd64").to_owned());
        Some(Pulled { image, platform, digest: format!("sha256:{}", self.get("digest")?) })
    }
}

struct Cluster {
    name: String,
    ring: usize,
    /// The last is the template.
    history: Vec<Spec>,
    running: Spec,
    healthy_since: Timestamp,
    is_unreadable: bool,
    records: RecordSummary,
}

impl Cluster {
    fn wanted(&self) -> &Spec {
        self.history.last().unwrap()
    }

    fn is_rolled_out(&self) -> bool {
        self.running.fields() == self.wanted().fields()
    }

    fn member(&self, now: Timestamp) -> RingMember<'_> {
        let (template, is_healthy) = (self.wanted().fields(), self.is_rolled_out());
        let inspection = Inspection {
            revision: format!("{} {}", self.name, self.history.len()),
            template: template.clone(),
            earlier: self.history.iter().rev().skip(1).map(Spec::fields).collect(),
            pulled: self.running.pulled().map(|it| ("image".to_owned(), it)).into_iter().collect(),
            health: if is_healthy { BakeHealth::HealthySince(self.healthy_since) } else { BakeHealth::Rolling },
        };
        let look = Look { at: now, facts: Some(ClusterFacts::of(&inspection)), health: inspection.health };
        let (images, look) = (template.image_names(), Some(Rc::new(look)));
        let seen = SeenTarget {
            template: template.id(),
            images,
            is_complete: is_healthy,
            is_healthy,
            ran_healthy: vec![],
            look,
        };
        let target =
            if self.is_unreadable { TargetState::Unreadable("timeout".into()) } else { TargetState::Seen(seen) };
        RingMember { cluster: &self.name, ring: self.ring, target, records: self.records.clone() }
    }

    fn change(&self) -> Change {
        let (wanted, running) = (self.wanted().fields(), self.running.fields());
        let (changed, pulled) = (wanted.differences(&running), Some(self.wanted().pulled().into_iter().collect()));
        Change::Template(TemplateChange { wanted, changed, running: running.image_names(), pulled, is_return: false })
    }
}

struct Fleet {
    rings: Vec<Ring>,
    clusters: Vec<Cluster>,
    ledger: Ledger,
    now: Timestamp,
}

impl Fleet {
    /// With each cluster's ring and what it has long run.
    fn of(clusters: &[(usize, &str)]) -> Self {
        let cluster = |(number, (ring, spec)): (usize, &(usize, &str))| Cluster {
            name: format!("c{number}"),
            ring: *ring,
            history: vec![Spec(spec.to_string())],
            running: Spec(spec.to_string()),
            healthy_since: time("01:00:00"),
            is_unreadable: false,
            records: RecordSummary::default(),
        };
        let rings =
            (0..=clusters.last().unwrap().0).map(|ring| yaml(&format!("{{name: r{ring}, bake: {BAKE_MINUTES}m}}")));
        let (clusters, now) = (clusters.iter().enumerate().map(cluster).collect(), time("10:00:00"));
        let mut fleet = Self { rings: rings.collect(), clusters, ledger: Ledger::load("", &[]), now };
        fleet.wait(1);
        fleet
    }

    fn wait(&mut self, minutes: i64) {
        for _ in 0..minutes {
            self.now = after(self.now, seconds(60));
            let members: Vec<_> = self.clusters.iter().map(|cluster| cluster.member(self.now)).collect();
            for (position, ring) in self.rings.iter().enumerate() {
                self.ledger.update(ring, "agent", &within(&members, position).collect::<Vec<_>>());
            }
        }
    }

    fn deliver(&mut self, cluster: usize, spec: &str) {
        self.clusters[cluster].history.push(Spec(spec.to_owned()));
    }

    fn roll(&mut self, cluster: usize) {
        let cluster = &mut self.clusters[cluster];
        (cluster.running, cluster.healthy_since) = (cluster.wanted().clone(), self.now);
    }

    fn run(&mut self, cluster: usize, spec: &str, minutes: i64) {
        self.deliver(cluster, spec);
        self.roll(cluster);
        self.wait(minutes);
    }

    fn restart_hub(&mut self) {
        let stored: Vec<Proof> = yaml(&serde_json::json!(self.ledger.to_store()).to_string());
        self.ledger = Ledger::load("", &stored);
    }

    fn gate(&self, cluster: usize) -> RingGate {
        let members: Vec<_> = self.clusters.iter().map(|cluster| cluster.member(self.now)).collect();
        let gate = RingGate::new(
            (&self.rings, &self.ledger),
            "agent",
            (&members, &members[cluster]),
            time("09:30:00"),
            self.now,
        );
        RingGate { per_cluster: PerCluster(vec!["own*".to_owned(), "image".to_owned()]), ..gate }
    }

    fn verdict(&self, cluster: usize) -> String {
        let verdict = self.gate(cluster).judge(&self.clusters[cluster].change());
        match verdict.hold {
            Some(hold) => format!("{}: {}", if verdict.is_disproved { "stopped" } else { "held" }, hold.message),
            None if verdict.needs_approval => "approval".to_owned(),
            None if verdict.unchecked.is_empty() => "goes".to_owned(),
            None => "unchecked".to_owned(),
        }
    }
}

#[track_caller]
fn assert_verdict(fleet: &Fleet, cluster: usize, expected: &str) {
    let verdict = fleet.verdict(cluster);
    assert!(verdict.contains(expected), "{verdict}, for {:?}", fleet.clusters[cluster].history);
}

#[test]
#[rustfmt::skip]
fn a_ring_proves_the_values_that_it_has_baked_and_no_others() {
    for (canary, old, new, expected) in [
        (&["image=a:1"][..], "image=a:1", "image=a:1 MODE=x", "not run this value of MODE"),
        (&["image=a:1", "image=a:2"], "image=a:1", "image=a:2 MODE=x", "not run this value of MODE"),
        (&["MTU=1", "MTU=1450"], "MTU=1", "MTU=9000", "add to the policy `perCluster: [\"MTU\"]`"),
        (&["MTU=1", "MTU=1450"], "MTU=1", "MTU=1450", "goes"),
        (&["MTU=1 A=1"], "MTU=1 A=1", "A=1", "not run this value of MTU"),
        (&["MTU=1 A=1", "A=1"], "MTU=1 A=1", "A=1", "goes"),
        (&["image=a:1"], "image=a:1", "image=a:2", "c0 does not have this change yet, and runs a:1"),
        (&["image=a:moved digest=1"], "image=a:1", "image=a:moved digest=2", "has another digest"),
        (&["image=net/a:2 digest=1"], "image=a:1", "image=other/a:2 digest=2", "has another digest"),
        (&["image=net/a:2"], "image=a:1", "image=other/a:2", "not run this value of image"),
        (&["image=net/a:2 digest=1"], "image=a:1", "image=mirror/net/a:2 digest=1", "goes"),
        (&["image=net/a:2 digest=1"], "image=a:1", "image=mirror/a@sha256:1", "goes"),
        (&["image=a:2 digest=1"], "image=a:1", "image=a:2 digest=2 arch=arm64", "unchecked"),
        (&["image=a:2"], "image=a:1", "image=a:2", "unchecked"),
        (&["image=a:2", "image=a:3 digest=3", "image=a:4"], "image=a:2", "image=a:3 digest=3", "goes"),
        (&["image=a:2", "image=a:3 digest=3", "image=a:2"], "image=a:2", "image=a:3 digest=3", "does not have this change yet"),
        (&["image=a:2 A=1", "image=a:3", "image=a:2 A=2"], "image=a:2", "image=a:3", "does not have this change yet"),
        (&["A=1", "A=2", "A=1"], "A=1", "A=2", "not run this value of A"),
        (&["A=1", "A=2 brief=1", "A=3"], "A=1", "A=2", "not run this value of A"),
        (&["A=1 B=1", "A=2 B=1", "A=3 B=2"], "A=1 B=1", "A=2 B=2", "not run this value of A"),
        (&["A=1 ZONE=a", "A=2 ZONE=a"], "A=1 ZONE=b", "A=2 ZONE=b", "goes"),
        (&["A=1 own=a", "A=2 own=b"], "A=1 own=c", "A=2 own=d", "goes"),
        (&["A=1 own=a", "A=2 own=a"], "A=1 own=c", "A=2 own=d", "not run this value of own"),
        (&["image=a:1 own=a", "image=a:2 own=b", "image=a:3 own=b digest=3"], "image=a:1 own=c", "image=a:3 own=d digest=3", "goes"),
        (&["image=a:1 own=a", "image=a:2 own=b", "image=a:3 own=b digest=3"], "image=a:2 own=c", "image=a:3 own=d digest=3", "value of own"),
        (&["own=a", "own=b"], "own=c", "own=d", "approval"),
        (&["own=a"], "own=c", "own=d", "not run this value of own"),
    ] {
        let mut fleet = Fleet::of(&[(0, canary[0]), (1, old)]);
        for spec in &canary[1..] {
            fleet.run(0, spec, if spec.contains("brief") { BAKE_MINUTES - 1 } else { BAKE_MINUTES });
            fleet.restart_hub();
        }
        fleet.deliver(1, new);
        assert_verdict(&fleet, 1, expected);
    }
}

#[test]
fn every_cluster_of_every_earlier_ring_must_have_baked_it_and_be_seen() {
    let mut fleet = Fleet::of(&[(0, "A=1"), (0, "A=1"), (1, "A=1"), (2, "A=1")]);
    [2, 3].into_iter().for_each(|cluster| fleet.deliver(cluster, "A=2"));
    fleet.run(0, "A=2", 20);
    assert_verdict(&fleet, 2, "not run this value of A");
    fleet.clusters[1].is_unreadable = true;
    assert_verdict(&fleet, 2, "c1 cannot be read");
    fleet.clusters[1].is_unreadable = false;
    fleet.run(1, "A=2", 1);
    assert_verdict(&fleet, 2, "bakes until 2026-01-05T10:26:00Z");
    fleet.clusters[1].is_unreadable = true;
    fleet.wait(10);
    assert_verdict(&fleet, 2, "c1 cannot be read");
    fleet.clusters[1].is_unreadable = false;
    fleet.wait(1);
    assert_verdict(&fleet, 2, "goes");
    assert_verdict(&fleet, 3, "ring r1");
    fleet.clusters[0].is_unreadable = true;
    assert_verdict(&fleet, 2, "held: waits for ring r0 to prove the change: c0 cannot be read");
    fleet.clusters[1].records.open = Some((OpenRecord::Stuck, "record".to_owned()));
    assert_verdict(&fleet, 2, "stopped: waits for ring r0 to prove the change: c1 is stuck");
}

#[test]
fn a_failure_anywhere_suspends_the_proof_until_it_is_retried() {
    let mut fleet = Fleet::of(&[(0, "A=1"), (1, "A=1")]);
    fleet.run(0, "A=2", BAKE_MINUTES);
    fleet.deliver(1, "A=2");
    let hashes = PerCluster::default().record(&fleet.clusters[1].change()).hashes;
    let failed = FailedChange { attempt: 1, at: fleet.now, hashes };
    fleet.ledger.suspend("agent", &[FailureNote { record: "other", failed: &failed, is_retried: false }]);
    fleet.restart_hub();
    fleet.ledger.suspend("agent", &[]);
    assert_verdict(&fleet, 1, "unsnag retry other");
    fleet.run(0, "A=2 restarted=1", BAKE_MINUTES);
    fleet.ledger.suspend("agent", &[FailureNote { record: "other", failed: &failed, is_retried: false }]);
    assert_verdict(&fleet, 1, "unsnag retry other");
    fleet.ledger.suspend("agent", &[FailureNote { record: "other", failed: &failed, is_retried: true }]);
    assert_verdict(&fleet, 1, "goes");
}

#[test]
fn a_failed_removal_suspends_no_other_proof_and_a_digest_outlasts_its_pods() {
    let mut fleet = Fleet::of(&[(0, "image=a:1 A=1"), (1, "image=a:1 A=1")]);
    fleet.run(0, "image=a:2 A=1 digest=1", 1);
    fleet.clusters[0].running = Spec("image=a:2 A=1".to_owned());
    fleet.wait(BAKE_MINUTES);
    fleet.deliver(1, "image=a:1");
    let hashes = PerCluster::default().record(&fleet.clusters[1].change()).hashes;
    let failed = &FailedChange { attempt: 1, at: fleet.now, hashes };
    fleet.ledger.suspend("agent", &[FailureNote { record: "other", failed, is_retried: false }]);
    fleet.deliver(1, "image=mirror/a:2 A=1 digest=1");
    assert_verdict(&fleet, 1, "goes");
}

#[test]
fn a_patch_that_no_earlier_ring_has_needed_is_called_untried() {
    let mut fleet = Fleet::of(&[(0, ""), (1, "")]);
    let judge = |fleet: &Fleet| fleet.gate(1).judge(&Change::Patch("spec".to_owned()));
    assert!(judge(&fleet).hold.is_none() && judge(&fleet).unchecked[0].contains("untried"));
    let (last_closed_at, succeeded) = (Some(fleet.now), vec!["spec".to_owned()]);
    fleet.clusters[0].records = RecordSummary { last_closed_at, succeeded, ..RecordSummary::default() };
    assert!(judge(&fleet).hold.unwrap().message.contains("bakes until"));
    fleet.wait(BAKE_MINUTES);
    assert_eq!(judge(&fleet), Default::default());
}

#[test]
fn two_values_are_one_change_only_under_per_cluster() {
    let id = |new: &str| {
        let mut fleet = Fleet::of(&[(0, "image=a:1")]);
        fleet.deliver(0, new);
        fleet.gate(0).per_cluster.record(&fleet.clusters[0].change()).id
    };
    assert_eq!(id("image=a:2 own=1"), id("image=a:2 own=2"));
    assert_ne!(id("image=a:2 MTU=1"), id("image=a:2 MTU=2"));
    assert_ne!(id("image=net/a:2"), id("image=other/a:2"));
}

#[test]
fn the_first_cluster_of_a_ring_goes_alone() {
    use HoldReason::{Busy, Halted};
    use OpenRecord::*;
    for (open, image, succeeded_at, expected) in [
        (Stuck, "a:2", None, None),
        (Repairing, "a:2", None, Some(Busy)),
        (Repairing, "a:2", Some("08:00:00"), Some(Busy)),
        (Repairing, "a:2", Some("09:40:00"), None),
        (Failed, "a:2", None, Some(Halted)),
        (Failed, "a:1", None, None),
    ] {
        let mut fleet = Fleet::of(&[(0, "image=a:2"), (0, &format!("image={image}")), (0, "image=a:2")]);
        fleet.clusters[1].records.open = Some((open, "record".to_owned()));
        fleet.clusters[2].records.last_succeeded_at = succeeded_at.map(time);
        assert_eq!(fleet.gate(0).behind_first.map(|hold| hold.reason), expected, "{open:?} {image} {succeeded_at:?}");
    }
}

#[test]
fn stored_proofs_are_bounded_hold_no_value_and_need_today_s_formula() {
    let mut fleet = Fleet::of(&[(0, "PIN=hunter"), (1, "PIN=hunter")]);
    (0..12).for_each(|version| fleet.run(0, &format!("PIN=hunter{version} image=secret/a:{version}"), BAKE_MINUTES));
    let mut stored = fleet.ledger.to_store();
    let text = serde_json::json!(stored).to_string();
    assert!(
        stored.iter().filter(|it| it.ring == "r0").count() == 8 && !text.contains("hunter") && !text.contains("secret")
    );
    assert!(Ledger::load("another", &stored).proofs.is_empty());
    stored.iter_mut().for_each(|proof| proof.formula += 1);
    assert!(Ledger::load("", &stored).proofs.is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..seeded() })]

    #[test]
    fn no_cluster_gets_an_unproved_value_and_every_proved_change_arrives(
        events in prop::collection::vec((0..12u8, 0..5usize, 0..3u8, 0..2u8, 1..7i64), 10..40),
    ) {
        let (rings, first) = ([0, 0, 1, 1, 2], "image=a:0 A=0");
        let mut fleet = Fleet::of(&rings.map(|ring| (ring, first)));
        let mut baked = BTreeSet::new();
        let mut minute = |fleet: &mut Fleet| {
            fleet.wait(1);
            for ring in 0..2 {
                let own: Vec<_> = fleet.clusters.iter().filter(|it| it.ring == ring).collect();
                if own.iter().all(|it| after(it.healthy_since, seconds(60 * BAKE_MINUTES)) <= fleet.now) {
                    let shared = own[0].running.words().filter(|(name, value)| own.iter().all(|it| it.running.get(name) == Some(value)));
                    baked.insert((ring, shared.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>()));
                }
            }
            for cluster in 0..rings.len() {
                let it = &fleet.clusters[cluster];
                if it.is_rolled_out() || it.is_unreadable || !["goes", "unchecked"].contains(&fleet.verdict(cluster).as_str()) {
                    continue;
                }
                let is_new = |(name, value): &(&str, &str)| it.running.get(name) != Some(value);
                let new: Vec<_> = it.wanted().words().filter(is_new).map(|(name, value)| format!("{name}={value}")).collect();
                let has_baked = |ring| baked.iter().any(|(own, words)| *own == ring && new.iter().all(|word| words.contains(word)));
                assert!((0..it.ring).all(has_baked), "{} got {new:?}", it.name);
                fleet.roll(cluster);
            }
        };
        minute(&mut fleet);
        for (kind, cluster, image, value, minutes) in events {
            let (spec, ring) = (format!("image=a:{image} A={value}"), rings[cluster]);
            let to_ring = |fleet: &mut Fleet, spec: String| (0..rings.len()).filter(|it| rings[*it] == ring).for_each(|it| fleet.deliver(it, &spec));
            match kind {
                0..3 => to_ring(&mut fleet, spec),
                3..6 => { let promoted = fleet.clusters[0].wanted().0.clone(); to_ring(&mut fleet, promoted) }
                6 => { let before = fleet.clusters[cluster].history.iter().rev().nth(1).map_or(spec, |it| it.0.clone()); to_ring(&mut fleet, before) }
                7 => fleet.deliver(cluster, &spec),
                8 => fleet.clusters[cluster].is_unreadable ^= true,
                9 => fleet.clusters[cluster].healthy_since = fleet.now,
                10 => fleet.restart_hub(),
                _ => fleet.ledger = Ledger::load("", &[]),
            }
            (0..minutes).for_each(|_| minute(&mut fleet));
        }
        fleet.clusters.iter_mut().for_each(|cluster| cluster.is_unreadable = false);
        (0..rings.len()).for_each(|cluster| fleet.deliver(cluster, "image=a:9 A=1"));
        (0..2 * BAKE_MINUTES + 4).for_each(|_| minute(&mut fleet));
        prop_assert!(fleet.clusters.iter().all(Cluster::is_rolled_out), "{}", fleet.verdict(4));
    }
}
