//! Looks at a workload in a ring that later ones wait for. Its own objects say since when it has been healthy, so an
//! outage of the hub neither restarts a bake nor hides a crash.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{
    change::pulled,
    daemon_set::{LASTING, SUSPECT_FOR, Surroundings, Touched},
    metrics::MetricAnswers,
    preflight::is_skipped,
    proof::fields_of,
};
use crate::{
    api::Rollout,
    cluster::{MetricAnswer, ReadError, Reader, Resource},
    engine::{BakeHealth, Inspection, Key, after, seconds},
    objects::{DaemonSet, Node, Pod, Shape, Workload},
    text::digest,
};

/// How long the pod of a new node or replica may take to come up.
const GROWTH: SignedDuration = seconds(300);
/// Whose other pods are read: those with the newest pods and those with the oldest.
const NODES_SAMPLED: usize = 20;
const METRICS_SAMPLED: usize = 5;
/// Among more nodes than this, and long after the new pod came, it takes several.
const FEW_NODES: usize = 10;
const SEVERAL: usize = 3;

pub struct BakeRequest<'a> {
    pub key: &'a Key,
    pub rollout: &'a Rollout,
    /// The ring's proofs of it, finished or not, the newest first.
    pub proofs: &'a [std::rc::Rc<crate::api::Proof>],
    pub now: Timestamp,
}

/// `None` if the workload is gone.
pub async fn inspect(reader: &Reader, request: &BakeRequest<'_>) -> Result<Option<Inspection>, ReadError> {
    let BakeRequest { key: Key { kind, namespace, name, cluster, .. }, rollout, now, .. } = *request;
    let workload = if **kind == *DaemonSet::KIND {
        let Some(set) = reader.get(namespace, name).await? else { return Ok(None) };
        Workload::of_daemon_set(reader, set, now).await?
    } else {
        let Some(set) = reader.get(namespace, name).await? else { return Ok(None) };
        Workload::of_stateful_set(reader, set, now).await?
    };
    let revision = revision_of(&workload);
    let known_since = request.proofs.iter().find(|proof| proof.has_revision(&revision)).map(|proof| proof.since);
    let bake = Bake::of(&workload, rollout, known_since, now);
    let (mut surroundings, mut metrics) = Default::default();
    if matches!(bake.of_pods(), BakeHealth::HealthySince(_)) {
        surroundings = Surroundings::read(reader, &bake.sample(), BTreeSet::new(), workload.meta()).await?;
        let nodes = bake.in_service().map(|(node, _)| node.name()).take(METRICS_SAMPLED).collect();
        let cluster = cluster.name().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        metrics = MetricAnswers::read(reader, nodes, workload.meta(), cluster, rollout).await;
    }
    let mut earlier = Vec::from_iter(workload.history.iter().filter(|it| Some(&it.key) != workload.revision.as_ref()));
    earlier.sort_by_key(|it| std::cmp::Reverse(it.number));
    let template = fields_of(&workload.template().whole);
    let mut digests = BTreeSet::new();
    // A tag may have moved since, and what a newcomer got for it has not baked.
    for (node, pod) in bake.in_service().filter(|(node, pod)| !bake.is_newcomer(node, pod)) {
        for (field, image) in &template.images {
            let status = pod.statuses().find(|status| field.ends_with(&format!("[{}].image", status.name)));
            digests.extend(status.and_then(|status| pulled(image, status, node)).map(|it| (field.clone(), it)));
        }
    }
    Ok(Some(Inspection {
        earlier: earlier.into_iter().filter_map(|it| workload.templates.get(&it.key)).map(fields_of).collect(),
        health: bake.health(&surroundings, &metrics),
        pulled: digests,
        revision,
        template,
    }))
}

fn revision_of(workload: &Workload) -> String {
    let number = workload.history.iter().find(|it| Some(&it.key) == workload.revision.as_ref()).map(|it| it.number);
    digest(&[&workload.meta().uid, &fields_of(&workload.template().whole).id(), &number.unwrap_or(0).to_string()])
}

struct Bake<'a> {
    workload: &'a Workload,
    rollout: &'a Rollout,
    /// Those on nodes that are neither skipped nor being taken out, the oldest first.
    pods: Vec<(&'a Node, &'a Pod)>,
    known_since: Option<Timestamp>,
    now: Timestamp,
}

