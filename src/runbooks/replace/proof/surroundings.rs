//! Reads what a successor depends on: the objects that it names, the quotas, and the other pods.

use std::{collections::BTreeSet, rc::Rc};

use super::{affinity, references, successor::Successor};
use crate::{
    api::{Rollout, Waiver},
    cluster::{Query, Read, ReadError, Reader},
    objects::{NODES_EXAMINED, Quota, Workload},
};

/// The other pods are kept with the workload, as its neighbours.
pub struct PodDependencies {
    pub references: references::Findings,
    pub quotas: Read<Vec<Quota>>,
    /// The nodes whose room was looked into, whether or not it could be read.
    pub examined: BTreeSet<String>,
    /// Whether the pods of every node are known.
    pub knows_every_pod: bool,
}

impl PodDependencies {
    /// `may_be_repelled` asks for every pod, in case one's anti-affinity or a spread constraint counts the successor.
    pub async fn read(
        reader: &Reader,
        workload: &mut Workload,
        successor: &Successor,
        nodes: BTreeSet<String>,
        may_be_repelled: bool,
        rollout: &Rollout,
    ) -> Result<Self, ReadError> {
        let namespace = workload.meta().namespace.clone();
        let examined = if rollout.waives(Waiver::Room) { BTreeSet::new() } else { nodes };
        let needs_every_pod =
            examined.len() > NODES_EXAMINED || may_be_repelled || affinity::looks_beyond_its_node(&successor.spec);
        let pods = async {
            if examined.is_empty() {
                Ok(false)
            } else if needs_every_pod {
                workload.read_all_neighbours(reader).await
            } else {
                workload
                    .read_room(reader, examined.iter().cloned().chain([String::new()]).collect())
                    .await
                    .map(|()| false)
            }
        };
        let quotas = async {
            let quotas =
                reader.detail("ResourceQuotas", reader.list_cached::<Quota>(Query::within(&namespace)).await)?;
            Ok(quotas.and_then(|quotas| Some(quotas.into_iter().map(Rc::unwrap_or_clone).collect::<Vec<_>>())))
        };
        let (references, quotas, knows_every_pod) =
            tokio::try_join!(references::look_up(reader, &namespace, &successor.spec), quotas, pods)?;
        if quotas.found().is_some_and(|quotas| !quotas.is_empty()) {
            workload.read_warnings(reader).await?;
        }
        Ok(Self { references, quotas, examined, knows_every_pod })
    }
}
