//! Creating, reading and saving records, and telling people when one moves.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tracing::{info, warn};

use super::{Key, Operator};
use crate::{
    api::{API_VERSION, Cause, INSTALL_LABEL, Phase, RecordStatus, Remediation, Target},
    cluster::{ApiError, Kind, Verb, Write, decode},
    text::{clip, count, digest, one_line},
};

pub static POLICIES: Kind =
    Kind::new("unsnag.dev", &["v1alpha1"], "RemediationPolicy", "remediationpolicies").cluster_scoped();
pub static RECORDS: Kind = Kind::new("unsnag.dev", &["v1alpha1"], "Remediation", "remediations").cluster_scoped();
static EVENTS: Kind = Kind::new("", &["v1"], "Event", "events");

/// Leaves room for the metadata and the spec within a record's 32 KiB.
const STATUS_BYTES: usize = 26 * 1024;
const CAUSE_BYTES: usize = 16 * 1024;

impl Operator {
    pub(super) fn learn(&self, record: &Remediation) {
        let wake = self.ledger.borrow_mut().learn(record);
        wake.into_iter().for_each(|key| self.queue.wake(key));
        self.chores.notify_one();
    }

    pub(super) fn forget(&self, name: &str) {
        let Some((line, wake)) = self.ledger.borrow_mut().forget(name) else { return };
        if line.has_run && line.is_open_here() {
            self.suspects.borrow_mut().expect_leftovers(line.key);
        }
        wake.into_iter().for_each(|key| self.queue.wake(key));
        self.chores.notify_one();
    }

    fn accept(&self, json: &str) -> Result<Remediation, ApiError> {
        let record: Remediation = decode(json).map_err(ApiError::Unavailable)?;
        self.learn(&record);
        self.ledger.borrow_mut().release(&record.name_any());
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
        let stem = name_stem(key);
        let name = format!("{stem}{}", self.ledger.borrow().next_sequence(&stem));
        self.ledger.borrow_mut().expect(&name);
        let record = json!({
            "metadata": {"name": name, "labels": {INSTALL_LABEL: self.settings.install}},
            "spec": {"target": target, "problem": key.problem},
        });
        self.accept(&self.door.send(&self.settings.home, &Write::create(&RECORDS, record)).await?)
    }

    /// Writes the status if it differs, and returns whether it did. An Event that it calls for is added to `events`.
    pub(super) async fn save(
        &self,
        record: &mut Remediation,
        mut status: RecordStatus,
        events: &mut Vec<Write>,
    ) -> Result<bool, ApiError> {
        fit(&mut status);
        if record.status.as_ref() == Some(&status) {
            return Ok(false);
        }
        let name = record.name_any();
        if status.phase == Phase::Running {
            self.ledger.borrow_mut().reserve(&name, &status.policy);
        }
        let body = json!({
            "apiVersion": API_VERSION,
            "kind": RECORDS.name,
            "metadata": {"name": name, "uid": record.uid(), "resourceVersion": record.resource_version()},
            "spec": record.spec,
            "status": status,
        });
        let reply =
            self.door.send(&self.settings.home, &Write::new(&RECORDS, "", &name, Verb::ReplaceStatus(body))).await?;
        let before = std::mem::replace(record, self.accept(&reply)?).status;

        let was_over =
            |number| before.iter().flat_map(|it| &it.attempts).any(|it| it.number == number && it.outcome.is_some());
        for attempt in status.attempts.iter().filter(|attempt| !was_over(attempt.number)) {
            if let Some(outcome) = attempt.outcome {
                let (problem, action) = (record.spec.problem.to_string(), attempt.action.to_string());
                let labels = [("problem", problem), ("action", action), ("outcome", outcome.to_string())];
                self.status.repairs.get_or_create(&labels).inc();
            }
        }
        if before.is_none_or(|before| (before.phase, before.reason) != (status.phase, status.reason.clone())) {
            info!(record = name, phase = %status.phase, reason = status.reason, "{}", status.message);
            events.push(event(record, &status, Timestamp::now()));
        }
        Ok(true)
    }

