//! Keeps a record small enough to store.

use std::collections::BTreeSet;

use crate::{
    api::{Cause, RecordStatus},
    text::{clip, count, one_line},
};

/// Leaves room for the metadata and the spec within a record's 32 KiB.
const STATUS_BYTES: usize = 26 * 1024;
const CAUSE_BYTES: usize = 16 * 1024;
const ROOT_CAUSE_BYTES: usize = 6 * 1024;

/// Cuts a status down to size, and says what was left out.
pub fn fit(status: &mut RecordStatus) {
    fn size(value: &impl serde::Serialize) -> usize {
        serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
    }
    status.message = clip(&one_line(&status.message), 1024);
    let unchecked: BTreeSet<_> = status.unchecked.iter().map(|line| clip(&one_line(line), 300)).collect();
    status.unchecked = unchecked.into_iter().take(8).collect();
    let mut causes = std::mem::take(&mut status.causes);
    // The timeline gives way before the root cause does.
    let over = (size(status) + ROOT_CAUSE_BYTES).saturating_sub(STATUS_BYTES);
    let timeline_bytes = size(&status.timeline).saturating_sub(over);
    super::timeline::trim(&mut status.timeline, timeline_bytes);
    let room = STATUS_BYTES.saturating_sub(size(status)).min(CAUSE_BYTES);
    let places = |causes: &[Cause]| causes.iter().map(|cause| cause.places.len()).sum::<usize>();
    let (all_causes, all_places) = (causes.len(), places(&causes));
    let mut shown = all_places.min(1024);
    while size(&causes) > room && !causes.is_empty() {
        if shown > 16 {
            shown /= 2;
            causes.iter_mut().for_each(|cause| cause.places.truncate(shown));
        } else {
            causes.truncate(causes.len() * 7 / 8);
        }
    }
    if (causes.len(), places(&causes)) != (all_causes, all_places) {
        let (lost_causes, lost_places) =
            (count(all_causes - causes.len(), "cause"), count(all_places - places(&causes), "name"));
        status.omitted =
            Some(format!("{lost_causes} and {lost_places} under where; `unsnag diagnose -o yaml` lists them all"));
    }
    status.causes = causes;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::testing::seeded() })]

        #[test]
        fn any_status_fits_keeps_its_root_cause_and_owns_up(causes in 1usize..60, places in 0usize..600, text in 0usize..900) {
            let cause = |n| Cause::new(format!("{n}").as_str(),  "\"".repeat(text)).seen("e".repeat(text)).at((0..places).map(|n| format!("node-{n}")));
            let whole = RecordStatus { causes: (0..causes).map(cause).collect(), ..RecordStatus::default() };
            let mut status = whole.clone();
            fit(&mut status);
            prop_assert!(serde_json::to_vec(&status).unwrap().len() <= STATUS_BYTES);
            prop_assert_eq!(&status.causes[0].reason, "0");
            prop_assert_eq!(status.omitted.is_some(), status.causes != whole.causes);
        }
    }
}
