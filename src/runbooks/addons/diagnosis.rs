//! Why add-ons fail. A message names no add-on, so that several with one cause read as one.

use super::{
    chain::{AddonChain, Package},
    errors::{self, Awaited, awaited},
    facts::Facts,
    objects::{Addon, State},
    reason::Reason,
};
use crate::{
    api::{Advice, Cause, Command, Effect, RunIn},
    cluster::{ReadError, Resource, fix_command},
    engine::{Certainty, Verdict, marker},
    objects::{Workload, messages},
    runbooks::rollouts::DeliberateSigns,
};

fn causes_of(verdict: Verdict) -> Vec<Cause> {
    if let Verdict::Stuck(diagnosis) = verdict { diagnosis.causes } else { Vec::new() }
}

impl AddonChain {
    fn workloads_of<'a>(&'a self, package: &'a Package) -> impl Iterator<Item = &'a Workload> {
        self.rolls_of(package).map(|roll| roll.workload()).chain(&package.others)
    }

    /// Whether the package failed waiting for workloads that are all healthy now.
    pub fn has_recovered(&self, package: &Package) -> bool {
        let is_healthy = |it: &Workload| {
            [it.blocked(), it.stalled(), it.stalled_stateful_set()].iter().all(|verdict| *verdict == Verdict::Healthy)
        };
        errors::is_wait(&package.error)
            && !awaited(&package.error).is_empty()
            && unready_resources(self, package).is_empty()
            && package.has_all_workloads
            && self.workloads_of(package).all(is_healthy)
    }

    fn causes(&self, addon: &Addon, package: &Package, fix: &Command) -> Vec<Cause> {
        let mut causes: Vec<_> = paused(package).into_iter().chain(errors::explain(&package.error)).collect();
        for workload in self.workloads_of(package) {
            let how = if package.is_guessed { ", going by its error, since its App does not lead there" } else { "" };
            let link = Cause::default()
                .seen(format!("The add-on {} waits for {}{how}", addon.name, workload.target()))
                .evidence;
            for mut cause in [workload.blocked(), workload.stalled_within(DeliberateSigns::MountsOnly)]
                .into_iter()
                .flat_map(causes_of)
            {
                cause.evidence.splice(0..0, link.clone());
                let from_here = |advice: Advice| match advice.effect {
                    // One command from here rolls the DaemonSet and has the package reconcile.
                    Effect::Repairs => advice.with_command(fix.clone()),
                    _ => advice.in_cluster(RunIn::Workload),
                };
                causes.push(Cause { advice: cause.advice.into_iter().map(from_here).collect(), ..cause });
            }
        }
        causes.extend(unready_resources(self, package));
        if causes.is_empty() && addon.state == State::ReconcileFailed && self.has_recovered(package) {
            let cause = Cause::new(
                Reason::WorkloadsRecovered,
                "the workloads have recovered, and the package has not been tried since",
            );
            let cause = cause.seen(format!("The add-on {} last said: {}", addon.name, package.error));
            causes.push(cause.advise("kapp-controller retries within about 10 minutes. RetryAddon, or `kctrl package installed kick`, does it now."));
        }
        causes
    }
}

pub fn paused(package: &Package) -> Option<Cause> {
    let install = package.install.found()?;
    let field = if install.spec.canceled {
        "canceled"
    } else if install.spec.paused && !marker::is_marked(&install.metadata) {
        "paused"
    } else {
        return None;
    };
    let cause =
        Cause::new(Reason::PackagePaused, format!("someone has {field} the PackageInstall, so it is not retried"));
    Some(
        cause
            .seen(format!("PackageInstall {} has spec.{field}", install.metadata.path()))
            .advise("Find out why before you let it go on."),
    )
}

/// What kapp gave up waiting for, and is no workload that could be looked into.
pub fn unready_resources(chain: &AddonChain, package: &Package) -> Vec<Cause> {
    let is_examined = |it: &Awaited| chain.workloads_of(package).any(|one| it.is(&one.target().kind, one.meta()));
    let explain = |Awaited { kind, namespace, name }| {
        let describe = Command::kubectl(namespace, "describe").value(&format!("{kind}/{name}"));
        Cause::new(Reason::ResourceNotReady, format!("kapp waits for {kind}/{name}, which does not become ready"))
            .seen(&package.error)
            .with_advice(Advice::run("Look at it", describe).in_cluster(RunIn::Workload))
    };
    let named = awaited(&package.error).into_iter().filter(|_| errors::is_wait(&package.error));
    named.filter(|it| !is_examined(it)).map(explain).collect()
}

