//! One pass over one key: read, decide, save the record, send the write, and again until there is only waiting left.

use std::rc::Rc;

use jiff::Timestamp;
use kube::ResourceExt;
use tracing::{debug, info};

use super::{
    Key, Operator, POLICIES, access,
    ledger::Origin,
    machine::{self, Move, Situation},
    queue::{Poll, Rest},
    watches::same_policies,
};
use crate::{
    api::{HoldReason, Journal, Mode, Phase, RecordStatus, Refusal, Remediation, RemediationPolicy},
    cluster::{ApiError, Meta, Namespace, Query, ReadError, Reader, Scope, Site, Verb, Write, decode},
    gate::{self, Candidate, Governor},
    runbooks::{self, Case, Certainty, Depth, Inquiry, Undo, Verdict, after, seconds},
};

/// Gives other keys a turn, and slows down a write that keeps conflicting.
const ROUNDS: usize = 8;
/// However short `for` is, a rollout that merely waits gets this long before it is called stuck.
const LEAST_WAITING: jiff::SignedDuration = seconds(30);
const RETRY_AFTER_REFUSAL: jiff::SignedDuration = seconds(20);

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

    /// Takes steps for as long as the facts in hand stay true, which is until something other than a dry run is sent.
    async fn act(&mut self, mut record: Remediation, facts: &mut Facts, governor: Option<&Governor<'_>>) -> Round {
        let operator = self.operator;
        let unchecked: Vec<_> =
            facts.reader.take_unread().into_iter().map(|it| format!("{}: {}", it.what, it.why)).collect();
        let mut policies_confirmed = false;
        loop {
            let now = Timestamp::now();
            let before = record.status.clone().unwrap_or_default();
            let load = governor.map(|it| operator.ledger.borrow().load(&record.name_any(), &it.name, now));
            let (mut status, next) = machine::decide(&Situation {
                record: &record,
                case: facts.case.as_ref(),
                governor,
                load: load.unwrap_or_default(),
                lacks: &|action| Some(operator.access.borrow().lack((self.key.problem, Some(action)))?.message.clone()),
                install: &operator.identity,
                now,
            });
            let skipped_earlier = before.unchecked.iter().filter(|_| before.run.is_some());
            status.unchecked = skipped_earlier.chain(&unchecked).cloned().collect();

            // The watch on policies may lag, and a pause must not. It may also come during a slow dry run.
            let disrupts = matches!(&next, Move::Gated(write) if !matches!(write.verb, Verb::DryRun(_)));
            if disrupts && !std::mem::replace(&mut policies_confirmed, true) {
                let fresh = self.read_policies().await?;
                if !same_policies(&fresh, &self.policies) {
                    self.policies = fresh;
                    return Ok(None);
                }
                // Another repair may have taken the last place meanwhile.
                continue;
            }
            self.save(&mut record, status).await?;
            let write = match &next {
                Move::Rest(rest) => return Ok(Some(*rest)),
                Move::Gated(write) | Move::Ungated(write) => write,
            };
            match (self.send(&facts.reader, write).await, &write.verb) {
                (reply @ (Ok(()) | Err(ApiError::Refused(_))), Verb::DryRun(_)) => facts.case.heard(reply),
                (Ok(()), _) => return Ok(None),
                (Err(error), _) if matches!(next, Move::Ungated(_)) || matches!(error, ApiError::Unavailable(_)) => {
                    return failed(write, error);
                }
                (Err(error), _) => return self.take_back(record, before, write, error).await,
            }
        }
    }

    /// A write that surely did not happen must not stand in the record as a step that was taken.
    async fn take_back(
        &mut self,
        mut record: Remediation,
        before: RecordStatus,
        write: &Write,
        error: ApiError,
    ) -> Round {
        let mut status = record.status.clone().unwrap_or_default();
        let need = (self.key.problem, status.plan.as_ref().map(|plan| plan.action));
        let refusal = match &error {
            ApiError::Forbidden(why) if write.site == Site::Target => {
                self.operator.doubt_access();
                Some((HoldReason::MissingPermission, format!("{why}: {}", access::cure(need))))
            }
            ApiError::Forbidden(why) => {
                Some((HoldReason::MissingPermission, format!("in the workload cluster, {why}")))
            }
            ApiError::Refused(why) => Some((HoldReason::Unsafe, format!("the request to {write} was refused: {why}"))),
            ApiError::Throttled(why)
                if matches!(write.verb, Verb::Evict { .. }) && why.contains("disruption budget") =>
            {
                Some((HoldReason::Unsafe, format!("the request to {write} was refused: {why}")))
            }
            _ => None,
        };
        let is_refused = refusal.is_some();
        status.attempts = before.attempts;
        if let Some(run) = &mut status.run {
            run.journal = before.run.map(|run| run.journal).unwrap_or_default();
            let retry_at = after(Timestamp::now(), RETRY_AFTER_REFUSAL);
            run.refusal = refusal.map(|(reason, message)| Refusal { reason, message, retry_at });
        }
        self.save(&mut record, status).await?;
        if is_refused { Ok(None) } else { failed(write, error) }
    }

    async fn read_policies(&self) -> Result<Vec<Rc<RemediationPolicy>>, ApiError> {
        let mut policies = Vec::<Rc<RemediationPolicy>>::new();
        self.operator
            .settings
            .home
            .list(&POLICIES, &Query::all(), &mut |json| policies.extend(decode(json).map(Rc::new)))
            .await?;
        policies.sort_by_key(|policy| policy.name_any());
        Ok(policies)
    }

    async fn send(&mut self, reader: &Reader, write: &Write) -> Result<(), ApiError> {
        let connection = match write.site {
            Site::Target => Some(self.operator.settings.target.clone()),
            Site::Workload => reader.workload_connection(),
        };
        let connection =
            connection.ok_or_else(|| ApiError::Unavailable("no workload cluster is connected".to_owned()))?;
        self.operator.door.send(&connection, write).await?;
        if !matches!(write.verb, Verb::DryRun(_)) {
            self.changed = true;
            info!(%write, "sent");
        }
        Ok(())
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

/// A conflict means read and decide again.
fn failed(write: &Write, error: ApiError) -> Round {
    match error {
        ApiError::Conflict(_) | ApiError::NotFound(_) => {
            debug!(%write, %error, "the object has changed");
            Ok(None)
        }
        error => Err(Error::Write(write.to_string(), error)),
    }
}
