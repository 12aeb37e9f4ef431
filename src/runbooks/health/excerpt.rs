//! Cuts an object of any kind down to the fields that say how it is, and what it refers to.
//!
//! A field is kept by its name, so no setting, value or key of an unknown kind gets into a dump. An excerpt is still a
//! Kubernetes object, and its own excerpt.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{
    json::{fields, items, text, time},
    kinds::is_built_in,
    references, status, workload_hints,
};
use crate::{
    api::UNDO_ANNOTATION,
    cluster::{Kind, dump::drop_nulls},
    engine::marker::Marker,
    text::{clip, redact},
};

const MAX_DEPTH: usize = 8;
const MESSAGE_BYTES: usize = 4000;

const ANNOTATIONS: [&str; 7] = [
    "unsnag.dev/ignore",
    "argocd.argoproj.io/tracking-id",
    "cert-manager.io/inject-ca-from",
    "components.gke.io/component-name",
    "meta.helm.sh/",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
];

/// Free-form parts of a spec, and those that are another object's.
const NOT_IN_SPEC: [&str; 11] = [
    "claimRef",
    "containers",
    "data",
    "encryptedData",
    "env",
    "initContainers",
    "jobTemplate",
    "parameters",
    "stringData",
    "values",
    "versions",
];

const WORKLOAD: &[&str] =
    &["spec.replicas", "spec.template.metadata.labels", "status.numberReady", "status.readyReplicas"];

/// What the checks of Kubernetes' own kinds read beyond the conventions.
#[rustfmt::skip]
const OWN_FIELDS: [(&str, &[&str]); 15] = [
    ("APIService", &["spec.group"]),
    ("CronJob", &["status.lastSuccessfulTime"]),
    ("DaemonSet", WORKLOAD),
    ("Deployment", WORKLOAD),
    ("Ingress", &["spec.defaultBackend", "spec.rules", "spec.tls", "status.loadBalancer"]),
    ("IngressClass", &["spec.controller"]),
    ("Job", &["status.active"]),
    ("Node", &["spec.taints", "spec.unschedulable"]),
    ("PersistentVolume", &["spec.accessModes", "spec.capacity", "spec.claimRef.name", "spec.claimRef.namespace"]),
    ("PersistentVolumeClaim", &["spec.accessModes", "spec.resources", "spec.selector", "spec.storageClassName"]),
    ("PodDisruptionBudget", &["spec", "status.currentHealthy", "status.desiredHealthy", "status.disruptionsAllowed"]),
    ("ResourceSlice", &["spec.driver"]),
    ("Service", &["spec.clusterIP", "spec.ports", "spec.publishNotReadyAddresses", "spec.selector", "spec.type", "status.loadBalancer"]),
    ("StatefulSet", WORKLOAD),
    ("StorageClass", &["provisioner", "volumeBindingMode"]),
];

pub fn excerpt(kind: &Kind, mut object: Value) -> Value {
    drop_nulls(&mut object);
    let api_version = object["apiVersion"].as_str().filter(|version| kind.is(version, &kind.name));
    // Greenhouse's messages quote a kubeconfig that it cannot parse.
    let may_quote_secrets = kind.group == "greenhouse.sap" && kind.name == "Cluster";
    let of_status = |key: &str, value: &Value, depth| {
        if may_quote_secrets && key == "message" { Keep::Nothing } else { of_status(key, value, depth) }
    };
    let mut kept = json!({ "apiVersion": api_version.map_or_else(|| kind.preferred_api_version(), str::to_owned),
        "kind": kind.name,
        "metadata": metadata(&object["metadata"]),
        "spec": pruned(&object["spec"], 0, &of_spec),
        "status": pruned(&object["status"], 0, &of_status),
    });
    if is_built_in(&kind.group) {
        own_fields(&kind.name, &object, &mut kept);
    }
    drop_nulls(&mut kept);
    kept
}

fn own_fields(kind: &str, object: &Value, kept: &mut Value) {
    let paths = OWN_FIELDS.iter().filter(|(name, _)| *name == kind).flat_map(|(_, paths)| *paths);
    for path in paths {
        let value = path.split('.').fold(object, |parent, name| &parent[name]);
        if !value.is_null() {
            *path.split('.').fold(&mut *kept, entry) = value.clone();
        }
    }
    match kind {
        "DaemonSet" | "Deployment" | "StatefulSet" => kept["hints"] = workload_hints::of(object),
        "ResourceSlice" => {
            let devices = items(&object["spec"]["devices"]).map(|device| json!({"name": device["name"]}));
            *entry(entry(kept, "spec"), "devices") = devices.collect();
        }
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            kept["webhooks"] = items(&object["webhooks"]).map(webhook).collect();
        }
        _ => {}
    }
}

fn entry<'a>(parent: &'a mut Value, name: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = json!({});
    }
    &mut parent[name]
}

