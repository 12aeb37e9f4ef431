//! `diagnose -f` on files as people save them. None may end in a false "Nothing is stuck".

use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use testbed::{Ran, items, text};

use crate::offline::unsnag;

const HEALTHY: &str = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, status: {phase: Ready}}";
const LOG: &str = "starting\nfatal: cannot log in with password=hunter2: no such host\n";

/// The files do not hold its StatefulSet.
fn crashing_pods() -> String {
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": true});
    let container = json!({"name": "app", "restartCount": 9, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "reason": "Error"}}});
    let pod = json!({
        "metadata": {"name": "db-0", "namespace": "shop", "ownerReferences": [owner]},
        "spec": {"nodeName": "node-0", "containers": [{"name": "app"}]},
        "status": {"phase": "Running", "containerStatuses": [container]},
    });
    format!("{:#}\n", json!({"kind": "PodList", "apiVersion": "v1", "items": [pod]}))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn tar_gz(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    gzip(&archive.into_inner().unwrap())
}

fn zip(name: &str, text: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(text.as_bytes()).unwrap();
    archive.finish().unwrap().into_inner()
}

/// The file lies in a folder, beside one that is healthy.
fn diagnose(name: &str, bytes: &[u8], flags: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("healthy.yaml"), HEALTHY).unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    unsnag(&[&["diagnose", "-o", "json", "-f", folder.path().to_str().unwrap()], flags].concat())
}

fn found(report: &Value) -> Vec<String> {
    let line = |it: &Value| format!("{} {}", text(&it["target"]["name"]), text(&it["causes"][0]["reason"]));
    items(&report["findings"]).map(line).collect()
}

#[test]
fn a_crash_is_found_in_every_form_and_its_log_is_shown_only_on_request() {
    let pods = crashing_pods();
    let of_pod = "logs for container app of pod shop/db-0 ====\n";
    let in_one_file = format!("Warning: v1 is old\n{pods}==== START {of_pod}{LOG}==== END {of_pod}");
    let bundle = [
        ("bundle/cluster-resources/pods/shop.json", pods.as_str()),
        ("bundle/cluster-resources/pods/logs/shop/db-0/app-previous.log", LOG),
        ("bundle/analysis.json", "not JSON"),
    ];
    for (name, bytes) in [
        ("dump.txt", in_one_file.clone().into_bytes()),
        ("dump.json.gz", gzip(in_one_file.as_bytes())),
        ("dump.zip", zip("a/dump.json", &in_one_file)),
        ("bundle.tar.gz", tar_gz(&bundle)),
    ] {
        let (plain, with_logs) = (diagnose(name, &bytes, &[]), diagnose(name, &bytes, &["--logs"]));
        assert_eq!((plain.code, found(&plain.json())), (1, vec!["db CrashLoop".to_owned()]), "{name}: {plain:?}");
        assert!(!plain.out.contains("no such host") && !plain.out.contains("analysis"), "{name}: {plain:?}");
        assert!(with_logs.out.contains("no such host") && !with_logs.out.contains("hunter2"), "{name}: {with_logs:?}");
    }
}

#[test]
fn a_pod_is_judged_whatever_owns_it() {
    for (kind, api_version, target) in
        [("Node", "v1", "db-0"), ("ReplicaSet", "apps/v1", "db"), ("Widget", "a.io/v1", "db")]
    {
        let owner = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "db", "namespace": "shop"}});
        let saved = crashing_pods().replace("StatefulSet", kind).replace("apps/v1", api_version) + &owner.to_string();
        assert_eq!(
            found(&diagnose("pods.json", saved.as_bytes(), &[]).json()),
            [format!("{target} CrashLoop")],
            "{kind}"
        );
    }
}

#[test]
fn what_a_failed_command_leaves_is_named() {
    assert_eq!(diagnose("pods.yaml", b"No resources found in shop namespace.\n", &[]).code, 0);
    let whole = tar_gz(&[("pods.json", HEALTHY)]);
    for (name, bytes) in [
        ("pods.yaml", &b"apiVersion: v1\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: a}}\n"[..]),
        ("pods.json", &crashing_pods().as_bytes()[..90]),
        ("pods.yaml", b"Error from server (Forbidden): pods is forbidden\n"),
        ("pods.yaml", b"kubectl: command not found\n"),
        ("pods.json", br#"{"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "Unauthorized"}"#),
        ("pods.yaml", b"\n"),
        ("pods.tar.gz", &whole[..whole.len() - 12]),
    ] {
        let ran = diagnose(name, bytes, &[]);
        assert!(ran.code == 2 && ran.json()["unread"].to_string().contains(name), "{name}: {ran:?}");
    }
}
