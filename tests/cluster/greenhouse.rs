//! `ExpireToken` and `RegenerateKubeconfig`, against a stand-in for Greenhouse.

use serde_json::{Value, json};
use testbed::{
    Bed, in_seconds,
    jams::{
        Jam, enforce,
        greenhouse::{Cluster, KEY, MARKER, Release, key_expiring_in},
    },
    text,
};

use crate::{await_cause, bed, findings, outcomes, reasons, with};

fn repair_all(bed: &Bed, timeout: &str) {
    let rule = |problem, action| json!({"problem": problem, "for": "0s", "actions": [action]});
    let rules = [rule("KubeconfigMissing", "ExpireToken"), rule("KubeconfigInvalid", "RegenerateKubeconfig")];
    bed.policy(
        "greenhouse",
        with(enforce("", &[]), json!({"rules": rules, "limits": {"timeout": timeout, "maxConcurrent": 9}})),
    );
}

#[test]
fn both_repairs_work_on_both_releases_and_leak_no_credential() {
    let bed = bed();
    let clusters = [
        Cluster::without_key(&bed, "missing"),
        Cluster::with_garbled_key(&bed, "new", Release::V0_16),
        Cluster::with_garbled_key(&bed, "old", Release::V0_6),
    ];
    let found = findings(&bed);
    assert_eq!(
        [0, 1, 2].map(|at| reasons(&found[at]["causes"])[0]),
        ["RenewalNotDue", "KeyUnparsable", "KeyUnparsable"]
    );
    let dump = bed.unsnag(&["collect", "-A"]).ok();
    let keys = clusters.each_ref().map(|cluster| bed.api.get(&cluster.secret)["data"].take());

    let operator = bed.operator(&["--log-level=debug"]);
    repair_all(&bed, "1m");
    for cluster in &clusters {
        bed.await_record(cluster.target(), "Succeeded");
        cluster.assert_cured();
    }
    assert_eq!(bed.records().len(), 3, "moving a key aside opens no second record");

    let events = bed.api.get(&format!("/api/v1/namespaces/{}/events", bed.namespace));
    let written = [
        dump,
        found.to_string(),
        json!(bed.records()).to_string(),
        events.to_string(),
        operator.process.log(),
        operator.metrics(),
    ];
    let encoded = keys.iter().flat_map(|data| data.as_object().unwrap().values()).map(text);
    for credential in encoded.chain([MARKER]) {
        assert!(written.iter().all(|text| !text.contains(credential)), "{credential}");
    }
}

#[test]
fn a_token_is_replaced_when_it_expires_with_nothing_to_prompt_it() {
    let bed = bed();
    let cluster = Cluster::healthy(&bed, "edge").under(Release::V0_16);
    let _operator = bed.operator(&[]);
    repair_all(&bed, "1m");
    cluster.set_key(key_expiring_in(4).into());
    await_cause(&bed, "edge", "Succeeded", "TokenExpired");
    cluster.assert_cured();
}

#[test]
fn when_greenhouse_does_not_answer_all_is_put_back() {
    let bed = bed();
    let clusters = [("missing", Value::Null), ("empty", json!(""))].map(|(name, key)| {
        let cluster = Cluster::healthy(&bed, name);
        cluster.set_key(key);
        cluster
    });
    let state =
        |cluster: &Cluster| (bed.api.get(&cluster.secret)["data"].take(), bed.api.get(&cluster.path)["status"].take());
    let before = clusters.each_ref().map(state);
    let _operator = bed.operator(&[]);
    repair_all(&bed, "5s");
    for cluster in &clusters {
        assert_eq!(outcomes(&bed.await_record(cluster.target(), "Failed/TimedOut")), ["Undone"]);
    }
    assert_eq!(clusters.each_ref().map(state), before);
}

#[test]
fn nothing_is_written_where_no_repair_can_help() {
    let bed = bed();
    let keyless = |cluster: Cluster| {
        cluster.set_key(Value::Null);
        cluster
    };
    Cluster::healthy(&bed, "healthy");
    Cluster::healthy(&bed, "outage").report_invalid();
    keyless(Cluster::with_secret_type(&bed, "opaque", "Opaque"));
    bed.api.set_status(
        &keyless(Cluster::healthy(&bed, "onboarding")).path,
        json!({"bearerTokenExpirationTimestamp": null}),
    );
    let schedule =
        json!({"greenhouse.sap/delete-cluster": "true", "greenhouse.sap/deletion-schedule": in_seconds(3600)});
    bed.api.patch(&keyless(Cluster::healthy(&bed, "leaving")).path, json!({"metadata": {"annotations": schedule}}));
    bed.api.patch(&Cluster::healthy(&bed, "with-neither").secret, json!({"data": null}));
    bed.api.patch(&Cluster::healthy(&bed, "with-no-source").secret, json!({"data": {"kubeconfig": null, KEY: ""}}));

    let _operator = bed.operator(&[]);
    repair_all(&bed, "1m");
    await_cause(&bed, "with-neither", "Observed", "NoUsableCredential");
    await_cause(&bed, "with-no-source", "Waiting/Unsafe", "NoUsableCredential");
    assert_eq!((bed.changes(), bed.records().len()), (vec![], 2));
}
