//! One watch on targets, in one cluster and namespace. It keeps no whole target.

use std::{rc::Rc, time::Duration};

use jiff::Timestamp;
use tracing::warn;

use super::{
    cluster::{Link, TargetCluster, WatchState},
    health::Seen,
};
use crate::{
    cluster::{ApiError, Arrival, Cache, Index, ObjectName, Retry, Watched},
    engine::{Key, RunbookId, Suspicion, Watch, marker::Marker},
    operator::{records::RecordClient, runbooks::Runbooks, wakeups::Wakeups},
};

/// A managed cluster may lack a Runbook's CRD for good, and a thousand of them must not keep asking.
const MANAGED_RETRY: Duration = Duration::from_secs(60);
const OPTIONAL_RETRY: Duration = Duration::from_secs(600);

/// What the watches need of the other parts.
pub struct Neighbours {
    pub runbooks: Rc<Runbooks>,
    pub records: Rc<RecordClient>,
    pub wakeups: Wakeups,
    /// As markers name this install.
    pub install: String,
}

pub struct TargetWatch {
    neighbours: Rc<Neighbours>,
    cluster: Rc<TargetCluster>,
    watch: Watch,
    namespace: String,
    problems: Vec<RunbookId>,
}

impl TargetWatch {
    pub fn new(neighbours: &Rc<Neighbours>, cluster: &Rc<TargetCluster>, watch: &Watch, namespace: &str) -> Self {
        let watch = Self {
            problems: neighbours.runbooks.registry().seen_by(&watch.source),
            neighbours: neighbours.clone(),
            cluster: cluster.clone(),
            watch: watch.clone(),
            namespace: namespace.to_owned(),
        };
        watch.set_state(WatchState::Listing);
        watch
    }

    /// Watches for as long as the cluster can be reached, and again when it is back.
    pub async fn run(mut self) {
        let mut link = self.cluster.link.subscribe();
        loop {
            let is_up = *link.borrow_and_update() == Link::Up;
            let Some(live) = self.cluster.live().filter(|_| is_up) else {
                let _ = link.changed().await;
                continue;
            };
            let (kind, query) = (self.watch.source.kind.clone(), self.watch.query(&self.namespace));
            tokio::select! {
                biased;
                _ = link.changed() => {}
                () = live.connection.keep_index(&kind, &query, &mut self) => {}
            }
            self.forget();
            self.set_state(WatchState::Listing);
        }
    }

    /// The cache, if this watch brings every change of its kind, so that a pass need not read its target again.
    fn cache(&self) -> Option<Rc<Cache>> {
        let source = &self.watch.source;
        let live = self.cluster.live()?;
        (source.field.is_none() && source.owner.is_empty()).then(|| live.cache.clone())
    }

    /// Updates the suspects with one object, and wakes each of its keys that needs a look.
    fn note(&self, name: &ObjectName, marker: Option<&str>, suspicions: &[Suspicion]) {
        let Self { neighbours, cluster, watch, problems, .. } = self;
        let Neighbours { records, wakeups, install, .. } = &**neighbours;
        let marker = marker.and_then(Marker::parse);
        for (rank, id) in problems.iter().enumerate() {
            let key = Key::new(id.clone(), watch.target.clone(), &name.namespace, &name.name).within(&cluster.id);
            let suspicion = suspicions.iter().find(|suspicion| suspicion.problem == id.problem);
            let is_suspect = cluster.suspects.borrow_mut().see(&key, &watch.source, suspicion, Timestamp::now());
            // One runbook is enough to look after a marker that will expire.
            let is_marked = marker.as_ref().is_some_and(|marker| match marker.expires {
                None => marker.is_from(install, id),
                Some(_) => marker.id() == *id || (rank == 0 && !problems.contains(&marker.id())),
            });
            if is_marked {
                records.set_leftovers(&key, true);
            }
            let has_record = records.index().open_record(&key).is_some();
            if is_suspect && !has_record {
                wakeups.housekeeping();
            }
            if is_suspect || is_marked || has_record {
                wakeups.wake(key);
            }
        }
    }

    fn wake_followers(&self, ObjectName { namespace, name }: &ObjectName, object: Option<&Watched>) {
        let labels = object.map(|object| serde_json::from_value(object.labels.clone()).unwrap_or_default());
        let suspects = self.cluster.suspects.borrow();
        let keys =
            suspects.following(|it| it.kind == self.watch.source.kind && it.means(namespace, name, labels.as_ref()));
        keys.filter(|key| self.problems.contains(&key.id())).for_each(|key| self.neighbours.wakeups.wake(key.clone()));
    }

