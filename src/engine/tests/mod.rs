//! The engine's parts by tables, and its whole loop on a stalled DaemonSet.

mod markers;
mod rings;
mod settle;
mod subject;
mod undo;
mod unreadable;

use crate::{
    api::{Action, Problem, UNDO_ANNOTATION},
    engine::marker::Marker,
    testing::{
        Harness, World,
        daemon_set::{KEY, SAME_IMAGE, stalled},
    },
};

const SWITCHES: &str = "patch DaemonSet, acting";

fn world() -> World {
    World::new(Problem::OnDeleteRolloutStalled, KEY, &[]).with(&stalled(2)).with(SAME_IMAGE)
}

/// A repair that has switched the DaemonSet to RollingUpdate.
fn switched() -> Harness {
    let mut repair = world().repair(Action::RollingUpdate, "");
    assert_eq!(repair.run(), SWITCHES);
    repair
}

fn marker(world: &World) -> Option<Marker> {
    world.get(KEY)["metadata"]["annotations"][UNDO_ANNOTATION].as_str().map(|text| Marker::parse(text).unwrap())
}

fn is_undone(world: &World) -> bool {
    marker(world).is_none() && world.get(KEY)["spec"] == self::world().get(KEY)["spec"]
}
