//! Looks over a cluster or a dump with every runbook. `diagnose` and `collect` share it.

mod leads;
mod places;
mod report;
mod scan;
mod selection;

pub use places::Place;
pub use report::{Finding, Report, Unsettled};
pub use selection::{Only, Selection};

use std::{collections::BTreeSet, rc::Rc};

use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::{SignedDuration, Timestamp};

use super::connect::{Clusters, is_context};
use crate::{
    cluster::{
        Gap, LiveCluster, Pool, Reader, Unread, Weight, Writer,
        dump::{FILES, Recorder},
    },
    engine::{Certainty, Depth, GatherRequest, Key, Verdict},
    runbooks::Registry,
};

/// How long mere waiting goes unreported, unless the caller says.
pub const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
const AT_ONCE: usize = 16;
const CLUSTERS_AT_ONCE: usize = 32;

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

/// One cluster that cannot be reached does not stop the others.
pub async fn of_clusters(
    clusters: &Clusters,
    places: &[Place],
    runbooks: &Registry,
    selection: &Selection,
    clock: Clock,
    recorder: Option<Rc<Recorder>>,
) -> Report {
    let pool = Rc::new(Pool::default());
    let of_place = async |place: &Place| {
        let unreachable = |name: &str, why: String| Report {
            unread: vec![Unread { what: format!("the cluster {name}").trim().to_owned(), why }],
            ..Report::default()
        };
        let cluster = match place.open(clusters) {
            Ok(cluster) => cluster,
            Err(error) => return unreachable(place.name(), error.to_string()),
        };
        if let Err(error) =
            cluster.connection.with_deadline(std::time::Duration::from_secs(10)).get_path("/version").await
        {
            return unreachable(&cluster.name, error.to_string());
        }
        let server = LiveCluster::new(cluster.connection, Writer::default(), pool.clone());
        let reader = Reader::live(&cluster.name, Rc::new(server));
        let reader = recorder.clone().into_iter().fold(reader, Reader::recording);
        let namespace =
            if selection.all_namespaces { "" } else { selection.namespace.as_ref().unwrap_or(&cluster.namespace) };
        let mut report = survey(&reader, runbooks, selection, namespace, clock).await;
        if places.len() > 1 || matches!(place, Place::Managed(_)) {
            let waiting = report.unsettled.iter_mut().filter_map(|unsettled| match unsettled {
                Unsettled::Waiting(finding, _) => Some(&mut **finding),
                Unsettled::Changing(_) => None,
            });
            let causes = report.findings.iter_mut().chain(waiting).flat_map(|finding| &mut finding.causes);
            causes.for_each(|cause| cause.pin_all_advice_to(&cluster.name));
        }
        report
    };
    let progress = if places.len() > 1 { ProgressBar::new(places.len() as u64) } else { ProgressBar::hidden() };
    ProgressStyle::with_template("{bar:30} {pos} of {len} clusters read")
        .into_iter()
        .for_each(|style| progress.set_style(style));
    // A silent cluster keeps one place, and the others go past it.
    let surveys =
        stream::iter(places.iter().enumerate()).map(async |(position, place)| (position, of_place(place).await));
    let mut reports: Vec<_> = surveys.buffer_unordered(CLUSTERS_AT_ONCE).inspect(|_| progress.inc(1)).collect().await;
    progress.finish_and_clear();
    reports.sort_by_key(|(position, _)| *position);
    let mut report = Report::default();
    reports.into_iter().for_each(|(_, next)| report.merge(next));
    let contexts =
        places.iter().filter(|place| !matches!(place, Place::Managed(_))).map(|place| place.name().to_owned());
    leads::follow(&mut report, &Clusters { contexts: contexts.collect(), ..clusters.clone() }, clock).await;
    report
}

pub async fn survey(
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
            Standing::Stuck(finding) => report.add(*finding),
        }
    }
    report.drop_repeats(runbooks);
    let stuck: BTreeSet<_> = report.findings.iter().map(|finding| finding.target.to_string()).collect();
    report.unsettled.retain(|it| !stuck.contains(&it.target().to_string()));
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
    let notes = case.iter().filter(|_| request.is_named).flat_map(|case| case.details().notes).collect();
    let leads = case.iter().flat_map(|case| case.details().waits_for).collect();
    let covers = case.iter().flat_map(|case| case.details().explains).collect();
    let is_new = case.as_ref().and_then(|case| case.details().settles_at) > Some(now);
    let standing = match case.map(|case| (case.target(), case.diagnose(now))) {
        Some((_, Verdict::Healthy)) if is_new => Standing::New,
        None | Some((_, Verdict::Healthy)) => Standing::Well,
        Some((target, Verdict::Undecided)) => Standing::Unsettled(Unsettled::Changing(target)),
        Some((target, Verdict::Stuck(mut diagnosis))) => {
            for cause in diagnosis.causes.iter_mut().filter(|_| is_context(reader.cluster())) {
                cause.pin_advice_to(reader.cluster());
            }
            diagnosis
                .causes
                .iter_mut()
                .filter(|cause| cause.reason == "Unknown")
                .for_each(|it| it.drop_destructive_advice());
            let (cluster, problem) = (reader.cluster().to_owned(), key.problem);
            let finding = Box::new(Finding {
                cluster,
                target,
                problem,
                runbook: key.runbook,
                causes: diagnosis.causes,
                grid: diagnosis.grid,
                leads,
                covers,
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
