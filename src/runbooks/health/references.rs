//! The other objects that one names in its fields.

use serde_json::Value;

use super::json::{fields, items, text};

/// The fields of a reference.
pub const PARTS: [&str; 7] = ["name", "refName", "namespace", "kind", "apiVersion", "apiGroup", "group"];

/// Keys whose value is a name, though they do not end in `Name` or `Ref`.
const BARE_NAMES: [&str; 6] = ["cluster", "issuer", "source", "storageClass", "storageLocation", "targetNamespace"];
/// Keys whose value is a reference, though they do not end in `Ref`.
const BARE_REFERENCES: [&str; 9] = [
    "cluster",
    "dataSource",
    "dependsOn",
    "destination",
    "metadata",
    "service",
    "substituteFrom",
    "target",
    "valuesFrom",
];

/// Keys whose value is a list or a map of references. An excerpt has a list.
pub const OF_SEVERAL: [&str; 2] = ["configMaps", "secrets"];

/// The kind that a key means when its reference names none.
const DEFAULT_KINDS: [(&str, &str); 5] = [
    ("backend", "service"),
    ("parent", "gateway"),
    ("scaletarget", "deployment"),
    ("secretkey", "secret"),
    ("volume", "persistentvolume"),
];

/// While one of these fails, the object cannot do its job, whatever its own status says.
const NEEDED: [&str; 4] = ["backendRefs", "chartRef", "parentRefs", "sourceRef"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub kind: KindHint,
    /// Empty unless it is given.
    pub group: String,
    pub namespace: String,
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KindHint {
    Named(String),
    /// Its key in lower case, such as `secretstore` for `secretStoreRef`.
    FromKey(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Needs,
    Uses,
    /// Its controller may write a Secret or ConfigMap of this name.
    Writes,
    /// It has been set aside for that object, as a host is for a machine.
    Serves,
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.len() <= 253 && text.chars().all(|c| c.is_ascii_alphanumeric() || "-./:".contains(c))
}

pub fn is_key(key: &str, value: &Value) -> bool {
    let has_suffix = |suffixes: &[&str]| suffixes.iter().any(|suffix| key.ends_with(suffix));
    match value {
        Value::String(_) => {
            (has_suffix(&["Name", "Ref"]) && !key.to_lowercase().contains("user")) || BARE_NAMES.contains(&key)
        }
        _ => {
            has_suffix(&["Ref", "Refs", "Reference", "Secret", "ConfigMap"])
                || BARE_REFERENCES.contains(&key)
                || OF_SEVERAL.contains(&key)
        }
    }
}

/// From an excerpt.
pub fn read(object: &Value) -> Vec<Reference> {
    let mut found = Vec::new();
    collect(&object["spec"], object, &mut found);
    collect(&object["status"], object, &mut found);
    found.sort();
    found.dedup();
    found
}

fn collect(value: &Value, object: &Value, found: &mut Vec<Reference>) {
    items(value).for_each(|item| collect(item, object, found));
    for (key, value) in fields(value) {
        if is_key(key, value) {
            let values = items(value).chain((!value.is_array()).then_some(value));
            found.extend(values.filter_map(|value| reference(key, value, object)));
        }
        collect(value, object, found);
    }
}

fn reference(key: &str, value: &Value, object: &Value) -> Option<Reference> {
    let name = [value, &value["name"], &value["refName"]].into_iter().find_map(Value::as_str)?;
    let (namespace, name) = name
        .split_once('/')
        .map_or((text(&value["namespace"]), name), |(namespace, name)| (namespace.to_owned(), name));
    let stem = ["Refs", "Ref", "Reference", "CRName", "Name"]
        .iter()
        .find_map(|suffix| key.strip_suffix(suffix))
        .unwrap_or(key)
        .to_lowercase();
    let own_kind = text(&object["kind"]);
    let kind = match (value["kind"].as_str(), DEFAULT_KINDS.iter().find(|(word, _)| *word == stem)) {
        (Some(kind), _) => KindHint::Named(kind.to_owned()),
        (None, _) if key == "dependsOn" => KindHint::Named(own_kind.clone()),
        (None, Some((_, kind))) => KindHint::FromKey((*kind).to_owned()),
        (None, None) => KindHint::FromKey(stem),
    };
    let is_about_secrets = ["Secret", "Certificate"].iter().any(|word| own_kind.contains(word));
    let is_output = ["destination", "metadata", "secretName", "target"].contains(&key) && is_about_secrets;
    let role = if is_output || key.starts_with("write") {
        Role::Writes
    } else if key == "consumerRef" {
        Role::Serves
    } else if NEEDED.contains(&key) {
        Role::Needs
    } else {
        Role::Uses
    };
    let of_version = text(&value["apiVersion"]).split_once('/').map(|(group, _)| group.to_owned());
    let group = of_version.unwrap_or_else(|| text(&value["apiGroup"]) + &text(&value["group"]));
    Some(Reference { kind, group, namespace, name: name.to_owned(), role })
}

impl Reference {
    pub fn is_to_a_secret(&self) -> bool {
        match &self.kind {
            KindHint::Named(kind) => kind == "Secret",
            KindHint::FromKey(stem) => stem.ends_with("secret") || stem.ends_with("secretkey"),
        }
    }
}
