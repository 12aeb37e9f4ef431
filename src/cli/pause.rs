//! `unsnag pause` and `resume`. They set an annotation, which GitOps tools leave alone.

use std::time::Duration;

use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Error, Outcome, connect::Clusters, print};
use crate::{
    api::{PAUSED_ANNOTATION, Phase, Remediation, RemediationPolicy, Span},
    cluster::{Connection, Door, Kind, Query, Verb, Write, decode},
    operator::{POLICIES, RECORDS},
    text::some_of,
};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Policies {
    #[arg(value_name = "POLICY")]
    names: Vec<String>,
    /// Every policy
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
pub struct PauseArgs {
    #[command(flatten)]
    policies: Policies,
    /// Return once none of their repairs is running
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "1h", value_name = "DURATION")]
    timeout: Span,
}

async fn list<T: DeserializeOwned>(connection: &Connection, kind: &'static Kind) -> Result<Vec<T>, Error> {
    let mut objects = Vec::new();
    connection.list(kind, &Query::all(), &mut |json| objects.push(decode(json).map_err(Error::Usage))).await?;
    objects.into_iter().collect()
}

async fn annotate(connection: &Connection, policies: &Policies, value: Value, done: &str) -> Outcome {
    let mut found: Vec<RemediationPolicy> = list(connection, &POLICIES).await?;
    found.retain(|policy| policies.all || policies.names.contains(&policy.name_any()));
    for policy in &found {
        let patch = json!({"metadata": {"annotations": {PAUSED_ANNOTATION: value}}});
        Door::default().send(connection, &Write::new(&POLICIES, "", &policy.name_any(), Verb::Patch(patch))).await?;
        let note = if policy.spec.suspend && value.is_null() { ", but its spec.suspend still holds it" } else { "" };
        print(&format!("{} {done}{note}\n", policy.name_any()))?;
    }
    // In an emergency, one misspelt name must not keep the others running.
    match policies.names.iter().find(|name| found.iter().all(|policy| policy.name_any() != **name)) {
        Some(name) => Err(Error::Usage(format!("there is no policy {name}"))),
        None => print(if found.is_empty() { "There are no policies.\n" } else { "" }),
    }
}

pub async fn resume(clusters: &Clusters, policies: Policies) -> Outcome {
    annotate(&clusters.only().await?.connection, &policies, Value::Null, "resumed").await
}

pub async fn pause(clusters: &Clusters, PauseArgs { policies, wait, timeout }: PauseArgs) -> Outcome {
    let connection = clusters.only().await?.connection;
    let paused = annotate(&connection, &policies, "true".into(), "paused").await?;
    if !wait {
        return Ok(paused);
    }
    let (began, mut shown) = (std::time::Instant::now(), String::new());
    loop {
        let records: Vec<Remediation> = list(&connection, &RECORDS).await?;
        let is_running = |record: &&Remediation| {
            record.status.as_ref().is_some_and(|it| {
                let awaits_undo = it.run.as_ref().is_some_and(|run| run.ending.is_some());
                (it.phase == Phase::Running || awaits_undo) && (policies.all || policies.names.contains(&it.policy))
            })
        };
        let running = some_of(records.iter().filter(is_running).map(ResourceExt::name_any));
        if running.is_empty() {
            return print("Nothing is running.\n");
        } else if began.elapsed() >= timeout.0.unsigned_abs() {
            return Err(Error::Usage(format!("still running after {timeout}: {running}; is the operator up?")));
        } else if running != shown {
            eprintln!("waiting for {running}");
        }
        shown = running;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
