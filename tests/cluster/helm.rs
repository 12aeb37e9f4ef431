//! Real Helm on a DaemonSet that is being repaired, or has been.

use serde_json::{Value, json};
use testbed::{
    Bed, items,
    jams::{
        Jam,
        daemon_set::{DaemonSet, container, manifest},
    },
    until,
};

use crate::{ROLL_ACTIONS, bed, is_marked, rolling, soaking_long, with};

fn helm_upgrade(bed: &Bed, name: &str, tag: &str, strategy: &str) {
    let mut set = manifest(&bed.namespace, name);
    set["spec"]["template"]["spec"] = container(tag, json!({}));
    set["spec"]["updateStrategy"]["type"] = strategy.into();
    std::fs::create_dir_all(bed.file("agent/templates")).unwrap();
    bed.write("agent/Chart.yaml", "apiVersion: v2\nname: agent\nversion: 1.0.0\n");
    bed.write("agent/templates/agent.yaml", &set.to_string());
    bed.helm(&["upgrade", "--install", name, bed.file("agent").to_str().unwrap(), "-n", &bed.namespace]).ok();
}

fn stalled_release(bed: &Bed, name: &str) -> DaemonSet {
    helm_upgrade(bed, name, "v1", "OnDelete");
    let set = DaemonSet::named(bed, name).ready();
    set.age_pods();
    helm_upgrade(bed, name, "v2", "OnDelete");
    set
}

#[test]
fn helm_can_still_upgrade_a_daemon_set_after_a_repair() {
    for later_strategy in ["OnDelete", "RollingUpdate"] {
        let bed = bed();
        let set = stalled_release(&bed, "agent");
        let advice = bed.unsnag(&["diagnose", "-n", &bed.namespace, "daemonset/agent"]).out;
        assert!(advice.contains("the release agent, since Helm manages it"), "{advice}");
        let operator = bed.operator(&[]);
        bed.policy("roll", rolling("RollingUpdate", json!({"rollout": {"soak": "1s"}})));
        bed.await_record("agent", "Succeeded");
        set.assert_cured();

        drop(operator);
        helm_upgrade(&bed, "agent", "v3", later_strategy);
        assert_eq!(set.get()["spec"]["updateStrategy"]["type"], later_strategy);
    }
}

fn owns_strategy(set: &Value) -> bool {
    let is_ours = |entry: &&Value| entry["manager"] == "unsnag";
    let mut ours = items(&set["metadata"]["managedFields"]).filter(is_ours);
    ours.any(|entry| entry["fieldsV1"]["f:spec"]["f:updateStrategy"].is_object())
}

#[test]
fn helm_can_roll_back_and_upgrade_in_the_middle_of_a_repair() {
    let bed = bed();
    let _operator = bed.operator(&[]);
    let release = |(action, last_tag): (&str, &'static str)| {
        let name = format!("{}-to-{last_tag}", action.to_lowercase());
        let set = stalled_release(&bed, &name);
        // They share their nodes, and would otherwise take turns.
        let rollout = json!({"soak": crate::LONG_SOAK, "waive": ["NodeHealth"]});
        bed.policy(
            &name,
            with(
                soaking_long("OnDeleteRolloutStalled", &[action]),
                json!({"match": {"names": [name]}, "rollout": rollout}),
            ),
        );
        (set, last_tag)
    };
    let releases: Vec<_> = ROLL_ACTIONS.into_iter().flat_map(|it| [(it, "v1"), (it, "v3")]).map(release).collect();

    for (set, last_tag) in &releases {
        until("the first new pod", || set.working("v2").len() == 1);
        // No one request can both switch the strategy and leave it unowned.
        until("the strategy to be unowned", || !owns_strategy(&set.get()));
        assert_eq!(set.working("v1").len(), 2);
        if *last_tag == "v1" {
            bed.helm(&["rollback", set.target(), "1", "-n", &bed.namespace]).ok();
        } else {
            helm_upgrade(&bed, set.target(), last_tag, "OnDelete");
        }
    }
    until("the pods to end on Helm's version", || {
        releases.iter().for_each(|(set, _)| set.age_pods());
        let is_over = |(set, tag): &(DaemonSet, &str)| set.working(tag).len() == 3 && !is_marked(&set.get());
        releases.iter().all(is_over) && bed.records().iter().all(|record| record["status"]["closedAt"].is_string())
    });
    releases.iter().for_each(|(set, _)| set.assert_left_clean());
}
