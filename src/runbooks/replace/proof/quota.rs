//! Whether the namespace's quotas admit each successor, once its old pod's share is freed.

use crate::{
    api::Cause,
    cluster::Resource,
    objects::{Amount, Pod, PodSpec, Quota, ScopeTest, Workload, amount},
};

/// `None` for a scope that this release does not know.
fn is_in_scope(test: &ScopeTest, spec: &PodSpec) -> Option<bool> {
    let share = spec.quota_share();
    let is_best_effort = ["cpu", "memory", "limits.cpu", "limits.memory"].iter().all(|name| amount(&share, name) == 0);
    let class = &spec.priority_class_name;
    let terms = || spec.affinity.pod_affinity.required.iter().chain(&spec.affinity.pod_anti_affinity.required);
    Some(match (test.scope_name.as_str(), test.operator.as_str()) {
        ("Terminating", _) => spec.active_deadline_seconds.is_some(),
        ("NotTerminating", _) => spec.active_deadline_seconds.is_none(),
        ("BestEffort", _) => is_best_effort,
        ("NotBestEffort", _) => !is_best_effort,
        ("PriorityClass", "In") => test.values.contains(class),
        ("PriorityClass", "NotIn") => !test.values.contains(class),
        ("PriorityClass", "DoesNotExist") => class.is_empty(),
        ("PriorityClass", _) => !class.is_empty(),
        ("CrossNamespacePodAffinity", _) => {
            terms().any(|it| !it.namespaces.is_empty() || it.namespace_selector.is_some())
        }
        ("VolumeAttributesClass", _) => false,
        _ => return None,
    })
}

fn counts(quota: &Quota, spec: &PodSpec, if_unknown: bool) -> bool {
    let plain = quota.spec.scopes.iter().map(|name| ScopeTest { scope_name: name.clone(), ..ScopeTest::default() });
    let mut tests = plain.chain(quota.spec.scope_selector.match_expressions.iter().cloned());
    tests.all(|test| is_in_scope(&test, spec).unwrap_or(if_unknown))
}

/// A dry run judges one pod, yet each in turn must fit. `old_pods` are in the order in which they go.
pub fn shortfalls(workload: &Workload, quotas: &[Quota], successor: &PodSpec, old_pods: &[&Pod]) -> Vec<Cause> {
    let new = successor.quota_share();
    let mut causes = Vec::new();
    for quota in quotas.iter().filter(|quota| counts(quota, successor, true)) {
        let freed: Vec<_> =
            old_pods.iter().map(|old| counts(quota, &old.spec, false).then(|| old.spec.quota_share())).collect();
        for (resource, hard) in quota.status.hard.iter().filter(|(resource, _)| amount(&new, resource) > 0) {
            let (wanted, free) = (amount(&new, resource), hard.0 - amount(&quota.status.used, resource));
            let (mut growth, mut peak) = (0, i128::MIN);
            for freed in &freed {
                growth += wanted - freed.as_ref().map_or(0, |share| amount(share, resource));
                peak = peak.max(growth);
            }
            let show = |millis: i128| Amount(millis).show(resource);
            let name = quota.name();
            let evidence = if peak > free {
                format!("ResourceQuota {name} is {} {resource} short of what the new pods need", show(peak - free))
            } else if let Some(rival) = workload.refused_by_quota(name).filter(|_| wanted > free) {
                format!("{rival} waits for ResourceQuota {name} too, and could take the share that the old pod frees")
            } else {
                continue;
            };
            causes.push(workload.over_quota().seen(evidence));
        }
    }
    causes
}
