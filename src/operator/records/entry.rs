//! The little that the operator keeps in memory of one record.

use crate::{
    api::{ClusterId, HoldReason, INSTALL_LABEL, Outcome, Phase, Problem, Remediation},
    cluster::Kind,
    engine::{Key, Reason, RunbookId, State, image_names},
    runbooks::Registry,
    text::digest,
};
use jiff::Timestamp;
use kube::ResourceExt;

#[derive(Clone, Debug, PartialEq)]
pub struct RecordEntry {
    pub key: Key,
    pub uid: String,
    pub author: Author,
    pub policy: String,
    pub ring: String,
    pub phase: Phase,
    pub reason: String,
    /// The name of its root cause.
    pub cause: String,
    pub hold: Option<HoldReason>,
    pub created_at: Option<Timestamp>,
    pub closed_at: Option<Timestamp>,
    pub has_run: bool,
    pub has_open_attempt: bool,
    /// If only skipped nodes are left: the images that the others run, and since when.
    pub done_in_part: Option<(String, Option<Timestamp>)>,
    pub change: Option<Box<crate::api::RecordedChange>>,
    pub retry: Option<u32>,
    pub news: Vec<super::News>,
    pub install: String,
    pub target_uid: String,
    pub version: u64,
    pub generation: i64,
    /// When each attempt began, and under which policy.
    pub starts: Vec<(Timestamp, String)>,
    /// A write that would make it Running is on its way, or its reply was lost.
    pub reserved: bool,
    /// Its repair has failed, and is still putting back or undoing what it changed.
    pub is_winding_down: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    ThisInstall,
    OtherInstall,
    /// It bears our label, and appeared while we led without our creating it.
    Forger,
}

/// A release that knows no managed clusters takes their records for another install's, and leaves them alone.
pub fn install_label(install: &str, cluster: &ClusterId) -> String {
    const LONGEST_LABEL: usize = 63;
    match format!("{install}.clusters") {
        _ if cluster.is_local() => install.to_owned(),
        label if label.len() <= LONGEST_LABEL => label,
        _ => format!("{}.clusters", digest(&[install])),
    }
}

impl RecordEntry {
    pub fn of(record: &Remediation, own_install: &str, runbooks: &Registry) -> Option<Self> {
        let target = &record.spec.target;
        let id = RunbookId { problem: record.spec.problem, name: record.spec.runbook.clone() };
        let kind = match id.problem {
            // Its Runbook may be gone.
            Problem::Custom => Kind::declared(&target.api_version, &target.kind).into(),
            _ => runbooks
                .watches_of(id.clone())
                .map(|it| it.target.clone())
                .find(|it| it.is(&target.api_version, &target.kind))?,
        };
        let status = record.status.clone().unwrap_or_default();
        let install = record.labels().get(INSTALL_LABEL)?.clone();
        let is_ours = install == install_label(own_install, &target.cluster);
        let created_at = record.creation_timestamp().map(|time| time.0);
        let last_change = status.attempts.last().and_then(|attempt| attempt.ended_at).or(created_at);
        let has_failed = Outcome::is_failure;
        Some(Self {
            key: Key::new(id, kind, &target.namespace, &target.name).within(&target.cluster),
            uid: record.uid()?,
            author: if is_ours { Author::ThisInstall } else { Author::OtherInstall },
            phase: status.phase,
            cause: status.causes.first().map(|cause| cause.reason.clone()).unwrap_or_default(),
            install,
            change: status.change.clone().map(Box::new),
            retry: record.spec.retry,
            news: super::News::of(&status),
            created_at,
            hold: if let State::Waiting(reason) = State::of(&status) { Some(reason) } else { None },
            closed_at: status.closed_at,
            has_run: status.run.is_some(),
            done_in_part: Reason::DoneInPart.is_given_by(&status).then(|| (image_names(&status.images), last_change)),
            target_uid: target.uid.clone(),
            version: record.resource_version()?.parse().ok()?,
            generation: record.metadata.generation.unwrap_or_default(),
            starts: status.attempts.iter().map(|attempt| (attempt.started_at, attempt.policy.clone())).collect(),
            has_open_attempt: status.open_attempt().is_some(),
            reserved: false,
            is_winding_down: status
                .run
                .is_some_and(|run| run.is_restoring || run.ending.is_some_and(|it| has_failed(it.outcome))),
            reason: status.reason,
            ring: status.ring,
            policy: status.policy,
        })
    }

    pub fn is_managed(&self) -> bool {
        self.key.cluster.is_managed()
    }

    pub fn is_running(&self) -> bool {
        self.closed_at.is_none() && (self.reserved || self.phase == Phase::Running)
    }

    pub fn is_repairing(&self) -> bool {
        self.is_running() || (self.closed_at.is_none() && self.has_open_attempt)
    }

    /// Other clusters do not go on while one is being restored.
    pub fn has_failed(&self) -> bool {
        self.closed_at.is_none() && (self.phase == Phase::Failed || (self.is_managed() && self.is_winding_down))
    }

    pub fn is_open_here(&self) -> bool {
        self.closed_at.is_none() && self.author != Author::OtherInstall
    }
}
