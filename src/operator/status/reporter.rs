//! Works out the status of each policy and Runbook, and writes those that have changed.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
    time::Duration,
};

use super::{
    conditions::{self, Standing},
    runbook,
};
use crate::{
    api::{Clock, Mode, PolicyStatus, RemediationPolicy},
    cluster::{ApiError, Kind, Meta, Verb, Write},
    engine::{
        after,
        gate::{Policies, unknown_zone},
    },
    operator::{
        MULTI_CLUSTER_POLICIES, POLICIES, RUNBOOKS,
        access::{Lack, LackReason, missing_runbook, needs},
        notify::{Event, Notice},
        parts::Operator,
        records::PolicyId,
        targets::{PolicyCounts, TargetCluster},
    },
};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;
use tokio::time::Instant;

/// Counts change all the time, and are written no more often than this. A condition or a proof is written at once.
const COUNTS_GAP: Duration = Duration::from_secs(2);
/// An ordinary rollout restarts its clock sooner than this, and so costs no write.
const CLOCK_SHOWN_AFTER: SignedDuration = SignedDuration::from_secs(5);
const CLOCKS_SHOWN: usize = 5;

#[derive(Default)]
pub struct Reporter {
    /// By uid, with the time. A status is written when our view changes, so two installs that differ do not fight.
    reported: HashMap<String, (PolicyStatus, Instant)>,
}

struct Report {
    kind: &'static Kind,
    name: String,
    uid: String,
    version: String,
    earlier: Option<PolicyStatus>,
    status: PolicyStatus,
}

/// What the watches of some clusters say, by policy name.
#[derive(Default)]
struct Survey {
    shares: BTreeMap<String, PolicyCounts>,
    clocks: BTreeMap<String, Vec<Clock>>,
    has_young_clock: bool,
}

impl Survey {
    fn of(operator: &Operator, clusters: &[Rc<TargetCluster>], now: Timestamp) -> Self {
        let (mut survey, records) = (Self::default(), operator.records.index());
        for cluster in clusters {
            let (policies, mut targets) = (cluster.policies.borrow(), cluster.targets.borrow_mut());
            for (policy, share) in targets.shares(&policies, &operator.runbooks.registry()).iter() {
                let total = survey.shares.entry(policy.clone()).or_default();
                total.governed += share.governed;
                share
                    .outranked_by
                    .iter()
                    .for_each(|(by, count)| *total.outranked_by.entry(by.clone()).or_default() += count);
            }
            let suspects = cluster.suspects.borrow();
            for key in suspects.keys().filter(|key| records.open_record(key).is_none()) {
                let Some((since, policy)) = suspects.since(key).zip(targets.likely_policy(key, &policies)) else {
                    continue;
                };
                let due = after(since, policy.rule.patience().0);
                if now < after(since, CLOCK_SHOWN_AFTER) {
                    survey.has_young_clock |= since <= now;
                } else if now < due {
                    let due = Timestamp::from_second(due.as_second()).unwrap_or(due);
                    let clock =
                        Clock { due, target: key.object() + &cluster.id.suffix(), problem: key.id().to_string() };
                    survey.clocks.entry(policy.policy.name_any()).or_default().push(clock);
                }
            }
        }
        for clocks in survey.clocks.values_mut() {
            clocks.sort();
            clocks.truncate(CLOCKS_SHOWN);
        }
        survey
    }
}

impl Reporter {
    /// Returns when to come back, if something is known to be due.
    pub async fn report(&mut self, operator: &Operator) -> Result<Option<Duration>, ApiError> {
        let now = Timestamp::now();
        let local = Survey::of(operator, std::slice::from_ref(&operator.local), now);
        let managed = Survey::of(operator, &operator.hub.clusters(), now);
        let mut reports = self.on_policies(operator, &POLICIES, &operator.local.policies.borrow(), &local, now);
        if operator.hub.is_listed() {
            let policies = operator.hub.policies();
            reports.extend(self.on_policies(operator, &MULTI_CLUSTER_POLICIES, &policies, &managed, now));
        }
        operator.metrics.show_policies(reports.iter().map(|report| &report.status));
        operator.metrics.show_changes(reports.iter().flat_map(|report| &report.status.changes));
        operator.metrics.show_clusters(operator.hub.cluster_notes().into_values().map(|note| note.state));
        for declared in operator.runbooks.declared().values() {
            let earlier = self.earlier(&declared.meta.uid, declared.status.as_ref());
            let status = runbook::of(&operator.local, &operator.hub.policies(), declared, earlier.as_ref(), now);
            reports.push(Report::new(&RUNBOOKS, &declared.meta, earlier, status));
        }

        self.reported.retain(|uid, _| reports.iter().any(|report| report.uid == *uid));
        let mut next = (local.has_young_clock || managed.has_young_clock).then_some(COUNTS_GAP);
        for report in reports.into_iter().filter(|report| report.earlier.as_ref() != Some(&report.status)) {
            let is_too_soon = |(last, at): &(PolicyStatus, Instant)| {
                last.targets.is_some()
                    && (&last.conditions, &last.proofs) == (&report.status.conditions, &report.status.proofs)
                    && at.elapsed() < COUNTS_GAP
            };
            if self.reported.get(&report.uid).is_some_and(is_too_soon) {
                next = Some(COUNTS_GAP / 2);
            } else {
                self.send(operator, report).await?;
            }
        }
        Ok(next)
    }

