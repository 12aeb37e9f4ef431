//! What follows from policies and records as a whole: which watches run, each policy's status, gauges and pruning.

use super::{
    access::{Lack, LackReason, Need, needs, review},
    parts::Operator,
    runbooks::Declared,
    status::Reporter,
    targets::WatchSet,
};
use crate::{
    api::{Action, RemediationPolicy},
    cluster::{ApiError, backoff},
    engine::RunbookId,
};
use jiff::Timestamp;
use std::{rc::Rc, sync::atomic::Ordering, time::Duration};
use tokio::{
    task::{JoinHandle, JoinSet, spawn_local},
    time::Instant,
};
use tracing::warn;

const TICK: Duration = Duration::from_secs(60);
const FIRST_REVIEW: Duration = Duration::from_secs(1);
const LAST_REVIEW: Duration = Duration::from_secs(15);
/// Records change in bursts, and one round serves a whole burst.
const SETTLE: Duration = Duration::from_millis(50);
const LONGEST_SETTLE: Duration = Duration::from_millis(500);
const PRUNED_AT_ONCE: usize = 50;

struct Housekeeping<'a> {
    operator: &'a Rc<Operator>,
    reporter: Reporter,
    reviewed: Instant,
    review_gap: Duration,
    /// Each ends when its need has an answer. One API that hangs keeps no other need waiting.
    reviews: Vec<(Need, JoinHandle<()>)>,
}

/// Returns only if a watch crashes.
pub async fn run(operator: &Rc<Operator>, tasks: &mut JoinSet<()>) {
    let mut housekeeping = Housekeeping {
        operator,
        reporter: Reporter::default(),
        reviewed: Instant::now(),
        review_gap: FIRST_REVIEW,
        reviews: Vec::new(),
    };
    let (mut watches, neighbours) = (WatchSet::default(), Rc::new(operator.for_watches()));
    let mut pauses = backoff(FIRST_REVIEW, LAST_REVIEW);
    loop {
        let began = Instant::now();
        watches.update(&neighbours, &operator.all_clusters(), &operator.settings.namespaces(), tasks);
        // Readiness never waits for a managed cluster.
        if !operator.local.is_listing(|_| true) {
            operator.metrics.ready.store(true, Ordering::Relaxed);
        }
        let round = housekeeping.round().await;
        if round.is_ok() {
            pauses = backoff(FIRST_REVIEW, LAST_REVIEW);
        }
        let next = round.unwrap_or_else(|error| {
            warn!(%error, "cannot keep policies and records up to date");
            pauses.next().unwrap_or(LAST_REVIEW)
        });
        // A round looks at every cluster, and must leave most of the thread to the repairs.
        tokio::time::sleep((4 * began.elapsed()).clamp(SETTLE, LONGEST_SETTLE)).await;
        while let Some(ended) = tasks.try_join_next() {
            if !ended.is_err_and(|error| error.is_cancelled()) {
                return;
            }
        }
        tokio::select! {
            () = operator.wakeups.housekeeping_is_due() => {}
            () = tokio::time::sleep(next) => {}
            Some(ended) = tasks.join_next() => if !ended.is_err_and(|error| error.is_cancelled()) { return },
        }
    }
}

