//! One pass over one key: read, decide, save the record, send the write, and again until there is only waiting left.

mod act;

use std::rc::Rc;

use jiff::Timestamp;

use super::{
    Key, Operator, access,
    ledger::Origin,
    machine,
    queue::{Poll, Rest},
};
use crate::{
    api::{HoldReason, Journal, Mode, Phase, RecordStatus, Remediation, RemediationPolicy},
    cluster::{ApiError, Meta, Namespace, ReadError, Reader, Scope, Write},
    gate::{self, Candidate, Governor},
    runbooks::{self, Case, Certainty, Depth, Inquiry, Undo, Verdict, after, seconds},
};
use act::failed;

/// Gives other keys a turn, and slows down a write that keeps conflicting.
const ROUNDS: usize = 8;
/// However short `for` is, a rollout that merely waits gets this long before it is called stuck.
const LEAST_WAITING: jiff::SignedDuration = seconds(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read: {0}")]
    Read(#[from] ReadError),
    #[error("cannot keep the record: {0}")]
    Record(#[from] ApiError),
    #[error("cannot {0}: {1}")]
    Write(String, ApiError),
}

impl Error {
    pub fn category(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
            Self::Record(_) => "record",
            Self::Write(..) => "write",
        }
    }
}

pub struct Report {
    pub rest: Result<Rest, Error>,
    /// How to poll after an error.
    pub retry: Poll,
    pub changed: bool,
}

/// `None` asks for another round on fresh facts.
type Round = Result<Option<Rest>, Error>;

const IDLE: Round = Ok(Some(Rest { poll: Poll::Idle, until: None }));

struct Pass<'a> {
    operator: &'a Operator,
    key: &'a Key,
    policies: Vec<Rc<RemediationPolicy>>,
    /// Sent last, so that they never delay a repair.
    events: Vec<Write>,
    /// For undoing what has no record any more.
    scratch: Journal,
    changed: bool,
}

struct Facts {
    reader: Reader,
    case: Box<dyn Case>,
    namespace: Option<Meta>,
}

pub async fn pass(operator: &Operator, key: &Key) -> Report {
    let policies = operator.policies.borrow().clone();
    let mut pass = Pass { operator, key, policies, events: Vec::new(), scratch: Journal::default(), changed: false };
    let mut rest = Ok(Poll::Active.until(None));
    for _ in 0..ROUNDS {
        match pass.round().await.transpose() {
            // Someone approved or deleted the record just now.
            None | Some(Err(Error::Record(ApiError::Conflict(_) | ApiError::NotFound(_)))) => {}
            Some(ending) => {
                rest = ending;
                break;
            }
        }
    }
    operator.publish(pass.events).await;
    let ledger = operator.ledger.borrow();
    let is_running =
        ledger.open_record(key).and_then(|(name, _)| ledger.get(&name)).is_some_and(|it| it.phase == Phase::Running);
    Report { rest, retry: if is_running { Poll::Active } else { Poll::Idle }, changed: pass.changed }
}

