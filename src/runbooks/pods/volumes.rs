//! The pod's claims are not bound, or its volumes cannot be brought to its node.

use super::{Clue, clue::PodContext, sandbox, scheduler};
use crate::{
    api::{Blame, Command},
    cluster::Resource,
    objects::{Claim, Event, Pod, Shape, messages, messages::Reason::*},
    text::{between, some_of},
};

fn claims<'a>(it: PodContext<'a>) -> impl Iterator<Item = &'a Claim> {
    let names: Vec<_> = it.pod.claim_names().collect();
    it.workload.claims.iter().map(AsRef::as_ref).filter(move |claim| names.contains(&claim.metadata.name))
}

/// A claim that waits for its first consumer is unbound whatever else keeps the pod waiting, and is not to blame then.
pub fn unbound_claim(it: PodContext) -> Option<Clue> {
    let (workload, verdict) = (it.workload, scheduler::verdict(it));
    let is_blamed = verdict.as_deref().and_then(messages::of_scheduler) == Some(VolumeNotBound);
    let unbound: Vec<_> =
        claims(it).filter(|claim| claim.status.phase != "Bound" || claim.metadata.is_deleting()).collect();
    let is_being_bound = verdict.is_none() && it.pod.spec.node_name.is_empty() && !unbound.is_empty();
    if !is_blamed && !is_being_bound {
        return None;
    }
    let names =
        if unbound.is_empty() { some_of(it.pod.claim_names()) } else { some_of(unbound.iter().map(|it| it.name())) };
    let subject = if names.is_empty() { "a claim".to_owned() } else { format!("the claim {names}") };
    let seen = verdict.unwrap_or("Pending, while its volumes are provisioned".to_owned());
    let is_final =
        seen.contains("is being deleted") || seen.contains("didn't find available") || seen.contains("free storage");
    let mut clue = it.clue(VolumeNotBound, format!("{subject} has no volume"), seen).definite_if(is_final);
    for claim in unbound {
        let is_failure = |event: &&Event| event.r#type == "Warning" || event.reason == "FailedBinding";
        let failure = workload.warnings_on(claim).chain(workload.notices_on(claim)).find(is_failure);
        let class = match claim.spec.storage_class_name.as_str() {
            "" => "no StorageClass".to_owned(),
            name => format!("the StorageClass {name}"),
        };
        let event = failure.or(workload.notices_on(claim).next()).map_or(String::new(), |event| format!("; {event}"));
        clue = clue.also_seen(format!(
            "PersistentVolumeClaim {} is {}, with {class}{event}",
            claim.name(),
            claim.status.phase
        ));
        clue.is_definite |= failure.is_some_and(|event| !may_pass(event)) || claim.status.phase == "Lost";
    }
    let describe = Command::kubectl(&it.pod.metadata.namespace, "describe").words("persistentvolumeclaims");
    let clue =
        clue.advise_running("See that its StorageClass exists and its provisioner runs, or provide a volume", describe);
    Some(clue.blaming(Blame::Claims(it.pod.claim_names().collect())))
}

pub fn in_other_zone(it: PodContext) -> Option<Clue> {
    let seen = scheduler::verdict(it).filter(|verdict| messages::of_scheduler(verdict) == Some(VolumeInOtherZone))?;
    let message = format!("no node that suits the pod can reach its volumes ({})", some_of(it.pod.claim_names()));
    let mut clue = it.clue(VolumeInOtherZone, message.trim_end_matches(" ()"), seen);
    for claim in claims(it) {
        if let Some(volume) = it.workload.volumes.iter().find(|volume| volume.name() == claim.spec.volume_name) {
            let places = some_of(volume.spec.node_affinity.places());
            clue = clue.also_seen(format!("The volume of the claim {} can be used only at {places}", claim.name()));
        }
    }
    let clue =
        clue.advise("Bring up a node where the volume is. If two volumes lie apart, restore one beside the other.");
    Some(clue.advise("A StorageClass with volumeBindingMode: WaitForFirstConsumer keeps new volumes together."))
}

