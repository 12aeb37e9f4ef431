//! KubeFleet's ClusterResourcePlacement: `PlacementStuck`.
//!
//! Only placements are watched. `stages` reads one's status member by member, and `diagnosis` follows each first
//! failure to the hub's snapshots, bindings, Works and MemberClusters.

mod diagnosis;
mod manifests;
mod nudge;
mod objects;
mod scheduling;
mod stages;
#[cfg(test)]
mod tests;
mod widen;

use std::{collections::BTreeMap, rc::Rc};

use futures::FutureExt;
use jiff::Timestamp;

use super::{
    Case, Failure, Gathered, Inquiry, Onset, Order, Proposal, Right, Runbook, Step, Suspicion, Undo, Verdict, Watch,
};
use crate::{
    api::{Action, Journal, Problem, Selector, Target},
    cluster::{Meta, Query, Reader, Resource, decode},
    text::digest,
};
use objects::{Binding, Member, Placement, PolicySnapshot, ResourceSnapshot, Work};

const PARENT: &str = "kubernetes-fleet.io/parent-CRP";

pub static RUNBOOK: Runbook = Runbook {
    problem: Problem::PlacementStuck,
    area: "placements",
    watches: &[Watch { kind: Placement::KIND, field: None, target: Placement::KIND, sight }],
    evidence: EVIDENCE,
    rights: |action| match action {
        None => EVIDENCE.iter().map(|kind| Right::to("list", kind)).collect(),
        Some(Action::RetryWork) => vec![Right::to("patch", Work::KIND)],
        Some(Action::ResyncBinding) => vec![Right::to("patch", Binding::KIND)],
        Some(_) => vec![Right::to("patch", Placement::KIND), Right::to("patch", Binding::KIND)],
    },
    workers: 4,
    gather: |reader, inquiry| gather(reader, inquiry).boxed_local(),
};

const EVIDENCE: &[&crate::cluster::Kind] =
    &[PolicySnapshot::KIND, ResourceSnapshot::KIND, Binding::KIND, Work::KIND, Member::KIND];

fn sight(json: &str) -> Result<Vec<Suspicion>, String> {
    let placement: Placement = decode(json)?;
    let unfinished = placement.unfinished().count();
    let progress = (&placement.metadata.uid, &placement.status.observed_resource_index, unfinished);
    let looks_well =
        unfinished == 0 && placement.is_observed() && !placement.is_short() && placement.emptiness().is_none();
    Ok(vec![Suspicion::new(Problem::PlacementStuck, progress).from(if looks_well {
        Onset::Hidden
    } else {
        Onset::Now
    })])
}

/// A part that could not be read is empty, and then no action fits.
#[derive(Default)]
struct Facts {
    placement: Placement,
    policy: Option<PolicySnapshot>,
    latest: Option<ResourceSnapshot>,
    /// By member.
    bindings: BTreeMap<String, Vec<Binding>>,
    works: BTreeMap<String, Vec<Work>>,
    members: Rc<BTreeMap<String, Member>>,
}

async fn gather(reader: &Reader, inquiry: &Inquiry) -> Gathered {
    let Some(placement) = reader.get::<Placement>("", &inquiry.name).await? else { return Ok(None) };
    let mut facts = Facts { placement, ..Facts::default() };
    if !facts.placement.is_observed() && inquiry.depth == super::Depth::Diagnose {
        return Ok(Some(Box::new(facts)));
    }
    let own = || Query::all().labelled(Selector::of(PARENT, &inquiry.name));
    let latest = || {
        let mut query = own();
        query.labels.match_labels.insert("kubernetes-fleet.io/is-latest-snapshot".to_owned(), "true".to_owned());
        query
    };
    let members = reader.shared("", async {
        Ok(reader
            .list::<Member>(Query::all())
            .await?
            .into_iter()
            .map(|it| (it.name().to_owned(), it))
            .collect::<BTreeMap<_, _>>())
    });
    let (policies, snapshots, bindings, works, members) = tokio::join!(
        reader.list(latest()),
        reader.list(latest()),
        reader.list::<Binding>(own()),
        reader.list::<Work>(own()),
        members
    );
    facts.policy = reader.optional("the scheduling snapshot", policies)?.and_then(|mut found| found.pop());
    facts.latest = reader.optional("the resource snapshot", snapshots)?.and_then(|mut found| found.pop());
    facts.members = reader.optional("MemberClusters", members)?.unwrap_or_default();
    for binding in reader.optional("bindings", bindings)?.into_iter().flatten() {
        facts.bindings.entry(binding.spec.target_cluster.clone()).or_default().push(binding);
    }
    // A namespaced ResourcePlacement of the same name labels its Works alike.
    let is_own = |work: &Work| work.metadata.label("kubernetes-fleet.io/parent-placement-namespace").is_none();
    for work in reader.optional("Works", works)?.into_iter().flatten().filter(is_own) {
        let member = work.metadata.namespace.strip_prefix("fleet-member-").unwrap_or_default();
        facts.works.entry(member.to_owned()).or_default().push(work);
    }
    Ok(Some(Box::new(facts)))
}

impl Facts {
    fn binding(&self, member: &str) -> Option<&Binding> {
        self.bindings.get(member)?.iter().find(|binding| binding.is_bound())
    }

    fn works(&self, member: &str) -> impl Iterator<Item = &Work> {
        self.works.get(member).into_iter().flatten()
    }
}

impl Case for Facts {
    fn target(&self) -> Target {
        self.placement.target()
    }

    fn meta(&self) -> &Meta {
        &self.placement.metadata
    }

    fn diagnose(&self, now: Timestamp) -> Verdict {
        self.verdict(now)
    }

    /// The members' labels are part of it, since mending one is what makes a resync worth another try.
    fn subject(&self) -> String {
        let labels = |member: &str| self.members.get(member).map(|it| &it.metadata.labels);
        let mut stuck: Vec<_> =
            self.placement.unfinished().map(|it| (&it.cluster_name, labels(&it.cluster_name))).collect();
        stuck.sort();
        digest(&[&self.placement.status.observed_resource_index, &format!("{stuck:?}")])
    }

    fn plan(&self, order: &Order) -> Result<Proposal, String> {
        if order.action == Action::WidenRollout { self.propose_widening(order) } else { self.propose_nudges(order) }
    }

    fn next(&self, order: &Order, journal: &mut Journal) -> Step {
        match order.action {
            Action::WidenRollout => journal.edit(|notes| self.widen(order, notes)),
            _ => journal.edit(|notes| self.nudge_all(order, notes)),
        }
    }

    fn undo(&self, install: &str, journal: &mut Journal) -> Undo {
        self.narrow(install, journal).or_else(|| self.take_back_nudge(install)).into()
    }

    fn left_behind(&self, order: &Order, _: &Journal) -> Failure {
        match order.action {
            Action::WidenRollout => {
                Failure::new("TimedOut", "maxUnavailable is put back, and members that took the new version keep it")
            }
            _ => Failure::new("TimedOut", "nothing is left changed").harmless(),
        }
    }
}
