//! A [`World`] as an API server, or as two if it reaches into a workload cluster.

use std::rc::Rc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{
    World, daemon_set,
    network::{Network, Request},
    world::Stored,
};
use crate::cluster::{
    ACCESS_REVIEWS, ApiError, ApiServer, FIELD_MANAGER, Kind, Location, MetricAnswer, Purpose, Query, ReadError,
    SecretKey, Verb, Write,
};

pub struct Server {
    network: Rc<Network>,
    location: Location,
}

impl Server {
    /// The cluster that holds the target.
    pub fn of(network: &Rc<Network>) -> Rc<dyn ApiServer> {
        Rc::new(Self { network: network.clone(), location: Location::Target })
    }

    async fn read(&self, name: String) -> Result<(), ApiError> {
        self.network.call(Request::Read(name), || Ok(())).await
    }
}

#[async_trait(?Send)]
impl ApiServer for Server {
    async fn discover(&self, _: &Kind) -> Result<(), ApiError> {
        Ok(())
    }

    async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<String>, ApiError> {
        self.read(format!("get {} {namespace}/{name}", kind.qualified())).await?;
        let world = self.network.world.borrow();
        Ok(world.find(self.location, kind, namespace, name).map(|(_, stored)| world.json(&stored).to_owned()))
    }

    async fn list(&self, kind: &Kind, query: &Query, each: &mut dyn for<'j> FnMut(&'j str)) -> Result<(), ApiError> {
        self.read(format!("list {} {}", kind.qualified(), query.namespace)).await?;
        let world = self.network.world.borrow();
        for (_, stored) in world.of_kind(self.location, kind, &query.namespace) {
            let field_at = |path: &str| path.split('.').fold(&stored.value, |value, name| &value[name]);
            let has_field =
                query.field.as_ref().is_none_or(|(path, wanted)| field_at(path).as_str().unwrap_or_default() == wanted);
            if has_field && query.labels.matches(&stored.labels) {
                each(world.json(stored));
            }
        }
        Ok(())
    }

    async fn may_patch(&self, kind: &Kind, _: &str, _: &str) -> Result<bool, ApiError> {
        match self.read(format!("may_patch {}", kind.qualified())).await {
            Err(ApiError::Forbidden(_)) => Ok(false),
            reply => reply.map(|()| true),
        }
    }

    fn metrics(&self) -> Option<Rc<dyn crate::cluster::MetricSource>> {
        Some(Rc::new(Self { network: self.network.clone(), location: self.location }))
    }

    async fn send(&self, write: &Write, purpose: Purpose) -> Result<String, ApiError> {
        assert_eq!(write.location, self.location, "{write}");
        self.network.call(Request::Send(write.clone(), purpose), || self.network.world.borrow_mut().apply(write)).await
    }

    async fn connect(&self, secret: &SecretKey<'_>, _: Purpose) -> Result<Rc<dyn ApiServer>, ReadError> {
        self.read(format!("connect {}/{}", secret.namespace, secret.name)).await?;
        let world = self.network.world.borrow();
        assert_eq!(secret.name, format!("{}-kubeconfig", world.key.name));
        match &world.connect_error {
            Some(error) => Err(error.clone()),
            None => Ok(Rc::new(Self { network: self.network.clone(), location: Location::Workload })),
        }
    }

    async fn tcp_probe(&self, host: &str, port: u16) -> bool {
        self.read(format!("tcp_probe {host} {port}")).await.is_ok()
    }
}

/// A query is the name of a node, whose field `metric` has the sample.
#[async_trait(?Send)]
impl crate::cluster::MetricSource for Server {
    async fn ask(&self, query: &str) -> MetricAnswer {
        match self.network.world.borrow().get(&format!("Node/{query}"))["metric"].as_i64() {
            Some(0) => MetricAnswer::Fails,
            Some(_) => MetricAnswer::Passes,
            None => MetricAnswer::None("it returns no sample".to_owned()),
        }
    }
}

impl World {
    /// An empty namespace stands for all.
    fn of_kind(
        &self,
        location: Location,
        kind: &Kind,
        namespace: &str,
    ) -> impl Iterator<Item = (&String, &Rc<Stored>)> {
        let prefix = format!("{}/", kind.name);
        let of_kind = self.objects.range(prefix.clone()..).take_while(move |(key, _)| key.starts_with(&prefix));
        of_kind.filter(move |(_, it)| {
            it.location == location && (namespace.is_empty() || it.value["metadata"]["namespace"] == namespace)
        })
    }

    fn find(&self, location: Location, kind: &Kind, namespace: &str, name: &str) -> Option<(String, Rc<Stored>)> {
        let found = self.of_kind(location, kind, namespace).find(|(_, it)| it.value["metadata"]["name"] == name);
        found.map(|(key, stored)| (key.clone(), stored.clone()))
    }

