//! Which targets a survey is about.

use std::{convert::Infallible, str::FromStr};

use crate::{
    api::Selector,
    cluster::{Kind, Served},
    runbooks::Registry,
};

#[derive(Clone, Default)]
pub struct Selection {
    pub only: Option<Only>,
    /// As it was asked for.
    pub namespace: Option<String>,
    pub all_namespaces: bool,
    pub selector: Option<Selector>,
}

impl Selection {
    pub fn name(&self) -> Option<&str> {
        self.only.as_ref()?.name.as_deref()
    }

    pub fn includes(&self, kind: &Kind) -> bool {
        self.only.as_ref().is_none_or(|only| only.means(kind))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("unsnag has runbooks for {known}; --runbooks adds others")]
pub struct UnknownKind {
    known: String,
}

#[derive(Clone)]
pub struct Only {
    pub text: String,
    word: String,
    group: String,
    pub name: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("name one object, as KIND/NAME or as KIND NAME")]
pub struct NamedTwice;

/// A cluster tells its own. Files and records do not.
const SHORT_NAMES: [(&str, &str); 23] = [
    ("mcpol", "multiclusterpolicy"),
    ("po", "pod"),
    ("svc", "service"),
    ("ing", "ingress"),
    ("pv", "persistentvolume"),
    ("pvc", "persistentvolumeclaim"),
    ("cj", "cronjob"),
    ("rs", "replicaset"),
    ("hpa", "horizontalpodautoscaler"),
    ("pdb", "poddisruptionbudget"),
    ("crd", "customresourcedefinition"),
    ("ds", "daemonset"),
    ("deploy", "deployment"),
    ("sts", "statefulset"),
    ("cb", "clusterbootstrap"),
    ("crp", "clusterresourceplacement"),
    ("rp", "resourceplacement"),
    ("hr", "helmrelease"),
    ("ks", "kustomization"),
    ("pkgi", "packageinstall"),
    ("cert", "certificate"),
    ("ns", "namespace"),
    ("no", "node"),
];

impl FromStr for Only {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let (kind, name) = text.split_once('/').map_or((text, None), |(kind, name)| (kind, Some(name.to_owned())));
        let kind = kind.to_lowercase();
        let (word, group) = kind.split_once('.').unwrap_or((&kind, ""));
        let word = SHORT_NAMES.iter().find(|(short, _)| *short == word).map_or(word, |(_, long)| long);
        Ok(Self { text: text.to_owned(), word: word.to_owned(), group: group.to_owned(), name })
    }
}

impl Only {
    /// With a name that was given as a word of its own, as kubectl also takes it.
    pub fn and_name(self, name: Option<String>) -> Result<Self, NamedTwice> {
        match (name, &self.name) {
            (None, _) => Ok(self),
            (Some(name), None) => Ok(Self { text: format!("{}/{name}", self.text), name: Some(name), ..self }),
            (Some(_), Some(_)) => Err(NamedTwice),
        }
    }

    /// A Runbook's kind has no plural until a cluster is asked, and files have none at all.
    pub fn means(&self, kind: &Kind) -> bool {
        let singular = kind.name.to_lowercase();
        let plurals =
            [format!("{singular}s"), format!("{singular}es"), format!("{}ies", singular.trim_end_matches('y'))];
        (self.word == singular || plurals.contains(&self.word)) && kind.group.starts_with(&self.group)
    }

    /// Takes in a short name or an irregular plural that only the cluster knows.
    pub fn learn_from(&mut self, served: &[Served]) {
        let is_called_so = |it: &&Served| it.plural == self.word || it.short_names.contains(&self.word);
        let mut kinds = served.iter().filter(is_called_so).map(Served::to_kind);
        if !served.iter().any(|it| self.means(&it.to_kind()))
            && let Some(kind) = kinds.find(|it| it.group.starts_with(&self.group))
        {
            (self.word, self.group) = (kind.name.to_lowercase(), kind.group.into_owned());
        }
    }

    pub fn kinds(&self, runbooks: &Registry) -> Result<Vec<Kind>, UnknownKind> {
        let targets = runbooks.target_kinds();
        let kinds: Vec<_> = targets.iter().filter(|kind| self.means(kind)).map(|kind| Kind::clone(kind)).collect();
        if kinds.is_empty() {
            let known = targets.iter().map(|kind| kind.qualified()).collect::<Vec<_>>().join(", ");
            return Err(UnknownKind { known });
        }
        Ok(kinds)
    }
}
