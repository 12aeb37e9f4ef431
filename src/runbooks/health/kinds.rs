//! Which kinds are judged, and which only serve as evidence.

use crate::cluster::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// Each object is judged.
    Judged,
    /// It is read where another object's trouble calls for it.
    Evidence,
    /// It has no health.
    Configuration,
    /// It has a status, and is too large to list unasked, or reports on other objects.
    OnRequest,
}

const JUDGED_OF_CORE: [&str; 7] =
    ["Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim", "ReplicationController", "Secret", "Service"];

#[rustfmt::skip]
const EVIDENCE: [(&str, &[&str]); 7] = [
    ("", &["Pod", "Event", "Endpoints", "ResourceQuota"]),
    ("apps", &["ReplicaSet", "ControllerRevision"]),
    ("discovery.k8s.io", &["EndpointSlice"]),
    ("events.k8s.io", &["Event"]),
    ("networking.k8s.io", &["IngressClass"]),
    ("resource.k8s.io", &["DeviceClass", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice"]),
    ("storage.k8s.io", &["StorageClass"]),
];

/// An empty list stands for all kinds of the group.
#[rustfmt::skip]
const CONFIGURATION: [(&str, &[&str]); 12] = [
    ("admissionregistration.k8s.io", &["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding"]),
    ("certificates.k8s.io", &[]),
    ("coordination.k8s.io", &[]),
    ("flowcontrol.apiserver.k8s.io", &[]),
    ("metrics.k8s.io", &[]),
    ("networking.k8s.io", &["IPAddress", "NetworkPolicy", "ServiceCIDR"]),
    ("node.k8s.io", &[]),
    ("rbac.authorization.k8s.io", &[]),
    ("resource.k8s.io", &[]),
    ("scheduling.k8s.io", &[]),
    ("storage.k8s.io", &["CSIDriver", "CSINode", "CSIStorageCapacity", "VolumeAttributesClass"]),
    // `unsnag status` is for these.
    ("unsnag.dev", &[]),
];

#[rustfmt::skip]
const ON_REQUEST: [(&str, &[&str]); 10] = [
    ("apiextensions.k8s.io", &[]),
    ("aquasecurity.github.io", &[]),
    ("cilium.io", &["CiliumEndpoint", "CiliumIdentity"]),
    ("data.packaging.carvel.dev", &[]),
    ("image.openshift.io", &["Image", "ImageStreamTag", "ImageTag"]),
    ("openreports.io", &[]),
    ("packages.operators.coreos.com", &[]),
    ("reports.kyverno.io", &[]),
    ("spdx.softwarecomposition.kubescape.io", &[]),
    ("wgpolicyk8s.io", &[]),
];

pub fn reading_of(kind: &Kind) -> Reading {
    let is_in = |table: &[(&str, &[&str])]| {
        table.iter().any(|(group, kinds)| *group == kind.group && (kinds.is_empty() || kinds.contains(&&*kind.name)))
    };
    if is_in(&EVIDENCE) {
        Reading::Evidence
    } else if is_in(&ON_REQUEST) {
        Reading::OnRequest
    } else if is_in(&CONFIGURATION)
        || kind.group.ends_with(".metrics.k8s.io")
        || (kind.group.is_empty() && !JUDGED_OF_CORE.contains(&&*kind.name))
    {
        Reading::Configuration
    } else {
        Reading::Judged
    }
}

/// Whether Kubernetes itself defines the group.
pub fn is_built_in(group: &str) -> bool {
    let own = ["admissionregistration", "apiregistration", "networking", "resource", "storage"];
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| own.contains(&name))
}

/// A built-in runbook reads these whole, and knows which of their failures are passing.
pub fn is_left_to_a_runbook(group: &str, kind: &str) -> bool {
    group == "placement.kubernetes-fleet.io" || (group, kind) == ("run.tanzu.vmware.com", "ClusterBootstrap")
}

/// How many labels two API groups have in common, from their ends. Two or more make them one project's.
pub fn shared_labels(group: &str, other: &str) -> usize {
    group.rsplit('.').zip(other.rsplit('.')).take_while(|(own, other)| own == other && !own.is_empty()).count()
}
