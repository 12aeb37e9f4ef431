//! What is wrong with a probe itself, as far as its settings and its last failure show.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::clue::PodContext;
use crate::{
    objects::{Container, ContainerStatus, Event, Probe},
    text::{first_match, some_of},
};

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    InOtherProtocol,
    NoConnection,
}

pub enum Defect {
    Protocol,
    /// With the one that it asks, and those that the container declares.
    Port(String, String),
    /// The program did not listen within this many seconds.
    TooEarly(i64),
}

#[rustfmt::skip]
fn answer_in(failure: &Event) -> Option<Answer> {
    first_match(&failure.message, &[
        (Answer::InOtherProtocol, &["malformed http", "http response to https client", "http request to an https server",
            "does not look like a tls handshake", "does not implement the grpc health", "error reading server preface"]),
        (Answer::NoConnection, &["connection refused", "failed to connect", "dial tcp", "strconv.atoi"]),
    ])
}

fn failed_probe<'a>(container: &'a Container, failure: &Event) -> Option<&'a Probe> {
    match failure.message.split(' ').next()? {
        "Liveness" => container.liveness_probe.as_ref(),
        "Startup" => container.startup_probe.as_ref(),
        _ => container.readiness_probe.as_ref(),
    }
}

pub fn defect(it: PodContext, status: &ContainerStatus, failure: &Event) -> Option<Defect> {
    if answer_in(failure)? == Answer::InOtherProtocol {
        return Some(Defect::Protocol);
    }
    let container = it.pod.container(&status.name)?;
    let probe = failed_probe(container, failure)?;
    let declared = || some_of(container.ports.iter().map(|port| port.container_port.to_string()));
    let mut all_ports = it.pod.spec.all_containers().flat_map(|container| &container.ports);
    match probe.port()? {
        _ if container.ports.is_empty() => {}
        IntOrString::Int(number) if !all_ports.any(|port| i64::from(port.container_port) == i64::from(*number)) => {
            return Some(Defect::Port(number.to_string(), declared()));
        }
        IntOrString::String(name) if failure.message.contains("strconv.Atoi") => {
            return Some(Defect::Port(name.clone(), declared()));
        }
        IntOrString::Int(_) | IntOrString::String(_) => {}
    }
    // With a startup probe, a liveness probe begins only once the program has listened.
    let kills_a_start = failure.message.starts_with("Startup")
        || (failure.message.starts_with("Liveness") && container.startup_probe.is_none());
    kills_a_start.then(|| Defect::TooEarly(probe.seconds_to_fail()))
}

impl Defect {
    /// Goes on after "its probe".
    pub fn clause(&self) -> String {
        match self {
            Self::Protocol => ", which uses another protocol than the program".to_owned(),
            Self::Port(asked, declared) => {
                format!(", which asks the port {asked}, while the container declares {declared}")
            }
            Self::TooEarly(seconds) => format!(", which gives up after about {seconds}s, before it listens"),
        }
    }

    pub fn cure(&self) -> &'static str {
        match self {
            Self::Protocol => "Give the probe the program's protocol: HTTP, HTTPS, gRPC or plain TCP,",
            Self::Port(..) => "Unless the program listens there too, give the probe a port that the container declares",
            Self::TooEarly(_) => "If the start is only slow, allow for it with a startup probe or a longer delay",
        }
    }
}

/// It has been killed twice, and its liveness probe has failed since, in a way that no time cures.
pub fn is_hopeless(it: PodContext, status: &ContainerStatus) -> bool {
    let Some(started) = status.state.running.as_ref().and_then(|running| running.started_at) else { return false };
    let still_fails = |event: &&Event| {
        event.message.starts_with("Liveness probe ")
            && event.is_about_container(&status.name)
            && event.last_seen() > Some(started)
    };
    let mut failures = it.workload.warnings_on(it.pod).filter(still_fails);
    status.restart_count > 1
        && status.has_restarted_lately(it.workload.read_at)
        && failures.any(|event| matches!(defect(it, status, event), Some(Defect::Protocol | Defect::Port(..))))
}
