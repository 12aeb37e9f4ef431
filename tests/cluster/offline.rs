//! What needs no cluster.

use std::{fs, process::Command};

use testbed::{Ran, programs, repository};

use crate::PROGRAM;

pub fn unsnag(args: &[&str]) -> Ran {
    Ran::of(Command::new(PROGRAM).args(args).env("KUBECONFIG", "/dev/null"))
}

#[test]
fn generated_files_have_not_drifted_from_the_types() {
    for (file, args) in [
        ("crds/unsnag.dev.yaml", &["crds"][..]),
        ("charts/unsnag/files/crds.yaml", &["crds"]),
        ("schemas/remediationpolicy.json", &["crds", "--json-schema"]),
        ("schemas/runbook.json", &["crds", "--json-schema", "runbook"]),
        ("schemas/multiclusterpolicy.json", &["crds", "--json-schema", "multiclusterpolicy"]),
    ] {
        let is_current = fs::read_to_string(repository(file)).unwrap() == unsnag(args).ok();
        assert!(is_current, "run: cargo run -- {} > {file}", args.join(" "));
    }
}

#[test]
fn the_chart_refuses_wrong_values_and_pins_an_image_by_digest() {
    let render = |values: &str| {
        let mut helm = Command::new(programs::path("helm"));
        Ran::of(
            helm.env("KUBECONFIG", "/dev/null")
                .arg("template")
                .arg(repository("charts/unsnag"))
                .args(["--set", values]),
        )
    };
    for wrong in ["access.workloads=Write", "acess.workloads=Repair", "image.digest=latest"] {
        assert_ne!(render(wrong).code, 0, "{wrong}");
    }
    let digest = format!("sha256:{}", "0".repeat(64));
    let options =
        "metrics.serviceMonitor.enabled=true,metrics.dashboard.enabled=true,targetKubeconfig.secretName=supervisor";
    let rendered = render(&format!("image.repository=mirror.example/unsnag,image.digest={digest},{options}")).ok();
    for part in [
        &format!("mirror.example/unsnag@{digest}"),
        "kind: ServiceMonitor",
        "grafana_dashboard",
        "--target-kubeconfig=",
    ] {
        assert!(rendered.contains(part), "{part}");
    }
    assert!(!rendered.contains("- controllerrevisions"), "with another target, no area's rights are granted here");
}

#[test]
fn files_read_alike_however_they_are_saved_and_a_bad_one_is_named() {
    let stalled = "apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: agent, namespace: ns}\n\
        spec: {updateStrategy: {type: OnDelete}}\nstatus: {desiredNumberScheduled: 3, currentNumberScheduled: 3}\n";
    let folder = tempfile::tempdir().unwrap();
    let diagnose = |bytes: &[u8]| {
        fs::write(folder.path().join("saved.yaml"), bytes).unwrap();
        unsnag(&["diagnose", "-o", "json", "-f", folder.path().to_str().unwrap()]).json()
    };
    let clean = diagnose(stalled.as_bytes());
    assert_eq!(clean["findings"][0]["causes"][0]["reason"], "OnDeleteStrategy");
    assert!(clean["unread"].to_string().contains("kubectl get pods -n ns -o yaml"));

    let windows = format!("\u{feff}# saved\n---\n---\n{stalled}").replace('\n', "\r\n");
    assert_eq!(diagnose(windows.as_bytes()), clean);
    assert_eq!(diagnose(&windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), clean);
    let damaged = diagnose(format!("kind: Pod\nname: a: b\n---\n{stalled}").as_bytes());
    assert_eq!(damaged["findings"], clean["findings"]);
    assert!(damaged["unread"].to_string().contains("saved.yaml:2"));
}

#[test]
fn it_works_as_a_kubectl_plugin() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(PROGRAM, folder.path().join("kubectl-unsnag")).unwrap();
    let mut kubectl = Command::new(programs::path("kubectl"));
    kubectl.env("PATH", folder.path()).env("KUBECONFIG", "/dev/null");
    assert!(Ran::of(kubectl.args(["unsnag", "completions", "bash"])).ok().contains("diagnose"));
}

#[test]
fn validate_says_what_is_wrong_in_plain_words() {
    let folder = tempfile::tempdir().unwrap();
    let rings = "mode: Approve, match: {names: [a]}, rings: [{name: dev, bake: 1h}]";
    let rule = "rules: [{problem: RolloutBlocked}]";
    let runbook = "target: {apiVersion: a.example/v1, kind: A}, causes: [{reason: B, message: c, when: 'objet.d'}]";
    for (kind, spec, words) in [
        ("MultiClusterPolicy", format!("{rule}, {rings}"), "1 valid policy, 0 faults"),
        ("MultiClusterPolicy", rule.to_owned(), "spec.rings: is required"),
        (
            "MultiClusterPolicy",
            format!("rules: [{{problem: PlacementStuck}}], {rings}"),
            "in managed clusters the problems are",
        ),
        ("MultiClusterPolicy", format!("{rule}, rings: [{{name: dev, mode: Enforce}}]"), "can only be stricter"),
        ("MultiClusterPolicy", format!("{rule}, rings: [{{name: dev, bake: 1d}}]"), "a day is 24h"),
        ("RemediationPolicy", "rules: [{problem: RolloutBlocked, for: 1d}]".to_owned(), "a day is 24h"),
        ("Runbook", runbook.to_owned(), "column 1: there is no variable objet"),
    ] {
        let manifest =
            format!("apiVersion: unsnag.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: a}}\nspec: {{{spec}}}\n");
        fs::write(folder.path().join("a.yaml"), manifest).unwrap();
        let ran = unsnag(&["validate", "-f", folder.path().to_str().unwrap()]);
        assert!(ran.out.contains(words) && ran.code == i32::from(!words.contains("0 faults")), "{spec}: {ran:?}");
    }
}

#[test]
fn a_name_may_follow_its_kind_as_with_kubectl() {
    let file = repository("tests/fixtures/cases/roots/invoicer.yaml");
    let diagnose = |words: &[&str]| unsnag(&[&["diagnose", "-f", file.to_str().unwrap()], words].concat());
    let [joined, apart, twice] = [&["deploy/invoicer"][..], &["deploy", "invoicer"], &["deploy/a", "b"]].map(diagnose);
    assert_eq!((apart.code, &apart.out), (1, &joined.out));
    assert!(twice.code == 2 && twice.err.contains("name one object"), "{twice:?}");
}

#[test]
fn each_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let link = regex_lite::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let is_kept = |letter: &char| letter.is_alphanumeric() || matches!(letter, ' ' | '-');
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        Some(title.chars().filter(is_kept).collect::<String>().replace(' ', "-"))
    };
    let files = ["README.md", "CHANGELOG.md", "docs", "charts", "runbooks"]
        .map(repository)
        .into_iter()
        .flat_map(walkdir::WalkDir::new);
    let mut broken = Vec::new();
    for page in
        files.map(|entry| entry.unwrap().into_path()).filter(|path| path.extension().is_some_and(|it| it == "md"))
    {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has =
                |wanted: &str| fs::read_to_string(&target).unwrap().lines().filter_map(anchor).any(|it| it == wanted);
            if !target.exists() || found.get(2).is_some_and(|heading| !has(heading.as_str())) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_file_that_the_architecture_names_exists() {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let paths: Vec<_> =
        page.split('`').filter(|it| ["src/", "tests/", "charts/"].iter().any(|top| it.starts_with(top))).collect();
    assert!(paths.len() > 10);
    paths.iter().for_each(|path| assert!(repository(path).exists(), "{path}"));
}
