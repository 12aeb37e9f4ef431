//! One control plane with three nodes.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::{
    Api, Process, RUNTIME, in_seconds,
    kubelet::{self, World},
    process::{Scratch, free_port},
    programs, text, until,
};

const NODES: [&str; 3] = ["node-0", "node-1", "node-2"];
/// The node lifecycle controller is left out, since the simulated kubelets send no heartbeats.
const CONTROLLERS: &str =
    "daemonset,deployment,replicaset,statefulset,serviceaccount,garbagecollector,namespace,disruption,resourcequota";
/// `workload` stands for the credential in a workload cluster's kubeconfig Secret. `alice` has no rights until a
/// test grants her some, and `nobody` never has any.
const USERS: [(&str, &str); 4] =
    [("admin", "system:masters"), ("workload", "system:masters"), ("alice", "people"), ("nobody", "people")];

pub struct Plane {
    /// As an administrator.
    pub api: Api,
    server: Process,
    server_flags: Vec<String>,
    _others: Vec<Process>,
    kubelets: JoinHandle<()>,
    world: Arc<Mutex<World>>,
    credentials: Credentials,
}

struct Credentials {
    url: String,
    certificate: String,
    secret: String,
    scratch: Scratch,
}

/// One line of the audit log, which has the requests of ServiceAccounts and of `workload`.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub verb: String,
    /// Such as `pods` or `pods/eviction`.
    pub resource: String,
    pub name: String,
    pub is_dry_run: bool,
    pub code: u64,
}

impl Request {
    /// Whether it is a write, or a dry run of one, to anything but the operator's own objects.
    pub fn touches_a_target(&self) -> bool {
        let is_own = ["remediation", "runbook", "multicluster", "events", "selfsubject"]
            .iter()
            .any(|own| self.resource.starts_with(own));
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !is_own
    }
}

impl Credentials {
    fn write(&self, name: &str, content: &str) -> String {
        fs::write(self.scratch.path(name), content).expect("a file in the temporary folder");
        self.scratch.path(name).display().to_string()
    }

    fn token(&self, user: &str) -> String {
        format!("{user}-{}", self.secret)
    }

    fn kubeconfig(&self, url: &str, token: &str) -> Value {
        let cluster = json!({"server": url, "certificate-authority-data": STANDARD.encode(&self.certificate)});
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": "testbed", "user": {"token": token}}],
        })
    }
}

