//! Weighs the symptoms of the touched nodes against the new version. Pure.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{
    chance::{LEAST_NOISE, MANY, beyond_chance},
    journal::{NodeCheck, RECENT_NODES, Standing, WatchedNode, boot_of},
    network::{Sandbox, is_network_probe},
    symptoms::{LASTING, Symptom, Touched},
};
use crate::{
    api::{Action, Cause, Waiver},
    cluster::{Resource, Write},
    engine::{Failure, Next, StepContext, after, seconds},
    objects::{Node, Pod},
    runbooks::replace::{
        DaemonSetRepair,
        daemon_set::{
            journal::DaemonSetJournal,
            node_set::{NodeEntry, NodeSet, NodeState},
            replaced_nodes::SUSPECT_FOR,
        },
    },
    text::count,
};

/// The DaemonSet controller is stopped for a probe that takes longer.
const PROBE_USUALLY_TAKES: SignedDuration = seconds(10);
/// How long a pod that has lost its readiness once is watched for doing so again, at most.
const LONGEST_WARINESS: SignedDuration = seconds(150);

#[derive(Default)]
pub struct Judgement {
    pub harm: Option<Failure>,
    /// What may yet pass. No further pod goes meanwhile.
    pub suspicion: Option<String>,
    /// Whether that would be harm if it lasted, and the DaemonSet controller is about to go on.
    pub must_stop_rolling: bool,
    /// A probe to create or to clear away.
    pub write: Option<Next>,
    pub is_probing: bool,
    pub look_again: Option<Timestamp>,
}

impl Judgement {
    fn wake_at(&mut self, at: Timestamp) {
        self.look_again = Some(self.look_again.map_or(at, |earlier| earlier.min(at)));
    }
}

impl WatchedNode {
    fn note_readiness(&mut self, successor: Option<&Pod>) {
        let Some(ready) = successor.and_then(Pod::ready_since) else { return };
        if let Some(earlier) = self.ready_at.replace(ready).filter(|earlier| *earlier < ready) {
            // Someone may have deleted the pod, which is no lapse.
            let is_same_pod = successor.and_then(|pod| pod.metadata.creation_timestamp) <= Some(earlier);
            self.lapses = if is_same_pod { self.lapses.saturating_add(1) } else { 0 };
            self.wary_until =
                is_same_pod.then(|| after(ready, (ready.duration_since(earlier) * 3 / 2).min(LONGEST_WARINESS)));
        }
    }

    fn own_symptoms(&self, node: &Node, successor: Option<&Pod>) -> impl Iterator<Item = Symptom> + use<> {
        let has_rebooted = (!self.boot.is_empty() && boot_of(node) != self.boot)
            || successor.is_some_and(|pod| pod.statuses().any(|status| status.was_rebooted()));
        let signs =
            [(has_rebooted, "it has rebooted"), (self.lapses >= 2, "its new pod loses readiness again and again")];
        // Nothing is gained by waiting for these to last.
        signs.into_iter().filter(|sign| sign.0).map(|(_, what)| Symptom {
            since: Timestamp::MIN,
            what: what.to_owned(),
            is_event: true,
        })
    }

    /// When a symptom has lasted for long enough. While the new pod is not up, its node is expected to suffer.
    fn counts_from(&self, symptom: &Symptom) -> Option<Timestamp> {
        let since = if symptom.is_event { symptom.since } else { symptom.since.max(self.ready_at?) };
        Some(after(since, LASTING))
    }
}

fn harm(found: Vec<(&str, String)>) -> Option<Failure> {
    let (node, what) = found.first()?;
    let others = if found.len() > 1 {
        format!(", and so it is on {}", count(found.len() - 1, "more node"))
    } else {
        String::new()
    };
    let message = format!("{node} has stopped working since it got the new pod: {what}{others}");
    let cause = Cause::new("NodeHarmed", &message).at(found.iter().map(|(node, _)| node));
    let cause = found.iter().take(4).fold(cause, |cause, (node, what)| cause.seen(format!("Node {node}: {what}")));
    let cause = cause.advise_running("See what the new version did there", Node::KIND.kubectl("describe", "", node));
    Some(Failure { causes: vec![cause], ..Failure::new("NodeHarmed", message) })
}

