//! A preview, and a record under Observe, say what the operator does under Enforce.

use proptest::{
    prelude::*,
    sample::{select, subsequence},
};

use super::*;
use crate::api::{Phase, RecordStatus};

fn edits() -> Vec<String> {
    vec![
        format!("Node/node-1 {DEAD};"),
        format!("Node/node-2 {TAINTED};"),
        format!("{SET} {{metadata: {{annotations: {{unsnag.dev/ignore: 'true'}}}}}};"),
        format!("{SET} {{spec: {{template: {{spec: {{volumes: [{{name: v, configMap: {{name: absent}}}}]}}}}}}}};"),
        format!("{SET} {{spec: {{updateStrategy: {{type: RollingUpdate}}}}}};"),
        "PodDisruptionBudget/b {spec: {selector: {}}, status: {disruptionsAllowed: 0}};".to_owned(),
        "Node/node-0 {spec: {unschedulable: true}};".to_owned(),
        "Node/node-0 {status: {conditions: [{type: Ready, status: True}, {type: DiskPressure, status: True}]}};"
            .to_owned(),
        waiting("old-1", "CrashLoopBackOff", ""),
    ]
}

const SETTINGS: [&str; 8] = [
    "priority: 1",
    "limits: {maxConcurrent: 2}",
    "suspend: true",
    "windows: [{start: '22:00', end: '04:00'}]",
    "windows: [{start: '09:00', end: '11:00'}]",
    "rollout: {waive: [Probe, Room, UnprovenChange]}",
    "rollout: {maxUnavailable: 2, soak: 0s}",
    "rollout: {metrics: [{name: m, query: $(node)}]}",
];

/// `starts`, or why not.
fn outlook(status: Option<&RecordStatus>) -> String {
    match status {
        None => "no record".to_owned(),
        Some(status) if status.phase == Phase::Running => "starts".to_owned(),
        Some(status) if status.reason == "ObserveMode" => {
            status.would_hold.first().map_or("starts", |it| &it.reason).to_owned()
        }
        Some(status) => status.reason.clone(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, ..crate::testing::seeded() })]

    #[test]
    fn what_would_start_is_what_starts(
        edits in subsequence(edits(), 0..=2),
        settings in select(&SETTINGS[..]),
        action in select(&BOTH[..]),
        mode in select(&["Enforce", "Enforce", "Approve"][..]),
    ) {
        let under = |mode: &str| world(&edits.concat()).repair(action, &format!("mode: {mode}, {settings}"));
        let after_a_run = |mode: &str| {
            let mut repair = under(mode);
            repair.run_until_at_rest();
            outlook(repair.store.status())
        };
        prop_assert_eq!(outlook(under(mode).rehearse().as_ref()), after_a_run(mode));
        prop_assert_eq!(after_a_run("Observe"), after_a_run("Enforce"));
    }
}

#[test]
fn observe_names_every_hold_and_each_check_that_needs_a_write() {
    let mut repair = world(&edits()[3]).repair(ReplacePods, &format!("mode: Observe, {}", SETTINGS[3]));
    repair.run();
    let status = repair.status();
    assert_eq!(Vec::from_iter(status.would_hold.iter().map(|it| &it.reason)), ["Unsafe", "OutsideWindow"]);
    assert!(status.message.contains("ReplacePods would wait (Unsafe)"), "{}", status.message);
    assert_eq!(Vec::from_iter(status.unchecked.iter().filter_map(|it| it.split(':').next())), ["Admission", "Probe"]);
}
