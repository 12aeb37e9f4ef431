//! The parts of a ClusterBootstrap, a PackageInstall and an App that are read.

use super::status_line::DeployStatusLine;
use crate::{
    cluster::{Condition, Conditions, Kind, Object, resource, views},
    text::Message,
};

pub const CLUSTER_NAME: &str = "tkg.tanzu.vmware.com/cluster-name";

pub type Bootstrap = Object<BootstrapSpec, BootstrapStatus>;
resource!(Bootstrap, Kind::new("run.tanzu.vmware.com", &["v1alpha3"], "ClusterBootstrap", "clusterbootstraps"));

pub type Install = Object<InstallSpec, Progress>;
resource!(
    Install,
    Kind::new("packaging.carvel.dev", &["v1alpha1"], "PackageInstall", "packageinstalls").keeping(&[CLUSTER_NAME])
);

pub type App = Object<AppSpec, Progress>;
resource!(App, Kind::new("kappctrl.k14s.io", &["v1alpha1"], "App", "apps"));

views! {
    pub struct BootstrapSpec {
        pub paused: bool,
        pub kapp: Package,
        cni: Package,
        csi: Package,
        cpi: Package,
        additional_packages: Vec<Package>,
    }

    pub struct Package { pub ref_name: String }

    pub struct BootstrapStatus { pub conditions: Conditions }

    pub struct InstallSpec { pub paused: bool, pub canceled: bool, pub package_ref: Package }

    pub struct AppSpec { pub paused: bool }

    pub struct Progress {
        pub observed_generation: i64,
        pub conditions: Conditions,
        pub useful_error_message: Message,
        pub consecutive_reconcile_failures: u32,
        pub fetch: Option<Phase>,
        pub template: Option<Phase>,
        pub deploy: Deploy,
    }

    pub struct Phase { pub exit_code: i32 }

    pub struct Deploy { pub finished: bool, pub stdout: DeployStatusLine, pub kapp: Kapp }

    pub struct Kapp { pub associated_resources: Associated }

    pub struct Associated { pub label: String }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
pub enum State {
    Reconciling,
    ReconcileFailed,
    ReconcileSucceeded,
}

/// One of a ClusterBootstrap's conditions. Its status is always True, and its type holds the news.
pub struct Addon<'a> {
    pub name: String,
    pub state: State,
    pub condition: &'a Condition,
}

impl Package {
    /// The add-on's name.
    pub fn short(&self) -> &str {
        self.ref_name.split('.').next().unwrap_or_default()
    }
}

impl Bootstrap {
    pub fn addons(&self) -> impl Iterator<Item = Addon<'_>> {
        self.status.conditions.0.iter().filter_map(|condition| {
            let (name, state) = condition.r#type.rsplit_once('-')?;
            Some(Addon { name: name.to_lowercase(), state: state.parse().ok()?, condition })
        })
    }

    fn wanted(&self) -> impl Iterator<Item = &Package> {
        let BootstrapSpec { kapp, cni, csi, cpi, additional_packages, .. } = &self.spec;
        [kapp, cni, csi, cpi].into_iter().chain(additional_packages)
    }

    /// The versioned names of its packages.
    pub fn packages(&self) -> Vec<&str> {
        self.wanted().map(|package| package.ref_name.as_str()).collect()
    }

    /// The add-ons that it asks for and has no condition on.
    pub fn unlisted(&self) -> impl Iterator<Item = &str> {
        self.wanted().map(Package::short).filter(|name| !name.is_empty() && self.addons().all(|it| it.name != *name))
    }
}

impl<Spec> Object<Spec, Progress> {
    pub fn has_succeeded(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
            && self.status.conditions.is_true("ReconcileSucceeded")
    }
}
