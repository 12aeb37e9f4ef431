//! `unsnag pause` and `resume`. They set an annotation, which GitOps tools leave alone.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    connect::Clusters,
    outcome::{Error, Outcome, print},
    presence::Presence,
    records::{list, who_am_i},
};
use crate::{
    api::{PAUSE_REASON_ANNOTATION, PAUSED_ANNOTATION, PAUSED_BY_ANNOTATION, Phase, Span},
    cluster::{Connection, Ignored, Object, Verb, Write, Writer, views},
    operator::{MULTI_CLUSTER_POLICIES, POLICIES, RECORDS},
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
    /// Why, for whoever finds the policy paused
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Return once none of their repairs is running
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "1h", value_name = "DURATION")]
    timeout: Span,
}

// Only what a pause needs is read, so that it works on a policy or a record that this release cannot understand.
views! {
    struct Switches { suspend: bool }
    struct Progress { policy: String, phase: Phase, run: Option<Run> }
    struct Run { ending: Option<Ignored> }
}

/// A name means the policy of either kind.
async fn annotate(connection: &Connection, policies: &Policies, annotations: Value, done: &str) -> Outcome {
    let (mut found, mut faults) = (Vec::new(), Vec::new());
    for kind in [&POLICIES, &MULTI_CLUSTER_POLICIES] {
        match list::<Object<Switches, Ignored>>(connection, kind).await {
            Ok(listed) => found.extend(listed.into_iter().map(|policy| (kind, policy))),
            Err(error @ Error::NotInstalled) => return Err(error),
            Err(error) => faults.push(error.to_string()),
        }
    }
    found.retain(|(_, policy)| policies.all || policies.names.contains(&policy.metadata.name));
    // In an emergency, one misspelt name or one refusal must not keep the others running.
    for (kind, policy) in &found {
        let (name, patch) = (&policy.metadata.name, json!({"metadata": {"annotations": annotations}}));
        let note = if policy.spec.suspend && annotations[PAUSED_ANNOTATION].is_null() {
            ", but its spec.suspend still holds it"
        } else {
            ""
        };
        match Writer::default().send(connection, &Write::new(kind, "", name, Verb::Patch(patch))).await {
            Ok(_) => drop(print(&format!("{name} {done}{note}\n"))),
            Err(error) => faults.push(format!("{name} is not {done}: {error}")),
        }
    }
    let unknown = policies.names.iter().filter(|name| found.iter().all(|(_, policy)| policy.metadata.name != **name));
    faults.extend(unknown.map(|name| format!("there is no policy {name}")));
    if !faults.is_empty() {
        return Err(Error::Usage(faults.join("; ")));
    }
    print(if found.is_empty() { "There are no policies.\n" } else { "" })
}

pub async fn resume(clusters: &Clusters, policies: Policies) -> Outcome {
    let annotations = json!({PAUSED_ANNOTATION: null, PAUSED_BY_ANNOTATION: null, PAUSE_REASON_ANNOTATION: null});
    let connection = clusters.only()?.connection;
    let resumed = annotate(&connection, &policies, annotations, "resumed").await?;
    Presence::of(&connection, None).await.warn("no repair goes on until one is back");
    Ok(resumed)
}

pub async fn pause(clusters: &Clusters, PauseArgs { policies, reason, wait, timeout }: PauseArgs) -> Outcome {
    let connection = clusters.only()?.connection;
    // A pause is worth more than its signature.
    let user = who_am_i(&connection.with_deadline(Duration::from_secs(2))).await.ok();
    let annotations = json!({PAUSED_ANNOTATION: "true", PAUSED_BY_ANNOTATION: user, PAUSE_REASON_ANNOTATION: reason});
    let paused = annotate(&connection, &policies, annotations, "paused").await?;
    Presence::of(&connection, None)
        .await
        .warn("no temporary change is undone. `unsnag diagnose -A` finds any that is left");
    if !wait {
        return Ok(paused);
    }
    let (began, mut shown) = (std::time::Instant::now(), String::new());
    loop {
        let records: Vec<Object<Ignored, Progress>> = list(&connection, &RECORDS).await?;
        let is_running = |status: &Progress| {
            // A Failed record keeps its run until its undo has gone through.
            let awaits_undo =
                status.run.as_ref().is_some_and(|run| run.ending.is_some() || status.phase == Phase::Failed);
            (status.phase == Phase::Running || awaits_undo) && (policies.all || policies.names.contains(&status.policy))
        };
        let running = some_of(records.iter().filter(|it| is_running(&it.status)).map(|it| &it.metadata.name));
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
