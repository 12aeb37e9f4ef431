//! The diagnosis and the repair of one object under a Runbook. Its expressions have all been run by now.

use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    program::{Program, Reading, RepairReading},
    rules::check_version,
    undo::{Change, Changes, Patch, PatchJournal, Soak},
};
use crate::{
    api::{Cause, Journal, Mode, Target, UndoPolicy, UnreadableJournal},
    cluster::{Kind, Meta, Write},
    engine::{
        Activity, Certainty, Details, Diagnose, Failure, Hold, Inputs, Next, Proposal, Repair, Step, StepContext,
        Verdict, after, marker,
    },
    text::{clip, digest, one_line, redact},
};

/// The marker holds each value and its old one.
const LONGEST_VALUE: usize = 1024;
/// Each note of a soak is a write to its record.
const NOTED_EVERY: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_UNSEEN: SignedDuration = SignedDuration::from_secs(25);

pub struct DeclaredCase {
    pub program: Rc<Program>,
    pub kind: Rc<Kind>,
    pub object: Value,
    pub meta: Meta,
    pub reading: Reading,
    pub repair: Option<RepairReading>,
    /// How many of its related pods are Ready.
    pub related_pods: Option<u64>,
    /// Whether the repair in hand has sent its patch.
    pub is_patched: bool,
}

/// The steps of the plan.
#[derive(Clone, Copy)]
enum Stage {
    Patch,
    Verify,
}

impl From<Stage> for usize {
    fn from(stage: Stage) -> Self {
        stage as Self
    }
}

fn expression_failed(why: &str) -> Hold {
    Cause::new("ExpressionFailed", why).advise("Correct the Runbook.").into()
}

impl DeclaredCase {
    fn undoes(&self) -> bool {
        self.program.spec.repair.as_ref().is_some_and(|repair| repair.undo == UndoPolicy::OnFailure)
    }

    fn fields(&self) -> impl Iterator<Item = &(super::pointer::Pointer, super::cel::Expression)> {
        self.program.repair.iter().flat_map(|repair| &repair.set)
    }

    fn values(&self) -> Result<&[Value], Hold> {
        let repair = self.repair.as_ref().ok_or_else(|| expression_failed("the Runbook has no repair"))?;
        self.reading.failures.first().map_or(Ok(()), |why| Err(expression_failed(why)))?;
        check_version(&self.kind, &self.object).map_err(|why| expression_failed(&why))?;
        let objections = repair.objections.as_ref().map_err(|why| expression_failed(why))?;
        Hold::unless_clear(objections.iter().map(|message| Cause::new("HeldByRunbook", message)))?;
        let values = repair.values.as_ref().map_err(|why| expression_failed(why))?;
        for ((path, _), value) in self.fields().zip(values) {
            if !path.names_a_scalar(&self.object) {
                return Err(expression_failed(&format!("{path} does not name a scalar outside any list")));
            } else if [value, path.get(&self.object)].iter().any(|it| it.to_string().len() > LONGEST_VALUE) {
                return Err(expression_failed(&format!(
                    "the old or the new value of {path} is over {LONGEST_VALUE} bytes"
                )));
            }
        }
        Ok(values)
    }

    /// The patch, and what its marker must hold.
    fn patch(&self) -> Result<(Value, Changes), Hold> {
        let (mut patch, mut fields) = (json!({}), Vec::new());
        for ((path, _), value) in self.fields().zip(self.values()?) {
            // Removing what is absent would create its parents.
            if !value.is_null() || !path.get(&self.object).is_null() {
                path.put(&mut patch, value.clone());
                fields.extend(self.undoes().then(|| Change::of(&self.object, path, value)));
            }
        }
        Ok((patch, Changes { fields }))
    }

    /// Some controllers write the generation as a string, and some only in their conditions.
    fn is_observed(&self) -> bool {
        let of = |part: &Value| {
            let generation = &part["observedGeneration"];
            generation.as_i64().or_else(|| generation.as_str()?.parse().ok())
        };
        let status = &self.object["status"];
        let in_conditions = || status["conditions"].as_array()?.iter().filter_map(of).max();
        of(status).or_else(in_conditions).is_none_or(|observed| observed >= self.meta.generation)
    }

    /// Among its related pods, or else as far as its status counts them.
    fn working_pods(&self) -> Option<u64> {
        let counts = ["readyReplicas", "availableReplicas", "readyInstances", "availableNodes", "numberReady"];
        self.related_pods.or_else(|| counts.iter().find_map(|field| self.object["status"][field].as_u64()))
    }

