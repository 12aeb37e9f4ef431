//! Takes back a switched DaemonSet and a paused package, in whichever cluster they are.

use serde_json::json;

use super::{
    journal::{AddonJournal, Pause, Task},
    objects::{Bootstrap, Install},
};
use crate::{
    api::Journal,
    cluster::{Location, Purpose, Query, ReadError, Reader, Write},
    engine::{Undo, UndoRequest, marker},
    objects::DaemonSet,
    runbooks::{
        cluster_api,
        cluster_api::Cluster,
        replace::{Probes, undo_daemon_set},
    },
};

const KAPP_CONTROLLER: &str = "kapp-controller";

pub async fn undo(home: &Reader, request: &UndoRequest<'_>, journal: &mut Journal) -> Undo {
    let in_hand = journal.edit(|journal: &mut AddonJournal| {
        let probes = journal.roll.note_undo();
        // Our pause may be lifted before it has reached the App, so a repair that goes on must kick again.
        journal.paused_at = None;
        match journal.tasks.get(journal.finished) {
            Some(Task::Roll { daemon_set, .. }) => Suspects::DaemonSet(daemon_set.clone(), probes),
            Some(Task::Kick { addon }) => Suspects::Package(addon.clone()),
            None => Suspects::All,
        }
    });
    let suspects = in_hand.unwrap_or(Suspects::All);
    let (namespace, name) = (&request.key.namespace, &request.key.name);
    let in_workload = match cluster_api::connect(home, namespace, name, Purpose::Undo).await {
        Ok(workload) => in_workload_cluster(&workload, request, &suspects).await,
        Err(error) => Undo::Blocked(error),
    };
    let in_workload = match in_workload.map_writes(|write| write.at(Location::Workload)) {
        // A cluster that has been deleted will never answer, and has taken our changes with it.
        Undo::Blocked(_) if is_deleted(home, namespace, name).await => Undo::Done,
        undo => undo,
    };
    in_workload.and(at_home(home, request, &suspects)).await
}

async fn is_deleted(home: &Reader, namespace: &str, name: &str) -> bool {
    matches!(home.get_if_served::<Bootstrap>(namespace, name).await, Ok(None))
        && matches!(home.get_if_served::<Cluster>(namespace, name).await, Ok(None))
}

/// Each task is cleaned up before the next begins, so only the one in hand can have left something.
enum Suspects {
    /// As namespace/name.
    DaemonSet(String, Probes),
    /// By its add-on.
    Package(String),
    /// The journal names no task.
    All,
}

async fn in_workload_cluster(reader: &Reader, request: &UndoRequest<'_>, suspects: &Suspects) -> Undo {
    let of_packages = async {
        match reader.list_if_served::<Install>(Query::all()).await {
            Ok(installs) => Undo::of(installs.iter().map(|install| undo_pause(install, request))),
            Err(error) => Undo::Blocked(error),
        }
    };
    match suspects {
        Suspects::DaemonSet(path, probes) => {
            let (namespace, name) = path.split_once('/').unwrap_or_default();
            match reader.get::<DaemonSet>(namespace, name).await {
                Ok(Some(set)) => undo_daemon_set(reader, &set, *probes, request).await,
                Ok(None) => Undo::Done,
                Err(error) => Undo::Blocked(error),
            }
        }
        Suspects::Package(_) => of_packages.await,
        Suspects::All => of_touched_daemon_sets(reader, request).await.and(of_packages).await,
    }
}

async fn of_touched_daemon_sets(reader: &Reader, request: &UndoRequest<'_>) -> Undo {
    let sets = match reader.list::<DaemonSet>(Query::all()).await {
        Ok(sets) => sets,
        Err(error) => return Undo::Blocked(error),
    };
    let mut undo = Undo::Done;
    // No other DaemonSet is ever repaired.
    for set in sets.iter().filter(|set| marker::is_marked(&set.metadata) || set.spec.update_strategy.is_on_delete()) {
        undo = undo.and(undo_daemon_set(reader, set, Probes::MayExist, request)).await;
    }
    undo
}

/// kapp-controller's own package is installed from the management cluster.
async fn at_home(home: &Reader, request: &UndoRequest<'_>, suspects: &Suspects) -> Undo {
    let addon = match suspects {
        Suspects::DaemonSet(..) => return Undo::Done,
        Suspects::Package(addon) => addon,
        Suspects::All => KAPP_CONTROLLER,
    };
    let (name, is_in_hand) =
        (format!("{}-{addon}", request.key.name), matches!(suspects, Suspects::Package(_)) && addon == KAPP_CONTROLLER);
    match home.get_if_served::<Install>(&request.key.namespace, &name).await {
        Ok(install) => Undo::of(install.map(|install| undo_pause(&install, request))),
        // A Supervisor's tenants may not read it, and a package that was never read was never paused.
        Err(ReadError::Forbidden(_)) if !is_in_hand => Undo::Done,
        Err(error) => Undo::Blocked(error),
    }
}

/// For a request whose key is the PackageInstall itself.
pub async fn undo_package(reader: &Reader, request: &UndoRequest<'_>) -> Undo {
    let install = reader.get::<Install>(&request.key.namespace, &request.key.name).await;
    Undo::of([install.and_then(|install| install.map_or(Ok(None), |install| undo_pause(&install, request)))])
}

fn undo_pause(install: &Install, request: &UndoRequest) -> Result<Option<Write>, ReadError> {
    Ok(request.marker_values::<Pause>(&install.metadata)?.map(|_| unpause(install)))
}

/// A pause that someone else has set again since is theirs.
pub fn unpause(install: &Install) -> Write {
    let is_theirs = marker::is_taken_over(&install.metadata, &["spec", "paused"]);
    Write::patch(install, marker::cleared(if is_theirs { json!({}) } else { json!({"spec": {"paused": null}}) }))
}
