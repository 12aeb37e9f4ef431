//! `unsnag preview`.

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode, rc::Rc};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    connect::Clusters,
    encode::DocumentFormat,
    markdown::plain,
    outcome::{Error, Outcome, TROUBLE, print},
    render::{BOLD, paint},
    runbooks::Sources,
    validate,
};
use crate::{
    api::{Mode, RunbookObject},
    cluster::{
        LiveCluster, documents,
        dump::{Dump, drop_nulls},
    },
    inventory::ClusterSource,
    operator::{
        MULTI_CLUSTER_POLICIES, POLICIES,
        preview::{self, Disruption, Origin, Outlook, PolicyReport, Report, Request, Stuck},
    },
    runbooks::{Source, declared::DeclaredRunbook},
    text::{clip, count, one_line, some_of},
};

const STUCK_SHOWN: usize = 10;
const LINES_SHOWN: usize = 25;
/// GitHub takes 65,536 characters in a comment.
const MARKDOWN_BYTES: usize = 60_000;

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders with the policies, and with any Runbooks that they name
    #[arg(long, short, value_name = "POLICY", required = true)]
    filename: Vec<PathBuf>,
    /// Compare with the policies in these, instead of the stored ones of the same names
    #[arg(long, value_name = "POLICY")]
    against: Vec<PathBuf>,
    /// Read saved objects or a dump instead of a cluster
    #[arg(long, value_name = "FILES", num_args = 1..)]
    on: Vec<PathBuf>,
    /// Where the hub has its managed clusters, instead of every source
    #[arg(long, value_enum, value_delimiter = ',', value_name = "SOURCE", conflicts_with = "on")]
    clusters: Vec<ClusterSource>,
    /// The time to judge by. For files, the default is their own newest time
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    #[command(flatten)]
    prometheus: super::prometheus::Args,
    #[arg(long, short, value_enum, default_value = "text")]
    output: DocumentFormat,
}

/// The valid policies and Runbooks of some files, and what is wrong with the others.
struct Authored {
    policies: Vec<Value>,
    runbooks: Vec<DeclaredRunbook>,
    runbook_specs: BTreeMap<String, Value>,
    faults: Vec<String>,
}

