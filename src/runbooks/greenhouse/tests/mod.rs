mod simulation;

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::SignedDuration;
use serde_json::Value;

use super::*;
use crate::{
    api::Action::{ExpireToken, RegenerateKubeconfig},
    testing::{Harness, World, jwt, kubeconfig, time},
};

const HERE: &str = "server: 'https://a.example'";
const OIDC: &str = "Secret/a {type: greenhouse.sap/oidc, data: {kubeconfig: null, ca.crt: Q0E=},
    metadata: {annotations: {oidc.greenhouse.sap/api-server-url: 'https://a.example:443/',
      oidc.greenhouse.sap/oidc-token-last-updated: earlier}}};";
const REPORTED: &str =
    "Cluster/a {status: {statusConditions: {conditions: [{type: KubeConfigValid, status: False}]}}};";
const CLEARED: &str = "Cluster/a {status: {statusConditions: null}};";

fn in_hours(hours: i64) -> Timestamp {
    time("10:00:00") + SignedDuration::from_hours(hours)
}

fn put(key: &str, text: &str) -> String {
    format!("Secret/a {{data: {{{key}: '{}'}}}};", STANDARD.encode(text))
}

/// Puts a kubeconfig under a key, with a token that has some hours left.
fn token(key: &str, cluster: &str, hours: i64) -> String {
    put(key, &kubeconfig(cluster, &format!("token: {}", jwt(in_hours(hours)))))
}

fn expiry(hours: i64) -> String {
    format!("Cluster/a {{status: {{bearerTokenExpirationTimestamp: '{}'}}}};", in_hours(hours))
}

/// A cluster with the user's kubeconfig and no generated key, whose token is taken to last two days.
fn world(problem: Problem, edits: &str) -> World {
    World::new(problem, "Cluster/a", &[])
        .with(&expiry(48))
        .with("Secret/a {type: greenhouse.sap/kubeconfig}")
        .with(&put(SOURCE, &kubeconfig(HERE, "token: hunter2")))
        .with(edits)
}

fn missing(edits: &str) -> World {
    world(Problem::KubeconfigMissing, edits)
}

fn invalid(edits: &str) -> World {
    world(Problem::KubeconfigInvalid, &token(KEY, HERE, -1)).with(edits)
}

/// What a repair may touch, and its undo must restore.
fn state(world: &World) -> [Value; 2] {
    [world.get("Secret/a")["data"].clone(), world.get("Cluster/a")["status"].clone()]
}

fn is_marked(repair: &Harness) -> bool {
    repair.world.get("Secret/a").to_string().contains("unsnag")
}

#[test]
fn a_missing_key_is_explained_and_the_token_expired_only_where_that_cures_it() {
    for (edits, cause, plan) in [
        (String::new(), "RenewalNotDue", "fits"),
        (expiry(21), "RenewalNotDue", "fits"),
        (expiry(19), "GreenhouseNotRenewing", "does not fit"),
        (token(SOURCE, HERE, 21), "LongLivedSourceToken", "does not fit"),
        (token(SOURCE, HERE, 19), "GreenhouseNotRenewing", "does not fit"),
        (token(SOURCE, HERE, -1), "NoUsableCredential", "does not fit"),
        (put(SOURCE, "hunter2: ["), "NoUsableCredential", "does not fit"),
        ("Secret/a {data: null}".to_owned(), "NoUsableCredential", "does not fit"),
        (REPORTED.to_owned(), "NoUsableCredential", "does not fit"),
        (OIDC.to_owned(), "GreenhouseNotRenewing", "does not fit"),
    ] {
        let world = missing(&edits);
        assert!(!world.words().contains("hunter2"));
        assert_eq!([world.diagnosis(), world.repair(ExpireToken, "").plan()], [cause, plan], "{edits}");
    }
}

#[test]
#[rustfmt::skip]
fn a_bad_key_is_explained_and_moved_only_with_a_source_to_regenerate_from() {
    let held = "Unsafe NoUsableCredential";
    for (edits, causes, plan) in [
        (String::new(), "TokenExpired", "fits"),
        (put(KEY, ""), "KeyEmpty", "fits"),
        (put(KEY, "token: hunter2: ["), "KeyUnparsable", "fits"),
        (put(KEY, &kubeconfig(HERE, "")), "KeyUnparsable", "fits"),
        (token(KEY, "server: 'https://bob:hunter2@b.example'", 48) + REPORTED, "StaleEndpoint", "fits"),
        (token(KEY, &format!("{HERE}, certificate-authority-data: Q0E="), 48) + REPORTED, "StaleEndpoint", "fits"),
        (OIDC.to_owned(), "TokenExpired", "fits"),
        (token(KEY, "server: 'https://b.example'", 48) + OIDC + REPORTED, "StaleEndpoint", "fits"),
        (token(SOURCE, HERE, -1), "TokenExpired NoUsableCredential", held),
        (put(SOURCE, &kubeconfig(HERE, "exec: {command: login}")), "TokenExpired NoUsableCredential", held),
        ("Secret/a {data: {kubeconfig: null}}".to_owned(), "TokenExpired NoUsableCredential", held),
        (OIDC.to_owned() + &put("ca.crt", ""), "TokenExpired NoUsableCredential", held),
        (put("greenhousekubeconfig.unsnag-backup", "x"), "TokenExpired", "Unsafe ForeignSecret"),
    ] {
        let world = invalid(&edits);
        assert!(!world.words().contains("hunter2"));
        assert_eq!(world.diagnosis(), causes, "{edits}");
        let mut repair = world.repair(RegenerateKubeconfig, "");
        let [step, run] = if plan == "fits" { ["would patch Secret", "patch Secret, acting"] } else { [plan; 2] };
        assert_eq!([repair.plan(), repair.step(), repair.run()], [plan, step, run], "{edits}");
    }
}

