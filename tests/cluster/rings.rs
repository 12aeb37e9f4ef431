//! A hub and three managed clusters in two rings, each a real control plane. One set of them serves every scene.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testbed::{
    Bed, Fault, Managed, Operator, Proxy, condition, items, jams::daemon_set::DaemonSet, register_cluster, text, until,
};

use crate::{PROGRAM, name, rolling};

const BAKE: SignedDuration = SignedDuration::from_secs(5);
const FLAGS: [&str; 1] = ["--clusters=secret,argo-cd"];

struct Scene {
    hub: Bed,
    canaries: [Managed; 2],
    prod: Managed,
    operator: Option<Operator>,
    policy: String,
}

fn writes(cluster: &Managed) -> usize {
    cluster.bed.audit_log().iter().filter(|request| request.touches_a_target()).count()
}

fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

impl Scene {
    fn all(&self) -> [&Managed; 3] {
        [&self.canaries[0], &self.canaries[1], &self.prod]
    }

    fn kill_the_leader(&mut self) {
        self.operator = None;
        self.operator = Some(self.hub.operator(&FLAGS));
    }

    fn ring(&self, position: usize) -> Value {
        self.hub.api.get(&self.policy)["status"]["rings"][position].take()
    }

    fn forget_requests(&self) {
        self.all().iter().for_each(|cluster| cluster.bed.clear_audit_log());
    }
}

testbed::series! {
    in_order: Scene = set_up;
    each_kind_of_policy_keeps_to_its_clusters,
    a_good_version_waits_for_every_canary_and_the_bake,
    a_bad_version_costs_one_pod_in_one_cluster,
    one_approval_serves_a_ring_and_only_a_hot_fix_passes_one,
    a_canary_that_is_rolled_back_stops_a_running_repair,
    a_silent_watch_opens_no_ring,
    a_cluster_that_goes_takes_its_record_along,
}

fn set_up() -> Scene {
    let hub = Bed::bare(PROGRAM);
    hub.install("access.workloads=Repair,clusters.sources={secret,argo-cd}");
    let [first, second, prod] = [("first", "dev"), ("second", "dev"), ("prod", "prod")]
        .map(|(name, env)| Managed::start(PROGRAM, &hub, name, env));
    Scene { hub, canaries: [first, second], prod, operator: None, policy: String::new() }
}

fn each_kind_of_policy_keeps_to_its_clusters(scene: &mut Scene) {
    let hub = &scene.hub;
    hub.create_namespace("system");
    hub.api.create(testbed::jams::daemon_set::manifest("system", "agent"));
    let on_hub = DaemonSet::in_namespace(hub, "system", "agent").ready();
    on_hub.change(testbed::jams::daemon_set::container("v2", json!({})));
    register_cluster(hub, "itself", "dev", &hub.kubeconfig(hub.url(), &hub.token("workload")));
    let prod = scene.prod.bed.kubeconfig(scene.prod.bed.url(), &scene.prod.bed.service_account_token());
    register_cluster(hub, "prod-again", "prod", &prod);
    [&scene.canaries[0], &scene.prod].iter().for_each(|cluster| cluster.upgrade("v2"));

    let local = hub.policy("cni", rolling("ReplacePods", json!({"mode": "Approve"})));
    scene.operator = Some(hub.operator(&[
        FLAGS[0],
        "--leader-elect",
        "--leader-elect-namespace=unsnag",
        "--leader-elect-lease-duration=9s",
    ]));
    hub.await_record("agent", "Waiting/AwaitingApproval");
    assert!(scene.all().iter().all(|cluster| cluster.bed.audit_log().is_empty()), "no ring selects them yet");
    hub.api.delete(&local);
    hub.await_record("agent", "Dropped");

    let report = hub.unsnag(&["diagnose", "--clusters", "secret", "daemonset"]);
    assert!(report.code == 1 && report.out.contains("DaemonSet system/agent in 3 clusters"), "{report:?}");
    assert_eq!(report.out.matches("OnDeleteStrategy").count(), 1, "{}", report.out);

    let ring = |name: &str, env: &str| json!({"name": name, "selector": {"matchLabels": {"env": env}}, "bake": format!("{}s", BAKE.as_secs())});
    let spec = json!({
        "match": {"namespaces": ["system"], "names": ["agent"]},
        "rollout": {"soak": "1s", "onFailure": "Restore"},
        "limits": {"maxConcurrent": 10, "maxFailed": 1, "maxAttempts": 20, "maxPerHour": 100},
        "rings": [ring("canary", "dev"), ring("prod", "prod")],
    });
    scene.policy = hub.multi_cluster_policy("cni", rolling("ReplacePods", spec));
    let record = scene.canaries[0].await_record(hub, "Succeeded", "");
    assert_eq!(record["metadata"]["labels"]["unsnag.dev/install"], "unsnag.clusters");
    until("the rings' counts", || scene.ring(0)["healthy"] == 2 && scene.ring(1)["stuck"] == 1);
    assert_eq!((scene.ring(0)["unreachable"].take(), scene.ring(1)["healthy"].take()), (json!(0), json!(0)));
    assert!(hub.changes().iter().all(|request| request.name == "unsnag") && on_hub.working("v1").len() == 3);
    let events = format!("/api/v1/namespaces/{}/events?fieldSelector=involvedObject.name=first", hub.namespace);
    until("an Event on the cluster's Secret", || {
        hub.api.list(&events).iter().any(|it| it["reason"] == "RemediationSucceeded")
    });
}

