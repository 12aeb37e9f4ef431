//! Evidence is read once and followed by watch, and what a watch has said never allows an eviction.

use serde_json::{Value, json};
use testbed::{
    Bed, Fault, Lag, ProxiedRequest, Proxy, condition, in_seconds,
    jams::{
        Jam,
        daemon_set::{DaemonSet, container, image, manifest},
    },
    path_of, until,
};

use crate::{await_cause, bed, diagnose::deploy, message, observing, rolling, soaking_long, with};

/// A short list is confirmed by reading it again, and a long one by catching up on its changes.
const LISTS: [(usize, Lag); 3] = [(0, Lag::AllWatches), (16_000, Lag::OpenWatches), (16_000, Lag::AllWatches)];

fn is_about(request: &ProxiedRequest, resource: &str) -> bool {
    request.method == "GET" && request.resource().ends_with(resource)
}

fn is_watching(proxy: &Proxy, resource: &str) -> bool {
    proxy.log().iter().any(|it| is_about(it, resource) && it.is_watch() && it.is_open())
}

fn lists(proxy: &Proxy, resource: &str) -> usize {
    proxy.log().iter().filter(|it| is_about(it, resource) && !it.is_watch()).count()
}

/// The rights of the first release.
fn refuse_watches_of_evidence(path: &str) -> Fault {
    let is_allowed = ["/daemonsets", "/deployments", "/remediation"].iter().any(|part| path.contains(part));
    if path.contains("watch=true") && !is_allowed { Fault::Forbid } else { Fault::None }
}

fn pad_nodes(bed: &Bed, bytes: usize) {
    for node in bed.api.list("/api/v1/nodes") {
        bed.api.patch(&path_of(&node), json!({"metadata": {"annotations": {"example.com/pad": "x".repeat(bytes)}}}));
    }
}

/// A paused repair whose first new pod has soaked, so that the next eviction is due as soon as it goes on.
fn paused_before_the_second_eviction(bed: &Bed, proxy: &Proxy, padding: usize) -> DaemonSet {
    pad_nodes(bed, padding);
    let mut set = manifest(&bed.namespace, "agent");
    set["spec"]["template"]["metadata"]["annotations"] = json!({"example.com/pad": "x".repeat(padding)});
    bed.api.create(set);
    let set = DaemonSet::named(bed, "agent").ready();
    set.change(container("v2", json!({})));
    let mut policy = soaking_long("OnDeleteRolloutStalled", &["ReplacePods"]);
    policy["rollout"]["waive"] = json!(["Probe"]);
    bed.policy("roll", policy);
    until("the first new pod", || set.working("v2").len() == 1);
    bed.unsnag(&["pause", "--all"]).ok();
    until("the pause to take hold", || {
        set.age_pods();
        bed.records().iter().any(|record| record["status"]["phase"] == "Waiting")
    });
    until("the watches", || is_watching(proxy, "/nodes") && is_watching(proxy, "/pods"));
    set
}

#[test]
fn a_taint_that_a_lagging_watch_has_not_shown_still_keeps_the_pod() {
    for (padding, lag) in LISTS {
        let bed = bed();
        let proxy = Proxy::for_operator(&bed);
        let _operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
        let set = paused_before_the_second_eviction(&bed, &proxy, padding);
        proxy.lag_watches("/nodes", lag);
        bed.api.list("/api/v1/nodes").iter().for_each(|node| bed.taint_node(crate::name(node), "dedicated"));
        bed.unsnag(&["resume", "--all"]).ok();

        await_cause(&bed, "agent", "Waiting/Unsafe", "UntoleratedTaint");
        assert_eq!(set.working("v1").len(), 2, "{padding} {lag:?}");
        pad_nodes(&bed, 0);
    }
}

