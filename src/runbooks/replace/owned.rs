//! The probes and the claim that a repair puts beside a workload, and how it knows them again.

use jiff::{SignedDuration, Timestamp};

use crate::{
    api::{Operator, Problem, Selector},
    cluster::{Labels, Lease, Meta, Write},
    engine::{after, seconds},
    objects::Pod,
    text::digest,
};

const PROBE_LABEL: &str = "unsnag.dev/probe";
const OWNER_LABEL: &str = "unsnag.dev/probe-owner";
/// A label value that no selector asks for.
pub const PLACEHOLDER: &str = "unsnag-probe";
/// After this, the claim of an install that is gone no longer counts.
pub const CLAIM_TERM: SignedDuration = seconds(180);

/// Names one install's repairs of one problem, in a form that fits a label.
pub fn holder(install: &str, problem: Problem) -> String {
    digest(&[install, &problem.to_string()])
}

/// A probe or a standby, of any repair.
pub fn is_ours(pod: &Pod) -> bool {
    pod.metadata.label(PROBE_LABEL).is_some()
}

pub fn probe_selector(owner: &Meta) -> Selector {
    Selector::of(PROBE_LABEL, &owner.uid)
}

/// Makes labels those of a pod of ours, which the controller would adopt or delete if its selector matched them.
pub fn labels(selector: &Selector, owner: &Meta, mut labels: Labels, holder: &str) -> Labels {
    labels.extend([(PROBE_LABEL.to_owned(), owner.uid.clone()), (OWNER_LABEL.to_owned(), holder.to_owned())]);
    labels.extend(selector.match_labels.keys().map(|key| (key.clone(), PLACEHOLDER.to_owned())));
    for requirement in &selector.match_expressions {
        if selector.matches(&labels) {
            let key = requirement.key.clone();
            match requirement.operator {
                Operator::Exists => labels.remove(&key),
                Operator::In | Operator::DoesNotExist => labels.insert(key, PLACEHOLDER.to_owned()),
                Operator::NotIn => labels.insert(key, requirement.values.first().cloned().unwrap_or_default()),
            };
        }
    }
    labels
}

/// Deletes the holder's probes that are not among those named.
pub fn stray_probes(probes: &[Pod], holder: &str, keep: &[String]) -> impl Iterator<Item = Write> {
    let is_stray = move |probe: &&Pod| {
        let meta = &probe.metadata;
        meta.label(OWNER_LABEL) == Some(holder) && !meta.is_deleting() && !keep.contains(&meta.name)
    };
    probes.iter().filter(is_stray).map(Write::delete)
}

pub fn claim_name(owner: &Meta) -> String {
    format!("unsnag-repair-{}", digest(&[&owner.uid]))
}

pub fn has_lapsed(claim: &Lease, now: Timestamp) -> bool {
    claim.spec.renew_time.is_none_or(|renewed| after(renewed, CLAIM_TERM) <= now)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{objects::DaemonSet, testing::yaml};

    #[test]
    fn a_pod_of_ours_never_matches_the_selector() {
        for selector in [
            "{matchLabels: {app: a}}",
            "{matchExpressions: [{key: app, operator: Exists}]}",
            "{matchExpressions: [{key: app, operator: In, values: [a]}]}",
            "{matchExpressions: [{key: other, operator: DoesNotExist}]}",
            "{matchExpressions: [{key: app, operator: NotIn, values: [web]}]}",
        ] {
            let set: DaemonSet = yaml(&format!("spec: {{selector: {selector}}}"));
            assert!(
                !set.spec.selector.matches(&labels(&set.spec.selector, &set.metadata, yaml("{app: a}"), "me")),
                "{selector}"
            );
        }
    }
}
