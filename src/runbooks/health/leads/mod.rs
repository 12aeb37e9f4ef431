//! Where an object's trouble may come from. Each lead rests on a field, a message or an owner, never on mere nearness.

mod blames;
mod mentions;
mod providers;
mod resolve;

use std::rc::Rc;

use super::{
    item::{Id, Item},
    kinds::{Reading, is_built_in, reading_of, shared_labels},
    references::Role,
    snapshot::Snapshot,
    status::Health,
    trouble::{Judge, Level, Trouble},
};
use crate::{api::Cause, cluster::Kind};

/// Kubernetes' own kinds that other objects commonly own or apply.
const COMMONLY_OWNED: [(&str, &str); 7] = [
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("", "PersistentVolumeClaim"),
    ("", "Service"),
    ("autoscaling", "HorizontalPodAutoscaler"),
];

/// How strongly a lead points. The strongest are tried first.
#[derive(Clone)]
pub enum Link {
    /// The trouble comes from there if that has any.
    Needs,
    /// It is the root, for this cause, unless it has trouble of its own that leads further.
    Blames(Rc<Cause>),
    /// It is the root for this cause, whatever else is wrong with it.
    EndsAt(Rc<Cause>),
    /// The trouble comes from there if that says more of why.
    Hints,
    /// The same, and it may come from what that owns in turn.
    Owns,
    /// An owner or a controller, for trouble that does not say why.
    Otherwise,
}

pub struct Lead {
    /// What lies before it, such as a Secret that does not exist.
    pub via: Vec<Id>,
    pub to: Id,
    pub link: Link,
    /// The position of the cause that it comes from.
    pub cause: Option<usize>,
}

impl Lead {
    fn new(to: &Id, link: Link) -> Self {
        Self { via: Vec::new(), to: to.clone(), link, cause: None }
    }

    fn through(mut self, id: &Id) -> Self {
        self.via.insert(0, id.clone());
        self
    }
}

impl Snapshot {
    /// A healthy object passes trouble on only as far as it has no status, or was reached as something owned.
    pub fn leads(&self, id: &Id, trouble: Option<&Trouble>, is_reached_as_owned: bool) -> Vec<Lead> {
        let mut leads = Vec::new();
        for (position, cause) in trouble.iter().flat_map(|it| &it.causes).enumerate() {
            leads.extend(self.blamed(id, cause).into_iter().map(|lead| Lead { cause: Some(position), ..lead }));
        }
        let Some(item) = self.item(id) else { return leads };
        let trouble = trouble.filter(|trouble| trouble.level != Level::Dependent);
        let is_read_whole = id.is_workload() || trouble.is_some_and(|it| it.judge == Judge::BuiltIn);
        if !is_read_whole {
            leads.extend(self.volume_of(item).into_iter().chain(self.left_in_namespace(item, trouble)));
            leads.extend(trouble.iter().flat_map(|it| &it.quotes).flat_map(|quote| self.mentioned(item, quote)));
            if trouble.is_some() || (item.status.health == Health::Silent && !is_built_in(&id.group)) {
                leads.extend(self.referred_to(item, trouble));
            }
            if trouble.is_some() || is_reached_as_owned {
                leads.extend(self.members(item, trouble.is_none_or(|it| !it.explains)));
            }
        }
        leads.extend(trouble.and(self.owner_of(item)).map(|owner| Lead::new(&owner.id, Link::Otherwise)));
        // An owner sums up all that it owns, so a name of it is no hint.
        let ancestors: Vec<_> = self.ancestors(item).map(|ancestor| &ancestor.id).collect();
        for lead in leads.iter_mut().filter(|lead| matches!(lead.link, Link::Hints) && ancestors.contains(&&lead.to)) {
            lead.link = Link::Otherwise;
        }
        // The nearest owner goes first, since the way down from a farther one is barred.
        leads.sort_by_key(|lead| {
            matches!(lead.link, Link::Otherwise).then(|| ancestors.iter().position(|id| **id == lead.to))
        });
        leads
    }

