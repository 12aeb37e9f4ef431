//! Says what trouble any object has: by a runbook's verdict, or else by its status, its Events and its pods.

use std::rc::Rc;

use jiff::SignedDuration;

use super::{
    checks,
    item::{Id, Item},
    kinds::{is_built_in, is_left_to_a_runbook},
    references::Role,
    snapshot::{Snapshot, Want},
    status::{Health, Symptom},
    trouble::{Judge, Level, Sign, Trouble},
    words::{self, Tone},
};
use crate::{
    api::{Blame, Cause},
    engine::after,
    objects::{Event, manager, messages, messages::Reason},
    text::{clip, some_of},
};

/// A controller that keeps failing tries again at least this often.
const LONGEST_BACK_OFF: SignedDuration = SignedDuration::from_mins(20);
const TIMES_IN_A_LOOP: u32 = 3;
const EVENTS_SHOWN: usize = 2;
/// A longer one is given in full as evidence.
const MESSAGE_BYTES: usize = 300;

impl Snapshot {
    pub fn trouble(&self, id: &Id) -> Option<Rc<Trouble>> {
        if let Some(known) = self.judged.borrow().get(id) {
            return known.clone();
        }
        let trouble = self.judge(id);
        self.judged.borrow_mut().insert(id.clone(), trouble.clone());
        trouble
    }

    fn judge(&self, id: &Id) -> Option<Rc<Trouble>> {
        let item = self.item(id);
        if id.is_workload() && item.is_some() {
            self.has(Want::Diagnosis(id.clone()));
            return self.verdicts.get(id).cloned();
        }
        let by_conventions = || Trouble::of(item.map_or_else(|| self.signs_of_pods_alone(id), |item| self.signs(item)));
        let Some(verdict) = self.verdicts.get(id) else { return by_conventions().map(Rc::new) };
        // A Runbook's words come first, and the object's own say where to look next.
        let own = (verdict.judge == Judge::Runbook).then(by_conventions).flatten();
        Some(own.map_or_else(
            || verdict.clone(),
            |own| {
                let causes = [verdict.causes.clone(), own.causes].concat();
                Rc::new(Trouble { causes, level: verdict.level, judge: verdict.judge, ..own })
            },
        ))
    }

    /// For a bare pod, and for an owner that was not read.
    fn signs_of_pods_alone(&self, id: &Id) -> Vec<Sign> {
        let Some(pods) = self.pod_signs.get(id) else { return Vec::new() };
        let is_by_itself = |sign: &&Sign| {
            !sign.cause.is_unknown() && !matches!(sign.cause.blames, Blame::Nodes) && !sign.cause.is(Reason::Evicted)
        };
        pods.live.iter().chain(pods.ended.iter().filter(|sign| id.is("Pod") && is_by_itself(sign))).cloned().collect()
    }

    fn signs(&self, item: &Item) -> Vec<Sign> {
        if is_left_to_a_runbook(&item.id.group, &item.id.kind) {
            return Vec::new();
        }
        if !is_built_in(&item.id.group) || item.id.is("Job") || item.id.is("ReplicationController") {
            self.pods(&item.id.namespace);
        }
        let pods = self.pod_signs.get(&item.id);
        let of_pods = pods.iter().flat_map(|pods| pods.live.iter().cloned());
        if self.is_passed_over(item) {
            // A queue keeps an owner suspended until the object that it has made for it gets through.
            let is_held =
                item.status.health == Health::Unsure && !self.is_history(item) && !is_built_in(&item.id.group);
            let waits = self.signs_of_status(item).into_iter().filter(|sign| is_held && sign.level == Level::Busy);
            return of_pods.filter(|sign| sign.level == Level::Failed).chain(waits).collect();
        }
        let mut signs = checks::signs(self, item).unwrap_or_else(|| self.signs_of_status(item));
        signs.extend(deletion(item));
        self.weigh_events(item, &mut signs);
        let has_failed = signs.iter().any(|sign| sign.level == Level::Failed);
        signs.extend(of_pods.chain(pods.iter().filter(|_| has_failed).flat_map(|pods| pods.ended.iter().cloned())));
        signs.extend(self.needs(item));
        signs
    }

    /// What is suspended, scaled to zero or superseded passes that on to all that it owns.
    fn is_passed_over(&self, item: &Item) -> bool {
        std::iter::once(item).chain(self.ancestors(item)).any(|it| match it.status.health {
            Health::Paused => true,
            _ if item.meta.is_deleting() => false,
            Health::ScaledToZero => true,
            // A run that has succeeded may have made something that is still in use.
            Health::Done | Health::Good(_) if it.id != item.id && it.status.symptoms.is_empty() => false,
            _ => self.is_history(it),
        })
    }

    pub(super) fn signs_of_status(&self, item: &Item) -> Vec<Sign> {
        let symptoms = item.status.symptoms.iter();
        let sign = |symptom| checks::routes::refusal(self, item, symptom).unwrap_or_else(|| sign_of(item, symptom));
        symptoms.map(sign).chain(unobserved(item)).collect()
    }

