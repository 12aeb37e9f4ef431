//! Lists each kind of target once, counts what it holds, and picks those that need a closer look.

use std::{collections::BTreeSet, rc::Rc};

use super::{
    Selection,
    gather::{Gatherer, list_once},
    question::Question,
};
use crate::{
    cluster::{
        Ignored, Kind, Meta, Namespace, Object, Query, ReadError, Reader, Resource, Scope, Weight, decode, dump::Tally,
    },
    engine::{Key, Onset, RunbookId, Suspicion, Watch},
    objects::Node,
    runbooks::{Registry, Source, health::Want},
};

struct Scan<'a> {
    reader: &'a Reader,
    runbooks: &'a Registry,
    selection: &'a Selection,
    gatherer: &'a mut Gatherer,
    /// If they have been listed already.
    all_namespaces: Option<&'a [String]>,
    suspects: Vec<Key>,
    /// By kind, namespace and name. Another kind's object may point to one of them.
    left_out: BTreeSet<(Rc<Kind>, String, String)>,
    tally: Tally,
}

/// The suspects are sorted by target.
pub async fn targets(
    reader: &Reader,
    runbooks: &Registry,
    Question { selection, namespace }: &Question,
    gatherer: &mut Gatherer,
) -> (Vec<Key>, Tally) {
    let mut kinds = runbooks.target_kinds().into_iter().chain(gatherer.snapshot.kinds.iter().cloned());
    let is_namespaced = kinds.any(|kind| selection.includes(&kind) && kind.scope != Scope::Cluster);
    let namespaces = if is_namespaced { read_namespaces(reader, namespace).await } else { None };
    let views = namespaces.iter().flatten().filter_map(|json| reader.view::<Namespace>(json).ok());
    gatherer.snapshot.ignored_namespaces =
        views.filter(|it| it.metadata.is_ignored()).map(|it| it.name().to_owned()).collect();
    let all_namespaces = namespaces.as_deref().filter(|_| namespace.is_empty());
    let (suspects, left_out, tally) = Default::default();
    let mut scan = Scan { reader, runbooks, selection, gatherer, all_namespaces, suspects, left_out, tally };
    let mut scanned = BTreeSet::new();
    for (id, watch) in runbooks.watches().filter(|(_, watch)| selection.includes(&watch.target) && !watch.is_of_related)
    {
        // A collected dump has a Runbook's findings in place of its objects.
        let is_collected = reader.is_dump() && reader.is_complete() && !id.name.is_empty();
        if scanned.insert(&watch.source) && !is_collected {
            scan.list(id, watch, namespace).await;
            scan.tally
                .runbooks
                .extend((runbooks.source_of(id) == Some(Source::User)).then(|| watch.source.owner.clone()));
        }
    }
    if !namespace.is_empty() && namespaces.as_ref().is_some_and(Vec::is_empty) && !reader.is_dump() {
        let error = ReadError::Malformed("it does not exist".to_owned());
        reader.note_gap(&format!("the namespace {namespace}"), &error, Weight::Essential);
    }
    let Scan { mut suspects, left_out, tally, .. } = scan;
    suspects.retain(|key| !left_out.contains(&(key.kind.clone(), key.namespace.clone(), key.name.clone())));
    suspects.sort_by(|a, b| (&a.kind, &a.namespace, &a.name, a.id()).cmp(&(&b.kind, &b.namespace, &b.name, b.id())));
    suspects.dedup();
    (suspects, tally)
}

/// As JSON. `None` if they cannot be read. Then nothing is ignored for its namespace's sake, which only reports more.
async fn read_namespaces(reader: &Reader, name: &str) -> Option<Vec<String>> {
    if name.is_empty() {
        let mut all = Vec::new();
        return reader
            .scan(Namespace::KIND, &Query::all(), &mut |json| all.push(json.to_owned()))
            .await
            .ok()
            .map(|()| all);
    }
    let reply = reader.get_json(Namespace::KIND, "", name).await;
    if let Err(error @ ReadError::Forbidden(_)) = &reply {
        reader.note_gap("whether the namespace exists", error, Weight::Optional);
    }
    reply.ok().map(Vec::from_iter)
}

