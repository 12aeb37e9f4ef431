//! `RollingUpdate`: lets the DaemonSet controller roll, at the policy's pace and with `minReadySeconds` as the soak.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::{
    journal::{DaemonSetJournal, Patch},
    node_set::NodeSet,
    switch::{Afterwards, Settings, Switch},
};
use crate::{
    api::{Action, Waiver},
    cluster::{Resource, Write},
    engine::{Activity, Failure, Hold, Next, Step, StepContext, after, seconds},
    objects::{Pace, Pod, StrategyType, manager::Manager},
    runbooks::replace::{DaemonSetRepair, answers::RoomScope, facts::Cleared, probe, probe::Batch},
};

/// Covers times that are cut to whole seconds, and a controller whose clock is a little behind ours.
const CLOCK_MARGIN: jiff::SignedDuration = seconds(2);

/// The steps of the plan.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Check,
    Switch,
    Follow,
    SwitchBack,
}

impl From<Stage> for usize {
    fn from(stage: Stage) -> Self {
        stage as Self
    }
}

pub fn following_step(next: Next, node_set: &NodeSet) -> Step {
    Step::at(Stage::Follow, next).counting(node_set.soaked_count(), node_set.len())
}

impl DaemonSetRepair {
    pub fn restores_strategy(&self, context: &StepContext) -> bool {
        context.policy.rollout.restore_strategy.unwrap_or_else(|| Manager::of(&self.set.metadata).is_some())
    }

    /// Notes whether our patch still stands. If only part of it does, the write takes back the rest.
    pub fn notice_revert(&self, context: &StepContext, patch: &mut Patch) -> Option<Write> {
        let generation = self.set.metadata.generation;
        match context.signature.values::<Switch>(&self.set.metadata) {
            Some(switch) if self.set.spec.update_strategy.is_on_delete() || Settings::of(&self.set) != switch.set => {
                *patch = Patch::Reverted;
                return Some(switch.back(&self.set, Afterwards::OnDelete));
            }
            Some(_) => *patch = Patch::SentAt(generation - 1),
            None if matches!(*patch, Patch::SentAt(sent) if generation > sent) => *patch = Patch::Reverted,
            None => {}
        }
        None
    }

    /// Whether a step takes every node for done.
    pub fn is_last_step(action: Action, step: &Step) -> bool {
        matches!(step.next, Next::Done(_) | Next::DoneInPart(_))
            || (action == Action::RollingUpdate && step.stage == usize::from(Stage::SwitchBack))
    }

    pub fn roll(&self, context: &StepContext, node_set: &NodeSet, journal: &mut DaemonSetJournal) -> Step {
        let switch = context.signature.values::<Switch>(&self.set.metadata);
        let follow = |next| following_step(next, node_set);
        let is_settled = node_set.in_flight().next().is_none();
        match switch {
            Some(switch) if node_set.is_complete() => {
                journal.patch = Patch::TakenBack;
                let afterwards = if self.restores_strategy(context) || node_set.soaked_count() == 0 {
                    Afterwards::OnDelete
                } else {
                    Afterwards::KeepRolling
                };
                Step::at(Stage::SwitchBack, Next::Cleanup(switch.back(&self.set, afterwards)))
            }
            None if node_set.is_complete() => Step::at(Stage::SwitchBack, self.done(node_set, &journal.node_check)),
            Some(_) if node_set.skipped().next().is_some() => {
                follow(Next::Superseded("a node is now to be skipped".to_owned()))
            }
            // If that node were now deleted, the controller would go straight on to the next.
            Some(switch) if node_set.replaced_in_flight().any(|entry| entry.node.is_silent()) => {
                journal.patch = Patch::TakenBack;
                follow(Next::Cleanup(switch.back(&self.set, Afterwards::OnDelete)))
            }
            Some(_) => match Hold::unless_clear(self.node_troubles(context, node_set)) {
                Ok(()) => follow(self.await_successors(context, node_set, Activity::Acting)),
                Err(hold) => follow(hold.into()),
            },
            None if !is_settled => {
                Step::at(Stage::Check, self.await_successors(context, node_set, Activity::Verifying))
            }
            None if !self.set.spec.update_strategy.is_on_delete() && self.facts.unless_claimed(context).is_ok() => {
                Step::at(Stage::Check, Next::Superseded("the DaemonSet now rolls by itself".to_owned()))
            }
            None if journal.patch == Patch::Reverted => {
                let owner =
                    Manager::of(&self.set.metadata).map_or("its owner".to_owned(), |manager| manager.to_string());
                let message = format!(
                    "{owner} put the update strategy back, and unsnag does not fight it; ReplacePods needs no patch"
                );
                follow(Next::Failed(Failure::new("Reverted", message).harmless()))
            }
            None => match self.ready_to_switch(context, node_set, journal) {
                Ok(()) => {
                    journal.patch = Patch::SentAt(self.set.metadata.generation);
                    Step::at(Stage::Switch, Next::Change(self.switch(context)))
                }
                Err(first) => Step::at(Stage::Check, first),
            },
        }
    }

