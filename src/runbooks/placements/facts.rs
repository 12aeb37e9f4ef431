//! Gathers a placement's snapshots, bindings, Works and members from the hub.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    hub_resources::{self, Difference},
    objects::{Binding, Member, Namespaced, Placement, PolicySnapshot, ResourceSnapshot, UpdateRun, Work, children},
};
use crate::{
    cluster::{Labels, Query, Read, ReadError, Reader, Resource, Weight, or_default_namespace},
    engine::GatherRequest,
    objects::Event,
};

/// A part that could not be read is empty, and `unread` says so.
#[derive(Default)]
pub struct Facts {
    pub placement: Placement,
    pub policy: Option<PolicySnapshot>,
    pub latest: Option<ResourceSnapshot>,
    /// By member.
    pub bindings: BTreeMap<String, Vec<Binding>>,
    pub works: BTreeMap<String, Vec<Work>>,
    pub members: Rc<BTreeMap<String, Member>>,
    /// The newest, under the External strategy.
    pub update_run: Option<UpdateRun>,
    /// These two are read only when a person names the placement.
    pub events: Vec<Event>,
    pub differences: Vec<Difference>,
    /// Why some part is missing. No repair acts or claims success then.
    pub unread: Option<ReadError>,
}

/// Lists the cluster-scoped kind, or its twin if there is a namespace.
async fn list<T: Resource>(reader: &Reader, namespace: &str, query: Query) -> Result<Vec<T>, ReadError>
where
    Namespaced<T>: Resource,
{
    if namespace.is_empty() {
        return reader.list(query).await;
    }
    let twins = reader.list::<Namespaced<T>>(Query::within(namespace).labelled(query.labels)).await?;
    Ok(twins.into_iter().map(|twin| twin.0).collect())
}

impl Facts {
    /// `None` if the placement is gone.
    pub async fn gather(reader: &Reader, request: &GatherRequest) -> Result<Option<Self>, ReadError> {
        let GatherRequest { namespace, name, .. } = request;
        let placement = match namespace.as_str() {
            "" => reader.get::<Placement>("", name).await?,
            _ => reader.get::<Namespaced<Placement>>(namespace, name).await?.map(|twin| twin.0),
        };
        let Some(placement) = placement else { return Ok(None) };
        let mut facts = Self { placement, ..Self::default() };
        facts.read_children(reader, namespace, name).await?;
        if facts.placement.is_external() {
            let runs =
                reader.optional("staged update runs", list::<UpdateRun>(reader, namespace, Query::all()).await)?;
            let own = runs.into_found().into_iter().flatten().filter(|run| run.spec.placement_name == *name);
            facts.update_run = own.max_by_key(|run| run.metadata.creation_timestamp);
        }
        if request.is_named {
            facts.read_events(reader).await?;
            facts.differences = hub_resources::differences(reader, &facts.placement, facts.latest.as_ref()).await?;
        }
        Ok(Some(facts))
    }

    async fn read_children(&mut self, reader: &Reader, namespace: &str, name: &str) -> Result<(), ReadError> {
        let latest = || {
            let mut query = children(name);
            query.labels.match_labels.insert("kubernetes-fleet.io/is-latest-snapshot".to_owned(), "true".to_owned());
            query
        };
        let members = reader.shared("", async {
            let members = reader.list::<Member>(Query::all()).await?;
            Ok(members.into_iter().map(|it| (it.name().to_owned(), it)).collect::<BTreeMap<_, _>>())
        });
        let (policies, snapshots, bindings, works, members) = tokio::join!(
            list::<PolicySnapshot>(reader, namespace, latest()),
            list::<ResourceSnapshot>(reader, namespace, latest()),
            list::<Binding>(reader, namespace, children(name)),
            reader.list::<Work>(children(name)),
            members
        );
        // The owner of a namespaced placement seldom has rights beyond its namespace.
        let beyond = if namespace.is_empty() { Weight::Essential } else { Weight::Optional };
        self.policy = self.or_empty(reader.evidence("the scheduling snapshot", policies, beyond)?).pop();
        self.latest = self.or_empty(reader.evidence("the resource snapshot", snapshots, beyond)?).pop();
        self.members = self.or_empty(reader.evidence("MemberClusters", members, beyond)?);
        for binding in self.or_empty(reader.evidence("bindings", bindings, beyond)?) {
            self.bindings.entry(binding.spec.target_cluster.clone()).or_default().push(binding);
        }
        let is_own = |work: &Work| {
            work.metadata.label("kubernetes-fleet.io/parent-placement-namespace").unwrap_or_default() == namespace
        };
        for work in self.or_empty(reader.evidence("Works", works, beyond)?).into_iter().filter(is_own) {
            let member = work.metadata.namespace.strip_prefix("fleet-member-").unwrap_or_default();
            self.works.entry(member.to_owned()).or_default().push(work);
        }
        Ok(())
    }

    async fn read_events(&mut self, reader: &Reader) -> Result<(), ReadError> {
        let meta = &self.placement.metadata;
        let namespace = or_default_namespace(&meta.namespace);
        let events = reader.optional("Events", reader.list::<Event>(Query::within(namespace)).await)?;
        self.events = events.into_found().unwrap_or_default();
        self.events.retain(|event| event.involved_object.uid == meta.uid && event.involved_object.name == meta.name);
        self.events.sort_by_key(Event::last_seen);
        Ok(())
    }

    fn or_empty<T: Default>(&mut self, read: Read<T>) -> T {
        match read {
            Read::Found(part) => return part,
            Read::Absent => {}
            Read::Unread(error) => self.unread = Some(error),
        }
        T::default()
    }

    /// Sorted by name.
    pub fn stuck_members(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.placement.unfinished().map(|member| member.cluster_name.as_str()).collect();
        names.sort_unstable();
        names
    }

    pub fn labels_of(&self, member: &str) -> Option<&Labels> {
        self.members.get(member).map(|member| &*member.metadata.labels)
    }

    pub fn binding(&self, member: &str) -> Option<&Binding> {
        self.bindings.get(member)?.iter().find(|binding| binding.is_bound())
    }

    pub fn works(&self, member: &str) -> impl Iterator<Item = &Work> {
        self.works.get(member).into_iter().flatten()
    }
}
