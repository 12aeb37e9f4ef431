//! The engine's store for one key, over `Remediation` and `RemediationPolicy` objects.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use super::{
    access,
    notify::events,
    parts::Operator,
    policies::{PolicyKind, PolicySet},
    records::Author,
    runbooks::confirm_runbook,
    targets::TargetCluster,
};
use crate::{
    api::{Action, Cause, Chain, Phase, RecordStatus, Remediation, Target},
    cluster::{ApiError, ApiServer, MarkedObject, Write},
    engine::{
        Key, Limits, Origin, PolicySource, Record, Records, Rights, Store, SuspectClock, Suspects,
        gate::{Load, Policies},
    },
};
use async_trait::async_trait;
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::sync::watch;
use tracing::{info, warn};

pub struct RecordStore<'a> {
    operator: &'a Rc<Operator>,
    cluster: &'a TargetCluster,
    key: &'a Key,
    /// The uid and generation of the key's Runbook, as the pass has it.
    runbook: Option<(String, i64)>,
    is_in_reach: bool,
    events: RefCell<Vec<Write>>,
    /// In a managed cluster, what the last decision knew of the others.
    basis: RefCell<Option<DecisionInputs>>,
    /// Whether the repair had changed anything when the last decision was made.
    has_begun: Cell<bool>,
}

struct DecisionInputs {
    record: String,
    policy: String,
    load: Load,
    /// Whether the repair runs and has changed something, or is putting something back.
    is_under_way: bool,
}

impl<'a> RecordStore<'a> {
    pub fn new(operator: &'a Rc<Operator>, cluster: &'a TargetCluster, key: &'a Key) -> Self {
        let runbook =
            operator.runbooks.declared().get(&key.runbook).map(|it| (it.meta.uid.clone(), it.meta.generation));
        let allowed = cluster.namespaces.borrow().clone();
        let is_in_reach = (cluster.is_managed() || operator.settings.covers(&key.namespace))
            && (allowed.is_empty() || allowed.contains(&key.namespace))
            && operator.runbooks.registry().serves(key);
        Self {
            operator,
            cluster,
            key,
            runbook,
            is_in_reach,
            events: RefCell::default(),
            basis: RefCell::default(),
            has_begun: Cell::default(),
        }
    }

    fn load_of(&self, record: &str, policy: &str, now: Timestamp) -> Load {
        let rings = self.cluster.is_managed().then(|| self.operator.hub.ring_gate(self.key, policy, now));
        Load { rings, ..self.operator.records.index().load(record, policy, now) }
    }

    /// Whether a ring has shut, or another cluster has failed, since the step was decided.
    fn is_outdated(&self, DecisionInputs { record, policy, load: before, is_under_way }: &DecisionInputs) -> bool {
        let now = self.load_of(record, policy, Timestamp::now());
        let outlines =
            |load: &Load| Vec::from_iter(load.rings.iter().flat_map(|it| &it.earlier).map(|it| it.outline()));
        now.failed > before.failed || (!is_under_way && outlines(&now) != outlines(before))
    }

    /// In the background, so that an Event never delays a repair or its undo.
    pub fn publish_events(self) {
        let (operator, events) = (self.operator.clone(), self.events.take());
        if events.is_empty() {
            return;
        }
        tokio::task::spawn_local(async move {
            for event in events {
                if let Err(error) = operator.writer.send(&operator.settings.target, &event).await {
                    warn!(%error, "cannot send an Event");
                }
            }
        });
    }

    fn record_of(&self, stored: Remediation) -> Record {
        let name = stored.name_any();
        let is_forged = self.operator.records.index().get(&name).is_some_and(|entry| entry.author == Author::Forger);
        Record {
            uid: stored.uid().unwrap_or_default(),
            version: stored.resource_version().unwrap_or_default(),
            origin: if is_forged { Origin::Forged } else { Origin::Ours },
            name,
            target: stored.spec.target,
            approval: stored.spec.approval,
            retry: stored.spec.retry,
            abort: stored.spec.abort,
            status: stored.status,
        }
    }

    /// Counts the attempts that have just ended, and tells of a new phase or reason.
    fn announce(&self, record: &Record, status: &RecordStatus) {
        let (problem, before) = (self.key.problem, record.status.as_ref());
        let was_over =
            |number| before.iter().flat_map(|it| &it.attempts).any(|it| it.number == number && it.outcome.is_some());
        for attempt in status.attempts.iter().filter(|attempt| !was_over(attempt.number)) {
            if let Some(outcome) = attempt.outcome {
                self.operator.metrics.repairs(problem, attempt.action, outcome).inc();
            }
        }
        if before.is_none_or(|before| (before.phase, &before.reason) != (status.phase, &status.reason)) {
            info!(record = record.name, phase = %status.phase, reason = status.reason, "{}", status.message);
            let cluster = self.operator.hub.object_of(&self.key.cluster);
            if cluster.is_some() == self.cluster.is_managed() {
                self.events.borrow_mut().push(events::of(
                    &self.key.id(),
                    record,
                    status,
                    cluster.as_ref(),
                    Timestamp::now(),
                ));
            }
        }
    }
}

impl Store for RecordStore<'_> {}

