//! The clusters that a survey goes to: contexts of the kubeconfig, or a hub's managed clusters.

use std::rc::Rc;

use kube::config::Kubeconfig;

use super::outcome::Error;
use crate::{
    cli::connect::{Cluster, Clusters},
    cluster::Connection,
    inventory::{ClusterSource, Inventory, ManagedCluster},
};

use crate::{
    cluster::{LiveCluster, Pool, Reader, Recorder, Unread, Writer, decode_meta, dump::is_context},
    survey,
    survey::{Finding, Report, Survey},
};
use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};

const CLUSTERS_AT_ONCE: usize = 32;

pub enum Place {
    /// `None` for the current one.
    Context(Option<String>),
    /// The file is read once, however many contexts it has.
    InFile(Rc<Kubeconfig>, String),
    Managed(Box<ManagedCluster>),
}

impl Place {
    pub fn named_by(clusters: &Clusters) -> Vec<Self> {
        if clusters.contexts.is_empty() {
            return vec![Self::Context(None)];
        }
        clusters.contexts.iter().map(|name| Self::Context(Some(name.clone()))).collect()
    }

    pub fn all_contexts(clusters: &Clusters) -> Result<Vec<Self>, Error> {
        let file = Rc::new(clusters.read()?);
        if file.contexts.is_empty() {
            return Err(Error::Kubeconfig("it has no context".to_owned()));
        }
        Ok(file.contexts.iter().map(|context| Self::InFile(file.clone(), context.name.clone())).collect())
    }

    pub async fn managed_by(hub: &Connection, sources: &[ClusterSource]) -> Result<Vec<Self>, Error> {
        let mut inventory = Inventory::default();
        for feed in sources.iter().flat_map(|source| source.feeds()) {
            let mut add = |json: &str| {
                let path = decode_meta(json).map(|meta| meta.path()).unwrap_or_default();
                inventory.update(feed, path, Some(json));
            };
            // A diagnosis waits for no Machine.
            if !matches!(feed, crate::inventory::Feed::CapiMachines | crate::inventory::Feed::CapiMachinePools) {
                hub.list(feed.kind(), &feed.query(""), &mut add).await?;
            }
        }
        // A read does the hub no harm, so one that manages itself is surveyed too.
        let mut clusters = inventory.clusters("");
        clusters.retain(|cluster| !cluster.is_ignored);
        if clusters.is_empty() {
            return Err(Error::Usage("the hub has no cluster in these sources".to_owned()));
        }
        Ok(clusters.into_iter().map(|cluster| Self::Managed(Box::new(cluster))).collect())
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Context(name) => name.as_deref().unwrap_or_default(),
            Self::InFile(_, name) => name,
            Self::Managed(cluster) => &cluster.name,
        }
    }

    pub fn open(&self, clusters: &Clusters) -> Result<Cluster, Error> {
        match self {
            Self::Context(name) => clusters.open(name.as_ref()),
            Self::InFile(file, name) => Cluster::in_file(file, Some(name)),
            Self::Managed(cluster) => {
                let credential = cluster.credential.clone().map_err(Error::Usage)?;
                let connection = Connection::untrusted(&credential.kubeconfig)?;
                Ok(Cluster { name: cluster.name.clone(), namespace: String::new(), connection })
            }
        }
    }
}

/// One cluster that cannot be reached does not stop the others.
pub async fn survey(
    clusters: &Clusters,
    places: &[Place],
    mut survey: Survey<'_>,
    recorder: Option<Rc<Recorder>>,
) -> Report {
    let Survey { selection, clock, .. } = survey;
    let progress = if places.len() > 1 { progress_bar(places.len(), "clusters") } else { ProgressBar::hidden() };
    if places.len() == 1 {
        survey.progress = progress_bar(0, "kinds");
    }
    let pool = Rc::new(Pool::default());
    let has_managed = places.iter().any(|place| matches!(place, Place::Managed(_)));
    let own_contexts = if has_managed { clusters.contexts_by_endpoint() } else { Default::default() };
    let of_place = async |place: &Place| {
        let unreachable = |name: &str, why: String| Report {
            unread: vec![Unread { what: format!("the cluster {name}").trim().to_owned(), why }],
            ..Report::default()
        };
        let cluster = match place.open(clusters) {
            Ok(cluster) => cluster,
            Err(error) => return unreachable(place.name(), error.to_string()),
        };
        if let Err(error) =
            cluster.connection.with_deadline(std::time::Duration::from_secs(10)).get_path("/version").await
        {
            return unreachable(&cluster.name, error.to_string());
        }
        let server = LiveCluster::new(cluster.connection, Writer::default(), pool.clone());
        let reader = Reader::live(&cluster.name, Rc::new(server));
        let reader = recorder.clone().into_iter().fold(reader, Reader::recording);
        let namespace =
            if selection.all_namespaces { "" } else { selection.namespace.as_ref().unwrap_or(&cluster.namespace) };
        let mut report = survey.of_cluster(&reader, namespace).await;
        let own_context = match place {
            Place::Managed(managed) => managed.credential.as_ref().ok().and_then(|it| own_contexts.get(&it.endpoint)),
            Place::Context(_) | Place::InFile(..) => None,
        };
        for cause in report.all_findings_mut().flat_map(Finding::all_causes_mut) {
            if places.len() > 1 || matches!(place, Place::Managed(_)) {
                cause.pin_advice_to(own_context.unwrap_or(&cluster.name));
            } else if is_context(&cluster.name) {
                cause.pin_repairs_to(&cluster.name);
            }
        }
        report
    };
    // A silent cluster keeps one place, and the others go past it.
    let surveys =
        stream::iter(places.iter().enumerate()).map(async |(position, place)| (position, of_place(place).await));
    let mut reports: Vec<_> = surveys.buffer_unordered(CLUSTERS_AT_ONCE).inspect(|_| progress.inc(1)).collect().await;
    progress.finish_and_clear();
    reports.sort_by_key(|(position, _)| *position);
    let mut report = Report::default();
    reports.into_iter().for_each(|(_, next)| report.merge(next));
    let contexts =
        places.iter().filter(|place| !matches!(place, Place::Managed(_))).map(|place| place.name().to_owned());
    let open = |context: &String| {
        let connection = clusters.open(Some(context)).ok()?.connection;
        Some(Reader::live(context, Rc::new(LiveCluster::unfenced(connection))))
    };
    survey::look_into_members(&mut report, &contexts.collect::<Vec<_>>(), open, clock).await;
    report.note_if_absent(selection);
    survey::link(&mut report);
    report
}

/// It shows only on a terminal.
fn progress_bar(length: usize, what: &str) -> ProgressBar {
    let bar = ProgressBar::new(length as u64);
    let style = ProgressStyle::with_template(&format!("{{bar:30}} {{pos}} of {{len}} {what} read"));
    style.into_iter().for_each(|style| bar.set_style(style));
    bar
}
