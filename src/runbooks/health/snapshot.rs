//! What has been read of one cluster.
//!
//! It answers from that alone, and notes what it was asked for and lacks. Whoever fills it reads that and asks again, so
//! one namespace or one object costs only the lists that its trouble leads to.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use jiff::Timestamp;

use super::{
    checks::services::Service,
    item::{Applier, Id, Item},
    loose_pods::PodSigns,
    trouble::Trouble,
    workload_hints::host_hash,
};
use crate::{
    api::{ObjectRef, Target},
    cluster::{Kind, Scope, or_default_namespace},
    objects::{Event, Events, Pod},
};

/// Something to read. An empty namespace stands for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    Objects(Rc<Kind>, String),
    Warnings(String),
    Pods(String),
    PodsOn(String),
    /// Why a workload's pods do not work.
    Diagnosis(Id),
}

impl Want {
    pub fn objects(kind: &Rc<Kind>, namespace: &str) -> Self {
        Self::Objects(kind.clone(), if kind.scope == Scope::Cluster { String::new() } else { namespace.to_owned() })
    }

    fn widened(&self) -> Self {
        match self {
            Self::Objects(kind, _) => Self::objects(kind, ""),
            Self::Warnings(_) => Self::Warnings(String::new()),
            Self::Pods(_) | Self::PodsOn(_) => Self::Pods(String::new()),
            Self::Diagnosis(_) => self.clone(),
        }
    }
}

#[derive(Default)]
pub struct Snapshot {
    pub now: Timestamp,
    pub kinds: Vec<Rc<Kind>>,
    /// Whether a list holds all that there is. Users' files may hold any part.
    pub is_complete: bool,
    pub ignored_namespaces: BTreeSet<String>,
    /// By each word for a kind: its name in lower case, and its plural.
    kinds_by_word: HashMap<String, Vec<Rc<Kind>>>,
    items: BTreeMap<Id, Item>,
    /// By the kind and name of their owner.
    owned: HashMap<(String, String), BTreeSet<Id>>,
    applied: HashMap<(Applier, String, String), BTreeSet<Id>>,
    /// By a name that a label or a `consumerRef` gives, each with that label's key or that kind, in lower case.
    assigned: HashMap<String, Vec<(String, Id)>>,
    by_name: HashMap<String, Vec<Id>>,
    /// By the hash of their host, and by their address.
    services_by_host: HashMap<String, Id>,
    /// By series, when the newest run that has ended was created.
    pub(super) last_runs: HashMap<String, Timestamp>,
    pods: BTreeMap<String, Vec<Rc<Pod>>>,
    pods_by_node: HashMap<String, BTreeMap<String, Rc<Pod>>>,
    warnings: HashMap<String, Rc<Events>>,
    pub pod_signs: BTreeMap<Id, PodSigns>,
    /// What runbooks have found.
    pub verdicts: BTreeMap<Id, Rc<Trouble>>,
    /// Whether each could be read.
    tried: BTreeMap<Want, bool>,
    wanted: RefCell<BTreeSet<Want>>,
    pub(super) judged: RefCell<HashMap<Id, Option<Rc<Trouble>>>>,
}

impl Snapshot {
    pub fn new(kinds: Vec<Kind>, is_complete: bool, now: Timestamp) -> Self {
        let kinds: Vec<_> = kinds.into_iter().map(Rc::new).collect();
        let mut kinds_by_word = HashMap::<_, Vec<_>>::new();
        for kind in &kinds {
            let singular = kind.name.to_lowercase();
            for word in BTreeSet::from([format!("{singular}s"), kind.plural.to_string(), singular]) {
                kinds_by_word.entry(word).or_default().push(kind.clone());
            }
        }
        Self { now, kinds, is_complete, kinds_by_word, ..Self::default() }
    }

    pub fn add(&mut self, item: Item) {
        for owner in item.meta.owner_references.iter() {
            self.owned.entry((owner.kind.clone(), owner.name.clone())).or_default().insert(item.id.clone());
        }
        for (applier, namespace, name) in item.appliers() {
            self.applied.entry((applier, namespace.to_owned(), name.to_owned())).or_default().insert(item.id.clone());
        }
        for (word, name) in item.assignments() {
            self.assigned.entry(name.to_owned()).or_default().push((word.to_lowercase(), item.id.clone()));
        }
        if item.id.is("Service") {
            let address = item.view::<Service>().map(|service| service.spec.cluster_ip).filter(|it| it.contains('.'));
            for host in address.into_iter().chain([host_hash(&item.id.namespace, &item.id.name)]) {
                self.services_by_host.insert(host, item.id.clone());
            }
        }
        self.by_name.entry(item.id.name.clone()).or_default().push(item.id.clone());
        self.note_run(&item);
        self.items.insert(item.id.clone(), item);
    }

