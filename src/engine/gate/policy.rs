//! Which policy governs a target's problem, and whether it lets a repair act now.

use std::{cmp::Reverse, rc::Rc};

use jiff::Timestamp;
use kube::ResourceExt;
use wildmatch::WildMatch;

use super::window;
use crate::{
    api::{
        Action, Approval, HoldReason, IGNORE_ANNOTATION, Match, Mode, PAUSE_REASON_ANNOTATION, PAUSED_ANNOTATION,
        PAUSED_BY_ANNOTATION, PolicySpec, Problem, RemediationPolicy, Span,
    },
    cluster::{Labels, Meta},
    engine::{Hold, RunbookId},
    text::{clip, digest, one_line, redact},
};

/// An entry of a policy's `rules` or `runbooks`.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    patience: Option<Span>,
    pub actions: &'a [Action],
    pub allows_disruption: bool,
}

impl Rule<'_> {
    pub fn patience(&self) -> Span {
        self.patience.unwrap_or(Span::minutes(10))
    }
}

pub fn rules(spec: &PolicySpec) -> impl Iterator<Item = (RunbookId, Rule<'_>)> {
    let built_in = spec
        .rules
        .iter()
        .map(|it| (it.problem.into(), Rule { patience: it.patience, actions: &it.actions, allows_disruption: false }));
    built_in.chain(spec.runbooks.iter().map(|it| {
        let actions = if it.repair { Problem::Custom.actions() } else { &[] };
        (RunbookId::custom(&it.name), Rule { patience: it.patience, actions, allows_disruption: it.allow_disruptive })
    }))
}

/// A policy that may govern a target, as far as its name tells.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub policy: &'a RemediationPolicy,
    pub rule: Rule<'a>,
}

impl Candidate<'_> {
    /// As far as the target's own labels tell.
    pub fn may_govern(&self, labels: impl FnOnce() -> Labels) -> bool {
        let selector = self.policy.spec.scope.as_ref().and_then(|scope| scope.selector.as_ref());
        selector.is_none_or(|selector| selector.matches(&labels()))
    }

    pub fn admits_namespace(&self, labels: &Labels) -> bool {
        let selector = self.policy.spec.scope.as_ref().and_then(|scope| scope.namespace_selector.as_ref());
        selector.is_none_or(|selector| selector.matches(labels))
    }

    pub fn asks_for_namespace_labels(&self) -> bool {
        self.policy.spec.scope.as_ref().is_some_and(|scope| scope.namespace_selector.is_some())
    }
}

/// The strongest first.
pub fn candidates<'a>(
    policies: &'a [Rc<RemediationPolicy>],
    id: impl Into<RunbookId>,
    namespace: &str,
    name: &str,
) -> Vec<Candidate<'a>> {
    let id = id.into();
    let candidate = |policy: &'a Rc<RemediationPolicy>| {
        let (_, rule) = rules(&policy.spec).find(|(own, _)| *own == id)?;
        let named = policy.spec.scope.as_ref().is_none_or(|scope| scope.admits_name(namespace, name));
        (named && policy.metadata.deletion_timestamp.is_none()).then_some(Candidate { policy, rule })
    };
    let mut found: Vec<_> = policies.iter().filter_map(candidate).collect();
    found.sort_by_key(|it| (Reverse(it.policy.spec.priority), it.policy.spec.mode, &it.policy.metadata.name));
    found
}

impl Match {
    fn admits_name(&self, namespace: &str, name: &str) -> bool {
        let matches = |globs: &Option<Vec<String>>, text: &str| {
            globs.as_ref().is_none_or(|globs| globs.iter().any(|glob| WildMatch::new(glob).matches(text)))
        };
        let needs_namespace = self.namespaces.is_some() || self.namespace_selector.is_some();
        !(needs_namespace && namespace.is_empty()) && matches(&self.namespaces, namespace) && matches(&self.names, name)
    }

    fn admits_labels(&self, target: &Meta, namespace: Option<&Meta>) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.matches(&target.labels))
            && self.namespace_selector.as_ref().is_none_or(|it| namespace.is_some_and(|meta| it.matches(&meta.labels)))
    }
}

