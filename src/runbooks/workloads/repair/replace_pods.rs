//! `ReplacePods`: evicts old pods a few at a time, and leaves the DaemonSet untouched.

use super::{Cleared, Notes, Roll, cohort::Cohort, probe};
use crate::{
    cluster::{Resource, Write},
    runbooks::{Activity, Hold, Order, Then, after, seconds},
    text::some_of,
};

/// A budget's status trails the pod that has just become Ready.
const BUDGET_LAG: jiff::SignedDuration = seconds(10);

impl Roll {
    pub(super) fn replace(&self, order: &Order, cohort: &Cohort, notes: &mut Notes) -> (usize, Then) {
        let (Ok(then) | Err(then)) = self.next_eviction(order, cohort, &mut notes.probes);
        (usize::from(order.changed_at.is_some() || matches!(then, Then::Change(_))), then)
    }

    fn next_eviction(&self, order: &Order, cohort: &Cohort, probes: &mut probe::Notes) -> Cleared<Then> {
        if cohort.is_complete() {
            return Ok(self.done(cohort));
        }
        self.renew_claim(order)?;
        let mut turn = cohort.in_turn();
        let in_flight = cohort.in_flight().count();
        // The first pod goes only once every node is in a known state.
        let room = if order.changed_at.is_none() && in_flight > 0 {
            0
        } else {
            self.pace(order, cohort).saturating_sub(in_flight)
        };
        probes.pulled.retain(|pulled| turn.iter().any(|(node, _)| node.name() == pulled));
        turn.truncate(room.min(probe::AT_ONCE));
        let Some(&(node, old)) = turn.first() else {
            return Ok(if in_flight > 0 {
                self.await_successors(order, cohort, Activity::Verifying)
            } else {
                self.await_nodes(order, cohort)
            });
        };
        if !self.set.spec.update_strategy.is_on_delete() && self.unless_claimed(order).is_ok() {
            return Ok(Then::Superseded("the DaemonSet now rolls by itself".to_owned()));
        }
        self.may_begin(order, cohort)?;
        if let Some(cause) = self.budget_trouble(old) {
            let may_clear =
                in_flight > 0 || (order.changed_at.is_some() && order.now < after(order.progress_at, BUDGET_LAG));
            return Ok(if may_clear {
                Then::wait(Activity::Verifying, "waiting for the disruption budget")
            } else {
                Hold::from(cause).into()
            });
        }

        turn.retain(|(node, old)| !probes.pulled.contains(node.name()) && !self.unproven_images(old).is_empty());
        if turn.first().is_some_and(|(first, _)| first.name() == node.name()) {
            self.probe(order, &turn, probes)?;
            probes.pulled.extend(turn.iter().map(|(node, _)| node.name().to_owned()));
        }
        if let Some(write) = self.stray_probe(order.signature.install, &[]) {
            return Ok(Then::Tidy(write));
        }
        self.admitted(old)?;
        self.take_claim(order)?;
        Ok(Then::Change(Write::evict(old)))
    }

    /// Only dead nodes are left. They are reported, and no success is claimed.
    fn await_nodes(&self, order: &Order, cohort: &Cohort) -> Then {
        let hold = Hold::unless_clear(self.node_troubles(order, cohort)).err();
        hold.map_or_else(|| Then::wait(Activity::Verifying, "waiting for the nodes"), Then::Hold)
    }

    pub(super) fn await_successors(&self, order: &Order, cohort: &Cohort, activity: Activity) -> Then {
        let (soak, nodes) = (self.soak(order), some_of(cohort.in_flight().map(|post| post.node.name())));
        let message = match nodes.as_str() {
            "" => "waiting for the DaemonSet controller to replace the next pod".to_owned(),
            nodes => format!("waiting for the new pod on {nodes} to be Ready for {}", crate::api::Span(soak)),
        };
        let grace = self.set.spec.template.whole["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(30);
        let shutdown = cohort.shutdown(order.progress_at, seconds(grace.clamp(0, 86_400)));
        Then::wait(activity, message).needing(soak + shutdown).until(cohort.next_soaked())
    }
}
