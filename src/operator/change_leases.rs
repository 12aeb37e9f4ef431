//! Renews a Lease beside each object that a repair has changed for a while.
//!
//! A managed cluster cannot see the hub's records. The Lease tells whoever looks there that the change is not left over.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use jiff::Timestamp;
use serde_json::json;
use tokio::{task::JoinSet, time::timeout};
use tracing::warn;

use crate::{
    cluster::{ApiError, ApiServer, Lease, MarkedObject, Purpose, Resource, Write, decode},
    engine::{
        Key, after,
        marker::{self, Marker},
    },
};

/// A Lease that is left only expires, so it may not hold up the end of an undo.
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

struct Held {
    object: MarkedObject,
    server: Rc<dyn ApiServer>,
    renewed_at: Timestamp,
    renewal: JoinSet<()>,
}

/// By the repair, and by the uid of the object.
#[derive(Default)]
pub struct ChangeLeases(RefCell<HashMap<Key, HashMap<String, Held>>>);

impl ChangeLeases {
    /// A new marker speaks for itself, so a short change needs no Lease.
    pub fn keep(&self, key: &Key, object: MarkedObject, server: Rc<dyn ApiServer>, holder: &str) {
        let (mut all, now) = (self.0.borrow_mut(), Timestamp::now());
        let renewed_at = all.get(key).and_then(|held| held.get(&object.meta.uid)).map(|held| held.renewed_at);
        let last_sign = renewed_at.max(Marker::on(&object.meta).and_then(|marker| marker.since));
        if last_sign.is_some_and(|at| now < after(at, marker::RENEW_AFTER)) {
            return;
        }
        let mut held =
            Held { object: object.clone(), server: server.clone(), renewed_at: now, renewal: JoinSet::new() };
        let (uid, holder) = (object.meta.uid.clone(), holder.to_owned());
        held.renewal.spawn_local(async move {
            if let Err(error) = renew(&*server, &object, &holder).await {
                warn!(%error, object = object.meta.path(), "cannot renew its Lease, so `unsnag diagnose` may call the change left over");
            }
        });
        all.entry(key.clone()).or_default().insert(uid, held);
    }

    pub async fn release(&self, key: &Key) {
        let Some(held) = self.0.borrow_mut().remove(key) else { return };
        let release = async |mut held: Held| {
            held.renewal.join_next().await;
            let lease = read(&*held.server, &held.object).await.ok()??;
            held.server.send(&Write::delete_unchanged(&lease), Purpose::Undo).await.ok()
        };
        let _ = timeout(RELEASE_DEADLINE, futures::future::join_all(held.into_values().map(release))).await;
    }
}

async fn read(server: &dyn ApiServer, object: &MarkedObject) -> Result<Option<Lease>, ApiError> {
    let (namespace, name) = marker::lease_of(&object.meta);
    let json = server.get(Lease::KIND, &namespace, &name).await?;
    json.map(|json| decode(&json)).transpose().map_err(ApiError::Unavailable)
}

async fn renew(server: &dyn ApiServer, object: &MarkedObject, holder: &str) -> Result<(), ApiError> {
    let ((namespace, name), owner) = (marker::lease_of(&object.meta), object.kind.target(&object.meta));
    let metadata = json!({"namespace": namespace, "name": name, "ownerReferences": [owner.as_owner()]});
    let term = marker::TERM.as_secs().unsigned_abs();
    let write = Lease::hold(read(server, object).await?.as_ref(), metadata, holder, term, Timestamp::now());
    server.send(&write, Purpose::Routine).await.map(drop)
}
