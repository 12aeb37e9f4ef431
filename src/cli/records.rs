//! `unsnag abort` and `retry`, and what all commands on records and policies share.

use std::process::ExitCode;

use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    connect::{Cluster, Clusters},
    outcome::{Error, Outcome, print},
    presence::Presence,
};
use crate::{
    api::{Phase, Remediation, RunIn},
    cluster::{ApiError, Connection, Kind, Query, Verb, Write, Writer, decode, dump::is_context},
    engine::{State, fit_advice_to_state},
    operator::{MULTI_CLUSTER_POLICIES, RECORDS},
};

static WHO_AM_I: Kind =
    Kind::new("authentication.k8s.io", &["v1"], "SelfSubjectReview", "selfsubjectreviews").cluster_scoped();

/// For a request about one of our own kinds.
fn unless_installed(error: ApiError) -> Error {
    if matches!(error, ApiError::NotServed(_)) { Error::NotInstalled } else { error.into() }
}

pub async fn who_am_i(connection: &Connection) -> Result<String, Error> {
    let review = Writer::default().send(connection, &Write::create(&WHO_AM_I, json!({"metadata": {}}))).await?;
    let review: Value = decode(&review).map_err(Error::Usage)?;
    Ok(review["status"]["userInfo"]["username"].as_str().unwrap_or_default().to_owned())
}

pub async fn list<T: DeserializeOwned>(connection: &Connection, kind: &Kind) -> Result<Vec<T>, Error> {
    let mut objects = Vec::new();
    match connection.list(kind, &Query::all(), &mut |json| objects.push(decode(json).map_err(Error::Usage))).await {
        // Older installs lack it.
        Err(ApiError::NotServed(_)) if *kind == MULTI_CLUSTER_POLICIES => {
            drop(connection.discover(&RECORDS).await.map_err(unless_installed)?)
        }
        reply => drop(reply.map_err(unless_installed)?),
    }
    objects.into_iter().collect()
}

/// Those that this release can read.
pub async fn all(connection: &Connection) -> Result<Vec<Remediation>, Error> {
    let mut records = Vec::new();
    let mut add = |json: &str| match decode(json) {
        Ok(record) => records.push(record),
        Err(why) => eprintln!("warning: a record cannot be read, and is left out: {why}"),
    };
    connection.list(&RECORDS, &Query::all(), &mut add).await.map_err(unless_installed)?;
    Ok(records)
}

pub async fn read(connection: &Connection, name: &str) -> Result<Remediation, Error> {
    // `kubectl get -o name` puts the kind in front.
    let name = name.rsplit('/').next().unwrap_or(name);
    let missing = || Error::Usage(format!("there is no record {name}; `kubectl get remediations` lists them"));
    decode(&connection.get(&RECORDS, "", name).await.map_err(unless_installed)?.ok_or_else(missing)?)
        .map_err(Error::Usage)
}

/// What is written names a plan or an attempt, so it needs the record's uid and not its version.
pub async fn write_spec(connection: &Connection, record: &Remediation, spec: Value) -> Result<String, ApiError> {
    let patch = json!({"metadata": {"uid": record.uid()}, "spec": spec});
    Writer::default().send(connection, &Write::new(&RECORDS, "", &record.name_any(), Verb::Patch(patch))).await
}

/// With advice that is safe to paste.
pub fn for_showing(mut record: Remediation, cluster: &Cluster, clusters: &Clusters) -> Remediation {
    let name = record.name_any();
    if let Some(status) = &mut record.status {
        // An earlier release may have written it.
        fit_advice_to_state(status, &name);
        if let Some((managed, own)) = record
            .spec
            .target
            .cluster
            .name()
            .and_then(|managed| Some((managed, clusters.contexts_by_endpoint().remove(&status.server)?)))
        {
            status
                .causes
                .iter_mut()
                .flat_map(|cause| &mut cause.advice)
                .for_each(|it| it.rename_context(managed, &own));
        }
        for cause in status.causes.iter_mut().filter(|_| is_context(&cluster.name)) {
            cause.pin_repairs_to(&cluster.name);
            cause.advice.iter_mut().for_each(|advice| advice.pin(RunIn::Record, &cluster.name));
        }
    }
    record
}

pub async fn abort(clusters: &Clusters, name: &str) -> Outcome {
    let connection = clusters.only()?.connection;
    let record = read(&connection, name).await?;
    let status = record.status.clone().unwrap_or_default();
    if !matches!(State::of(&status), State::Running | State::Waiting(_)) || status.plan.is_none() {
        return Err(Error::Usage(format!("{name} is {}, and has no repair to abort", status.phase)));
    }
    let number = status.attempt_number();
    write_spec(&connection, &record, json!({"abort": number})).await?;
    let presence = Presence::for_record(&connection, &record).await;
    if let Some(sentence) =
        presence.sentence("nothing is stopped or undone until one is back").filter(|_| presence.is_gone())
    {
        print(&format!("The abort is saved. There is {sentence}. `unsnag undo` takes a change back without one.\n"))?;
        return Ok(ExitCode::FAILURE);
    }
    presence.warn("");
    print(&format!(
        "Abort requested: attempt {number} will stop, and its temporary changes will be undone. `unsnag explain` shows when they are.\n"
    ))
}

pub async fn retry(clusters: &Clusters, name: &str) -> Outcome {
    let connection = clusters.only()?.connection;
    let record = read(&connection, name).await?;
    let status = record.status.clone().unwrap_or_default();
    // Its failure suspends a ring's proof, also once the record has closed.
    let has_suspended = status.change.as_ref().is_some_and(|change| change.failed.is_some());
    let Some(attempt) = status.attempts.last().filter(|_| status.phase == Phase::Failed || has_suspended) else {
        return Err(Error::Usage(format!("{name} is {}, and only a Failed record can be retried", status.phase)));
    };
    write_spec(&connection, &record, json!({"retry": attempt.number})).await?;
    Presence::for_record(&connection, &record).await.warn("nothing is tried until one is back");
    print(&format!("Retry requested after attempt {}. It starts when its policy allows.\n", attempt.number))
}
