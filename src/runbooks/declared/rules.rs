//! What a Runbook may target and set, by the rules that the chart goes by too.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Deserializer, de::Error};

use crate::cluster::Kind;

#[derive(Deserialize)]
struct Rules {
    targets: Vec<Rule>,
    paths: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    #[serde(rename = "match", deserialize_with = "pattern")]
    pattern: Regex,
    why: Option<String>,
}

fn pattern<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

static RULES: LazyLock<Option<Rules>> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("../../../charts/unsnag/files/runbook-rules.yaml")).ok());

fn check(pick: fn(&Rules) -> &[Rule], text: &str) -> Result<(), &'static str> {
    let rules = pick(RULES.as_ref().ok_or("the rules that are built in cannot be read")?);
    rules.iter().find(|rule| rule.pattern.is_match(text)).and_then(|rule| rule.why.as_deref()).map_or(Ok(()), Err)
}

pub fn check_target(kind: &Kind) -> Result<(), &'static str> {
    check(|rules| &rules.targets, &format!("{}/{}", kind.group, kind.name))
}

pub fn check_path(kind: &Kind, path: &str) -> Result<(), &'static str> {
    // The patterns take one line, and a kind with no space in it.
    let kind = format!("{}/{}", kind.group, kind.name).replace(char::is_whitespace, "");
    check(|rules| &rules.paths, &format!("{kind} {}", path.replace('\n', " ")))
}

/// In another version a field may be elsewhere, so a path would mean something else, and a guard would find nothing.
pub fn check_version(kind: &Kind, object: &serde_json::Value) -> Result<(), String> {
    let declared = kind.preferred_api_version();
    match object["apiVersion"].as_str().filter(|served| *served != declared) {
        Some(served) => Err(format!("it is written for {declared}, and this cluster serves {served}")),
        None => Ok(()),
    }
}
