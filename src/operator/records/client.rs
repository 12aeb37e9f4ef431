//! Creating, reading and saving records, and keeping the index true to each reply.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use super::{entry::install_label, index::RecordIndex};
use crate::{
    api::{API_VERSION, ClusterId, INSTALL_LABEL, Phase, RecordSpec, RecordStatus, Remediation, Target},
    cluster::{ApiError, Arrival, Connection, Index, ObjectName, Verb, Watched, Write, Writer, decode},
    engine::{Key, Record},
    operator::{RECORDS, runbooks::Runbooks, settings::Settings, wakeups::Wakeups},
    text::digest,
};
use kube::ResourceExt;
use serde_json::json;
use tracing::warn;

const ANNOUNCEMENTS_KEPT: usize = 6;

pub struct RecordClient {
    home: Connection,
    writer: Writer,
    install: String,
    runbooks: Rc<Runbooks>,
    wakeups: Wakeups,
    index: RefCell<RecordIndex>,
    /// Targets that may carry something of ours that no record answers for, whatever the policies say.
    leftovers: RefCell<BTreeSet<Key>>,
}

impl RecordClient {
    pub fn new(settings: &Settings, writer: Writer, runbooks: Rc<Runbooks>, wakeups: Wakeups) -> Self {
        let (home, install, index) =
            (settings.home.clone(), settings.install.clone(), RefCell::new(RecordIndex::new(&settings.install)));
        Self { home, writer, install, runbooks, wakeups, index, leftovers: RefCell::default() }
    }

    pub fn index(&self) -> std::cell::Ref<'_, RecordIndex> {
        self.index.borrow()
    }

    /// Has a record count as Running under a policy, or with `None` as what it says.
    pub fn keep_place(&self, name: &str, policy: Option<&str>) {
        match policy {
            Some(policy) => self.index.borrow_mut().reserve(name, policy),
            None => self.index.borrow_mut().release(name),
        }
    }

    pub fn set_leftovers(&self, key: &Key, may_have_some: bool) {
        if may_have_some {
            self.leftovers.borrow_mut().insert(key.clone());
        } else {
            self.leftovers.borrow_mut().remove(key);
        }
    }

    pub fn may_have_leftovers(&self, key: &Key) -> bool {
        self.leftovers.borrow().contains(key)
    }

    pub fn leftovers(&self) -> Vec<Key> {
        self.leftovers.borrow().iter().cloned().collect()
    }

    pub fn forget_leftovers_in(&self, cluster: &ClusterId) {
        self.leftovers.borrow_mut().retain(|key| key.cluster != *cluster);
    }

    pub fn has_leftovers_in(&self, cluster: &ClusterId) -> bool {
        self.leftovers.borrow().iter().any(|key| key.cluster == *cluster)
    }

    fn learn(&self, record: &Remediation) {
        let wake = self.index.borrow_mut().learn(record, &self.runbooks.registry());
        wake.into_iter().for_each(|key| self.wakeups.wake(key));
        self.wakeups.housekeeping();
    }

    fn forget(&self, name: &str) {
        let Some((entry, wake)) = self.index.borrow_mut().forget(name) else { return };
        if entry.has_run && entry.is_open_here() {
            self.set_leftovers(&entry.key, true);
        }
        wake.into_iter().for_each(|key| self.wakeups.wake(key));
        self.wakeups.housekeeping();
    }

    pub async fn delete(&self, name: &str, uid: String) -> Result<(), ApiError> {
        let delete = Write::new(&RECORDS, "", name, Verb::Delete { uid, resource_version: None });
        match self.writer.send(&self.home, &delete).await {
            Ok(_) | Err(ApiError::NotFound(_)) => self.forget(name),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn accept(&self, json: &str) -> Result<Remediation, ApiError> {
        let record: Remediation = decode(json).map_err(ApiError::Unavailable)?;
        self.learn(&record);
        self.index.borrow_mut().release(&record.name_any());
        Ok(record)
    }

    pub async fn read(&self, name: &str) -> Result<Option<Remediation>, ApiError> {
        let json = self.home.get(&RECORDS, "", name).await?;
        if json.is_none() {
            self.forget(name);
        }
        json.map(|json| self.accept(&json)).transpose()
    }

    pub async fn create(&self, key: &Key, target: Target) -> Result<Remediation, ApiError> {
        let (stem, target) = (name_stem(key), Target { cluster: key.cluster.clone(), ..target });
        let name = format!("{stem}{}", self.index().next_sequence(&stem));
        self.index.borrow_mut().expect(&name);
        let record = json!({
            "metadata": {"name": name, "labels": {INSTALL_LABEL: install_label(&self.install, &key.cluster)}},
            "spec": RecordSpec { target, problem: key.problem, runbook: key.runbook.clone(), approval: None, retry: None, abort: None },
        });
        self.accept(&self.writer.send(&self.home, &Write::create(&RECORDS, record)).await?)
    }

    /// It frees no place that is being kept for the record, as a read for a pass does.
    pub async fn note_announced(&self, name: &str, uid: &str, id: &str) -> Result<(), ApiError> {
        let json = self.home.get(&RECORDS, "", name).await?;
        let stored = json.and_then(|json| decode::<Remediation>(&json).ok());
        let Some(mut record) = stored.filter(|record| record.uid().as_deref() == Some(uid)) else { return Ok(()) };
        let announced = &mut record.status.get_or_insert_default().announced;
        announced.retain(|known| known != id);
        announced.push(id.to_owned());
        announced.drain(..announced.len().saturating_sub(ANNOUNCEMENTS_KEPT));
        let reply =
            self.writer.send(&self.home, &Write::new(&RECORDS, "", name, Verb::ReplaceStatus(json!(record)))).await?;
        self.learn(&decode(&reply).map_err(ApiError::Unavailable)?);
        Ok(())
    }

    /// Fails with a conflict if the record has changed since it was read.
    pub async fn write_status(
        &self,
        key: &Key,
        record: &Record,
        status: &RecordStatus,
    ) -> Result<Remediation, ApiError> {
        let name = &record.name;
        if status.phase == Phase::Running {
            self.index.borrow_mut().reserve(name, &status.policy);
        }
        let spec = RecordSpec {
            target: record.target.clone(),
            problem: key.problem,
            runbook: key.runbook.clone(),
            approval: record.approval.clone(),
            retry: record.retry,
            abort: record.abort,
        };
        let body = json!({
            "apiVersion": API_VERSION,
            "kind": RECORDS.name,
            "metadata": {"name": name, "uid": record.uid, "resourceVersion": record.version},
            "spec": spec,
            "status": status,
        });
        let write = Write::new(&RECORDS, "", name, Verb::ReplaceStatus(body));
        self.accept(&self.writer.send(&self.home, &write).await?)
    }
}

pub struct RecordWatch<'a> {
    pub records: &'a RecordClient,
    pub listed: &'a tokio::sync::Notify,
}