impl Plane {
    pub fn start() -> Self {
        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
        let signing = rcgen::KeyPair::generate().expect("a key");
        let secret = signing.public_key_raw().iter().take(12).map(|byte| format!("{byte:02x}")).collect();
        let (port, etcd, peer) = (free_port(), free_port(), free_port());
        let url = format!("https://127.0.0.1:{port}");
        let files = Credentials { url, certificate: serving.cert.pem(), secret, scratch: Scratch::new() };
        let admin = files.write("admin", &files.kubeconfig(&files.url, &files.token("admin")).to_string());
        let spawn = |program: &str, flags: &[String]| {
            Process::spawn(&programs::path(program), flags, files.scratch.path(&format!("{program}.log")))
        };

        let (etcd, peer) = (format!("http://127.0.0.1:{etcd}"), format!("http://127.0.0.1:{peer}"));
        let etcd_flags = [
            format!("--data-dir={}", files.scratch.path("etcd").display()),
            format!("--listen-client-urls={etcd}"),
            format!("--advertise-client-urls={etcd}"),
            format!("--listen-peer-urls={peer}"),
            "--unsafe-no-fsync".to_owned(),
        ];
        let mut others = vec![spawn("etcd", &etcd_flags)];

        let tokens = USERS.map(|(user, group)| format!("{},{user},{user},{group}\n", files.token(user))).concat();
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
            {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
            {"level": "Metadata", "users": ["workload"]},
        ]});
        // As `openssl req -x509` makes one: it is its own authority. It is served to whoever asks for its name.
        let mut authority = rcgen::CertificateParams::new(["self-signed.test".to_owned()]).expect("a name");
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let authority = authority.self_signed(&serving.signing_key).expect("a certificate").pem();
        let mut server_flags = vec![
            format!(
                "--tls-sni-cert-key={},{}",
                files.write("self-signed.crt", &authority),
                files.scratch.path("tls.key").display()
            ),
            format!("--etcd-servers={etcd}"),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={}", files.write("tls.crt", &files.certificate)),
            format!("--tls-private-key-file={}", files.write("tls.key", &serving.signing_key.serialize_pem())),
            format!("--service-account-key-file={}", files.write("sa.pub", &signing.public_key_pem())),
            format!("--service-account-signing-key-file={}", files.write("sa.key", &signing.serialize_pem())),
            format!("--service-account-issuer={}", files.url),
            format!("--token-auth-file={}", files.write("tokens.csv", &tokens)),
            format!("--audit-policy-file={}", files.write("audit.json", &audit.to_string())),
            format!("--audit-log-path={}", files.write("audit.log", "")),
        ];
        let fixed = "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
            --service-cluster-ip-range=10.0.0.0/24 --authorization-mode=RBAC --allow-privileged \
            --enable-priority-and-fairness=false --profiling=false";
        server_flags.extend(fixed.split(' ').map(str::to_owned));
        let mut server = spawn("kube-apiserver", &server_flags);
        let api = Api::new(admin.as_ref());
        await_ready(&api, &mut server);

        let shared = "--secure-port=0 --leader-elect=false --kube-api-qps=500 --kube-api-burst=500";
        let mut flags: Vec<_> = shared.split(' ').map(str::to_owned).chain([format!("--kubeconfig={admin}")]).collect();
        others.push(spawn("kube-scheduler", &flags));
        flags.push(format!("--controllers={CONTROLLERS}"));
        others.push(spawn("kube-controller-manager", &flags));

        let world = Arc::<Mutex<World>>::default();
        let kubelets = RUNTIME.spawn(kubelet::run(api.clone(), world.clone()));
        let plane = Self { api, server, server_flags, _others: others, kubelets, world, credentials: files };
        NODES.iter().for_each(|name| plane.add_node(name));
        plane
    }

    pub fn add_node(&self, name: &str) {
        let labels =
            json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
        let room = json!({"cpu": "4", "memory": "8Gi", "pods": "250"});
        let (metadata, status) =
            (json!({"name": name, "labels": labels}), json!({"capacity": room, "allocatable": room}));
        self.api.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}));
        self.reset_node(name);
    }

    /// Kills the API server, and returns once its successor is ready.
    pub fn restart_api_server(&mut self) {
        self.server.kill();
        self.server =
            Process::spawn(&programs::path("kube-apiserver"), &self.server_flags, self.file("kube-apiserver.log"));
        await_ready(&self.api, &mut self.server);
    }

    /// A path in the plane's temporary folder.
    pub fn file(&self, name: &str) -> PathBuf {
        self.credentials.scratch.path(name)
    }

    pub fn write(&self, name: &str, content: &str) -> String {
        self.credentials.write(name, content)
    }

    pub fn url(&self) -> &str {
        &self.credentials.url
    }

    pub fn token(&self, user: &str) -> String {
        self.credentials.token(user)
    }

    pub fn kubeconfig(&self, url: &str, token: &str) -> Value {
        self.credentials.kubeconfig(url, token)
    }

    /// The path of a kubeconfig for `admin`, `workload`, `alice` or `nobody`.
    pub fn kubeconfig_of(&self, user: &str) -> String {
        self.write(&format!("{user}.kubeconfig"), &self.kubeconfig(self.url(), &self.token(user)).to_string())
    }

    /// Returns once pods can be created in it.
    pub fn create_namespace(&self, name: &str) {
        self.api.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let account = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
        until("the namespace's ServiceAccount", || !self.api.get(&account).is_null());
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn taint_node(&self, name: &str, key: &str) {
        self.api.patch(
            &format!("/api/v1/nodes/{name}"),
            json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}}),
        );
    }

    /// Makes the first three nodes Ready and untainted, and every kubelet work.
    pub fn reset_nodes(&self) {
        self.world().reset_hosts();
        NODES.iter().for_each(|name| self.reset_node(name));
    }

    fn reset_node(&self, name: &str) {
        let path = format!("/api/v1/nodes/{name}");
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": in_seconds(-3600)});
        self.api.set_status(&path, json!({"conditions": [ready]}));
        self.api.patch(&path, json!({"spec": {"taints": null}}));
    }

    pub(crate) fn forget_history(&self) {
        self.world().forget_images();
        self.clear_audit_log();
    }

    pub fn clear_audit_log(&self) {
        self.write("audit.log", "");
    }

    /// A watch is listed when it starts.
    pub fn audit_log(&self) -> Vec<Request> {
        let log = fs::read_to_string(self.file("audit.log")).expect("the audit log");
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line.trim_start_matches('\0')).ok());
        let request = |entry: Value| {
            let object = &entry["objectRef"];
            let parts = [&object["resource"], &object["subresource"]].into_iter().filter_map(Value::as_str);
            Request {
                verb: text(&entry["verb"]).to_owned(),
                resource: parts.collect::<Vec<_>>().join("/"),
                name: text(&object["name"]).to_owned(),
                is_dry_run: text(&entry["requestURI"]).contains("dryRun"),
                code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
            }
        };
        entries.filter(|entry| entry["verb"] != "watch" || entry["stage"] == "ResponseStarted").map(request).collect()
    }

    /// The writes to targets that took effect.
    pub fn changes(&self) -> Vec<Request> {
        self.audit_log().into_iter().filter(|it| it.touches_a_target() && !it.is_dry_run && it.code < 300).collect()
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        self.kubelets.abort();
    }
}

fn await_ready(api: &Api, server: &mut Process) {
    until("the API server", || {
        assert!(server.exit_status().is_none(), "the API server stopped:\n{}", server.log());
        api.attempt("GET", "/readyz", &Value::Null).is_ok()
    });
}
