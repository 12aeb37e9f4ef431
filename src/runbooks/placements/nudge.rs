//! `RetryWork` and `ResyncBinding`.
//!
//! Fleet's controllers wake only for a new generation. A nudge makes one without changing behaviour, by spelling the
//! default of `serverSideApplyConfig` the other way. The hub puts it back within a second.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Facts,
    diagnosis::Standing,
    manifests::reason_of,
    objects::{ApplyStrategy, Binding, MemberStatus, Work},
    stages::{Reason, Stage},
};
use crate::{
    api::{Action, Problem},
    cluster::{Resource, Truth, Write},
    runbooks::{Activity, Case, Failure, Order, Proposal, Step, Then, marker},
    text::{between, count, some_of},
};

/// Keeps the record small. The rest get their turn in the next repair.
const AT_MOST: usize = 40;
const RESULTS: [&str; 3] = ["Applied", "Available", "DiffReported"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    nudges: Vec<Nudge>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Nudge {
    member: String,
    name: String,
    /// The object's generation before the nudge.
    generation: i64,
    /// Its manifests were applied already, so the member's next word on their availability is its answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    was_applied: bool,
}

/// The marker's values.
#[derive(Serialize, Deserialize)]
struct Nudged {
    generation: i64,
}

pub trait Nudgeable: Resource {
    fn apply_strategy(&self) -> &ApplyStrategy;

    /// With `force` on, there is no other way to spell the same thing.
    fn can_be_nudged(&self) -> bool {
        !self.meta().is_deleting() && self.apply_strategy().server_side_apply_config.as_ref().is_none_or(|it| !it.force)
    }

    fn respelt(&self) -> Value {
        let config = if self.apply_strategy().server_side_apply_config.is_some() {
            Value::Null
        } else {
            json!({"force": false})
        };
        json!({"spec": {"applyStrategy": {"serverSideApplyConfig": config}}})
    }

    fn nudge(&self, order: &Order) -> Then {
        let patch = order.signature.mark(self.respelt(), Nudged { generation: self.meta().generation });
        order.signature.unless_taken(self.meta()).map_or_else(Then::Hold, |()| Then::Change(Write::patch(self, patch)))
    }

    /// On a dead member the hub never puts it back.
    fn take_back(&self, install: &str) -> Option<Write> {
        let Nudged { generation } = marker::ours(self.meta(), install, Problem::PlacementStuck)?;
        let still_stands = self.meta().generation == generation + 1;
        Some(Write::patch(self, marker::cleared(if still_stands { self.respelt() } else { json!({}) })))
    }
}

impl Nudgeable for Work {
    fn apply_strategy(&self) -> &ApplyStrategy {
        &self.spec.apply_strategy
    }
}

impl Nudgeable for Binding {
    fn apply_strategy(&self) -> &ApplyStrategy {
        &self.spec.apply_strategy
    }
}

impl Facts {
    fn nudges(&self, order: &Order) -> Vec<Nudge> {
        let of_member = |member: &MemberStatus| {
            let metas: Vec<_> = match order.action {
                Action::RetryWork => {
                    self.works_to_retry(member, order).into_iter().map(|work| &work.metadata).collect()
                }
                _ => self.binding_to_resync(member, order).into_iter().map(|binding| &binding.metadata).collect(),
            };
            let nudge = |meta: &crate::cluster::Meta| Nudge {
                member: member.cluster_name.clone(),
                name: meta.name.clone(),
                generation: meta.generation,
                was_applied: self.placement.first_open(member).is_some_and(|(stage, _)| stage == Stage::Available),
            };
            metas.into_iter().map(nudge).collect::<Vec<_>>()
        };
        self.placement.members().flat_map(of_member).take(AT_MOST).collect()
    }

    /// A nudge makes a binding look failed for a moment, and failed bindings jump the rollout's budget. So a healthy
    /// one is never touched.
    fn works_to_retry(&self, member: &MemberStatus, order: &Order) -> Vec<&Work> {
        let name = &member.cluster_name;
        let is_failing = match self.placement.first_open(member).filter(|(_, it)| it.status == Truth::False) {
            // Every update makes a workload unavailable for a while.
            Some((Stage::Available, _)) => self.is_at_rest(member, order.now),
            open => open.is_some_and(|(stage, _)| stage >= Stage::Applied),
        };
        let needs_a_person = |it| matches!(reason_of(it), Reason::ManifestDrifted | Reason::ManifestOwnedByOthers);
        let fits = is_failing
            && !self.placement.is_excused(member)
            && !member.failed_placements.iter().any(needs_a_person)
            && self.binding(name).is_some_and(|binding| !binding.is_done())
            && self.members.get(name).is_some_and(|it| it.is_alive(order.now));
        self.works(name).filter(|work| fits && work.failure(&RESULTS).is_some() && work.can_be_nudged()).collect()
    }

    /// Under the External strategy nothing would put the nudge back, and a staged run would fail on it.
    fn binding_to_resync(&self, member: &MemberStatus, order: &Order) -> Option<&Binding> {
        let name = &member.cluster_name;
        let fits = match (self.standing(member, order.now), self.placement.first_open(member)) {
            (Standing::Stale(_), _) | (Standing::Waiting(_), None) => self.is_at_rest(member, order.now),
            (Standing::Failing(_), Some((Stage::Overridden, condition))) => {
                between(&condition.message, "label key ", " ")
                    .is_none_or(|key| self.members.get(name).is_some_and(|it| it.metadata.label(key).is_some()))
            }
            _ => false,
        };
        self.binding(name).filter(|binding| fits && !self.placement.is_external() && binding.can_be_nudged())
    }

    pub(super) fn propose_nudges(&self, order: &Order) -> Result<Proposal, String> {
        let nudges = self.nudges(order);
        let (noun, wakes, misfit) = match order.action {
            Action::RetryWork => {
                ("Work", "the member's back-off ends", "no live member has a failing Work that a retry could cure")
            }
            _ => (
                "binding",
                "the hub looks again",
                "no binding under RollingUpdate is stale, or has an override that could apply now",
            ),
        };
        nudges.first().ok_or(misfit)?;
        let members = some_of(nudges.iter().map(|nudge| &nudge.member));
        let steps = vec![
            format!(
                "Raise the generation of {} without changing behaviour, so that {wakes}",
                count(nudges.len(), noun)
            ),
            format!("See every stage pass on {members}"),
        ];
        Ok(Proposal { steps, reversible: true, hold: order.signature.unless_taken(&self.placement.metadata).err() })
    }

    pub(super) fn nudge_all(&self, order: &Order, notes: &mut Notes) -> Step {
        if order.changed_at.is_none() {
            notes.nudges = if self.subject() == order.subject { self.nudges(order) } else { Vec::new() };
        }
        if notes.nudges.is_empty() {
            return Step::at(0, Then::Superseded("the placement changed".to_owned()));
        }
        // Only what is still as it was planned, and still fits, is nudged. A nudge that has landed no longer is.
        let fitting = self.nudges(order);
        let is_due = |it: &&Nudge| {
            fitting.iter().any(|now| (&now.member, &now.name, now.generation) == (&it.member, &it.name, it.generation))
        };
        let total = notes.nudges.len();
        if let Some((index, Nudge { member, name, .. })) =
            notes.nudges.iter().enumerate().find(|(_, nudge)| is_due(nudge))
        {
            let then = match order.action {
                Action::RetryWork => self.works(member).find(|work| work.name() == name).map(|work| work.nudge(order)),
                _ => self.binding(member).map(|binding| binding.nudge(order)),
            };
            return Step {
                stage: 0,
                count: Some((index, total)),
                then: then.unwrap_or(Then::Superseded("the placement changed".to_owned())),
            };
        }
        let pending: Vec<_> = notes.nudges.iter().filter(|nudge| !self.has_recovered(&nudge.member, order)).collect();
        let members = |nudges: &[&Nudge]| some_of(nudges.iter().map(|nudge| &nudge.member));
        let then = if pending.is_empty() {
            Then::Done(format!("every stage passes on {}", members(&notes.nudges.iter().collect::<Vec<_>>())))
        } else if pending.iter().all(|nudge| self.has_failed_again(nudge, order.action)) {
            Then::Failed(
                Failure::new(
                    "StillFailing",
                    format!(
                        "Fleet tried again on {}, and the cause is still there; remove it, and run `unsnag retry`",
                        members(&pending)
                    ),
                )
                .harmless(),
            )
        } else {
            Then::wait(Activity::Verifying, format!("waiting for {}", members(&pending)))
        };
        Step { stage: 1, count: Some((total - pending.len(), total)), then }
    }

    pub(super) fn has_recovered(&self, member: &str, order: &Order) -> bool {
        let placement = &self.placement;
        let passes = |status: &MemberStatus| {
            placement.first_open(status).is_none() && self.standing(status, order.now) == Standing::Well
        };
        placement.is_observed()
            && placement.member(member).is_some_and(passes)
            && self.binding(member).is_some_and(Binding::is_done)
            && self.works(member).all(Work::is_done)
    }

    fn has_failed_again(&self, nudge: &Nudge, action: Action) -> bool {
        match action {
            Action::RetryWork => self.works(&nudge.member).any(|work| {
                work.name() == nudge.name
                    && work.metadata.generation > nudge.generation
                    && work.failure(if nudge.was_applied { &RESULTS } else { &["Applied"] }).is_some()
            }),
            _ => self
                .binding(&nudge.member)
                .is_some_and(|it| it.metadata.generation > nudge.generation && it.failure(&["Overridden"]).is_some()),
        }
    }

    pub(super) fn take_back_nudge(&self, install: &str) -> Option<Write> {
        let of_works = self.works.values().flatten().find_map(|work| work.take_back(install));
        of_works.or_else(|| self.bindings.values().flatten().find_map(|binding| binding.take_back(install)))
    }
}