#[test]
fn a_successor_that_a_lagging_watch_still_calls_ready_lets_no_other_pod_go() {
    for (padding, lag) in LISTS {
        let bed = bed();
        let proxy = Proxy::for_operator(&bed);
        let _operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
        let set = paused_before_the_second_eviction(&bed, &proxy, padding);
        proxy.lag_watches("/pods", lag);
        let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == image("v2");
        let successor = set.pods().into_iter().find(is_new).expect("the new pod");
        let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": in_seconds(0)});
        bed.api.set_status(&path_of(&successor), json!({"conditions": [unready]}));
        until("the DaemonSet controller", || set.get()["status"]["numberReady"] == 2);
        bed.unsnag(&["resume", "--all"]).ok();

        until("the repair to wait", || message(&bed.await_record("agent", "Running")).starts_with("waiting for"));
        assert_eq!(set.working("v1").len(), 2, "{padding} {lag:?}");
        pad_nodes(&bed, 0);
    }
}

#[test]
fn a_last_successor_that_a_lagging_watch_still_calls_ready_is_no_success() {
    let bed = bed();
    let proxy = Proxy::for_operator(&bed);
    let _operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
    let set = paused_before_the_second_eviction(&bed, &proxy, 16_000);
    bed.unsnag(&["resume", "--all"]).ok();
    until("the second new pod", || set.working("v2").len() == 2);
    set.age_pods();
    until("the last new pod", || set.working("v2").len() == 3);
    let last =
        set.pods().into_iter().max_by_key(|pod| condition(pod, "Ready")["lastTransitionTime"].to_string()).unwrap();
    let set_ready = |status: &str, since: i64| {
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": in_seconds(since)});
        bed.api.set_status(&path_of(&last), json!({"conditions": [ready]}));
    };
    // Its soak ends a few seconds from now. The operator has seen that once its watch has passed the change on.
    let received = || proxy.log().iter().filter(|it| is_about(it, "/pods")).map(ProxiedRequest::bytes).sum::<usize>();
    let before = received();
    set_ready("True", -594);
    until("the watch to bring it", || received() > before + 16_000);
    proxy.lag_watches("/pods", Lag::AllWatches);
    set_ready("False", 0);

    let listed = lists(&proxy, "/pods");
    until("the pods to be listed again", || lists(&proxy, "/pods") > listed);
    crate::pools::await_witness(&bed, "witness");
    bed.await_record("agent", "Running");
    pad_nodes(&bed, 0);
}

#[test]
fn a_repair_polls_where_a_watch_is_refused() {
    let bed = bed();
    let proxy = Proxy::for_operator(&bed);
    proxy.on_reads(refuse_watches_of_evidence);
    let _operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    bed.policy("roll", rolling("ReplacePods", json!({"rollout": {"soak": "1s"}})));
    bed.await_record("agent", "Succeeded");
    set.assert_cured();
    let refused_for_nodes = proxy.log().iter().filter(|it| is_about(it, "/nodes") && it.is_watch()).count();
    assert_eq!(refused_for_nodes, 1);
}

#[test]
fn suspects_share_one_list_of_the_nodes_and_their_watches_end_with_the_last() {
    let bed = bed();
    let names = ["a", "b", "c", "d", "e"];
    names.iter().for_each(|name| deploy(&bed, name, container("missing", json!({}))));
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    let proxy = Proxy::for_operator(&bed);
    let _operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
    let in_namespace = json!({"match": {"namespaces": [bed.namespace]}});
    bed.policy("blocked", with(observing("RolloutBlocked"), in_namespace.clone()));
    bed.policy("stalled", with(observing("OnDeleteRolloutStalled"), in_namespace));
    names.iter().for_each(|name| drop(await_cause(&bed, name, "Observed", "ImageNotFound")));
    bed.await_record("agent", "Observed");
    until("the watch", || is_watching(&proxy, "/nodes"));
    assert_eq!(lists(&proxy, "/nodes"), 1);

    bed.push_image(&image("missing"));
    set.change(container("v1", json!({})));
    until("the records to close", || bed.records().iter().all(|record| record["status"]["closedAt"].is_string()));
    until("the watches to end", || ["/nodes", "/pods", "/events"].iter().all(|it| !is_watching(&proxy, it)));
}

