//! Greenhouse clusters: `KubeconfigMissing` and `KubeconfigInvalid`.
//!
//! Clusters and the Secrets of Greenhouse's two types are watched. The Secret is what counts, since a Cluster can look
//! Ready with its key gone.

mod diagnosis;
mod facts;
mod repair;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{
    api::{Journal, Problem, Target, UnreadableJournal},
    cluster::{Kind, Meta, Reader, Resource, Secret, Truth, decode},
    engine::{
        Diagnose, Failure, GatherRequest, Gathered, Inputs, Onset, Proposal, Repair, Runbook, Step, StepContext,
        Suspicion, Undo, UndoRequest, Verdict, Watch, WatchSource,
    },
    text::digest,
};
pub use facts::{Cluster, KEY, KUBECONFIG_TYPE, OIDC_TYPE};
use facts::{Facts, SOURCE};
use repair::TokenJournal;

/// For either of the two problems.
pub struct KubeconfigRunbook(pub Problem);

#[async_trait(?Send)]
impl Runbook for KubeconfigRunbook {
    fn problem(&self) -> Problem {
        self.0
    }

    fn watches(&self) -> Vec<Watch> {
        let clusters = Watch::on(Cluster::KIND, classify_cluster);
        let secrets = |of_type| Watch {
            source: WatchSource {
                kind: Rc::new(Secret::KIND.clone()),
                field: Some(("type", of_type)),
                owner: String::new(),
            },
            target: clusters.target.clone(),
            classify: Rc::new(classify_secret),
            is_optional: false,
            is_of_related: false,
        };
        vec![clusters.clone(), secrets(KUBECONFIG_TYPE), secrets(OIDC_TYPE)]
    }

    fn evidence(&self) -> Vec<&Kind> {
        Vec::new()
    }

    async fn gather(&self, reader: &Reader, request: &GatherRequest) -> Gathered {
        let GatherRequest { namespace, name, .. } = request;
        // Greenhouse writes the Secret and then the status, so in this order a renewal cannot slip past the version check.
        let Some(cluster) = reader.get::<Cluster>(namespace, name).await? else { return Ok(None) };
        let secret = reader.get::<Secret>(namespace, name).await?;
        let secret = secret.filter(|secret| [KUBECONFIG_TYPE, OIDC_TYPE].contains(&secret.r#type.as_str()));
        Ok(Some(Box::new(Facts { problem: self.0, cluster, secret })))
    }

    async fn undo(&self, reader: &Reader, request: &UndoRequest<'_>, journal: &mut Journal) -> Undo {
        let (namespace, name) = (&request.key.namespace, &request.key.name);
        let (cluster, secret) =
            tokio::join!(reader.get_if_served::<Cluster>(namespace, name), reader.get::<Secret>(namespace, name));
        // An unreadable journal fails the repair, whose message says that only markers were undone.
        let journal: TokenJournal = journal.read().unwrap_or_default();
        let of_cluster = match &cluster {
            _ if !journal.has_expired_the_token() => Ok(None),
            Ok(cluster) => Ok(cluster.as_ref().and_then(|cluster| repair::undo_expiry(cluster, &journal))),
            Err(error) => Err(error.clone()),
        };
        // Without the Cluster, a new key is judged by itself.
        let facts = |secret| Facts { problem: self.0, cluster: cluster.ok().flatten().unwrap_or_default(), secret };
        let of_secret = secret.and_then(|secret| facts(secret).undo_move(request));
        Undo::of([of_cluster, of_secret])
    }
}

fn classify_cluster(json: &str) -> Result<Vec<Suspicion>, String> {
    let cluster: Cluster = decode(json)?;
    let is_suspect = cluster.kubeconfig_valid() == Truth::False;
    let problems = [Problem::KubeconfigInvalid, Problem::KubeconfigMissing].into_iter().filter(|_| is_suspect);
    Ok(problems.map(|problem| Suspicion::new(problem, &cluster.metadata.uid)).collect())
}

fn classify_secret(json: &str) -> Result<Vec<Suspicion>, String> {
    let secret: Secret = decode(json)?;
    let Some(key) = secret.summary.get(KEY) else {
        let onset = if facts::has_workload_identity(&secret) { Onset::Hidden } else { Onset::Now };
        return Ok(vec![Suspicion::new(Problem::KubeconfigMissing, &secret.metadata.uid).with_onset(onset)]);
    };
    let onset = if diagnosis::is_complete(key) { key.expires.map(Onset::At) } else { Some(Onset::Now) };
    let suspicion = Suspicion::new(Problem::KubeconfigInvalid, (&secret.metadata.uid, onset));
    Ok(onset.map(|onset| suspicion.with_onset(onset)).into_iter().collect())
}

impl Diagnose for Facts {
    fn target(&self) -> Target {
        self.cluster.target()
    }

    fn meta(&self) -> &Meta {
        &self.cluster.metadata
    }

    fn diagnose(&self, now: Timestamp) -> Verdict {
        self.verdict(now)
    }
}

impl Repair for Facts {
    fn subject(&self) -> String {
        let Some(secret) = &self.secret else { return String::new() };
        let [key, source, authority] = [KEY, SOURCE, "ca.crt"].map(|key| secret.encoded(key).unwrap_or("-"));
        digest(&[&secret.metadata.uid, key, source, authority, &self.expected_server()])
    }

    /// The generated key is left out, since a repair has Greenhouse write another.
    fn inputs(&self) -> Inputs {
        let of_secret = |secret: &Secret| {
            let [source, authority] = [SOURCE, "ca.crt"].map(|key| secret.encoded(key).unwrap_or("-"));
            ("access".to_owned(), digest(&[&secret.metadata.uid, source, authority, &self.expected_server()]))
        };
        Inputs::Named(self.secret.iter().map(of_secret).collect())
    }

    fn plan(&self, context: &StepContext) -> Result<Proposal, String> {
        self.propose(context)
    }

    fn next(&self, context: &StepContext, journal: &mut Journal) -> Result<Step, UnreadableJournal> {
        journal.edit(|journal| self.advance(context, journal))
    }

    fn left_behind(&self, context: &StepContext, _: &Journal) -> Failure {
        let message = if self.keeps_new_key(context) {
            "Greenhouse's new key is no worse than the old one, and stays; check its log, since the key is not proved"
        } else {
            "what was changed is put back; check Greenhouse's log, and that the kubeconfig key still works"
        };
        Failure::new("TimedOut", message).harmless()
    }
}
