//! Gathers what a diagnosis needs to know about one DaemonSet, Deployment or StatefulSet.

mod events;
mod shape;

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    Claim, DEPLOYMENT_REVISION, DaemonSet, Deployment, Events, PersistentVolume, PodOwner, ReplicaSet, Revision, Shape,
    StatefulSet,
    messages::{Reason, of_scheduler},
    node::Node,
    pod::{Pod, REVISION_LABEL},
    scheduling::untolerated,
};
use crate::{
    api::Selector,
    cluster::{Meta, Query, ReadError, Reader, Resource, Truth, Weight},
    text::quote,
};

/// How many nodes' other pods are read, to say what is short there.
pub const NODES_EXAMINED: usize = 10;

const VOLUMES_EXAMINED: usize = 8;

const ROOM: &str = "the room on nodes, which needs the pods of all namespaces";

/// A Deployment gives this label to all of its pods.
const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";

/// And a StatefulSet this one.
const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";

type Pods = Vec<Rc<Pod>>;

/// Sorted by name.
type Nodes = Vec<Rc<Node>>;

pub struct RevisionNote {
    /// As [`Workload::templates`] has it.
    pub key: String,
    /// A revision that comes back keeps its time, and gets a new number.
    pub number: i64,
    pub created: Option<Timestamp>,
}

/// These kinds always exist, so a part is `None` only when it could not be read.
pub struct Workload {
    pub shape: Shape,
    /// What the pods of the wanted revision have as their `controller-revision-hash`. A Deployment has none.
    pub revision: Option<String>,
    pub pods: Option<Pods>,
    /// Files may hold some of its pods only.
    pub has_all_pods: bool,
    pub nodes: Option<Rc<Nodes>>,
    /// Those of a Deployment's current pods that the kubelet has evicted, and that are still kept.
    pub evicted: Pods,
    pub warnings: Rc<Events>,
    /// Events of the type Normal, for the few causes that only they show.
    pub notices: Rc<Events>,
    pub claims: Vec<Rc<Claim>>,
    pub volumes: Vec<PersistentVolume>,
    /// By revision.
    pub templates: BTreeMap<String, Value>,
    pub history: Vec<RevisionNote>,
    /// All pods on some of the nodes. Those that have no node yet are under the empty name.
    pub neighbours: BTreeMap<String, Rc<Pods>>,
    pub read_at: Timestamp,
}

impl Workload {
    pub async fn of_daemon_set(reader: &Reader, set: DaemonSet, now: Timestamp) -> Result<Self, ReadError> {
        let meta = &set.metadata;
        let own_objects = within(meta, &set.spec.selector);
        let (revisions, (pods, nodes)) = tokio::try_join!(
            own_revisions(reader, meta, own_objects.clone()),
            pods_and_nodes(reader, reader.list_cached(own_objects.clone()), Weight::Essential),
        )?;
        let hash = |revision: &Revision| revision.metadata.label(REVISION_LABEL).map(str::to_owned);
        let revision = revisions.iter().max_by_key(|it| it.revision).and_then(|it| hash(it));
        let (templates, history) = templates_by(hash, &revisions);
        // A standby that a restore has released names its owner before the controller has adopted it.
        let is_own = |pod: &Pod| {
            pod.metadata.is_controlled_by(meta)
                || pod.metadata.owner_references.iter().any(|owner| !owner.uid.is_empty() && owner.uid == meta.uid)
        };
        let pods = pods.map(|pods| pods.into_iter().filter(|pod| is_own(pod)).collect::<Vec<_>>());
        // Files may hold other pods of the namespace and none of these.
        let pods =
            pods.filter(|pods| reader.is_complete() || !pods.is_empty() || set.status.current_number_scheduled == 0);
        Self { revision, templates, history, ..Self::new(reader, Shape::DaemonSet(set), pods, nodes, now) }
            .with_clues(reader)
            .await
    }

