//! Random changes to a template, judged by unsnag and then by the real scheduler.

use std::collections::HashMap;

use serde_json::{Value, json};
use testbed::{
    find_or_explain,
    jams::daemon_set::{container, image},
    text,
};

use crate::{
    bed, name,
    pools::{Case, HELD, Pool, await_records, requesting, required, stall, state},
    with,
};

const SEED_VARIABLE: &str = "UNSNAG_TEST_SEED";
const DAEMON_SETS: u64 = 25;
const KINDS_OF_CHANGE: usize = 17;

/// SplitMix64, so that a seed means the same on every machine and in every version.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

fn host_port(dice: &mut Dice) -> Value {
    let (address, protocol) = (dice.pick(&["", "192.0.2.1", "192.0.2.2"]), dice.pick(&["TCP", "TCP", "UDP"]));
    json!({"ports": [{"containerPort": 9100, "hostPort": 9100, "hostIP": address, "protocol": protocol}]})
}

/// The first node keeps matching every selector and has no taint, so that the DaemonSet stays stalled.
fn furnish_nodes(pool: &Pool, dice: &mut Dice) {
    for (node, zone) in pool.nodes.iter().zip(["a", dice.pick(&["a", "b"])]) {
        pool.bed.api.patch(&format!("/api/v1/nodes/{node}"), json!({"metadata": {"labels": {"zone": zone}}}));
        // One that asks for more than is left stays Pending, as a rival for the old pod's room.
        let fields = with(requesting(dice.pick(&["0", "1", "2", "2", "2500m", "3500m"])), host_port(dice));
        let shuns = dice.pick(&[json!({}), required("podAntiAffinity", json!({"tier": "noisy"}))]);
        if dice.below(4) > 0 {
            pool.add_neighbour(node, fields, shuns);
        }
    }
    if dice.below(5) == 0 {
        pool.bed.taint_node(&pool.nodes[1], "dedicated");
    }
}

/// Returns fields for the container and for the pod.
fn random_change(pool: &Pool, kind: usize, dice: &mut Dice) -> (Value, Value) {
    let of_pod = |fields| (json!({}), fields);
    let cpu = dice.pick(&["100m", "1", "2", "3", "5"]);
    let app = json!({"app": dice.pick(&["neighbour", "absent", &pool.name])});
    match kind {
        0 => (requesting(cpu), json!({})),
        1 => (json!({"resources": {"limits": {"memory": dice.pick(&["1Gi", "9Gi"])}}}), json!({})),
        2 => (json!({"resources": {"limits": {"example.com/gpu": "1"}}}), json!({})),
        3 => (host_port(dice), json!({})),
        4 => of_pod(json!({"nodeSelector": {"zone": "a"}})),
        5 => {
            let terms = json!([{"matchExpressions": [{"key": "zone", "operator": "NotIn", "values": ["b"]}]}]);
            let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            of_pod(json!({"affinity": {"nodeAffinity": affinity}}))
        }
        6 => of_pod(required("podAffinity", app)),
        7 => of_pod(required("podAntiAffinity", app)),
        8 => of_pod(json!({"tolerations": dice.pick(&[Value::Null, json!([{"operator": "Exists"}])])})),
        9 => {
            let (metadata, value) = (json!({"name": pool.name}), dice.pick(&[-10, 1000]));
            let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": value});
            pool.bed.create_temporary(class);
            of_pod(json!({"priorityClassName": pool.name}))
        }
        10 => of_pod(json!({"topologySpreadConstraints": [{
            "maxSkew": 1, "topologyKey": dice.pick(&["zone", "rack"]), "labelSelector": {"matchLabels": app},
            "whenUnsatisfiable": dice.pick(&["DoNotSchedule", "ScheduleAnyway"]),
        }]})),
        11 => {
            let selector = json!({"scheduling": {"nodeSelector": {"zone": dice.pick(&["a", "b"])}}});
            pool.add_runtime_class(dice.pick(&[selector, json!({"overhead": {"podFixed": {"cpu": cpu}}})]));
            of_pod(json!({"runtimeClassName": pool.name}))
        }
        12 => of_pod(dice.pick(&[json!({"schedulingGates": [{"name": "wait"}]}), json!({"schedulerName": "other"})])),
        13 => {
            let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            pool.create("PersistentVolumeClaim", "unbound", json!({"spec": claim}));
            let source = dice.pick(&[
                json!({"emptyDir": {}}),
                json!({"persistentVolumeClaim": {"claimName": "unbound"}}),
                json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim}}}),
            ]);
            of_pod(json!({"volumes": [with(source, json!({"name": "data"}))]}))
        }
        14 => {
            let first =
                json!({"name": "first", "image": image("v2"), "restartPolicy": dice.pick(&[None, Some("Always")])});
            of_pod(json!({"initContainers": [with(first, requesting(cpu))]}))
        }
        15 => {
            pool.add_label("tier", "noisy");
            of_pod(json!({}))
        }
        _ => (json!({"args": ["--verbose"]}), json!({"terminationGracePeriodSeconds": 5})),
    }
}

