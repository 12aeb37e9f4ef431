//! Gives a record its root. That decides nothing, so it comes after the record is saved, and never during a repair.

use jiff::SignedDuration;

use super::context::Pass;
use crate::{
    api::{Blame, Cause, Chain, Effect, Problem},
    cluster::ApiError,
    engine::{Record, Repair, Verdict, after},
    text::digest,
};

/// A root can change while the causes stay the same.
const KEPT_FOR: SignedDuration = SignedDuration::from_mins(5);
const EVIDENCE_LINES: usize = 2;
const PLACES: usize = 5;

impl Pass<'_> {
    pub(super) async fn keep_root_current(&mut self, record: &mut Record, case: &dyn Repair) -> Result<(), ApiError> {
        let (engine, now) = (self.engine, self.engine.now());
        let Some(mut status) = record.status.clone().filter(|it| it.closed_at.is_none() && it.run.is_none()) else {
            return Ok(());
        };
        // While a target recovers, its record keeps the root that it had.
        let Verdict::Stuck(diagnosis) = case.diagnose(now) else { return Ok(()) };
        if diagnosis.causes.iter().all(Cause::is_unknown) {
            return Ok(());
        }
        let sought =
            digest(&diagnosis.causes.iter().flat_map(|cause| [&*cause.reason, &cause.message]).collect::<Vec<_>>());
        if self.memory.root_sought.as_ref().is_some_and(|(last, at)| *last == sought && now < after(*at, KEPT_FOR)) {
            return Ok(());
        }
        let leads_on =
            |cause: &Cause| !matches!(cause.blames, Blame::Target | Blame::Registry(_) | Blame::Surroundings);
        let chain = match engine.key.problem == Problem::Custom || diagnosis.causes.iter().any(leads_on) {
            true => engine.store.root_of(&record.target, &diagnosis.causes).await,
            false => Some(Chain::default()),
        };
        let Some(mut chain) = chain else { return Ok(()) };
        if let Some(cause) = chain.root.as_mut().map(|root| &mut root.cause) {
            cause.evidence.truncate(EVIDENCE_LINES);
            cause.places.truncate(PLACES);
            // The root may have a record and a policy of its own, which say what is to be done to it.
            cause.advice.retain(|advice| advice.effect == Effect::None);
            record.target.cluster.name().into_iter().for_each(|cluster| cause.pin_advice_to(cluster));
        }
        status.chain = chain;
        self.save(record, status).await?;
        self.memory.root_sought = Some((sought, now));
        Ok(())
    }
}
