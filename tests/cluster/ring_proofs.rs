//! What a canary proves for production, on a hub and two managed clusters that are real control planes.

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::{
    Bed, Fault, Managed, Operator, Proxy, find,
    jams::daemon_set::{container, image},
    text, until,
};

use crate::{PROGRAM, name, rolling};

struct Scene {
    hub: Bed,
    canary: Managed,
    prod: Managed,
    operator: Option<Operator>,
    policy: String,
}

impl Scene {
    fn start_hub(&mut self) {
        self.operator = None;
        let namespaces = format!("--cluster-namespaces={},elsewhere", self.hub.namespace);
        self.operator = Some(self.hub.operator(&["--clusters=secret,argo-cd", &namespaces]));
    }

    fn set_bake(&self, bake: &str) {
        let mut rings = self.hub.api.get(&self.policy)["spec"]["rings"].take();
        rings[0]["bake"] = bake.into();
        self.hub.api.patch(&self.policy, json!({"spec": {"rings": rings}}));
    }

    fn canary_ring(&self) -> Value {
        self.hub.api.get(&self.policy)["status"]["changes"][0]["rings"][0].clone()
    }

    /// Returns once the canary has baked it.
    fn bake(&self, spec: Value) {
        let state =
            || self.hub.api.get(&self.policy)["status"]["proofs"].as_array().and_then(|all| all.last().cloned());
        let before = find("a proof", state)["state"].take();
        self.canary.agent.change(spec);
        until("the canary's proof", || state().is_some_and(|it| it["state"] != before && it["until"].is_string()));
    }

    #[track_caller]
    fn assert_held(&self, spec: Value, words: &str) {
        let pods = || Vec::from_iter(self.prod.agent.pods().iter().map(|pod| name(pod).to_owned()));
        let before = pods();
        self.prod.agent.change(spec);
        self.prod.await_record(&self.hub, "Waiting/AwaitingRing", words);
        assert_eq!(pods(), before);
    }

    #[track_caller]
    fn assert_goes(&self, spec: Value) {
        self.prod.agent.change(spec);
        until("production to be rolled", || self.prod.agent.get()["status"]["updatedNumberScheduled"] == 3);
        self.prod.await_record(&self.hub, "Succeeded", "");
    }
}

fn with_mtu(tag: &str, mtu: &str) -> Value {
    container(tag, json!({"env": [{"name": "MTU", "value": mtu}]}))
}

testbed::series! {
    in_order: Scene = set_up;
    a_value_that_the_canary_has_not_run_is_held_and_named,
    a_digest_decides_and_not_a_name,
    a_proof_stands_when_the_canary_moves_on_and_not_when_it_goes_back,
    only_a_crash_moves_the_end_of_a_bake,
    another_namespace_cannot_move_a_cluster_to_the_first_ring,
    an_argo_cd_credential_for_one_namespace_is_enough_to_watch_it,
}

fn set_up() -> Scene {
    let hub = Bed::bare(PROGRAM);
    hub.create_namespace("elsewhere");
    hub.install(&format!("clusters.sources={{secret}},clusters.namespaces={{{},elsewhere}}", hub.namespace));
    let [canary, prod] = ["canary", "prod"].map(|name| Managed::start(PROGRAM, &hub, name, name));
    let ring = |name: &str| json!({"name": name, "selector": {"matchLabels": {"env": name}}, "bake": "1s"});
    let spec = json!({
        "match": {"namespaces": ["system"], "names": ["agent"]},
        "rollout": {"soak": "0s", "maxUnavailable": 3},
        "limits": {"maxConcurrent": 2, "maxAttempts": 20, "maxPerHour": 100},
        "rings": [ring("canary"), ring("prod")],
    });
    let policy = hub.multi_cluster_policy("cni", rolling("ReplacePods", spec));
    let mut scene = Scene { hub, canary, prod, operator: None, policy };
    scene.start_hub();
    scene
}