#[test]
fn a_record_that_only_waits_gets_no_heartbeats_and_still_sees_the_nodes_before_it_starts() {
    let bed = bed();
    let proxy = Proxy::for_operator(&bed);
    let _operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    let policy = bed.policy("roll", rolling("ReplacePods", json!({"mode": "Observe"})));
    bed.await_record("agent", "Observed");
    until("the watch", || is_watching(&proxy, "/nodes"));
    until("the watch to end", || !is_watching(&proxy, "/nodes"));
    assert!(is_watching(&proxy, "/pods"));
    assert_eq!(lists(&proxy, "/nodes"), 1);

    bed.api.list("/api/v1/nodes").iter().for_each(|node| bed.taint_node(crate::name(node), "dedicated"));
    bed.api.patch(&policy, json!({"spec": {"mode": "Enforce"}}));
    await_cause(&bed, "agent", "Waiting/Unsafe", "UntoleratedTaint");
    assert_eq!(set.working("v1").len(), 3);
    until("a watch for the record that the nodes hold", || is_watching(&proxy, "/nodes"));
}

#[test]
fn a_new_suspect_does_not_wait_for_the_polls_of_old_records() {
    let bed = bed();
    let proxy = Proxy::for_operator(&bed);
    proxy.on_reads(refuse_watches_of_evidence);
    let _operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
    let (new, old) = (DaemonSet::healthy(&bed, "new"), ["old-a", "old-b", "old-c", "old-d", "old-e"]);
    old.iter().for_each(|name| drop(DaemonSet::stalled(&bed, name, "v2")));
    bed.policy("observe", observing("OnDeleteRolloutStalled"));
    old.iter().for_each(|name| drop(bed.await_record(name, "Observed")));

    let is_old_poll = |path: &str| path.contains("/pods?") && path.contains("old-");
    proxy.on_reads(move |path| if is_old_poll(path) { Fault::Hang } else { refuse_watches_of_evidence(path) });
    let hanging = || proxy.log().into_iter().filter(|it| it.fault == Fault::Hang && !it.is_watch()).collect::<Vec<_>>();
    until("every worker to hang", || hanging().iter().filter(|it| it.is_open()).count() == 4);
    let before = hanging();
    new.change(container("v2", json!({})));
    bed.await_record("new", "Observed");
    assert!(before.iter().any(ProxiedRequest::is_open), "it waited for them to time out");
}

#[test]
fn diagnose_lists_each_kind_once() {
    let bed = bed();
    ["a", "b", "c"].iter().for_each(|name| deploy(&bed, name, container("missing", json!({}))));
    ["agent", "other"].iter().for_each(|name| drop(DaemonSet::stalled(&bed, name, "v2")));
    let proxy = Proxy::for_user(&bed, "admin");
    until("five findings", || {
        proxy.clear_log();
        let report = bed.unsnag_with(&proxy.kubeconfig, &["diagnose", "-A", "-o", "json"]).json();
        report["findings"].as_array().is_some_and(|findings| findings.len() >= 5)
    });
    for resource in ["/nodes", "/pods", "/replicasets", "/controllerrevisions", "/daemonsets"] {
        assert_eq!(lists(&proxy, resource), 1, "{resource}");
    }
    // Earlier tests leave Events, so their list can have several pages. Each of the two types has a list of its own.
    let log = proxy.log();
    let first_pages = log.iter().filter(|it| it.resource().ends_with("/events") && !it.path.contains("continue="));
    let paths: Vec<_> = first_pages.map(|it| &it.path).collect();
    let of_type = |name: &str| paths.iter().filter(|path| path.contains(name)).count();
    assert!(of_type("Warning") == 1 && of_type("Normal") <= 1, "{paths:?}");
}