#[test]
fn nothing_is_written_for_a_cluster_that_is_healthy_changing_or_merely_down() {
    for (edits, verdicts) in [
        (token(KEY, HERE, 48), ["Healthy"; 2]),
        (token(KEY, "server: 'https://another-way-in.example'", 48), ["Healthy"; 2]),
        (token(KEY, HERE, 48) + REPORTED, ["Healthy", "Undecided"]),
        ("Cluster/a {status: null}".to_owned(), ["Undecided"; 2]),
        ("Cluster/a {metadata: {deletionTimestamp: 09:00:00}}".to_owned(), ["Undecided"; 2]),
        ("Cluster/a {metadata: {annotations: {greenhouse.sap/delete-cluster: 'true'}}}".to_owned(), ["Undecided"; 2]),
        ("Secret/a {metadata: {deletionTimestamp: 09:00:00}}".to_owned(), ["Undecided"; 2]),
        ("Secret/a {type: Opaque}".to_owned(), ["Undecided"; 2]),
        ("Secret/a null".to_owned(), ["Undecided"; 2]),
    ] {
        assert_eq!([missing(&edits).diagnosis(), invalid(&edits).diagnosis()], verdicts, "{edits}");
        // The change may also come between the plan and its first step.
        for mut repair in [missing("").repair(ExpireToken, ""), invalid("").repair(RegenerateKubeconfig, "")] {
            assert_eq!(repair.after(&edits), "no record", "{edits}");
            let step = repair.step();
            assert!(["superseded", "done"].contains(&step.as_str()), "{edits}: {step}");
        }
    }
}

#[test]
fn the_secret_of_another_cluster_is_left_alone() {
    let owned_by = |uid| {
        let owner = format!("{{apiVersion: greenhouse.sap/v1alpha1, kind: Cluster, name: a, uid: {uid}}}");
        format!("Secret/a {{metadata: {{ownerReferences: [{owner}]}}}}")
    };
    assert_eq!(missing(&owned_by("a")).repair(ExpireToken, "").plan(), "fits");
    let foreign = owned_by("earlier");
    for mut repair in [missing(&foreign).repair(ExpireToken, ""), invalid(&foreign).repair(RegenerateKubeconfig, "")] {
        assert_eq!([repair.step(), repair.run()], ["Unsafe ForeignSecret"; 2]);
    }
}

#[test]
fn the_watch_knows_when_a_token_will_expire() {
    for (edits, expected) in [
        (String::new(), Some((Problem::KubeconfigMissing, Onset::Now))),
        (put(KEY, ""), Some((Problem::KubeconfigInvalid, Onset::Now))),
        (token(KEY, HERE, 5), Some((Problem::KubeconfigInvalid, Onset::At(in_hours(5))))),
        (put(KEY, &kubeconfig(HERE, "token: lasting")), None),
    ] {
        let suspicions = classify_secret(&missing(&edits).get("Secret/a").to_string()).unwrap();
        assert_eq!(suspicions.first().map(|it| (it.problem, it.onset)), expected, "{edits}");
    }
}

#[test]
fn expiring_the_token_succeeds_only_on_a_live_key() {
    let mut expired = missing("").repair(ExpireToken, "");
    assert_eq!(expired.run(), "patch_status Cluster, acting");
    assert_eq!(state(&expired.world)[1]["bearerTokenExpirationTimestamp"], "2026-01-05T09:59:00Z");
    for (edits, expected, undo) in [
        (token(KEY, HERE, 72) + &expiry(72), "done", ""),
        (expiry(72), "verifying", ""),
        (token(KEY, HERE, -1), "acting", "patch_status Cluster"),
        (token(KEY, "server: 'https://b.example'", 72), "acting", "patch_status Cluster"),
    ] {
        let mut repair = expired.clone();
        assert_eq!([repair.after(&edits), repair.undo()], [expected, undo], "{edits}");
    }
    assert_eq!(expired.at("10:10:00").run(), "patch_status Cluster, undone TimedOut GreenhouseNotRenewing");
    assert_eq!(state(&expired.world), state(&missing("")));
}

#[test]
fn a_regenerated_key_is_verified_before_the_copy_is_dropped() {
    let mut repair = invalid(REPORTED).repair(RegenerateKubeconfig, "");
    assert_eq!(repair.run(), "patch Secret, acting");
    assert_eq!(repair.after(&token(KEY, HERE, 72)), "verifying");
    assert!(is_marked(&repair));
    assert_eq!([repair.after(CLEARED), repair.undo()], ["patch Secret, done", ""]);
    assert!(!is_marked(&repair));
}

