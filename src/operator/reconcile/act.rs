//! Carries out the state machine's moves: the record first, then a last look at the policies, then the write.

use std::rc::Rc;

use jiff::Timestamp;
use kube::ResourceExt;
use tracing::{debug, info};

use super::{Error, Facts, Pass, Round};
use crate::{
    api::{HoldReason, RecordStatus, Refusal, Remediation, RemediationPolicy},
    cluster::{ApiError, Query, Reader, Site, Verb, Write, decode},
    gate::Governor,
    operator::{
        POLICIES, access,
        machine::{self, Move, Situation},
        watches::same_policies,
    },
    runbooks::{after, seconds},
};

const RETRY_AFTER_REFUSAL: jiff::SignedDuration = seconds(20);

impl Pass<'_> {
    /// Takes steps for as long as the facts in hand stay true, which is until something other than a dry run is sent.
    pub(super) async fn act(
        &mut self,
        mut record: Remediation,
        facts: &mut Facts,
        governor: Option<&Governor<'_>>,
    ) -> Round {
        let operator = self.operator;
        let unchecked: Vec<_> =
            facts.reader.take_unread().into_iter().map(|it| format!("{}: {}", it.what, it.why)).collect();
        let mut unanswered = None;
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

            let write = match &next {
                Move::Rest(rest) => {
                    self.save(&mut record, status).await?;
                    return Ok(Some(*rest));
                }
                Move::Gated(write) | Move::Ungated(write) => write,
            };
            // A dry run is no step, so the record waits for its answer. Limits are then asked again.
            let is_dry_run = matches!(write.verb, Verb::DryRun(_));
            if is_dry_run && unanswered.is_none() {
                match self.send(&facts.reader, write).await {
                    reply @ (Ok(()) | Err(ApiError::Refused(_))) => facts.case.heard(reply),
                    Err(error) => unanswered = Some(error),
                }
                continue;
            }
            self.save(&mut record, status).await?;
            // The watch may lag, and a pause must not. Whoever pauses after this look finds the record Running.
            if matches!(next, Move::Gated(_)) && self.refresh_policies().await? {
                return self.rewind(&mut record, before, None).await;
            }
            let reply = match unanswered.filter(|_| is_dry_run) {
                Some(error) => Err(error),
                None => self.send(&facts.reader, write).await,
            };
            return match reply {
                Ok(()) => Ok(None),
                Err(error) if matches!(next, Move::Ungated(_)) || matches!(error, ApiError::Unavailable(_)) => {
                    failed(write, error)
                }
                Err(error) => {
                    let refusal = self.refusal(&record, write, &error);
                    let is_refused = refusal.is_some();
                    self.rewind(&mut record, before, refusal).await?;
                    if is_refused { Ok(None) } else { failed(write, error) }
                }
            };
        }
    }

    /// The hold that an error calls for, if trying again at once cannot help.
    fn refusal(&self, record: &Remediation, write: &Write, error: &ApiError) -> Option<Refusal> {
        let action = record.status.as_ref().and_then(|status| status.plan.as_ref()).map(|plan| plan.action);
        let refused = |why| (HoldReason::Unsafe, format!("the request to {write} was refused: {why}"));
        let (reason, message) = match error {
            ApiError::Forbidden(why) if write.site == Site::Target => {
                self.operator.doubt_access();
                (HoldReason::MissingPermission, format!("{why}: {}", access::cure((self.key.problem, action))))
            }
            ApiError::Forbidden(why) => (HoldReason::MissingPermission, format!("in the workload cluster, {why}")),
            ApiError::Refused(why) => refused(why),
            ApiError::Throttled(why)
                if matches!(write.verb, Verb::Evict { .. }) && why.contains("disruption budget") =>
            {
                refused(why)
            }
            _ => return None,
        };
        Some(Refusal { reason, message, retry_at: after(Timestamp::now(), RETRY_AFTER_REFUSAL) })
    }

    /// A write that surely did not happen must not stand in the record as a step that was taken.
    async fn rewind(&mut self, record: &mut Remediation, before: RecordStatus, refusal: Option<Refusal>) -> Round {
        let mut status = record.status.clone().unwrap_or_default();
        status.attempts = before.attempts;
        if let Some(run) = &mut status.run {
            (run.journal, run.refusal) = (before.run.map(|run| run.journal).unwrap_or_default(), refusal);
        }
        self.save(record, status).await?;
        Ok(None)
    }

    /// Returns whether they have changed.
    async fn refresh_policies(&mut self) -> Result<bool, ApiError> {
        let mut policies = Vec::<Rc<RemediationPolicy>>::new();
        self.operator
            .settings
            .home
            .list(&POLICIES, &Query::all(), &mut |json| policies.extend(decode(json).map(Rc::new)))
            .await?;
        policies.sort_by_key(|policy| policy.name_any());
        Ok(!same_policies(&std::mem::replace(&mut self.policies, policies), &self.policies))
    }

    pub(super) async fn send(&mut self, reader: &Reader, write: &Write) -> Result<(), ApiError> {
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
}

/// A conflict means read and decide again.
pub fn failed(write: &Write, error: ApiError) -> Round {
    match error {
        ApiError::Conflict(_) | ApiError::NotFound(_) => {
            debug!(%write, %error, "the object has changed");
            Ok(None)
        }
        error => Err(Error::Write(write.to_string(), error)),
    }
}