impl Index for RecordWatch<'_> {
    fn names(&self) -> Vec<ObjectName> {
        self.records.index().names().map(|name| ObjectName::cluster_scoped(name)).collect()
    }

    fn put(&mut self, object: &Watched, _: Arrival) {
        match decode(object.json) {
            Ok(record) => self.records.learn(&record),
            Err(why) => warn!(record = object.name.name, why, "cannot read"),
        }
    }

    fn remove(&mut self, ObjectName { name, .. }: &ObjectName, last: Option<&Watched>) {
        // A successor may already have taken the name.
        if last.is_none_or(|last| self.records.index().get(name).is_some_and(|entry| entry.uid == last.uid)) {
            self.records.forget(name);
        }
    }

    fn listed(&mut self) {
        self.records.index.borrow_mut().first_list_done();
        self.listed.notify_one();
    }
}

/// A record's name without its sequence number.
fn name_stem(key: &Key) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let name: String = key.name.chars().take(40).map(plain).collect();
    let words = key
        .problem
        .to_string()
        .chars()
        .flat_map(|c| c.is_uppercase().then_some('-').into_iter().chain([plain(c)]))
        .collect::<String>();
    let words = if key.runbook.is_empty() {
        words
    } else {
        format!("-{}", key.runbook.chars().take(40).map(plain).collect::<String>())
    };
    let mut parts = vec![&*key.kind.name, &key.namespace, &key.name];
    let mut cluster = String::new();
    if let Some(path) = key.cluster.name() {
        let short_name = path.split_once('/').map_or(path, |(_, name)| name);
        parts.push(path);
        cluster = short_name.chars().take(40).map(plain).chain(['-']).collect();
    }
    let place: String = digest(&parts).chars().take(6).collect();
    format!("{cluster}{}{words}-{place}-", name.trim_matches('-'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::Problem, cluster::Resource, engine::Key, objects::DaemonSet};

    #[test]
    fn names_are_readable_and_tell_namespaces_apart() {
        let problem = Problem::OnDeleteRolloutStalled;
        let kind = std::rc::Rc::new(DaemonSet::KIND.clone());
        let stem = |namespace: &str| name_stem(&Key::new(problem, kind.clone(), namespace, "csi.node"));
        assert!(stem("a").starts_with("csi-node-on-delete-rollout-stalled-"));
        assert_ne!(stem("a"), stem("b"));
    }
}
