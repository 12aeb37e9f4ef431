//! Views that are kept in large numbers.

use super::{Interner, ReadError, Resource, object::decode_view};

/// A view of which only what decisions use is kept.
pub trait Slim: Resource + PartialEq {
    /// Whether each object is written all the time, so that a watch is costly while nothing happens.
    const HAS_HEARTBEATS: bool = false;

    /// Drops and shares more than the metadata. `json` is the whole object.
    fn slim(&mut self, _json: &str, _interner: &mut Interner) {}

    /// For a kind that can be listed by `spec.nodeName`.
    fn node_name(&self) -> &str {
        ""
    }
}

/// It has no resourceVersion, so that a change to a field which is not kept is no change.
pub fn decode_slim<T: Slim>(json: &str, interner: &mut Interner) -> Result<T, ReadError> {
    let mut view: T = decode_view(json)?;
    let meta = view.meta_mut();
    (meta.managed_fields, meta.resource_version) = Default::default();
    interner.intern(&mut meta.labels);
    interner.intern(&mut meta.owner_references);
    view.slim(json, interner);
    Ok(view)
}
