//! What one version of a policy permits that another does not. Pure. What may go either way counts as permitting.

use std::{collections::BTreeSet, fmt::Display};

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{Mode, PolicySpec, Ring, Rollout},
    engine::{
        after,
        gate::{is_open, pause_of, rules},
    },
    operator::policies::PolicySet,
};

#[derive(Default)]
pub struct Terms {
    /// `None` for a policy that does not exist.
    spec: Option<PolicySpec>,
    rings: Vec<Ring>,
    per_cluster: Vec<String>,
    is_paused: bool,
}

impl Terms {
    pub fn of(policies: &PolicySet, name: &str) -> Self {
        let (spec, rings) = (policies.get(name).map(|it| it.spec.clone()), policies.rings_of(name).unwrap_or_default());
        let is_paused = policies.get(name).is_some_and(|it| pause_of(it.annotations()).is_some());
        Self { spec, rings: rings.to_vec(), per_cluster: policies.per_cluster_of(name).0, is_paused }
    }
}

#[derive(Default)]
pub struct Changes {
    pub permits: Vec<String>,
    pub stops: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Looser {
    IfMore,
    IfLess,
}
use Looser::{IfLess, IfMore};

impl Changes {
    fn add(&mut self, is_looser: bool, line: String) {
        if is_looser { &mut self.permits } else { &mut self.stops }.push(line);
    }

    fn value<T: PartialOrd + Display>(&mut self, field: &str, old: T, new: T, looser: Looser) {
        if old != new {
            self.add((new > old) == (looser == IfMore), format!("{field} goes from {old} to {new}"));
        }
    }

    fn set<T: Display>(&mut self, field: &str, [old, new]: [&[T]; 2], looser: Looser) {
        let [old, new] = [old, new].map(|items| BTreeSet::from_iter(items.iter().map(T::to_string)));
        new.difference(&old).for_each(|item| self.add(looser == IfMore, format!("{field} gains {item}")));
        old.difference(&new).for_each(|item| self.add(looser == IfLess, format!("{field} loses {item}")));
    }

