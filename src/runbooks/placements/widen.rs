//! `WidenRollout`: lets one member at a time take an update that missing clusters are blocking, and then narrows again.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    diagnosis::Standing,
    facts::Facts,
    nudge::Nudgeable,
    objects::{Binding, Placement, RollingUpdate},
};
use crate::{
    api::Journal,
    cluster::{ReadError, Resource, Write},
    engine::{Activity, Comparison, Failure, Next, Proposal, Step, StepContext, UndoRequest, marker, seconds},
    text::{count, some_of},
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WidenJournal {
    #[serde(skip_serializing_if = "Option::is_none")]
    widening: Option<Widening>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Widening {
    snapshot: String,
    members: usize,
    /// The generations of the placement and of the binding to wake, before our patches.
    generation: i64,
    wake: Option<(String, i64)>,
}

/// The steps of the plan.
#[derive(Clone, Copy, PartialEq)]
enum PlanStage {
    Widen,
    Wake,
    Follow,
}

impl From<PlanStage> for usize {
    fn from(stage: PlanStage) -> Self {
        stage as Self
    }
}

/// The marker's values.
#[derive(Serialize, Deserialize)]
struct Widened {
    old: Option<RollingUpdate>,
    set: IntOrString,
}

impl Placement {
    fn max_unavailable(&self) -> Option<&IntOrString> {
        self.spec.strategy.rolling_update.as_ref()?.max_unavailable.as_ref()
    }
}

impl Facts {
    fn all_bindings(&self) -> Vec<&Binding> {
        self.bindings.values().flatten().collect()
    }

    /// The value that frees exactly one place, or why widening does not fit.
    fn wider(&self, context: &StepContext) -> Result<usize, &'static str> {
        let placement = &self.placement;
        let wanted = placement
            .wanted()
            .filter(|_| placement.is_short() && !placement.is_external())
            .ok_or("no shortfall holds a rolling update")?;
        // The hub rolls out its latest snapshot, and the plan is for the one that the placement shows.
        let latest_index = self.latest.as_ref().and_then(|it| it.metadata.label("kubernetes-fleet.io/resource-index"));
        if latest_index.is_some_and(|index| index != placement.status.observed_resource_index) {
            return Err("the placement's status has not caught up with its latest snapshot");
        }
        let standings: Vec<_> = placement.members().map(|member| self.standing(member, context.now)).collect();
        let bindings = self.all_bindings();
        let is_sound = |it: &&Binding| {
            it.is_bound()
                && it.is_done()
                && self.members.get(&it.spec.target_cluster).is_some_and(|it| it.is_alive(context.now))
        };
        if standings.iter().any(|it| !matches!(it, Standing::Healthy | Standing::Held))
            || bindings.len() != standings.len()
            || !bindings.iter().all(is_sound)
        {
            return Err("not every member is known to be available, so the hold may be keeping a failing version back");
        }
        let allowed = match placement.max_unavailable() {
            Some(IntOrString::Int(number)) => usize::try_from(*number).unwrap_or_default(),
            Some(IntOrString::String(share)) => {
                share.trim_end_matches('%').parse::<usize>().unwrap_or_default().saturating_mul(wanted).div_ceil(100)
            }
            None => wanted.div_ceil(4),
        };
        let missing = wanted.saturating_sub(bindings.len());
        if !standings.contains(&Standing::Held) || missing < allowed || self.binding_to_wake().is_none() {
            return Err("the shortfall holds no update back");
        }
        Ok(missing + 1)
    }

    fn binding_to_wake(&self) -> Option<&Binding> {
        let latest = self.latest.as_ref()?.name();
        let is_held =
            |it: &&Binding| it.spec.resource_snapshot_name != latest || it.failure(&["RolloutStarted"]).is_some();
        self.all_bindings().into_iter().filter(is_held).find(|binding| binding.can_be_nudged())
    }

    pub(super) fn propose_widening(&self, context: &StepContext) -> Result<Proposal, String> {
        let steps = vec![
            format!(
                "Raise the placement's maxUnavailable to {}, which lets one member be down at a time",
                self.wider(context)?
            ),
            "Wake the hub through one binding".to_owned(),
            format!(
                "Follow the update of {}, and then put maxUnavailable back",
                count(self.all_bindings().len(), "member")
            ),
        ];
        Ok(Proposal {
            changes: Vec::new(),
            steps,
            reversible: false,
            hold: context.signature.unless_taken(&self.placement.metadata).err(),
        })
    }

    pub(super) fn widen(&self, context: &StepContext, journal: &mut WidenJournal) -> Step {
        let (placement, bindings) = (&self.placement, self.all_bindings());
        let snapshot = self.latest.as_ref().map_or("", Resource::name);
        let Some(widening) = journal.widening.as_mut().filter(|it| placement.metadata.generation > it.generation)
        else {
            return Step::at(PlanStage::Widen, self.begin_widening(context, snapshot, journal));
        };
        if !snapshot.is_empty() && (snapshot != widening.snapshot || bindings.len() != widening.members) {
            return Step::first(Next::Superseded("the resources or the members changed".to_owned()));
        }
        let is_updated = |it: &&Binding| {
            it.spec.resource_snapshot_name == snapshot && self.has_recovered(&it.spec.target_cluster, context)
        };
        let pending: Vec<_> = bindings.iter().filter(|it| !is_updated(it)).map(|it| &it.spec.target_cluster).collect();
        let step = |next| Step::at(PlanStage::Follow, next).counting(bindings.len() - pending.len(), bindings.len());
        let failing = placement.members().find_map(|it| {
            if let Standing::Failing(causes) = self.standing(it, context.now) { Some(causes) } else { None }
        });
        let is_in_force = context
            .signature
            .values::<Widened>(&placement.metadata)
            .is_some_and(|it| placement.max_unavailable() == Some(&it.set));
        if let Some(causes) = failing {
            let message = "a member fails, so maxUnavailable is put back; members that took the new version keep it";
            return step(Next::Failed(Failure { causes, ..Failure::new("MemberFailed", message) }));
        } else if pending.is_empty() {
            return step(Next::Done(format!(
                "{} run the latest snapshot; the shortfall itself remains",
                count(bindings.len(), "member")
            )));
        } else if !is_in_force {
            return step(Next::Failed(
                Failure::new("Reverted", "its owner put maxUnavailable back, and unsnag does not fight it").harmless(),
            ));
        } else if !placement.is_observed() {
            return Step::first(Next::wait(Activity::Acting, "waiting for the hub to see the new value"));
        }
        // The hub's rollout controller does not wake for this field.
        let is_unwoken = |it: &&Binding| {
            widening
                .wake
                .as_ref()
                .is_none_or(|(name, generation)| (name, *generation) == (&it.metadata.name, it.metadata.generation))
        };
        if let Some(binding) = self.binding_to_wake().filter(is_unwoken) {
            widening.wake = Some((binding.name().to_owned(), binding.metadata.generation));
            return Step::at(PlanStage::Wake, binding.nudge(context));
        }
        // A woken binding counts as unready until the hub looks again, one such period later.
        let period =
            placement.spec.strategy.rolling_update.as_ref().and_then(|it| it.unavailable_period_seconds).unwrap_or(60);
        step(
            Next::wait(Activity::Acting, format!("waiting for {}", some_of(&pending)))
                .needing(seconds(period.max(0).into())),
        )
    }

    fn begin_widening(&self, context: &StepContext, snapshot: &str, journal: &mut WidenJournal) -> Next {
        let placement = &self.placement;
        let wider = match self.wider(context) {
            _ if !placement.is_observed() => {
                return Next::wait(Activity::Verifying, "waiting for the hub to see the placement");
            }
            // After a pause, members may have moved on, but the resources must be those that were planned for.
            Ok(wider) if context.inputs == Comparison::Same => wider,
            _ => return Next::Superseded("the placement changed".to_owned()),
        };
        if let Err(hold) = context.signature.unless_taken(&placement.metadata) {
            return hold.into();
        }
        let (members, generation) = (self.all_bindings().len(), placement.metadata.generation);
        journal.widening = Some(Widening { snapshot: snapshot.to_owned(), members, generation, wake: None });
        let set = IntOrString::Int(i32::try_from(wider).unwrap_or(i32::MAX));
        let patch = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": set}}}});
        Next::Change(Write::patch(
            placement,
            context.signature.mark(patch, Widened { old: placement.spec.strategy.rolling_update.clone(), set }),
        ))
    }
}

pub fn undo(placement: &Placement, request: &UndoRequest, journal: &mut Journal) -> Result<Option<Write>, ReadError> {
    // The marker is enough if the journal cannot be read.
    let _ = journal.edit(|journal: &mut WidenJournal| journal.widening = None);
    let meta = &placement.metadata;
    let Some(Widened { old, set }) = request.marker_values(meta)? else { return Ok(None) };
    let patch = match old {
        _ if placement.max_unavailable() != Some(&set) => json!({}),
        None if !marker::is_taken_over(meta, &["spec", "strategy", "rollingUpdate"]) => {
            json!({"spec": {"strategy": {"rollingUpdate": null}}})
        }
        old => {
            json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": old.and_then(|it| it.max_unavailable)}}}})
        }
    };
    Ok(Some(Write::patch(placement, marker::cleared(patch))))
}