fn metadata(meta: &Value) -> Value {
    let texts = |of: &Value, names: &[&str]| -> Map<String, Value> {
        names
            .iter()
            .filter(|name| !of[**name].is_null())
            .map(|name| ((*name).to_owned(), text(&of[*name]).into()))
            .collect()
    };
    let pair = |(key, value): (&String, &Value)| (key.clone(), Value::from(clip(&text(value), 500)));
    let is_kept = |key: &str| ANNOTATIONS.iter().any(|kept| key.starts_with(kept)) || status::is_pause_annotation(key);
    let owner = |owner: &Value| {
        let mut kept = texts(owner, &["apiVersion", "kind", "name", "uid"]);
        kept.insert("controller".to_owned(), (owner["controller"] == true).into());
        Value::Object(kept)
    };
    let manager = |it: &Value| json!({"manager": text(&it["manager"]), "subresource": it["subresource"].as_str(), "time": time(&it["time"])});
    let marker = meta["annotations"][UNDO_ANNOTATION].as_str().map(|marker| {
        (UNDO_ANNOTATION.to_owned(), Marker::parse(marker).map(Marker::without_values).unwrap_or_default().into())
    });
    let mut kept = texts(meta, &["name", "generateName", "namespace", "uid"]);
    let others = [
        ("generation", json!(meta["generation"].as_i64())),
        ("creationTimestamp", json!(time(&meta["creationTimestamp"]))),
        ("deletionTimestamp", json!(time(&meta["deletionTimestamp"]))),
        ("labels", fields(&meta["labels"]).map(pair).collect()),
        ("annotations", fields(&meta["annotations"]).filter(|(key, _)| is_kept(key)).map(pair).chain(marker).collect()),
        ("finalizers", items(&meta["finalizers"]).map(text).collect()),
        ("ownerReferences", items(&meta["ownerReferences"]).map(owner).collect()),
        ("managedFields", items(&meta["managedFields"]).map(manager).collect()),
    ];
    kept.extend(others.into_iter().filter(|(_, value)| !is_empty(value)).map(|(key, value)| (key.to_owned(), value)));
    Value::Object(kept)
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

/// What becomes of a field.
enum Keep {
    Nothing,
    /// Whatever its own fields keep.
    Within,
    Value(Value),
}

fn pruned(value: &Value, depth: usize, rule: &dyn Fn(&str, &Value, usize) -> Keep) -> Value {
    match value {
        Value::Array(list) => list.iter().map(|it| pruned(it, depth, rule)).filter(|it| !is_empty(it)).collect(),
        Value::Object(map) if depth < MAX_DEPTH => {
            let kept = map.iter().map(|(key, value)| match rule(key, value, depth) {
                Keep::Nothing => (key, Value::Null),
                Keep::Within => (key, pruned(value, depth + 1, rule)),
                Keep::Value(value) => (key, value),
            });
            kept.filter(|(_, value)| !is_empty(value)).map(|(key, value)| (key.clone(), value)).collect()
        }
        _ => Value::Null,
    }
}

fn of_spec(key: &str, value: &Value, depth: usize) -> Keep {
    if NOT_IN_SPEC.contains(&key) || key.starts_with("values") && !key.ends_with("From") {
        Keep::Nothing
    } else if references::OF_SEVERAL.contains(&key) {
        // Plain text under such a key may be the secret itself.
        let name =
            |it: &Value| it["name"].as_str().filter(|name| references::is_name(name)).map(|name| json!({"name": name}));
        Keep::Value(items(value).chain(fields(value).map(|(_, it)| it)).filter_map(name).collect())
    } else if references::is_key(key, value) {
        Keep::Value(reference(value, depth))
    } else if depth <= 1 && status::is_switch(key) && text(value).len() <= 16 && !text(value).is_empty() {
        Keep::Value(value.clone())
    } else {
        Keep::Within
    }
}

/// Its names, and the references within it.
fn reference(value: &Value, depth: usize) -> Value {
    match value {
        Value::String(name) if references::is_name(name) => value.clone(),
        Value::Array(list) => list.iter().map(|it| reference(it, depth)).filter(|it| !is_empty(it)).collect(),
        _ => {
            let mut kept = pruned(value, depth + 1, &of_spec);
            for part in
                references::PARTS.into_iter().filter(|part| value[part].as_str().is_some_and(references::is_name))
            {
                *entry(&mut kept, part) = value[part].clone();
            }
            kept
        }
    }
}

fn of_status(key: &str, value: &Value, depth: usize) -> Keep {
    let message = |text: &str| Value::from(clip(&redact(text), MESSAGE_BYTES));
    match value {
        Value::String(_) if status::is_time_key(key) => Keep::Value(json!(time(value))),
        _ if status::is_about_the_past(key) || depth > status::MAX_DEPTH + 1 => Keep::Nothing,
        Value::String(text) if status::is_word_key(key) => Keep::Value(message(text)),
        Value::Bool(_) | Value::Number(_) if status::is_flag_key(key) => Keep::Value(value.clone()),
        Value::Array(list) if status::is_word_key(key) && list.iter().all(Value::is_string) => {
            Keep::Value(list.iter().filter_map(Value::as_str).take(8).map(message).collect())
        }
        Value::String(_) if depth == 0 && key.ends_with("Name") && references::is_key(key, value) => {
            Keep::Value(reference(value, depth))
        }
        Value::Object(_) if key.ends_with("Ref") => Keep::Value(reference(value, depth)),
        _ => Keep::Within,
    }
}

/// A URL may hold a credential, and of a CA only its end matters.
fn webhook(hook: &Value) -> Value {
    let config = &hook["clientConfig"];
    let bundle = config["caBundle"].as_str().and_then(|bundle| STANDARD.decode(bundle).ok()).unwrap_or_default();
    let certificates = x509_parser::pem::Pem::iter_from_buffer(&bundle).map_while(Result::ok);
    let ends = certificates.filter_map(|pem| Some(pem.parse_x509().ok()?.validity().not_after.timestamp()));
    let expires = ends.max().and_then(|end| Timestamp::from_second(end).ok()).or(time(&config["caExpires"]));
    let service = config["service"].is_object().then(|| reference(&config["service"], 0));
    json!({
        "name": text(&hook["name"]),
        "failurePolicy": hook["failurePolicy"].as_str(),
        "clientConfig": {"service": service, "caExpires": expires},
    })
}
