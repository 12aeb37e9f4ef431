//! The pod's images do not arrive.

use super::{Clue, clue::PodContext, registry, sandbox::by_message};
use crate::{
    objects::{
        ContainerStatus, Event, messages,
        messages::{NOT_PULLED, Reason::*},
    },
    text::between,
};

pub fn failed<'a>(it: PodContext<'a>, status: &'a ContainerStatus) -> Option<Clue<'a>> {
    let waiting = status.state.waiting.as_ref().filter(|it| NOT_PULLED.contains(&it.reason.as_str()))?;
    let image = it.pod.container(&status.name).map_or("", |container| &container.image);
    // Older kubelets say only "Back-off pulling image", and leave the cause to an Event.
    let is_alone = it.pod.spec.all_containers().count() == 1;
    let is_failure = |event: &&Event| event.reason == "Failed" && (is_alone || event.message.contains(image));
    let events = it.workload.warnings_on(it.pod).filter(is_failure).map(Event::to_string);
    let texts: Vec<_> = [format!("{}: {}", waiting.reason, waiting.message)].into_iter().chain(events).collect();
    let by_reason = match waiting.reason.as_str() {
        "InvalidImageName" | "ErrImageNeverPull" => Some(ImageNotFound),
        "RegistryUnavailable" => Some(RegistryUnreachable),
        _ => None,
    };
    let of_text = |text: &str| messages::of_pull(text).or(text.contains("no space left").then_some(NodeUnderPressure));
    let fullest = texts.iter().max_by_key(|text| text.len())?;
    Some(match texts.iter().find_map(|text| Some((of_text(text)?, text))).or(by_reason.zip(Some(fullest))) {
        Some((reason, text)) => by_message(it, reason, &status.name, text.clone()),
        None => {
            it.unknown(&format!("the image {image} cannot be pulled, for the reason that the evidence gives"), fullest)
        }
    })
}

pub fn slow(it: PodContext) -> Option<Clue> {
    let is_pull = |event: &&Event| matches!(event.reason.as_str(), "Pulling" | "Pulled");
    it.pod.statuses().filter(|status| !status.has_run()).find_map(|status| {
        let events = it.workload.notices_on(it.pod).filter(is_pull).filter(|it| it.is_about_container(&status.name));
        let latest = events.max_by_key(|event| (event.last_seen(), event.reason == "Pulled"))?;
        let image = between(&latest.message, "\"", "\"").filter(|_| latest.reason == "Pulling")?;
        let seen = format!("{latest}, since {}", latest.last_seen()?);
        let clue =
            it.clue(ImagePullSlow, format!("the image {image} is still being pulled"), seen).of_container(status);
        let advice = format!("Check the way from these nodes to {}, and the image's size.", registry::host_of(image));
        Some(
            clue.advise(advice)
                .advise("By default a kubelet pulls one image at a time, so another may be ahead of it.")
                .in_time(),
        )
    })
}
