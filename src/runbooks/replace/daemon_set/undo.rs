//! Takes back all that a repair can leave on a DaemonSet.

use super::{
    node_claims::release_nodes,
    switch::{Afterwards, Switch, give_up_ownership},
};
use crate::{
    api::Action,
    cluster::{Reader, Write},
    engine::{StepContext, Undo, UndoRequest, marker},
    objects::DaemonSet,
    runbooks::replace::{DaemonSetRepair, Probes, undo_beside},
};

/// The switch goes first and alone, since the DaemonSet controller replaces pods for as long as it stands.
pub async fn undo_daemon_set(reader: &Reader, set: &DaemonSet, probes: Probes, request: &UndoRequest<'_>) -> Undo {
    let of_set = request.marker_values::<Switch>(&set.metadata).map(|switch| match switch {
        Some(switch) => Some(switch.back(set, Afterwards::OnDelete)),
        None if marker::is_marked(&set.metadata) || request.action == Some(Action::ReplacePods) => None,
        None => give_up_ownership(set),
    });
    let beside = async {
        let nodes = async { Undo::of([release_nodes(reader, &set.metadata.path(), request).await]) };
        undo_beside(reader, &set.metadata, probes, request).await.and(nodes).await
    };
    Undo::of([of_set]).and(beside).await
}

impl DaemonSetRepair {
    /// What is left to clear away when this DaemonSet is done and a larger repair goes on.
    pub fn cleanup(&self, context: &StepContext) -> Option<Write> {
        let has_switched = context.action == Action::RollingUpdate && !marker::is_marked(&self.set.metadata);
        let ownership = give_up_ownership(&self.set).filter(|_| has_switched);
        ownership
            .or_else(|| self.facts.stray_probe(context, &[]))
            .or_else(|| self.facts.own_claim(context).map(Write::delete_unchanged))
            .or_else(|| self.give_up_nodes(context))
    }
}
