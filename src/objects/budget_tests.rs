//! Our prediction of an eviction, against the real API over random budgets.

use serde_json::{Value, json};
use testbed::{Bed, jams::daemon_set::container, path_of, until};

use super::{Budget, Pod};
use crate::cluster::decode;

#[test]
fn a_budget_lets_go_what_the_eviction_api_does() {
    let (bed, mut random) = (Bed::bare("unsnag"), fastrand::Rng::with_seed(7));
    let (mut cases, mut answers) = (Vec::new(), std::collections::BTreeSet::new());
    for case in 0..24 {
        let app = format!("app-{case}");
        let metadata = |name: String| json!({"namespace": bed.namespace, "name": name, "labels": {"app": app}});
        let mut pods = Vec::new();
        for (index, tag) in
            (0..random.usize(1..4)).map(|_| ["v1", "v1", "unready", "missing"][random.usize(..4)]).enumerate()
        {
            let spec = container(tag, json!({}));
            let pod = bed.api.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata(format!("{app}-{index}")), "spec": spec}));
            pods.push((path_of(&pod), tag));
        }
        let policy = ["IfHealthyBudget", "IfHealthyBudget", "AlwaysAllow"][random.usize(..3)];
        let spec = json!({"selector": {"matchLabels": {"app": app}}, "minAvailable": random.usize(..3), "unhealthyPodEvictionPolicy": policy});
        let budget = bed.api.create(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata(app.clone()), "spec": spec}));
        cases.push((path_of(&budget), pods));
    }
    for (budget, pods) in cases {
        let working = pods.iter().filter(|(_, tag)| *tag == "v1").count();
        until("the pods to start, and the budget to count them", || {
            let has_settled =
                |(pod, tag): &(String, &str)| *tag == "missing" || bed.api.get(pod)["status"]["phase"] == "Running";
            let status = bed.api.get(&budget)["status"].take();
            pods.iter().all(has_settled) && status["currentHealthy"] == working && status["expectedPods"] == pods.len()
        });
        let budget: Budget = decode(&bed.api.get(&budget).to_string()).unwrap();
        for (path, tag) in pods {
            let pod: Pod = decode(&bed.api.get(&path).to_string()).unwrap();
            let eviction: Value =
                json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.metadata.name}});
            let is_evicted = bed.api.attempt("POST", &format!("{path}/eviction?dryRun=All"), &eviction).is_ok();
            assert_eq!(!budget.applies_to(&pod) || budget.lets_go(&pod), is_evicted, "{tag} under {budget:?}");
            answers.insert((tag, is_evicted));
        }
    }
    assert_eq!(answers.len(), 5, "{answers:?}");
}
