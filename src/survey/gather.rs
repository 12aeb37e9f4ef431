//! Fills a [`Snapshot`] with what is asked of it, several lists at a time.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use crate::{
    api::{Problem, Selector},
    cluster::{Kind, Meta, Owner, Query, ReadError, Reader, Resource, Served},
    engine::{Depth, GatherRequest, Key, Runbook, Verdict},
    objects::{Claim, DaemonSet, Deployment, Events, Node, Pod, PodOwner, StatefulSet},
    runbooks::{
        health::{Id, Item, Judge, PodSigns, Snapshot, Trouble, Want, excerpt, is_unhealthy, stands_for},
        workloads::BlockedRunbook,
    },
};

const LISTS_AT_ONCE: usize = 16;
/// A list that brings nothing for this long is given up, as behind a conversion webhook that is down.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// Each round follows the chains one step further.
const MOST_ROUNDS: usize = 24;

pub struct Gatherer {
    reader: Reader,
    pub snapshot: Snapshot,
    pub served: Vec<Served>,
    /// What was wanted, and could not be read.
    pub failures: BTreeMap<String, ReadError>,
    silent_apis: Vec<String>,
    /// As a dump's coverage has them.
    pub listed: BTreeSet<(String, String)>,
    /// Whether each pod is judged for itself, and not for its owner.
    pub judges_single_pods: bool,
}

/// Lists a kind whole. Later reads of those kinds that have views of their own then cost no second list.
pub async fn list_once(
    reader: &Reader,
    kind: &Kind,
    query: &Query,
    each: &mut dyn FnMut(&str),
) -> Result<(), ReadError> {
    match kind {
        _ if reader.is_dump() || query.field.is_some() => reader.scan(kind, query, each).await,
        kind if kind.is_same_as(Node::KIND) => reader.scan_and_keep::<Node>(query, each).await,
        kind if kind.is_same_as(Claim::KIND) => reader.scan_and_keep::<Claim>(query, each).await,
        kind => reader.scan(kind, query, each).await,
    }
}

/// The kind as kubectl names it, and the namespace or node.
fn name_of(want: &Want) -> (String, String) {
    match want {
        Want::Objects(kind, namespace) => (kind.qualified(), namespace.clone()),
        Want::Warnings(namespace) => ("Events".to_owned(), namespace.clone()),
        Want::Pods(namespace) => ("Pods".to_owned(), namespace.clone()),
        Want::PodsOn(node) => ("Pods".to_owned(), format!("node/{node}")),
        Want::Diagnosis(id) => (id.to_string(), String::new()),
    }
}

fn read_item(reader: &Reader, kind: &Rc<Kind>, json: &str) -> Option<Item> {
    let excerpt = excerpt(kind, serde_json::from_str(json).ok()?);
    reader.record_excerpt(&excerpt);
    Item::read(kind, &excerpt)
}

impl Gatherer {
    pub async fn new(reader: &Reader, now: Timestamp) -> Self {
        let mut failures = BTreeMap::new();
        let discovery = reader.served_kinds().await.unwrap_or_else(|error| {
            failures.insert("the kinds that the cluster serves".to_owned(), error);
            Default::default()
        });
        let silent = ReadError::Unavailable("its server does not say which kinds it has".to_owned());
        let silent_apis: Vec<_> = discovery.silent_groups.iter().map(|group| format!("the API {group}")).collect();
        failures.extend(silent_apis.iter().map(|api| (api.clone(), silent.clone())));
        let snapshot = Snapshot::new(discovery.kinds.iter().map(Served::to_kind).collect(), reader.is_complete(), now);
        // What a diagnosis lacks here costs a root at most, and is no gap in the report.
        let (reader, served) = (reader.apart(), discovery.kinds);
        Self { reader, snapshot, served, failures, silent_apis, listed: BTreeSet::new(), judges_single_pods: false }
    }

