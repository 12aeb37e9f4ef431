//! The flags of `unsnag fix`, and the policy that they stand for.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use strum::VariantArray;

use crate::{
    api::{
        Action, Limits, Metric, Mode, OnFailure, PolicySpec, Problem, ProblemRule, RemediationPolicy, Rollout,
        RolloutFlags, RunbookRule, Span, Waiver,
    },
    cli::runbooks::Sources,
    engine::Key,
    survey::Only,
};

#[derive(clap::Args)]
pub struct Args {
    /// The target, such as daemonset/antrea-agent
    #[arg(value_name = "KIND/NAME")]
    pub target: Only,
    /// The object's name, if it is not given with the kind
    #[arg(value_name = "NAME")]
    pub name: Option<String>,
    /// Its namespace, instead of the context's
    #[arg(long, short)]
    pub namespace: Option<String>,
    /// The repair, instead of the first that fits. For pods, the default is ReplacePods
    #[arg(long, value_parser = one_of::<Action>)]
    pub action: Option<Action>,
    /// Show the plan, and make the checks that need no probe. It changes nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// How long a new pod must stay Ready
    #[arg(long, default_value = "30s", value_name = "DURATION")]
    soak: Span,
    /// How many pods are replaced at a time: a number or a percentage
    #[arg(long, default_value = "1", value_name = "COUNT", value_parser = number_or_percentage)]
    max_unavailable: IntOrString,
    /// How long the repair may go without progress
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = longer_than_zero)]
    timeout: Span,
    /// For a node whose new DaemonSet pod fails: restore, the default, gives it a pod of the old revision, and stop leaves it so
    #[arg(long, value_name = "restore|stop", value_parser = one_of::<OnFailure>)]
    pub on_failure: Option<OnFailure>,
    /// Leave this node's pod alone. It may be given several times
    #[arg(long, value_name = "NAME")]
    skip_node: Vec<String>,
    /// Go without a check: Probe, Room, UnprovenChange, NodeHealth or Metrics. It may be given several times
    #[arg(long, value_name = "CHECK", value_parser = one_of::<Waiver>)]
    waive: Vec<Waiver>,
    /// A PromQL query that must return samples, none of them 0, before and after each pod.  It may be given several times
    #[arg(long, value_name = "QUERY", requires = "prometheus_url")]
    metric: Vec<String>,
    #[command(flatten)]
    pub prometheus: crate::cli::prometheus::Args,
    /// Replace the pods although OnDelete looks deliberate
    #[arg(long)]
    allow_deliberate: bool,
    #[command(flatten)]
    pub sources: Sources,
    #[arg(long, short, value_enum, default_value = "text")]
    pub output: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

fn one_of<T: VariantArray + Copy + ToString>(text: &str) -> Result<T, String> {
    let found = T::VARIANTS.iter().find(|variant| variant.to_string().eq_ignore_ascii_case(text));
    let names: Vec<_> = T::VARIANTS.iter().map(T::to_string).collect();
    found.copied().ok_or_else(|| format!("expected one of {}", names.join(", ")))
}

fn number_or_percentage(text: &str) -> Result<IntOrString, &'static str> {
    match (text.parse(), text.strip_suffix('%').map(str::parse::<u8>)) {
        (Ok(number @ 1..=100_000), _) => Ok(IntOrString::Int(number)),
        (_, Some(Ok(share @ 1..=100))) => Ok(IntOrString::String(format!("{share}%"))),
        _ => Err("expected a number from 1, or a percentage from 1% to 100%"),
    }
}

fn longer_than_zero(text: &str) -> Result<Span, String> {
    let span = text.parse::<Span>().map_err(|error| error.to_string())?;
    if span.0.is_zero() { Err("expected a time longer than 0s".to_owned()) } else { Ok(span) }
}

impl Args {
    /// In order of preference. RollingUpdate would roll on without the laptop, so it must be asked for.
    pub fn actions(&self, problem: Problem) -> Vec<Action> {
        let is_wanted =
            |action: &Action| self.action.map_or(*action != Action::RollingUpdate, |asked| asked == *action);
        problem.actions().iter().copied().filter(is_wanted).collect()
    }

    pub fn policy(&self, key: &Key, mode: Mode, actions: Vec<Action>) -> RemediationPolicy {
        let rollout = Rollout {
            max_unavailable: self.max_unavailable.clone(),
            soak: self.soak,
            // A run leaves nothing behind.
            restore_strategy: Some(true),
            allow_deliberate: Vec::from_iter(self.allow_deliberate.then(|| format!("{}/{}", key.namespace, key.name))),
            on_failure: Some(self.on_failure.unwrap_or(OnFailure::Restore)),
            skip_nodes: None,
            waive: self.waive.clone(),
            metrics: (1..)
                .zip(&self.metric)
                .map(|(number, query)| Metric { name: format!("metric-{number}"), query: query.clone() })
                .collect(),
            by_flags: RolloutFlags {
                skipped_nodes: self.skip_node.clone(),
                allows_any_deliberate: self.allow_deliberate,
            },
        };
        let (rules, runbooks) = match key.problem {
            Problem::Custom => (
                Vec::new(),
                // Whoever runs the command is shown the plan, and asked.
                vec![RunbookRule {
                    name: key.runbook.clone(),
                    patience: None,
                    repair: !actions.is_empty(),
                    allow_disruptive: true,
                }],
            ),
            problem => (vec![ProblemRule { problem, patience: None, actions }], Vec::new()),
        };
        let spec = PolicySpec {
            mode,
            suspend: false,
            priority: 0,
            scope: None,
            rules,
            runbooks,
            rollout,
            control_plane: Default::default(),
            limits: Limits { timeout: self.timeout, ..Limits::default() },
            windows: Vec::new(),
        };
        RemediationPolicy::new("fix", spec)
    }
}
