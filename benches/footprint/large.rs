//! The cost of work on large clusters, at a size and at ten times that size.

use std::{
    ops::Range,
    sync::mpsc::{RecvTimeoutError, Sender, channel},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use testbed::{
    Bed, Proxy, in_seconds,
    jams::daemon_set::{DaemonSet, container, manifest},
    until,
};

use crate::{
    compare,
    contenders::{Operator, mebibytes},
    in_parallel,
    traffic::{self, Traffic},
};

const MINUTE: Duration = Duration::from_secs(60);
/// A kubelet with nothing new to say posts its node's status this often.
const HEARTBEAT: Duration = Duration::from_secs(300);
const NAMESPACES: usize = 25;
/// Only the first nodes have neighbours, since two cores cannot serve 90,000 pods.
const CROWDED_NODES: usize = 300;
const NEIGHBOURS: usize = 30;

/// Makes a node 12 KB.
pub fn fill_node(bed: &Bed, name: &str) {
    let image = |number: usize| {
        let name = format!("registry.example/platform/component-{number}");
        json!({"names": [format!("{name}@sha256:{number:064}"), format!("{name}:v1.{number}.0")], "sizeBytes": 123_456_789})
    };
    let labels: Value = (0..16).map(|it| (format!("topology.example.com/label-{it}"), format!("value-{it}"))).collect();
    let path = format!("/api/v1/nodes/{name}");
    bed.api.patch(&path, json!({"metadata": {"labels": labels}}));
    bed.api.set_status(&path, json!({"images": (0..48).map(image).collect::<Value>()}));
}

/// A spec that makes a pod 8 KB.
pub fn pod_spec(tag: &str) -> Value {
    let variables: Value =
        (0..32).map(|it| json!({"name": format!("SETTING_{it}"), "value": "v".repeat(24)})).collect();
    container(tag, json!({"env": variables}))
}

fn add_nodes(bed: &Bed, numbers: Range<usize>) {
    in_parallel(numbers, |number| {
        let name = format!("node-{number}");
        if number >= 3 {
            bed.add_node(&name);
        }
        fill_node(bed, &name);
    });
}

fn add_neighbours(bed: &Bed) {
    bed.create_namespace("neighbours");
    in_parallel(0..CROWDED_NODES * NEIGHBOURS, |number| {
        let mut spec = pod_spec("v1");
        spec["nodeName"] = format!("node-{}", number % CROWDED_NODES).into();
        let metadata = json!({"namespace": "neighbours", "name": format!("web-{number}")});
        bed.api.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
    });
    let pending = "/api/v1/namespaces/neighbours/pods?fieldSelector=status.phase=Pending&limit=1";
    until("the neighbours", || bed.api.list(pending).is_empty());
}

/// They go on until the sender is dropped.
fn send_heartbeats(bed: &Bed, nodes: usize) -> Sender<()> {
    let (api, (running, stopped)) = (bed.api.clone(), channel());
    let since = in_seconds(-3600);
    thread::spawn(move || {
        for number in (0..nodes).cycle() {
            let began = Instant::now();
            let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": since, "lastHeartbeatTime": in_seconds(0)});
            let _ = api.attempt(
                "PATCH",
                &format!("/api/v1/nodes/node-{number}/status"),
                &json!({"status": {"conditions": [ready]}}),
            );
            let pause = (HEARTBEAT / nodes as u32).saturating_sub(began.elapsed());
            if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    });
    running
}

fn during(proxy: &Proxy, work: impl FnOnce()) -> Traffic {
    let before = Traffic::so_far(proxy);
    work();
    Traffic::so_far(proxy) - before
}

fn report(measure: &str, ours: Traffic, floor: Traffic) {
    compare(measure, "KB", ours.kilobytes, "floor", floor.kilobytes);
    compare("The same", "requests", ours.requests, "floor", floor.requests);
}

/// Waits for a count to reach its goal, for as long as it keeps growing.
pub fn await_count(what: &str, goal: usize, count: impl Fn() -> usize) {
    let mut reached = count();
    while reached < goal {
        until(what, || count() > reached);
        reached = count();
    }
}

pub fn daemon_set(bed: &Bed) {
    let mut set = manifest(&bed.namespace, "agent");
    set["spec"]["template"]["spec"] = pod_spec("v1");
    let (mut added, agent) = (0, DaemonSet::named(bed, "agent"));
    for nodes in [CROWDED_NODES, 1500, 3000] {
        add_nodes(bed, added..nodes);
        if added == 0 {
            bed.api.create(set.clone());
            add_neighbours(bed);
        }
        added = nodes;
        await_count("the pods", nodes, || agent.get()["status"]["numberReady"].as_u64().unwrap_or(0) as usize);
        agent.change(pod_spec(&format!("v{nodes}")));
        let _heartbeats = send_heartbeats(bed, nodes);
        let pods = format!("/api/v1/namespaces/{}/pods", bed.namespace);
        let floor = Traffic::floor(bed, &["/api/v1/nodes", &pods]);

        let proxy = Proxy::for_operator(bed);
        let rules = json!([{"problem": "OnDeleteRolloutStalled", "for": "0s", "actions": ["ReplacePods"]}]);
        let policy = bed.policy("roll", json!({"match": {"names": ["agent"]}, "rules": rules}));
        let process = Operator::Unsnag.start(bed, &proxy.kubeconfig);
        bed.await_record("agent", "Observed");
        let [first, rest] = [(); 2].map(|()| during(&proxy, || sleep(MINUTE)));
        report(&format!("An Observed record in its second minute, {nodes} nodes"), rest, floor);
        compare("Heartbeats in that minute", "KB", rest.node_watch_kilobytes, "its first", first.node_watch_kilobytes);

        bed.api.patch(&policy, json!({"spec": {"mode": "Enforce"}}));
        let evictions = || proxy.log().iter().filter(|request| request.path.contains("/eviction")).count();
        await_count("an eviction", 2, evictions);
        let before = proxy.log().len();
        let one_pod = during(&proxy, || await_count("an eviction", 3, evictions));
        crate::pods::print_commonest(&proxy.log().split_off(before));
        report(&format!("One replaced pod, {nodes} nodes"), one_pod, floor);
        compare("Heartbeats meanwhile", "KB", one_pod.node_watch_kilobytes, "floor", floor.kilobytes);
        compare("The pods of its node", "KB", one_pod.one_node_kilobytes, "floor", floor.kilobytes);
        let peak = mebibytes(&process, "VmHWM");
        compare(&format!("Peak memory, 1 stalled DaemonSet, {nodes} nodes"), "MiB", peak, "floor", floor.mebibytes());
        bed.api.delete(&policy);
        until("the record to close", || bed.records().iter().all(|record| record["status"]["closedAt"].is_string()));
    }
}

fn block_deployment(bed: &Bed, number: usize) {
    let mut deployment = manifest(&format!("apps-{}", number % NAMESPACES), &format!("web-{number}"));
    deployment["kind"] = "Deployment".into();
    deployment["spec"]["template"]["spec"] = pod_spec("missing");
    bed.api.create(deployment);
}

pub fn deployments(bed: &Bed) {
    add_nodes(bed, 0..300);
    (0..NAMESPACES).for_each(|number| bed.create_namespace(&format!("apps-{number}")));
    let _heartbeats = send_heartbeats(bed, 300);
    let rules = json!([{"problem": "RolloutBlocked", "for": "0s"}, {"problem": "OnDeleteRolloutStalled", "for": "0s"}]);
    bed.policy("observe", json!({"rules": rules}));
    let mut added = 0;
    for size in [50, 500] {
        in_parallel(added..size, |number| block_deployment(bed, number));
        added = size;
        let backing_off = || bed.api.get("/api/v1/pods").to_string().matches("ImagePullBackOff").count();
        await_count("the pulls to fail", size, backing_off);
        let kinds = [
            "/api/v1/nodes",
            "/api/v1/pods",
            "/api/v1/events",
            "/apis/apps/v1/deployments",
            "/apis/apps/v1/replicasets",
        ];
        let floor = Traffic::floor(bed, &kinds);

        let proxy = Proxy::for_user(bed, "admin");
        traffic::diagnose(bed, &proxy);
        report(&format!("`diagnose -A`, {size} blocked Deployments"), Traffic::so_far(&proxy), floor);

        let proxy = Proxy::for_operator(bed);
        let process = Operator::Unsnag.start(bed, &proxy.kubeconfig);
        let sent = || proxy.log().iter().filter(|it| it.method == "POST" && it.resource().ends_with("/events")).count();
        await_count("the records", size, sent);
        report("Opening their records", Traffic::so_far(&proxy), floor);
        report("Those records for a minute", during(&proxy, || sleep(MINUTE)), floor);
        compare("Peak memory with them", "MiB", mebibytes(&process, "VmHWM"), "floor", floor.mebibytes());
        compare("A new jam meanwhile, to its record", "ms", time_to_record(bed, size), "floor", time_to_list(bed));

        drop(process);
        bed.api.delete(&format!("/apis/apps/v1/namespaces/apps-0/deployments/web-{}", size * NAMESPACES));
        bed.api.delete("/apis/unsnag.dev/v1alpha1/remediations");
    }
}

fn time_to_record(bed: &Bed, size: usize) -> f64 {
    let (records, began) = (bed.api.watch("/apis/unsnag.dev/v1alpha1/remediations"), Instant::now());
    block_deployment(bed, size * NAMESPACES);
    let name = format!("web-{}", size * NAMESPACES);
    let is_it = |record: &Value| record["spec"]["target"]["name"] == name && record["status"]["phase"] == "Observed";
    let (opened, _) = records.iter().find(|(_, record)| is_it(record)).expect("its record");
    (opened - began).as_secs_f64() * 1000.0
}

fn time_to_list(bed: &Bed) -> f64 {
    let began = Instant::now();
    Traffic::floor(bed, &["/api/v1/nodes", "/api/v1/namespaces/apps-0/pods"]);
    began.elapsed().as_secs_f64() * 1000.0
}
