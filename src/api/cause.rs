//! What is stuck and why: shared by records and by `diagnose`.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Advice, Command, Effect, ObjectRef, RunIn};
use crate::text::{clip, one_line};

/// One reason why the target is stuck.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    /// The cause's name, such as ImageNotFound. Later releases may add names.
    pub reason: String,
    /// What is wrong, in one sentence.
    pub message: String,
    /// The nodes or member clusters concerned.
    #[serde(default, rename = "where")]
    pub places: Vec<String>,
    /// For a placement, the first stage that fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// What was seen, and on which object.
    #[serde(default)]
    pub evidence: Vec<String>,
    /// What to do, with commands ready to paste.
    #[serde(default)]
    pub advice: Vec<Advice>,
    /// The linker goes by it. It is not stored.
    #[serde(skip)]
    pub blames: Blame,
}

/// Where the fault behind a cause lies. Names without a namespace are in the target's.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Blame {
    #[default]
    Target,
    /// Those under `where`.
    Nodes,
    /// The nodes' network plugin.
    Network,
    /// A storage driver.
    Driver(String),
    /// Whatever is to remove the taint with this key from new nodes.
    StartupTaint(String),
    Scheduler(String),
    /// By its API group or the like. It is the root if it is down, and nothing else says why.
    Controller(String),
    Webhook(FailedWebhook),
    /// By its host.
    Registry(String),
    Claims(Vec<String>),
    /// By their ResourceClaims or the templates of those.
    Devices(Vec<String>),
    /// It does not exist, and something else may be meant to make it.
    Missing(ObjectRef),
    /// It works as it is set to, and that is what holds the target.
    Setting(ObjectRef),
    /// It is the root if it has failed too.
    Dependency(ObjectRef),
    /// The program of a container, which may be failing for a service that it calls.
    Program(Option<Crash>),
    /// Something else outside the target, which may hold others up too.
    Surroundings,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FailedWebhook {
    pub name: String,
    /// Its Service, where the error has the address.
    pub service: Option<ObjectRef>,
    pub has_bad_certificate: bool,
}

/// A container whose last log may say why it ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Crash {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    /// Whether the log is that of its previous run.
    pub has_restarted: bool,
}

impl Blame {
    /// Whether targets in any namespace that have the same message have the same fault.
    pub fn is_shared(&self) -> bool {
        use Blame::*;
        matches!(
            self,
            Nodes | Network | Driver(_) | StartupTaint(_) | Scheduler(_) | Webhook(_) | Registry(_) | Surroundings
        )
    }
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        let Self { reason, message, places, stage, evidence, advice, blames: _ } = self;
        (reason, message, places) == (&other.reason, &other.message, &other.places)
            && (stage, evidence, advice) == (&other.stage, &other.evidence, &other.advice)
    }
}

/// The name of a cause, from one area's list.
pub trait CauseName: fmt::Display {
    fn blames(&self) -> Blame {
        Blame::Target
    }
}

impl CauseName for &str {}

const LINE_BYTES: usize = 700;
/// A wrapped error may have its deciding fact anywhere.
const EVIDENCE_BYTES: usize = 1200;
const EVIDENCE_LINES: usize = 6;
const ADVICE_LINES: usize = 6;

impl Cause {
    pub fn new(reason: impl CauseName, message: impl AsRef<str>) -> Self {
        let message = clip(&one_line(message.as_ref()), LINE_BYTES);
        Self { reason: reason.to_string(), message, blames: reason.blames(), ..Self::default() }
    }

    pub fn is(&self, reason: impl CauseName) -> bool {
        self.reason == reason.to_string()
    }

    pub fn is_unknown(&self) -> bool {
        self.is("Unknown")
    }

    pub fn at<T: AsRef<str>>(mut self, places: impl IntoIterator<Item = T>) -> Self {
        self.places.extend(places.into_iter().map(|place| one_line(place.as_ref())).filter(|place| !place.is_empty()));
        self
    }

    pub fn blaming(self, blames: Blame) -> Self {
        Self { blames, ..self }
    }

    pub fn seen(mut self, evidence: impl AsRef<str>) -> Self {
        self.evidence.push(clip(&one_line(evidence.as_ref()), EVIDENCE_BYTES));
        self
    }

    pub fn advise(self, words: impl AsRef<str>) -> Self {
        self.with_advice(Advice::words(words))
    }

    pub fn advise_running(self, words: impl AsRef<str>, command: Command) -> Self {
        self.with_advice(Advice::run(words, command))
    }

    pub fn with_advice(mut self, advice: Advice) -> Self {
        // Half a command is worse than none.
        if advice.to_string().len() <= 2 * LINE_BYTES {
            self.advice.push(advice);
        }
        self
    }

    pub fn drop_advice(&mut self, effects: &[Effect]) {
        self.advice.retain(|advice| !effects.contains(&advice.effect));
    }

    /// An advised `unsnag fix` must not act on whichever context is current when someone pastes it.
    pub fn pin_repairs_to(&mut self, context: &str) {
        let repairs = self.advice.iter_mut().filter(|advice| advice.effect == Effect::Repairs);
        repairs.for_each(|advice| advice.pin(RunIn::Target, context));
    }

    /// For a cluster that is not the current one, where even a read would mislead: a hub has DaemonSets of the same name.
    pub fn pin_advice_to(&mut self, context: &str) {
        self.advice.iter_mut().for_each(|advice| advice.pin(RunIn::Target, context));
    }

    /// Folds causes that say the same thing into one, in the order of their first appearance.
    pub fn grouped(causes: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut groups: Vec<Self> = Vec::new();
        let mut positions = HashMap::new();
        for cause in causes {
            let key = (cause.reason.clone(), cause.stage.clone(), cause.message.clone());
            let position = *positions.entry(key).or_insert(groups.len());
            match groups.get_mut(position) {
                Some(group) => {
                    group.places.extend(cause.places);
                    group.evidence.extend(cause.evidence);
                }
                None => groups.push(cause),
            }
        }
        for group in &mut groups {
            group.places.sort();
            group.places.dedup();
            let mut known = HashSet::new();
            group.evidence.retain(|line| known.insert(line.clone()));
            if group.evidence.len() > EVIDENCE_LINES {
                let left_out = group.evidence.split_off(EVIDENCE_LINES - 1).len();
                group.evidence.push(format!("and {left_out} more lines of evidence, left out"));
            }
            if group.is_unknown() {
                group.drop_advice(&[Effect::Destroys]);
            }
            group.advice.truncate(ADVICE_LINES);
        }
        groups
    }
}
