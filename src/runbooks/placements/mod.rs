//! KubeFleet's ClusterResourcePlacement and ResourcePlacement: `PlacementStuck`.
//!
//! Only placements are watched. `stages` reads one's status member by member, and `diagnosis` follows each first
//! failure to the hub's snapshots, bindings, Works and MemberClusters. `hub` has the faults of the hub itself.

mod diagnosis;
mod facts;
mod hub;
mod hub_resources;
mod manifests;
mod nudge;
mod objects;
mod scheduling;
mod stages;
#[cfg(test)]
mod tests;
mod widen;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{
    api::{Action, HoldReason, Journal, Problem, Target, UnreadableJournal},
    cluster::{Kind, Labels, Meta, Reader, Resource, decode},
    engine::{
        Details, Diagnose, Failure, GatherRequest, Gathered, Hold, Inputs, Onset, Proposal, RemoteTarget, Repair,
        Runbook, Step, StepContext, Suspicion, Undo, UndoRequest, Verdict, Watch,
    },
    text::digest,
};
use facts::Facts;
use objects::{Binding, Member, Namespaced, Placement, PolicySnapshot, ResourceSnapshot, UpdateRun, Work, children};

const ESSENTIAL: [&Kind; 5] = [PolicySnapshot::KIND, ResourceSnapshot::KIND, Binding::KIND, Work::KIND, Member::KIND];

/// Names the placement that a Work or a binding belongs to.
pub const PARENT_LABEL: &str = "kubernetes-fleet.io/parent-CRP";

pub struct PlacementRunbook;

#[async_trait(?Send)]
impl Runbook for PlacementRunbook {
    fn problem(&self) -> Problem {
        Problem::PlacementStuck
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::on(Placement::KIND, classify), Watch::on(Namespaced::<Placement>::KIND, classify).optional()]
    }

    fn evidence(&self) -> Vec<&Kind> {
        let twins = [
            Namespaced::<PolicySnapshot>::KIND,
            Namespaced::<ResourceSnapshot>::KIND,
            Namespaced::<Binding>::KIND,
            Namespaced::<UpdateRun>::KIND,
        ];
        ESSENTIAL.into_iter().chain([UpdateRun::KIND]).chain(twins).collect()
    }

    async fn gather(&self, reader: &Reader, request: &GatherRequest) -> Gathered {
        Ok(Facts::gather(reader, request).await?.map(|facts| Box::new(facts) as Box<dyn Repair>))
    }

    async fn undo(&self, reader: &Reader, request: &UndoRequest<'_>, journal: &mut Journal) -> Undo {
        if !request.key.namespace.is_empty() {
            return Undo::Done;
        }
        let (name, action) = (&request.key.name, request.action);
        let of_placement = async {
            let placement = reader.get_if_served::<Placement>("", name).await?;
            placement.map_or(Ok(None), |placement| widen::undo(&placement, request, journal))
        };
        let of_works = async {
            match action {
                None | Some(Action::RetryWork) => {
                    nudge::undo(reader.list_if_served::<Work>(children(name)).await, request)
                }
                Some(_) => Undo::Done,
            }
        };
        let of_bindings = async {
            match action {
                Some(Action::RetryWork) => Undo::Done,
                None | Some(_) => nudge::undo(reader.list_if_served::<Binding>(children(name)).await, request),
            }
        };
        let widening = match action {
            None | Some(Action::WidenRollout) => Undo::of([of_placement.await]),
            Some(_) => Undo::Done,
        };
        widening.and(of_works).await.and(of_bindings).await
    }
}

fn classify(json: &str) -> Result<Vec<Suspicion>, String> {
    let placement: Placement = decode(json)?;
    let unfinished = placement.unfinished().count();
    let progress = (&placement.metadata.uid, &placement.status.observed_resource_index, unfinished);
    // A member that waits for a staged update run may be waiting for one that has failed.
    let awaits_a_run = placement.is_external() && placement.members().any(|it| placement.first_open(it).is_some());
    let looks_healthy = !placement.metadata.is_deleting()
        && !awaits_a_run
        && unfinished == 0
        && placement.is_observed()
        && !placement.is_short()
        && placement.emptiness().is_none();
    Ok(vec![Suspicion::new(Problem::PlacementStuck, progress).with_onset(if looks_healthy {
        Onset::Hidden
    } else {
        Onset::Now
    })])
}