    /// For an object of a list that someone else makes.
    pub fn take(&mut self, kind: &Rc<Kind>, json: &str) {
        read_item(&self.reader, kind, json).into_iter().for_each(|item| self.snapshot.add(item));
    }

    pub fn note(&mut self, want: Want, result: Result<(), ReadError>) {
        self.snapshot.note_read(want.clone(), result.is_ok());
        match result {
            Ok(()) if matches!(want, Want::Diagnosis(_)) => {}
            Ok(()) => drop(self.listed.insert(name_of(&want))),
            Err(ReadError::NotInFiles(_) | ReadError::NotServed(_)) => {}
            Err(error) => drop(self.failures.insert(name_of(&want).0, error)),
        }
    }

    /// Asks the snapshot again and again, until it lacks nothing that the question needs.
    pub async fn answer<T>(&mut self, ask: impl Fn(&Snapshot) -> T) -> T {
        self.snapshot.take_wanted();
        for _ in 0..MOST_ROUNDS {
            let answer = ask(&self.snapshot);
            match self.snapshot.take_wanted() {
                wanted if wanted.is_empty() => return answer,
                wanted => Box::pin(self.read(wanted, &ProgressBar::hidden())).await,
            }
        }
        ask(&self.snapshot)
    }

    pub async fn read(&mut self, mut wanted: Vec<Want>, progress: &ProgressBar) {
        wanted.retain(|want| self.snapshot.was_read(want).is_none());
        if let Some(coverage) = self.reader.coverage().cloned() {
            let is_held = |want: &Want| {
                let (kind, place) = name_of(want);
                matches!(want, Want::Diagnosis(_))
                    || [place, String::new()].into_iter().any(|it| coverage.listed.contains(&(kind.clone(), it)))
            };
            wanted.extract_if(.., |want| !is_held(want)).for_each(|want| self.snapshot.note_read(want, false));
        }
        progress.inc_length(wanted.len() as u64);
        let (lists, others): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|want| matches!(want, Want::Objects(..)));
        self.read_objects(lists, progress).await;
        for want in others {
            let result = Box::pin(self.read_other(&want)).await;
            self.note(want, result);
            progress.inc(1);
        }
    }

    async fn read_objects(&mut self, wanted: Vec<Want>, progress: &ProgressBar) {
        let reader = self.reader.of_excerpts();
        let list = async |want: Want| {
            let Want::Objects(kind, namespace) = &want else { return (want, Vec::new(), Ok(())) };
            let mut query = Query::within(namespace);
            if kind.is("v1", "Secret") {
                query = Query { is_for_metadata: true, ..query.labelled(Selector::of("owner", "helm")) };
            }
            let (mut items, heard) = (Vec::new(), Cell::new(Instant::now()));
            let mut take = |json: &str| {
                items.extend(read_item(&reader, kind, json));
                heard.set(Instant::now());
            };
            let result = tokio::select! {
                biased;
                result = list_once(&reader, kind, &query, &mut take) => result,
                () = silence(&heard) => Err(ReadError::Unavailable(format!("no answer within {}s", LONGEST_SILENCE.as_secs()))),
            };
            (want, items, result)
        };
        let mut lists = stream::iter(wanted).map(list).buffer_unordered(LISTS_AT_ONCE);
        while let Some((want, items, result)) = lists.next().await {
            items.into_iter().for_each(|item| self.snapshot.add(item));
            self.note(want, result);
            progress.inc(1);
        }
    }

    async fn read_other(&mut self, want: &Want) -> Result<(), ReadError> {
        let reader = self.reader.apart();
        match want {
            Want::Objects(..) => {}
            Want::Warnings(namespace) => {
                self.snapshot.add_warnings(namespace, Events::list(&reader, namespace, "Warning").await?)
            }
            Want::PodsOn(node) => self.snapshot.add_pods_to_nodes(&reader.list_afresh(&Query::on_node(node)).await?),
            Want::Pods(namespace) => {
                let pods = reader.list_cached::<Pod>(Query::within(namespace)).await?;
                self.snapshot.add_pods(&pods);
                self.read_loose_pods(pods).await?;
            }
            Want::Diagnosis(id) => self.diagnose(id).await?,
        }
        Ok(())
    }

    async fn diagnose(&mut self, id: &Id) -> Result<(), ReadError> {
        let Some(kind) =
            [DaemonSet::KIND, Deployment::KIND, StatefulSet::KIND].into_iter().find(|it| it.name == id.kind)
        else {
            return Ok(());
        };
        let (key, now) =
            (Key::new(Problem::RolloutBlocked, Rc::new(kind.clone()), &id.namespace, &id.name), self.snapshot.now);
        let case = BlockedRunbook.gather(&self.reader, &GatherRequest::new(&key, Depth::Diagnose, now)).await?;
        if let Some(Verdict::Stuck(diagnosis)) = case.map(|case| case.diagnose(now)) {
            let trouble = Trouble::found_by(Judge::Pods, diagnosis.causes, diagnosis.certainty.into());
            self.snapshot.verdicts.insert(id.clone(), Rc::new(trouble));
        }
        Ok(())
    }

    async fn read_loose_pods(&mut self, pods: Vec<Rc<Pod>>) -> Result<(), ReadError> {
        let (mut by_owner, now) = (BTreeMap::<Id, (Option<Owner>, Vec<Rc<Pod>>)>::new(), self.snapshot.now);
        for pod in pods.into_iter().filter(|pod| is_unhealthy(pod, now)) {
            let owner = stands_for(&pod).filter(|_| !self.judges_single_pods);
            let id = owner.as_ref().map_or_else(|| Id::of(&pod.target()), |_| Id::for_pod(&pod));
            by_owner.entry(id).or_insert((owner, Vec::new())).1.push(pod);
        }
        let kind_of = |id: &Id| {
            self.snapshot.kind(&id.group, &id.kind).filter(|_| !id.is("Pod")).map(|it| Want::objects(it, &id.namespace))
        };
        let mut owners: BTreeSet<_> = by_owner.keys().filter_map(kind_of).collect();
        owners.retain(|want| self.snapshot.was_read(want).is_none());
        Box::pin(self.read(owners.into_iter().collect(), &ProgressBar::hidden())).await;
        for (id, (owner, pods)) in by_owner {
            let (item, first) = (self.snapshot.read_item(&id), &pods[0]);
            let owner = match (item, owner) {
                // A runbook answers for it, or the report says that it could not be read.
                (Some(_), _) if id.is_workload() => continue,
                (None, _) if id.is_workload() && self.failures.keys().any(|kind| kind.ends_with(".apps")) => continue,
                (Some(item), _) => PodOwner::new(Kind::clone(&item.kind), item.meta.clone()),
                (None, None) => PodOwner::new(Pod::KIND.clone(), first.metadata.clone()),
                (None, Some(Owner { api_version, kind, name, uid, .. })) => {
                    let meta = Meta {
                        name,
                        uid,
                        namespace: id.namespace.clone(),
                        labels: first.metadata.labels.clone(),
                        ..Meta::default()
                    };
                    PodOwner::new(Kind::declared(&api_version, &kind), meta)
                }
            };
            let signs = PodSigns::gather(&self.reader, owner, pods, now).await?;
            self.snapshot.pod_signs.insert(id, signs);
        }
        Ok(())
    }

    /// Of a kind that was wanted. An API that is down says nothing of the others.
    pub fn has_passing_failure(&self) -> bool {
        self.served.is_empty()
            || self.failures.iter().any(|(what, error)| error.is_passing() && !self.silent_apis.contains(what))
    }
}

async fn silence(heard: &Cell<Instant>) {
    while Instant::now() < heard.get() + LONGEST_SILENCE {
        sleep_until(heard.get() + LONGEST_SILENCE).await;
    }
}
