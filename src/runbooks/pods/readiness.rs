//! The pod's containers run, and it is not Ready. A healthy start looks the same, so only time can tell.

use super::{Clue, clue::PodContext, probes};
use crate::{
    api::Blame,
    cluster::Truth,
    objects::{ContainerStatus, Event, Pod, messages::Reason::*},
    text::{between, some_of},
};

fn is_running(status: &ContainerStatus) -> bool {
    status.state.running.is_some() && !status.ready
}

/// How the names of containers end or begin that others inject, and that never end by themselves.
const SIDECARS: [&str; 8] = ["proxy", "sidecar", "agent", "envoy", "daprd", "fluent", "exporter", "otc-container"];

/// The containers that still run in a pod that is meant to end, once another has completed.
fn still_running(pod: &Pod) -> Vec<&str> {
    let statuses = || pod.status.container_statuses.iter();
    let has_completed =
        |status: &ContainerStatus| status.state.terminated.as_ref().is_some_and(|exit| exit.exit_code == 0);
    let is_meant_to_end = matches!(pod.spec.restart_policy.as_str(), "Never" | "OnFailure");
    let is_partly_done =
        statuses().any(has_completed) && statuses().all(|it| has_completed(it) || it.state.running.is_some());
    let running = statuses().filter(|status| status.state.running.is_some()).map(|status| status.name.as_str());
    if is_meant_to_end && is_partly_done { running.collect() } else { Vec::new() }
}

fn is_sidecar(name: &&str) -> bool {
    SIDECARS.iter().any(|word| name.ends_with(word) || name.starts_with(word))
}

/// Such a pod is not Ready from its first step on, and is healthy.
pub fn is_working_in_steps(pod: &Pod) -> bool {
    !still_running(pod).iter().all(is_sidecar)
}

pub fn sidecar(it: PodContext) -> Option<Clue> {
    let running =
        Some(still_running(it.pod)).filter(|running| !running.is_empty() && running.iter().all(is_sidecar))?;
    let message = format!("the work is done, and the sidecar {} keeps the pod running", some_of(running));
    let clue = it.clue(SidecarKeepsRunning, message, "its other containers have completed");
    let advice = "Run the sidecar as an init container with restartPolicy: Always, or turn its injection off,";
    Some(clue.advise(it.workload.fix(advice)).in_time())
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
        let defect = event.and_then(|event| probes::defect(it, status, event));
        let defect = defect.filter(|defect| !matches!(defect, probes::Defect::TooEarly(_)));
        let clause = defect.as_ref().map(probes::Defect::clause).unwrap_or_default();
        let message = format!("the container {} runs, and does not pass its {probe} probe{clause}", status.name);
        let clue = it.clue(ReadinessProbeFailed, message, seen).of_container(status);
        let clue = clue.advise_running("Read its log", it.logs(&status.name));
        let usual = "If the program is healthy, correct the probe's port, path or timeout";
        Some(match defect {
            Some(defect) => clue.advise(it.workload.fix(defect.cure())).blaming(Blame::Target).in_time(),
            None => clue.advise(it.workload.fix(usual)).in_time(),
        })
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