impl DaemonSetRepair {
    /// Brings the journal up to date with each touched node.
    pub fn judge_nodes(&self, context: &StepContext, node_set: &NodeSet, journal: &mut DaemonSetJournal) -> Judgement {
        let (check, mut judgement, now) = (&mut journal.node_check, Judgement::default(), context.now);
        if context.policy.rollout.waives(Waiver::NodeHealth) {
            check.nodes.retain(|_, watched| watched.standing == Standing::Harmed);
            return judgement;
        }
        let touched: BTreeMap<_, _> = node_set
            .entries()
            .iter()
            .filter(|entry| entry.is_touched())
            .map(|entry| (entry.node.name(), entry))
            .collect();
        watch_new_nodes(check, node_set, &touched, now);
        let (mut wanted_probes, mut harmed, mut late) = (Vec::new(), Vec::new(), Vec::new());
        for (name, mut watched) in check.nodes.clone() {
            let Some(&entry) = touched.get(name.as_str()) else { continue };
            let (node, name) = (entry.node, entry.node.name());
            watched.note_readiness(entry.successor);
            let is_untouched = &|node: &str| !touched.contains_key(node);
            let look = Touched {
                node,
                since: watched.since,
                owner: &self.set.metadata,
                unsteady: &check.unsteady,
                surroundings: &self.surroundings,
                is_untouched,
            };
            let (mut symptoms, excused) = (look.symptoms(), look.failing_everywhere());
            check.note_unsteady(excused);
            let is_recent = watched.is_suspect
                || watched.ready_at.is_none_or(|ready| now < after(ready, self.facts.soak(context) + SUSPECT_FOR));
            // Whoever takes a healthy node out of service answers for what follows. A cordon may also answer a symptom.
            let is_cordoned_while_healthy = node.spec.unschedulable && !watched.was_cordoned && symptoms.is_empty();
            let is_judged = matches!(watched.standing, Standing::Soaking | Standing::Passed);
            if is_judged && !watched.is_suspect && (node.is_retiring() || is_cordoned_while_healthy) {
                check.unprobed += u32::from(watched.probes == 0 && check.network.calls_for_a_probe(context, node));
                watched.standing = Standing::TakenOut;
            }
            let is_taken_out = watched.standing == Standing::TakenOut;
            let mut is_probed = true;
            if is_taken_out || watched.standing == Standing::Troubled {
                symptoms.clear();
            } else if is_recent || watched.standing == Standing::Soaking {
                symptoms.extend(watched.own_symptoms(node, entry.successor));
                if let Some((round, sandbox)) = self.network_after(context, entry, &watched, check, &mut judgement) {
                    match sandbox {
                        Sandbox::Made => watched.probes = round,
                        Sandbox::Unknown => {
                            (watched.probes, check.unprobed) = (round, check.unprobed + u32::from(round == 1))
                        }
                        Sandbox::Unasked(write) => drop(judgement.write.get_or_insert(Next::Check(*write))),
                        Sandbox::Pending => {}
                        Sandbox::Missing(since) => symptoms.push(Symptom {
                            since,
                            what: "a probe on the pod network gets no sandbox".to_owned(),
                            is_event: false,
                        }),
                    }
                    wanted_probes.extend((watched.probes < round).then(|| self.probe_name(context, name, round)));
                }
                is_probed = watched.probes > 0 || !check.network.calls_for_a_probe(context, node);
            } else {
                symptoms.retain(|it| {
                    after(it.since, LASTING) <= now && (!it.is_event || now < after(it.since, SUSPECT_FOR))
                });
                late.extend(symptoms.drain(..).next().map(|symptom| (name, symptom.what)));
            }
            let first =
                symptoms.into_iter().filter_map(|symptom| Some((watched.counts_from(&symptom)?, symptom.what))).min();
            watched.is_suspect = first.is_some();
            match first {
                Some((counts_from, what)) if counts_from <= now && check.troubles_left() <= 1 => {
                    harmed.push((name, what))
                }
                Some((counts_from, _)) if counts_from <= now => {
                    (watched.standing, watched.is_suspect) = (Standing::Troubled, false);
                    check.recent_troubles.push(check.passed);
                }
                Some((counts_from, what)) => {
                    judgement.wake_at(counts_from);
                    judgement.suspicion.get_or_insert(format!("waiting to see whether {name} recovers: {what}"));
                    if check.troubles_left() <= 1 {
                        self.stop_rolling_in_time(context, &watched, &mut judgement);
                    }
                }
                None => {
                    if let Some(until) = watched.wary_until.filter(|until| now < *until && is_recent && !is_taken_out) {
                        watched.is_suspect = true;
                        judgement.wake_at(until);
                        judgement.suspicion.get_or_insert(format!(
                            "waiting to see whether the new pod on {name} loses readiness again"
                        ));
                        self.stop_rolling_in_time(context, &watched, &mut judgement);
                    }
                    let has_soaked = entry
                        .successor
                        .is_some_and(|pod| self.facts.workload.has_soaked(pod, self.facts.soak(context), now));
                    if !self.surroundings.pods.contains_key(name) {
                        judgement.wake_at(after(now, SignedDuration::from_millis(1)));
                    } else if watched.standing == Standing::Soaking && has_soaked && is_probed && !watched.is_suspect {
                        watched.standing = Standing::Passed;
                        check.note_pass();
                    }
                }
            }
            check.nodes.insert(name.to_owned(), watched);
        }
        if !harmed.is_empty() && !check.recent_troubles.is_empty() {
            let earlier = check
                .nodes
                .iter()
                .filter(|(_, it)| it.standing == Standing::Troubled)
                .filter_map(|(name, _)| touched.get_key_value(name.as_str()));
            harmed.extend(earlier.map(|(name, _)| (*name, "it had trouble too, a little earlier".to_owned())));
        }
        let long_watched =
            check.nodes.values().filter(|it| it.ready_at.is_some_and(|ready| after(ready, SUSPECT_FOR) <= now)).count();
        if late.len() >= beyond_chance(long_watched, check.noise()) {
            harmed.append(&mut late);
        }
        if harmed.is_empty() {
            harmed = self.conditions_beyond_chance(context, node_set, check);
        }
        harmed
            .iter()
            .take(RECENT_NODES)
            .for_each(|(node, _)| check.mark_harmed(node, context.changed_at.unwrap_or(now)));
        check.distrust_younger_pods();
        judgement.harm = harm(harmed);
        judgement.is_probing = !wanted_probes.is_empty();
        journal.probes.are_cleared &= judgement.write.is_none();
        let is_done_with = |probe: &&Pod| {
            let is_of_its_node = |round| probe.name() == self.probe_name(context, probe.node(), round);
            is_network_probe(probe)
                && (is_of_its_node(1) || is_of_its_node(2))
                && !probe.metadata.is_deleting()
                && !wanted_probes.contains(&probe.metadata.name)
        };
        judgement.write = self
            .facts
            .probes
            .iter()
            .find(is_done_with)
            .map(|probe| Next::Cleanup(Write::delete(probe)))
            .or(judgement.write);
        judgement
    }

