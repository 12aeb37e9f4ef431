//! The state machine over a scripted runbook, so that each test says what the runbook answers.

mod decisions;

use std::{cell::Cell, collections::BTreeMap, rc::Rc};

use jiff::Timestamp;
use serde_json::json;

use super::*;
use crate::{
    api::{Action, Approval, Cause, Journal, Outcome, Phase, Problem, RemediationPolicy, Target, UnreadableJournal},
    cluster::{Lease, Meta, ReadError, Resource, Write},
    engine::{
        Activity, Certainty, Diagnose, Error, Failure, Hold, Identity, Inputs, Next, Origin, Proposal, Record, Step,
        StepContext, Verdict,
        gate::{EffectivePolicy, Load, Policies, candidates},
        seconds, settle,
    },
    testing::{policy, time},
};

const RULES: &str = "rules: [{problem: OnDeleteRolloutStalled, actions: [RollingUpdate, ReplacePods]}]";
const ENFORCE: &str = "mode: Enforce";
const APPROVE: &str = "mode: Approve";
/// Policies that stop a repair at 10:00, and the reason that each gives.
const CLOSED: [(&str, &str); 4] = [
    ("mode: Observe", "Suspended"),
    ("mode: Enforce, suspend: true", "Suspended"),
    ("mode: Enforce, windows: [{start: '22:00', end: '04:00'}]", "OutsideWindow"),
    (APPROVE, "AwaitingApproval"),
];

#[derive(Clone, Copy, Debug)]
enum Answer {
    Check,
    Change,
    Tidy,
    Wait(Activity),
    Unsafe,
    Done,
    Fail,
    FailHarmlessly,
    Superseded,
}

struct Script {
    meta: Meta,
    is_healthy: bool,
    subject: &'static str,
    misfits: Vec<Action>,
    is_unsafe: bool,
    /// Given once. After that the runbook waits.
    answer: Cell<Option<Answer>>,
    done: usize,
    noted: usize,
    /// Whether a change of ours is in force.
    is_changed: bool,
    is_cut_off: bool,
}

fn write(name: &str) -> Write {
    Write::create(Lease::KIND, json!({"metadata": {"name": name}}))
}

impl Diagnose for Script {
    fn target(&self) -> Target {
        Target::default()
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn diagnose(&self, _: Timestamp) -> Verdict {
        if self.is_healthy { Verdict::Healthy } else { Verdict::stuck([Cause::new("Jam", "")], Certainty::Definite) }
    }
}

impl crate::engine::Repair for Script {
    fn inputs(&self) -> Inputs {
        Inputs::WholeSubject
    }

    fn left_behind(&self, _: &StepContext, _: &Journal) -> Failure {
        Failure::new("TimedOut", "")
    }

    fn subject(&self) -> String {
        self.subject.to_owned()
    }

    fn plan(&self, context: &StepContext) -> Result<Proposal, String> {
        let hold = self.is_unsafe.then(|| Cause::new("Danger", "").into());
        let proposal = Proposal { steps: vec!["all".to_owned()], changes: Vec::new(), reversible: true, hold };
        if self.misfits.contains(&context.action) { Err("no".to_owned()) } else { Ok(proposal) }
    }

