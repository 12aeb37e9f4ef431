//! Tanzu's ClusterBootstrap: `AddonReconcileFailed`.
//!
//! Only ClusterBootstraps are watched. `trail` follows a failed add-on into its workload cluster, where the workload
//! runbook diagnoses and repairs it.

mod diagnosis;
mod objects;
mod repair;
#[cfg(test)]
mod tests;
mod trail;

use futures::FutureExt;
use jiff::Timestamp;

use super::{
    Case, Failure, Gathered, Inquiry, Order, Proposal, Right, Runbook, Step, Suspicion, Undo, Verdict, Watch,
    cluster_api::{self, Cluster, Machine},
    workloads::ConfigMap,
};
use crate::{
    api::{Journal, Problem, Target},
    cluster::{ApiError, Meta, ReadError, Reader, Resource, Secret, decode},
};
use objects::{App, Bootstrap, Install, State};
use trail::Trail;

pub static RUNBOOK: Runbook = Runbook {
    problem: Problem::AddonReconcileFailed,
    area: "bootstrap",
    watches: &[Watch { kind: Bootstrap::KIND, field: None, target: Bootstrap::KIND, sight }],
    evidence: &[Cluster::KIND, Machine::KIND, Install::KIND, App::KIND, ConfigMap::KIND],
    // All else happens in the workload cluster, with its own credentials.
    rights: |action| match action {
        None => vec![Right::to("get", Secret::KIND)],
        Some(_) => {
            vec![Right::to("get", Cluster::KIND), Right::to("list", Machine::KIND), Right::to("patch", Install::KIND)]
        }
    },
    workers: 64,
    gather: |reader, inquiry| gather(reader, inquiry).boxed_local(),
};

fn sight(json: &str) -> Result<Vec<Suspicion>, String> {
    let bootstrap: Bootstrap = decode(json)?;
    let is_suspect = bootstrap.addons().any(|addon| addon.state != State::ReconcileSucceeded);
    // Each retry flips a failure to Reconciling and back, and that is no progress.
    let progress = (&bootstrap.metadata.uid, bootstrap.packages());
    Ok(is_suspect.then(|| Suspicion::new(Problem::AddonReconcileFailed, progress)).into_iter().collect())
}

struct Facts {
    bootstrap: Bootstrap,
    cluster: Option<Cluster>,
    machines: Option<Vec<Machine>>,
    trail: Result<Trail, ReadError>,
}

async fn gather(reader: &Reader, inquiry: &Inquiry) -> Gathered {
    let Inquiry { namespace, name, .. } = inquiry;
    let Some(bootstrap) = reader.get::<Bootstrap>(namespace, name).await? else { return Ok(None) };
    let trail = Trail::follow(reader, &bootstrap, inquiry).await;
    if let Err(error) = &trail {
        reader.note_unread(&format!("the workload cluster {namespace}/{name}"), error);
    }
    // Read last, so that a slow workload cluster cannot make them stale.
    let (cluster, machines) = tokio::try_join!(
        async { reader.optional("the Cluster", reader.get(namespace, name).await) },
        cluster_api::machines(reader, namespace, name),
    )?;
    Ok(Some(Box::new(Facts { bootstrap, cluster: cluster.flatten(), machines, trail })))
}

impl Case for Facts {
    fn target(&self) -> Target {
        self.bootstrap.target()
    }

    fn meta(&self) -> &Meta {
        &self.bootstrap.metadata
    }

    fn diagnose(&self, _: Timestamp) -> Verdict {
        self.verdict()
    }

    fn subject(&self) -> String {
        self.fingerprint()
    }

    fn plan(&self, order: &Order) -> Result<Proposal, String> {
        self.propose(order)
    }

    fn next(&self, order: &Order, journal: &mut Journal) -> Step {
        journal.edit(|notes| self.advance(order, notes))
    }

    fn undo(&self, install: &str, journal: &mut Journal) -> Undo {
        journal.edit(|notes| self.take_back(install, notes))
    }

    fn left_behind(&self, order: &Order, journal: &Journal) -> Failure {
        self.stuck_at(order, &journal.read())
    }

    fn heard(&mut self, reply: Result<(), ApiError>) {
        // One pass asks about one DaemonSet, since moving on to the next takes a fresh look.
        self.trail.iter_mut().flat_map(|trail| &mut trail.rolls).for_each(|roll| roll.heard(reply.clone()));
    }
}
