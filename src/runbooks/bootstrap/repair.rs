//! Rolls an add-on's stalled DaemonSets, has its package reconcile at once, and waits for the ClusterBootstrap to agree.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Facts,
    diagnosis::paused,
    objects::{Install, State},
    trail::{Package, Trail},
};
use crate::{
    api::{Action, HoldReason, Problem},
    cluster::{FIELD_MANAGER, ReadError, Site, Write},
    runbooks::{
        Activity, Case, Failure, Hold, Order, Proposal, Step, Then, Undo, Verdict, after, marker, seconds,
        workloads::{self, Roll},
    },
    text::{digest, some_of},
};

/// A pause that never reaches the App is lifted after this.
const LONGEST_PAUSE: SignedDuration = seconds(30);
/// How long kapp-controller takes to retry by itself.
const SYNC_PERIOD: SignedDuration = seconds(600);
const ROLLS_PER_REPAIR: usize = 8;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tasks: Vec<Task>,
    finished: usize,
    /// Whether the task in hand has changed anything.
    begun: bool,
    roll: workloads::Notes,
    /// The PackageInstall's generation when our pause was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    paused_at: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Task {
    Roll { addon: String, daemon_set: String, subject: String, steps: usize },
    Kick { addon: String },
}

/// The marker's values.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pause {
    paused_at: Timestamp,
}

impl Notes {
    pub fn addons(&self) -> impl Iterator<Item = &str> {
        self.tasks.iter().filter_map(|task| if let Task::Kick { addon } = task { Some(addon.as_str()) } else { None })
    }

    fn stage(&self) -> usize {
        self.tasks
            .iter()
            .take(self.finished)
            .map(|task| if let Task::Roll { steps, .. } = task { *steps } else { 1 })
            .sum()
    }
}

impl Facts {
    fn stalled_rolls(&self) -> Vec<(&Package, &Roll)> {
        let Ok(trail) = &self.trail else { return Vec::new() };
        let packages = self.troubled().filter_map(|addon| trail.package(&addon.name));
        let rolls = packages.flat_map(|package| trail.rolls_of(package).map(move |roll| (package, roll)));
        rolls
            .filter(|(_, roll)| matches!(roll.workload().stalled(), Verdict::Stuck(_)))
            .take(ROLLS_PER_REPAIR)
            .collect()
    }

    pub(super) fn fingerprint(&self) -> String {
        let revisions: Vec<_> = self.stalled_rolls().iter().map(|(_, roll)| roll.subject()).collect();
        digest(&[&self.bootstrap.packages().join(" "), &revisions.join(" ")])
    }

    pub(super) fn propose(&self, order: &Order) -> Result<Proposal, String> {
        match &self.trail {
            Ok(trail) => Ok(self.lay_out(trail, order)?.1),
            Err(error @ ReadError::Forbidden(_)) => {
                let hold = Hold { reason: HoldReason::MissingPermission, ..self.cut_off(error).into() };
                let steps = vec!["Follow the add-ons into the workload cluster".to_owned()];
                Ok(Proposal { steps, reversible: false, hold: Some(hold) })
            }
            Err(_) => Err("the workload cluster cannot be read".to_owned()),
        }
    }

