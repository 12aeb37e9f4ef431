//! The one door for writes. It checks leadership, sets a deadline and counts outcomes.

use std::{cell::Cell, rc::Rc, time::Duration};

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use prometheus_client::metrics::{counter::Counter, family::Family};
use serde_json::{Value, json};
use tokio::time::Instant;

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

#[derive(Clone, Default)]
pub struct Door {
    pub fence: Rc<Cell<Fence>>,
    pub writes: Family<[(&'static str, &'static str); 2], Counter>,
}

impl Door {
    /// Returns the API server's reply.
    pub async fn send(&self, connection: &Connection, write: &Write) -> Result<String, ApiError> {
        let collection = connection.collection(write.kind, &write.namespace).await?;
        let request = request(&collection, write)?;
        let deadline = match self.fence.get() {
            Fence::Open => WRITE_DEADLINE,
            Fence::Until(end) => end.saturating_duration_since(Instant::now()).min(WRITE_DEADLINE),
        };
        if deadline.is_zero() {
            return Err(ApiError::Unavailable("this replica no longer holds the Lease".to_owned()));
        }
        let reply = connection.with_deadline(deadline).send(request).await;
        let result = match &reply {
            Ok(_) => "ok",
            Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => "conflict",
            Err(ApiError::Unavailable(_)) => "unavailable",
            Err(_) => "refused",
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
