//! `RetryWork` and `ResyncBinding`.
//!
//! Fleet's controllers wake only for a new generation. A nudge makes one without changing behaviour, by spelling the
//! default of `serverSideApplyConfig` the other way. The hub puts it back within a second.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    diagnosis::Standing,
    facts::Facts,
    manifests::reason_of,
    objects::{ApplyStrategy, Binding, MemberStatus, Work},
    stages::{Reason, Stage},
};
use crate::{
    api::Action,
    cluster::{ReadError, Resource, Truth, Write},
    engine::{Activity, Failure, Next, Proposal, Repair, Step, StepContext, Undo, UndoRequest, marker},
    text::{between, count, some_of},
};

/// Keeps the record small. The rest get their turn in the next repair.
const AT_MOST: usize = 40;
const RESULTS: [&str; 3] = ["Applied", "Available", "DiffReported"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NudgeJournal {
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

/// The steps of the plan.
#[derive(Clone, Copy, PartialEq)]
enum PlanStage {
    Nudge,
    Verify,
}

impl From<PlanStage> for usize {
    fn from(stage: PlanStage) -> Self {
        stage as Self
    }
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

    fn nudge(&self, context: &StepContext) -> Next {
        let patch = context.signature.mark(self.respelt(), Nudged { generation: self.meta().generation });
        context
            .signature
            .unless_taken(self.meta())
            .map_or_else(Next::Hold, |()| Next::Change(Write::patch(self, patch)))
    }

    /// On a dead member the hub never puts it back.
    fn take_back(&self, request: &UndoRequest) -> Result<Option<Write>, ReadError> {
        let Some(Nudged { generation }) = request.marker_values(self.meta())? else { return Ok(None) };
        let still_stands = self.meta().generation == generation + 1;
        Ok(Some(Write::patch(self, marker::cleared(if still_stands { self.respelt() } else { json!({}) }))))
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
    fn nudges(&self, context: &StepContext) -> Vec<Nudge> {
        let of_member = |member: &MemberStatus| {
            let metas: Vec<_> = match context.action {
                Action::RetryWork => {
                    self.works_to_retry(member, context).into_iter().map(|work| &work.metadata).collect()
                }
                _ => self.binding_to_resync(member, context).into_iter().map(|binding| &binding.metadata).collect(),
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
    fn works_to_retry(&self, member: &MemberStatus, context: &StepContext) -> Vec<&Work> {
        let name = &member.cluster_name;
        let is_failing = match self.placement.first_open(member).filter(|(_, it)| it.status == Truth::False) {
            // Every update makes a workload unavailable for a while.
            Some((Stage::Available, _)) => self.is_at_rest(member, context.now),
            open => open.is_some_and(|(stage, _)| stage >= Stage::Applied),
        };
        let needs_a_person = |it| matches!(reason_of(it), Reason::ManifestDrifted | Reason::ManifestOwnedByOthers);
        let fits = is_failing
            && !self.placement.is_excused(member)
            && !member.failed_placements.iter().any(needs_a_person)
            && self.binding(name).is_some_and(|binding| !binding.is_done())
            && self.members.get(name).is_some_and(|it| it.is_alive(context.now));
        self.works(name).filter(|work| fits && work.failure(&RESULTS).is_some() && work.can_be_nudged()).collect()
    }

    /// Under the External strategy nothing would put the nudge back, and a staged run would fail on it.
    fn binding_to_resync(&self, member: &MemberStatus, context: &StepContext) -> Option<&Binding> {
        let name = &member.cluster_name;
        let fits = match (self.standing(member, context.now), self.placement.first_open(member)) {
            (Standing::Stale(_), _) | (Standing::Waiting(_), None) => self.is_at_rest(member, context.now),
            (Standing::Failing(_), Some((Stage::Overridden, condition))) => {
                between(&condition.message, "label key ", " ")
                    .is_none_or(|key| self.members.get(name).is_some_and(|it| it.metadata.label(key).is_some()))
            }
            _ => false,
        };
        self.binding(name).filter(|binding| fits && !self.placement.is_external() && binding.can_be_nudged())
    }

    pub(super) fn propose_nudges(&self, context: &StepContext) -> Result<Proposal, String> {
        let nudges = self.nudges(context);
        let (noun, wakes, misfit) = match context.action {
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
        Ok(Proposal {
            changes: Vec::new(),
            steps,
            reversible: true,
            hold: context.signature.unless_taken(&self.placement.metadata).err(),
        })
    }

    pub(super) fn nudge_all(&self, context: &StepContext, journal: &mut NudgeJournal) -> Step {
        if context.changed_at.is_none() {
            journal.nudges = if self.subject() == context.subject { self.nudges(context) } else { Vec::new() };
        }
        if journal.nudges.is_empty() {
            return Step::first(Next::Superseded("the placement changed".to_owned()));
        }
        // Only what is still as it was planned, and still fits, is nudged. A nudge that has landed no longer is.
        let fitting = self.nudges(context);
        let is_due = |it: &&Nudge| {
            fitting.iter().any(|now| (&now.member, &now.name, now.generation) == (&it.member, &it.name, it.generation))
        };
        let total = journal.nudges.len();
        if let Some((index, Nudge { member, name, .. })) =
            journal.nudges.iter().enumerate().find(|(_, nudge)| is_due(nudge))
        {
            let next = match context.action {
                Action::RetryWork => {
                    self.works(member).find(|work| work.name() == name).map(|work| work.nudge(context))
                }
                _ => self.binding(member).map(|binding| binding.nudge(context)),
            };
            let next = next.unwrap_or(Next::Superseded("the placement changed".to_owned()));
            return Step::at(PlanStage::Nudge, next).counting(index, total);
        }
        let pending: Vec<_> =
            journal.nudges.iter().filter(|nudge| !self.has_recovered(&nudge.member, context)).collect();
        let members = |nudges: &[&Nudge]| some_of(nudges.iter().map(|nudge| &nudge.member));
        let next = if pending.is_empty() {
            Next::Done(format!("every stage passes on {}", members(&journal.nudges.iter().collect::<Vec<_>>())))
        } else if pending.iter().all(|nudge| self.has_failed_again(nudge, context.action)) {
            Next::Failed(
                Failure::new(
                    "StillFailing",
                    format!(
                        "Fleet tried again on {}, and the cause is still there; remove it, and then retry",
                        members(&pending)
                    ),
                )
                .harmless(),
            )
        } else {
            Next::wait(Activity::Verifying, format!("waiting for {}", members(&pending)))
        };
        Step::at(PlanStage::Verify, next).counting(total - pending.len(), total)
    }

    pub(super) fn has_recovered(&self, member: &str, context: &StepContext) -> bool {
        let placement = &self.placement;
        let passes = |status: &MemberStatus| {
            placement.first_open(status).is_none() && self.standing(status, context.now) == Standing::Healthy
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
}

pub fn undo<T: Nudgeable>(objects: Result<Vec<T>, ReadError>, request: &UndoRequest) -> Undo {
    match objects {
        Ok(objects) => Undo::of(objects.iter().map(|object| object.take_back(request))),
        Err(error) => Undo::Blocked(error),
    }
}
