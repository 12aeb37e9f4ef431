//! What a cluster has answered about each need.

use crate::{
    api::{Action, Mode, RemediationPolicy},
    engine::{RunbookId, gate::rules},
};

/// To diagnose a problem, or to run one of its actions.
pub type Need = (RunbookId, Option<Action>);

#[derive(Clone, Debug, PartialEq)]
pub struct Lack {
    pub reason: LackReason,
    /// Holds the remedy.
    pub message: String,
}

/// Why a policy is not Ready. The first is the one that explains the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum LackReason {
    Unreadable,
    AnotherPolicyUnreadable,
    #[strum(to_string = "OutdatedCRDs")]
    OutdatedCrds,
    HelmHook,
    UnknownTimeZone,
    DoesNotCompile,
    MissingRunbook,
    #[strum(to_string = "MissingCRD")]
    MissingCrd,
    MissingPermission,
    CannotRead,
}

#[derive(Default)]
pub struct Access {
    answers: Vec<(Need, Option<Lack>)>,
    /// A request was refused since the last review.
    pub was_refused: bool,
    /// For a managed cluster, when the oldest answer was asked for.
    pub since: Option<std::time::Instant>,
}

impl Access {
    pub fn forget(&mut self, id: &RunbookId) {
        self.answers.retain(|((known, _), _)| known != id);
    }

    pub fn has_any_lack(&self) -> bool {
        self.answers.iter().any(|(_, lack)| lack.is_some())
    }

    pub fn is_known(&self, need: &Need) -> bool {
        self.answers.iter().any(|(known, _)| known == need)
    }

    pub fn lack(&self, need: &Need) -> Option<&Lack> {
        self.answers.iter().find(|(known, _)| known == need)?.1.as_ref()
    }

    /// Returns whether the answer differs from the last.
    pub fn answer(&mut self, need: Need, lack: Option<Lack>) -> bool {
        let changed = self.lack(&need) != lack.as_ref();
        self.answers.retain(|(known, _)| *known != need);
        self.answers.push((need, lack));
        changed
    }
}

pub fn needs(policy: &RemediationPolicy) -> Vec<Need> {
    let repairs = policy.spec.mode != Mode::Observe;
    let of_rules = rules(&policy.spec).flat_map(|(id, rule)| {
        let actions = rule.actions.iter().filter(move |_| repairs).copied().map(Some);
        [None].into_iter().chain(actions).map(move |action| (id.clone(), action))
    });
    of_rules.collect()
}
