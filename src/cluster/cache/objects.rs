//! The objects of one collection, and how lists and watch events change them. No I/O.

use std::{
    any::{Any, TypeId},
    rc::Rc,
};

use crate::cluster::{Interner, ReadError, Slim, decode, slim::decode_slim, views, watch::Change};

pub trait View: Any {
    /// Its namespace and name.
    fn key(&self) -> (&str, &str);

    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Slim> View for T {
    fn key(&self) -> (&str, &str) {
        (&self.meta().namespace, self.name())
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

/// An object that is read by its name, or may be written to, is kept whole.
#[derive(PartialEq)]
pub struct Whole {
    identity: Identity,
    pub json: String,
}

impl View for Whole {
    fn key(&self) -> (&str, &str) {
        (&self.identity.namespace, &self.identity.name)
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

views! {
    struct Head { metadata: Identity }
    struct Identity { namespace: String, name: String, resource_version: String }
}

fn identify(json: &str) -> Result<Identity, ReadError> {
    Ok(decode::<Head>(json).map_err(ReadError::Malformed)?.metadata)
}

pub fn version_of(json: &str) -> Option<u64> {
    identify(json).ok()?.resource_version.parse().ok()
}

/// Makes one type of view.
#[derive(Clone, Copy)]
pub struct Decoder {
    pub view: TypeId,
    decode: fn(&str, &mut Interner) -> Decoded,
}

type Decoded = Result<Rc<dyn View>, ReadError>;

impl Decoder {
    pub fn slim<T: Slim>() -> Self {
        Self { view: TypeId::of::<T>(), decode: |json, interner| Ok(Rc::new(decode_slim::<T>(json, interner)?)) }
    }

    pub fn whole() -> Self {
        Self {
            view: TypeId::of::<Whole>(),
            decode: |json, _| Ok(Rc::new(Whole { identity: identify(json)?, json: json.to_owned() })),
        }
    }
}

pub struct Objects {
    decode: Decoder,
    interner: Interner,
    /// Sorted by key.
    views: Vec<Rc<dyn View>>,
    /// Every change up to this resourceVersion is in.
    pub version: u64,
}

impl Objects {
    pub fn new(decode: Decoder) -> Self {
        Self { decode, interner: Interner::default(), views: Vec::new(), version: 0 }
    }

    pub fn views<T: 'static>(&self) -> impl Iterator<Item = Rc<T>> {
        self.views.iter().filter_map(|view| (view.clone() as Rc<dyn Any>).downcast().ok())
    }

    /// Such objects are what a repair acts on, so only a read past the API server's own cache confirms them.
    pub fn is_kept_whole(&self) -> bool {
        self.decode.view == TypeId::of::<Whole>()
    }

    pub fn contains(&self, namespace: &str, name: &str) -> bool {
        self.position((namespace, name)).is_ok()
    }

    fn position(&self, key: (&str, &str)) -> Result<usize, usize> {
        self.views.binary_search_by(|view| view.key().cmp(&key))
    }

    /// Gives the view that is already kept if it is equal, so that a second list takes no more memory.
    pub fn decode(&mut self, json: &str) -> Result<Rc<dyn View>, ReadError> {
        let view = (self.decode.decode)(json, &mut self.interner)?;
        let known = self.position(view.key()).ok().and_then(|at| self.views.get(at));
        Ok(known.filter(|known| known.equals(view.as_ref())).cloned().unwrap_or(view))
    }

    /// Returns whether anything differs.
    pub fn replace(&mut self, mut views: Vec<Rc<dyn View>>, version: u64) -> bool {
        views.sort_by(|a, b| a.key().cmp(&b.key()));
        let is_same = views.len() == self.views.len() && views.iter().zip(&self.views).all(|(a, b)| Rc::ptr_eq(a, b));
        (self.views, self.version) = (views, version);
        !is_same
    }

    /// Returns whether anything differs. Two watches may bring the same event, and a list may be ahead of both.
    pub fn apply(&mut self, change: Change) -> Result<bool, ReadError> {
        let (version, json) = match change {
            Change::Applied(json) | Change::Deleted(json) => (version_of(json), Some(json)),
            Change::Bookmark(version) => (version.parse().ok(), None),
        };
        let version = version.ok_or_else(|| ReadError::Malformed("a resourceVersion is no number".to_owned()))?;
        if version <= self.version {
            return Ok(false);
        }
        let view = json.map(|json| self.decode(json)).transpose()?;
        self.version = version;
        let Some(view) = view else { return Ok(false) };
        match (change, self.position(view.key())) {
            (Change::Applied(_), Ok(at)) if Rc::ptr_eq(&self.views[at], &view) => return Ok(false),
            (Change::Applied(_), Ok(at)) => self.views[at] = view,
            (Change::Applied(_), Err(at)) => self.views.insert(at, view),
            (Change::Deleted(_), Ok(at)) => drop(self.views.remove(at)),
            (Change::Deleted(_), Err(_)) | (Change::Bookmark(_), _) => return Ok(false),
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::{Namespace, Resource};

    impl Slim for Namespace {}

    fn object(name: &str, version: u64, label: &str) -> String {
        json!({"metadata": {"name": name, "resourceVersion": version.to_string(), "labels": {"is": label}}}).to_string()
    }

    #[test]
    fn only_a_newer_event_that_changes_a_kept_field_is_a_change() {
        let mut objects = Objects::new(Decoder::slim::<Namespace>());
        let listed = [object("b", 4, "listed"), object("a", 9, "listed")].map(|json| objects.decode(&json).unwrap());
        assert!(objects.replace(listed.to_vec(), 10));
        for (change, differs, expected) in [
            (Change::Applied(&object("a", 8, "older than the list")), false, "a=listed b=listed"),
            (Change::Applied(&object("a", 11, "listed")), false, "a=listed b=listed"),
            (Change::Applied(&object("a", 12, "new")), true, "a=new b=listed"),
            (Change::Deleted(&object("a", 13, "new")), true, "b=listed"),
            (Change::Applied(&object("a", 12, "new")), false, "b=listed"),
            (Change::Bookmark("20"), false, "b=listed"),
            (Change::Applied(&object("c", 19, "late")), false, "b=listed"),
            (Change::Applied(&object("a", 21, "back")), true, "a=back b=listed"),
        ] {
            assert_eq!(objects.apply(change), Ok(differs), "{expected}");
            let shown = objects.views::<Namespace>().map(|it| format!("{}={}", it.name(), it.metadata.labels["is"]));
            assert_eq!(shown.collect::<Vec<_>>().join(" "), expected);
        }
        assert!(objects.apply(Change::Applied(r#"{"metadata": {"resourceVersion": "30", "labels": 1}}"#)).is_err());
        assert_eq!(objects.version, 21);
    }
}
