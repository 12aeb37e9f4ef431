//! Finds the target, the problem that it has, and any operator that is already repairing it.

use std::rc::Rc;

use jiff::Timestamp;

use super::{
    args::Args,
    outcome::{Outcome, Summary},
};
use crate::{
    api::{INSTALL_LABEL, OnFailure, Phase, Problem, Target},
    cli::{outcome::Error, presence::Presence},
    cluster::{
        ApiError, ApiServer, Connection, Ignored, Object, Query, ReadError, Reader, Scope, Weight, decode, views,
    },
    engine::{Depth, GatherRequest, Key, Verdict, after, marker, marker::Marker},
    operator::RECORDS,
    runbooks::Registry,
    survey::PATIENCE,
    text::some_of,
};

/// One key for each problem that the target can have. `cluster/NAME` may mean either of two kinds.
pub async fn target(
    reader: &Reader,
    runbooks: &Registry,
    args: &Args,
    namespace: &str,
) -> Result<(Target, Vec<Key>), Error> {
    let text = &args.target.text;
    let name =
        args.target.name.as_ref().ok_or_else(|| Error::Usage(format!("name one target, such as {text}/NAME")))?;
    let (mut found, mut unread) = (Vec::new(), None);
    let kinds = args.target.kinds(runbooks)?;
    for kind in &kinds {
        match reader.prefetch(kind, if kind.scope == Scope::Cluster { "" } else { namespace }, name).await {
            Ok(meta) => found.extend(meta.map(|meta| (kind, meta))),
            // The right to one of two kinds is enough.
            Err(error @ ReadError::Forbidden(_)) => unread = Some(error),
            Err(error) => return Err(error.into()),
        }
    }
    let (kind, meta) = match (found.as_slice(), unread) {
        ([only], _) => only.clone(),
        ([], Some(error)) => return Err(error.into()),
        ([], None) => return Err(Error::Usage(format!("there is no {text}; check its name and namespace"))),
        (several, _) => {
            let names: Vec<_> = several.iter().map(|(kind, _)| format!("{}/{name}", kind.qualified())).collect();
            return Err(Error::Usage(format!("{text} may mean {}; name one of them", names.join(" or "))));
        }
    };
    let keys = runbooks.keys_of(kind, &meta.namespace, &meta.name);
    let problems: Vec<_> = keys.iter().map(|key| key.problem).collect();
    if let Some(action) =
        args.action.filter(|action| problems.iter().all(|problem| !problem.actions().contains(action)))
    {
        return Err(Error::Usage(format!("{action} is no repair for a {}", kind.name)));
    }
    if args.on_failure == Some(OnFailure::Restore) && problems.contains(&Problem::StatefulSetRolloutStalled) {
        return Err(Error::Usage("--on-failure restore is for DaemonSets only".to_owned()));
    }
    Ok((kind.target(&meta), keys))
}

pub enum Diagnosis {
    /// With the target in the version that is served, and the runbook's notes.
    Repairable(Key, Target, Vec<String>),
    /// The target bears an expired marker, which is to be undone first.
    Abandoned(Key),
    NothingToDo(Box<Summary>),
}

pub async fn diagnose(
    cluster: &Rc<dyn ApiServer>,
    runbooks: &Registry,
    args: &Args,
    target: &Target,
    keys: &[Key],
    may_undo: bool,
) -> Result<Diagnosis, Error> {
    let mut summary = Summary::bare(Outcome::Healthy, target, format!("nothing is stuck on {target}"));
    let (mut unread, mut is_marked) = (None, false);
    for key in keys {
        let (reader, now) = (Reader::live("", cluster.clone()), Timestamp::now());
        let request =
            GatherRequest { is_named: key.problem == Problem::Custom, ..GatherRequest::new(key, Depth::Diagnose, now) };
        let case = runbooks.for_key(key).gather(&reader, &request).await?;
        let case = case.ok_or_else(|| Error::Usage(format!("{target} is gone")))?;
        let marked = reader.marked_objects();
        let has_expired = marked.iter().filter_map(|it| Marker::on(&it.meta)).any(|it| it.has_expired(now));
        unread = unread.or(reader.take_gaps().into_iter().find(|gap| gap.weight == Weight::Essential));
        match case.diagnose(now) {
            _ if has_expired && may_undo => return Ok(Diagnosis::Abandoned(key.clone())),
            Verdict::Stuck(_) if !args.actions(key.problem).is_empty() => {
                return Ok(Diagnosis::Repairable(
                    key.clone(),
                    case.target(),
                    if request.is_named { case.details().notes } else { Vec::new() },
                ));
            }
            Verdict::Stuck(diagnosis) if diagnosis.certainty.is_ripe(PATIENCE, now) => {
                let message = match args.action {
                    Some(action) => format!("{action} does not cure {}", key.problem),
                    None => format!("no repair fixes {}, so follow the advice", key.problem),
                };
                summary = Summary {
                    problem: Some(key.problem),
                    causes: diagnosis.causes,
                    ..summary.saying(Outcome::Held, message)
                };
            }
            _ if !marked.is_empty() && summary.problem.is_none() => {
                let paths = some_of(marked.iter().map(|it| it.meta.path()));
                summary = summary
                    .saying(Outcome::Held, format!("another repair has changed {paths}; if that repair is gone, `unsnag undo` takes the change back"));
                is_marked = true;
            }
            Verdict::Stuck(_) | Verdict::Undecided if !is_marked && summary.problem.is_none() => {
                summary = summary.saying(
                    Outcome::Held,
                    format!("{target} is still changing, so there is nothing to repair yet; try again later"),
                );
            }
            Verdict::Stuck(_) | Verdict::Undecided | Verdict::Healthy => {}
        }
    }
    match unread.filter(|_| summary.problem.is_none()) {
        Some(gap) => Err(Error::Usage(format!("could not read {}: {}", gap.unread.what, gap.unread.why))),
        None => Ok(Diagnosis::NothingToDo(Box::new(summary))),
    }
}

/// The record by which an operator is repairing the target. Without the right to look, markers keep the two apart.
pub async fn running_record(cluster: &Connection, target: &Target) -> Result<Option<String>, ApiError> {
    views! {
        struct Spec { target: Identity }
        struct Identity { uid: String }
        struct Status { phase: Phase, run: Option<Ignored> }
    }
    let mut running = None;
    let mut look = |json: &str| {
        let Ok(record) = decode::<Object<Spec, Status>>(json) else { return };
        let Status { phase, run } = record.status;
        // A Failed record keeps its run until its undo has gone through.
        if record.spec.target.uid == target.uid && run.is_some() && matches!(phase, Phase::Running | Phase::Failed) {
            running = Some(record.metadata);
        }
    };
    match cluster.list(&RECORDS, &Query::all(), &mut look).await {
        Ok(_) | Err(ApiError::NotServed(_) | ApiError::Forbidden(_)) => {}
        Err(error) => return Err(error),
    }
    let Some(record) = running else { return Ok(None) };
    let last_write = record.managed_fields.iter().filter_map(|manager| manager.time).max();
    let is_at_work = match Presence::of(cluster, record.label(INSTALL_LABEL)).await {
        Presence::Running => true,
        Presence::Gone { .. } => false,
        // After that, its marker or its claim holds the target for as long as it lives.
        Presence::Unknown { .. } => last_write.is_none_or(|at| Timestamp::now() < after(at, marker::TERM)),
    };
    Ok(is_at_work.then_some(record.name))
}
