//! A repair that a release left Running is finished by this code. See `tests/fixtures/README.md`.
//!
//! The digests here follow that release's formulas on purpose. Never change them to follow `src`.

use std::{collections::BTreeMap, fs};

use jiff::{SignedDuration, Timestamp};
use regex_lite::{Captures, Regex};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use testbed::{
    Bed, items,
    jams::{Jam, bootstrap::Addon, daemon_set::DaemonSet, enforce},
    path_of, repository, text,
};

use crate::{bed, faults::jam_for, outcomes};

/// What differs from one set-up of a jam to the next, by name.
pub type Identifiers = BTreeMap<&'static str, String>;

fn digest(parts: &[&str]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hash.finalize().iter().take(6).map(|byte| format!("{byte:02x}")).collect()
}

fn uid(object: &Value) -> String {
    text(&object["metadata"]["uid"]).to_owned()
}

pub fn set_up(bed: &Bed, problem: &str, action: &str) -> Box<dyn Jam> {
    if problem == "AddonReconcileFailed" && action != "RetryAddon" {
        Box::new(Addon::failed(bed, bed, "edge", DaemonSet::stalled(bed, "agent", "v2")))
    } else {
        jam_for(action, bed).1
    }
}

/// Must be called before the first change. A placement's subject holds no uid, so it stays as it was stored.
pub fn identifiers(bed: &Bed, target: &Value, problem: &str, action: &str) -> Identifiers {
    let namespace = bed.namespace.as_str();
    let install = format!("unsnag@{}", digest(&[&uid(&bed.api.get("/api/v1/namespaces/kube-system"))]));
    let mut found = Identifiers::from([("namespace", namespace.to_owned()), ("install", install.clone())]);

    let name = text(&target["name"]);
    let place = target["namespace"].as_str().filter(|it| !it.is_empty()).map(|_| namespace);
    let object = json!({"apiVersion": target["apiVersion"], "kind": target["kind"], "metadata": {"namespace": place, "name": name}});
    found.insert("targetUid", uid(&bed.api.get(&path_of(&object))));
    let suffix = digest(&[text(&target["kind"]), place.unwrap_or_default(), name]);
    found.insert("recordSuffix", format!("-{}-1", &suffix[..6]));

    match action {
        "RollingUpdate" | "ReplacePods" => found.extend(daemon_set_identifiers(bed, &install, problem)),
        "ExpireToken" | "RegenerateKubeconfig" => {
            let secret = bed.api.get(&format!("/api/v1/namespaces/{namespace}/secrets/{name}"));
            let [key, source, authority] =
                ["greenhousekubeconfig", "kubeconfig", "ca.crt"].map(|key| secret["data"][key].as_str().unwrap_or("-"));
            found.insert("subject", digest(&[&uid(&secret), key, source, authority, "https://edge.example:6443"]));
        }
        "ExtendInitTimeout" => {
            let machine = format!("/apis/cluster.x-k8s.io/v1beta2/namespaces/{namespace}/machines/{name}-first");
            found.insert("subject", uid(&bed.api.get(&machine)));
        }
        _ => {}
    }
    found
}

fn daemon_set_identifiers(bed: &Bed, install: &str, problem: &str) -> Identifiers {
    let set = DaemonSet::named(bed, "agent");
    let (object, pods) = (set.get(), set.pods());
    let first_pod = pods.iter().find(|pod| pod["spec"]["nodeName"] == "node-0").expect("a pod on node-0");
    // The controller's hash of a template differs between Kubernetes versions.
    let revisions = bed.api.list(&format!("/apis/apps/v1/namespaces/{}/controllerrevisions", bed.namespace));
    let latest = revisions.iter().max_by_key(|revision| revision["revision"].as_u64()).expect("a revision");
    let hash = text(&latest["metadata"]["labels"]["controller-revision-hash"]);
    let revision = digest(&[hash, &object["spec"]["template"].to_string()]);

    let mut found = Identifiers::from([
        ("daemonSetUid", uid(&object)),
        ("claim", digest(&[&uid(&object)])),
        ("claimHolder", digest(&[install, problem])),
        ("pod", crate::name(first_pod).to_owned()),
        ("podUid", uid(first_pod)),
    ]);
    if problem == "AddonReconcileFailed" {
        // The two spaces stand for the packages that the ClusterBootstrap leaves unset.
        let packages = "kapp-controller.tanzu.vmware.com.0.50.0 antrea.tanzu.vmware.com.2.1.0  ";
        found.extend([("subject", digest(&[packages, &revision])), ("revision", revision)]);
    } else {
        found.insert("subject", revision);
    }
    found
}

