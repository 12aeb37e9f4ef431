//! Carries out decisions: the record first, then a last look at the policies and the claim, then the write.

use tracing::warn;

use super::{
    context::{Pass, Round, send},
    undo::UndoResult,
};
use crate::{
    api::{Action, Phase, RecordStatus},
    cluster::{ApiError, Freshness, Location, Purpose, ReadError, Reader, Verb, Write},
    engine::{
        Error, Reason, Record, Repair, Store, claim,
        decide::{Decision, Facts, Instruction, PlannedWrite, Role, Situation, decide, unrehearsed},
        gate::EffectivePolicy,
        gather,
        gather::{Evidence, TargetMetadata},
        marker, settle,
        settle::FollowUp,
    },
};

const FOLLOW_UP_TRIES: usize = 5;

pub enum Observation {
    /// With the reader that found it, whose connections the writes use.
    Found(Box<Evidence>, Reader),
    TargetGone,
    Ungoverned,
    Unread(Error),
}

/// What a round has learned before it decides.
pub struct Findings<'p> {
    pub observation: Observation,
    pub policy: Option<EffectivePolicy<'p>>,
    pub is_undone: bool,
    pub stuck_leftover: Option<String>,
}

impl<'p> Findings<'p> {
    pub fn new(observation: Observation, policy: Option<EffectivePolicy<'p>>, is_undone: bool) -> Self {
        Self { observation, policy, is_undone, stuck_leftover: None }
    }
}

/// A place within the limits, for as long as this lives.
struct Place<'a>(&'a dyn Store, &'a Record);

impl<'a> Place<'a> {
    fn keep(store: &'a dyn Store, record: &'a Record, policy: &str) -> Self {
        store.keep_place(record, Some(policy));
        Self(store, record)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.keep_place(self.1, None);
    }
}

