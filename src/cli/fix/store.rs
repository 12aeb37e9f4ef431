//! The engine's store for one run: one policy and one record, in memory and on the run's Lease.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use async_trait::async_trait;
use tokio::sync::watch;

use super::{claim::Claim, screen::Screen};
use crate::{
    api::{Action, RecordStatus, Target},
    cluster::ApiError,
    engine::{
        Limits, PolicySource, Record, Records, Rights, RunbookId, State, Store, SuspectClock, Suspects,
        claim::SavedRun, gate::Policies,
    },
};

pub struct LocalStore<'a> {
    pub id: RunbookId,
    pub policies: watch::Sender<Rc<Policies>>,
    pub record: RefCell<Record>,
    /// `None` before the run begins, and without the right to Leases.
    pub claim: Option<&'a Claim>,
    /// A fingerprint of the flags.
    pub settings: String,
    pub screen: Option<&'a Screen>,
    pub leftovers: Cell<bool>,
}

impl LocalStore<'_> {
    pub fn new(id: RunbookId, policies: Policies, record: Record) -> Self {
        Self {
            id,
            policies: watch::Sender::new(Rc::new(policies)),
            record: RefCell::new(record),
            claim: None,
            settings: String::new(),
            screen: None,
            leftovers: Cell::new(false),
        }
    }

    pub fn status(&self) -> RecordStatus {
        self.record.borrow().status.clone().unwrap_or_default()
    }

    /// With no policy, the engine undoes the repair and ends it.
    pub fn withdraw_policy(&self) {
        self.policies.send_replace(Rc::default());
    }
}

impl Store for LocalStore<'_> {}

#[async_trait(?Send)]
impl PolicySource for LocalStore<'_> {
    fn policies(&self) -> watch::Receiver<Rc<Policies>> {
        self.policies.subscribe()
    }

    /// The engine asks just before each step, so this also makes sure that the Lease is still ours.
    async fn read_policies(&self) -> Result<Rc<Policies>, ApiError> {
        if let Some(claim) = self.claim {
            claim.renew(None).await?;
        }
        Ok(self.policies.borrow().clone())
    }
}

#[async_trait(?Send)]
impl Records for LocalStore<'_> {
    async fn read_record(&self) -> Result<Option<Record>, ApiError> {
        Ok((State::of(&self.status()) != State::Closed).then(|| self.record.borrow().clone()))
    }

    async fn create_record(&self, _: Target) -> Result<Option<Record>, ApiError> {
        Ok(None)
    }

    async fn save(&self, record: &Record, status: RecordStatus) -> Result<Record, ApiError> {
        if let Some(claim) = self.claim {
            // Whoever can read Leases need not be allowed to read the evidence.
            let status = RecordStatus { causes: Vec::new(), ..status.clone() };
            let (approval, settings) = (record.approval.clone(), self.settings.clone());
            claim
                .renew(Some(&SavedRun {
                    problem: self.id.problem,
                    runbook: self.id.name.clone(),
                    approval,
                    status,
                    settings,
                }))
                .await?;
        }
        self.screen.iter().for_each(|screen| screen.progress(&status));
        self.record.borrow_mut().status = Some(status);
        Ok(self.record.borrow().clone())
    }
}

impl Limits for LocalStore<'_> {}

impl crate::engine::ChangeLeases for LocalStore<'_> {}

impl Suspects for LocalStore<'_> {
    fn clock(&self) -> Option<SuspectClock> {
        None
    }

    fn may_have_leftovers(&self) -> bool {
        self.leftovers.get()
    }

    fn set_leftovers(&self, may_have_some: bool) {
        self.leftovers.set(may_have_some);
    }
}

impl Rights for LocalStore<'_> {
    fn how_to_grant(&self, _: Option<Action>) -> String {
        "run it with credentials that have this right".to_owned()
    }
}
