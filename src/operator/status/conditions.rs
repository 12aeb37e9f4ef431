//! A policy's conditions, as kstatus reads them. Pure.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;

use crate::{
    api::{PolicyStatus, RemediationPolicy},
    engine::gate::{UnreadablePolicy, pause_of},
    operator::{
        access::{Lack, LackReason},
        targets::PolicyCounts,
    },
    text::{count, some_of},
};

pub struct Builder<'a> {
    pub status: PolicyStatus,
    earlier: Option<&'a PolicyStatus>,
    now: Timestamp,
}

impl<'a> Builder<'a> {
    pub fn new(
        generation: Option<i64>,
        earlier: Option<&'a PolicyStatus>,
        lack: Option<Lack>,
        when_ready: &str,
        now: Timestamp,
    ) -> Self {
        let mut builder =
            Self { status: PolicyStatus { observed_generation: generation, ..PolicyStatus::default() }, earlier, now };
        match lack {
            None => builder.add("Ready", true, "Ready", when_ready),
            Some(Lack { reason, message }) => {
                builder.add("Ready", false, &reason.to_string(), &message);
                builder.add("Stalled", true, &reason.to_string(), &message);
            }
        }
        builder
    }

    pub fn add(&mut self, name: &str, holds: bool, reason: &str, message: &str) {
        let status = if holds { "True" } else { "False" }.to_owned();
        let same = self.earlier.iter().flat_map(|it| &it.conditions).find(|it| it.type_ == name && it.status == status);
        self.status.conditions.push(Condition {
            type_: name.to_owned(),
            last_transition_time: same.map_or(Time(self.now), |same| same.last_transition_time.clone()),
            status,
            reason: reason.to_owned(),
            message: message.to_owned(),
            observed_generation: self.status.observed_generation,
        });
    }
}

pub struct Standing {
    pub lack: Option<Lack>,
    /// How many of its open records have failed.
    pub failed: usize,
    /// `None` while its targets are being listed.
    pub share: Option<PolicyCounts>,
}

/// A pause leaves it Ready, since a GitOps tool would otherwise report a failed sync in the middle of an incident.
pub fn of(
    policy: &RemediationPolicy,
    earlier: Option<&PolicyStatus>,
    standing: Standing,
    now: Timestamp,
) -> PolicyStatus {
    let Standing { lack, failed, share } = standing;
    let pause = match pause_of(policy.annotations()) {
        Some(pause) => {
            Some(("Paused", format!("No repair runs: it is {pause}. `unsnag resume {}` lifts that", policy.name_any())))
        }
        None => policy.spec.suspend.then(|| ("Suspended", "No repair runs: spec.suspend is set".to_owned())),
    };
    let is_halted = failed >= policy.spec.limits.max_failed as usize;
    let when_ready = match &pause {
        Some((_, message)) => message,
        None if is_halted => "No repair starts: too many records have failed",
        None if share.as_ref().is_some_and(|it| it.governed == 0) => "It governs no target at present",
        None => "The policy can do its job",
    };
    let mut builder = Builder::new(policy.metadata.generation, earlier, lack, when_ready, now);
    let limit = policy.spec.limits.max_failed;
    if is_halted {
        let message =
            format!("No repair starts: Failed records have reached limits.maxFailed ({limit}). Fix or retry one");
        builder.add("Halted", true, "TooManyFailures", &message);
    } else {
        builder.add("Halted", false, "WithinLimits", "Fewer records are Failed than limits.maxFailed");
    }
    match &pause {
        Some((reason, message)) => builder.add("Paused", true, reason, message),
        None => builder.add("Paused", false, "NotPaused", "It is neither paused nor suspended"),
    }
    let stronger = share.iter().flat_map(|share| &share.outranked_by);
    let stronger = some_of(stronger.map(|(name, targets)| format!("{name} on {}", count(*targets as usize, "target"))));
    if !stronger.is_empty() {
        builder.add("Outranked", true, "Outranked", &format!("It matches and is outranked, by {stronger}"));
    }
    builder.status.targets = share.map(|share| share.governed).or(earlier.and_then(|earlier| earlier.targets));
    builder.status
}

pub fn of_unreadable(policy: &UnreadablePolicy, earlier: Option<&PolicyStatus>, now: Timestamp) -> PolicyStatus {
    let message = format!("No repair runs under any policy until this one is fixed or deleted: {}", policy.why);
    Builder::new(
        Some(policy.metadata.generation),
        earlier,
        Some(Lack { reason: LackReason::Unreadable, message }),
        "",
        now,
    )
    .status
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        operator::access::{Lack, LackReason},
        testing::{policy, time},
    };

    #[test]
    fn status_follows_kstatus_and_does_not_change_with_the_clock() {
        let lack = || Some(Lack { reason: LackReason::MissingCrd, message: "install it".into() });
        for (spec, lack, failed, expected) in [
            ("mode: Observe", None, 1, "Ready=True Halted=False Paused=False"),
            ("mode: Observe", None, 2, "Ready=True Halted=True Paused=False"),
            ("suspend: true", None, 0, "Ready=True Halted=False Paused=True"),
            ("mode: Observe", lack(), 0, "Ready=False Stalled=True Halted=False Paused=False"),
        ] {
            let policy = policy("p", spec);
            let standing = || Standing { lack: lack.clone(), failed, share: None };
            let status = of(&policy, None, standing(), time("10:00:00"));
            let shown: Vec<_> = status.conditions.iter().map(|it| format!("{}={}", it.type_, it.status)).collect();
            assert_eq!(shown.join(" "), expected);
            assert_eq!(status.observed_generation, policy.metadata.generation);
            assert_eq!(of(&policy, Some(&status), standing(), time("11:00:00")), status);
        }
    }
}
