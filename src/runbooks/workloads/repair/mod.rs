//! The repair of a stalled OnDelete DaemonSet.
//!
//! `cohort` says where each node stands, `checks` and `probe` what must hold before a pod goes, and `rolling_update`
//! and `replace_pods` how it goes.

mod checks;
mod claim;
mod cohort;
mod probe;
mod replace_pods;
mod rolling_update;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use super::{
    manager,
    messages::Reason,
    objects::{Budget, DaemonSet, Keys, Quota},
    pod::{Pod, Reference},
    workload::{NODES_EXAMINED, Workload},
};
use crate::{
    api::{Action, Cause, HoldReason, Journal, Problem, Target},
    cluster::{ApiError, Lease, Meta, Query, ReadError, Reader, Resource, decode},
    runbooks::{
        Activity, Case, Depth, Failure, Hold, Inquiry, Order, Proposal, Step, Then, Undo, Verdict, marker, seconds,
    },
    text::{count, digest, some_of},
};
use cohort::{Cohort, Members};

/// A DaemonSet with all that its repair needs to know.
pub struct Roll {
    set: DaemonSet,
    workload: Workload,
    problem: Problem,
    /// `None` if they could not be read.
    budgets: Option<Vec<Budget>>,
    quotas: Vec<Quota>,
    /// What the template refers to and does not exist, in words.
    missing: Vec<String>,
    probes: Vec<Pod>,
    claim: Option<Lease>,
    /// The nodes whose room was looked into, whether or not it could be read.
    measured: BTreeSet<String>,
    /// The answer to a dry run of the new pod.
    admission: Option<Result<(), ApiError>>,
}

/// What a repair keeps in its record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    /// The nodes that had a pod when the repair began, and when that was.
    members: Option<Members>,
    #[serde(flatten)]
    probes: probe::Notes,
    #[serde(flatten)]
    strategy: rolling_update::Notes,
}

/// A check or a wait that comes first, or else `Ok`.
type Cleared<T = ()> = Result<T, Then>;

impl Roll {
    pub async fn gather(
        reader: &Reader,
        set: DaemonSet,
        problem: Problem,
        inquiry: &Inquiry,
    ) -> Result<Self, ReadError> {
        let namespace = || Query::within(&set.metadata.namespace);
        let (plans, repairs) = (inquiry.depth >= Depth::Plan, inquiry.depth >= Depth::Repair);
        // Once the strategy is switched, the checks that come before it are not made again.
        let checks = repairs && set.spec.update_strategy.is_on_delete();
        let (workload, budgets, quotas, missing, probes, claim) = tokio::try_join!(
            Workload::of_daemon_set(reader, set.clone(), inquiry.now),
            only_if(plans, async { reader.optional("PodDisruptionBudgets", reader.list(namespace()).await) }),
            only_if(checks, async { reader.optional("ResourceQuotas", reader.list(namespace()).await) }),
            only_if(checks, missing_references(reader, &set)),
            only_if(repairs, async {
                reader.optional("Pods", reader.list(namespace().labelled(probe::selector(&set))).await)
            }),
            only_if(repairs, async {
                reader.optional("Leases", reader.get(&set.metadata.namespace, &claim::name(&set)).await)
            }),
        )?;
        let (quotas, probes, claim) = (quotas.unwrap_or_default(), probes.unwrap_or_default(), claim.flatten());
        let measured = BTreeSet::new();
        let mut roll =
            Self { set, workload, problem, budgets, quotas, missing, probes, claim, measured, admission: None };
        if !roll.probes.is_empty() {
            roll.workload.read_warnings(reader).await?;
        }
        if checks {
            let reach = if inquiry.action == Some(Action::ReplacePods) { NODES_EXAMINED } else { usize::MAX };
            let cohort = Cohort::of(&roll, None, SignedDuration::ZERO, inquiry.now);
            let outgrown = cohort
                .in_turn()
                .into_iter()
                .take(reach)
                .filter(|(_, pod)| roll.set.spec.template.spec.outgrows(&pod.spec));
            roll.measured = outgrown.map(|(node, _)| node.name().to_owned()).collect();
            roll.workload.read_neighbours(reader, roll.measured.clone()).await?;
        }
        Ok(roll)
    }

    pub fn workload(&self) -> &Workload {
        &self.workload
    }

