//! Gathers a ClusterBootstrap, its add-ons, and its Cluster and Machines.

use super::{chain::AddonChain, objects::Bootstrap};
use crate::{
    cluster::{Read, ReadError, Reader, Weight},
    engine::GatherRequest,
    runbooks::cluster_api::{self, Cluster, Machine},
};

pub struct Facts {
    pub bootstrap: Bootstrap,
    pub cluster: Read<Cluster>,
    pub machines: Read<Vec<Machine>>,
    pub chain: Result<AddonChain, ReadError>,
}

impl Facts {
    /// `None` if the ClusterBootstrap is gone.
    pub async fn gather(reader: &Reader, request: &GatherRequest) -> Result<Option<Self>, ReadError> {
        let GatherRequest { namespace, name, .. } = request;
        let Some(bootstrap) = reader.get::<Bootstrap>(namespace, name).await? else { return Ok(None) };
        let chain = Box::pin(AddonChain::gather(reader, &bootstrap, request)).await;
        if let Err(error) = &chain {
            // A repair that cannot see its cluster must stop acting, which the engine sees to.
            if request.action.is_some() {
                return Err(error.clone());
            }
            reader.note_gap(&format!("the workload cluster {namespace}/{name}"), error, Weight::Essential);
        }
        // Read last, so that a slow workload cluster cannot make them stale.
        let (cluster, machines) = tokio::try_join!(
            async { reader.detail("the Cluster", reader.get(namespace, name).await) },
            cluster_api::machines(reader, namespace, name),
        )?;
        Ok(Some(Self { bootstrap, cluster: cluster.flatten(), machines, chain }))
    }
}
