//! A container is refused, or does not stay up.

use jiff::SignedDuration;

use super::{Clue, clue::PodContext, probes, pulls, sandbox::by_message};
use crate::{
    api::{Blame, Crash},
    engine::after,
    objects::{ContainerStatus, Event, Stability, Terminated, messages, messages::Reason::*},
};

/// How a program ends when it is told to, and when it is killed.
const EXITS_ON_A_SIGNAL: [i64; 3] = [0, 137, 143];
/// A kubelet that has much to say of one pod sends one Event in five minutes.
const EVENT_DELAY: SignedDuration = SignedDuration::from_mins(10);

/// A container that is healthy is not to blame, whatever its past.
pub fn failing(it: PodContext) -> Option<Clue> {
    let is_looping = |status| it.pod.stability_of(status, it.workload.read_at) == Stability::Looping;
    let clues = it
        .pod
        .statuses()
        .filter(|status| !status.ready || is_looping(status) || probes::is_hopeless(it, status))
        .filter_map(|status| of_status(it, status));
    clues.min_by_key(|clue| clue.reason == Unknown)
}

pub fn of_status<'a>(it: PodContext<'a>, status: &'a ContainerStatus) -> Option<Clue<'a>> {
    let checks = [pulls::failed, refused, crashing, waiting];
    checks.iter().find_map(|check| check(it, status)).map(|clue| clue.of_container(status))
}

fn refused<'a>(it: PodContext<'a>, status: &'a ContainerStatus) -> Option<Clue<'a>> {
    let waiting = status.state.waiting.as_ref()?;
    let is_failure =
        |event: &&Event| status.is_refused() && event.reason == "Failed" && event.is_about_container(&status.name);
    let events = it.workload.warnings_on(it.pod).filter(is_failure).map(Event::to_string);
    let mut texts = [format!("{}: {}", waiting.reason, waiting.message)].into_iter().chain(events.take(1));
    let (reason, seen) = texts.find_map(|text| Some((messages::of_start(&text)?, text)))?;
    Some(by_message(it, reason, &status.name, seen))
}

fn crashing<'a>(it: PodContext<'a>, status: &'a ContainerStatus) -> Option<Clue<'a>> {
    let now = it.workload.read_at;
    let last_exit = status.last_state.terminated.as_ref();
    let keeps_restarting = status.restart_count > 1 && status.has_restarted_lately(now) && !status.was_rebooted();
    let exit = match (&status.state.terminated, status.waiting_reason()) {
        (Some(exit), _) if exit.exit_code != 0 => Some(exit),
        // An init container is meant to end.
        (Some(exit), _) if keeps_restarting && it.pod.status.phase == "Running" && !status.ready => Some(exit),
        (Some(_), _) => return None,
        (None, "CrashLoopBackOff") => last_exit,
        (None, "RunContainerError") => Some(last_exit?),
        (None, "") if keeps_restarting && last_exit.is_some() => last_exit,
        (None, "") if it.pod.stability_of(status, now) == Stability::Looping => last_exit,
        (None, _) => return None,
    };
    Some(exited(it, status, exit))
}

pub fn exited<'a>(it: PodContext<'a>, status: &'a ContainerStatus, exit: Option<&Terminated>) -> Clue<'a> {
    let name = &status.name;
    let seen = match exit {
        Some(exit) => format!("exited with code {} ({}) {}", exit.exit_code, exit.reason, exit.message),
        None => "keeps being restarted".to_owned(),
    };
    let by_exit =
        exit.and_then(|it| if it.reason == "OOMKilled" { Some(OutOfMemory) } else { messages::of_start(&it.message) });
    let clue = if let Some(reason) = by_exit {
        by_message(it, reason, name, seen)
    } else if let Some(failure) = fatal_probe(it, status, exit) {
        let probe = if failure.message.starts_with("Startup") { "startup" } else { "liveness" };
        let defect = probes::defect(it, status, failure);
        let clause = defect.as_ref().map(probes::Defect::clause).unwrap_or_default();
        let usual = "Correct the probe's port and path, or give a slow start more time with a startup probe,";
        let is_the_probes_fault = matches!(defect, Some(probes::Defect::Protocol));
        it.clue(LivenessProbeFailed, format!("the container {name} is killed by its {probe} probe{clause}"), failure)
            .advise_running("Read its last log", it.logs(name).words("--previous"))
            .advise(it.workload.fix(defect.as_ref().map_or(usual, probes::Defect::cure)))
            .blaming(if is_the_probes_fault { Blame::Target } else { crash(it, status) })
    } else if exit.is_some_and(|exit| matches!(exit.reason.as_str(), "StartError" | "ContainerCannotRun")) {
        it.clue(CrashLoop, format!("the runtime cannot start the command of the container {name}"), seen)
            .advise(it.workload.fix("Correct the command, or use an image that has it,"))
    } else {
        it.clue(CrashLoop, format!("the container {name} keeps exiting"), seen)
            .advise_running("Read its last log", it.logs(name).words("--previous"))
            .advise(it.workload.fix("Fix the new version, or go back to the last one,"))
            .blaming(crash(it, status))
    };
    clue.of_container(status)
}

