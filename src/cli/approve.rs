//! `unsnag approve`.

use std::io::IsTerminal;

use kube::ResourceExt;
use serde_json::json;

use super::{
    connect::Clusters,
    outcome::{Error, Outcome, confirm, print},
    presence::Presence,
    records, render,
};
use crate::{
    api::{HoldReason, INSTALL_LABEL, Phase, Remediation},
    cluster::Connection,
    engine::State,
    text::{count, one_line},
};

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// Approve every record of its ring that awaits approval for the same change
    #[arg(long)]
    ring: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

fn state(record: &Remediation) -> Option<State> {
    record.status.as_ref().map(State::of)
}

pub async fn run(clusters: &Clusters, Args { name, ring, yes }: Args) -> Outcome {
    let cluster = clusters.only()?;
    let connection = &cluster.connection;
    let record = records::read(connection, &name).await?;
    let status = record.status.clone().unwrap_or_default();
    if status.plan.is_none() || status.phase != Phase::Waiting {
        return Err(Error::Usage(format!(
            "{name} is {}, and has no plan that waits: {}",
            status.phase, status.message
        )));
    }
    let chosen = if ring { same_change_in_ring(connection, &record).await? } else { vec![record.clone()] };
    print(&render::record(&records::for_showing(record.clone(), &cluster, clusters)))?;
    print(&match State::of(&status) {
        _ if ring => chosen.iter().fold(format!("In ring {}, the same change awaits approval in:\n", one_line(&status.ring)), |text, it| {
            text + &format!("  {}  {}\n", one_line(&it.spec.target.cluster.to_string()), one_line(&it.name_any()))
        }),
        State::Waiting(HoldReason::AwaitingApproval) => String::new(),
        State::Waiting(HoldReason::AwaitingRing) => {
            "No earlier ring has proved this change. An approval now is a hot fix: this cluster goes without that proof.\n".to_owned()
        }
        _ => format!(
            "The plan is held as {}, and an approval does not lift that. Once approved, it runs when the hold clears.\n",
            one_line(&status.reason)
        ),
    })?;
    Presence::for_record(connection, &record).await.warn("the plan runs only once one is back");
    let question =
        if ring { format!("Approve {}?", count(chosen.len(), "plan")) } else { "Approve this plan?".to_owned() };
    if !yes && !confirm(&question)? {
        let hint = if std::io::stdin().is_terminal() { "" } else { "; pass --yes to approve without a terminal" };
        return Err(Error::Usage(format!("not approved{hint}")));
    }
    let (user, mut faults) = (records::who_am_i(connection).await?, Vec::new());
    for record in &chosen {
        let digest = record.status.as_ref().and_then(|status| status.plan.as_ref()).map(|plan| &plan.digest);
        if let Err(error) =
            records::write_spec(connection, record, json!({"approval": {"plan": digest, "by": user}})).await
        {
            faults.push(format!("{} is not approved: {error}", record.name_any()));
        }
    }
    if faults.is_empty() { print("Approved.\n") } else { Err(Error::Usage(faults.join("; "))) }
}

async fn same_change_in_ring(connection: &Connection, model: &Remediation) -> Result<Vec<Remediation>, Error> {
    let change = |record: &Remediation| {
        let (spec, status) = (&record.spec, record.status.as_ref().filter(|status| !status.ring.is_empty())?);
        let (target, plan) = (&spec.target, status.plan.as_ref()?);
        let what =
            (target.kind.clone(), target.namespace.clone(), target.name.clone(), spec.problem, spec.runbook.clone());
        let how = (plan.action, status.change.as_ref()?.id.clone());
        Some((record.labels().get(INSTALL_LABEL).cloned(), status.policy.clone(), status.ring.clone(), what, how))
    };
    let awaits_approval = |record: &Remediation| state(record) == Some(State::Waiting(HoldReason::AwaitingApproval));
    let name = model.name_any();
    if change(model).is_none() {
        return Err(Error::Usage(format!("{name} is in no ring; leave out --ring")));
    } else if !awaits_approval(model) {
        return Err(Error::Usage(format!(
            "{name} does not await approval, and --ring lets no record pass a ring or another hold"
        )));
    }
    let mut records = records::all(connection).await?;
    records.retain(|record| awaits_approval(record) && change(record) == change(model));
    Ok(records)
}