    /// For a field that narrows a policy when it is set.
    fn restriction<T: PartialEq + serde::Serialize>(&mut self, field: &str, old: &Option<T>, new: &Option<T>) {
        match (old, new) {
            _ if old == new => {}
            (_, None) => self.add(true, format!("{field} is removed")),
            (old, Some(new)) => self.add(old.is_some(), format!("{field} becomes {}", json!(new))),
        }
    }
}

/// A policy that is new is held against the defaults.
pub fn compare(old: Terms, new: Terms, now: Timestamp) -> Changes {
    let mut changes = Changes::default();
    let defaults = || serde_json::from_value::<PolicySpec>(json!({})).ok();
    let (Some(was), Some(is)) = (old.spec.clone().or_else(defaults), &new.spec) else { return changes };
    // Taken apart, so that a new field cannot be forgotten here.
    let PolicySpec { mode, suspend, priority, scope, rules: _, runbooks: _, rollout, control_plane, limits, windows } =
        is;
    changes.value("mode", was.mode, *mode, IfMore);
    changes.value("suspend", was.suspend, *suspend, IfLess);
    changes.value("paused", old.is_paused, new.is_paused, IfLess);
    changes.value("priority", was.priority, *priority, IfMore);
    if old.spec.is_some() {
        let [was, is] = [&was.scope, scope].map(|scope| scope.clone().unwrap_or_default());
        for (field, old, new) in
            [("match.namespaces", was.namespaces, is.namespaces), ("match.names", was.names, is.names)]
        {
            match (&old, &new) {
                (Some(old), Some(new)) => changes.set(field, [old, new], IfMore),
                _ => changes.restriction(field, &old, &new),
            }
        }
        changes.restriction("match.selector", &was.selector, &is.selector);
        changes.restriction("match.namespaceSelector", &was.namespace_selector, &is.namespace_selector);
        compare_rings(&mut changes, (&old.rings, was_mode(&old)), (&new.rings, *mode));
    }
    compare_rules(&mut changes, &was, is);
    compare_rollouts(&mut changes, &was.rollout, rollout);
    changes.value("controlPlane.initTimeout", was.control_plane.init_timeout, control_plane.init_timeout, IfMore);
    changes.value("limits.maxConcurrent", was.limits.max_concurrent, limits.max_concurrent, IfMore);
    changes.value("limits.maxPerHour", was.limits.max_per_hour, limits.max_per_hour, IfMore);
    changes.value("limits.maxAttempts", was.limits.max_attempts, limits.max_attempts, IfMore);
    changes.value("limits.maxFailed", was.limits.max_failed, limits.max_failed, IfMore);
    changes.value("limits.timeout", was.limits.timeout, limits.timeout, IfMore);
    changes.set("perCluster", [&old.per_cluster, &new.per_cluster], IfMore);
    if was.windows != *windows {
        let week = (0..7 * 24 * 60).map(|minute| after(now, SignedDuration::from_mins(minute)));
        let moved: Vec<_> = week
            .map(|at| (is_open(&was.windows, at), is_open(windows, at)))
            .filter(|(then, now)| then != now)
            .collect();
        for (is_opened, words) in [(true, "open"), (false, "close")] {
            let minutes = moved.iter().filter(|(_, now)| *now == is_opened).count() as i64;
            if minutes > 0 {
                changes.add(is_opened, format!("windows {words} {} of the week", crate::api::Span::minutes(minutes)));
            }
        }
    }
    changes
}

fn was_mode(terms: &Terms) -> Mode {
    terms.spec.as_ref().map(|spec| spec.mode).unwrap_or_default()
}

fn compare_rules(changes: &mut Changes, was: &PolicySpec, is: &PolicySpec) {
    let ids: BTreeSet<_> = rules(was).map(|(id, _)| id).chain(rules(is).map(|(id, _)| id)).collect();
    for id in ids {
        let [old, new] = [was, is].map(|spec| rules(spec).find(|(own, _)| *own == id).map(|(_, rule)| rule));
        changes.set(
            &format!("the rule for {id}"),
            [old, new].map(|rule| rule.map_or(&[][..], |it| it.actions)),
            IfMore,
        );
        let [was_allowed, is_allowed] = [old, new].map(|rule| rule.is_some_and(|it| it.allows_disruption));
        changes.value(&format!("allowDisruptive for {id}"), was_allowed, is_allowed, IfMore);
        match (old, new) {
            (Some(old), Some(new)) => {
                changes.value(&format!("the wait before a record of {id}"), old.patience(), new.patience(), IfLess);
                if old.actions.first() != new.actions.first()
                    && new.actions.first().is_some_and(|it| old.actions.contains(it))
                {
                    changes.add(true, format!("the rule for {id} prefers another action"));
                }
            }
            (Some(_), None) => changes.add(false, format!("{id} is no longer looked for")),
            (None, _) => {}
        }
    }
}

fn compare_rollouts(changes: &mut Changes, was: &Rollout, is: &Rollout) {
    let Rollout {
        max_unavailable,
        soak,
        restore_strategy,
        allow_deliberate,
        on_failure: _,
        skip_nodes,
        waive,
        metrics,
        by_flags: _,
    } = is;
    if was.max_unavailable != *max_unavailable {
        let is_faster = [1, 10, 100, 10_000_000].into_iter().any(|pods| is.pace(pods) > was.pace(pods));
        let [old, new] = [&was.max_unavailable, max_unavailable].map(|it| json!(it).to_string().replace('"', ""));
        changes.add(is_faster, format!("rollout.maxUnavailable goes from {old} to {new}"));
    }
    changes.value("rollout.soak", was.soak, *soak, IfLess);
    if was.restore_strategy != *restore_strategy {
        let words = restore_strategy.map_or("is removed".to_owned(), |it| format!("becomes {it}"));
        changes.add(*restore_strategy != Some(true), format!("rollout.restoreStrategy {words}"));
    }
    changes.set("rollout.allowDeliberate", [&was.allow_deliberate, allow_deliberate], IfMore);
    match (was.restores(), is.restores()) {
        (false, true) => changes.add(true, "after a failure, unsnag creates a pod of the old revision".to_owned()),
        (true, false) => changes.add(true, "after a failure, a node keeps its broken pod".to_owned()),
        _ => {}
    }
    changes.restriction("rollout.skipNodes", &was.skip_nodes, skip_nodes);
    changes.set("rollout.waive", [&was.waive, waive], IfMore);
    let [old, new] =
        [&was.metrics, metrics].map(|all| Vec::from_iter(all.iter().map(|it| format!("{}: {}", it.name, it.query))));
    changes.set("rollout.metrics", [&old, &new], IfLess);
}

fn compare_rings(changes: &mut Changes, (was, old_mode): (&[Ring], Mode), (is, new_mode): (&[Ring], Mode)) {
    let [old_names, new_names] = [was, is].map(|rings| Vec::from_iter(rings.iter().map(|ring| &ring.name)));
    for lost in old_names.iter().filter(|name| !new_names.contains(name)) {
        changes.add(true, format!("rings loses {lost}"));
    }
    // Its clusters may come from any of the other rings.
    for gained in is.iter().filter(|ring| !old_names.contains(&&ring.name)) {
        let is_looser =
            |old: &Ring| gained.mode_under(new_mode) > old.mode_under(new_mode) || gained.bake() < old.bake();
        changes.add(was.iter().any(is_looser), format!("rings gains {}", gained.name));
    }
    let pairs = || is.iter().filter_map(|new| Some((was.iter().find(|old| old.name == new.name)?, new)));
    if !pairs().map(|(old, _)| &old.name).eq(old_names.iter().copied().filter(|name| new_names.contains(name))) {
        changes.add(true, "the rings go in another order".to_owned());
    }
    for (old, new) in pairs() {
        changes.value(&format!("the bake of ring {}", new.name), old.bake(), new.bake(), IfLess);
        if old.mode != new.mode {
            let (old_mode, new_mode) = (old.mode_under(old_mode), new.mode_under(new_mode));
            changes.value(&format!("the mode of ring {}", new.name), old_mode, new_mode, IfMore);
        }
        if old.selector != new.selector {
            changes.add(true, format!("ring {} selects other clusters", new.name));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        operator::policies::PolicyKind,
        testing::{time, yaml},
    };

    fn changes(old: &str, new: &str) -> [String; 2] {
        let terms = |fields: &str| {
            let mut spec =
                json!({"rules": [{"problem": "OnDeleteRolloutStalled"}], "rings": [{"name": "a"}, {"name": "b"}]});
            yaml::<serde_json::Map<_, _>>(&format!("{{{fields}}}"))
                .into_iter()
                .for_each(|(key, value)| spec[key] = value);
            let mut policies = PolicySet::new(PolicyKind::MultiCluster);
            policies.insert(&json!({"metadata": {"name": "p"}, "spec": spec}).to_string());
            Terms::of(&policies, "p")
        };
        let Changes { permits, stops } = compare(terms(old), terms(new), time("10:00:00"));
        [permits, stops].map(|lines| lines.join("; "))
    }

    #[test]
    fn what_one_direction_permits_the_other_stops() {
        for (strict, loose, expected) in [
            ("mode: Approve", "mode: Enforce", "mode goes from Approve to Enforce"),
            ("suspend: true", "", "suspend goes from true to false"),
            ("match: {names: [a]}", "match: {names: [a, '*']}", "match.names gains *"),
            ("match: {selector: {matchLabels: {a: b}}}", "", "match.selector is removed"),
            ("", "rollout: {waive: [Probe]}", "rollout.waive gains Probe"),
            ("", "rollout: {soak: 1s}", "rollout.soak goes from 30s to 1s"),
            ("", "rollout: {maxUnavailable: 10%}", "rollout.maxUnavailable goes from 1 to 10%"),
            ("rollout: {metrics: [{name: m, query: up}]}", "", "rollout.metrics loses m: up"),
            ("", "limits: {maxFailed: 9}", "limits.maxFailed goes from 2 to 9"),
            (
                "windows: [{start: '22:00', end: '04:00'}]",
                "windows: [{start: '21:00', end: '04:00'}]",
                "windows open 7h of the week",
            ),
            (
                "",
                "rules: [{problem: OnDeleteRolloutStalled, actions: [ReplacePods]}]",
                "the rule for OnDeleteRolloutStalled gains ReplacePods",
            ),
            (
                "runbooks: [{name: r}]",
                "runbooks: [{name: r, allowDisruptive: true}]",
                "allowDisruptive for Runbook r goes from false to true",
            ),
            ("", "rings: [{name: a, bake: 1m}, {name: b}]", "the bake of ring a goes from 10m to 1m"),
            ("", "rings: [{name: b}]", "rings loses a"),
            ("", "perCluster: [a]", "perCluster gains a"),
        ] {
            assert_eq!(changes(strict, loose), [expected, ""]);
            let [permits, stops] = changes(loose, strict);
            assert!(permits.is_empty() && !stops.is_empty(), "{loose}: {permits}");
            assert_eq!(changes(loose, loose), ["", ""]);
        }
        assert_eq!(changes("", "rings: [{name: b}, {name: a}]")[0], "the rings go in another order");
        let observed = "mode: Enforce, rings: [{name: b, mode: Observe}]";
        assert_eq!(
            changes(observed, "mode: Enforce, rings: [{name: a}, {name: b, mode: Observe}]")[0],
            "rings gains a"
        );
    }
}
