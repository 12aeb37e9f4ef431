//! Diagnoses each suspect of one cluster.

use super::scan;
use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::{Finding, Report, Selection, Unsettled};
use crate::{
    api::Effect,
    cluster::{Gap, Reader, Unread, Weight, dump::FILES},
    engine::{Certainty, Depth, GatherRequest, Key, Verdict},
    runbooks::{Registry, Source},
};

/// How long mere waiting goes unreported, unless the caller says.
pub const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
const AT_ONCE: usize = 16;

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    pub patience: SignedDuration,
}

struct Examined {
    standing: Standing,
    gaps: Vec<Gap>,
    notes: Vec<String>,
}

enum Standing {
    Well,
    /// Well, but only for some moments so far.
    New,
    Unsettled(Unsettled),
    Stuck(Box<Finding>),
}

pub async fn of_cluster(
    reader: &Reader,
    runbooks: &Registry,
    selection: &Selection,
    namespace: &str,
    clock: Clock,
) -> Report {
    if selection.name().is_none() {
        reader.survey(namespace);
    }
    let (suspects, tally) = scan::targets(reader, runbooks, selection, namespace, clock.now).await;
    let mut report = Report { tally, clusters: vec![reader.cluster().to_owned()], ..Report::default() };
    let mut gaps: BTreeSet<_> = reader.take_gaps().into_iter().collect();
    let mut examined =
        stream::iter(suspects).map(|key| examine(reader.apart(), runbooks, key, selection, clock)).buffered(AT_ONCE);
    while let Some(Examined { standing, gaps: more, notes }) = examined.next().await {
        report.notes.extend(notes);
        // Without some detail, a target can still be seen to be well.
        gaps.extend(
            more.into_iter()
                .filter(|gap| gap.weight != Weight::Detail || !matches!(standing, Standing::Well | Standing::New)),
        );
        match standing {
            Standing::Well => {}
            Standing::New => report.has_new_targets = true,
            Standing::Unsettled(unsettled) => report.unsettled.push(unsettled),
            Standing::Stuck(finding) => report.findings.push(*finding),
        }
    }
    let place = if reader.cluster() == FILES { String::new() } else { format!(" in {}", reader.cluster()) };
    for Gap { unread, weight } in gaps {
        let list = if weight == Weight::Optional { &mut report.skipped } else { &mut report.unread };
        list.push(Unread { what: unread.what + &place, ..unread });
    }
    report.unread.dedup();
    // A refusal names the namespace, so one kind can come many times.
    report.skipped.dedup_by(|a, b| a.what == b.what);
    report
}

async fn examine(
    reader: Reader,
    runbooks: &Registry,
    key: Key,
    selection: &Selection,
    Clock { now, patience }: Clock,
) -> Examined {
    let runbook = runbooks.for_key(&key);
    let request =
        GatherRequest { is_named: selection.name().is_some(), ..GatherRequest::new(&key, Depth::Diagnose, now) };
    let case = runbook.gather(&reader, &request).await.unwrap_or_else(|error| {
        reader.note_gap(&format!("the evidence on {} {}", key.kind.name, key.name), &error, Weight::Essential);
        None
    });
    let details = case.as_ref().map(|case| case.details()).unwrap_or_default();
    let notes = if request.is_named { details.notes } else { Vec::new() };
    let is_new = details.settles_at > Some(now);
    let standing = match case.map(|case| (case.target(), case.diagnose(now))) {
        Some((_, Verdict::Healthy)) if is_new => Standing::New,
        None | Some((_, Verdict::Healthy)) => Standing::Well,
        Some((target, Verdict::Undecided)) => Standing::Unsettled(Unsettled::Changing(target)),
        Some((target, Verdict::Stuck(mut diagnosis))) => {
            for cause in diagnosis.causes.iter_mut().filter(|cause| cause.is_unknown()) {
                cause.drop_advice(&[Effect::Destroys]);
            }
            let finding = Box::new(Finding {
                cluster: reader.cluster().to_owned(),
                target,
                problem: key.problem,
                is_from_library: runbooks.source_of(&key.id()) == Some(Source::Library),
                runbook: key.runbook,
                causes: diagnosis.causes,
                grid: diagnosis.grid,
                waits_for: details.waits_for,
                explains: details.explains,
                member_causes: Vec::new(),
                group: 0,
            });
            match diagnosis.certainty {
                Certainty::Waiting(since) | Certainty::UnlessProgressing(since)
                    if !diagnosis.certainty.is_ripe(patience, now) =>
                {
                    Standing::Unsettled(Unsettled::Waiting(finding, since))
                }
                _ => Standing::Stuck(finding),
            }
        }
    };
    Examined { standing, gaps: reader.take_gaps(), notes }
}
