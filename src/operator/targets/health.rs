//! What a watch says of a target in a managed cluster. Pure.

use std::rc::Rc;

use jiff::Timestamp;

use crate::{
    api::Problem,
    engine::{Onset, Suspicion, gate::Look},
    objects::RolloutState,
    runbooks::replace::fields_of,
};

/// One watch event, or one line of a list.
pub struct Seen<'a> {
    pub uid: &'a str,
    pub version: &'a str,
    /// `None` if the object could not be classified.
    pub suspicions: Option<&'a [Suspicion]>,
    /// `None` if it is no workload.
    pub rollout: Option<RolloutState>,
}

impl<'a> Seen<'a> {
    pub fn of(
        kind: &crate::cluster::Kind,
        object: &'a crate::cluster::Watched,
        suspicions: Option<&'a [Suspicion]>,
    ) -> Self {
        let rollout = RolloutState::of(kind, object.json).transpose();
        Self {
            uid: &object.uid,
            version: &object.version,
            suspicions: suspicions.filter(|_| rollout.is_ok()),
            rollout: rollout.unwrap_or_default(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetHealth {
    uid: String,
    pub version: String,
    /// The id of its template.
    pub template: String,
    pub images: String,
    pub has_no_pods: bool,
    pub is_complete: bool,
    /// Whether it is healthy but for pods of an old revision.
    pub is_available: bool,
    pub is_healthy: bool,
    /// The ids of the last two templates that were healthy on all pods.
    pub ran_healthy: Vec<String>,
}

/// The latest inspection of a target.
pub struct Inspected {
    /// What the watch said before it.
    pub version: String,
    pub template: String,
    pub look: Rc<Look>,
}

impl TargetHealth {
    pub fn next(earlier: Option<&Self>, seen: Seen, now: Timestamp) -> Self {
        let shows = |suspicion: &&Suspicion| match suspicion.onset {
            Onset::Now | Onset::Earlier => true,
            Onset::At(onset) => onset <= now,
            Onset::Hidden | Onset::Unknown => false,
        };
        let problems: Vec<_> = seen.suspicions.unwrap_or_default().iter().filter(shows).map(|it| it.problem).collect();
        let is_stall =
            |it: &Problem| matches!(it, Problem::OnDeleteRolloutStalled | Problem::StatefulSetRolloutStalled);
        let rollout = seen.rollout.as_ref();
        let is_available =
            seen.suspicions.is_some() && problems.iter().all(is_stall) && rollout.is_none_or(|it| it.is_available);
        let (is_complete, has_no_pods) =
            (rollout.is_none_or(|it| it.is_complete), rollout.is_some_and(|it| it.wanted_pods == 0));
        let is_healthy = is_available && problems.is_empty() && is_complete;
        let fields = rollout.map(|it| fields_of(&it.template)).unwrap_or_default();
        let (template, earlier) = (fields.id(), earlier.filter(|earlier| earlier.uid == seen.uid));
        let mut ran_healthy = earlier.map(|earlier| earlier.ran_healthy.clone()).unwrap_or_default();
        // What it goes back from is no place to return to.
        match ran_healthy.iter().position(|id| *id == template) {
            Some(at) => ran_healthy.truncate(at + 1),
            None if is_healthy && !has_no_pods => {
                ran_healthy = ran_healthy.pop().into_iter().chain([template.clone()]).collect()
            }
            None => {}
        }
        let (uid, version, images) = (seen.uid.to_owned(), seen.version.to_owned(), fields.image_names());
        Self { uid, version, template, images, has_no_pods, is_complete, is_available, is_healthy, ran_healthy }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{time, yaml};

    #[test]
    fn only_a_template_that_ran_healthy_and_was_not_left_behind_is_one_to_return_to() {
        let mut health = None;
        for (image, is_complete, is_a_return) in [
            ("v1", true, true),
            ("v2", false, false),
            ("v1", true, true),
            ("v2", false, false),
            ("v2", true, true),
            ("v3", true, true),
            ("v1", false, false),
            ("v2", false, true),
            ("v3", false, false),
        ] {
            let template = yaml(&format!("spec: {{containers: [{{name: a, image: {image}}}]}}"));
            let rollout = Some(RolloutState { template, wanted_pods: 3, is_available: true, is_complete });
            let seen = Seen { uid: "u", version: "", suspicions: Some(&[]), rollout };
            let next = TargetHealth::next(health.as_ref(), seen, time("10:00:00"));
            assert_eq!(next.ran_healthy.contains(&next.template), is_a_return, "{image}");
            health = Some(next);
        }
    }

    #[test]
    fn what_cannot_be_classified_is_not_healthy() {
        let seen = Seen { uid: "u", version: "1", suspicions: None, rollout: None };
        assert!(!TargetHealth::next(None, seen, time("10:00:00")).is_available);
    }
}
