//! The facts that a proof consists of, and the formula of their hashes.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::Hashes,
    engine::{Inspection, last_part},
    text::digest,
};

/// Goes up whenever a hash is made in another way. Older proofs are then earned anew.
pub const FORMULA: u32 = 1;

/// How many facts that differ from cluster to cluster a proof keeps, of each kind.
const PER_CLUSTER_KEPT: usize = 100;

/// The first part of most is a field.
#[derive(Clone, Copy)]
pub enum Fact<'a> {
    /// Every cluster has this hash of a value.
    Value(&'a str, &'a str),
    /// Some cluster has the field.
    Has(&'a str),
    /// Every cluster has changed it since its last revision, or since the last with these images.
    Changed(&'a str, Option<&'a str>),
    Reference(&'a str, &'a str),
    Tag(&'a str, &'a str),
    Digest(&'a str, &'a str),
    /// A digest is known on this platform.
    Platform(&'a str, &'a str),
    /// Some cluster runs the template with this id.
    Runs(&'a str),
    /// Some cluster runs this revision.
    Revision(&'a str),
    /// Some cluster had the template with this id, or these images, before.
    Earlier(&'a str),
}

impl Fact<'_> {
    pub fn hash(self) -> u64 {
        let parts = match self {
            Self::Value(field, value) => ["value", field, value],
            Self::Has(field) => ["has", field, ""],
            Self::Changed(field, since) => ["changed", field, since.unwrap_or_default()],
            Self::Reference(field, image) => ["reference", field, image],
            Self::Tag(field, image) => ["tag", field, tag_of(image)],
            Self::Digest(field, digest) => ["digest", field, digest],
            Self::Platform(field, platform) => ["platform", field, platform],
            Self::Runs(template) => ["runs", template, ""],
            Self::Revision(revision) => ["revision", revision, ""],
            Self::Earlier(what) => ["earlier", what, ""],
        };
        u64::from_str_radix(&digest(&parts), 16).unwrap_or_default()
    }

    pub fn is_in(self, hashes: &Hashes) -> bool {
        hashes.0.contains(&self.hash())
    }
}

/// With the digest, if the reference has one.
fn tag_of(image: &str) -> &str {
    last_part(image).split_once([':', '@']).map_or("latest", |(_, tag)| tag)
}

pub fn pinned_digest(image: &str) -> Option<&str> {
    Some(image.split_once('@')?.1)
}

/// What one cluster adds to its ring's proof.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterFacts {
    pub template: String,
    pub revision: String,
    /// These count only if every cluster has them.
    shared: BTreeSet<u64>,
    fields: BTreeSet<u64>,
    images: BTreeMap<String, ImageFacts>,
    /// The latest first.
    earlier: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct ImageFacts {
    /// Two clusters run the same image if they share one of these.
    identity: BTreeSet<u64>,
    others: BTreeSet<u64>,
}

impl ClusterFacts {
    pub fn of(inspection: &Inspection) -> Self {
        let Inspection { template, earlier, pulled, .. } = inspection;
        let mut facts = Self { template: template.id(), revision: inspection.revision.clone(), ..Self::default() };
        facts.shared.extend(template.values.iter().map(|(field, value)| Fact::Value(field, value).hash()));
        facts.fields.extend(template.names().map(|field| Fact::Has(field).hash()));
        for (field, image) in &template.images {
            let pulled = || pulled.iter().filter(|it| it.0 == *field).map(|it| &it.1);
            let digests = pulled().map(|it| it.digest.as_str()).chain(pinned_digest(image));
            let identity = digests.map(|digest| Fact::Digest(field, digest)).chain([Fact::Tag(field, image)]);
            let others = pulled().map(|it| Fact::Platform(field, &it.platform)).chain([Fact::Reference(field, image)]);
            let (identity, others) = (identity.map(Fact::hash).collect(), others.map(Fact::hash).collect());
            facts.images.insert(field.clone(), ImageFacts { identity, others });
        }
        let mut images_seen = BTreeSet::from([template.image_names()]);
        for (age, before) in earlier.iter().filter(|before| *before != template).enumerate() {
            let images = Some(before.image_names()).filter(|images| images_seen.insert(images.clone()));
            for field in template.differences(before) {
                facts.shared.extend((age == 0).then(|| Fact::Changed(&field, None).hash()));
                facts.shared.extend(images.as_deref().map(|images| Fact::Changed(&field, Some(images)).hash()));
            }
            facts.earlier.extend(images.into_iter().chain([before.id()]).map(|what| Fact::Earlier(&what).hash()));
        }
        facts
    }
}

/// What a ring of these clusters has run.
pub fn of_ring(clusters: &[&ClusterFacts]) -> Hashes {
    let Some(first) = clusters.first() else { return Hashes::default() };
    let is_shared = |hash: &&u64| clusters.iter().all(|cluster| cluster.shared.contains(hash));
    let mut hashes: BTreeSet<u64> = first.shared.iter().filter(is_shared).copied().collect();
    hashes.extend(clusters.iter().flat_map(|cluster| &cluster.fields));
    for (field, image) in &first.images {
        let all: Vec<_> = clusters.iter().filter_map(|cluster| cluster.images.get(field)).collect();
        if all.len() == clusters.len() && all.iter().all(|other| !other.identity.is_disjoint(&image.identity)) {
            let facts: BTreeSet<_> = all.iter().flat_map(|it| it.identity.iter().chain(&it.others)).collect();
            hashes.extend(facts.into_iter().take(PER_CLUSTER_KEPT));
        }
    }
    let templates: BTreeSet<_> = clusters.iter().map(|cluster| Fact::Runs(&cluster.template).hash()).collect();
    hashes.extend(templates.into_iter().take(PER_CLUSTER_KEPT));
    hashes.extend(clusters.iter().take(PER_CLUSTER_KEPT).map(|cluster| Fact::Revision(&cluster.revision).hash()));
    let (mut earlier, oldest) = (BTreeSet::new(), clusters.iter().map(|it| it.earlier.len()).max().unwrap_or(0));
    for hash in (0..oldest).flat_map(|age| clusters.iter().filter_map(move |cluster| cluster.earlier.get(age))) {
        earlier.extend((earlier.len() < PER_CLUSTER_KEPT).then_some(*hash));
    }
    hashes.extend(earlier);
    Hashes(hashes)
}
