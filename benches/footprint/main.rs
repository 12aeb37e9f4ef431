//! `cargo bench`: what unsnag costs, beside the floor and a minimal Kopf operator. docs/sizing.md has the method.

mod clusters;
mod contenders;
mod declared;
mod files;
mod large;
mod pods;
mod replayed;
mod restore;
mod rings;
mod traffic;

use std::{ops::Range, thread, time::Instant};

use contenders::{Operator, cpu_seconds, floor, install_kopf, is_stalled, mebibytes};
use serde_json::{Value, json};
use testbed::{
    Api, Bed, FULL_ACCESS, Fault, Proxy,
    jams::{
        daemon_set::{DaemonSet, container, manifest},
        enforce, greenhouse,
    },
    until,
};

const TRIALS: usize = 21;

fn main() {
    println!("| Measure | unsnag | Baseline | Ratio or change |\n|---|---|---|---|");
    // `cargo bench -- latency` runs one part.
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let parts: [(&str, fn()); 13] = [
        ("latency", || latency(&bed())),
        ("requests", || requests(&bed())),
        ("pods", || pods::measure(&installed())),
        ("churn", || churn(&bed())),
        ("memory", || memory(&bed())),
        ("runbook", || declared::measure(&installed())),
        ("clusters", || clusters::measure(&installed())),
        ("rings", || rings::measure(installed)),
        ("restore", || restore::measure(&installed())),
        ("nodes", || large::daemon_set(&installed())),
        ("deployments", || large::deployments(&installed())),
        ("files", || files::measure(&installed())),
        ("replayed", || replayed::measure(&installed())),
    ];
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            part();
        }
    }
}

fn installed() -> Bed {
    let bed = Bed::bare(env!("CARGO_BIN_EXE_unsnag"));
    bed.install(FULL_ACCESS);
    bed
}

fn bed() -> Bed {
    install_kopf();
    let bed = installed();
    greenhouse::install_crd(&bed);
    let mut roll = enforce("OnDeleteRolloutStalled", &["RollingUpdate"]);
    (roll["limits"], roll["rollout"]["restoreStrategy"]) = (json!({"maxPerHour": 1000}), false.into());
    roll["rollout"]["waive"] = json!(["Probe"]);
    bed.policy("roll", roll);
    bed.policy(
        "observe",
        json!({"rules": [{"problem": "RolloutBlocked"}, {"problem": "KubeconfigMissing", "for": "0s"}]}),
    );
    bed
}

fn compare(measure: &str, unit: &str, ours: f64, baseline: &str, theirs: f64) {
    println!("| {measure} | {ours:.1} {unit} | {baseline}: {theirs:.1} {unit} | {:.2} times |", ours / theirs);
}

fn compare_levels(measure: &str, ours: f64, before: f64) {
    println!("| {measure} | {ours:.1} MiB | before: {before:.1} MiB | {:+.1} MiB |", ours - before);
}

fn in_parallel(numbers: Range<usize>, each: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        for lane in 0..4 {
            let (numbers, each) = (numbers.clone(), &each);
            scope.spawn(move || numbers.skip(lane).step_by(4).for_each(each));
        }
    });
}

fn stall(set: &DaemonSet) {
    set.change(container("v1", json!({"args": ["--new"]})));
}

fn await_rollout(bed: &Bed, set: &DaemonSet) {
    until("the rollout", || {
        let (set, is_open) = (set.get(), |record: &Value| record["status"]["closedAt"].is_null());
        set["status"]["updatedNumberScheduled"] == set["status"]["numberAvailable"]
            && !bed.records().iter().any(is_open)
    });
}

/// The median time between two events of one watch: the stall, and the patch.
fn median_reaction(bed: &Bed, prefix: &str) -> f64 {
    let trial = |number| {
        let set = DaemonSet::healthy(bed, &format!("{prefix}-{number}"));
        let events = bed.api.watch(&format!("/apis/apps/v1/namespaces/{}/daemonsets", bed.namespace));
        bed.api.patch(&set.path, json!({"spec": {"template": {"spec": container("v1", json!({"args": ["--new"]}))}}}));
        let (stalled, _) = events.iter().find(|(_, set)| is_stalled(set)).expect("the stall");
        let (patched, _) =
            events.iter().find(|(_, set)| set["spec"]["updateStrategy"]["type"] != "OnDelete").expect("the patch");
        await_rollout(bed, &set);
        (patched - stalled).as_secs_f64() * 1000.0
    };
    // The first trial waits for the contender to start.
    let mut times: Vec<_> = (0..=TRIALS).map(trial).collect::<Vec<_>>().split_off(1);
    times.sort_by(f64::total_cmp);
    times[TRIALS / 2]
}

fn latency(bed: &Bed) {
    let api = Api::new(bed.service_account().as_ref());
    let events = api.watch("/apis/apps/v1/daemonsets");
    thread::spawn(move || floor(api, events, TRIALS + 1));
    let least = median_reaction(bed, "floor");
    let [ours, kopf] = [(Operator::Unsnag, "unsnag"), (Operator::Kopf, "kopf")].map(|(operator, prefix)| {
        let _process = operator.start(bed, &bed.service_account());
        median_reaction(bed, prefix)
    });
    compare("Stall to first repair write", "ms", ours, "floor", least);
    compare("The same", "ms", ours, "Kopf", kopf);
}

