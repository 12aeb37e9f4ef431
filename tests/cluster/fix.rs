//! `unsnag fix`, on a control plane where nothing of ours is installed.

use serde_json::{Value, json};
use testbed::{
    Background, Bed, Proxy, Ran, find,
    jams::{
        Jam,
        bootstrap::Addon,
        daemon_set::{DaemonSet, container},
        greenhouse::{self, Release},
    },
    text, until,
};

use crate::{
    LONG_SOAK, PROGRAM, is_marked, long_stalled, reasons,
    restore::{RESTORED, assert_restored},
};

/// A control plane of its own is costly, so the cases take turns on one.
static BARE: std::sync::Mutex<Option<Bed>> = std::sync::Mutex::new(None);

fn with_nothing_installed(case: fn(&Bed)) {
    let mut shared = BARE.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let bed = shared.take().unwrap_or_else(|| Bed::bare(PROGRAM));
    case(&bed);
    assert_nothing_is_left(&bed);
    bed.tidy();
    let definitions = bed.api.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
    assert!(definitions.iter().all(|definition| definition["spec"]["group"] != "unsnag.dev"));
    *shared = Some(bed);
}

macro_rules! cases {
    ($($case:ident,)*) => {
        mod leaves_nothing_behind_and {
            $(#[test]
            fn $case() {
                super::with_nothing_installed(super::$case);
            })*
        }
    };
}

cases! {
    repairs_each_kind_of_target,
    leaves_a_healthy_target_alone,
    honours_ignore,
    needs_yes_without_a_terminal,
    plans_in_a_dry_run,
    reports_a_hold_in_a_dry_run,
    restores_after_a_crashing_version,
    stops_at_a_crashing_version,
    skips_a_node,
    waives_the_probe,
    names_no_node_that_is_done,
    keeps_a_second_fix_out,
    undoes_on_ctrl_c,
    resumes_after_a_kill,
    takes_a_token_that_is_rotated_midway,
}

/// The arguments of `unsnag fix`, from a target and flags that are separated by spaces.
pub fn fix_args<'a>(bed: &'a Bed, words: &'a str) -> Vec<&'a str> {
    ["fix", "-n", &bed.namespace].into_iter().chain(words.split(' ')).collect()
}

/// Starts a fix that stays at its first new pod until the test ages that pod.
pub fn start_fix(bed: &Bed, words: &str) -> Background {
    bed.start_unsnag(&fix_args(bed, &format!("{words} --yes --soak {LONG_SOAK} -o json")))
}

#[track_caller]
pub fn await_midway(fix: &mut Background, mut is_midway: impl FnMut() -> bool) {
    until("the fix's first change", || {
        let result = fix.result();
        assert!(result.is_none(), "the fix ended early: {result:?}");
        is_midway()
    });
}

/// Checks the exit code and the shape of `-o json`, and returns the report.
#[track_caller]
pub fn assert_outcome(ran: &Ran, code: i32, outcome: &str) -> Value {
    let report = ran.json();
    assert_eq!((ran.code, text(&report["outcome"])), (code, outcome), "{ran:?}");
    for field in ["target", "problem", "message", "causes", "plan"] {
        assert!(report.get(field).is_some(), "no {field} in {report}");
    }
    report
}

#[track_caller]
fn assert_nothing_is_left(bed: &Bed) {
    let groups = [
        ("api/v1", "secrets"),
        ("api/v1", "pods"),
        ("apis/apps/v1", "daemonsets"),
        ("apis/greenhouse.sap/v1alpha1", "clusters"),
        ("apis/run.tanzu.vmware.com/v1alpha3", "clusterbootstraps"),
        ("apis/packaging.carvel.dev/v1alpha1", "packageinstalls"),
    ];
    let list = |group: &str, kind: &str| bed.api.list(&format!("/{group}/namespaces/{}/{kind}", bed.namespace));
    assert_eq!(list("apis/coordination.k8s.io/v1", "leases"), Vec::<Value>::new());
    for object in groups.into_iter().flat_map(|(group, kind)| list(group, kind)) {
        let metadata = &object["metadata"];
        // A probe pod that has been deleted may take a moment to go.
        if metadata["deletionTimestamp"].is_null() {
            let keys = format!("{} {}", metadata["annotations"], metadata["labels"]).replace(RESTORED, "");
            assert!(!keys.contains("unsnag.dev/"), "{} {} has {keys}", object["kind"], metadata["name"]);
        }
    }
}

