//! Which tool manages a workload, and whether its OnDelete is on purpose.

use std::fmt;

use crate::cluster::Meta;

#[derive(Debug, PartialEq)]
pub enum Manager {
    Operator { kind: String, name: String },
    Tool { name: &'static str, source: String },
}

impl Manager {
    /// Marks stack, so the one nearest to the source of truth comes first.
    pub fn of(meta: &Meta) -> Option<Self> {
        let tool =
            |name, what: &str, which: &str| Self::Tool { name, source: format!("{what} {which}").trim().to_owned() };
        if let Some(work) = meta.owner_references.iter().find(|owner| owner.kind == "AppliedWork") {
            return Some(tool("KubeFleet", "the hub's copy, placed by the Work", &work.name));
        }
        if let Some(owner) = meta.controller() {
            return Some(Self::Operator { kind: owner.kind.clone(), name: owner.name.clone() });
        }
        let label = |key, name, what| meta.label(key).map(|which| tool(name, what, which));
        let mere_label = |key, name, what| meta.label(key).map(|_| tool(name, what, ""));
        let annotation = |key, name, what| meta.annotation(key).map(|which| tool(name, what, which));
        let field_manager = |manager, name, what| {
            meta.managed_fields.iter().any(|it| it.manager == manager).then(|| tool(name, what, ""))
        };
        // A tracking id that names another object was only copied along.
        let tracked =
            meta.annotation("argocd.argoproj.io/tracking-id").filter(|id| id.ends_with(&format!(":{}", meta.path())));
        let is_reconciled = meta.label("addonmanager.kubernetes.io/mode") == Some("Reconcile");
        tracked
            .and_then(|id| id.split(':').next())
            .map(|application| tool("Argo CD", "the Git source of the Application", application))
            .or_else(|| label("helm.toolkit.fluxcd.io/name", "Flux", "the values of the HelmRelease"))
            .or_else(|| label("kustomize.toolkit.fluxcd.io/name", "Flux", "the Git source of the Kustomization"))
            .or_else(|| field_manager("argocd-controller", "Argo CD", "the Git source of its Application"))
            .or_else(|| mere_label("kapp.k14s.io/app", "kapp", "the values or overlays of its package"))
            .or_else(|| label("addon.kops.k8s.io/name", "kOps", "the cluster spec for the add-on"))
            .or_else(|| annotation("components.gke.io/component-name", "GKE", "the cluster's settings for"))
            .or_else(|| mere_label("kubernetes.azure.com/managedby", "AKS", "the cluster's add-on settings"))
            .or_else(|| field_manager("eks", "EKS", "the add-on's configuration values"))
            .or_else(|| is_reconciled.then(|| tool("the add-on manager", "its manifest on the control plane", "")))
            .or_else(|| annotation("meta.helm.sh/release-name", "Helm", "the chart or values of the release"))
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Operator { kind, name } => write!(f, "the operator of {kind} {name}"),
            Self::Tool { name, .. } => f.write_str(name),
        }
    }
}

/// Where a lasting change belongs, as the end of a sentence.
pub fn source(meta: &Meta) -> String {
    match Manager::of(meta) {
        Some(Manager::Operator { kind, name }) => format!("in the {kind} {name}, whose operator controls it"),
        Some(Manager::Tool { name, source }) => format!("in {source}, since {name} manages it"),
        None => "in its manifest".to_owned(),
    }
}

/// Why replacing this DaemonSet's pods may do harm.
pub fn deliberate(meta: &Meta) -> Option<String> {
    let named = |parts: &[&str]| parts.iter().any(|part| meta.name.contains(part));
    let component = meta.label("app.kubernetes.io/component").unwrap_or_default();
    let why = if matches!(component, "nvidia-driver" | "nvidia-vgpu-host-manager")
        || named(&["nvidia-driver", "nvidia-vgpu", "amdgpu-driver"])
    {
        "it is a GPU driver, and a restart takes the GPUs from running pods"
    } else if meta.label("nvidia.com/ofed-driver").is_some() || meta.name.starts_with("mofed-") {
        "it is a network driver, and a restart resets the node's adapters"
    } else if named(&[
        "rbdplugin",
        "cephfsplugin",
        "csi-nfsplugin",
        "csi.ceph.com",
        "ceph-csi",
        "longhorn",
        "juicefs-csi",
        "portworx",
    ]) {
        "it is a storage driver, and a restart can cut off mounted volumes"
    } else if named(&["ztunnel"]) {
        "a restart of ztunnel cuts the node's open connections"
    } else if meta.label("addon.kops.k8s.io/name").is_some() {
        "kOps updates this add-on by replacing nodes"
    } else if let Some(operator @ Manager::Operator { .. }) = Manager::of(meta) {
        return Some(format!("{operator} controls it, and may be running the upgrade itself"));
    } else {
        return None;
    };
    Some(why.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn the_mark_nearest_the_source_wins() {
        let helm = "meta.helm.sh/release-name: r";
        for (marks, manager, on_purpose) in [
            ("labels: {app.kubernetes.io/managed-by: Helm}".to_owned(), None, false),
            (format!("annotations: {{{helm}}}"), Some("Helm"), false),
            (format!("annotations: {{{helm}}}, labels: {{helm.toolkit.fluxcd.io/name: r}}"), Some("Flux"), false),
            (
                "annotations: {argocd.argoproj.io/tracking-id: 'app:apps/DaemonSet:ns/a'}".to_owned(),
                Some("Argo CD"),
                false,
            ),
            ("annotations: {argocd.argoproj.io/tracking-id: 'app:x/Parent:ns/b'}".to_owned(), None, false),
            ("labels: {addonmanager.kubernetes.io/mode: EnsureExists}".to_owned(), None, false),
            ("ownerReferences: [{kind: AppliedWork, name: w}]".to_owned(), Some("KubeFleet"), false),
            (
                "ownerReferences: [{kind: Driver, name: d, controller: true}]".to_owned(),
                Some("the operator of Driver d"),
                true,
            ),
            ("labels: {app.kubernetes.io/component: nvidia-driver}".to_owned(), None, true),
        ] {
            let meta: Meta = yaml(&format!("{{namespace: ns, name: a, {marks}}}"));
            assert_eq!(Manager::of(&meta).map(|it| it.to_string()).as_deref(), manager, "{marks}");
            assert_eq!(deliberate(&meta).is_some(), on_purpose, "{marks}");
        }
    }
}