impl<'a> Bake<'a> {
    fn of(workload: &'a Workload, rollout: &'a Rollout, known_since: Option<Timestamp>, now: Timestamp) -> Self {
        let counts = |(node, pod): &(&Node, &Pod)| {
            let is_being_serviced = node.spec.unschedulable && workload.is_current(pod) && !pod.is_ready();
            !pod.metadata.is_deleting() && !node.is_retiring() && !is_being_serviced && !is_skipped(rollout, node)
        };
        let mut pods: Vec<_> =
            workload.pods().filter_map(|pod| Some((workload.node(pod.node())?, pod))).filter(counts).collect();
        pods.sort_by_key(|(_, pod)| pod.metadata.creation_timestamp);
        Self { workload, rollout, pods, known_since, now }
    }

    /// What a partition keeps is old too.
    fn is_old(&self, pod: &Pod) -> bool {
        match self.workload.shape {
            Shape::StatefulSet(_) => Some(pod.revision()) != self.workload.revision.as_deref(),
            _ => !self.workload.is_current(pod),
        }
    }

    /// A node that is down is left to the node check.
    fn in_service(&self) -> impl Iterator<Item = (&'a Node, &'a Pod)> {
        self.pods.iter().copied().filter(|(node, _)| node.is_ready())
    }

    /// It came with a new node or replica, and not with the rollout.
    fn is_newcomer(&self, node: &Node, pod: &Pod) -> bool {
        let first = self.pods.first().and_then(|(_, pod)| pod.metadata.creation_timestamp);
        let has_joined = matches!(self.workload.shape, Shape::DaemonSet(_)) && node.metadata.creation_timestamp > first;
        has_joined || self.known_since.is_some_and(|since| pod.metadata.creation_timestamp > Some(since))
    }

    fn of_pods(&self) -> BakeHealth {
        let workload = self.workload;
        if workload.pods.is_none() || workload.nodes.is_none() || workload.revision.is_none() {
            return BakeHealth::Unknown("its pods, nodes or revisions cannot be read".to_owned());
        } else if !workload.is_observed() {
            return BakeHealth::Unknown("its controller has not seen its latest spec".to_owned());
        } else if self.pods.iter().any(|(_, pod)| self.is_old(pod)) {
            return BakeHealth::Rolling;
        }
        let has_just_gone_down = |node: &Node| {
            !node.is_ready() && node.readiness_since().is_some_and(|since| self.now < after(since, GROWTH))
        };
        let going = self.pods.iter().find(|(node, _)| has_just_gone_down(node)).map(|(node, _)| node.name());
        let (mut since, mut is_starting) = (self.known_since, false);
        for (node, pod) in self.in_service() {
            let exits = pod.statuses().filter_map(|status| status.last_state.terminated.as_ref());
            let crashed_at = exits.filter_map(|exit| exit.finished_at).max();
            let has_restarted = pod.statuses().any(|status| status.restart_count > 0);
            let is_coming_up = |at| {
                let created = pod.metadata.creation_timestamp.unwrap_or_default();
                self.is_newcomer(node, pod) && !has_restarted && at <= after(created, GROWTH)
            };
            match pod.ready_since() {
                Some(ready) if is_coming_up(ready) => {}
                Some(ready) => since = since.max(Some(ready)).max(crashed_at),
                None if is_coming_up(self.now) => is_starting = true,
                None => return BakeHealth::Troubled(format!("the pod {} is not Ready", pod.name())),
            }
        }
        // The last pod of a rollout leaves before its successor comes.
        let is_making_way = |pod: &Pod| pod.metadata.is_deleting() && self.is_old(pod);
        let is_in_place = |pod: &&Pod| !pod.node().is_empty() && !is_making_way(pod);
        let wanted = match &workload.shape {
            Shape::DaemonSet(set) => set.status.desired_number_scheduled,
            Shape::StatefulSet(set) => set.spec.replicas.unwrap_or(1),
            Shape::Deployment(..) | Shape::Other(_) => 0,
        };
        match since {
            _ if (is_starting && self.known_since.is_none())
                || workload.pods().filter(is_in_place).count() < wanted as usize =>
            {
                BakeHealth::Unknown("a pod has yet to come up".to_owned())
            }
            _ if going.is_some() => {
                BakeHealth::Unknown(format!("the node {} has just gone down", going.unwrap_or_default()))
            }
            Some(since) if self.in_service().any(|(_, pod)| pod.is_ready()) => BakeHealth::HealthySince(since),
            _ => BakeHealth::Unknown("it has no pod on a working node".to_owned()),
        }
    }

