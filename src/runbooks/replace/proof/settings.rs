//! Settings that the API server accepts, and with which no kubelet can start the pod or find it Ready.

use serde_json::Value;

use super::successor::Successor;
use crate::{
    cluster::items,
    objects::{Amount, Container, PodSpec},
};

/// The runtime itself needs more than this to start a container.
const LEAST_MEMORY: Amount = Amount(1000 * (4 << 20));

/// Each in words.
pub fn contradictions(successor: &Successor) -> Vec<String> {
    let (spec, whole) = (&successor.spec, &successor.whole["spec"]);
    let of_container = |container| [root_forbidden(spec, container), too_little_memory(container)];
    let mut found: Vec<_> = spec.all_containers().flat_map(of_container).flatten().collect();
    found.extend(["containers", "initContainers"].iter().flat_map(|list| items(&whole[list])).flat_map(unknown_ports));
    let mut named = Vec::new();
    containers_named_in(whole, &mut named);
    named.retain(|name| spec.all_containers().all(|container| container.name != *name));
    found.extend(named.iter().map(|name| format!("a resourceFieldRef names the container {name}, and there is none")));
    found
}

fn root_forbidden(spec: &PodSpec, container: &Container) -> Option<String> {
    let (own, shared) = (&container.security_context, &spec.security_context);
    let is_forbidden = own.run_as_non_root.or(shared.run_as_non_root) == Some(true);
    (is_forbidden && own.run_as_user.or(shared.run_as_user) == Some(0))
        .then(|| format!("the container {} has runAsNonRoot, and runAsUser 0", container.name))
}

/// Mostly `128m` for `128Mi`.
fn too_little_memory(container: &Container) -> Option<String> {
    container.resources.limits.get("memory").filter(|limit| limit.0 > 0 && **limit < LEAST_MEMORY)?;
    Some(format!("the container {} has a memory limit under 4Mi; check its unit", container.name))
}

fn unknown_ports(container: &Value) -> Vec<String> {
    let is_unknown =
        |name: &&str| name.parse::<u16>().is_err() && items(&container["ports"]).all(|port| port["name"] != *name);
    let of_probe = |probe: &str| {
        let port = ["httpGet", "tcpSocket"].iter().find_map(|handler| container[probe][handler]["port"].as_str());
        let (port, name) = (port.filter(is_unknown)?, container["name"].as_str()?);
        Some(format!("the {probe} of the container {name} asks for the port {port}, and it has none of that name"))
    };
    ["startupProbe", "readinessProbe"].into_iter().filter_map(of_probe).collect()
}

fn containers_named_in<'a>(value: &'a Value, names: &mut Vec<&'a str>) {
    names.extend(value["resourceFieldRef"]["containerName"].as_str().filter(|name| !name.is_empty()));
    let parts = value.as_object().into_iter().flat_map(|fields| fields.values()).chain(items(value));
    parts.for_each(|part| containers_named_in(part, names));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_a_setting_that_can_never_work_is_named() {
        let reference = |name: &str| format!("env: [{{valueFrom: {{resourceFieldRef: {{containerName: {name}}}}}}}]");
        for (fields, expected) in [
            ("securityContext: {runAsNonRoot: true, runAsUser: 0}", Some("runAsUser 0")),
            ("securityContext: {runAsNonRoot: true, runAsUser: 1}", None),
            ("resources: {limits: {memory: 128m}}", Some("check its unit")),
            ("resources: {limits: {memory: 8Mi, cpu: 128m}}", None),
            ("ports: [{name: web}], readinessProbe: {httpGet: {port: http}}", Some("the port http")),
            ("startupProbe: {tcpSocket: {port: http}}", Some("startupProbe")),
            ("ports: [{name: http}], readinessProbe: {httpGet: {port: http}}", None),
            ("readinessProbe: {httpGet: {port: 80}}", None),
            (&reference("old"), Some("the container old")),
            (&reference("agent"), None),
        ] {
            let pod = yaml(&format!("spec: {{containers: [{{name: agent, {fields}}}]}}"));
            let found = contradictions(&Successor::admitted(pod).unwrap()).join("; ");
            assert!(expected.map_or(found.is_empty(), |words| found.contains(words)), "{fields}: {found}");
        }
    }
}
