//! A temporary change that no repair looks after: how it is told, and how it is taken back from its object alone.

use std::rc::Rc;

use jiff::Timestamp;

use super::{Registry, addons, cluster_api, declared::DeclaredRunbook, placements, workloads::OnDeleteRunbook};
use crate::{
    api::{Cause, Command, Journal, Problem, UNDO_ANNOTATION},
    cluster::{Kind, Lease, Meta, ReadError, Reader, Resource},
    engine::{
        Key, Runbook, Undo, UndoRequest,
        marker::{self, Marker},
    },
    objects::DaemonSet,
};

pub const LEFTOVER_CHANGE: &str = "LeftoverChange";

/// For a marked object. `None` while a repair looks after it.
pub async fn cause(reader: &Reader, kind: &Kind, meta: &Meta, now: Timestamp) -> Result<Option<Cause>, ReadError> {
    let Some(marker) = Marker::on(meta) else {
        let cause = Cause::new(
            LEFTOVER_CHANGE,
            format!("its annotation {UNDO_ANNOTATION} cannot be read, so nothing can undo that change"),
        );
        return Ok(Some(cause.advise("Compare the object with its source, and then remove the annotation.")));
    };
    if !marker.is_left_over(None, now)
        || (marker.expires.is_none() && !marker.is_left_over(lease(reader, meta).await?.as_ref(), now))
    {
        return Ok(None);
    }
    let danger = if kind.is_same_as(DaemonSet::KIND) && marker.problem != Problem::Custom {
        ". It is set to RollingUpdate, so its next template rolls out with no check"
    } else {
        ""
    };
    let author = if marker.expires.is_some() {
        "a run of `unsnag fix`".to_owned()
    } else {
        format!("the record {}", marker.record)
    };
    let when = marker.since.map(|at| format!(" at {at:.0}")).unwrap_or_default();
    let undo = Command::unsnag("undo").value(&format!("{}/{}", kind.qualified(), meta.name));
    let undo = if meta.namespace.is_empty() { undo } else { undo.words("-n").value(&meta.namespace) };
    let cause = Cause::new(
        LEFTOVER_CHANGE,
        format!("a temporary change by unsnag is still in force, and no running repair will undo it{danger}"),
    );
    Ok(Some(cause.seen(format!("It was made{when} by {author}, for {}", marker.id())).advise_running("Undo it", undo)))
}

pub async fn lease(reader: &Reader, meta: &Meta) -> Result<Option<Lease>, ReadError> {
    let (namespace, name) = marker::lease_of(meta);
    reader.get(&namespace, &name).await
}

/// The next writes that take the change back. A runbook's undo starts from its target, which is found from the object.
pub async fn undo(reader: &Reader, kind: &Kind, meta: &Meta, marker: &Marker, now: Timestamp) -> Undo {
    let name = match marker.problem {
        Problem::PlacementStuck => meta.label(placements::PARENT_LABEL),
        Problem::ControlPlaneInitTimedOut => {
            let owner = meta.owner_references.iter().find(|owner| owner.kind == cluster_api::Cluster::KIND.name);
            owner.map(|owner| owner.name.as_str()).or(meta.label(cluster_api::CLUSTER_LABEL))
        }
        _ => None,
    };
    let namespace = if marker.problem == Problem::PlacementStuck { "" } else { &meta.namespace };
    let key = Key::new(marker.id(), Rc::new(kind.clone()), namespace, name.unwrap_or(&meta.name));
    let request = UndoRequest { key: &key, install: &marker.install, action: None, now };
    let runbook: Option<Rc<dyn Runbook>> = match marker.problem {
        Problem::Custom => Some(Rc::new(DeclaredRunbook::absent(&marker.runbook, key.kind.clone()))),
        _ if kind.is_same_as(DaemonSet::KIND) => Some(Rc::new(OnDeleteRunbook)),
        Problem::AddonReconcileFailed => return addons::undo_package(reader, &request).await,
        problem => Registry::built_in().get(problem),
    };
    match runbook {
        Some(runbook) => runbook.undo(reader, &request, &mut Journal::default()).await,
        None => Undo::Done,
    }
}
