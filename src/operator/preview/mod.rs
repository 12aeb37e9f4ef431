//! What an operator would do under policies that are not merged yet. It only reads.
//!
//! `site` lists each cluster's targets, `coverage` says which of them a policy governs, and `rehearsal` asks the engine
//! about those that are stuck. `worst_case` and `permissions` go by the policy's settings.

mod coverage;
mod permissions;
mod rehearsal;
mod report;
mod site;
mod worst_case;

pub use report::*;
pub use site::Origin;

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    RECORDS, RUNBOOKS,
    policies::{PolicyKind, PolicySet},
};
use crate::{
    api::{PolicySpec, Remediation, RunbookObject},
    cluster::{Kind, Query, ReadError, Reader, Unread, decode},
    engine::gate::rules,
    runbooks::{Registry, Source, declared::DeclaredRunbook},
};
use permissions::Terms;

pub struct Request {
    /// Valid policies of either kind.
    pub proposed: Vec<Value>,
    /// They take the place of the stored ones of their names, and are gone afterwards unless they are proposed again.
    pub against: Vec<Value>,
    pub runbooks: Registry,
    /// The specs of the Runbooks beside `proposed`, and of those beside `against`, by name.
    pub proposed_runbooks: BTreeMap<String, Value>,
    pub earlier_runbooks: BTreeMap<String, Value>,
    pub now: Timestamp,
}