    /// An Event that cannot be sent is no reason to hold up a repair.
    pub(super) async fn publish(&self, events: Vec<Write>) {
        for event in events {
            if let Err(error) = self.door.send(&self.settings.target, &event).await {
                warn!(%error, "cannot send an Event");
            }
        }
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
    let place: String = digest(&[key.kind.name, &key.namespace, &key.name]).chars().take(6).collect();
    format!("{}{words}-{place}-", name.trim_matches('-'))
}

fn event(record: &Remediation, status: &RecordStatus, now: Timestamp) -> Write {
    let (target, name) = (&record.spec.target, record.name_any());
    let namespace = if target.namespace.is_empty() { "default" } else { &target.namespace };
    let is_trouble = matches!(status.phase, Phase::Observed | Phase::Waiting | Phase::Failed);
    let cause = status.causes.first().filter(|_| is_trouble).map(|cause| format!(" Cause: {}.", cause.message));
    let message = format!("{} ({name}): {}.{}", record.spec.problem, status.message, cause.unwrap_or_default());
    let second = format!("{now:.0}");
    let event = json!({
        "metadata": {"namespace": namespace, "name": format!("{name}.{:x}", now.as_nanosecond())},
        "involvedObject": target,
        "type": if is_trouble { "Warning" } else { "Normal" },
        "reason": format!("Remediation{}", status.phase),
        "message": clip(&message, 1024),
        "source": {"component": "unsnag"},
        "firstTimestamp": second,
        "lastTimestamp": second,
        "count": 1,
    });
    Write::create(&EVENTS, event)
}

/// Cuts a status down to size, and says what was left out.
fn fit(status: &mut RecordStatus) {
    fn size(value: &impl serde::Serialize) -> usize {
        serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
    }
    status.message = clip(&one_line(&status.message), 1024);
    let unchecked: BTreeSet<_> = status.unchecked.iter().map(|line| clip(&one_line(line), 300)).collect();
    status.unchecked = unchecked.into_iter().take(8).collect();
    let mut causes = std::mem::take(&mut status.causes);
    let room = STATUS_BYTES.saturating_sub(size(status)).min(CAUSE_BYTES);
    let places = |causes: &[Cause]| causes.iter().map(|cause| cause.places.len()).sum::<usize>();
    let (all_causes, all_places) = (causes.len(), places(&causes));
    let mut shown = all_places.min(1024);
    while size(&causes) > room && !causes.is_empty() {
        if shown > 16 {
            shown /= 2;
            causes.iter_mut().for_each(|cause| cause.places.truncate(shown));
        } else {
            causes.truncate(causes.len() * 7 / 8);
        }
    }
    if (causes.len(), places(&causes)) != (all_causes, all_places) {
        let (lost_causes, lost_places) =
            (count(all_causes - causes.len(), "cause"), count(all_places - places(&causes), "name"));
        status.omitted =
            Some(format!("{lost_causes} and {lost_places} under where; `unsnag diagnose -o yaml` lists them all"));
    }
    status.causes = causes;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::Problem, runbooks};
    use proptest::prelude::*;

    #[test]
    fn names_are_readable_and_tell_namespaces_apart() {
        let problem = Problem::OnDeleteRolloutStalled;
        let kind = runbooks::of(problem).watches[0].kind;
        let stem =
            |namespace: &str| name_stem(&Key { problem, kind, namespace: namespace.into(), name: "csi.node".into() });
        assert!(stem("a").starts_with("csi-node-on-delete-rollout-stalled-"));
        assert_ne!(stem("a"), stem("b"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::testing::seeded() })]

        #[test]
        fn any_status_fits_keeps_its_root_cause_and_owns_up(causes in 1usize..60, places in 0usize..600, text in 0usize..900) {
            let cause = |n| Cause::new(n, "\"".repeat(text)).seen("e".repeat(text)).at((0..places).map(|n| format!("node-{n}")));
            let whole = RecordStatus { causes: (0..causes).map(cause).collect(), ..RecordStatus::default() };
            let mut status = whole.clone();
            fit(&mut status);
            prop_assert!(serde_json::to_vec(&status).unwrap().len() <= STATUS_BYTES);
            prop_assert_eq!(&status.causes[0].reason, "0");
            prop_assert_eq!(status.omitted.is_some(), status.causes != whole.causes);
        }
    }
}
