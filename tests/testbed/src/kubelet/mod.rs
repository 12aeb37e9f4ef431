//! Simulated kubelets: they write pod status and Events, and finish deletions. States and messages are those of
//! kubelet 1.34 with containerd. An image's tag says how its container behaves.
//!
//! | The tag contains | The container |
//! |---|---|
//! | `missing` | cannot be pulled until the image is pushed |
//! | `root` | is refused under `runAsNonRoot`, unless a `runAsUser` applies |
//! | `crash` | exits at once, and is Ready for a moment at each restart |
//! | `flaky` | is Ready for two seconds at each start, and then exits |
//! | `hangs` | is Ready until its liveness probe, if it has one, kills it |
//! | `unready` | runs, and is never Ready |
//! | `breaks-cni` | is Ready, and while it runs no other pod gets a network on its node |
//! | `kills-node` | is Ready for a moment, and then its node stops answering |
//!
//! A host has every directory whose path does not contain `missing`. All of a pod's containers share one state.
//!
//! `world` holds what tests can change, `start` what keeps a pod from starting, `containers` what happens once it
//! has, and `report` the writes.

mod containers;
mod report;
mod start;
mod world;

pub use world::World;

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::{WatchStreamExt, watcher, watcher::Event};
use serde_json::{Value, json};
use tokio::{
    task::{AbortHandle, JoinSet},
    time::sleep,
};

use self::report::Status;
use crate::{Api, items, path_of, text};

/// How long a passing state lasts, and how soon an obstacle is looked at again.
const MOMENT: Duration = Duration::from_millis(300);

pub async fn run(api: Api, world: Arc<Mutex<World>>) {
    // Pods on other nodes belong to the benchmark, which writes their status itself.
    let config = watcher::Config::default().fields("spec.nodeName!=,spec.nodeName!=unattended");
    let mut events = pin!(watcher(kube::Api::<Pod>::all(api.client.clone()), config).default_backoff());
    let (mut tasks, mut lives, mut ending) = (JoinSet::new(), HashMap::<_, AbortHandle>::new(), HashSet::new());
    while let Some(event) = events.next().await {
        let (pod, is_gone) = match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => (json!(pod), false),
            Ok(Event::Delete(pod)) => (json!(pod), true),
            _ => continue,
        };
        let uid = text(&pod["metadata"]["uid"]).to_owned();
        let is_leaving = pod["metadata"]["deletionTimestamp"].is_string();
        let life = Life { api: api.clone(), world: world.clone(), pod, readiness: None };
        if is_gone || is_leaving {
            lives.remove(&uid).inspect(|life| life.abort());
        }
        if is_gone {
            ending.remove(&uid);
        } else if !is_leaving {
            lives.entry(uid).or_insert_with(|| tasks.spawn(life.live()));
        } else if ending.insert(uid) {
            tasks.spawn(life.end());
        }
        while tasks.try_join_next().is_some() {}
    }
}

/// One pod on its node.
struct Life {
    api: Api,
    world: Arc<Mutex<World>>,
    pod: Value,
    /// What was last reported of the Ready condition, and since when it has been so.
    readiness: Option<(bool, String)>,
}

impl Life {
    async fn live(mut self) {
        self.start().await;
        self.run_containers().await;
    }

    async fn end(mut self) {
        let container = &self.pod["status"]["containerStatuses"][0];
        if container["state"]["waiting"].is_object() && container["lastState"]["terminated"].is_null() {
            let message = "The container could not be located when the pod was terminated";
            let exit = json!({"reason": "ContainerStatusUnknown", "exitCode": 137, "message": message});
            self.report(Status::creating()).await;
            self.report(Status::new("Failed", json!({"terminated": exit}))).await;
        } else if !self.is_probe() {
            let began = std::time::Instant::now();
            while began.elapsed() < self.stop_time() {
                sleep(Duration::from_millis(100)).await;
            }
        }
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.pod["metadata"]["uid"]}});
        self.insist("DELETE", &path_of(&self.pod), options).await;
    }

    fn stop_time(&self) -> Duration {
        self.world().stop_times.get(self.node()).copied().unwrap_or_default()
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    fn node(&self) -> &str {
        text(&self.pod["spec"]["nodeName"])
    }

    fn containers(&self) -> impl Iterator<Item = &Value> {
        items(&self.pod["spec"]["containers"])
    }

    fn is_probe(&self) -> bool {
        self.pod["spec"]["containers"][0]["command"] == json!(["/dev/null"])
    }

    /// Such as `agent-7d5fp_team-1(173c25e0-...)`.
    fn full_name(&self) -> String {
        let [name, namespace, uid] = ["name", "namespace", "uid"].map(|key| text(&self.pod["metadata"][key]));
        format!("{name}_{namespace}({uid})")
    }
}

fn has_tag(container: &Value, tag: &str) -> bool {
    text(&container["image"]).rsplit(':').next().unwrap_or_default().contains(tag)
}