fn a_value_that_the_canary_has_not_run_is_held_and_named(scene: &Scene) {
    let field = "containers[agent].env[MTU].value";
    scene.assert_held(with_mtu("v1", "9000"), &format!("it has not run this value of {field}"));
    scene.bake(with_mtu("v2", "1450"));
    scene.assert_held(with_mtu("v2", "9000"), &format!(r#"`perCluster: ["{field}"]`"#));
    let status = || scene.hub.unsnag(&["status", "ds/agent"]).ok();
    until("the status", || status().contains("ring prod: 0 of 1 done\n    wants    agent:v2\n    runs     agent:v1"));
    let record = scene.prod.record(&scene.hub);
    assert!(status().contains(&format!("\nNext: unsnag explain {}", name(&record))), "{}", status());
    assert!(scene.hub.unsnag(&["status"]).ok().contains("canary 1/1 on agent:v2 > prod 0/1 on agent:v2"));
    assert!(scene.operator.as_ref().unwrap().metrics().contains(r#"ring="prod",wanted="agent:v2",state="pending"} 1"#));

    scene.hub.api.patch(&scene.policy, json!({"spec": {"perCluster": ["*.env[MTU].value"]}}));
    scene.assert_goes(json!({}));
}

fn a_digest_decides_and_not_a_name(scene: &Scene) {
    let from = |image: &str| json!({"containers": [{"name": "agent", "image": image}]});
    let (mirror, other) = ("mirror.example/net/agent:v3", "other.example/agent:v3");
    scene.canary.bed.set_digest(&image("v3"), "aa");
    [(&*image("v3"), "bb"), (other, "cc"), (mirror, "aa")].iter().for_each(|it| scene.prod.bed.set_digest(it.0, it.1));
    scene.bake(from(&image("v3")));
    scene.assert_held(from(&image("v3")), "has another digest");
    scene.assert_held(from("other.example/agent:v9"), "does not have this change yet");
    scene.assert_held(from(other), "has another digest");
    scene.assert_goes(from(mirror));
}

fn a_proof_stands_when_the_canary_moves_on_and_not_when_it_goes_back(scene: &mut Scene) {
    let version = |tag| container(tag, json!({}));
    ["v4", "v5", "v4"].into_iter().for_each(|tag| scene.bake(version(tag)));
    scene.bake(version("v6"));
    scene.start_hub();
    scene.assert_held(version("v5"), "does not have this change yet");
    scene.assert_goes(version("v4"));
    scene.assert_goes(version("v6"));

    scene.set_bake("1h");
    scene.assert_goes(version("v4"));
}

fn only_a_crash_moves_the_end_of_a_bake(scene: &mut Scene) {
    let end = |scene: &Scene| find("the bake", || text(&scene.canary_ring()["bakesUntil"]).parse::<Timestamp>().ok());
    let await_blocker = |scene: &Scene, words: &str| {
        until(words, || text(&scene.canary_ring()["blocker"]).contains(words));
    };
    let first = end(scene);
    let proxy = Proxy::for_operator(&scene.canary.bed);
    scene.canary.move_to(&scene.hub, &proxy.url);
    until("the new connection", || !proxy.log().is_empty());
    proxy.on_reads(|_| Fault::Hang);
    await_blocker(scene, "cannot be read");
    scene.canary.bed.add_node("joined");
    until("the new node's pod", || scene.canary.agent.working("v6").len() == 4);
    scene.canary.bed.remove_node("node-0");
    scene.start_hub();
    scene.canary.move_to(&scene.hub, scene.canary.bed.url());
    assert_eq!(end(scene), first);

    scene.operator = None;
    let (pod, now) = (scene.canary.agent.pods().remove(0), testbed::in_seconds(0));
    let mut containers = pod["status"]["containerStatuses"].clone();
    containers[0]["restartCount"] = 1.into();
    containers[0]["lastState"] = json!({"terminated": {"exitCode": 1, "finishedAt": now}});
    scene.canary.bed.api.set_status(&testbed::path_of(&pod), json!({"containerStatuses": containers}));
    scene.start_hub();
    until("the bake to start again", || end(scene) > first);
}

fn another_namespace_cannot_move_a_cluster_to_the_first_ring(scene: &Scene) {
    let kubeconfig = scene.prod.bed.kubeconfig(scene.prod.bed.url(), &scene.prod.bed.service_account_token());
    let metadata =
        json!({"namespace": "elsewhere", "name": "mine", "labels": {"unsnag.dev/cluster": "", "env": "canary"}});
    let data = json!({"kubeconfig": kubeconfig.to_string()});
    scene.hub.api.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    let rings = || scene.hub.api.get(&scene.policy)["status"]["rings"].take();
    until("the conflict", || text(&rings()[1]["conflicts"][0]).contains("elsewhere/mine"));
    assert_eq!(rings()[0]["healthy"], 1);
}

fn an_argo_cd_credential_for_one_namespace_is_enough_to_watch_it(scene: &Scene) {
    let (bed, rbac) = (&scene.canary.bed, "rbac.authorization.k8s.io");
    let object = |kind: &str| json!({"apiVersion": format!("{rbac}/v1"), "kind": kind, "metadata": {"namespace": "system", "name": "argo"}});
    bed.api.create(crate::with(
        object("Role"),
        json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}),
    ));
    let binding = json!({"roleRef": {"apiGroup": rbac, "kind": "Role", "name": "argo"}, "subjects": [{"kind": "User", "name": "nobody"}]});
    bed.api.create(crate::with(object("RoleBinding"), binding));
    scene.hub.api.delete(&scene.canary.secret);
    let canaries = || scene.hub.api.get(&scene.policy)["status"]["rings"][0]["healthy"].clone();
    until("the canary to leave", || canaries() == 0);

    scene.hub.api.patch(&scene.policy, json!({"spec": {"match": {"namespaces": null}}}));
    let authority = &bed.kubeconfig(bed.url(), "")["clusters"][0]["cluster"]["certificate-authority-data"];
    let config = json!({"bearerToken": bed.token("nobody"), "tlsClientConfig": {"caData": authority}});
    let labels = json!({"argocd.argoproj.io/secret-type": "cluster", "env": "canary"});
    let metadata = json!({"namespace": scene.hub.namespace, "name": "argo", "labels": labels});
    let data = json!({"server": bed.url(), "namespaces": "system", "config": config.to_string()});
    scene.hub.api.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    until("the canary to be watched again", || canaries() == 1);
}
