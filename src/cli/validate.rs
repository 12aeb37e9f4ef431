//! `unsnag validate`.

use std::{collections::HashMap, path::PathBuf, process::ExitCode};

use serde_json::{Value, json};

use super::{
    expectations,
    generate::Authored,
    outcome::{Error, Outcome, print},
    schema,
};
use crate::{
    api::{API_VERSION, PolicySpec, RunbookSpec},
    cluster::{Kind, documents, dump::drop_nulls},
    engine::gate::unknown_zone,
    operator::{MULTI_CLUSTER_POLICIES, POLICIES, RECORDS, RUNBOOKS},
    runbooks::declared::{DeclaredRunbook, Fault},
    text::{count, one_line},
};

const METADATA: [&str; 13] = [
    "name",
    "generateName",
    "namespace",
    "labels",
    "annotations",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "managedFields",
    "ownerReferences",
    "finalizers",
    "deletionTimestamp",
];

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders or -. Objects annotated unsnag.dev/expect are cases for the Runbooks, and others are passed over
    #[arg(long, short, value_name = "PATH", num_args = 1.., required_unless_present = "runbooks")]
    filename: Vec<PathBuf>,
    /// The same, for Runbooks
    #[arg(long, value_name = "PATH")]
    runbooks: Vec<PathBuf>,
}