    /// Says what is still missing.
    fn unless_recovered(&self) -> Result<(), String> {
        let is_verified = self.repair.as_ref().map_or(Ok(false), |repair| repair.is_verified.clone());
        match (self.reading.causes.first(), self.reading.failures.first(), is_verified) {
            _ if !self.is_observed() => Err("waiting for its controller to see the change".to_owned()),
            (Some((cause, _)), _, _) => Err(format!("waiting for {} to clear", cause.reason)),
            (_, Some(why), _) => Err(format!("waiting, since {why}")),
            (_, _, Err(why)) => Err(format!("waiting, since {why}")),
            (_, _, Ok(false)) => Err("waiting for the Runbook's verify expression to be true".to_owned()),
            _ if self.reading.is_unhealthy => Err("waiting for the Runbook's healthy expression to be true".to_owned()),
            (None, None, Ok(true)) => Ok(()),
        }
    }

    fn advance(&self, context: &StepContext, journal: &mut PatchJournal) -> Step {
        let is_marked = context.signature.values::<Changes>(&self.meta).is_some();
        if !journal.runbook.is_empty() && journal.runbook != self.program.digest {
            return Step::first(Next::Superseded("the Runbook was edited".to_owned()));
        } else if is_marked || journal.patch == Patch::Stays {
            return Step::at(Stage::Verify, self.verify(context, is_marked, journal));
        } else if matches!(&journal.patch, Patch::SentAt(version) if *version != self.meta.resource_version) {
            let message = "the object no longer bears the patch's marker, so someone may have replaced it; unsnag does not patch it again";
            return Step::at(Stage::Patch, Next::Failed(Failure::new("Reverted", message)));
        }
        // Our patch and its undo may have changed `progress`, and so may anyone else. An approval does not cover that.
        let may_differ = context.changed_at.is_some() && context.policy.mode != Mode::Approve && !self.is_disruptive();
        let is_as_planned = may_differ || self.subject() == context.subject;
        let next = match context.signature.unless_taken(&self.meta).and_then(|()| self.patch()) {
            Err(hold) => hold.into(),
            Ok(_) if !is_as_planned || self.reading.causes.is_empty() => {
                Next::Superseded("the target or the Runbook changed".to_owned())
            }
            Ok((patch, changes)) => {
                *journal = PatchJournal {
                    patch: Patch::SentAt(self.meta.resource_version.clone()),
                    runbook: self.program.digest.clone(),
                    soak: None,
                    most_pods: journal.most_pods.max(self.working_pods()),
                    has_lost_pods: journal.has_lost_pods,
                };
                Next::Change(Write::patch_meta(&self.kind, &self.meta, context.signature.mark(patch, changes)))
            }
        };
        Step::at(Stage::Patch, next)
    }

    /// Time in which nobody looked counts only if nothing can have changed in it.
    fn soak_after(&self, earlier: Option<Soak>, context: &StepContext) -> Soak {
        let (now, version) = (context.now, self.meta.resource_version.clone());
        let is_unchanged = |soak: &Soak| soak.version == version && self.program.related.is_empty();
        match earlier.filter(|soak| is_unchanged(soak) || now < after(soak.seen_at, LONGEST_UNSEEN)) {
            Some(soak) if now < after(soak.seen_at, NOTED_EVERY) => soak,
            earlier => Soak { since: earlier.map_or(now, |soak| soak.since), seen_at: now, version },
        }
    }

    fn verify(&self, context: &StepContext, is_marked: bool, journal: &mut PatchJournal) -> Next {
        // A count of zero is often left out.
        journal.has_lost_pods |= self.working_pods().unwrap_or_default() < journal.most_pods.unwrap_or_default();
        journal.most_pods = journal.most_pods.max(self.working_pods());
        let (activity, soak) = (
            if is_marked && self.undoes() { Activity::Acting } else { Activity::Verifying },
            context.policy.rollout.soak,
        );
        let recovery = self.unless_recovered();
        journal.soak = recovery.is_ok().then(|| self.soak_after(journal.soak.take(), context));
        let soaked_at = journal.soak.as_ref().map(|it| after(it.since, soak.0));
        match recovery {
            Err(why) => Next::wait(activity, why),
            Ok(()) if soaked_at > Some(context.now) => {
                Next::wait(activity, format!("waiting for the Runbook's verify expression to be true for {soak}"))
                    .needing(soak.0)
                    .until(soaked_at)
            }
            // A cleanup is sent even if its record cannot be saved, and a marker that is gone unexplained is a failure.
            Ok(()) if is_marked && journal.patch != Patch::Stays => {
                journal.patch = Patch::Stays;
                // Only the marker is left to remove, so the time that the soak took is no reason to fail.
                Next::wait(Activity::Verifying, "the Runbook's verify holds")
                    .needing(context.now.duration_since(context.progress_at))
            }
            Ok(()) if is_marked => Next::Cleanup(Write::patch_meta(&self.kind, &self.meta, marker::cleared(json!({})))),
            Ok(()) => Next::Done("no cause is left, and the Runbook's verify holds".to_owned()),
        }
    }