fn a_good_version_waits_for_every_canary_and_the_bake(scene: &mut Scene) {
    scene.prod.await_record(
        &scene.hub,
        "Waiting/AwaitingRing",
        "second does not have this change yet, and runs agent:v1",
    );
    let standby = scene.hub.operator(&[
        FLAGS[0],
        "--leader-elect",
        "--leader-elect-namespace=unsnag",
        "--leader-elect-lease-duration=9s",
    ]);
    scene.operator = Some(standby);

    let closed_port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    scene.canaries[1].move_to(&scene.hub, &format!("https://{closed_port}"));
    scene.prod.await_record(&scene.hub, "Waiting/AwaitingRing", "second cannot be read");
    scene.kill_the_leader();
    until("the status to name it", || scene.ring(0)["clusters"][0]["state"] == "Unreachable");
    let Scene { hub, canaries: [_, second], .. } = &*scene;
    until("the counts", || hub.unsnag(&["status"]).ok().contains("ring canary: 1 unreachable, 1 healthy"));

    second.upgrade("v2");
    second.move_to(hub, second.bed.url());
    let proved_at = time(&second.await_record(hub, "Succeeded", "")["status"]["closedAt"]) + BAKE;
    scene.kill_the_leader();
    until("the first write in the second ring", || writes(&scene.prod) > 0);
    assert!(Timestamp::now() >= proved_at);
    scene.prod.await_record(&scene.hub, "Succeeded", "");
    assert!(scene.all().iter().all(|cluster| cluster.agent.working("v2").len() == 3));
}

