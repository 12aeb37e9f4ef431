//! Every field of a pod spec, sorted by what covers a change to it. A field that is not here is unproven.

use serde_json::Value;

use crate::api::{Rollout, Waiver};
use Check::*;
use Coverage::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    /// It cannot keep a pod from being scheduled or started.
    Harmless,
    Proved(Check),
    /// It shows only once the container runs.
    Soak,
    Unproven,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Check {
    /// The node's labels and taints.
    Nodes,
    /// Resources, host ports and affinity, against the node's other pods.
    Room,
    References,
    Probe,
}

impl Check {
    pub fn is_waived_by(self, rollout: &Rollout) -> bool {
        match self {
            Room => rollout.waives(Waiver::Room),
            Probe => rollout.waives(Waiver::Probe),
            Nodes | References => false,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Rule {
    Always(Coverage),
    ByValue(fn(&Value) -> Coverage),
}

use Rule::{Always, ByValue};

/// The items of a list are at the list's own path, and init containers go by the rules for `containers`.
#[rustfmt::skip]
const RULES: &[(Rule, &[&str])] = &[
    (Always(Harmless), &[
        "terminationGracePeriodSeconds", "hostname", "subdomain", "restartPolicy", "ephemeralContainers",
        "containers.name", "containers.stdin", "containers.stdinOnce", "containers.tty", "containers.resizePolicy",
        "containers.terminationMessagePolicy", "containers.ports.name", "containers.env.name", "containers.envFrom.prefix",
        "volumes.name", "volumes.downwardAPI", "volumes.emptyDir.sizeLimit", "volumes.projected.defaultMode",
        "volumes.projected.sources.downwardAPI", "volumes.projected.sources.serviceAccountToken",
        "affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution",
        "affinity.podAffinity.preferredDuringSchedulingIgnoredDuringExecution",
        "affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution",
    ]),
    (Always(Proved(Nodes)), &[
        "nodeName", "nodeSelector", "tolerations", "os",
        "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution",
    ]),
    (Always(Proved(Room)), &[
        "hostNetwork", "overhead", "priority", "priorityClassName", "preemptionPolicy", "resources.requests", "resources.limits",
        "containers.resources.requests", "containers.resources.limits", "containers.restartPolicy",
        "containers.ports.containerPort", "containers.ports.hostPort", "containers.ports.hostIP", "containers.ports.protocol",
        "affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution",
        "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
    ]),
    (Always(Proved(References)), &[
        "serviceAccount", "serviceAccountName", "volumes.configMap", "volumes.secret",
        "volumes.projected.sources.configMap", "volumes.projected.sources.secret",
        "containers.env.valueFrom.configMapKeyRef", "containers.env.valueFrom.secretKeyRef",
        "containers.envFrom.configMapRef", "containers.envFrom.secretRef",
    ]),
    (Always(Proved(Probe)), &[
        "imagePullSecrets", "runtimeClassName", "containers.image", "containers.imagePullPolicy", "volumes.image",
        "securityContext.runAsNonRoot", "containers.securityContext.runAsNonRoot",
    ]),
    (Always(Soak), &[
        "automountServiceAccountToken", "enableServiceLinks", "dnsPolicy", "dnsConfig", "hostAliases", "hostnameOverride",
        "hostIPC", "hostPID", "shareProcessNamespace", "securityContext.runAsUser", "containers.securityContext.runAsUser",
        "containers.command", "containers.args", "containers.workingDir", "containers.lifecycle", "containers.restartPolicyRules",
        "containers.livenessProbe", "containers.readinessProbe", "containers.startupProbe", "containers.terminationMessagePath",
        "containers.env.value", "containers.env.valueFrom.fieldRef", "containers.env.valueFrom.resourceFieldRef",
        "containers.volumeMounts.name", "containers.volumeMounts.mountPath", "containers.volumeMounts.readOnly",
        "containers.volumeMounts.subPath", "volumes.emptyDir.mode", "volumes.projected.defaultUser",
        "securityContext.runAsGroup", "securityContext.fsGroup", "securityContext.fsGroupChangePolicy",
        "securityContext.supplementalGroups", "securityContext.seLinuxOptions", "securityContext.seLinuxChangePolicy",
        "containers.securityContext.runAsGroup", "containers.securityContext.privileged", "containers.securityContext.capabilities",
        "containers.securityContext.allowPrivilegeEscalation", "containers.securityContext.readOnlyRootFilesystem",
        "containers.securityContext.seLinuxOptions",
    ]),
    (Always(Unproven), &[
        "activeDeadlineSeconds", "readinessGates", "schedulingGates", "schedulingGroup", "evictionResponders",
        "resourceClaims", "resources.claims", "containers.resources.claims", "containers.volumeDevices",
        "containers.env.valueFrom.fileKeyRef", "containers.volumeMounts.subPathExpr", "containers.volumeMounts.bindMountOptions",
        "securityContext.sysctls", "securityContext.windowsOptions", "containers.securityContext.windowsOptions",
        "volumes.persistentVolumeClaim", "volumes.ephemeral", "volumes.csi", "volumes.nfs", "volumes.iscsi", "volumes.fc",
        "volumes.flexVolume", "volumes.gitRepo", "volumes.awsElasticBlockStore", "volumes.azureDisk", "volumes.azureFile",
        "volumes.cephfs", "volumes.cinder", "volumes.flocker", "volumes.gcePersistentDisk", "volumes.glusterfs",
        "volumes.photonPersistentDisk", "volumes.portworxVolume", "volumes.quobyte", "volumes.rbd", "volumes.scaleIO",
        "volumes.storageos", "volumes.vsphereVolume",
        "volumes.projected.sources.clusterTrustBundle", "volumes.projected.sources.podCertificate",
    ]),
    (ByValue(|value| harmless_if(value == "default-scheduler")), &["schedulerName"]),
    (ByValue(|value| harmless_if(value == true)), &["hostUsers"]),
    (ByValue(|value| harmless_if(value == false)), &["setHostnameAsFQDN"]),
    (ByValue(|value| harmless_if(value == "" || value == "Memory")), &["volumes.emptyDir.medium"]),
    (ByValue(|value| harmless_if(value == "None")), &["containers.volumeMounts.mountPropagation"]),
    (ByValue(|value| harmless_if(value != "Enabled")), &["containers.volumeMounts.recursiveReadOnly"]),
    (ByValue(|value| harmless_if(value == "Default")), &["containers.securityContext.procMount"]),
    (ByValue(|value| harmless_if(value == "Merge")), &["securityContext.supplementalGroupsPolicy"]),
    (ByValue(|profile| soak_if(profile["type"] != "Localhost")), &["securityContext.seccompProfile", "containers.securityContext.seccompProfile"]),
    // A node without AppArmor rejects a pod that asks for it.
    (ByValue(|profile| soak_if(profile["type"] == "Unconfined")), &["securityContext.appArmorProfile", "containers.securityContext.appArmorProfile"]),
    (ByValue(host_path), &["volumes.hostPath"]),
    (ByValue(spread), &["topologySpreadConstraints"]),
];

fn harmless_if(holds: bool) -> Coverage {
    if holds { Harmless } else { Unproven }
}

fn soak_if(holds: bool) -> Coverage {
    if holds { Soak } else { Unproven }
}

/// Nothing can show what is on a node's disk, and the kubelet refuses a path that is not of the type asked for.
fn host_path(volume: &Value) -> Coverage {
    let is_in_run =
        volume["path"].as_str().and_then(|path| path.strip_prefix("/run/")).is_some_and(|name| !name.contains('/'));
    match volume["type"].as_str().unwrap_or_default() {
        "" | "DirectoryOrCreate" => Soak,
        "FileOrCreate" => soak_if(is_in_run),
        _ => Unproven,
    }
}

/// A DaemonSet's pod can go to one node only, so by default no other domain counts against it.
fn spread(constraints: &Value) -> Coverage {
    let counts_other_nodes = |constraint: &Value| {
        constraint["whenUnsatisfiable"] != "ScheduleAnyway"
            && (constraint["nodeAffinityPolicy"] == "Ignore" || constraint["minDomains"].as_i64() > Some(1))
    };
    if constraints.as_array().into_iter().flatten().any(counts_other_nodes) { Unproven } else { Proved(Nodes) }
}

fn all() -> impl Iterator<Item = (&'static str, Rule)> {
    RULES.iter().flat_map(|(rule, paths)| paths.iter().map(|path| (*path, *rule)))
}

pub fn rule(path: &str) -> Option<Rule> {
    all().find(|(own, _)| *own == path).map(|(_, rule)| rule)
}

/// Whether the field is sorted part by part.
pub fn has_parts(path: &str) -> bool {
    all().any(|(own, _)| own.strip_prefix(path).is_some_and(|rest| rest.starts_with('.')))
}

impl Rule {
    pub fn coverage(self, value: &Value) -> Coverage {
        match self {
            Always(coverage) => coverage,
            ByValue(judge) => judge(value),
        }
    }
}

impl std::fmt::Display for Coverage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Harmless => f.write_str("cannot keep the pod from starting"),
            Proved(check) => write!(f, "to prove with {check}"),
            Soak => f.write_str("shows in the soak"),
            Unproven => f.write_str("not proved"),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::PodSpec;
    use schemars::generate::SchemaSettings;
    use serde_json::json;

    use super::*;

    /// The paths below `schema` at which the sorting ends, or ought to.
    fn ends(schema: &Value, path: &str, found: &mut Vec<String>) {
        let schema = schema.get("items").unwrap_or(schema);
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path =
                format!("{path}.{}", name.replace("initContainers", "containers")).trim_start_matches('.').to_owned();
            if has_parts(&path) { ends(field, &path, found) } else { found.push(path) }
        }
    }

    /// k8s-openapi is built with its `latest` feature for this test's sake.
    #[test]
    fn every_field_of_the_newest_pod_spec_is_sorted_once() {
        let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
        let mut fields = Vec::new();
        ends(&json!(settings.into_generator().into_root_schema_for::<PodSpec>()), "", &mut fields);
        fields.sort();
        fields.dedup();
        let mut sorted: Vec<_> = all().map(|(path, _)| path.to_owned()).collect();
        sorted.sort();
        let unsorted: Vec<_> = fields.iter().filter(|field| !sorted.contains(field)).collect();
        assert_eq!(unsorted, [""; 0]);
        assert_eq!(sorted, fields, "a rule is repeated, or names no field");
    }
}
