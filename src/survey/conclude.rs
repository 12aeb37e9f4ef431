//! Adds to the runbooks' findings those of every other kind, and gives each its root. Pure.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{
    question::Question,
    report::{Finding, Report, Unsettled},
    roots::{Path, follow},
};
use crate::{
    api::{Blame, Effect, Problem},
    runbooks::health::{Id, Judge, Level, Snapshot, Trouble},
};

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    pub patience: SignedDuration,
}

pub struct Conclusions {
    /// Of the runbooks' findings.
    paths: BTreeMap<Id, Path>,
    unhealthy: Vec<(Id, Path)>,
}

impl Finding {
    fn judge(&self) -> Judge {
        Judge::of(self.problem)
    }

    fn lead_along(&mut self, path: &Path, snapshot: &Snapshot) {
        // Of two problems of one workload, the path is that of the one that has the cause.
        let led = snapshot
            .trouble(&Id::of(&self.target))
            .zip(path.first_cause)
            .and_then(|(it, at)| it.causes.get(at).cloned());
        let is_own = led.as_ref().is_none_or(|led| self.causes.iter().any(|cause| cause.reason == led.reason));
        if self.judge() != Judge::Runbook && !is_own {
            return;
        }
        self.chain = path.chain(snapshot);
        // Advice such as "create the Secret" would only hide a root that has failed.
        if let Some(root) = self.chain.root.as_ref().filter(|_| path.level.is_some() && self.problem != Problem::Custom)
        {
            let is_led = |cause: &&mut crate::api::Cause| led.as_ref().is_some_and(|led| led.message == cause.message);
            for cause in
                self.causes.iter_mut().filter(is_led).filter(|cause| !matches!(cause.blames, Blame::Program(_)))
            {
                cause.advice.retain(|advice| advice.effect == Effect::Repairs);
                *cause = cause.clone().advise(format!("Fix the {} first.", root.object));
            }
        }
    }
}

/// Tells the snapshot what the runbooks have found. Where pods fail, that speaks for their workload.
pub fn note_verdicts(report: &Report, snapshot: &mut Snapshot) {
    let waiting = report.waiting().map(|(finding, since)| (finding, Level::Waiting(since)));
    let mut found: Vec<_> = report.findings.iter().map(|finding| (finding, Level::Failed)).chain(waiting).collect();
    found.sort_by_key(|(finding, level)| (finding.judge() != Judge::Pods, finding.judge() == Judge::Runbook, *level));
    for (finding, level) in found {
        let trouble = || Trouble::found_by(finding.judge(), finding.causes.clone(), level).into();
        snapshot.verdicts.entry(Id::of(&finding.target)).or_insert_with(trouble);
    }
}

pub fn conclude(snapshot: &Snapshot, question: &Question, report: &Report) -> Conclusions {
    let of_runbooks: BTreeSet<_> = report.all_findings().map(|finding| Id::of(&finding.target)).collect();
    let paths: BTreeMap<_, _> = of_runbooks.iter().filter_map(|id| Some((id.clone(), follow(snapshot, id)?))).collect();

    // A built-in runbook has read the parts of its target, and says what their trouble means.
    let built_in = report.all_findings().filter(|it| it.judge() == Judge::BuiltIn);
    let changing = report.unsettled.iter().filter(|it| matches!(it, Unsettled::Changing(_))).map(Unsettled::target);
    let covered: BTreeSet<_> =
        built_in.flat_map(|it| it.explains.iter().chain([&it.target])).chain(changing).map(Id::of).collect();
    let is_covered = |id: &Id| {
        let ancestors = snapshot.read_item(id).into_iter().flat_map(|item| snapshot.ancestors(item));
        covered.contains(id) || ancestors.into_iter().any(|ancestor| covered.contains(&ancestor.id))
    };
    let asked = question
        .subjects(snapshot)
        .into_iter()
        .filter(|id| !of_runbooks.contains(id) && snapshot.trouble(id).is_some());
    let unhealthy =
        asked.filter(|id| !is_covered(id)).filter_map(|id| Some((id.clone(), follow(snapshot, &id)?))).collect();
    Conclusions { paths, unhealthy }
}

impl Conclusions {
    pub fn apply(self, snapshot: &Snapshot, cluster: &str, Clock { now, patience }: Clock, report: &mut Report) {
        let is_ripe = |id: &Id| snapshot.trouble(id).is_some_and(|it| it.level.is_ripe(patience, now));
        let has_failed_root = |path: &Path| path.steps.iter().any(is_ripe);
        for finding in report.all_findings_mut() {
            finding.chain = Default::default();
            self.paths.get(&Id::of(&finding.target)).into_iter().for_each(|path| finding.lead_along(path, snapshot));
        }
        // A pod may wait for reasons of its own, so only its own time makes a workload a finding.
        let is_stuck = |unsettled: &mut Unsettled| match unsettled {
            Unsettled::Waiting(it, _) => {
                it.judge() == Judge::Runbook && self.paths.get(&Id::of(&it.target)).is_some_and(has_failed_root)
            }
            Unsettled::Changing(_) | Unsettled::Unhealthy(_) => false,
        };
        let stuck: Vec<_> = report.unsettled.extract_if(.., is_stuck).filter_map(Unsettled::into_finding).collect();
        report.findings.extend(stuck);

        for (id, path) in &self.unhealthy {
            let (Some(trouble), Some(target)) = (snapshot.trouble(id), snapshot.target(id)) else { continue };
            let causes = match trouble.level {
                Level::Dependent => {
                    path.first_cause.and_then(|at| trouble.causes.get(at)).cloned().into_iter().collect()
                }
                _ => trouble.causes.clone(),
            };
            let mut finding = Finding::new(cluster, target, Problem::Unhealthy, causes);
            finding.lead_along(path, snapshot);
            match trouble.level {
                _ if finding.causes.is_empty() => {}
                level if level.is_ripe(patience, now) || has_failed_root(path) => report.findings.push(finding),
                Level::Waiting(since) => report.unsettled.push(Unsettled::Waiting(Box::new(finding), since)),
                Level::Failed | Level::Busy | Level::Dependent => {}
            }
        }
        let found: BTreeSet<_> = report.findings.iter().map(|finding| Id::of(&finding.target)).collect();
        report.unsettled.retain(|it| !matches!(it, Unsettled::Unhealthy(target) if found.contains(&Id::of(target))));
        // A claim is a part of its workload, whose finding has it as the root.
        let roots =
            report.findings.iter().filter(|it| it.judge() == Judge::Pods).filter_map(|it| it.chain.root.as_ref());
        let claims: BTreeSet<_> =
            roots.filter(|root| root.object.kind == "PersistentVolumeClaim").map(|root| root.object.clone()).collect();
        report.findings.retain(|finding| !claims.contains(&(&finding.target).into()));
        report.unsettled.retain(|unsettled| !claims.contains(&unsettled.target().into()));
    }
}
