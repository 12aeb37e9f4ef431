//! One change through three rings of simulated clusters, each with a DaemonSet of its own.

use std::time::Instant;

use serde_json::json;
use testbed::{
    Bed, SimulatedClusters,
    jams::{
        daemon_set::{DaemonSet, container, manifest},
        enforce,
    },
    register_cluster, until,
};

use crate::{compare, contenders::mebibytes, in_parallel, large::await_count};

const RINGS: [&str; 3] = ["canary", "early", "rest"];

struct Cost {
    requests_a_pod: f64,
    hub_requests_a_pod: f64,
    peak: f64,
    seconds: f64,
}

pub fn measure(installed: impl Fn() -> Bed) {
    let [few, many] = [100, 1000].map(|count| roll_out(&installed(), count));
    let measure = "Requests to the clusters for each pod, three rings of 1,000 clusters";
    compare(measure, "requests", many.requests_a_pod, "100 clusters", few.requests_a_pod);
    compare("Requests to the hub", "requests", many.hub_requests_a_pod, "100 clusters", few.hub_requests_a_pod);
    compare("Peak memory", "MiB", many.peak, "100 clusters", few.peak);
    compare("Time to the last cluster", "s", many.seconds, "100 clusters", few.seconds);
}

/// 1% of the clusters are in the first ring, and 9% in the second.
fn ring_of(number: usize) -> &'static str {
    match number % 100 {
        0 => RINGS[0],
        1..10 => RINGS[1],
        _ => RINGS[2],
    }
}

fn roll_out(bed: &Bed, count: usize) -> Cost {
    bed.install("clusters.sources={secret}");
    bed.api.set_status("/api/v1/nodes/node-0", json!({"allocatable": {"pods": "5000"}, "capacity": {"pods": "5000"}}));
    let clusters = SimulatedClusters::start_apart(bed);
    in_parallel(0..count, |number| {
        let namespace = SimulatedClusters::own_namespace(number);
        bed.create_namespace(&namespace);
        let mut set = manifest(&namespace, "agent");
        set["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": "node-0"});
        bed.api.create(set);
        register_cluster(bed, &format!("cluster-{number}"), ring_of(number), &clusters.kubeconfig(number));
    });
    let sets = || bed.api.list("/apis/apps/v1/daemonsets");
    await_count("the pods", count, || sets().iter().filter(|set| set["status"]["numberAvailable"] == 1).count());
    in_parallel(0..count, |number| {
        let set = DaemonSet::in_namespace(bed, &SimulatedClusters::own_namespace(number), "agent");
        set.change(container("v2", json!({})));
    });

    let mut spec = enforce("OnDeleteRolloutStalled", &["ReplacePods"]);
    spec["match"] = json!({"namespaces": [SimulatedClusters::NAMESPACE], "names": ["agent"]});
    spec["rings"] = RINGS.map(|it| json!({"name": it, "selector": {"matchLabels": {"env": it}}, "bake": "5s"})).into();
    spec["limits"] = json!({"maxConcurrent": 20, "maxPerHour": 1000});
    bed.multi_cluster_policy("agents", spec);
    bed.clear_audit_log();
    let (operator, began) = (bed.operator(&["--clusters=secret"]), Instant::now());
    let succeeded = || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        let metrics = operator.metrics();
        let counters =
            metrics.lines().filter(|line| line.starts_with("unsnag_repairs_total{") && line.contains("Succeeded"));
        counters.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok()).sum()
    };
    await_count("the next repair", count, succeeded);
    let seconds = began.elapsed().as_secs_f64();
    until("every new pod", || sets().iter().all(|set| set["status"]["updatedNumberScheduled"] == 1));
    Cost {
        requests_a_pod: (clusters.requests() + clusters.watches()) as f64 / count as f64,
        hub_requests_a_pod: bed.audit_log().len() as f64 / count as f64,
        peak: mebibytes(&operator.process, "VmHWM"),
        seconds,
    }
}