fn crash(it: PodContext, status: &ContainerStatus) -> Blame {
    Blame::Program(Some(Crash {
        namespace: it.pod.metadata.namespace.clone(),
        pod: it.pod.metadata.name.clone(),
        container: status.name.clone(),
        has_restarted: status.state.terminated.is_none(),
    }))
}

/// The container that was the first to fail in a pod that has ended.
pub fn failed_for_good(it: PodContext) -> Option<Clue> {
    let exits = it.pod.statuses().filter_map(|status| Some((status, status.state.terminated.as_ref()?)));
    let (status, exit) = exits.filter(|(_, exit)| exit.exit_code != 0).min_by_key(|(_, exit)| exit.finished_at)?;
    if !it.pod.status.reason.is_empty() {
        return None;
    } else if exit.reason != "Error" || !exit.message.is_empty() {
        return Some(exited(it, status, Some(exit)));
    }
    let seen = format!("exited with code {} ({})", exit.exit_code, exit.reason);
    let clue = it.clue(ContainerFailed, format!("the container {} has failed", status.name), seen);
    Some(clue.advise_running("Read its log", it.logs(&status.name)).blaming(crash(it, status)).of_container(status))
}

/// A program that crashes by itself fails its probe too, so the kubelet must be seen to have ended it.
fn fatal_probe<'a>(it: PodContext<'a>, status: &ContainerStatus, exit: Option<&Terminated>) -> Option<&'a Event> {
    let exited = exit.and_then(|exit| exit.finished_at);
    let is_timely = |event: &&Event| {
        event.is_about_container(&status.name)
            && event.last_seen().zip(exited).is_none_or(|(seen, exited)| exited < after(seen, EVENT_DELAY))
    };
    let is_failure =
        |event: &&Event| ["Liveness probe ", "Startup probe "].iter().any(|it| event.message.starts_with(it));
    let failure = it.workload.warnings_on(it.pod).filter(is_timely).find(is_failure);
    let is_kill = |event: &&Event| event.reason == "Killing" && event.message.contains(" probe");
    let kill = it.workload.notices_on(it.pod).filter(is_timely).find(is_kill);
    failure.filter(|_| kill.is_some() || exit.is_some_and(|exit| EXITS_ON_A_SIGNAL.contains(&exit.exit_code))).or(kill)
}

/// Any other reason than these two is the kubelet's word for a failure.
fn waiting<'a>(it: PodContext<'a>, status: &'a ContainerStatus) -> Option<Clue<'a>> {
    let waiting = status
        .state
        .waiting
        .as_ref()
        .filter(|it| !matches!(&*it.reason, "" | "ContainerCreating" | "PodInitializing"))?;
    let seen = format!("{}: {}", waiting.reason, waiting.message);
    // A runtime that is only slow says so in a CreateContainerError.
    let is_slow = ["deadline exceeded", "timed out", "reserved", "already in use"].iter().any(|it| seen.contains(it));
    Some(match waiting.reason.as_str() {
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" if !is_slow => {
            by_message(it, ContainerConfigInvalid, &status.name, seen)
        }
        _ => it
            .unknown("a container cannot be started, for the reason that the evidence gives", seen)
            .definite_if(!is_slow),
    })
}
