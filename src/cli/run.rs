//! `unsnag run`.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    process::ExitCode,
};

use tokio::net::TcpListener;
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use super::{
    connect::Clusters,
    outcome::{Error, Outcome},
};
use crate::{api::Span, inventory::ClusterSource, operator};

#[derive(clap::Args)]
pub struct Args {
    /// Serve /metrics, /healthz and /readyz here, such as :8080, which is every IPv4 and IPv6 address
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<Listen>,
    /// Act only while holding a Lease, so that several replicas can run
    #[arg(long)]
    leader_elect: bool,
    /// The Lease's namespace, instead of the pod's or the context's
    #[arg(long, value_name = "NAMESPACE")]
    leader_elect_namespace: Option<String>,
    /// How long the other replicas wait for a leader that has stopped renewing
    #[arg(long, default_value = "15s", value_name = "DURATION", hide = true)]
    leader_elect_lease_duration: Span,
    /// Watch local targets in these namespaces only, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = label)]
    namespaces: Vec<String>,
    /// Look for managed clusters in these namespaces, instead of those of --namespaces
    #[arg(long, value_delimiter = ',', value_parser = label, value_name = "NAMESPACES")]
    cluster_namespaces: Vec<String>,
    /// Watch and repair targets in this other cluster. Policies and records stay here
    #[arg(long, value_name = "FILE")]
    target_kubeconfig: Option<PathBuf>,
    /// Find managed clusters for MultiClusterPolicies in these sources, separated by commas
    #[arg(long, value_enum, value_delimiter = ',', value_name = "SOURCE", conflicts_with = "target_kubeconfig")]
    clusters: Vec<ClusterSource>,
    /// Post approvals that are wanted, failures, halts and successes to the webhook whose URL is in this file
    #[arg(long, value_name = "FILE")]
    notify_url_file: Option<PathBuf>,
    /// The service behind that URL
    #[arg(long, value_enum, default_value = "slack", value_name = "FORMAT")]
    notify_format: operator::NotifyFormat,
    /// Stop the leader, undo the running repairs, and exit. The chart runs this before an uninstall
    #[arg(long, requires = "leader_elect")]
    undo_and_exit: bool,
    #[command(flatten)]
    prometheus: super::prometheus::Args,
    /// Tells this install's records and markers from those of another in the same cluster
    #[arg(long, default_value = "unsnag", value_name = "NAME", value_parser = label)]
    install: String,
    /// How long closed records are kept
    #[arg(long, default_value = "168h", value_name = "DURATION")]
    keep_closed_for: Span,
    /// How many closed records are kept, instead of 200 and 10 for each managed cluster
    #[arg(long, value_name = "COUNT")]
    keep_closed: Option<usize>,
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    log_level: Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy)]
enum Listen {
    Port(u16),
    Address(SocketAddr),
}

/// Takes `:8080` too, as Go programs do.
fn address(text: &str) -> Result<Listen, &'static str> {
    let listen = match text.strip_prefix(':') {
        Some(port) => port.parse().ok().map(Listen::Port),
        None => text.parse().ok().map(Listen::Address),
    };
    listen.ok_or("expected an address such as :8080 or 127.0.0.1:8080")
}

async fn bind(listen: Listen) -> Result<TcpListener, Error> {
    // The IPv6 socket takes IPv4 too. A host without IPv6 refuses it, and then the next address is tried.
    let (addresses, shown) = match listen {
        Listen::Port(port) => {
            (vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()], format!(":{port}"))
        }
        Listen::Address(address) => (vec![address], address.to_string()),
    };
    TcpListener::bind(&addresses[..]).await.map_err(|error| Error::Usage(format!("cannot listen on {shown}: {error}")))
}

fn label(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) && text.trim_matches('-') == text;
    if is_plain && (1..=63).contains(&text.len()) {
        Ok(text.to_owned())
    } else {
        Err("expected up to 63 lower-case letters, digits and hyphens")
    }
}

pub async fn run(clusters: &Clusters, args: Args) -> Outcome {
    // The libraries stay silent at every level, since they log whole replies, Secrets among them.
    let logs = tracing_subscriber::registry().with(Targets::new().with_target("unsnag", args.log_level));
    let format = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    match args.log_format {
        LogFormat::Text => logs.with(format).init(),
        LogFormat::Json => logs.with(format.json().flatten_event(true).with_span_list(false)).init(),
    }
    let home = clusters.only()?;
    let target = match args.target_kubeconfig {
        Some(file) => Clusters { kubeconfig: Some(file), contexts: Vec::new() }.only()?.connection,
        None => home.connection.clone(),
    };
    let listener = match args.listen {
        Some(listen) => Some(bind(listen).await?),
        None => None,
    };
    let settings = operator::Settings {
        prometheus: args.prometheus.open()?,
        home: home.connection,
        target,
        install: args.install,
        cluster_sources: Vec::from_iter(std::collections::BTreeSet::from_iter(args.clusters)),
        notify_url_file: args.notify_url_file,
        notify_format: args.notify_format,
        only_undoes: args.undo_and_exit,
        namespaces: args.namespaces,
        cluster_namespaces: args.cluster_namespaces,
        election: args.leader_elect.then(|| args.leader_elect_namespace.unwrap_or(home.namespace)),
        lease_term: args.leader_elect_lease_duration.0.unsigned_abs(),
        keep_closed_for: args.keep_closed_for,
        keep_closed: args.keep_closed,
    };
    operator::run(settings, listener).await?;
    Ok(ExitCode::SUCCESS)
}
