//! How one pod differs from another, field by field. No value leaves this file, since any may be a credential.

use std::collections::BTreeSet;

use serde_json::Value;

use super::fields::{self, Coverage};
use crate::{
    api::Rollout,
    text::{clip, one_line},
};

const SHOWN: usize = 24;
/// Annotations by which a pod asks its node for something.
const NODE_ANNOTATIONS: [&str; 6] = [
    "k8s.v1.cni.cncf.io/networks",
    "v1.multus-cni.io/default-network",
    "cni.projectcalico.org/ipAddrs",
    "cni.projectcalico.org/ipv",
    "cdi.k8s.io/",
    "io.kubernetes.cri",
];

#[derive(Debug, PartialEq)]
pub struct Change {
    /// Such as `containers[agent].image`.
    pub field: String,
    pub coverage: Coverage,
}

/// One sorted field of a pod, or one that no rule knows.
struct Leaf<'a> {
    path: String,
    field: String,
    value: &'a Value,
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::String(text) => text.is_empty(),
        // An empty object can still choose something, as a volume's source does.
        Value::Object(_) | Value::Bool(_) | Value::Number(_) => false,
    }
}

fn collect<'a>(value: &'a Value, path: &str, field: &str, leaves: &mut Vec<Leaf<'a>>) {
    let join = |parent: &str, name: &str| if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") };
    match value {
        _ if is_empty(value) => {}
        Value::Object(parts) if path.is_empty() || fields::has_parts(path) => {
            for (name, part) in parts {
                let sorted_as = if name == "initContainers" { "containers" } else { name };
                collect(part, &join(path, sorted_as), &join(field, name), leaves);
            }
        }
        Value::Array(items) if fields::has_parts(path) => {
            for item in items {
                let name = item["mountPath"].as_str().or(item["name"].as_str()).unwrap_or_default();
                // Admission gives this volume another name in each pod.
                let name = if name.starts_with("kube-api-access-") { "kube-api-access" } else { name };
                collect(item, path, &format!("{field}[{name}]"), leaves);
            }
        }
        _ => leaves.push(Leaf { path: path.to_owned(), field: field.to_owned(), value }),
    }
}

fn leaves(pod: &Value) -> Vec<Leaf<'_>> {
    let mut leaves = Vec::new();
    collect(&pod["spec"], "", "", &mut leaves);
    leaves.retain(|leaf| !leaf.path.ends_with(".name"));
    leaves
}

/// Every field of a template, for rings to compare.
pub fn fields_of(template: &Value) -> crate::engine::Fields {
    let (mut fields, mut all) = (crate::engine::Fields::default(), Vec::new());
    collect(&template["spec"], "", "", &mut all);
    // An item with nothing but a name, such as an empty variable, is a field too.
    let says_nothing = |leaf: &Leaf| {
        let item = leaf.field.strip_suffix("].name").map(|item| format!("{item}]."));
        item.is_some_and(|item| all.iter().any(|other| other.field != leaf.field && other.field.starts_with(&item)))
    };
    for leaf in all.iter().filter(|leaf| !says_nothing(leaf)) {
        match leaf.value.as_str().filter(|_| leaf.path == "containers.image") {
            Some(image) => drop(fields.images.insert(leaf.field.clone(), image.to_owned())),
            None => {
                let value = fields.values.entry(leaf.field.clone()).or_default();
                *value = crate::text::digest(&[value, &leaf.value.to_string()]);
            }
        }
    }
    for part in ["annotations", "labels"] {
        for (key, value) in template["metadata"][part].as_object().into_iter().flatten() {
            fields.values.insert(format!("metadata.{part}[{key}]"), crate::text::digest(&[&value.to_string()]));
        }
    }
    fields
}