pub fn run(args: &Args) -> Outcome {
    let (mut text, mut fault_count, mut origins) = (String::new(), 0, HashMap::new());
    let (mut policies, mut runbooks) = (0, 0);
    let (mut compiled, mut others, mut cases) = (Vec::new(), Vec::new(), Vec::new());
    let unread = documents::read(&[&args.filename[..], &args.runbooks].concat(), &mut |origin, document| {
        for mut object in document.into_objects() {
            if !is_ours(&object) {
                cases.extend(expectations::expectation(&object).map(|_| (origin.to_owned(), others.len())));
                others.push(object);
                continue;
            }
            let (noun, valid) = match kind_of(&object) {
                Authored::Runbook => ("Runbook", &mut runbooks),
                Authored::RemediationPolicy => ("policy", &mut policies),
                Authored::MultiClusterPolicy => ("MultiClusterPolicy", &mut policies),
            };
            let name = format!("{noun} {}", object["metadata"]["name"].as_str().unwrap_or_default());
            let faults = faults(object.clone());
            drop_nulls(&mut object);
            let spec = serde_json::from_value(object["spec"].take()).ok().filter(|_| faults.is_empty());
            if let Some(runbook) = spec.and_then(|spec| DeclaredRunbook::compile("", &spec).ok()) {
                let note = |why| {
                    format!("{origin}: {name} is disruptive, since {why}. It needs an approval, or allowDisruptive.")
                };
                text.extend(runbook.disruption().map(|why| one_line(&note(why)) + "\n"));
                compiled.push(runbook);
            }
            *valid += usize::from(faults.is_empty());
            fault_count += faults.len();
            text.extend(
                faults.iter().map(|fault| one_line(&format!("{origin}: {name}: {fault}")) + "\n" + &pointer(fault)),
            );
            // Overlays repeat a name on purpose, so this is no fault.
            if let Some(first) = origins.insert(name.clone(), origin.to_owned()) {
                eprintln!("{}", one_line(&format!("warning: {origin}: {name} is also at {first}")));
            }
        }
    });
    let (now, mut passed) = (others.iter().filter_map(expectations::newest_time).max().unwrap_or_default(), 0);
    for (origin, case) in cases.iter().map(|(origin, position)| (origin, &others[*position])) {
        let name = [&case["kind"], &case["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default()).join(" ");
        match expectations::check(case, &others, &compiled, now) {
            Ok(()) => passed += 1,
            Err(why) => text += &(one_line(&format!("{origin}: {name}: {why}")) + "\n"),
        }
    }
    fault_count += unread.len() + cases.len() - passed;
    text.extend(unread.into_iter().map(|gap| one_line(&format!("{}: {}", gap.what, gap.why)) + "\n"));
    if fault_count + policies + runbooks == 0 {
        return Err(Error::Usage("the files hold no RemediationPolicy, MultiClusterPolicy or Runbook".to_owned()));
    }
    let noun = if policies == 1 { "policy" } else { "policies" };
    let runbooks = if runbooks == 0 { String::new() } else { format!(" {},", count(runbooks, "valid Runbook")) };
    let cases =
        if cases.is_empty() { String::new() } else { format!(" {passed} of {} right,", count(cases.len(), "case")) };
    print(&format!("{text}{policies} valid {noun},{runbooks}{cases} {}.\n", count(fault_count, "fault")))?;
    Ok(ExitCode::from(u8::from(fault_count > 0)))
}

/// The line of an expression, with a caret under the fault's column.
fn pointer(fault: &Fault) -> String {
    let Some(column) = fault.column else { return String::new() };
    let line: String =
        fault.line.chars().map(|c| if one_line(&c.to_string()) == c.to_string() { c } else { ' ' }).collect();
    format!("    {line}\n    {:>column$}\n", "^")
}

pub fn is_meant_as(kind: &Kind, object: &Value) -> bool {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    // Other projects have a kind called Runbook.
    text("kind").eq_ignore_ascii_case(&kind.name) && (*kind != RUNBOOKS || text("apiVersion").starts_with("unsnag"))
}

/// A misspelt kind or group must not pass for some other object.
pub fn is_ours(object: &Value) -> bool {
    let has_our_group = object["apiVersion"].as_str().is_some_and(|it| it.starts_with("unsnag"));
    (has_our_group && object["kind"] != *RECORDS.name) || is_meant_as(&POLICIES, object)
}

fn kind_of(object: &Value) -> Authored {
    if is_meant_as(&RUNBOOKS, object) {
        Authored::Runbook
    } else if is_meant_as(&MULTI_CLUSTER_POLICIES, object) {
        Authored::MultiClusterPolicy
    } else {
        Authored::RemediationPolicy
    }
}

pub fn faults(mut object: Value) -> Vec<Fault> {
    let kind = kind_of(&object);
    let split =
        |fault: String| fault.split_once(": ").map_or(Fault::new("", &fault), |(field, why)| Fault::new(field, why));
    let faults: Vec<_> = faults_of_shape(kind, object.clone()).into_iter().map(split).collect();
    drop_nulls(&mut object);
    match serde_json::from_value::<RunbookSpec>(object["spec"].take()) {
        Ok(spec) if faults.is_empty() => DeclaredRunbook::compile("", &spec).err().unwrap_or_default(),
        _ => faults,
    }
}

/// What the API server would refuse.
fn faults_of_shape(kind: Authored, mut object: Value) -> Vec<String> {
    let (schema, mut faults) = (&kind.schema(), Vec::new());
    for (field, expected) in [("apiVersion", API_VERSION), ("kind", &kind.kind().name)] {
        faults.extend((object[field] != expected).then(|| format!("{field}: must be {expected}")));
    }
    let unknown = |value: &Value, known: &[&str]| -> Vec<String> {
        value
            .as_object()
            .into_iter()
            .flat_map(|it| it.keys())
            .filter(|key| !known.contains(&key.as_str()))
            .cloned()
            .collect()
    };
    let metadata = &object["metadata"];
    faults.extend(
        unknown(&object, &["apiVersion", "kind", "metadata", "spec", "status"])
            .iter()
            .map(|it| format!("{it}: unknown field")),
    );
    faults.extend(unknown(metadata, &METADATA).iter().map(|it| format!("metadata.{it}: unknown field")));
    let name = json!({"type": "string", "maxLength": 253, "pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"});
    schema::check(&name, &metadata["name"], "metadata.name", &mut faults);
    for field in ["labels", "annotations"].into_iter().filter(|field| !metadata[field].is_null()) {
        let strings = json!({"type": "object", "additionalProperties": {"type": "string"}});
        schema::check(&strings, &metadata[field], &format!("metadata.{field}"), &mut faults);
    }
    schema::check(&schema["properties"]["spec"], &object["spec"], "spec", &mut faults);
    // As on the API server, the rules run only on a value of the right shape.
    if faults.is_empty() {
        drop_nulls(&mut object);
        let broken = kube::core::cel::Validator::new().validate_with_defaults(schema, &object, None).err();
        faults.extend(
            broken
                .into_iter()
                .flat_map(|errors| errors.into_vec())
                .map(|it| format!("{}: {}", it.field_path, it.message)),
        );
        let spec = serde_json::from_value::<PolicySpec>(object["spec"].take()).ok();
        let zone = spec.as_ref().and_then(|spec| unknown_zone(&spec.windows));
        faults.extend(
            zone.map(|zone| {
                format!("spec.windows: the time zone {zone:?} is unknown; use a name such as Europe/Berlin")
            }),
        );
    }
    faults
}
