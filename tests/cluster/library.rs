//! The library's Runbooks in the operator: one that reads a related object, and one whose controller retries.

use serde_json::{Value, json};
use testbed::{Bed, Process, crds, crds::Crd, find, in_seconds, path_of, programs, until};

use crate::{PROGRAM, await_cause, message, name};

/// Other tests bind claims themselves, so a control plane comes without it.
fn start_volume_binder(bed: &Bed) -> Process {
    let kubeconfig = format!("--kubeconfig={}", bed.kubeconfig_of("admin"));
    let flags = [
        "--secure-port=0",
        "--leader-elect=false",
        "--controllers=persistentvolume-binder",
        "--pvclaimbinder-sync-period=2s",
        &kubeconfig,
    ];
    Process::spawn(&programs::path("kube-controller-manager"), flags, bed.file("binder.log"))
}

fn await_phase(bed: &Bed, path: &str, phase: &str) {
    until(phase, || bed.api.get(path)["status"]["phase"] == phase);
}

fn claim(bed: &Bed, volume: &str, size: &str) -> String {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "volumeName": volume, "resources": {"requests": {"storage": size}}});
    let metadata = json!({"name": volume, "namespace": bed.namespace});
    path_of(
        &bed.api
            .create(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})),
    )
}

fn released_volume(bed: &Bed, name: &str) -> String {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"},
        "persistentVolumeReclaimPolicy": "Retain", "claimRef": {"namespace": bed.namespace, "name": name, "uid": "gone"},
    });
    let path = path_of(
        &bed.api
            .create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})),
    );
    await_phase(bed, &path, "Released");
    path
}

#[test]
fn a_new_claim_wakes_its_released_volume_whose_repair_waits_for_consent() {
    let bed = Bed::bare(PROGRAM);
    let _binder = start_volume_binder(&bed);
    bed.install("runbooks.released-volume.access=Repair");
    let [orders, small, unclaimed] = ["orders", "small", "unclaimed"].map(|name| released_volume(&bed, name));
    claim(&bed, "small", "2Gi");
    let _operator = bed.operator(&[]);
    let rule = json!([{"name": "released-volume", "for": "0s", "repair": true}]);
    bed.policy(
        "volumes",
        json!({"mode": "Enforce", "match": {"names": ["*"]}, "runbooks": rule, "rollout": {"soak": "1s"}}),
    );
    await_cause(&bed, "small", "Waiting/Unsafe", "HeldByRunbook");

    // Nothing changes on the volume, so only the watch on claims can tell.
    let waiting = claim(&bed, "orders", "1Gi");
    let record = await_cause(&bed, "orders", "Waiting/AwaitingApproval", "HeldForOldClaim");
    assert!(message(&record).contains("allowDisruptive") && bed.changes().is_empty(), "{record}");
    assert!(bed.unsnag(&["diagnose", "pv/orders"]).out.contains("kubectl edit pv orders"));
    assert!(bed.unsnag(&["fix", "pv/orders", "--dry-run"]).out.contains("is disruptive"));
    bed.unsnag(&["approve", name(&record), "--yes"]).ok();
    assert!(bed.await_record("orders", "Succeeded")["status"]["attempts"][0]["approvedBy"].is_string());

    let phases = [orders, waiting, small, unclaimed].map(|path| bed.api.get(&path)["status"]["phase"].take());
    assert_eq!((json!(phases), bed.records().len()), (json!(["Bound", "Bound", "Released", "Released"]), 2));
}

#[test]
fn a_jam_whose_error_is_cleared_at_each_retry_gets_one_record() {
    let bed = Bed::bare(PROGRAM);
    let crd = Crd {
        group: "kustomize.toolkit.fluxcd.io",
        version: "v1",
        kind: "Kustomization",
        scope: "Namespaced",
        file: None,
    };
    crds::install(&bed.api, &[crd]);
    bed.install("runbooks.flux-kustomization.access=Observe");
    let _operator = bed.operator(&[]);
    bed.policy("flux", json!({"runbooks": [{"name": "flux-kustomization", "for": "5s"}]}));
    let metadata = json!({"name": "apps", "namespace": bed.namespace});
    let path = path_of(
        &bed.api
            .create(json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": crd.kind, "metadata": metadata})),
    );
    let report = |status: &str, reason: &str| {
        let ready = json!({"type": "Ready", "status": status, "reason": reason, "observedGeneration": 1, "lastTransitionTime": in_seconds(0)});
        bed.api.set_status(&path, json!({"conditions": [ready]}));
    };
    let record: Value = find("a record", || {
        report("Unknown", "Progressing");
        report("False", "BuildFailed");
        bed.records().pop().filter(|record| record["status"]["phase"] == "Observed")
    });

    report("Unknown", "Progressing");
    until("the retry to be seen", || message(&bed.await_record("apps", "Observed")).contains("is not healthy yet"));
    let during = bed.unsnag(&["diagnose", "-n", &bed.namespace]).out;
    assert!(during.contains("trying again") && !during.contains("Nothing is stuck"), "{during}");
    report("True", "ReconciliationSucceeded");
    assert_eq!((name(&bed.await_record("apps", "Resolved")), bed.records().len()), (name(&record), 1));
}
