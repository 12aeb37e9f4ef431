//! The engine's store in memory: policies and one record.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    rc::Rc,
};

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::watch;

use super::network::{Network, Request};
use crate::{
    api::{Action, PAUSED_ANNOTATION, RecordStatus, Target},
    cluster::ApiError,
    engine::{Limits, Origin, PolicySource, Record, Records, Rights, Store, SuspectClock, Suspects, gate::Policies},
};

#[derive(Clone, Default)]
pub struct StoreState {
    pub policies: Rc<Policies>,
    /// Whether a change of the policies reaches their watch only with the next pass.
    pub is_watch_late: bool,
    /// It stays here once it is closed, and no other opens.
    pub record: Option<Record>,
    pub may_have_leftovers: bool,
}

impl StoreState {
    pub fn status(&self) -> Option<&RecordStatus> {
        self.record.as_ref()?.status.as_ref()
    }

    pub fn is_closed(&self) -> bool {
        self.status().is_some_and(|status| status.closed_at.is_some())
    }

    pub fn is_paused(&self) -> bool {
        self.policies.readable.iter().any(|policy| policy.metadata.annotations.is_some())
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        let mut policies = Policies::clone(&self.policies);
        for policy in &mut policies.readable {
            let annotations = [(PAUSED_ANNOTATION.to_owned(), "true".to_owned())];
            Rc::make_mut(policy).metadata.annotations = is_paused.then(|| annotations.into());
        }
        self.policies = Rc::new(policies);
    }

    /// The version is a hash, so that runs which reach the same record by different ways can be told to be alike.
    pub fn set_status(&mut self, status: RecordStatus) -> Record {
        let mut hasher = DefaultHasher::new();
        serde_json::to_string(&status).unwrap().hash(&mut hasher);
        let record = self.record.as_mut().unwrap();
        (record.version, record.status) = (hasher.finish().to_string(), Some(status));
        record.clone()
    }
}

impl Store for Network {}

#[async_trait(?Send)]
impl PolicySource for Network {
    fn policies(&self) -> watch::Receiver<Rc<Policies>> {
        self.policy_watch.subscribe()
    }

    async fn read_policies(&self) -> Result<Rc<Policies>, ApiError> {
        self.call(Request::ReadPolicies, || Ok(self.store.borrow().policies.clone())).await
    }
}

#[async_trait(?Send)]
impl Records for Network {
    async fn read_record(&self) -> Result<Option<Record>, ApiError> {
        let read = || Ok(self.store.borrow().record.clone().filter(|_| !self.store.borrow().is_closed()));
        self.call(Request::ReadRecord, read).await
    }

    async fn create_record(&self, target: Target) -> Result<Option<Record>, ApiError> {
        let (name, uid, version, origin) = ("r".to_owned(), "r".to_owned(), String::new(), Origin::Ours);
        let record =
            Record { name, uid, version, origin, target, approval: None, retry: None, abort: None, status: None };
        let create = || {
            let stored = &mut self.store.borrow_mut().record;
            Ok(stored.is_none().then(|| stored.insert(record).clone()))
        };
        self.call(Request::CreateRecord, create).await
    }

    async fn save(&self, record: &Record, status: RecordStatus) -> Result<Record, ApiError> {
        let request = Request::SaveRecord(Rc::new(status.clone()));
        let save = || {
            let mut store = self.store.borrow_mut();
            match &store.record {
                None => Err(ApiError::NotFound("the record is gone".to_owned())),
                Some(it) if it.version != record.version => Err(ApiError::Conflict("the record changed".to_owned())),
                Some(_) => Ok(store.set_status(status)),
            }
        };
        self.call(request, save).await
    }
}

impl Limits for Network {}

impl crate::engine::ChangeLeases for Network {}

impl Suspects for Network {
    fn clock(&self) -> Option<SuspectClock> {
        let since = Timestamp::UNIX_EPOCH;
        (!self.store.borrow().is_closed()).then_some(SuspectClock { since, episode_since: since, needs_a_look: false })
    }

    fn may_have_leftovers(&self) -> bool {
        self.store.borrow().may_have_leftovers
    }

    fn set_leftovers(&self, may_have_some: bool) {
        self.store.borrow_mut().may_have_leftovers = may_have_some;
    }
}

impl Rights for Network {
    fn how_to_grant(&self, _: Option<Action>) -> String {
        "grant it".to_owned()
    }
}
