//! Gathers all that the repair of a DaemonSet or a StatefulSet needs to know.

use std::{collections::BTreeSet, rc::Rc};

use super::{
    answers::Answers,
    metrics::{MetricAnswers, MetricJournal},
    owned, proof,
    proof::{PodDependencies, Successor},
};
use crate::{
    api::{Cause, Problem, Rollout},
    cluster::{Freshness, Lease, Meta, Namespace, Query, Read, ReadError, Reader},
    engine::{Depth, GatherRequest, Inputs, Next, StepContext},
    objects::{
        Budget, NODES_EXAMINED, Node, Pod, Workload,
        messages::{Reason, of_scheduler},
    },
    text::digest,
};

/// A check or a wait that comes first, or else `Ok`.
pub type Cleared<T = ()> = Result<T, Next>;

/// What is needed to replace the pods of either kind.
pub struct Facts {
    pub workload: Workload,
    pub problem: Problem,
    /// `None` if they could not be read.
    pub budgets: Option<Vec<Budget>>,
    pub probes: Vec<Pod>,
    pub probe_user: u32,
    pub claim: Option<Lease>,
    /// The settings that say how much is read.
    pub rollout: Rollout,
    /// What the template depends on. It is read for a plan only, since a repair judges the admitted pod.
    pub surroundings: Option<PodDependencies>,
    pub answers: Answers,
    pub metrics: MetricAnswers,
    pub freshness: Freshness,
    /// What a diagnosis without a plan has seen that would keep a successor from starting.
    pub foreseen: Vec<Cause>,
}

impl Facts {
    pub async fn gather(
        reader: &Reader,
        meta: &Meta,
        workload: impl Future<Output = Result<Workload, ReadError>>,
        problem: Problem,
        request: &GatherRequest,
    ) -> Result<Self, ReadError> {
        let namespace = || Query::within(&meta.namespace);
        let (plans, repairs) = (request.depth >= Depth::Plan, request.depth >= Depth::Repair);
        let (workload, budgets, probes, claim, own_namespace) = tokio::try_join!(
            workload,
            only_if(plans, async { reader.detail("PodDisruptionBudgets", reader.list_cached(namespace()).await) }),
            only_if(repairs, async {
                reader.detail("Pods", reader.list_cached(namespace().labelled(owned::probe_selector(meta))).await)
            }),
            only_if(repairs, async {
                reader.detail("Leases", reader.get_cached(&meta.namespace, &owned::claim_name(meta)).await)
            }),
            only_if(repairs, async {
                reader.detail("its Namespace", reader.get_cached::<Namespace>("", &meta.namespace).await)
            }),
        )?;
        let mut facts = Self {
            foreseen: Vec::new(),
            workload,
            problem,
            budgets: budgets.into_found().map(owned_views),
            probes: probes.into_found().map(owned_views).unwrap_or_default(),
            claim: claim.flatten().into_found(),
            probe_user: super::probe_pod::user_in(own_namespace.flatten().found()),
            rollout: request.rollout.clone(),
            surroundings: None,
            answers: Answers::default(),
            metrics: MetricAnswers::default(),
            freshness: Freshness::AtRest,
        };
        let is_running = request.action.is_some();
        // Only Events show a sandbox that does not start, or a liveness probe that is failing.
        if !facts.probes.is_empty() || (is_running && !facts.workload.template().spec.liveness_window().is_zero()) {
            facts.workload.read_warnings(reader).await?;
        }

        facts.freshness = reader.freshness();
        Ok(facts)
    }

