//! The pods of one workload are nearly alike, so they share their equal parts.

use std::{
    any::{Any, TypeId},
    collections::{HashMap, VecDeque},
    ops::{Deref, DerefMut},
    rc::{Rc, Weak},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Lists come sorted by name, so an equal part is nearly always among the last few.
const RECENT: usize = 16;

/// A part that many views may share. Changing it makes a copy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interned<T>(Rc<T>);

#[derive(Default)]
pub struct Interner {
    recent: HashMap<TypeId, VecDeque<Rc<dyn Any>>>,
    samples: HashMap<String, Weak<String>>,
}

impl Interner {
    pub fn intern<T: PartialEq + 'static>(&mut self, part: &mut Interned<T>) {
        let recent = self.recent.entry(TypeId::of::<T>()).or_default();
        let equal = recent.iter().position(|known| known.downcast_ref() == Some(&*part.0));
        if let Some(Ok(known)) = equal.and_then(|at| recent.remove(at)).map(Rc::downcast) {
            part.0 = known;
        }
        recent.push_front(part.0.clone());
        recent.truncate(RECENT);
    }

    /// The text of the first object with this key, for as long as any view holds it.
    pub fn sample(&mut self, key: String, json: &str) -> Rc<String> {
        self.samples.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let sample = Rc::new(json.to_owned());
            if self.samples.len() == self.samples.capacity() {
                self.samples.retain(|_, sample| sample.strong_count() > 0);
            }
            self.samples.insert(key, Rc::downgrade(&sample));
            sample
        })
    }
}

impl<T> From<T> for Interned<T> {
    fn from(part: T) -> Self {
        Self(Rc::new(part))
    }
}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for Interned<T> {
    fn deref_mut(&mut self) -> &mut T {
        Rc::make_mut(&mut self.0)
    }
}

impl<T: Serialize> Serialize for Interned<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Interned<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_parts_are_shared_until_one_is_changed() {
        let (mut interner, mut parts) = (Interner::default(), ["a", "b", "a"].map(|it| Interned::from(it.to_owned())));
        parts.iter_mut().for_each(|part| interner.intern(part));
        assert!(Rc::ptr_eq(&parts[0].0, &parts[2].0));
        parts[2].push('!');
        assert_eq!(parts.map(|part| part.to_string()), ["a", "b", "a!"]);
    }
}
