//! Simulated kubelets: they write pod status and finish deletions. An image's tag says how its container behaves.
//!
//! | The tag contains | The container |
//! |---|---|
//! | `missing` | cannot be pulled until the image is pushed |
//! | `crash` | exits at once |
//! | `flaky` | is Ready for two seconds, and then exits |
//! | `unready` | runs, and is never Ready |

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use crate::{Api, Refusal, in_seconds, items, path_of, text};

const RETRY: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct World {
    pub pushed_images: HashSet<String>,
    pub dead_nodes: HashSet<String>,
}

pub async fn run(api: Api, world: Arc<Mutex<World>>) {
    // Pods on other nodes belong to the benchmark, which writes their status itself.
    let config = watcher::Config::default().fields("spec.nodeName!=,spec.nodeName!=unattended");
    let mut pods = pin!(watcher(kube::Api::<Pod>::all(api.client.clone()), config).default_backoff().applied_objects());
    let (mut tasks, mut lives) = (JoinSet::new(), HashMap::new());
    while let Some(pod) = pods.next().await {
        let Ok(pod) = pod.map(|pod| json!(pod)) else { continue };
        let uid = text(&pod["metadata"]["uid"]).to_owned();
        let is_leaving = pod["metadata"]["deletionTimestamp"].is_string();
        let life = Life { api: api.clone(), world: world.clone(), pod };
        if !is_leaving {
            lives.entry(uid).or_insert_with(|| tasks.spawn(life.live()));
        } else {
            lives.remove(&uid).inspect(|life| life.abort());
            tasks.spawn(life.end());
        }
        while tasks.try_join_next().is_some() {}
    }
}

struct Life {
    api: Api,
    world: Arc<Mutex<World>>,
    pod: Value,
}

impl Life {
    async fn live(self) {
        while let Some((reason, message)) = self.obstacle().await {
            self.report("Pending", false, json!({"state": {"waiting": {"reason": reason, "message": message}}})).await;
            sleep(RETRY).await;
        }
        let exit = |reason, code| json!({"terminated": {"reason": reason, "exitCode": code}});
        if self.pod["spec"]["containers"][0]["command"] == json!(["/dev/null"]) {
            return self.report("Failed", false, json!({"state": exit("StartError", 128)})).await;
        }
        if !self.runs("crash") {
            let running = json!({"state": {"running": {"startedAt": in_seconds(0)}}});
            self.report("Running", !self.runs("unready"), running).await;
        }
        if self.runs("flaky") {
            sleep(Duration::from_secs(2)).await;
        }
        if self.runs("crash") || self.runs("flaky") {
            let state = json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 10s restarting"}});
            let status = json!({"state": state, "lastState": exit("Error", 1), "restartCount": 1});
            self.report("Running", false, status).await;
        }
    }

    fn images(&self) -> impl Iterator<Item = &str> {
        items(&self.pod["spec"]["containers"]).map(|container| text(&container["image"]))
    }

    fn runs(&self, tag: &str) -> bool {
        self.images().any(|image| image.rsplit(':').next().unwrap_or_default().contains(tag))
    }

    async fn obstacle(&self) -> Option<(&'static str, String)> {
        let is_absent =
            |image: &&str| image.contains("missing") && !self.world.lock().unwrap().pushed_images.contains(*image);
        if let Some(image) = self.images().find(is_absent) {
            return Some(("ErrImagePull", format!("failed to resolve reference \"{image}\": {image}: not found")));
        }
        let name = self.pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"].as_str()?;
        let path = format!("/api/v1/namespaces/{}/configmaps/{name}", text(&self.pod["metadata"]["namespace"]));
        let missing = self.api.send("GET", &path, &Value::Null).await.is_err();
        missing.then(|| ("CreateContainerConfigError", format!("configmap \"{name}\" not found")))
    }

    async fn report(&self, phase: &str, is_ready: bool, fields: Value) {
        let of_container = |container: &Value| {
            let mut status = json!({"name": container["name"], "image": container["image"], "imageID": "", "ready": is_ready, "restartCount": 0});
            fields.as_object().into_iter().flatten().for_each(|(key, value)| status[key] = value.clone());
            status
        };
        let ready = if is_ready { "True" } else { "False" };
        let status = json!({
            "phase": phase,
            "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": in_seconds(0)}],
            "containerStatuses": items(&self.pod["spec"]["containers"]).map(of_container).collect::<Value>(),
        });
        let patch = json!({"metadata": {"uid": self.pod["metadata"]["uid"]}, "status": status});
        self.insist("PATCH", "/status", patch).await;
    }

    async fn end(self) {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.pod["metadata"]["uid"]}});
        self.insist("DELETE", "", options).await;
    }

    /// Outlasts a dead node and a restart of the API server.
    async fn insist(&self, method: &str, subresource: &str, body: Value) {
        let path = format!("{}{subresource}", path_of(&self.pod));
        loop {
            let is_dead = self.world.lock().unwrap().dead_nodes.contains(text(&self.pod["spec"]["nodeName"]));
            if !is_dead
                && !matches!(self.api.send(method, &path, &body).await, Err(Refusal { code: 0 | 429 | 500.., .. }))
            {
                return;
            }
            sleep(RETRY).await;
        }
    }
}
