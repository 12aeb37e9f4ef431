//! Why the operator as a whole repairs nothing: it is stopping, or its CRDs are older than itself.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use tokio::sync::watch;

use super::{schemas, settings::Settings};

/// Nothing tells of a change to a CRD, so they are read again before a repair begins.
const SCHEMAS_BELIEVED: Duration = Duration::from_secs(60);
const FAULT_BELIEVED: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Lifecycle {
    is_stopping: watch::Sender<bool>,
    crd_fault: RefCell<Option<String>>,
    checked_at: Cell<Option<Instant>>,
}

impl Lifecycle {
    pub fn stop(&self) {
        self.is_stopping.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.is_stopping.borrow()
    }

    pub async fn stopping(&self) {
        let _ = self.is_stopping.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }

    pub fn crd_fault(&self) -> Option<String> {
        self.crd_fault.borrow().clone()
    }

    pub fn why_no_repairs(&self) -> Option<String> {
        let stopped = || "the operator has stopped, and the repair goes on when one is back".to_owned();
        self.is_stopping().then(stopped).or_else(|| self.crd_fault())
    }

    /// Unless that was done a moment ago. Returns whether the answer has changed.
    pub async fn check_crds(&self, settings: &Settings) -> bool {
        let (before, checked_at) = (self.crd_fault(), self.checked_at.get());
        if checked_at.is_some_and(|at| at.elapsed() < if before.is_some() { FAULT_BELIEVED } else { SCHEMAS_BELIEVED })
        {
            return false;
        }
        self.checked_at.set(Some(Instant::now()));
        let fault = match schemas::missing_fields(&settings.home).await {
            Ok(missing) if missing.is_empty() => None,
            Ok(missing) => Some(format!(
                "no repair runs while the CRDs are older than the operator, since the API server drops {}. Upgrade the CRDs, and apply your policies again",
                crate::text::some_of(missing)
            )),
            Err(_) if checked_at.is_some() => before.clone(),
            Err(error) => Some(format!("no repair runs until the CRDs are known to fit the operator: {error}")),
        };
        self.crd_fault.replace(fault.clone()) != fault
    }
}
