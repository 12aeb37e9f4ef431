//! `RollingUpdate`: lets the DaemonSet controller roll, at the policy's pace and with `minReadySeconds` as the soak.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cleared, Roll, cohort::Cohort, probe};
use crate::{
    cluster::{FIELD_MANAGER, Resource, Write},
    runbooks::{
        Activity, Failure, Hold, Order, Then, after, marker, seconds,
        workloads::{
            manager::Manager,
            objects::{Pace, StrategyType},
        },
    },
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// Covers times that are cut to whole seconds, and a controller whose clock is a little behind ours.
const CLOCK_MARGIN: jiff::SignedDuration = seconds(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    patch: Patch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Patch {
    #[default]
    NotSent,
    /// On its way to, or in force on, a later generation than this.
    SentAt(i64),
    TakenBack,
    Reverted,
}

/// The marker's values. What we set is kept beside the old, to tell whether someone has changed it since.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Switch {
    old: Settings,
    set: Settings,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    rolling_update: Option<Pace>,
    min_ready_seconds: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Afterwards {
    OnDelete,
    KeepRolling,
}

impl Roll {
    pub(super) fn restores_strategy(&self, order: &Order) -> bool {
        order.policy.rollout.restore_strategy.unwrap_or_else(|| Manager::of(&self.set.metadata).is_some())
    }

    fn settings(&self) -> Settings {
        let spec = &self.set.spec;
        Settings {
            rolling_update: spec.update_strategy.rolling_update.clone(),
            min_ready_seconds: spec.min_ready_seconds,
        }
    }

    /// Notes whether our patch still stands. If only part of it does, the write takes back the rest.
    pub(super) fn notice_revert(&self, order: &Order, notes: &mut Notes) -> Option<Write> {
        let generation = self.set.metadata.generation;
        match order.signature.values::<Switch>(&self.set.metadata) {
            Some(switch) if self.set.spec.update_strategy.is_on_delete() || self.settings() != switch.set => {
                notes.patch = Patch::Reverted;
                return Some(self.switch_back(&switch, Afterwards::OnDelete));
            }
            Some(_) => notes.patch = Patch::SentAt(generation - 1),
            None if matches!(notes.patch, Patch::SentAt(sent) if generation > sent) => notes.patch = Patch::Reverted,
            None => {}
        }
        None
    }

    pub(super) fn roll(&self, order: &Order, cohort: &Cohort, notes: &mut super::Notes) -> (usize, Then) {
        let switch = order.signature.values::<Switch>(&self.set.metadata);
        let is_settled = cohort.in_flight().next().is_none();
        match switch {
            Some(switch) if cohort.is_complete() => {
                notes.strategy.patch = Patch::TakenBack;
                let afterwards =
                    if self.restores_strategy(order) { Afterwards::OnDelete } else { Afterwards::KeepRolling };
                (3, Then::Tidy(self.switch_back(&switch, afterwards)))
            }
            None if cohort.is_complete() => (3, self.done(cohort)),
            Some(_) => match Hold::unless_clear(self.node_troubles(order, cohort)) {
                Ok(()) => (2, self.await_successors(order, cohort, Activity::Acting)),
                Err(hold) => (2, hold.into()),
            },
            None if !is_settled => (0, self.await_successors(order, cohort, Activity::Verifying)),
            None if !self.set.spec.update_strategy.is_on_delete() && self.unless_claimed(order).is_ok() => {
                (0, Then::Superseded("the DaemonSet now rolls by itself".to_owned()))
            }
            None if notes.strategy.patch == Patch::Reverted => {
                let owner =
                    Manager::of(&self.set.metadata).map_or("its owner".to_owned(), |manager| manager.to_string());
                let message = format!(
                    "{owner} put the update strategy back, and unsnag does not fight it; ReplacePods needs no patch"
                );
                (2, Then::Failed(Failure::new("Reverted", message).harmless()))
            }
            None => match self.ready_to_switch(order, cohort, &mut notes.probes) {
                Ok(()) => {
                    notes.strategy.patch = Patch::SentAt(self.set.metadata.generation);
                    (1, Then::Change(self.switch(order)))
                }
                Err(first) => (0, first),
            },
        }
    }

    fn ready_to_switch(&self, order: &Order, cohort: &Cohort, probes: &mut probe::Notes) -> Cleared {
        self.propose(order).map_err(Then::Superseded)?.hold.map_or(Ok(()), Err)?;
        let turn = cohort.in_turn();

        // The controller takes an old pod that is younger than minReadySeconds for unavailable, and deletes all such at once.
        let soak = self.soak(order);
        let youngest = turn.iter().filter_map(|(_, old)| old.ready_since()).max().filter(|_| !soak.is_zero());
        if let Some(old_enough) = youngest.map(|since| after(since, soak + CLOCK_MARGIN)).filter(|at| order.now < *at) {
            let message = "waiting for the old pods to have been Ready for as long as the soak";
            return Err(Then::wait(Activity::Checking, message).needing(soak + CLOCK_MARGIN).until(Some(old_enough)));
        }

        let mut sites: Vec<_> = turn.iter().copied().filter(|(_, old)| !self.unproven_images(old).is_empty()).collect();
        sites.sort_by_key(|(node, _)| node.name());
        let mut sampled = BTreeSet::new();
        sites.retain(|(node, old)| {
            self.is_node_local(old) || sampled.insert((node.platform(), self.unproven_images(old)))
        });
        sites.retain(|(node, _)| Some(node.name()) > probes.pulled_through.as_deref());
        for batch in sites.chunks(probe::AT_ONCE) {
            self.probe(order, batch, probes)?;
            probes.pulled_through = batch.last().map(|(node, _)| node.name().to_owned());
        }
        if let Some(write) = self.stray_probe(order.signature.install, &[]) {
            return Err(Then::Tidy(write));
        }
        turn.iter().try_for_each(|(_, old)| self.admitted(old))
    }

    /// Writes the whole `rollingUpdate` block, so that a value that lay dormant under OnDelete cannot take effect.
    fn switch(&self, order: &Order) -> Write {
        let pace = Pace {
            max_unavailable: Some(order.policy.rollout.max_unavailable.clone()),
            max_surge: Some(IntOrString::Int(0)),
        };
        let set = Settings { rolling_update: Some(pace), min_ready_seconds: self.soak(order).as_secs() };
        let spec = json!({
            "updateStrategy": {"type": StrategyType::RollingUpdate, "rollingUpdate": set.rolling_update},
            "minReadySeconds": set.min_ready_seconds,
        });
        Write::patch(&self.set, order.signature.mark(json!({"spec": spec}), Switch { old: self.settings(), set }))
    }

    fn switch_back(&self, Switch { old, set }: &Switch, afterwards: Afterwards) -> Write {
        let now = self.settings();
        let mut spec = json!({});
        if now.min_ready_seconds == set.min_ready_seconds {
            spec["minReadySeconds"] = json!(Some(old.min_ready_seconds).filter(|seconds| *seconds != 0));
        }
        // An owner who has applied RollingUpdate since holds the field too, and means it.
        let is_adopted = !self.set.spec.update_strategy.is_on_delete()
            && self
                .set
                .metadata
                .managers_of(&["spec", "updateStrategy", "type"])
                .any(|manager| manager != FIELD_MANAGER);
        if afterwards == Afterwards::OnDelete && !is_adopted {
            spec["updateStrategy"]["type"] = json!(StrategyType::OnDelete);
            if now.rolling_update == set.rolling_update {
                spec["updateStrategy"]["rollingUpdate"] = json!(old.rolling_update);
            }
        }
        Write::patch(&self.set, marker::cleared(json!({"spec": spec})))
    }

    pub(super) fn restore(&self, install: &str, notes: &mut Notes) -> Option<Write> {
        let meta = &self.set.metadata;
        if let Some(switch) = marker::ours::<Switch>(meta, install, self.problem) {
            if notes.patch != Patch::Reverted {
                notes.patch = Patch::TakenBack;
            }
            return Some(self.switch_back(&switch, Afterwards::OnDelete));
        }
        // While we are listed as a manager of these fields, the next server-side apply that changes them conflicts.
        let others = meta.managed_fields.iter().filter(|it| it.manager != FIELD_MANAGER);
        let entry = |it: &crate::cluster::Manager| {
            it.entry.clone().into_iter().chain([("manager".to_owned(), json!(it.manager))]).collect()
        };
        let others: Vec<Value> = others.map(entry).collect();
        let is_listed =
            others.len() < meta.managed_fields.len() && notes.patch != Patch::NotSent && !marker::is_marked(meta);
        // To the API server, an empty list means no change, and one empty entry means none.
        let entries = if others.is_empty() { vec![json!({})] } else { others };
        is_listed.then(|| Write::patch(&self.set, json!({"metadata": {"managedFields": entries}})))
    }
}
