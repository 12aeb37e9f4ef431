//! One watch on targets, in one cluster and namespace. It keeps no whole target.

use std::{rc::Rc, time::Duration};

use jiff::Timestamp;
use kube::{ResourceExt, runtime::watcher::Event};
use tracing::warn;

use super::{
    follow::{OPTIONAL_RETRY, Raw, follow_with},
    state::Operator,
    target_cluster::{Link, TargetCluster, WatchState},
    target_health::Seen,
};
use crate::{
    cluster::{ApiError, Cache, LiveCluster},
    engine::{Key, RunbookId, Suspicion, Watch, marker::Marker},
    objects::RolloutState,
};

/// A managed cluster may lack a Runbook's CRD for good, and a thousand of them must not keep asking.
const MANAGED_RETRY: Duration = Duration::from_secs(60);

pub struct TargetWatch {
    operator: Rc<Operator>,
    cluster: Rc<TargetCluster>,
    watch: Watch,
    namespace: String,
    problems: Vec<RunbookId>,
    /// Whether the operator's readiness still waits for it. It never waits for a managed cluster.
    is_warming_up: bool,
}

impl TargetWatch {
    pub fn new(operator: &Rc<Operator>, cluster: &Rc<TargetCluster>, watch: &Watch, namespace: &str) -> Self {
        let watch = Self {
            problems: operator.runbooks.borrow().seen_by(&watch.source),
            is_warming_up: !cluster.is_managed(),
            operator: operator.clone(),
            cluster: cluster.clone(),
            watch: watch.clone(),
            namespace: namespace.to_owned(),
        };
        operator.warming_up.update(|watches| watches + usize::from(watch.is_warming_up));
        watch.set_state(WatchState::Listing);
        watch
    }

    /// Follows the targets for as long as the cluster can be reached, and again when it is back.
    pub async fn run(mut self) {
        let mut link = self.cluster.link.subscribe();
        loop {
            let is_up = *link.borrow_and_update() == Link::Up;
            let Some(live) = self.cluster.live().filter(|_| is_up) else {
                let _ = link.changed().await;
                continue;
            };
            let (kind, query) = (self.watch.source.kind.clone(), self.watch.query(&self.namespace));
            let when_refused = match (self.watch.is_optional, self.cluster.is_managed()) {
                (true, _) => OPTIONAL_RETRY,
                (false, true) => MANAGED_RETRY,
                (false, false) => Duration::ZERO,
            };
            tokio::select! {
                biased;
                _ = link.changed() => {}
                () = follow_with(&live.connection, &kind, query, when_refused, |event| self.take(&live, event)) => {}
            }
            self.forget();
            self.set_state(WatchState::Listing);
        }
    }

    fn take(&mut self, live: &LiveCluster, event: Result<Event<Raw>, ApiError>) {
        self.offer(&live.cache, &event);
        let (cluster, source, namespace) = (&self.cluster, &self.watch.source, self.namespace.as_str());
        match event {
            Ok(Event::Init) => {
                cluster.suspects.borrow_mut().begin_relist(source, namespace);
                cluster.targets.borrow_mut().begin_relist(source, namespace);
            }
            Ok(Event::InitApply(raw)) => self.see(&raw, Arrival::InList),
            Ok(Event::Apply(raw)) => self.see(&raw, Arrival::AsChange),
            Ok(Event::Delete(raw)) => {
                cluster.targets.borrow_mut().remove(source, &raw.namespace().unwrap_or_default(), &raw.name_any());
                self.note(&Raw { marker: None, ..raw }, &[]);
                self.operator.housekeeping.notify_one();
            }
            Ok(Event::InitDone) => {
                cluster.suspects.borrow_mut().end_relist(source, namespace);
                cluster.targets.borrow_mut().end_relist(source, namespace);
                self.set_state(WatchState::Current);
                self.end_warm_up();
            }
            Err(error) => self.fail(&error),
        }
    }

    fn fail(&mut self, error: &ApiError) {
        let failing = WatchState::Failing { why: error.to_string(), is_optional: self.watch.is_optional };
        match error {
            // Credentials that have been rotated are refused, and the next connection has the new ones.
            ApiError::Forbidden(why) if self.cluster.is_managed() && error.is_unauthenticated() => {
                self.cluster.lose(why)
            }
            ApiError::Forbidden(_) | ApiError::NotServed(_) | ApiError::Refused(_) => {
                self.forget();
                self.set_state(if matches!(error, ApiError::NotServed(_)) { WatchState::Current } else { failing });
                if !self.watch.is_optional {
                    self.operator.doubt_access(&self.cluster);
                }
                self.end_warm_up();
            }
            ApiError::Unavailable(why) if self.cluster.is_managed() => self.cluster.lose(why),
            _ => self.set_state(failing),
        }
    }