#[test]
fn a_new_key_waits_for_its_timestamp_so_that_the_old_one_is_not_put_back() {
    let mut repair = invalid("").repair(RegenerateKubeconfig, "");
    assert_eq!(repair.run(), "patch Secret, acting");
    assert_eq!(repair.at("10:00:03").run(), "patch_status Cluster, acting");
    assert_eq!(repair.after(&token(KEY, HERE, 72)), "verifying");
    assert_eq!([repair.after(&expiry(72)), repair.undo()], ["patch Secret, done", ""]);
}

#[test]
fn a_key_that_stays_absent_gets_one_nudge_and_is_then_put_back() {
    for (edits, nudge, undo) in
        [("", "patch_status Cluster, acting", "patch_status Cluster, patch Secret"), (OIDC, "acting", "patch Secret")]
    {
        let mut repair = invalid(edits).repair(RegenerateKubeconfig, "");
        assert_eq!(repair.run(), "patch Secret, acting");
        let key = invalid(edits).get("Secret/a")["data"][KEY].as_str().unwrap().to_owned();
        assert_eq!(repair.at("10:00:03").run(), nudge);
        let journal = format!("{:?} {}", repair.status(), repair.world.get("Secret/a")["metadata"]);
        assert!(!journal.contains(&key), "the key stays in the Secret's data");
        assert_eq!([repair.at("10:05:00").run(), repair.undo()], ["acting", undo]);
        assert_eq!(state(&repair.world), state(&invalid(edits)));
        assert!(!is_marked(&repair));
    }
}

#[test]
fn a_failure_outlasts_a_regenerated_key_and_is_lifted_by_a_new_source() {
    let mut repair = invalid("").repair(RegenerateKubeconfig, "");
    repair.run();
    assert_eq!(repair.after(&(token(KEY, "server: 'https://b.example'", 48) + REPORTED)), "verifying");
    assert_eq!(repair.at("10:10:00").run(), "patch Secret, undone TimedOut StaleEndpoint");
    repair.assert_failure_stands();
    assert_eq!(repair.after(&put(SOURCE, &kubeconfig(HERE, "token: new"))), "patch Secret, acting");
}

#[test]
fn a_failure_that_the_first_release_stored_stands_until_an_input_changes() {
    let mut repair = invalid("").repair(RegenerateKubeconfig, "");
    repair.run();
    repair.at("10:00:03").run();
    assert_eq!(repair.at("10:10:03").run(), "patch_status Cluster, patch Secret, undone TimedOut");
    let mut status = repair.status().clone();
    status.attempts[0].subject = repair.world.case().subject();
    repair.store.set_status(status);
    assert_eq!(repair.run(), "undone TimedOut");
    assert_eq!(repair.after(&put(SOURCE, &kubeconfig(HERE, "token: new"))), "patch Secret, acting");
}

#[test]
fn stored_journals_are_understood() {
    crate::testing::assert_journals_survive::<TokenJournal>("greenhouse");
}

#[test]
fn with_workload_identity_the_key_is_absent_on_purpose() {
    let edits = format!(
        "{OIDC} Secret/a {{metadata: {{annotations: {{oidc.greenhouse.sap/oidc-token-last-updated: null}}}}}};"
    );
    let valid = REPORTED.replace("False", "True");
    assert_eq!(missing(&(edits.clone() + &valid)).diagnosis(), "Healthy");
    assert_eq!(missing(&(edits + REPORTED)).diagnosis(), "Undecided");
    assert_eq!(missing(&(OIDC.to_owned() + &valid)).diagnosis(), "GreenhouseNotRenewing");
}

#[test]
fn a_live_token_is_at_fault_only_if_the_cluster_turns_it_down() {
    let says = |message: &str| {
        invalid(&(token(KEY, HERE, 48) + &REPORTED.replace("False", &format!("False, message: '{message}'"))))
    };
    assert_eq!(says("Unauthorized hunter2").diagnosis(), "TokenRejected");
    assert!(!says("Unauthorized hunter2").words().contains("hunter2"));
    assert_eq!(says("connection refused").diagnosis(), "Undecided");
}

#[test]
fn the_old_key_comes_back_unless_the_new_one_is_sound() {
    for (new_key, is_kept) in [
        (put(KEY, "garbage: ["), false),
        (token(KEY, HERE, -2), false),
        (token(KEY, "server: 'https://b.example'", 48), false),
        (token(KEY, HERE, 48) + REPORTED, false),
        (token(KEY, HERE, 48) + CLEARED, true),
    ] {
        let stale = token(KEY, "server: 'https://old.example'", 48) + REPORTED;
        let mut repair = invalid(&stale).repair(RegenerateKubeconfig, "");
        let old = repair.world.get("Secret/a")["data"].clone();
        repair.run();
        repair.at("10:01:00").world.edit(&new_key);
        repair.undo();
        assert_eq!(repair.world.get("Secret/a")["data"] != old, is_kept, "{new_key}");
        assert!(!is_marked(&repair));
    }
}
