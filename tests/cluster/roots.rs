//! Any kind, and the way from a symptom to its root, on a live cluster.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use testbed::{
    Bed, Fault, Proxy,
    crds::{self, Crd},
    find, in_seconds, items,
    jams::daemon_set::container,
    path_of, text,
};

use crate::{PROGRAM, await_cause, bed, diagnose::deploy, findings, observing, reasons};

const PASSWORD: &str = "correct-horse";

fn install(bed: &Bed, kinds: &[&str]) {
    let crd = |kind| Crd { group: "vault.example.com", version: "v1", kind, scope: "Namespaced", file: None };
    crds::install(&bed.api, &kinds.iter().copied().map(crd).collect::<Vec<_>>());
}

fn fail(bed: &Bed, kind: &str, spec: Value, message: &str) {
    let metadata = json!({"name": "db", "namespace": bed.namespace});
    let object =
        bed.api.create(json!({"apiVersion": "vault.example.com/v1", "kind": kind, "metadata": metadata, "spec": spec}));
    let ready = json!({"type": "Ready", "status": "False", "reason": "SyncFailed", "message": message});
    bed.api.set_status(&path_of(&object), json!({"conditions": [ready]}));
}

fn chain(finding: &Value) -> String {
    let objects = [&finding["target"]].into_iter().chain(items(&finding["via"])).chain(finding.get("root"));
    objects.map(|it| text(&it["kind"])).collect::<Vec<_>>().join(" ")
}

#[test]
fn kinds_that_it_has_never_seen_lead_to_one_root_live_and_in_a_dump() {
    let bed = Bed::bare(PROGRAM);
    install(&bed, &["SecretCopy", "SecretStore"]);
    fail(&bed, "SecretStore", json!({"password": PASSWORD}), "login is refused with 403");
    fail(&bed, "SecretCopy", json!({"secretStoreRef": {"name": "db"}, "target": {"name": "login"}}), "it is not ready");
    deploy(&bed, "web", container("v1", json!({"envFrom": [{"secretRef": {"name": "login"}}]})));
    let labels = json!({"owner": "helm", "name": "shop", "status": "pending-upgrade", "version": "2"});
    let metadata = json!({"name": "sh.helm.release.v1.shop.v2", "namespace": bed.namespace, "labels": labels});
    bed.api.create(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"release": PASSWORD}}),
    );

    let chains = |findings: &Value| items(findings).map(chain).collect::<Vec<_>>();
    let diagnose =
        |args: &[&str]| bed.unsnag(&[&["diagnose", "-n", &bed.namespace, "-o", "json"], args].concat()).json();
    let whole = "Deployment Secret SecretCopy SecretStore";
    find("the pod's error", || {
        chains(&diagnose(&["deploy/web"])["findings"]).contains(&whole.to_owned()).then_some(())
    });
    assert_eq!(chains(&findings(&bed)), ["SecretStore", "SecretCopy SecretStore", whole]);
    assert_eq!(chains(&diagnose(&["secretcopy/db"])["findings"]), ["SecretCopy SecretStore"]);

    let proxy = Proxy::for_user(&bed, "admin");
    let ripe = bed.unsnag_with(&proxy.kubeconfig, &["diagnose", "-n", &bed.namespace, "--for=0s"]);
    assert!(ripe.out.contains("HelmReleasePending") && ripe.out.contains("helm history shop"), "{ripe:?}");
    let of_secrets: Vec<_> = proxy.log().into_iter().filter(|request| request.path.contains("/secrets?")).collect();
    assert!(!of_secrets.is_empty() && of_secrets.iter().all(|request| request.path.contains("owner")));
    let dump = bed.unsnag(&["collect", "-A"]).ok();
    assert!(!dump.contains(PASSWORD) && !dump.contains("Y29ycmVjdC1ob3JzZQ"));
}

#[test]
fn each_kind_is_listed_once_and_one_that_is_slow_or_forbidden_is_skipped_and_named() {
    let bed = Bed::bare(PROGRAM);
    let kinds: Vec<_> = (0..40).map(|number| format!("Part{number}Thing")).collect();
    install(&bed, &kinds.iter().map(String::as_str).collect::<Vec<_>>());
    fail(&bed, "Part39Thing", json!({}), "the disk is full");
    let proxy = Proxy::for_user(&bed, "admin");
    proxy.on_reads(|path| match path {
        _ if path.contains("/part1things") => Fault::Hang,
        _ if path.contains("/part2things") => Fault::Forbid,
        _ => Fault::None,
    });
    proxy.delay_replies(Duration::from_millis(20));
    let ran = bed.unsnag_with(&proxy.kubeconfig, &["diagnose", "-A"]);
    let lines = ["Part39Thing", "lack of an answer: part1things.vault.example.com", "lack of rights: part2things"];
    assert!(ran.code == 1 && lines.iter().all(|line| ran.out.contains(line)), "{ran:?}");

    let mut lists = BTreeMap::<String, usize>::new();
    for request in proxy.log().iter().filter(|request| request.path.contains('?') && !request.path.contains("/events"))
    {
        *lists.entry(request.path.split('?').next().unwrap().to_owned()).or_default() += 1;
    }
    assert_eq!(lists.keys().filter(|path| path.ends_with("things")).count(), kinds.len());
    lists.retain(|_, times| *times > 1);
    assert_eq!(lists, BTreeMap::new());
}

#[test]
fn records_get_their_root_and_keep_their_cause_as_they_close() {
    let bed = bed();
    let _operator = bed.operator(&[]);
    bed.policy("observe", observing("RolloutBlocked"));
    let service = json!({"name": "gone", "namespace": bed.namespace});
    let webhook = json!({
        "name": "gone.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": service},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": bed.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": bed.namespace}, "webhooks": [webhook],
    });
    bed.create_temporary(configuration.clone());
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": service, "spec": container("v1", json!({}))});
    find("the webhook to apply", || bed.api.try_create(&pod, "?dryRun=All").err());
    for name in ["cart", "web"] {
        deploy(&bed, name, container("v1", json!({})));
        let has_root = |record: &Value| record["status"]["root"]["kind"] == "ValidatingWebhookConfiguration";
        find("the root", || Some(await_cause(&bed, name, "Observed", "WebhookUnavailable")).filter(has_root));
    }
    let status = bed.unsnag(&["status"]).out;
    assert_eq!(status.matches("ValidatingWebhookConfiguration").count(), 1, "{status}");

    bed.api.delete(&path_of(&configuration));
    // The ReplicaSet controller is backing off, and tries at once when its object changes.
    find("a pod of web", || {
        let sets = bed.api.list(&format!("/apis/apps/v1/namespaces/{}/replicasets", bed.namespace));
        let touch =
            |set| bed.api.patch(&path_of(set), json!({"metadata": {"annotations": {"touched": in_seconds(0)}}}));
        sets.iter().map(touch).all(|set| set["status"]["replicas"] == 1).then_some(())
    });
    assert_eq!(reasons(&bed.await_record("web", "Resolved")["status"]["causes"]), ["WebhookUnavailable"]);
}
