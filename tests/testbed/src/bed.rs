//! A control plane with the chart installed, lent to one test at a time.

use std::{
    fs,
    mem::take,
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering},
    },
};

use serde_json::{Value, json};

use crate::{MULTI_CLUSTER_POLICIES, Operator, Plane, Process, crds, find, path_of, programs, repository, text, until};

pub const FULL_ACCESS: &str = "access.workloads=Repair,access.placements=Repair,access.greenhouse=Repair,\
    access.bootstrap=Repair,access.controlPlanes=Repair,access.restorePods=true";
const POLICIES: &str = "/apis/unsnag.dev/v1alpha1/remediationpolicies";
const RECORDS: &str = "/apis/unsnag.dev/v1alpha1/remediations";

/// Starting a control plane costs more than most tests do.
static IDLE: Mutex<Vec<Plane>> = Mutex::new(Vec::new());

pub struct Bed {
    plane: Option<Plane>,
    is_shared: bool,
    program: PathBuf,
    /// A new one, for the test's own objects.
    pub namespace: String,
    more_namespaces: Mutex<Vec<String>>,
    /// The paths of cluster-scoped objects that the next test must not meet.
    temporary: Mutex<Vec<String>>,
}

/// A program that has run to its end.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output().expect("the program");
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code().unwrap_or(-1), out, err }
    }

    /// Its output, provided that it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

/// A command that is still running.
pub struct Background {
    /// Its log is the command's standard error.
    pub process: Process,
    out: String,
}

impl Background {
    /// `None` until it has ended.
    pub fn result(&mut self) -> Option<Ran> {
        let code = self.process.exit_status()?.code().unwrap_or(-1);
        Some(Ran { code, out: fs::read_to_string(&self.out).expect("its output"), err: self.process.log() })
    }

    #[track_caller]
    pub fn wait(mut self) -> Ran {
        find("the command to end", || self.result())
    }
}

impl Bed {
    /// With the chart at [`FULL_ACCESS`]. The plane is tidied afterwards, and lent again.
    pub fn shared(program: impl AsRef<Path>) -> Self {
        crate::turns::await_turn();
        let idle = IDLE.lock().unwrap().pop();
        let is_new = idle.is_none();
        let mut bed = Self::on(idle.unwrap_or_else(Plane::start), program.as_ref());
        if is_new {
            bed.install(FULL_ACCESS);
        }
        bed.is_shared = true;
        bed
    }

    /// With nothing installed, for a test that changes the plane itself.
    pub fn bare(program: impl AsRef<Path>) -> Self {
        crate::turns::await_turn();
        Self::on(Plane::start(), program.as_ref())
    }

    fn on(plane: Plane, program: &Path) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let namespace = format!("team-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        plane.create_namespace(&namespace);
        plane.forget_history();
        let (more_namespaces, temporary) = Default::default();
        Self {
            plane: Some(plane),
            is_shared: false,
            program: program.to_owned(),
            namespace,
            more_namespaces,
            temporary,
        }
    }

    /// One more namespace, which is tidied like the first. Returns its name.
    pub fn add_namespace(&self, suffix: &str) -> String {
        let name = format!("{}-{suffix}", self.namespace);
        self.create_namespace(&name);
        self.more_namespaces.lock().unwrap().push(name.clone());
        name
    }

    /// Creates a cluster-scoped object, which goes when the bed is tidied.
    pub fn create_temporary(&self, object: Value) {
        let path = path_of(&self.api.create(object));
        self.temporary.lock().unwrap().push(path);
    }

    /// Adds a node with these further labels, which goes when the bed is tidied.
    pub fn add_temporary_node(&self, name: &str, labels: Value) {
        self.add_node(name);
        let node = self.api.patch(&format!("/api/v1/nodes/{name}"), json!({"metadata": {"labels": labels}}));
        self.temporary.lock().unwrap().push(path_of(&node));
    }

    /// Installs or upgrades the chart, with values as `--set` takes them.
    pub fn install(&self, values: &str) {
        self.install_from(&repository("charts/unsnag"), values);
    }