/// Both are pods or templates, with `metadata` and `spec`.
pub fn between(old: &Value, new: &Value) -> Vec<Change> {
    let (old_leaves, new_leaves) = (leaves(old), leaves(new));
    let mut changes = Vec::new();
    for leaf in &new_leaves {
        if old_leaves.iter().any(|old| old.field == leaf.field && old.value == leaf.value) {
            continue;
        }
        let coverage = match fields::rule(&leaf.path).map(|rule| rule.coverage(leaf.value)) {
            // The node already runs this very setting, in another container or under another name.
            Some(Coverage::Unproven)
                if old_leaves.iter().any(|old| old.path == leaf.path && old.value == leaf.value) =>
            {
                Coverage::Soak
            }
            coverage => coverage.unwrap_or(Coverage::Unproven),
        };
        changes.push(Change { field: leaf.field.clone(), coverage });
    }
    for leaf in old_leaves.iter().filter(|old| new_leaves.iter().all(|new| new.field != old.field)) {
        let coverage = match fields::rule(&leaf.path).map(|rule| rule.coverage(leaf.value)) {
            // The pod asks for less, and may miss it once it runs.
            Some(Coverage::Unproven) => Coverage::Soak,
            coverage => coverage.unwrap_or(Coverage::Unproven),
        };
        changes.push(Change { field: leaf.field.clone(), coverage });
    }
    for (key, value) in new["metadata"]["annotations"].as_object().into_iter().flatten() {
        if old["metadata"]["annotations"][key] != *value {
            let asks_the_node = NODE_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix));
            let coverage = if asks_the_node { Coverage::Unproven } else { Coverage::Soak };
            changes.push(Change { field: format!("metadata.annotations[{key}]"), coverage });
        }
    }
    changes
}

/// For a plan: each changed field once, the unproven first.
pub fn describe(pairs: impl IntoIterator<Item = (Value, Value)>, rollout: &Rollout) -> Vec<String> {
    let changes = pairs.into_iter().flat_map(|(old, new)| between(&old, &new));
    let line = |change: &Change| {
        let cover = match change.coverage {
            Coverage::Proved(check) if check.is_waived_by(rollout) => format!("not proved, since {check} is waived"),
            coverage => coverage.to_string(),
        };
        clip(&one_line(&format!("{}: {cover}", change.field)), 160)
    };
    let lines: BTreeSet<_> = changes.map(|change| (change.coverage != Coverage::Unproven, line(&change))).collect();
    let more = lines.len().checked_sub(SHOWN).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    lines.into_iter().take(SHOWN).map(|(_, line)| line).chain(more).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    #[rustfmt::skip]
    fn each_difference_is_named_with_its_cover_and_without_its_value() {
        let container = |fields: &str| format!("containers: [{{name: a, {fields}}}]");
        let volume = |source: &str| format!("volumes: [{{name: v, {source}}}]");
        let token = |name: &str| format!("volumes: [{{name: {name}, projected: {{sources: [{{configMap: {{name: ca}}}}]}}}}]");
        for (old, new, expected) in [
            (container("image: a"), container("image: b"), "containers[a].image: to prove with Probe"),
            (container(""), container("env: [{name: PIN, value: hunter2}]"), "containers[a].env[PIN].value: shows in the soak"),
            (token("kube-api-access-aaaaa"), token("kube-api-access-bbbbb"), ""),
            (String::new(), "futureField: 1".to_owned(), "futureField: not proved"),
            ("futureField: 1".to_owned(), String::new(), "futureField: not proved"),
            ("futureField: 1".to_owned(), "futureField: 1".to_owned(), ""),
            (container(""), container("securityContext: {future: true}"), "containers[a].securityContext.future: not proved"),
            (String::new(), volume("futureSource: {}"), "volumes[v].futureSource: not proved"),
            (String::new(), "readinessGates: [{conditionType: a}]".to_owned(), "readinessGates: not proved"),
            ("readinessGates: [{conditionType: a}]".to_owned(), String::new(), "readinessGates: shows in the soak"),
            ("schedulerName: default-scheduler".to_owned(), "schedulerName: other".to_owned(), "schedulerName: not proved"),
            (String::new(), volume("hostPath: {path: /opt, type: Directory}"), "volumes[v].hostPath: not proved"),
            (String::new(), volume("hostPath: {path: /opt, type: DirectoryOrCreate}"), "volumes[v].hostPath: shows in the soak"),
            (String::new(), "initContainers: [{name: i, volumeDevices: [{name: d}]}]".to_owned(), "initContainers[i].volumeDevices: not proved"),
        ] {
            let pod = |spec: &str| yaml::<Value>(&format!("{{spec: {{{spec}}}}}"));
            assert_eq!(describe([(pod(&old), pod(&new))], &Rollout::default()).join("; "), expected, "{old} to {new}");
        }
    }

    #[test]
    fn a_check_that_is_waived_proves_nothing() {
        let pod = |image: &str| yaml::<Value>(&format!("spec: {{containers: [{{name: a, image: {image}}}]}}"));
        let lines = describe([(pod("a"), pod("b"))], &yaml("waive: [Probe]"));
        assert_eq!(lines, ["containers[a].image: not proved, since Probe is waived"]);
    }
}
