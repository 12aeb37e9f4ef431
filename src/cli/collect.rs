//! `unsnag collect`.

use std::{process::ExitCode, rc::Rc};

use jiff::Timestamp;

use super::{
    connect::Clusters,
    encode::DataFormat,
    outcome::{Outcome, TROUBLE, print},
    places,
    places::Place,
    selection::Targets,
};
use crate::{
    cluster::Recorder,
    survey::{Clock, PATIENCE, Survey},
    text::one_line,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    #[arg(long, short, value_enum, default_value = "yaml")]
    output: DataFormat,
}

pub async fn run(clusters: &Clusters, args: Args) -> Outcome {
    let (now, recorder) = (Timestamp::now(), Rc::new(Recorder::default()));
    let ((selection, runbooks), clock) = (args.targets.resolve()?, Clock { now, patience: PATIENCE });
    let mut report = places::survey(
        clusters,
        &Place::named_by(clusters),
        Survey::new(&runbooks, &selection, clock),
        Some(recorder.clone()),
    )
    .await;
    let mut dump = recorder.finish(now, &report.clusters, &report.unread, &report.tally);
    report.findings.retain(|finding| !finding.runbook.is_empty());
    dump["findings"] = serde_json::json!(report.findings);
    dump["waiting"] =
        serde_json::json!(Vec::from_iter(report.waiting().filter(|(finding, _)| !finding.runbook.is_empty())));
    print(&args.output.encode(&dump)?)?;
    for gap in &report.unread {
        eprintln!("warning: could not read {}: {}", one_line(&gap.what), one_line(&gap.why));
    }
    Ok(if report.clusters.is_empty() { ExitCode::from(TROUBLE) } else { ExitCode::SUCCESS })
}
