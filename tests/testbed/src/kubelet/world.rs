//! The registry and the state of each host, and how a test changes them.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};

use crate::{Plane, in_seconds, path_of};

pub(super) const NO_CNI: &str = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady \
    message:Network plugin returns error: cni plugin not initialized";

#[derive(Default)]
pub struct World {
    pub(super) registry: HashMap<String, Answer>,
    /// By node and image, the pull secrets that it was pulled with.
    pub(super) cached: HashMap<(String, String), HashSet<String>>,
    pub(super) dead_nodes: HashSet<String>,
    pub(super) broken_networks: HashMap<String, Network>,
    /// By image. Any other is reported with no digest.
    pub(super) digests: HashMap<String, String>,
    pub(super) stop_times: HashMap<String, Duration>,
}

/// Lasts as long as the pod that causes it, also if that is deleted before it has reported that it runs.
pub(super) struct BrokenNetwork(Arc<Mutex<World>>, String);

impl BrokenNetwork {
    pub(super) fn on(world: Arc<Mutex<World>>, node: &str) -> Self {
        world.lock().unwrap().broken_networks.insert(node.to_owned(), Network::Failing);
        Self(world, node.to_owned())
    }
}

impl Drop for BrokenNetwork {
    fn drop(&mut self) {
        self.0.lock().unwrap().broken_networks.remove(&self.1);
    }
}

/// What the registry says to a pull.
#[derive(Clone, Copy)]
pub(super) enum Answer {
    Served,
    NotFound,
    Unauthorized,
}

#[derive(Clone, Copy)]
pub(super) enum Network {
    Absent,
    Failing,
}

impl World {
    pub fn forget_images(&mut self) {
        self.registry.clear();
        self.cached.clear();
    }

    pub fn reset_hosts(&mut self) {
        self.dead_nodes.clear();
        self.broken_networks.clear();
        self.stop_times.clear();
    }
}

/// The status of a node whose kubelet stopped answering this many seconds ago.
pub(super) fn silent_for(seconds: i64) -> Value {
    json!({"conditions": [{
        "type": "Ready", "status": "Unknown", "lastTransitionTime": in_seconds(-seconds),
        "reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status.",
    }]})
}

impl Plane {
    pub fn push_image(&self, image: &str) {
        self.world().registry.insert(image.to_owned(), Answer::Served);
    }

    /// Nodes that have it keep it.
    pub fn lose_image(&self, image: &str) {
        self.world().registry.insert(image.to_owned(), Answer::NotFound);
    }

    /// The registry accepts no credentials for it.
    pub fn refuse_image(&self, image: &str) {
        self.world().registry.insert(image.to_owned(), Answer::Unauthorized);
    }

    pub fn cache_image(&self, node: &str, image: &str) {
        self.world().cached.entry((node.to_owned(), image.to_owned())).or_default();
    }

    pub fn kill_node(&self, name: &str) {
        self.world().dead_nodes.insert(name.to_owned());
        self.api.set_status(&format!("/api/v1/nodes/{name}"), silent_for(600));
    }

    /// Deletes the node, and then its pods, as the pod garbage collector would.
    pub fn remove_node(&self, name: &str) {
        self.api.delete(&format!("/api/v1/nodes/{name}"));
        for pod in self.api.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName={name}")) {
            self.api.delete(&format!("{}?gracePeriodSeconds=0", path_of(&pod)));
        }
    }

    /// The node is not Ready, yet its kubelet lives, and starts hostNetwork pods.
    pub fn remove_cni(&self, node: &str) {
        self.world().broken_networks.insert(node.to_owned(), Network::Absent);
        let ready = json!({"type": "Ready", "status": "False", "reason": "KubeletNotReady", "message": NO_CNI, "lastTransitionTime": in_seconds(-600)});
        self.api.set_status(&format!("/api/v1/nodes/{node}"), json!({"conditions": [ready]}));
        self.taint_node(node, "node.kubernetes.io/not-ready");
    }

    /// The node stays Ready, and starts only hostNetwork pods.
    pub fn break_cni(&self, node: &str) {
        self.world().broken_networks.insert(node.to_owned(), Network::Failing);
    }

    pub fn set_digest(&self, image: &str, digest: &str) {
        self.world().digests.insert(image.to_owned(), format!("registry.example/any@sha256:{digest}"));
    }

    /// How long a deleted pod that has run stays Terminating there. It also holds for those that are stopping now.
    pub fn set_stop_time(&self, node: &str, time: Duration) {
        self.world().stop_times.insert(node.to_owned(), time);
    }
}
