//! What the hub knows of its clusters and its policies.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use crate::{
    api::{ClusterId, Target},
    cluster::{ApiError, LiveCluster},
    engine::gate::Policies,
    inventory::{Feed, Inventory, ManagedCluster},
    operator::{
        access::{Lack, LackReason},
        lifecycle::Lifecycle,
        policies::{PolicyKind, PolicySet},
        records::RecordClient,
        settings::Settings,
        targets::TargetCluster,
        wakeups::Wakeups,
    },
};
use tokio::{
    sync::{Mutex, Notify},
    task::JoinSet,
};

pub struct Member {
    pub cluster: Rc<TargetCluster>,
    pub entry: ManagedCluster,
    /// No source has it any more. It stays, with its last credential, for as long as that can undo a repair.
    pub is_gone: bool,
    /// By policy, the object in another namespace that would have put it in an earlier ring.
    pub conflicts: BTreeMap<String, String>,
    /// Its one task ends when this is dropped.
    pub link: JoinSet<()>,
}

/// What the hub keeps for one policy.
#[derive(Default)]
pub struct PolicyProofs {
    pub uid: String,
    pub ledger: crate::engine::gate::Ledger,
    pub changes: Vec<crate::api::ChangeStatus>,
    /// By target, how its rings stood when its waiting records were last woken.
    pub outlines: BTreeMap<String, String>,
}

pub struct Hub {
    pub(super) settings: Rc<Settings>,
    pub(super) records: Rc<RecordClient>,
    pub(super) wakeups: Wakeups,
    pub(super) lifecycle: Rc<Lifecycle>,
    /// Managed clusters share its writer and its pool.
    pub(super) local: LiveCluster,
    /// The hub's own, by which it is never taken for a managed cluster.
    pub(super) uid: String,
    pub(super) policies: RefCell<PolicySet>,
    /// The policies that the members were last worked out from.
    pub(super) grouped_by: RefCell<Policies>,
    /// The clusters that a ring selects, or that have an open record.
    pub(super) members: RefCell<BTreeMap<ClusterId, Member>>,
    pub(super) inventory: RefCell<Inventory>,
    /// By the name of the policy.
    pub(super) proofs: RefCell<BTreeMap<String, PolicyProofs>>,
    /// By feed and namespace. A feed is absent until it has answered.
    pub(super) feeds: RefCell<BTreeMap<(Feed, String), Result<(), ApiError>>>,
    /// Why a source has not brought its first list.
    pub(super) first_error: RefCell<Option<ApiError>>,
    /// Whether the members have been worked out from whole lists. Rings would be wrong on part of one.
    pub(super) is_listed: Cell<bool>,
    pub(super) is_stale: Cell<bool>,
    pub(super) changed: Notify,
    /// Repairs that begin together take turns to confirm earlier rings, and so share the answers.
    pub(super) confirming: Mutex<()>,
}

impl Hub {
    pub fn new(
        uid: String,
        settings: Rc<Settings>,
        records: Rc<RecordClient>,
        wakeups: Wakeups,
        local: LiveCluster,
        lifecycle: Rc<Lifecycle>,
    ) -> Self {
        let (grouped_by, members, inventory, feeds, is_listed, is_stale, changed, confirming, proofs) =
            Default::default();
        let policies = RefCell::new(PolicySet::new(PolicyKind::MultiCluster));
        Self {
            settings,
            records,
            wakeups,
            lifecycle,
            first_error: RefCell::default(),
            local,
            uid,
            policies,
            grouped_by,
            members,
            inventory,
            feeds,
            is_listed,
            is_stale,
            changed,
            confirming,
            proofs,
        }
    }

    /// Whatever clusters they select.
    pub fn policies(&self) -> Policies {
        self.policies.borrow().all()
    }

    pub fn cluster(&self, id: &ClusterId) -> Option<Rc<TargetCluster>> {
        Some(self.members.borrow().get(id)?.cluster.clone())
    }

    pub fn clusters(&self) -> Vec<Rc<TargetCluster>> {
        self.members.borrow().values().map(|member| member.cluster.clone()).collect()
    }

    /// The object on the hub that stands for a cluster.
    pub fn object_of(&self, id: &ClusterId) -> Option<Target> {
        Some(self.members.borrow().get(id)?.entry.object.clone())
    }

    pub fn is_listed(&self) -> bool {
        self.is_listed.get()
    }

    /// `None` while some may not be seen.
    pub fn cluster_count(&self) -> Option<usize> {
        (self.is_listed() && self.why_incomplete().is_none()).then(|| self.members.borrow().len())
    }

    pub fn has_lost(&self, cluster: &ClusterId) -> bool {
        self.is_listed() && self.why_incomplete().is_none() && !self.members.borrow().contains_key(cluster)
    }

    /// Why a source cannot be read.
    pub fn lack(&self) -> Option<Lack> {
        let missing_crd = || {
            let error = self.feeds.borrow().values().find_map(|state| state.clone().err())?;
            Some(Lack {
                reason: LackReason::MissingCrd,
                message: format!("{error}; take its source out of clusters.sources"),
            })
        };
        let unlisted = || {
            let error = self.first_error.borrow().clone().filter(|_| !self.is_listed())?;
            Some(Lack {
                reason: LackReason::CannotRead,
                message: format!("the hub's clusters cannot be listed: {error}"),
            })
        };
        self.why_incomplete()
            .map(|message| Lack { reason: LackReason::MissingPermission, message })
            .or_else(missing_crd)
            .or_else(unlisted)
    }

    /// Set while there may be clusters, or pauses of them, that we cannot see.
    pub(super) fn why_incomplete(&self) -> Option<String> {
        self.feeds.borrow().values().find_map(|state| match state {
            Ok(()) | Err(ApiError::NotServed(_)) => None,
            Err(error) => Some(format!("no repair runs while the hub's clusters cannot be listed: {error}")),
        })
    }

    pub(super) fn mark_stale(&self) {
        self.is_stale.set(true);
        self.changed.notify_one();
    }
}
