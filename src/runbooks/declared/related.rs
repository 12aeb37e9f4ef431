//! The objects beside its target that a Runbook reads.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;

use super::{
    cel::{Evaluator, Expression, Related},
    parse,
    rules::check_version,
};
use crate::{
    api::Selector,
    cluster::{Kind, Query, ReadError, Reader},
    engine::Followed,
    objects::Pod,
};

const MOST_OBJECTS: usize = 5000;

/// One entry of `spec.related`.
pub struct Relation {
    pub name: String,
    pub kind: Rc<Kind>,
    pub namespace: Option<Expression>,
    pub object_name: Option<Expression>,
    pub labels: Option<Expression>,
}

impl Relation {
    pub fn is_of_pods(&self) -> bool {
        self.kind.is("v1", "Pod")
    }

    /// Which objects it means for one target.
    pub fn follow(&self, evaluator: &Evaluator, own_namespace: &str) -> Result<Followed, String> {
        let text = |expression: &Expression| match evaluator.value(expression)? {
            Value::String(text) => Ok(text),
            _ => Err(format!("{} failed: it does not give a string", expression.field)),
        };
        let selector = |expression: &Expression| {
            let why = || format!("{} failed: it does not give labels or a selector", expression.field);
            selector_of(&evaluator.json(expression)?).ok_or_else(why)
        };
        Ok(Followed {
            kind: self.kind.clone(),
            namespace: self.namespace.as_ref().map_or_else(|| Ok(own_namespace.to_owned()), text)?,
            name: self.object_name.as_ref().map(text).transpose()?,
            labels: self.labels.as_ref().map(selector).transpose()?.unwrap_or_default(),
        })
    }
}

/// As a Service has it, or as a Deployment does.
fn selector_of(value: &Value) -> Option<Selector> {
    let plain = Deserialize::deserialize(value).map(|match_labels| Selector { match_labels, ..Selector::default() });
    let is_a_selector =
        value.as_object()?.keys().all(|key| ["matchLabels", "matchExpressions"].contains(&key.as_str()));
    plain.ok().or_else(|| Selector::deserialize(value).ok().filter(|_| is_a_selector))
}

/// As JSON. A kind that the cluster lacks is an error, so that a misspelt one cannot pass for "there is none".
async fn read(reader: &Reader, followed: &Followed) -> Result<Vec<String>, ReadError> {
    let Followed { kind, namespace, name, labels } = followed;
    match name.as_deref() {
        Some("") => Ok(Vec::new()),
        Some(name) => Ok(Vec::from_iter(reader.get_json(kind, namespace, name).await?)),
        None => {
            let (mut found, query) = (Vec::new(), Query::within(namespace).labelled(labels.clone()));
            reader
                .scan(kind, &query, &mut |json| found.extend((found.len() <= MOST_OBJECTS).then(|| json.to_owned())))
                .await?;
            let too_many =
                || ReadError::Malformed(format!("more than {MOST_OBJECTS} objects of the kind {} match", kind.name));
            Some(found).filter(|found| found.len() <= MOST_OBJECTS).ok_or_else(too_many)
        }
    }
}

fn parsed(kind: &Kind, json: &str) -> Result<Value, String> {
    let (object, _) = parse(json)?;
    check_version(kind, &object).map(|()| object)
}

/// With the first failure that is the cluster's, and not the Runbook's.
pub async fn read_all(reader: &Reader, all: Vec<(String, Result<Followed, String>)>) -> (Related, Option<ReadError>) {
    let (mut related, mut failure) = (Related::new(), None);
    for (name, followed) in all {
        let objects = match followed {
            Ok(followed) => match read(reader, &followed).await {
                Ok(found) => found.iter().map(|json| parsed(&followed.kind, json)).collect(),
                Err(error) => {
                    let is_the_clusters =
                        !reader.is_dump() && !matches!(error, ReadError::NotServed(_) | ReadError::Malformed(_));
                    failure = failure.or(is_the_clusters.then(|| error.clone()));
                    Err(error.to_string())
                }
            },
            Err(why) => Err(why),
        };
        related.insert(name, objects);
    }
    (related, failure)
}

/// `None` unless some pods are related, and all of them are known.
pub fn ready_pods(relations: &[Relation], related: &Related) -> Option<u64> {
    let mut lists =
        relations.iter().filter(|it| it.is_of_pods()).map(|it| related.get(&it.name)?.as_ref().ok()).peekable();
    let is_ready = |pod: &&Value| Pod::deserialize(*pod).is_ok_and(|pod| pod.is_ready());
    lists.peek()?;
    lists.map(|pods| Some(pods?.iter().filter(is_ready).count() as u64)).sum()
}