    pub async fn of_stateful_set(reader: &Reader, set: StatefulSet, now: Timestamp) -> Result<Self, ReadError> {
        let (meta, own_objects) = (&set.metadata, within(&set.metadata, &set.spec.selector));
        let own_pods = reader.list_cached_among(own_objects.clone(), Selector::having(POD_NAME_LABEL));
        let is_settled = set.status.is_settled(set.spec.replicas, &set.spec.update_strategy);
        let (revisions, (mut pods, nodes)) = tokio::try_join!(
            own_revisions(reader, meta, own_objects),
            pods_and_nodes(reader, own_pods, weight_of_pods(is_settled && set.status.outdated() == 0)),
        )?;
        pods.iter_mut().for_each(|pods| pods.retain(|pod| pod.metadata.is_controlled_by(meta)));
        pods.iter_mut().for_each(|pods| pods.sort_by_key(|pod| pod.ordinal()));
        let (templates, history) = templates_by(|revision| Some(revision.name().to_owned()), &revisions);
        let revision = Some(set.status.update_revision.clone()).filter(|revision| !revision.is_empty());
        Self { revision, templates, history, ..Self::new(reader, Shape::StatefulSet(set), pods, nodes, now) }
            .with_clues(reader)
            .await
    }

    pub async fn of_deployment(reader: &Reader, deployment: Deployment, now: Timestamp) -> Result<Self, ReadError> {
        let (meta, selector) = (&deployment.metadata, &deployment.spec.selector);
        let own_sets = reader.list_cached_among::<ReplicaSet>(within(meta, selector), Selector::default());
        let own_pods = reader.list_cached_among(within(meta, selector), Selector::having(TEMPLATE_HASH_LABEL));
        let weight = weight_of_pods(deployment.spec.paused || deployment.status.is_settled(deployment.spec.replicas));
        let (sets, (mut pods, nodes)) = tokio::try_join!(
            async { reader.detail("ReplicaSets", own_sets.await) },
            pods_and_nodes(reader, own_pods, weight),
        )?;
        let sets: Vec<_> =
            sets.into_found().into_iter().flatten().filter(|set| set.metadata.is_controlled_by(meta)).collect();
        let is_own = |pod: &Pod| sets.is_empty() || sets.iter().any(|set| pod.metadata.is_controlled_by(&set.metadata));
        let is_evicted = |pod: &&Rc<Pod>| is_own(pod) && pod.status.reason == "Evicted";
        let mut evicted: Pods = pods.iter().flatten().filter(is_evicted).cloned().collect();
        // A ReplicaSet keeps pods that have ended, and has already replaced them.
        pods.iter_mut().for_each(|pods| pods.retain(|pod| is_own(pod) && !pod.has_ended()));
        let number =
            |set: &ReplicaSet| set.metadata.annotation(DEPLOYMENT_REVISION).and_then(|it| it.parse::<u64>().ok());
        let current = sets.into_iter().max_by_key(|set| (number(set), set.metadata.creation_timestamp));
        evicted.retain(|pod| current.as_ref().is_none_or(|set| pod.metadata.is_controlled_by(&set.metadata)));
        Self { evicted, ..Self::new(reader, Shape::Deployment(deployment, current), pods, nodes, now) }
            .with_clues(reader)
            .await
    }

    pub async fn of_pods(reader: &Reader, owner: PodOwner, pods: Pods, now: Timestamp) -> Result<Self, ReadError> {
        let (pods, nodes) = pods_and_nodes(reader, async { Ok(pods) }, Weight::Optional).await?;
        Self::new(reader, Shape::Other(Box::new(owner)), pods, nodes, now).with_clues(reader).await
    }

    fn new(reader: &Reader, shape: Shape, pods: Option<Pods>, nodes: Option<Rc<Nodes>>, read_at: Timestamp) -> Self {
        let has_all_pods = pods.as_ref().is_some_and(|pods| reader.is_complete() || pods.len() >= shape.counted_pods());
        Self { pods, has_all_pods, nodes, ..Self::alone(shape, read_at) }
    }

    /// With nothing read around it.
    pub fn alone(shape: Shape, read_at: Timestamp) -> Self {
        let (revision, evicted, warnings, notices, claims, volumes, neighbours, templates, history) =
            Default::default();
        let (pods, has_all_pods, nodes) = Default::default();
        Self {
            shape,
            revision,
            pods,
            has_all_pods,
            nodes,
            evicted,
            warnings,
            notices,
            claims,
            volumes,
            neighbours,
            templates,
            history,
            read_at,
        }
    }