    /// They are sorted by namespace.
    pub fn add_pods(&mut self, pods: &[Rc<Pod>]) {
        for of_namespace in pods.chunk_by(|a, b| a.metadata.namespace == b.metadata.namespace) {
            self.pods.extend(of_namespace.first().map(|pod| (pod.metadata.namespace.clone(), of_namespace.to_vec())));
        }
        self.add_pods_to_nodes(pods);
    }

    pub fn add_pods_to_nodes(&mut self, pods: &[Rc<Pod>]) {
        for pod in pods {
            self.pods_by_node.entry(pod.spec.node_name.clone()).or_default().insert(pod.metadata.path(), pod.clone());
        }
    }

    pub fn add_warnings(&mut self, namespace: &str, events: Rc<Events>) {
        self.warnings.insert(namespace.to_owned(), events);
    }

    pub fn note_read(&mut self, want: Want, is_read: bool) {
        self.tried.insert(want, is_read);
    }

    /// `None` if nobody has tried.
    pub fn was_read(&self, want: &Want) -> Option<bool> {
        self.tried.get(want).or_else(|| self.tried.get(&want.widened())).copied()
    }

    /// What it was asked for and lacks. All that it has judged without that is forgotten.
    pub fn take_wanted(&mut self) -> Vec<Want> {
        self.judged.get_mut().clear();
        let wanted = self.wanted.take();
        let is_covered = |want: &&Want| want.widened() != **want && wanted.contains(&want.widened());
        wanted.iter().filter(|want| !is_covered(want)).cloned().collect()
    }

    pub(super) fn has(&self, want: Want) -> bool {
        self.was_read(&want).unwrap_or_else(|| {
            self.wanted.borrow_mut().insert(want);
            false
        })
    }

    pub fn kind(&self, group: &str, name: &str) -> Option<&Rc<Kind>> {
        self.kinds_called(name).find(|kind| kind.group == group && kind.name == name)
    }

