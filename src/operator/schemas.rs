//! Whether the API server knows each field of our kinds. It drops any other, which may be a safety setting.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api,
    cluster::{ApiError, Connection, decode, views},
};

/// Anyone who may use discovery may read it.
const PATH: &str = "/openapi/v3/apis/unsnag.dev/v1alpha1";

views! {
    struct Document { components: Components }
    struct Components { schemas: BTreeMap<String, Schema> }
    struct Schema { properties: BTreeMap<String, Schema>, items: Option<Box<Schema>>, r#enum: Vec<Value> }
}

pub async fn missing_fields(home: &Connection) -> Result<Vec<String>, ApiError> {
    let served = decode::<Document>(&home.get_path(PATH).await?).map_err(ApiError::Unavailable)?.components.schemas;
    let mut missing = Vec::new();
    for crd in [api::policy_crd, api::multi_cluster_policy_crd, api::runbook_crd, api::record_crd].map(|crd| crd()) {
        let (kind, own) =
            (crd["spec"]["names"]["kind"].as_str().unwrap_or_default(), Schema::deserialize(api::schema_of(&crd)));
        match served.get(&format!("dev.unsnag.v1alpha1.{kind}")) {
            Some(served) => compare(&own.unwrap_or_default(), served, kind, &mut missing),
            None => missing.push(kind.to_owned()),
        }
    }
    Ok(missing)
}

fn compare(own: &Schema, served: &Schema, path: &str, missing: &mut Vec<String>) {
    let is_refused = |value: &&Value| !served.r#enum.is_empty() && !served.r#enum.contains(value);
    missing
        .extend(own.r#enum.iter().filter(is_refused).filter_map(Value::as_str).map(|value| format!("{path}={value}")));
    if let (Some(own), Some(served)) = (&own.items, &served.items) {
        compare(own, served, path, missing);
    }
    for (name, field) in &own.properties {
        let path = format!("{path}.{name}");
        match served.properties.get(name) {
            Some(served) => compare(field, served, &path, missing),
            None => missing.push(path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_field_or_a_value_that_is_not_served_is_named_and_a_newer_one_is_not() {
        let own = yaml(
            "properties: {rules: {items: {properties: {waive: {enum: [A, B, null]}, for: {}}}}, mode: {enum: [A]}}",
        );
        let served = yaml("properties: {rules: {items: {properties: {waive: {enum: [A, C]}}}}, mode: {}, newer: {}}");
        let mut missing = Vec::new();
        compare(&own, &served, "Policy", &mut missing);
        assert_eq!(missing, ["Policy.rules.for", "Policy.rules.waive=B"]);
    }
}
