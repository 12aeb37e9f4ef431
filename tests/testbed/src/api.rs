//! A Kubernetes API as URL paths and JSON.

use std::{
    path::Path,
    sync::mpsc::{Receiver, channel},
    time::Instant,
};

use futures::{AsyncBufReadExt, StreamExt};
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use crate::RUNTIME;

#[derive(Clone)]
pub struct Api {
    pub(crate) client: kube::Client,
}

/// An error status, or no answer at all if the code is 0.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl Api {
    pub fn new(kubeconfig: &Path) -> Self {
        RUNTIME.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig).expect("a kubeconfig");
            let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.expect("a context");
            (config.default_retry, config.proxy_url) = (false, None);
            Self { client: config.try_into().expect("a client") }
        })
    }

    pub(crate) async fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        let form = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", form).body(body);
        match self.client.request_text(request.expect("a valid request")).await {
            Ok(reply) => Ok(serde_json::from_str(&reply).unwrap_or(reply.into())),
            Err(kube::Error::Api(status)) => Err(Refusal { code: status.code, message: status.message }),
            Err(error) => Err(Refusal { code: 0, message: error.to_string() }),
        }
    }

    pub fn attempt(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        RUNTIME.block_on(self.send(method, path, body))
    }

    #[track_caller]
    fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        match self.attempt(method, path, body) {
            Ok(reply) => reply,
            Err(Refusal { code: 404, .. }) if matches!(method, "GET" | "DELETE") => Value::Null,
            Err(refusal) => panic!("{method} {path}: {refusal:?}"),
        }
    }

    /// Null if it does not exist.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.must("GET", path, &Value::Null)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let list = self.get(path);
        let typed = |item: &Value| {
            let mut item = item.clone();
            item["apiVersion"] = list["apiVersion"].clone();
            item["kind"] = text(&list["kind"]).trim_end_matches("List").into();
            item
        };
        items(&list["items"]).map(typed).collect()
    }

    /// Each later change to a collection, with the time at which it arrived.
    pub fn watch(&self, collection: &str) -> Receiver<(Instant, Value)> {
        let version = self.get(&format!("{collection}?limit=1"))["metadata"]["resourceVersion"].take();
        let request = http::Request::get(format!("{collection}?watch=true&resourceVersion={}", text(&version)));
        let stream = RUNTIME.block_on(self.client.request_stream(request.body(Vec::new()).expect("a valid request")));
        let ((sender, events), mut lines) = (channel(), Box::pin(stream.expect("a watch").lines()));
        RUNTIME.spawn(async move {
            while let Some(Ok(line)) = lines.next().await {
                let (arrived, mut event) = (Instant::now(), serde_json::from_str::<Value>(&line).expect("an event"));
                if sender.send((arrived, event["object"].take())).is_err() {
                    break;
                }
            }
        });
        events
    }

    pub fn try_create(&self, object: &Value, query: &str) -> Result<Value, Refusal> {
        self.attempt("POST", &format!("{}{query}", collection_of(object)), object)
    }

    /// Its status is set too, if it has one.
    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        let created = self.must("POST", &collection_of(&object), &object);
        match object.get("status") {
            Some(status) => self.set_status(&path_of(&created), status.clone()),
            None => created,
        }
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.must("PATCH", path, &patch)
    }

    #[track_caller]
    pub fn set_status(&self, path: &str, status: Value) -> Value {
        self.patch(&format!("{path}/status"), json!({"status": status}))
    }

    /// An object, or all of a collection.
    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.must("DELETE", path, &Value::Null);
    }

    /// Patches an object as a controller does: only if it is as it was read. Returns it, unless it was not.
    pub(crate) fn update(&self, object: &Value, subresource: &str, mut patch: Value) -> Option<Value> {
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        match self.attempt("PATCH", &format!("{}{subresource}", path_of(object)), &patch) {
            Ok(updated) => Some(updated),
            Err(Refusal { code: 404 | 409, .. }) => None,
            Err(refusal) => panic!("{}: {refusal:?}", path_of(object)),
        }
    }
}

fn collection_of(object: &Value) -> String {
    let version = text(&object["apiVersion"]);
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = object["metadata"]["namespace"].as_str().map(|namespace| format!("/namespaces/{namespace}"));
    format!("/{root}/{version}{}/{}", scope.unwrap_or_default(), plural(text(&object["kind"])))
}

pub(crate) fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    }
}

pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), text(&object["metadata"]["name"]))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Null if the object's status has none of this type.
pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}
