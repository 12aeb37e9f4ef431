//! `unsnag explain`.

use std::collections::BTreeSet;

use kube::ResourceExt;

use super::{
    connect::Clusters,
    markdown,
    outcome::{Error, Outcome, print},
    presence::Presence,
    records, render,
};
use crate::{
    api::Remediation,
    cluster::{Connection, Kind},
    operator::{MULTI_CLUSTER_POLICIES, POLICIES, RECORDS},
    survey::Only,
    text::{one_line, some_of},
};

#[derive(clap::Args)]
pub struct Args {
    /// A record, or a target such as daemonset/antrea-agent
    #[arg(value_name = "NAME|KIND/NAME")]
    subject: Only,
    /// The object's name, if it is not given with the kind
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// The target's namespace, where several have one of that name
    #[arg(long, short)]
    namespace: Option<String>,
    /// The target's managed cluster, as NAME or NAMESPACE/NAME
    #[arg(long, value_name = "CLUSTER")]
    cluster: Option<String>,
    #[arg(long, short, value_enum, default_value = "text")]
    output: super::encode::DocumentFormat,
}

pub async fn run(clusters: &Clusters, mut args: Args) -> Outcome {
    args.subject = args.subject.and_name(args.name.take())?;
    let cluster = clusters.only()?;
    if [&POLICIES, &MULTI_CLUSTER_POLICIES].iter().any(|kind| args.subject.means(kind)) {
        return Err(Error::Usage(
            "a policy has no record; `unsnag status` shows each policy with its open records".to_owned(),
        ));
    }
    let names_record =
        args.subject.name.is_none() || args.subject.means(&RECORDS) || args.subject.text.starts_with("rem/");
    let mut record = match names_record {
        true => records::read(&cluster.connection, &args.subject.text).await?,
        false => of_target(&cluster.connection, &args).await?,
    };
    if record.status.as_ref().is_none_or(|status| status.closed_at.is_none()) {
        Presence::for_record(&cluster.connection, &record).await.warn("this record may be out of date");
    }
    record.metadata.managed_fields = None;
    let record = records::for_showing(record, &cluster, clusters);
    print(&args.output.render(
        &record,
        || render::record(&record) + &render::timeline(&record),
        || markdown::record(&record),
    )?)
}

/// Its open record, or else its latest. Of two that are open, the one with a repair tells more.
async fn of_target(
    connection: &Connection,
    Args { subject, namespace, cluster, .. }: &Args,
) -> Result<Remediation, Error> {
    let mut found = records::all(connection).await?;
    found.retain(|record| {
        let target = &record.spec.target;
        subject.means(&Kind::declared(&target.api_version, &target.kind))
            && subject.name.as_ref() == Some(&target.name)
            && namespace.as_ref().is_none_or(|wanted| *wanted == target.namespace)
            && cluster.as_ref().is_none_or(|wanted| {
                target.cluster.name().is_some_and(|name| name == wanted || name.ends_with(&format!("/{wanted}")))
            })
    });
    let targets: BTreeSet<_> = found.iter().map(|record| record.spec.target.to_string()).collect();
    if targets.len() > 1 {
        return Err(Error::Usage(format!("there are records of {}; choose with -n or --cluster", some_of(targets))));
    }
    found.sort_by_key(|record| {
        let status = record.status.clone().unwrap_or_default();
        let is_open = status.closed_at.is_none();
        (is_open, is_open && status.plan.is_some(), status.closed_at, record.creation_timestamp())
    });
    let none = || Error::Usage(format!("{0} has no record; `unsnag diagnose {0}` looks at it now", subject.text));
    let record = found.pop().ok_or_else(none)?;
    if !found.is_empty() {
        eprintln!(
            "note: it has other records too: {}",
            one_line(&some_of(found.iter().rev().map(ResourceExt::name_any)))
        );
    }
    Ok(record)
}