    fn earlier(&self, uid: &str, stored: Option<&PolicyStatus>) -> Option<PolicyStatus> {
        self.reported.get(uid).map(|(status, _)| status).or(stored).cloned()
    }

    fn on_policies(
        &self,
        operator: &Operator,
        kind: &'static Kind,
        all: &Policies,
        survey: &Survey,
        now: Timestamp,
    ) -> Vec<Report> {
        let is_multi_cluster = *kind == MULTI_CLUSTER_POLICIES;
        let notes = if is_multi_cluster { operator.hub.cluster_notes() } else { BTreeMap::new() };
        let readable = all.readable.iter().map(|policy| {
            let (name, uid) = (policy.name_any(), policy.uid().unwrap_or_default());
            let earlier = self.earlier(&uid, policy.status.as_ref());
            let is_counted = is_multi_cluster || !operator.local.is_listing();
            let standing = Standing {
                lack: lack(operator, policy, all, is_multi_cluster),
                failed: operator.records.index().failed_under(PolicyId { name: &name, is_multi_cluster }).count(),
                share: is_counted.then(|| survey.shares.get(&name).cloned().unwrap_or_default()),
            };
            let mut status = conditions::of(policy, earlier.as_ref(), standing, now);
            status.clocks = survey.clocks.get(&name).cloned().unwrap_or_default();
            if is_multi_cluster {
                status.rings = operator.hub.ring_statuses(&name, &notes);
                // Until the hub has taken in the stored proofs, they stay as they are.
                let stored = || earlier.as_ref().map(|it| (it.proofs.clone(), it.changes.clone())).unwrap_or_default();
                (status.proofs, status.changes) = operator.hub.proofs_and_changes(&name).unwrap_or_else(stored);
            }
            Report { kind, name, uid, version: policy.resource_version().unwrap_or_default(), earlier, status }
        });
        let unreadable = all.unreadable.iter().map(|policy| {
            let earlier = self.earlier(&policy.metadata.uid, None);
            let status = conditions::of_unreadable(policy, earlier.as_ref(), now);
            Report::new(kind, &policy.metadata, earlier, status)
        });
        readable.chain(unreadable).collect()
    }

    async fn send(&mut self, operator: &Operator, report: Report) -> Result<(), ApiError> {
        let Report { kind, name, uid, version, earlier, status } = report;
        let mut patch = json!({"metadata": {"resourceVersion": version}, "status": status});
        if status.clocks.is_empty() && *kind != RUNBOOKS {
            patch["status"]["clocks"] = json!(null);
        }
        for (field, is_empty) in [("proofs", status.proofs.is_empty()), ("changes", status.changes.is_empty())] {
            if is_empty && status.targets.is_some() && *kind == MULTI_CLUSTER_POLICIES {
                patch["status"][field] = json!(null);
            }
        }
        match operator
            .writer
            .send(&operator.settings.home, &Write::new(kind, "", &name, Verb::PatchStatus(patch)))
            .await
        {
            // The watch is about to bring the change, and with it another round.
            Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => return Ok(()),
            reply => reply?,
        };
        if conditions::is_halted(&status) && !earlier.as_ref().is_some_and(conditions::is_halted) {
            let policy = PolicyId { name: &name, is_multi_cluster: *kind == MULTI_CLUSTER_POLICIES };
            for (record, entry) in operator.records.index().failed_under(policy) {
                operator.notifier.tell(Notice::new(Event::Halted, record, entry));
            }
        }
        self.reported.insert(uid, (status, Instant::now()));
        Ok(())
    }
}

impl Report {
    fn new(kind: &'static Kind, meta: &Meta, earlier: Option<PolicyStatus>, status: PolicyStatus) -> Self {
        Self {
            kind,
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            version: meta.resource_version.clone(),
            earlier,
            status,
        }
    }
}

/// What keeps a policy from its job. One managed cluster's trouble does not, and shows in its ring or its record.
fn lack(operator: &Operator, policy: &RemediationPolicy, all: &Policies, is_multi_cluster: bool) -> Option<Lack> {
    // The remedy for an action covers its diagnosis too, so actions come first.
    let mut needs = needs(policy);
    needs.sort_by_key(|(_, action)| action.is_none());
    let of_needs = needs.into_iter().filter_map(|need| {
        if is_multi_cluster {
            missing_runbook(&operator.runbooks, &need.0)
        } else {
            operator.local.access.borrow().lack(&need).cloned()
        }
    });
    let zone = unknown_zone(&policy.spec.windows).map(|zone| Lack {
        reason: LackReason::UnknownTimeZone,
        message: format!(
            "the time zone {zone:?} is unknown, so its window never opens; use a name such as Europe/Berlin"
        ),
    });
    let held = all.hold().filter(|_| policy.spec.mode != Mode::Observe);
    let held = held.map(|hold| Lack { reason: LackReason::AnotherPolicyUnreadable, message: hold.message });
    let of_sources = operator.hub.lack().filter(|_| is_multi_cluster);
    of_needs.chain(zone).chain(held).chain(of_sources).min_by_key(|lack| lack.reason)
}
