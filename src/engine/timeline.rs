//! What has happened to a record, kept within the record. Pure.

use jiff::Timestamp;

use crate::{
    api::{Phase, RecordStatus, TimelineEntry},
    text::{clip, one_line, some_of},
};

const MOST_BYTES: usize = 6 * 1024;
/// The reason that an entry gives while a failed repair puts back what it broke.
const RESTORING: &str = "Restoring";

/// Gives `status` the timeline of the stored status, with one more entry if something worth telling has changed.
pub fn carry_on(stored: Option<&RecordStatus>, status: &mut RecordStatus, now: Timestamp) {
    status.timeline = stored.map(|stored| stored.timeline.clone()).unwrap_or_default();
    let (is_restoring, cause) = (status.run.as_ref().is_some_and(|run| run.is_restoring), status.causes.first());
    let mut entry = TimelineEntry {
        at: Timestamp::from_second(now.as_second()).unwrap_or(now),
        phase: status.phase,
        reason: if is_restoring && status.phase == Phase::Running {
            RESTORING.to_owned()
        } else {
            status.reason.clone()
        },
        message: clip(&one_line(&status.message), 320),
        cause: cause.filter(|_| status.closed_at.is_none()).map(|cause| cause.reason.clone()).unwrap_or_default(),
        detail: String::new(),
        places: String::new(),
        images: clip(&status.images.join(", "), 200),
    };
    let last = status.timeline.last();
    let headline = |it: &TimelineEntry| (it.phase, it.reason.clone(), it.cause.clone(), it.images.clone());
    if last.is_some_and(|last| headline(last) == headline(&entry)) {
        return;
    }
    let is_worth_detail = is_failure(&entry) || last.is_none_or(|last| last.cause != entry.cause);
    if let Some(cause) = cause.filter(|_| is_worth_detail && !entry.cause.is_empty()) {
        (entry.detail, entry.places) = (clip(&cause.message, 240), clip(&some_of(&cause.places), 160));
    }
    status.timeline.push(entry);
    trim(&mut status.timeline, MOST_BYTES);
}

fn is_failure(entry: &TimelineEntry) -> bool {
    entry.phase == Phase::Failed || entry.reason == RESTORING
}

/// The first entry, the last, and each entry that begins a failure stay for as long as any other can go.
pub fn trim(timeline: &mut Vec<TimelineEntry>, most_bytes: usize) {
    while timeline.len() > 2 && serde_json::to_vec(timeline).is_ok_and(|json| json.len() > most_bytes) {
        let begins_failure = |at: usize| is_failure(&timeline[at]) && timeline[at - 1].phase != Phase::Failed;
        let least_needed = (1..timeline.len() - 1).find(|at| !begins_failure(*at));
        timeline.remove(least_needed.unwrap_or(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{time, yaml};

    #[test]
    fn a_failure_outlasts_recovery_and_any_amount_of_waiting() {
        let mut stored: Option<RecordStatus> = None;
        let mut save = |fields: &str, at| {
            let mut status: RecordStatus = yaml(&format!("{{{fields}}}"));
            carry_on(stored.as_ref(), &mut status, time(at));
            stored.insert(status).timeline.clone()
        };
        save("phase: Running, reason: ReplacePods, message: one", "10:00:00");
        assert_eq!(save("phase: Running, reason: ReplacePods, message: two", "10:00:30").len(), 1);
        let crash = "causes: [{reason: CrashLoop, message: it exits, where: [node-1]}]";
        save(&format!("phase: Failed, reason: Restored, images: ['agent:v2'], {crash}"), "10:01:00");
        for reason in ["Busy", "OutsideWindow"].iter().cycle().take(500) {
            save(&format!("phase: Waiting, reason: {reason}"), "10:02:00");
        }
        let timeline = save("phase: Resolved, images: ['agent:v1'], closedAt: '2026-01-05T11:00:00Z'", "11:00:00");
        let failure = &timeline[1];
        assert_eq!((failure.at, &*failure.images, &*failure.places), (time("10:01:00"), "agent:v2", "node-1"));
        assert_eq!(timeline.last().unwrap().phase, Phase::Resolved);
        assert!(serde_json::to_vec(&timeline).unwrap().len() <= MOST_BYTES);
    }
}
