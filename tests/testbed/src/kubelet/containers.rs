//! What containers do once they have been created.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Life, MOMENT, has_tag,
    report::Status,
    world::{BrokenNetwork, silent_for},
};
use crate::{in_seconds, text};

const NOT_A_PROGRAM: &str = "failed to create containerd task: failed to create shim task: OCI runtime create failed: \
    runc create failed: unable to start container process: exec: \"/dev/null\": permission denied: unknown";

/// How each run of a container that keeps being restarted goes.
struct Run {
    container: String,
    lasts: Duration,
    is_killed_by_probe: bool,
}

fn running(is_ready: bool) -> Status {
    Status { is_ready, ..Status::new("Running", json!({"running": {"startedAt": in_seconds(0)}})) }
}

fn exited(reason: &str, code: u8) -> Value {
    json!({"terminated": {"reason": reason, "exitCode": code, "finishedAt": in_seconds(0)}})
}

impl Life {
    pub(super) async fn run_containers(&mut self) {
        if self.is_probe() {
            self.fail_to_start().await;
        } else if let Some(run) = self.short_run() {
            self.keep_restarting(run).await;
        } else {
            let broken = self.runs("breaks-cni").then(|| BrokenNetwork::on(self.world.clone(), self.node()));
            self.report(running(!self.runs("unready"))).await;
            if broken.is_some() {
                std::future::pending::<()>().await;
            }
            if self.runs("kills-node") {
                self.kill_node().await;
            }
        }
    }

    pub(super) fn runs(&self, tag: &str) -> bool {
        self.containers().any(|container| has_tag(container, tag))
    }

    async fn fail_to_start(&mut self) {
        let mut state = exited("StartError", 128);
        state["terminated"]["message"] = NOT_A_PROGRAM.into();
        self.report(Status::new("Pending", state.clone())).await;
        sleep(MOMENT).await;
        self.report(Status::new("Failed", state)).await;
    }

    /// Writes what the node lifecycle controller would, once the heartbeats have stopped.
    async fn kill_node(&mut self) {
        sleep(MOMENT).await;
        self.report(running(false)).await;
        self.insist("PATCH", &format!("/api/v1/nodes/{}/status", self.node()), json!({"status": silent_for(0)})).await;
        self.world().dead_nodes.insert(self.node().to_owned());
    }

    fn short_run(&self) -> Option<Run> {
        self.containers().find_map(|container| {
            let probe = |field: &str| container["livenessProbe"][field].as_u64();
            let (seconds, is_killed_by_probe) = if has_tag(container, "crash") {
                (0, false)
            } else if has_tag(container, "flaky") {
                (2, false)
            } else if has_tag(container, "hangs") {
                (probe("initialDelaySeconds").unwrap_or(0) + probe("periodSeconds")? * probe("failureThreshold")?, true)
            } else {
                return None;
            };
            let container = text(&container["name"]).to_owned();
            Some(Run { container, lasts: Duration::from_secs(seconds), is_killed_by_probe })
        })
    }

    /// The first restart is at once, and the later ones after 10 s, 20 s and so on.
    async fn keep_restarting(&mut self, run: Run) {
        let (name, pod, mut last_state) = (run.container.as_str(), self.full_name(), json!({}));
        for restarts in 0.. {
            // A container that exits at once has done so twice before the kubelet first looks.
            if !run.lasts.is_zero() || restarts > 1 {
                self.report(Status { restarts, last_state: last_state.clone(), ..running(true) }).await;
                sleep(run.lasts.max(MOMENT)).await;
            }
            let exit = if run.is_killed_by_probe { exited("Completed", 0) } else { exited("Error", 1) };
            if run.is_killed_by_probe {
                let failure = "Liveness probe failed: dial tcp 10.0.0.15:8080: connect: connection refused";
                self.event(Some(name), "Unhealthy", failure).await;
                let killing = format!("Container {name} failed liveness probe, will be restarted");
                self.event(Some(name), "Killing", &killing).await;
            } else if !run.lasts.is_zero() {
                self.report(Status { restarts, last_state, ..Status::new("Running", exit.clone()) }).await;
            }
            last_state = exit;
            if restarts > 0 {
                let seconds = (5 << restarts.min(6)).min(300);
                let message = format!("back-off {seconds}s restarting failed container={name} pod={pod}");
                let waiting = Status::waiting("CrashLoopBackOff", &message);
                self.report(Status { phase: "Running", restarts, last_state: last_state.clone(), ..waiting }).await;
                let message = format!("Back-off restarting failed container {name} in pod {pod}");
                self.event(Some(name), "BackOff", &message).await;
                sleep(Duration::from_secs(seconds)).await;
            }
        }
    }
}
