//! The command line: one file per command, and rendering.

mod approve;
mod changes;
mod clusterclass;
mod collect;
mod connect;
mod diagnose;
mod encode;
mod expectations;
mod explain;
mod findings;
mod fix;
mod generate;
mod history;
mod markdown;
mod outcome;
mod pause;
mod places;
mod presence;
mod preview;
mod prometheus;
mod records;
mod render;
mod run;
mod runbooks;
mod schema;
mod selection;
mod status;
mod undo;
mod validate;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

use crate::text::one_line;
use encode::DataFormat;
use outcome::{Error, Outcome, TROUBLE, print};

/// Finds what is stuck in a Kubernetes platform, says why, and repairs it as far as a policy allows.
#[derive(Parser)]
#[command(name = "unsnag", version)]
struct Cli {
    /// The kubeconfig to use, instead of KUBECONFIG, ~/.kube/config or the pod's own account
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use. diagnose and collect take several
    #[arg(long, global = true, value_name = "NAME")]
    context: Vec<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say what is stuck and why. Reads only, and needs nothing installed
    #[command(
        after_help = "Exits 0 when nothing is stuck, 1 on findings, and 2 when it found nothing but could not read all it needed."
    )]
    Diagnose(diagnose::Args),
    /// Repair one target with your own credentials. It shows the plan and asks, and needs nothing installed
    #[command(
        after_help = "Exits 0 when the target is healthy or a dry run finds no hold, 1 when the plan is held or the repair fails, and 2 on an error."
    )]
    Fix(fix::Args),
    /// Undo a temporary change that a killed repair left behind, with your own credentials
    Undo(undo::Args),
    /// Write what diagnose reads as one dump, without credentials
    Collect(collect::Args),
    /// Run the operator
    Run(run::Args),
    /// Show policies, pauses, rings, unhealthy targets and open records on one screen
    Status(status::Args),
    /// Show one record, and what has happened to it
    Explain(explain::Args),
    /// Show what was stuck, for how long and why, and what was done about it
    History(history::Args),
    /// Show what a policy would govern, do now, and newly permit. Reads only, and needs nothing installed
    #[command(after_help = "Exits 1 when a policy governs nothing or cannot work, and 2 when that cannot be told.")]
    Preview(preview::Args),
    /// Approve a record's plan
    Approve(approve::Args),
    /// Stop one repair and undo it. The record is Failed until a retry
    Abort { name: String },
    /// Let a failed record try again
    Retry { name: String },
    /// Stop the repairs of policies
    Pause(pause::PauseArgs),
    /// Let paused policies continue
    Resume(pause::Policies),
    /// Check policies and Runbooks offline
    Validate(validate::Args),
    /// Print a clone of a ClusterClass with a longer init timeout
    Clusterclass(clusterclass::Args),
    /// Print the CustomResourceDefinitions
    Crds {
        /// Print a kind's JSON Schema for editors instead
        #[arg(long, value_enum, value_name = "KIND", num_args = 0..=1, default_missing_value = "remediationpolicy")]
        json_schema: Option<generate::Authored>,
    },
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

/// Runs the `unsnag` program with the arguments of this process.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome =
        runtime.map_err(Error::from).and_then(|runtime| tokio::task::LocalSet::new().block_on(&runtime, cli.run()));
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {}", one_line(&error.to_string()));
        ExitCode::from(TROUBLE)
    })
}

impl Cli {
    async fn run(self) -> Outcome {
        let target = connect::Clusters { kubeconfig: self.kubeconfig, contexts: self.context };
        match self.command {
            Command::Diagnose(args) => diagnose::run(&target, args).await,
            Command::Fix(args) => fix::run(&target, args).await,
            Command::Undo(args) => undo::run(&target, args).await,
            Command::Collect(args) => collect::run(&target, args).await,
            Command::Run(args) => run::run(&target, args).await,
            Command::Status(args) => status::run(&target, args).await,
            Command::Explain(args) => explain::run(&target, args).await,
            Command::History(args) => history::run(&target, args).await,
            Command::Preview(args) => preview::run(&target, args).await,
            Command::Approve(args) => approve::run(&target, args).await,
            Command::Abort { name } => records::abort(&target, &name).await,
            Command::Retry { name } => records::retry(&target, &name).await,
            Command::Pause(args) => pause::pause(&target, args).await,
            Command::Resume(policies) => pause::resume(&target, policies).await,
            Command::Validate(args) => validate::run(&args),
            Command::Clusterclass(args) => clusterclass::run(&target, args).await,
            Command::Crds { json_schema: None } => print(&generate::crds()?),
            Command::Crds { json_schema: Some(kind) } => print(&format!("{:#}\n", generate::editor_schema(kind))),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "unsnag", &mut script);
                print(&String::from_utf8_lossy(&script))
            }
        }
    }
}
