//! `unsnag fix`: one repair, by the engine over a store of its own.

mod args;
mod claim;
mod drive;
mod find;
mod outcome;
mod screen;
mod store;

pub use args::Args;

use std::{io::IsTerminal, rc::Rc};

use jiff::Timestamp;
use serde_json::json;

use super::{
    connect::Clusters,
    encode::DataFormat,
    outcome::{Error, confirm, print},
};
use crate::{
    api::{Action, Approval, Mode, RecordStatus, Target},
    cluster::{ApiError, ApiServer, Connection, Lease, LiveCluster, Reader},
    engine::{
        Engine, Identity, Key, Memory, Origin, Record, Runbook, Store, Suspects, claim::SavedRun, gate::Policies,
    },
    runbooks::Registry,
    text::{digest, quote},
};
use args::Format;
use claim::{Claim, Holder};
use drive::Signals;
use find::Diagnosis;
use outcome::{Outcome, Summary};
use screen::Screen;
use store::LocalStore;

const ANOTHER_RUN: &str = "another run of `unsnag fix` is repairing it";

pub async fn run(clusters: &Clusters, mut args: Args) -> super::Outcome {
    args.target = args.target.and_name(args.name.take())?;
    let context = clusters.only()?;
    let cluster: Rc<dyn ApiServer> =
        Rc::new(LiveCluster { metrics: args.prometheus.open()?, ..LiveCluster::unfenced(context.connection.clone()) });
    let (runbooks, screen) = (args.sources.registry()?, Screen::new(args.output));
    let namespace = args.namespace.as_ref().unwrap_or(&context.namespace);
    let (target, keys) = find::target(&Reader::live("", cluster.clone()), &runbooks, &args, namespace).await?;
    let fix = Fix { args: &args, cluster, connection: context.connection, runbooks, screen: &screen, target, keys };
    let summary = fix.run().await.inspect_err(|_| screen.clear())?;
    screen.last_line(&summary);
    if args.output == Format::Json {
        print(&DataFormat::Json.encode(&summary)?)?;
    }
    Ok(summary.exit_code())
}

struct Fix<'a> {
    args: &'a Args,
    cluster: Rc<dyn ApiServer>,
    connection: Connection,
    runbooks: Registry,
    screen: &'a Screen,
    target: Target,
    /// One for each problem that the target can have.
    keys: Vec<Key>,
}

/// A repair that is about to begin, or to be taken up again.
struct Run<'a> {
    key: &'a Key,
    identity: Identity,
    record: Record,
    /// `None` only undoes.
    action: Option<Action>,
    /// The Lease of the run that was killed.
    dead: Option<Lease>,
}

