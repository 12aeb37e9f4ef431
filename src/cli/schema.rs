//! Checks a value against a CRD's structural schema, as the API server does with strict field validation.
//!
//! It knows the keywords that our own schemas use. A test compares its verdicts with a real API server's.

use serde_json::Value;

pub fn check(schema: &Value, value: &Value, path: &str, faults: &mut Vec<String>) {
    let mut fault = |what: String| faults.push(format!("{path}: {what}"));
    let expected = schema["type"].as_str().unwrap_or("integer or string");
    let found = match value {
        Value::Object(_) => "object",
        Value::Array(_) => "array",
        Value::String(_) => "string",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "fraction",
        Value::Null => "null",
    };
    if !expected.split(" or ").any(|allowed| allowed == found) {
        return fault(format!("must be of type {expected}, not {found}"));
    }
    if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) {
        fault(format!(
            "{value} is not one of {}",
            allowed.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
        ));
    }
    let (measure, bounds, unit) = match value {
        Value::Array(items) => (Some(items.len() as f64), ["minItems", "maxItems"], " items"),
        Value::String(text) => (Some(text.chars().count() as f64), ["minLength", "maxLength"], " characters"),
        other => (other.as_f64(), ["minimum", "maximum"], ""),
    };
    let [least, most] = bounds.map(|keyword| schema[keyword].as_f64());
    if let Some((_, least)) = measure.zip(least).filter(|(measure, least)| measure < least) {
        fault(format!("the least allowed is {least}{unit}"));
    }
    if let Some((_, most)) = measure.zip(most).filter(|(measure, most)| measure > most) {
        fault(format!("the most allowed is {most}{unit}"));
    }
    if schema["format"] == "int32" && value.as_i64().is_some_and(|number| i32::try_from(number).is_err()) {
        fault("does not fit in 32 bits".to_owned());
    }
    if let (Some(pattern), Some(text)) = (schema["pattern"].as_str(), value.as_str())
        && !regex_lite::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text))
    {
        fault(format!("{value} does not match {pattern}"));
    }
    match value {
        Value::Array(items) => check_items(schema, items, path, faults),
        Value::Object(fields) => check_fields(schema, fields, path, faults),
        _ => {}
    }
}

fn check_items(schema: &Value, items: &[Value], path: &str, faults: &mut Vec<String>) {
    let identity = |item: &Value| match schema["x-kubernetes-list-type"].as_str() {
        Some("set") => Some(item.to_string()),
        Some("map") => Some(item.get(schema["x-kubernetes-list-map-keys"][0].as_str()?)?.to_string()),
        _ => None,
    };
    let mut known = std::collections::HashSet::new();
    for (index, item) in items.iter().enumerate() {
        if let Some(twice) = identity(item).filter(|identity| !known.insert(identity.clone())) {
            faults.push(format!("{path}[{index}]: {twice} is listed twice"));
        }
        check(&schema["items"], item, &format!("{path}[{index}]"), faults);
    }
}

fn check_fields(schema: &Value, fields: &serde_json::Map<String, Value>, path: &str, faults: &mut Vec<String>) {
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let absent = required.filter(|name| fields.get(*name).is_none_or(Value::is_null));
    faults.extend(absent.map(|name| format!("{path}.{name}: is required")));
    for (name, value) in fields {
        match schema["properties"].get(name).or(schema.get("additionalProperties")) {
            Some(_) if value.is_null() => {}
            Some(field) => check(field, value, &format!("{path}.{name}"), faults),
            None => {
                let known: Vec<_> =
                    schema["properties"].as_object().into_iter().flat_map(|it| it.keys()).map(String::as_str).collect();
                faults.push(format!("{path}.{name}: unknown field; the fields here are {}", known.join(", ")));
            }
        }
    }
}
