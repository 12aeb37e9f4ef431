//! Reads the other pods of some nodes, and what explains those that are in trouble.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use super::{
    surroundings::Surroundings,
    symptoms::{PodTrouble, application_of, trouble_of},
};
use crate::{
    api::Selector,
    cluster::{Meta, Query, ReadError, Reader, Weight},
    objects::{Events, Pod},
};

const WHAT: &str = "the other pods of each node, so only its conditions and a probe show harm";
/// More applications in trouble than this are no coincidence.
const APPLICATIONS_EXAMINED: usize = 8;

impl Surroundings {
    /// `touched` has the time at which each node lost its pod. Of the `others`, only the pods are read.
    pub async fn read(
        reader: &Reader,
        touched: &BTreeMap<&str, Timestamp>,
        others: BTreeSet<&str>,
        owner: &Meta,
    ) -> Result<Self, ReadError> {
        let read = async |node: &str| {
            let pods = reader.optional(WHAT, reader.list_cached(Query::on_node(node)).await)?;
            Ok::<_, ReadError>((node.to_owned(), pods.into_found()))
        };
        let nodes: BTreeSet<_> = touched.keys().copied().chain(others).collect();
        let pods: BTreeMap<String, Option<Vec<Rc<Pod>>>> =
            stream::iter(nodes).map(read).buffered(8).try_collect().await?;
        let (mut siblings, mut events, mut lists) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (node, since) in touched {
            for pod in pods.get(*node).into_iter().flatten().flatten() {
                let Some((trouble, _)) = trouble_of(pod, owner, *since) else { continue };
                let namespace = &pod.metadata.namespace;
                if trouble == PodTrouble::NotStarted && !events.contains_key(namespace) {
                    let read = |r#type| Events::read(reader, namespace, r#type, Weight::Optional);
                    events.insert(namespace.clone(), [read("Warning").await?, read("Normal").await?]);
                }
                let key = (namespace, application_of(pod));
                if !key.1.is_empty() && lists.len() < APPLICATIONS_EXAMINED && !lists.contains_key(&key) {
                    let query = Query::within(namespace)
                        .labelled(Selector { match_labels: key.1.clone(), ..Selector::default() });
                    lists.insert(
                        key.clone(),
                        reader.optional(WHAT, reader.list_cached(query).await)?.into_found().unwrap_or_default(),
                    );
                }
                siblings.extend(lists.get(&key).map(|all| (pod.metadata.uid.clone(), all.clone())));
            }
        }
        Ok(Self { pods, siblings, events })
    }
}