impl Pass<'_> {
    async fn round(&mut self) -> Round {
        let (operator, key) = (self.operator, self.key);
        let policies = self.policies.clone();
        let mut candidates = gate::candidates(&policies, key.problem, &key.namespace, &key.name);
        candidates.retain(|_| operator.covers(&key.namespace));
        let open = operator.ledger.borrow().open_record(key);
        let mut record = match &open {
            Some((name, _)) => match operator.read_record(name).await? {
                Some(record) if record.status.as_ref().is_none_or(|status| status.closed_at.is_none()) => Some(record),
                _ => return Ok(None),
            },
            None => None,
        };
        match &mut record {
            Some(record) if open.is_some_and(|(_, origin)| origin == Origin::Forged) => {
                return self.close(record, Phase::Dropped, "NotOurs", "the operator did not write this record").await;
            }
            Some(record) if !operator.covers(&key.namespace) => {
                return self.close(record, Phase::Dropped, "Ungoverned", "the target is outside --namespaces").await;
            }
            Some(_) => {}
            None => {
                let due = candidates.iter().filter_map(|candidate| self.due(candidate.rule.patience().0)).min();
                if due.is_none_or(|due| due > Timestamp::now()) && !operator.suspects.borrow().may_have_leftovers(key) {
                    return Ok(Some(Poll::Never.until(due)));
                }
            }
        }

        let facts = match self.gather(&candidates, record.as_ref()).await {
            Ok(facts) => facts,
            Err(error) => return self.unreadable(record, error).await,
        };
        let is_same = |facts: &Facts| record.as_ref().is_none_or(|it| it.spec.target.uid == facts.case.meta().uid);
        let Some(mut facts) = facts.filter(is_same) else {
            operator.suspects.borrow_mut().found_clean(key);
            return match &mut record {
                Some(record) => self.close(record, Phase::Resolved, "TargetGone", "the target no longer exists").await,
                None => IDLE,
            };
        };
        let governor = Governor::among(&candidates, facts.case.meta(), facts.namespace.as_ref());

        // A record with no status has never been diagnosed, whoever made it, so it too waits for the clock.
        if record.as_ref().is_none_or(|record| record.status.is_none()) {
            if let Undo::Write(write) = facts.case.undo(&operator.identity, &mut self.scratch) {
                return self
                    .send(&facts.reader, &write)
                    .await
                    .map_or_else(|error| failed(&write, error), |()| Ok(None));
            }
            operator.suspects.borrow_mut().found_clean(key);
            match (self.not_yet(facts.case.as_ref(), governor.as_ref()), &mut record) {
                (Some(rest), None) => return Ok(Some(rest)),
                (Some(_), Some(record))
                    if governor.is_none() || facts.case.diagnose(Timestamp::now()) == Verdict::Healthy =>
                {
                    return self
                        .close(record, Phase::Dropped, "NotDiagnosed", "the operator did not find this problem")
                        .await;
                }
                (Some(rest), Some(_)) => return Ok(Some(rest)),
                (None, _) => {}
            }
        }
        let record = match record {
            Some(record) => record,
            None if operator.ledger.borrow().is_taken(key, &facts.case.meta().uid) => return IDLE,
            None => operator.create_record(key, facts.case.target()).await?,
        };
        self.act(record, &mut facts, governor.as_ref()).await
    }

    /// When the `for` clock runs out, if it runs.
    fn due(&self, patience: jiff::SignedDuration) -> Option<Timestamp> {
        self.operator.suspects.borrow().since(self.key).map(|since| after(since, patience))
    }

    /// How to wait, if no record may open now.
    fn not_yet(&self, case: &dyn Case, governor: Option<&Governor>) -> Option<Rest> {
        let now = Timestamp::now();
        let patience = governor.filter(|governor| !governor.ignored).map(|governor| governor.rule.patience().0);
        let (Some(patience), Verdict::Stuck(diagnosis)) = (patience, case.diagnose(now)) else {
            return Some(Poll::Idle.until(None));
        };
        let due = match diagnosis.certainty {
            Certainty::Definite | Certainty::UnlessProgressing(_) => self.due(patience),
            Certainty::Waiting(since) => {
                let patience = patience.max(LEAST_WAITING);
                self.due(patience).map(|due| due.max(after(since, patience)))
            }
        };
        due.is_none_or(|due| due > now).then(|| Poll::Idle.until(due))
    }

    async fn gather(
        &self,
        candidates: &[Candidate<'_>],
        record: Option<&Remediation>,
    ) -> Result<Option<Facts>, ReadError> {
        let (operator, key) = (self.operator, self.key);
        let status = record.and_then(|record| record.status.as_ref());
        let run = status.and_then(|status| status.run.as_ref());
        let depth_for = |candidate: &Candidate| match candidate.policy.spec.mode {
            _ if candidate.rule.actions.is_empty() => Depth::Diagnose,
            Mode::Observe => Depth::Plan,
            Mode::Approve | Mode::Enforce => Depth::Repair,
        };
        let must_tidy = run.is_some() || operator.suspects.borrow().may_have_leftovers(key);
        let inquiry = Inquiry {
            kind: key.kind,
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            depth: candidates
                .iter()
                .map(depth_for)
                .chain(must_tidy.then_some(Depth::Repair))
                .max()
                .unwrap_or(Depth::Diagnose),
            action: run.and(status).and_then(|status| status.plan.as_ref()).map(|plan| plan.action),
            journal: run.map_or(&self.scratch, |run| &run.journal).clone(),
            now: Timestamp::now(),
        };
        let reader = Reader::live("", operator.settings.target.clone(), operator.pool.clone());
        let namespace = async {
            match key.kind.scope {
                Scope::Cluster => Ok(None),
                Scope::Namespaced => reader.get::<Namespace>("", &key.namespace).await,
            }
        };
        match tokio::try_join!((runbooks::of(key.problem).gather)(&reader, &inquiry), namespace) {
            Ok((case, namespace)) => {
                Ok(case.map(|case| Facts { reader, case, namespace: namespace.map(|it| it.metadata) }))
            }
            Err(ReadError::NotServed(kind)) if kind == key.kind.qualified() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn unreadable(&mut self, record: Option<Remediation>, error: ReadError) -> Round {
        if let ReadError::Forbidden(why) = &error {
            self.operator.doubt_access();
            let is_waiting = |status: &RecordStatus| matches!(status.phase, Phase::Observed | Phase::Waiting);
            if let Some(mut record) = record
                && let Some(status) = record.status.clone().filter(is_waiting)
            {
                let message = format!("{why}: {}", access::cure((self.key.problem, None)));
                let reason = HoldReason::MissingPermission.to_string();
                self.save(&mut record, RecordStatus { phase: Phase::Waiting, reason, message, ..status }).await?;
            }
        }
        Err(error.into())
    }

    async fn save(&mut self, record: &mut Remediation, status: RecordStatus) -> Result<(), ApiError> {
        let is_closing = status.closed_at.is_some() && status.phase != Phase::Dropped;
        self.changed |= self.operator.save(record, status, &mut self.events).await?;
        if is_closing {
            self.operator.suspects.borrow_mut().restart_clock(self.key, Timestamp::now());
        }
        Ok(())
    }

    async fn close(&mut self, record: &mut Remediation, phase: Phase, reason: &str, message: &str) -> Round {
        let mut status = record.status.clone().unwrap_or_default();
        machine::close(&mut status, phase, reason, message, Timestamp::now());
        self.save(record, status).await?;
        Ok(None)
    }
}
