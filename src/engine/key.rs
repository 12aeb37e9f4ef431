//! What a pass is about.

use std::rc::Rc;

use crate::{
    api::{ClusterId, Problem},
    cluster::Kind,
};

/// A built-in problem, or `Custom` with the name of a Runbook.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RunbookId {
    pub problem: Problem,
    /// Empty for a built-in one.
    pub name: String,
}

impl RunbookId {
    pub fn custom(name: &str) -> Self {
        Self { problem: Problem::Custom, name: name.to_owned() }
    }
}

impl From<Problem> for RunbookId {
    fn from(problem: Problem) -> Self {
        Self { problem, name: String::new() }
    }
}

impl std::fmt::Display for RunbookId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.name.is_empty() { write!(f, "{}", self.problem) } else { write!(f, "Runbook {}", self.name) }
    }
}

/// One problem on one target.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub cluster: ClusterId,
    pub problem: Problem,
    /// For the problem `Custom`.
    pub runbook: String,
    pub kind: Rc<Kind>,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(id: impl Into<RunbookId>, kind: Rc<Kind>, namespace: &str, name: &str) -> Self {
        let RunbookId { problem, name: runbook } = id.into();
        Self {
            cluster: ClusterId::Local,
            problem,
            runbook,
            kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn within(self, cluster: &ClusterId) -> Self {
        Self { cluster: cluster.clone(), ..self }
    }

    /// Such as `DaemonSet kube-system/agent`.
    pub fn object(&self) -> String {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        format!("{} {}{slash}{}", self.kind.name, self.namespace, self.name)
    }

    pub fn id(&self) -> RunbookId {
        RunbookId { problem: self.problem, name: self.runbook.clone() }
    }
}
