//! What an API server serves, and what it lets us do.

use kube::api::PostParams;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ACCESS_REVIEWS, ApiError, Connection, Kind, Scope,
    connection::{parse, root, segment},
    views,
};

#[derive(Deserialize)]
struct Served {
    resources: Vec<ServedResource>,
}

views! {
    struct ServedResource { name: String, kind: String, namespaced: bool }
}

impl Connection {
    /// Asks which of a kind's versions is served. `NotServed` rests on an answer that lacks the kind, never on a 404.
    pub async fn discover(&self, kind: &Kind) -> Result<String, ApiError> {
        if kind.scope == Scope::Unknown {
            self.declared.borrow_mut().remove(kind);
            return Ok(self.complete(kind).await?.preferred_version.into_owned());
        }
        let mut unexplained = None;
        for version in kind.versions() {
            match self.serves(kind, version).await {
                Ok(true) => {
                    self.versions.borrow_mut().insert(kind.clone(), version.to_owned());
                    return Ok(version.to_owned());
                }
                Ok(false) => {}
                Err(error @ ApiError::UnknownPath) => unexplained = Some(error),
                Err(error) => return Err(error),
            }
        }
        if kind.group.is_empty() {
            return Err(unexplained.unwrap_or_else(|| ApiError::NotServed(kind.qualified())));
        }
        for version in self.versions_of_group(&kind.group).await? {
            if self.serves(kind, &version).await? {
                let is_readable = kind.versions().any(|known| known == version);
                let why = format!("{} is served as {version}, which this release cannot read", kind.qualified());
                return if is_readable { Ok(version) } else { Err(ApiError::Refused(why)) };
            }
        }
        Err(ApiError::NotServed(kind.qualified()))
    }

    async fn serves(&self, kind: &Kind, version: &str) -> Result<bool, ApiError> {
        let served: Served = parse(&self.get_path(&root(kind, segment(version)?)).await?)?;
        Ok(served.resources.iter().any(|resource| resource.name == kind.plural))
    }

    async fn versions_of_group(&self, name: &str) -> Result<Vec<String>, ApiError> {
        #[derive(Deserialize)]
        struct Groups {
            groups: Vec<Group>,
        }
        views! {
            struct Group { name: String, versions: Vec<Version> }
            struct Version { version: String }
        }
        let Groups { groups } = parse(&self.get_path("/apis").await?)?;
        let versions = groups.into_iter().filter(|group| group.name == name).flat_map(|group| group.versions);
        Ok(versions.map(|it| it.version).collect())
    }

    /// Gives a kind that a Runbook names its plural and scope, in another version if its own is not served.
    pub async fn complete(&self, kind: &Kind) -> Result<Kind, ApiError> {
        if kind.scope != Scope::Unknown {
            return Ok(kind.clone());
        } else if let Some(known) = self.declared.borrow().get(kind) {
            return Ok(known.clone());
        }
        let mut found = self.find_kind(&kind.preferred_api_version(), &kind.name).await;
        if matches!(found, Err(ApiError::NotServed(_))) && !kind.group.is_empty() {
            for version in self.versions_of_group(&kind.group).await? {
                found = self.find_kind(&kind.api_version(&version), &kind.name).await;
                if !matches!(found, Err(ApiError::NotServed(_))) {
                    break;
                }
            }
        }
        self.declared.borrow_mut().insert(kind.clone(), found.clone()?);
        found
    }

    /// The kind that objects of this `apiVersion` and `kind` have here.
    pub async fn find_kind(&self, api_version: &str, name: &str) -> Result<Kind, ApiError> {
        let mut kind = Kind::declared(api_version, name);
        let not_served = || ApiError::NotServed(format!("{name} in {api_version}"));
        if !kind.group.is_empty() {
            segment(&kind.group)?;
        }
        let served: Served = match self.get_path(&root(&kind, segment(&kind.preferred_version)?)).await {
            Err(ApiError::UnknownPath) => {
                let versions = self.versions_of_group(&kind.group).await?;
                let is_listed = versions.iter().any(|version| *version == kind.preferred_version);
                return Err(if is_listed { ApiError::UnknownPath } else { not_served() });
            }
            reply => parse(&reply?)?,
        };
        let found = served.resources.into_iter().find(|it| it.kind == name && !it.name.contains('/'));
        let found = found.ok_or_else(not_served)?;
        kind.plural = segment(&found.name)?.to_owned().into();
        kind.scope = if found.namespaced { Scope::Namespaced } else { Scope::Cluster };
        Ok(kind)
    }

    /// Takes the `resourceAttributes` of an access review.
    pub async fn is_allowed(&self, attributes: Value) -> Result<bool, ApiError> {
        views! {
            struct Review { status: Answer }
            struct Answer { allowed: bool }
        }
        let question = json!({"spec": {"resourceAttributes": attributes}}).to_string().into_bytes();
        let request = self.collection(&ACCESS_REVIEWS, "").await?.create(&PostParams::default(), question);
        Ok(parse::<Review>(&self.send(request).await?)?.status.allowed)
    }
}