    pub(super) fn kinds_called(&self, word: &str) -> impl Iterator<Item = &Rc<Kind>> + use<'_> {
        self.kinds_by_word.get(&word.to_lowercase()).into_iter().flatten()
    }

    /// Those that have been read so far.
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.values()
    }

    pub fn read_item(&self, id: &Id) -> Option<&Item> {
        self.items.get(id)
    }

    pub(super) fn items_of<'a>(
        &'a self,
        kind: &'a Rc<Kind>,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Item> + use<'a> {
        let namespace = if kind.scope == Scope::Cluster { "" } else { namespace };
        self.has(Want::objects(kind, namespace));
        let first = Id::new(&format!("{}/", kind.group), &kind.name, namespace, "");
        let last = first.clone();
        let is_within = move |item: &&Item| {
            (&item.id.kind, &item.id.group) == (&last.kind, &last.group)
                && (last.namespace.is_empty() || item.id.namespace == last.namespace)
        };
        self.items.range(first..).map(|(_, item)| item).take_while(is_within)
    }

    pub(super) fn all(&self, group: &str, kind: &str, namespace: &str) -> Vec<&Item> {
        self.kind(group, kind).into_iter().flat_map(|kind| self.items_of(kind, namespace)).collect()
    }

    pub(super) fn workloads(&self, namespace: &str) -> Vec<&Item> {
        ["Deployment", "StatefulSet", "DaemonSet"].iter().flat_map(|kind| self.all("apps", kind, namespace)).collect()
    }

    /// The id's namespace is passed over where its kind has none.
    pub fn item(&self, id: &Id) -> Option<&Item> {
        // Pods are read as pods.
        let kind = self.kind(&id.group, &id.kind).filter(|_| !id.is("Pod"))?;
        let namespace = if kind.scope == Scope::Cluster { "" } else { &id.namespace };
        if kind.scope == Scope::Cluster || !namespace.is_empty() {
            self.has(Want::objects(kind, namespace));
        }
        self.items.get(&Id { namespace: namespace.to_owned(), ..id.clone() })
    }

    /// Files must hold another object of its kind and namespace to show that.
    pub(super) fn is_absent(&self, id: &Id) -> bool {
        let Some(kind) = self.kind(&id.group, &id.kind).filter(|_| !id.is("Pod")) else { return false };
        self.item(id).is_none()
            && self.has(Want::objects(kind, &id.namespace))
            && (self.is_complete || self.items_of(kind, &id.namespace).next().is_some())
    }

    /// Its controller, or else its first owner.
    pub(super) fn owner_of(&self, item: &Item) -> Option<&Item> {
        let owner = item.meta.controller().or(item.meta.owner_references.first())?;
        self.item(&Id::of_owner(owner, &item.id.namespace)).filter(|found| found.id != item.id)
    }

    /// Its owner, the owner of that, and so on.
    pub fn ancestors<'a>(&'a self, item: &'a Item) -> impl Iterator<Item = &'a Item> {
        std::iter::successors(self.owner_of(item), |item| self.owner_of(item)).take(8)
    }

    /// Among those that have been read.
    pub(super) fn owned_by<'a>(&'a self, owner: &'a Item) -> impl Iterator<Item = &'a Item> {
        let ids = self.owned.get(&(owner.id.kind.clone(), owner.id.name.clone())).into_iter().flatten();
        ids.filter_map(|id| self.items.get(id)).filter(|item| {
            let is_it = |it: &crate::cluster::Owner| Id::of_owner(it, &owner.id.namespace) == owner.id;
            (owner.id.namespace.is_empty() || owner.id.namespace == item.id.namespace)
                && item.meta.owner_references.iter().any(is_it)
        })
    }

    pub(super) fn applied_by(&self, item: &Item) -> impl Iterator<Item = &Id> {
        let key = item.as_applier().map(|(applier, namespace, name)| (applier, namespace.to_owned(), name.to_owned()));
        key.and_then(|key| self.applied.get(&key)).into_iter().flatten()
    }

    /// Those that say that they are its, without an owner reference.
    pub(super) fn assigned_to<'a>(&'a self, owner: &'a Item) -> impl Iterator<Item = &'a Id> {
        let (kind, namespace) = (owner.id.kind.to_lowercase(), &owner.id.namespace);
        let is_near = move |id: &Id| {
            let names_namespace = |item: &Item| item.meta.labels.values().any(|value| value == namespace);
            id.namespace == *namespace || namespace.is_empty() || self.items.get(id).is_some_and(names_namespace)
        };
        let named = self.assigned.get(&owner.id.name).into_iter().flatten();
        named.filter(move |(word, id)| word.ends_with(&kind) && is_near(id)).map(|(_, id)| id)
    }

    /// Of any kind, among those that have been read.
    pub(super) fn named(&self, name: &str) -> &[Id] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    pub(super) fn service_at(&self, hash_or_address: &str) -> Option<&Item> {
        self.items.get(self.services_by_host.get(hash_or_address)?)
    }

    /// `None` unless they are known.
    pub(super) fn pods(&self, namespace: &str) -> Option<&[Rc<Pod>]> {
        let is_read = !namespace.is_empty() && self.has(Want::Pods(namespace.to_owned()));
        self.pods.get(namespace).map(Vec::as_slice).or((is_read && self.is_complete).then_some(&[]))
    }

    pub fn read_pods(&self) -> impl Iterator<Item = &Rc<Pod>> {
        self.pods.values().flatten()
    }

    pub(super) fn pods_on(&self, node: &str) -> Vec<&Pod> {
        self.has(Want::PodsOn(node.to_owned()));
        self.pods_by_node.get(node).into_iter().flat_map(|pods| pods.values()).map(Rc::as_ref).collect()
    }

    /// The newest first. Those about an object without a namespace are in `default`.
    pub(super) fn warnings_on<'a>(&'a self, item: &'a Item) -> Vec<&'a Event> {
        let namespace = or_default_namespace(&item.id.namespace);
        self.has(Want::Warnings(namespace.to_owned()));
        let events = self.warnings.get(namespace).or(self.warnings.get(""));
        events.into_iter().flat_map(|events| events.about(&item.id.kind, &item.meta)).collect()
    }

    /// `None` for an object that is not known to exist.
    pub fn target(&self, id: &Id) -> Option<Target> {
        self.items.get(id).map(Item::target).or_else(|| Some(self.pod_signs.get(id)?.owner.clone()))
    }

    pub fn reference_to(&self, id: &Id) -> ObjectRef {
        let of_kind = self.kind(&id.group, &id.kind).map(|kind| kind.preferred_api_version());
        let api_version = self.target(id).map(|target| target.api_version).or(of_kind);
        let of_core = if id.group.is_empty() && ["Secret", "ConfigMap", "ResourceQuota"].contains(&&*id.kind) {
            "v1"
        } else {
            ""
        };
        ObjectRef { api_version: api_version.unwrap_or(of_core.to_owned()), ..id.into() }
    }
}
