//! What the messages of kubelets, runtimes, the scheduler and admission mean. In each table, order matters.

use super::node::TaintMeaning;
use crate::{
    api::{Blame, CauseName, FailedWebhook, ObjectRef},
    text::{between, first_match},
};
use Reason::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
pub enum Reason {
    ImageNotFound,
    ImagePullUnauthorized,
    ImagePullRateLimited,
    RegistryUnreachable,
    RegistryUntrusted,
    ImageWrongPlatform,
    InsufficientResources,
    UntoleratedTaint,
    HostPortConflict,
    NoMatchingNode,
    DevicesNotAllocated,
    NeverScheduled,
    SchedulingGated,
    QuotaExceeded,
    AdmissionDenied,
    WebhookUnavailable,
    MissingReference,
    NodeUnderPressure,
    Evicted,
    SurgeBlocked,
    VolumeNotBound,
    VolumeInUse,
    VolumeInOtherZone,
    CsiDriverMissing,
    ContainerConfigInvalid,
    RuntimeNotConfigured,
    VolumeMountFailed,
    NetworkNotReady,
    CrashLoop,
    OutOfMemory,
    LivenessProbeFailed,
    NodeUnavailable,
    StuckTerminating,
    ImagePullSlow,
    InitContainerWaiting,
    ReadinessProbeFailed,
    ReadinessGateNotMet,
    SidecarKeepsRunning,
    ContainerFailed,
    BrokenPodNotReplaced,
    OnDeleteStrategy,
    DeliberateOnDelete,
    DisruptionBudget,
    UnprovenChange,
    ProbeRefused,
    Unknown,
}

impl CauseName for Reason {
    fn blames(&self) -> Blame {
        match self {
            NodeUnavailable | NodeUnderPressure => Blame::Nodes,
            NetworkNotReady => Blame::Network,
            InitContainerWaiting | ReadinessProbeFailed => Blame::Program(None),
            AdmissionDenied
            | ImageNotFound
            | ImagePullRateLimited
            | ImagePullSlow
            | ImagePullUnauthorized
            | InsufficientResources
            | NoMatchingNode
            | RegistryUnreachable
            | RegistryUntrusted
            | RuntimeNotConfigured
            | UntoleratedTaint => Blame::Surroundings,
            _ => Blame::Target,
        }
    }
}

/// The waiting reasons of a container whose image is not on the node.
pub const NOT_PULLED: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];

