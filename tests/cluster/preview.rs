//! `preview` beside the operator that then gets the same policy, and `history` afterwards.

use serde_json::{Value, json};
use testbed::{
    Bed, Managed, Proxy, Ran, condition, items,
    jams::daemon_set::{DaemonSet, container},
    text, until,
};

use crate::{PROGRAM, bed, long_stalled, observing, rolling, soaking_long, with};

fn file(bed: &Bed, kind: &str, name: &str, spec: &Value) -> String {
    let policy = json!({"apiVersion": "unsnag.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    bed.write(&format!("{name}.json"), &policy.to_string())
}

fn outlooks(ran: &Ran) -> Vec<String> {
    let outlook = |it: &Value| format!("{} {}", text(&it["outlook"]), text(&it["reason"]));
    items(&ran.json()["policies"][0]["stuck"]).map(outlook).collect()
}

#[test]
fn it_only_reads_and_says_what_the_operator_then_does() {
    let bed = bed();
    let [_, _, unsafe_one, _] = ["first", "second", "unsafe", "frozen"].map(|name| long_stalled(&bed, name));
    unsafe_one.change(container("v2", json!({"envFrom": [{"configMapRef": {"name": "absent"}}]})));
    DaemonSet::healthy(&bed, "healthy");
    bed.policy(
        "freeze",
        with(observing("OnDeleteRolloutStalled"), json!({"priority": 9, "match": {"names": ["frozen"]}})),
    );
    let scope = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": bed.namespace}}});
    let spec = with(soaking_long("OnDeleteRolloutStalled", &["ReplacePods"]), json!({"match": scope}));
    let stored = bed.policy("roll", with(spec.clone(), json!({"mode": "Observe"})));
    let (proposed, proxy) = (file(&bed, "RemediationPolicy", "roll", &spec), Proxy::for_user(&bed, "admin"));

    let ran = bed.unsnag_with(&proxy.kubeconfig, &["preview", "-f", &proposed, "-o", "json"]);
    assert!(ran.code == 0 && proxy.log().iter().all(|request| request.method == "GET"), "{ran:?}");
    assert_eq!(outlooks(&ran), ["Starts ReplacePods", "Held Busy", "Held Unsafe"]);
    let report = &ran.json()["policies"][0];
    assert_eq!((items(&report["governs"]).count(), &report["yieldsTo"]), (4, &json!({"freeze": 1})));
    assert_eq!(report["permits"], json!(["mode goes from Observe to Enforce"]));
    assert_eq!(report["worstCase"]["inAnHour"], json!({"repairs": 4, "pods": 7, "nodes": 3, "clusters": 1}));

    let kinds = "ns,nodes,ds,pods,controllerrevisions,rempol";
    let saved = bed.write("saved.yaml", &bed.kubectl(&["get", kinds, "-A", "-o", "yaml"]).ok());
    let dump = bed.write("dump.yaml", &bed.unsnag(&["collect", "-A"]).ok());
    for (files, governed) in [(&saved, 4), (&dump, 5)] {
        let ran = bed.unsnag_with("/dev/null", &["preview", "-f", &proposed, "--on", files, "-o", "json"]);
        assert_eq!(
            (items(&ran.json()["policies"][0]["governs"]).count(), outlooks(&ran).len()),
            (governed, governed - 1),
            "{ran:?}"
        );
    }

    let misspelt =
        with(spec.clone(), json!({"match": {"namespaces": [format!("{}x", bed.namespace)], "names": ["<b>@all"]}}));
    let ran = bed.unsnag(&["preview", "-f", &file(&bed, "RemediationPolicy", "typo", &misspelt), "-o", "markdown"]);
    assert!(
        ran.code == 1 && ran.out.contains("did you mean team-") && ran.out.contains("\\<b\\>@\u{2060}all"),
        "{ran:?}"
    );

    let _operator = bed.operator(&[]);
    let elsewhere = bed.policy(
        "elsewhere",
        with(observing("RolloutBlocked"), json!({"match": {"namespaceSelector": {"matchLabels": {"a": "b"}}}})),
    );
    until("the counts", || [&stored, &elsewhere].map(|it| bed.api.get(it)["status"]["targets"].take()) == [4, 0]);
    assert!(text(&condition(&bed.api.get(&elsewhere), "Ready")["message"]).contains("governs no target"));
    assert!(bed.unsnag(&["status"]).ok().contains("It governs nothing"));
    until("the rehearsal", || bed.unsnag(&["history"]).ok().contains("ReplacePods was held by Unsafe"));

    bed.api.patch(&stored, json!({"spec": {"mode": "Enforce"}}));
    until("the same outcome", || {
        let mut reasons: Vec<_> = bed.records().iter().map(|it| text(&it["status"]["reason"]).to_owned()).collect();
        reasons.sort();
        reasons == ["Busy", "NoAction", "ReplacePods", "Unsafe"]
    });
    assert_eq!(
        outlooks(&bed.unsnag(&["preview", "-f", &proposed, "-o", "json"])),
        ["UnderWay ReplacePods", "Held Busy", "Held Unsafe"]
    );
    assert_eq!(
        bed.unsnag(&["history", "-o", "json"]).json()["totals"]["byOutcome"],
        json!({"Observed": 1, "Running": 1, "Waiting": 2})
    );
}

#[test]
fn with_nothing_installed_a_later_ring_waits_until_the_earlier_one_has_baked() {
    let hub = Bed::bare(PROGRAM);
    let [dev, prod] =
        [("dev-1", "dev"), ("prod-1", "prod")].map(|(name, env)| Managed::start(PROGRAM, &hub, name, env));
    let preview = |bake: &str| {
        let rings =
            json!([{"name": "dev", "bake": bake, "selector": {"matchLabels": {"env": "dev"}}}, {"name": "prod"}]);
        let spec = rolling("ReplacePods", json!({"rings": rings, "limits": {"maxConcurrent": 5}}));
        outlooks(&hub.unsnag(&["preview", "-f", &file(&hub, "MultiClusterPolicy", "agents", &spec), "-o", "json"]))
    };
    [&dev, &prod].iter().for_each(|cluster| cluster.upgrade("v2"));
    assert_eq!(preview("1s"), ["Starts ReplacePods", "Held AwaitingRing"]);
    dev.bed.unsnag(&["fix", "ds/agent", "-n", "system", "--yes", "--soak=0s"]).ok();
    until("the bake", || preview("1s") == ["Starts ReplacePods"]);
    assert_eq!(preview("1h"), ["Held AwaitingRing"]);
}

#[test]
fn it_names_what_a_removed_policy_a_lifted_pause_and_a_changed_runbook_permit() {
    let bed = bed();
    DaemonSet::healthy(&bed, "agent");
    let saved = bed.write("saved.json", &bed.kubectl(&["get", "ds,cm", "-n", &bed.namespace, "-o", "json"]).ok());
    let object = |kind: &str, metadata: Value, spec: Value| json!({"apiVersion": "unsnag.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec});
    let version = |name: &str, paused: &str, stuck: &str, more: Option<Value>| {
        let cause =
            json!({"reason": "Stuck", "when": stuck, "since": "object.metadata.creationTimestamp", "message": "stuck"});
        let runbook = json!({"target": {"apiVersion": "apps/v1", "kind": "DaemonSet"}, "causes": [cause]});
        let metadata = json!({"name": "roll", "annotations": {"unsnag.dev/paused": paused}});
        let spec = rolling("ReplacePods", json!({"runbooks": [{"name": "own"}]}));
        let all = [object("Runbook", json!({"name": "own"}), runbook), object("RemediationPolicy", metadata, spec)];
        bed.write(
            name,
            &json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(all.into_iter().chain(more))})
                .to_string(),
        )
    };
    let guard = with(observing("OnDeleteRolloutStalled"), json!({"priority": 9}));
    let old = version("old.json", "true", "1 == 2", Some(object("RemediationPolicy", json!({"name": "guard"}), guard)));
    let new = version("new.json", "false", "1 == 3", None);
    let ran = bed.unsnag_with("/dev/null", &["preview", "-f", &new, "--against", &old, "--on", &saved]);
    for words in [
        "guard: removed",
        "roll (Enforce) takes over 1 target",
        "paused goes from true to false",
        "Runbook own changes",
    ] {
        assert!(ran.out.contains(words), "{words}: {ran:?}");
    }
}
