//! `/healthz`, `/readyz` and `/metrics`. The series that have names as labels are bounded.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, extract::State, http::StatusCode, routing::get};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use strum::VariantArray;
use tokio::net::TcpListener;

use super::records::RecordEntry;
use crate::{
    api::{Action, ClusterState, Outcome, Phase, PolicyStatus, Problem},
    cluster::Writer,
};

const RECORDS_NAMED: usize = 500;

type Labels<const N: usize> = [(&'static str, String); N];

/// The encoder escapes nothing.
fn plain<const N: usize>(labels: Labels<N>) -> Labels<N> {
    let is_odd = |c: char| !(c.is_ascii_alphanumeric() || " -._/:,".contains(c));
    labels.map(|(label, value)| (label, value.replace(is_odd, "_")))
}

#[derive(Default)]
pub struct Metrics {
    pub ready: AtomicBool,
    pub leader: Gauge,
    repairs: Family<Labels<3>, Counter>,
    pub errors: Family<[(&'static str, &'static str); 1], Counter>,
    pub notifications: Family<[(&'static str, &'static str); 1], Counter>,
    records: Family<Labels<3>, Gauge>,
    record_info: Family<Labels<7>, Gauge>,
    clusters: Family<Labels<1>, Gauge>,
    ring_clusters: Family<Labels<4>, Gauge>,
    bake_end: Family<Labels<2>, Gauge>,
    policies: Family<[(&'static str, &'static str); 1], Gauge>,
    policy_info: Family<Labels<3>, Gauge>,
    registry: Registry,
}

impl Metrics {
    pub fn new(writer: &Writer) -> Self {
        let mut status = Self { registry: Registry::with_prefix("unsnag"), ..Self::default() };
        // An alert sees no increase in a series that begins at 1.
        ["sent", "failed", "dropped"]
            .into_iter()
            .for_each(|it| drop(status.notifications.get_or_create(&[("outcome", it)])));
        crate::engine::Error::CATEGORIES
            .into_iter()
            .for_each(|it| drop(status.errors.get_or_create(&[("category", it)])));
        for (problem, action) in
            Problem::VARIANTS.iter().flat_map(|it| it.actions().iter().map(move |action| (*it, *action)))
        {
            Outcome::VARIANTS.iter().for_each(|outcome| drop(status.repairs(problem, action, *outcome)));
        }
        writer.start_counting();
        let registry = &mut status.registry;
        registry.register("policy_info", "1 for each state that a policy is in", status.policy_info.clone());
        registry.register("leader", "1 on the replica that acts", status.leader.clone());
        registry.register("records", "Open records", status.records.clone());
        registry.register("record_info", "1 for each of at most 500 open records", status.record_info.clone());
        registry.register("clusters", "Managed clusters in each state", status.clusters.clone());
        registry.register("ring_clusters", "Clusters of a ring with a change in flight", status.ring_clusters.clone());
        registry.register("ring_bake_end_seconds", "When a ring's bake ends, as Unix time", status.bake_end.clone());
        registry.register("notifications", "Messages for the webhook", status.notifications.clone());
        registry.register("policies", "Policies in each state", status.policies.clone());
        registry.register("repairs", "Attempts that have ended", status.repairs.clone());
        registry.register("writes", "Requests that write", writer.writes.clone());
        registry.register("errors", "Passes over a target that ended in an error", status.errors.clone());
        status
    }

    pub fn repairs(&self, problem: Problem, action: Action, outcome: Outcome) -> Counter {
        let labels =
            [("problem", problem.to_string()), ("action", action.to_string()), ("outcome", outcome.to_string())];
        self.repairs.get_or_create(&labels).clone()
    }

    pub fn show_records<'a>(&self, open: impl Iterator<Item = (&'a String, &'a RecordEntry)>) {
        let mut open: Vec<_> = open.collect();
        open.sort_by_key(|(_, entry)| entry.phase != Phase::Failed);
        self.record_info.clear();
        for (name, entry) in open.iter().take(RECORDS_NAMED) {
            let labels = [
                ("record", name.to_string()),
                ("cluster", entry.key.cluster.to_string()),
                ("target", entry.key.object()),
                ("problem", entry.key.problem.to_string()),
                ("phase", entry.phase.to_string()),
                ("reason", entry.reason.clone()),
                ("cause", entry.cause.clone()),
            ];
            self.record_info.get_or_create(&plain(labels)).set(1);
        }
        self.records.clear();
        for (_, entry) in open {
            let reason = entry.hold.map(|reason| reason.to_string()).unwrap_or_default();
            let labels =
                [("problem", entry.key.problem.to_string()), ("phase", entry.phase.to_string()), ("reason", reason)];
            self.records.get_or_create(&labels).inc();
        }
    }

    pub fn show_changes<'a>(&self, changes: impl Iterator<Item = &'a crate::api::ChangeStatus>) {
        self.ring_clusters.clear();
        self.bake_end.clear();
        for change in changes.filter(|change| change.in_flight) {
            let target = ("target", format!("{} {}/{}", change.kind, change.namespace, change.name));
            for ring in &change.rings {
                let (name, wanted) = (("ring", ring.name.clone()), ring.wanted.first().map(|it| it.images.clone()));
                for (state, count) in [("done", ring.done), ("pending", ring.clusters.saturating_sub(ring.done))] {
                    let labels = [
                        target.clone(),
                        name.clone(),
                        ("wanted", wanted.clone().unwrap_or_default()),
                        ("state", state.to_owned()),
                    ];
                    self.ring_clusters.get_or_create(&plain(labels)).set(count.into());
                }
                if let Some(end) = ring.bakes_until {
                    self.bake_end.get_or_create(&plain([target.clone(), name])).set(end.as_second());
                }
            }
        }
    }

    pub fn show_clusters(&self, states: impl Iterator<Item = ClusterState>) {
        let states: Vec<_> = states.collect();
        for state in ClusterState::VARIANTS {
            let count = states.iter().filter(|own| *own == state).count();
            self.clusters.get_or_create(&[("state", state.to_string().to_lowercase())]).set(count as i64);
        }
    }

    /// Takes each one's kind, name and status.
    pub fn show_policies<'a>(&self, policies: impl Iterator<Item = (&'a str, &'a str, &'a PolicyStatus)> + Clone) {
        self.policy_info.clear();
        for (state, condition) in
            [("ready", "Ready"), ("stalled", "Stalled"), ("halted", "Halted"), ("paused", "Paused")]
        {
            let mut count = 0;
            for (kind, name, _) in policies.clone().filter(|(.., status)| status.holds(condition)) {
                let labels = [("kind", kind.to_owned()), ("policy", name.to_owned()), ("state", state.to_owned())];
                self.policy_info.get_or_create(&plain(labels)).set(1);
                count += 1;
            }
            self.policies.get_or_create(&[("state", state)]).set(count);
        }
    }
}

pub async fn serve(listener: TcpListener, status: Arc<Metrics>) -> std::io::Result<()> {
    let ready = async |State(status): State<Arc<Metrics>>| {
        if status.ready.load(Ordering::Relaxed) {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "waiting for the first lists\n")
        }
    };
    let metrics = async |State(status): State<Arc<Metrics>>| {
        let mut text = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut text, &status.registry);
        let format = [("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")];
        encoded.map(|()| (format, text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let routes =
        Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics));
    axum::serve(listener, routes.with_state(status)).await
}
