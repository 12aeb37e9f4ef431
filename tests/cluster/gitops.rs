//! A policy from the chart is what its values say, on every path and with either Helm.

use std::path::Path;

use serde_json::{Value, json};
use testbed::{
    Bed, Ran, condition,
    jams::daemon_set::{DaemonSet, container},
    programs, repository, until,
};

use crate::{PROGRAM, bed, rolling};

const POLICIES: &str = "/apis/unsnag.dev/v1alpha1/remediationpolicies";
/// As charts before 0.5.0 made a policy on the first install.
const HOOK: &str = r#"{{- range list "cni" "removed" }}
---
apiVersion: unsnag.dev/v1alpha1
kind: RemediationPolicy
metadata:
  name: {{ . }}
  labels: {app.kubernetes.io/name: unsnag, app.kubernetes.io/managed-by: Helm}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation
    meta.helm.sh/release-name: unsnag
    meta.helm.sh/release-namespace: unsnag
spec: {mode: Enforce, match: {names: ["*"]}, rules: [{problem: RolloutBlocked}]}
{{- end }}"#;

fn values(mode: &str) -> String {
    format!("--set-json=policies={}", json!({"cni": {"spec": rolling("ReplacePods", json!({"mode": mode}))}}))
}

fn follows_its_values(helm: &Path) {
    let (bed, chart) = (Bed::bare(PROGRAM), repository("charts/unsnag").display().to_string());
    let run = |args: &[&str]| bed.helm_with(helm, &[args, &["-n", "unsnag"]].concat());
    let upgrade =
        |more: &[&str]| run(&[&["upgrade", "--install", "unsnag", &chart, "--create-namespace"], more].concat());
    let policies = || {
        let outline = |it: &Value| {
            let has = |key: &str, word| if it["metadata"]["annotations"][key].is_null() { "" } else { word };
            format!(
                "{} {}{}{}",
                crate::name(it),
                testbed::text(&it["spec"]["mode"]),
                has("unsnag.dev/paused", " paused"),
                has("helm.sh/hook", " hook")
            )
        };
        bed.api.list(POLICIES).iter().map(outline).collect::<Vec<_>>().join(", ")
    };

    let refusal = upgrade(&[&values("Enforce")]).err;
    assert!(refusal.contains("two steps") && refusal.contains("`--set policies=null`"), "{refusal}");
    assert!(upgrade(&[&values("Enforce"), "--set", "policies=null"]).ok().contains("actions: [ReplacePods]"));
    assert!(!upgrade(&[&values("Enforce")]).ok().contains("does nothing until"));
    assert_eq!(policies(), "cni Enforce");
    bed.unsnag(&["pause", "cni"]).ok();
    upgrade(&[&values("Observe")]).ok();
    assert_eq!(policies(), "cni Observe paused");
    for (revision, expected) in [("2", "cni Enforce paused"), ("1", ""), ("3", "cni Observe"), ("1", "")] {
        run(&["rollback", "unsnag", revision]).ok();
        assert_eq!(policies(), expected, "revision {revision}");
    }

    std::fs::create_dir_all(bed.file("earlier/templates")).unwrap();
    bed.write("earlier/Chart.yaml", "apiVersion: v2\nname: unsnag\nversion: 0.4.0\n");
    bed.write("earlier/templates/policies.yaml", HOOK);
    run(&["upgrade", "unsnag", bed.file("earlier").to_str().unwrap(), "--reset-values"]).ok();
    bed.unsnag(&["pause", "cni"]).ok();
    assert_eq!(policies(), "cni Enforce paused hook, removed Enforce hook");
    assert!(upgrade(&[&values("Misspelt")]).code != 0 && policies().starts_with("cni Enforce paused"));
    for mode in ["Observe", "Approve"] {
        upgrade(&[&values(mode)]).ok();
        assert_eq!(policies(), format!("cni {mode} paused"));
    }
    bed.uninstall(helm);
    assert_eq!(policies(), "");
}

#[test]
fn with_helm_3() {
    follows_its_values(&programs::helm_3());
}

#[test]
fn with_helm_4() {
    follows_its_values(&programs::path("helm"));
}

#[test]
fn what_is_rendered_for_git_has_no_hook_and_no_fixed_user() {
    let more = "--set=access.workloads=Repair,access.restorePods=true,runbooks.certificate.access=Observe,prometheus.url=http://a,prometheus.secretName=login";
    for helm in [programs::helm_3(), programs::path("helm")] {
        let mut command = std::process::Command::new(helm);
        command.env("KUBECONFIG", "/dev/null").args(["template", "unsnag"]).arg(repository("charts/unsnag"));
        let yaml = Ran::of(command.args([&values("Enforce"), more])).ok();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
        let find = |kind: &str, name: &str| {
            objects.iter().find(|it| it["kind"] == kind && crate::name(it) == name).expect(kind)
        };
        assert!(!yaml.contains("helm.sh/hook") && find("RemediationPolicy", "cni")["spec"]["mode"] == "Enforce");
        for kind in ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"] {
            let options = &find(kind, "unsnag-revisions")["metadata"]["annotations"]["argocd.argoproj.io/sync-options"];
            assert_eq!(options, "Prune=false,Delete=false");
        }
        let pod = &find("Deployment", "unsnag")["spec"]["template"]["spec"];
        assert!(
            !pod.to_string().contains("runAsUser") && pod["volumes"][0]["secret"]["secretName"] == "login",
            "{pod}"
        );
    }
}

#[test]
fn a_policy_that_is_still_a_hook_repairs_nothing_and_says_how_to_replace_it() {
    let bed = bed();
    let policy = bed.policy("roll", rolling("ReplacePods", json!({})));
    let metadata =
        json!({"labels": {"app.kubernetes.io/name": "unsnag"}, "annotations": {"helm.sh/hook": "post-install"}});
    bed.api.patch(&policy, json!({"metadata": metadata}));
    let (set, _operator) = (DaemonSet::stalled(&bed, "agent", "v2"), bed.operator(&[]));
    bed.await_record("agent", "Waiting/Suspended");
    until("the policy to say so", || condition(&bed.api.get(&policy), "Ready")["reason"] == "HelmHook");
    let status = bed.unsnag(&["status"]).ok();
    let command = status.split('`').find_map(|part| part.strip_prefix("kubectl ")).unwrap();
    bed.kubectl(&command.split(' ').collect::<Vec<_>>()).ok();
    assert!(bed.api.get(&policy).is_null() && set.working("v1").len() == 3);
}

#[test]
fn a_probe_runs_as_a_user_that_open_shift_allows_in_its_namespace() {
    let bed = bed();
    let range = json!({"metadata": {"annotations": {"openshift.io/sa.scc.uid-range": "1000800000/10000"}}});
    bed.api.patch(&format!("/api/v1/namespaces/{}", bed.namespace), range);
    let (set, _operator) = (DaemonSet::healthy(&bed, "agent"), bed.operator(&[]));
    let pods = bed.api.watch(&format!("/api/v1/namespaces/{}/pods", bed.namespace));
    set.change(container("v2", json!({})));
    bed.policy("roll", rolling("ReplacePods", json!({})));
    bed.await_record("agent", "Succeeded");
    let probes =
        pods.try_iter().map(|(_, pod)| pod).filter(|pod| pod["metadata"]["labels"]["unsnag.dev/probe"].is_string());
    let users: Vec<_> =
        probes.map(|pod| pod["spec"]["containers"][0]["securityContext"]["runAsUser"].as_u64()).collect();
    assert!(!users.is_empty() && users.iter().all(|user| *user == Some(1_000_800_000)), "{users:?}");
}
