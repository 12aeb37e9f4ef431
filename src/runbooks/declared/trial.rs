//! Tries a Runbook on a saved object that says what it should find there.

use jiff::Timestamp;
use serde_json::Value;

use super::{DeclaredRunbook, cel::Related, parse};
use crate::{api::Cause, cluster::Kind, engine::Certainty};

fn is_of(kind: &Kind, object: &Value) -> bool {
    kind.is(object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default())
}

impl DeclaredRunbook {
    pub fn targets(&self, object: &Value) -> bool {
        is_of(&self.kind, object)
    }

    /// The causes that hold, or the first expression that fails. Related objects are those among `all`.
    pub fn try_on(&self, object: &Value, all: &[Value], now: Timestamp) -> Result<Vec<(Cause, Certainty)>, String> {
        let Some(program) = &self.program else { return Ok(Vec::new()) };
        let (object, _) = parse(&object.to_string())?;
        let mut related = Related::new();
        for (name, followed) in program.followed(&object) {
            let among_all = followed.map(|followed| {
                let parsed = all.iter().filter(|it| is_of(&followed.kind, it)).flat_map(|it| parse(&it.to_string()));
                let is_meant =
                    |meta: &crate::cluster::Meta| followed.means(&meta.namespace, &meta.name, Some(&meta.labels));
                parsed.filter(|(_, meta)| is_meant(meta)).map(|(object, _)| object).collect()
            });
            related.insert(name, among_all);
        }
        let reading = program.read(&object, &related);
        let repair = program.read_repair(&object, &related, now).filter(|_| !reading.causes.is_empty());
        let of_repair = repair.into_iter().flat_map(|it| [it.objections.err(), it.values.err()]).flatten();
        reading.failures.into_iter().chain(of_repair).next().map_or(Ok(reading.causes), Err)
    }
}
