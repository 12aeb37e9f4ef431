//! Rolls an add-on's stalled DaemonSets, has its package reconcile at once, and waits for the ClusterBootstrap to agree.

use jiff::SignedDuration;
use serde_json::json;

use super::{
    chain::{AddonChain, Package},
    diagnosis::paused,
    facts::Facts,
    journal::{AddonJournal, Pause, Task},
    objects::{App, Install, State},
    undo::unpause,
};
use crate::{
    api::{Action, HoldReason},
    cluster::{Freshness, Location, Read, ReadError, Write},
    engine::{
        Activity, Damage, Diagnose, Failure, Hold, Inputs, Next, Proposal, Repair, Step, StepContext, Verdict, after,
        seconds,
    },
    runbooks::{replace::DaemonSetRepair, rollouts::DeliberateSigns},
    text::{digest, some_of},
};

/// A pause that never reaches the App is lifted after this.
const LONGEST_PAUSE: SignedDuration = seconds(30);
/// How long kapp-controller takes to retry by itself.
const SYNC_PERIOD: SignedDuration = seconds(600);
const ROLLS_PER_REPAIR: usize = 8;
const CHANGES_SHOWN: usize = 32;

impl Facts {
    fn stalled_rolls(&self) -> Vec<(&Package, &DaemonSetRepair)> {
        let Ok(chain) = &self.chain else { return Vec::new() };
        let packages = self.troubled().filter_map(|addon| chain.package(&addon.name));
        let rolls = packages.flat_map(|package| chain.rolls_of(package).map(move |roll| (package, roll)));
        rolls
            .filter(|(_, roll)| matches!(roll.workload().stalled(), Verdict::Stuck(_)))
            .take(ROLLS_PER_REPAIR)
            .collect()
    }

    pub(super) fn fingerprint(&self) -> String {
        let revisions: Vec<_> = self.stalled_rolls().iter().map(|(_, roll)| roll.subject()).collect();
        digest(&[&self.bootstrap.packages().join(" "), &revisions.join(" ")])
    }

    /// Which DaemonSets are stalled is left out, since the repair cures them one by one.
    pub(super) fn versions(&self) -> Inputs {
        let packages = ("packages".to_owned(), self.bootstrap.packages().join(" "));
        let rolls =
            self.chain.iter().flat_map(|chain| &chain.rolls).filter(|roll| roll.inputs() == Inputs::WholeSubject);
        Inputs::Named([packages].into_iter().chain(rolls.map(|roll| (roll.meta().path(), roll.subject()))).collect())
    }

    pub(super) fn propose(&self, context: &StepContext) -> Result<Proposal, String> {
        match &self.chain {
            Ok(chain) => Ok(self.lay_out(chain, context)?.1),
            Err(error @ ReadError::Forbidden(_)) => {
                let hold = Hold { reason: HoldReason::MissingPermission, ..self.cut_off(error).into() };
                let steps = vec!["Follow the add-ons into the workload cluster".to_owned()];
                Ok(Proposal { changes: Vec::new(), steps, reversible: false, hold: Some(hold) })
            }
            Err(_) => Err("the workload cluster cannot be read".to_owned()),
        }
    }

    fn lay_out(&self, chain: &AddonChain, context: &StepContext) -> Result<(Vec<Task>, Proposal), String> {
        let mut proposal = Proposal {
            changes: Vec::new(),
            steps: Vec::new(),
            reversible: context.action == Action::RetryAddon,
            hold: self.stand_down().err(),
        };
        let (mut tasks, mut packages) = (Vec::new(), Vec::<&Package>::new());
        if chain.kapp_controller.is_some() {
            return Err("kapp-controller is down".to_owned());
        } else if context.action == Action::RetryAddon {
            let failed = self
                .troubled()
                .filter(|addon| addon.state == State::ReconcileFailed)
                .filter_map(|it| chain.package(&it.name));
            packages.extend(failed.filter(|package| package.install.found().is_some() && chain.has_recovered(package)));
            packages.first().ok_or("no failed package has workloads that have all recovered")?;
        } else {
            for (package, roll) in self.stalled_rolls() {
                if roll.has_only_skipped_nodes_left(context)
                    && self.stalled_rolls().iter().any(|(_, it)| !it.has_only_skipped_nodes_left(context))
                {
                    continue;
                }
                let Proposal { steps, changes, hold, .. } = roll.propose(context, DeliberateSigns::MountsOnly)?;
                proposal.changes.extend(changes.iter().map(|change| format!("{}: {change}", roll.meta().name)));
                let (addon, daemon_set) = (package.addon.clone(), roll.meta().path());
                tasks.push(Task::Roll { addon, daemon_set, subject: roll.subject(), steps: steps.len() });
                proposal.steps.extend(steps);
                let obstacles = chain.unless_ignored(&roll.meta().path()).into_iter();
                let obstacles = obstacles.chain(self.other_failures(chain, package, context.now));
                proposal.hold = proposal.hold.or(Hold::unless_clear(obstacles).err()).or(hold);
                packages.push(package);
            }
            packages.dedup_by_key(|package| package.addon.clone());
            packages.first().ok_or("no failed add-on has a stalled OnDelete DaemonSet")?;
        }
        proposal.changes.truncate(CHANGES_SHOWN);
        for package in &packages {
            tasks.push(Task::Kick { addon: package.addon.clone() });
            proposal
                .steps
                .push(format!("Pause and unpause the package {}, so that it reconciles at once", package.addon));
            proposal.hold = proposal.hold.or(may_kick(package, context).err());
        }
        proposal.steps.push(format!(
            "See the ClusterBootstrap report success for {}",
            some_of(packages.iter().map(|it| &it.addon))
        ));
        Ok((tasks, proposal))
    }

