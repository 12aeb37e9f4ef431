//! A cluster's objects as a value, which tests edit and the engine writes to.

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    rc::Rc,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{daemon_set, stateful_set, time, yaml};
use crate::{
    api::Problem,
    cluster::{ApiError, Kind, Labels, Lease, Location, ReadError, Resource, Scope, dump::drop_nulls},
    engine::{Key, Runbook, RunbookId},
    runbooks::Registry,
};

/// Objects are known as `Kind/name`. Unless told otherwise they are in the namespace `ns`, were created at 08:00, and
/// have their name as their uid. It is 10:00.
#[derive(Clone)]
pub struct World {
    pub now: Timestamp,
    pub(super) key: Key,
    pub(super) runbook: Rc<dyn Runbook>,
    pub(super) kinds: Rc<[Kind]>,
    pub(super) objects: BTreeMap<String, Rc<Stored>>,
    /// The last resourceVersion that was given out.
    pub(super) version: u64,
    pub(super) failures: Vec<(String, ApiError)>,
    pub(super) connect_error: Option<ReadError>,
    pub(super) is_files: bool,
    pub(super) admission: Admission,
    /// Whether the server lists whoever patches a DaemonSet's spec as a manager of it.
    pub(super) notes_managers: bool,
    remote_kinds: &'static [&'static str],
}

/// Sees each new pod and each access review, and may change or refuse it.
pub type Admission = fn(&mut Value) -> Result<(), &'static str>;

pub(super) struct Stored {
    pub value: Value,
    pub version: u64,
    pub location: Location,
    pub labels: Labels,
    /// As it is served. Most objects are read far more often than they change.
    json: OnceCell<String>,
    digest: OnceCell<u64>,
}

impl Stored {
    /// Of all but its resourceVersion.
    pub fn digest(&self) -> u64 {
        *self.digest.get_or_init(|| BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.value))
    }
}

impl World {
    /// `kinds` adds to those that a diagnosis reads.
    pub fn new(problem: Problem, target: &str, kinds: &[&Kind]) -> Self {
        Self::under(&Registry::built_in(), problem.into(), target, kinds)
    }

    pub fn under(registry: &Registry, id: RunbookId, target: &str, kinds: &[&Kind]) -> Self {
        // Two projects have a kind called Cluster, so the problem's own kinds come first.
        let watched = registry.watches_of(id.clone()).map(|watch| &*watch.source.kind);
        let own = watched.chain(kinds.iter().copied()).chain([Lease::KIND]);
        let kinds: Rc<[Kind]> = own.cloned().chain(registry.kinds()).collect();
        let (kind, name) = kind_and_name(&kinds, target);
        Self {
            now: time("10:00:00"),
            key: Key::new(id.clone(), Rc::new(kind.clone()), namespace_of(kind), name),
            runbook: registry.get(id).unwrap(),
            kinds,
            objects: BTreeMap::new(),
            version: 0,
            failures: Vec::new(),
            connect_error: None,
            is_files: false,
            admission: |_| Ok(()),
            notes_managers: false,
            remote_kinds: &[],
        }
    }

    /// As when its Runbook is edited or deleted.
    pub fn switch_to(&mut self, registry: &Registry) {
        self.runbook = registry.for_key(&self.key);
    }