    fn checks_nodes(&self) -> bool {
        matches!(self.workload.shape, Shape::DaemonSet(_)) && !self.rollout.waives(crate::api::Waiver::NodeHealth)
    }

    /// With the time at which each got its pod.
    fn sample(&self) -> BTreeMap<&'a str, Timestamp> {
        let (oldest, newest) =
            (self.pods.iter().take(NODES_SAMPLED / 2), self.pods.iter().rev().take(NODES_SAMPLED / 2));
        let sample = oldest.chain(newest).filter(|_| self.checks_nodes());
        sample.filter_map(|(node, pod)| Some((node.name(), pod.metadata.creation_timestamp?))).collect()
    }

    fn of_nodes(&self, surroundings: &Surroundings) -> BakeHealth {
        let (mut early, mut late) = (Vec::new(), Vec::new());
        let judged = self.pods.iter().filter(|(node, pod)| {
            self.checks_nodes() && !node.spec.unschedulable && (pod.is_ready() || !self.is_newcomer(node, pod))
        });
        for (node, pod) in judged {
            let (since, owner) = (pod.metadata.creation_timestamp.unwrap_or_default(), self.workload.meta());
            let look =
                Touched { node, since, owner, unsteady: &Default::default(), surroundings, is_untouched: &|_| false };
            let lasting = look.symptoms().into_iter().filter(|it| it.is_event || after(it.since, LASTING) <= self.now);
            // A node that has lost its kubelet may just be on its way out, and on a new one much is still starting.
            let up_at = if self.is_newcomer(node, pod) { after(since, GROWTH) } else { since };
            let lasting = lasting.filter(|it| node.is_ready() || after(it.since, GROWTH) <= self.now);
            let lasting = lasting.filter(|it| up_at <= if it.is_event { it.since } else { self.now });
            let Some(symptom) = lasting.max_by_key(|it| (!it.is_event, it.since)) else { continue };
            let is_early = symptom.since <= after(since, SUSPECT_FOR);
            if is_early { &mut early } else { &mut late }.push((node.name(), symptom));
        }
        let enough = if self.pods.len() <= FEW_NODES { 1 } else { SEVERAL + self.pods.len() / 50 };
        if early.len() < enough {
            early.clear();
        }
        late.retain(|(_, symptom)| self.now < after(symptom.since, SUSPECT_FOR));
        if late.len() >= enough.max(SEVERAL) {
            early.append(&mut late);
        }
        match early.into_iter().max_by_key(|(_, it)| (!it.is_event, it.since)) {
            Some((_, symptom)) if symptom.is_event => BakeHealth::HealthySince(symptom.since),
            Some((node, symptom)) => BakeHealth::Troubled(format!("the node {node} is harmed: {}", symptom.what)),
            None => BakeHealth::HealthySince(Timestamp::MIN),
        }
    }

    fn health(&self, surroundings: &Surroundings, metrics: &MetricAnswers) -> BakeHealth {
        let since = match (self.of_pods(), self.of_nodes(surroundings)) {
            (BakeHealth::HealthySince(pods), BakeHealth::HealthySince(nodes)) => pods.max(nodes),
            (BakeHealth::HealthySince(_), other) | (other, _) => return other,
        };
        match metrics.worst() {
            None | Some((MetricAnswer::Passes, _)) => BakeHealth::HealthySince(since),
            Some((MetricAnswer::Fails, name)) => BakeHealth::Troubled(format!("the metric {name} fails")),
            Some((MetricAnswer::None(why), name)) => {
                BakeHealth::Unknown(format!("the metric {name} has no answer: {why}"))
            }
        }
    }
}
