//! What a pass would do, with nothing saved and nothing sent but dry runs.

use super::{
    act::{Findings, Observation},
    context::{Engine, Memory, Pass},
};
use crate::{
    api::RecordStatus,
    cluster::{ReadError, Reader},
    engine::{
        Error, Record, Verdict,
        decide::{Instruction, unrehearsed},
        gate,
        opening::LEAST_WAITING,
        settle::{self, FollowUp},
    },
};

impl Engine<'_> {
    /// The first decision on a target that is stuck, from reads alone. It is Running if nothing that they show holds it.
    pub async fn rehearse(&self, reader: Reader, record: &Record) -> Result<Option<RecordStatus>, ReadError> {
        let mut memory = Memory::default();
        let pass = Pass::new(self, &mut memory);
        let candidates = gate::candidates(&pass.policies.readable, self.key.id(), &self.key.namespace, &self.key.name);
        let Some((labelled, evidence)) = pass.read_all(&reader, Some(record), &candidates).await? else {
            return Ok(None);
        };
        let (Some(policy), Verdict::Stuck(diagnosis)) =
            (labelled.policy(&candidates), evidence.case.diagnose(self.now()))
        else {
            return Ok(None);
        };
        if policy.ignored || !diagnosis.certainty.is_ripe(policy.rule.patience().0.max(LEAST_WAITING), self.now()) {
            return Ok(None);
        }
        let rollout = &policy.spec.rollout;
        let mut status = pass
            .decide(record, &Findings::new(Observation::Found(Box::new(evidence), reader), Some(policy), true))
            .status;
        status.unchecked.extend(status.plan.iter().flat_map(|plan| unrehearsed(plan.action, rollout)));
        status.unchecked.sort();
        status.unchecked.dedup();
        Ok(Some(status))
    }

    /// The status that a record would have just before the repair's first write. It is Running if nothing holds it.
    pub async fn preview(&self, record: &Record) -> Result<RecordStatus, Error> {
        let mut memory = Memory::default();
        let (pass, reader) = (Pass::new(self, &mut memory), self.reader());
        let candidates = gate::candidates(&pass.policies.readable, self.key.id(), &self.key.namespace, &self.key.name);
        let mut findings = match pass.read_all(&reader, Some(record), &candidates).await? {
            None => Findings::new(Observation::TargetGone, None, true),
            Some((labelled, evidence)) => {
                Findings::new(Observation::Found(Box::new(evidence), reader), labelled.policy(&candidates), true)
            }
        };
        let (decision, dry_run_error) = pass.decide_with_dry_runs(record, &mut findings).await?;
        let (Instruction::Send(planned), Some(error)) = (decision.instruction, dry_run_error) else {
            return Ok(decision.status);
        };
        let request = planned.write.to_string();
        let how_to_grant = self.store.how_to_grant(decision.status.plan.as_ref().map(|plan| plan.action));
        let settlement =
            settle::step(*planned, &decision.status, &error, &how_to_grant, pass.failing_for(), self.now());
        match (settlement.status, settlement.follow_up) {
            (Some(status), FollowUp::DecideAgain) => {
                let refused = Record { status: Some(status), ..record.clone() };
                Ok(pass.decide_with_dry_runs(&refused, &mut findings).await?.0.status)
            }
            _ => Err(Error::Write(request, error)),
        }
    }
}
