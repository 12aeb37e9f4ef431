//! What the operator keeps for one cluster with targets: the local one, or a managed one.

use super::{index::Targets, suspects::Suspects};
use crate::{
    api::ClusterId,
    cluster::{ApiServer, LiveCluster, Reader, Unreachable},
    engine::{
        BakeHealth, Watch, WatchSource,
        gate::{ClusterFacts, Look, Policies},
    },
    operator::{
        access::{Access, Lack, LackReason},
        records::RecordClient,
        wakeups::Wakeups,
    },
    runbooks::replace::{BakeRequest, inspect},
};
use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Instant};
use tokio::sync::watch;
use tracing::warn;

#[derive(Default)]
pub struct TargetCluster {
    pub id: ClusterId,
    /// The policies that reach it.
    pub policies: watch::Sender<Rc<Policies>>,
    pub suspects: RefCell<Suspects>,
    pub targets: RefCell<Targets>,
    pub access: RefCell<Access>,
    /// Set once it is known which cluster answers there. It outlasts an outage, so that an undo can still be tried.
    pub live: RefCell<Option<Rc<LiveCluster>>>,
    /// For a managed cluster, the uid of the one that `live` leads to.
    pub uid: RefCell<String>,
    /// The target that it was last asked about for the sake of a later ring, and when.
    pub last_confirmed: RefCell<Option<(String, Instant)>>,
    /// By policy and target. They outlast an outage.
    pub inspected: RefCell<BTreeMap<(String, String), super::Inspected>>,
    /// The only ones that its credential is for. Empty for all.
    pub namespaces: RefCell<Vec<String>>,
    pub link: watch::Sender<Link>,
    /// By source and namespace, how each of its watches stands.
    pub watches: RefCell<BTreeMap<(WatchSource, String), WatchState>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Link {
    #[default]
    Connecting,
    Up,
    /// With the reason.
    Down(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum WatchState {
    Listing,
    Current,
    /// It has no answer, for this reason.
    Failing(String),
    Refused(String),
}

impl TargetCluster {
    pub fn local(live: LiveCluster) -> Self {
        Self { live: RefCell::new(Some(Rc::new(live))), link: watch::Sender::new(Link::Up), ..Self::default() }
    }

    pub fn is_managed(&self) -> bool {
        self.id.is_managed()
    }

    pub fn live(&self) -> Option<Rc<LiveCluster>> {
        self.live.borrow().clone()
    }

    pub fn server(&self) -> Rc<dyn ApiServer> {
        match self.live() {
            Some(live) => live,
            None => Rc::new(Unreachable(self.why_unreadable(|_| true).unwrap_or_default())),
        }
    }

    /// Ends its watches, and has it connected again after a pause.
    pub fn lose(&self, why: &str) {
        if !matches!(self.link.send_replace(Link::Down(why.to_owned())), Link::Down(_)) {
            warn!(cluster = %self.id, why, "cannot reach the cluster");
        }
    }

    /// Why what these watches know may not be current.
    pub fn why_unreadable(&self, is_asked: impl Fn(&WatchSource) -> bool) -> Option<String> {
        const NOT_YET: &str = "it has not been read yet";
        match &*self.link.borrow() {
            Link::Connecting => return Some(NOT_YET.to_owned()),
            Link::Down(why) => return Some(why.clone()),
            Link::Up => {}
        }
        let watches = self.watches.borrow();

        let mut states = watches.iter().filter(|((source, _), _)| is_asked(source)).map(|(_, state)| state).peekable();
        if states.peek().is_none() {
            return Some(NOT_YET.to_owned());
        }
        states.find_map(|state| match state {
            WatchState::Current => None,
            WatchState::Listing => Some(NOT_YET.to_owned()),
            WatchState::Failing(why) | WatchState::Refused(why) => Some(why.clone()),
        })
    }

    /// Whether one of these watches has neither brought its first list nor failed.
    pub fn is_listing(&self, is_asked: impl Fn(&WatchSource) -> bool) -> bool {
        self.watches.borrow().iter().any(|((source, _), state)| is_asked(source) && *state == WatchState::Listing)
    }

    /// What one of a runbook's watches cannot see.
    pub fn blind_spot(&self, watch: &Watch) -> Option<Lack> {
        let watches = self.watches.borrow();
        let why =
            watches.iter().filter(|((source, _), _)| *source == watch.source).find_map(|(_, state)| match state {
                WatchState::Refused(_) if watch.is_optional => None,
                WatchState::Failing(why) | WatchState::Refused(why) => Some(why),
                WatchState::Listing | WatchState::Current => None,
            })?;
        let message = format!("its {} objects cannot be watched: {why}", watch.source.kind.name);
        Some(Lack { reason: LackReason::CannotRead, message })
    }

    /// Looks at a workload's pods for the sake of a policy's rings. Returns whether they could be read.
    pub async fn inspect(&self, reader: &Reader, policy: &str, request: &BakeRequest<'_>) -> bool {
        let Some(health) = self.targets.borrow().health_of(request.key).next().cloned() else { return true };
        let (inspection, at) = (inspect(reader, request).await, request.now);
        let (is_read, unknown) = (inspection.is_ok(), |why| Look { at, health: BakeHealth::Unknown(why), facts: None });
        let (template, look) = match inspection {
            Ok(Some(it)) => (it.template.id(), Look { at, facts: Some(ClusterFacts::of(&it)), health: it.health }),
            Ok(None) => (health.template, unknown("the target has just been deleted".to_owned())),
            Err(error) => (health.template, unknown(error.to_string())),
        };
        let inspected = super::Inspected { version: health.version, template, look: Rc::new(look) };
        self.inspected.borrow_mut().insert((policy.to_owned(), request.key.object()), inspected);
        is_read
    }

    pub fn wake_all(&self, records: &RecordClient, wakeups: &Wakeups) {
        let (suspects, index) = (self.suspects.borrow(), records.index());
        suspects.keys().chain(index.open_keys_in(&self.id)).for_each(|key| wakeups.wake(key.clone()));
    }

    pub fn govern_by(&self, policies: Policies, records: &RecordClient, wakeups: &Wakeups) {
        let matters = self.policies.send_if_modified(|known| {
            let before = std::mem::replace(known, Rc::new(policies));
            !before.governs_like(known)
        });
        if matters {
            self.targets.borrow_mut().count_again();
            self.wake_all(records, wakeups);
        }
    }
}