fn a_bad_version_costs_one_pod_in_one_cluster(scene: &mut Scene) {
    scene.forget_requests();
    let working = |scene: &Scene| {
        scene.all().iter().flat_map(|it| it.agent.working("v2")).collect::<std::collections::BTreeSet<_>>()
    };
    let before = working(scene);
    scene.hub.api.patch(&scene.policy, json!({"spec": {"rollout": {"soak": "5s"}}}));
    scene.operator = None;
    scene.all().iter().for_each(|cluster| cluster.upgrade("crash"));
    scene.kill_the_leader();
    let has_evicted =
        |cluster: &Managed| cluster.bed.changes().iter().any(|request| request.resource == "pods/eviction");
    let lead = testbed::find("the first eviction", || scene.canaries.iter().position(has_evicted));
    scene.kill_the_leader();

    let Scene { hub, canaries, prod, .. } = &*scene;
    let (lead, other) = (&canaries[lead], &canaries[1 - lead]);
    let failed = lead.await_record(hub, "Failed/Restored", "");
    let mut contexts = hub.kubeconfig(hub.url(), &hub.token("admin"));
    for (list, entry) in [
        ("clusters", json!({"name": "edge", "cluster": {"server": lead.bed.url()}})),
        ("contexts", json!({"name": "my-edge", "context": {"cluster": "edge"}})),
    ] {
        contexts[list].as_array_mut().unwrap().push(entry);
    }
    let shown = hub.unsnag_with(&hub.write("contexts", &contexts.to_string()), &["explain", name(&failed)]).ok();
    assert!(shown.contains("--context my-edge") && !shown.contains(&format!("--context {}", lead.name)), "{shown}");
    other.await_record(hub, "Waiting/Halted", "");
    prod.await_record(hub, "Waiting/AwaitingRing", "has failed");
    until("the halt", || condition(&hub.api.get(&scene.policy), "Halted")["status"] == "True");
    assert_eq!(before.difference(&working(scene)).count(), 1);
    assert_eq!(
        (writes(other), writes(prod)),
        (0, 0),
        "{:?}",
        Vec::from_iter(other.bed.audit_log().iter().filter(|it| it.touches_a_target()))
    );
    assert!(scene.all().iter().all(|cluster| cluster.agent.working("v2").len() == 3));
    let metrics = scene.operator.as_ref().unwrap().metrics();
    assert!(metrics.contains(&format!(r#"cluster="{}",target="DaemonSet system/agent""#, lead.name)), "{metrics}");

    scene.all().iter().for_each(|cluster| cluster.upgrade("v2"));
    scene.all().iter().for_each(|cluster| drop(cluster.await_record(hub, "Resolved", "")));
}

fn one_approval_serves_a_ring_and_only_a_hot_fix_passes_one(scene: &Scene) {
    let Scene { hub, canaries, prod, .. } = scene;
    let mut rings = hub.api.get(&scene.policy)["spec"]["rings"].take();
    (rings[0]["mode"], rings[0]["bake"]) = ("Approve".into(), "1h".into());
    hub.api.patch(&scene.policy, json!({"spec": {"rings": rings, "rollout": {"soak": "0s"}}}));
    scene.all().iter().for_each(|cluster| cluster.upgrade("v3"));
    let records = canaries.each_ref().map(|cluster| cluster.await_record(hub, "Waiting/AwaitingApproval", ""));

    hub.unsnag(&["pause", "cni", "--reason", "a look first"]).ok();
    prod.await_record(hub, "Waiting/Suspended", "paused by admin (a look first)");
    let held = prod.record(hub);
    hub.unsnag(&["approve", name(&held), "--yes"]).ok();
    hub.unsnag(&["resume", "--all"]).ok();
    canaries.iter().for_each(|cluster| drop(cluster.await_record(hub, "Waiting/AwaitingApproval", "")));
    let listed = hub.unsnag(&["approve", name(&records[0]), "--ring", "--yes"]).ok();
    assert!(listed.contains(name(&records[1])) && !listed.contains(name(&held)), "{listed}");
    let [one, two] =
        canaries.each_ref().map(|cluster| cluster.await_record(hub, "Succeeded", "")["status"]["attempts"][0].take());
    assert!(time(&one["endedAt"]) <= time(&two["startedAt"]) || time(&two["endedAt"]) <= time(&one["startedAt"]));

    prod.await_record(hub, "Waiting/AwaitingRing", "bakes until");
    assert_eq!(writes(prod), 0);
    assert_eq!(hub.unsnag(&["approve", name(&held), "--ring", "--yes"]).code, 2);
    assert!(hub.unsnag(&["approve", name(&held), "--yes"]).ok().contains("hot fix"));
    prod.await_record(hub, "Succeeded", "");
}

fn a_canary_that_is_rolled_back_stops_a_running_repair(scene: &Scene) {
    let Scene { hub, canaries: [first, second], prod, .. } = scene;
    hub.api.patch(&second.secret, json!({"metadata": {"annotations": {"unsnag.dev/ignore": "true"}}}));
    let mut rings = hub.api.get(&scene.policy)["spec"]["rings"].take();
    (rings[0]["mode"], rings[0]["bake"]) = (Value::Null, "1s".into());
    hub.api.patch(&scene.policy, json!({"spec": {"rings": rings, "rollout": {"soak": crate::LONG_SOAK}}}));
    prod.agent.age_pods();
    [first, prod].iter().for_each(|cluster| cluster.upgrade("v5"));
    until("the first new pod in the second ring", || {
        first.agent.age_pods();
        prod.agent.working("v5").len() == 1
    });
    first.upgrade("v3");
    first.await_record(hub, "Running", "");
    prod.agent.age_pods();
    prod.await_record(hub, "Waiting/AwaitingRing", "does not have this change yet");
    assert_eq!(prod.agent.working("v3").len(), 2);

    rings[0]["bake"] = "1h".into();
    hub.api.patch(&scene.policy, json!({"spec": {"rings": rings, "rollout": {"soak": "0s"}}}));
}

/// The canary dies during its bake, and its watch does not tell.
fn a_silent_watch_opens_no_ring(scene: &Scene) {
    let Scene { hub, canaries: [first, _], prod, .. } = scene;
    let proxy = Proxy::for_operator(&first.bed);
    first.move_to(hub, &proxy.url);
    until("the new connection", || !proxy.log().is_empty());
    let mut rings = hub.api.get(&scene.policy)["spec"]["rings"].take();
    [first, prod].iter().for_each(|cluster| cluster.upgrade("v6"));
    prod.await_record(hub, "Waiting/AwaitingRing", "bakes until");

    proxy.on_reads(|_| Fault::Refuse(503));
    scene.forget_requests();
    rings[0]["bake"] = "0s".into();
    hub.api.patch(&scene.policy, json!({"spec": {"rings": rings}}));
    prod.await_record(hub, "Waiting/AwaitingRing", "first cannot be read");
    assert!(prod.bed.changes().iter().all(|request| request.verb == "delete" && request.resource == "leases"));
}

fn a_cluster_that_goes_takes_its_record_along(scene: &Scene) {
    let hub = &scene.hub;
    hub.api.delete(&format!("/api/v1/namespaces/{}/secrets", hub.namespace));
    scene.prod.await_record(hub, "Dropped", "");
    until("empty rings", || {
        items(&hub.api.get(&scene.policy)["status"]["rings"]).all(|ring| ring["stuck"] == 0 && ring["unreachable"] == 0)
    });
    scene.prod.agent.assert_left_clean();
}
