mod advice;
mod aftermath;
mod bake;
mod choice;
mod diagnosis;
mod messages;
mod node_check;
mod nodes;
mod probes;
mod proofs;
mod rehearsal;
mod repair;
mod restore;
mod silence;
mod simulation;
mod stateful_sets;

use crate::{
    api::{
        Action::{self, ReplacePods, RollingUpdate},
        Problem,
    },
    cluster::Resource,
    objects::{Budget, PRIORITY_CLASSES, Quota},
    testing::{
        Harness, World,
        daemon_set::{KEY as SET, SAME_IMAGE, node, pod, stalled, waiting},
    },
};

const BOTH: [Action; 2] = [RollingUpdate, ReplacePods];
const DEAD: &str = "{status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: 09:00:00}]}}";
const TAINTED: &str = "{spec: {taints: [{key: dedicated, value: db, effect: NoSchedule}]}}";

/// Three nodes, each with an old pod.
fn on_delete(problem: Problem) -> World {
    World::new(problem, "DaemonSet/agent", &[Budget::KIND, Quota::KIND, &PRIORITY_CLASSES]).with(&stalled(3))
}

/// A stall whose repair needs no probe.
fn world(edits: &str) -> World {
    on_delete(Problem::OnDeleteRolloutStalled).with(SAME_IMAGE).with(edits)
}

fn first_change(action: Action) -> &'static str {
    if action == RollingUpdate { "patch DaemonSet, acting" } else { "create Lease, evict old-0, verifying" }
}

/// A repair that has made its first change.
fn begun(action: Action, edits: &str, policy: &str) -> Harness {
    let mut repair = world(edits).repair(action, policy);
    assert_eq!(repair.run(), first_change(action));
    repair
}

/// The same, once `old-0` is gone.
fn emptied(action: Action, edits: &str, policy: &str) -> Harness {
    let mut repair = begun(action, edits, policy);
    repair.after(if action == RollingUpdate { "Pod/old-0 null" } else { "" });
    repair
}

/// The write that takes back what the action leaves.
fn undo(action: Action) -> &'static str {
    if action == RollingUpdate { "patch DaemonSet" } else { "delete Lease" }
}

/// What both actions come to: `goes` if they make their first change, and otherwise the outline of the run.
fn outcome(world: &World, policy: &str) -> String {
    let [rolling, replacing] = BOTH.map(|action| match world.clone().repair(action, policy).run() {
        run if run == first_change(action) => "goes".to_owned(),
        run => run,
    });
    if rolling == replacing { rolling } else { format!("{rolling} | {replacing}") }
}

fn template(spec: &str) -> String {
    format!("{SET} {{spec: {{template: {{spec: {{{spec}}}}}}}}};")
}

fn container(fields: &str) -> String {
    template(&format!("containers: [{{name: agent, image: 'r.example/agent:new', {fields}}}]"))
}

/// Gives the old pods and their revision these fields.
fn formerly(spec: &str) -> String {
    format!(
        "Pod/old-* {{spec: {{{spec}}}}}; ControllerRevision/old {{data: {{spec: {{template: {{spec: {{{spec}}}}}}}}}}};"
    )
}

/// A successor that crashes.
fn crashing(node: usize) -> String {
    pod("new", node, "10:00:00") + &waiting(&format!("new-{node}"), "CrashLoopBackOff", "")
}

/// A rolling update that has reached `new-0`, and has two old pods to go.
fn rolling() -> World {
    on_delete(Problem::RolloutBlocked)
        .with("DaemonSet/agent {spec: {updateStrategy: {type: RollingUpdate}}}; Pod/old-0 null")
        .with(&pod("new", 0, "09:00:00"))
}

/// A Deployment whose one pod, `new-0`, is not bound yet. There are two nodes.
fn deployment() -> World {
    World::new(Problem::RolloutBlocked, "Deployment/web", &[]).with(&(node(0) + &node(1))).with(
        "Deployment/web {spec: {selector: {matchLabels: {app: web}}},
           status: {observedGeneration: current, replicas: 1, updatedReplicas: 1}};
         ReplicaSet/web-2 {metadata: {labels: {app: web}, annotations: {deployment.kubernetes.io/revision: '2'},
           ownerReferences: [{name: web, uid: web, controller: true}]}};
         Pod/new-0 {metadata: {labels: {app: web}, ownerReferences: [{name: web-2, uid: web-2, controller: true}]},
           spec: {containers: [{name: agent, image: 'r.example/web:2'}]}, status: {phase: Pending}}",
    )
}

/// An edit that adds a Warning about `Kind/name`.
fn warning(about: &str, clock: &str, reason: &str, message: &str) -> String {
    let (kind, name) = about.split_once('/').unwrap();
    let event = serde_json::json!({
        "type": "Warning",
        "reason": reason,
        "message": message,
        "lastTimestamp": clock,
        "involvedObject": {"kind": kind, "name": name, "uid": name},
    });
    format!("Event/{reason}-{clock} {event};")
}

fn unschedulable(message: &str) -> String {
    let condition =
        serde_json::json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    format!("Pod/new-0 {{status: {{phase: Pending, conditions: [{condition}]}}}};")
}