    fn stand_down(&self) -> Result<(), Hold> {
        Hold::unless_clear(self.reasons_to_stand_down())
    }

    pub(super) fn advance(&self, context: &StepContext, journal: &mut AddonJournal) -> Step {
        let chain = match &self.chain {
            Ok(chain) => chain,
            Err(error) if context.changed_at.is_none() => return Step::first(Next::Superseded(error.to_string())),
            Err(error) => {
                return Step::first(Next::wait(
                    Activity::Verifying,
                    format!("the workload cluster cannot be read: {error}"),
                ));
            }
        };
        if context.changed_at.is_none() {
            match self.lay_out(chain, context) {
                Ok((_, Proposal { hold: Some(hold), .. })) => return Step::first(hold.into()),
                Ok((tasks, _)) if self.fingerprint() == context.subject => journal.tasks = tasks,
                _ => return Step::first(Next::Superseded("the add-ons changed".to_owned())),
            }
        }
        let Some(task) = journal.tasks.get(journal.finished).cloned() else {
            return Step::at(journal.stage(), self.verify(chain, journal));
        };
        let step = match &task {
            Task::Roll { daemon_set, subject, .. } => {
                roll(chain, daemon_set, StepContext { subject, ..*context }, journal)
            }
            Task::Kick { addon } => Step::first(self.kick(chain, addon, context, journal)),
        };
        let step = match step.next {
            Next::Failed(failure) if self.has_replaced_pods(context, journal) => {
                Step { next: Next::Failed(Failure { damage: Damage::Lasting, ..failure }), ..step }
            }
            _ => step,
        };
        let stage = journal.stage() + step.stage;
        let acts = matches!(&step.next, Next::Check(_) | Next::Change(_))
            || matches!(&step.next, Next::Wait(it) if matches!(it.activity, Activity::Checking | Activity::Acting));
        let (ignored, other_failures) = match &task {
            Task::Roll { addon, daemon_set, .. } => (
                chain.unless_ignored(daemon_set),
                chain.package(addon).map(|it| self.other_failures(chain, it, context.now)).unwrap_or_default(),
            ),
            Task::Kick { .. } => (None, Vec::new()),
        };
        // Of all these, only the annotation stops a restore.
        let acts = acts || (ignored.is_some() && matches!(step.next, Next::Restore(_)));
        let may_act = Hold::unless_clear(ignored.into_iter().chain(self.reasons_to_stand_down()).chain(other_failures));
        let next = match (step.next, may_act) {
            (_, Err(hold)) if acts => hold.into(),
            // Whether the add-on works with some nodes skipped is for the ClusterBootstrap to say.
            (Next::Done(message) | Next::DoneInPart(message), _) => {
                *journal = AddonJournal {
                    tasks: std::mem::take(&mut journal.tasks),
                    finished: journal.finished + 1,
                    ..AddonJournal::default()
                };
                Next::wait(Activity::Verifying, message).until(Some(after(context.now, SignedDuration::from_millis(1))))
            }
            (next, _) => next,
        };
        journal.begun |= matches!(next, Next::Change(_));
        Step { stage, count: step.count, next }
    }

    /// No undo brings those pods back.
    fn has_replaced_pods(&self, context: &StepContext, journal: &AddonJournal) -> bool {
        let mut rolls =
            self.chain.iter().flat_map(|chain| &chain.rolls).filter(|_| context.action != Action::RetryAddon);
        journal.has_rolled()
            || context.changed_at.is_some_and(|began| rolls.any(|it| it.has_replaced_a_pod_since(began)))
    }

    fn has_succeeded(&self, chain: &AddonChain, addon: &str) -> bool {
        let is_shown = self.bootstrap.addons().any(|it| it.name == addon && it.state == State::ReconcileSucceeded);
        // The ClusterBootstrap keeps stale entries when it loses its connection.
        let agrees = |it: &Package| {
            it.unread().is_none()
                && it.install.found().is_none_or(Install::has_succeeded)
                && it.app.found().is_none_or(App::has_succeeded)
        };
        is_shown && chain.package(addon).is_some_and(agrees)
    }