    fn named_inputs(&self, with_progress: bool) -> Inputs {
        let is_known = with_progress && !self.reading.progress.is_empty();
        let progress = is_known.then(|| ("progress".to_owned(), self.reading.progress.clone()));
        Inputs::Named([("runbook".to_owned(), self.program.digest.clone())].into_iter().chain(progress).collect())
    }
}

impl Diagnose for DeclaredCase {
    fn target(&self) -> Target {
        self.kind.target(&self.meta)
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn diagnose(&self, now: Timestamp) -> Verdict {
        let Reading { causes, failures, is_unhealthy, .. } = &self.reading;
        // A retry may renew `since`, and must not restart the operator's clock.
        let through_retries = |certainty| match certainty {
            Certainty::Waiting(since) if self.program.spec.healthy.is_some() && since <= now => {
                Certainty::UnlessProgressing(since)
            }
            other => other,
        };
        match causes.iter().map(|(_, certainty)| *certainty).min().map(through_retries) {
            Some(certainty) => Verdict::stuck(causes.iter().map(|(cause, _)| cause.clone()), certainty),
            None if failures.is_empty() && !is_unhealthy => Verdict::Healthy,
            None => Verdict::Undecided,
        }
    }

    fn details(&self) -> Details {
        // The values may come from the object, so a record shows only their expressions.
        let patch = self.patch().ok().filter(|_| !self.reading.causes.is_empty());
        let notes =
            Vec::from_iter(patch.map(|(patch, _)| format!("The patch would be {}", redact(&patch.to_string()))));
        Details {
            notes,
            is_unverified: self.repair.is_some() && self.unless_recovered().is_err(),
            is_unhealthy: self.reading.is_unhealthy,
            ..Details::default()
        }
    }
}

impl Repair for DeclaredCase {
    fn subject(&self) -> String {
        digest(&[&self.program.digest, &self.reading.progress])
    }

    fn is_disruptive(&self) -> bool {
        self.program.disruption.is_some()
    }

    fn change(&self, _: &Journal) -> crate::engine::Change {
        crate::engine::Change::Patch(self.program.digest.clone())
    }

    /// Our own patch may change `progress`.
    fn inputs(&self) -> Inputs {
        self.named_inputs(!self.is_patched)
    }

    fn inputs_afterwards(&self) -> Option<Inputs> {
        Some(self.named_inputs(true))
    }

    fn plan(&self, context: &StepContext) -> Result<Proposal, String> {
        let repair = self.program.spec.repair.as_ref().ok_or("the Runbook has no repair")?;
        let changes =
            self.fields().map(|(path, value)| clip(&one_line(&redact(&format!("{path} = {}", value.source))), 400));
        Ok(Proposal {
            steps: vec![one_line(&repair.description), "See the target recover".to_owned()],
            changes: changes.chain(self.program.disruption.map(|why| format!("is disruptive, since {why}"))).collect(),
            reversible: self.undoes(),
            hold: context.signature.unless_taken(&self.meta).and_then(|()| self.values()).err(),
        })
    }

    fn next(&self, context: &StepContext, journal: &mut Journal) -> Result<Step, UnreadableJournal> {
        journal.edit(|journal| self.advance(context, journal))
    }

    fn left_behind(&self, _: &StepContext, journal: &Journal) -> Failure {
        let journal: PatchJournal = journal.read().unwrap_or_default();
        let undone = |but: &str| Failure::new("TimedOut", format!("the old values are put back{but}"));
        match (self.undoes(), journal.patch == Patch::Stays) {
            (true, false) if journal.has_lost_pods => undone(", but the target lost a working pod meanwhile"),
            (true, false) if self.is_disruptive() => undone(", but what a disruptive patch has caused may last"),
            (true, false) => undone("").harmless(),
            (true, true) => Failure::new("TimedOut", "the patch stays, since the target had recovered for a time"),
            (false, _) => Failure::new("TimedOut", "the patch stays, as the Runbook says"),
        }
    }
}
