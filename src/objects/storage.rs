//! Knows a storage driver by its shape.
//!
//! A FUSE driver's process is the file system, so a restart breaks every mount on its node while its new pod is Ready.
//! Nothing in a pod spec tells it from a driver with kernel mounts, so only known drivers pass for safe.

use serde_json::Value;

use crate::cluster::items;

/// Words in the name of the driver's plugin folder, or of its image.
const RESTART_SAFELY: [&str; 19] = [
    "csi.vsphere.vmware.com",
    "csi-vsphere",
    "vsphere-csi",
    "ebs.csi.aws.com",
    "aws-ebs-csi-driver",
    "pd.csi.storage.gke.io",
    "compute-persistent-disk-csi-driver",
    "disk.csi.azure.com",
    "azuredisk-csi",
    "cinder.csi.openstack.org",
    "cinder-csi-plugin",
    "dobs.csi.digitalocean.com",
    "csi.hetzner.cloud",
    "linodebs.csi.linode.com",
    "blockvolume.csi.oraclecloud.com",
    "vpc.block.csi.ibm.io",
    "csi.scaleway.com",
    "block.csi.vultr.com",
    "csi-secrets-store",
];

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn serves_mounts(spec: &Value) -> bool {
    let containers = || items(&spec["containers"]).chain(items(&spec["initContainers"]));
    let host_paths: Vec<_> = items(&spec["volumes"]).map(|volume| text(&volume["hostPath"]["path"])).collect();
    let host_path_of = |mount: &Value| {
        items(&spec["volumes"])
            .find(|volume| volume["name"] == mount["name"])
            .map_or("", |it| text(&it["hostPath"]["path"]))
    };
    let shared: Vec<_> = containers()
        .flat_map(|container| items(&container["volumeMounts"]))
        .filter(|mount| mount["mountPropagation"] == "Bidirectional")
        .map(host_path_of)
        .collect();
    let is_csi = containers().any(|it| text(&it["image"]).contains("driver-registrar"))
        || host_paths.iter().any(|path| path.contains("/plugins_registry"));
    // CNIs share /sys/fs/bpf and /run/netns in the same way.
    let shares_kubelet_folder =
        shared.iter().any(|path| path.contains("kubelet") || path.trim_end_matches('/').ends_with("/pods"));
    if host_paths.contains(&"/dev/fuse") {
        return true;
    }
    let is_known = |name: &str| RESTART_SAFELY.iter().any(|safe| name.contains(safe));
    // One DaemonSet can hold several drivers, and then each must be known.
    let drivers: Vec<_> = host_paths
        .iter()
        .filter_map(|path| path.split_once("/plugins/"))
        .map(|(_, driver)| driver)
        .filter(|driver| !driver.is_empty() && !driver.starts_with("kubernetes.io"))
        .collect();
    let is_safe = match drivers.as_slice() {
        [] => containers().any(|container| is_known(text(&container["image"]))),
        drivers => drivers.iter().all(|driver| is_known(driver)),
    };
    (shares_kubelet_folder || (is_csi && !shared.is_empty())) && !is_safe
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    #[rustfmt::skip]
    fn a_driver_that_shares_the_kubelet_s_mounts_is_suspect_unless_it_is_known() {
        let plugin = |driver: &str| format!("{{hostPath: {{path: /var/lib/kubelet/plugins/{driver}}}}}");
        for (image, shared, others, expected) in [
            ("r.example/any", "/var/lib/kubelet/pods", String::new(), true),
            ("r.example/any", "/var/lib/k0s/kubelet", plugin("s3.csi.example.com"), true),
            ("r.example/any", "/data/k8s", "{hostPath: {path: /data/k8s/plugins_registry}}".to_owned(), true),
            ("r.example/any", "/mnt", "{hostPath: {path: /dev/fuse}}".to_owned(), true),
            ("r.example/any", "/var/lib/kubelet", plugin("csi.vsphere.vmware.com"), false),
            ("r.example/any", "/var/lib/kubelet", plugin("ebs.csi.aws.com/") + ", " + &plugin("s3.csi.aws.com"), true),
            ("r.example/aws-ebs-csi-driver:1", "/var/lib/kubelet", String::new(), false),
            ("r.example/cilium", "/sys/fs/bpf", "{hostPath: {path: /var/lib/kubelet}}".to_owned(), false),
        ] {
            let spec = format!(
                "{{containers: [{{image: '{image}', volumeMounts: [{{name: v, mountPropagation: Bidirectional}}]}}],
                   volumes: [{{name: v, hostPath: {{path: {shared}}}}}, {others}]}}"
            );
            assert_eq!(serves_mounts(&yaml(&spec)), expected, "{spec}");
        }
    }
}
