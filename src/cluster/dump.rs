//! Objects from files or from a dump of `collect`, indexed to answer the same requests as a cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use kube::core::SelectorExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Interned, Interner, Kind, Labels, Query, ReadError, Scope, Served, Unread, decode, documents::Document, logs::Logs,
    packed::Packed,
};
use crate::{api::Selector, text::quote};

/// The cluster of objects whose files do not name one.
pub const FILES: &str = "files";
/// The name of the cluster that we run in, where no kubeconfig gives it one.
pub const IN_CLUSTER: &str = "in-cluster";

/// Whether `--context` would take a cluster's name.
pub fn is_context(name: &str) -> bool {
    ![IN_CLUSTER, FILES, ""].contains(&name)
}

/// The name under which a dump keeps the excerpts of a cluster's objects, apart from the views of the same objects.
pub(super) fn excerpts_of(cluster: &str) -> String {
    format!("{cluster}/excerpts")
}

pub(super) const DUMP_KIND: &str = "Dump";
pub(super) const FORMAT: u64 = 1;
const NAMESPACE: &str = "metadata.namespace";
const INDEXED: [&str; 3] = [NAMESPACE, "type", "spec.nodeName"];
/// Heartbeats count too: when all else stands still, only they show how long it has.
const TIME_FIELDS: [&str; 9] = [
    "creationTimestamp",
    "lastTransitionTime",
    "lastTimestamp",
    "eventTime",
    "lastObservedTime",
    "startedAt",
    "finishedAt",
    HEARTBEATS[0],
    HEARTBEATS[1],
];
const HEARTBEATS: [&str; 2] = ["lastHeartbeatTime", "lastReceivedHeartbeat"];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Failure {
    pub cluster: String,
    pub request: String,
    pub error: ReadError,
}

#[derive(Deserialize)]
struct Header {
    time: Timestamp,
    clusters: Vec<String>,
    #[serde(default)]
    failures: Vec<Failure>,
    #[serde(default)]
    unread: Vec<Unread>,
    tally: Option<Tally>,
    #[serde(default)]
    findings: Vec<Value>,
    #[serde(default)]
    waiting: Vec<(Value, Timestamp)>,
    #[serde(default)]
    coverage: BTreeMap<String, Coverage>,
}

/// What `collect` was asked about in one cluster, and which lists its excerpts come from.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Coverage {
    /// Empty for all.
    pub namespace: String,
    /// Whether what has no namespace was left out.
    pub is_for_namespace_alone: bool,
    pub only: Option<String>,
    pub selector: Option<Selector>,
    pub kinds: Vec<Served>,
    /// Each is a kind as kubectl names it, and a namespace.
    pub listed: BTreeSet<(String, String)>,
    pub skipped: Vec<Unread>,
}

/// What a survey looked at. A dump holds only some of that, so it keeps the counts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// How many targets of each kind.
    pub checked: BTreeMap<String, usize>,
    /// How many more are annotated to be ignored.
    pub ignored: usize,
    /// The kinds of Runbooks that are not installed.
    #[serde(default, rename = "notServed", skip_serializing_if = "BTreeSet::is_empty")]
    pub not_served: BTreeSet<String>,
    /// The kinds that were there, and were not judged.
    #[serde(default, rename = "notChecked")]
    pub not_checked: BTreeSet<String>,
    /// The caller's own Runbooks that looked, each with the digest of its spec.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub runbooks: BTreeSet<String>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        other.checked.into_iter().for_each(|(kind, more)| *self.checked.entry(kind).or_default() += more);
        self.ignored += other.ignored;
        self.not_served.extend(other.not_served);
        self.not_checked.extend(other.not_checked);
        self.runbooks.extend(other.runbooks);
    }

    pub fn seen(&self) -> usize {
        self.checked.values().sum::<usize>() + self.ignored
    }
}

struct Entry {
    /// Its number among the table's texts.
    json: usize,
    labels: Interned<Labels>,
    /// The values of the fields that are indexed.
    fields: [String; INDEXED.len()],
}

