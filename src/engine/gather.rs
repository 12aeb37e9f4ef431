//! Reads what a decision needs: first what says who governs the target, and then the runbook's facts.

use jiff::Timestamp;

use super::{
    Depth, GatherRequest, Key, Record, Repair, Runbook, claim,
    gate::{Candidate, EffectivePolicy},
};
use crate::{
    api::Mode,
    cluster::{Gap, Lease, Meta, Namespace, ReadError, Reader, Resource, Weight},
};

/// The metadata of a target and of its namespace.
pub struct TargetMetadata {
    pub target: Meta,
    pub namespace: Option<Meta>,
}

impl TargetMetadata {
    pub fn policy<'a>(&self, candidates: &[Candidate<'a>]) -> Option<EffectivePolicy<'a>> {
        EffectivePolicy::among(candidates, &self.target, self.namespace.as_ref())
    }
}

pub struct Evidence {
    pub case: Box<dyn Repair>,
    /// The Lease of a run of `unsnag fix`.
    pub claim: Option<Lease>,
    pub gaps: Vec<Gap>,
}

impl Evidence {
    pub fn has_essential_gap(&self) -> bool {
        self.gaps.iter().any(|gap| gap.weight == Weight::Essential)
    }
}

/// `None` if the target is gone. An object with another uid than the record's is another target.
pub async fn labels(reader: &Reader, key: &Key, record: Option<&Record>) -> Result<Option<TargetMetadata>, ReadError> {
    let namespace = async {
        match key.namespace.as_str() {
            "" => Ok(None),
            name => reader.prefetch(Namespace::KIND, "", name).await,
        }
    };
    let (target, namespace) = tokio::try_join!(reader.prefetch(&key.kind, &key.namespace, &key.name), namespace)?;
    let target = target.filter(|target| record.is_none_or(|record| record.target.uid == target.uid));
    Ok(target.map(|target| TargetMetadata { target, namespace }))
}

fn depth(policy: Option<&EffectivePolicy>, record: Option<&Record>) -> Depth {
    match policy {
        _ if record.is_some_and(Record::has_run) => Depth::Repair,
        None => Depth::Diagnose,
        Some(policy) if policy.rule.actions.is_empty() => Depth::Diagnose,
        Some(policy) if policy.spec.mode == Mode::Observe => Depth::Plan,
        Some(_) => Depth::Repair,
    }
}

pub fn request(key: &Key, policy: Option<&EffectivePolicy>, record: Option<&Record>, now: Timestamp) -> GatherRequest {
    let rollout = policy.map(|policy| policy.spec.rollout.clone()).unwrap_or_default();
    let damage =
        record.and_then(|record| record.status.as_ref()).map(|status| status.damage.clone()).unwrap_or_default();
    let request = GatherRequest { rollout, damage, ..GatherRequest::new(key, depth(policy, record), now) };
    match record.and_then(|record| Some((record.planned_action(), record.status.as_ref()?.run.as_ref()?))) {
        Some((action, run)) => GatherRequest { action, journal: run.journal.clone(), ..request },
        None => request,
    }
}

/// `None` if the target is gone.
pub async fn evidence(
    runbook: &dyn Runbook,
    reader: &Reader,
    request: &GatherRequest,
    target: &Meta,
) -> Result<Option<Evidence>, ReadError> {
    let claim = async { if request.depth == Depth::Repair { read_claim(reader, target).await } else { Ok(None) } };
    let (case, claim) = tokio::try_join!(runbook.gather(reader, request), claim)?;
    Ok(case.map(|case| Evidence { case, claim, gaps: reader.take_gaps() }))
}

/// Without the right to read it, markers alone keep two repairs apart, and the record says so.
pub async fn read_claim(reader: &Reader, target: &Meta) -> Result<Option<Lease>, ReadError> {
    let (namespace, name) = claim::location(&target.namespace, &target.uid);
    let reply = reader.get_cached::<Lease>(&namespace, &name).await;
    Ok(reader.detail("whether `unsnag fix` is repairing it", reply)?.flatten().into_found())
}
