//! The four places where a hub keeps its clusters, and what is kept of each object there.

use std::rc::Rc;

use serde_json::json;

use crate::{
    api::{ClusterId, Selector, Target},
    cluster::{Ignored, Kind, Labels, Meta, Object, Query, Resource, Secret, decode, kubeconfig, views},
    runbooks::{
        cluster_api::{Cluster, Machine},
        greenhouse,
    },
};

const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";

const IN_PLACE_UPDATE: &str = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress";
const SKIP_RECONCILE: &str = "argocd.argoproj.io/skip-reconcile";

static MACHINE_POOLS: Kind =
    Kind::new("cluster.x-k8s.io", crate::runbooks::cluster_api::VERSIONS, "MachinePool", "machinepools");

/// Of two sources for one cluster, the earlier one gives it its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum ClusterSource {
    ClusterApi,
    Greenhouse,
    ArgoCd,
    Secret,
}

/// One list to read, or to watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    CapiClusters,
    CapiSecrets,
    CapiMachines,
    CapiMachinePools,
    GreenhouseClusters,
    /// Of this type.
    GreenhouseSecrets(&'static str),
    ArgoSecrets,
    LabelledSecrets,
}

#[derive(Clone, PartialEq)]
pub struct Credential {
    pub kubeconfig: Rc<[u8]>,
    /// As [`kubeconfig::endpoint`] gives it.
    pub endpoint: String,
    /// The only ones that it is for. Empty for all.
    pub namespaces: Vec<String>,
}

/// The object that stands for a cluster.
#[derive(Clone, PartialEq)]
pub(super) struct ClusterObject {
    pub target: Target,
    pub labels: Labels,
    pub is_ignored: bool,
    pub stand_down: Option<&'static str>,
}

/// What one object says of the cluster with this namespace/name.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Item {
    pub cluster: String,
    pub object: Option<ClusterObject>,
    pub credential: Option<Result<Credential, String>>,
    /// The kind and name of a Machine or MachinePool that is coming, going or being updated.
    pub changing_machine: Option<String>,
}

impl ClusterSource {
    pub fn feeds(self) -> Vec<Feed> {
        match self {
            Self::ClusterApi => vec![Feed::CapiClusters, Feed::CapiSecrets, Feed::CapiMachines, Feed::CapiMachinePools],
            Self::Greenhouse => vec![
                Feed::GreenhouseClusters,
                Feed::GreenhouseSecrets(greenhouse::KUBECONFIG_TYPE),
                Feed::GreenhouseSecrets(greenhouse::OIDC_TYPE),
            ],
            Self::ArgoCd => vec![Feed::ArgoSecrets],
            Self::Secret => vec![Feed::LabelledSecrets],
        }
    }
}

impl Feed {
    pub fn source(self) -> ClusterSource {
        match self {
            Self::CapiClusters | Self::CapiSecrets | Self::CapiMachines | Self::CapiMachinePools => {
                ClusterSource::ClusterApi
            }
            Self::GreenhouseClusters | Self::GreenhouseSecrets(_) => ClusterSource::Greenhouse,
            Self::ArgoSecrets => ClusterSource::ArgoCd,
            Self::LabelledSecrets => ClusterSource::Secret,
        }
    }

    pub fn kind(self) -> &'static Kind {
        match self {
            Self::CapiClusters => Cluster::KIND,
            Self::CapiMachines => Machine::KIND,
            Self::CapiMachinePools => &MACHINE_POOLS,
            Self::GreenhouseClusters => greenhouse::Cluster::KIND,
            Self::CapiSecrets | Self::GreenhouseSecrets(_) | Self::ArgoSecrets | Self::LabelledSecrets => Secret::KIND,
        }
    }

    pub fn query(self, namespace: &str) -> Query {
        let query = Query::within(namespace);
        match self {
            Self::CapiClusters | Self::CapiMachines | Self::CapiMachinePools | Self::GreenhouseClusters => query,
            Self::CapiSecrets => query.labelled(Selector::having(CLUSTER_NAME)),
            Self::GreenhouseSecrets(of_type) => query.with_field("type", of_type),
            Self::ArgoSecrets => query.labelled(Selector::of("argocd.argoproj.io/secret-type", "cluster")),
            Self::LabelledSecrets => query.labelled(Selector::having("unsnag.dev/cluster")),
        }
    }

    /// `None` for an object that says nothing of a cluster.
    pub(super) fn read(self, json: &str) -> Option<Item> {
        let Object::<Ignored, Ignored> { api_version, metadata: meta, .. } = decode(json).ok()?;
        let item = Item { cluster: meta.path(), ..Item::default() };
        let object = |stand_down| Some(cluster_object(self.kind(), &api_version, &meta, stand_down));
        let key = |keys: &[&str]| {
            let secret = decode::<Secret>(json).ok();
            let found = keys.iter().find_map(|key| secret.as_ref()?.bytes(key).filter(|bytes| !bytes.is_empty()));
            Some(
                found
                    .ok_or_else(|| format!("the Secret {} has no key {}", meta.path(), keys.join(" or ")))
                    .and_then(credential),
            )
        };
        Some(match self {
            Self::CapiClusters => Item { object: object(capi_stand_down(json)), ..item },
            Self::CapiSecrets => Item {
                cluster: item.cluster.strip_suffix("-kubeconfig")?.to_owned(),
                credential: key(&["value"]),
                ..item
            },
            Self::CapiMachines | Self::CapiMachinePools => {
                let Machines { spec, status } = decode(json).ok()?;
                let is_changing = CHANGING_PHASES.contains(&status.phase.as_str())
                    || meta.is_deleting()
                    || meta.annotation(IN_PLACE_UPDATE).is_some();
                let changing_machine = Some(is_changing.then(|| format!("{} {}", self.kind().name, meta.name))?);
                let cluster = meta.label(CLUSTER_NAME).unwrap_or(&spec.cluster_name);
                Item { cluster: format!("{}/{cluster}", meta.namespace), changing_machine, ..item }
            }
            Self::GreenhouseClusters => {
                Item { object: object(meta.is_deleting().then_some("it is being deleted")), ..item }
            }
            Self::GreenhouseSecrets(_) => Item { credential: key(&[greenhouse::KEY, "kubeconfig"]), ..item },
            Self::ArgoSecrets => {
                let is_skipped = meta
                    .annotation(SKIP_RECONCILE)
                    .is_some_and(|it| ["1", "t", "true"].contains(&it.to_lowercase().as_str()));
                let listed =
                    String::from_utf8_lossy(&decode::<Secret>(json).ok()?.bytes("namespaces").unwrap_or_default())
                        .into_owned();
                let namespaces =
                    listed.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect();
                let credential = argo_kubeconfig(json)?.and_then(credential).map(|it| Credential { namespaces, ..it });
                Item {
                    object: object(is_skipped.then_some("Argo CD is told to skip it")),
                    credential: Some(credential),
                    ..item
                }
            }
            Self::LabelledSecrets => Item { object: object(None), credential: key(&["kubeconfig"]), ..item },
        })
    }
}