    /// Plans without asking whether OnDelete is on purpose.
    pub fn propose(&self, order: &Order) -> Result<Proposal, String> {
        let cohort = self.cohort(order, &Notes::default());
        let pods = count(cohort.old_count(), "pod");
        let (pace, soak) = (self.pace(order, &cohort), crate::api::Span(self.soak(order)));
        let mut steps = vec![
            "Check that the new pod can start: nodes, references, admission, and a pull of each new image".to_owned(),
        ];
        match order.action {
            Action::RollingUpdate => {
                let labels = |budget: &&Budget| {
                    budget.covers(&self.set.spec.template.metadata.labels)
                        || self.workload.pods().any(|pod| budget.covers(&pod.metadata.labels))
                };
                if let Some(budget) = self.budgets.iter().flatten().find(labels) {
                    return Err(format!("a rolling update would ignore the disruption budget {}", budget.name()));
                }
                let ending = if self.restores_strategy(order) {
                    "Put OnDelete back"
                } else {
                    "Keep RollingUpdate, and put minReadySeconds back"
                };
                steps.extend([
                    format!("Switch {} to RollingUpdate, {pace} at a time, each Ready for {soak}", self.set.name()),
                    format!("Follow the replacement of {pods}, and put OnDelete back if one fails"),
                    ending.to_owned(),
                ]);
            }
            Action::ReplacePods => steps.push(format!(
                "Evict {pods} of {}, {pace} at a time, and see each successor Ready for {soak}",
                self.set.name()
            )),
            _ => return Err("it does not replace pods".to_owned()),
        }
        Ok(Proposal { steps, reversible: false, hold: self.may_begin(order, &cohort).err() })
    }

    fn may_begin(&self, order: &Order, cohort: &Cohort) -> Result<(), Hold> {
        self.is_readable()?;
        self.unless_claimed(order)?;
        self.check(order, cohort)
    }

    fn is_readable(&self) -> Result<(), Hold> {
        let workload = &self.workload;
        let parts = [
            ("pods", workload.pods.is_some()),
            ("nodes", workload.nodes.is_some()),
            ("controllerrevisions", workload.revision.is_some()),
            ("poddisruptionbudgets", self.budgets.is_some()),
        ];
        let Some((part, _)) = parts.into_iter().find(|(_, is_read)| !is_read) else { return Ok(()) };
        let message =
            format!("no pod is removed while the {part} cannot be read: set the chart value access.workloads=Repair");
        Err(Hold::new(HoldReason::MissingPermission, message))
    }

    fn unless_deliberate(&self, order: &Order) -> Result<(), Hold> {
        let path = self.set.metadata.path();
        let why =
            manager::deliberate(&self.set.metadata).filter(|_| !order.policy.rollout.allow_deliberate.contains(&path));
        Hold::unless_clear(why.map(|why| {
            Cause::new(Reason::DeliberateOnDelete, format!("OnDelete is likely on purpose: {why}"))
                .advise(format!("If a restart is safe here, add {path} to the policy's rollout.allowDeliberate."))
        }))
    }

    /// Takes the next step without asking whether OnDelete is on purpose.
    pub fn advance(&self, order: &Order, notes: &mut Notes) -> Step {
        if let Some(write) = self.notice_revert(order, &mut notes.strategy) {
            return Step::at(0, Then::Tidy(write));
        }
        let activity = if marker::is_marked(&self.set.metadata) { Activity::Acting } else { Activity::Verifying };
        let early = if let Err(hold) = self.is_readable() {
            Some(hold.into())
        } else if self.set.metadata.is_deleting() {
            Some(Then::Superseded("the DaemonSet is being deleted".to_owned()))
        } else if self.subject() != order.subject && (self.workload.is_observed() || activity == Activity::Acting) {
            Some(Then::Superseded("the DaemonSet's template changed".to_owned()))
        } else {
            (!self.workload.is_observed()).then(|| Then::wait(activity, "waiting for the DaemonSet controller"))
        };
        if let Some(then) = early {
            return Step::at(0, then);
        }
        if order.changed_at.is_none() || notes.members.is_none() {
            let since = notes.members.as_ref().map_or(order.now, |members| members.since);
            notes.members = Some(Members::now(self, since));
        }
        let cohort = self.cohort(order, notes);
        let count = Some((cohort.soaked_count(), cohort.len()));
        let failing = cohort.failures(order);
        if !failing.is_empty() {
            let message = format!("the new revision fails: {}; {}", failing[0].message, left_without(&cohort));
            return Step::at(0, Then::Failed(Failure { causes: failing, ..Failure::new("PodsFailed", message) }));
        }
        let (stage, then) = match order.action {
            Action::RollingUpdate => self.roll(order, &cohort, notes),
            _ => self.replace(order, &cohort, notes),
        };
        let counted_stage = if order.action == Action::RollingUpdate { 2 } else { 1 };
        Step { stage, count: count.filter(|_| stage == counted_stage), then }
    }

