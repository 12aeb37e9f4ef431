//! `ExtendInitTimeout`: raise the timeout, see it hold, and replace the first Machine once.
//!
//! That Machine holds the only copy of etcd, so it goes only on proof that the cluster never initialised.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    diagnosis::Reason,
    facts::{Endpoint, Facts, has_kubeadm_config, up_since},
    objects::{ControlPlane, REMEDIATING, set_api_call_timeout},
};
use crate::{
    api::{Cause, Journal, Span},
    cluster::{ReadError, Reader, Resource, Truth, Write},
    engine::{Activity, Failure, Hold, Next, Proposal, Repair, Step, StepContext, UndoRequest, after, marker, seconds},
    runbooks::{
        cluster_api,
        cluster_api::{CERTIFICATES_EXPIRY, Cluster, Machine, REMEDIATE, is_paused},
    },
};

/// kubeadm's wait begins some time after the VM is up.
const MARGIN: SignedDuration = seconds(120);
/// The topology controller reverts a field that it owns within seconds.
const HOLDING: SignedDuration = seconds(10);
const BOOT: SignedDuration = seconds(600);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TimeoutJournal {
    /// The KubeadmControlPlane's generation when our patch was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    raised_at: Option<i64>,
    delete_sent: bool,
}

/// The steps of the plan.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Raise,
    SeeItHold,
    Delete,
    Verify,
}

impl From<Stage> for usize {
    fn from(stage: Stage) -> Self {
        stage as Self
    }
}

/// The marker's values.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Raise {
    old: Span,
    set: Span,
    at: Timestamp,
    /// The uid of the Machine to replace.
    machine: String,
    /// Present if the timeout of API calls was raised too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    api_calls: Option<ApiCalls>,
}

#[derive(Serialize, Deserialize)]
struct ApiCalls {
    old: Option<Span>,
}

fn wanted(context: &StepContext) -> Span {
    Span::seconds(context.policy.control_plane.init_timeout.whole_seconds())
}

impl Facts {
    pub(super) fn propose(&self, context: &StepContext) -> Result<Proposal, String> {
        let (control_plane, machine) = self.fit(context)?;
        let timeout = wanted(context).max(control_plane.timeout());
        let steps = vec![
            format!("Raise the init timeout of KubeadmControlPlane {} to {timeout}", control_plane.name()),
            "Check that Cluster API keeps the new timeout".to_owned(),
            format!(
                "Prove again that the cluster never initialised, and delete Machine {} with its etcd",
                machine.name()
            ),
            "See a new Machine initialise the control plane".to_owned(),
        ];
        Ok(Proposal {
            changes: Vec::new(),
            steps,
            reversible: false,
            hold: self.may_delete(context, control_plane, machine).err(),
        })
    }

    fn fit(&self, context: &StepContext) -> Result<(&ControlPlane, &Machine), String> {
        let control_plane = self.control_plane.as_ref().ok_or("the KubeadmControlPlane cannot be read")?;
        let machine = self.first_machine().filter(|it| up_since(it).is_some()).ok_or("no first Machine is up")?;
        if self.is_owned_by_tanzu() {
            Err("a TanzuKubernetesCluster owns the cluster; see the advice on `unsnag clusterclass`".to_owned())
        } else if control_plane.is_timeout_set_by_class() && control_plane.timeout() < wanted(context) {
            Err("the ClusterClass sets the timeout itself; see the advice on `unsnag clusterclass`".to_owned())
        } else if self.started_with(context, control_plane) >= wanted(context) {
            Err(format!("the Machine already had a timeout of {}", self.machine_timeout()))
        } else {
            Ok((control_plane, machine))
        }
    }

    /// Without its KubeadmConfig, a Machine's timeout is the control plane's from before our patch.
    fn started_with(&self, context: &StepContext, control_plane: &ControlPlane) -> Span {
        let raise = context.signature.values::<Raise>(&control_plane.metadata).filter(|_| self.config.is_none());
        raise.map_or_else(|| self.machine_timeout(), |raise| raise.old)
    }

    fn may_delete(&self, context: &StepContext, control_plane: &ControlPlane, machine: &Machine) -> Result<(), Hold> {
        context.signature.unless_taken(&control_plane.metadata)?;
        let missing_proofs = self.missing_proofs(context, control_plane, machine).into_iter().map(|missing| {
            Cause::new(Reason::NoProof, format!("the first Machine may not be deleted: {missing}"))
                .advise("No approval replaces this proof. The plan goes on by itself once the proof holds.")
        });
        let checks = self.health_checks.found().into_iter().flatten().filter(|it| {
            it.spec.cluster_name == self.cluster.name() && it.spec.selector.matches(&machine.metadata.labels)
        });
        let hasty = checks
            .filter_map(|check| Some((check, check.patience().filter(|it| *it <= wanted(context))?)))
            .map(|(check, patience)| {
                Cause::new(
                    Reason::HealthCheckTooShort,
                    format!(
                        "MachineHealthCheck {} gives up on a Machine after {patience}, before the new timeout ends",
                        check.name()
                    ),
                )
                .advise("Raise its node startup timeout, or lower the policy's controlPlane.initTimeout.")
            });
        Hold::unless_clear(missing_proofs.chain(hasty))
    }