impl Fix<'_> {
    /// Without consent to be had, it goes as far as a dry run does.
    fn may_write(&self) -> bool {
        !self.args.dry_run && (self.args.yes || std::io::stdin().is_terminal())
    }

    async fn run(&self) -> Result<Summary, Error> {
        let earlier = match claim::read(self.cluster.as_ref(), &self.target).await {
            Err(ApiError::Forbidden(_)) => None,
            reply => reply?,
        };
        if let Some(lease) = earlier.filter(|_| self.may_write()) {
            self.screen.say(&format!(
                "An earlier run holds this target. Waiting up to {}s to see whether it is alive ...",
                claim::SILENCE.as_secs()
            ));
            match claim::watch(self.cluster.as_ref(), &self.target, lease).await? {
                Holder::Alive => return Ok(Summary::bare(Outcome::Held, &self.target, ANOTHER_RUN)),
                Holder::Finished => {}
                Holder::Dead(lease) => {
                    if let Some(summary) = self.take_over(*lease).await? {
                        return Ok(summary);
                    }
                }
            }
        }
        let mut diagnosis = self.diagnose(self.may_write()).await?;
        if let Diagnosis::Abandoned(key) = &diagnosis {
            self.undo_leftovers(key, &Identity::Fix(String::new())).await?;
            diagnosis = self.diagnose(false).await?;
        }
        match diagnosis {
            Diagnosis::Repairable(key, target, notes) => {
                notes.iter().filter(|_| self.args.dry_run).for_each(|note| self.screen.say(note));
                self.plan_and_repair(&key, target).await
            }
            Diagnosis::NothingToDo(summary) => Ok(*summary),
            Diagnosis::Abandoned(_) => Ok(Summary::bare(Outcome::Held, &self.target, ANOTHER_RUN)),
        }
    }

    async fn diagnose(&self, may_undo: bool) -> Result<Diagnosis, Error> {
        find::diagnose(&self.cluster, &self.runbooks, self.args, &self.target, &self.keys, may_undo).await
    }

    /// Resumes a killed run if this is the same command. Otherwise it undoes that run, and returns `None`.
    async fn take_over(&self, lease: Lease) -> Result<Option<Summary>, Error> {
        let saved = SavedRun::on(&lease);
        let of_saved = self.keys.iter().find(|key| {
            saved.as_ref().is_none_or(|saved| (saved.problem, &saved.runbook) == (key.problem, &key.runbook))
        });
        let Some(key) = of_saved.or(self.keys.first()) else { return Ok(None) };
        let identity = Identity::Fix(lease.spec.holder_identity.clone());
        let mut run =
            Run { key, record: self.record(&identity, self.target.clone()), identity, action: None, dead: Some(lease) };
        match saved.filter(|saved| saved.status.run.is_some()) {
            Some(SavedRun { approval, status, settings, .. }) => {
                run.record = Record { approval, status: Some(status.clone()), ..run.record };
                if settings == self.settings(key) {
                    self.screen.say("That run was stopped midway, and this is its plan.");
                    self.screen.plan(&Summary::of(&self.target, key, status).saying(Outcome::Planned, ""));
                    run.action = run.record.planned_action().filter(|_| self.ask("Continue it?").unwrap_or(false));
                }
            }
            None => self.undo_leftovers(key, &run.identity).await?,
        }
        let is_resumed = run.action.is_some();
        if !is_resumed {
            self.screen.say("Undoing what the earlier run left ...");
        }
        let summary = self.carry_out(run).await?;
        Ok((is_resumed || matches!(summary.outcome, Outcome::Failed | Outcome::Interrupted)).then_some(summary))
    }

    async fn undo_leftovers(&self, key: &Key, identity: &Identity) -> Result<(), Error> {
        let store = LocalStore::new(key.id(), Policies::default(), self.record(identity, self.target.clone()));
        store.set_leftovers(true);
        let runbook = self.runbooks.for_key(key);
        let report = self.engine(key, runbook.as_ref(), &store, identity).pass(&mut Memory::default()).await;
        report.error.map_or(Ok(()), |error| Err(error.into()))
    }

    async fn plan_and_repair(&self, key: &Key, target: Target) -> Result<Summary, Error> {
        let identity = Identity::Fix(format!("fix@{}", claim::unique_name()));
        let record = self.record(&identity, target);
        let policy = self.args.policy(key, Mode::Enforce, self.args.actions(key.problem));
        let (store, runbook) =
            (LocalStore::new(key.id(), Policies::only(policy), record.clone()), self.runbooks.for_key(key));
        let preview = self.engine(key, runbook.as_ref(), &store, &identity).preview(&record).await?;
        let summary = Summary::of(&record.target, key, preview);
        if let Some(message) = self.operator_at_work().await? {
            return Ok(Summary { plan: None, ..summary.saying(Outcome::Held, message) });
        }
        let Some(plan) = summary.plan.clone().filter(|_| summary.outcome == Outcome::Planned && !self.args.dry_run)
        else {
            return Ok(summary);
        };
        self.screen.plan(&summary);
        if !self.may_write() {
            return Err(Error::Usage(
                "there is no terminal to ask on; pass --yes to repair, or --dry-run to check".to_owned(),
            ));
        }
        if !self.ask("Go ahead?")? {
            return Ok(summary.saying(Outcome::Held, "you did not confirm the plan, and nothing was changed"));
        }
        // The engine starts this very plan or none, whatever has changed while the question stood.
        let approval = Some(Approval { plan: plan.digest, by: "the caller".to_owned() });
        self.carry_out(Run {
            key,
            identity,
            record: Record { approval, ..record },
            action: Some(plan.action),
            dead: None,
        })
        .await
    }

    async fn carry_out(&self, run: Run<'_>) -> Result<Summary, Error> {
        let Run { key, identity, record, action, dead } = run;
        let held = |message: &str| Summary {
            problem: Some(key.problem),
            ..Summary::bare(Outcome::Held, &self.target, message)
        };
        // An undo alone may be cut short, and Ctrl-C must still work at the question that follows it.
        let signals = if action.is_some() { Signals::catch()? } else { Signals::default() };
        let claim = match Claim::take(self.cluster.clone(), &record.target, identity.install(), dead.as_ref()).await {
            Ok(claim) => Some(claim),
            Err(error) if error.is_conflict() => return Ok(held(ANOTHER_RUN)),
            Err(ApiError::Forbidden(_) | ApiError::Refused(_)) if dead.is_none() => {
                self.screen.say("You may not create a Lease here, so a run that is killed is undone, and not resumed.");
                None
            }
            Err(error) => return Err(error.into()),
        };
        // An operator that starts from here on sees the Lease. One that started a moment ago is seen now.
        if action.is_some() {
            let operator = self.operator_at_work().await;
            if let Some(claim) = claim.as_ref().filter(|_| dead.is_none() && !matches!(operator, Ok(None))) {
                claim.release().await?;
            }
            if let Some(message) = operator? {
                return Ok(held(&message));
            }
        }
        let policies = action.map(|action| Policies::only(self.args.policy(key, Mode::Approve, vec![action])));
        let store = LocalStore {
            claim: claim.as_ref(),
            settings: self.settings(key),
            screen: action.map(|_| self.screen),
            ..LocalStore::new(key.id(), policies.unwrap_or_default(), record)
        };
        let runbook = self.runbooks.for_key(key);
        drive::to_the_end(&self.engine(key, runbook.as_ref(), &store, &identity), &store, self.screen, signals).await
    }

    async fn operator_at_work(&self) -> Result<Option<String>, Error> {
        let record = find::running_record(&self.connection, &self.target).await?;
        Ok(record.map(|record| format!("an operator is repairing it; see `unsnag explain {}`", quote(&record))))
    }

    fn ask(&self, question: &str) -> std::io::Result<bool> {
        if self.args.yes { Ok(true) } else { confirm(question) }
    }

    fn settings(&self, key: &Key) -> String {
        let spec = self.args.policy(key, Mode::Approve, self.args.actions(key.problem)).spec;
        digest(&[&json!(spec).to_string(), &spec.rollout.by_flags.skipped_nodes.join(" ")])
    }

    fn record(&self, identity: &Identity, target: Target) -> Record {
        Record {
            name: "fix".to_owned(),
            uid: identity.install().to_owned(),
            version: String::new(),
            origin: Origin::Ours,
            target,
            approval: None,
            retry: None,
            abort: None,
            status: Some(RecordStatus::default()),
        }
    }

    fn engine<'a>(
        &self,
        key: &'a Key,
        runbook: &'a dyn Runbook,
        store: &'a dyn Store,
        identity: &'a Identity,
    ) -> Engine<'a> {
        Engine { key, runbook, cluster: self.cluster.clone(), store, identity, clock: &Timestamp::now }
    }
}
