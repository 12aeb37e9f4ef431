//! The pod that would replace an old one: first as the template says, and then as admission returns it.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cluster::{Labels, Resource},
    objects::{Pod, PodSpec, REVISION_LABEL, Shape, Template, Workload},
};

pub struct Successor {
    pub spec: PodSpec,
    pub labels: Labels,
    pub whole: Value,
    /// Whether admission has added its defaults, overheads and sidecars.
    pub is_admitted: bool,
}

impl Successor {
    pub fn of_template(workload: &Workload) -> Self {
        let template = workload.template();
        let spec = PodSpec { tolerations: workload.tolerations(), ..template.spec.clone() };
        Self { spec, labels: template.metadata.labels.clone(), whole: template.whole.clone(), is_admitted: false }
    }

    pub fn admitted(pod: Value) -> Option<Self> {
        let Template { metadata, spec, whole, .. } = Template::deserialize(pod).ok()?;
        (!spec.containers.is_empty()).then_some(Self { spec, labels: metadata.labels, whole, is_admitted: true })
    }
}

/// The pod that the controller would make of a template, before it pins that to a node or gives it an ordinal.
pub fn controller_pod(workload: &Workload, template: &Value, revision: &str, name: &str) -> Value {
    let mut pod = json!({"metadata": template["metadata"], "spec": template["spec"]});
    let spec = PodSpec::deserialize(&pod["spec"]).unwrap_or_default();
    let all = if let Shape::DaemonSet(_) = workload.shape { spec.daemon_tolerations() } else { Vec::new() };
    let added = all.into_iter().skip(spec.tolerations.len()).filter(|it| !spec.tolerations.contains(it));
    let own = template["spec"]["tolerations"].as_array().into_iter().flatten().cloned();
    pod["spec"]["tolerations"] =
        own.chain(added.map(|it| json!({"key": it.key, "operator": it.operator, "effect": it.effect}))).collect();
    pod["metadata"]["namespace"] = workload.meta().namespace.as_str().into();
    pod["metadata"]["name"] = format!("{}-{name}", workload.meta().name).into();
    pod["metadata"]["labels"][REVISION_LABEL] = revision.into();
    pod["metadata"]["ownerReferences"] = json!([workload.target().as_owner()]);
    pod["metadata"]["ownerReferences"][0]["controller"] = true.into();
    pod
}

/// What a StatefulSet gives the pod that takes the place of `old`: its host name, its labels and its claims.
pub fn add_identity(workload: &Workload, pod: &mut Value, old: &Pod) {
    let Shape::StatefulSet(set) = &workload.shape else { return };
    pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = old.name().into();
    pod["metadata"]["labels"]["apps.kubernetes.io/pod-index"] = old.ordinal().unwrap_or(0).to_string().into();
    pod["spec"]["hostname"] = old.name().into();
    pod["spec"]["subdomain"] = set.spec.service_name.as_str().into();
    let names: Vec<_> = set.spec.volume_claim_templates.iter().map(|claim| claim.metadata.name.as_str()).collect();
    let claims = names
        .iter()
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": format!("{name}-{}", old.name())}}));
    let others = pod["spec"]["volumes"].as_array().into_iter().flatten();
    let others = others.filter(|volume| names.iter().all(|name| volume["name"] != *name)).cloned();
    pod["spec"]["volumes"] = claims.chain(others).collect();
}

fn containers(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = pod["spec"].as_object_mut().into_iter().flatten();
    lists
        .filter(|(name, _)| matches!(name.as_str(), "containers" | "initContainers"))
        .flat_map(|(_, list)| list.as_array_mut())
        .flatten()
}

/// A full quota refuses the dry run although the old pod's share would be freed. With zero for each amount, it passes.
pub fn zero_amounts(pod: &mut Value) {
    let zero = |resources: &mut Value| {
        let amounts = resources.as_object_mut().into_iter().flatten().flat_map(|(_, amounts)| amounts.as_object_mut());
        amounts.flatten().for_each(|(_, amount)| *amount = "0".into());
    };
    containers(pod).flat_map(|container| container.get_mut("resources")).for_each(zero);
    pod["spec"].get_mut("resources").into_iter().for_each(zero);
}

/// The reverse, on the pod that admission returned. A limit stands in for a request that the template does not give.
pub fn restore_amounts(pod: &mut Value, template: &Value) {
    let restore = |resources: &mut Value, original: &Value| {
        for (from, to) in [("limits", "limits"), ("limits", "requests"), ("requests", "requests")] {
            for (name, amount) in original[from].as_object().into_iter().flatten() {
                resources[to][name] = amount.clone();
            }
        }
    };
    let mut template = template.clone();
    for original in containers(&mut template) {
        let same = containers(pod).find(|container| container["name"] == original["name"]);
        same.into_iter().for_each(|container| restore(&mut container["resources"], &original["resources"]));
    }
    if let Some(original) = template["spec"].get("resources") {
        pod["spec"]["resources"] = original.clone();
    }
}