impl Housekeeping<'_> {
    /// Returns how long it may rest.
    async fn round(&mut self) -> Result<Duration, ApiError> {
        let operator = self.operator;
        let policies = operator.local.policies.borrow().clone();
        operator.pool.close_idle();
        operator
            .all_clusters()
            .iter()
            .for_each(|cluster| cluster.suspects.borrow_mut().forget_old_episodes(Timestamp::now()));
        operator.metrics.show_records(operator.records.index().open_entries());
        let next_review = self.review_access(&policies.readable);
        if operator.lifecycle.crd_fault().is_some() {
            operator.check_crds().await;
        }
        let next_check = operator.lifecycle.crd_fault().map(|_| 2 * FIRST_REVIEW);
        let next_report = self.reporter.report(operator).await;

        let keep = operator.settings.keep_closed.unwrap_or_else(|| closed_records_kept(operator.hub.cluster_count()));
        let prunable = operator.records.index().prunable(operator.settings.keep_closed_for.0, keep, Timestamp::now());
        for (name, uid) in prunable.into_iter().take(PRUNED_AT_ONCE) {
            operator.records.delete(&name, uid).await?;
        }
        Ok(next_review.into_iter().chain(next_check).chain(next_report?).min().unwrap_or(TICK))
    }

    /// Asks about new needs at once, and about all of them again while one is lacking or has been refused.
    fn review_access(&mut self, policies: &[Rc<RemediationPolicy>]) -> Option<Duration> {
        let operator = self.operator;
        let mut wanted: Vec<Need> = Vec::new();
        let compiled = |(name, it): (&String, &Declared)| Some((RunbookId::custom(name), it.compiled.clone().ok()?));
        let declared: Vec<_> = operator.runbooks.declared().iter().filter_map(compiled).collect();
        for need in
            policies.iter().flat_map(|policy| needs(policy)).chain(declared.iter().map(|(id, _)| (id.clone(), None)))
        {
            wanted.extend((!wanted.contains(&need)).then_some(need));
        }
        let in_question = |need: &Need| {
            let access = operator.local.access.borrow();
            access.was_refused || access.lack(need).is_some_and(|lack| lack.reason != LackReason::MissingRunbook)
        };
        let is_due = self.reviewed.elapsed() >= self.review_gap;
        let is_new = |need: &Need| !operator.local.access.borrow().is_known(need);
        let mut asked: Vec<_> =
            wanted.iter().filter(|need| is_new(need) || (is_due && in_question(need))).cloned().collect();
        // An install that only observes lacks the right to patch for good, so that is asked only along with the rest.
        for (id, _) in declared.into_iter().filter(|(_, runbook)| runbook.has_repair()) {
            let to_repair = (id.clone(), Some(Action::Patch));
            asked.extend((asked.contains(&(id, None)) && !asked.contains(&to_repair)).then_some(to_repair));
        }
        self.reviews.retain(|(_, task)| !task.is_finished());
        for need in &asked {
            if self.reviews.iter().all(|(known, _)| known != need) {
                self.reviews.push((need.clone(), spawn_local(review_need(operator.clone(), need.clone()))));
            }
        }
        if is_due && !asked.is_empty() {
            operator.local.access.borrow_mut().was_refused = false;
            (self.reviewed, self.review_gap) = (Instant::now(), (self.review_gap * 2).min(LAST_REVIEW));
        }
        if wanted.iter().any(in_question) {
            return Some(self.review_gap.saturating_sub(self.reviewed.elapsed()));
        }
        self.review_gap = FIRST_REVIEW;
        None
    }
}

async fn review_need(operator: Rc<Operator>, need: Need) {
    let answer = review(&operator.runbooks, &operator.settings.target, &operator.settings.namespaces(), &need).await;
    let access = &operator.local.access;
    let has_changed = match answer {
        Ok(lack) => access.borrow_mut().answer(need, lack),
        // The last answer stands, and the question is asked again.
        Err(_) if access.borrow().is_known(&need) => {
            access.borrow_mut().was_refused = true;
            false
        }
        Err(error) => {
            let message = format!("{} cannot be checked: {error}", need.0);
            access.borrow_mut().answer(need, Some(Lack { reason: LackReason::CannotRead, message }))
        }
    };
    if has_changed {
        operator.local.wake_all(&operator.records, &operator.wakeups);
    }
    operator.wakeups.housekeeping();
}

/// One change makes a record in each cluster. While the clusters are not known, none is pruned by count.
fn closed_records_kept(clusters: Option<usize>) -> usize {
    clusters.map_or(usize::MAX, |clusters| 200 + 10 * clusters)
}