    /// Adds Events, claims and neighbours, when some pod is unhealthy or missing.
    async fn with_clues(self, reader: &Reader) -> Result<Self, ReadError> {
        // On the heap, since every future that awaits it would be as large.
        Box::pin(self.read_clues(reader)).await
    }

    async fn read_clues(mut self, reader: &Reader) -> Result<Self, ReadError> {
        if self.pods.is_some() && !self.has_all_pods {
            let command = format!("kubectl -n {} get pods -o yaml", quote(&self.meta().namespace));
            let what = format!("the other pods of {}", self.target());
            reader.note_gap(&what, &ReadError::NotInFiles(command), Weight::Detail);
        }
        self.read_events(reader).await?;
        self.read_volumes(reader).await?;
        let unscheduled = self.pods().filter(|pod| pod.status.conditions.truth("PodScheduled") == Truth::False);
        let wanted = unscheduled.take(NODES_EXAMINED).flat_map(|pod| self.nodes_for(pod));
        let wanted: BTreeSet<_> = wanted.take(NODES_EXAMINED).map(|node| node.name().to_owned()).collect();
        self.read_neighbours(reader, wanted, async |query| reader.list_cached(query).await).await?;
        Ok(self)
    }

    async fn read_volumes(&mut self, reader: &Reader) -> Result<(), ReadError> {
        let is_pending = |pod: &&Pod| pod.status.phase == "Pending";
        let names: BTreeSet<_> = self.pods().filter(is_pending).flat_map(Pod::claim_names).collect();
        if names.is_empty() {
            return Ok(());
        }
        let claims = reader.list_cached::<Claim>(Query::within(&self.meta().namespace)).await;
        self.claims = reader.optional("PersistentVolumeClaims", claims)?.into_found().unwrap_or_default();
        self.claims.retain(|claim| names.contains(claim.name()));
        if self.claims.iter().any(|claim| claim.status.phase != "Bound") {
            self.read_notices(reader).await?;
        }
        let is_elsewhere = |pod: &&Pod| {
            let verdict = pod.status.conditions.get("PodScheduled").map(|it| of_scheduler(&it.message));
            verdict == Some(Some(Reason::VolumeInOtherZone))
        };
        let claims: BTreeSet<_> = self.pods().filter(is_elsewhere).flat_map(Pod::claim_names).collect();
        let bound = self.claims.iter().filter(|it| claims.contains(it.name()) && !it.spec.volume_name.is_empty());
        for claim in bound.take(VOLUMES_EXAMINED) {
            let volume = reader.optional("PersistentVolumes", reader.get_cached("", &claim.spec.volume_name).await)?;
            self.volumes.extend(volume.flatten().into_found());
        }
        Ok(())
    }

    pub async fn read_neighbours(
        &mut self,
        reader: &Reader,
        nodes: BTreeSet<String>,
        list: impl AsyncFn(Query) -> Result<Pods, ReadError>,
    ) -> Result<(), ReadError> {
        let read = async |node: String| {
            let pods = reader.optional(ROOM, reader.shared(&node, list(Query::on_node(&node))).await)?;
            Ok::<_, ReadError>(pods.into_found().map(|pods| (node, pods)))
        };
        let found: Vec<_> = stream::iter(nodes).map(read).buffered(4).try_collect().await?;
        self.neighbours.extend(found.into_iter().flatten());
        Ok(())
    }

    /// For a check that is made once, so nothing is followed.
    pub async fn read_room(&mut self, reader: &Reader, nodes: BTreeSet<String>) -> Result<(), ReadError> {
        self.read_neighbours(reader, nodes, async |query| reader.list_afresh(&query).await).await
    }

    /// Puts the API server's own word in place of what a watch has said of one node, or of all.
    pub fn replace_nodes(&mut self, only: Option<&str>, read: Nodes) {
        let Some(nodes) = self.nodes.as_mut().map(Rc::make_mut) else { return };
        nodes.retain(|node| only.is_some_and(|name| name != node.name()));
        nodes.extend(read);
        nodes.sort_by(|a, b| a.name().cmp(b.name()));
    }

