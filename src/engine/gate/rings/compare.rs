//! Whether one proof covers one change.

use wildmatch::WildMatchPattern;

use super::facts::{Fact, pinned_digest};
use crate::{
    api::{Hashes, RecordedChange},
    engine::{Change, TemplateChange, last_part},
    text::digest,
};

const HASHES_RECORDED: usize = 16;

/// The patterns under a policy's `perCluster`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PerCluster(pub Vec<String>);

impl PerCluster {
    /// Images never are.
    fn has(&self, change: &TemplateChange, field: &str) -> bool {
        let matches = |pattern: &String| WildMatchPattern::<'*', '\0'>::new(pattern).matches(field);
        !change.wanted.images.contains_key(field) && self.0.iter().any(matches)
    }

    pub fn record(&self, change: &Change) -> RecordedChange {
        let change = match change {
            Change::Patch(spec) => return RecordedChange { id: spec.clone(), ..RecordedChange::default() },
            Change::Template(change) => change,
        };
        let (mut parts, mut images, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for field in &change.changed {
            let is_common = !self.has(change, field);
            let (image, value) =
                (change.wanted.images.get(field), change.wanted.values.get(field).filter(|_| is_common));
            parts.extend([field.as_str(), image.or(value).map_or("", String::as_str)]);
            images.extend(image.map(|image| Fact::Tag(field, image).hash()));
            values.extend(value.map(|value| Fact::Value(field, value).hash()));
        }
        if images.is_empty() && values.is_empty() {
            values.extend(change.changed.iter().map(|field| Fact::Changed(field, None).hash()));
        }
        let hashes = Hashes(images.into_iter().chain(values).take(HASHES_RECORDED).collect());
        RecordedChange { id: digest(&parts), hashes, running: change.running.clone(), failed: None }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Comparison<'a> {
    /// The fields whose value the ring has not run.
    pub unproved: Vec<&'a str>,
    /// Those of them that name the ring's own tag, and got another image for it.
    pub other_digest: Vec<&'a str>,
    /// Those of them that the ring has changed too, to other values.
    pub changed_there: Vec<&'a str>,
    /// The images that match by their reference alone.
    pub by_reference: Vec<&'a str>,
    /// Whether nothing but fields under `perCluster` has changed, to values of this cluster's own.
    pub is_per_cluster_only: bool,
}

enum ImageMatch {
    Digest,
    /// A probe is about to tell.
    Pending,
    Reference,
    OtherDigest,
    None,
}

fn compare_image(change: &TemplateChange, field: &str, image: &str, proof: &Hashes) -> ImageMatch {
    let pulled = || change.pulled.iter().flatten();
    // Admission may have pointed the probe at a mirror.
    let is_as_written = pulled().any(|it| it.image == image);
    let own =
        || pulled().filter(|it| it.image == image || (!is_as_written && last_part(&it.image) == last_part(image)));
    let is_baked = |digest: &str| Fact::Digest(field, digest).is_in(proof);
    let has_same_tag = Fact::Tag(field, image).is_in(proof);
    if pinned_digest(image).is_some_and(is_baked) || (own().next().is_some() && own().all(|it| is_baked(&it.digest))) {
        ImageMatch::Digest
    } else if own().any(|it| !is_baked(&it.digest) && Fact::Platform(field, &it.platform).is_in(proof)) {
        if has_same_tag { ImageMatch::OtherDigest } else { ImageMatch::None }
    } else if change.pulled.is_none() && has_same_tag {
        ImageMatch::Pending
    } else if Fact::Reference(field, image).is_in(proof) || own().any(|it| is_baked(&it.digest)) {
        ImageMatch::Reference
    } else {
        ImageMatch::None
    }
}

pub fn compare<'a>(change: &'a TemplateChange, per_cluster: &PerCluster, proof: &Hashes) -> Comparison<'a> {
    let (mut found, mut has_own_value) = (Comparison::default(), false);
    for field in &change.changed {
        if let Some(image) = change.wanted.images.get(field) {
            match compare_image(change, field, image, proof) {
                ImageMatch::Digest | ImageMatch::Pending => {}
                ImageMatch::Reference => found.by_reference.push(field),
                ImageMatch::OtherDigest => {
                    found.other_digest.push(field);
                    found.unproved.push(field);
                }
                ImageMatch::None => found.unproved.push(field),
            }
            continue;
        }
        let has_run = match change.wanted.values.get(field) {
            Some(value) => Fact::Value(field, value).is_in(proof),
            None => !Fact::Has(field).is_in(proof),
        };
        let has_changed_there =
            [None, Some(change.running.as_str())].into_iter().any(|since| Fact::Changed(field, since).is_in(proof));
        match (has_run, has_changed_there) {
            (true, _) => {}
            (false, true) if per_cluster.has(change, field) => has_own_value = true,
            (false, true) => {
                found.changed_there.push(field);
                found.unproved.push(field);
            }
            (false, false) => found.unproved.push(field),
        }
    }
    found.is_per_cluster_only = has_own_value && change.changed.iter().all(|field| per_cluster.has(change, field));
    found
}
