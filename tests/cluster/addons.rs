//! `AddonReconcileFailed`, against a stand-in for kapp-controller and Tanzu.

use std::{
    io::{ErrorKind, Read},
    net::{TcpListener, TcpStream},
};

use serde_json::{Value, json};
use testbed::{
    Bed, Lag, Proxy, condition, in_seconds,
    jams::{
        Jam,
        bootstrap::{Addon, failed_bootstrap},
        cluster_api::{Objects, Version},
        daemon_set::{DaemonSet, container},
        enforce, set_kubeconfig,
    },
    path_of, until,
};

use crate::{ROLL_ACTIONS, await_cause, bed, findings, reasons};

fn repair_with(bed: &Bed, action: &str) -> String {
    bed.policy("addons", enforce("AddonReconcileFailed", &[action]))
}

#[test]
fn an_addon_is_traced_to_another_cluster_repaired_there_and_verified_here() {
    for action in ROLL_ACTIONS {
        let (management, workload) = (bed(), bed());
        let addon = Addon::failed(&management, &workload, "edge", DaemonSet::stalled(&workload, "antrea-agent", "v2"));
        assert_eq!(reasons(&findings(&management)[0]["causes"]), ["OnDeleteStrategy"]);
        assert!(!management.unsnag(&["collect", "-A"]).ok().contains(&workload.token("workload")));

        let _operator = management.operator(&[]);
        repair_with(&management, action);
        management.await_record("edge", "Succeeded");
        addon.assert_cured();
        assert_eq!(
            management.api.get(&addon.bootstrap)["status"]["conditions"][0]["type"],
            "Antrea-ReconcileSucceeded"
        );
        assert_eq!(management.changes(), []);
    }
}

#[test]
fn the_workload_cluster_is_listed_once_and_then_watched() {
    let (management, workload) = (bed(), bed());
    let addon = Addon::failed(&management, &workload, "edge", DaemonSet::stalled(&workload, "antrea-agent", "v2"));
    let _operator = management.operator(&[]);
    let requests = |verb: &str, resource: &str| {
        let log = workload.audit_log();
        log.iter().filter(|it| it.verb == verb && it.resource == resource).count()
    };
    workload.clear_audit_log();
    management.policy("addons", crate::observing("AddonReconcileFailed"));
    await_cause(&management, "edge", "Observed", "OnDeleteStrategy");
    addon.set.change(container("v3", json!({})));
    until("the new template in the record", || management.await_record("edge", "Observed").to_string().contains(":v3"));
    for resource in ["daemonsets", "packageinstalls", "nodes", "controllerrevisions"] {
        assert_eq!(requests("list", resource), 1, "{resource}");
    }
}

#[test]
fn a_last_successor_that_a_lagging_watch_still_calls_ready_does_not_finish_the_roll() {
    let (management, workload) = (bed(), bed());
    let addon = Addon::failed(&management, &workload, "edge", DaemonSet::stalled(&workload, "antrea-agent", "v2"));
    let proxy = Proxy::for_user(&workload, "workload");
    set_kubeconfig(&management, "edge", &workload.kubeconfig(&proxy.url, &workload.token("workload")));
    let _operator = management.operator(&[]);
    let mut policy = crate::soaking_long("AddonReconcileFailed", &["ReplacePods"]);
    policy["rollout"]["waive"] = json!(["Probe", "NodeHealth"]);
    management.policy("addons", policy);
    for count in 1..=3 {
        addon.set.age_pods();
        until("the next new pod", || addon.set.working("v2").len() == count);
    }
    let ready_since = |pod: &Value| condition(pod, "Ready")["lastTransitionTime"].to_string();
    let last = addon.set.pods().into_iter().max_by_key(ready_since).unwrap();
    let set_ready = |status: &str, since: i64| {
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": in_seconds(since)});
        workload.api.set_status(&path_of(&last), json!({"conditions": [ready]}));
    };
    let of_pods = |is_watch: bool| {
        proxy.log().into_iter().filter(move |it| it.resource().ends_with("/pods") && it.is_watch() == is_watch)
    };
    // Its soak ends a few seconds from now.
    let (received, status) = (
        || of_pods(true).map(|it| it.bytes()).sum::<usize>(),
        || management.await_record("edge", "Running")["status"].take(),
    );
    until("the last soak", || status()["message"].to_string().contains("waiting for the new pod"));
    let before = received();
    set_ready("True", -590);
    until("the watch to bring it", || received() > before);
    proxy.lag_watches("/pods", Lag::AllWatches);
    set_ready("False", 0);

    let listed = of_pods(false).count();
    until("the pods to be listed again", || of_pods(false).count() > listed);
    let passes = || management.audit_log().iter().filter(|it| it.resource == "secrets").count();
    let so_far = passes();
    until("two more rounds", || passes() > so_far + 2);
    assert_eq!(status()["run"]["journal"]["finished"].as_u64().unwrap_or(0), 0, "{}", status());
}

