//! Asks the engine what it would do about each stuck target, with the limits and rings that an operator would count.

use std::{collections::BTreeMap, rc::Rc};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use kube::ResourceExt;
use tokio::sync::watch;

use super::{
    Request,
    coverage::{Coverage, Governed},
    report::{Outlook, Stuck},
    site::Site,
};
use crate::{
    api::{
        Action, Effect, HoldReason, INSTALL_LABEL, Phase, RecordSpec, RecordStatus, Remediation, RemediationPolicy,
        Target,
    },
    cluster::{ApiError, Unreachable, Unread},
    engine::{
        self, Engine, Identity, Key, Origin, Record, SuspectClock,
        gate::{Ledger, Load, Policies},
    },
    operator::{
        hub::{ring_gate, ring_members, update_ledger},
        policies::PolicySet,
        records::{RecordIndex, install_label},
    },
    runbooks::replace::BakeRequest,
};

const INSPECTED_AT_ONCE: usize = 32;

/// One after the other, since each that would start uses up a place within the limits.
pub async fn of(
    sites: &[Site],
    coverage: &Coverage<'_>,
    (policies, policy): (&PolicySet, &RemediationPolicy),
    stored: &[Remediation],
    request: &Request,
    unread: &mut Vec<Unread>,
) -> Vec<Stuck> {
    let (name, now) = (policy.name_any(), request.now);
    let label = stored.iter().find_map(|record| record.labels().get(INSTALL_LABEL));
    let install = label.map_or("unsnag", |label| label.trim_end_matches(".clusters"));
    let mut index = RecordIndex::new(install);
    stored.iter().for_each(|record| drop(index.learn(record, &request.runbooks)));
    let mut suspects: Vec<_> = coverage
        .governed
        .iter()
        .filter(|it| it.site.suspects.contains(it.key) || index.may_be_in_force(it.key))
        .collect();
    suspects.sort_by_key(|it| it.site.cluster.policies.borrow().rings.get(&name).copied());
    let ledger = prove(sites, &suspects, (policies, policy), (&index, install), request).await;
    let (clusters, mut all) = (Vec::from_iter(sites.iter().map(|site| site.cluster.clone())), Vec::new());
    for (number, suspect) in (1..).zip(suspects) {
        let (Governed { site, key, .. }, target) = (suspect, suspect.target());
        let Some(reader) = &site.reader else { continue };
        let open = index.open_record(key).and_then(|name| stored.iter().find(|record| record.name_any() == name));
        let mut record = open.cloned().unwrap_or_else(|| unstored(key, &target, install, number));
        index.learn(&record, &request.runbooks);
        let rings =
            key.cluster.is_managed().then(|| ring_gate(&index, &clusters, key, (policies, &name, &ledger), now));
        let load = Load { rings, ..index.load(&record.name_any(), &name, now) };
        let store = Store { policies: site.cluster.policies.borrow().clone(), load };
        let (runbook, identity) = (request.runbooks.for_key(key), Identity::Operator(install.to_owned()));
        let cluster = Rc::new(Unreachable("a preview sends nothing".to_owned()));
        let engine =
            Engine { key, runbook: runbook.as_ref(), cluster, store: &store, identity: &identity, clock: &|| now };
        let is_under_way = index.may_be_in_force(key);
        let status = match record.status.clone().filter(|_| is_under_way) {
            Some(status) => Some(status),
            None => {
                engine.rehearse(reader.apart(), &for_engine(&record, open.is_some())).await.unwrap_or_else(|error| {
                    unread.push(Unread { what: format!("the evidence on {target}"), why: error.to_string() });
                    None
                })
            }
        };
        index.forget(&record.name_any());
        if let Some(status) = status {
            record.status = Some(status.clone());
            index.learn(&record, &request.runbooks);
            all.push(stuck(target, key, status, is_under_way));
        }
    }
    all.sort_by_key(|stuck| stuck.outlook);
    all
}

