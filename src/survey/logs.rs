//! Adds to a crash what its container last wrote, for `diagnose --logs`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::report::Report;
use crate::{
    api::{Blame, Crash},
    cluster::{ReadError, Reader, Resource, Unread, logs::telling_lines},
    objects::Pod,
};

/// One for each cause is read, and no more than this in one cluster.
const MOST_LOGS: usize = 100;

pub async fn add(reader: &Reader, report: &mut Report) {
    let (mut read, mut failure) = (BTreeMap::new(), None);
    for cause in report.all_findings_mut().flat_map(|finding| finding.all_causes_mut()) {
        let Blame::Program(Some(crash)) = &cause.blames else { continue };
        let key = [&crash.namespace, &crash.pod, &crash.container].map(String::clone);
        if !read.contains_key(&key) && read.len() < MOST_LOGS {
            let mut lines = termination_message(reader, crash).await;
            match reader.telling_log(Pod::KIND, crash).await {
                Ok(log) => lines.extend(log.into_iter().filter(|line| !lines.contains(line)).collect::<Vec<_>>()),
                Err(error) => failure = Some(error),
            }
            read.insert(key.clone(), lines);
        }
        let lines = read.get(&key).into_iter().flatten().map(|line| format!("Log of {}: {line}", crash.pod));
        cause.evidence.splice(..0, lines.collect::<Vec<_>>());
    }
    if let Some(error) = failure {
        report
            .skip(Unread { what: "logs".to_owned(), why: error.to_string() }, matches!(error, ReadError::Forbidden(_)));
    }
}

/// Views leave it out, since the program wrote it.
async fn termination_message(reader: &Reader, crash: &Crash) -> Vec<String> {
    let json = reader.get_json(Pod::KIND, &crash.namespace, &crash.pod).await.ok().flatten().unwrap_or_default();
    let pod: Value = serde_json::from_str(&json).unwrap_or_default();
    let lists = ["containerStatuses", "initContainerStatuses"].map(|list| pod["status"][list].as_array());
    let status = lists.into_iter().flatten().flatten().find(|status| status["name"] == crash.container);
    let state = if crash.has_restarted { "lastState" } else { "state" };
    telling_lines(status.and_then(|status| status[state]["terminated"]["message"].as_str()).unwrap_or_default())
}
