//! Follows add-ons from a ClusterBootstrap to their PackageInstalls and Apps, and on to their workloads.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{
    errors::{self, awaited},
    journal::{AddonDamage, AddonJournal, Task},
    objects::{App, Bootstrap, CLUSTER_NAME, Install, State},
};
use crate::{
    api::{Problem, Selector},
    cluster::{Location, Meta, Namespace, Purpose, Query, Read, ReadError, Reader, Resource},
    engine::{Depth, Diagnose, GatherRequest, marker},
    objects::{ConfigMap, DaemonSet, Deployment, StatefulSet, Workload},
    runbooks::{cluster_api, replace::DaemonSetRepair},
};

const NAMED_WORKLOADS: usize = 20;
const KAPP_NAMESPACES: [&str; 2] = ["tkg-system", "vmware-system-tkg"];

#[derive(Default)]
pub struct AddonChain {
    pub packages: Vec<Package>,
    /// The DaemonSets of those packages, and any other that carries a marker or that a repair has left broken.
    pub rolls: Vec<DaemonSetRepair>,
    /// Those of the DaemonSets that are annotated to be ignored, themselves or by their namespace.
    pub ignored: BTreeSet<String>,
    pub kapp_controller: Option<Workload>,
    /// For what the answer to a dry run calls for.
    pub remote: Option<Reader>,
}

pub struct Package {
    pub addon: String,
    /// kapp-controller's own package is installed from the management cluster.
    pub location: Location,
    pub install: Read<Install>,
    pub app: Read<App>,
    /// The fullest error that is not known to be fixed.
    pub error: String,
    /// False if we are known to lack the right to patch its PackageInstall.
    pub may_be_patched: bool,
    /// Whether the workloads were taken from the error, for want of the App's label.
    pub is_guessed: bool,
    /// False if some of its workloads could not be read.
    pub has_all_workloads: bool,
    /// As namespace/name.
    pub daemon_sets: Vec<String>,
    /// Its Deployments and StatefulSets.
    pub others: Vec<Workload>,
}