#[test]
fn a_pull_a_shortage_and_a_taint_are_named_and_cost_no_pod() {
    let (management, workload) = (bed(), bed());
    let addon = Addon::failed(&management, &workload, "edge", DaemonSet::stalled(&workload, "antrea-agent", "missing"));
    let before = addon.set.working("v1");
    let _operator = management.operator(&[]);
    repair_with(&management, "ReplacePods");
    await_cause(&management, "edge", "Waiting/Unsafe", "ImageNotFound");

    addon.set.change(container("v2", json!({"resources": {"requests": {"memory": "9Gi"}}})));
    await_cause(&management, "edge", "Waiting/Unsafe", "InsufficientResources");
    assert_eq!(addon.set.working("v1"), before);

    workload.taint_node("node-0", "dedicated");
    addon.set.change(container("v2", json!({})));
    until("the other nodes' new pods", || addon.set.working("v2").len() == 2);
    await_cause(&management, "edge", "Waiting/Unsafe", "UntoleratedTaint");
    assert_eq!(addon.set.working("v1").intersection(&before).count(), 1);
}

#[test]
fn it_stands_down_for_a_pause_or_an_upgrade_and_lifts_no_ones_pause() {
    let bed = bed();
    let addon = Addon::failed(&bed, &bed, "edge", DaemonSet::stalled(&bed, "antrea-agent", "v2"));
    let pause = |path: &str, paused: Value| bed.api.patch(path, json!({"spec": {"paused": paused}}));
    pause(&addon.cluster, true.into());
    let _operator = bed.operator(&[]);
    repair_with(&bed, "ReplacePods");
    await_cause(&bed, "edge", "Waiting/Unsafe", "ClusterPaused");

    let newcomer = path_of(&bed.api.create(Objects::new(&bed, "edge", Version::V1beta2).machine("edge-1", false)));
    pause(&addon.cluster, Value::Null);
    await_cause(&bed, "edge", "Waiting/Unsafe", "MachinesRolling");

    pause(&addon.install, true.into());
    bed.api.delete(&newcomer);
    until("the hold for the package", || {
        reasons(&bed.await_record("edge", "Waiting/Unsafe")["status"]["causes"])[0] == "PackagePaused"
    });
    assert_eq!(bed.changes(), []);
}

#[test]
fn a_kubeconfig_with_exec_runs_nothing_and_its_rotation_is_followed() {
    let bed = bed();
    let addon = Addon::failed(&bed, &bed, "edge", DaemonSet::healthy(&bed, "antrea-agent"));
    let sound = bed.kubeconfig(bed.url(), &bed.token("workload"));
    let (mut hostile, trace) = (sound.clone(), bed.file("trace"));
    hostile["users"][0]["user"] =
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace]}});
    set_kubeconfig(&bed, "edge", &hostile);
    let _operator = bed.operator(&[]);
    repair_with(&bed, "RetryAddon");
    assert!(await_cause(&bed, "edge", "Observed", "KubeconfigRefused").to_string().contains("`exec`"));
    assert_eq!(reasons(&findings(&bed)[0]["causes"]), ["KubeconfigRefused"]);
    assert!(!trace.exists());

    set_kubeconfig(&bed, "edge", &sound);
    bed.await_record("edge", "Succeeded");
    addon.assert_cured();
}

#[test]
fn with_a_target_kubeconfig_records_stay_at_home_and_a_refusal_is_advised_on() {
    let (home, supervisor) = (bed(), bed());
    let addon = Addon::failed(&supervisor, &supervisor, "edge", DaemonSet::healthy(&supervisor, "antrea-agent"));
    let grant = |role: &str, verbs: &str, resources: &str| {
        let namespace = supervisor.namespace.as_str();
        supervisor.kubectl(&["-n", namespace, "create", "role", role, "--verb", verbs, "--resource", resources]).ok();
        supervisor.kubectl(&["-n", namespace, "create", "rolebinding", role, "--role", role, "--user=alice"]).ok();
    };
    grant("view", "get,list,watch", "namespaces,clusterbootstraps,clusters.cluster.x-k8s.io,machines");
    let _operator = home.operator(&[
        "--target-kubeconfig",
        &supervisor.kubeconfig_of("alice"),
        "--namespaces",
        &supervisor.namespace,
    ]);
    repair_with(&home, "RetryAddon");
    await_cause(&home, "edge", "Waiting/MissingPermission", "MissingPermission");

    grant("edit", "get,create", "secrets,events");
    home.await_record("edge", "Succeeded");
    addon.assert_cured();
    assert_eq!(supervisor.records().len(), 0);
}

fn is_open(mut connection: &TcpStream) -> bool {
    connection.set_nonblocking(true).unwrap();
    connection.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

#[test]
fn two_hundred_silent_clusters_do_not_hold_up_a_reachable_one() {
    let bed = bed();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let url = format!("https://{}", silent.local_addr().unwrap());
    for name in (0..200).map(|number| format!("silent-{number}")) {
        set_kubeconfig(&bed, &name, &bed.kubeconfig(&url, &name));
        failed_bootstrap(&bed, &name);
    }
    let addon = Addon::failed(&bed, &bed, "working", DaemonSet::stalled(&bed, "antrea-agent", "v2"));
    let _operator = bed.operator(&[]);
    repair_with(&bed, "ReplacePods");

    let (mut connections, mut seen) = (Vec::new(), 0);
    until("the repair", || {
        let accepted: Vec<_> = silent.incoming().map_while(Result::ok).collect();
        seen += accepted.len();
        connections.extend(accepted);
        connections.retain(is_open);
        assert!(connections.len() <= 64, "{} connections are open", connections.len());
        seen >= 200 && bed.api.get(&addon.bootstrap)["status"].to_string().contains("ReconcileSucceeded")
    });
    bed.await_record("working", "Succeeded");
    await_cause(&bed, "silent-199", "Observed", "ClusterUnreachable");
}
