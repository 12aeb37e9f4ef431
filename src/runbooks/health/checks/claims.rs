//! A PersistentVolumeClaim that gets no volume, or cannot go.

use crate::{
    api::{Blame, Cause, Selector},
    cluster::{Object, Resource, views},
    objects::{Amounts, ClaimStatus, Requirements, manager, messages::Reason},
    runbooks::health::{
        item::{Id, Item},
        judge::sign_of_event,
        snapshot::Snapshot,
        trouble::{Level, Sign},
        words,
    },
};

const VOLUMES_SHOWN: usize = 3;

views! {
    struct ClaimSpec { storage_class_name: String, volume_name: String, access_modes: Vec<String>, resources: Requirements, selector: Option<Selector> }
    struct VolumeSpec { storage_class_name: String, access_modes: Vec<String>, capacity: Amounts, claim_ref: Option<ClaimName> }
    struct ClaimName { namespace: String, name: String }
    struct Class { provisioner: String, volume_binding_mode: String }
}

pub fn check(snapshot: &Snapshot, item: &Item) -> Option<Vec<Sign>> {
    let Object::<ClaimSpec, ClaimStatus> { spec, status, .. } = item.view()?;
    match status.phase.as_str() {
        _ if item.meta.is_deleting() => Some(still_in_use(snapshot, item).into_iter().collect()),
        "Pending" => Some(unbound(snapshot, item, &spec).into_iter().collect()),
        "Lost" => Some(vec![lost(&spec)]),
        _ => None,
    }
}

fn lost(spec: &ClaimSpec) -> Sign {
    let cause = Cause::new(Reason::VolumeNotBound, format!("the claim has lost its PersistentVolume {}", spec.volume_name))
.advise("If the disk still exists, create a PersistentVolume of that name for it. If not, restore the data from a backup.");
    Sign::new(cause, Level::Failed)
}

fn still_in_use(snapshot: &Snapshot, item: &Item) -> Option<Sign> {
    let mut pods = snapshot.pods(&item.id.namespace)?.iter();
    let user = pods.find(|pod| !pod.spec.node_name.is_empty() && pod.claim_names().any(|name| name == item.id.name))?;
    let cause = Cause::new("ClaimInUse", format!("the claim is deleted, and stays for as long as the pod {} has it", user.name()))
        .advise("The claim and its volume go with that pod. If the data is still needed, set the volume's reclaim policy to Retain first.");
    Some(Sign::new(cause, Level::Waiting(item.meta.deletion_timestamp?)))
}

fn unbound(snapshot: &Snapshot, item: &Item, spec: &ClaimSpec) -> Option<Sign> {
    let class_id = Id::new("storage.k8s.io/v1", "StorageClass", "", &spec.storage_class_name);
    let class = snapshot.item(&class_id).and_then(Item::view::<Class>);
    let has_consumer = item.meta.has_annotation("volume.kubernetes.io/selected-node");
    let waiting = Level::Waiting(item.meta.creation_timestamp.unwrap_or_default());
    if let Some(event) = snapshot.warnings_on(item).into_iter().next() {
        let sign = sign_of_event(item, event);
        return Some(if words::explains(&event.message) { Sign { level: Level::Failed, ..sign } } else { sign });
    }
    let provisioner = item.meta.annotation("volume.kubernetes.io/storage-provisioner");
    match class {
        Some(class) if class.volume_binding_mode == "WaitForFirstConsumer" && !has_consumer => None,
        Some(class) if class.provisioner != "kubernetes.io/no-provisioner" => {
            Some(unprovisioned(&class.provisioner, waiting))
        }
        None if provisioner.is_some() => provisioner.map(|name| unprovisioned(name, waiting)),
        // Its class may wait for a consumer.
        None if !spec.storage_class_name.is_empty() && !snapshot.is_absent(&class_id) => None,
        _ => Some(Sign::new(no_volume_fits(snapshot, item, spec, class.is_some()), waiting)),
    }
}

fn unprovisioned(provisioner: &str, level: Level) -> Sign {
    let cause = Cause::new(
        Reason::VolumeNotBound,
        format!("the provisioner {provisioner} has not made a volume for the claim"),
    )
    .advise("See that it is installed and runs, and read its log.");
    Sign::vague(cause.blaming(Blame::Controller(provisioner.to_owned())), level)
}

fn no_volume_fits(snapshot: &Snapshot, item: &Item, spec: &ClaimSpec, has_class: bool) -> Cause {
    let class = match spec.storage_class_name.as_str() {
        "" => "it has no StorageClass".to_owned(),
        name if has_class => format!("the StorageClass {name} makes none"),
        name => format!("the StorageClass {name} does not exist"),
    };
    let cause = Cause::new(Reason::VolumeNotBound, format!("no volume fits the claim, and {class}")).advise(format!(
        "Provide a volume that fits, or name a StorageClass that makes one {}.",
        manager::source(&item.meta)
    ));
    let mut volumes = snapshot.all("", "PersistentVolume", "");
    volumes.retain(|volume| spec.volume_name.is_empty() || volume.id.name == spec.volume_name);
    let mut misfits: Vec<_> =
        volumes.into_iter().filter_map(|volume| Some((misfit(spec, item, volume)?, &volume.id))).collect();
    misfits.sort();
    misfits.iter().take(VOLUMES_SHOWN).fold(cause, |cause, ((_, why), volume)| cause.seen(format!("{volume} {why}")))
}

/// With whether it is taken, so that free volumes come first. `None` for one of another class.
fn misfit(claim: &ClaimSpec, item: &Item, volume: &Item) -> Option<(bool, String)> {
    let spec = volume.view::<Object<VolumeSpec, ClaimStatus>>()?.spec;
    let taken_by = spec.claim_ref.filter(|it| (&it.namespace, &it.name) != (&item.id.namespace, &item.id.name));
    let why = if spec.storage_class_name != claim.storage_class_name {
        Some(format!("has the StorageClass {:?}", spec.storage_class_name)).filter(|_| taken_by.is_none())?
    } else if let Some(other) = &taken_by {
        format!("is bound to the claim {}/{}", other.namespace, other.name)
    } else if let Some(mode) = claim.access_modes.iter().find(|mode| !spec.access_modes.contains(mode)) {
        format!("lacks the access mode {mode}")
    } else if spec.capacity.get("storage") < claim.resources.requests.get("storage") {
        format!("is too small, with {}", spec.capacity.get("storage")?.show("storage"))
    } else {
        claim.selector.as_ref().filter(|selector| !selector.matches(&volume.meta.labels))?;
        "lacks the labels of the claim's selector".to_owned()
    };
    Some((taken_by.is_some(), why))
}