impl AddonChain {
    pub async fn gather(home: &Reader, bootstrap: &Bootstrap, request: &GatherRequest) -> Result<Self, ReadError> {
        let remote = cluster_api::connect(home, &request.namespace, &request.name, Purpose::Routine).await?;
        let (installs, sets) = tokio::try_join!(
            async { remote.essential("PackageInstalls", remote.list_cached_whole::<Install>(Query::all()).await) },
            async { remote.essential("DaemonSets", remote.list_cached_whole::<DaemonSet>(Query::all()).await) },
        )?;
        let (sets, has_all_sets) = match sets {
            Read::Found(sets) => (sets, true),
            Read::Absent | Read::Unread(ReadError::NotInFiles(_)) => (Vec::new(), false),
            // A DaemonSet under repair must not pass for gone.
            Read::Unread(error) => return Err(error),
        };
        // A journal that cannot be read ends the repair at its next step.
        let journal: AddonJournal = request.journal.read().unwrap_or_default();
        let under_repair: BTreeSet<_> = journal.addons().map(str::to_owned).collect();
        let mut chain = Self { remote: Some(remote.clone()), ..Self::default() };
        let mut addons: Vec<_> =
            bootstrap.addons().map(|it| (it.name, Some(it.state), it.condition.message.to_string())).collect();
        // An entry is dropped while its package cannot be read. It may still be failing, or bear our pause.
        let is_open = |it: &&Install| {
            let is_dropped = bootstrap.unlisted().any(|name| name == it.spec.package_ref.short());
            marker::is_marked(&it.metadata) || (is_dropped && !it.has_succeeded())
        };
        let open = installs.found().into_iter().flatten().filter(is_open).map(|it| it.spec.package_ref.short());
        let names = under_repair.iter().map(String::as_str).chain(open);
        let unlisted: BTreeSet<_> =
            names.filter(|name| addons.iter().all(|addon| addon.0 != *name)).map(str::to_owned).collect();
        addons.extend(unlisted.into_iter().map(|name| (name, None, String::new())));

        for (addon, state, message) in addons {
            let name = format!("{}-{addon}", bootstrap.name());
            let (location, reader, install) = if addon == bootstrap.spec.kapp.short() {
                (
                    Location::Target,
                    home,
                    home.essential("PackageInstalls", home.get(&request.namespace, &name).await)?.flatten(),
                )
            } else {
                let best = installs.clone().and_then(|installs| {
                    let fitting =
                        installs.into_iter().filter(|it| it.name() == name || it.spec.package_ref.short() == addon);
                    fitting.max_by_key(|it| {
                        (it.name() == name, it.metadata.annotation(CLUSTER_NAME) == Some(bootstrap.name()))
                    })
                });
                (Location::Workload, &remote, best)
            };
            let is_marked = install.found().is_some_and(|install| marker::is_marked(&install.metadata));
            if state != Some(State::ReconcileSucceeded) || is_marked || under_repair.contains(&addon) {
                let mut package = Package::read(reader, addon, location, install, message).await?;
                package.has_all_workloads = has_all_sets;
                if let (Location::Target, Depth::Plan | Depth::Repair, Some(server)) =
                    (location, request.depth, home.server())
                {
                    package.may_be_patched = server.may_patch(Install::KIND, &request.namespace, &name).await?;
                }
                package.find_workloads(reader, &remote, &sets, request.now).await?;
                chain.packages.push(package);
            }
        }
        let damage = request.damage.read::<AddonDamage>().ok();
        for set in sets {
            let damage = damage.as_ref().filter(|damage| damage.daemon_set == set.metadata.path());
            if marker::is_marked(&set.metadata)
                || damage.is_some()
                || chain.packages.iter().any(|it| it.daemon_sets.contains(&set.metadata.path()))
            {
                let is_ignored = set.metadata.is_ignored()
                    || (request.depth >= Depth::Plan && is_in_ignored_namespace(&remote, &set.metadata).await?);
                chain.ignored.extend(is_ignored.then(|| set.metadata.path()));
                let is_in_hand = matches!(journal.tasks.get(journal.finished), Some(Task::Roll { daemon_set, .. }) if *daemon_set == set.metadata.path());
                let (unbegun, whole) = Default::default();
                let (journal, damage) =
                    (if is_in_hand { &journal.roll } else { &unbegun }, damage.map_or(&whole, |damage| &damage.nodes));
                let roll =
                    DaemonSetRepair::gather(&remote, set, Problem::AddonReconcileFailed, request, journal, damage);
                chain.rolls.push(Box::pin(roll).await?);
            }
        }
        for namespace in KAPP_NAMESPACES {
            let deployment = match remote.get_cached::<Deployment>(namespace, "kapp-controller").await {
                // Files seldom hold it, and its absence from them says nothing.
                Err(ReadError::NotInFiles(_)) => continue,
                reply => remote.detail("kapp-controller's Deployment", reply)?.flatten(),
            };
            if let Read::Found(deployment) = deployment {
                let is_down = deployment.status.available_replicas == 0;
                chain.kapp_controller =
                    if is_down { Some(Workload::of_deployment(&remote, deployment, request.now).await?) } else { None };
                break;
            }
        }
        Ok(chain)
    }

    pub fn package(&self, addon: &str) -> Option<&Package> {
        self.packages.iter().find(|package| package.addon == addon)
    }

    pub fn roll(&self, path: &str) -> Option<&DaemonSetRepair> {
        self.rolls.iter().find(|roll| roll.meta().path() == path)
    }

    pub fn rolls_of<'a>(&'a self, package: &'a Package) -> impl Iterator<Item = &'a DaemonSetRepair> {
        package.daemon_sets.iter().filter_map(|path| self.roll(path))
    }
}

