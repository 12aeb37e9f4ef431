//! One cluster as a preview sees it: what the operator's watches would have listed there.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::{Merge, Request};
use crate::{
    api::ClusterId,
    cluster::{
        Connection, Labels, LiveCluster, Meta, Namespace, Query, ReadError, Reader, Resource, Unread, Watched,
        decode_meta,
        dump::{Dump, FILES},
    },
    engine::{
        Key, Onset, RunbookId, Watch,
        gate::{Policies, rules},
    },
    inventory::{ClusterSource, Inventory, ManagedCluster},
    objects::Node,
    operator::{
        policies::PolicyKind,
        targets::{Link, Seen, TargetCluster, WatchState, namespaces_of},
    },
    runbooks::Registry,
};

const CLUSTERS_AT_ONCE: usize = 32;
const FIRST_ANSWER: Duration = Duration::from_secs(10);

pub enum Origin {
    /// With the sources in which to look for managed clusters.
    Cluster(LiveCluster, Vec<ClusterSource>),
    Files(Rc<Dump>),
}

impl Origin {
    /// Where policies and records are stored.
    pub(super) fn home(&self) -> Reader {
        match self {
            Self::Cluster(cluster, _) => Reader::live("", Rc::new(cluster.clone())),
            Self::Files(dump) => Reader::of_dump(FILES, dump.clone()),
        }
    }
}

pub struct Site {
    /// Its policies are those after the merge.
    pub cluster: Rc<TargetCluster>,
    pub before: Policies,
    /// `None` if it cannot be reached.
    pub reader: Option<Reader>,
    pub targets: BTreeMap<Key, Listed>,
    pub suspects: BTreeSet<Key>,
    pub namespaces: BTreeMap<String, Meta>,
    pub nodes: Option<u64>,
    /// The runbooks whose kinds it does not have.
    pub unserved: BTreeSet<RunbookId>,
    unread: Vec<Unread>,
}

#[derive(Clone)]
pub struct Listed {
    pub meta: Rc<Meta>,
    /// For a workload, how many pods it wants.
    pub pods: Option<u32>,
}

pub async fn read_all(
    origin: &Origin,
    merge: &Merge,
    request: &Request,
    unread: &mut Vec<Unread>,
) -> Result<Vec<Site>, ReadError> {
    let mut sites = match (origin, merge.kind) {
        (Origin::Cluster(..), PolicyKind::Local) => vec![Site::local(merge, origin.home())],
        (Origin::Files(dump), PolicyKind::Local) => {
            let cluster = dump.clusters.iter().find(|it| dump.is_collected(it)).map_or(FILES, String::as_str);
            let others = dump.clusters.iter().filter(|it| *it != cluster && dump.is_collected(it));
            unread.extend(others.map(|it| Unread {
                what: format!("the cluster {it}"),
                why: "a RemediationPolicy is for one cluster".to_owned(),
            }));
            vec![Site::local(merge, Reader::of_dump(cluster, dump.clone()))]
        }
        (_, PolicyKind::MultiCluster) => {
            let sites = inventory(origin, unread).await?.into_iter().map(|entry| Site::managed(origin, merge, entry));
            stream::iter(sites).buffered(CLUSTERS_AT_ONCE).filter_map(std::future::ready).collect().await
        }
    };
    stream::iter(&mut sites)
        .for_each_concurrent(CLUSTERS_AT_ONCE, |site| site.list(merge, &request.runbooks, request.now))
        .await;
    sites.iter_mut().for_each(|site| unread.append(&mut site.unread));
    Ok(sites)
}

async fn inventory(origin: &Origin, unread: &mut Vec<Unread>) -> Result<Vec<ManagedCluster>, ReadError> {
    let (mut inventory, home) = (Inventory::default(), origin.home());
    let sources = match origin {
        Origin::Cluster(_, sources) if !sources.is_empty() => sources,
        Origin::Cluster(..) | Origin::Files(_) => <ClusterSource as clap::ValueEnum>::value_variants(),
    };
    for feed in sources.iter().flat_map(|source| source.feeds()) {
        let mut add = |json: &str| _ = inventory.update(feed, Watched::of(json).name.to_string(), Some(json));
        match home.scan(feed.kind(), &feed.query(""), &mut add).await {
            Ok(()) | Err(ReadError::NotServed(_) | ReadError::NotInFiles(_)) => {}
            Err(error) => {
                unread.push(Unread { what: format!("the hub's {}", feed.kind().qualified()), why: error.to_string() })
            }
        }
    }
    let mut clusters = inventory.clusters("");
    match origin {
        Origin::Files(dump) if clusters.is_empty() => {
            let why =
                "the files do not hold the hub's cluster objects, so each cluster is taken to have none".to_owned();
            unread.push(Unread { what: "the labels that rings select".to_owned(), why });
            clusters.extend(dump.clusters.iter().map(|name| unlabelled(name)));
        }
        Origin::Files(_) | Origin::Cluster(..) => {}
    }
    Ok(clusters)
}

