//! Tells rings what a repair of a workload would change.

use std::collections::BTreeSet;

use super::{facts::Facts, probe_journal::ProbeJournal, proof::fields_of};
use crate::{
    api::Waiver,
    engine::{Change, Pulled, TemplateChange, image_names},
    objects::{ContainerStatus, Node, Pod},
};

const DIGESTS_KEPT: usize = 16;

/// `None` if the runtime names no digest.
pub fn pulled(image: &str, status: &ContainerStatus, node: &Node) -> Option<Pulled> {
    let digest = status.image_id.get(status.image_id.find("sha256:")?..)?;
    let runtime = node.status.node_info.container_runtime_version.split(':').next().unwrap_or_default();
    Some(Pulled {
        image: image.to_owned(),
        platform: format!("{} {runtime}", node.platform()),
        digest: digest.to_owned(),
    })
}

impl Facts {
    pub fn note_digests(&self, digests: &mut BTreeSet<Pulled>) {
        for probe in &self.probes {
            for (container, status) in
                probe.spec.containers.iter().flat_map(|it| probe.statuses().map(move |status| (it, status)))
            {
                let node = self.workload.node(probe.node()).filter(|_| container.name == status.name);
                digests.extend(
                    node.and_then(|node| pulled(&container.image, status, node))
                        .filter(|_| digests.len() < DIGESTS_KEPT),
                );
            }
        }
    }

    pub fn change(&self, probes: &ProbeJournal) -> Change {
        let workload = &self.workload;
        let wanted = fields_of(&workload.template().whole);
        let revisions: BTreeSet<_> = self.old_pods().map(Pod::revision).collect();
        let mut changed = BTreeSet::new();
        for revision in &revisions {
            let differences = workload.templates.get(*revision).map(|old| wanted.differences(&fields_of(old)));
            // Where it is not known what differs, all of it must have been proved.
            changed
                .extend(differences.filter(|it| !it.is_empty()).unwrap_or_else(|| wanted.names().cloned().collect()));
        }
        let created = |revision: &str| workload.history.iter().find(|it| it.key == revision)?.created;
        let first = workload.revision.as_deref().and_then(created);
        // A node that has just joined has a pod of any template.
        let has_outlived_them = |pod: &Pod| {
            let is_older =
                |revision: &&str| first < created(revision) && pod.metadata.creation_timestamp <= created(revision);
            Some(pod.revision()) == workload.revision.as_deref() && pod.is_ready() && revisions.iter().all(is_older)
        };
        let is_return = first.is_some() && workload.pods().any(has_outlived_them);
        let old_images = self.old_pods().take(1).flat_map(|pod| pod.spec.all_containers()).map(|it| &it.image);
        let pulled = probes.digests.clone().or_else(|| self.rollout.waives(Waiver::Probe).then(BTreeSet::new));
        Change::Template(TemplateChange { wanted, changed, running: image_names(old_images), pulled, is_return })
    }
}
