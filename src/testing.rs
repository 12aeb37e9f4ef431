//! What unit tests are made with. Objects are written as YAML, the way that people meet them.
//!
//! A [`World`] holds a cluster's objects. A [`Harness`] runs the real engine on one: `server` and `store` answer the
//! engine's requests from memory, and `network` logs each request and can make it fail. `simulation` makes
//! every request of a whole repair fail in turn.

pub mod daemon_set;
pub mod daemon_set_controller;
mod diagnosis;
mod harness;
mod network;
mod outline;
mod server;
pub mod simulation;
pub mod stateful_set;
mod store;
mod world;

pub use harness::Harness;
pub use world::{Admission, World};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures::FutureExt;
use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::api::{API_VERSION, INSTALL_LABEL, Journal, Remediation, RemediationPolicy};

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(20_260_105), failure_persistence: None, ..Config::default() }
}

/// Goes through JSON, as all that the product reads does.
pub fn yaml<T: DeserializeOwned>(text: &str) -> T {
    let value: Value = serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    serde_json::from_value(value).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// A time on the day of the tests, Monday 5 January 2026.
pub fn time(clock: &str) -> Timestamp {
    format!("2026-01-05T{clock}Z").parse().unwrap()
}

/// All in memory answers at once, so a future that is not ready has been cut off by a simulated crash.
fn poll_once<T>(future: impl Future<Output = T>) -> Option<T> {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
    }
    RUNTIME.with(|runtime| {
        let _timers = runtime.enter();
        future.now_or_never()
    })
}

pub fn jwt(expires: Timestamp) -> String {
    let parts = [json!({"alg": "none"}), json!({"exp": expires.as_second()}), json!("signature")];
    parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
}

/// From the fields of its one cluster and its one user.
pub fn kubeconfig(cluster: &str, user: &str) -> String {
    format!(
        "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]\n"
    )
}

/// From the fields of its spec. Unless they name rules, it looks for `OnDeleteRolloutStalled`.
pub fn policy(name: &str, fields: &str) -> RemediationPolicy {
    let mut spec: Value = yaml(&format!("{{{fields}}}"));
    if spec["rules"].is_null() {
        spec["rules"] = json!([{"problem": "OnDeleteRolloutStalled"}]);
    }
    let metadata = json!({"name": name, "uid": name, "generation": 1});
    let policy = json!({"apiVersion": API_VERSION, "kind": "RemediationPolicy", "metadata": metadata, "spec": spec});
    serde_json::from_value(policy).unwrap()
}

/// From the fields of its status. It is under the policy `p`, and about a DaemonSet of its own name.
pub fn record(name: &str, fields: &str) -> Remediation {
    let target = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "namespace": "ns", "name": name, "uid": name});
    let record = json!({
        "apiVersion": API_VERSION,
        "kind": "Remediation",
        "metadata": {"name": name, "uid": name, "resourceVersion": "1", "labels": {INSTALL_LABEL: "unsnag"}},
        "spec": {"target": target, "problem": "OnDeleteRolloutStalled"},
        "status": yaml::<Value>(&format!("{{policy: p, {fields}}}")),
    });
    serde_json::from_value(record).unwrap()
}

/// A patch by which another tool becomes the manager of some fields, each given as a path such as `spec paused`.
pub fn managing(fields: &[&str]) -> Value {
    let mut held = json!({});
    for path in fields {
        *path.split(' ').fold(&mut held, |parent, name| &mut parent[format!("f:{name}")]) = json!({});
    }
    json!({"metadata": {"managedFields": [{"manager": "other", "fieldsV1": held}]}})
}

/// A repair that an upgrade catches midway fails if its journal cannot be read, and forgets a field that is dropped.
pub fn assert_journals_survive<T: serde::Serialize + DeserializeOwned>(area: &str) {
    let stored: Value = yaml(include_str!("../tests/fixtures/v1alpha1/journals.yaml"));
    for stored in stored[area].as_array().unwrap() {
        let journal: Journal = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(json!(journal.read::<T>().unwrap()), *stored);
    }
}

pub fn finding(kind: &str, name: &str, reason: impl crate::api::CauseName, message: &str) -> crate::survey::Finding {
    let target = serde_json::json!({"apiVersion": "", "kind": kind, "name": name});
    let finding = serde_json::json!({"cluster": "", "target": target, "problem": "RolloutBlocked", "causes": []});
    let causes = vec![crate::api::Cause::new(reason, message).at([name]).seen("evidence").advise("advice")];
    crate::survey::Finding { causes, ..serde_json::from_value(finding).unwrap() }
}
