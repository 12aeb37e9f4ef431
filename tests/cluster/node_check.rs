//! A version whose pod is Ready, and whose node no longer works.

use serde_json::{Value, json};
use testbed::{
    Prometheus,
    jams::{
        Jam,
        daemon_set::{DaemonSet, container, manifest},
    },
    text, until,
};

use crate::{
    await_cause, bed,
    fix::{assert_outcome, fix_args},
    message, reasons, rolling,
};

fn on_host_network(bed: &testbed::Bed, name: &str, tag: &str) -> DaemonSet {
    let mut set = manifest(&bed.namespace, name);
    set["spec"]["template"]["spec"]["hostNetwork"] = true.into();
    bed.api.create(set);
    let set = DaemonSet::named(bed, name).ready();
    set.age_pods();
    set.change(container(tag, json!({})));
    set
}

#[test]
fn a_version_that_breaks_the_pod_network_costs_one_node_and_is_put_back() {
    let bed = bed();
    let set = on_host_network(&bed, "agent", "breaks-cni");
    let ran = bed.unsnag(&fix_args(&bed, "daemonset/agent --yes --soak 1s -o json"));
    let report = assert_outcome(&ran, 1, "Failed");
    assert_eq!((text(&report["reason"]), reasons(&report["causes"])[0]), ("Restored", "NodeHarmed"), "{report}");
    assert!(
        text(&report["message"]).contains("gets no sandbox") && text(&report["message"]).contains("works again"),
        "{report}"
    );
    assert_eq!(set.working("v1").len(), 3);
}

#[test]
fn a_rolling_update_is_stopped_at_a_harmed_node_and_a_rollback_replaces_the_ready_pod() {
    let bed = bed();
    let set = on_host_network(&bed, "agent", "breaks-cni");
    bed.policy("roll", rolling("RollingUpdate", json!({"rollout": {"soak": "20s"}})));
    let _operator = bed.operator(&[]);
    let record = bed.await_record("agent", "Failed/NodeHarmed");
    assert_eq!((set.working("breaks-cni").len(), set.working("v1").len()), (1, 2), "{}", message(&record));
    set.change(container("v1", json!({})));
    bed.await_record("agent", "Resolved");
    assert_eq!(set.working("v1").len(), 3);
    set.assert_left_clean();
}

#[test]
fn two_repairs_are_never_on_one_node_within_a_soak() {
    let bed = bed();
    let sets = ["first", "second"].map(|name| DaemonSet::stalled(&bed, name, "v2"));
    bed.policy("roll", rolling("ReplacePods", json!({"rollout": {"soak": "3s"}, "limits": {"maxConcurrent": 2}})));
    let _operator = bed.operator(&[]);
    ["first", "second"].iter().for_each(|name| drop(bed.await_record(name, "Succeeded")));
    let created = |pod: &Value| text(&pod["metadata"]["creationTimestamp"]).parse::<jiff::Timestamp>().unwrap();
    for one in sets[0].pods() {
        let other = sets[1].pods().into_iter().find(|pod| pod["spec"]["nodeName"] == one["spec"]["nodeName"]).unwrap();
        assert!(created(&one).duration_since(created(&other)).as_secs().abs() >= 3);
    }
    sets.iter().for_each(DaemonSet::assert_cured);
    assert_eq!(bed.api.list("/apis/coordination.k8s.io/v1/namespaces/kube-public/leases"), Vec::<Value>::new());
}

#[test]
fn a_real_prometheus_holds_fails_and_passes_a_repair() {
    let (bed, prometheus) = (bed(), Prometheus::start());
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    let drops = |drops: u32| {
        let series = |node| format!("agent_drops{{node=\"node-{node}\",agent=\"agent\"}} {drops}\n");
        prometheus.expose(&[0, 1, 2].map(series).concat());
    };
    let query = r#"sum(agent_drops{node="$(node)",agent="$(name)"})<bool(1)"#;
    let typo = bed.unsnag(&fix_args(
        &bed,
        &format!("daemonset/agent --dry-run -o json --prometheus-url {} --metric sum(", prometheus.url),
    ));
    assert!(text(&assert_outcome(&typo, 1, "Held")["message"]).contains("parse error"), "{typo:?}");

    bed.policy(
        "roll",
        rolling("ReplacePods", json!({"rollout": {"soak": "3s", "metrics": [{"name": "drops", "query": query}]}})),
    );
    let _operator = bed.operator(&["--prometheus-url", &prometheus.url]);
    assert!(message(&await_cause(&bed, "agent", "Waiting/Unsafe", "MetricNotPassing")).contains("no sample"));
    assert_eq!(set.working("v1").len(), 3);

    drops(0);
    until("the first new pod", || set.working("v2").len() == 1);
    drops(7);
    let record = bed.await_record("agent", "Failed/MetricFailed");
    assert!(message(&record).contains("drops") && set.working("v1").len() == 2, "{record}");

    drops(0);
    set.change(container("v3", json!({})));
    bed.await_record("agent", "Succeeded");
    assert_eq!(set.working("v3").len(), 3);
}