/// For the first attempt under the policy that [`enforce`] gives.
pub fn plan_digest(record_uid: &str, action: &str, subject: &str) -> String {
    let settings = match action {
        "RollingUpdate" => r#"[1,"0s",true]"#,
        "ReplacePods" => r#"[1,"0s"]"#,
        "ExtendInitTimeout" => "25m",
        _ => "",
    };
    digest(&[record_uid, "1", action, settings, subject])
}

/// The fixture with this set-up's identifiers, and with its times moved as if it had been saved just now.
fn adapted(fixture: &Value, fresh: &Identifiers) -> Value {
    let mut json = fixture.to_string();
    for (name, stored) in fixture["identifiers"].as_object().expect("identifiers") {
        json = json.replace(text(stored), &fresh[name.as_str()]);
    }
    let saved_at: Timestamp = text(&fixture["savedAt"]).parse().unwrap();
    let age = SignedDuration::from_secs(Timestamp::now().duration_since(saved_at).as_secs());
    // The fraction of a second stays as it is, since a Lease wants exactly six digits.
    let times = Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d").unwrap();
    let moved = times.replace_all(&json, |found: &Captures| {
        let time: Timestamp = format!("{}Z", &found[0]).parse().unwrap();
        (time + age).strftime("%Y-%m-%dT%H:%M:%S").to_string()
    });
    serde_json::from_str(&moved).unwrap()
}

/// Stores the record and sends the writes, as the earlier operator did. Returns the record.
fn replay(bed: &Bed, fixture: &Value, action: &str) -> Value {
    let record = bed.api.create(fixture["record"].clone());
    let digest = plan_digest(&uid(&record), action, text(&record["status"]["run"]["subject"]));
    for write in items(&fixture["writes"]) {
        let path = format!("{}?fieldManager=unsnag", text(&write["path"]));
        bed.api.attempt(text(&write["method"]), &path, &write["body"]).expect("a stored write");
    }
    bed.api.set_status(&path_of(&record), json!({"plan": {"digest": digest}}))
}

#[track_caller]
pub fn assert_same_attempt_succeeds(bed: &Bed, running: &Value, jam: &dyn Jam) {
    assert_eq!((&running["status"]["phase"], outcomes(running)), (&json!("Running"), vec![""]));
    let record = bed.await_record(jam.target(), "Succeeded");
    assert_eq!((uid(&record), outcomes(&record)), (uid(running), vec!["Succeeded"]));
    let started = |record: &Value| text(&record["status"]["attempts"][0]["startedAt"]).parse::<Timestamp>().unwrap();
    assert_eq!(started(&record), started(running));
    // A placement that is still short of members gets a new record, with nothing to attempt.
    assert_eq!(bed.records().iter().filter(|record| !outcomes(record).is_empty()).count(), 1);
    jam.assert_cured();
}

fn is_finished(file: &str) {
    let yaml = fs::read_to_string(repository(&format!("tests/fixtures/v1alpha1/running/{file}.yaml"))).unwrap();
    let fixture: Value = serde_saphyr::from_str(&yaml).unwrap();
    let (spec, status) = (&fixture["record"]["spec"], &fixture["record"]["status"]);
    let (problem, action) = (text(&spec["problem"]), text(&status["plan"]["action"]));

    let bed = bed();
    let jam = set_up(&bed, problem, action);
    bed.policy("repair", enforce(problem, &[action]));
    let fresh = identifiers(&bed, &spec["target"], problem, action);
    let running = replay(&bed, &adapted(&fixture, &fresh), action);
    let _operator = bed.operator(&[]);
    assert_same_attempt_succeeds(&bed, &running, jam.as_ref());
}

macro_rules! for_each_fixture {
    ($($name:ident,)*) => {$(
        #[test]
        fn $name() {
            is_finished(&stringify!($name).replace('_', "-"));
        }
    )*};
}

for_each_fixture! {
    rolling_update,
    replace_pods,
    expire_token,
    regenerate_kubeconfig,
    retry_addon,
    addon_rolling_update,
    addon_replace_pods,
    retry_work,
    resync_binding,
    widen_rollout,
    extend_init_timeout,
    rolling_update_of_0_2,
    replace_pods_of_0_2,
}