    fn set_state(&self, state: WatchState) {
        self.cluster.watches.borrow_mut().insert((self.watch.source.clone(), self.namespace.clone()), state);
        self.neighbours.wakeups.housekeeping();
    }

    fn forget(&self) {
        let (source, namespace) = (&self.watch.source, self.namespace.as_str());
        self.cluster.suspects.borrow_mut().forget(source, namespace);
        self.cluster.targets.borrow_mut().forget(source, namespace);
        self.cache().inspect(|cache| cache.end_offering(&source.kind, namespace));
    }
}

impl Index for TargetWatch {
    fn names(&self) -> Vec<ObjectName> {
        let (source, suspects, targets) =
            (&self.watch.source, self.cluster.suspects.borrow(), self.cluster.targets.borrow());
        let suspects =
            suspects.seen_by(source).map(|key| ObjectName { namespace: key.namespace.clone(), name: key.name.clone() });
        let is_ours = |name: &ObjectName| self.namespace.is_empty() || name.namespace == self.namespace;
        suspects.chain(targets.names(source)).filter(is_ours).collect()
    }

    fn put(&mut self, object: &Watched, arrival: Arrival) {
        if self.watch.is_of_related {
            return self.wake_followers(&object.name, Some(object));
        }
        let (source, ObjectName { namespace, name }) = (&self.watch.source, &object.name);
        self.cache().inspect(|cache| cache.offer(&source.kind, namespace, name, object.json, false));
        let suspicions = (self.watch.classify)(object.json).inspect_err(|why| {
            warn!(kind = %source.kind.name, namespace, name, why, "cannot read");
            self.neighbours.wakeups.housekeeping();
        });
        if source.kind == self.watch.target {
            let seen = self.cluster.is_managed().then(|| Seen::of(&source.kind, object, suspicions.as_deref().ok()));
            let (mut targets, labels) = (self.cluster.targets.borrow_mut(), object.labels.to_string());
            if targets.see(source, (namespace, name), &labels, seen, Timestamp::now()) && arrival == Arrival::AsChange {
                self.neighbours.wakeups.housekeeping();
            }
        }
        self.note(&object.name, object.marker.as_deref(), &suspicions.unwrap_or_default());
    }

    fn remove(&mut self, name: &ObjectName, last: Option<&Watched>) {
        if self.watch.is_of_related {
            return self.wake_followers(name, last);
        }
        if let Some((cache, last)) = self.cache().zip(last) {
            cache.offer(&self.watch.source.kind, &name.namespace, &name.name, last.json, true);
        }
        self.cluster.targets.borrow_mut().remove(&self.watch.source, &name.namespace, &name.name);
        self.note(name, None, &[]);
        self.neighbours.wakeups.housekeeping();
    }

    fn listed(&mut self) {
        // A list does not tell of deletions, so what was read before or during it is read again.
        self.cache().inspect(|cache| cache.begin_offering(&self.watch.source.kind, &self.namespace));
        self.set_state(WatchState::Current);
    }

    fn failed(&mut self, error: &ApiError) -> Retry {
        self.cache().inspect(|cache| cache.end_offering(&self.watch.source.kind, &self.namespace));
        match error {
            ApiError::Unauthenticated(_) if self.cluster.is_managed() => self.cluster.lose(&error.to_string()),
            // A Runbook's kind can fail alone, behind its own server or webhook.
            ApiError::Unavailable(_) if self.cluster.is_managed() && self.watch.source.owner.is_empty() => {
                self.cluster.lose(&error.to_string())
            }
            ApiError::Unauthenticated(_) | ApiError::Forbidden(_) | ApiError::NotServed(_) | ApiError::Refused(_) => {
                self.forget();
                let is_absent = matches!(error, ApiError::NotServed(_));
                self.set_state(if is_absent { WatchState::Current } else { WatchState::Refused(error.to_string()) });
                if self.watch.is_optional {
                    return Retry::After(OPTIONAL_RETRY);
                }
                self.cluster.access.borrow_mut().was_refused = true;
                if self.cluster.is_managed() {
                    return Retry::After(MANAGED_RETRY);
                }
            }
            _ => self.set_state(WatchState::Failing(error.to_string())),
        }
        Retry::Soon
    }
}

impl Drop for TargetWatch {
    fn drop(&mut self) {
        self.forget();
        self.cluster.watches.borrow_mut().remove(&(self.watch.source.clone(), self.namespace.clone()));
        self.neighbours.wakeups.housekeeping();
    }
}
