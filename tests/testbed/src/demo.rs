//! The scenes of `cargo run --example demo`.

use std::{path::Path, process::Command, time::Instant};

use crate::{
    Bed, FULL_ACCESS, Managed, find, items,
    jams::{
        Jam,
        bootstrap::Addon,
        cluster_api::{self, Version},
        daemon_set::DaemonSet,
        enforce,
        fleet::{Placement, Trouble},
        greenhouse,
    },
    text,
};
use serde_json::{Value, json};

/// With `keep`, the control plane stays up afterwards.
pub fn run(program: &Path, keep: bool) {
    println!("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback ...");
    let bed = Bed::bare(program);

    heading("With nothing installed, `unsnag fix` rolls a stalled OnDelete DaemonSet");
    let set = DaemonSet::stalled(&bed, "csi-node", "v2");
    assert!(fix(&bed, program, &["daemonset/csi-node", "--soak", "1s", "--yes"]));
    set.assert_cured();

    heading("A bad version is tried on one node, caught, and put back");
    let set = DaemonSet::stalled(&bed, "log-agent", "crash");
    assert!(!fix(&bed, program, &["daemonset/log-agent", "--soak", "5s", "--yes"]));
    assert_eq!(set.working("v1").len(), 3);
    let pods = bed.kubectl(&["get", "pods", "-n", &bed.namespace, "-l", "app=log-agent", "-L", "unsnag.dev/restored"]);
    print!("\n$ kubectl get pods -l app=log-agent -L unsnag.dev/restored\n{}", pods.ok());

    println!("\nInstalling the chart with Helm, and running the operator as its ServiceAccount ...");
    bed.install(&format!("{FULL_ACCESS},clusters.sources={{secret}}"));
    let _operator = bed.operator(&["--clusters=secret"]);

    heading("The operator finds the same jam by itself");
    let set = DaemonSet::stalled(&bed, "cni-agent", "v2");
    repair(&bed, &set, "daemonset", "OnDeleteRolloutStalled", "ReplacePods");

    println!("\nIn the scenes that follow, small stand-ins play the upstream controllers.");
    heading("A Greenhouse Secret loses its kubeconfig");
    let cluster = greenhouse::Cluster::without_key(&bed, "edge");
    repair(&bed, &cluster, "cluster.greenhouse.sap", "KubeconfigMissing", "ExpireToken");

    heading("A ClusterBootstrap add-on keeps failing (this control plane is its workload cluster too)");
    let addon = Addon::failed(&bed, &bed, "guest", DaemonSet::stalled(&bed, "antrea-agent", "v2"));
    repair(&bed, &addon, "clusterbootstrap", "AddonReconcileFailed", "ReplacePods");

    heading("A Fleet member's quota has been raised, and its agent is still backing off");
    let placement = Placement::stuck(&bed, "shop", Trouble::BackingOff);
    repair(&bed, &placement, "crp", "PlacementStuck", "RetryWork");

    heading("A first control plane gave up before its load balancer came");
    let first = cluster_api::Cluster::timed_out(&bed, "first", Version::V1beta2);
    repair(&bed, &first, "cluster.cluster.x-k8s.io", "ControlPlaneInitTimedOut", "ExtendInitTimeout");

    heading("As a hub, it repairs two more clusters ring by ring");
    let _managed = rings(&bed, program);

    println!("\n$ kubectl get remediations\n{}", bed.kubectl(&["get", "remediations"]).ok());
    if keep {
        println!("The cluster stays up until Ctrl-C. To explore it from another terminal:\n");
        println!("  export KUBECONFIG={}", bed.kubeconfig_of("admin"));
        println!("  {} -n {} get all", crate::programs::path("kubectl").display(), bed.namespace);
        println!("  {} diagnose -A", program.display());
        loop {
            std::thread::park();
        }
    }
}

fn heading(title: &str) {
    println!("\n=== {title}");
}

/// It shares our terminal, so that its progress bar shows. Returns whether it exited with 0.
fn fix(bed: &Bed, program: &Path, args: &[&str]) -> bool {
    println!("\n$ unsnag fix {}", args.join(" "));
    let mut command = Command::new(program);
    command.arg("fix").args(args).args(["-n", &bed.namespace, "--kubeconfig", &bed.kubeconfig_of("admin")]);
    command.status().expect("the demo's own program").success()
}

fn repair(bed: &Bed, jam: &dyn Jam, kind: &str, problem: &str, action: &str) {
    let target = format!("{kind}/{}", jam.target());
    print!("\n$ unsnag diagnose {target}\n{}", bed.unsnag(&["diagnose", "-n", &bed.namespace, &target]).out);

    println!("\nAn Enforce policy allows {action}:");
    let mut spec = enforce(problem, &[action]);
    (spec["match"]["names"], spec["rollout"]["soak"]) = (json!([jam.target()]), "1s".into());
    bed.policy(jam.target(), spec);
    let (began, mut shown) = (Instant::now(), Vec::new());
    let status = find("the repair to end", || {
        let status = bed.await_record(jam.target(), "")["status"].take();
        for line in progress(&status) {
            if !shown.contains(&line) {
                println!("  {:4.1}s  {line}", began.elapsed().as_secs_f32());
                shown.push(line);
            }
        }
        matches!(text(&status["phase"]), "Succeeded" | "Failed").then_some(status)
    });
    assert_eq!(status["phase"], "Succeeded");
    jam.assert_cured();
}

fn rings(hub: &Bed, program: &Path) -> [Managed; 2] {
    println!("Starting two more control planes ...");
    let [canary, prod] =
        [("canary", "dev"), ("prod", "prod")].map(|(name, env)| Managed::start(program, hub, name, env));
    let mut spec = enforce("OnDeleteRolloutStalled", &["ReplacePods"]);
    spec["rings"] =
        json!([{"name": "canary", "selector": {"matchLabels": {"env": "dev"}}, "bake": "5s"}, {"name": "prod"}]);
    hub.multi_cluster_policy("agents", spec);
    let show = |cluster: &Managed, state: &str, words: &str| {
        let status = cluster.await_record(hub, state, words)["status"].take();
        println!("  {}: {state}: {}", cluster.name, text(&status["message"]));
    };
    println!("A new version reaches production first:");
    prod.upgrade("v2");
    show(&prod, "Waiting", "does not have this change");
    println!("Then it reaches the canary:");
    canary.upgrade("v2");
    show(&canary, "Succeeded", "");
    show(&prod, "Succeeded", "");
    print!(
        "\n$ unsnag explain daemonset/agent --cluster prod\n{}",
        hub.unsnag(&["explain", "daemonset/agent", "--cluster", "prod"]).ok()
    );
    [canary, prod]
}

fn progress(status: &Value) -> Vec<String> {
    let begun = items(&status["plan"]["steps"]).filter(|step| step["state"] != "Pending");
    let steps = begun.enumerate().map(|(index, step)| format!("Step {}: {}", index + 1, text(&step["description"])));
    let news =
        Some(text(&status["message"])).filter(|message| !message.is_empty() && !message.ends_with("has started"));
    steps.chain(news.map(|message| format!("  {}: {message}", text(&status["phase"])))).collect()
}