#[derive(Default)]
struct Table {
    api_version: String,
    entries: Vec<Entry>,
    texts: Packed,
    interner: Interner,
    by_name: HashMap<(String, String), usize>,
    /// By label, and by indexed field. A field's name starts with a dot, as no label's can.
    by_tag: HashMap<(String, String), BTreeSet<usize>>,
}

#[derive(Default)]
pub struct Dump {
    kinds: Vec<Kind>,
    /// By cluster, group and kind.
    tables: BTreeMap<[String; 3], Table>,
    failures: HashMap<(String, String), ReadError>,
    collected_at: Option<Timestamp>,
    newest: Option<Timestamp>,
    last_heartbeat: Option<Timestamp>,
    pub tally: Option<Tally>,
    /// What Runbooks found. Their objects may hold credentials, and are not collected.
    pub findings: Vec<Value>,
    /// What they would have found after a longer wait, and since when it had waited.
    pub waiting: Vec<(Value, Timestamp)>,
    pub coverage: BTreeMap<String, Coverage>,
    pub logs: Logs,
    /// The clusters to diagnose. Workload clusters are reached only through their targets.
    pub clusters: BTreeSet<String>,
    pub unread: Vec<Unread>,
}

impl Dump {
    pub fn of_kinds(kinds: Vec<Kind>) -> Self {
        Self { kinds, ..Self::default() }
    }

    pub fn add(&mut self, origin: &str, document: Document) {
        let field = |name: &str| document.fields.get(name).and_then(Value::as_str).unwrap_or_default();
        if field("kind") == DUMP_KIND && field("apiVersion").starts_with("unsnag.dev/") {
            if let Err(why) = self.add_collected(document) {
                self.unread.push(Unread { what: origin.to_owned(), why });
            }
        } else {
            self.unread.extend(document.defect().map(|why| Unread { what: origin.to_owned(), why }));
            let is_object = |object: &Value| object["kind"].is_string() && object["metadata"].is_object();
            for object in document.into_objects().filter(is_object) {
                self.clusters.insert(FILES.to_owned());
                self.insert(FILES, object);
            }
        }
    }

    fn add_collected(&mut self, document: Document) -> Result<(), String> {
        if document.fields.get("format").and_then(Value::as_u64) != Some(FORMAT) {
            return Err(format!("this release reads dumps of format {FORMAT}; use the one that wrote it"));
        }
        let header: Header = decode(&Value::Object(document.fields).to_string())?;
        self.collected_at = self.collected_at.max(Some(header.time));
        self.clusters.extend(header.clusters);
        header.tally.into_iter().for_each(|tally| self.tally.get_or_insert_default().add(tally));
        self.unread.extend(header.unread);
        self.findings.extend(header.findings);
        self.waiting.extend(header.waiting);
        self.add_coverage(header.coverage);
        self.failures.extend(header.failures.into_iter().map(|it| ((it.cluster, it.request), it.error)));
        for item in document.items.into_texts() {
            #[derive(Deserialize)]
            struct Item {
                cluster: String,
                object: Value,
            }
            let item: Item = decode(&item)?;
            self.insert(&item.cluster, item.object);
        }
        Ok(())
    }

    /// Of two dumps of one cluster, all that either holds is asked about.
    fn add_coverage(&mut self, coverage: BTreeMap<String, Coverage>) {
        for (cluster, mut new) in coverage {
            if let Some(known) = self.coverage.remove(&cluster) {
                let more = known.kinds.into_iter().filter(|kind| !new.kinds.contains(kind)).collect();
                let (kinds, skipped) = ([new.kinds, more].concat(), [new.skipped, known.skipped].concat());
                new = Coverage { kinds, skipped, listed: &new.listed | &known.listed, ..Coverage::default() };
            }
            self.coverage.insert(cluster, new);
        }
    }

