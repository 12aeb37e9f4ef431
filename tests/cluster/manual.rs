//! Runs the shell blocks of the README and of `docs/start`, in the order in which a reader meets them.
//!
//! With `UNSNAG_WRITE_MANUAL` set, a `text` block that directly follows a shell block gets what that block printed.
//! Without it, the two must be the same. A block that opens with `...` shows only as many last lines as it has.

use std::{
    collections::BTreeMap,
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use serde_json::json;
use testbed::{
    Bed, Operator, Ran,
    jams::{
        cluster_api::{Objects, Version},
        daemon_set::{DaemonSet, container, manifest},
        set_kubeconfig,
    },
    programs, repository, text, until,
};

use crate::PROGRAM;

const WRITE_VARIABLE: &str = "UNSNAG_WRITE_MANUAL";
const NEEDS_A_REGISTRY: &str = "# needs a registry";
/// They need a registry to build, and would run cargo within cargo.
const BUILDS: [&str; 2] = ["cargo run --example demo", "cargo test"];
const OWN: &str = "/apis/unsnag.dev/v1alpha1";

/// How a command begins, what to set up or wait for before it, and its exit code.
type Step = (&'static str, fn(&mut Lab), i32);

/// In the manual's order. A command that has no row needs nothing, and exits with 0.
const STEPS: &[Step] = &[
    // README
    ("unsnag diagnose -f", |_| (), 1),
    ("unsnag fix", Lab::stall_antrea, 1),
    ("unsnag diagnose -A", |_| (), 1),
    // 1-diagnose
    ("kubectl apply -f examples/practice.yaml", Lab::forget_readme, 0),
    ("kubectl set image", |lab| await_practice(&lab.hub), 0),
    ("unsnag diagnose", |lab| await_practice(&lab.hub), 1),
    // 2-fix
    ("unsnag fix", |_| (), 0),
    ("unsnag fix", |lab| await_practice(&lab.hub), 1),
    // 3-observe
    ("kubectl apply -f examples/policies/practice/observe.yaml", |lab| lab.restart_operator(&[]), 0),
    ("unsnag status", |lab| lab.await_records("Observed", 1), 0),
    // 4-approve. The restart saves waiting for the operator to review its rights.
    ("kubectl apply -f examples/policies/practice/approve.yaml", |lab| lab.restart_operator(&[]), 0),
    ("kubectl get remediations", |lab| lab.await_records("Waiting/AwaitingApproval", 1), 0),
    ("kubectl wait", |lab| lab.await_records("Succeeded", 1), 0),
    // 5-enforce
    ("kubectl get remediations", |lab| lab.await_records("Succeeded", 2), 0),
    // 6-many-clusters
    ("kubectl get secret edge-1-kubeconfig", Lab::register_edge, 0),
    ("kubectl --kubeconfig edge-1.kubeconfig set image", |lab| await_practice(&lab.edge), 0),
    ("unsnag diagnose --clusters", |lab| await_practice(&lab.edge), 1),
    ("kubectl apply", |lab| lab.restart_operator(&["--clusters=cluster-api", "--cluster-namespaces=team-a"]), 0),
    ("unsnag status", Lab::await_closed_ring, 0),
    ("unsnag explain", |lab| lab.await_records("Succeeded", 3), 0),
];

#[test]
fn the_demo_repairs_every_jam() {
    testbed::demo::run(Path::new(PROGRAM), false);
}

/// Without what differs from run to run: times, counts, generated names, and the progress lines that a run happens to catch.
fn comparable(page: &str) -> Vec<String> {
    let pattern = |text| regex_lite::Regex::new(text).unwrap();
    let (progress, generated) = (pattern(r"^ +\d+s    "), pattern(r"-[a-z0-9]{5}\b|\b[0-9a-f]{12}\b|[\w:.]*\d[\w:.]*"));
    let lines = page.lines().filter(|line| !progress.is_match(line));
    lines.map(|line| generated.replace_all(line, "#").split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// Progress lines among them do not count.
fn last_lines(output: &str, count: usize) -> String {
    let starts = output.match_indices('\n').map(|(at, _)| at + 1).rev().chain([0]);
    let end = starts.map(|at| &output[at..]).find(|end| comparable(end).len() == count).unwrap_or(output);
    format!("...\n{end}")
}

#[test]
fn every_command_in_the_readme_and_the_path_runs() {
    let start = fs::read_dir(repository("docs/start")).unwrap();
    let mut pages: Vec<_> = start.map(|entry| entry.unwrap().path()).collect();
    pages.sort();
    pages.insert(0, repository("README.md"));

    let mut lab = Lab::new();
    for page in pages {
        let written = fs::read_to_string(&page).unwrap();
        let with_output = lab.follow(&written);
        if env::var_os(WRITE_VARIABLE).is_some() {
            fs::write(&page, with_output).unwrap();
        } else {
            let (shown, printed) = (comparable(&written), comparable(&with_output));
            let differs = shown.iter().zip(&printed).find(|(shown, printed)| shown != printed);
            assert!(shown == printed, "{} is out of date at {differs:#?}; set {WRITE_VARIABLE}", page.display());
        }
    }
    assert_eq!(lab.steps.first().map(|step| step.0), None, "the manual no longer has this command");
}

struct Lab {
    operator: Option<Operator>,
    /// Neither bed is shared, since the manual installs and upgrades the chart, and names its own namespaces.
    hub: Bed,
    edge: Bed,
    /// Stands for the reader's checkout, so that no command writes into ours.
    folder: PathBuf,
    variables: BTreeMap<String, String>,
    /// Those that are still to come.
    steps: &'static [Step],
}

impl Lab {
    fn new() -> Self {
        let edge = thread::spawn(|| Bed::bare(PROGRAM));
        let hub = Bed::bare(PROGRAM);
        let folder = hub.file("checkout");
        fs::create_dir(&folder).unwrap();
        for name in ["charts", "examples", "tests"] {
            symlink(repository(name), folder.join(name)).unwrap();
        }
        let tools = [PathBuf::from(PROGRAM), programs::path("kubectl")];
        let [ours, pinned] = tools.map(|tool| tool.parent().map(Path::display).unwrap().to_string());
        // The context's name shows in the output.
        let kubeconfig = hub.kubeconfig(hub.url(), &hub.token("admin")).to_string().replace("\"testbed\"", "\"lab\"");
        let variables = BTreeMap::from([
            ("PATH".to_owned(), format!("{ours}:{pinned}:/usr/bin:/bin")),
            ("HOME".to_owned(), folder.display().to_string()),
            ("KUBECONFIG".to_owned(), hub.write("reader.kubeconfig", &kubeconfig)),
        ]);
        Self { operator: None, hub, edge: edge.join().unwrap(), folder, variables, steps: STEPS }
    }

    /// Runs a page's commands, and returns the page with what they printed.
    fn follow(&mut self, page: &str) -> String {
        let (mut lines, mut result) = (page.lines(), String::new());
        let mut printed: Option<String> = None;
        while let Some(line) = lines.next() {
            result += &format!("{line}\n");
            let Some(language) = line.trim_start().strip_prefix("```") else {
                printed = printed.filter(|_| line.is_empty());
                continue;
            };
            let block = lines.by_ref().take_while(|line| line.trim() != "```");
            let mut body: String = block.flat_map(|line| [line, "\n"]).collect();
            match (language, printed.take()) {
                ("sh" | "bash" | "shell" | "console" | "", _) => {
                    printed = Some(body.replace("\\\n", "").lines().map(|command| self.run(command)).collect());
                }
                ("text", Some(output)) if body.starts_with("...\n") => {
                    body = last_lines(&self.for_showing(&output), comparable(&body).len() - 1);
                }
                ("text", Some(output)) => body = self.for_showing(&output),
                _ => {}
            }
            result += &format!("{body}```\n");
        }
        result
    }

    /// Returns what it printed, on both streams.
    fn run(&mut self, command: &str) -> String {
        let words = command.split('#').next().unwrap_or_default().trim();
        if words.is_empty() || command.contains(NEEDS_A_REGISTRY) || BUILDS.contains(&words) {
            return String::new();
        }
        eprintln!("$ {command}");
        let (steps, mut code) = (self.steps, 0);
        if let [(start, prepare, expected), later @ ..] = steps
            && command.starts_with(*start)
        {
            prepare(self);
            (self.steps, code) = (later, *expected);
        }
        // Each command has a shell of its own, so an assignment prints its value for us to pass on.
        let is_variable = |name: &&str| name.bytes().all(|byte| byte.is_ascii_uppercase());
        let assigned = words.split_once('=').map(|(name, _)| name).filter(is_variable);
        let script = match assigned {
            Some(name) => format!("{words} && printf %s \"${name}\""),
            None => format!("exec 2>&1; {command}"),
        };
        let mut shell = Command::new("/bin/sh");
        let ran = Ran::of(shell.args(["-c", &script]).current_dir(&self.folder).env_clear().envs(&self.variables));
        assert_eq!(ran.code, code, "{command}\n{}{}", ran.out, ran.err);
        let Some(name) = assigned else { return ran.out };
        self.variables.insert(name.to_owned(), ran.out);
        String::new()
    }

    fn for_showing(&self, output: &str) -> String {
        let scratch = self.folder.parent().unwrap();
        for private in [scratch.to_str().unwrap(), env!("CARGO_MANIFEST_DIR"), "127.0.0.1"] {
            assert!(!output.contains(private), "the manual must not show {private}:\n{output}");
        }
        assert!(!output.trim().is_empty(), "the manual shows output where there is none");
        output.trim_matches('\n').lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
    }

    fn antrea(&self) -> DaemonSet {
        DaemonSet::in_namespace(&self.hub, "kube-system", "antrea-agent")
    }

    fn stall_antrea(&mut self) {
        self.hub.api.create(manifest("kube-system", "antrea-agent"));
        self.antrea().ready().change(container("crash", json!({})));
    }

    fn forget_readme(&mut self) {
        self.hub.api.delete(&self.antrea().path);
        self.hub.api.delete(&format!("{OWN}/remediationpolicies"));
    }

    /// Pods are simulated, so a local process plays the chart's. It holds the Lease, or `approve` would warn.
    fn restart_operator(&mut self, flags: &[&str]) {
        if let Some(mut earlier) = self.operator.take() {
            earlier.process.signal("TERM");
            until("the operator to hand over its Lease", || earlier.process.exit_status().is_some());
        }
        let election: &[&str] = &["--leader-elect", "--leader-elect-namespace=unsnag"];
        self.operator = Some(self.hub.operator(&[election, flags].concat()));
    }

    /// Makes the hub a Cluster API management cluster, with one workload cluster.
    fn register_edge(&mut self) {
        self.hub.create_namespace("team-a");
        self.hub.namespace = "team-a".to_owned();
        let (hub, edge) = (&self.hub, &self.edge);
        hub.api.create(Objects::new(hub, "edge-1", Version::V1beta2).cluster(true));
        set_kubeconfig(hub, "edge-1", &edge.kubeconfig(edge.url(), &edge.token("workload")));
        let labels = json!({"metadata": {"labels": {"cluster.x-k8s.io/cluster-name": "edge-1"}}});
        hub.api.patch("/api/v1/namespaces/team-a/secrets/edge-1-kubeconfig", labels);
    }

    /// Waits until this many records are in a state such as `Waiting/Unsafe`, and every policy has its status.
    fn await_records(&self, state: &str, count: usize) {
        until(&format!("{count} records that are {state}"), || {
            let records = self.hub.records();
            let states = records.iter().map(|it| [text(&it["status"]["phase"]), text(&it["status"]["reason"])]);
            states.filter(|found| found.join("/").starts_with(state)).count() == count
        });
        until("the policies' status", || {
            let policies = self.hub.api.list(&format!("{OWN}/remediationpolicies"));
            policies.iter().all(|it| it["status"]["observedGeneration"] == it["metadata"]["generation"])
        });
    }

    fn await_closed_ring(&mut self) {
        self.await_records("Waiting/AwaitingRing", 1);
        let policy = format!("{OWN}/multiclusterpolicies/practice-rings");
        until("the ring's status", || self.hub.api.get(&policy)["status"]["rings"][1]["stuck"] == 1);
        until("the change", || self.hub.api.get(&policy)["status"]["changes"][0]["inFlight"] == true);
    }
}

/// Waits until the practice DaemonSet has its pods, and its controller has seen its template.
fn await_practice(bed: &Bed) {
    let set = DaemonSet::in_namespace(bed, "practice", "web").ready();
    until("the DaemonSet controller", || {
        let set = set.get();
        set["status"]["observedGeneration"] == set["metadata"]["generation"]
    });
}
