use serde_json::{Value, json};

use super::*;
use crate::{cluster::kubeconfig::inline_config, runbooks::greenhouse::KUBECONFIG_TYPE, testing::kubeconfig};

fn add(inventory: &mut Inventory, feed: Feed, name: &str, mut object: Value) {
    (object["metadata"]["namespace"], object["metadata"]["name"]) = ("ns".into(), name.into());
    inventory.update(feed, format!("ns/{name}"), Some(&object.to_string()));
}

fn secret(key: &str, host: &str) -> Value {
    json!({"stringData": {key: kubeconfig(&format!("server: 'https://{host}'"), "token: t")}})
}

fn argo(server: &str, config: Value) -> Value {
    json!({"metadata": {"labels": {"env": "argo", "team": "a"}}, "stringData": {"server": server, "config": config.to_string()}})
}

fn names(inventory: &Inventory) -> Vec<String> {
    inventory.clusters("hub").into_iter().map(|cluster| cluster.name).collect()
}

#[test]
fn each_source_gives_a_cluster_or_says_why_it_cannot_be_reached() {
    let mut inventory = Inventory::default();
    add(&mut inventory, Feed::CapiClusters, "capi", json!({}));
    add(&mut inventory, Feed::CapiSecrets, "capi-kubeconfig", secret("value", "a.example"));
    add(&mut inventory, Feed::CapiSecrets, "capi-ca", secret("value", "z.example"));
    add(&mut inventory, Feed::CapiClusters, "new", json!({}));
    add(&mut inventory, Feed::GreenhouseClusters, "green", json!({}));
    add(&mut inventory, Feed::GreenhouseSecrets(KUBECONFIG_TYPE), "green", secret("greenhousekubeconfig", "b.example"));
    add(&mut inventory, Feed::ArgoSecrets, "argo", argo("https://c.example", json!({"bearerToken": "t"})));
    add(&mut inventory, Feed::ArgoSecrets, "exec", argo("https://d.example", json!({"execProviderConfig": {}})));
    add(&mut inventory, Feed::ArgoSecrets, "local", argo("https://kubernetes.default.svc", json!({})));
    add(&mut inventory, Feed::LabelledSecrets, "plain", secret("kubeconfig", "e.example"));
    add(&mut inventory, Feed::LabelledSecrets, "wrong-key", secret("value", "f.example"));
    let host = |it: ManagedCluster| {
        let config = it.credential.ok().map(|credential| inline_config(&credential.kubeconfig).unwrap());
        format!("{} {}", it.name, config.as_ref().and_then(|config| config.cluster_url.host()).unwrap_or("-"))
    };
    assert_eq!(
        inventory.clusters("hub").into_iter().map(host).collect::<Vec<_>>().join(", "),
        "ns/capi a.example, ns/new -, ns/green b.example, ns/argo c.example, ns/exec -, ns/plain e.example, ns/wrong-key -"
    );
}

#[test]
fn two_sources_for_one_cluster_are_one_and_the_hub_is_none() {
    let mut inventory = Inventory::default();
    add(&mut inventory, Feed::CapiClusters, "one", json!({"metadata": {"labels": {"env": "capi"}}}));
    add(&mut inventory, Feed::CapiSecrets, "one-kubeconfig", secret("value", "a.example"));
    add(&mut inventory, Feed::ArgoSecrets, "same", argo("https://A.example:443/", json!({"bearerToken": "t"})));
    add(&mut inventory, Feed::LabelledSecrets, "gateway", secret("kubeconfig", "a.example/clusters/2"));
    let [one, gateway] = &inventory.clusters("hub")[..] else { panic!("{:?}", names(&inventory)) };
    assert_eq!(json!(one.labels), json!({"env": "capi", "team": "a"}));

    let [one, gateway] = [one, gateway].map(|it| it.credential.clone().unwrap().endpoint);
    assert!(!inventory.identify(&gateway, "uid") && inventory.identify(&one, "uid"));
    assert_eq!(names(&inventory), ["ns/one"]);
    inventory.identify(&one, "hub");
    assert_eq!(names(&inventory), ["ns/gateway"]);
}

