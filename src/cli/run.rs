//! `unsnag run`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use super::{Error, Outcome, connect::Clusters};
use crate::{api::Span, operator};

#[derive(clap::Args)]
pub struct Args {
    /// Serve /metrics, /healthz and /readyz here, such as 0.0.0.0:8080
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Act only while holding a Lease, so that several replicas can run
    #[arg(long)]
    leader_elect: bool,
    /// The Lease's namespace, instead of the pod's or the context's
    #[arg(long, value_name = "NAMESPACE")]
    leader_elect_namespace: Option<String>,
    /// Watch targets in these namespaces only, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = label)]
    namespaces: Vec<String>,
    /// Watch and repair targets in this other cluster. Policies and records stay here
    #[arg(long, value_name = "FILE")]
    target_kubeconfig: Option<PathBuf>,
    /// Tells this install's records and markers from those of another in the same cluster
    #[arg(long, default_value = "unsnag", value_name = "NAME", value_parser = label)]
    install: String,
    /// How long closed records are kept
    #[arg(long, default_value = "168h", value_name = "DURATION")]
    keep_closed_for: Span,
    /// How many closed records are kept
    #[arg(long, default_value_t = 200, value_name = "COUNT")]
    keep_closed: usize,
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

/// Takes `:8080` too, as Go programs do.
fn address(text: &str) -> Result<SocketAddr, std::net::AddrParseError> {
    if text.starts_with(':') { format!("0.0.0.0{text}").parse() } else { text.parse() }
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
    let home = clusters.only().await?;
    let target = match args.target_kubeconfig {
        Some(file) => Clusters { kubeconfig: Some(file), contexts: Vec::new() }.only().await?.connection,
        None => home.connection.clone(),
    };
    let listener = match args.listen {
        Some(address) => Some(
            tokio::net::TcpListener::bind(address)
                .await
                .map_err(|error| Error::Usage(format!("cannot listen on {address}: {error}")))?,
        ),
        None => None,
    };
    let settings = operator::Settings {
        home: home.connection,
        target,
        install: args.install,
        namespaces: args.namespaces,
        election: args.leader_elect.then(|| args.leader_elect_namespace.unwrap_or(home.namespace)),
        keep_closed_for: args.keep_closed_for,
        keep_closed: args.keep_closed,
    };
    operator::run(settings, listener).await?;
    Ok(ExitCode::SUCCESS)
}
