//! The API server's answers to a repair's dry runs.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    proof,
    proof::{PodDependencies, Successor},
};
use crate::{
    cluster::{ACCESS_REVIEWS, ApiError, ReadError, Reader, Verb, Write},
    objects::messages::{Reason, of_refusal},
};

/// On which nodes the room for the successor is looked into.
#[derive(Clone, Copy, PartialEq)]
pub enum RoomScope<'a> {
    NoNode,
    Node(&'a str),
    EveryNode,
}

impl<'a> RoomScope<'a> {
    pub fn text(self) -> &'a str {
        match self {
            Self::NoNode => "",
            Self::Node(name) => name,
            Self::EveryNode => "*",
        }
    }

    pub fn node(self) -> Option<&'a str> {
        if let Self::Node(name) = self { Some(name) } else { None }
    }

    pub fn parse(text: &'a str) -> Self {
        match text {
            "" => Self::NoNode,
            "*" => Self::EveryNode,
            name => Self::Node(name),
        }
    }
}

/// What the API server has said since the facts were gathered.
#[derive(Default)]
pub struct Answers {
    /// By the text of their reach.
    pub successors: BTreeMap<String, (Successor, PodDependencies)>,
    /// Of the successor as it is written.
    pub refusal: Option<String>,
    pub probe_refusals: Vec<String>,
    pub restore: RestoreAnswers,
}

impl Answers {
    pub fn successor(&self, reach: RoomScope) -> Option<&(Successor, PodDependencies)> {
        let any = || self.successors.values().next().filter(|_| reach == RoomScope::NoNode);
        self.successors.get(reach.text()).or(self.successors.get(RoomScope::EveryNode.text())).or_else(any)
    }
}

pub const RESTORED_LABEL: &str = "unsnag.dev/restored";

#[derive(Default)]
pub struct RestoreAnswers {
    /// By verb.
    pub rights: BTreeMap<String, bool>,
    /// By the name in the dry run: what the pod refers to and does not exist, or admission's refusal.
    pub trials: BTreeMap<String, Result<Vec<String>, String>>,
    /// Of a real one.
    pub refusal: Option<String>,
}

impl RestoreAnswers {
    pub async fn take_in(
        &mut self,
        reader: &Reader,
        write: &Write,
        reply: Result<&str, &ApiError>,
    ) -> Result<bool, ReadError> {
        let reply =
            reply.map(|reply| serde_json::from_str::<Value>(reply).unwrap_or_default()).map_err(ApiError::to_string);
        match (&write.verb, reply) {
            (Verb::DryRun(review), reply) if *write.kind == ACCESS_REVIEWS => {
                let verb = review["spec"]["resourceAttributes"]["verb"].as_str().unwrap_or_default();
                self.rights.insert(verb.to_owned(), reply.is_ok_and(|reply| reply["status"]["allowed"] == true));
            }
            (Verb::DryRun(_), Ok(pod)) => {
                let Some(pod) = Successor::admitted(pod) else { return Ok(false) };
                let references = proof::look_up_references(reader, &write.namespace, &pod.spec).await?;
                self.trials.insert(write.name.clone(), Ok(references.missing));
            }
            (Verb::DryRun(_), Err(refusal)) => drop(self.trials.insert(write.name.clone(), Err(refusal))),
            // A webhook that the broken pod has cut off, or a quota that still counts that pod, is tried again.
            (_, Err(refusal))
                if matches!(of_refusal(&refusal), Some(Reason::WebhookUnavailable | Reason::QuotaExceeded)) =>
            {
                return Ok(false);
            }
            (_, reply) => self.refusal = reply.err(),
        }
        Ok(true)
    }
}

pub fn is_about_restoring(object: &Value) -> bool {
    object["metadata"]["labels"][RESTORED_LABEL].is_string() || object["kind"] == *ACCESS_REVIEWS.name
}
