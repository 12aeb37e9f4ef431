//! Writes the dump that `collect` prints.

use std::{cell::RefCell, collections::BTreeMap};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Kind, ReadError, Resource, Unread,
    dump::{Coverage, DUMP_KIND, FORMAT, Failure, Tally, drop_nulls, excerpts_of},
};
use crate::api::API_VERSION;

/// Gathers the views that a reader handed out, and the requests that failed.
#[derive(Default)]
pub struct Recorder {
    objects: RefCell<BTreeMap<(String, Kind, String), Value>>,
    failures: RefCell<BTreeMap<(String, String), ReadError>>,
    /// By cluster, API version, kind, namespace and name.
    excerpts: RefCell<BTreeMap<(String, [String; 4]), Value>>,
    coverage: RefCell<BTreeMap<String, Coverage>>,
}

impl Recorder {
    pub fn object<T: Resource>(&self, cluster: &str, view: &T) {
        let mut object = json!(view);
        drop_nulls(&mut object);
        object["kind"] = json!(T::KIND.name);
        // The items of a list do not repeat their version.
        if object["apiVersion"].as_str().is_none_or(str::is_empty) {
            object["apiVersion"] = view.target().api_version.into();
        }
        self.objects.borrow_mut().insert((cluster.to_owned(), T::KIND.clone(), view.meta().path()), object);
    }

    pub fn excerpt(&self, cluster: &str, object: &Value) {
        let parts =
            [&object["apiVersion"], &object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
        self.excerpts.borrow_mut().insert((excerpts_of(cluster), parts.map(Value::to_string)), object.clone());
    }

    pub fn coverage(&self, cluster: &str, coverage: Coverage) {
        self.coverage.borrow_mut().insert(cluster.to_owned(), coverage);
    }

    pub fn failure(&self, cluster: &str, request: &str, error: &ReadError) {
        self.failures.borrow_mut().insert((cluster.to_owned(), request.to_owned()), error.clone());
    }

    pub fn finish(&self, time: Timestamp, clusters: &[String], unread: &[Unread], tally: &Tally) -> Value {
        let failures = self.failures.take().into_iter();
        let failures: Vec<_> =
            failures.map(|((cluster, request), error)| Failure { cluster, request, error }).collect();
        let views = self.objects.take().into_iter().map(|((cluster, ..), object)| (cluster, object));
        let items = views.chain(self.excerpts.take().into_iter().map(|((cluster, _), object)| (cluster, object)));
        json!({
            "apiVersion": API_VERSION,
            "kind": DUMP_KIND,
            "format": FORMAT,
            "time": time,
            "clusters": clusters,
            "failures": failures,
            "unread": unread,
            "tally": tally,
            "coverage": self.coverage.take(),
            "items": items.map(|(cluster, object)| json!({"cluster": cluster, "object": object})).collect::<Value>(),
        })
    }
}