    /// Hands the event to the cache, so that a pass need not read its target again.
    fn offer(&self, cache: &Cache, event: &Result<Event<Raw>, ApiError>) {
        let (source, kind) = (&self.watch.source, &self.watch.source.kind);
        let offer = |raw: &Raw, is_deleted| {
            cache.offer(kind, &raw.namespace().unwrap_or_default(), &raw.name_any(), raw.json.get(), is_deleted);
        };
        match event {
            _ if source.field.is_some() || !source.owner.is_empty() => {}
            // A list does not tell of deletions, so what was read before or during it is read again.
            Ok(Event::Init | Event::InitDone) => cache.begin_offering(kind, &self.namespace),
            Ok(Event::Apply(raw) | Event::InitApply(raw)) => offer(raw, false),
            Ok(Event::Delete(raw)) => offer(raw, true),
            Err(_) => cache.end_offering(kind, &self.namespace),
        }
    }

    fn see(&self, raw: &Raw, arrival: Arrival) {
        let (source, json) = (&self.watch.source, raw.json.get());
        let (namespace, name) = (raw.namespace().unwrap_or_default(), raw.name_any());
        let suspicions = (self.watch.classify)(json).inspect_err(|why| {
            warn!(kind = %source.kind.name, namespace, name, why, "cannot read");
            self.operator.housekeeping.notify_one();
        });
        if source.kind == self.watch.target {
            let seen = self.cluster.is_managed().then(|| {
                let rollout = RolloutState::of(&source.kind, json).transpose();
                Seen {
                    uid: raw.metadata.uid.as_deref().unwrap_or_default(),
                    version: raw.metadata.resource_version.as_deref().unwrap_or_default(),
                    suspicions: suspicions.as_deref().ok().filter(|_| rollout.is_ok()),
                    rollout: rollout.unwrap_or_default(),
                    is_from_list: arrival == Arrival::InList,
                }
            });
            let mut targets = self.cluster.targets.borrow_mut();
            if targets.see(source, (&namespace, &name), &raw.labels, seen, Timestamp::now())
                && arrival == Arrival::AsChange
            {
                self.operator.housekeeping.notify_one();
            }
        }
        self.note(raw, &suspicions.unwrap_or_default());
    }

    /// Updates the suspects with one object, and wakes each of its keys that needs a look.
    fn note(&self, raw: &Raw, suspicions: &[Suspicion]) {
        let Self { operator, cluster, watch, problems, .. } = self;
        let marker = raw.marker.as_deref().and_then(Marker::parse);
        let (mut suspects, records) = (cluster.suspects.borrow_mut(), operator.records.borrow());
        for (rank, id) in problems.iter().enumerate() {
            let key = Key::new(id.clone(), watch.target.clone(), &raw.namespace().unwrap_or_default(), &raw.name_any());
            let key = key.within(&cluster.name);
            let suspicion = suspicions.iter().find(|suspicion| suspicion.problem == id.problem);
            let is_suspect = suspects.see(&key, &watch.source, suspicion, Timestamp::now());
            // One runbook is enough to look after a marker that will expire.
            let is_marked = marker.as_ref().is_some_and(|marker| match marker.expires {
                None => marker.is_from(operator.identity.install(), id),
                Some(_) => marker.id() == *id || (rank == 0 && !problems.contains(&marker.id())),
            });
            if is_marked {
                suspects.set_leftovers(&key, true);
            }
            let has_record = records.open_record(&key).is_some();
            if is_suspect && !has_record {
                operator.housekeeping.notify_one();
            }
            if is_suspect || is_marked || has_record {
                operator.wakeups.wake(key);
            }
        }
    }

    fn set_state(&self, state: WatchState) {
        self.cluster.watches.borrow_mut().insert((self.watch.source.clone(), self.namespace.clone()), state);
        self.operator.housekeeping.notify_one();
    }

    fn forget(&self) {
        let (source, namespace) = (&self.watch.source, self.namespace.as_str());
        self.cluster.suspects.borrow_mut().forget(source, namespace);
        self.cluster.targets.borrow_mut().forget(source, namespace);
        if let Some(live) = self.cluster.live().filter(|_| source.owner.is_empty()) {
            live.cache.end_offering(&source.kind, namespace);
        }
    }

    fn end_warm_up(&mut self) {
        let was_warming_up = std::mem::take(&mut self.is_warming_up);
        self.operator.warming_up.update(|watches| watches - usize::from(was_warming_up));
        self.operator.housekeeping.notify_one();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    InList,
    AsChange,
}

impl Drop for TargetWatch {
    fn drop(&mut self) {
        self.forget();
        self.cluster.watches.borrow_mut().remove(&(self.watch.source.clone(), self.namespace.clone()));
        self.end_warm_up();
    }
}
