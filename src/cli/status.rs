//! `unsnag status`.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use super::{
    connect::Clusters,
    encode::ReportFormat,
    outcome::{Outcome, print},
    presence::Presence,
    records,
    render::{BAD, BOLD, DIM, GOOD, WARN, paint},
};
use crate::{
    api::{Chain, ClusterId, ObjectRef, Phase, PolicyStatus, Problem, Remediation, RingStatus, Root, Span, Target},
    cluster::{Kind, Object, views},
    engine::gate::pause_of,
    operator::{MULTI_CLUSTER_POLICIES, POLICIES},
    text::{clip, count, one_line},
};

/// What fits one screen.
const RECORDS_SHOWN: usize = 10;
const RECORDS_OF_A_ROOT: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// On a hub, show where this workload's version stands in each ring
    #[arg(value_name = "KIND/NAME")]
    target: Option<crate::survey::Only>,
    /// The object's name, if it is not given with the kind
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// The workload's namespace, where several have one of that name
    #[arg(long, short, requires = "target")]
    namespace: Option<String>,
    #[arg(long, short, value_enum, default_value = "text")]
    output: ReportFormat,
}

// No more is read, so that a policy which this release cannot understand is shown too.
views! {
    struct Switches { mode: String, suspend: bool }
}

#[derive(Serialize)]
struct Overview {
    operator: Presence,
    policies: Vec<Policy>,
    /// The open ones, by their root. The most urgent group comes first, and among those the widest.
    records: Vec<OpenRecord>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Policy {
    kind: String,
    name: String,
    mode: String,
    /// Such as "paused by alice (incident 42)".
    #[serde(skip_serializing_if = "Option::is_none")]
    pause: Option<String>,
    generation: i64,
    #[serde(flatten)]
    status: PolicyStatus,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OpenRecord {
    name: String,
    target: Target,
    problem: Problem,
    phase: Phase,
    reason: String,
    message: String,
    cause: String,
    opened_at: Option<Timestamp>,
    #[serde(flatten)]
    chain: Chain,
}

pub async fn run(clusters: &Clusters, args: Args) -> Outcome {
    let connection = clusters.only()?.connection;
    if let Some(target) = args.target.clone() {
        return of_target(clusters, &connection, &target.and_name(args.name.clone())?, &args).await;
    }
    let mut policies = Vec::new();
    for kind in [&POLICIES, &MULTI_CLUSTER_POLICIES] {
        policies.extend(records::list(&connection, kind).await?.into_iter().map(|object| Policy::of(kind, object)));
    }
    let mut records: Vec<_> = records::all(&connection).await?.into_iter().filter_map(OpenRecord::of).collect();
    order(&mut records);
    let overview = Overview { operator: Presence::of(&connection, None).await, policies, records };
    print(&args.output.render(&overview, || overview.text(Timestamp::now()))?)
}

fn order(records: &mut [OpenRecord]) {
    let mut groups = BTreeMap::new();
    for record in records.iter() {
        let (urgency, Reverse(size)) = groups.entry(record.root()).or_insert((record.urgency(), Reverse(0)));
        (*urgency, *size) = (record.urgency().min(*urgency), *size + 1);
    }
    records
        .sort_by_cached_key(|it| (groups.get(&it.root()).copied(), it.root(), it.chain.root.is_some(), it.urgency()));
}

async fn of_target(
    clusters: &Clusters,
    connection: &crate::cluster::Connection,
    target: &crate::survey::Only,
    args: &Args,
) -> Outcome {
    use crate::{
        cluster::Resource,
        objects::{DaemonSet, StatefulSet},
    };
    let kind = [DaemonSet::KIND, StatefulSet::KIND].into_iter().find(|kind| target.means(kind));
    let Some((kind, name)) = kind.zip(target.name.as_ref()) else {
        return Err(super::outcome::Error::Usage("name a workload as daemonset/NAME or statefulset/NAME".to_owned()));
    };
    let (mut reports, context) = (Vec::new(), clusters.contexts.first().map_or("", String::as_str));
    for policy in records::list::<Object<Switches, PolicyStatus>>(connection, &MULTI_CLUSTER_POLICIES).await? {
        let is_meant = |it: &crate::api::ChangeStatus| {
            *it.kind == *kind.name && it.name == *name && args.namespace.as_ref().is_none_or(|own| *own == it.namespace)
        };
        let changes = policy.status.changes.into_iter().filter(is_meant);
        reports.extend(changes.map(|change| super::changes::ChangeReport::new(&policy.metadata.name, change, context)));
    }
    if reports.is_empty() {
        let text = one_line(&target.text);
        return Err(super::outcome::Error::Usage(format!(
            "no MultiClusterPolicy reports on {text}; `unsnag status` shows the policies"
        )));
    }
    Presence::of(connection, None).await.warn("this may be out of date");
    let text = || reports.iter().map(|report| report.text(Timestamp::now())).collect::<Vec<_>>().join("\n");
    print(&args.output.render(&serde_json::json!({"changes": reports}), text)?)
}

impl Overview {
    fn text(&self, now: Timestamp) -> String {
        let (sentence, is_gone) =
            (self.operator.sentence("nothing is watched, repaired or undone"), self.operator.is_gone());
        let (style, opening) = if is_gone { (BAD, "There is") } else { (DIM, "unsnag") };
        let mut text = sentence.map(|it| paint(style, &format!("{opening} {it}.")) + "\n").unwrap_or_default();
        text.extend(self.policies.iter().map(|policy| if is_gone { policy.switches() } else { policy.text(now) }));
        if self.policies.is_empty() {
            text += "There is no policy, so nothing is watched.\n";
        }
        if self.records.is_empty() {
            return text
                + if is_gone { "\n`unsnag diagnose -A` shows what is stuck now.\n" } else { "\nNo record is open.\n" };
        }
        text += &format!("\n{}\n", paint(BOLD, &count(self.records.len(), "open record")));
        let mut shown = 0;
        for group in self.records.chunk_by(|a, b| a.root() == b.root()) {
            if shown >= RECORDS_SHOWN {
                break;
            }
            let root = group.iter().find_map(|record| Some((record, record.chain.root.as_ref()?)));
            if let Some((record, Root { object, cause })) = root {
                let title =
                    format!("Root of {}: {object}{}", count(group.len(), "record"), record.target.cluster.suffix());
                text += &format!("  {}, {}\n", paint(BOLD, &title), one_line(&cause.reason));
            }
            let indent = if root.is_some() { "  " } else { "" };
            let records: Vec<_> = group.iter().take(RECORDS_OF_A_ROOT).map(|record| record.text(now)).collect();
            text.extend(records.iter().flat_map(|record| record.lines()).map(|line| format!("{indent}{line}\n")));
            shown += records.len();
        }
        if self.records.len() > shown {
            text += &format!("  and {} more, which -o json lists\n", self.records.len() - shown);
        }
        text
    }
}

impl Policy {
    fn of(kind: &Kind, Object { metadata, spec, status, .. }: Object<Switches, PolicyStatus>) -> Self {
        let pause = pause_of(&metadata.annotations).or(spec.suspend.then(|| "suspended by spec.suspend".to_owned()));
        Self {
            kind: kind.name.to_string(),
            name: metadata.name,
            mode: spec.mode,
            pause,
            generation: metadata.generation,
            status: PolicyStatus { proofs: Vec::new(), ..status },
        }
    }

    /// What stays true without an operator.
    fn switches(&self) -> String {
        let pause = self.pause.as_ref().map(|pause| format!(", {pause}")).unwrap_or_default();
        format!(
            "{}: {}\n",
            paint(BOLD, &format!("{} {}", self.kind, self.name)),
            one_line(&format!("{}{pause}", self.mode))
        )
    }

    fn text(&self, now: Timestamp) -> String {
        let targets =
            self.status.targets.map(|it| format!(", governs {}", count(it as usize, "target"))).unwrap_or_default();
        let mut text =
            format!("{}: {}{targets}\n", paint(BOLD, &format!("{} {}", self.kind, self.name)), one_line(&self.mode));
        let mut warnings: Vec<_> = self.pause.iter().map(|pause| format!("No repair runs: it is {pause}")).collect();
        if self.status.targets == Some(0) && !self.status.holds("Outranked") && !self.status.holds("Stalled") {
            warnings.push(
                "It governs nothing. `unsnag preview -f FILE` shows which part of its match selects nothing".to_owned(),
            );
        }
        if self.status.observed_generation != Some(self.generation) {
            let hint = if self.kind == MULTI_CLUSTER_POLICIES.name { ", with clusters.sources set" } else { "" };
            warnings.push(format!("No operator has reported on it as it is now. Is one running{hint}?"));
        }
        let holding = self.status.conditions.iter().filter(|condition| condition.status == "True");
        let troubles =
            holding.filter(|condition| ["Stalled", "Halted", "Outranked"].contains(&condition.type_.as_str()));
        warnings.extend(troubles.map(|condition| format!("{}: {}", condition.type_, condition.message)));
        text.extend(warnings.iter().map(|warning| format!("  {}\n", paint(WARN, warning))));
        text.extend(self.status.rings.iter().map(ring));
        let in_flight = self.status.changes.iter().filter(|change| change.in_flight);
        text.extend(in_flight.take(RECORDS_SHOWN).map(|change| super::changes::line(change, now)));
        for clock in self.status.clocks.iter().filter(|clock| clock.due > now) {
            let left = Span::rounded(clock.due.duration_since(now));
            text += &format!(
                "  {}\n",
                one_line(&format!("{} looks like {}; a record can open in {left}", clock.target, clock.problem))
            );
        }
        text
    }
}

fn ring(ring: &RingStatus) -> String {
    let counts = [
        (ring.failed, "failed", BAD),
        (ring.unreachable, "unreachable", BAD),
        (ring.repairing, "repairing", WARN),
        (ring.stuck, "stuck", WARN),
        (ring.healthy, "healthy", GOOD),
    ];
    let counts =
        counts.iter().filter(|it| it.0 > 0).map(|(number, word, style)| paint(*style, &format!("{number} {word}")));
    let counts = Some(counts.collect::<Vec<_>>().join(", ")).filter(|counts| !counts.is_empty());
    let mut text = format!("  ring {}: {}\n", one_line(&ring.name), counts.as_deref().unwrap_or("no cluster"));
    text.extend(ring.conflicts.iter().map(|conflict| format!("    {}\n", paint(WARN, &one_line(conflict)))));
    // The other states have their records below.
    for note in ring.clusters.iter().filter(|note| note.state == crate::api::ClusterState::Unreachable) {
        text += &format!("    {}: {}\n", one_line(&note.name), clip(&one_line(&note.message), 160));
    }
    text
}

impl OpenRecord {
    fn of(record: Remediation) -> Option<Self> {
        let (name, opened_at) = (record.name_any(), record.creation_timestamp().map(|time| time.0));
        let status = Some(record.status.unwrap_or_default()).filter(|status| status.closed_at.is_none())?;
        Some(Self {
            name,
            chain: status.chain,
            target: record.spec.target,
            problem: record.spec.problem,
            phase: status.phase,
            cause: status.causes.first().map(|cause| cause.reason.clone()).unwrap_or_default(),
            reason: status.reason,
            message: status.message,
            opened_at,
        })
    }

    fn root(&self) -> (ObjectRef, ClusterId) {
        (
            self.chain.root.as_ref().map_or_else(|| (&self.target).into(), |root| root.object.clone()),
            self.target.cluster.clone(),
        )
    }

    /// The least comes first.
    fn urgency(&self) -> [bool; 3] {
        [self.phase != Phase::Failed, self.reason != "AwaitingApproval", self.phase != Phase::Running]
    }

    fn text(&self, now: Timestamp) -> String {
        let state =
            paint(if self.phase == Phase::Failed { BAD } else { WARN }, &format!("{} ({})", self.phase, self.reason));
        let age = Span::rounded(now.duration_since(self.opened_at.unwrap_or(now)));
        format!(
            "  {}: {state}, {}, open for {age}\n    {}\n    {}\n",
            one_line(&self.target.to_string()),
            one_line(&self.cause),
            clip(&one_line(&self.message), 200),
            paint(DIM, &format!("unsnag explain {}", self.name)),
        )
    }
}