    /// A new generation makes kapp-controller deploy. The pause must reach the App first, or the two edits cancel out.
    fn kick(&self, chain: &AddonChain, addon: &str, context: &StepContext, journal: &mut AddonJournal) -> Next {
        let done = || Next::Done(format!("waiting for the package {addon} to reconcile"));
        let Some(package) = chain.package(addon) else { return done() };
        let install = match &package.install {
            Read::Found(install) => install,
            Read::Absent => return done(),
            Read::Unread(error) => return cannot_read(error).into(),
        };
        if let Some(Pause { paused_at }) = context.signature.values(&install.metadata) {
            let has_arrived = package.app.found().map_or(!package.app.is_unread(), |app| app.spec.paused);
            let is_over = has_arrived || !install.spec.paused || after(paused_at, LONGEST_PAUSE) <= context.now;
            let wait =
                Next::wait(Activity::Acting, "waiting for kapp-controller to see the pause").needing(LONGEST_PAUSE);
            return if is_over { Next::Cleanup(unpause(install).at(package.location)) } else { wait };
        }
        if self.has_succeeded(chain, addon) || journal.paused_at.is_some_and(|sent| install.metadata.generation > sent)
        {
            return done();
        }
        if let Err(hold) = may_kick(package, context) {
            return hold.into();
        }
        journal.paused_at = Some(install.metadata.generation);
        let patch = context.signature.mark(json!({"spec": {"paused": true}}), Pause { paused_at: context.now });
        Next::Change(Write::patch(install, patch).at(package.location))
    }

    fn verify(&self, chain: &AddonChain, journal: &AddonJournal) -> Next {
        if journal.addons().next().is_none() {
            let message = "the record no longer says which add-ons the repair was for, so nothing can be verified";
            return Next::Failed(Failure::new("JournalUnreadable", message));
        }
        let pending: Vec<_> = journal.addons().filter(|addon| !self.has_succeeded(chain, addon)).collect();
        if pending.is_empty() {
            return Next::Done(format!(
                "the ClusterBootstrap shows ReconcileSucceeded for {}",
                some_of(journal.addons())
            ));
        }
        let was_kicked =
            pending.iter().all(|addon| chain.package(addon).is_some_and(|package| package.install.found().is_some()));
        let message = format!("waiting for the ClusterBootstrap to show success for {}", some_of(&pending));
        Next::wait(Activity::Verifying, message).needing(if was_kicked { SignedDuration::ZERO } else { SYNC_PERIOD })
    }

    pub(super) fn stuck_at(&self, context: &StepContext, journal: &AddonJournal) -> Failure {
        match (&self.chain, journal.tasks.get(journal.finished)) {
            (Ok(chain), Some(Task::Roll { daemon_set, .. })) => {
                chain.roll(daemon_set).map(|roll| roll.stuck_at(context, &journal.roll))
            }
            (Ok(_), _) if self.has_replaced_pods(context, journal) => {
                Some(Failure::new("TimedOut", "the replaced pods stay"))
            }
            (Ok(_), _) => Some(Failure::new("TimedOut", "no working pod was lost").harmless()),
            (Err(_), _) => None,
        }
        .map_or_else(
            || Failure::new("TimedOut", ""),
            |failure| match self.has_replaced_pods(context, journal) {
                true => Failure { damage: Damage::Lasting, ..failure },
                false => failure,
            },
        )
    }
}

fn roll(chain: &AddonChain, daemon_set: &str, context: StepContext, journal: &mut AddonJournal) -> Step {
    let Some(roll) = chain.roll(daemon_set) else {
        return Step::first(Next::Superseded(format!("the DaemonSet {daemon_set} is gone")));
    };
    let context = StepContext { changed_at: context.changed_at.filter(|_| journal.begun), ..context };
    let step = roll.advance(&context, DeliberateSigns::MountsOnly, &mut journal.roll);
    // The record stays open, so the engine does not know that this is a verdict, after which nothing is restored.
    let is_relisted = chain.remote.as_ref().is_none_or(|remote| remote.freshness() == Freshness::Relisted);
    if DaemonSetRepair::is_last_step(context.action, &step) && !is_relisted {
        return Step { next: Next::Relist, ..step };
    }
    let Step { stage, count, mut next } = step;
    if let Next::Done(_) | Next::DoneInPart(_) = next
        && let Some(write) = roll.cleanup(&context)
    {
        next = Next::Cleanup(write);
    }
    Step { stage, count, next: next.map_write(|write| write.at(Location::Workload)) }
}

fn may_kick(package: &Package, context: &StepContext) -> Result<(), Hold> {
    package.unread().map_or(Ok(()), |error| Err(cannot_read(error)))?;
    package.install.found().into_iter().try_for_each(|install| context.signature.unless_taken(&install.metadata))?;
    if !package.may_be_patched {
        let message =
            format!("the package {} lives in the management cluster, and unsnag may not patch it there", package.addon);
        return Err(Hold::new(HoldReason::MissingPermission, message));
    }
    Hold::unless_clear(paused(package))
}

fn cannot_read(error: &ReadError) -> Hold {
    Hold::new(
        HoldReason::MissingPermission,
        format!("the package cannot be read, so no success could be seen: {error}"),
    )
}