fn unlabelled(name: &str) -> ManagedCluster {
    let (object, rivals, credential) = (Default::default(), Vec::new(), Err(String::new()));
    ManagedCluster {
        name: name.to_owned(),
        object,
        labels: Labels::new(),
        is_ignored: false,
        stand_down: None,
        credential,
        rivals,
    }
}

async fn connect(origin: &Origin, entry: &ManagedCluster) -> Result<Reader, String> {
    match origin {
        Origin::Files(dump) if dump.clusters.contains(&entry.name) => Ok(Reader::of_dump(&entry.name, dump.clone())),
        Origin::Files(_) => {
            Err("the files do not hold it; add the output of `unsnag collect` for that context".to_owned())
        }
        Origin::Cluster(hub, _) => {
            let connection =
                Connection::untrusted(&entry.credential.clone()?.kubeconfig).map_err(|error| error.to_string())?;
            connection.with_deadline(FIRST_ANSWER).get_path("/version").await.map_err(|error| error.to_string())?;
            Ok(Reader::live(&entry.name, Rc::new(hub.beside(connection))))
        }
    }
}

impl Site {
    fn new(id: ClusterId, (before, after): (Policies, Policies), reader: Result<Reader, String>) -> Self {
        let cluster = TargetCluster { id, ..TargetCluster::default() };
        cluster.policies.send_replace(Rc::new(after));
        cluster.link.send_replace(reader.as_ref().map_or_else(|why| Link::Down(why.clone()), |_| Link::Up));
        let unread = Vec::from_iter(
            reader.as_ref().err().map(|why| Unread { what: format!("the cluster {}", cluster.id), why: why.clone() }),
        );
        let (targets, suspects, namespaces, nodes, unserved) = Default::default();
        Self {
            cluster: Rc::new(cluster),
            before,
            reader: reader.ok(),
            targets,
            suspects,
            namespaces,
            nodes,
            unserved,
            unread,
        }
    }

    fn local(merge: &Merge, reader: Reader) -> Self {
        Self::new(ClusterId::Local, (merge.before.all(), merge.after.all()), Ok(reader))
    }

    /// `None` if no ring selects it, before the merge or after.
    async fn managed(origin: &Origin, merge: &Merge, entry: ManagedCluster) -> Option<Self> {
        let entry = merge.after.led_by_latest(entry);
        let (before, after) = (merge.before.reaching(&entry), merge.after.reaching(&entry));
        if !merge
            .names
            .iter()
            .any(|(name, replaced)| after.rings.contains_key(name) || before.rings.contains_key(replaced))
        {
            return None;
        }
        let site = Self::new(ClusterId::Managed(entry.name.clone()), (before, after), connect(origin, &entry).await);
        site.cluster.namespaces.replace(entry.credential.map(|it| it.namespaces).unwrap_or_default());
        Some(site)
    }

    async fn list(&mut self, merge: &Merge, runbooks: &Registry, now: Timestamp) {
        let Some(reader) = self.reader.clone() else { return };
        let policies: Vec<_> =
            merge.names.iter().flat_map(|(new, old)| [merge.after.get(new), merge.before.get(old)]).flatten().collect();
        let ids: BTreeSet<_> = policies.iter().flat_map(|policy| rules(&policy.spec)).map(|(id, _)| id).collect();
        let mut named: BTreeSet<_> = self.cluster.namespaces.borrow().iter().cloned().collect();
        let is_confined = !named.is_empty();
        named.extend(policies.iter().filter(|_| !is_confined).flat_map(|policy| namespaces_of(policy)));
        let mut listed = BTreeSet::new();
        for (_, watch) in
            runbooks.watches().filter(|(id, it)| ids.contains(*id) && !it.is_of_related && listed.insert(&it.source))
        {
            let ids: Vec<_> = runbooks.seen_by(&watch.source).into_iter().filter(|id| ids.contains(id)).collect();
            let mut result = if is_confined { Ok(()) } else { self.scan(&reader, (watch, &ids), "", now).await };
            if is_confined || matches!(result, Err(ReadError::Forbidden(_))) {
                result = Ok(());
                for namespace in &named {
                    result = result.and(self.scan(&reader, (watch, &ids), namespace, now).await);
                }
            }
            let state = match result {
                Ok(()) | Err(ReadError::NotInFiles(_)) => WatchState::Current,
                Err(ReadError::NotServed(_)) => {
                    self.unserved.extend(ids.into_iter().filter(|_| !watch.is_optional));
                    WatchState::Current
                }
                Err(error) => {
                    self.note_unread(&watch.source.kind.qualified(), &error);
                    WatchState::Refused(error.to_string())
                }
            };
            self.cluster.watches.borrow_mut().insert((watch.source.clone(), String::new()), state);
        }
        self.read_namespaces(&reader).await;
        let (mut nodes, query) = (0, Query { is_for_metadata: true, ..Query::all() });
        self.nodes = reader
            .of_excerpts()
            .scan(Node::KIND, &query, &mut |_| nodes += 1)
            .await
            .ok()
            .and((nodes > 0).then_some(nodes));
        if reader.collected().is_some() {
            let why = "a dump holds only what `diagnose` reads; preview on the cluster to see every hold".to_owned();
            self.unread.push(Unread { what: "disruption budgets, quotas and references".to_owned(), why });
        }
    }