/// Runs a fix that must send no write.
#[track_caller]
fn fix_without_writes(bed: &Bed, words: &str) -> Ran {
    let proxy = Proxy::for_user(bed, "admin");
    let ran = bed.unsnag_with(&proxy.kubeconfig, &fix_args(bed, words));
    let log = proxy.log();
    assert!(!log.is_empty(), "it read nothing: {ran:?}");
    assert!(log.iter().all(|request| !request.is_write()), "{log:#?}");
    ran
}

fn repairs_each_kind_of_target(bed: &Bed) {
    let set = DaemonSet::stalled(bed, "agent", "v2");
    let generation = set.get()["metadata"]["generation"].take();
    let ran = bed.unsnag(&fix_args(bed, "daemonset/agent --yes --soak 1s -o json"));
    let report = assert_outcome(&ran, 0, "Succeeded");
    assert_eq!((text(&report["target"]["name"]), text(&report["problem"])), ("agent", "OnDeleteRolloutStalled"));
    assert_eq!(report["plan"]["action"], "ReplacePods");
    assert_eq!(set.get()["metadata"]["generation"], generation);
    set.assert_cured();

    // No tool manages it, so it keeps RollingUpdate, as under a policy.
    let set = DaemonSet::stalled(bed, "switched", "v2");
    bed.unsnag(&fix_args(bed, "daemonset/switched --yes --soak 1s --action RollingUpdate")).ok();
    assert_eq!(set.working("v2").len(), 3);
    assert_eq!(set.get()["spec"]["minReadySeconds"], Value::Null);

    let cluster = greenhouse::Cluster::with_garbled_key(bed, "remote", Release::V0_6);
    let ran = bed.unsnag(&fix_args(bed, "cluster.greenhouse.sap/remote --yes"));
    assert!(!format!("{ran:?}").contains(greenhouse::MARKER), "a credential was shown");
    ran.ok();
    cluster.assert_cured();

    let addon = Addon::failed(bed, bed, "edge", DaemonSet::stalled(bed, "antrea-agent", "v2"));
    bed.unsnag(&fix_args(bed, "clusterbootstrap/edge --yes --soak 1s")).ok();
    addon.assert_cured();
}

fn leaves_a_healthy_target_alone(bed: &Bed) {
    DaemonSet::healthy(bed, "agent");
    assert_outcome(&fix_without_writes(bed, "daemonset/agent --yes -o json"), 0, "Healthy");
}

fn honours_ignore(bed: &Bed) {
    let set = DaemonSet::stalled(bed, "agent", "v2");
    let ignore =
        |value: Value| bed.api.patch(&set.path, json!({"metadata": {"annotations": {"unsnag.dev/ignore": value}}}));
    ignore("true".into());
    let report = assert_outcome(&fix_without_writes(bed, "daemonset/agent --yes -o json"), 1, "Held");
    assert!(text(&report["message"]).contains("unsnag.dev/ignore"), "{report}");
    ignore(Value::Null);
}

fn needs_yes_without_a_terminal(bed: &Bed) {
    DaemonSet::stalled(bed, "agent", "v2");
    let proxy = Proxy::for_user(bed, "admin");
    let ran = bed.unsnag_with(&proxy.kubeconfig, &fix_args(bed, "daemonset/agent"));
    assert!(ran.code == 2 && ran.err.contains("--yes"), "{ran:?}");
    assert!(proxy.log().iter().all(|request| !request.is_write()), "{:#?}", proxy.log());
}

fn plans_in_a_dry_run(bed: &Bed) {
    DaemonSet::stalled(bed, "agent", "v2");
    let report = assert_outcome(&fix_without_writes(bed, "daemonset/agent --dry-run -o json"), 0, "Planned");
    assert_eq!(reasons(&report["causes"]), ["OnDeleteStrategy"]);
    assert_eq!(report["plan"]["action"], "ReplacePods");
    assert!(fix_without_writes(bed, "daemonset/agent --dry-run").ok().contains("Evict 3 pods of agent"));
}

fn reports_a_hold_in_a_dry_run(bed: &Bed) {
    let assert_held_by = |action: &str, cause: &str| {
        let words = format!("daemonset/agent --action {action} --dry-run -o json");
        let report = assert_outcome(&fix_without_writes(bed, &words), 1, "Held");
        assert!(reasons(&report["causes"]).contains(&cause), "{report}");
    };
    let set = DaemonSet::stalled(bed, "agent", "v2");
    bed.taint_node("node-2", "dedicated");
    assert_held_by("RollingUpdate", "UntoleratedTaint");
    bed.reset_nodes();

    let enforce = |level: Value| {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        bed.api.patch(&format!("/api/v1/namespaces/{}", bed.namespace), json!({"metadata": {"labels": labels}}));
    };
    enforce("baseline".into());
    set.change(container("v2", json!({"securityContext": {"privileged": true}})));
    assert_held_by("ReplacePods", "AdmissionDenied");
    enforce(Value::Null);
}

