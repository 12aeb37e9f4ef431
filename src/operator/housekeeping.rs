//! What follows from policies and records as a whole: which watches run, each policy's status, gauges and pruning.

use std::{collections::HashMap, rc::Rc, sync::atomic::Ordering, time::Duration};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;
use serde_json::json;
use tokio::{
    task::{AbortHandle, JoinSet},
    time::Instant,
};
use tracing::warn;

use super::{
    Operator, POLICIES, RECORDS,
    access::{Lack, Need, needs},
    watches,
};
use crate::{
    api::{PolicyStatus, RemediationPolicy},
    cluster::{ApiError, Scope, Verb, Write},
    gate::unknown_zone,
    runbooks::{self, Watch, WatchId},
};

const TICK: Duration = Duration::from_secs(60);
const FIRST_REVIEW: Duration = Duration::from_secs(1);
const LAST_REVIEW: Duration = Duration::from_secs(15);
/// Records change in bursts, and one round of chores serves a whole burst.
const SETTLE: Duration = Duration::from_millis(50);
const PRUNED_AT_ONCE: usize = 50;

struct Chores<'a> {
    operator: &'a Rc<Operator>,
    watches: HashMap<(WatchId, String), (&'static Watch, AbortHandle)>,
    /// By policy uid. A status is written when our view changes, so two installs that differ do not fight.
    reported: HashMap<String, PolicyStatus>,
    reviewed: Instant,
    review_gap: Duration,
}

/// Returns only if a watch crashes.
pub async fn run(operator: &Rc<Operator>, tasks: &mut JoinSet<()>) {
    let mut chores = Chores {
        operator,
        watches: HashMap::new(),
        reported: HashMap::new(),
        reviewed: Instant::now(),
        review_gap: FIRST_REVIEW,
    };
    let mut backoff = Duration::ZERO;
    loop {
        chores.match_watches(tasks);
        if operator.warming_up.get() == 0 {
            operator.status.ready.store(true, Ordering::Relaxed);
        }
        let round = chores.round().await;
        backoff = if round.is_ok() { Duration::ZERO } else { (backoff * 2).clamp(FIRST_REVIEW, LAST_REVIEW) };
        let next = round.unwrap_or_else(|error| {
            warn!(%error, "cannot keep policies and records up to date");
            backoff
        });
        tokio::time::sleep(SETTLE).await;
        tokio::select! {
            () = operator.chores.notified() => {}
            () = tokio::time::sleep(next) => {}
            Some(ended) = tasks.join_next() => if !ended.is_err_and(|error| error.is_cancelled()) { return },
        }
    }
}

impl Chores<'_> {
    /// Watches only what a policy names or an open record needs.
    fn match_watches(&mut self, tasks: &mut JoinSet<()>) {
        let operator = self.operator;
        let (policies, ledger) = (operator.policies.borrow(), operator.ledger.borrow());
        let in_use = runbooks::ALL.iter().filter(|runbook| {
            policies.iter().flat_map(|policy| &policy.spec.rules).any(|rule| rule.problem == runbook.problem)
                || ledger.open_keys().any(|key| key.problem == runbook.problem)
        });
        let in_reach = |watch: &&Watch| watch.target.scope == Scope::Namespaced || operator.covers("");
        let mut unwanted = std::mem::take(&mut self.watches);
        for watch in in_use.flat_map(|runbook| runbook.watches).filter(in_reach) {
            for namespace in operator.namespaces_for(watch.kind) {
                let id = (watch.id(), namespace.clone());
                let running = unwanted.remove(&id);
                let start =
                    || (watch, tasks.spawn_local(watches::targets(watches::WarmUp::begin(operator), watch, namespace)));
                self.watches.entry(id).or_insert_with(|| running.unwrap_or_else(start));
            }
        }
        for ((_, namespace), (watch, task)) in unwanted {
            task.abort();
            watches::forget_targets(operator, watch, &namespace);
        }
    }

    /// Returns how long it may rest.
    async fn round(&mut self) -> Result<Duration, ApiError> {
        let operator = self.operator;
        let policies = operator.policies.borrow().clone();
        operator.pool.close_idle();
        operator.status.show_records(operator.ledger.borrow().open_lines());
        let next_review = self.review_access(&policies).await?;

        let statuses: Vec<_> = policies.iter().map(|policy| self.status_of(policy)).collect();
        operator.status.show_policies(&statuses);
        self.reported.retain(|uid, _| policies.iter().any(|policy| policy.metadata.uid.as_ref() == Some(uid)));
        for (policy, status) in policies.iter().zip(statuses) {
            self.report(policy, status).await?;
        }

        let settings = &operator.settings;
        let prunable =
            operator.ledger.borrow().prunable(settings.keep_closed_for.0, settings.keep_closed, Timestamp::now());
        for (name, uid) in prunable.into_iter().take(PRUNED_AT_ONCE) {
            let delete = Write::new(&RECORDS, "", &name, Verb::Delete { uid, resource_version: None });
            match operator.door.send(&settings.home, &delete).await {
                Ok(_) | Err(ApiError::NotFound(_)) => operator.forget(&name),
                Err(error) => return Err(error),
            }
        }
        Ok(next_review.unwrap_or(TICK))
    }

    /// Asks about new needs at once, and about all of them again while one is lacking or in doubt.
    async fn review_access(&mut self, policies: &[Rc<RemediationPolicy>]) -> Result<Option<Duration>, ApiError> {
        let operator = self.operator;
        let mut wanted: Vec<Need> = Vec::new();
        for need in policies.iter().flat_map(|policy| needs(policy)) {
            wanted.extend((!wanted.contains(&need)).then_some(need));
        }
        let in_question = |need: Need| {
            let access = operator.access.borrow();
            access.doubted || access.lack(need).is_some()
        };
        let is_due = self.reviewed.elapsed() >= self.review_gap;
        let is_new = |need: Need| !operator.access.borrow().is_known(need);
        let asked: Vec<_> =
            wanted.iter().copied().filter(|need| is_new(*need) || (is_due && in_question(*need))).collect();
        for need in &asked {
            let lack = operator.review(*need).await?;
            if operator.access.borrow_mut().answer(*need, lack) {
                operator.wake_all();
            }
        }
        if is_due && !asked.is_empty() {
            operator.access.borrow_mut().doubted = false;
            (self.reviewed, self.review_gap) = (Instant::now(), (self.review_gap * 2).min(LAST_REVIEW));
        }
        if wanted.into_iter().any(in_question) {
            return Ok(Some(self.review_gap.saturating_sub(self.reviewed.elapsed())));
        }
        self.review_gap = FIRST_REVIEW;
        Ok(None)
    }

    fn status_of(&self, policy: &RemediationPolicy) -> PolicyStatus {
        let access = self.operator.access.borrow();
        let lacks = needs(policy).into_iter().filter_map(|need| Some((need.1.is_none(), access.lack(need)?)));
        // A missing CRD explains the rest, and the cure for an action covers its diagnosis too.
        let lack = lacks
            .min_by_key(|(diagnosis, lack)| (lack.reason != "MissingCRD", *diagnosis))
            .map(|(_, lack)| lack.clone());
        let failed = self.operator.ledger.borrow().failed_under(&policy.name_any());
        let earlier = policy.metadata.uid.as_ref().and_then(|uid| self.reported.get(uid)).or(policy.status.as_ref());
        policy_status(policy, earlier, lack, failed, Timestamp::now())
    }

    async fn report(&mut self, policy: &RemediationPolicy, status: PolicyStatus) -> Result<(), ApiError> {
        let uid = policy.uid().unwrap_or_default();
        if self.reported.get(&uid).or(policy.status.as_ref()) != Some(&status) {
            let patch = json!({"metadata": {"resourceVersion": policy.resource_version()}, "status": status});
            let write = Write::new(&POLICIES, "", &policy.name_any(), Verb::PatchStatus(patch));
            match self.operator.door.send(&self.operator.settings.home, &write).await {
                // The watch is about to bring the change, and with it another round.
                Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => return Ok(()),
                reply => reply?,
            };
        }
        self.reported.insert(uid, status);
        Ok(())
    }
}

