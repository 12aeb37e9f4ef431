//! Inputs written after incidents, and captures of real kubelets and controllers, each with its model-labelled answer.

use std::fs;

use serde_json::Value;
use testbed::{items, repository, text};

use crate::offline::unsnag;

struct Row<'a> {
    input: &'a str,
    at: &'a str,
    target: &'a str,
    /// The first causes that are acceptable, or `none`.
    reasons: &'a str,
    mentions: &'a str,
}

/// Says how the answer differs from the row's.
fn check(folder: &str, row: &Row) -> Result<(), String> {
    let input = repository(&format!("tests/fixtures/cases/{folder}/{}", row.input)).display().to_string();
    let mut args = vec!["diagnose", "-o", "json", "-f", &input];
    if !row.at.is_empty() {
        args.extend(["--at", row.at]);
    }
    let ran = unsnag(&args);
    let report = ran.json();
    let is_about_target =
        |it: &&Value| format!("{}/{}", text(&it["target"]["kind"]), text(&it["target"]["name"])) == row.target;
    let Some(finding) = items(&report["findings"]).find(is_about_target) else {
        return if row.reasons == "none" && ran.code == 0 { Ok(()) } else { Err(format!("no finding: {report}")) };
    };
    let (first, words) = (text(&finding["causes"][0]["reason"]), finding.to_string());
    if !row.reasons.split('|').any(|reason| reason == first) {
        return Err(format!("{first}, not {}: {words}", row.reasons));
    }
    match row.mentions.split(',').find(|word| !words.contains(word)) {
        Some(word) => Err(format!("{word} is not in {words}")),
        None => Ok(()),
    }
}

fn assert_answers(folder: &str) {
    let table = fs::read_to_string(repository(&format!("tests/fixtures/cases/{folder}/expected.tsv"))).unwrap();
    let rows: Vec<_> = table.lines().skip(1).collect();
    assert!(rows.len() > 10);
    let wrong = |line: &str| {
        let [input, at, target, reasons, mentions] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        check(folder, &Row { input, at, target, reasons, mentions }).err().map(|why| format!("{input}: {why}"))
    };
    let wrong: Vec<_> = rows.into_iter().filter_map(wrong).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn incidents_get_their_cause() {
    assert_answers("incidents");
}

#[test]
fn a_real_kubelets_reports_get_their_cause() {
    assert_answers("kubelet");
}

#[test]
fn a_real_kapp_controllers_reports_get_their_cause() {
    assert_answers("kapp");
}

#[test]
fn a_file_whose_clock_cannot_show_a_wait_is_no_clean_bill() {
    let folder = tempfile::tempdir().unwrap();
    let waiting = "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, creationTimestamp: '2026-03-10T09:00:00Z', deletionTimestamp: '2026-03-10T09:00:00Z'}\n\
        status: {phase: Terminating}\n";
    fs::write(folder.path().join("saved.yaml"), waiting).unwrap();
    let ran = unsnag(&["diagnose", "-f", folder.path().to_str().unwrap()]);
    assert!(ran.code == 2 && ran.out.contains("--at") && !ran.out.contains("Nothing is stuck"), "{ran:?}");
}

#[test]
fn the_library_fires_on_its_jams_and_on_nothing_ordinary() {
    let files: Vec<_> =
        fs::read_dir(repository("runbooks/tests")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 10);
    for file in files {
        let report =
            unsnag(&["diagnose", "-o", "json", "--at", "2026-03-10T12:00:00Z", "-f", file.to_str().unwrap()]).json();
        let found = items(&report["findings"]).filter(|finding| finding["runbook"].is_string());
        let mut found: Vec<_> =
            found.map(|it| format!("{} {}", it["target"]["name"], it["causes"][0]["reason"])).collect();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(&file).unwrap()).unwrap();
        let expectation = |object: &Value| {
            let reason = &object["metadata"]["annotations"]["unsnag.dev/expect"];
            (reason.is_string() && reason != "none").then(|| format!("{} {reason}", object["metadata"]["name"]))
        };
        let mut expected: Vec<_> = objects.iter().filter_map(expectation).collect();
        found.sort();
        expected.sort();
        assert!(!expected.is_empty() && expected.len() < objects.len(), "{file:?}");
        assert_eq!(found, expected, "{file:?}");
        assert!(!report["unread"].to_string().contains("by the Runbook"), "{report}");
    }
}

fn named(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), text(&object["name"]))
}

/// Says how the report differs from a row of a table of roots.
fn check_root(report: &Value, row: &[&str]) -> Result<(), String> {
    let [_, symptom, roots, mentions, never, ..] = *row else { panic!("{row:?}") };
    let Some(finding) = items(&report["findings"]).find(|it| symptom == "none" || named(&it["target"]) == symptom)
    else {
        return if symptom == "none" { Ok(()) } else { Err(format!("no finding on {symptom}")) };
    };
    let (root, words) = (named(finding.get("root").unwrap_or(&finding["target"])), finding.to_string().to_lowercase());
    let holds = |word: &str| words.contains(&word.to_lowercase());
    let is_right =
        roots.split('|').any(|it| it == root) && mentions.split(',').all(holds) && (never.is_empty() || !holds(never));
    if is_right { Ok(()) } else { Err(format!("expected {row:?}: {finding}")) }
}

#[test]
fn each_symptom_leads_to_its_root_and_a_healthy_look_alike_to_no_finding() {
    let mut wrong = Vec::new();
    for folder in ["roots", "more-roots"].map(|name| repository(&format!("tests/fixtures/cases/{name}"))) {
        let table = fs::read_to_string(folder.join("expected.tsv")).unwrap();
        assert!(table.lines().count() > 20);
        for row in table.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>()) {
            let input = folder.join(row[0]).display().to_string();
            let ran = unsnag(&["diagnose", "-o", "json", "--logs", "--at", "2026-03-10T12:00:00Z", "-f", &input]);
            wrong.extend(check_root(&ran.json(), &row).err().map(|why| format!("{}: {why}", row[0])));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn validate_tries_runbooks_on_their_cases() {
    let [library, cases] =
        ["charts/unsnag/files/runbooks", "runbooks/tests"].map(|it| repository(it).display().to_string());
    let ran = unsnag(&["validate", "-f", &library, "-f", &cases]);
    assert!(
        ran.code == 0 && ran.out.contains("released-volume is disruptive") && ran.out.contains(" cases right"),
        "{ran:?}"
    );

    let folder = tempfile::tempdir().unwrap();
    let misspelt = fs::read_to_string(repository("runbooks/node.yaml")).unwrap().replace("?conditions", "?conditons");
    fs::write(folder.path().join("node.yaml"), misspelt).unwrap();
    let ran = unsnag(&["validate", "-f", folder.path().to_str().unwrap(), "-f", &format!("{cases}/node.yaml")]);
    assert!(ran.code == 1 && ran.out.contains("and gets no cause"), "{ran:?}");
}
