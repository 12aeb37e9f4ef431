//! Events, and their index by object.

use std::{cmp::Reverse, collections::BTreeMap, fmt, rc::Rc};

use jiff::Timestamp;

use crate::{
    cluster::{Kind, Meta, Query, ReadError, Reader, Weight, resource, views},
    text::{Message, between},
};

resource!(Event, Kind::new("", &["v1"], "Event", "events"));

views! {
    /// Reads both `v1` and `events.k8s.io/v1`.
    pub struct Event {
        pub metadata: Meta,
        pub r#type: String,
        pub reason: String,
        #[serde(alias = "note")]
        pub message: Message,
        #[serde(alias = "regarding")]
        pub involved_object: Subject,
        #[serde(alias = "deprecatedLastTimestamp")]
        pub last_timestamp: Option<Timestamp>,
        #[serde(alias = "deprecatedFirstTimestamp")]
        pub first_timestamp: Option<Timestamp>,
        pub event_time: Option<Timestamp>,
        pub series: Option<Series>,
        #[serde(alias = "deprecatedCount")]
        pub count: u32,
    }

    pub struct Subject { pub kind: String, pub name: String, pub uid: String, pub field_path: String }

    pub struct Series { pub last_observed_time: Option<Timestamp>, pub count: u32 }
}

impl Event {
    pub fn times_seen(&self) -> u32 {
        self.series.as_ref().map_or(self.count, |series| series.count).max(1)
    }

    /// An Event that names no container may be about any.
    pub fn is_about_container(&self, name: &str) -> bool {
        between(&self.involved_object.field_path, "{", "}").is_none_or(|named| named == name)
    }

    pub fn first_seen(&self) -> Option<Timestamp> {
        self.first_timestamp.or(self.event_time).or(self.metadata.creation_timestamp).or(self.last_timestamp)
    }

    pub fn last_seen(&self) -> Option<Timestamp> {
        let observed = self.series.as_ref().and_then(|series| series.last_observed_time);
        observed.or(self.last_timestamp).or(self.event_time).or(self.metadata.creation_timestamp)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.reason, self.message)
    }
}

/// By the kind and name of their object, the newest first.
#[derive(Default)]
pub struct Events(BTreeMap<(String, String), Vec<Rc<Event>>>);

impl Events {
    pub async fn read(reader: &Reader, namespace: &str, r#type: &str, weight: Weight) -> Result<Rc<Self>, ReadError> {
        let events = Self::list(reader, namespace, r#type).await;
        Ok(reader.evidence("Events", events, weight)?.into_found().unwrap_or_default())
    }

    pub async fn list(reader: &Reader, namespace: &str, r#type: &str) -> Result<Rc<Self>, ReadError> {
        let key = format!("{namespace} {type}");
        let read = reader.shared(&key, async {
            let mut events = reader.list_cached::<Event>(Query::within(namespace).with_field("type", r#type)).await?;
            events.sort_by_key(|event| Reverse(event.last_seen()));
            let mut index = Self::default();
            for event in events {
                let subject = (event.involved_object.kind.clone(), event.involved_object.name.clone());
                index.0.entry(subject).or_default().push(event);
            }
            Ok(index)
        });
        read.await
    }

    pub fn about<'a>(&'a self, kind: &str, meta: &'a Meta) -> impl Iterator<Item = &'a Event> + use<'a> {
        let events = self.0.get(&(kind.to_owned(), meta.name.clone())).into_iter().flatten().map(Rc::as_ref);
        events.filter(|it| match it.involved_object.uid.as_str() {
            "" => meta.namespace.is_empty() || it.metadata.namespace == meta.namespace,
            // A kubelet gives its node's name as the uid.
            uid => uid == meta.uid || (uid == meta.name && it.involved_object.kind == "Node"),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn all(&self) -> impl Iterator<Item = &Event> {
        self.0.values().flatten().map(Rc::as_ref)
    }
}
