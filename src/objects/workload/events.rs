//! The Events of a workload's namespace. They are read only when some pod calls for it.

use jiff::SignedDuration;

use crate::{
    cluster::{ReadError, Reader, Resource, Weight},
    objects::{Event, Events, Pod, STEADY, Stability, Workload},
};

/// Most pods have their images by then.
const USUAL_PULL: SignedDuration = SignedDuration::from_mins(1);

impl Workload {
    pub async fn read_events(&mut self, reader: &Reader) -> Result<(), ReadError> {
        let now = self.read_at;
        let is_unhealthy = |pod: &Pod| match pod.metadata.deletion_timestamp {
            Some(deadline) => deadline < now,
            None => !pod.is_ready() || pod.stability(now) != Stability::Steady,
        };
        if self.lacks_pods() || self.pods().any(is_unhealthy) {
            self.read_warnings(reader).await?;
        }
        let may_be_pulling = |pod: &Pod| {
            pod.status.phase == "Pending"
                && !pod.spec.node_name.is_empty()
                && pod.statuses().all(|status| !status.is_refused())
                && pod.metadata.creation_timestamp.is_some_and(|created| now.duration_since(created) > USUAL_PULL)
        };
        let may_have_been_killed = |pod: &Pod| {
            pod.statuses().any(|status| status.has_restarted_lately(now))
                && self.warnings_on(pod).any(|event| event.reason == "Unhealthy")
        };
        // An autoscaler says in them whether it is adding a node. A DaemonSet's pod waits for none.
        let lacks_a_node = |pod: &Pod| pod.node().is_empty() && pod.status.conditions.get("PodScheduled").is_some();
        if self.pods().any(|pod| may_be_pulling(pod) || may_have_been_killed(pod) || lacks_a_node(pod)) {
            self.read_notices(reader).await?;
        }
        Ok(())
    }

    /// A young pod may be the latest of many that were evicted, and then only Events tell of the others.
    pub async fn read_history(&mut self, reader: &Reader) -> Result<(), ReadError> {
        let is_young =
            |pod: &Pod| pod.metadata.creation_timestamp.is_some_and(|at| self.read_at.duration_since(at) < STEADY);
        if self.pods().any(is_young) && self.warnings.is_empty() {
            self.warnings = Events::read(reader, &self.meta().namespace, "Warning", Weight::Optional).await?;
        }
        Ok(())
    }

    pub async fn read_warnings(&mut self, reader: &Reader) -> Result<(), ReadError> {
        self.warnings = Events::read(reader, &self.meta().namespace, "Warning", Weight::Detail).await?;
        Ok(())
    }

    pub async fn read_notices(&mut self, reader: &Reader) -> Result<(), ReadError> {
        self.notices = Events::read(reader, &self.meta().namespace, "Normal", Weight::Detail).await?;
        Ok(())
    }

    pub fn warnings_on<'a, T: Resource>(&'a self, object: &'a T) -> impl Iterator<Item = &'a Event> {
        self.warnings.about(&T::KIND.name, object.meta())
    }

    pub fn notices_on<'a, T: Resource>(&'a self, object: &'a T) -> impl Iterator<Item = &'a Event> {
        self.notices.about(&T::KIND.name, object.meta())
    }

    pub fn own_warnings(&self) -> impl Iterator<Item = &Event> {
        self.warnings.about(&self.kind().name, self.meta())
    }

    /// A controller that is refused, or whose pods fail, tries again at least this often.
    pub fn is_recent(&self, event: &Event) -> bool {
        event.last_seen().is_some_and(|at| self.read_at.duration_since(at).as_mins() < 20)
    }

    /// Another controller that this quota has lately kept from creating a pod.
    pub fn refused_by_quota(&self, quota: &str) -> Option<String> {
        let refusal = format!("exceeded quota: {quota},");
        let is_refusal = |event: &&Event| {
            event.reason == "FailedCreate" && event.message.contains(&refusal) && self.is_recent(event)
        };
        let event = self.warnings.all().filter(is_refusal).find(|it| it.involved_object.uid != self.meta().uid)?;
        Some(format!("{} {}", event.involved_object.kind, event.involved_object.name))
    }
}