    /// Each way in which the proof falls short.
    fn missing_proofs(
        &self,
        context: &StepContext,
        control_plane: &ControlPlane,
        machine: &Machine,
    ) -> Vec<&'static str> {
        let cluster = &self.cluster;
        let metas = [&cluster.metadata, &control_plane.metadata, &machine.metadata];
        let says_uninitialised = cluster.status.conditions.truth("ControlPlaneInitialized") == Truth::False
            && control_plane.says_uninitialised();
        let versions = cluster.spec.topology.iter().map(|it| &it.version).chain([&machine.spec.version]);
        let is_remediating = control_plane.metadata.annotation(REMEDIATING).is_some()
            || machine.metadata.annotation(REMEDIATE).is_some()
            || machine.status.conditions.truth("OwnerRemediated") == Truth::False;
        let had_certificates = machine.status.certificates_expiry_date.is_some()
            || self
                .config
                .iter()
                .map(|it| &it.metadata)
                .chain([&machine.metadata])
                .any(|it| it.annotation(CERTIFICATES_EXPIRY).is_some());
        let of_api_calls = self.config.as_ref().and_then(|config| config.spec.api_call_timeout());
        let longest = of_api_calls.into_iter().fold(self.started_with(context, control_plane), Span::max);
        let is_overdue = up_since(machine).is_some_and(|since| after(since, longest.0 + MARGIN) <= context.now);
        let missing_proofs = [
            (
                self.is_initialised() || !says_uninitialised,
                "the Cluster and its control plane do not both say that they are uninitialised",
            ),
            (cluster.is_paused() || metas.iter().any(|it| is_paused(it)), "the cluster is paused"),
            (metas.iter().any(|it| it.is_deleting()), "the cluster or the Machine is being deleted"),
            (self.control_plane_machines().len() != 1, "there are several control plane Machines"),
            (self.all_machines().any(|it| it.status.node_ref.is_some()), "a Machine has a node"),
            (
                control_plane.spec.kubeadm_config_spec.cluster_configuration.etcd.external.is_some(),
                "its etcd is external, and may hold data",
            ),
            (
                had_certificates || metas.iter().any(|it| it.label("velero.io/restore-name").is_some()),
                "the cluster was restored, or has run before",
            ),
            (
                versions.into_iter().any(|it| !it.is_empty() && *it != control_plane.spec.version),
                "a change of version is pending",
            ),
            (is_remediating, "Cluster API is about to replace it"),
            (!is_overdue, "kubeadm may still be waiting"),
            (self.endpoint == Endpoint::HasKubeadmConfig, "its API server has kubeadm-config, so it did initialise"),
            (matches!(self.endpoint, Endpoint::Elsewhere(_)), "its kubeconfig names another server than its endpoint"),
            (
                matches!(self.endpoint, Endpoint::Untried(_) | Endpoint::Silent(_) | Endpoint::Bypassed(..)),
                "its API server does not answer, so it may have initialised unseen",
            ),
        ];
        missing_proofs.into_iter().filter_map(|(applies, missing)| applies.then_some(missing)).collect()
    }

    pub(super) fn advance(&self, context: &StepContext, journal: &mut TimeoutJournal) -> Step {
        match self.is_replaced(context.subject) {
            None if journal.delete_sent => {
                return Step::first(Next::wait(Activity::Verifying, "waiting for the Machines to be readable"));
            }
            Some(true) if journal.delete_sent => return Step::at(Stage::Verify, self.verify(context)),
            _ => {}
        }
        let superseded = |why: &str| Step::first(Next::Superseded(why.to_owned()));
        if self.is_initialised() || self.subject() != context.subject {
            return superseded("the control plane initialised, or its first Machine changed");
        }
        let is_reverted = |it: &ControlPlane| {
            it.timeout() < wanted(context) && journal.raised_at.is_some_and(|sent| it.metadata.generation > sent)
        };
        if self.control_plane.as_ref().is_some_and(is_reverted) {
            let message = "the timeout was put back by its owner, so no Machine was deleted; see the advice on `unsnag clusterclass`";
            return Step::at(Stage::SeeItHold, Next::Failed(Failure::new("Reverted", message).harmless()));
        }
        let (control_plane, machine) = match self.fit(context) {
            Ok(found) => found,
            Err(why) => return superseded(&why),
        };
        if let Err(hold) = self.may_delete(context, control_plane, machine) {
            return Step::first(hold.into());
        }
        if control_plane.timeout() < wanted(context) {
            journal.raised_at = Some(control_plane.metadata.generation);
            let raise = Raise {
                old: control_plane.timeout(),
                set: wanted(context),
                at: context.now,
                machine: context.subject.to_owned(),
                api_calls: control_plane
                    .api_calls_end_before(wanted(context))
                    .then(|| ApiCalls { old: control_plane.spec.kubeadm_config_spec.api_call_timeout() }),
            };
            let mut patch = control_plane.timeout_patch(raise.set);
            if raise.api_calls.is_some() {
                set_api_call_timeout(&mut patch, Some(raise.set));
            }
            let patch = context.signature.mark(patch, raise);
            return Step::at(Stage::Raise, Next::Change(Write::patch(control_plane, patch)));
        }
        let is_class_based = self.cluster.spec.topology.is_some();
        let raise = context.signature.values::<Raise>(&control_plane.metadata).filter(|_| is_class_based);
        let held_at = raise.map(|raise| after(raise.at, HOLDING)).filter(|at| context.now < *at);
        if !control_plane.is_observed()
            || held_at.is_some()
            || (is_class_based && !self.cluster.status.conditions.is_true("TopologyReconciled"))
        {
            return Step::at(
                Stage::SeeItHold,
                Next::wait(Activity::Acting, "waiting for Cluster API to accept the new timeout")
                    .needing(HOLDING)
                    .until(held_at),
            );
        }
        journal.delete_sent = true;
        Step::at(Stage::Delete, Next::Change(Write::delete_unchanged(machine)))
    }

    fn verify(&self, context: &StepContext) -> Next {
        let successor = self.first_machine().filter(|machine| machine.metadata.uid != context.subject);
        match successor {
            Some(machine) if self.cluster.is_initialised() && machine.status.node_ref.is_some() => {
                Next::Done(format!("the control plane has initialised on Machine {}", machine.name()))
            }
            Some(machine) if self.config.is_some() && self.machine_timeout() < wanted(context) => {
                Next::Failed(Failure::new(
                    "TimeoutNotApplied",
                    format!("the new Machine {} did not get the longer timeout", machine.name()),
                ))
            }
            _ => {
                let timeout = self.control_plane.as_ref().map_or(wanted(context), ControlPlane::timeout);
                Next::wait(Activity::Verifying, "waiting for a new Machine to initialise the control plane")
                    .needing(BOOT + timeout.0)
            }
        }
    }
}