    fn referred_to(&self, item: &Item, trouble: Option<&Trouble>) -> Vec<Lead> {
        let mut leads = Vec::new();
        for reference in item.references.iter().filter(|reference| matches!(reference.role, Role::Needs | Role::Uses)) {
            match self.resolve(item, reference) {
                Some(id) if id.is("Secret") => {
                    leads.extend(self.makers(&id).iter().map(|maker| Lead::new(&maker.id, Link::Hints).through(&id)));
                }
                Some(id) => leads.push(Lead::new(&id, Link::Hints)),
                None => {}
            }
            leads.extend(trouble.into_iter().flat_map(|trouble| self.repositories(item, trouble, reference)));
        }
        // A hub keeps what belongs to a member in a namespace of that member's name.
        let is_its_member = |id: &&Id| {
            id.namespace.is_empty() && !is_built_in(&id.group) && shared_labels(&id.group, &item.id.group) >= 2
        };
        leads.extend(self.named(&item.id.namespace).iter().filter(is_its_member).map(|id| Lead::new(id, Link::Hints)));
        leads
    }

    /// What it owns. What a release has only applied may fail for its own reasons, and counts if the release gives none.
    fn members(&self, item: &Item, with_applied: bool) -> Vec<Lead> {
        let is_related = |kind: &&Rc<Kind>| {
            COMMONLY_OWNED.contains(&(&kind.group, &kind.name))
                || (!is_built_in(&kind.group)
                    && shared_labels(&kind.group, &item.id.group) >= 2
                    && reading_of(kind) == Reading::Judged)
        };
        if !is_built_in(&item.id.group) || item.as_applier().is_some() {
            let namespace = if item.target_namespace.is_empty() { &item.id.namespace } else { &item.target_namespace };
            let kinds =
                self.kinds.iter().filter(is_related).filter(|kind| !namespace.is_empty() || !is_built_in(&kind.group));
            kinds.for_each(|kind| drop(self.items_of(kind, namespace)));
        }
        let owned = self.owned_by(item).map(|item| &item.id).chain(self.assigned_to(item));
        owned.chain(self.applied_by(item).filter(|_| with_applied)).map(|id| Lead::new(id, Link::Owns)).collect()
    }

    /// From a claim to its volume, and from a volume to its attachments and to a driver's own object of its name.
    fn volume_of(&self, item: &Item) -> Vec<Lead> {
        let ids: Vec<_> = if item.id.is("PersistentVolumeClaim") {
            item.references
                .iter()
                .filter_map(|it| self.resolve(item, it))
                .filter(|id| id.is("PersistentVolume"))
                .collect()
        } else if item.id.is("PersistentVolume") {
            let attachments = self.all("storage.k8s.io", "VolumeAttachment", "").into_iter();
            let attachments =
                attachments.filter(|it| it.references.iter().any(|reference| reference.name == item.id.name));
            let of_drivers = self
                .kinds_called("volume")
                .flat_map(|kind| self.items_of(kind, ""))
                .filter(|it| it.id.name == item.id.name);
            of_drivers.chain(attachments).map(|item| item.id.clone()).collect()
        } else {
            Vec::new()
        };
        ids.iter().map(|id| Lead::new(id, Link::Needs)).collect()
    }

    /// A terminating namespace names the kinds that are left in it, as in `scaledobjects.keda.sh has 1 resource instances`.
    fn left_in_namespace(&self, item: &Item, trouble: Option<&Trouble>) -> Vec<Lead> {
        let quotes = trouble.iter().filter(|_| item.id.is("Namespace")).flat_map(|trouble| &trouble.quotes);
        let resources = quotes
            .flat_map(|quote| quote.split(" has "))
            .filter_map(|before| before.rsplit(' ').next()?.split_once('.'));
        let mut ids = Vec::new();
        for (plural, group) in resources {
            if plural == "pods" {
                ids.extend(self.pods(&item.id.name).into_iter().flatten().map(|pod| Id::for_pod(pod)));
            }
            for kind in self.kinds_called(plural).filter(|kind| kind.group == group && kind.name != "Pod") {
                ids.extend(self.items_of(kind, &item.id.name).map(|item| item.id.clone()));
            }
        }
        ids.iter().map(|id| Lead::new(id, Link::Needs)).collect()
    }
}
