//! The chart through its life, with real Helm.

use serde_json::{Value, json};
use testbed::{
    Api, Bed, FULL_ACCESS, Fault, Proxy, condition, find, items,
    jams::{Jam, daemon_set::DaemonSet, enforce, greenhouse},
    programs, repository, text, until,
};

use crate::{PROGRAM, rolling};

fn await_ready(bed: &Bed, policy: &str, status: &str) -> String {
    let ready = || Some(condition(&bed.api.get(policy), "Ready").clone()).filter(|ready| ready["status"] == status);
    text(&find(&format!("Ready={status}"), ready)["message"]).to_owned()
}

#[test]
fn from_a_default_install_through_an_upgrade_to_an_uninstall() {
    let bed = Bed::bare(PROGRAM);
    for command in [&["status"][..], &["pause", "--all"], &["abort", "a"], &["explain", "ds/a"]] {
        assert!(bed.unsnag(command).err.starts_with("error: unsnag is not installed"), "{command:?}");
    }
    let folder = bed.file("packaged");
    bed.helm(&["package", repository("charts/unsnag").to_str().unwrap(), "-d", folder.to_str().unwrap()]).ok();
    let chart = folder.join(format!("unsnag-{}.tgz", env!("CARGO_PKG_VERSION")));
    bed.install_from(&chart, "replicas=1");
    // Its namespace enforces the restricted Pod Security level.
    let deployment = "/apis/apps/v1/namespaces/unsnag/deployments/unsnag";
    until("the operator's pod to be admitted", || bed.api.get(deployment)["status"]["availableReplicas"] == 1);

    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": {"namespace": bed.namespace}});
    let rules =
        Api::new(bed.service_account().as_ref()).try_create(&review, "").unwrap()["status"]["resourceRules"].take();
    for rule in items(&rules) {
        let is_own = items(&rule["resources"]).all(|it| {
            ["remediation", "runbook", "multicluster", "events", "selfsubject"]
                .iter()
                .any(|own| text(it).starts_with(own))
        });
        let only_reads = items(&rule["verbs"]).all(|verb| ["get", "list", "watch"].contains(&text(verb)));
        assert!(
            (is_own || only_reads) && !rule.to_string().contains("secrets") && !rule.to_string().contains('*'),
            "{rule}"
        );
    }

    let args = bed.api.get(deployment)["spec"]["template"]["spec"]["containers"][0]["args"].take();
    let flags: Vec<_> =
        items(&args).map(text).filter(|arg| arg.starts_with("--") && !arg.starts_with("--listen")).collect();
    let mut operator = bed.operator(&flags);
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    let policy = bed.policy("roll", rolling("RollingUpdate", json!({})));
    assert!(await_ready(&bed, &policy, "False").contains("access.workloads=Repair"));
    let record = bed.await_record("agent", "Waiting/MissingPermission");

    bed.install_from(&chart, "access.workloads=Repair,replicas=2,podDisruptionBudget.enabled=true");
    await_ready(&bed, &policy, "True");
    assert_eq!(bed.await_record("agent", "Succeeded")["metadata"]["uid"], record["metadata"]["uid"]);
    set.assert_cured();
    bed.api.delete(&set.path);
    until("its pods to go", || set.pods().is_empty());

    bed.api.delete(&policy);
    let (rolling, _) = crate::stopped_at_first_pod(&bed, &["RollingUpdate"]);
    bed.uninstall(&programs::path("helm"));
    rolling.assert_left_clean();
    assert!(find("the operator to stop", || operator.process.exit_status()).success());
    assert!(bed.unsnag(&["status"]).ok().starts_with("There is no operator since 20"));
    let kinds = "clusterroles,clusterrolebindings,roles,validatingadmissionpolicies,validatingadmissionpolicybindings,leases,deployments,jobs";
    let names = "-o=jsonpath={.items[*].metadata.name}";
    assert_eq!(bed.kubectl(&["get", kinds, "-A", "-l", "app.kubernetes.io/name=unsnag", names]).ok(), "");
    assert_eq!((bed.records().len(), bed.api.get(&policy).is_null()), (2, false));
}

#[test]
fn with_namespaces_it_needs_rights_in_those_alone_and_a_late_crd_is_picked_up() {
    let bed = Bed::bare(PROGRAM);
    bed.install(&format!("{FULL_ACCESS},namespaces={{{}}}", bed.namespace));
    let own = Api::new(bed.service_account().as_ref());
    for elsewhere in ["/api/v1/namespaces/kube-system/secrets", "/apis/apps/v1/daemonsets"] {
        assert_eq!(own.attempt("GET", elsewhere, &Value::Null).unwrap_err().code, 403);
    }
    let _operator = bed.operator(&["--namespaces", &bed.namespace]);
    let policy = bed.policy("greenhouse", enforce("KubeconfigMissing", &["ExpireToken"]));
    assert!(await_ready(&bed, &policy, "False").contains("needs the CRD clusters.greenhouse.sap"));

    let cluster = greenhouse::Cluster::without_key(&bed, "edge");
    let set = DaemonSet::stalled(&bed, "agent", "v2");
    bed.policy("roll", rolling("ReplacePods", json!({})));
    for jam in [&cluster as &dyn Jam, &set] {
        bed.await_record(jam.target(), "Succeeded");
        jam.assert_cured();
    }
    await_ready(&bed, &policy, "True");
}

#[test]
fn target_credentials_that_expire_make_the_policy_unready() {
    let bed = crate::bed();
    let proxy = Proxy::start(&bed, |_, _| Fault::None);
    let _operator = bed.operator(&["--target-kubeconfig", &proxy.kubeconfig]);
    let policy = bed.policy("roll", rolling("RollingUpdate", json!({})));
    await_ready(&bed, &policy, "True");
    proxy.revoke();
    // A watch that was just being opened outlasts the first cut.
    until("a refusal", || {
        proxy.expire_watches();
        condition(&bed.api.get(&policy), "Ready")["status"] == "False"
    });
    assert!(await_ready(&bed, &policy, "False").contains("credentials were not accepted"));
}
