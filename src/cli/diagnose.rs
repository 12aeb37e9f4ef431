//! `unsnag diagnose`.

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode, time::Duration};

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use super::{
    connect::Clusters,
    encode::ReportFormat,
    findings,
    outcome::{Outcome, TROUBLE, print},
    places,
    places::Place,
    selection::Targets,
};
use crate::{
    api::Span,
    cluster::Unread,
    inventory::ClusterSource,
    runbooks::Source,
    survey,
    survey::{Clock, Report, Survey, Unsettled},
    text::{one_line, some_of},
};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Read files, folders or - instead of a cluster
    #[arg(long, short, value_name = "PATH", conflicts_with = "context")]
    filename: Vec<PathBuf>,
    /// Read the cluster of every context in the kubeconfig
    #[arg(long, conflicts_with_all = ["filename", "context", "clusters"])]
    all_contexts: bool,
    /// Read every namespace of the managed clusters that the current one, as a hub, has in these sources
    #[arg(long, value_enum, value_delimiter = ',', value_name = "SOURCE", conflicts_with = "filename")]
    clusters: Vec<ClusterSource>,
    /// The time to judge by, such as 2026-05-07T11:00:00Z. For files, the default is their own newest time
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// How long a target may wait, with no error, before it is reported
    #[arg(long = "for", default_value = "10m", value_name = "TIME")]
    patience: Span,
    /// Look again until every target is healthy, for at most this long. What still waits then is a finding
    #[arg(long, value_name = "TIME", conflicts_with_all = ["filename", "at"])]
    wait: Option<Span>,
    /// Show why a container crashed, in a few redacted lines of its last log
    #[arg(long)]
    logs: bool,
    #[arg(long, short, value_enum, default_value = "text")]
    output: ReportFormat,
}

pub async fn run(clusters: &Clusters, args: Args) -> Outcome {
    let (selection, runbooks) = &args.targets.resolve()?;
    let places = &match (args.all_contexts, args.clusters.as_slice()) {
        (true, _) => Place::all_contexts(clusters)?,
        (false, []) => Place::named_by(clusters),
        (false, sources) => Place::managed_by(&clusters.only()?.connection, sources).await?,
    };
    let look = async || {
        let clock = Clock { now: args.at.unwrap_or_else(Timestamp::now), patience: args.patience.0 };
        places::survey(
            clusters,
            places,
            Survey { reads_logs: args.logs, ..Survey::new(runbooks, selection, clock) },
            None,
        )
        .await
    };
    let mut report = match args.wait {
        _ if !args.filename.is_empty() => {
            survey::of_files(&args.filename, runbooks, selection, args.at, args.patience.0, args.logs).await
        }
        Some(wait) => until_settled(look, wait).await,
        None => look().await,
    };
    let own = runbooks
        .watches()
        .filter(|(id, watch)| runbooks.source_of(id) == Some(Source::User) && selection.includes(&watch.target));
    for (id, watch) in own {
        let is_counted =
            |(kind, count): (&String, &usize)| *count > 0 && kind.split('.').next() == Some(&watch.target.name);
        if !report.tally.checked.iter().any(is_counted) {
            report.notes.push(format!(
                "The {id} saw no {} of {}.",
                watch.target.name,
                watch.target.preferred_api_version()
            ));
        }
    }
    let reads_all = selection.all_namespaces || (!args.clusters.is_empty() && selection.namespace.is_none());
    let is_narrowed = args.filename.is_empty() && !reads_all && selection.only.is_none();
    print(&args.output.render(&report, || {
        findings::report(&report, if is_narrowed { " Add -A to read every namespace." } else { "" })
    })?)?;
    Ok(ExitCode::from(if !report.findings.is_empty() {
        1
    } else if report.unread.is_empty() {
        0
    } else {
        TROUBLE
    }))
}

async fn until_settled(look: impl AsyncFn() -> Report, wait: Span) -> Report {
    let (deadline, mut last_said) = (Instant::now() + wait.0.unsigned_abs(), String::new());
    loop {
        let (began, mut report) = (Instant::now(), look().await);
        let unhealthy =
            report.findings.iter().map(|it| &it.target).chain(report.unsettled.iter().map(Unsettled::target));
        let unhealthy = some_of(unhealthy.map(ToString::to_string).collect::<BTreeSet<_>>());
        // What was being waited for is not given up for one failed read.
        if unhealthy.is_empty() && !report.has_new_targets && (report.unread.is_empty() || last_said.is_empty()) {
            return report;
        } else if deadline <= Instant::now() {
            for unsettled in std::mem::take(&mut report.unsettled) {
                match unsettled {
                    Unsettled::Waiting(finding, _) => report.findings.push(*finding),
                    Unsettled::Changing(target) | Unsettled::Unhealthy(target) => report.unread.push(Unread {
                        what: format!("how {target} ends"),
                        why: format!("it did not settle in {wait}"),
                    }),
                }
            }
            report.unread.dedup();
            survey::link(&mut report);
            return report;
        } else if !unhealthy.is_empty() && unhealthy != last_said {
            eprintln!("Waiting for {}", one_line(&unhealthy));
            last_said = unhealthy;
        }
        sleep_until(deadline.min(Instant::now() + SHORTEST_PAUSE.max(4 * began.elapsed()))).await;
    }
}
