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
    api::{Clock, Mode, OperatorNote, PolicyStatus, RemediationPolicy},
    cluster::{ApiError, Kind, Meta, Verb, Write},
    engine::{
        RunbookId, Watch, WatchSource, after,
        gate::{Policies, may_be_stale, rules, unknown_zone},
    },
    operator::{
        MULTI_CLUSTER_POLICIES, POLICIES, RUNBOOKS,
        access::{Lack, LackReason, missing_runbook, needs},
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
    /// Whether a right or a first list is still being waited for.
    is_pending: bool,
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
        if operator.hub.is_listed() || operator.hub.lack().is_some() {
            let policies = operator.hub.policies();
            reports.extend(self.on_policies(operator, &MULTI_CLUSTER_POLICIES, &policies, &managed, now));
        }
        operator
            .metrics
            .show_policies(reports.iter().map(|report| (&*report.kind.name, report.name.as_str(), &report.status)));
        let halted = reports.iter().filter(|report| report.status.holds("Halted"));
        operator
            .notifier
            .look(halted.map(|report| (report.name.clone(), *report.kind == MULTI_CLUSTER_POLICIES)).collect());
        operator.metrics.show_changes(reports.iter().flat_map(|report| &report.status.changes));
        operator.metrics.show_clusters(operator.hub.cluster_notes(|_| true).into_values().map(|note| note.state));
        for declared in operator.runbooks.declared().values() {
            let earlier = self.earlier(&declared.meta.uid, declared.status.as_ref());
            let status = runbook::of(&operator.local, &operator.hub.policies(), declared, earlier.as_ref(), now);
            let is_pending = !operator.local.access.borrow().is_known(&(RunbookId::custom(&declared.meta.name), None));
            reports.push(Report { is_pending, ..Report::new(&RUNBOOKS, &declared.meta, earlier, status) });
        }

        self.reported.retain(|uid, _| reports.iter().any(|report| report.uid == *uid));
        let mut next = (local.has_young_clock || managed.has_young_clock).then_some(COUNTS_GAP);
        let mut result = Ok(());
        for report in reports.into_iter().filter(Report::is_news) {
            let is_too_soon = |(last, at): &(PolicyStatus, Instant)| {
                last.targets.is_some()
                    && (&last.conditions, &last.proofs) == (&report.status.conditions, &report.status.proofs)
                    && at.elapsed() < COUNTS_GAP
            };
            if self.reported.get(&report.uid).is_some_and(is_too_soon) {
                next = Some(COUNTS_GAP / 2);
            } else {
                result = result.and(self.send(operator, report).await);
            }
        }
        result.map(|()| next)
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

        let readable = all.readable.iter().map(|policy| {
            let (name, uid) = (policy.name_any(), policy.uid().unwrap_or_default());
            let earlier = self.earlier(&uid, policy.status.as_ref());
            let watches = watches_of(operator, policy);
            let is_needed = |source: &WatchSource| watches.iter().any(|watch| watch.source == *source);
            let is_counted =
                if is_multi_cluster { operator.hub.is_listed() } else { !operator.local.is_listing(is_needed) };
            let is_reviewed =
                is_multi_cluster || needs(policy).iter().all(|need| operator.local.access.borrow().is_known(need));
            let standing = Standing {
                lack: lack(operator, policy, all, is_multi_cluster),
                failed: operator.records.index().failed_under(PolicyId { name: &name, is_multi_cluster }).count(),
                share: is_counted.then(|| survey.shares.get(&name).cloned().unwrap_or_default()),
            };
            let mut status = conditions::of(policy, earlier.as_ref(), standing, now);
            status.operator = Some(OperatorNote { lease: lease_path(operator), stopped_at: None });
            status.clocks = survey.clocks.get(&name).cloned().unwrap_or_default();
            if is_multi_cluster {
                status.rings = operator.hub.ring_statuses(&name, &operator.hub.cluster_notes(is_needed));
                // Until the hub has taken in the stored proofs, they stay as they are.
                let stored = || earlier.as_ref().map(|it| (it.proofs.clone(), it.changes.clone())).unwrap_or_default();
                (status.proofs, status.changes) = operator.hub.proofs_and_changes(&name).unwrap_or_else(stored);
            }
            Report {
                kind,
                name,
                uid,
                version: policy.resource_version().unwrap_or_default(),
                earlier,
                status,
                is_pending: !(is_counted && is_reviewed),
            }
        });
        let unreadable = all.unreadable.iter().map(|policy| {
            let earlier = self.earlier(&policy.metadata.uid, None);
            let status = conditions::of_unreadable(policy, earlier.as_ref(), now);
            Report::new(kind, &policy.metadata, earlier, status)
        });
        readable.chain(unreadable).collect()
    }

    async fn send(&mut self, operator: &Operator, report: Report) -> Result<(), ApiError> {
        let Report { kind, name, uid, version, status, .. } = report;
        let mut patch = json!({"metadata": {"resourceVersion": version}, "status": status});
        if let Some(note) = &status.operator {
            patch["status"]["operator"] = json!({"lease": note.lease, "stoppedAt": null});
        }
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
            Err(error) if error.is_conflict() => return Ok(()),
            reply => reply?,
        };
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
            is_pending: false,
        }
    }

    /// It is not called Ready for the first time before that is known.
    fn is_news(&self) -> bool {
        let was_ready =
            |it: &PolicyStatus| it.holds("Ready") && it.observed_generation == self.status.observed_generation;
        let is_too_early =
            self.is_pending && self.status.holds("Ready") && !self.earlier.as_ref().is_some_and(was_ready);
        self.earlier.as_ref() != Some(&self.status) && !is_too_early
    }
}

