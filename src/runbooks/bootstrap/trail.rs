//! Follows add-ons from a ClusterBootstrap to their PackageInstalls and Apps, and on to their workloads.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{
    objects::{App, Bootstrap, CLUSTER_NAME, Install, State},
    repair::Notes,
};
use crate::{
    api::{Problem, Selector},
    cluster::{Meta, Query, ReadError, Reader, Resource, Site},
    runbooks::{
        Case, Inquiry, cluster_api, marker,
        workloads::{ConfigMap, DaemonSet, Deployment, Roll, Workload},
    },
    text::one_line,
};

const KAPP_NAMESPACES: [&str; 2] = ["tkg-system", "vmware-system-tkg"];

#[derive(Default)]
pub struct Trail {
    pub packages: Vec<Package>,
    /// The DaemonSets of those packages, and any other that carries a marker.
    pub rolls: Vec<Roll>,
    pub kapp_controller: Option<Workload>,
}

pub struct Package {
    pub addon: String,
    /// kapp-controller's own package is installed from the management cluster.
    pub site: Site,
    pub install: Option<Install>,
    pub app: Option<App>,
    /// The fullest error that was found.
    pub error: String,
    /// Whether the workloads were taken from the error, for want of the App's label.
    pub is_guessed: bool,
    /// As namespace/name.
    pub daemon_sets: Vec<String>,
    pub deployments: Vec<Workload>,
}

impl Trail {
    pub async fn follow(home: &Reader, bootstrap: &Bootstrap, inquiry: &Inquiry) -> Result<Self, ReadError> {
        let remote = cluster_api::connect(home, &inquiry.namespace, &inquiry.name).await?;
        let (installs, sets) = tokio::try_join!(
            async { remote.optional("PackageInstalls", remote.list::<Install>(Query::all()).await) },
            async { remote.optional("DaemonSets", remote.list::<DaemonSet>(Query::all()).await) },
        )?;
        let (installs, sets) = (installs.unwrap_or_default(), sets.unwrap_or_default());
        let under_repair: BTreeSet<_> = inquiry.journal.read::<Notes>().addons().map(str::to_owned).collect();
        let mut trail = Self::default();
        let mut addons: Vec<_> =
            bootstrap.addons().map(|it| (it.name, Some(it.state), it.condition.message.to_string())).collect();
        // An entry is dropped while its package cannot be read. It may still be failing, or bear our pause.
        let is_open = |it: &&Install| {
            let is_dropped = bootstrap.unlisted().any(|name| name == it.spec.package_ref.short());
            marker::is_marked(&it.metadata) || (is_dropped && !it.has_succeeded())
        };
        let open = installs.iter().filter(is_open).map(|it| it.spec.package_ref.short());
        let names = under_repair.iter().map(String::as_str).chain(open);
        let unlisted: BTreeSet<_> =
            names.filter(|name| addons.iter().all(|addon| addon.0 != *name)).map(str::to_owned).collect();
        addons.extend(unlisted.into_iter().map(|name| (name, None, String::new())));

        for (addon, state, message) in addons {
            let name = format!("{}-{addon}", bootstrap.name());
            let (site, reader, install) = if addon == bootstrap.spec.kapp.short() {
                (
                    Site::Target,
                    home,
                    home.optional("PackageInstalls", home.get(&inquiry.namespace, &name).await)?.flatten(),
                )
            } else {
                let fitting = installs.iter().filter(|it| it.name() == name || it.spec.package_ref.short() == addon);
                let best = fitting.max_by_key(|it| {
                    (it.name() == name, it.metadata.annotation(CLUSTER_NAME) == Some(bootstrap.name()))
                });
                (Site::Workload, &remote, best.cloned())
            };
            let is_marked = install.as_ref().is_some_and(|install| marker::is_marked(&install.metadata));
            if state != Some(State::ReconcileSucceeded) || is_marked || under_repair.contains(&addon) {
                let mut package = Package::read(reader, addon, site, install, message).await?;
                package.find_workloads(reader, &remote, &sets, inquiry.now).await?;
                trail.packages.push(package);
            }
        }
        for set in sets {
            if marker::is_marked(&set.metadata)
                || trail.packages.iter().any(|it| it.daemon_sets.contains(&set.metadata.path()))
            {
                trail.rolls.push(Roll::gather(&remote, set, Problem::AddonReconcileFailed, inquiry).await?);
            }
        }
        for namespace in KAPP_NAMESPACES {
            // Files seldom hold it, and its absence from them says nothing.
            if let Ok(Some(deployment)) = remote.get::<Deployment>(namespace, "kapp-controller").await {
                let is_down = deployment.status.available_replicas == 0;
                trail.kapp_controller =
                    if is_down { Some(Workload::of_deployment(&remote, deployment, inquiry.now).await?) } else { None };
                break;
            }
        }
        Ok(trail)
    }

