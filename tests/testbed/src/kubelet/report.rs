//! What a kubelet writes: pod status and Events.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Life, MOMENT};
use crate::{Refusal, in_seconds, path_of, text};

/// A pod's phase, and the state that its containers share.
pub(super) struct Status {
    pub phase: &'static str,
    pub state: Value,
    pub is_ready: bool,
    pub restarts: u32,
    pub last_state: Value,
}

impl Status {
    pub fn new(phase: &'static str, state: Value) -> Self {
        Self { phase, state, is_ready: false, restarts: 0, last_state: json!({}) }
    }

    pub fn creating() -> Self {
        Self::new("Pending", json!({"waiting": {"reason": "ContainerCreating"}}))
    }

    pub fn waiting(reason: &str, message: &str) -> Self {
        Self::new("Pending", json!({"waiting": {"reason": reason, "message": message}}))
    }
}

impl Life {
    pub(super) async fn report(&mut self, status: Status) {
        // Nothing here sets a readiness gate's condition.
        let is_gated = self.pod["spec"]["readinessGates"].is_array();
        let is_ready = status.is_ready && !is_gated;
        let since = self.readiness.take().filter(|(was_ready, _)| *was_ready == is_ready);
        let since = since.map_or_else(|| in_seconds(0), |(_, since)| since);
        self.readiness = Some((is_ready, since.clone()));

        let condition = |name: &str, holds: bool, reason: &str| {
            let (status, reason) = if holds { ("True", None) } else { ("False", Some(reason)) };
            json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": since})
        };
        let conditions = [
            condition("Ready", is_ready, if status.is_ready { "ReadinessGatesNotReady" } else { "ContainersNotReady" }),
            condition("ContainersReady", status.is_ready, "ContainersNotReady"),
            condition("PodReadyToStartContainers", status.state != Status::creating().state, ""),
            condition("PodScheduled", true, ""),
        ];
        let digests = self.world.lock().unwrap().digests.clone();
        let of_container = |container: &Value| {
            let digest = digests.get(text(&container["image"])).map_or("", String::as_str);
            json!({
                "name": container["name"], "image": container["image"], "imageID": digest,
                "ready": status.is_ready, "started": status.state["running"].is_object(),
                "state": status.state, "lastState": status.last_state, "restartCount": status.restarts,
            })
        };
        let containers: Value = self.containers().map(of_container).collect();
        let patch = json!({
            "metadata": {"uid": self.pod["metadata"]["uid"]},
            "status": {"phase": status.phase, "conditions": conditions, "containerStatuses": containers},
        });
        self.insist("PATCH", &format!("{}/status", path_of(&self.pod)), patch).await;
    }

    /// An Event about the pod, or about one of its containers.
    pub(super) async fn event(&self, container: Option<&str>, reason: &str, message: &str) {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let (pod, now) = (&self.pod["metadata"], in_seconds(0));
        let event = json!({
            "metadata": {"name": format!("{}.{}", text(&pod["name"]), NEXT.fetch_add(1, Ordering::Relaxed))},
            "involvedObject": {
                "apiVersion": "v1", "kind": "Pod", "namespace": pod["namespace"], "name": pod["name"], "uid": pod["uid"],
                "fieldPath": container.map(|name| format!("spec.containers{{{name}}}")),
            },
            "type": if reason == "Killing" { "Normal" } else { "Warning" },
            "reason": reason,
            "message": message,
            "source": {"component": "kubelet", "host": self.node()},
            "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        self.insist("POST", &format!("/api/v1/namespaces/{}/events", text(&pod["namespace"])), event).await;
    }

    /// Outlasts a dead node and a restart of the API server.
    pub(super) async fn insist(&self, method: &str, path: &str, body: Value) {
        loop {
            let is_dead = self.world().dead_nodes.contains(self.node());
            if !is_dead
                && !matches!(self.api.send(method, path, &body).await, Err(Refusal { code: 0 | 429 | 500.., .. }))
            {
                return;
            }
            sleep(MOMENT).await;
        }
    }
}
