//! Follows each object's leads to the root of its trouble. Pure.

use std::{collections::HashSet, rc::Rc};

use crate::{
    api::{Cause, Chain, Root},
    objects::messages::Reason,
    runbooks::health::{Id, Lead, Level, Link, Snapshot},
};

const LONGEST_CHAIN: usize = 16;
/// Bounds the work for one symptom, as under an owner of thousands.
const MOST_VISITS: usize = 2000;

/// From an object to its root.
#[derive(Clone)]
pub struct Path {
    /// The root is the last. It is empty if the object is its own root.
    pub steps: Vec<Id>,
    /// What is wrong at the end.
    cause: Rc<Cause>,
    /// `None` where the root is healthy, and only blamed.
    pub level: Option<Level>,
    explains: bool,
    /// The position of the first object's cause that it comes from.
    pub first_cause: Option<usize>,
}

impl Path {
    fn after(mut self, lead: &Lead) -> Self {
        self.steps.splice(..0, lead.via.iter().chain([&lead.to]).cloned());
        Self { first_cause: lead.cause, ..self }
    }

    /// Such a pod often waits for another of the same owner, which then has the better account.
    fn ends_in_a_wait(&self) -> bool {
        [Reason::InitContainerWaiting, Reason::ReadinessProbeFailed].iter().any(|reason| self.cause.is(*reason))
    }

    pub fn chain(&self, snapshot: &Snapshot) -> Chain {
        let Some((root, via)) = self.steps.split_last() else { return Chain::default() };
        Chain {
            via: via.iter().map(|id| snapshot.reference_to(id)).collect(),
            root: Some(Root { object: snapshot.reference_to(root), cause: Cause::clone(&self.cause) }),
        }
    }
}

struct Search<'a> {
    snapshot: &'a Snapshot,
    visited: HashSet<Id>,
}

/// `None` if the object has no trouble, and leads to none.
pub fn follow(snapshot: &Snapshot, id: &Id) -> Option<Path> {
    let search = |id: &Id| Search { snapshot, visited: HashSet::from([id.clone()]) }.from(id, false, 0);
    // A search never comes back to where it began, so in a cycle each member finds another for its root.
    let mut paths = vec![(id.clone(), search(id)?)];
    while let Some(end) = paths.last().and_then(|(_, path)| path.steps.last().filter(|_| path.level.is_some())).cloned()
    {
        if let Some(first) = paths.iter().position(|(start, _)| *start == end) {
            // All members agree on the least of them.
            let members = paths.iter().skip(first).flat_map(|(_, path)| &path.steps);
            let root = members.filter(|id| snapshot.trouble(id).is_some_and(|it| it.level.is_own())).min()?.clone();
            return ended_at(snapshot, id, &root, joined(paths)?);
        }
        match search(&end) {
            Some(path) if !path.steps.is_empty() && paths.len() < LONGEST_CHAIN => paths.push((end, path)),
            _ => break,
        }
    }
    joined(paths)
}

fn joined(paths: Vec<(Id, Path)>) -> Option<Path> {
    let join = |first: Path, next: Path| Path {
        steps: [first.steps, next.steps].concat(),
        first_cause: first.first_cause,
        ..next
    };
    paths.into_iter().map(|(_, path)| path).reduce(join)
}

fn ended_at(snapshot: &Snapshot, start: &Id, root: &Id, path: Path) -> Option<Path> {
    let length = if root == start { 0 } else { path.steps.iter().position(|id| id == root)? + 1 };
    Some(Path { steps: path.steps[..length].to_vec(), first_cause: path.first_cause, ..itself(snapshot, root)? })
}

fn itself(snapshot: &Snapshot, id: &Id) -> Option<Path> {
    let trouble = snapshot.trouble(id).filter(|trouble| trouble.level.is_own())?;
    let cause = Rc::new(trouble.causes.first()?.clone());
    Some(Path { steps: Vec::new(), cause, level: Some(trouble.level), explains: trouble.explains, first_cause: None })
}

impl Search<'_> {
    /// The path that ends in the best account of what went wrong.
    fn from(&mut self, id: &Id, is_reached_as_owned: bool, depth: usize) -> Option<Path> {
        let (trouble, itself) = (self.snapshot.trouble(id), itself(self.snapshot, id));
        let explains = itself.as_ref().is_some_and(|itself| itself.explains);
        let (mut mere_wait, mut vague) = (None, None);
        for lead in self.snapshot.leads(id, trouble.as_deref(), is_reached_as_owned) {
            let blamed = |cause: &Rc<Cause>| Path {
                steps: Vec::new(),
                cause: cause.clone(),
                level: None,
                explains: true,
                first_cause: None,
            };
            let is_spent = depth >= LONGEST_CHAIN || self.visited.len() >= MOST_VISITS;
            if is_spent
                || ((explains || mere_wait.is_some()) && matches!(lead.link, Link::Otherwise))
                || !self.visited.insert(lead.to.clone())
            {
                continue;
            } else if let Link::EndsAt(cause) = &lead.link {
                return Some(blamed(cause).after(&lead));
            }
            match (&lead.link, self.from(&lead.to, matches!(lead.link, Link::Owns), depth + 1)) {
                (Link::Blames(cause), None) => return Some(blamed(cause).after(&lead)),
                (Link::Needs | Link::Blames(_), Some(path)) => {
                    return Some(Path { explains: path.explains || explains, ..path }.after(&lead));
                }
                (Link::Hints | Link::Owns, Some(path)) if path.explains && path.ends_in_a_wait() => {
                    mere_wait = mere_wait.or(Some(path.after(&lead)));
                }
                (Link::Hints | Link::Owns, Some(path)) if path.explains => return Some(path.after(&lead)),
                (Link::Hints | Link::Owns, Some(path)) => vague = vague.or(Some(path.after(&lead))),
                (Link::Otherwise, Some(path)) if path.explains && !self.goes_down(&lead.to, &path) => {
                    return Some(path.after(&lead));
                }
                _ => {}
            }
        }
        mere_wait.or(if explains { itself } else { vague.or(itself) })
    }

    /// An owner that is troubled by one of its objects is not what troubles another.
    fn goes_down(&self, owner: &Id, path: &Path) -> bool {
        let next = path.steps.first().and_then(|id| self.snapshot.read_item(id));
        next.is_some_and(|next| self.snapshot.ancestors(next).any(|ancestor| ancestor.id == *owner))
    }
}
