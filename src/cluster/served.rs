//! All the kinds that a cluster serves.

use http::{Request, header::ACCEPT};
use serde::{Deserialize, Serialize};

use super::{
    ApiError, Connection, Kind, Scope,
    connection::{parse, segment},
    views,
};

/// Every group with its kinds, in one reply.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A kind that can be listed, in the version that its server prefers. Dumps store it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Served {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub short_names: Vec<String>,
}

#[derive(Default)]
pub struct Discovery {
    pub kinds: Vec<Served>,
    /// The groups whose servers do not say what they have.
    pub silent_groups: Vec<String>,
}

impl Served {
    pub fn to_kind(&self) -> Kind {
        let scope = if self.namespaced { Scope::Namespaced } else { Scope::Cluster };
        Kind { plural: self.plural.clone().into(), scope, ..Kind::declared(&self.api_version, &self.kind) }
    }
}

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

views! {
    struct Group { metadata: GroupName, versions: Vec<Version> }
    struct GroupName { name: String }
    struct Version { version: String, resources: Vec<Listed>, freshness: String }
    struct Listed { resource: String, response_kind: Option<Response>, scope: String, verbs: Vec<String>, short_names: Vec<String> }
    struct Response { kind: String }
}

impl Connection {
    pub async fn served_kinds(&self) -> Result<Discovery, ApiError> {
        let groups = async |path: &str| {
            let reply = self.read(|| Request::get(path).header(ACCEPT, AGGREGATED).body(Vec::new())).await?;
            parse::<Groups>(&reply).map(|groups| groups.items)
        };
        let (core, others) = tokio::try_join!(groups("/api"), groups("/apis"))?;
        let mut discovery = Discovery::default();
        core.into_iter().chain(others).for_each(|group| discovery.add(group));
        Ok(discovery)
    }
}

impl Discovery {
    /// A group's versions come in the order of preference.
    fn add(&mut self, Group { metadata: GroupName { name: group }, versions }: Group) {
        let first = self.kinds.len();
        if !versions.is_empty() && versions.iter().all(|version| version.freshness == "Stale") {
            return self.silent_groups.push(group);
        }
        for Version { version, resources, .. } in versions {
            let api_version = if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
            for Listed { resource, response_kind, scope, verbs, short_names } in resources {
                let kind = response_kind.unwrap_or_default().kind;
                let is_plain = api_version.split('/').chain([&*resource]).all(|part| segment(part).is_ok());
                let is_known = self.kinds.iter().skip(first).any(|known| known.kind == kind);
                if is_plain && !is_known && verbs.iter().any(|verb| verb == "list") {
                    let (api_version, namespaced) = (api_version.clone(), scope == "Namespaced");
                    self.kinds.push(Served { api_version, kind, plural: resource, namespaced, short_names });
                }
            }
        }
    }
}