fn restores_after_a_crashing_version(bed: &Bed) {
    let set = DaemonSet::stalled(bed, "agent", "crash");
    let ran = bed.unsnag(&fix_args(bed, "daemonset/agent --yes --soak 1s -o json"));
    assert_eq!(reasons(&assert_outcome(&ran, 1, "Failed")["causes"])[0], "CrashLoop");
    assert_restored(&set, 3, 1);
}

fn stops_at_a_crashing_version(bed: &Bed) {
    let set = DaemonSet::stalled(bed, "agent", "crash");
    let ran = bed.unsnag(&fix_args(bed, "daemonset/agent --yes --soak 1s --on-failure stop -o json"));
    assert_eq!(reasons(&assert_outcome(&ran, 1, "Failed")["causes"])[0], "CrashLoop");
    assert_eq!(set.working("v1").len(), 2);
}

fn skips_a_node(bed: &Bed) {
    let set = DaemonSet::stalled(bed, "agent", "v2");
    let ran = fix_without_writes(bed, "daemonset/agent --yes --soak 0s --skip-node node-9");
    assert!(ran.code == 1 && format!("{}{}", ran.out, ran.err).contains("node-9"), "{ran:?}");

    let ran = bed.unsnag(&fix_args(bed, "daemonset/agent --yes --soak 0s --skip-node node-1 -o json"));
    assert!(ran.code == 0 && text(&ran.json()["message"]).contains("node-1"), "{ran:?}");
    let skipped = set.pods().into_iter().find(|pod| pod["spec"]["nodeName"] == "node-1").expect("its pod");
    assert_eq!(Vec::from_iter(set.working("v1")), [text(&skipped["metadata"]["uid"])]);
    assert_eq!(set.working("v2").len(), 2);
}

fn names_no_node_that_is_done(bed: &Bed) {
    DaemonSet::stalled(bed, "agent", "v2");
    let out = bed.unsnag(&["fix", "daemonset", "agent", "-n", &bed.namespace, "--soak", "2s", "--yes"]).ok();
    let waiting = regex_lite::Regex::new(r"(\d) of 3 done; waiting for the new pod on (node-\d)").unwrap();
    let mut done_before = std::collections::BTreeMap::new();
    for (_, [done, node]) in waiting.captures_iter(&out).map(|found| found.extract()) {
        assert_eq!(*done_before.entry(node).or_insert(done), done, "{out}");
    }
    assert!(!done_before.is_empty(), "{out}");
}

fn waives_the_probe(bed: &Bed) {
    let (set, proxy) = (DaemonSet::stalled(bed, "agent", "v2"), Proxy::for_user(bed, "admin"));
    bed.unsnag_with(&proxy.kubeconfig, &fix_args(bed, "daemonset/agent --yes --soak 0s --waive Probe")).ok();
    set.assert_cured();
    assert!(proxy.log().iter().all(|request| request.body["metadata"]["labels"]["unsnag.dev/probe"].is_null()));
}

fn keeps_a_second_fix_out(bed: &Bed) {
    let set = long_stalled(bed, "agent");
    let mut first = start_fix(bed, "daemonset/agent");
    await_midway(&mut first, || set.working("v2").len() == 1);
    assert_outcome(&start_fix(bed, "daemonset/agent").wait(), 1, "Held");
    assert_eq!(set.working("v1").len(), 2);

    assert_outcome(&finish(first, &[&set]), 0, "Succeeded");
    set.assert_cured();
}

