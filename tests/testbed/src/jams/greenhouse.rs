//! A Greenhouse Cluster and its Secret.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Jam, StandIn, assert_unmarked};
use crate::{
    Api, Bed,
    crds::{self, Crd},
    in_seconds, path_of, text,
};

pub const KEY: &str = "greenhousekubeconfig";
/// Part of every credential here, so that a test can look for leaks.
pub const MARKER: &str = "s3cr3t-marker";
const HOURS: i64 = 3600;

#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    /// Recreates a missing key only when the timestamp is within 20 hours.
    V0_6,
    /// Always recreates a missing key.
    V0_16,
}

pub struct Cluster {
    api: Api,
    name: String,
    pub path: String,
    pub secret: String,
    greenhouse: Option<StandIn>,
}

fn kubeconfig(token: &str) -> String {
    let file = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://edge.example:6443"}}],
        "users": [{"name": "u", "user": {"token": token}}],
    });
    STANDARD.encode(file.to_string())
}

/// A generated key, in base64.
pub fn key_expiring_in(seconds: i64) -> String {
    let claims = URL_SAFE_NO_PAD.encode(json!({"exp": Timestamp::now().as_second() + seconds}).to_string());
    kubeconfig(&format!("header.{claims}.{MARKER}"))
}

fn status(is_valid: bool) -> Value {
    let holds = if is_valid { "True" } else { "False" };
    let flag = |name| json!({"type": name, "status": holds, "lastTransitionTime": in_seconds(0)});
    json!({"statusConditions": {"conditions": [flag("Ready"), flag("KubeConfigValid")]}})
}

pub fn install_crd(bed: &Bed) {
    let file = Some("greenhouse/v0.16.0-clusters.yaml");
    crds::install(
        &bed.api,
        &[Crd { group: "greenhouse.sap", version: "v1alpha1", kind: "Cluster", scope: "Namespaced", file }],
    );
}

impl Cluster {
    /// No Greenhouse looks after it yet.
    pub fn healthy(bed: &Bed, name: &str) -> Self {
        Self::with_secret_type(bed, name, "greenhouse.sap/kubeconfig")
    }

    pub fn with_secret_type(bed: &Bed, name: &str, secret_type: &str) -> Self {
        install_crd(bed);
        let (metadata, mut status) = (json!({"namespace": bed.namespace, "name": name}), status(true));
        status["bearerTokenExpirationTimestamp"] = in_seconds(70 * HOURS).into();
        let cluster = bed.api.create(json!({
            "apiVersion": "greenhouse.sap/v1alpha1", "kind": "Cluster", "metadata": metadata,
            "spec": {"accessMode": "direct"}, "status": status,
        }));
        let mut secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": secret_type,
            "data": {"kubeconfig": kubeconfig(MARKER), KEY: key_expiring_in(70 * HOURS)},
        });
        secret["metadata"]["ownerReferences"] = json!([{"apiVersion": cluster["apiVersion"], "kind": "Cluster", "name": name, "uid": cluster["metadata"]["uid"]}]);
        let secret = path_of(&bed.api.create(secret));
        Self { api: bed.api.clone(), name: name.to_owned(), path: path_of(&cluster), secret, greenhouse: None }
    }

    pub fn without_key(bed: &Bed, name: &str) -> Self {
        let cluster = Self::healthy(bed, name);
        cluster.set_key(Value::Null);
        cluster.under(Release::V0_6)
    }

    pub fn with_garbled_key(bed: &Bed, name: &str, release: Release) -> Self {
        let cluster = Self::healthy(bed, name);
        cluster.set_key(STANDARD.encode(format!("token: [{MARKER}")).into());
        cluster.report_invalid();
        cluster.under(release)
    }

    pub fn set_key(&self, encoded: Value) {
        self.api.patch(&self.secret, json!({"data": {KEY: encoded}}));
    }

    pub fn report_invalid(&self) {
        let mut status = status(false);
        status["statusConditions"]["conditions"][1]["message"] = format!("cannot unmarshal `{MARKER}`").into();
        self.api.set_status(&self.path, status);
    }

    /// Like the real one, it never replaces a key that is present, and writes the Secret before the status.
    pub fn under(mut self, release: Release) -> Self {
        let (api, cluster, secret) = (self.api.clone(), self.path.clone(), self.secret.clone());
        self.greenhouse = Some(StandIn::start(move || {
            let (expiry, secret) =
                (api.get(&cluster)["status"]["bearerTokenExpirationTimestamp"].take(), api.get(&secret));
            let is_due = release == Release::V0_16 || text(&expiry) < in_seconds(20 * HOURS).as_str();
            if is_due && secret["data"][KEY].is_null() && secret["data"]["kubeconfig"].is_string() {
                api.update(&secret, "", json!({"data": {KEY: key_expiring_in(72 * HOURS)}}))?;
                let mut status = status(true);
                status["bearerTokenExpirationTimestamp"] = in_seconds(72 * HOURS).into();
                api.set_status(&cluster, status);
            }
            Some(())
        }));
        self
    }
}

impl Jam for Cluster {
    fn target(&self) -> &str {
        &self.name
    }

    fn assert_cured(&self) {
        let (secret, cluster) = (self.api.get(&self.secret), self.api.get(&self.path));
        assert_eq!(secret["data"].as_object().expect("data").keys().collect::<Vec<_>>(), [KEY, "kubeconfig"]);
        assert!(text(&cluster["status"]["bearerTokenExpirationTimestamp"]) > in_seconds(71 * HOURS).as_str());
        assert_unmarked(&secret);
    }
}