    /// Warnings add to what a status says. Alone they count only while they keep coming, and nothing says all is healthy.
    fn weigh_events(&self, item: &Item, signs: &mut Vec<Sign>) {
        let first_own = signs
            .iter()
            .enumerate()
            .filter(|(_, it)| it.level.is_own())
            .min_by_key(|(_, it)| !it.explains)
            .map(|(at, _)| at);
        if first_own.is_none()
            && (matches!(item.status.health, Health::Good(_) | Health::Done) && !item.id.is("PersistentVolumeClaim"))
        {
            return;
        }
        let warnings = self.warnings_on(item).into_iter().filter(|event| !is_noise(event));
        if let Some(sign) = first_own.and_then(|at| signs.get_mut(at)) {
            let began = item.status.symptoms.iter().filter_map(|symptom| symptom.since).min();
            for event in warnings.filter(|event| event.last_seen() >= began).take(EVENTS_SHOWN) {
                let is_known = sign.quotes.iter().any(|quote| quote.contains(&*event.message));
                if !is_known {
                    sign.cause = sign.cause.clone().seen(format!("Event {event}"));
                    sign.quotes.push(event.message.to_string());
                    sign.explains |= words::explains(&event.message) && words::tone(&event.message) == Tone::Failure;
                    let blame = messages::blame_in(&event.message, &item.id.namespace);
                    sign.cause.blames = blame.unwrap_or(sign.cause.blames.clone());
                }
            }
        } else {
            let keeps_coming = |event: &&Event| {
                event.times_seen() >= TIMES_IN_A_LOOP
                    && event.last_seen().is_some_and(|seen| self.now < after(seen, LONGEST_BACK_OFF))
                    && [&event.reason, &*event.message].iter().any(|text| words::tone(text) == Tone::Failure)
            };
            signs.extend(warnings.filter(keeps_coming).take(1).map(|event| sign_of_event(item, event)));
        }
    }

    fn needs(&self, item: &Item) -> Vec<Sign> {
        let needed = item.references.iter().filter(|reference| reference.role == Role::Needs);
        needed.filter_map(|reference| self.resolve(item, reference)).filter_map(|id| self.need(item, &id)).collect()
    }

    pub(super) fn need(&self, item: &Item, id: &Id) -> Option<Sign> {
        if self.is_absent(id) {
            let cause = Cause::new(Reason::MissingReference, format!("it needs the {id}, which does not exist"));
            let advice = format!("Create it, or correct the reference {}.", manager::source(&item.meta));
            return Some(Sign::new(cause.advise(advice), Level::Waiting(item.changed_at())));
        }
        let cause = Cause::new("DependencyFailing", format!("it needs the {id}, which does not work"));
        Some(Sign::new(cause.blaming(Blame::Dependency(id.into())), Level::Dependent))
    }
}

/// Conflicts are retried, and a policy that only audits stops nothing.
fn is_noise(event: &Event) -> bool {
    event.message.contains("the object has been modified") || event.reason == "PolicyViolation"
}

pub fn sign_of(item: &Item, symptom: &Symptom) -> Sign {
    let Symptom { level, reason, fact, message, since, .. } = symptom;
    let since = since.map(|since| format!(", since {since}")).unwrap_or_default();
    let reason = if reason.is_empty() { "Failed" } else { reason };
    let mut cause = Cause::new(reason, clip(if message.is_empty() { fact } else { message }, MESSAGE_BYTES));
    if message.len() > MESSAGE_BYTES {
        cause = cause.seen(message);
    }
    let explains = level.is_own() && words::explains(message) && words::tone(reason) != Tone::Busy;
    let controller = if is_built_in(&item.id.group) { Blame::Target } else { Blame::Controller(item.id.group.clone()) };
    cause = cause
        .seen(format!("{}: {fact}{since}", item.id))
        .blaming(messages::blame_in(message, &item.id.namespace).unwrap_or(controller));
    cause = cause.advise_running("Read its status and its Events", item.kubectl("describe"));
    if explains {
        cause = cause.advise(format!(
            "Fix what the error names. A change to the {} belongs {}.",
            item.id.kind,
            manager::source(&item.meta)
        ));
    }
    Sign { cause, level: *level, explains, quotes: vec![message.clone()] }
}

pub fn sign_of_event(item: &Item, event: &Event) -> Sign {
    let symptom = Symptom {
        level: Level::Waiting(event.first_seen().unwrap_or_default()),
        reason: words::as_reason(&event.reason).unwrap_or_default(),
        fact: format!("it has had the warning {} {} times", event.reason, event.times_seen()),
        message: event.message.to_string(),
        part: String::new(),
        since: event.first_seen(),
    };
    sign_of(item, &symptom)
}

/// Without managed fields, nothing tells when the spec changed.
fn unobserved(item: &Item) -> Option<Sign> {
    let seen = item.status.stale_generation?;
    let cause = Cause::new("NotObserved", "its controller has not looked at its latest change")
        .seen(format!("{} has the generation {}, and the observedGeneration {seen}", item.id, item.meta.generation))
        .advise(format!("See that the controller of {} runs, and read its log.", item.kind.qualified()))
        .blaming(Blame::Controller(item.id.group.clone()));
    Some(Sign::vague(cause, item.meta.last_changed().map_or(Level::Busy, Level::Waiting)))
}

fn deletion(item: &Item) -> Option<Sign> {
    let since = item.meta.deletion_timestamp?;
    let finalizer = item.meta.finalizers.first()?;
    let cause = Cause::new(
        "DeletionWaiting",
        format!("its deletion waits for the finalizer {}", some_of(&item.meta.finalizers)),
    )
    .seen(format!("{} was deleted at {since}", item.id))
    .advise(format!("Run or fix the controller that set {finalizer}, and read its log."))
    .advise("Removing a finalizer by hand skips its cleanup, and can leave volumes or cloud resources behind.")
    .blaming(Blame::Controller(finalizer.split('/').next().unwrap_or(finalizer).to_owned()));
    Some(Sign::vague(cause, Level::Waiting(since)))
}
