//! The pod's containers run, and it is not Ready. A healthy start looks the same, so only time can tell.

use super::{Clue, clue::PodContext};
use crate::{
    cluster::Truth,
    objects::{ContainerStatus, Event, messages::Reason::*},
    text::between,
};

fn is_running(status: &ContainerStatus) -> bool {
    status.state.running.is_some() && !status.ready
}

pub fn init_container(it: PodContext) -> Option<Clue> {
    // A sidecar is an init container that is meant to run on.
    let is_to_end =
        |status: &&ContainerStatus| it.pod.container(&status.name).is_none_or(|it| it.restart_policy != "Always");
    let status = it.pod.status.init_container_statuses.iter().filter(is_to_end).find(|status| is_running(status))?;
    let message = format!("the init container {} does not finish", status.name);
    let clue = it.clue(InitContainerWaiting, message, "still running").of_container(status);
    Some(clue.advise_running("See what it waits for", it.logs(&status.name)).in_time())
}

pub fn probe(it: PodContext) -> Option<Clue> {
    it.pod.statuses().filter(|status| is_running(status)).find_map(|status| {
        let is_failure = |event: &&Event| {
            event.is_about_container(&status.name)
                && ["Readiness probe ", "Startup probe "].iter().any(|it| event.message.starts_with(it))
        };
        let event = it.workload.warnings_on(it.pod).find(is_failure);
        let has_probe =
            it.pod.container(&status.name).is_some_and(|it| it.readiness_probe.is_some() || it.startup_probe.is_some());
        let seen = event.map(Event::to_string).or(has_probe.then(|| "running, and not ready".to_owned()))?;
        let probe = if seen.contains("Startup probe ") { "startup" } else { "readiness" };
        let message = format!("the container {} runs, and does not pass its {probe} probe", status.name);
        let clue = it.clue(ReadinessProbeFailed, message, seen).of_container(status);
        let clue = clue.advise_running("Read its log", it.logs(&status.name));
        Some(
            clue.advise(it.workload.fix("If the program is well, correct the probe's port, path or timeout")).in_time(),
        )
    })
}

pub fn gate(it: PodContext) -> Option<Clue> {
    let conditions = &it.pod.status.conditions;
    let ready =
        conditions.get("Ready").filter(|it| it.status == Truth::False && it.reason == "ReadinessGatesNotReady")?;
    let name = between(&ready.message, "\"", "\"").unwrap_or("that it names");
    let message = format!("the containers are ready, and the readiness gate {name} is not met");
    let clue = it.clue(ReadinessGateNotMet, message, conditions.get(name).unwrap_or(ready));
    let clue = clue.advise("Look at the controller that sets this condition, which is often a load balancer's.");
    Some(clue.advise(it.workload.fix("If nothing sets it any more, remove the gate")).in_time())
}

pub fn unexplained(it: PodContext) -> Clue {
    let seen = format!("{} and not Ready", it.pod.status.phase);
    let clue = match it.workload.warnings_on(it.pod).find(|event| event.reason != "FailedToRetrieveImagePullSecret") {
        Some(warning) => {
            it.unknown("pods do not become Ready, and their latest warning may say why", format!("{seen}; {warning}"))
        }
        None => it.unknown("pods do not become Ready, and the evidence does not say why", seen),
    };
    clue.in_time()
}