impl Scan<'_> {
    async fn list(&mut self, id: &RunbookId, watch: &Watch, asked: &str) {
        let (reader, kind) = (self.reader, &watch.source.kind);
        let namespace = if kind.scope == Scope::Cluster { "" } else { asked };
        // The same list serves the conventions. A dump has excerpts for them.
        let served = self
            .gatherer
            .snapshot
            .kind(&kind.group, &kind.name)
            .filter(|_| watch.source.field.is_none() && !reader.is_dump());
        let served =
            served.cloned().filter(|it| self.gatherer.snapshot.was_read(&Want::objects(it, namespace)).is_none());
        let known = self.all_namespaces.filter(|_| kind.is_same_as(Namespace::KIND));
        let mut take = |json: &str| {
            self.take(id, watch, json);
            served.iter().for_each(|kind| self.gatherer.take(kind, json));
        };
        let scanned = match reader.serves(&watch.target, namespace).await {
            Ok(true) if known.is_some() => {
                known.into_iter().flatten().for_each(|json| take(json));
                Ok(())
            }
            Ok(true) if kind.is_same_as(Node::KIND) => list_once(reader, kind, &Query::all(), &mut take).await,
            Ok(true) => list_once(reader, kind, &watch.query(namespace), &mut take).await,
            Ok(false) if id.name.is_empty() || reader.is_dump() => return,
            Ok(false) => {
                self.tally.not_served.insert(kind.name.to_string());
                return;
            }
            Err(error) => Err(error),
        };
        served.iter().for_each(|kind| self.gatherer.note(Want::objects(kind, namespace), scanned.clone()));
        let is_optional = self.runbooks.source_of(id) == Some(Source::Library) || watch.is_optional;
        let is_beyond_the_question = self.selection.only.is_none() && (is_optional || namespace != asked);
        match scanned {
            // Whether its kind is even in a namespace is not known.
            Ok(()) if !id.name.is_empty() && self.selection.namespace.is_some() => {}
            Ok(()) => drop(self.tally.checked.entry(self.name_of(&watch.target)).or_default()),
            Err(error) => reader.note_gap(
                &kind.qualified(),
                &error,
                if is_beyond_the_question { Weight::Optional } else { Weight::Essential },
            ),
        }
    }

    /// With its group, where two kinds share a name.
    fn name_of(&self, kind: &Kind) -> String {
        let is_shared = self
            .runbooks
            .watches()
            .any(|(_, watch)| watch.target.name == kind.name && watch.target.group != kind.group);
        if is_shared { format!("{}.{}", kind.name, kind.group) } else { kind.name.to_string() }
    }

    fn take(&mut self, id: &RunbookId, watch: &Watch, json: &str) {
        let (reader, kind) = (self.reader, &watch.source.kind);
        let malformed = |what: &str, why| reader.note_gap(what, &ReadError::Malformed(why), Weight::Essential);
        let meta = match decode::<Object<Ignored, Ignored>>(json) {
            Ok(object) => object.metadata,
            Err(why) => return malformed(&format!("a {}", kind.name), why),
        };
        let is_target = *kind == watch.target;
        if !is_target {
            reader.note_marker(kind, &meta);
        }
        // Whoever asks about one namespace is not told of another one's end, or of a node.
        let is_elsewhere =
            |asked: &String| meta.namespace.is_empty() && !(kind.is_same_as(Namespace::KIND) && meta.name == *asked);
        let is_beside_the_point = !id.name.is_empty()
            && self.selection.only.is_none()
            && self.selection.namespace.as_ref().is_some_and(is_elsewhere);
        if is_beside_the_point || self.selection.name().is_some_and(|name| name != meta.name) {
            return;
        } else if is_target && !self.admit(watch, &meta) {
            self.left_out.insert((kind.clone(), meta.namespace, meta.name));
            return;
        }
        let suspicions = (watch.classify)(json).unwrap_or_else(|why| {
            let by = if id.name.is_empty() { String::new() } else { format!(" by the {id}") };
            malformed(&format!("{} {}{by}", kind.name, meta.path()), why);
            Vec::new()
        });
        let now = self.gatherer.snapshot.now;
        // A Runbook's cause that is not due yet still leaves its target unsettled.
        let is_to_come = |it: &Suspicion| id.name.is_empty() && matches!(it.onset, Onset::At(onset) if onset > now);
        for suspicion in suspicions.into_iter().filter(|it| !is_to_come(it)) {
            let (namespace, name) = (meta.namespace.clone(), meta.name.clone());
            if is_target {
                reader.keep(kind, &namespace, &name, Some(json.to_owned()));
            }
            let id = RunbookId { problem: suspicion.problem, name: id.name.clone() };
            self.suspects.push(Key::new(id, watch.target.clone(), &namespace, &name));
        }
    }

    /// Counts a target, and returns whether it is to be diagnosed.
    fn admit(&mut self, watch: &Watch, meta: &Meta) -> bool {
        let kind = &watch.target;
        if self.selection.selector.as_ref().is_some_and(|selector| !selector.matches(&meta.labels)) {
            return false;
        }
        let is_ignored = self.selection.name().is_none()
            && (meta.is_ignored() || self.gatherer.snapshot.ignored_namespaces.contains(&meta.namespace));
        let name = self.name_of(kind);
        // Several Runbooks may look at one kind.
        let mut of_kind = self.runbooks.watches().map(|(_, it)| it).filter(|it| it.target.is_same_as(kind));
        let is_first_look = of_kind.next().is_some_and(|first| first.source == watch.source);
        *(if is_ignored { &mut self.tally.ignored } else { self.tally.checked.entry(name).or_default() }) +=
            usize::from(is_first_look);
        !is_ignored
    }
}
