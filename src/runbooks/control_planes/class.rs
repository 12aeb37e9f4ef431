//! Clones a ClusterClass with a longer init timeout.
//!
//! A JSON patch's `add` fails on a missing parent and overwrites a present one. So each parent of the timeout is
//! followed through the class's own patches, to learn whether and when it must be created.

use serde_json::{Value, json};

use super::objects::{API_CALL_TIMEOUT, HealthCheck, Kubeadm, Version};
use crate::{
    api::Span,
    cluster::{Kind, items},
    runbooks::cluster_api::VERSIONS,
    text::quote,
};

pub static CLASSES: Kind = Kind::new("cluster.x-k8s.io", VERSIONS, "ClusterClass", "clusterclasses");
static TEMPLATES_V1BETA1: Kind = templates(&["v1beta1"]);
static TEMPLATES_V1BETA2: Kind = templates(&["v1beta2"]);

const fn templates(versions: &'static [&'static str]) -> Kind {
    Kind::new("controlplane.cluster.x-k8s.io", versions, "KubeadmControlPlaneTemplate", "kubeadmcontrolplanetemplates")
}

const ROOT: &str = "/spec/template/spec/kubeadmConfigSpec";
/// The name of our last patch, and how those of the others begin.
const PATCH: &str = "unsnagInitTimeout";
/// Marks by which the original's tools would take the clone for theirs, and prune it.
const FOREIGN_MARKS: [&str; 9] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "cluster.x-k8s.io/conversion-data",
    "kapp.k14s.io/",
    "argocd.argoproj.io/tracking-id",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "meta.helm.sh/",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/instance",
];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the class's control plane is not a KubeadmControlPlaneTemplate of v1beta1 or v1beta2")]
    NotKubeadm,
    #[error("the class refers to its control plane template in another version; give the output of `{0}`")]
    TemplateVersion(String),
    #[error("the class already has a timeout of {0}, and it is only ever raised")]
    NotRaised(Span),
    #[error(
        "the class's patch {patch} may replace {path} whole, so no later patch can add to it safely; set the timeout in that patch"
    )]
    Overwritten { patch: String, path: String },
}

/// The control plane template, in the version by which the class refers to it.
pub struct TemplateRef {
    pub kind: &'static Kind,
    pub name: String,
    version: Version,
}

impl TemplateRef {
    pub fn of(class: &Value) -> Result<Self, Error> {
        let control_plane = &class["spec"]["controlPlane"];
        let reference = control_plane.get("templateRef").unwrap_or(&control_plane["ref"]);
        let version = Version::of(text(&reference["apiVersion"])).ok_or(Error::NotKubeadm)?;
        let kind = if version == Version::V1beta1 { &TEMPLATES_V1BETA1 } else { &TEMPLATES_V1BETA2 };
        let name = text(&reference["name"]).to_owned();
        if reference["kind"] == *kind.name { Ok(Self { kind, name, version }) } else { Err(Error::NotKubeadm) }
    }

    pub fn has_api_call_timeout(&self) -> bool {
        self.version == Version::V1beta2
    }

    fn api_version(&self) -> String {
        self.kind.preferred_api_version()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn clone_with_timeout(class: &Value, template: &Value, name: &str, timeout: Span) -> Result<Value, Error> {
    let reference = TemplateRef::of(class)?;
    if template["apiVersion"] != reference.api_version() {
        let Kind { plural, group, .. } = reference.kind;
        let (version, name) = (&reference.kind.preferred_version, quote(&reference.name));
        return Err(Error::TemplateVersion(format!("kubectl get {plural}.{version}.{group} {name} -o yaml")));
    }
    // The class may be an earlier clone.
    let is_ours = |patch: &&Value| text(&patch["name"]).starts_with(PATCH);
    let own: Vec<_> = items(&class["spec"]["patches"]).filter(|patch| !is_ours(patch)).collect();
    let of_template = template.pointer(ROOT).and_then(|it| serde_json::from_value::<Kubeadm>(it.clone()).ok());
    let of_template = of_template.unwrap_or_default();
    let fields = reference.version.timeout_fields();
    let current =
        fields.iter().flat_map(|field| spelt_out(class, field, &reference)).fold(of_template.timeout(), Span::max);
    let of_api_calls =
        spelt_out(class, &API_CALL_TIMEOUT, &reference).into_iter().chain(of_template.api_call_timeout()).max();
    // An earlier clone may lack only this one.
    let raises_api_calls = reference.has_api_call_timeout() && of_api_calls < Some(timeout);
    if timeout < current || (timeout == current && !raises_api_calls) {
        return Err(Error::NotRaised(current));
    }

    let mut additions = vec![Vec::new(); own.len() + 1];
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let mut parents = vec![ROOT.to_owned()];
    for [section, part, _] in reference.version.timeout_fields() {
        parents.extend([format!("{ROOT}/{section}"), format!("{ROOT}/{section}/{part}")]);
    }
    for parent in &parents {
        for place in creations(parent, template, &own, &reference)? {
            additions[place].push(add(parent, json!({})));
        }
    }
    let mut last = additions.pop().unwrap_or_default();
    let leaves = fields.iter().chain(raises_api_calls.then_some(&API_CALL_TIMEOUT)).map(pointer);
    last.extend(leaves.map(|leaf| add(&leaf, reference.version.timeout_value(timeout))));

    let selector = json!({"apiVersion": reference.api_version(), "kind": reference.kind.name, "matchResources": {"controlPlane": true}});
    let patch = |name: &str, description: &str, operations: Vec<Value>| {
        let patch = json!({"name": name, "description": description, "definitions": [{"selector": selector, "jsonPatches": operations}]});
        (!operations.is_empty()).then_some(patch)
    };
    let with_parents = |(place, (own, parents)): (usize, (&Value, _))| {
        let description = "Creates parents that the next patch may or may not create.";
        patch(&format!("{PATCH}Parents{place}"), description, parents).into_iter().chain([own.clone()])
    };
    let last = patch(PATCH, &format!("Lets kubeadm wait {timeout} for the control plane."), last);
    let mut spec = class["spec"].clone();
    spec["patches"] = own.into_iter().zip(additions).enumerate().flat_map(with_parents).chain(last).collect();
    Ok(
        json!({"apiVersion": class["apiVersion"], "kind": class["kind"], "metadata": metadata(&class["metadata"], name), "spec": spec}),
    )
}

fn operations<'a>(patch: &'a Value, reference: &TemplateRef) -> impl Iterator<Item = &'a Value> {
    let (api_version, kind) = (reference.api_version(), &*reference.kind.name);
    let applies = move |definition: &&Value| {
        let selector = &definition["selector"];
        selector["apiVersion"] == api_version
            && selector["kind"] == kind
            && selector["matchResources"]["controlPlane"] == true
    };
    items(&patch["definitions"]).filter(applies).flat_map(|definition| items(&definition["jsonPatches"]))
}

