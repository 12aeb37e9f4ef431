//! Whether an operator runs. A record or a status is only as true as its operator is alive.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::{
    api::{INSTALL_LABEL, OperatorNote, Remediation, Selector},
    cluster::{Connection, Ignored, Lease, Object, ObjectName, Query, Resource, decode, views},
    engine::seconds,
    operator::{MULTI_CLUSTER_POLICIES, POLICIES},
    text::one_line,
};

/// A leader that is silent for this long has stopped writing, and exits.
const LONGEST_SILENCE: SignedDuration = seconds(20);
/// A leader renews within this time, which shows even if our clock is wrong.
const RENEWAL: Duration = Duration::from_millis(2500);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "state")]
pub enum Presence {
    Running,
    Gone { since: Option<Timestamp> },
    Unknown { why: String },
}

#[derive(Default)]
struct Evidence {
    notes: Vec<OperatorNote>,
    leases: Vec<Lease>,
    /// Why a Lease that a policy names cannot be read.
    unread: Option<String>,
}

impl Presence {
    /// For the install that a record's label names, or else for any.
    pub async fn of(connection: &Connection, install_label: Option<&str>) -> Self {
        let install = install_label.map(|label| label.trim_end_matches(".clusters"));
        let first = Evidence::read(connection, install).await;
        let presence = first.judge(Timestamp::now());
        if presence == Self::Running || first.held().next().is_none() {
            return presence;
        }
        tokio::time::sleep(RENEWAL).await;
        let second = Evidence::read(connection, install).await;
        let is_renewed = second.held().any(|lease| first.leases.iter().all(|before| before.spec != lease.spec));
        if is_renewed { Self::Running } else { presence }
    }

    pub async fn for_record(connection: &Connection, record: &Remediation) -> Self {
        Self::of(connection, kube::ResourceExt::labels(record).get(INSTALL_LABEL).map(String::as_str)).await
    }

    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Gone { .. })
    }

    /// `consequence` goes on from "no operator since TIME, so".
    pub fn sentence(&self, consequence: &str) -> Option<String> {
        Some(one_line(&match self {
            Self::Running => return None,
            Self::Gone { since: Some(since) } => format!("no operator since {since:.0}, so {consequence}"),
            Self::Gone { since: None } => format!("no operator since its Lease was deleted, so {consequence}"),
            Self::Unknown { why } => format!("cannot tell whether an operator runs: {why}"),
        }))
    }

    pub fn warn(&self, consequence: &str) {
        if let Some(sentence) = self.sentence(consequence) {
            eprintln!("{}: {sentence}", if self.is_gone() { "warning" } else { "note" });
        }
    }
}

impl Evidence {
    /// Few callers may list Leases, so each way to them is tried.
    async fn read(connection: &Connection, install: Option<&str>) -> Self {
        views! { struct Status { operator: Option<OperatorNote> } }
        let (mut evidence, connection) = (Self::default(), connection.with_deadline(Duration::from_secs(5)));
        for kind in [&POLICIES, &MULTI_CLUSTER_POLICIES] {
            let mut add = |json: &str| {
                evidence.notes.extend(decode::<Object<Ignored, Status>>(json).ok().and_then(|it| it.status.operator))
            };
            let _ = connection.list(kind, &Query::all(), &mut add).await;
        }
        let is_meant = |path: &String| {
            let name = ObjectName::of_path(path).name;
            // The label on a managed cluster's record has a long name as its digest.
            install.is_none_or(|install| install == name || install == crate::text::digest(&[&name]))
        };
        evidence.notes.retain(|note| note.lease.as_ref().is_none_or(is_meant));
        for path in std::collections::BTreeSet::from_iter(evidence.notes.iter().filter_map(|note| note.lease.clone())) {
            let ObjectName { namespace, name } = ObjectName::of_path(&path);
            match connection.get(Lease::KIND, &namespace, &name).await {
                Ok(json) => evidence.leases.extend(json.and_then(|json| decode(&json).ok())),
                Err(error) => evidence.unread = Some(error.to_string()),
            }
        }
        let of_chart =
            install.is_none().then(|| Query::all().labelled(Selector::of("app.kubernetes.io/name", "unsnag")));
        for query in of_chart.into_iter().chain([Query::all().named(install.unwrap_or("unsnag"))]) {
            let _ =
                connection.list(Lease::KIND, &query, &mut |json| evidence.leases.extend(decode::<Lease>(json))).await;
        }
        evidence
    }

    fn held(&self) -> impl Iterator<Item = &Lease> {
        self.leases.iter().filter(|lease| !lease.spec.holder_identity.is_empty())
    }

    fn judge(&self, now: Timestamp) -> Presence {
        let unknown = |why: &str| Presence::Unknown { why: why.to_owned() };
        let stopped_at = self.notes.iter().filter_map(|note| note.stopped_at).max();
        let since = self.leases.iter().filter_map(|lease| lease.spec.renew_time).max().max(stopped_at);
        let mut renewals = self.held().filter_map(|lease| lease.spec.renew_time);
        if renewals.any(|at| now.duration_since(at).abs() < LONGEST_SILENCE) {
            Presence::Running
        } else if stopped_at.is_none() && self.notes.iter().any(|note| note.lease.is_none()) {
            unknown("it was started without leader election")
        } else if let (None, Some(why)) = (stopped_at, &self.unread) {
            unknown(why)
        } else if since.is_none() && self.notes.is_empty() {
            unknown("none has reported on a policy, and no Lease of one can be seen")
        } else {
            Presence::Gone { since }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{time, yaml};

    #[test]
    fn an_operator_runs_only_while_it_renews_its_lease() {
        let lease =
            |holder: &str, at: &str| yaml(&format!("spec: {{holderIdentity: '{holder}', renewTime: '{}'}}", time(at)));
        let (elected, stopped) = ("[{lease: a/b}]", &format!("[{{stoppedAt: '{}'}}]", time("09:00:00")));
        for (notes, leases, unread, expected) in [
            (elected, vec![lease("one", "09:59:58")], None, ""),
            (stopped, vec![lease("one", "09:00:00"), lease("two", "09:59:58")], None, ""),
            (elected, vec![lease("one", "09:59:30")], None, "no operator since 2026-01-05T09:59:30Z"),
            (elected, vec![lease("", "09:59:58")], None, "no operator since 2026-01-05T09:59:58Z"),
            (elected, vec![], None, "no operator since its Lease was deleted"),
            (stopped, vec![], None, "no operator since 2026-01-05T09:00:00Z"),
            (elected, vec![], Some("forbidden"), "cannot tell whether an operator runs: forbidden"),
            (
                "[{}]",
                vec![lease("one", "08:00:00")],
                None,
                "cannot tell whether an operator runs: it was started without",
            ),
            ("[]", vec![], None, "cannot tell"),
        ] {
            let evidence = Evidence { notes: yaml(notes), leases, unread: unread.map(str::to_owned) };
            let said = evidence.judge(time("10:00:00")).sentence("").unwrap_or_default();
            assert!(said.starts_with(expected) && said.is_empty() == expected.is_empty(), "{notes}: {said}");
        }
    }
}
