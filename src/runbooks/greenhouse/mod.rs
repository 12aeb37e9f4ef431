//! Greenhouse clusters: `KubeconfigMissing` and `KubeconfigInvalid`.
//!
//! Clusters and the Secrets of Greenhouse's two types are watched. The Secret is what counts, since a Cluster can look
//! Ready with its key gone.

mod diagnosis;
mod repair;
#[cfg(test)]
mod tests;

use futures::FutureExt;
use jiff::Timestamp;

use super::{
    Case, Failure, Gathered, Inquiry, Onset, Order, Proposal, Right, Runbook, Step, Suspicion, Undo, Verdict, Watch,
};
use crate::{
    api::{Action, Journal, Problem, Target},
    cluster::{Ignored, Kind, Meta, Object, Reader, Resource, Secret, Truth, decode, resource, views},
    text::digest,
};

/// What Greenhouse generates, and what plugins read.
const KEY: &str = "greenhousekubeconfig";
/// What the user gave, and Greenhouse falls back on.
const SOURCE: &str = "kubeconfig";
const KUBECONFIG_TYPE: &str = "greenhouse.sap/kubeconfig";
const OIDC_TYPE: &str = "greenhouse.sap/oidc";
const DELETION_ANNOTATIONS: &[&str] = &["greenhouse.sap/delete-cluster", "greenhouse.sap/deletion-schedule"];

type Cluster = Object<Ignored, Status>;
resource!(Cluster, Kind::new("greenhouse.sap", &["v1alpha1"], "Cluster", "clusters").keeping(DELETION_ANNOTATIONS));

views! {
    pub struct Status {
        bearer_token_expiration_timestamp: Option<Timestamp>,
        status_conditions: StatusConditions,
    }

    struct StatusConditions { conditions: Vec<Flag> }

    /// A condition without its message, in which a parse error may quote the kubeconfig.
    struct Flag { r#type: String, status: Truth }
}

impl Cluster {
    fn kubeconfig_valid(&self) -> Truth {
        let mut flags = self.status.status_conditions.conditions.iter();
        flags.find(|flag| flag.r#type == "KubeConfigValid").map_or(Truth::Unknown, |flag| flag.status)
    }
}

const fn secrets(of_type: &'static str) -> Watch {
    Watch { kind: Secret::KIND, field: Some(("type", of_type)), target: Cluster::KIND, sight: sight_secret }
}

const WATCHES: &[Watch] = &[
    Watch { kind: Cluster::KIND, field: None, target: Cluster::KIND, sight: sight_cluster },
    secrets(KUBECONFIG_TYPE),
    secrets(OIDC_TYPE),
];

pub static MISSING: Runbook = Runbook {
    problem: Problem::KubeconfigMissing,
    gather: |reader, inquiry| gather(reader, inquiry, Problem::KubeconfigMissing).boxed_local(),
    ..INVALID
};

pub static INVALID: Runbook = Runbook {
    problem: Problem::KubeconfigInvalid,
    area: "greenhouse",
    watches: WATCHES,
    evidence: &[],
    rights,
    workers: 4,
    gather: |reader, inquiry| gather(reader, inquiry, Problem::KubeconfigInvalid).boxed_local(),
};

fn rights(action: Option<Action>) -> Vec<Right> {
    let expire = Right::to("patch", Cluster::KIND).on("status");
    match action {
        None => Vec::new(),
        Some(Action::ExpireToken) => vec![expire],
        Some(_) => vec![expire, Right::to("patch", Secret::KIND)],
    }
}

fn sight_cluster(json: &str) -> Result<Vec<Suspicion>, String> {
    let cluster: Cluster = decode(json)?;
    let is_suspect = cluster.kubeconfig_valid() == Truth::False;
    Ok(is_suspect.then(|| Suspicion::new(Problem::KubeconfigInvalid, &cluster.metadata.uid)).into_iter().collect())
}

fn sight_secret(json: &str) -> Result<Vec<Suspicion>, String> {
    let secret: Secret = decode(json)?;
    let Some(key) = secret.summary.get(KEY) else {
        return Ok(vec![Suspicion::new(Problem::KubeconfigMissing, &secret.metadata.uid)]);
    };
    let onset = if diagnosis::is_complete(key) { key.expires.map(Onset::At) } else { Some(Onset::Now) };
    let suspicion = Suspicion::new(Problem::KubeconfigInvalid, (&secret.metadata.uid, onset));
    Ok(onset.map(|onset| suspicion.from(onset)).into_iter().collect())
}

struct Facts {
    problem: Problem,
    cluster: Cluster,
    /// `None` unless there is one of Greenhouse's types.
    secret: Option<Secret>,
}

async fn gather(reader: &Reader, Inquiry { namespace, name, .. }: &Inquiry, problem: Problem) -> Gathered {
    // Greenhouse writes the Secret and then the status, so in this order a renewal cannot slip past the version check.
    let Some(cluster) = reader.get::<Cluster>(namespace, name).await? else { return Ok(None) };
    let secret = reader.get::<Secret>(namespace, name).await?;
    let secret = secret.filter(|secret| [KUBECONFIG_TYPE, OIDC_TYPE].contains(&secret.r#type.as_str()));
    Ok(Some(Box::new(Facts { problem, cluster, secret })))
}

impl Case for Facts {
    fn target(&self) -> Target {
        self.cluster.target()
    }

    fn meta(&self) -> &Meta {
        &self.cluster.metadata
    }

    fn diagnose(&self, now: Timestamp) -> Verdict {
        self.verdict(now)
    }

    fn subject(&self) -> String {
        let Some(secret) = &self.secret else { return String::new() };
        let [key, source, authority] = [KEY, SOURCE, "ca.crt"].map(|key| secret.encoded(key).unwrap_or("-"));
        digest(&[&secret.metadata.uid, key, source, authority, &self.expected_server()])
    }

    fn plan(&self, order: &Order) -> Result<Proposal, String> {
        self.propose(order)
    }

    fn next(&self, order: &Order, journal: &mut Journal) -> Step {
        journal.edit(|notes| self.advance(order, notes))
    }

    fn undo(&self, install: &str, journal: &mut Journal) -> Undo {
        self.take_back(install, &journal.read()).into()
    }

    fn left_behind(&self, _: &Order, _: &Journal) -> Failure {
        let message = "what was changed is put back; check Greenhouse's log, and that the kubeconfig key still works";
        Failure::new("TimedOut", message).harmless()
    }
}