    /// Asks what the journal says is due. For a plan it asks about one working pod, if that may be among the first to go.
    pub async fn read_metrics(&mut self, reader: &Reader, journal: &MetricJournal, request: &GatherRequest) {
        let mut nodes = journal.due(request.now);
        let may_roll = self.problem != Problem::StatefulSetRolloutStalled;
        if request.depth >= Depth::Plan && request.action.is_none() && (may_roll || self.old_pods().all(Pod::is_ready))
        {
            nodes.extend(self.old_pods().find(|pod| pod.is_ready()).map(Pod::node));
        }
        let cluster = match self.problem {
            Problem::AddonReconcileFailed => &request.name,
            _ => request.cluster.name().and_then(|path| path.rsplit('/').next()).unwrap_or_default(),
        };
        self.metrics = MetricAnswers::read(reader, nodes, self.workload.meta(), cluster, &request.rollout).await;
    }

    /// A first look, so that a plan shows most obstacles before anyone approves it.
    pub async fn read_for_plan(&mut self, reader: &Reader) -> Result<(), ReadError> {
        let successor = Successor::of_template(&self.workload);
        let outgrown = self.old_pods().filter(|old| successor.spec.outgrows(&old.spec));
        let nodes = outgrown.take(NODES_EXAMINED).map(|old| old.node().to_owned()).collect();
        let read = PodDependencies::read(reader, &mut self.workload, &successor, nodes, false, &self.rollout);
        self.surroundings = Some(read.await?);
        Ok(())
    }

    pub fn old_pods(&self) -> impl Iterator<Item = &Pod> {
        self.workload.pods().filter(|pod| !self.workload.is_current(pod) && !pod.metadata.is_deleting())
    }

    pub fn subject(&self) -> String {
        digest(&[self.workload.revision.as_deref().unwrap_or_default(), &self.workload.template().whole.to_string()])
    }

    pub fn inputs(&self) -> Inputs {
        // Without its revision, the subject would only seem to have changed.
        if self.workload.revision.is_some() { Inputs::WholeSubject } else { Inputs::Named(Vec::new()) }
    }

    /// For the plan: what differs from each old pod's template, and what covers it.
    pub fn changes<'a>(&self, context: &StepContext, old_pods: impl Iterator<Item = &'a Pod>) -> Vec<String> {
        let revisions: BTreeSet<_> = old_pods.map(Pod::revision).collect();
        let earlier = revisions.into_iter().filter_map(|revision| self.workload.templates.get(revision));
        let pairs = earlier.map(|earlier| (earlier.clone(), self.workload.template().whole.clone()));
        proof::describe_changes(pairs, &context.policy.rollout)
    }

    /// Whoever deletes an old pod by hand should know that a Pending one would take its room.
    pub async fn look_for_rivals(&mut self, reader: &Reader) -> Result<(), ReadError> {
        let list = async |query| reader.list_cached(query).await;
        self.workload.read_neighbours(reader, [String::new()].into(), list).await?;
        let is_short_of_room = |pod: &Rc<Pod>| {
            let verdict = pod.status.conditions.get("PodScheduled").and_then(|it| of_scheduler(&it.message));
            verdict == Some(Reason::InsufficientResources)
        };
        if !self.workload.neighbours.get("").is_some_and(|waiting| waiting.iter().any(is_short_of_room)) {
            return Ok(());
        }
        let nodes = self.old_pods().take(NODES_EXAMINED).map(|old| old.node().to_owned()).collect();
        self.workload.read_neighbours(reader, nodes, list).await?;
        let (workload, successor) = (&self.workload, Successor::of_template(&self.workload));
        let rival = |old: &Pod| proof::rivals(workload, &successor, workload.node(old.node())?, old);
        self.foreseen = self.old_pods().take(NODES_EXAMINED).filter_map(rival).collect();
        Ok(())
    }
}

fn owned_views<T: Clone>(views: Vec<Rc<T>>) -> Vec<T> {
    views.into_iter().map(Rc::unwrap_or_clone).collect()
}

async fn only_if<T>(
    wanted: bool,
    read: impl Future<Output = Result<Read<T>, ReadError>>,
) -> Result<Read<T>, ReadError> {
    if wanted { read.await } else { Ok(Read::Absent) }
}

/// An old pod, with the node on which its successor is to start.
pub type OldPod<'a> = (&'a Node, &'a Pod);
