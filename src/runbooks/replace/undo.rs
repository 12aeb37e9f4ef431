//! Takes back what a repair can leave beside its workload.

use super::{Probes, owned};
use crate::{
    api::Action,
    cluster::{Lease, Meta, Query, ReadError, Reader, Write},
    engine::{Undo, UndoRequest},
    objects::Pod,
};

/// The probes and the claim.
pub async fn undo_beside(reader: &Reader, owner: &Meta, probes: Probes, request: &UndoRequest<'_>) -> Undo {
    let (namespace, holder) = (&owner.namespace, owned::holder(request.install, request.key.problem));
    let probes = async {
        match probes {
            Probes::None => Ok(Vec::new()),
            Probes::MayExist => {
                reader.list::<Pod>(Query::within(namespace).labelled(owned::probe_selector(owner))).await
            }
        }
    };
    let claim = async {
        match reader.get::<Lease>(namespace, &owned::claim_name(owner)).await {
            // Only ReplacePods needs the right to Leases.
            Err(ReadError::Forbidden(_)) if request.action != Some(Action::ReplacePods) => Ok(None),
            reply => reply,
        }
    };
    let (probes, claim) = tokio::join!(probes, claim);
    let is_void = |claim: &Lease| claim.spec.holder_identity == holder || owned::has_lapsed(claim, request.now);
    let of_claim = claim.map(|claim| claim.filter(is_void).map(|claim| Write::delete_unchanged(&claim)));
    let of_probes: Vec<_> = match probes {
        Ok(probes) => owned::stray_probes(&probes, &holder, &[]).map(|write| Ok(Some(write))).collect(),
        Err(error) => vec![Err(error)],
    };
    Undo::of(of_probes.into_iter().chain([of_claim]))
}
