//! Whose a marker is, and for how long.

use super::*;
use crate::{
    engine::Identity,
    testing::{managing, time},
};

fn switched_by_fix() -> Harness {
    let mut fix = world().repair(Action::RollingUpdate, "");
    fix.identity = Identity::Fix("laptop".to_owned());
    assert_eq!(fix.run(), SWITCHES);
    fix
}

#[test]
fn a_marker_that_a_restore_has_copied_is_still_undone() {
    let strategy = "spec updateStrategy type";
    for (fields, expected) in [
        (&[strategy, "metadata annotations unsnag.dev/undo"][..], "OnDelete"),
        // Whoever holds the strategy and not our marker has chosen it.
        (&[strategy], "RollingUpdate"),
    ] {
        let restored =
            switched().world.with(&format!("{KEY} {{metadata: {{uid: restored}}}}; {KEY} {}", managing(fields)));
        let mut repair = restored.repair(Action::RollingUpdate, "");
        assert_eq!(repair.undo(), "patch DaemonSet");
        let spec = &repair.world.get(KEY)["spec"];
        assert_eq!(spec["updateStrategy"]["type"], expected);
        assert!(spec["minReadySeconds"].is_null() && marker(&repair.world).is_none());
    }
}

#[test]
fn fix_renews_its_marker_and_an_operator_s_never_expires() {
    let mut fix = switched_by_fix();
    for (clock, expected, expires) in
        [("10:00:29", "acting", "10:02:00"), ("10:00:30", SWITCHES, "10:02:30"), ("10:02:29", SWITCHES, "10:04:29")]
    {
        assert_eq!(fix.at(clock).run(), expected, "{clock}");
        assert_eq!(marker(&fix.world).unwrap().expires, Some(time(expires)));
    }
    assert_eq!(fix.undo(), "patch DaemonSet");
    assert!(is_undone(&fix.world), "a renewal keeps the old values");

    let mut operator = switched();
    assert_eq!(operator.at("10:05:00").run(), "acting");
    assert_eq!(marker(&operator.world).unwrap().expires, None);
}

#[test]
fn another_install_undoes_a_marker_only_once_it_has_expired() {
    for (left, clock, expected) in [
        (switched_by_fix(), "10:01:59", "no record"),
        (switched_by_fix(), "10:02:00", "patch DaemonSet, ObserveMode"),
        (switched(), "23:00:00", "no record"),
    ] {
        let mut other = left.world.repair(Action::RollingUpdate, "mode: Observe");
        other.identity = Identity::Operator("there".to_owned());
        assert_eq!(other.at(clock).run(), expected, "{clock}");
        assert_eq!(is_undone(&other.world), expected != "no record");
    }
}