fn failures<'a>(it: PodContext<'a>) -> impl Iterator<Item = &'a Event> {
    sandbox::warnings(it, &["FailedMount", "FailedAttachVolume", "FailedMapVolume"])
}

/// It passes by itself while the last user is stopping.
pub fn in_use(it: PodContext) -> Option<Clue> {
    let (workload, pod) = (it.workload, it.pod);
    let is_in_use = |event: &&Event| messages::of_start(&event.message) == Some(VolumeInUse);
    let event = failures(it).find(|event| is_in_use(event) || !is_vague(event)).filter(is_in_use)?;
    let of_volume =
        claims(it).find(|it| !it.spec.volume_name.is_empty() && event.message.contains(&it.spec.volume_name));
    let names: Vec<_> = of_volume.map_or_else(|| pod.claim_names().collect(), |claim| vec![claim.name().to_owned()]);
    let subject =
        if names.is_empty() { "a volume".to_owned() } else { format!("the volume of the claim {}", some_of(&names)) };
    let clue = it.clue(VolumeInUse, format!("{subject} is attached to another node"), event);
    let holds_it = |other: &&Pod| {
        other.node() != pod.node() && other.is_ready() && other.claim_names().any(|name| names.contains(&name))
    };
    let Some(holder) = workload.pods().find(holds_it) else {
        return Some(clue.advise("Stop the pod that uses it there. If that node is dead, delete the Node.").in_time());
    };
    let will_go = !workload.is_current(holder)
        && matches!(&workload.shape, Shape::Deployment(it, _) if !it.spec.keeps_every_old_pod());
    let advice = match workload.is_current(holder) {
        true => "Run one replica, or use a volume that is ReadWriteMany,",
        false => "The old pod stays until the new one is Ready, so set the strategy to Recreate",
    };
    let clue = clue.also_seen(format!("Pod {} uses it on {}", holder.name(), holder.node()));
    Some(clue.advise(workload.fix(advice)).definite_if(!will_go))
}

/// The kubelet says these before it has synced, and after each failure that has said more.
fn is_vague(event: &Event) -> bool {
    ["Unable to attach or mount", "not registered", "failed to sync"].iter().any(|words| event.message.contains(words))
}

/// Drivers time out in many a healthy start, and are asked again.
fn may_pass(event: &Event) -> bool {
    let phrases = ["DeadlineExceeded", "deadline exceeded", "timed out waiting", "already exists", "code = Aborted"];
    phrases.iter().any(|words| event.message.contains(words))
}

pub fn not_mounted(it: PodContext) -> Option<Clue> {
    let event = failures(it).min_by_key(|event| is_vague(event))?;
    if is_vague(event) && sandbox::warnings(it, &["FailedCreatePodSandBox"]).next().is_some() {
        return None;
    }
    // The addresses and errors in a driver's message are the storage's, and say nothing of images or the CNI.
    let reason = messages::of_start(&event.message).filter(|it| matches!(it, MissingReference | CsiDriverMissing));
    let clue = match reason {
        Some(CsiDriverMissing) => {
            let driver =
                between(&event.message, "driver name ", " ").or(between(&event.message, "contain driver ", " "));
            let message = format!("the CSI driver {} is not running on the node", driver.unwrap_or("of its volume"));
            it.clue(CsiDriverMissing, message, event)
                .advise("Get the driver's DaemonSet onto these nodes: it may be stuck, or not tolerate their taints.")
                .blaming(Blame::Driver(driver.unwrap_or_default().to_owned()))
        }
        Some(reason) => sandbox::by_message(it, reason, "", event.to_string()),
        None => sandbox::by_message(it, VolumeMountFailed, "", event.to_string())
            .blaming(Blame::Claims(it.pod.claim_names().collect())),
    };
    Some(clue.definite_if(!is_vague(event) && !may_pass(event)))
}
