//! The other pods of some nodes.

use std::{collections::BTreeMap, rc::Rc};

use crate::{
    cluster::Resource,
    objects::{Events, Node, Pod},
    runbooks::replace::owned,
};

#[derive(Default)]
pub struct Surroundings {
    /// By node. `None` where they may not be read.
    pub pods: BTreeMap<String, Option<Vec<Rc<Pod>>>>,
    /// By the uid of a pod in trouble, all pods of its application.
    pub siblings: BTreeMap<String, Vec<Rc<Pod>>>,
    /// By namespace, Warnings and then the others.
    pub events: BTreeMap<String, [Rc<Events>; 2]>,
}

impl Surroundings {
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> {
        self.pods.get(node).into_iter().flatten().flatten().map(Rc::as_ref)
    }

    /// Its last pods are leaving, and need their agents until they have. A cordon alone is no drain.
    pub fn is_draining(&self, node: &Node) -> bool {
        if !self.pods.contains_key(node.name()) {
            // There were too many such nodes to look into each.
            return node.is_retiring() || node.spec.unschedulable;
        }
        let mut movable = self.pods_on(node.name()).filter(|pod| pod.is_movable() && !owned::is_ours(pod));
        movable.any(|pod| node.is_retiring() || (node.spec.unschedulable && pod.metadata.is_deleting()))
    }
}
