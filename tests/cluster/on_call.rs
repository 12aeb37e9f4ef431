//! What the person on call is told, and can ask.

use serde_json::json;
use testbed::{
    Webhook, condition,
    jams::daemon_set::{DaemonSet, container},
    text, until,
};

use crate::{bed, name, rolling};

#[test]
fn a_bad_version_leads_from_the_webhook_to_an_incident_report() {
    let bed = bed();
    let webhook = Webhook::start(&bed);
    let _operator = bed.operator(&["--notify-url-file", &webhook.url_file]);
    let set = DaemonSet::stalled(&bed, "agent", "crash");
    let spec =
        json!({"mode": "Approve", "rollout": {"soak": "5s", "onFailure": "Restore"}, "limits": {"maxFailed": 1}});
    bed.policy("roll", rolling("ReplacePods", spec));
    let follow = |event: &str, more: &[&str]| {
        let message = webhook.take(event);
        assert_eq!(message["records"][0]["target"], format!("DaemonSet {}/agent", bed.namespace));
        let command = text(&message["text"]).rsplit_once("Next: `unsnag ").unwrap().1.trim_end_matches('`');
        bed.unsnag(&[&command.split(' ').collect::<Vec<_>>(), more].concat()).ok()
    };
    follow("AwaitingApproval", &["--yes"]);
    assert!(follow("Failed", &[]).contains("Failed (Restored)"));
    follow("Halted", &[]);

    set.change(container("v1", json!({})));
    bed.await_record("agent", "Resolved");
    let report = bed.unsnag(&["explain", "daemonset/agent", "-o", "markdown"]).ok();
    let failure =
        report.lines().find(|line| line.contains("| Failed (Restored) |")).unwrap_or_else(|| panic!("{report}"));
    assert!(["agent:crash", "CrashLoop on node-"].iter().all(|words| failure.contains(words)), "{report}");
    assert!(report.contains("approved by admin") && report.contains("| Resolved (Recovered) |"), "{report}");
    assert_eq!(bed.unsnag(&["explain", "ds", "agent", "-o", "json"]).json()["status"]["phase"], "Resolved");
    for policy in ["remediationpolicy/roll", "multiclusterpolicy/cni", "mcpol/cni"] {
        let ran = bed.unsnag(&["explain", policy]);
        assert!(ran.code == 2 && ran.err.contains("`unsnag status`"), "{ran:?}");
    }
}

#[test]
fn a_dead_receiver_delays_no_repair() {
    let bed = bed();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url_file = bed.write("url", &format!("http://{}/hunter2", silent.local_addr().unwrap()));
    let operator = bed.operator(&["--notify-url-file", &url_file]);
    bed.policy("roll", rolling("ReplacePods", json!({})));
    DaemonSet::stalled(&bed, "first", "v2");
    let _unanswered = silent.accept().unwrap();
    DaemonSet::stalled(&bed, "second", "v2");
    bed.await_record("second", "Succeeded");
    assert!(operator.metrics().contains(r#"unsnag_notifications_total{outcome="failed"} 0"#));
    assert!(!operator.process.log().contains("hunter2"));
}

#[test]
fn status_shows_a_pause_a_rank_and_a_running_clock() {
    let bed = bed();
    let operator = bed.operator(&["--leader-elect", "--leader-elect-namespace=unsnag"]);
    DaemonSet::stalled(&bed, "agent", "v2");
    let patient = json!([{"problem": "OnDeleteRolloutStalled", "for": "1h", "actions": ["ReplacePods"]}]);
    let strong = bed.policy("strong", rolling("ReplacePods", json!({"priority": 1, "rules": patient})));
    bed.policy("weak", rolling("ReplacePods", json!({"mode": "Approve"})));
    bed.unsnag(&["pause", "strong", "--reason", "incident 42"]).ok();
    for words in [
        "RemediationPolicy strong: Enforce, governs 1 target\n  No repair runs: it is paused by admin (incident 42)",
        "agent looks like OnDeleteRolloutStalled; a record can open in 59m",
        "governs 0 targets\n  Outranked: It matches and is outranked, by strong on 1 target",
    ] {
        until(words, || bed.unsnag(&["status"]).ok().contains(words));
    }
    assert!(text(&condition(&bed.api.get(&strong), "Ready")["message"]).contains("paused by admin"));
    for series in [
        r#"unsnag_policies{state="paused"} 1"#,
        r#"unsnag_policy_info{kind="RemediationPolicy",policy="strong",state="paused"} 1"#,
        r#"unsnag_repairs_total{problem="OnDeleteRolloutStalled",action="ReplacePods",outcome="Failed"} 0"#,
        r#"unsnag_writes_total{verb="evict",result="ok"} 0"#,
    ] {
        assert!(operator.metrics().contains(series), "{series}");
    }

    bed.api.delete(&strong);
    let record = bed.await_record("agent", "Waiting/AwaitingApproval");
    assert_eq!(bed.unsnag(&["status", "-o", "json"]).json()["records"][0]["name"], name(&record));
    assert!(!bed.unsnag(&["approve", name(&record)]).err.contains("no operator since"));
    operator.process.signal("TERM");
    until("the warning", || bed.unsnag(&["approve", name(&record)]).err.contains("no operator since"));
}

#[test]
fn a_message_waits_as_long_as_it_is_told_outlasts_a_restart_and_comes_once() {
    let bed = bed();
    let webhook = Webhook::start(&bed);
    let start = || bed.operator(&["--notify-url-file", &webhook.url_file]);
    webhook.throttle(usize::MAX);
    let operator = start();
    DaemonSet::stalled(&bed, "agent", "v2");
    bed.policy("roll", rolling("ReplacePods", json!({"mode": "Approve"})));
    until("the failure to be counted", || operator.metrics().contains(r#"outcome="failed"} 1"#));
    let times = webhook.throttled_at();
    assert!(times.len() >= 3 && times.windows(2).all(|pair| (pair[1] - pair[0]).as_secs() >= 4), "{times:?}");

    drop(operator);
    webhook.throttle(0);
    let operator = start();
    let record = text(&webhook.take("AwaitingApproval")["records"][0]["name"]).to_owned();
    until("the note", || bed.records()[0]["status"]["announced"].is_array());

    drop(operator);
    let _operator = start();
    DaemonSet::stalled(&bed, "later", "v2");
    let later = webhook.take("AwaitingApproval");
    assert!(!later.to_string().contains(&record) && webhook.untaken().is_empty(), "{later}");
}