    /// One list of every pod, for when many nodes matter. Returns whether it could be read.
    pub async fn read_all_neighbours(&mut self, reader: &Reader) -> Result<bool, ReadError> {
        let pods = reader.list_afresh::<Pod>(&Query::all()).await;
        let Some(pods) = reader.detail(ROOM, pods)?.into_found() else { return Ok(false) };
        let names = self.all_nodes().map(Resource::name).chain([""]);
        let mut by_node: BTreeMap<_, _> = names.map(|name| (name.to_owned(), Vec::new())).collect();
        pods.into_iter().for_each(|pod| by_node.entry(pod.spec.node_name.clone()).or_default().push(pod));
        self.neighbours = by_node.into_iter().map(|(node, pods)| (node, Rc::new(pods))).collect();
        Ok(true)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().flatten().map(Rc::as_ref)
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        let nodes = self.nodes.as_ref()?;
        nodes.get(nodes.binary_search_by(|node| node.name().cmp(name)).ok()?).map(Rc::as_ref)
    }

    pub fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().flat_map(|nodes| nodes.iter()).map(Rc::as_ref)
    }

    /// One whole pod of a revision, Ready if there is one.
    pub fn sample(&self, revision: &str) -> Option<Value> {
        let pod = self.pods().filter(|pod| pod.revision() == revision).min_by_key(|pod| !pod.is_ready())?;
        serde_json::from_str(pod.spec.sample.as_ref()?).ok()
    }

    /// The nodes that a pending pod selects.
    pub fn nodes_selected_by<'a>(&'a self, pod: &'a Pod) -> Box<dyn Iterator<Item = &'a Node> + 'a> {
        match pod.node() {
            "" => Box::new(self.all_nodes().filter(|node| pod.spec.selects(node))),
            name => Box::new(self.node(name).into_iter()),
        }
    }

    /// The nodes that a pending pod could use, if they had room.
    pub fn nodes_for<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Node> {
        self.nodes_selected_by(pod).filter(|node| untolerated(node, &pod.spec.tolerations).is_empty())
    }

    /// The pods that take up room on a node, but for one.
    pub fn neighbours_of(&self, node: &str, except: &Pod) -> Option<Vec<&Pod>> {
        let takes_room = |pod: &&Pod| !pod.has_ended() && pod.metadata.path() != except.metadata.path();
        Some(self.neighbours.get(node)?.iter().map(Rc::as_ref).filter(takes_room).collect())
    }
}

fn within(meta: &Meta, selector: &Selector) -> Query {
    Query::within(&meta.namespace).labelled(selector.clone())
}

async fn pods_and_nodes(
    reader: &Reader,
    pods: impl Future<Output = Result<Pods, ReadError>>,
    weight: Weight,
) -> Result<(Option<Pods>, Option<Rc<Nodes>>), ReadError> {
    let (pods, nodes) = tokio::join!(pods, reader.shared("", reader.list_cached::<Node>(Query::all())));
    // Whoever has rights in one namespace only cannot read the nodes, and must still get an answer.
    Ok((reader.evidence("Pods", pods, weight)?.into_found(), reader.optional("Nodes", nodes)?.into_found()))
}

/// The pods of a settled workload are read only to see a crash loop in its Ready moment.
fn weight_of_pods(is_settled: bool) -> Weight {
    if is_settled { Weight::Optional } else { Weight::Essential }
}

async fn own_revisions(reader: &Reader, owner: &Meta, query: Query) -> Result<Vec<Rc<Revision>>, ReadError> {
    let revisions = reader.detail("ControllerRevisions", reader.list_cached::<Revision>(query).await)?;
    Ok(revisions.into_found().into_iter().flatten().filter(|it| it.metadata.is_controlled_by(owner)).collect())
}

fn templates_by(
    key: impl Fn(&Revision) -> Option<String>,
    revisions: &[Rc<Revision>],
) -> (BTreeMap<String, Value>, Vec<RevisionNote>) {
    let read = |it: &Rc<Revision>| {
        let note = RevisionNote { key: key(it)?, number: it.revision, created: it.metadata.creation_timestamp };
        Some(((note.key.clone(), it.data.pointer("/spec/template")?.clone()), note))
    };
    revisions.iter().filter_map(read).unzip()
}
