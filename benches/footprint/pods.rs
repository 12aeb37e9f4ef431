//! The requests that each replaced pod takes, when many repairs run in one cluster, and when the soak is longer.

use std::collections::BTreeMap;

use serde_json::json;
use testbed::{
    Bed, ProxiedRequest, Proxy,
    jams::{
        daemon_set::{DaemonSet, container, manifest},
        enforce,
    },
};

use crate::{compare, contenders::Operator, large::await_count};

const NODES_EACH: usize = 3;
const COMMONEST: usize = 25;

pub fn measure(bed: &Bed) {
    let alone = requests_a_pod(bed, "alone", 1, "30s");
    compare(
        "Requests for each replaced pod, soak of 90 s",
        "requests",
        requests_a_pod(bed, "long", 1, "90s"),
        "30 s",
        alone,
    );
    compare("The same, 30 repairs at once", "requests", requests_a_pod(bed, "many", 30, "30s"), "one repair", alone);
}

/// Each DaemonSet has its own nodes, so that none waits for another. The operator's start is not counted.
fn requests_a_pod(bed: &Bed, prefix: &str, repairs: usize, soak: &str) -> f64 {
    let sets: Vec<_> = (0..repairs).map(|number| healthy_pool(bed, &format!("{prefix}-{number}"))).collect();
    let mut spec = enforce("OnDeleteRolloutStalled", &["ReplacePods"]);
    spec["match"] = json!({"names": [format!("{prefix}-*")]});
    (spec["rollout"]["soak"], spec["limits"]) = (soak.into(), json!({"maxConcurrent": repairs, "maxPerHour": 1000}));
    let (policy, proxy) = (bed.policy(prefix, spec), Proxy::for_operator(bed));
    let _process = Operator::Unsnag.start(bed, &proxy.kubeconfig);
    testbed::until("the operator", || bed.api.get(&policy)["status"]["targets"] == repairs);
    let before = proxy.log().len();
    sets.iter().for_each(|set| set.change(json!({"containers": container("v2", json!({}))["containers"]})));
    let evictions = || proxy.log().iter().filter(|request| request.path.contains("/eviction")).count();
    await_count("an eviction", repairs * NODES_EACH, evictions);
    (0..repairs).for_each(|number| drop(bed.await_record(&format!("{prefix}-{number}"), "Succeeded")));
    let requests = proxy.log().split_off(before);
    print_commonest(&requests);
    bed.api.delete(&policy);
    requests.len() as f64 / (repairs * NODES_EACH) as f64
}

fn healthy_pool(bed: &Bed, name: &str) -> DaemonSet {
    for node in (0..NODES_EACH).map(|number| format!("{name}-{number}")) {
        bed.add_node(&node);
        bed.api.patch(&format!("/api/v1/nodes/{node}"), json!({"metadata": {"labels": {"pool": name}}}));
    }
    let mut set = manifest(&bed.namespace, name);
    set["spec"]["template"]["spec"]["nodeSelector"] = json!({"pool": name});
    bed.api.create(set);
    let set = DaemonSet::named(bed, name);
    testbed::until("its pods", || set.get()["status"]["numberReady"] == NODES_EACH);
    set
}

/// To standard error, for whoever looks for the cause of a figure.
pub fn print_commonest(requests: &[ProxiedRequest]) {
    let mut counts = BTreeMap::<_, usize>::new();
    for request in requests {
        let verb = if request.is_watch() { "WATCH" } else { &request.method };
        let words = request.resource().split('/');
        let is_name = |word: &&str| word.contains('-');
        *counts
            .entry((verb, words.map(|it| if is_name(&it) { "*" } else { it }).collect::<Vec<_>>().join("/")))
            .or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.iter().take(COMMONEST).for_each(|((verb, path), count)| eprintln!("{count:6} {verb} {path}"));
}