    fn insert(&mut self, cluster: &str, mut object: Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let api_version = text(&object["apiVersion"]).replace("events.k8s.io/", "");
        let kind = Kind::declared(&api_version, &text(&object["kind"]));
        if kind.name == "Secret" {
            // A key with no value is an empty key, and that is not the same as none.
            let values =
                object.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut());
            values.filter(|value| value.is_null()).for_each(|value| *value = "".into());
        }
        drop_nulls(&mut object);
        self.newest = self.newest.max(newest_time(&object, &TIME_FIELDS));
        self.last_heartbeat = self.last_heartbeat.max(newest_time(&object["status"], &HEARTBEATS));
        let meta = &object["metadata"];
        let labels = meta["labels"].as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value)));
        let (mut labels, fields) =
            (Interned::from(Labels::from_iter(labels)), INDEXED.map(|path| field(&object, path)));

        let table = self.tables.entry(table_key(cluster, &kind)).or_default();
        table.api_version = api_version;
        let key = (text(&meta["namespace"]), text(&meta["name"]));
        let position = *table.by_name.entry(key).or_insert(table.entries.len());
        for tag in tags(&labels, INDEXED.into_iter().zip(fields.clone())) {
            table.by_tag.entry(tag).or_default().insert(position);
        }
        table.interner.intern(&mut labels);
        let entry = Entry { json: table.texts.push(&object.to_string()), labels, fields };
        match table.entries.get_mut(position) {
            Some(earlier_copy) => *earlier_copy = entry,
            None => table.entries.push(entry),
        }
    }

    /// When the dump was collected, or else the newest time that its objects tell.
    pub fn time(&self) -> Option<Timestamp> {
        self.collected_at.or(self.newest)
    }

    /// Whether anything shows that the files were saved after this time, and not just that nothing has happened since.
    pub fn has_clock_after(&self, time: Timestamp) -> bool {
        self.collected_at.is_some() || self.last_heartbeat > Some(time)
    }

    /// In a collected dump, what is absent did not exist.
    pub fn is_collected(&self, cluster: &str) -> bool {
        cluster != FILES
    }

    /// Files tell no plural, and only their objects show the scope.
    pub fn kinds_in_files(&self) -> Vec<Served> {
        let served = |([_, _, name], table): (&[String; 3], &Table)| {
            let known = self.kinds.iter().find(|it| it.is(&table.api_version, name) && it.scope != Scope::Unknown);
            Served {
                api_version: table.api_version.clone(),
                kind: name.clone(),
                plural: known.map_or_else(|| name.to_lowercase(), |known| known.plural.to_string()),
                namespaced: table.by_name.keys().any(|(namespace, _)| !namespace.is_empty()),
                short_names: Vec::new(),
            }
        };
        self.tables.iter().filter(|([cluster, ..], _)| cluster == FILES).map(served).collect()
    }

    pub fn has(&self, cluster: &str, kind: &Kind, namespace: &str) -> bool {
        matches!(self.table(cluster, kind, namespace), Ok(Some(_)))
    }

    pub fn failure(&self, cluster: &str, request: &str) -> Option<ReadError> {
        self.failures.get(&(cluster.to_owned(), request.to_owned())).cloned()
    }

    fn table(&self, cluster: &str, kind: &Kind, namespace: &str) -> Result<Option<&Table>, ReadError> {
        let covers = |table: &&Table| {
            namespace.is_empty() || table.by_tag.contains_key(&(format!(".{NAMESPACE}"), namespace.to_owned()))
        };
        let table = self.tables.get(&table_key(cluster, kind)).filter(covers);
        if table.is_some() || self.is_collected(cluster) {
            return Ok(table);
        }
        let scope = match (kind.scope, namespace) {
            (Scope::Cluster, _) => String::new(),
            (_, "") => " -A".to_owned(),
            _ => format!(" -n {}", quote(namespace)),
        };
        Err(ReadError::NotInFiles(match &*kind.name {
            "Secret" => "unsnag collect".to_owned(),
            _ => format!("kubectl get {}{scope} -o yaml", kind.qualified()),
        }))
    }

    pub fn get(&self, cluster: &str, kind: &Kind, namespace: &str, name: &str) -> Result<Option<String>, ReadError> {
        let Some(table) = self.table(cluster, kind, namespace)? else { return Ok(None) };
        let position = table.by_name.get(&(namespace.to_owned(), name.to_owned()));
        Ok(position.and_then(|position| table.entries.get(*position)).and_then(|entry| table.texts.get(entry.json)))
    }

    pub fn list(&self, cluster: &str, kind: &Kind, query: &Query, each: &mut dyn FnMut(&str)) -> Result<(), ReadError> {
        let Some(table) = self.table(cluster, kind, &query.namespace)? else { return Ok(()) };
        let namespace = (!query.namespace.is_empty()).then(|| (NAMESPACE, query.namespace.clone()));
        let (indexed, other): (Vec<_>, Vec<_>) =
            namespace.into_iter().chain(query.field.clone()).partition(|(field, _)| INDEXED.contains(field));
        // Starting from the rarest tag keeps a whole diagnosis linear in the size of the dump.
        let rarest = tags(&query.labels.match_labels, indexed.iter().cloned()).map(|tag| table.by_tag.get(&tag));
        let candidates: Vec<&Entry> = match rarest.min_by_key(|positions| positions.map(BTreeSet::len)) {
            Some(positions) => positions.into_iter().flatten().filter_map(|at| table.entries.get(*at)).collect(),
            None => table.entries.iter().collect(),
        };
        let selector = query.labels.compiled();
        let is_selected = |entry: &&Entry| {
            let has = |(path, value): &(&str, String)| INDEXED.iter().zip(&entry.fields).any(|it| it == (path, value));
            selector.matches(&entry.labels) && indexed.iter().all(has)
        };
        let has_field = |json: &str, (path, value): &(&str, String)| {
            serde_json::from_str(json).is_ok_and(|object: Value| field(&object, path) == *value)
        };
        let texts = candidates.into_iter().filter(is_selected).filter_map(|entry| table.texts.get(entry.json));
        texts.filter(|json| other.iter().all(|it| has_field(json, it))).for_each(|json| each(&json));
        Ok(())
    }
}

