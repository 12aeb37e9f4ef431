//! The CustomResourceDefinitions.

use kube::CustomResourceExt;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{MANAGED_PROBLEMS, Remediation, RemediationPolicy, RingsSpec, RunbookObject};

pub(super) const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

pub fn policy_crd() -> Value {
    with_status(json!(RemediationPolicy::crd()), &["rings", "changes", "proofs"])
}

pub fn multi_cluster_policy_crd() -> Value {
    with_rings(with_status(json!(RemediationPolicy::crd()), &[]))
}

pub fn runbook_crd() -> Value {
    with_status(json!(RunbookObject::crd()), &["operator", "targets", "clocks", "rings", "changes", "proofs"])
}

/// The three kinds share one type of status, and each leaves some of its fields out.
fn with_status(mut crd: Value, left_out: &[&str]) -> Value {
    if let Some(Value::Object(fields)) = crd.pointer_mut(&format!("{SCHEMA}/properties/status/properties")) {
        fields.retain(|field, _| !left_out.contains(&field.as_str()));
    }
    // kstatus takes an object with no status for healthy, so a new one must start out unobserved.
    if let Some(status) = crd.pointer_mut(&format!("{SCHEMA}/properties/status")) {
        status["default"] = json!({"observedGeneration": -1});
    }
    crd
}

pub fn record_crd() -> Value {
    json!(Remediation::crd())
}

/// The OpenAPI schema that the API server applies to a CRD's objects.
pub fn schema_of(crd: &Value) -> Value {
    crd.pointer(SCHEMA).cloned().unwrap_or_default()
}

/// Made from the CRD of a RemediationPolicy, so that the two can never differ in a field.
fn with_rings(mut crd: Value) -> Value {
    crd["metadata"]["name"] = "multiclusterpolicies.unsnag.dev".into();
    crd["spec"]["names"] = json!({
        "kind": "MultiClusterPolicy",
        "plural": "multiclusterpolicies",
        "singular": "multiclusterpolicy",
        "shortNames": ["mcpol"],
        "categories": ["unsnag"],
    });
    let Some(schema) = crd.pointer_mut(SCHEMA) else { return crd };
    schema["title"] = "MultiClusterPolicy".into();
    schema["description"] = "A MultiClusterPolicy governs repairs in a hub's managed clusters, ring by ring.".into();

    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    let mut own = settings.into_generator().into_root_schema_for::<RingsSpec>().to_value()["properties"].take();
    let mut rings = own["rings"].take();
    // These two are as the API server wants them in the policy's own schema already.
    let spec = &mut schema["properties"]["spec"];
    for (field, model) in
        [("selector", &spec["properties"]["match"]["properties"]["selector"]), ("mode", &spec["properties"]["mode"])]
    {
        let property = &mut rings["items"]["properties"][field];
        let description = property["description"].take();
        *property = model.clone();
        property["description"] = description;
        property.as_object_mut().map(|fields| fields.remove("default"));
    }
    spec["properties"]["rings"] = rings;
    spec["properties"]["perCluster"] = own["perCluster"].take();
    spec["required"] = json!(["rings"]);
    let problems = MANAGED_PROBLEMS.map(|problem| problem.to_string());
    let rules = [
        json!({
            "rule": format!("!has(self.rules) || self.rules.all(r, r.problem in ['{}'])", problems.join("', '")),
            "message": format!("rules: in managed clusters the problems are {}", problems.join(", ")),
        }),
        json!({
            "rule": "self.rings.all(r, !has(r.mode) || r.mode == 'Observe' || self.mode == 'Enforce' || r.mode == self.mode)",
            "message": "a ring's mode can only be stricter than the policy's",
        }),
    ];
    spec["x-kubernetes-validations"].as_array_mut().into_iter().for_each(|known| known.extend(rules.clone()));
    crd
}