    /// Does what an API server would, and insists that the write is guarded and goes to the right cluster.
    fn apply(&mut self, write: &Write) -> Result<String, ApiError> {
        let key = match &write.verb {
            Verb::DryRun(object) => return self.admit(write, object).map(|object| object.to_string()),
            Verb::Create(object) => self.create(write, object)?,
            Verb::Patch(patch) | Verb::PatchStatus(patch) => {
                let mut patch = patch.clone();
                let version = patch["metadata"].as_object_mut().and_then(|meta| meta.remove("resourceVersion"));
                let (uid, version) = (patch["metadata"]["uid"].as_str(), version.as_ref().and_then(Value::as_str));
                let key = self.key_if_unchanged(write, uid, version)?;
                if patch["metadata"]["managedFields"] == json!([{}]) {
                    patch["metadata"]["managedFields"] = Value::Null;
                } else if self.notes_managers && key == daemon_set::KEY && !patch["spec"].is_null() {
                    patch["metadata"]["managedFields"] = json!([{"manager": FIELD_MANAGER}]);
                }
                self.set(&key, patch);
                key
            }
            Verb::Evict { uid } => self.delete(write, uid, None)?,
            Verb::Delete { uid, resource_version } => self.delete(write, uid, resource_version.as_deref())?,
            Verb::ReplaceStatus(_) => panic!("a runbook does not send {write}"),
        };
        Ok(self.objects.get(&key).map_or("{}", |stored| self.json(stored)).to_owned())
    }

    fn admit(&self, write: &Write, object: &Value) -> Result<Value, ApiError> {
        let mut object = object.clone();
        if *write.kind == ACCESS_REVIEWS {
            object["status"] = json!({"allowed": true});
        } else {
            assert_eq!(write.location, self.site_of(&object), "{write}");
        }
        if matches!(&*write.kind.name, "Pod" | "SelfSubjectAccessReview") {
            (self.admission)(&mut object).map_err(|why| ApiError::Refused(why.to_owned()))?;
        }
        Ok(object)
    }

    /// The answer to a dry run, for a test that asks a runbook without the engine.
    pub(super) fn dry_run(&self, write: &Write) -> Option<Result<String, ApiError>> {
        let Verb::DryRun(object) = &write.verb else { return None };
        Some(self.admit(write, object).map(|object| object.to_string()))
    }

    fn create(&mut self, write: &Write, object: &Value) -> Result<String, ApiError> {
        let mut object = self.admit(write, object)?;
        let key = format!("{}/{}", write.kind.name, write.name);
        if !self.get(&key).is_null() {
            return Err(ApiError::Conflict(format!("{key} already exists")));
        }
        object["metadata"]["creationTimestamp"] = json!(self.now);
        // The kubelet answers at once, unless the node says `hasNetwork: false`.
        if write.name.starts_with(daemon_set::NETWORK_PROBE) {
            if self.get(&format!("Node/{}", daemon_set::node_of(&object)))["hasNetwork"] == false {
                let status = json!({"name": "image-0", "state": {"waiting": {"reason": "ContainerCreating"}}});
                object["status"] = json!({"phase": "Pending", "containerStatuses": [status]});
                let event = json!({"type": "Warning", "reason": "FailedCreatePodSandBox", "lastTimestamp": self.now,
            "message": "failed to setup network for sandbox", "involvedObject": {"kind": "Pod", "name": write.name}});
                self.set(&format!("Event/no-sandbox-{}", self.version), event);
            } else {
                let status = json!({"name": "image-0", "state": {"terminated": {"reason": "StartError"}}});
                object["status"] = json!({"phase": "Failed", "containerStatuses": [status]});
            }
        }
        self.set(&key, object);
        Ok(key)
    }

    fn delete(&mut self, write: &Write, uid: &str, version: Option<&str>) -> Result<String, ApiError> {
        let key = self.key_if_unchanged(write, Some(uid), version)?;
        self.set(&key, Value::Null);
        Ok(key)
    }

    fn key_if_unchanged(&self, write: &Write, uid: Option<&str>, version: Option<&str>) -> Result<String, ApiError> {
        assert!(uid.into_iter().chain(version).any(|guard| !guard.is_empty()), "{write} is not guarded");
        let at = |location| self.find(location, &write.kind, &write.namespace, &write.name);
        let Some((key, stored)) = at(write.location) else {
            assert!(at(Location::Target).or(at(Location::Workload)).is_none(), "{write} went to the wrong cluster");
            return Err(ApiError::NotFound(format!("{} not found", write.name)));
        };
        let is_unchanged = uid.is_none_or(|uid| stored.value["metadata"]["uid"] == uid)
            && version.is_none_or(|version| version == stored.version.to_string());
        if is_unchanged { Ok(key) } else { Err(ApiError::Conflict(format!("{key} has been modified"))) }
    }
}