#[test]
fn a_cluster_that_cluster_api_has_in_hand_is_stood_down_from() {
    let deleting = json!({"deletionTimestamp": "2026-01-05T10:00:00Z"});
    for (cluster, phase, words) in [
        (json!({}), "Running", None),
        (json!({}), "Provisioning", Some("Machine m")),
        (json!({}), "Updating", Some("Machine m")),
        (json!({"spec": {"paused": true}}), "Running", Some("paused")),
        (json!({"metadata": deleting}), "Running", Some("deleting")),
        (json!({"status": {"conditions": [{"type": "RollingOut", "status": "True"}]}}), "Running", Some("replacing")),
    ] {
        let mut inventory = Inventory::default();
        add(&mut inventory, Feed::CapiClusters, "one", cluster);
        let machine =
            json!({"metadata": {"labels": {"cluster.x-k8s.io/cluster-name": "one"}}, "status": {"phase": phase}});
        add(&mut inventory, Feed::CapiMachines, "m", machine);
        let why = inventory.clusters("hub").remove(0).stand_down;
        assert_eq!(
            why.as_ref().map(|why| words.is_some_and(|words| why.contains(words))),
            words.map(|_| true),
            "{why:?}"
        );
    }
}

#[test]
fn a_machine_pool_an_update_in_place_and_argo_s_skip_are_stood_down_from() {
    let in_place = json!({"in-place-updates.internal.cluster.x-k8s.io/update-in-progress": ""});
    for (feed, phase, annotations, is_held) in [
        (Feed::CapiMachinePools, "Running", json!({}), false),
        (Feed::CapiMachinePools, "ScalingUp", json!({}), true),
        (Feed::CapiMachines, "Running", in_place, true),
    ] {
        let mut inventory = Inventory::default();
        add(&mut inventory, Feed::CapiClusters, "one", json!({}));
        let object = json!({"metadata": {"annotations": annotations}, "spec": {"clusterName": "one"}, "status": {"phase": phase}});
        add(&mut inventory, feed, "m", object);
        assert_eq!(inventory.clusters("hub")[0].stand_down.is_some(), is_held, "{feed:?} {phase}");
    }
    let (mut inventory, mut secret) = (Inventory::default(), argo("https://a.example", json!({"bearerToken": "t"})));
    secret["metadata"]["annotations"] = json!({"argocd.argoproj.io/skip-reconcile": "true"});
    secret["stringData"]["namespaces"] = "a, b".into();
    add(&mut inventory, Feed::ArgoSecrets, "argo", secret);
    let cluster = inventory.clusters("hub").remove(0);
    assert_eq!(
        (cluster.stand_down.is_some(), cluster.credential.unwrap().namespaces),
        (true, vec!["a".into(), "b".into()])
    );
}

#[test]
fn objects_in_different_namespaces_lend_each_other_nothing() {
    for (is_ignored, leader) in [(false, "aaa/theirs"), (true, "ns/ours")] {
        let (mut inventory, mut theirs) = (Inventory::default(), secret("kubeconfig", "a.example"));
        let annotations = json!({"unsnag.dev/ignore": is_ignored.to_string()});
        theirs["metadata"] =
            json!({"namespace": "aaa", "name": "theirs", "labels": {"ring": "first"}, "annotations": annotations});
        inventory.update(Feed::LabelledSecrets, "aaa/theirs".to_owned(), Some(&theirs.to_string()));
        add(&mut inventory, Feed::LabelledSecrets, "ours", secret("kubeconfig", "a.example"));
        let [cluster] = &inventory.clusters("hub")[..] else { panic!() };
        assert_eq!((cluster.name.as_str(), cluster.is_ignored), (leader, false));
        let ours = cluster.clone().led_by(|it| it.name == "ns/ours");
        assert!(ours.labels.is_empty() && ours.rivals[0].name == "aaa/theirs");
    }
}
