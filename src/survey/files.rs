//! A survey of saved objects, or of a dump that `collect` wrote.

use std::{path::PathBuf, rc::Rc};

use jiff::{SignedDuration, Timestamp};

use super::{Report, Unsettled, conclude::Clock, examine::Survey, link::link, selection::Selection};
use crate::{
    cluster::{
        Namespace, Reader, Resource, Unread, documents,
        dump::{Dump, FILES, is_context},
        logs::Logs,
    },
    runbooks::{Registry, Source},
};

/// `at` is the time to judge by, instead of the files' own.
pub async fn of_files(
    paths: &[PathBuf],
    runbooks: &Registry,
    selection: &Selection,
    at: Option<Timestamp>,
    patience: SignedDuration,
    reads_logs: bool,
) -> Report {
    let mut dump = Dump::of_kinds(runbooks.kinds());
    let mut logs = Logs::default();
    let mut unread = documents::read_saved(paths, reads_logs.then_some(&mut logs), &mut |origin, document| {
        dump.add(origin, document)
    });
    dump.logs = logs;
    unread.append(&mut dump.unread);
    let now = at.or(dump.time()).unwrap_or_else(Timestamp::now);
    let (dump, mut report) = (Rc::new(dump), Report { unread, ..Report::default() });
    for cluster in &dump.clusters {
        let namespace = selection.namespace.as_deref().unwrap_or_default();
        let survey = Survey { reads_logs, ..Survey::new(runbooks, selection, Clock { now, patience }) };
        report.merge(survey.of_cluster(&Reader::of_dump(cluster, dump.clone()), namespace).await);
    }
    for finding in report.all_findings_mut().filter(|finding| is_context(&finding.cluster)) {
        let context = finding.cluster.clone();
        finding.all_causes_mut().for_each(|cause| cause.pin_repairs_to(&context));
    }
    link(&mut report);
    for unsettled in report.unsettled.iter().filter(|_| at.is_none()) {
        if let Unsettled::Waiting(finding, since) = unsettled
            && !dump.has_clock_after(*since)
        {
            let cause = finding.causes.first().map_or("", |cause| &cause.reason);
            let why = format!(
                "it began at {since} ({cause}), and nothing shows when the files were saved; give that time with --at"
            );
            report.unread.push(Unread { what: format!("how long {} has waited", finding.target), why });
        }
    }
    let Selection { only, namespace, selector, .. } = selection;
    let is_whole_dump = only.is_none() && namespace.is_none() && selector.is_none() && !dump.clusters.contains(FILES);
    if let Some(tally) = dump.tally.clone().filter(|_| is_whole_dump) {
        report.tally = tally;
    }
    report.note_if_absent(selection);
    // Dumps from before the tally hold no namespaces.
    if let Some(name) = namespace.as_ref().filter(|_| dump.tally.is_some() && report.tally.seen() == 0)
        && !dump.clusters.iter().any(|it| matches!(dump.get(it, Namespace::KIND, "", name), Ok(Some(_))))
    {
        report
            .unread
            .push(Unread { what: format!("the namespace {name}"), why: "the dump does not hold it".to_owned() });
    }
    let is_collected = dump.clusters.iter().any(|cluster| dump.is_collected(cluster));
    for (id, watch) in runbooks.watches().filter(|(id, _)| is_collected && runbooks.source_of(id) == Some(Source::User))
    {
        if !dump.tally.as_ref().is_some_and(|tally| tally.runbooks.contains(&watch.source.owner)) {
            let why = "a dump keeps only what Runbooks found, and this one was not among them; collect with --runbooks";
            report.unread.push(Unread { what: format!("the targets of the {id}"), why: why.to_owned() });
        }
    }
    if report.tally.seen() == 0 && report.unread.is_empty() && !is_collected && selection.only.is_none() {
        let why = "they hold no object with a status; add the output of `kubectl get all -A -o yaml`";
        report.unread.push(Unread { what: "the files".to_owned(), why: why.to_owned() });
    }
    // A collected dump repeats the gaps that it was collected with.
    report.unread.sort();
    report.unread.dedup();
    report
}