pub struct EffectivePolicy<'a> {
    pub name: String,
    pub spec: &'a PolicySpec,
    pub rule: Rule<'a>,
    pub outranked: Vec<String>,
    /// The target or its namespace asks to be left alone.
    pub ignored: bool,
    pause: Option<String>,
    may_be_stale: bool,
}

impl<'a> EffectivePolicy<'a> {
    pub fn among(candidates: &[Candidate<'a>], target: &Meta, namespace: Option<&Meta>) -> Option<Self> {
        let admits =
            |it: &&Candidate| it.policy.spec.scope.as_ref().is_none_or(|it| it.admits_labels(target, namespace));
        let mut matching = candidates.iter().filter(admits);
        let first = *matching.next()?;
        Some(Self {
            outranked: matching.take(8).map(|it| it.policy.name_any()).collect(),
            ignored: namespace.into_iter().chain([target]).any(Meta::is_ignored),
            ..Self::presumed(first)
        })
    }

    /// For a target whose labels have not been read, on the presumption that this policy governs it.
    pub fn presumed(Candidate { policy, rule }: Candidate<'a>) -> Self {
        Self {
            name: policy.name_any(),
            spec: &policy.spec,
            rule,
            outranked: Vec::new(),
            ignored: false,
            pause: pause_of(policy.annotations()),
            may_be_stale: is_old_hook(policy.labels(), policy.annotations()),
        }
    }

    /// The switches by which people stop repairs.
    pub fn switched_off(&self) -> Option<Hold> {
        let observes = || Hold::new(HoldReason::Suspended, format!("policy {} only observes", self.name));
        self.stopped().or_else(|| (self.spec.mode == Mode::Observe).then(observes))
    }

    /// The same, whatever the mode.
    pub fn stopped(&self) -> Option<Hold> {
        let name = &self.name;
        let message = match &self.pause {
            _ if self.ignored => format!("the target or its namespace is annotated {IGNORE_ANNOTATION}"),
            _ if self.spec.suspend => {
                format!("policy {name} is suspended; repairs continue when spec.suspend is unset")
            }
            Some(pause) => format!("policy {name} is {pause}; repairs continue after `unsnag resume {name}`"),

            _ if self.may_be_stale => {
                format!("policy {name} may differ from your values; `unsnag status` says what to do")
            }
            _ => return None,
        };
        Some(Hold::new(HoldReason::Suspended, message))
    }

    pub fn needs_approval(&self, is_disruptive: bool) -> bool {
        self.spec.mode == Mode::Approve || (is_disruptive && !self.rule.allows_disruption)
    }

    pub fn unapproved(
        &self,
        record: &str,
        approval: Option<&Approval>,
        digest: &str,
        is_disruptive: bool,
    ) -> Option<Hold> {
        if !self.needs_approval(is_disruptive)
            || approval.is_some_and(|it| it.plan == digest || it.plan == ring_passing(digest))
        {
            return None;
        }
        let why = match approval {
            Some(_) => "the approval is for another plan, so ",
            None if self.spec.mode != Mode::Approve => {
                "the patch is disruptive and the policy lacks allowDisruptive, so "
            }
            None => "",
        };
        Some(Hold::new(HoldReason::AwaitingApproval, format!("{why}this plan runs after `unsnag approve {record}`")))
    }

    pub fn outside_window(&self, now: Timestamp) -> Option<Hold> {
        let next = self.next_window_change(now).map_or("you correct spec.windows".to_owned(), |at| at.to_string());
        let message = format!("outside the policy's windows until {next}");
        (!window::is_open(&self.spec.windows, now)).then(|| Hold::new(HoldReason::OutsideWindow, message))
    }

    pub fn next_window_change(&self, now: Timestamp) -> Option<Timestamp> {
        window::next_change(&self.spec.windows, now)
    }
}

/// The digest that a plan shows while it waits for a ring. Only an approval given then can name it, and so pass the ring.
pub fn ring_passing(plan_digest: &str) -> String {
    digest(&[plan_digest, "ring"])
}

fn is_old_hook(labels: &Labels, annotations: &Labels) -> bool {
    labels.get("app.kubernetes.io/name").is_some_and(|name| name == "unsnag")
        && annotations.contains_key("helm.sh/hook")
}

/// Why a policy or a Runbook may not be what Git says. Argo CD neither compares nor prunes a Helm hook.
pub fn may_be_stale(kind: &str, name: &str, labels: &Labels, annotations: &Labels) -> Option<String> {
    is_old_hook(labels, annotations).then(|| {
        format!(
            "an earlier chart made {name} as a Helm hook, so it may differ from your values. Run `helm upgrade`. With a GitOps \
             tool, run `kubectl delete {kind}.unsnag.dev/{name}`, and sync"
        )
    })
}

/// Such as "paused by alice (incident 42)". A brake errs towards being on: any value but "false" sets it.
pub fn pause_of(annotations: &Labels) -> Option<String> {
    annotations.get(PAUSED_ANNOTATION).filter(|value| !value.eq_ignore_ascii_case("false"))?;
    let note = |key| annotations.get(key).filter(|it| !it.is_empty()).map(|it| clip(&one_line(&redact(it)), 200));
    let by = note(PAUSED_BY_ANNOTATION).map(|who| format!(" by {who}")).unwrap_or_default();
    let reason = note(PAUSE_REASON_ANNOTATION).map(|why| format!(" ({why})")).unwrap_or_default();
    Some(format!("paused{by}{reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{policy, yaml};

    fn governing(policies: &[(&str, &str)], target: &str, namespace: Option<&str>) -> Option<(String, Vec<String>)> {
        let policies: Vec<_> = policies.iter().map(|(name, spec)| Rc::new(policy(name, spec))).collect();
        let (target, namespace): (Meta, Option<Meta>) = (yaml(target), namespace.map(yaml));
        let found = candidates(&policies, Problem::OnDeleteRolloutStalled, &target.namespace, &target.name);
        EffectivePolicy::among(&found, &target, namespace.as_ref()).map(|policy| (policy.name, policy.outranked))
    }

    #[test]
    fn priority_then_strictness_then_name_decides() {
        for (policies, winner, loser) in [
            ([("a", "mode: Observe"), ("b", "mode: Enforce, priority: 1")], "b", "a"),
            ([("a", "mode: Enforce"), ("b", "mode: Approve")], "b", "a"),
            ([("b", "mode: Enforce"), ("a", "mode: Enforce")], "a", "b"),
            ([("a", "mode: Enforce"), ("b", "mode: Enforce, priority: 1, suspend: true")], "b", "a"),
        ] {
            let found = governing(&policies, "{name: x, namespace: ns}", Some("{}"));
            assert_eq!(found, Some((winner.to_owned(), vec![loser.to_owned()])));
        }
    }

    #[test]
    fn every_part_of_a_match_must_hold() {
        let agent = "{name: antrea-agent, namespace: kube-system, labels: {tier: node}}";
        for (scope, target, matches) in [
            ("{names: ['antrea-*'], namespaces: [kube-*], selector: {matchLabels: {tier: node}}}", agent, true),
            ("{names: ['antrea-*'], namespaces: [default]}", agent, false),
            ("{names: [antrea]}", agent, false),
            ("{selector: {matchExpressions: [{key: tier, operator: NotIn, values: [node]}]}}", agent, false),
            ("{namespaceSelector: {matchLabels: {team: platform}}}", agent, true),
            ("{namespaceSelector: {matchLabels: {team: web}}}", agent, false),
            ("{names: ['*']}", "{name: cluster-scoped}", true),
            ("{namespaces: ['*']}", "{name: cluster-scoped}", false),
            (
                "{namespaceSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}}",
                "{name: cluster-scoped}",
                false,
            ),
        ] {
            let namespace = (target == agent).then_some("{labels: {team: platform}}");
            assert_eq!(
                governing(&[("p", &format!("match: {scope}"))], target, namespace).is_some(),
                matches,
                "{scope}"
            );
        }
    }
}
