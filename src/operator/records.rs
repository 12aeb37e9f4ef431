//! Creating, reading and saving records, and keeping the index true to each reply.

use kube::ResourceExt;
use serde_json::json;

use super::{kinds::RECORDS, record_entry::install_label, state::Operator};
use crate::{
    api::{API_VERSION, INSTALL_LABEL, Phase, RecordSpec, RecordStatus, Remediation, Target},
    cluster::{ApiError, Verb, Write, decode},
    engine::{Key, Record},
    text::digest,
};

impl Operator {
    pub(super) fn learn(&self, record: &Remediation) {
        let wake = self.records.borrow_mut().learn(record, &self.runbooks.borrow());
        wake.into_iter().for_each(|key| self.wakeups.wake(key));
        self.housekeeping.notify_one();
    }

    pub(super) fn forget(&self, name: &str) {
        let Some((line, wake)) = self.records.borrow_mut().forget(name) else { return };
        if let Some(cluster) = self.cluster(&line.key.cluster).filter(|_| line.has_run && line.is_open_here()) {
            cluster.suspects.borrow_mut().set_leftovers(&line.key, true);
        }
        wake.into_iter().for_each(|key| self.wakeups.wake(key));
        self.housekeeping.notify_one();
    }

    fn accept(&self, json: &str) -> Result<Remediation, ApiError> {
        let record: Remediation = decode(json).map_err(ApiError::Unavailable)?;
        self.learn(&record);
        self.records.borrow_mut().release(&record.name_any());
        Ok(record)
    }

    pub(super) async fn read_record(&self, name: &str) -> Result<Option<Remediation>, ApiError> {
        let json = self.settings.home.get(&RECORDS, "", name).await?;
        if json.is_none() {
            self.forget(name);
        }
        json.map(|json| self.accept(&json)).transpose()
    }

    pub(super) async fn create_record(&self, key: &Key, target: Target) -> Result<Remediation, ApiError> {
        let (stem, target) = (name_stem(key), Target { cluster: key.cluster.clone(), ..target });
        let name = format!("{stem}{}", self.records.borrow().next_sequence(&stem));
        self.records.borrow_mut().expect(&name);
        let record = json!({
            "metadata": {"name": name, "labels": {INSTALL_LABEL: install_label(&self.settings.install, &key.cluster)}},
            "spec": RecordSpec { target, problem: key.problem, runbook: key.runbook.clone(), approval: None, retry: None, abort: None },
        });
        self.accept(&self.writer.send(&self.settings.home, &Write::create(&RECORDS, record)).await?)
    }

    /// Fails with a conflict if the record has changed since it was read.
    pub(super) async fn write_status(
        &self,
        key: &Key,
        record: &Record,
        status: &RecordStatus,
    ) -> Result<Remediation, ApiError> {
        let name = &record.name;
        if status.phase == Phase::Running {
            self.records.borrow_mut().reserve(name, &status.policy);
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
        self.accept(&self.writer.send(&self.settings.home, &write).await?)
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
    if let Some((_, short_name)) = key.cluster.split_once('/') {
        parts.push(&key.cluster);
        cluster = short_name.chars().take(40).map(plain).chain(['-']).collect();
    }
    let place: String = digest(&parts).chars().take(6).collect();
    format!("{cluster}{}{words}-{place}-", name.trim_matches('-'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::Problem, cluster::Resource, objects::DaemonSet};

    #[test]
    fn names_are_readable_and_tell_namespaces_apart() {
        let problem = Problem::OnDeleteRolloutStalled;
        let kind = std::rc::Rc::new(DaemonSet::KIND.clone());
        let stem = |namespace: &str| name_stem(&Key::new(problem, kind.clone(), namespace, "csi.node"));
        assert!(stem("a").starts_with("csi-node-on-delete-rollout-stalled-"));
        assert_ne!(stem("a"), stem("b"));
    }
}
