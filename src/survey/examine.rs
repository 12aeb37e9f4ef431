//! Surveys one cluster: the runbooks' suspects first, then every other kind, then the roots.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use jiff::SignedDuration;
use serde::Deserialize;

use super::{
    Finding, Report, Selection, Unsettled,
    conclude::{Clock, conclude, note_verdicts},
    gather::Gatherer,
    logs,
    question::Question,
    scan,
};
use crate::{
    api::{Effect, Problem},
    cluster::{
        Gap, Kind, ReadError, Reader, Unread, Weight,
        dump::{Coverage, FILES},
    },
    engine::{Certainty, Depth, GatherRequest, Key, Verdict},
    runbooks::{
        Registry, Source,
        health::{Id, Judge, Want},
    },
};

/// How long a target may wait, with no error, before it is reported, unless the caller says.
pub const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
const AT_ONCE: usize = 16;

struct Examined {
    standing: Standing,
    gaps: Vec<Gap>,
    notes: Vec<String>,
}

enum Standing {
    Healthy,
    /// Healthy, but only for some moments so far.
    New,
    Unsettled(Unsettled),
    Stuck(Box<Finding>),
}

/// What is the same for every cluster that is read.
pub struct Survey<'a> {
    pub runbooks: &'a Registry,
    pub selection: &'a Selection,
    pub clock: Clock,
    pub reads_logs: bool,
    /// Counts the kinds of one cluster.
    pub progress: ProgressBar,
}

impl<'a> Survey<'a> {
    pub fn new(runbooks: &'a Registry, selection: &'a Selection, clock: Clock) -> Self {
        Self { runbooks, selection, clock, reads_logs: false, progress: ProgressBar::hidden() }
    }

    pub async fn of_cluster(&self, reader: &Reader, namespace: &str) -> Report {
        let Self { runbooks, clock, .. } = *self;
        let mut gatherer = Gatherer::new(reader, clock.now).await;
        let question = Question::new(reader, self.selection, namespace, &gatherer.served);
        if question.selection.name().is_none() {
            reader.survey(&question.namespace);
        }
        gatherer.judges_single_pods = question.is_about_pods();
        let (suspects, tally) = scan::targets(reader, runbooks, &question, &mut gatherer).await;
        let mut report = Report { tally, clusters: vec![reader.cluster().to_owned()], ..Report::default() };
        Box::pin(gatherer.read(question.first_wants(&gatherer.snapshot), &self.progress)).await;
        self.progress.finish_and_clear();
        question.count(&gatherer.snapshot, runbooks, &mut report.tally);

        for key in suspects.iter().filter(|key| key.problem == Problem::RolloutBlocked) {
            let id = Id::new(&key.kind.preferred_api_version(), &key.kind.name, &key.namespace, &key.name);
            gatherer.snapshot.note_read(Want::Diagnosis(id), true);
        }
        let gaps = self.examine_all(reader, suspects, &question.selection, &mut report).await;
        add_collected(reader, self.selection, &mut report);
        note_verdicts(&report, &mut gatherer.snapshot);
        let conclusions = gatherer.answer(|snapshot| conclude(snapshot, &question, &report)).await;
        conclusions.apply(&gatherer.snapshot, reader.cluster(), clock, &mut report);
        super::leftovers::add(reader, &question, &gatherer.snapshot, clock.now, &mut report).await;
        report.findings.sort_by_cached_key(|it| (Judge::of(it.problem) == Judge::Runbook, Id::of(&it.target), it.id()));
        if self.reads_logs {
            logs::add(reader, &mut report).await;
        }

        let is_asked_for = |kind: &Kind| question.selection.only.as_ref().is_some_and(|only| only.means(kind));
        let mut kinds = gatherer.snapshot.kinds.iter().cloned().chain(runbooks.target_kinds());
        report.has_kind_asked_for = kinds.any(|kind| is_asked_for(&kind));
        let mut needed: Vec<_> =
            gatherer.snapshot.kinds.iter().filter(|it| is_asked_for(it)).map(|it| it.qualified()).collect();
        needed.extend(question.is_about_pods().then(|| "Pods".to_owned()));
        note_gaps(reader, gaps, &gatherer, &needed, &mut report);
        let Gatherer { served: kinds, listed, .. } = gatherer;
        reader.record_coverage(|| Coverage {
            kinds,
            listed,
            skipped: report.skipped.clone(),
            ..question.as_coverage()
        });
        report
    }

