//! Sets of names, kept as short hashes so that many fit in a record.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const TAG: usize = 5;

/// Its formula is a stored format.
pub fn tag(name: &str) -> String {
    STANDARD.encode(Sha256::digest(name)).chars().take(TAG).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tags(String);

impl Tags {
    pub fn of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> Self {
        Self(names.into_iter().map(|name| tag(name.as_ref())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len() / TAG
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        let wanted = (!self.is_empty()).then(|| tag(name))?;
        self.0.as_bytes().chunks(TAG).position(|tag| tag == wanted.as_bytes())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// For asking about many names.
    pub fn test(&self) -> impl Fn(&str) -> bool {
        let tags: BTreeSet<_> = self.0.as_bytes().chunks(TAG).collect();
        move |name| !tags.is_empty() && tags.contains(tag(name).as_bytes())
    }

    /// Past `most`, the oldest gives way.
    pub fn add(&mut self, name: &str, most: usize) {
        if !self.contains(name) {
            self.0 = self.0.get(if self.len() < most { 0 } else { TAG }..).unwrap_or_default().to_owned() + &tag(name);
        }
    }
}
