//! Finds what is meant to provide something: a Secret, a package, a driver, the network, or a kind's controller.

use super::{Lead, Link};
use crate::{
    api::Cause,
    runbooks::health::{
        checks::WorkloadExcerpt,
        item::{Id, Item},
        kinds::{Reading, is_built_in, reading_of},
        references::{KindHint, Reference, Role},
        snapshot::Snapshot,
        trouble::{Judge, Trouble},
    },
};

/// The parts of a domain that do not tell one project from another.
#[rustfmt::skip]
const COMMON_WORDS: [&str; 33] = [
    "io", "com", "org", "dev", "sh", "net", "k8s", "x-k8s", "kubernetes", "example", "csi", "driver", "storage", "node",
    "toolkit", "finalizer", "finalizers", "aws", "azure", "gke", "google", "cluster", "infrastructure", "apps", "api",
    "core", "internal", "networking", "operator", "controller", "ingress", "config", "platform",
];

/// Where a project's workloads are not named after its domain.
const OTHER_NAMES: [(&str, &[&str]); 6] = [
    ("cloudprovider", &["cloud-controller", "cloud-provider", "cloud-node-manager"]),
    ("load-balancer", &["metallb", "cloud-controller", "kube-vip"]),
    ("alb", &["load-balancer-controller"]),
    ("bitnami", &["sealed-secrets"]),
    ("cnpg", &["cloudnative-pg"]),
    ("coreos", &["prometheus-operator"]),
];

const CONTROLLER_WORDS: [&str; 4] = ["operator", "controller", "manager", "provisioner"];
const NOT_THE_CONTROLLER: [&str; 5] = ["webhook", "cainjector", "metrics", "dashboard", "admission"];

const NETWORK_PLUGINS: [&str; 11] =
    ["cni", "cilium", "calico", "canal", "flannel", "antrea", "aws-node", "weave", "kindnet", "ovnkube", "kube-router"];

fn project_words(domain: &str) -> Vec<&str> {
    let own = domain.split(['.', '/']).filter(|word| word.len() > 1 && !COMMON_WORDS.contains(word));
    let others = |word: &str| OTHER_NAMES.iter().find(|(own, _)| *own == word).map_or(&[][..], |(_, names)| names);
    own.flat_map(|word| others(word).iter().copied().chain([word])).collect()
}

/// A short word must stand alone.
fn has_word(name: &str, word: &str) -> bool {
    if word.len() > 3 { name.contains(word) } else { name.split('-').any(|part| part == word) }
}

impl Snapshot {
    /// The objects whose controllers write a Secret of this name.
    pub(super) fn makers(&self, secret: &Id) -> Vec<&Item> {
        let may_make =
            |kind: &str| ["Secret", "Certificate"].iter().any(|word| kind.contains(word)) && !kind.ends_with("Store");
        let kinds = self
            .kinds
            .iter()
            .filter(|kind| !is_built_in(&kind.group) && may_make(&kind.name) && reading_of(kind) == Reading::Judged);
        kinds.for_each(|kind| drop(self.items_of(kind, &secret.namespace)));
        let makes = |item: &&Item| {
            let mut written = item.references.iter().filter(|reference| reference.role == Role::Writes).peekable();
            if written.peek().is_none() {
                return may_make(&item.id.kind)
                    && (&item.id.namespace, &item.id.name) == (&secret.namespace, &secret.name);
            }
            written.any(|it| {
                it.name == secret.name
                    && secret.namespace == *if it.namespace.is_empty() { &item.id.namespace } else { &it.namespace }
            })
        };
        self.custom_items().filter(makes).collect()
    }

    fn custom_items(&self) -> impl Iterator<Item = &Item> {
        self.items().filter(|item| !is_built_in(&item.id.group))
    }