#[async_trait(?Send)]
impl PolicySource for RecordStore<'_> {
    fn policies(&self) -> watch::Receiver<Rc<Policies>> {
        if self.is_in_reach { self.cluster.policies.subscribe() } else { watch::channel(Rc::default()).1 }
    }

    async fn read_policies(&self) -> Result<Rc<Policies>, ApiError> {
        if self.runbook.is_some() {
            confirm_runbook(&self.operator.settings.home, &self.key.runbook, self.runbook.clone()).await?;
        }
        if !self.has_begun.get() {
            self.operator.check_crds().await;
        }
        let policies = match (self.is_in_reach, self.cluster.is_managed()) {
            (false, _) => Policies::default(),
            (true, false) => PolicySet::read(PolicyKind::Local, &self.operator.settings.home).await?.all(),
            (true, true) => {
                let basis = self.basis.take();
                if let Some(basis) = basis.as_ref().filter(|it| !it.is_under_way) {
                    self.operator.hub.confirm_earlier_rings(self.key, &basis.policy).await;
                }
                let policies = self.operator.hub.read_policies_for(&self.cluster.id).await?;
                if basis.is_some_and(|basis| self.is_outdated(&basis)) {
                    return Err(ApiError::Conflict("another cluster has just changed".to_owned()));
                }
                policies
            }
        };
        Ok(Rc::new(Policies {
            no_repairs: self.operator.lifecycle.why_no_repairs().filter(|_| self.is_in_reach),
            ..policies
        }))
    }
}

#[async_trait(?Send)]
impl Records for RecordStore<'_> {
    async fn read_record(&self) -> Result<Option<Record>, ApiError> {
        let mut tried = Vec::new();
        // Each reply corrects the index, which may then know of another open record.
        loop {
            let open = self.operator.records.index().open_record(self.key);
            let Some(name) = open else { return Ok(None) };
            if tried.contains(&name) {
                return Err(ApiError::Conflict(format!("the record {name} is changing")));
            }
            let stored = self.operator.records.read(&name).await?;
            if let Some(stored) = stored.filter(|it| it.status.as_ref().is_none_or(|status| status.closed_at.is_none()))
            {
                return Ok(Some(self.record_of(stored)));
            }
            tried.push(name);
        }
    }

    fn seems_current(&self, record: &Record) -> bool {
        self.operator.records.index().is_open_at(self.key, &record.name, &record.version)
    }

    async fn create_record(&self, target: Target) -> Result<Option<Record>, ApiError> {
        if self.operator.records.index().is_taken(self.key, &target.uid) {
            return Ok(None);
        }
        Ok(Some(self.record_of(self.operator.records.create(self.key, target).await?)))
    }

    async fn root_of(&self, target: &Target, causes: &[Cause]) -> Option<Chain> {
        self.operator.roots.find(self.cluster.server(), target, self.key.problem, causes).await
    }

    async fn save(&self, record: &Record, status: RecordStatus) -> Result<Record, ApiError> {
        let stored = self.operator.records.write_status(self.key, record, &status).await?;
        self.announce(record, &status);
        if status.closed_at.is_some() && status.phase != Phase::Dropped {
            self.cluster.suspects.borrow_mut().restart_clock(self.key, Timestamp::now());
        }
        Ok(self.record_of(stored))
    }
}

impl Limits for RecordStore<'_> {
    fn load(&self, record: &Record, policy: &str, now: Timestamp) -> Load {
        let load = self.load_of(&record.name, policy, now);
        let is_under_way = record
            .status
            .as_ref()
            .is_some_and(|it| (it.phase == Phase::Running && it.open_attempt().is_some()) || !it.damage.is_empty());
        self.has_begun.set(is_under_way);
        let basis = || DecisionInputs {
            record: record.name.clone(),
            policy: policy.to_owned(),
            load: load.clone(),
            is_under_way,
        };
        self.basis.replace(self.cluster.is_managed().then(basis));
        load
    }

    fn keep_place(&self, record: &Record, policy: Option<&str>) {
        if self.cluster.is_managed() {
            self.operator.records.keep_place(&record.name, policy);
        }
    }
}

impl Suspects for RecordStore<'_> {
    fn clock(&self) -> Option<SuspectClock> {
        self.cluster.suspects.borrow().clock(self.key)
    }

    fn note_verdict(&self, verdict: &crate::engine::Verdict) {
        self.cluster.suspects.borrow_mut().note_verdict(self.key, verdict, Timestamp::now());
    }

    fn may_have_leftovers(&self) -> bool {
        self.operator.records.may_have_leftovers(self.key)
    }

    fn set_leftovers(&self, may_have_some: bool) {
        self.operator.records.set_leftovers(self.key, may_have_some);
    }
}

#[async_trait(?Send)]
impl crate::engine::ChangeLeases for RecordStore<'_> {
    fn keep_lease(&self, object: MarkedObject, server: Rc<dyn ApiServer>) {
        self.operator.change_leases.keep(self.key, object, server, self.operator.identity.install());
    }

    async fn release_leases(&self) {
        self.operator.change_leases.release(self.key).await;
    }
}

impl Rights for RecordStore<'_> {
    fn missing_right(&self, action: Action) -> Option<String> {
        Some(self.cluster.access.borrow().lack(&(self.key.id(), Some(action)))?.message.clone())
    }

    fn how_to_grant(&self, action: Option<Action>) -> String {
        let place =
            if self.cluster.is_managed() { format!("in the cluster {}, ", self.cluster.id) } else { String::new() };
        place + &access::remedy(&(self.key.id(), action))
    }

    fn saw_forbidden(&self) {
        self.cluster.access.borrow_mut().was_refused = true;
        self.operator.wakeups.housekeeping();
    }
}
