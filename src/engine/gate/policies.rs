//! All the policies at one moment, with those that could not be read.

use std::{collections::BTreeMap, rc::Rc};

use kube::ResourceExt;

use crate::{
    api::{HoldReason, RemediationPolicy},
    cluster::Meta,
    engine::Hold,
};

/// Both lists are sorted by name.
#[derive(Clone, Debug, Default)]
pub struct Policies {
    pub readable: Vec<Rc<RemediationPolicy>>,
    pub unreadable: Vec<UnreadablePolicy>,
    /// For a managed cluster, its position in the rings of each readable policy, by the policy's name.
    pub rings: BTreeMap<String, usize>,
    /// Why nothing may be repaired in this cluster at present.
    pub stand_down: Option<String>,
    /// Why the operator itself repairs nothing at present. It still puts back what a repair has broken.
    pub no_repairs: Option<String>,
}

#[derive(Clone, Debug)]
pub struct UnreadablePolicy {
    pub metadata: Meta,
    pub why: String,
}

impl Policies {
    pub fn only(policy: RemediationPolicy) -> Self {
        Self { readable: vec![Rc::new(policy)], ..Self::default() }
    }

    /// A policy that cannot be read may be a freeze that outranks all the others.
    pub fn hold(&self) -> Option<Hold> {
        if let Some(why) = &self.stand_down {
            return Some(Hold::new(HoldReason::Suspended, why));
        }
        let UnreadablePolicy { metadata, why } = self.unreadable.first()?;
        let message = format!("no repair runs while policy {} cannot be read: {why}; fix or delete it", metadata.name);
        Some(Hold::new(HoldReason::Suspended, message))
    }

    pub fn hold_of_operator(&self) -> Option<Hold> {
        self.no_repairs.as_ref().map(|why| Hold::new(HoldReason::Suspended, why))
    }

    /// Whether the two differ in nothing but status.
    pub fn governs_like(&self, other: &Self) -> bool {
        let readable = |it: &Rc<RemediationPolicy>| (it.uid(), it.metadata.generation, it.annotations().clone());
        let unreadable = |it: &UnreadablePolicy| (it.metadata.uid.clone(), it.metadata.generation);
        (&self.rings, &self.stand_down, &self.no_repairs) == (&other.rings, &other.stand_down, &other.no_repairs)
            && self.readable.iter().map(readable).eq(other.readable.iter().map(readable))
            && self.unreadable.iter().map(unreadable).eq(other.unreadable.iter().map(unreadable))
    }
}