    pub fn package(&self, addon: &str) -> Option<&Package> {
        self.packages.iter().find(|package| package.addon == addon)
    }

    pub fn roll(&self, path: &str) -> Option<&Roll> {
        self.rolls.iter().find(|roll| roll.meta().path() == path)
    }

    pub fn rolls_of<'a>(&'a self, package: &'a Package) -> impl Iterator<Item = &'a Roll> {
        package.daemon_sets.iter().filter_map(|path| self.roll(path))
    }
}

impl Package {
    async fn read(
        reader: &Reader,
        addon: String,
        site: Site,
        install: Option<Install>,
        message: String,
    ) -> Result<Self, ReadError> {
        let app: Option<App> = match &install {
            Some(install) => {
                reader.optional("Apps", reader.get(&install.metadata.namespace, install.name()).await)?.flatten()
            }
            None => None,
        };
        let statuses = install.iter().map(|it| &it.status).chain(app.iter().map(|it| &it.status));
        let errors = statuses.map(|status| status.useful_error_message.to_string()).chain([message]);
        let error = errors.map(|error| one_line(&error)).find(|error| !error.is_empty()).unwrap_or_default();
        Ok(Self {
            addon,
            site,
            install,
            app,
            error,
            is_guessed: false,
            daemon_sets: Vec::new(),
            deployments: Vec::new(),
        })
    }

    /// The label that kapp puts on all that the App deploys.
    async fn label(&self, reader: &Reader) -> Result<Option<Selector>, ReadError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Stored {
            label_key: String,
            label_value: String,
        }
        let Some(app) = &self.app else { return Ok(None) };
        if let Some((key, value)) = app.status.deploy.kapp.associated_resources.label.split_once('=') {
            return Ok(Some(Selector::of(key, value)));
        }
        for suffix in [".app", "-ctrl"] {
            let found = reader.get::<ConfigMap>(&app.metadata.namespace, &format!("{}{suffix}", app.name())).await;
            let found = reader.optional("kapp's ConfigMap", found)?.flatten();
            if let Some(stored) = found.and_then(|map| serde_json::from_str::<Stored>(&map.data.spec).ok()) {
                return Ok(Some(Selector::of(&stored.label_key, &stored.label_value)));
            }
        }
        Ok(None)
    }

    async fn find_workloads(
        &mut self,
        reader: &Reader,
        remote: &Reader,
        sets: &[DaemonSet],
        now: jiff::Timestamp,
    ) -> Result<(), ReadError> {
        let mut deployments = Vec::new();
        let paths = |chosen: &dyn Fn(&Meta) -> bool| {
            sets.iter().map(|set| &set.metadata).filter(|it| chosen(it)).map(Meta::path).collect()
        };
        if let Some(label) = self.label(reader).await? {
            self.daemon_sets = paths(&|meta| label.matches(&meta.labels));
            deployments =
                remote.optional("Deployments", remote.list(Query::all().labelled(label)).await)?.unwrap_or_default();
        }
        if self.daemon_sets.is_empty() && deployments.is_empty() {
            let named = named_in(&self.error, "daemonset");
            self.daemon_sets = paths(&|meta| named.contains(&(&meta.namespace, &meta.name)));
            for (namespace, name) in named_in(&self.error, "deployment").into_iter().take(20) {
                deployments.extend(remote.optional("Deployments", remote.get(namespace, name).await)?.flatten());
            }
            self.is_guessed = true;
        }
        for deployment in deployments {
            self.deployments.push(Workload::of_deployment(remote, deployment, now).await?);
        }
        Ok(())
    }
}

/// The namespaces and names in kapp's `daemonset/agent (apps/v1) namespace: kube-system`.
pub fn named_in<'a>(error: &'a str, kind: &str) -> BTreeSet<(&'a str, &'a str)> {
    let words: Vec<_> = error.split_whitespace().collect();
    let reference = |words: &[&'a str]| {
        let [object, _, "namespace:", namespace] = words else { return None };
        let (found, name) = object.trim_start_matches(['[', '\'', '"']).split_once('/')?;
        (found == kind).then_some((namespace.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()), name))
    };
    words.windows(4).filter_map(reference).collect()
}
