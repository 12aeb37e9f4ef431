//! Which targets a policy governs, before its merge and after. Pure.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use wildmatch::WildMatch;

use super::{
    site::{Listed, Site},
    worst_case::Exposure,
};
use crate::{
    api::{Action, Mode, RemediationPolicy, Target},
    engine::{
        Key,
        gate::{EffectivePolicy, Policies, candidates, rules},
    },
    text::{count, some_of},
};

pub struct Governed<'a> {
    pub site: &'a Site,
    pub key: &'a Key,
    listed: &'a Listed,
    /// The ring's, which may be stricter than the policy's.
    mode: Mode,
    actions: Vec<Action>,
}

#[derive(Default)]
pub struct Coverage<'a> {
    pub governed: Vec<Governed<'a>>,
    pub outranks: BTreeMap<String, usize>,
    pub yields_to: BTreeMap<String, usize>,
    pub gains: Vec<String>,
    pub losses: Vec<String>,
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
}

impl Governed<'_> {
    pub fn target(&self) -> Target {
        Target { cluster: self.key.cluster.clone(), ..self.key.kind.target(&self.listed.meta) }
    }
}

fn governing<'a>(site: &Site, policies: &'a Policies, key: &Key, listed: &Listed) -> Option<EffectivePolicy<'a>> {
    let found = candidates(&policies.readable, key.id(), &key.namespace, &key.name);
    EffectivePolicy::among(&found, &listed.meta, site.namespaces.get(&key.namespace)).filter(|policy| !policy.ignored)
}

pub fn of<'a>(sites: &'a [Site], policy: &RemediationPolicy, replaced: &str) -> Coverage<'a> {
    let (name, mut coverage) = (policy.name_any(), Coverage::default());
    let [mut gained, mut lost, mut moved_up] = [(); 3].map(|()| BTreeSet::new());
    let [mut outranks, mut yields_to, mut handed_to] = [(); 3].map(|()| BTreeMap::<String, BTreeSet<String>>::new());
    for site in sites {
        let after = site.cluster.policies.borrow().clone();
        if after.rings.get(&name).zip(site.before.rings.get(replaced)).is_some_and(|(now, then)| now < then) {
            moved_up.insert(site.cluster.id.to_string());
        }
        for (key, listed) in &site.targets {
            let (now, then) = (governing(site, &after, key, listed), governing(site, &site.before, key, listed));
            let (target, was_own) =
                (key.object() + &key.cluster.suffix(), then.as_ref().is_some_and(|it| it.name == replaced));
            let note = |by: &mut BTreeMap<String, BTreeSet<_>>, other: &str| {
                by.entry(other.to_owned()).or_default().insert(target.clone())
            };
            match now {
                Some(own) if own.name == name => {
                    own.outranked.iter().for_each(|other| _ = note(&mut outranks, other));
                    gained.extend((!was_own).then_some(target));
                    coverage.governed.push(Governed {
                        site,
                        key,
                        listed,
                        mode: own.spec.mode,
                        actions: own.rule.actions.to_vec(),
                    });
                }
                other => {
                    other
                        .iter()
                        .filter(|it| it.outranked.contains(&name))
                        .for_each(|it| _ = note(&mut yields_to, &it.name));
                    other
                        .iter()
                        .filter(|it| was_own && it.spec.mode != Mode::Observe)
                        .for_each(|it| _ = note(&mut handed_to, &format!("{} ({})", it.name, it.spec.mode)));
                    lost.extend(was_own.then_some(target));
                }
            }
        }
    }
    let counted =
        |by: BTreeMap<String, BTreeSet<String>>| by.into_iter().map(|(name, targets)| (name, targets.len())).collect();
    let line = |words: &str, names: &BTreeSet<String>, noun| {
        (!names.is_empty()).then(|| format!("{words} {}: {}", count(names.len(), noun), some_of(names)))
    };
    coverage.gains.extend(line("it takes on", &gained, "target").into_iter().chain(line(
        "an earlier ring gets",
        &moved_up,
        "cluster",
    )));
    coverage.gains.extend(
        handed_to
            .iter()
            .filter_map(|(other, targets)| line(&format!("the policy {other} takes over"), targets, "target")),
    );
    coverage.losses.extend(line("it gives up", &lost, "target"));
    for (id, _) in
        rules(&policy.spec).filter(|(id, _)| !sites.is_empty() && sites.iter().all(|site| site.unserved.contains(id)))
    {
        coverage.faults.push(format!("{id} needs a CRD that is not installed"));
    }
    Coverage {
        outranks: counted(outranks),
        yields_to: counted(yields_to),
        warnings: idle_globs(sites, policy),
        ..coverage
    }
}

/// A misspelt name selects nothing, and the API server does not mind.
fn idle_globs(sites: &[Site], policy: &RemediationPolicy) -> Vec<String> {
    let (scope, keys) =
        (policy.spec.scope.clone().unwrap_or_default(), || sites.iter().flat_map(|site| site.targets.keys()));
    let namespaces: BTreeSet<_> =
        sites.iter().flat_map(|site| site.namespaces.keys()).chain(keys().map(|key| &key.namespace)).collect();
    let names: BTreeSet<_> = keys().map(|key| &key.name).collect();
    let mut warnings = Vec::new();
    for (field, globs, known) in [("namespaces", scope.namespaces, namespaces), ("names", scope.names, names)] {
        for glob in globs.iter().flatten().filter(|glob| !known.iter().any(|name| WildMatch::new(glob).matches(name))) {
            let near = known.iter().find(|name| strsim::damerau_levenshtein(name, glob) <= 2);
            warnings.push(format!(
                "match.{field}: nothing is called {glob}{}",
                near.map(|it| format!("; did you mean {it}?")).unwrap_or_default()
            ));
        }
    }
    warnings
}

impl Coverage<'_> {
    /// Each once, however many of its problems are governed.
    pub fn targets(&self) -> Vec<Target> {
        let by_name: BTreeMap<_, _> =
            self.governed.iter().map(|it| ((&it.key.cluster, it.key.object()), it.target())).collect();
        by_name.into_values().collect()
    }

    /// The targets that a repair may touch.
    pub fn exposure(&self) -> Vec<Exposure> {
        let repairable = self.governed.iter().filter(|it| it.mode != Mode::Observe && !it.actions.is_empty());
        repairable
            .map(|it| Exposure {
                key: it.key.clone(),
                pods: it.listed.pods,
                nodes: it.site.nodes,
                replaces_pods: it.actions.iter().any(|it| it.replaces_pods()),
            })
            .collect()
    }
}
