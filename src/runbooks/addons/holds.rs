//! When an add-on is not to be repaired, whatever its DaemonSets are like.

use jiff::{SignedDuration, Timestamp};

use super::{
    chain::{AddonChain, Package},
    diagnosis::{paused, unready_resources},
    errors,
    facts::Facts,
    objects::State,
    reason::Reason,
};
use crate::{
    api::{Cause, IGNORE_ANNOTATION},
    cluster::{Resource, Truth},
    engine::Verdict,
};

/// The package's other pods come and go while its DaemonSet is rolled.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

impl AddonChain {
    pub fn unless_ignored(&self, daemon_set: &str) -> Option<Cause> {
        let message = format!("the DaemonSet {daemon_set} or its namespace is annotated {IGNORE_ANNOTATION}");
        self.ignored.contains(daemon_set).then(|| Cause::new(Reason::DeliberateOnDelete, message))
    }
}

impl Facts {
    /// What keeps a package failing beside its old pods. New pods may then lack something that was never applied.
    pub(super) fn other_failures(&self, chain: &AddonChain, package: &Package, now: Timestamp) -> Vec<Cause> {
        let has_failed = self.troubled().any(|it| it.name == package.addon && it.state == State::ReconcileFailed);
        let is_unexplained = !errors::is_wait(&package.error) && (has_failed || !package.error.is_empty());
        let unexplained = is_unexplained.then(|| {
            Cause::new(Reason::Unknown, "the package fails for another reason than a wait for its DaemonSet")
                .seen(format!("The add-on {} last said: {}", package.addon, package.error))
        });
        let rolling_sets = chain.rolls_of(package).filter(|roll| !roll.is_ours_to_roll()).map(|roll| roll.workload());
        let blocked = rolling_sets.chain(&package.others).flat_map(|workload| match workload.blocked() {
            Verdict::Stuck(diagnosis) if diagnosis.certainty.is_ripe(PATIENCE, now) => diagnosis.causes,
            _ => Vec::new(),
        });
        let is_applying = package.error.is_empty() && package.app.found().is_some_and(errors::is_still_applying);
        let applying = is_applying.then(|| Cause::new(Reason::Unknown, "kapp has not yet applied all of the package"));
        let own = errors::explain(&package.error).or(unexplained).or(applying).or(paused(package));
        own.into_iter().chain(unready_resources(chain, package)).chain(blocked).collect()
    }

    /// Whether a repair of the stalled DaemonSets would be held, as far as the add-ons tell.
    pub(super) fn would_hold(&self, now: Timestamp) -> bool {
        let Ok(chain) = &self.chain else { return true };
        let has_other_failure =
            |it: &Package| !it.daemon_sets.is_empty() && !self.other_failures(chain, it, now).is_empty();
        let stands_down = self.reasons_to_stand_down().iter().any(|it| it.reason != Reason::Unknown.to_string());
        stands_down || !chain.ignored.is_empty() || chain.packages.iter().any(has_other_failure)
    }

    /// The times at which add-ons are to be left alone.
    pub(super) fn reasons_to_stand_down(&self) -> Vec<Cause> {
        let halted = |message: &str| vec![Cause::new(Reason::ClusterPaused, message)];
        let (Some(cluster), Some(machines)) = (self.cluster.found(), self.machines.found()) else {
            return vec![Cause::new(
                Reason::Unknown,
                "the Cluster or its Machines cannot be read, so an upgrade may be under way",
            )];
        };
        if cluster.metadata.is_deleting() || self.bootstrap.metadata.is_deleting() {
            return halted("the Cluster or its ClusterBootstrap is being deleted");
        }
        if cluster.is_paused() || self.bootstrap.spec.paused {
            return halted("the Cluster or its ClusterBootstrap is paused");
        }
        let rolling = |evidence: String| {
            Cause::new(
                Reason::MachinesRolling,
                "Machines are being replaced, and until then old nodes are meant to keep their old pods",
            )
            .seen(evidence)
            .advise("Let the upgrade finish. If it is stuck, fix the Machines first.")
        };
        let wanted =
            cluster.spec.topology.as_ref().map(|it| &it.version).or(machines.first().map(|it| &it.spec.version));
        // Tanzu adds a build suffix to the Machines' versions that the Cluster's may lack.
        let differs = |version: &str| {
            wanted.is_some_and(|it| {
                version != it && !version.starts_with(&format!("{it}+")) && !it.starts_with(&format!("{version}-"))
            })
        };
        let of_machines = machines.iter().filter_map(|machine| {
            let is_outdated = [&machine.status.conditions, &machine.status.v1beta2.conditions]
                .iter()
                .any(|it| it.truth("UpToDate") == Truth::False);
            let state = match () {
                () if machine.metadata.is_deleting() => "is being deleted",
                () if machine.status.node_ref.is_none() => "has no node yet",
                () if is_outdated || differs(&machine.spec.version) => "is due to be replaced",
                () => return None,
            };
            Some(rolling(format!("Machine {} {state}", machine.name())))
        });
        let conditions = &cluster.status.conditions;
        let is_upgrading = |reason: &str| ["Pending", "Upgrad", "Hook"].iter().any(|word| reason.contains(word));
        let pending =
            conditions.get("TopologyReconciled").filter(|it| it.status == Truth::False && is_upgrading(&it.reason));
        let rolling_out = conditions.get("RollingOut").or(cluster.status.v1beta2.conditions.get("RollingOut"));
        let announced = pending.into_iter().chain(rolling_out.filter(|it| it.status == Truth::True));
        of_machines.chain(announced.map(|condition| rolling(format!("The Cluster has {condition}")))).collect()
    }
}
