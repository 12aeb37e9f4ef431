//! Which objects a list asks for.

use std::rc::Rc;

use kube::core::SelectorExt;

use super::Slim;
use crate::api::Selector;

const NODE_NAME: &str = "spec.nodeName";

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Empty for all.
    pub namespace: String,
    pub labels: Selector,
    pub field: Option<(&'static str, String)>,
    /// Whether the API server is to send nothing but each object's metadata.
    pub is_for_metadata: bool,
}

impl Query {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn within(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn labelled(self, labels: Selector) -> Self {
        Self { labels, ..self }
    }

    /// With an empty name, the pods that have no node yet.
    pub fn on_node(name: &str) -> Self {
        Self::all().with_field(NODE_NAME, name)
    }

    pub fn named(self, name: &str) -> Self {
        self.with_field("metadata.name", name)
    }

    pub fn with_field(self, field: &'static str, value: &str) -> Self {
        Self { field: Some((field, value.to_owned())), ..self }
    }

    pub fn label_selector(&self) -> Option<String> {
        Some(self.labels.to_query()).filter(|selector| !selector.is_empty())
    }

    /// Picks its objects from a list that is wider than it.
    pub(super) fn filter<T: Slim>(&self) -> impl Fn(&Rc<T>) -> bool {
        let labels = self.labels.compiled();
        move |view| {
            (self.namespace.is_empty() || self.namespace == view.meta().namespace)
                && self.field.as_ref().is_none_or(|(field, value)| *field != NODE_NAME || value == view.node_name())
                && labels.matches(&view.meta().labels)
        }
    }

    /// All of a namespace, or of the cluster, that [`Self::filter`] can narrow down to this query again.
    pub(super) fn widened_to(&self, namespace: &str) -> Self {
        Self { field: self.field.clone().filter(|(field, _)| *field != NODE_NAME), ..Self::within(namespace) }
    }

    pub fn field_selector(&self) -> Option<String> {
        self.field.as_ref().map(|(field, value)| format!("{field}={value}"))
    }
}

/// Equal queries read the same.
impl std::fmt::Display for Query {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {} {}", self.namespace, self.labels.to_query(), self.field_selector().unwrap_or_default())
    }
}
