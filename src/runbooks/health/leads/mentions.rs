//! The objects that a controller's message names.

use std::rc::Rc;

use super::{Lead, Link};
use crate::{
    api::Cause,
    cluster::{Ignored, Object, Resource, Scope, views},
    objects::manager,
    runbooks::health::{
        item::{Id, Item},
        kinds::{Reading, is_built_in, reading_of, shared_labels},
        snapshot::Snapshot,
    },
    text::between,
};

const WORDS_READ: usize = 400;
/// They may stand between a kind and its name.
const FILLERS: [&str; 4] = ["resource", "object", "named", "name"];
/// How clients say that an aggregated API does not answer.
const API_IS_DOWN: [&str; 3] = ["unable to handle the request", "list of server APIs", "stale GroupVersion"];

views! {
    struct ApiServiceSpec { group: String }
}

/// For a name without a kind before it. A plain word, such as `default`, is too often no name.
fn is_likely_meant(id: &Id, from: &Id, words: &[&str]) -> bool {
    let is_distinct = id.name.len() >= 6 && id.name.contains(|c: char| c == '-' || c.is_ascii_digit());
    let is_in_reach = id.namespace == from.namespace || id.namespace.is_empty() || words.contains(&&*id.namespace);
    is_distinct
        && is_in_reach
        && id.name != from.name
        && !is_built_in(&id.group)
        && shared_labels(&id.group, &from.group) >= 2
}

impl Snapshot {
    pub(super) fn mentioned(&self, from: &Item, message: &str) -> Vec<Lead> {
        let is_in_a_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let words =
            message.split(|c| !is_in_a_name(c)).map(|word| word.trim_matches('.')).filter(|word| !word.is_empty());
        let words: Vec<_> = words.take(WORDS_READ).collect();
        let (mut leads, mut without_kind) = (Vec::new(), Vec::new());
        for (at, word) in words.iter().enumerate() {
            let mut following = words.iter().skip(at + 1).filter(|word| !FILLERS.contains(word)).peekable();
            if let Some(name) = following.next() {
                let is_a_path = following.next_if(|second| message.contains(&format!("{name}/{second}")));
                let stated = between(message, " in \"", "\"").or(between(message, "namespace: ", ":"));
                let usual = if from.target_namespace.is_empty() { &from.id.namespace } else { &from.target_namespace };
                let (namespace, name) = is_a_path.map_or((stated.unwrap_or(usual), *name), |second| (name, *second));
                let said_of_it: Vec<_> = following.take(3).copied().collect();
                for id in self.called(word, namespace, name) {
                    leads.push(Lead::new(&id, self.link_to_named(from, &id, message, &said_of_it)));
                }
            }
            if let [name, namespace, "svc", ..] = word.split('.').collect::<Vec<_>>()[..] {
                leads.push(Lead::new(&Id::new("v1", "Service", namespace, name), Link::Hints));
            }
            without_kind.extend(self.service_at(word).map(|service| &service.id));
            without_kind.extend(self.named(word).iter().filter(|id| is_likely_meant(id, &from.id, &words)));
        }
        leads.extend(without_kind.into_iter().map(|id| Lead::new(id, Link::Hints)));
        leads.retain(|lead| lead.to != from.id);
        if API_IS_DOWN.iter().any(|phrase| message.contains(phrase)) {
            leads.extend(words.iter().flat_map(|word| self.api_services(word)).map(|id| Lead::new(id, Link::Needs)));
        }
        leads
    }

    /// An object that is healthy in itself is the root if it holds up a deletion, or the message says what it lacks.
    fn link_to_named(&self, from: &Item, id: &Id, message: &str, said_of_it: &[&str]) -> Link {
        let lacks_something = match said_of_it {
            ["is", "not", what] => ["configured", "allowed", "enabled", "annotated"].contains(what),
            ["does", "not", what] => ["allow", "have", "permit", "support"].contains(what),
            ["is", "missing", _] | ["lacks", ..] => true,
            _ => false,
        };
        let Some(item) = self.item(id).filter(|_| lacks_something || from.meta.is_deleting()) else {
            return Link::Hints;
        };
        if self.ancestors(from).any(|ancestor| ancestor.id == *id) {
            return Link::Hints;
        }
        let (reason, what) = match lacks_something {
            true => ("Misconfigured", format!("it is not set up for the {}", from.id)),
            false => ("HoldsDeletion", format!("the deletion of the {} waits for it", from.id)),
        };
        let cause = Cause::new(reason, what).seen(format!("{}: {message}", from.id));
        Link::Blames(Rc::new(cause.advise(format!("Change or remove it {}.", manager::source(&item.meta)))))
    }

    /// `kind` is any word, such as `Deployment`, `pods` or `StatefulSet.apps`.
    fn called(&self, kind: &str, namespace: &str, name: &str) -> Vec<Id> {
        let word = kind.split('.').next().unwrap_or(kind);
        let is_plain =
            |text: &str| text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c));
        if !is_plain(name) || !is_plain(namespace) {
            return Vec::new();
        } else if ["pod", "pods"].contains(&word.to_lowercase().as_str()) {
            return self
                .pods(namespace)
                .into_iter()
                .flatten()
                .filter(|pod| pod.name() == name)
                .map(|pod| Id::for_pod(pod))
                .collect();
        }
        // A namespace is named in many a message that is not about it.
        let kinds = self
            .kinds_called(word)
            .filter(|kind| reading_of(kind) == Reading::Judged && !["Namespace", "Secret"].contains(&&*kind.name));
        let kinds = kinds.filter(|kind| kind.scope == Scope::Cluster || !namespace.is_empty());
        kinds.map(|kind| Id::within(kind, namespace, name)).filter(|id| self.item(id).is_some()).collect()
    }

    /// `word` may be a group, or a resource in one.
    fn api_services(&self, word: &str) -> Vec<&Id> {
        let Some((_, after_resource)) = word.split_once('.') else { return Vec::new() };
        let services = self.all("apiregistration.k8s.io", "APIService", "");
        let of_group = |group: &str| {
            let serves =
                |item: &&&Item| item.view::<Object<ApiServiceSpec, Ignored>>().is_some_and(|it| it.spec.group == group);
            services.iter().filter(serves).map(|item| &item.id).collect::<Vec<_>>()
        };
        Some(of_group(word)).filter(|found| !found.is_empty()).unwrap_or_else(|| of_group(after_resource))
    }
}