    /// Many operators name what they write after their object, as `db-app` for `db`, or take the name from its spec.
    pub(super) fn namesakes(&self, missing: &Id) -> Vec<&Item> {
        let is_named_after = |item: &&Item| {
            let rest = missing.name.strip_prefix(&item.id.name);
            let names_it = item.references.iter().any(|reference| reference.name == missing.name);
            match item.id.namespace.as_str() {
                "" => item.id.name == missing.name,
                own => {
                    own == missing.namespace
                        && (names_it || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-')))
                }
            }
        };
        // One that only applies manifests writes nothing of its own, and one that misses it too does not make it.
        let misses_it = |item: &Item| {
            item.status.symptoms.iter().any(|it| it.message.contains(&missing.name) && it.message.contains("not found"))
        };
        self.custom_items()
            .filter(is_named_after)
            .filter(|item| item.as_applier().is_none() && !misses_it(item))
            .collect()
    }

    /// A package that cannot be found leads to the failing repository that names it, or that may have it.
    pub(super) fn repositories(&self, item: &Item, trouble: &Trouble, reference: &Reference) -> Vec<Lead> {
        if reference.kind != KindHint::FromKey("package".to_owned()) {
            return Vec::new();
        }
        let says = |trouble: &Trouble, phrase: &str| trouble.quotes.iter().any(|quote| quote.contains(phrase));
        let is_unknown = says(trouble, &format!("{} not found", reference.name)) || says(trouble, "all=0");
        let lacks_it = is_unknown || says(trouble, "at least one version");
        let repositories = self.all(&item.id.group, "PackageRepository", "").into_iter().filter(|_| lacks_it);
        let has_it =
            |it: &&Item| self.trouble(&it.id).is_some_and(|failing| is_unknown || says(&failing, &reference.name));
        repositories.filter(has_it).map(|repository| Lead::new(&repository.id, Link::Needs)).collect()
    }

    /// Whether its pods fail, and on one of the cause's nodes where both name some.
    pub(super) fn fails_for(&self, workload: &Item, cause: &Cause) -> bool {
        let Some(trouble) = self.trouble(&workload.id).filter(|trouble| trouble.judge == Judge::Pods) else {
            return false;
        };
        let is_there = |own: &Cause| own.places.is_empty() || own.places.iter().any(|node| cause.places.contains(node));
        cause.places.is_empty() || workload.id.kind != "DaemonSet" || trouble.causes.iter().any(is_there)
    }

    /// The likeliest first.
    pub(super) fn agents_of(&self, domain: &str) -> Vec<&Item> {
        let words = project_words(domain);
        let runs_it = |item: &Item| item.view::<WorkloadExcerpt>().is_some_and(|it| it.hints.drivers.contains(domain));
        let is_named_so = |item: &Item| {
            let is_a_driver = !domain.contains("csi") || item.id.name.contains("csi");
            is_a_driver && words.iter().any(|word| has_word(&item.id.name, word))
        };
        let mut agents = self.all("apps", "DaemonSet", "");
        agents.retain(|item| is_named_so(item) || runs_it(item));
        agents.sort_by_key(|item| (!runs_it(item), item.id.name.len()));
        agents
    }

    pub(super) fn network_plugins(&self) -> Vec<&Item> {
        let mut plugins = self.all("apps", "DaemonSet", "");
        plugins.retain(|item| {
            NETWORK_PLUGINS.iter().any(|word| has_word(&item.id.name, word))
                || item.view::<WorkloadExcerpt>().is_some_and(|it| it.hints.installs_cni)
        });
        plugins.sort_by_key(|item| item.id.name.len());
        plugins
    }

    /// Those that have no Ready pod left. With one, a controller still works.
    pub(super) fn stopped_workloads(&self, is_meant: impl Fn(&Id) -> bool) -> Vec<&Item> {
        let is_stopped = |item: &Item| item.view::<WorkloadExcerpt>().is_some_and(|it| !it.has_ready_pods());
        self.workloads("").into_iter().filter(|item| is_meant(&item.id) && is_stopped(item)).collect()
    }

    pub(super) fn stopped_controllers(&self, domain: &str) -> Vec<&Item> {
        let words = project_words(domain);
        if words.is_empty() {
            return Vec::new();
        }
        self.stopped_workloads(|Id { namespace, name, .. }| {
            let is_only_a_role = name.split('-').all(|part| CONTROLLER_WORDS.contains(&part));
            let has_role = CONTROLLER_WORDS.iter().any(|word| name.contains(word));
            let is_of_project = |word: &&str| match is_only_a_role {
                true => has_word(namespace, word),
                false => has_word(name, word) && (has_role || (name == word && namespace.contains(word))),
            };
            words.iter().any(is_of_project) && !NOT_THE_CONTROLLER.iter().any(|word| name.contains(word))
        })
    }
}
