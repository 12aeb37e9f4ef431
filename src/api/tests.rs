//! What one release has stored, the next must read whole.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::*;
use crate::{
    runbooks::replace,
    testing::{self, assert_journals_survive, yaml},
};

const POLICY: &str = include_str!("../../tests/fixtures/v1alpha1/policy.yaml");
const RECORD: &str = include_str!("../../tests/fixtures/v1alpha1/record.yaml");
const RECORD_WITH_INPUTS: &str = include_str!("../../tests/fixtures/v1alpha1/record-with-inputs.yaml");
const POLICY_WITH_RESTORE: &str = include_str!("../../tests/fixtures/v1alpha1/policy-with-restore.yaml");
const RECORD_WITH_RESTORE: &str = include_str!("../../tests/fixtures/v1alpha1/record-with-restore.yaml");
const POLICY_WITH_RUNBOOKS: &str = include_str!("../../tests/fixtures/v1alpha1/policy-with-runbooks.yaml");
const RECORD_OF_RUNBOOK: &str = include_str!("../../tests/fixtures/v1alpha1/record-of-runbook.yaml");
const RECORD_IN_RING: &str = include_str!("../../tests/fixtures/v1alpha1/record-in-ring.yaml");
const RECORD_WITH_CHANGE: &str = include_str!("../../tests/fixtures/v1alpha1/record-with-change.yaml");
const RECORD_WITH_ROOT: &str = include_str!("../../tests/fixtures/v1alpha1/record-with-root.yaml");
const RUNBOOK: &str = include_str!("../../tests/fixtures/v1alpha1/runbook.yaml");
const POLICY_WITH_METRICS: &str = include_str!("../../tests/fixtures/v1alpha1/policy-with-metrics.yaml");
const POLICY_WITH_DISRUPTION: &str = include_str!("../../tests/fixtures/v1alpha1/policy-with-disruption.yaml");
const POLICIES: &[&str] = &[
    POLICY,
    POLICY_WITH_DISRUPTION,
    POLICY_WITH_METRICS,
    POLICY_WITH_RESTORE,
    POLICY_WITH_RUNBOOKS,
    include_str!("../../tests/fixtures/v1alpha1/policy-with-operator.yaml"),
];
const RECORDS: &[&str] = &[
    RECORD,
    RECORD_WITH_INPUTS,
    RECORD_WITH_RESTORE,
    RECORD_OF_RUNBOOK,
    RECORD_IN_RING,
    RECORD_WITH_CHANGE,
    RECORD_WITH_ROOT,
    include_str!("../../tests/fixtures/v1alpha1/record-announced.yaml"),
];

fn round_trip<T: Serialize + DeserializeOwned>(text: &str) -> Value {
    json!(yaml::<T>(text))
}

/// The paths of the schema's fields that none of the values sets.
fn unset(schema: &Value, values: &[&Value], path: &str) -> Vec<String> {
    if values.is_empty() {
        return vec![path.to_owned()];
    }
    if let Some(schema) = schema.get("items") {
        return unset(schema, &values.iter().filter_map(|it| it.as_array()).flatten().collect::<Vec<_>>(), path);
    }
    let of_field = |(name, schema): (&String, &Value)| {
        unset(schema, &values.iter().filter_map(|it| it.get(name)).collect::<Vec<_>>(), &format!("{path}.{name}"))
    };
    schema["properties"].as_object().into_iter().flatten().flat_map(of_field).collect()
}

#[test]
fn stored_objects_survive_a_round_trip() {
    for policy in POLICIES {
        assert_eq!(round_trip::<RemediationPolicy>(policy), yaml::<Value>(policy));
    }
    assert_eq!(round_trip::<RunbookObject>(RUNBOOK), yaml::<Value>(RUNBOOK));
    for record in RECORDS {
        assert_eq!(round_trip::<Remediation>(record), yaml::<Value>(record));
    }
}

#[test]
fn the_stored_objects_set_every_field() {
    for (crd, stored) in [(policy_crd(), POLICIES), (record_crd(), RECORDS)] {
        let stored: Vec<Value> = stored.iter().map(|text| yaml(text)).collect();
        assert_eq!(unset(crd.pointer(SCHEMA).unwrap(), &stored.iter().collect::<Vec<_>>(), ""), [""; 0]);
    }
}

#[test]
fn a_stored_record_s_journal_is_understood() {
    for record in [RECORD, RECORD_WITH_INPUTS, RECORD_WITH_RESTORE] {
        let journal = yaml::<Remediation>(record).status.unwrap().run.unwrap().journal;
        assert_eq!(json!(journal.read::<replace::DaemonSetJournal>().unwrap()), json!(journal));
    }
    assert_journals_survive::<replace::DaemonSetJournal>("workloads");
}

#[test]
fn a_stored_record_s_damage_is_understood() {
    let damage = yaml::<Remediation>(RECORD_WITH_RESTORE).status.unwrap().damage;
    assert_eq!(json!(damage.read::<replace::BrokenNodes>().unwrap()), json!(damage));
}

#[test]
fn a_later_setting_changes_what_is_approved_only_if_it_is_not_the_default() {
    let settings = |fields: &str| {
        let spec = testing::policy("p", &format!("rollout: {{{fields}}}")).spec;
        [Action::RollingUpdate, Action::ReplacePods].map(|action| spec.settings_for(action))
    };
    for fields in ["", "onFailure: Stop", "waive: []"] {
        assert_eq!(settings(fields), [r#"[1,"30s",null]"#, r#"[1,"30s"]"#], "{fields}");
    }
    for fields in ["onFailure: Restore", "waive: [Room]", "skipNodes: {}"] {
        assert!(settings(fields).iter().zip(settings("")).all(|(own, default)| *own != default), "{fields}");
    }
    assert_eq!(settings("waive: [Room, Probe]"), settings("waive: [Probe, Room]"));
}