/// Drops quoted names and paths, so that an image called `tools/x509` or `unauthorized-page` decides nothing.
fn without_names(message: &str) -> String {
    let is_name = |(index, part): &(usize, &str)| index % 2 == 1 && !part.contains(' ');
    let rest: String = message.split('"').enumerate().filter(|part| !is_name(part)).map(|(_, part)| part).collect();
    let words = rest.split_whitespace().map(|word| if word.contains('/') && word != "i/o" { ":" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

#[rustfmt::skip]
pub fn of_pull(message: &str) -> Option<Reason> {
    first_match(&without_names(message), &[
        // The node's own troubles, some of which end in "not found".
        (Unknown, &["no space left", "executable file not found", "extraction snapshot", "parent snapshot",
            "content store", "dial unix"]),
        (ImageWrongPlatform, &["no match for platform", "no matching manifest for", "no image found in manifest list",
            "no image found in image index", "cannot be used on this platform", "does not match the specified platform"]),
        // The kubelet lists one error for each credential, and the one that got this far was accepted.
        (ImageNotFound, &["code = notfound", ": not found, "]),
        (ImagePullRateLimited, &["toomanyrequests", "too many requests", "qps exceeded", "rate limit", "rate exceeded",
            "status code 429", "status: 429", "quota exceeded for", "data limit exceeded"]),
        (RegistryUntrusted, &["x509: ", "failed to verify certificate", "http response to https client", "tls: bad certificate",
            "tls: handshake failure", "tls: certificate required", "does not look like a tls handshake", "tls: oversized record"]),
        (RegistryUnreachable, &["dial tcp", "dial udp", "no such host", "i/o timeout", "connection refused", "connection reset",
            "no route to host", "network is unreachable", "server misbehaving", "handshake timeout", "proxyconnect",
            "client.timeout exceeded", "while waiting for connection", "deadline exceeded", "connection timed out",
            "name resolution", "bad gateway", "service unavailable", "gateway timeout", "gateway time-out",
            "500 internal server error", ": eof", "unexpected eof", "registry is unavailable", "timeout awaiting response"]),
        (ImagePullUnauthorized, &["unauthorized", "access denied", "denied:", ": denied", "is denied", "403 forbidden", "(forbidden)", "forbidden:",
            "no basic auth credentials", "authentication required", "authorization failed", "insufficient_scope",
            "failed to authorize", "invalid username", "incorrect username", "status code 401", "status code 403",
            "status: 401", "status: 403", "not authorized", "token has expired", "authentication is required"]),
        (ImageNotFound, &["not found", "manifest unknown", "name unknown", "manifest_unknown", "name_unknown", "does not exist",
            "invalid reference format", "couldn't parse image", "is not present with pull policy", "was deleted or has expired",
            "status code 404"]),
    ]).filter(|reason| *reason != Unknown)
}

/// For an error from making a sandbox, mounting a volume, or creating or starting a container.
#[rustfmt::skip]
pub fn of_start(message: &str) -> Option<Reason> {
    let is_pull = first_match(message, &[((), &["sandbox image", "failed to pull", "pulling image", "docker://",
        "response from daemon: get ", "response from daemon: head "])]);
    if is_pull.is_some() {
        return of_pull(message);
    }
    let reason = first_match(&without_names(message), &[
        (OutOfMemory, &["oom-killed", "oomkilled", "memory limit too low", "unable to set memory limit"]),
        (ImageWrongPlatform, &["exec format error"]),
        (NodeUnderPressure, &["no space left on device"]),
        (ContainerConfigInvalid, &["runasnonroot", "breaks non-root policy", "no command specified", "cannot load seccomp",
            "failed to load seccomp", "apparmor profile", "unable to find user", "no users found", "hostname is too long",
            "failed to construct fqdn"]),
        (RuntimeNotConfigured, &["no runtime for", "failed to find runtime handler", "unknown runtime", "runtimehandler"]),
        (CsiDriverMissing, &["list of registered csi drivers", "does not contain driver"]),
        (VolumeInUse, &["multi-attach", "already attached to", "volumeinuse", "is still being used", "is apparently in use"]),
        (VolumeMountFailed, &["hostpath type check failed", "error mounting", "failed to prepare subpath", "is not a shared mount", "not a shared or slave mount"]),
        (NetworkNotReady, &["network is not ready", "network not ready", "networkplugin", "network for sandbox", "network for pod",
            "pod network sandbox", "cni plugin", "cni config", "cni network", "failed (add)", "cni request"]),
        (HostPortConflict, &["port is already allocated", "cannot open hostport"]),
        (MissingReference, &["couldn't find key", "non-existent config key", "non-existent secret key"]),
    ]);
    reason.or_else(|| missing_object(message).map(|_| MissingReference))
}

/// The kind and name in a message such as `configmap "settings" not found`.
pub fn missing_object(message: &str) -> Option<(&'static str, &str)> {
    ["ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim", "RuntimeClass"].into_iter().find_map(|kind| {
        let spellings = [kind.to_lowercase(), format!("{}s", kind.to_lowercase()), kind.to_owned()];
        spellings.iter().find_map(|word| {
            let (name, rest) = message.split_once(&format!("{word} \""))?.1.split_once('"')?;
            rest.starts_with(" not found").then_some((kind, name))
        })
    })
}

/// What an error of the API server blames, whoever passes it on.
pub fn blame_in(message: &str, namespace: &str) -> Option<Blame> {
    let object = |kind, name| ObjectRef::new(kind, namespace, name);
    let webhook =
        between(message, "calling webhook \"", "\"").or(between(message, "calling admission webhook \"", "\""));
    if let Some(name) = webhook {
        let host = between(message, "https://", ".svc").and_then(|host| host.split_once('.'));
        return Some(Blame::Webhook(FailedWebhook {
            name: name.to_owned(),
            service: host.map(|(name, namespace)| ObjectRef::new("Service", namespace, name)),
            has_bad_certificate: message.contains("x509: "),
        }));
    }
    let quota = between(message, "exceeded quota: ", ",").map(|name| Blame::Setting(object("ResourceQuota", name)));
    quota.or_else(|| missing_object(message).map(|(kind, name)| Blame::Missing(object(kind, name))))
}

/// For the API server's refusal to create a pod.
#[rustfmt::skip]
pub fn of_refusal(message: &str) -> Option<Reason> {
    // A policy's own words may mention anything, so it is recognised first.
    let reason = first_match(message, &[
        (WebhookUnavailable, &["failed calling webhook", "failed to call webhook", "failed calling admission webhook"]),
        (AdmissionDenied, &["denied the request", "denied request", "violates podsecurity"]),
        (QuotaExceeded, &["exceeded quota", "failed quota", "insufficient quota", "status unknown for quota"]),
        (MissingReference, &["error looking up service account", "no priorityclass with name", "no api token found"]),
    ]);
    reason.or_else(|| missing_object(message).map(|_| MissingReference)).or_else(|| first_match(message, &[
        (AdmissionDenied, &["is forbidden", "is invalid", "security context constraint", "pod security policy", "podsecuritypolicy"]),
    ]))
}

/// The part of the scheduler's message that says why. What follows is about preemption.
pub fn scheduler_verdict(message: &str) -> &str {
    message.split("preemption:").next().unwrap_or_default().trim()
}

/// Whether a taint's key is the one that every control plane node has.
pub fn is_routine(key: &str) -> bool {
    ["/control-plane", "/master"].iter().any(|it| key.ends_with(it))
}

/// The scheduler asks about cordons and taints before it asks about labels. So beside nodes that do not match, its
/// counts do not say whether the pod would select the others.
pub fn needs_the_nodes(message: &str) -> bool {
    let says = |phrase| scheduler_verdict(message).contains(phrase);
    says("node affinity") && (says("untolerated taint(s)") || says("were unschedulable"))
}

/// Whether some nodes are ruled out for a reason that no table here knows.
fn has_unknown_count(verdict: &str) -> bool {
    const KNOWN: [&str; 7] =
        ["taint", "unschedulable", "not ready", "affinity", "selector", "node name", "out of disk"];
    let counts = verdict.split_once("available: ").map_or(verdict, |(_, counts)| counts).split(", ");
    let mut counts = counts.filter(|count| count.starts_with(|c: char| c.is_ascii_digit()));
    counts.any(|count| first_match(count, &[((), &KNOWN)]).is_none())
}

pub fn of_taint(meaning: TaintMeaning) -> Reason {
    match meaning {
        TaintMeaning::Chosen => UntoleratedTaint,
        TaintMeaning::Pressure => NodeUnderPressure,
        TaintMeaning::NoNetwork => NetworkNotReady,
        TaintMeaning::Outage | TaintMeaning::Starting | TaintMeaning::Retiring => NodeUnavailable,
    }
}

/// Nodes that are set aside for others are the usual state of a cluster, and nodes under pressure are not.
pub fn of_taints(meanings: Vec<TaintMeaning>) -> Option<Reason> {
    let pressure = meanings.iter().copied().find(|meaning| *meaning == TaintMeaning::Pressure);
    pressure.or(meanings.into_iter().min()).map(of_taint)
}

/// The scheduler's filters run in order, so the latest one that a node reached is the cause, whatever the counts.
#[rustfmt::skip]
pub fn of_scheduler(message: &str) -> Option<Reason> {
    let verdict = scheduler_verdict(message);
    if missing_object(verdict).is_some() {
        return Some(MissingReference);
    }
    let late = first_match(verdict, &[
        (InsufficientResources, &["insufficient ", "too many pods", "volume count"]),
        (HostPortConflict, &["free ports", "podfitshostports"]),
        (NoMatchingNode, &["pod affinity", "anti-affinity", "topology spread"]),
        (VolumeInOtherZone, &["volume node affinity", "volume's node affinity", "volume zone"]),
        (VolumeInUse, &["readwriteoncepod", "no available disk"]),
        (VolumeNotBound, &["persistentvolumeclaim", "persistent volume", "binding volumes", "free storage", "non-existent pv"]),
        (DevicesNotAllocated, &["resourceclaim", "cannot allocate all claims", "device class"]),
    ]);
    if late.is_some() || has_unknown_count(verdict) {
        return late;
    }
    let taints: Vec<_> = verdict.split("taint {").skip(1).flat_map(|rest| rest.split([':', '}']).next()).collect();
    let meanings: Vec<_> = taints.iter().filter(|key| !is_routine(key)).map(|key| TaintMeaning::of(key)).collect();
    let says = |phrases| first_match(verdict, &[((), phrases)]).is_some();
    let is_tainted = says(&["taint"]);
    if is_tainted && taints.is_empty() {
        Some(UntoleratedTaint)
    } else if let Some(reason) = of_taints(meanings) {
        Some(reason)
    } else if says(&["were unschedulable", "were not ready"]) {
        Some(NodeUnavailable)
    } else if says(&["node affinity", "node selector", "matchnodeselector", "no nodes available", "[nodeaffinity]"]) {
        Some(NoMatchingNode)
    } else {
        is_tainted.then_some(UntoleratedTaint)
    }
}