    async fn scan(
        &mut self,
        reader: &Reader,
        (watch, ids): (&Watch, &[RunbookId]),
        namespace: &str,
        now: Timestamp,
    ) -> Result<(), ReadError> {
        let (kind, query) = (&watch.source.kind, watch.query(namespace));
        // Of a healthy target, a dump has only an excerpt.
        if reader.collected().is_some() {
            reader.of_excerpts().scan(kind, &query, &mut |json| self.take((watch, ids), json, now)).await?;
            self.suspects.retain(|key| key.kind != watch.target || *kind != watch.target);
        }
        reader.scan(kind, &query, &mut |json| self.take((watch, ids), json, now)).await
    }

    fn take(&mut self, (watch, ids): (&Watch, &[RunbookId]), json: &str, now: Timestamp) {
        let (object, suspicions) = (Watched::of(json), (watch.classify)(json));
        let (namespace, name) = (object.name.namespace.as_str(), object.name.name.as_str());
        let key = |id: &RunbookId| Key::new(id.clone(), watch.target.clone(), namespace, name).within(&self.cluster.id);
        let shows = |id: &&RunbookId| {
            suspicions.iter().flatten().any(|it| it.problem == id.problem && it.onset != Onset::Hidden)
        };
        self.suspects.extend(ids.iter().filter(shows).map(key));
        if watch.source.kind == watch.target {
            let seen = Seen::of(&watch.target, &object, suspicions.as_deref().ok());
            let meta = Rc::new(metadata(json));
            // A manifest that no cluster has stored does not tell how many pods it gets.
            let pods = seen.rollout.as_ref().map(|it| it.wanted_pods).filter(|_| !meta.uid.is_empty());
            let listed = Listed { meta, pods };
            self.targets.extend(ids.iter().map(|id| (key(id), listed.clone())));
            self.cluster.targets.borrow_mut().see(
                &watch.source,
                (namespace, name),
                &object.labels.to_string(),
                Some(seen),
                now,
            );
        }
        if let Err(why) = suspicions {
            self.note_unread(&format!("{} {}", watch.source.kind.name, object.name), &ReadError::Malformed(why));
        }
    }

    async fn read_namespaces(&mut self, reader: &Reader) {
        let mut add = |json: &str| _ = self.namespaces.insert(metadata(json).name, metadata(json));
        let Err(error) = reader.scan(Namespace::KIND, &Query::all(), &mut add).await else { return };
        let names: BTreeSet<_> =
            self.targets.keys().map(|key| key.namespace.clone()).filter(|it| !it.is_empty()).collect();
        for name in names {
            match reader.get_json(Namespace::KIND, "", &name).await {
                Ok(json) => self.namespaces.extend(json.map(|json| (name, metadata(&json)))),
                Err(_) => return self.note_unread("the labels and annotations of namespaces", &error),
            }
        }
    }

    /// Whether it may have targets that were not listed.
    pub fn is_partial(&self) -> bool {
        self.reader.is_none() || self.cluster.watches.borrow().values().any(|it| matches!(it, WatchState::Refused(_)))
    }

    fn note_unread(&mut self, what: &str, error: &ReadError) {
        self.unread.push(Unread { what: format!("{what}{}", self.cluster.id.suffix()), why: error.to_string() });
    }
}

/// With no more than policies go by.
fn metadata(json: &str) -> Meta {
    let mut meta = decode_meta(json).unwrap_or_default();
    meta.annotations.retain(|key, _| key == crate::api::IGNORE_ANNOTATION);
    Meta { managed_fields: Vec::new(), ..meta }
}