fn requests(bed: &Bed) {
    let _process = Operator::Unsnag.start(bed, &bed.service_account());
    let [_, few, many] = [3, 3, 60].map(|nodes| {
        (3..nodes).for_each(|number| bed.add_node(&format!("node-{number}")));
        let name = format!("agent-{}", bed.records().len());
        bed.api.create(manifest(&bed.namespace, &name));
        let set = DaemonSet::named(bed, &name);
        until("its pods", || set.get()["status"]["numberAvailable"] == nodes);
        bed.clear_audit_log();
        stall(&set);
        bed.await_record(&name, "Succeeded");
        bed.audit_log().len() as f64
    });
    compare("API requests to repair 60 pods", "requests", many, "3 pods", few);
}

fn churn(bed: &Bed) {
    let process = Operator::Unsnag.start(bed, &bed.service_account());
    let clusters: Vec<_> =
        (0..1000).map(|number| greenhouse::Cluster::healthy(bed, &format!("edge-{number}"))).collect();
    let count = |state: &str| bed.records().iter().filter(|record| record["status"]["phase"] == state).count();
    let wave = |size: usize| {
        in_parallel(0..size, |number| clusters[number].set_key(Value::Null));
        until("the records to open", || count("Observed") == size);
        in_parallel(0..size, |number| clusters[number].set_key(greenhouse::key_expiring_in(250_000).into()));
        until("the records to close and be pruned", || count("Observed") == 0 && count("Resolved") <= 200);
        mebibytes(&process, "VmRSS")
    };
    // One jam first, so that the code that it needs has been paged in.
    let [before, first, second] = [1, 1000, 1000].map(wave);
    compare_levels("Memory after 1,000 jams opened and closed", first, before);
    compare_levels("After 1,000 more", second, first);
}

struct Cost {
    ready: f64,
    peak: f64,
    cpu: f64,
    requests: f64,
}

/// An operator is ready once it has patched a stalled DaemonSet that comes last in the list.
fn cost(bed: &Bed, operator: Operator, relists: bool) -> Cost {
    let proxy = Proxy::start(bed, |_, _| Fault::None);
    let last_in_list = || DaemonSet::healthy(bed, &format!("last-{}", jiff::Timestamp::now().as_millisecond()));
    let await_patch =
        |set: &DaemonSet| until("the patch", || set.get()["spec"]["updateStrategy"]["type"] != "OnDelete");
    let set = last_in_list();
    stall(&set);
    bed.clear_audit_log();
    let kubeconfig = if relists { proxy.kubeconfig.clone() } else { bed.service_account() };
    let (began, process) = (Instant::now(), operator.start(bed, &kubeconfig));
    await_patch(&set);
    let (ready, cpu, requests) = (began.elapsed().as_secs_f64(), cpu_seconds(&process), bed.audit_log().len() as f64);
    await_rollout(bed, &set);
    if relists {
        let set = last_in_list();
        proxy.expire_watches();
        stall(&set);
        await_patch(&set);
        await_rollout(bed, &set);
    }
    Cost { ready, peak: mebibytes(&process, "VmHWM"), cpu, requests }
}

/// Healthy ones of about 5 KB, which select no node.
fn add_daemon_sets(bed: &Bed, numbers: Range<usize>) {
    let last = format!("/apis/apps/v1/namespaces/bulk/daemonsets/bulk-{}", numbers.end - 1);
    in_parallel(numbers, |number| {
        let variables: Vec<_> =
            (0..24).map(|it| json!({"name": format!("SETTING_{it}"), "value": "v".repeat(40)})).collect();
        let mut set = manifest("bulk", &format!("bulk-{number}"));
        set["spec"]["template"]["spec"] = container("v1", json!({"env": variables}));
        set["spec"]["template"]["spec"]["nodeSelector"] = json!({"pool": "none"});
        bed.api.create(set);
    });
    until("the DaemonSet controller", || bed.api.get(&last)["status"]["observedGeneration"] == 1);
}

fn memory(bed: &Bed) {
    ["bulk", "crowd"].iter().for_each(|namespace| bed.create_namespace(namespace));
    add_daemon_sets(bed, 0..500);
    let [ours, kopf] = [Operator::Unsnag, Operator::Kopf].map(|operator| cost(bed, operator, false));
    compare("Peak memory, 500 DaemonSets", "MiB", ours.peak, "Kopf", kopf.peak);

    add_daemon_sets(bed, 500..5000);
    let [ours, kopf] = [Operator::Unsnag, Operator::Kopf].map(|operator| cost(bed, operator, false));
    let [relisted, kopf_relisted] = [Operator::Unsnag, Operator::Kopf].map(|operator| cost(bed, operator, true).peak);
    compare("Peak memory, 5,000 DaemonSets, through a relist", "MiB", relisted.max(ours.peak), "Kopf", kopf_relisted);
    compare("Time to ready, 5,000 DaemonSets", "s", ours.ready, "Kopf", kopf.ready);
    compare("CPU until then", "s", ours.cpu, "Kopf", kopf.cpu);
    compare("API requests until then", "requests", ours.requests, "Kopf", kopf.requests);

    in_parallel(0..10_000, |number| {
        let metadata = json!({"namespace": "crowd", "name": format!("crowd-{number}")});
        let mut spec = container("v1", json!({}));
        spec["nodeName"] = "unattended".into();
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        bed.api
            .create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}));
        bed.api.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": "x".repeat(1000)}}));
    });
    compare_levels(
        "Peak memory with 10,000 more pods and 10,000 Secrets",
        cost(bed, Operator::Unsnag, false).peak,
        ours.peak,
    );
}