impl Package {
    async fn read(
        reader: &Reader,
        addon: String,
        location: Location,
        install: Read<Install>,
        message: String,
    ) -> Result<Self, ReadError> {
        let app: Read<App> = match &install {
            Read::Found(install) => reader
                .essential("Apps", reader.get_cached_if_remote(&install.metadata.namespace, install.name()).await)?
                .flatten(),
            Read::Absent => Read::Absent,
            Read::Unread(error) => Read::Unread(error.clone()),
        };
        let error = errors::current(install.found(), app.found(), &message);
        Ok(Self {
            addon,
            location,
            install,
            app,
            error,
            is_guessed: false,
            has_all_workloads: true,
            daemon_sets: Vec::new(),
            others: Vec::new(),
            may_be_patched: true,
        })
    }

    /// Why its PackageInstall or its App could not be read.
    pub fn unread(&self) -> Option<&ReadError> {
        self.install.error().or(self.app.error())
    }

    /// The label that kapp puts on all that the App deploys.
    async fn label(&self, reader: &Reader) -> Result<Option<Selector>, ReadError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Stored {
            label_key: String,
            label_value: String,
        }
        let Some(app) = self.app.found() else { return Ok(None) };
        if let Some((key, value)) = app.status.deploy.kapp.associated_resources.label.split_once('=') {
            return Ok(Some(Selector::of(key, value)));
        }
        for suffix in [".app", "-ctrl"] {
            let found = reader
                .get_cached_if_remote::<ConfigMap>(&app.metadata.namespace, &format!("{}{suffix}", app.name()))
                .await;
            let found = reader.detail("kapp's ConfigMap", found)?.flatten().into_found();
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
        let paths = |chosen: &dyn Fn(&Meta) -> bool| {
            sets.iter().map(|set| &set.metadata).filter(|it| chosen(it)).map(Meta::path).collect()
        };
        let label = self.label(reader).await?;
        self.daemon_sets = paths(&|meta| label.as_ref().is_some_and(|label| label.matches(&meta.labels)));
        let mut deployments = self.labelled::<Deployment>(remote, label.as_ref()).await?;
        let mut stateful_sets = self.labelled::<StatefulSet>(remote, label.as_ref()).await?;
        if self.daemon_sets.is_empty() && deployments.is_empty() && stateful_sets.is_empty() {
            let named = awaited(&self.error);
            self.daemon_sets = paths(&|meta| named.iter().any(|it| it.is("DaemonSet", meta)));
            (deployments, stateful_sets) = (self.named(remote).await?, self.named(remote).await?);
            self.is_guessed = true;
        }
        for deployment in deployments {
            self.others.push(Workload::of_deployment(remote, deployment, now).await?);
        }
        for set in stateful_sets {
            self.others.push(Workload::of_stateful_set(remote, set, now).await?);
        }
        Ok(())
    }

    /// Files need not hold the kinds that the package does not have.
    async fn labelled<T: Resource>(&mut self, remote: &Reader, label: Option<&Selector>) -> Result<Vec<T>, ReadError> {
        let Some(label) = label else { return Ok(Vec::new()) };
        let found = remote.essential(
            &format!("{}s", T::KIND.name),
            remote.list_cached_whole(Query::all().labelled(label.clone())).await,
        )?;
        self.has_all_workloads &= found.error().is_none_or(|error| matches!(error, ReadError::NotInFiles(_)));
        Ok(found.into_found().unwrap_or_default())
    }

    /// Those of a kind that the error names.
    async fn named<T: Resource>(&mut self, remote: &Reader) -> Result<Vec<T>, ReadError> {
        let mut objects = Vec::new();
        let is_of_kind = |it: &errors::Awaited| it.kind.eq_ignore_ascii_case(&T::KIND.name);
        for named in awaited(&self.error).into_iter().filter(is_of_kind).take(NAMED_WORKLOADS) {
            let reply = remote.get_cached(named.namespace, named.name).await;
            let found = remote.essential(&format!("{}s", T::KIND.name), reply)?.flatten();
            self.has_all_workloads &= !found.is_unread();
            objects.extend(found.into_found());
        }
        Ok(objects)
    }
}

async fn is_in_ignored_namespace(remote: &Reader, meta: &Meta) -> Result<bool, ReadError> {
    Ok(remote
        .get_cached::<Namespace>("", &meta.namespace)
        .await?
        .is_some_and(|namespace| namespace.metadata.is_ignored()))
}
