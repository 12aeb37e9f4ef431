//! Edits for a [`World`](super::World) that make the DaemonSet `agent`, its nodes `node-0`… and its pods.

use serde_json::{Value, json};

pub const KEY: &str = "DaemonSet/agent";

pub const PROBE_LABEL: &str = "unsnag.dev/probe";
pub const NETWORK_PROBE: &str = "unsnag-probe-net-";
pub const RESTORED_LABEL: &str = "unsnag.dev/restored";

/// Makes the change one that needs no probe, since the pods are on the host's network.
pub const SAME_IMAGE: &str = "Pod/old-* {spec: {containers: [{name: agent, image: 'r.example/agent:new'}]}};";

/// Has every probe pull its image.
pub const PULLED: &str =
    "Pod/unsnag-probe-* {status: {containerStatuses: [{name: image-0, state: {terminated: {reason: StartError}}}]}}";

/// Under OnDelete, with the pods `old-0`… on a revision that has been replaced.
pub fn stalled(nodes: usize) -> String {
    let owner = "ownerReferences: [{kind: DaemonSet, name: agent, uid: agent, controller: true}]";
    let revision = |(number, hash)| {
        let labels = format!("labels: {{app: agent, controller-revision-hash: {hash}}}");
        let data = format!("data: {{spec: {{{}}}}}", template(hash));
        format!("ControllerRevision/{hash} {{metadata: {{{labels}, {owner}}}, revision: {number}, {data}}};")
    };
    let set = format!(
        "DaemonSet/agent {{status: {{observedGeneration: current}}, spec: {{
          selector: {{matchLabels: {{app: agent}}}}, updateStrategy: {{type: OnDelete}}, {}}}}};",
        template("new")
    );
    let entries = (0..nodes).map(|index| node(index) + &pod("old", index, "08:00:00"));
    [(1, "old"), (2, "new")].map(revision).into_iter().chain([set]).chain(entries).collect()
}

fn template(revision: &str) -> String {
    format!("template: {{metadata: {{labels: {{app: agent}}}}, spec: {{{}}}}}", spec(revision))
}

fn spec(revision: &str) -> String {
    format!("hostNetwork: true, containers: [{{name: agent, image: 'r.example/agent:{revision}'}}]")
}

pub fn node(index: usize) -> String {
    format!(
        "Node/node-{index} {{status: {{allocatable: {{cpu: 2, pods: 110}},
          nodeInfo: {{operatingSystem: linux, architecture: amd64}}, conditions: [{{type: Ready, status: True}}]}}}};"
    )
}

/// A pod of the revision `old` or `new`, created and Ready at a time.
pub fn pod(revision: &str, node: usize, since: &str) -> String {
    let spec = spec(revision);
    format!(
        "Pod/{revision}-{node} {{
          metadata: {{creationTimestamp: {since}, labels: {{app: agent, controller-revision-hash: {revision}}},
            ownerReferences: [{{kind: DaemonSet, name: agent, uid: agent, controller: true}}]}},
          spec: {{nodeName: node-{node}, {spec}}},
          status: {{phase: Running, conditions: [{{type: Ready, status: True, lastTransitionTime: {since}}}]}}}};"
    )
}

/// Makes a pod unready, with its container waiting for a reason.
pub fn waiting(pod: &str, reason: &str, message: &str) -> String {
    let status = json!({"name": "agent", "state": {"waiting": {"reason": reason, "message": message}}});
    format!("Pod/{pod} {};", json!({"status": {"phase": "Pending", "conditions": [], "containerStatuses": [status]}}))
}

/// The node that a pod is bound or pinned to.
pub fn node_of(pod: &Value) -> &str {
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let pinned = &required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0];
    pod["spec"]["nodeName"].as_str().or(pinned.as_str()).unwrap()
}

/// What the DaemonSet controller would count. A test overrides those that are to differ.
pub(super) fn counters<'a>(pods: impl Iterator<Item = &'a Value>) -> Value {
    let pods: Vec<_> = pods.filter(|it| it["metadata"]["labels"]["app"] == "agent").collect();
    let count = |pointer, value: Value| pods.iter().filter(|pod| pod.pointer(pointer) == Some(&value)).count();
    json!({
        "desiredNumberScheduled": pods.len(),
        "currentNumberScheduled": pods.len(),
        "updatedNumberScheduled": count("/metadata/labels/controller-revision-hash", json!("new")),
        "numberUnavailable": pods.len() - count("/status/conditions/0/status", json!(true)),
    })
}