    async fn examine_all(
        &self,
        reader: &Reader,
        suspects: Vec<Key>,
        selection: &Selection,
        report: &mut Report,
    ) -> BTreeSet<Gap> {
        let mut gaps: BTreeSet<_> = reader.take_gaps().into_iter().collect();
        let examine = |key| examine(reader.apart(), self.runbooks, key, selection, self.clock);
        let mut examined = stream::iter(suspects).map(examine).buffered(AT_ONCE);
        while let Some(Examined { standing, gaps: more, notes }) = examined.next().await {
            report.notes.extend(notes);
            // Without some detail, a target can still be seen to be healthy.
            let is_healthy = matches!(standing, Standing::Healthy | Standing::New);
            gaps.extend(more.into_iter().filter(|gap| gap.weight != Weight::Detail || !is_healthy));
            match standing {
                Standing::Healthy => {}
                Standing::New => report.has_new_targets = true,
                Standing::Unsettled(unsettled) => report.unsettled.push(unsettled),
                Standing::Stuck(finding) => report.findings.push(*finding),
            }
        }
        gaps
    }
}

/// A dump has what Runbooks found in place of their objects.
fn add_collected(reader: &Reader, selection: &Selection, report: &mut Report) {
    let Some(dump) = reader.collected() else { return };
    let stored =
        dump.findings.iter().map(|it| (it, None)).chain(dump.waiting.iter().map(|(it, since)| (it, Some(*since))));
    for (finding, since) in stored.filter_map(|(it, since)| Some((Finding::deserialize(it).ok()?, since))) {
        let target = &finding.target;
        let is_asked_for = selection.includes(&Kind::declared(&target.api_version, &target.kind))
            && selection.name().is_none_or(|name| name == target.name)
            && selection.namespace.as_ref().is_none_or(|it| *it == target.namespace || target.namespace.is_empty())
            && selection.selector.is_none();
        if is_asked_for && finding.cluster == reader.cluster() {
            *report.tally.checked.entry(target.kind.clone()).or_default() += 1;
            match since {
                Some(since) => report.unsettled.push(Unsettled::Waiting(Box::new(finding), since)),
                None => report.findings.push(finding),
            }
        }
    }
}

/// Of the kinds without a runbook, only those that were asked for by name are `needed`.
fn note_gaps(reader: &Reader, gaps: BTreeSet<Gap>, gatherer: &Gatherer, needed: &[String], report: &mut Report) {
    let place = if reader.cluster() == FILES { String::new() } else { format!(" in {}", reader.cluster()) };
    for Gap { unread, weight } in gaps {
        let list = if weight == Weight::Optional { &mut report.skipped } else { &mut report.unread };
        list.push(Unread { what: unread.what + &place, ..unread });
    }
    for (what, error) in &gatherer.failures {
        // Without the kinds, most of the cluster is not seen.
        let is_needed = needed.contains(what) || gatherer.served.is_empty();
        let unread = Unread { what: format!("{what}{place}"), why: error.to_string() };
        if report.unread.iter().chain(&report.skipped).any(|known| known.what == unread.what) {
            continue;
        } else if is_needed {
            report.unread.push(unread);
        } else {
            report.skip(unread, matches!(error, ReadError::Forbidden(_)));
        }
    }
    report.skipped.extend(reader.coverage().into_iter().flat_map(|coverage| coverage.skipped.clone()));
    report.unread.dedup();
    // A refusal names the namespace, so one kind can come many times.
    report.skipped.sort();
    report.skipped.dedup_by(|a, b| a.what == b.what);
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
        None | Some((_, Verdict::Healthy)) => Standing::Healthy,
        Some((target, Verdict::Undecided)) if details.is_unhealthy => Standing::Unsettled(Unsettled::Unhealthy(target)),
        Some((target, Verdict::Undecided)) => Standing::Unsettled(Unsettled::Changing(target)),
        Some((target, Verdict::Stuck(mut diagnosis))) => {
            for cause in diagnosis.causes.iter_mut().filter(|cause| cause.is_unknown()) {
                cause.drop_advice(&[Effect::Destroys]);
            }
            let finding = Box::new(Finding {
                is_from_library: runbooks.source_of(&key.id()) == Some(Source::Library),
                runbook: key.runbook,

                grid: diagnosis.grid,
                waits_for: details.waits_for,
                explains: details.explains,
                ..Finding::new(reader.cluster(), target, key.problem, diagnosis.causes)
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
