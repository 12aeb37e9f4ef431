//! The runbooks in force: the built-in ones, and the Runbook objects, which can come, change and go at any time.

use std::{
    cell::{Ref, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use super::{kinds::RUNBOOKS, wakeups::Wakeups};
use crate::{
    api::{PolicyStatus, RunbookObject},
    cluster::{ApiError, Arrival, Connection, Index, Meta, ObjectName, Watched, decode, decode_meta},
    engine::RunbookId,
    runbooks::{Registry, Source, declared::DeclaredRunbook},
};

pub struct Declared {
    pub meta: Meta,
    pub status: Option<PolicyStatus>,
    /// The error says why it does not compile.
    pub compiled: Result<Rc<DeclaredRunbook>, String>,
}

pub struct Runbooks {
    registry: RefCell<Registry>,
    /// By name.
    declared: RefCell<BTreeMap<String, Declared>>,
}

impl Runbooks {
    pub fn built_in() -> Self {
        Self { registry: RefCell::new(Registry::built_in()), declared: RefCell::default() }
    }

    pub fn registry(&self) -> Ref<'_, Registry> {
        self.registry.borrow()
    }

    pub fn declared(&self) -> Ref<'_, BTreeMap<String, Declared>> {
        self.declared.borrow()
    }

    /// Returns whether its spec is new.
    fn learn(&self, json: &str) -> bool {
        let meta = decode_meta(json).unwrap_or_default();
        let (name, object) = (meta.name.clone(), decode::<RunbookObject>(json));
        let status = object.as_ref().ok().and_then(|object| object.status.clone());
        if let Some(known) = self.declared.borrow_mut().get_mut(&name)
            && (&known.meta.uid, known.meta.generation) == (&meta.uid, meta.generation)
        {
            (known.meta, known.status) = (meta, status);
            return false;
        }
        let first = |faults: Vec<_>| faults.first().map(ToString::to_string).unwrap_or_default();
        let compiled =
            object.and_then(|object| DeclaredRunbook::compile(&name, &object.spec).map(Rc::new).map_err(first));
        match &compiled {
            Ok(runbook) => self.registry.borrow_mut().add(runbook.clone(), Source::User),
            Err(_) => self.registry.borrow_mut().remove(&RunbookId::custom(&name)),
        }
        self.declared.borrow_mut().insert(name, Declared { meta, status, compiled });
        true
    }
}

/// A watch may lag, and an edit voids an approval.
pub async fn confirm_runbook(home: &Connection, name: &str, generation: Option<(String, i64)>) -> Result<(), ApiError> {
    let json = home.get(&RUNBOOKS, "", name).await?;
    let meta = json.and_then(|json| decode_meta(&json).ok());
    let is_same = meta.map(|meta| (meta.uid, meta.generation)) == generation;
    if is_same { Ok(()) } else { Err(ApiError::Unavailable(format!("the Runbook {name} has just changed"))) }
}

pub struct RunbookWatch<'a> {
    pub runbooks: &'a Runbooks,
    pub wakeups: &'a Wakeups,
    pub listed: &'a tokio::sync::Notify,
    pub refused: &'a tokio::sync::Notify,
    /// Called for a Runbook that has come, changed or gone.
    pub replaced: &'a dyn Fn(&RunbookId),
}

impl Index for RunbookWatch<'_> {
    fn names(&self) -> Vec<ObjectName> {
        self.runbooks.declared().keys().map(|name| ObjectName::cluster_scoped(name)).collect()
    }

    fn put(&mut self, object: &Watched, _: Arrival) {
        if self.runbooks.learn(object.json) {
            (self.replaced)(&RunbookId::custom(&object.name.name));
        }
        self.wakeups.housekeeping();
    }

    fn remove(&mut self, name: &ObjectName, _: Option<&Watched>) {
        let id = RunbookId::custom(&name.name);
        self.runbooks.registry.borrow_mut().remove(&id);
        self.runbooks.declared.borrow_mut().remove(&name.name);
        (self.replaced)(&id);
        self.wakeups.housekeeping();
    }

    fn listed(&mut self) {
        self.listed.notify_one();
    }

    fn failed(&mut self, error: &ApiError) -> crate::cluster::Retry {
        if matches!(error, ApiError::Forbidden(_) | ApiError::NotServed(_)) {
            self.refused.notify_one();
        }
        crate::cluster::Retry::Soon
    }
}
