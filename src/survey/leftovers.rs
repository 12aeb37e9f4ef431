//! Adds a finding for each object with a temporary change of ours that no repair looks after.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Finding, Report, Unsettled, question::Question};
use crate::{
    api::Problem,
    cluster::{Location, ReadError, Reader, Unread},
    engine::marker::{self, Marker},
    runbooks::{
        health::{Id, Snapshot},
        leftover,
    },
};

pub async fn add(reader: &Reader, question: &Question, snapshot: &Snapshot, now: Timestamp, report: &mut Report) {
    let read = reader.marked_objects();
    let read = read.iter().filter(|it| it.location == Location::Target).map(|it| (&it.kind, &it.meta));
    let listed = snapshot.items().filter(|item| marker::is_marked(&item.meta)).map(|item| (&*item.kind, &item.meta));
    let marked: BTreeMap<_, _> =
        read.chain(listed).map(|(kind, meta)| (Id::of(&kind.target(meta)), (kind, meta))).collect();
    for (id, (kind, meta)) in marked {
        if !question.selection.includes(kind)
            || !question.covers(&id, &meta.labels)
            || question.is_ignored(snapshot, &id)
        {
            continue;
        }
        let target = kind.target(meta);
        let cause = match leftover::cause(reader, kind, meta, now).await {
            Ok(Some(cause)) => cause,
            Ok(None) => continue,
            Err(error) => {
                let unread = Unread {
                    what: format!("whether a repair looks after the change to {target}"),
                    why: error.to_string(),
                };
                match error {
                    ReadError::Forbidden(_) => report.skip(unread, true),
                    _ => report.unread.push(unread),
                }
                report.unsettled.push(Unsettled::Unhealthy(target));
                continue;
            }
        };
        match report.findings.iter_mut().find(|finding| Id::of(&finding.target) == id && finding.runbook.is_empty()) {
            Some(finding) => finding.causes.insert(0, cause),
            None => {
                let problem =
                    Marker::on(meta).map(|marker| marker.problem).filter(|problem| *problem != Problem::Custom);
                report.unsettled.retain(|unsettled| Id::of(unsettled.target()) != id);
                report.findings.push(Finding::new(
                    reader.cluster(),
                    target,
                    problem.unwrap_or(Problem::Unhealthy),
                    vec![cause],
                ));
            }
        }
    }
}