impl Facts {
    pub(super) fn troubled(&self) -> impl Iterator<Item = Addon<'_>> {
        self.bootstrap.addons().filter(|addon| addon.state != State::ReconcileSucceeded)
    }

    pub(super) fn verdict(&self, now: jiff::Timestamp) -> Verdict {
        if self.troubled().next().is_none() {
            // Entries are dropped while their packages cannot be read, so a missing one proves nothing.
            let may_be_failing = |name| self.chain.as_ref().ok().is_none_or(|chain| chain.package(name).is_some());
            let is_healthy = self.bootstrap.addons().next().is_some() && !self.bootstrap.unlisted().any(may_be_failing);
            return if is_healthy { Verdict::Healthy } else { Verdict::Undecided };
        }
        let mut causes: Vec<_> = match &self.chain {
            Err(error) => vec![self.cut_off(error)],
            Ok(chain) => chain.kapp_controller.iter().flat_map(kapp_down).collect(),
        };
        let (has_common_cause, mut has_failed) = (!causes.is_empty(), false);
        for addon in self.troubled() {
            // The state flips with every retry, and the record should not.
            let shown = format!("The add-on {} does not reconcile", addon.name);
            let followed = self.chain.as_ref().ok().and_then(|chain| Some((chain, chain.package(&addon.name)?)));
            let own = match followed {
                Some((chain, package)) => {
                    chain.causes(&addon, package, &fix_command("clusterbootstrap", &self.bootstrap.metadata))
                }
                None => errors::explain(&addon.condition.message).into_iter().collect(),
            };
            // The count of failures outlasts the flip to Reconciling.
            let app = followed.and_then(|(_, package)| package.app.found());
            let is_retry = app.is_some_and(|app| app.status.consecutive_reconcile_failures > 0);
            let still_fails = followed.is_some_and(|(chain, it)| !it.error.is_empty() && !chain.has_recovered(it));
            has_failed |= addon.state == State::ReconcileFailed || (is_retry && (!own.is_empty() || still_fails));
            match causes.first_mut().filter(|_| has_common_cause) {
                Some(common) => common
                    .evidence
                    .extend(Cause::default().seen(format!("{shown}. {}", addon.condition.message)).evidence),
                None if own.is_empty() => causes.push(unknown(&shown, followed.map(|(_, package)| package))),
                None => {}
            }
            causes.extend(own.into_iter().map(|mut cause| {
                cause.evidence.insert(0, shown.clone());
                cause
            }));
        }
        causes.sort_by_key(|cause| cause.is(Reason::Unknown));
        let causes = self.with_holds(causes, now);
        let since = self.troubled().filter_map(|addon| addon.condition.last_transition_time).min();
        Verdict::stuck(
            causes,
            if has_failed { Certainty::Definite } else { Certainty::Waiting(since.unwrap_or_default()) },
        )
    }

    /// Machines that are rolling explain old pods. No repair is advised that would be held.
    fn with_holds(&self, mut causes: Vec<Cause>, now: jiff::Timestamp) -> Vec<Cause> {
        let mut rolling = self.reasons_to_stand_down();
        rolling.retain(|cause| cause.is(Reason::MachinesRolling));
        let is_about_old_pods = |cause: &Cause| cause.is(messages::Reason::OnDeleteStrategy);
        let at = causes.iter().position(is_about_old_pods).unwrap_or(causes.len());
        if self.would_hold(now) {
            causes.iter_mut().for_each(|cause| cause.drop_advice(&[Effect::Repairs]));
        }
        causes.splice(at..at, rolling);
        causes
    }

    pub(super) fn cut_off(&self, error: &ReadError) -> Cause {
        let secret = format!("{}-kubeconfig", self.bootstrap.metadata.path());
        let cause = match error {
            ReadError::Untrusted(_) | ReadError::Malformed(_) => Cause::new(Reason::KubeconfigRefused, format!("the Secret {secret} cannot be used: {error}"))
                .advise("Restore the kubeconfig that Cluster API generates, with its inline client certificate."),
            ReadError::Forbidden(_) => Cause::new(Reason::MissingPermission, "unsnag may not follow the add-ons into the workload cluster")
                .advise(format!("Let it read the Secret {secret} (the chart value access.bootstrap), and check that the credential in it is still valid.")),
            _ => Cause::new(Reason::ClusterUnreachable, "the workload cluster does not answer, so the add-ons' state may be stale")
                .advise("Check its control plane Machines, its load balancer, and the route to it from here."),
        };
        cause.seen(format!("With the Secret {secret}: {error}"))
    }
}

fn kapp_down(controller: &Workload) -> Vec<Cause> {
    let cause = Cause::new(
        Reason::KappControllerDown,
        "kapp-controller is down in the workload cluster, so no add-on is reconciled",
    )
    .seen(format!("{} has no available pod", controller.target()))
    .advise("Fix kapp-controller first: the other add-ons depend on it.");
    [cause].into_iter().chain(causes_of(controller.blocked())).collect()
}

fn unknown(shown: &str, package: Option<&Package>) -> Cause {
    let cause =
        Cause::new(Reason::Unknown, "an add-on does not reconcile, and the evidence does not say why").seen(shown);
    let cause = package.iter().filter(|it| !it.error.is_empty()).fold(cause, |cause, it| cause.seen(&it.error));
    match package.and_then(|package| package.install.found()) {
        Some(install) => cause.advise_running("In the cluster that holds it", install.kubectl("describe")),
        None if package.is_some_and(|package| package.install.is_unread()) => {
            cause.seen("Its PackageInstall could not be read")
        }
        None => cause.seen("Its PackageInstall was not found").with_advice(
            Advice::run("Look for it", Command::kubectl("", "get").words("packageinstalls -A"))
                .in_cluster(RunIn::Workload),
        ),
    }
}