    pub fn take_back(&self, install: &str, notes: &mut Notes) -> Undo {
        let write = self.restore(install, &mut notes.strategy).or_else(|| self.stray_probe(install, &[]));
        write.or_else(|| self.release_claim(install)).into()
    }

    pub fn stuck_at(&self, order: &Order, notes: &Notes) -> Failure {
        let cohort = self.cohort(order, notes);
        let failure = Failure { causes: cohort.troubles(), ..Failure::new("TimedOut", left_without(&cohort)) };
        if cohort.in_flight().next().is_none() { failure.harmless() } else { failure }
    }

    fn cohort<'a>(&'a self, order: &Order, notes: &Notes) -> Cohort<'a> {
        Cohort::of(self, notes.members.as_ref(), self.soak(order), order.now)
    }

    /// Never shorter than the DaemonSet's own `minReadySeconds`.
    fn soak(&self, order: &Order) -> SignedDuration {
        seconds(order.policy.rollout.soak.whole_seconds().max(self.set.spec.min_ready_seconds))
    }

    /// How many nodes may be without a proven pod at once.
    fn pace(&self, order: &Order, cohort: &Cohort) -> usize {
        let pace = match &order.policy.rollout.max_unavailable {
            IntOrString::Int(number) => usize::try_from(*number).unwrap_or(1),
            IntOrString::String(share) => {
                (share.trim_end_matches('%').parse().unwrap_or(0) * cohort.len()).div_ceil(100)
            }
        };
        pace.max(1)
    }

    fn done(&self, cohort: &Cohort) -> Then {
        Then::Done(format!(
            "{} of {} run a Ready pod of the new revision",
            cohort.soaked_count(),
            count(cohort.len(), "node")
        ))
    }
}

fn left_without(cohort: &Cohort) -> String {
    match some_of(cohort.in_flight().map(|post| post.node.name())).as_str() {
        "" => "every node still has its pod".to_owned(),
        nodes => format!("left without a working pod: {nodes}"),
    }
}

async fn only_if<T: Default>(wanted: bool, read: impl Future<Output = Result<T, ReadError>>) -> Result<T, ReadError> {
    if wanted { read.await } else { Ok(T::default()) }
}

async fn missing_references(reader: &Reader, set: &DaemonSet) -> Result<Vec<String>, ReadError> {
    let look = async |Reference { kind, name, keys }| {
        let what = format!("the {} {name}", kind.name);
        let found = reader.get_json(kind, &set.metadata.namespace, &name).await;
        Ok::<_, ReadError>(match reader.optional(&format!("whether {what} exists"), found)? {
            Some(None) => vec![what],
            Some(Some(json)) => {
                let held: Keys = decode(&json).unwrap_or_default();
                let absent =
                    keys.into_iter().filter(|key| !held.data.contains_key(key) && !held.binary_data.contains_key(key));
                absent.map(|key| format!("the key {key} in {what}")).collect()
            }
            None => Vec::new(),
        })
    };
    Ok(futures::future::try_join_all(set.spec.template.spec.references().into_iter().map(look)).await?.concat())
}

impl Case for Roll {
    fn target(&self) -> Target {
        self.set.target()
    }

    fn meta(&self) -> &Meta {
        &self.set.metadata
    }

    fn diagnose(&self, now: Timestamp) -> Verdict {
        match self.workload.stalled() {
            // A version that is Ready between its crashes must not close the record of its failure.
            Verdict::Healthy if self.workload.pods().any(|pod| pod.is_unsteady(now)) => Verdict::Undecided,
            verdict => verdict,
        }
    }

    fn subject(&self) -> String {
        digest(&[self.workload.revision.as_deref().unwrap_or_default(), &self.set.spec.template.whole.to_string()])
    }

    fn plan(&self, order: &Order) -> Result<Proposal, String> {
        let proposal = self.propose(order)?;
        Ok(Proposal { hold: self.unless_deliberate(order).err().or(proposal.hold), ..proposal })
    }

    fn next(&self, order: &Order, journal: &mut Journal) -> Step {
        match self.unless_deliberate(order) {
            Ok(()) => journal.edit(|notes| self.advance(order, notes)),
            Err(hold) => Step::at(0, hold.into()),
        }
    }

    fn undo(&self, install: &str, journal: &mut Journal) -> Undo {
        journal.edit(|notes| self.take_back(install, notes))
    }

    fn left_behind(&self, order: &Order, journal: &Journal) -> Failure {
        self.stuck_at(order, &journal.read())
    }

    fn heard(&mut self, reply: Result<(), ApiError>) {
        self.admission = Some(reply);
    }
}