    /// Objects of these kinds are in the target's workload cluster, unless they say `home: true`.
    pub fn across(self, remote_kinds: &'static [&'static str]) -> Self {
        Self { remote_kinds, ..self }
    }

    /// As plain files, in which what is absent may only have been left out.
    pub fn in_files(self) -> Self {
        Self { is_files: true, ..self }
    }

    pub fn admitting(self, admission: Admission) -> Self {
        Self { admission, ..self }
    }

    pub fn noting_managers(self) -> Self {
        Self { notes_managers: true, ..self }
    }

    pub fn failing(mut self, request: &str, error: ApiError) -> Self {
        self.fail(request, error);
        self
    }

    /// Makes each request fail whose name starts like this: `list nodes`, `dry_run Pod`, `save record`.
    pub fn fail(&mut self, request: &str, error: ApiError) {
        self.failures.push((request.to_owned(), error));
    }

    /// The same, for a request of just this name.
    pub fn fail_exactly(&mut self, request: &str, error: ApiError) {
        self.fail(&format!("{request}\n"), error);
    }

    /// The workload cluster cannot be entered.
    pub fn cut_off(self, error: ReadError) -> Self {
        Self { connect_error: Some(error), ..self }
    }

    pub fn end_failures(&mut self) {
        (self.failures, self.connect_error) = (Vec::new(), None);
    }

    pub fn at(self, clock: &str) -> Self {
        Self { now: time(clock), ..self }
    }

    pub fn with(mut self, edits: &str) -> Self {
        self.edit(edits);
        self
    }

    /// Takes merge patches such as `Pod/a {spec: {nodeName: b}}; Node/* null`.
    ///
    /// In them `09:30:00` is a time on the day of the tests, and `observedGeneration: current` keeps up by itself.
    pub fn edit(&mut self, edits: &str) {
        for edit in edits.split(';').map(str::trim).filter(|edit| !edit.is_empty()) {
            let (key, patch) = edit.split_once(' ').unwrap();
            self.set(key, yaml(patch));
        }
    }

    pub fn set(&mut self, key: &str, mut patch: Value) {
        rewrite(&mut patch, &|_, text| (text.len() == 8 && text.split(':').count() == 3).then(|| json!(time(text))));
        let keys: Vec<_> = match key.strip_suffix('*') {
            Some(prefix) => self.all(prefix).map(|(key, _)| key.to_owned()).collect(),
            None => vec![key.to_owned()],
        };
        assert!(!keys.is_empty(), "nothing matches {key}");
        for key in keys {
            let before = self.objects.get(&key).cloned();
            if patch.is_null() {
                assert!(before.is_some(), "there is no {key}");
                self.put(&key, None);
                continue;
            }
            let mut object = before.as_ref().map_or_else(|| self.blank(&key), |before| before.value.clone());
            merge(&mut object, &patch);
            if before.as_ref().is_some_and(|before| before.value["spec"] != object["spec"]) {
                object["metadata"]["generation"] = json!(object["metadata"]["generation"].as_i64().unwrap() + 1);
            }
            if before.is_none_or(|before| before.value != object) {
                self.put(&key, Some(object));
            }
        }
    }

    /// Adds the objects of a List as they are. Their keys are numbered, since names repeat across namespaces.
    pub fn with_list(mut self, list: &str) -> Self {
        for object in yaml::<Value>(list)["items"].as_array().unwrap() {
            self.put(&format!("{}/{}", object["kind"].as_str().unwrap(), self.version), Some(object.clone()));
        }
        self
    }

    /// Null if there is no such object.
    pub fn get(&self, key: &str) -> &Value {
        self.objects.get(key).map_or(&Value::Null, |stored| &stored.value)
    }

    /// The objects whose keys start like this.
    pub fn all<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
        self.objects.iter().filter(move |(key, _)| key.starts_with(prefix)).map(|(key, it)| (key.as_str(), &it.value))
    }

    fn put(&mut self, key: &str, object: Option<Value>) {
        self.version += 1;
        match object {
            None => self.objects.remove(key),
            Some(value) => {
                let labels = serde_json::from_value(value["metadata"]["labels"].clone()).unwrap_or_default();
                let (version, location) = (self.version, self.site_of(&value));
                let (json, digest) = Default::default();
                self.objects.insert(key.into(), Rc::new(Stored { value, version, location, labels, json, digest }))
            }
        };
        // A workload's status counts its pods, so it changes with them.
        for workload in [daemon_set::KEY, stateful_set::KEY] {
            if key.starts_with("Pod/") && !self.get(workload).is_null() {
                self.put(workload, Some(self.get(workload).clone()));
            }
        }
    }

    fn blank(&self, key: &str) -> Value {
        let (kind, name) = kind_and_name(&self.kinds, key);
        let metadata = json!({
            "name": name,
            "namespace": namespace_of(kind),
            "uid": name,
            "generation": 1,
            "creationTimestamp": time("08:00:00"),
        });
        json!({"apiVersion": kind.preferred_api_version(), "kind": kind.name, "metadata": metadata})
    }

    pub(super) fn site_of(&self, object: &Value) -> Location {
        let is_remote = self.remote_kinds.iter().any(|kind| object["kind"] == *kind) && object["home"] != true;
        if is_remote { Location::Workload } else { Location::Target }
    }

    /// The object as the API server sends it.
    pub(super) fn json<'a>(&self, stored: &'a Stored) -> &'a str {
        stored.json.get_or_init(|| {
            let (mut object, generation) = (stored.value.clone(), &stored.value["metadata"]["generation"]);
            rewrite(&mut object, &|key, text| {
                (key == "observedGeneration" && text == "current").then(|| generation.clone())
            });
            let counters = match object["kind"].as_str() {
                Some("DaemonSet") => Some(daemon_set::counters(self.all("Pod/").map(|(_, pod)| pod))),
                Some("StatefulSet") => Some(stateful_set::counters(self)),
                _ => None,
            };
            if let Some(mut status) = counters {
                merge(&mut status, &object["status"]);
                object["status"] = status;
            }
            object["metadata"]["resourceVersion"] = stored.version.to_string().into();
            drop_nulls(&mut object);
            object.to_string()
        })
    }
}

fn kind_and_name<'a>(kinds: &'a [Kind], key: &'a str) -> (&'a Kind, &'a str) {
    let (kind, name) = key.split_once('/').unwrap();
    (kinds.iter().find(|it| it.name == kind).unwrap_or_else(|| panic!("no kind for {key}")), name)
}

fn namespace_of(kind: &Kind) -> &'static str {
    if kind.scope == Scope::Cluster { "" } else { "ns" }
}

fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return target.clone_from(patch) };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        if value.is_null() {
            target.as_object_mut().unwrap().remove(key);
        } else {
            merge(&mut target[key], value);
        }
    }
}

/// Replaces the strings for which `new`, given a field's name and value, has something.
fn rewrite(value: &mut Value, new: &dyn Fn(&str, &str) -> Option<Value>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, new)),
        Value::Object(fields) => {
            for (key, value) in fields {
                match value.as_str().and_then(|text| new(key, text)) {
                    Some(replacement) => *value = replacement,
                    None => rewrite(value, new),
                }
            }
        }
        _ => {}
    }
}