    fn lay_out(&self, trail: &Trail, order: &Order) -> Result<(Vec<Task>, Proposal), String> {
        let mut proposal = Proposal {
            steps: Vec::new(),
            reversible: order.action == Action::RetryAddon,
            hold: self.stand_down().err(),
        };
        let (mut tasks, mut packages) = (Vec::new(), Vec::<&Package>::new());
        if trail.kapp_controller.is_some() {
            return Err("kapp-controller is down".to_owned());
        } else if order.action == Action::RetryAddon {
            let failed = self
                .troubled()
                .filter(|addon| addon.state == State::ReconcileFailed)
                .filter_map(|it| trail.package(&it.name));
            packages.extend(failed.filter(|package| package.install.is_some() && trail.has_recovered(package)));
            packages.first().ok_or("no failed package has workloads that have all recovered")?;
        } else {
            for (package, roll) in self.stalled_rolls() {
                let Proposal { steps, hold, .. } = roll.propose(order)?;
                let (addon, daemon_set) = (package.addon.clone(), roll.meta().path());
                tasks.push(Task::Roll { addon, daemon_set, subject: roll.subject(), steps: steps.len() });
                proposal.steps.extend(steps);
                proposal.hold = proposal.hold.or(hold);
                packages.push(package);
            }
            packages.dedup_by_key(|package| package.addon.clone());
            packages.first().ok_or("no failed add-on has a stalled OnDelete DaemonSet")?;
        }
        for package in &packages {
            tasks.push(Task::Kick { addon: package.addon.clone() });
            proposal
                .steps
                .push(format!("Pause and unpause the package {}, so that it reconciles at once", package.addon));
            proposal.hold = proposal.hold.or(may_kick(package, order).err());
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

    pub(super) fn advance(&self, order: &Order, notes: &mut Notes) -> Step {
        let trail = match &self.trail {
            Ok(trail) => trail,
            Err(error) if order.changed_at.is_none() => return Step::at(0, Then::Superseded(error.to_string())),
            Err(error) => {
                return Step::at(
                    0,
                    Then::wait(Activity::Verifying, format!("the workload cluster cannot be read: {error}")),
                );
            }
        };
        if order.changed_at.is_none() {
            match self.lay_out(trail, order) {
                Ok((_, Proposal { hold: Some(hold), .. })) => return Step::at(0, hold.into()),
                Ok((tasks, _)) if self.fingerprint() == order.subject => notes.tasks = tasks,
                _ => return Step::at(0, Then::Superseded("the add-ons changed".to_owned())),
            }
        }
        let Some(task) = notes.tasks.get(notes.finished).cloned() else {
            return Step::at(notes.stage(), self.verify(trail, notes));
        };
        let step = match &task {
            Task::Roll { daemon_set, subject, .. } => roll(trail, daemon_set, Order { subject, ..*order }, notes),
            Task::Kick { addon } => Step::at(0, self.kick(trail, addon, order, notes)),
        };
        let stage = notes.stage() + step.stage;
        let acts = matches!(&step.then, Then::Check(_) | Then::Change(_))
            || matches!(&step.then, Then::Wait(it) if it.activity != Activity::Verifying);
        let then = match (step.then, self.stand_down()) {
            (_, Err(hold)) if acts => hold.into(),
            (Then::Done(message), _) => {
                *notes =
                    Notes { tasks: std::mem::take(&mut notes.tasks), finished: notes.finished + 1, ..Notes::default() };
                Then::wait(Activity::Verifying, message).until(Some(after(order.now, SignedDuration::from_millis(1))))
            }
            (then, _) => then,
        };
        notes.begun |= matches!(then, Then::Change(_));
        Step { stage, count: step.count, then }
    }

    fn has_succeeded(&self, trail: &Trail, addon: &str) -> bool {
        let is_shown = self.bootstrap.addons().any(|it| it.name == addon && it.state == State::ReconcileSucceeded);
        // The ClusterBootstrap keeps stale entries when it loses its connection.
        let agrees = |it: &Package| {
            it.install.iter().all(Install::has_succeeded) && it.app.iter().all(|app| app.has_succeeded())
        };
        is_shown && trail.package(addon).is_some_and(agrees)
    }

    /// A new generation makes kapp-controller deploy. The pause must reach the App first, or the two edits cancel out.
    fn kick(&self, trail: &Trail, addon: &str, order: &Order, notes: &mut Notes) -> Then {
        let done = || Then::Done(format!("waiting for the package {addon} to reconcile"));
        let Some((package, install)) = trail.package(addon).and_then(|it| Some((it, it.install.as_ref()?))) else {
            return done();
        };
        if let Some(Pause { paused_at }) = order.signature.values(&install.metadata) {
            let has_arrived = package.app.as_ref().is_none_or(|app| app.spec.paused);
            let is_over = has_arrived || !install.spec.paused || after(paused_at, LONGEST_PAUSE) <= order.now;
            let wait =
                Then::wait(Activity::Acting, "waiting for kapp-controller to see the pause").needing(LONGEST_PAUSE);
            return if is_over { Then::Tidy(unpause(install).at(package.site)) } else { wait };
        }
        if self.has_succeeded(trail, addon) || notes.paused_at.is_some_and(|sent| install.metadata.generation > sent) {
            return done();
        }
        if let Err(hold) = may_kick(package, order) {
            return hold.into();
        }
        notes.paused_at = Some(install.metadata.generation);
        let patch = order.signature.mark(json!({"spec": {"paused": true}}), Pause { paused_at: order.now });
        Then::Change(Write::patch(install, patch).at(package.site))
    }

    fn verify(&self, trail: &Trail, notes: &Notes) -> Then {
        let pending: Vec<_> = notes.addons().filter(|addon| !self.has_succeeded(trail, addon)).collect();
        if pending.is_empty() {
            return Then::Done(format!(
                "the ClusterBootstrap shows ReconcileSucceeded for {}",
                some_of(notes.addons())
            ));
        }
        let was_kicked =
            pending.iter().all(|addon| trail.package(addon).is_some_and(|package| package.install.is_some()));
        let message = format!("waiting for the ClusterBootstrap to show success for {}", some_of(&pending));
        Then::wait(Activity::Verifying, message).needing(if was_kicked { SignedDuration::ZERO } else { SYNC_PERIOD })
    }

    pub(super) fn take_back(&self, install: &str, notes: &mut Notes) -> Undo {
        let trail = match &self.trail {
            Ok(trail) => trail,
            Err(error) if notes.begun => return Undo::Blocked(format!("the workload cluster cannot be read: {error}")),
            Err(_) => return Undo::Done,
        };
        let is_ours =
            |it: &&Install| marker::ours::<Pause>(&it.metadata, install, Problem::AddonReconcileFailed).is_some();
        let unpaused =
            trail.packages.iter().find_map(|it| Some(unpause(it.install.as_ref().filter(is_ours)?).at(it.site)));
        let of_roll = |roll: &Roll| {
            if let Undo::Write(write) = roll.take_back(install, &mut notes.roll) {
                Some(write.at(Site::Workload))
            } else {
                None
            }
        };
        unpaused.or_else(|| trail.rolls.iter().find_map(of_roll)).into()
    }

    pub(super) fn stuck_at(&self, order: &Order, notes: &Notes) -> Failure {
        match (&self.trail, notes.tasks.get(notes.finished)) {
            (Ok(trail), Some(Task::Roll { daemon_set, .. })) => {
                trail.roll(daemon_set).map(|roll| roll.stuck_at(order, &notes.roll))
            }
            (Ok(_), _) => Some(Failure::new("TimedOut", "no working pod was lost").harmless()),
            (Err(_), _) => None,
        }
        .unwrap_or_else(|| Failure::new("TimedOut", ""))
    }
}

fn roll(trail: &Trail, daemon_set: &str, order: Order, notes: &mut Notes) -> Step {
    let Some(roll) = trail.roll(daemon_set) else {
        return Step::at(0, Then::Superseded(format!("the DaemonSet {daemon_set} is gone")));
    };
    let order = Order { changed_at: order.changed_at.filter(|_| notes.begun), ..order };
    let Step { stage, count, mut then } = roll.advance(&order, &mut notes.roll);
    if let Then::Done(_) = then
        && let Undo::Write(write) = roll.take_back(order.signature.install, &mut notes.roll)
    {
        then = Then::Tidy(write);
    }
    Step { stage, count, then: then.map_write(|write| write.at(Site::Workload)) }
}

fn may_kick(package: &Package, order: &Order) -> Result<(), Hold> {
    package.install.iter().try_for_each(|install| order.signature.unless_taken(&install.metadata))?;
    Hold::unless_clear(paused(package))
}

/// A pause that someone else has set again since is theirs.
fn unpause(install: &Install) -> Write {
    let is_theirs = install.metadata.managers_of(&["spec", "paused"]).any(|manager| manager != FIELD_MANAGER);
    Write::patch(install, marker::cleared(if is_theirs { json!({}) } else { json!({"spec": {"paused": null}}) }))
}