fn tags<'a>(
    labels: &Labels,
    fields: impl Iterator<Item = (&'a str, String)>,
) -> impl Iterator<Item = (String, String)> {
    labels.clone().into_iter().chain(fields.map(|(path, value)| (format!(".{path}"), value)))
}

fn table_key(cluster: &str, kind: &Kind) -> [String; 3] {
    [cluster, &kind.group, &kind.name].map(str::to_owned)
}

/// As a field selector sees it, to which an absent field is empty.
fn field(object: &Value, path: &str) -> String {
    match path.split('.').fold(object, |parent, name| &parent[name]) {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// To Kubernetes, a null field is an absent one.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, value| {
            drop_nulls(value);
            !value.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Among the fields of these names, at any depth.
pub fn newest_time(value: &Value, names: &[&str]) -> Option<Timestamp> {
    match value {
        Value::Object(fields) => {
            let time = |(key, value): (&String, &Value)| match value.as_str() {
                Some(text) if names.contains(&key.as_str()) => text.parse().ok(),
                _ => newest_time(value, names),
            };
            fields.iter().filter_map(time).max()
        }
        Value::Array(items) => items.iter().filter_map(|item| newest_time(item, names)).max(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cluster::Resource, objects::Pod};
    use serde_json::json;

    #[test]
    fn any_field_can_be_selected() {
        let mut dump = Dump::of_kinds(vec![Pod::KIND.clone()]);
        for (name, phase) in [("a", "Running"), ("b", "Failed")] {
            let pod =
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "status": {"phase": phase}});
            dump.insert(FILES, pod);
        }
        for (query, expected) in [
            (Query::all().with_field("status.phase", "Failed"), 1),
            (Query::all().named("a"), 1),
            (Query::on_node(""), 2),
            (Query::on_node("n"), 0),
        ] {
            let mut found = 0;
            dump.list(FILES, Pod::KIND, &query, &mut |_| found += 1).unwrap();
            assert_eq!(found, expected, "{query}");
        }
    }
}