fn pointer(field: &[&str; 3]) -> String {
    format!("{ROOT}/{}", field.join("/"))
}

/// The values that the class's patches give a timeout.
fn spelt_out(class: &Value, field: &[&str; 3], reference: &TemplateRef) -> Vec<Span> {
    let leaf = pointer(field);
    let operations = items(&class["spec"]["patches"]).flat_map(|patch| operations(patch, reference));
    let values = operations.filter_map(|it| it["value"].pointer(leaf.strip_prefix(text(&it["path"]))?));
    values.filter_map(|value| value.as_i64().map(Span::seconds).or_else(|| text(value).parse().ok())).collect()
}

/// Before which of the patches a parent must be created. Their count stands for after them all.
fn creations(parent: &str, template: &Value, patches: &[&Value], reference: &TemplateRef) -> Result<Vec<usize>, Error> {
    let mut is_present = template.pointer(parent).is_some();
    let mut places = Vec::new();
    for (place, patch) in patches.iter().enumerate() {
        let is_external = patch.get("external").is_some();
        let mut leaves_it = is_external.then_some(true);
        let mut last_path = "";
        let unknowable =
            |path: &str| Error::Overwritten { patch: text(&patch["name"]).to_owned(), path: path.to_owned() };
        for operation in operations(patch, reference) {
            let path = text(&operation["path"]);
            let Some(below) = parent.strip_prefix(path).filter(|rest| rest.is_empty() || rest.starts_with('/')) else {
                continue;
            };
            last_path = path;
            leaves_it = Some(match operation.get("value") {
                _ if operation["op"] == "remove" => false,
                _ if below.is_empty() => true,
                Some(value) => value.pointer(below).is_some(),
                None => return Err(unknowable(path)),
            });
        }
        let Some(leaves_it) = leaves_it else { continue };
        match (is_external || patch.get("enabledIf").is_some(), is_present, leaves_it) {
            // It may or may not create the parent. Creating it just before is safe either way.
            (true, false, true) => places.push(place),
            (true, true, false) => return Err(unknowable(last_path)),
            _ => {}
        }
        is_present = leaves_it;
    }
    places.extend((!is_present).then_some(patches.len()));
    Ok(places)
}

/// How long the class's health check lets a control plane Machine go without a node, if it has one that gives up.
pub fn health_check_patience(class: &Value) -> Option<Span> {
    let control_plane = &class["spec"]["controlPlane"];
    let spec = control_plane.get("healthCheck").or(control_plane.get("machineHealthCheck"))?;
    serde_json::from_value::<HealthCheck>(json!({"spec": spec})).ok()?.patience()
}

fn metadata(original: &Value, name: &str) -> Value {
    let mut metadata = json!({"name": name});
    if let Some(namespace) = original.get("namespace") {
        metadata["namespace"] = namespace.clone();
    }
    for field in ["labels", "annotations"] {
        let entries = original[field].as_object().into_iter().flatten();
        for (key, value) in entries.filter(|(key, _)| !FOREIGN_MARKS.iter().any(|mark| key.starts_with(mark))) {
            metadata[field][key] = value.clone();
        }
    }
    metadata
}