/// Once the Machine is gone or the cluster is up, the value stays: changing it then can roll the control plane.
///
/// So this reads more than the marked object. Where those other reads fail, the journal decides.
pub async fn undo(
    reader: &Reader,
    request: &UndoRequest<'_>,
    journal: &mut Journal,
) -> Result<Option<Write>, ReadError> {
    let (namespace, name) = (&request.key.namespace, &request.key.name);
    let Some(cluster) = reader.get_if_served::<Cluster>(namespace, name).await? else { return Ok(None) };
    let control_plane = match cluster.spec.control_plane_ref.name.as_str() {
        "" => None,
        name => reader.get_if_served::<ControlPlane>(namespace, name).await?,
    };
    let knows_of_no_delete = request.action.is_some()
        && journal.edit(|journal: &mut TimeoutJournal| {
            journal.raised_at = None;
            !journal.delete_sent
        }) == Ok(true);
    let Some(control_plane) = control_plane else { return Ok(None) };
    let Some(raise) = request.marker_values::<Raise>(&control_plane.metadata)? else { return Ok(None) };

    let mut restores =
        control_plane.timeout() == raise.set && !cluster.is_initialised() && !control_plane.is_initialised();
    if restores {
        let (machines, has_run) =
            tokio::join!(cluster_api::machines(reader, namespace, name), has_kubeadm_config(reader, namespace, name));
        let is_first = |it: &Machine| it.metadata.uid == raise.machine && !it.metadata.is_deleting();
        let machines = match machines {
            Ok(read) => read.into_found(),
            // With no record to go by, a passing failure must not settle the matter for good.
            Err(error) if request.action.is_none() => return Err(error),
            Err(_) => None,
        };
        restores = has_run != Ok(true) && machines.map_or(knows_of_no_delete, |all| all.iter().any(is_first));
    }
    // The webhooks refuse the empty section that unsetting may leave, so what was unset gets kubeadm's default.
    let mut patch = if restores { control_plane.timeout_patch(raise.old) } else { json!({}) };
    let is_still_ours = control_plane.spec.kubeadm_config_spec.api_call_timeout() == Some(raise.set);
    if let Some(ApiCalls { old }) = raise.api_calls.filter(|_| restores && is_still_ours) {
        set_api_call_timeout(&mut patch, old);
    }
    Ok(Some(Write::patch(&control_plane, marker::cleared(patch))))
}
