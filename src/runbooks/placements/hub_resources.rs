//! Compares the latest resource snapshot with what is on the hub now.
//!
//! It reads objects of any kind, Secrets too. They are compared and dropped, and only names are kept.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::objects::{Namespaced, Placement, ResourceSelector, ResourceSnapshot, children};
use crate::{
    api::{Selector, Target},
    cluster::{ApiError, ApiServer, Meta, Query, ReadError, Reader, Resource, Scope, dump::drop_nulls},
    text::some_of,
};

const INDEX: &str = "kubernetes-fleet.io/resource-index";
/// Fleet places these from any namespace that is selected. For other kinds that depends on the hub's settings.
const USUAL_KINDS: [(&str, &str); 6] = [
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "Service"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "StatefulSet"),
];
const DROPPED_ANNOTATIONS: [&str; 2] =
    ["kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision"];

pub struct Difference {
    /// Such as `ConfigMap shop/prices differs in data`.
    pub text: String,
    /// `None` if nothing tells.
    pub since: Option<Timestamp>,
    /// A later snapshot has passed it over, so the hub is likely set to.
    pub may_be_skipped: bool,
}

/// By `apiVersion`, kind, namespace and name.
type Objects = BTreeMap<[String; 4], Value>;

fn key_of(object: &Value) -> [String; 4] {
    let meta = &object["metadata"];
    [&object["apiVersion"], &object["kind"], &meta["namespace"], &meta["name"]]
        .map(|field| field.as_str().unwrap_or_default().to_owned())
}

/// Under the External strategy a snapshot is meant to lag, and files hold no resources.
pub async fn differences(
    reader: &Reader,
    placement: &Placement,
    latest: Option<&ResourceSnapshot>,
) -> Result<Vec<Difference>, ReadError> {
    let index = latest.and_then(|snapshot| snapshot.metadata.label(INDEX));
    let is_expected = !placement.is_external() && !placement.metadata.is_deleting();
    let Some((server, index)) = reader.server().zip(index).filter(|_| is_expected) else { return Ok(Vec::new()) };
    let placed = read_snapshot(reader, placement, index).await?;
    let mut differences = Vec::new();
    let mut on_hub = Objects::new();
    for list in lists_to_make(placement, &placed) {
        let what = format!("the hub's {}s, to compare them with the snapshot", list.kind);
        let Some(objects) = reader.optional(&what, list.read(server).await.map_err(Into::into))?.into_found() else {
            continue;
        };
        let gone = placed.keys().filter(|key| list.covers(key) && !objects.contains_key(*key));
        differences.extend(gone.map(|key| describe(key, "is no longer on the hub", None)));
        on_hub.extend(objects);
    }
    for (key, object) in &on_hub {
        let meta: Meta = serde_json::from_value(object["metadata"].clone()).unwrap_or_default();
        let how = match placed.get(key).map(|copy| changed_fields(copy, object)) {
            Some(fields) if !fields.is_empty() => format!("differs in {}", some_of(fields)),
            None if is_to_be_placed(placement, &placed, key, &meta, object) => "is not in the snapshot".to_owned(),
            Some(_) | None => continue,
        };
        let taken = latest.and_then(|snapshot| snapshot.metadata.creation_timestamp);
        let may_be_skipped = !placed.contains_key(key) && meta.last_changed().max(meta.creation_timestamp) < taken;
        differences.push(Difference {
            may_be_skipped,
            ..describe(key, &how, meta.last_changed().max(meta.creation_timestamp))
        });
    }
    Ok(differences)
}

fn describe([_, kind, namespace, name]: &[String; 4], how: &str, since: Option<Timestamp>) -> Difference {
    let target = Target { kind: kind.clone(), namespace: namespace.clone(), name: name.clone(), ..Target::default() };
    Difference { text: format!("{target} {how}"), since, may_be_skipped: false }
}

/// A large snapshot comes in parts, of which only the first is labelled as the latest.
async fn read_snapshot(reader: &Reader, placement: &Placement, index: &str) -> Result<Objects, ReadError> {
    let kind = if placement.is_namespaced() { Namespaced::<ResourceSnapshot>::KIND } else { ResourceSnapshot::KIND };
    let mut query = Query { namespace: placement.metadata.namespace.clone(), ..children(placement.name()) };
    query.labels.match_labels.insert(INDEX.to_owned(), index.to_owned());
    let mut placed = Objects::new();
    let mut take = |json: &str| {
        let part: Value = serde_json::from_str(json).unwrap_or_default();
        let objects = part["spec"]["selectedResources"].as_array().into_iter().flatten();
        placed.extend(objects.map(|object| (key_of(object), object.clone())));
    };
    reader.scan(kind, &query, &mut take).await?;
    Ok(placed)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct List {
    api_version: String,
    kind: String,
    namespace: String,
}

impl List {
    fn covers(&self, [api_version, kind, namespace, _]: &[String; 4]) -> bool {
        (api_version, kind, namespace) == (&self.api_version, &self.kind, &self.namespace)
    }

    async fn read(&self, server: &dyn ApiServer) -> Result<Objects, ApiError> {
        let kind = server.find_kind(&self.api_version, &self.kind).await?;
        let mut objects = Objects::new();
        let mut take = |json: &str| {
            if let Ok(mut object @ Value::Object(_)) = serde_json::from_str(json) {
                // The items of a list do not repeat these.
                (object["apiVersion"], object["kind"]) = (json!(self.api_version), json!(self.kind));
                objects.insert(key_of(&object), object);
            }
        };
        if kind.scope == Scope::Cluster || !self.namespace.is_empty() {
            server.list(&kind, &Query::within(&self.namespace), &mut take).await?;
        }
        Ok(objects)
    }
}

impl ResourceSelector {
    fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version).trim_start_matches('/').to_owned()
    }

    fn selects(&self, kind: &str, name: &str, labels: &crate::cluster::Labels) -> bool {
        let by_labels: &Selector = &self.label_selector;
        self.kind == kind && if self.name.is_empty() { by_labels.matches(labels) } else { self.name == name }
    }
}

