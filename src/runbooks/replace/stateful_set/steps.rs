//! The plan for a StatefulSet, and its next step.

use super::{
    Evicted, StatefulSetJournal, StatefulSetRepair,
    order::{Members, State, Turn},
};
use crate::{
    api::{Cause, Span},
    cluster::{Resource, Write},
    engine::{Activity, Failure, Hold, Next, Proposal, Repair, Step, StepContext, after},
    objects::{Node, Pod, StrategyType, messages::Reason},
    runbooks::{
        pods::{Clue, explain::node_unavailable},
        replace::{
            answers::RoomScope,
            facts::Cleared,
            metrics::{self, MetricOutcome},
            preflight::{Eviction, check_step, eviction_step},
            soak::SETTLING,
        },
        rollouts::DeliberateSigns,
    },
    text::{count, some_of},
};

fn names(pods: &[&Pod]) -> String {
    some_of(pods.iter().map(|pod| pod.name()))
}

impl StatefulSetRepair {
    pub fn has_only_skipped_pods_left(&self, context: &StepContext) -> bool {
        let members = self.members(context);
        let has = |state| !members.with(state).is_empty();
        has(State::Skipped) && !has(State::Old) && !has(State::Broken)
    }

    fn has_known_strategy(&self) -> Result<(), String> {
        match self.set.spec.update_strategy.r#type {
            StrategyType::RollingUpdate | StrategyType::OnDelete => Ok(()),
            StrategyType::Unknown => {
                Err("unsnag does not know its update strategy, and so not what an eviction sets off".to_owned())
            }
        }
    }

    pub fn propose(&self, context: &StepContext) -> Result<Proposal, String> {
        let (members, is_on_delete) = (self.members(context), self.set.spec.update_strategy.is_on_delete());
        let working = members.with(State::Old).into_iter().rev().filter(|_| is_on_delete);
        let pods: Vec<_> = members.with(State::Broken).into_iter().chain(working).collect();
        let readable = self.facts.is_readable();
        self.has_known_strategy()?;
        if !is_on_delete && !members.with(State::Skipped).is_empty() {
            return Err("once nothing is in its way, the controller would replace the pods on skipped nodes".to_owned());
        }
        if pods.is_empty() && readable.is_ok() {
            return Err(match names(&members.with(State::Skipped)).as_str() {
                "" => "an unready pod of a revision that has worked may be recovering data, and is never evicted"
                    .to_owned(),
                skipped => format!("only pods on skipped nodes are left: {skipped}"),
            });
        }
        let then = if is_on_delete { "" } else { ", then follow the controller until every pod is updated" };
        let eviction = format!(
            "Evict {} ({}), 1 at a time, and see each successor Ready for {}{then}",
            count(pods.len(), "pod"),
            names(&pods),
            Span(self.facts.soak(context))
        );
        let first = || match self.turn(&members, None) {
            Turn::Evict(pod) => self.node_for(pod).and_then(|_| {
                let (budget, roll) = (self.facts.budget_trouble(pod), self.unproven_roll(context, &members, pod));
                Hold::unless_clear([roll, budget, self.facts.metrics.trouble()].into_iter().flatten())
            }),
            Turn::Wait(pods) => Hold::unless_clear(self.troubles(&pods)),
            Turn::Nobody => Ok(()),
        };
        let hold = self.may_act(context).and_then(|()| first()).err();
        let (steps, changes) =
            (vec![check_step(&context.policy.rollout), eviction], self.facts.changes(context, pods.into_iter()));
        Ok(Proposal { steps, changes, reversible: false, hold })
    }

    fn may_act(&self, context: &StepContext) -> Result<(), Hold> {
        self.facts.unless_deliberate(context, DeliberateSigns::Any)?;
        self.facts.may_act(context)?;
        Hold::unless_clear(self.facts.misspelt_nodes(context))
    }

    pub fn advance(&self, context: &StepContext, journal: &mut StatefulSetJournal) -> Step {
        let workload = &self.facts.workload;
        if let Err(hold) = self.may_act(context) {
            return Step::first(hold.into());
        } else if self.set.metadata.is_deleting() {
            return Step::first(Next::Superseded("the StatefulSet is being deleted".to_owned()));
        } else if !workload.is_observed() {
            return Step::first(Next::wait(Activity::Verifying, "waiting for the StatefulSet controller"));
        } else if self.subject() != context.subject {
            return Step::first(Next::Superseded("the StatefulSet's template changed".to_owned()));
        }
        let members = self.members(context);
        let (Ok(next) | Err(next)) = self.next_step(context, &members, journal);
        eviction_step(context, next, members.with(State::Soaked).len(), members.total())
    }

    fn next_step(&self, context: &StepContext, members: &Members, journal: &mut StatefulSetJournal) -> Cleared<Next> {
        let last = journal.evicted.as_ref().map(|evicted| evicted.name.as_str());
        // A set that has been scaled down since owes that pod nothing.
        let last = last
            .filter(|name| self.set.spec.ordinals().any(|ordinal| *name == format!("{}-{ordinal}", self.set.name())));
        self.unless_failed(context, members, last)?;
        self.has_known_strategy().map_err(Next::Superseded)?;
        let turn = self.turn(members, last);
        // A pod whose eviction did not go through has no successor.
        let is_new = |name: &str| self.live_pod(name).is_none_or(|pod| self.facts.workload.is_current(pod));
        let is_rolling = !self.set.spec.update_strategy.is_on_delete();
        journal.metrics.keep_only(|name| is_rolling || (Some(name) == last && is_new(name)));
        let successor = |name: &str| {
            let pod = self.live_pod(name).filter(|_| is_new(name))?;
            Some(metrics::Successor { node: pod.node(), ready_since: pod.ready_since()? })
        };
        let ask_at = match journal.metrics.pass_after(context, &self.facts.metrics, successor) {
            MetricOutcome::Wait(until) => until,
            MetricOutcome::Hold(hold) => return Err(hold.into()),
            MetricOutcome::Failed(_, failure) => return Err(Next::Failed(failure)),
        };
        if !matches!(turn, Turn::Nobody) || ask_at.is_some() {
            self.facts.renew_claim(context)?;
        }
        match turn {
            _ if ask_at.is_some() => {
                let needs = self.facts.soak(context)
                    + self.set.spec.template.spec.start_allowance()
                    + 4 * metrics::scrape_gap(&context.policy.rollout);
                Ok(Next::wait(Activity::Verifying, "waiting for the metrics to pass twice")
                    .needing(needs)
                    .until(ask_at))
            }
            Turn::Evict(pod) => {
                Hold::unless_clear(self.unproven_roll(context, members, pod))?;
                let eviction = self.evict(context, pod, journal)?;
                // The controller takes the working pods, and the repair answers for their successors.
                if is_rolling {
                    members.with(State::Old).iter().for_each(|pod| journal.metrics.owe(context, pod.name()));
                }
                Ok(eviction)
            }
            Turn::Wait(pods) => Ok(self.wait_for(context, &pods)),
            Turn::Nobody => Ok(self.done(members)),
        }
    }

    fn unless_failed(&self, context: &StepContext, members: &Members, last: Option<&str>) -> Cleared {
        let (workload, Some(began)) = (&self.facts.workload, context.changed_at) else { return Ok(()) };
        let is_successor = |pod: &&Pod| Some(pod.name()) == last || pod.metadata.creation_timestamp >= Some(began);
        let successors = members.with(State::Unproven).into_iter().filter(is_successor);
        let clues: Vec<_> = successors.filter_map(|pod| workload.fatal_clue(pod, context.now)).collect();
        let refused = workload.refused().filter(|_| after(context.progress_at, SETTLING) <= context.now);
        let causes = Cause::grouped(clues.iter().flat_map(Clue::causes).chain(refused));
        let Some(first) = causes.first() else { return Ok(()) };
        let message = format!("the new revision fails: {}; {}", first.message, left_without(members));
        Err(Next::Failed(Failure { causes, ..Failure::new("PodsFailed", message) }))
    }

    fn wait_for(&self, context: &StepContext, pods: &[&Pod]) -> Next {
        let (workload, soak) = (&self.facts.workload, self.facts.soak(context));
        // What is wrong with a pod that this repair has not brought is not its failure, and is waited out without a timeout.
        let predates = |pod: &&Pod| {
            context.changed_at.is_none_or(|began| pod.metadata.creation_timestamp < Some(after(began, -SETTLING)))
        };
        let others: Vec<_> = pods.iter().copied().filter(predates).filter(|pod| !pod.is_ready()).collect();
        if let Err(hold) = Hold::unless_clear(self.troubles(&others)) {
            return hold.into();
        }
        let message = match names(pods).as_str() {
            "" => "waiting for the StatefulSet controller to create the next pod".to_owned(),
            names => format!("waiting for {names} to be updated, and Ready for {}", Span(soak)),
        };
        let soaked = pods.iter().filter_map(|pod| workload.soaked_at(pod, soak)).filter(|at| context.now < *at).min();
        let spec = &self.set.spec.template.spec;
        Next::wait(Activity::Verifying, message)
            .needing(soak + spec.grace_period() + spec.start_allowance())
            .until(soaked)
    }

    /// Once the broken pod's successor is Ready, the controller replaces the working pods, and nothing can stop it.
    fn unproven_roll(&self, context: &StepContext, members: &Members, broken: &Pod) -> Option<Cause> {
        let (working, soak) = (members.with(State::Old), self.facts.soak(context));
        let is_proved = members.with(State::Soaked).iter().any(|pod| pod.revision() == self.set.status.update_revision);
        let is_paced = self.facts.workload.min_ready_seconds() >= soak.as_secs();
        if self.set.spec.update_strategy.is_on_delete() || working.is_empty() || is_proved || is_paced {
            return None;
        }
        let message = format!(
            "once {} is replaced, the controller would at once roll {} to a revision that no pod has proved",
            broken.name(),
            names(&working)
        );
        let (ordinal, source) =
            (broken.ordinal().unwrap_or_default(), crate::objects::manager::source(&self.set.metadata));
        let cause = Cause::new(Reason::UnprovenChange, message)
            .advise(format!("Set minReadySeconds to {} {source}, so that each new pod soaks first.", soak.as_secs()));
        Some(cause.advise(format!(
            "Or set updateStrategy.rollingUpdate.partition to {ordinal} until that pod has proved the revision."
        )))
    }

    /// The node on which the successor is proved. Its volumes can be had on the old pod's own.
    fn node_for<'a>(&'a self, pod: &'a Pod) -> Result<&'a Node, Hold> {
        let workload = &self.facts.workload;
        let obstacles = |node: &Node| {
            let mut causes = self.facts.why_no_new_pod(node);
            if causes.is_empty() && (!node.is_ready() || node.spec.unschedulable) {
                causes.push(node_unavailable(node.name()).at([node.name()]));
            }
            causes
        };
        let own = workload.node(pod.node());
        let suits = |node: &&Node| self.set.spec.template.spec.selects(node) && obstacles(node).is_empty();
        // A pod that does not work has no place to lose, but one on a dead node would never finish terminating.
        let may_move = !pod.is_ready() && own.is_none_or(Node::is_ready);
        match own.into_iter().chain(workload.all_nodes().take_while(|_| may_move)).find(suits) {
            Some(node) => Ok(node),
            None => {
                Hold::unless_clear(own.into_iter().flat_map(obstacles))?;
                let cause = Cause::new(
                    Reason::NoMatchingNode,
                    format!("no node is known to take the successor of {}", pod.name()),
                );
                Err(cause.advise(workload.fix("Label or add a node, or loosen the rules")).into())
            }
        }
    }

    fn evict(&self, context: &StepContext, pod: &Pod, journal: &mut StatefulSetJournal) -> Cleared<Next> {
        let node = self.node_for(pod)?;
        let room = if node.name() == pod.node() { RoomScope::Node(node.name()) } else { RoomScope::NoNode };
        let (next, turn) = ((node, pod), &[(node, pod)]);
        let eviction = Eviction { next, batch: turn, turn, room, has_others_in_flight: false, is_first_proof: true };
        journal.probes.pulled.retain(|pulled| pulled == node.name());
        let working = pod.is_ready().then(|| node.name());
        journal.metrics.pass_before(context, &self.facts.metrics, working.into_iter())?;
        self.facts.preflight(context, &eviction, &mut journal.probes, || Ok(()), |_| Ok(()))?;
        if pod.is_ready() {
            journal.metrics.owe(context, pod.name());
        }

        journal.evicted = Some(Evicted {
            name: pod.name().to_owned(),
            uid: pod.metadata.uid.clone(),
            was_ready: pod.is_ready(),
            new_revision: self.set.status.update_revision.clone(),
            successor_uid: String::new(),
        });
        Ok(Next::Change(Write::evict(pod)))
    }

    fn done(&self, members: &Members) -> Next {
        let is_updated = |pod: &&&Pod| pod.revision() == self.set.status.update_revision;
        let proved = members.with(State::Soaked).iter().filter(is_updated).count();
        let message = format!("{proved} of {} run the new revision, and are Ready", count(members.total(), "pod"));
        match (proved, names(&members.with(State::Skipped)).as_str()) {
            (0, _) => Next::Superseded("no pod is left on which the new revision could be proved".to_owned()),
            (_, "") if proved < members.total() => {
                Next::Done(format!("{message}; the partition keeps the others as they are"))
            }
            (_, "") => Next::Done(message),
            (_, skipped) => Next::DoneInPart(format!("{message}; skipped, and still on an old revision: {skipped}")),
        }
    }

    pub fn timed_out(&self, context: &StepContext) -> Failure {
        let members = self.members(context);
        Failure {
            causes: self.troubles(&members.with(State::Unproven)),
            ..Failure::new("TimedOut", left_without(&members))
        }
    }
}

fn left_without(members: &Members) -> String {
    let unready: Vec<_> = members.pods.iter().map(|(pod, _)| *pod).filter(|pod| !pod.is_ready()).collect();
    match (names(&unready).as_str(), members.missing) {
        ("", 0) => "every pod is Ready for now".to_owned(),
        ("", missing) => format!("{} missing", count(missing, "pod")),
        (names, _) => format!("not Ready: {names}"),
    }
}