fn read_policies(paths: &[PathBuf]) -> Result<Authored, Error> {
    let (mut policies, mut runbooks, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    let mut runbook_specs = BTreeMap::new();
    let unread = documents::read(paths, &mut |origin, document| {
        for mut object in document.into_objects().filter(validate::is_ours) {
            let own = validate::faults(object.clone());
            faults.extend(own.iter().map(|fault| format!("{origin}: {fault}")));
            drop_nulls(&mut object);
            let is_policy = [&POLICIES, &MULTI_CLUSTER_POLICIES].iter().any(|kind| object["kind"] == *kind.name);
            let is_same =
                |it: &Value| (&it["kind"], &it["metadata"]["name"]) == (&object["kind"], &object["metadata"]["name"]);
            if policies.iter().any(is_same) {
                faults.push(format!("{origin}: the policy {} is given twice", object["metadata"]["name"]));
            } else if is_policy && own.is_empty() {
                policies.push(object);
            } else if let Ok(RunbookObject { metadata, spec, .. }) = serde_json::from_value(object) {
                let name = metadata.name.unwrap_or_default();
                runbooks.extend(DeclaredRunbook::compile(&name, &spec));
                runbook_specs.insert(name, serde_json::json!(spec));
            }
        }
    });
    match unread.first() {
        Some(gap) => Err(Error::Usage(format!("{}: {}", gap.what, gap.why))),
        None => Ok(Authored { policies, runbooks, runbook_specs, faults }),
    }
}

pub async fn run(clusters: &Clusters, args: Args) -> Outcome {
    let Authored { policies: proposed, runbooks: own_runbooks, runbook_specs: proposed_runbooks, faults } =
        read_policies(&args.filename)?;
    if !faults.is_empty() {
        faults.iter().for_each(|fault| eprintln!("error: {}", one_line(fault)));
        return Ok(ExitCode::FAILURE);
    } else if proposed.is_empty() {
        return Err(Error::Usage("the files hold no RemediationPolicy or MultiClusterPolicy".to_owned()));
    }
    let Authored { policies: against, runbook_specs: earlier_runbooks, faults, .. } = read_policies(&args.against)?;
    faults.iter().for_each(|fault| eprintln!("warning: left out of the comparison: {}", one_line(fault)));
    let mut runbooks = Sources::default().registry()?;
    own_runbooks.into_iter().for_each(|runbook| runbooks.add(Rc::new(runbook), Source::User));
    let mut unread = Vec::new();
    let (origin, now) = if args.on.is_empty() {
        let cluster =
            LiveCluster { metrics: args.prometheus.open()?, ..LiveCluster::unfenced(clusters.only()?.connection) };
        (Origin::Cluster(cluster, args.clusters), None)
    } else {
        let mut dump = Dump::of_kinds(runbooks.kinds());
        unread = documents::read_saved(&args.on, None, &mut |origin, document| dump.add(origin, document));
        unread.append(&mut dump.unread);
        let time = dump.time();
        (Origin::Files(Rc::new(dump)), time)
    };
    let now = args.at.or(now).unwrap_or_else(Timestamp::now);
    let mut report =
        preview::run(&origin, Request { proposed, against, runbooks, proposed_runbooks, earlier_runbooks, now })
            .await?;
    report.unread.extend(unread);
    print(&args.output.render(&report, || text(&report), || markdown(&report))?)?;
    let governs_nothing = report.policies.iter().any(|policy| policy.governs.is_empty() && !policy.is_removed);
    Ok(
        if report.policies.iter().any(|policy| !policy.faults.is_empty())
            || (governs_nothing && report.unread.is_empty())
        {
            ExitCode::FAILURE
        } else if governs_nothing || report.policies.iter().any(|policy| policy.worst_case.is_partial) {
            ExitCode::from(TROUBLE)
        } else {
            ExitCode::SUCCESS
        },
    )
}

/// A heading, and lines that each have their details.
type Section = (&'static str, Vec<(String, Vec<String>)>);

fn section(heading: &'static str, lines: impl IntoIterator<Item = String>) -> Section {
    let mut lines: Vec<_> = lines.into_iter().map(|line| (line, Vec::new())).collect();
    let more = lines.len().saturating_sub(LINES_SHOWN);
    lines.truncate(LINES_SHOWN);
    lines.extend((more > 0).then(|| (format!("and {more} more, which -o json lists"), Vec::new())));
    (heading, lines)
}

fn title(policy: &PolicyReport) -> String {
    if policy.is_removed {
        return format!("{} {}: removed", policy.kind, policy.name);
    }
    format!("{} {}: {}{}", policy.kind, policy.name, policy.mode, if policy.is_new { ", new" } else { "" })
}

fn sections(policy: &PolicyReport) -> Vec<Section> {
    let ranks = |words: &str, by: &BTreeMap<String, usize>| {
        Vec::from_iter(by.iter().map(|(other, targets)| format!("it {words} {other} on {}", count(*targets, "target"))))
    };
    let governs = match policy.governs.len() {
        0 => "nothing".to_owned(),
        targets => format!("{}: {}", count(targets, "target"), some_of(policy.governs.iter().map(ToString::to_string))),
    };
    let mut stuck: Vec<_> = policy.stuck.iter().take(STUCK_SHOWN).map(stuck).collect();
    match policy.stuck.len().saturating_sub(STUCK_SHOWN) {
        0 if stuck.is_empty() && !policy.governs.is_empty() => {
            stuck.push(("none of the targets that could be read".to_owned(), Vec::new()))
        }
        0 => {}
        more => stuck.push((format!("and {more} more, which -o json lists"), Vec::new())),
    }
    let unchanged = (policy.permits.is_empty() && !policy.is_new).then(|| "nothing".to_owned());
    let all = [
        section("Cannot work", policy.faults.clone()),
        section("Warnings", policy.warnings.clone()),
        section("Newly permits", policy.permits.iter().cloned().chain(unchanged)),
        section("Stops", policy.stops.clone()),
        section(
            "Governs",
            [vec![governs], ranks("outranks", &policy.outranks), ranks("yields to", &policy.yields_to)].concat(),
        ),
        ("Stuck now", stuck),
        section("Worst case", worst_case(policy)),
    ];
    all.into_iter().filter(|(_, lines)| !lines.is_empty()).collect()
}

fn stuck(stuck: &Stuck) -> (String, Vec<String>) {
    let (action, cause) =
        (stuck.plan.as_ref().map(|plan| plan.action.to_string()), stuck.causes.first().map_or("", |it| &it.reason));
    let outlook = match (stuck.outlook, action.unwrap_or_default()) {
        (Outlook::Starts, action) => format!("{action} would start"),
        (Outlook::UnderWay, action) => format!("{action} is under way"),
        (Outlook::Held, action) => format!("{action} would wait ({}): {}", stuck.reason, stuck.message),
        (Outlook::Observed, _) => stuck.message.clone(),
    };
    let steps = stuck.plan.iter().flat_map(|plan| &plan.steps).map(|step| step.description.clone());
    let holds = stuck.would_hold.iter().skip(1).map(|it| format!("Would also wait ({}): {}", it.reason, it.message));
    let unchecked = stuck.unchecked.iter().take(5).map(|line| format!("Not checked: {line}"));
    (format!("{} ({cause}): {outlook}", stuck.target), steps.chain(holds).chain(unchecked).collect())
}

fn worst_case(policy: &PolicyReport) -> Vec<String> {
    let worst = &policy.worst_case;
    let partial = worst.is_partial.then(|| "it may be worse, since not everything could be read".to_owned());
    if worst.at_once.repairs == 0 {
        return vec![partial.unwrap_or_else(|| "it starts no repair".to_owned())];
    }
    let line = |when: &str, it: &Disruption| {
        let [repairs, pods, nodes, clusters] =
            [(it.repairs, "repair"), (it.pods, "pod"), (it.nodes, "node"), (it.clusters, "cluster")]
                .map(|(number, noun)| count(number as usize, noun));
        format!("{when}: {repairs}, {pods} on {nodes}, in {clusters}")
    };
    let approval = (policy.mode == Mode::Approve).then(|| "each repair needs an approval".to_owned());
    let uncounted = (!worst.not_counted.is_empty())
        .then(|| format!("not counted: the pods that {} may disrupt", some_of(&worst.not_counted)));
    [Some(line("at once", &worst.at_once)), Some(line("in an hour", &worst.in_an_hour)), approval, uncounted, partial]
        .into_iter()
        .flatten()
        .collect()
}

fn gaps(report: &Report) -> Option<Section> {
    (!report.unread.is_empty())
        .then(|| section("Could not read", report.unread.iter().map(|it| format!("{}: {}", it.what, it.why))))
}

fn text(report: &Report) -> String {
    let of_section = |(heading, lines): Section| {
        let line = |(line, details): (String, Vec<String>)| {
            details
                .iter()
                .fold(format!("    {}\n", one_line(&line)), |text, it| text + &format!("      {}\n", one_line(it)))
        };
        format!("  {}\n{}", paint(BOLD, heading), lines.into_iter().map(line).collect::<String>())
    };
    let of_policy = |policy| {
        format!("{}\n{}", paint(BOLD, &title(policy)), sections(policy).into_iter().map(of_section).collect::<String>())
    };
    report.policies.iter().map(of_policy).chain(gaps(report).map(of_section)).collect::<Vec<_>>().join("\n")
}

fn markdown(report: &Report) -> String {
    let item = |indent: &str, line: &str| format!("{indent}- {}\n", plain(&clip(line, 600)));
    let of_section = |(heading, lines): Section| {
        let line = |(line, details): (String, Vec<String>)| {
            details.iter().fold(item("", &line), |text, it| text + &item("  ", it))
        };
        format!("\n**{heading}**\n\n{}", lines.into_iter().map(line).collect::<String>())
    };
    let of_policy = |policy| {
        format!("\n### {}\n{}", plain(&title(policy)), sections(policy).into_iter().map(of_section).collect::<String>())
    };
    let mut text: String =
        gaps(report).map(of_section).into_iter().chain(report.policies.iter().map(of_policy)).collect();
    if text.len() > MARKDOWN_BYTES {
        text.truncate(text[..text.floor_char_boundary(MARKDOWN_BYTES)].rfind('\n').unwrap_or_default());
        text += "\n\n**This is cut short.** Run `unsnag preview` to see all of it.\n";
    }
    format!("## unsnag preview\n{text}")
}
