//! A route of the Gateway API that its Gateway does not let in. The Gateway itself then shows no trouble.

use crate::{
    api::{Blame, Cause},
    objects::manager,
    runbooks::health::{item::Item, references::Role, snapshot::Snapshot, status::Symptom, trouble::Sign},
};

const NOT_ALLOWED: &str = "NotAllowedByListeners";

pub fn refusal(snapshot: &Snapshot, route: &Item, symptom: &Symptom) -> Option<Sign> {
    let parents = route.references.iter().filter(|it| symptom.reason == NOT_ALLOWED && it.role == Role::Needs);
    let mut parents = parents.filter_map(|reference| snapshot.resolve(route, reference));
    let gateway = parents.find(|id| id.kind == "Gateway" && id.name == symptom.part)?;
    let source = snapshot.item(&gateway).map_or("in its manifest".to_owned(), |item| manager::source(&item.meta));
    let cause = Cause::new(NOT_ALLOWED, format!("no listener of the {gateway} lets the {} attach", route.id))
        .seen(format!("{}: {}: {}", route.id, symptom.fact, symptom.message))
        .advise(format!("Widen a listener's allowedRoutes {source}, or attach the route to another Gateway."));
    Some(Sign::new(cause.blaming(Blame::Setting((&gateway).into())), symptom.level))
}
