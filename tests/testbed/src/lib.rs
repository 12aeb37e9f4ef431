//! A real Kubernetes control plane on loopback, for the tests, the demo and the benchmark.
//!
//! A [`Plane`] is etcd, kube-apiserver, kube-controller-manager and kube-scheduler, with simulated kubelets. A [`Bed`]
//! adds the chart, and runs the operator as its ServiceAccount. [`jams`] get things stuck on it.
//!
//! Every call blocks, and panics with the reason if it cannot do its job.

mod api;
mod bed;
pub mod crds;
pub mod demo;
pub mod jams;
mod kubelet;
mod managed;
mod operator;
mod plane;
mod process;
pub mod programs;
mod prometheus;
mod proxy;
mod simulated_clusters;
mod turns;
mod webhook;

pub use api::{Api, Refusal, condition, items, path_of, text};
pub use bed::{Background, Bed, FULL_ACCESS, Ran};
pub use managed::{MULTI_CLUSTER_POLICIES, Managed, register_cluster};
pub use operator::Operator;
pub use plane::{Plane, Request};
pub use process::Process;
pub use prometheus::Prometheus;
pub use proxy::{Fault, Lag, ProxiedRequest, Proxy};
pub use simulated_clusters::SimulatedClusters;
pub use turns::{Series, Step};
pub use webhook::Webhook;

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("a runtime"));

/// Generous, since a passing test never waits it out.
const PATIENCE: Duration = Duration::from_secs(150);

/// A path within the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the repository").join(path)
}

/// Waits until `look` finds something.
#[track_caller]
pub fn find<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    find_or_explain(|| look().ok_or_else(|| what.to_owned()))
}

/// Waits until `look` finds something. Until then it says what it still waits for.
#[track_caller]
pub fn find_or_explain<T>(mut look: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match look() {
            Ok(found) => return found,
            Err(what) => assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}"),
        }
        std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(250)));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    find(what, || holds().then_some(()));
}

/// A time this many seconds from now, as Kubernetes writes it.
pub fn in_seconds(seconds: i64) -> String {
    format!("{:.0}", Timestamp::now() + SignedDuration::from_secs(seconds))
}
