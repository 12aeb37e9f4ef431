//! How `unsnag status` shows where a version stands.

use jiff::Timestamp;
use serde::Serialize;

use super::render::{BOLD, DIM, WARN, paint};
use crate::{
    api::{ChangeStatus, HoldReason, RingProgress, Span, Version},
    text::{one_line, quote},
};

#[derive(Serialize)]
pub struct ChangeReport {
    policy: String,
    #[serde(flatten)]
    change: ChangeStatus,
    /// The command to run next.
    next: String,
}

fn versions(versions: &[Version]) -> String {
    let named: Vec<_> = match versions {
        [] => vec!["nothing".to_owned()],
        [only] => vec![one_line(&only.images)],
        several => several.iter().map(|it| format!("{} in {}", one_line(&it.images), it.clusters)).collect(),
    };
    named.join("; ")
}

fn title(change: &ChangeStatus) -> String {
    one_line(&format!("{} {}/{}", change.kind, change.namespace, change.name))
}

fn bake_left(ring: &RingProgress, now: Timestamp) -> Option<Span> {
    ring.bakes_until.map(|until| Span::rounded(until.max(now).duration_since(now)))
}

fn status_command(change: &ChangeStatus) -> String {
    let target = format!("{}/{}", change.kind.to_lowercase(), change.name);
    one_line(&format!("unsnag status {} -n {}", quote(&target), quote(&change.namespace)))
}

/// For plain `status`.
pub fn line(change: &ChangeStatus, now: Timestamp) -> String {
    let ring = |ring: &RingProgress| {
        if ring.clusters == 0 {
            return format!("{} empty", one_line(&ring.name));
        }
        let bake = bake_left(ring, now).map(|left| format!(", bakes {left} more")).unwrap_or_default();
        format!("{} {}/{} on {}{bake}", one_line(&ring.name), ring.done, ring.clusters, versions(&ring.wanted))
    };
    let rings = change.rings.iter().map(ring).collect::<Vec<_>>().join(" > ");
    format!("  {}: {rings}\n    {}\n", title(change), paint(DIM, &status_command(change)))
}

impl ChangeReport {
    pub fn new(policy: &str, change: ChangeStatus, context: &str) -> Self {
        let command = |ring: &RingProgress| match ring.reason.parse() {
            _ if ring.record.is_empty() => None,
            Ok(HoldReason::AwaitingApproval) => Some(format!("unsnag approve {} --ring", quote(&ring.record))),
            _ => Some(format!("unsnag explain {}", quote(&ring.record))),
        };
        // A later ring's record only waits while an earlier ring bakes.
        let first = change.rings.iter().find(|ring| ring.bakes_until.is_some() || !ring.record.is_empty());
        let next = match first.map(command) {
            Some(Some(command)) => command,
            Some(None) => status_command(&change),
            None => "unsnag status".to_owned(),
        };
        let context = if context.is_empty() { String::new() } else { format!(" --context {}", quote(context)) };
        Self { policy: policy.to_owned(), change, next: one_line(&(next + &context)) }
    }

    pub fn text(&self, now: Timestamp) -> String {
        let state = if self.change.in_flight { "a change is in flight" } else { "no change is in flight" };
        let mut text = format!("{}, under {}: {state}\n", paint(BOLD, &title(&self.change)), one_line(&self.policy));
        for ring in &self.change.rings {
            text += &format!("\n  ring {}: {} of {} done\n", one_line(&ring.name), ring.done, ring.clusters);
            text += &format!("    wants    {}\n    runs     {}\n", versions(&ring.wanted), versions(&ring.running));
            text.extend(bake_left(ring, now).map(|left| format!("    bakes    {left} more\n")));
            if !ring.blocker.is_empty() {
                text += &format!("    blocked  {}\n", paint(WARN, &one_line(&ring.blocker)));
            }
        }
        text + &format!("\nNext: {}\n", self.next)
    }
}
