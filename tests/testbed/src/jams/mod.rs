//! Ways to get things stuck. Workloads meet the real controller, and the rest a stand-in for theirs.
//!
//! A stand-in does only what the real controller was seen or read to do, and never cures a jam by itself.

pub mod bootstrap;
pub mod cluster_api;
pub mod daemon_set;
pub mod fleet;
pub mod greenhouse;
pub mod stateful_set;
pub mod widget;

use std::{
    sync::mpsc::{RecvTimeoutError, Sender, channel},
    thread::JoinHandle,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{Bed, in_seconds};

/// Something stuck, with one action that cures it.
pub trait Jam {
    /// The target's name.
    fn target(&self) -> &str;

    /// Panics unless the target is healthy, and nothing of the repair is left on it.
    fn assert_cured(&self);
}

/// The spec of an Enforce policy that acts at once, on everything.
pub fn enforce(problem: &str, actions: &[&str]) -> Value {
    json!({
        "mode": "Enforce",
        "match": {"names": ["*"]},
        "rules": [{"problem": problem, "for": "0s", "actions": actions}],
        "rollout": {"soak": "0s", "restoreStrategy": true},
    })
}

/// Reconciles again and again until it is dropped.
struct StandIn(Option<(Sender<()>, JoinHandle<()>)>);

impl StandIn {
    fn start<T>(mut reconcile: impl FnMut() -> T + Send + 'static) -> Self {
        let (stop, stopped) = channel();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(150)) == Err(RecvTimeoutError::Timeout) {
                reconcile();
            }
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            assert!(thread.join().is_ok() || std::thread::panicking(), "a stand-in failed");
        }
    }
}

fn flag(name: &str, holds: bool, reason: &str) -> Value {
    let status = if holds { "True" } else { "False" };
    json!({"type": name, "status": status, "reason": reason, "message": name, "lastTransitionTime": in_seconds(-1800)})
}

#[track_caller]
fn assert_unmarked(object: &Value) {
    assert_eq!(object["metadata"]["annotations"]["unsnag.dev/undo"], Value::Null, "{}", object["metadata"]["name"]);
}

/// Creates or replaces the Secret by which Cluster API reaches a cluster.
pub fn set_kubeconfig(bed: &Bed, cluster: &str, kubeconfig: &Value) {
    let metadata = json!({"namespace": bed.namespace, "name": format!("{cluster}-kubeconfig")});
    let data = json!({"value": STANDARD.encode(kubeconfig.to_string())});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "cluster.x-k8s.io/secret", "data": data});
    if bed.api.try_create(&secret, "").is_err() {
        bed.api.patch(&crate::path_of(&secret), json!({"data": data}));
    }
}