impl Pass<'_> {
    /// Decides for as long as the facts in hand stay true, which is until something other than a dry run is sent.
    pub async fn act(&mut self, mut record: Record, mut findings: Findings<'_>) -> Result<Round, Error> {
        loop {
            let (Decision { status, instruction, .. }, dry_run_error) =
                self.decide_with_dry_runs(&record, &mut findings).await?;
            if let Observation::Found(_, reader) = &findings.observation {
                self.keep_subscriptions(reader);
                if record.has_run() {
                    self.keep_leases(reader);
                }
            }
            match instruction {
                Instruction::Confirm(freshness) => {
                    self.memory.must_confirm = Some(freshness);
                    return Ok(Round::Again);
                }
                Instruction::Undo => match self.undo_run(&mut record, Some(status), &self.engine.reader()).await? {
                    UndoResult::Wrote => return Ok(Round::Again),
                    UndoResult::NothingLeft => findings.is_undone = true,
                },
                Instruction::Send(planned) => {
                    let Observation::Found(evidence, reader) = &mut findings.observation else {
                        return Ok(Round::Again);
                    };
                    if planned.role == Role::Cleanup {
                        return self
                            .clean_up(&mut record, status, vec![planned.write], reader)
                            .await
                            .map(|_| Round::Again);
                    }
                    let error = match dry_run_error {
                        Some(error) => error,
                        None => match self.take_step(&mut record, status.clone(), &planned, evidence, reader).await? {
                            Ok(()) => return Ok(Round::Again),
                            Err(error) => error,
                        },
                    };
                    let is_refused = matches!(error, ApiError::Refused(_));
                    if !(is_refused && evidence.case.take_answer(reader, &planned.write, Err(&error)).await?) {
                        return self.settle(&mut record, *planned, &status, error).await;
                    }
                }
                Instruction::Requeue(requeue) => {
                    self.memory.undoing = None;
                    self.save(&mut record, status).await?;
                    if let Observation::Found(evidence, _) = &findings.observation {
                        self.keep_root_current(&mut record, evidence.case.as_ref()).await?;
                    }
                    return match findings.observation {
                        Observation::Unread(error) => Err(error),
                        Observation::Found(_, reader) if record.has_run() && self.renew_markers(&reader).await? => {
                            Ok(Round::Again)
                        }
                        Observation::Found(..) | Observation::TargetGone | Observation::Ungoverned => {
                            Ok(Round::Requeue(requeue))
                        }
                    };
                }
            }
        }
    }

    /// A dry run is no step, so the record waits for its answer. If one gets none, the decision is to send it.
    pub async fn decide_with_dry_runs(
        &self,
        record: &Record,
        findings: &mut Findings<'_>,
    ) -> Result<(Decision, Option<ApiError>), ReadError> {
        loop {
            let decision = self.decide(record, findings);
            let (Instruction::Send(planned), Observation::Found(evidence, reader)) =
                (&decision.instruction, &mut findings.observation)
            else {
                return Ok((decision, None));
            };
            if !matches!(planned.write.verb, Verb::DryRun(_)) {
                return Ok((decision, None));
            }
            // Or else every cluster of a ring would get its dry runs while the first one waits for an answer.
            let (store, is_starting) =
                (self.engine.store, decision.status.phase == Phase::Running && !record.has_run());
            let _place = is_starting.then(|| Place::keep(store, record, &decision.status.policy));
            let reply = send(reader, &planned.write, Purpose::Routine).await;
            let is_answered = matches!(reply, Ok(_) | Err(ApiError::Refused(_)));
            if !(is_answered && evidence.case.take_answer(reader, &planned.write, reply.as_deref()).await?) {
                let unexpected = || ApiError::Unavailable("the answer to a dry run makes no sense".to_owned());
                return Ok((decision, Some(reply.err().unwrap_or_else(unexpected))));
            }
            evidence.gaps.extend(reader.take_gaps());
        }
    }

    pub fn decide(&self, record: &Record, findings: &Findings) -> Decision {
        let (engine, now) = (self.engine, self.engine.now());
        let (facts, evidence) = match &findings.observation {
            Observation::Found(evidence, _) => (Facts::Found(evidence.case.as_ref()), Some(evidence)),
            Observation::TargetGone => (Facts::TargetGone, None),
            Observation::Ungoverned => (Facts::Ungoverned, None),
            Observation::Unread(error) => (Facts::Unread { error, since: self.failing_since() }, None),
        };
        let policy = findings.policy.as_ref();
        let claim = evidence.and_then(|evidence| evidence.claim.as_ref());
        let mut decision = decide(&Situation {
            record,
            problem: engine.key.problem,
            runbook: &engine.key.runbook,
            facts,
            has_essential_gap: evidence.is_some_and(|evidence| evidence.has_essential_gap()),
            policies: &self.policies,
            policy,
            claimed: claim.and_then(|claim| claim::hold(claim, engine.identity.install(), now)),
            load: policy.map(|policy| engine.store.load(record, &policy.name, now)).unwrap_or_default(),
            is_undone: findings.is_undone,
            stuck_leftover: findings.stuck_leftover.as_deref(),
            missing_right: &|action| engine.store.missing_right(action),
            how_to_grant: &|action| engine.store.how_to_grant(action),
            identity: engine.identity,
            now,
        });
        if let Some(evidence) = evidence {
            // A check that was skipped earlier in a repair stays listed.
            decision.status.unchecked.retain(|_| record.has_run());
            decision
                .status
                .unchecked
                .extend(evidence.gaps.iter().map(|gap| format!("{}: {}", gap.unread.what, gap.unread.why)));
            let action = decision.status.plan.as_ref().map(|plan| plan.action);
            if let Some((action, policy)) =
                action.zip(policy).filter(|_| Reason::ObserveMode.is_given_by(&decision.status))
            {
                decision.status.unchecked.extend(unrehearsed(action, &policy.spec.rollout));
            }
            let replaces_pods = action.is_some_and(Action::replaces_pods);
            let waived = policy.iter().flat_map(|policy| &policy.spec.rollout.waive).filter(|_| replaces_pods);
            decision.status.unchecked.extend(waived.map(|check| format!("{check}: this check is waived")));
            decision.status.unchecked.append(&mut decision.unproved);
            decision.status.unchecked.sort();
            decision.status.unchecked.dedup();
        }
        let needed = decision.freshness_needed(record);
        if matches!(&findings.observation, Observation::Found(_, reader) if reader.freshness() > needed) {
            decision.instruction = Instruction::Confirm(needed);
        }
        decision
    }

    /// The inner error is the API server's answer to a write.
    async fn take_step(
        &mut self,
        record: &mut Record,
        status: RecordStatus,
        planned: &PlannedWrite,
        evidence: &Evidence,
        reader: &Reader,
    ) -> Result<Result<(), ApiError>, Error> {
        self.save(record, status).await?;
        match self.confirm(evidence, reader).await {
            Ok(true) => {}
            unconfirmed => {
                self.memory.must_confirm = Some(Freshness::Confirmed);
                self.save(record, planned.status_if_unsent.clone()).await?;
                return unconfirmed.map(|_| Ok(()));
            }
        }
        let reply = match send(reader, &planned.write, Purpose::Routine).await {
            Ok(reply) => reply,
            Err(error) => return Ok(Err(error)),
        };
        (self.changed, self.memory.failing_since, self.memory.undoing) = (true, None, None);
        // The step is taken. Whatever fails from here on shows in the next gather, and is decided on then.
        for write in &planned.rest {
            if let Err(error) = send(reader, write, Purpose::Routine).await {
                warn!(%write, %error, "not sent");
                break;
            }
        }
        follow_up(evidence.case.as_ref(), reader, &planned.write, reply).await;
        Ok(Ok(()))
    }

    /// A watch may lag, and a pause must not. Whoever pauses or claims after this look finds the record Running.
    async fn confirm(&mut self, evidence: &Evidence, gathered_by: &Reader) -> Result<bool, Error> {
        let (engine, reader) = (self.engine, self.engine.reader());
        let is_governed_alike = async {
            if gathered_by.freshness() <= Freshness::Confirmed {
                return Ok::<_, ReadError>(true);
            }
            let (seen, now) =
                (gather::labels(gathered_by, engine.key, None), gather::labels(&reader, engine.key, None));
            let (seen, now) = tokio::try_join!(seen, now)?;
            let policy_inputs = |it: TargetMetadata| {
                [Some(it.target), it.namespace].map(|meta| meta.map(|it| (it.labels, it.annotations)))
            };
            Ok(seen.map(policy_inputs) == now.map(policy_inputs))
        };
        let (policies, claim, is_governed_alike) = tokio::join!(
            engine.store.read_policies(),
            gather::read_claim(&reader, evidence.case.meta()),
            is_governed_alike
        );
        let earlier = std::mem::replace(&mut self.policies, policies?);
        let is_claimed =
            claim?.is_some_and(|claim| claim::hold(&claim, engine.identity.install(), engine.now()).is_some());
        Ok(earlier.governs_like(&self.policies) && !is_claimed && is_governed_alike?)
    }

    async fn settle(
        &mut self,
        record: &mut Record,
        planned: PlannedWrite,
        saved: &RecordStatus,
        error: ApiError,
    ) -> Result<Round, Error> {
        let store = self.engine.store;
        if matches!(error, ApiError::Forbidden(_)) && planned.write.location == Location::Target {
            store.saw_forbidden();
        }
        let action: Option<Action> = saved.plan.as_ref().map(|plan| plan.action);
        let request = planned.write.to_string();
        let settlement =
            settle::step(planned, saved, &error, &store.how_to_grant(action), self.failing_for(), self.engine.now());
        if let Some(status) = settlement.status {
            self.save(record, status).await?;
        }
        match settlement.follow_up {
            FollowUp::DecideAgain => Ok(Round::Again),
            FollowUp::BackOff => Err(Error::Write(request, error)),
        }
    }

    fn keep_leases(&self, reader: &Reader) {
        let (install, id) = (self.engine.identity.install(), self.engine.key.id());
        for object in reader.marked_objects() {
            let is_ours = marker::Marker::on(&object.meta).is_some_and(|marker| marker.is_from(install, &id));
            if let (true, Some(server)) = (is_ours, reader.server_at(object.location)) {
                self.engine.store.keep_lease(object, server);
            }
        }
    }

    /// Returns whether any was due.
    async fn renew_markers(&mut self, reader: &Reader) -> Result<bool, Error> {
        let (install, now) = (self.engine.identity.install(), self.engine.now());
        let writes: Vec<_> =
            reader.marked_objects().iter().filter_map(|it| marker::renewal(it, install, now)).collect();
        super::undo::send_all(reader, &writes).await?;
        Ok(!writes.is_empty())
    }
}

/// A controller that reacts to the change may be quicker, so a conflict is tried again on a fresh copy.
async fn follow_up(case: &dyn Repair, reader: &Reader, change: &Write, mut object: String) -> Option<()> {
    for _ in 0..FOLLOW_UP_TRIES {
        let Err(ApiError::Conflict(_)) = send(reader, &case.pods()?.follow_up(change, &object)?, Purpose::Undo).await
        else {
            break;
        };
        object = reader.server_at(change.location)?.get(&change.kind, &change.namespace, &change.name).await.ok()??;
    }
    None
}
