//! One document of a user's file: an object, or a List of them.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::packed::Packed;
use crate::text::{clip, redact};

/// One top-level document.
#[derive(Default)]
pub struct Document {
    pub fields: Map<String, Value>,
    /// A List's items as JSON. They are kept until its end, where kubectl names its kind.
    pub items: Packed,
}

impl Document {
    pub(super) fn field(&self, name: &str) -> &str {
        self.fields.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    /// Why it may hold fewer objects than were meant to be saved. A file that is no Kubernetes object has no defect.
    pub fn defect(&self) -> Option<String> {
        let (kind, is_list) = (self.field("kind"), self.field("kind").ends_with("List"));
        let first = self.items.get(0).and_then(|json| serde_json::from_str::<Value>(&json).ok()).unwrap_or_default();
        Some(if kind == "Status" && self.field("status") == "Failure" {
            format!("it holds an error in place of objects: {}", clip(&redact(self.field("message")), 300))
        } else if !is_list && (first["metadata"].is_object() || first["apiVersion"].is_string()) {
            "the List is cut short, since it does not reach its kind; save it again".to_owned()
        } else if kind == "List" && first["metadata"]["name"].is_string() && !first["kind"].is_string() {
            "its objects do not say their kind".to_owned()
        } else if kind.is_empty() && self.fields.contains_key("apiVersion") && !self.fields.contains_key("version") {
            "the object is cut short, since it has no kind; save it again".to_owned()
        } else {
            return None;
        })
    }

    /// The items of a List, or else the document itself.
    pub fn into_objects(mut self) -> Box<dyn Iterator<Item = Value>> {
        let item_kind = match self.field("kind").strip_suffix("List") {
            // A kind of its own may be named so, as an AllowList is.
            _ if self.items.is_empty() && self.fields.get("metadata").is_some_and(|it| it["name"].is_string()) => None,
            Some(kind) => Some(kind.to_owned()),
            None if self.items.is_empty() => None,
            None => {
                // The last item of a List that was cut short may not be whole.
                self.items.drop_last();
                Some(String::new())
            }
        };
        let Some(item_kind) = item_kind else { return Box::new(std::iter::once(Value::Object(self.fields))) };
        let api_version = self.fields.get("apiVersion").cloned().unwrap_or_default();
        // The API server, and so `kubectl cluster-info dump`, names the kind on the list alone.
        let typed = move |mut item: Map<String, Value>| {
            if !item_kind.is_empty() {
                item.entry("kind").or_insert_with(|| item_kind.clone().into());
            }
            item.entry("apiVersion").or_insert_with(|| api_version.clone());
            Value::Object(item)
        };
        Box::new(self.items.into_texts().flat_map(|json| serde_json::from_str(&json)).map(typed))
    }
}

/// A List's items, each packed as soon as it is parsed.
struct Items;

impl<'de> Visitor<'de> for Items {
    type Value = Packed;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Packed, A::Error> {
        std::iter::from_fn(|| list.next_element::<Value>().transpose()).map(|item| Ok(item?.to_string())).collect()
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Items)
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;

        impl<'de> Visitor<'de> for Fields {
            type Value = Document;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a Kubernetes object or List")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Document, A::Error> {
                let items = Items.visit_seq(list)?;
                Ok(Document { fields: Map::from_iter([("kind".to_owned(), "List".into())]), items })
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Document, A::Error> {
                let mut document = Document::default();
                while let Some(key) = map.next_key::<String>()? {
                    if key == "items" {
                        document.items = map.next_value::<Option<Packed>>()?.unwrap_or_default();
                    } else {
                        document.fields.insert(key, map.next_value()?);
                    }
                }
                Ok(document)
            }
        }

        deserializer.deserialize_any(Fields)
    }
}