    pub fn install_from(&self, chart: &Path, values: &str) {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "unsnag", "labels": labels}});
        if self.api.get("/api/v1/namespaces/unsnag").is_null() {
            self.api.create(namespace);
        }
        let chart = chart.display().to_string();
        let command = ["upgrade", "--install", "unsnag", &chart, "-n", "unsnag", "--reset-values"];
        // A Runbook needs its CRD first.
        if values.starts_with("runbooks") {
            self.helm(&command).ok();
        }
        self.helm(
            &[&command[..], &[if values.starts_with("runbooks=") { "--set-json" } else { "--set" }, values]].concat(),
        )
        .ok();
        if values.contains("accessOnly=true") {
            return;
        }
        let probe = json!({"apiVersion": "unsnag.dev/v1alpha1", "kind": "Remediation", "metadata": {"name": "probe"}, "spec": {
            "target": {"apiVersion": "v1", "kind": "Pod", "name": "none"},
            "problem": "RolloutBlocked",
            "approval": {"plan": "000000000000", "by": "someone else"},
        }});
        until("the admission policies", || self.api.try_create(&probe, "?dryRun=All").is_err_and(|it| it.code == 403));
    }

    pub fn service_account_token(&self) -> String {
        let path = "/api/v1/namespaces/unsnag/serviceaccounts/unsnag/token";
        let issued = self.api.attempt("POST", path, &json!({"spec": {"expirationSeconds": 86_400}})).expect("a token");
        text(&issued["status"]["token"]).to_owned()
    }

    /// The path of a kubeconfig for the chart's ServiceAccount.
    pub fn service_account(&self) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let name = format!("service-account-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        self.write(&name, &self.kubeconfig(self.url(), &self.service_account_token()).to_string())
    }

    /// Runs the operator as the chart's ServiceAccount, and returns once it is ready.
    pub fn operator(&self, flags: &[&str]) -> Operator {
        self.operator_with(&self.service_account(), flags).ready()
    }

    pub fn operator_with(&self, kubeconfig: &str, flags: &[&str]) -> Operator {
        Operator::start(self, &self.program, kubeconfig, flags)
    }

    pub fn unsnag(&self, args: &[&str]) -> Ran {
        self.unsnag_as("admin", args)
    }

    pub fn unsnag_as(&self, user: &str, args: &[&str]) -> Ran {
        self.unsnag_with(&self.kubeconfig_of(user), args)
    }

    pub fn unsnag_with(&self, kubeconfig: &str, args: &[&str]) -> Ran {
        Ran::of(&mut self.unsnag_command(kubeconfig, args))
    }

    /// For a caller that runs it later, or on another thread.
    pub fn unsnag_command(&self, kubeconfig: &str, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(args).args(["--kubeconfig", kubeconfig]);
        command
    }

    /// Starts a command as `admin`, and does not wait for it.
    pub fn start_unsnag(&self, args: &[&str]) -> Background {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let name = format!("command-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        // It gets a kubeconfig of its own, since `kubeconfig_of` rewrites the file while it may be reading.
        let kubeconfig = self.kubeconfig(self.url(), &self.token("admin")).to_string();
        let kubeconfig = self.write(&format!("{name}.kubeconfig"), &kubeconfig);
        let (out, program) = (self.write(&format!("{name}.out"), ""), self.program.display().to_string());
        let shell = ["-c", r#"exec "$@" >"$0""#, &out, &program];
        let words = [&shell, args, &["--kubeconfig", &kubeconfig]].concat();
        Background { process: Process::spawn(Path::new("sh"), words, self.file(&format!("{name}.err"))), out }
    }

    pub fn kubectl(&self, args: &[&str]) -> Ran {
        Ran::of(self.tool(&programs::path("kubectl")).arg("--cache-dir").arg(self.file("cache")).args(args))
    }

    pub fn helm(&self, args: &[&str]) -> Ran {
        self.helm_with(&programs::path("helm"), args)
    }

    pub fn helm_with(&self, helm: &Path, args: &[&str]) -> Ran {
        Ran::of(self.tool(helm).env("KUBECACHEDIR", self.file("cache")).args(args))
    }

    /// Runs `helm uninstall`. Pods are simulated, so a local process plays its hook, as the hook's ServiceAccount.
    pub fn uninstall(&self, helm: &Path) {
        let job = "/apis/batch/v1/namespaces/unsnag/jobs/unsnag-undo";
        std::thread::scope(|scope| {
            let uninstall =
                scope.spawn(|| self.helm_with(helm, &["uninstall", "unsnag", "-n", "unsnag", "--timeout=2m"]));
            let pod = find("the hook", || {
                Some(self.api.get(job)["spec"]["template"]["spec"].take()).filter(Value::is_object)
            });
            assert_eq!(pod["serviceAccountName"], "unsnag");
            let args: Vec<_> = crate::items(&pod["containers"][0]["args"]).map(text).collect();
            self.unsnag_with(&self.service_account(), &args).ok();
            let (now, mut conditions) = (crate::in_seconds(0), vec!["Complete"]);
            conditions.extend((text(&self.api.get("/version")["minor"]) > "30").then_some("SuccessCriteriaMet"));
            let conditions: Value = conditions.iter().map(|name| json!({"type": name, "status": "True"})).collect();
            self.api.set_status(
                job,
                json!({"conditions": conditions, "succeeded": 1, "startTime": now, "completionTime": now}),
            );
            uninstall.join().expect("Helm").ok();
        });
    }

    fn tool(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.args(["--kubeconfig", &self.kubeconfig_of("admin")]);
        command
    }

    /// Returns its path.
    pub fn policy(&self, name: &str, spec: Value) -> String {
        self.api.create(json!({"apiVersion": "unsnag.dev/v1alpha1", "kind": "RemediationPolicy", "metadata": {"name": name}, "spec": spec}));
        format!("{POLICIES}/{name}")
    }

    /// Returns its path.
    pub fn multi_cluster_policy(&self, name: &str, spec: Value) -> String {
        self.api.create(json!({"apiVersion": "unsnag.dev/v1alpha1", "kind": "MultiClusterPolicy", "metadata": {"name": name}, "spec": spec}));
        format!("{MULTI_CLUSTER_POLICIES}/{name}")
    }

    pub fn records(&self) -> Vec<Value> {
        self.api.list(RECORDS)
    }

    /// Waits for a record of this target in a state such as `Succeeded` or `Waiting/Unsafe`.
    #[track_caller]
    pub fn await_record(&self, target: &str, state: &str) -> Value {
        let is_it = |record: &Value| {
            let status = &record["status"];
            let found = format!("{}/{}", text(&status["phase"]), text(&status["reason"]));
            record["spec"]["target"]["name"] == target && found.starts_with(state)
        };
        find(&format!("a record of {target} that is {state}"), || self.records().into_iter().find(is_it))
    }

    /// Deletes the policies, the records, the jams and what is temporary, and fixes the nodes.
    pub fn tidy(&self) {
        let api = &self.api;
        [POLICIES, MULTI_CLUSTER_POLICIES, RECORDS].iter().for_each(|collection| api.delete(collection));
        api.delete("/apis/coordination.k8s.io/v1/namespaces/kube-public/leases");
        crds::delete_objects(api);
        let mut namespaces = take(&mut *self.more_namespaces.lock().unwrap());
        namespaces.push(self.namespace.clone());
        for namespace in &namespaces {
            api.delete(&format!("/apis/apps/v1/namespaces/{namespace}/daemonsets"));
            api.delete(&format!("/api/v1/namespaces/{namespace}/secrets"));
        }
        for kind in ["deployments", "replicasets", "statefulsets"] {
            api.delete(&format!("/apis/apps/v1/namespaces/{}/{kind}", self.namespace));
        }
        self.reset_nodes();
        for namespace in &namespaces {
            let pods = format!("/api/v1/namespaces/{namespace}/pods");
            until("the pods to go", || {
                api.delete(&pods);
                api.list(&pods).is_empty()
            });
        }
        take(&mut *self.temporary.lock().unwrap()).iter().for_each(|path| api.delete(path));
    }
}

impl Deref for Bed {
    type Target = Plane;

    fn deref(&self) -> &Plane {
        self.plane.as_ref().expect("a plane until the bed is dropped")
    }
}

impl DerefMut for Bed {
    fn deref_mut(&mut self) -> &mut Plane {
        self.plane.as_mut().expect("a plane until the bed is dropped")
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let records = self.api.attempt("GET", &format!("{RECORDS}?limit=4"), &Value::Null).unwrap_or_default();
            crate::items(&records["items"])
                .for_each(|it| eprintln!("record {}: {}", it["metadata"]["name"], it["status"]));
        } else if self.is_shared {
            self.tidy();
            IDLE.lock().unwrap().extend(self.plane.take());
        }
    }
}
