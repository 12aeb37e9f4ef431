//! The rights that each need takes, from the file that the chart grants them by.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::answers::Need;
use crate::{
    api::Problem,
    cluster::{Kind, Namespace, Resource, Scope},
};

#[derive(Deserialize)]
struct Level {
    #[serde(default)]
    namespaced: Vec<Rule>,
    #[serde(default)]
    cluster: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    api_groups: [String; 1],
    resources: Vec<String>,
    verbs: Vec<String>,
    #[serde(default)]
    required_for: Vec<String>,
}

/// By area and level.
static AREAS: std::sync::LazyLock<BTreeMap<String, BTreeMap<String, Level>>> = std::sync::LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../../charts/unsnag/files/rights.yaml")).unwrap_or_default()
});

pub struct Right {
    pub verb: String,
    pub group: String,
    /// With its subresource, after a slash.
    pub resource: String,
    pub is_namespaced: bool,
}

impl Right {
    pub fn to(verb: &str, kind: &Kind) -> Self {
        // RBAC takes a Namespace to lie within itself.
        let is_namespaced = kind.scope != Scope::Cluster || kind == Namespace::KIND;
        Self { verb: verb.to_owned(), group: kind.group.to_string(), resource: kind.plural.to_string(), is_namespaced }
    }
}

/// `None` for a Runbook, whose rights follow from its target.
fn area(problem: Problem) -> Option<&'static str> {
    Some(match problem {
        Problem::OnDeleteRolloutStalled | Problem::StatefulSetRolloutStalled | Problem::RolloutBlocked => "workloads",
        Problem::KubeconfigMissing | Problem::KubeconfigInvalid => "greenhouse",
        Problem::AddonReconcileFailed => "bootstrap",
        Problem::PlacementStuck => "placements",
        Problem::ControlPlaneInitTimedOut => "controlPlanes",
        Problem::Custom | Problem::Unhealthy => return None,
    })
}

/// Those beyond the runbook's own watches.
pub fn required((id, action): &Need) -> Vec<Right> {
    let names = action.map_or(vec!["Diagnose".to_owned()], |action| vec!["Repair".to_owned(), action.to_string()]);
    let mut rights = Vec::new();
    for level in area(id.problem).and_then(|area| AREAS.get(area)).into_iter().flat_map(BTreeMap::values) {
        let rules =
            level.namespaced.iter().map(|rule| (rule, true)).chain(level.cluster.iter().map(|rule| (rule, false)));
        for (rule, is_namespaced) in rules.filter(|(rule, _)| rule.required_for.iter().any(|name| names.contains(name)))
        {
            let [group] = &rule.api_groups;
            for verb in rule.verbs.iter().filter(|verb| *verb != "watch") {
                let right = |resource: &String| Right {
                    verb: verb.clone(),
                    group: group.clone(),
                    resource: resource.clone(),
                    is_namespaced,
                };
                rights.extend(rule.resources.iter().map(right));
            }
        }
    }
    rights
}

/// What to tell a person whose install lacks a right.
pub fn remedy((id, action): &Need) -> String {
    let level = if action.is_some() { "Repair" } else { "Observe" };
    let value = area(id.problem).map_or(format!("runbooks.{}.access", id.name), |area| format!("access.{area}"));
    format!("set the chart value {value}={level}, or grant it to the credentials in use")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Action, Problem};
    use std::collections::BTreeMap;

    #[test]
    fn the_file_names_only_what_exists_and_gives_each_action_its_own_writes() {
        let rules =
            AREAS.values().flat_map(BTreeMap::values).flat_map(|level| level.namespaced.iter().chain(&level.cluster));
        for name in
            rules.flat_map(|rule| &rule.required_for).filter(|name| !["Diagnose", "Repair"].contains(&name.as_str()))
        {
            assert!(serde_json::from_value::<Action>(name.as_str().into()).is_ok(), "{name}");
        }
        let shown = |action| {
            let rights = required(&(Problem::OnDeleteRolloutStalled.into(), action));
            rights.iter().map(|it| format!("{} {}", it.verb, it.resource)).collect::<Vec<_>>().join(", ")
        };
        assert_eq!(shown(None), "list controllerrevisions, list pods");
        let (switch, replace) = (shown(Some(Action::RollingUpdate)), shown(Some(Action::ReplacePods)));
        assert!(switch.contains("patch daemonsets") && !switch.contains("eviction"), "{switch}");
        assert!(replace.contains("create pods/eviction") && !replace.contains("patch"), "{replace}");
    }
}
