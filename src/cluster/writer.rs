//! The one writer. It checks leadership, sets a deadline and counts outcomes.

use std::time::Duration;

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use prometheus_client::metrics::{counter::Counter, family::Family};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::{ApiError, Connection, FIELD_MANAGER, Verb, Write, connection::segment};

const WRITE_DEADLINE: Duration = Duration::from_secs(15);

/// How long this process may still write.
#[derive(Clone, Copy, Debug, Default)]
pub enum Fence {
    /// There is no election.
    #[default]
    Open,
    Until(Instant),
}

impl Fence {
    fn allows_writes(self) -> bool {
        match self {
            Self::Open => true,
            Self::Until(end) => Instant::now() < end,
        }
    }
}

#[derive(Clone, Default)]
pub struct Writer {
    pub fence: watch::Sender<Fence>,
    pub writes: Family<[(&'static str, &'static str); 2], Counter>,
}

const RESULTS: [&str; 4] = ["ok", "conflict", "unavailable", "refused"];

impl Writer {
    /// Prometheus sees no increase in a series that begins at 1.
    pub fn start_counting(&self) {
        for verb in <Verb as strum::VariantNames>::VARIANTS {
            RESULTS
                .into_iter()
                .for_each(|result| drop(self.writes.get_or_create(&[("verb", verb), ("result", result)])));
        }
    }

    /// On a slow API server the fence can close for a moment between two renewals.
    pub async fn await_renewal(&self) {
        let mut fence = self.fence.subscribe();
        // If it stays closed, `send` says so.
        let _ = timeout(WRITE_DEADLINE, fence.wait_for(|fence| fence.allows_writes())).await;
    }

    /// Returns the API server's reply.
    pub async fn send(&self, connection: &Connection, write: &Write) -> Result<String, ApiError> {
        let collection = connection.collection(&write.kind, &write.namespace).await?;
        let request = request(&collection, write)?;
        if !self.fence.borrow().allows_writes() {
            return Err(ApiError::Unavailable("this replica no longer holds the Lease".to_owned()));
        }
        let reply = connection.with_deadline(WRITE_DEADLINE).send(request).await;
        let [ok, conflict, unavailable, refused] = RESULTS;
        let result = match &reply {
            Ok(_) => ok,
            Err(error) if error.is_conflict() => conflict,
            Err(ApiError::Unavailable(_) | ApiError::UnknownPath) => unavailable,
            Err(_) => refused,
        };
        self.writes.get_or_create(&[("verb", (&write.verb).into()), ("result", result)]).inc();
        reply
    }
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

fn request(collection: &kube::core::Request, write: &Write) -> Result<Built, ApiError> {
    let field_manager = Some(FIELD_MANAGER.to_owned());
    let post = PostParams { dry_run: matches!(write.verb, Verb::DryRun(_)), field_manager: field_manager.clone() };
    let patch = PatchParams { field_manager, ..PatchParams::default() };
    let bytes = |body: &Value| body.to_string().into_bytes();
    let name = || segment(&write.name);
    Ok(match &write.verb {
        Verb::Create(object) | Verb::DryRun(object) => collection.create(&post, bytes(object)),
        Verb::Patch(body) => collection.patch(name()?, &patch, &Patch::Merge(body)),
        Verb::PatchStatus(body) => collection.patch_subresource("status", name()?, &patch, &Patch::Merge(body)),
        Verb::ReplaceStatus(object) => collection.replace_subresource("status", name()?, &post, bytes(object)),
        Verb::Evict { uid } => {
            let eviction = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"namespace": write.namespace, "name": write.name},
                "deleteOptions": {"preconditions": {"uid": uid}},
            });
            collection.create_subresource("eviction", name()?, &post, bytes(&eviction))
        }
        Verb::Delete { uid, resource_version } => {
            let preconditions = Preconditions { uid: Some(uid.clone()), resource_version: resource_version.clone() };
            collection.delete(name()?, &DeleteParams::default().preconditions(preconditions))
        }
    })
}