    fn next(&self, _: &StepContext, journal: &mut Journal) -> Result<Step, UnreadableJournal> {
        journal.edit(|journal: &mut BTreeMap<String, usize>| journal.insert("noted".to_owned(), self.noted))?;
        let next = match self.answer.take().unwrap_or(Answer::Wait(Activity::Checking)) {
            Answer::Check => Next::Check(write("check")),
            Answer::Change => Next::Change(write("change")),
            Answer::Tidy => Next::Cleanup(write("tidy")),
            Answer::Wait(activity) => Next::wait(activity, "waiting").needing(seconds(60)),
            Answer::Unsafe => Hold::from(Cause::new("Danger", "")).into(),
            Answer::Done => Next::Done(String::new()),
            Answer::Fail => Next::Failed(Failure::new("Broke", "")),
            Answer::FailHarmlessly => Next::Failed(Failure::new("Reverted", "").harmless()),
            Answer::Superseded => Next::Superseded(String::new()),
        };
        Ok(Step { stage: 0, count: Some((self.done, 3)), next })
    }
}

struct Bench {
    record: Record,
    case: Script,
    policies: Vec<Rc<RemediationPolicy>>,
    load: Load,
    lacks_a_right: bool,
    now: Timestamp,
}

impl Bench {
    fn new(fields: &str) -> Self {
        let case = Script {
            meta: Meta::default(),
            is_healthy: false,
            subject: "one",
            misfits: Vec::new(),
            is_unsafe: false,
            answer: Cell::new(None),
            done: 0,
            noted: 0,
            is_changed: false,
            is_cut_off: false,
        };
        let record = Record {
            name: "r".to_owned(),
            uid: "r".to_owned(),
            version: "1".to_owned(),
            origin: Origin::Ours,
            target: Target::default(),
            approval: None,
            retry: None,
            abort: None,
            status: Some(RecordStatus::default()),
        };
        let (load, now) = (Load::default(), time("10:00:00"));
        Self { record, case, policies: Vec::new(), load, lacks_a_right: false, now }.with(|it| it.under(fields))
    }

    /// With its first change in force.
    fn running() -> Self {
        Self::new(ENFORCE).with(|it| assert_eq!(it.on(Answer::Change), "gated change"))
    }

    fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    fn under(&mut self, fields: &str) {
        self.policies = vec![Rc::new(policy("p", &format!("{RULES}, {fields}")))];
    }

    fn status(&self) -> &RecordStatus {
        self.record.status.as_ref().unwrap()
    }

    fn outcomes(&self) -> Vec<(Action, Option<Outcome>)> {
        self.status().attempts.iter().map(|attempt| (attempt.action, attempt.outcome)).collect()
    }

    fn approve(&mut self) {
        let plan = self.status().plan.as_ref().map(|plan| plan.digest.clone());
        self.record.approval = plan.map(|plan| Approval { plan, by: "ada".to_owned() });
    }

    /// One decision: the write that it asks for, or else the phase and reason in which the record rests.
    fn on(&mut self, answer: Answer) -> String {
        self.case.answer.set(Some(answer));
        let candidates = candidates(&self.policies, Problem::OnDeleteRolloutStalled, "ns", "r");
        let Decision { mut status, instruction, .. } = decide(&Situation {
            record: &self.record,
            runbook: "",
            problem: Problem::OnDeleteRolloutStalled,
            facts: Facts::Found(&self.case),
            has_essential_gap: false,
            policies: &Policies { readable: self.policies.clone(), ..Policies::default() },
            policy: EffectivePolicy::among(&candidates, &self.case.meta, None).as_ref(),
            load: self.load.clone(),
            claimed: None,
            is_undone: !self.case.is_changed,
            stuck_leftover: None,
            missing_right: &|_| self.lacks_a_right.then(String::new),
            how_to_grant: &|_| String::new(),
            identity: &Identity::Operator("here".to_owned()),
            now: self.now,
        });
        let outline = match instruction {
            Instruction::Send(planned) if planned.role != Role::Cleanup => format!("gated {}", planned.write.name),
            Instruction::Send(planned) => planned.write.name,
            Instruction::Undo if self.case.is_cut_off => {
                let error = Error::Read(ReadError::Unavailable("no answer".to_owned()));
                status = settle::undo(status, &error, seconds(0), self.now);
                format!("{} {}", status.phase, status.reason)
            }
            Instruction::Undo => "undo".to_owned(),
            Instruction::Confirm(_) => "confirm".to_owned(),
            Instruction::Requeue(_) => format!("{} {}", status.phase, status.reason),
        };
        self.case.is_changed = outline == "gated change" || (self.case.is_changed && outline != "undo");
        self.record.status = Some(status);
        outline
    }

    /// Insists that the undo comes first.
    fn after_undo(&mut self, answer: Answer) -> String {
        assert_eq!(self.on(answer), "undo");
        self.on(answer)
    }
}
