//! `diagnose -f` on 50,000 pods, as kubectl saves them.

use std::{fs, path::Path, process::Command, time::Instant};

use serde_json::{Value, json};
use testbed::{Bed, Process, Ran, jams::daemon_set::manifest, until};

use crate::{compare, contenders::memory_if_running, large::pod_spec};

const DEPLOYMENTS: usize = 500;
const REPLICAS: usize = 100;

/// One real Deployment with its ReplicaSet and a pod, saved in this format and then multiplied.
fn write_file(bed: &Bed, format: &str) -> String {
    let (separator, indent) = if format == "json" { (",\n", "\n        ") } else { ("\n", "\n  ") };
    let item = |kind: &str| {
        let name = bed.kubectl(&["get", kind, "-n", &bed.namespace, "-o", "jsonpath={.items[0].metadata.name}"]).ok();
        let text = bed.kubectl(&["get", kind, &name, "-n", &bed.namespace, "-o", format]).ok();
        (name, format!("{}{}", if format == "json" { "        " } else { "- " }, text.trim().replace('\n', indent)))
    };
    let [(_, deployment), (_, set), (pod_name, pod)] = ["deployment", "replicaset", "pod"].map(item);
    let pods: Vec<_> = (0..REPLICAS).map(|number| pod.replace(&pod_name, &format!("sample-{number}"))).collect();
    let group = [vec![deployment, set], pods].concat().join(separator);
    let items: Vec<_> = (0..DEPLOYMENTS).map(|number| group.replace("sample", &format!("web-{number}"))).collect();
    let (head, tail) = match format {
        "json" => ("{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n", "\n    ],\n    \"kind\": \"List\"\n}\n"),
        _ => ("apiVersion: v1\nitems:\n", "\nkind: List\n"),
    };
    bed.write(&format!("pods.{format}"), &[head, &items.join(separator), tail].concat())
}

/// Its seconds, and its peak memory in MiB as last seen.
fn diagnose(bed: &Bed, file: &str) -> (f64, f64) {
    let (program, began, mut peak) = (Path::new(env!("CARGO_BIN_EXE_unsnag")), Instant::now(), 0.0);
    let mut process = Process::spawn(program, ["diagnose", "-f", file], bed.file("diagnose.log"));
    while process.exit_status().is_none() {
        peak = memory_if_running(&process, "VmHWM").unwrap_or(peak);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(process.log().contains(&format!("{DEPLOYMENTS} Deployments")), "{}", process.log());
    (began.elapsed().as_secs_f64(), peak)
}

pub fn measure(bed: &Bed) {
    let mut deployment = manifest(&bed.namespace, "sample");
    (deployment["kind"], deployment["spec"]["template"]["spec"]) = (json!("Deployment"), pod_spec("v1"));
    bed.api.create(deployment);
    let status = || -> Value {
        bed.api.get(&format!("/apis/apps/v1/namespaces/{}/deployments/sample", bed.namespace))["status"].take()
    };
    until("its pod", || status()["availableReplicas"] == 1);
    let [json, yaml] = ["json", "yaml"].map(|format| write_file(bed, format));
    let began = Instant::now();
    Ran::of(Command::new("jq").args(["empty", &json])).ok();
    let of_jq = began.elapsed().as_secs_f64();
    for (format, file, baseline, theirs) in
        [("JSON", &json, "`jq empty`", of_jq), ("YAML", &yaml, "`jq empty` on the JSON", of_jq)]
    {
        let ((seconds, peak), size) = (diagnose(bed, file), fs::metadata(file).expect("the file").len());
        compare(&format!("`diagnose -f`, 50,000 pods in {format}"), "s", seconds, baseline, theirs);
        compare("Its peak memory", "MiB", peak, "the file", size as f64 / f64::from(1 << 20));
    }
}
