//! What a record has to tell the webhook, as long as its status does not say that this was told. Pure.

use serde::Serialize;

use crate::{
    api::{HoldReason, Phase, RecordStatus},
    engine::State,
    text::clip,
};

/// Ordered from the most urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Event {
    Failed,
    Halted,
    AwaitingApproval,
    Succeeded,
}

#[derive(Clone, Debug, PartialEq)]
pub struct News {
    pub event: Event,
    /// Its entry in `status.announced`. The formula is a stored format.
    pub id: String,
    pub detail: String,
}

impl News {
    /// `Halted` comes with each failure, and is news only once the policy has halted.
    pub fn of(status: &RecordStatus) -> Vec<Self> {
        let attempt = status.attempts.last().map_or(0, |attempt| attempt.number);
        let news = |event, id: String, detail: &str| Self { event, id, detail: clip(detail, 500) };
        let halted = news(Event::Halted, format!("Halted {attempt}"), "");
        let mut all = match State::of(status) {
            State::Failed => vec![news(Event::Failed, format!("Failed {attempt}"), &status.message), halted],
            State::UndoBlocked => vec![news(Event::Failed, format!("UndoBlocked {attempt}"), &status.message), halted],
            State::Waiting(HoldReason::AwaitingApproval) => {
                let plan = status.plan.as_ref().map_or("", |plan| &plan.digest);
                let detail = status.causes.first().map_or(&status.message, |cause| &cause.message);
                vec![news(Event::AwaitingApproval, format!("AwaitingApproval {plan}"), detail)]
            }
            State::Closed if status.phase == Phase::Succeeded => {
                vec![news(Event::Succeeded, "Succeeded".to_owned(), &status.message)]
            }
            State::Running if status.run.as_ref().is_some_and(|run| run.is_restoring) => vec![halted],
            State::Observed | State::Waiting(_) | State::Running | State::Closed => Vec::new(),
        };
        all.retain(|news| !status.announced.contains(&news.id));
        all.shrink_to_fit();
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn what_was_announced_is_no_news_and_another_plan_or_attempt_is() {
        let waiting =
            "phase: Waiting, reason: AwaitingApproval, plan: {action: Patch, digest: b, reversible: true, steps: []}";
        let failed = "phase: Failed, attempts: [{number: 2, action: Patch, policy: p, subject: s, startedAt: '2026-01-05T10:00:00Z'}]";
        for (status, announced, expected) in [
            (waiting, "AwaitingApproval a", "AwaitingApproval b"),
            (waiting, "AwaitingApproval b", ""),
            (failed, "Failed 1, Halted 1", "Failed 2, Halted 2"),
            (failed, "Failed 2", "Halted 2"),
            ("phase: Succeeded", "Failed 1", "Succeeded"),
            ("phase: Resolved", "", ""),
        ] {
            let news = News::of(&yaml(&format!("{{{status}, announced: [{announced}]}}")));
            assert_eq!(Vec::from_iter(news.into_iter().map(|it| it.id)).join(", "), expected);
        }
    }
}