impl Diagnose for Facts {
    fn target(&self) -> Target {
        self.placement.target()
    }

    fn meta(&self) -> &Meta {
        &self.placement.metadata
    }

    fn diagnose(&self, now: Timestamp) -> Verdict {
        self.verdict(now)
    }

    fn details(&self) -> Details {
        let of_member = |member: &objects::MemberStatus| {
            let unavailable = self.failed_manifests(member).into_iter().filter(|it| it.condition.r#type == "Available");
            let remote = |objects::Manifest { kind, namespace, name, .. }| RemoteTarget {
                cluster: member.cluster_name.clone(),
                target: Target { kind, namespace, name, ..Target::default() },
            };
            unavailable.filter(objects::Manifest::is_workload).map(remote).collect::<Vec<_>>()
        };
        let waits_for = self.placement.unfinished().flat_map(of_member).collect();
        Details { waits_for, notes: self.notes_on_the_hub(), ..Details::default() }
    }
}

impl Repair for Facts {
    /// The members' labels are part of it, since correcting one is what makes a resync worth another try.
    fn subject(&self) -> String {
        let spelt = |member: &str| match self.labels_of(member) {
            Some(labels) => format!("(\"{member}\", Some({}))", spell(labels)),
            None => format!("(\"{member}\", None)"),
        };
        let stuck: Vec<_> = self.stuck_members().into_iter().map(spelt).collect();
        digest(&[&self.placement.status.observed_resource_index, &format!("[{}]", stuck.join(", "))])
    }

    /// Which members are stuck is left out, since a repair cures some, and can make others wait.
    fn inputs(&self) -> Inputs {
        let index = Some(&self.placement.status.observed_resource_index).filter(|index| !index.is_empty());
        let index = index.map(|index| ("index".to_owned(), index.clone()));
        let snapshot = self.latest.as_ref().map(|latest| ("snapshot".to_owned(), latest.name().to_owned()));
        let of_member = |member: &str| Some((format!("member {member}"), spell(self.labels_of(member)?)));
        Inputs::Named(
            index.into_iter().chain(snapshot).chain(self.stuck_members().into_iter().filter_map(of_member)).collect(),
        )
    }

    fn plan(&self, context: &StepContext) -> Result<Proposal, String> {
        if self.placement.is_namespaced() {
            return Err("a namespaced ResourcePlacement is only diagnosed".to_owned());
        } else if self.placement.metadata.is_deleting() || !self.placement.is_observed() {
            return Err("the placement is being deleted, or the hub has not seen its spec".to_owned());
        } else if let Some(error) = &self.unread {
            return Err(format!("not all of the hub can be read: {error}"));
        }
        if context.action == Action::WidenRollout {
            self.propose_widening(context)
        } else {
            self.propose_nudges(context)
        }
    }

    fn next(&self, context: &StepContext, journal: &mut Journal) -> Result<Step, UnreadableJournal> {
        if let Some(error) = &self.unread {
            let message = format!("not all of the hub can be read: {error}");
            return Ok(Step::first(Hold::new(HoldReason::MissingPermission, message).into()));
        }
        match context.action {
            Action::WidenRollout => journal.edit(|journal| self.widen(context, journal)),
            _ => journal.edit(|journal| self.nudge_all(context, journal)),
        }
    }

    fn left_behind(&self, context: &StepContext, _: &Journal) -> Failure {
        match context.action {
            Action::WidenRollout => {
                Failure::new("TimedOut", "maxUnavailable is put back, and members that took the new version keep it")
            }
            _ => Failure::new("TimedOut", "nothing is left changed").harmless(),
        }
    }
}

/// Stored approvals and failures rest on this very spelling. No label can hold a character that needs escaping.
fn spell(labels: &Labels) -> String {
    let pairs: Vec<_> = labels.iter().map(|(key, value)| format!("\"{key}\": \"{value}\"")).collect();
    format!("{{{}}}", pairs.join(", "))
}