fn takes_a_token_that_is_rotated_midway(bed: &Bed) {
    let set = long_stalled(bed, "agent");
    let grant = format!(
        "create clusterrolebinding rotating --clusterrole=cluster-admin --serviceaccount={}:rotating",
        bed.namespace
    );
    bed.kubectl(&["-n", &bed.namespace, "create", "serviceaccount", "rotating"]).ok();
    bed.kubectl(&Vec::from_iter(grant.split(' '))).ok();
    let token = bed.write("token", &bed.kubectl(&["-n", &bed.namespace, "create", "token", "rotating"]).ok());
    let mut kubeconfig = bed.kubeconfig(bed.url(), "");
    kubeconfig["users"][0]["user"] = json!({"tokenFile": token});

    let kubeconfig = bed.write("rotating.kubeconfig", &kubeconfig.to_string());
    let words = format!("daemonset/agent --yes --soak {LONG_SOAK} -o json");
    let mut command = bed.unsnag_command(&kubeconfig, &fix_args(bed, &words));
    let fix = std::thread::spawn(move || Ran::of(&mut command));
    until("the first new pod", || set.working("v2").len() == 1);
    bed.write("token", &bed.token("admin"));
    let (leases, mut renewals) = (
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", bed.namespace),
        std::collections::BTreeSet::new(),
    );
    until("two more renewals of its Lease", || {
        let own = bed.api.list(&leases).into_iter().filter(|it| crate::name(it).starts_with("unsnag-repair-fix-"));
        renewals.extend(own.map(|it| it["spec"]["renewTime"].to_string()));
        renewals.len() > 2
    });
    bed.kubectl(&["delete", "clusterrolebinding", "rotating"]).ok();
    until("the fix to end", || {
        set.age_pods();
        fix.is_finished()
    });
    assert_outcome(&fix.join().unwrap(), 0, "Succeeded");
}

/// Lets the soaks of these DaemonSets pass until the fix ends.
#[track_caller]
fn finish(mut fix: Background, sets: &[&DaemonSet]) -> Ran {
    find("the fix to end", || {
        sets.iter().for_each(|set| set.age_pods());
        fix.result()
    })
}

/// One target of each kind. None of their repairs can end until the test lets it.
struct Targets {
    evicted: DaemonSet,
    switched: DaemonSet,
    cluster: greenhouse::Cluster,
    addon: Addon,
}

impl Targets {
    const FIXES: [&str; 4] = [
        // They share their nodes, which the node check would not let them do.
        "daemonset/evicted --waive NodeHealth",
        "daemonset/switched --action RollingUpdate --waive NodeHealth",
        "clusterbootstrap/edge",
        "cluster.greenhouse.sap/remote",
    ];

    fn stuck(bed: &Bed) -> Self {
        let cluster = greenhouse::Cluster::healthy(bed, "remote");
        cluster.set_key("".into());
        cluster.report_invalid();
        let addon = Addon::failed(bed, bed, "edge", long_stalled(bed, "antrea-agent"));
        Self { evicted: long_stalled(bed, "evicted"), switched: long_stalled(bed, "switched"), cluster, addon }
    }

    /// Returns once each fix has made its first change.
    fn start_fixes(&self, bed: &Bed) -> [Background; 4] {
        let mut fixes = Self::FIXES.map(|words| start_fix(bed, words));
        for (fix, set) in fixes.iter_mut().zip([&self.evicted, &self.switched, &self.addon.set]) {
            await_midway(fix, || set.working("v2").len() == 1);
        }
        await_midway(&mut fixes[3], || is_marked(&bed.api.get(&self.cluster.secret)));
        fixes
    }
}

fn undoes_on_ctrl_c(bed: &Bed) {
    let targets = Targets::stuck(bed);
    let cluster = &targets.cluster;
    let greenhouse_state =
        || (bed.api.get(&cluster.secret)["data"].take(), bed.api.get(&cluster.path)["status"].take());
    let before = greenhouse_state();
    for fix in targets.start_fixes(bed) {
        fix.process.signal("INT");
        assert_outcome(&fix.wait(), 1, "Interrupted");
    }
    for set in [&targets.evicted, &targets.switched, &targets.addon.set] {
        set.assert_left_clean();
        assert_eq!(set.working("v1").len(), 2, "{}", set.target());
    }
    assert_eq!(greenhouse_state(), before);
}

fn resumes_after_a_kill(bed: &Bed) {
    let targets = Targets::stuck(bed);
    for mut fix in targets.start_fixes(bed) {
        fix.process.kill();
    }
    let leases = bed.api.list(&format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", bed.namespace));
    assert_eq!(leases.iter().filter(|lease| crate::name(lease).starts_with("unsnag-repair-fix-")).count(), 4);

    // The second runs start together, so that they wait out the dead runs' Leases only once.
    let Targets { evicted, switched, cluster, addon } = targets;
    let cluster = cluster.under(Release::V0_6);
    for fix in Targets::FIXES.map(|words| start_fix(bed, words)) {
        assert_outcome(&finish(fix, &[&evicted, &switched, &addon.set]), 0, "Succeeded");
    }
    evicted.assert_cured();
    assert_eq!(switched.working("v2").len(), 3);
    assert_eq!(switched.get()["spec"]["minReadySeconds"], Value::Null);
    cluster.assert_cured();
    addon.assert_cured();
}