    /// The probe that is due on a node, with its round. One comes at the end of the soak, and on the first nodes another
    /// a soak later. The DaemonSet controller does not wait, so under it they come earlier.
    fn network_after(
        &self,
        context: &StepContext,
        entry: &NodeEntry,
        watched: &WatchedNode,
        check: &NodeCheck,
        judgement: &mut Judgement,
    ) -> Option<(u8, Sandbox)> {
        let (round, soak) = (watched.probes + 1, self.facts.soak(context));
        let rounds = if check.passed < MANY && !soak.is_zero() { 2 } else { 1 };
        let successor =
            entry.successor.filter(|_| round <= rounds && check.network.calls_for_a_probe(context, entry.node))?;
        let lead =
            if context.action == Action::RollingUpdate { (soak / 2).min(seconds(15)) } else { SignedDuration::ZERO };
        let due = after(successor.ready_since()?, soak * i32::from(round) - lead);
        if context.now < due {
            judgement.wake_at(due);
            return None;
        }
        let sandbox = self.sandbox(context, (entry.node, successor), round);
        if matches!(sandbox, Sandbox::Pending) && check.troubles_left() <= 1 {
            match after(due, PROBE_USUALLY_TAKES) {
                late if late <= context.now => judgement.must_stop_rolling = true,
                late => judgement.wake_at(late),
            }
        }
        Some((round, sandbox))
    }