/// The stored proofs, and those that the earlier rings' pods show now.
async fn prove(
    sites: &[Site],
    suspects: &[&Governed<'_>],
    (policies, policy): (&PolicySet, &RemediationPolicy),
    (index, install): (&RecordIndex, &str),
    request: &Request,
) -> Ledger {
    let (name, stored) = (policy.name_any(), policy.status.as_ref().map_or(&[][..], |status| &status.proofs));
    let mut ledger = Ledger::load(stored.first().map_or(install, |proof| &proof.install), stored);
    let (rings, clusters) =
        (policies.rings_of(&name).unwrap_or_default(), Vec::from_iter(sites.iter().map(|it| it.cluster.clone())));
    let workloads: BTreeMap<_, _> = suspects
        .iter()
        .filter(|it| it.key.problem.actions().contains(&Action::ReplacePods))
        .map(|it| (it.key.object(), it.key))
        .collect();
    for (object, key) in workloads {
        let inspect = async |site: &Site| {
            let position = site.cluster.policies.borrow().rings.get(&name).copied().filter(|at| at + 1 < rings.len());
            if let Some((ring, reader)) = position.and_then(|at| rings.get(at)).zip(site.reader.as_ref()) {
                let (key, proofs) =
                    (key.clone().within(&site.cluster.id), Vec::from_iter(ledger.of(ring, &object).cloned()));
                let bake = BakeRequest { key: &key, rollout: &policy.spec.rollout, proofs: &proofs, now: request.now };
                site.cluster.inspect(&reader.apart(), &name, &bake).await;
            }
        };
        stream::iter(sites).for_each_concurrent(INSPECTED_AT_ONCE, inspect).await;
        update_ledger(&mut ledger, index, (&name, &rings), key, &ring_members(index, &clusters, key, &name));
    }
    ledger
}

/// The record that the operator would open.
fn unstored(key: &Key, target: &Target, install: &str, number: u32) -> Remediation {
    let spec = RecordSpec {
        target: target.clone(),
        problem: key.problem,
        runbook: key.runbook.clone(),
        approval: None,
        retry: None,
        abort: None,
    };
    let mut record = Remediation::new(&format!("NEW-RECORD-{number}"), spec);
    record.labels_mut().insert(INSTALL_LABEL.to_owned(), install_label(install, &key.cluster));
    (record.metadata.uid, record.metadata.resource_version) = (Some(number.to_string()), Some("1".to_owned()));
    record
}

fn for_engine(record: &Remediation, is_stored: bool) -> Record {
    let RecordSpec { target, approval, retry, abort, .. } = record.spec.clone();
    let name = if is_stored { record.name_any() } else { "NAME".to_owned() };
    Record {
        name,
        uid: record.uid().unwrap_or_default(),
        version: String::new(),
        origin: Origin::Ours,
        target,
        approval,
        retry,
        abort,
        status: record.status.clone(),
    }
}

fn stuck(target: Target, key: &Key, status: RecordStatus, is_under_way: bool) -> Stuck {
    let RecordStatus { phase, reason, message, mut causes, plan, would_hold, mut unchecked, .. } = status;
    if reason == HoldReason::MissingPermission.to_string() && !is_under_way {
        unchecked.insert(
            0,
            "the operator's rights: this preview used your rights, so the operator may still start".to_owned(),
        );
    }
    let outlook = match phase {
        _ if is_under_way => Outlook::UnderWay,
        Phase::Running => Outlook::Starts,
        Phase::Waiting | Phase::Failed => Outlook::Held,
        Phase::Observed | Phase::Succeeded | Phase::Resolved | Phase::Dropped => Outlook::Observed,
    };
    causes.iter_mut().for_each(|cause| cause.drop_advice(&[Effect::RecordStep]));
    Stuck {
        target,
        problem: key.problem,
        runbook: key.runbook.clone(),
        outlook,
        reason,
        message,
        causes,
        plan,
        would_hold,
        unchecked,
    }
}

/// It knows the policies and the limits, and keeps no record.
struct Store {
    policies: Rc<Policies>,
    load: Load,
}

impl engine::Store for Store {}

impl engine::ChangeLeases for Store {}

#[async_trait(?Send)]
impl engine::PolicySource for Store {
    fn policies(&self) -> watch::Receiver<Rc<Policies>> {
        watch::channel(self.policies.clone()).1
    }

    async fn read_policies(&self) -> Result<Rc<Policies>, ApiError> {
        Ok(self.policies.clone())
    }
}

#[async_trait(?Send)]
impl engine::Records for Store {
    async fn read_record(&self) -> Result<Option<Record>, ApiError> {
        Ok(None)
    }

    async fn create_record(&self, _: Target) -> Result<Option<Record>, ApiError> {
        Ok(None)
    }

    async fn save(&self, _: &Record, _: RecordStatus) -> Result<Record, ApiError> {
        Err(ApiError::Refused("a preview saves nothing".to_owned()))
    }
}

impl engine::Limits for Store {
    fn load(&self, _: &Record, _: &str, _: jiff::Timestamp) -> Load {
        self.load.clone()
    }
}

impl engine::Suspects for Store {
    fn clock(&self) -> Option<SuspectClock> {
        None
    }

    fn may_have_leftovers(&self) -> bool {
        false
    }

    fn set_leftovers(&self, _: bool) {}
}

impl engine::Rights for Store {
    fn how_to_grant(&self, _: Option<Action>) -> String {
        "preview with credentials that may read it".to_owned()
    }
}