fn random_case(seed: u64, number: u64) -> Case {
    let case = Case::new(&format!("random-{number}"), move |pool| {
        let mut dice = Dice(seed.wrapping_mul(DAEMON_SETS).wrapping_add(number));
        furnish_nodes(pool, &mut dice);
        // Every kind of change comes up, and half of the time with a second one.
        let mut kinds = vec![number as usize % KINDS_OF_CHANGE, dice.below(KINDS_OF_CHANGE)];
        kinds.truncate(1 + dice.below(2));
        kinds.dedup();
        let (mut of_container, mut of_pod) = (json!({"image": image("v2")}), json!({}));
        for kind in kinds {
            let change = random_change(pool, kind, &mut dice);
            (of_container, of_pod) = (with(of_container, change.0), with(of_pod, change.1));
        }
        eprintln!("{}: {of_container} {of_pod}", pool.name);
        pool.change(of_container, of_pod);
    });
    let tolerations = json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]});
    case.starting_from(with(container("v1", requesting("1")), tolerations)).on_nodes(2).only("ReplacePods")
}

#[test]
fn whenever_unsnag_evicts_the_scheduler_binds_the_successor() {
    let seed = std::env::var(SEED_VARIABLE).map_or(1, |seed| seed.parse().expect("a number"));
    eprintln!("{SEED_VARIABLE}={seed}");
    let bed = bed();
    let cases: Vec<_> = (0..DAEMON_SETS).map(|number| random_case(seed, number)).collect();
    let pools = stall(&bed, &cases);
    let old_pods = pools.iter().flat_map(|pool| pool.set.pods().into_iter().map(move |pod| (pool, pod)));
    let homes: HashMap<_, _> =
        old_pods.map(|(pool, pod)| (name(&pod).to_owned(), (pool, pod["spec"]["nodeName"].clone()))).collect();

    let operator = bed.operator(&[]);
    let is_settled = |record: &Value| [HELD, "Succeeded", "Failed"].iter().any(|it| state(record).starts_with(it));
    // The repairs take turns, so each gets its own time.
    let records = pools.chunks(1).flat_map(|pool| await_records(pool, |_, record| is_settled(record)));
    let records: Vec<_> = records.collect();
    drop(operator);

    let evictions: Vec<_> = bed.changes().into_iter().filter(|it| it.resource == "pods/eviction").collect();
    find_or_explain(|| {
        let has_successor =
            |pool: &Pool, node: &Value| pool.pods_of("v2").iter().any(|it| it["spec"]["nodeName"] == *node);
        let emptied = evictions.iter().map(|it| &homes[&it.name]).filter(|(pool, node)| !has_successor(pool, node));
        let emptied: Vec<_> = emptied.map(|(_, node)| text(node)).collect();
        if emptied.is_empty() { Ok(()) } else { Err(format!("a bound successor on {emptied:?}")) }
    });
    let states: Vec<_> = records.iter().map(state).collect();
    let count = |wanted: &str| states.iter().filter(|state| state.starts_with(wanted)).count();
    assert!(count(HELD) >= 3 && count("Succeeded") >= 3 && count("Failed") == 0, "{states:?}");
    assert!(evictions.len() >= count("Succeeded"), "{evictions:?}");
}