    /// The switch stands for most of the soak, so that the blip of a healthy agent does not end it on every node.
    fn stop_rolling_in_time(&self, context: &StepContext, watched: &WatchedNode, judgement: &mut Judgement) {
        let soak = self.facts.soak(context);
        let latest = after(watched.ready_at.unwrap_or(context.now), soak - (soak / 2).min(seconds(5)));
        if latest <= context.now || watched.standing == Standing::Passed {
            judgement.must_stop_rolling = true;
        } else {
            judgement.wake_at(latest);
        }
    }

    /// Conditions take no read, so they are compared on all touched nodes, with the untouched ones as the control.
    fn conditions_beyond_chance<'a>(
        &self,
        context: &StepContext,
        node_set: &NodeSet<'a>,
        check: &NodeCheck,
    ) -> Vec<(&'a str, String)> {
        let (Some(began), nothing) = (context.changed_at, &Default::default()) else { return Vec::new() };
        let symptom = |entry: &NodeEntry<'a>| {
            let since = entry.successor.and_then(|pod| pod.metadata.creation_timestamp).unwrap_or(began).max(began);
            let look = Touched {
                node: entry.node,
                since,
                owner: &self.set.metadata,
                unsteady: &check.unsteady,
                surroundings: nothing,
                is_untouched: &|_| false,
            };
            let lasting = look.symptoms().into_iter().find(|it| after(it.since, LASTING) <= context.now)?;
            (!entry.node.is_retiring() && !entry.node.spec.unschedulable).then_some((entry.node.name(), lasting.what))
        };
        let (touched, untouched): (Vec<_>, Vec<_>) = node_set
            .entries()
            .iter()
            .filter(|entry| entry.state != NodeState::Empty)
            .partition(|entry| entry.is_touched());
        let found: Vec<_> = touched.iter().filter_map(|entry| symptom(entry)).collect();
        let control =
            untouched.iter().filter_map(|entry| symptom(entry)).count() as f64 / untouched.len().max(1) as f64;
        if found.len() >= beyond_chance(touched.len(), control.max(check.noise()).max(LEAST_NOISE)) {
            found
        } else {
            Vec::new()
        }
    }
}

/// The DaemonSet controller chooses its own nodes, and may be through with one between two looks.
fn watch_new_nodes(check: &mut NodeCheck, node_set: &NodeSet, touched: &BTreeMap<&str, &NodeEntry>, now: Timestamp) {
    // An eviction that is not seen soon has not gone through.
    let is_there = |name: &str| node_set.entries().iter().any(|entry| entry.node.name() == name);
    check.nodes.retain(|name, watched| {
        touched.contains_key(name.as_str()) || (is_there(name) && now < after(watched.since, LASTING))
    });
    for entry in touched.values() {
        let created = entry.successor.and_then(|pod| pod.metadata.creation_timestamp).unwrap_or(now);
        let is_new = match entry.successor.and_then(Pod::ready_since) {
            Some(ready) => check.done_through < Some(ready) && now < after(created, SUSPECT_FOR),
            None => check.done_through < Some(created),
        };
        if is_new {
            check.watch(entry.node, created.min(now));
        }
    }
}