/// All policies of one kind, before and after the merge.
struct Merge {
    kind: PolicyKind,
    before: PolicySet,
    after: PolicySet,
    /// Each proposed or removed policy's name, and the name of the one that it replaces.
    names: Vec<(String, String)>,
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub async fn run(origin: &Origin, mut request: Request) -> Result<Report, ReadError> {
    let (home, mut report) = (origin.home(), Report::default());
    for runbook in
        stored(&home, &RUNBOOKS, &mut report).await?.iter().filter_map(|json| decode::<RunbookObject>(json).ok())
    {
        let name = runbook.metadata.name.unwrap_or_default();
        request.earlier_runbooks.entry(name.clone()).or_insert_with(|| serde_json::json!(runbook.spec));
        let is_given = request.runbooks.source_of(&crate::engine::RunbookId::custom(&name)) == Some(Source::User);
        if let (Ok(compiled), false) = (DeclaredRunbook::compile(&name, &runbook.spec), is_given) {
            request.runbooks.add(Rc::new(compiled), Source::User);
        }
    }
    let records: Vec<Remediation> =
        stored(&home, &RECORDS, &mut report).await?.iter().flat_map(|json| decode(json)).collect();
    for kind in [PolicyKind::Local, PolicyKind::MultiCluster] {
        if request.proposed.iter().chain(&request.against).all(|it| it["kind"] != *kind.kind().name) {
            continue;
        }
        let gaps = report.unread.len();
        let merge = Merge::new(kind, &stored(&home, kind.kind(), &mut report).await?, &request);
        let lacks_policies = report.unread.len() > gaps;
        let sites = site::read_all(origin, &merge, &request, &mut report.unread).await?;
        for (name, replaced) in &merge.names {
            let Some(policy) = merge.after.get(name).or_else(|| merge.before.get(name)) else { continue };
            let (coverage, earlier) = (coverage::of(&sites, &policy, replaced), merge.before.get(replaced));
            let stuck =
                rehearsal::of(&sites, &coverage, (&merge.after, &policy), &records, &request, &mut report.unread).await;
            let mut faults: BTreeSet<_> = coverage.faults.clone().into_iter().collect();
            let missing = rules(&policy.spec).filter(|(id, _)| request.runbooks.get(id.clone()).is_none());
            faults.extend(
                missing.map(|(id, _)| format!("the {id} does not exist, or does not compile; pass it with -f")),
            );
            faults.extend(merge.after.all().hold().map(|hold| hold.message));
            let of_library =
                rules(&policy.spec).filter(|(id, _)| request.runbooks.source_of(id) == Some(Source::Library));
            let warnings =
                of_library.map(|(id, _)| format!("the {id} is not installed, so the library's is used here"));
            let mut changes =
                permissions::compare(Terms::of(&merge.before, replaced), Terms::of(&merge.after, name), request.now);
            changes.permits.extend(coverage.gains.clone());
            changes.permits.extend(request.changed_runbooks(&policy.spec));
            changes.stops.extend(coverage.losses.clone());
            let is_removed = merge.after.get(name).is_none();
            let is_partial = lacks_policies || sites.iter().any(site::Site::is_partial);
            report.policies.push(PolicyReport {
                kind: kind.kind().name.to_string(),
                name: name.clone(),
                mode: policy.spec.mode,
                is_new: earlier.is_none(),
                is_removed,
                faults: faults.into_iter().filter(|_| !is_removed).collect(),
                warnings: warnings.chain(coverage.warnings.clone()).collect(),
                worst_case: WorstCase { is_partial, ..worst_case::of(&policy.spec, &coverage.exposure()) },
                governs: coverage.targets(),
                outranks: coverage.outranks,
                yields_to: coverage.yields_to,
                stuck,
                permits: changes.permits,
                stops: changes.stops,
            });
        }
    }
    report.unread.sort();
    report.unread.dedup();
    Ok(report)
}

impl Request {
    fn changed_runbooks(&self, policy: &PolicySpec) -> Vec<String> {
        let is_changed = |name: &String| {
            self.earlier_runbooks.get(name).zip(self.proposed_runbooks.get(name)).is_some_and(|(old, new)| old != new)
        };
        policy
            .runbooks
            .iter()
            .filter(|it| is_changed(&it.name))
            .map(|it| format!("the Runbook {} changes", it.name))
            .collect()
    }
}

/// As JSON. Where unsnag is not installed, there are none.
async fn stored(home: &Reader, kind: &Kind, report: &mut Report) -> Result<Vec<String>, ReadError> {
    let mut objects = Vec::new();
    match home.scan(kind, &Query::all(), &mut |json| objects.push(json.to_owned())).await {
        Ok(()) | Err(ReadError::NotServed(_) | ReadError::NotInFiles(_)) => {}
        Err(error @ ReadError::Forbidden(_)) => {
            report.unread.push(Unread { what: kind.qualified(), why: error.to_string() })
        }
        Err(error) => return Err(error),
    }
    Ok(objects)
}

impl Merge {
    fn new(kind: PolicyKind, stored: &[String], request: &Request) -> Self {
        let [proposed, against] = [&request.proposed, &request.against]
            .map(|all| Vec::from_iter(all.iter().filter(|it| it["kind"] == *kind.kind().name)));
        let mut applied = PolicySet::new(kind);
        stored.iter().for_each(|json| applied.insert(json));
        // Applying a policy leaves its proofs as they are, and its pause unless one of the files has set that.
        let as_applied = |object: &Value| {
            let versions =
                Vec::from_iter(against.iter().copied().filter(|it| name_of(it) == name_of(object)).chain([object]));
            let is_kept = |key: &str| {
                key.starts_with("unsnag.dev/") && versions.iter().all(|it| it["metadata"]["annotations"][key].is_null())
            };
            let mut object = object.clone();
            if let Some(stored) = applied.get(name_of(&object)) {
                for (key, value) in stored.metadata.annotations.iter().flatten().filter(|it| is_kept(it.0)) {
                    object["metadata"]["annotations"][key] = value.as_str().into();
                }
                object["status"] = serde_json::json!(stored.status);
            }
            object.to_string()
        };
        let mut before = applied.clone();
        against.iter().for_each(|object| before.insert(&as_applied(object)));
        let mut after = before.clone();
        against.iter().for_each(|object| after.remove(name_of(object)));
        proposed.iter().for_each(|object| after.insert(&as_applied(object)));
        let names = match (proposed.as_slice(), against.as_slice()) {
            ([new], [old]) => vec![(name_of(new).to_owned(), name_of(old).to_owned())],
            _ => {
                let all = BTreeSet::from_iter(proposed.iter().chain(&against).map(|it| name_of(it)));
                all.into_iter().map(|name| (name.to_owned(), name.to_owned())).collect()
            }
        };
        Self { kind, before, after, names }
    }
}