/// The placed namespaces whose contents are placed too.
fn whole_namespaces<'a>(placement: &Placement, placed: &'a Objects) -> impl Iterator<Item = &'a String> {
    let takes_contents = |it: &ResourceSelector| ["", "NamespaceWithResources"].contains(&it.selection_scope.as_str());
    let mut of_namespaces = placement.spec.resource_selectors.iter().filter(|it| it.kind == "Namespace");
    let are_whole = of_namespaces.all(takes_contents);
    placed.keys().filter(move |[_, kind, ..]| are_whole && kind == "Namespace").map(|[.., name]| name)
}

fn lists_to_make(placement: &Placement, placed: &Objects) -> BTreeSet<List> {
    let list = |api_version: &str, kind: &str, namespace: &str| List {
        api_version: api_version.to_owned(),
        kind: kind.to_owned(),
        namespace: namespace.to_owned(),
    };
    let of_placed = placed.keys().map(|[api_version, kind, namespace, _]| list(api_version, kind, namespace));
    let selectors = placement.spec.resource_selectors.iter();
    let selected = selectors.map(|it| list(&it.api_version(), &it.kind, &placement.metadata.namespace));
    let contents = whole_namespaces(placement, placed)
        .flat_map(|namespace| USUAL_KINDS.map(|(api_version, kind)| list(api_version, kind, namespace)));
    of_placed.chain(selected).chain(contents).collect()
}

fn is_to_be_placed(placement: &Placement, placed: &Objects, key: &[String; 4], meta: &Meta, object: &Value) -> bool {
    let [api_version, kind, namespace, name] = key;
    let is_selected = *namespace == placement.metadata.namespace
        && placement.spec.resource_selectors.iter().any(|it| it.selects(kind, name, &meta.labels));
    let is_within =
        USUAL_KINDS.contains(&(api_version, kind)) && whole_namespaces(placement, placed).any(|it| it == namespace);
    let is_reserved =
        kind == "Namespace" && (name == "default" || name.starts_with("kube-") || name.starts_with("fleet-"));
    let is_generated = name == "kube-root-ca.crt"
        || object["type"] == "kubernetes.io/service-account-token"
        || !meta.owner_references.is_empty();
    (is_selected || is_within) && !is_reserved && !is_generated && !meta.is_deleting()
}

/// The names of the top-level fields that differ, once all is left out that Fleet leaves out.
fn changed_fields(copy: &Value, object: &Value) -> Vec<String> {
    let comparable = |object: &Value| {
        let mut fields = object.as_object().cloned().unwrap_or_default();
        let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.retain(|key, _| !DROPPED_ANNOTATIONS.contains(&key.as_str()));
        fields.retain(|name, _| name != "metadata" && name != "status");
        fields.insert("annotations".to_owned(), annotations.into());
        fields.insert("labels".to_owned(), object["metadata"]["labels"].clone());
        let mut fields = Value::Object(fields);
        for path in own_to_each_cluster(object) {
            fields.pointer_mut(&path).map(Value::take);
        }
        drop_nulls(&mut fields);
        fields
    };
    let (copy, object) = (comparable(copy), comparable(object));
    let names: BTreeSet<_> = [&copy, &object].into_iter().flat_map(Value::as_object).flat_map(|it| it.keys()).collect();
    names.into_iter().filter(|name| copy[*name] != object[*name]).cloned().collect()
}

/// The fields that each cluster assigns for itself, which Fleet takes out.
fn own_to_each_cluster(object: &Value) -> Vec<String> {
    match object["kind"].as_str() {
        Some("Service") => {
            let ports = (0..object["spec"]["ports"].as_array().map_or(0, Vec::len))
                .map(|at| format!("/spec/ports/{at}/nodePort"));
            ["clusterIP", "clusterIPs", "healthCheckNodePort"]
                .iter()
                .map(|field| format!("/spec/{field}"))
                .chain(ports)
                .collect()
        }
        Some("Job") => {
            let labels = ["controller-uid", "batch.kubernetes.io~1controller-uid"]
                .map(|key| format!("/spec/template/metadata/labels/{key}"));
            labels.into_iter().chain(["/spec/selector".to_owned()]).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    #[rustfmt::skip]
    fn only_what_fleet_would_place_counts_as_a_change() {
        for (copy, on_hub, expected) in [
            ("{data: {a: b}}", "{data: {a: b}, status: {}, metadata: {uid: u, annotations: {deployment.kubernetes.io/revision: '2'}}}", ""),
            ("{data: {a: b}}", "{data: {a: b, c: d}, metadata: {labels: {e: f}}}", "data labels"),
            ("{kind: Service, spec: {ports: [{port: 80}]}}", "{kind: Service, spec: {clusterIP: a, ports: [{port: 80, nodePort: 1}]}}", ""),
            ("{kind: Service, spec: {ports: [{port: 80}]}}", "{kind: Service, spec: {ports: [{port: 81}]}}", "spec"),
            ("{kind: Service, spec: {selector: {a: b}}}", "{kind: Service, spec: {selector: {a: b, c: d}}}", "spec"),
            ("{kind: Job, spec: {selector: {matchLabels: {}}}}", "{kind: Job, spec: {selector: {matchLabels: {controller-uid: u}}}}", ""),
        ] {
            assert_eq!(changed_fields(&yaml(copy), &yaml(on_hub)).join(" "), expected, "{on_hub}");
        }
    }
}