fn cluster_object(kind: &Kind, api_version: &str, meta: &Meta, stand_down: Option<&'static str>) -> ClusterObject {
    let target = Target {
        api_version: if api_version.is_empty() { kind.preferred_api_version() } else { api_version.to_owned() },
        kind: kind.name.to_string(),
        namespace: meta.namespace.clone(),
        name: meta.name.clone(),
        uid: meta.uid.clone(),
        cluster: ClusterId::Local,
    };
    ClusterObject { target, labels: Labels::clone(&meta.labels), is_ignored: meta.is_ignored(), stand_down }
}

fn capi_stand_down(json: &str) -> Option<&'static str> {
    let Ok(cluster) = decode::<Cluster>(json) else { return Some("its Cluster cannot be read") };
    let is_rolling_out =
        [&cluster.status.conditions, &cluster.status.v1beta2.conditions].iter().any(|it| it.is_true("RollingOut"));
    if cluster.metadata.is_deleting() {
        Some("Cluster API is deleting it")
    } else if cluster.is_paused() {
        Some("Cluster API has paused it")
    } else {
        is_rolling_out.then_some("Cluster API is replacing its Machines")
    }
}

fn credential(bytes: Vec<u8>) -> Result<Credential, String> {
    let endpoint = kubeconfig::endpoint(&bytes).ok_or_else(|| kubeconfig::Rejection::Unparsable.to_string())?;
    Ok(Credential { kubeconfig: bytes.into(), endpoint, namespaces: Vec::new() })
}

/// Of a Machine or a MachinePool.
const CHANGING_PHASES: [&str; 8] =
    ["", "Pending", "Provisioning", "Provisioned", "Updating", "Scaling", "ScalingUp", "ScalingDown"];

views! {
    struct Machines { spec: MachinesSpec, status: MachinesStatus }
    struct MachinesSpec { cluster_name: String }
    struct MachinesStatus { phase: String }
    struct ArgoConfig {
        bearer_token: Option<String>,
        tls_client_config: ArgoTls,
        proxy_url: Option<String>,
    }
    struct ArgoTls {
        insecure: bool,
        server_name: Option<String>,
        ca_data: Option<String>,
        cert_data: Option<String>,
        key_data: Option<String>,
    }
}

/// `None` for the entry that stands for the hub itself.
fn argo_kubeconfig(json: &str) -> Option<Result<Vec<u8>, String>> {
    let secret: Secret = decode(json).ok()?;
    let text = |key| String::from_utf8_lossy(&secret.bytes(key).unwrap_or_default()).trim().to_owned();
    let server =
        Some(text("server")).filter(|server| server.trim_end_matches('/') != "https://kubernetes.default.svc")?;
    let config = decode::<ArgoConfig>(&text("config")).ok();
    let Some(ArgoConfig { bearer_token, tls_client_config: tls, proxy_url }) =
        config.filter(|it| it.bearer_token.is_some() || it.tls_client_config.cert_data.is_some())
    else {
        return Some(Err(
            "its config has no bearerToken and no client certificate, and unsnag runs no exec provider".to_owned()
        ));
    };
    let cluster = json!({
        "server": server,
        "certificate-authority-data": tls.ca_data,
        "tls-server-name": tls.server_name,
        "insecure-skip-tls-verify": tls.insecure,
        "proxy-url": proxy_url,
    });
    let user =
        json!({"token": bearer_token, "client-certificate-data": tls.cert_data, "client-key-data": tls.key_data});
    let kubeconfig = json!({
        "current-context": "argo",
        "contexts": [{"name": "argo", "context": {"cluster": "argo", "user": "argo"}}],
        "clusters": [{"name": "argo", "cluster": cluster}],
        "users": [{"name": "argo", "user": user}],
    });
    Some(Ok(kubeconfig.to_string().into_bytes()))
}
