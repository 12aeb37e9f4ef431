//! Finds the pinned programs, and installs them from conda-forge on first use.

use std::{env, fs, path::PathBuf, process::Command, sync::LazyLock};

use crate::repository;

const FOLDER_VARIABLE: &str = "UNSNAG_TEST_PROGRAMS";
const VERSION_VARIABLE: &str = "UNSNAG_TEST_KUBERNETES";
const KUBERNETES: &str = "1.34.3";
const OTHERS: [&str; 2] = ["etcd=3.4.16", "kubernetes-helm=4.2.0"];

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| env::var_os(FOLDER_VARIABLE).map_or_else(install, PathBuf::from));

pub fn path(program: &str) -> PathBuf {
    let path = FOLDER.join(program);
    assert!(path.exists(), "{} is missing; unset {FOLDER_VARIABLE} to have it installed", path.display());
    path
}

pub fn prometheus() -> PathBuf {
    match env::var_os(FOLDER_VARIABLE) {
        Some(_) => path("prometheus"),
        None => conda_environment("prometheus", &["prometheus"]).join("prometheus"),
    }
}

/// The major version before the pinned one.
pub fn helm_3() -> PathBuf {
    match env::var_os(FOLDER_VARIABLE) {
        Some(_) => path("helm3"),
        None => conda_environment("helm-3", &["kubernetes-helm=3.19"]).join("helm"),
    }
}

fn install() -> PathBuf {
    let version = env::var(VERSION_VARIABLE).unwrap_or(KUBERNETES.to_owned());
    let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={version}"));
    let packages: Vec<&str> = [server.as_str(), &client].into_iter().chain(OTHERS).collect();
    conda_environment(&format!("kubernetes-{version}"), &packages)
}

/// Returns the environment's `bin` folder.
fn conda_environment(name: &str, packages: &[&str]) -> PathBuf {
    let root = repository("target/testbed");
    fs::create_dir_all(&root).expect("a folder for the programs");
    let lock = fs::File::create(root.join("lock")).expect("a lock file");
    lock.lock().expect("the lock on the programs");

    let prefix = root.join(name);
    let (receipt, wanted) = (prefix.join("installed"), packages.join(" "));
    if fs::read_to_string(&receipt).ok().as_ref() != Some(&wanted) {
        eprintln!("installing {wanted} from conda-forge");
        let _ = fs::remove_dir_all(&prefix);
        let create = |tool| {
            let flags = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
            Command::new(tool).args(flags).arg(&prefix).args(packages).output().ok()
        };
        let Some(output) = ["micromamba", "mamba", "conda"].into_iter().find_map(create) else {
            panic!(
                "the test bed needs micromamba, mamba or conda on the PATH: see https://mamba.readthedocs.io. Or set \
                 {FOLDER_VARIABLE} to a folder that holds etcd, kube-apiserver, kube-controller-manager, \
                 kube-scheduler, kubectl, helm, helm3 and prometheus"
            );
        };
        assert!(output.status.success(), "cannot install {wanted}: {}", String::from_utf8_lossy(&output.stderr));
        fs::write(receipt, wanted).expect("a receipt");
    }
    prefix.join("bin")
}