fn watches_of(operator: &Operator, policy: &RemediationPolicy) -> Vec<Watch> {
    let registry = operator.runbooks.registry();
    rules(&policy.spec).flat_map(|(id, _)| registry.watches_of(id)).cloned().collect()
}

fn lease_path(operator: &Operator) -> Option<String> {
    operator.settings.election.as_ref().map(|namespace| format!("{namespace}/{}", operator.settings.install))
}

/// Leaves the time in each policy's status, since an uninstall takes the Lease away.
pub async fn report_stop(operator: &Operator) {
    let patch = json!({"status": {"operator": {"lease": lease_path(operator), "stoppedAt": Timestamp::now()}}});
    let all = [
        (&POLICIES, operator.local.policies.borrow().readable.clone()),
        (&MULTI_CLUSTER_POLICIES, operator.hub.policies().readable),
    ];
    let write =
        |kind, policy: &RemediationPolicy| Write::new(kind, "", &policy.name_any(), Verb::PatchStatus(patch.clone()));
    let writes: Vec<_> =
        all.iter().flat_map(|(kind, policies)| policies.iter().map(|policy| write(kind, policy))).collect();
    let home = &operator.settings.home;
    let _ = tokio::time::timeout(
        COUNTS_GAP,
        futures::future::join_all(writes.iter().map(|write| operator.writer.send(home, write))),
    )
    .await;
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
    let watches = if is_multi_cluster { Vec::new() } else { watches_of(operator, policy) };
    let blind = watches.iter().find_map(|watch| operator.local.blind_spot(watch));
    let crds = operator.lifecycle.crd_fault().map(|message| Lack { reason: LackReason::OutdatedCrds, message });
    let kind = if is_multi_cluster { &MULTI_CLUSTER_POLICIES } else { &POLICIES };
    let stale = may_be_stale(&kind.plural, &policy.name_any(), policy.labels(), policy.annotations());
    let stale = stale.map(|message| Lack { reason: LackReason::HelmHook, message });
    of_needs.chain([zone, held, of_sources, blind, crds, stale].into_iter().flatten()).min_by_key(|lack| lack.reason)
}
