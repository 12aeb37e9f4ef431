//! Where probe pods go, and the way out when they are refused.

use std::collections::BTreeSet;

use serde_json::json;
use testbed::{Proxy, text};

use crate::{
    bed,
    pools::{Case, Pool, assert_held, assert_repaired, mentions, stall},
};

#[test]
fn probes_go_to_every_node_unless_they_have_nothing_to_prove() {
    let bed = bed();
    let on_host = || json!({"hostNetwork": true});
    let cases = [
        Case::upgrade("new-image", "v2"),
        // Only a probe shows that the node can still give a pod its network.
        Case::new("same-image", |pool| pool.add_argument()),
        Case::upgrade("on-host", "v2").starting_from(on_host()),
        Case::new("unprobed-on-host", |pool| pool.add_argument()).starting_from(on_host()),
        Case::upgrade("unprobed-by-waiver", "v2").rollout(json!({"waive": ["Probe"]})),
    ]
    .map(|case| case.on_nodes(2));
    let (pools, proxy) = (stall(&bed, &cases), Proxy::for_operator(&bed));
    let _operator = bed.operator_with(&proxy.kubeconfig, &[]).ready();
    assert_repaired(&pools);

    let log = proxy.log();
    let probes = log.iter().filter(|it| it.is_write() && it.body["metadata"]["labels"]["unsnag.dev/probe"].is_string());
    let probes = probes.filter(|it| !text(&it.body["metadata"]["name"]).starts_with("unsnag-probe-net-"));
    let mut probed: Vec<_> = probes.map(|probe| text(&probe.body["spec"]["nodeName"])).collect();
    probed.sort_unstable();
    let needs_probes = |pool: &&Pool| !pool.name.starts_with("unprobed");
    let expected: BTreeSet<_> = pools.iter().filter(needs_probes).flat_map(|pool| &pool.nodes).collect();
    assert_eq!(probed, Vec::from_iter(expected));
}

#[test]
fn a_refused_probe_holds_the_repair_until_it_is_waived() {
    let bed = bed();
    let case = Case::new("refused", |pool| {
        pool.demand_of_pods("object.spec.containers.all(it, it.?command.orValue([]) != ['/dev/null'])");
        pool.upgrade("v2");
    });
    let cases = [case.held_by("ProbeRefused")];
    let pools = stall(&bed, &cases);
    let _operator = bed.operator(&[]);
    for record in assert_held(&pools) {
        assert!(mentions(&record["status"]["causes"][0]["advice"], "waive"), "{record}");
    }

    pools.iter().for_each(|pool| pool.patch_policy(json!({"rollout": {"waive": ["Probe"]}})));
    for record in assert_repaired(&pools) {
        assert!(mentions(&record["status"]["unchecked"], "Probe"), "{record}");
    }
}
