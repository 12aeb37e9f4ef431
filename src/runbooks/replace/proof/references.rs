//! The objects that a pod needs in order to start, and which of them are missing.

use std::{collections::BTreeSet, fmt};

use crate::{
    cluster::{Kind, Read, ReadError, Reader, Resource, Secret, decode},
    objects::{
        Claim, ConfigMap, Keys, PRIORITY_CLASSES, PodSpec, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS, SERVICE_ACCOUNTS,
        TOKEN_VOLUME,
    },
};

/// An object that a pod cannot start without, and the keys that it must have.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub kind: &'static Kind,
    pub name: String,
    keys: BTreeSet<String>,
}

impl Reference {
    /// Whether a running pod shows that it was there. Admission itself vouches for two kinds.
    pub fn is_vouched_for_by(&self, running: &PodSpec) -> bool {
        [&SERVICE_ACCOUNTS, &PRIORITY_CLASSES].contains(&self.kind)
            || running
                .references()
                .iter()
                .any(|it| (it.kind, &it.name) == (self.kind, &self.name) && it.keys.is_superset(&self.keys))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the {} {}", self.kind.name, self.name)
    }
}

#[derive(Default)]
pub struct Findings {
    /// In words.
    pub missing: Vec<String>,
    pub unread: Vec<Reference>,
}

impl PodSpec {
    /// The kubelet does not look for a variable's value in `binaryData`.
    fn has_variable_from(&self, config_map: &str, key: &str) -> bool {
        let mut links = self.all_containers().flat_map(|it| &it.env).filter_map(|it| it.value_from.config_map.as_ref());
        links.any(|link| link.name == config_map && link.key.as_deref() == Some(key) && !link.optional)
    }

    fn references(&self) -> Vec<Reference> {
        let of_containers =
            self.all_containers().flat_map(|it| it.env.iter().map(|it| &it.value_from).chain(&it.env_from));
        // Every namespace has the ConfigMap in the volume that admission adds.
        let volumes = self.volumes.iter().filter(|volume| !volume.name.starts_with(TOKEN_VOLUME));
        let of_volumes = volumes.flat_map(|volume| volume.projected.sources.iter().chain([&volume.source]));
        let sources = of_containers
            .chain(of_volumes)
            .flat_map(|it| [(ConfigMap::KIND, &it.config_map), (Secret::KIND, &it.secret)]);
        let claims = self.volumes.iter().map(|volume| (Claim::KIND, &volume.persistent_volume_claim));
        let mut wanted = std::collections::BTreeMap::<_, BTreeSet<String>>::new();
        for (kind, link) in sources.chain(claims).filter_map(|(kind, link)| Some((kind, link.as_ref()?))) {
            if !link.optional {
                let keys = link.key.iter().chain(link.items.iter().map(|item| &item.key));
                wanted.entry((kind, link.name.clone())).or_default().extend(keys.cloned());
            }
        }
        for claim in &self.resource_claims {
            wanted.entry((&RESOURCE_CLAIMS, claim.resource_claim_name.clone())).or_default();
            wanted.entry((&RESOURCE_CLAIM_TEMPLATES, claim.resource_claim_template_name.clone())).or_default();
        }
        wanted.entry((&SERVICE_ACCOUNTS, self.service_account_name.clone())).or_default();
        wanted.entry((&PRIORITY_CLASSES, self.priority_class_name.clone())).or_default();
        let named = wanted.into_iter().filter(|((_, name), _)| !name.is_empty());
        named.map(|((kind, name), keys)| Reference { kind, name, keys }).collect()
    }
}

pub async fn look_up(reader: &Reader, namespace: &str, spec: &PodSpec) -> Result<Findings, ReadError> {
    let read = async |reference: &Reference| {
        let key = format!("{namespace}/{reference}");
        let keys = reader.shared(&key, async {
            let json = reader.get_json(reference.kind, namespace, &reference.name).await?;
            Ok(json.map(|json| decode::<Keys>(&json).unwrap_or_default()))
        });
        Ok::<_, ReadError>(
            reader.detail(&format!("whether {reference} exists"), keys.await)?.and_then(|keys| (*keys).clone()),
        )
    };
    let references = spec.references();
    let replies = futures::future::try_join_all(references.iter().map(read)).await?;
    let mut findings = Findings::default();
    for (reference, reply) in references.into_iter().zip(replies) {
        match reply {
            // A claim that is being deleted goes as soon as the old pod does.
            Read::Found(held) if !held.metadata.is_deleting() => {
                let is_held = |key: &String| {
                    held.data.contains_key(key)
                        || (held.binary_data.contains_key(key) && !spec.has_variable_from(&reference.name, key))
                };
                let absent = reference.keys.iter().filter(|key| !is_held(key));
                findings.missing.extend(absent.map(|key| format!("the key {key} in {reference}")));
            }
            Read::Found(_) | Read::Absent => findings.missing.push(reference.to_string()),
            Read::Unread(_) => findings.unread.push(reference),
        }
    }
    Ok(findings)
}
