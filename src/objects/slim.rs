//! What is kept of each pod and node while a workload is followed. There can be tens of thousands.

use super::{
    Budget, Claim, Event, Quota, ReplicaSet, Revision,
    node::Node,
    pod::{Pod, TOKEN_VOLUME},
};
use crate::cluster::{Interner, Slim, Truth};

impl Slim for Pod {
    fn slim(&mut self, json: &str, interner: &mut Interner) {
        if !self.spec.node_name.is_empty() {
            self.spec.affinity.forget_nodes();
        }
        for volume in self.spec.volumes.iter_mut().filter(|volume| volume.name.starts_with(TOKEN_VOLUME)) {
            volume.name.truncate(TOKEN_VOLUME.len());
        }
        interner.intern(&mut self.spec.common);
        if let Some(owner) =
            self.metadata.controller().filter(|owner| matches!(&*owner.kind, "DaemonSet" | "StatefulSet"))
        {
            let key = format!("{} {} {}", owner.uid, self.revision(), self.is_ready());
            self.spec.sample = Some(interner.sample(key, json));
        }

        let status = &mut self.status;
        if status.conditions.is_true("Ready") {
            status.conditions.0.retain(|condition| condition.r#type == "Ready");
        }
        status.conditions.0.shrink_to_fit();
        // These times tell of a crash loop. In other pods they would only keep equal statuses apart.
        let statuses = status.init_container_statuses.iter_mut().chain(status.container_statuses.iter_mut());
        for state in statuses.filter(|it| it.restart_count == 0).map(|it| &mut it.state) {
            state.running.iter_mut().for_each(|running| running.started_at = None);
            let successes = state.terminated.iter_mut().filter(|exit| exit.exit_code == 0);
            successes.for_each(|exit| (exit.started_at, exit.finished_at) = (None, None));
        }
        interner.intern(&mut status.init_container_statuses);
        interner.intern(&mut status.container_statuses);
    }

    fn node_name(&self) -> &str {
        &self.spec.node_name
    }
}

impl Slim for Node {
    const HAS_HEARTBEATS: bool = true;

    fn slim(&mut self, _: &str, interner: &mut Interner) {
        let conditions = &mut self.status.conditions.0;
        conditions.retain(|condition| {
            condition.status != Truth::False || super::node::good_status(&condition.r#type) == Some(Truth::True)
        });
        conditions.shrink_to_fit();
        interner.intern(&mut self.status.allocatable);
    }
}

impl Slim for Budget {}
impl Slim for Claim {}
impl Slim for Event {}
impl Slim for Quota {}
impl Slim for ReplicaSet {}
impl Slim for Revision {}