fn policy_status(
    policy: &RemediationPolicy,
    earlier: Option<&PolicyStatus>,
    lack: Option<Lack>,
    failed: usize,
    now: Timestamp,
) -> PolicyStatus {
    let condition = |name: &str, holds: bool, reason: &str, message: &str| {
        let status = if holds { "True" } else { "False" }.to_owned();
        let same = earlier.iter().flat_map(|it| &it.conditions).find(|it| it.type_ == name && it.status == status);
        Condition {
            type_: name.to_owned(),
            last_transition_time: same.map_or(Time(now), |same| same.last_transition_time.clone()),
            status,
            reason: reason.to_owned(),
            message: message.to_owned(),
            observed_generation: policy.metadata.generation,
        }
    };
    let zone = unknown_zone(&policy.spec.windows).map(|zone| Lack {
        reason: "UnknownTimeZone",
        message: format!(
            "the time zone {zone:?} is unknown, so its window never opens; use a name such as Europe/Berlin"
        ),
    });
    let mut conditions = match zone.or(lack) {
        None => vec![condition("Ready", true, "Ready", "The policy can do its job")],
        Some(Lack { reason, message }) => {
            vec![condition("Ready", false, reason, &message), condition("Stalled", true, reason, &message)]
        }
    };
    let limit = policy.spec.limits.max_failed;
    conditions.push(if failed >= limit as usize {
        let message =
            format!("No repair starts: Failed records have reached limits.maxFailed ({limit}). Mend or retry one");
        condition("Halted", true, "TooManyFailures", &message)
    } else {
        condition("Halted", false, "WithinLimits", "Fewer records are Failed than limits.maxFailed")
    });
    PolicyStatus { observed_generation: policy.metadata.generation, conditions }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{policy, time};

    #[test]
    fn status_follows_kstatus_and_does_not_change_with_the_clock() {
        let lack = || Some(Lack { reason: "MissingCRD", message: "install it".into() });
        for (spec, lack, failed, expected) in [
            ("mode: Observe", None, 1, "Ready=True Halted=False"),
            ("mode: Observe", None, 2, "Ready=True Halted=True"),
            ("mode: Observe", lack(), 0, "Ready=False Stalled=True Halted=False"),
            (
                "windows: [{start: '01:00', end: '02:00', timeZone: Berlin}]",
                None,
                0,
                "Ready=False Stalled=True Halted=False",
            ),
        ] {
            let policy = policy("p", spec);
            let status = policy_status(&policy, None, lack.clone(), failed, time("10:00:00"));
            let shown: Vec<_> = status.conditions.iter().map(|it| format!("{}={}", it.type_, it.status)).collect();
            assert_eq!(shown.join(" "), expected);
            assert_eq!(status.observed_generation, policy.metadata.generation);
            assert_eq!(policy_status(&policy, Some(&status), lack, failed, time("11:00:00")), status);
        }
    }
}