    fn ready_to_switch(&self, context: &StepContext, node_set: &NodeSet, journal: &mut DaemonSetJournal) -> Cleared {
        let DaemonSetJournal { probes, node_check, metrics, .. } = journal;
        self.fits(context, node_set).map_err(Next::Superseded)?;
        self.may_begin(context, node_set)?;
        let turn = node_set.in_turn();
        let (nodes, rival_on) = (Vec::from_iter(turn.iter().map(|(node, _)| node.name())), self.rival_test(context));
        nodes.iter().find_map(|node| rival_on(node)).map_or(Ok(()), Err)?;
        let prove = || {
            self.facts
                .prove(context, &turn, RoomScope::EveryNode)
                .and_then(|_| self.can_restore(context, node_set, &turn))
        };
        if self.facts.probes.is_empty() && probes.pulled_through.is_none() && probes.setback.is_none() {
            prove()?;
        }

        // The controller takes an old pod that is younger than minReadySeconds for unavailable, and deletes all such at once.
        let soak = self.facts.soak(context);
        let youngest = turn.iter().filter_map(|(_, old)| old.ready_since()).max().filter(|_| !soak.is_zero());
        if let Some(old_enough) = youngest.map(|since| after(since, soak + CLOCK_MARGIN)).filter(|at| context.now < *at)
        {
            let message = "waiting for the old pods to have been Ready for as long as the soak";
            return Err(Next::wait(Activity::Checking, message).needing(soak + CLOCK_MARGIN).until(Some(old_enough)));
        }

        let working = turn.iter().filter(|(_, old)| old.is_ready()).map(|(node, _)| node.name());
        metrics.pass_before(context, &self.facts.metrics, working)?;

        // The controller chooses the order, so every node is probed before the first pod goes.
        let is_unprobed =
            |name| Some(name) > probes.pulled_through.as_deref() && !context.policy.rollout.waives(Waiver::Probe);
        let mut pods: Vec<_> = turn.iter().copied().filter(|(node, _)| is_unprobed(node.name())).collect();
        pods.sort_by_key(|(node, _)| node.name());
        for batch in pods.chunks(probe::AT_ONCE) {
            self.facts.probe(context, &Batch { pods: batch, turn: &turn }, probes)?;
            probes.pulled_through = batch.last().map(|(node, _)| node.name().to_owned());
        }
        let mut pods: Vec<_> =
            turn.iter().copied().filter(|(node, _)| node.name() > node_check.network.through.as_str()).collect();
        pods.sort_by_key(|(node, _)| node.name());
        for batch in pods.chunks(probe::AT_ONCE) {
            let is_of_batch = |probe: &&Pod| batch.iter().any(|(node, _)| node.name() == probe.node());
            let keep: Vec<_> =
                self.facts.probes.iter().filter(is_of_batch).map(|probe| probe.metadata.name.clone()).collect();
            self.facts.stray_probe(context, &keep).map_or(Ok(()), |write| Err(Next::Cleanup(write)))?;
            self.probe_network_before(context, batch, &mut node_check.network, probes)?;
        }

        self.facts.clear_probes(context, probes)?;
        prove()?;
        self.claim_nodes(context, &nodes)
    }

    /// Writes the whole `rollingUpdate` block, so that a value that lay dormant under OnDelete cannot take effect.
    fn switch(&self, context: &StepContext) -> Write {
        let pace = Pace {
            max_unavailable: Some(context.policy.rollout.max_unavailable.clone()),
            max_surge: Some(IntOrString::Int(0)),
            partition: None,
        };
        let set = Settings { rolling_update: Some(pace), min_ready_seconds: self.facts.soak(context).as_secs() };
        let spec = json!({
            "updateStrategy": {"type": StrategyType::RollingUpdate, "rollingUpdate": set.rolling_update},
            "minReadySeconds": set.min_ready_seconds,
        });
        Write::patch(
            &self.set,
            context.signature.mark(json!({"spec": spec}), Switch { old: Settings::of(&self.set), set }),
        )
    }
}
