//! The `Runbook` kind, as one more runbook of the engine.
//!
//! `program` compiles a spec, with `cel`, `pointer` and `related`, and runs it on an object. `case` decides from the
//! results, and `undo` takes a patch back.

mod case;
mod cel;
mod library;
mod pointer;
mod program;
mod related;
mod rules;
#[cfg(test)]
mod tests;
mod trial;
mod undo;

pub use cel::Fault;
pub use library::library;

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    api::{Journal, Problem, RunbookSpec},
    cluster::{Kind, Meta, ReadError, Reader, Weight, Write, decode},
    engine::{
        Certainty, Depth, GatherRequest, Gathered, Onset, Runbook, RunbookId, Suspicion, Undo, UndoRequest, Watch,
    },
};
use case::DeclaredCase;
use cel::Related;
use program::{Program, Reading, RepairReading};
use undo::{Changes, Patch, PatchJournal};

pub struct DeclaredRunbook {
    name: String,
    pub kind: Rc<Kind>,
    /// `None` for one that is gone or does not compile. It can still undo.
    program: Option<Rc<Program>>,
    last_failure: Rc<RefCell<Option<ExpressionFailure>>>,
}

#[derive(Clone)]
pub struct ExpressionFailure {
    /// As namespace/name.
    pub object: String,
    pub why: String,
    pub at: Timestamp,
}

fn parse(json: &str) -> Result<(Value, Meta), String> {
    let mut object: Value = decode(json)?;
    let meta: Meta = decode(&object["metadata"].to_string())?;
    if let Some(fields) = object["metadata"].as_object_mut() {
        fields.remove("managedFields");
    }
    Ok((object, meta))
}

async fn read(reader: &Reader, kind: &Kind, namespace: &str, name: &str) -> Result<Option<(Value, Meta)>, ReadError> {
    let json = match reader.get_json(kind, namespace, name).await {
        Err(ReadError::NotServed(_)) => None,
        reply => reply?,
    };
    let found = json.map(|json| parse(&json).map_err(ReadError::Malformed)).transpose()?;
    found.iter().for_each(|(_, meta)| reader.note_marker(kind, meta));
    Ok(found)
}

impl DeclaredRunbook {
    pub fn compile(name: &str, spec: &RunbookSpec) -> Result<Self, Vec<Fault>> {
        let kind = Rc::new(Kind::declared(&spec.target.api_version, &spec.target.kind));
        Ok(Self { program: Some(Rc::new(Program::compile(spec)?)), ..Self::absent(name, kind) })
    }

    pub fn absent(name: &str, kind: Rc<Kind>) -> Self {
        Self { name: name.to_owned(), kind, program: None, last_failure: Rc::default() }
    }

    pub fn spec(&self) -> Option<&RunbookSpec> {
        self.program.as_ref().map(|program| &program.spec)
    }

    pub fn has_repair(&self) -> bool {
        self.spec().is_some_and(|spec| spec.repair.is_some())
    }

    pub fn disruption(&self) -> Option<&'static str> {
        self.program.as_ref()?.disruption
    }

    /// Among the objects that its watch has seen.
    pub fn last_failure(&self) -> Option<ExpressionFailure> {
        self.last_failure.borrow().clone()
    }
}

fn note_failure(last: &RefCell<Option<ExpressionFailure>>, meta: &Meta, reading: &Reading) {
    let object = meta.path();
    match reading.failures.first().cloned() {
        Some(why) => drop(last.replace(Some(ExpressionFailure { object, why, at: Timestamp::now() }))),
        None => drop(last.borrow_mut().take_if(|failure| failure.object == object)),
    }
}

fn classify(
    program: &Program,
    last_failure: &RefCell<Option<ExpressionFailure>>,
    json: &str,
) -> Result<Vec<Suspicion>, String> {
    let (object, meta) = parse(json)?;
    let reading = program.read(&object, &Related::new());
    if !reading.lacks_related {
        note_failure(last_failure, &meta, &reading);
    }
    // A cause may hold long before its `since`, as for a sync that is given an hour.
    let not_before = match reading.causes.iter().map(|(_, certainty)| *certainty).min() {
        Some(Certainty::Waiting(since)) if since > Timestamp::now() && !reading.lacks_related => Some(since),
        _ => None,
    };
    let onset = match reading.failures.first().filter(|_| !reading.lacks_related) {
        _ if !reading.causes.is_empty() => not_before.map_or(Onset::Now, Onset::At),
        Some(why) => return Err(why.clone()),
        None if reading.lacks_related => Onset::Unknown,
        None if reading.is_unhealthy => Onset::Earlier,
        None => return Ok(Vec::new()),
    };
    let follows = program.followed(&object).into_iter().filter_map(|(_, followed)| followed.ok()).collect();
    Ok(vec![Suspicion { onset, follows, ..Suspicion::new(Problem::Custom, (meta.uid, reading.progress, not_before)) }])
}

#[async_trait(?Send)]
impl Runbook for DeclaredRunbook {
    fn problem(&self) -> Problem {
        Problem::Custom
    }

    fn id(&self) -> RunbookId {
        RunbookId::custom(&self.name)
    }

    fn watches(&self) -> Vec<Watch> {
        let Some(program) = self.program.clone() else { return Vec::new() };
        let related: BTreeSet<_> = program.related.iter().map(|it| it.kind.clone()).collect();
        let (owner, last_failure) = (format!("{} {}", self.name, program.digest), self.last_failure.clone());
        let mut watch = Watch::on(&self.kind, move |json| classify(&program, &last_failure, json));
        watch.source.owner = owner;
        let of_related: Vec<_> = related.iter().map(|kind| watch.of_related(kind)).collect();
        [vec![watch], of_related].concat()
    }

    fn evidence(&self) -> Vec<&Kind> {
        Vec::new()
    }

    async fn gather(&self, reader: &Reader, request: &GatherRequest) -> Gathered {
        let program =
            self.program.clone().ok_or_else(|| ReadError::Malformed(format!("there is no Runbook {}", self.name)))?;
        let Some((object, meta)) = read(reader, &self.kind, &request.namespace, &request.name).await? else {
            return Ok(None);
        };
        let wants_repair = request.depth > Depth::Diagnose || request.is_named;
        let read_with = |related: &Related| {
            (
                program.read(&object, related),
                wants_repair.then(|| program.read_repair(&object, related, request.now)).flatten(),
            )
        };
        let lacks_related = |reading: &Reading, repair: &Option<RepairReading>| {
            reading.lacks_related || repair.as_ref().is_some_and(|repair| repair.lacks_related)
        };
        let (mut reading, mut repair) = read_with(&Related::new());
        let mut related_pods = None;
        let counts_pods = wants_repair && program.related.iter().any(related::Relation::is_of_pods);
        if lacks_related(&reading, &repair) || counts_pods {
            let (related, failure) = related::read_all(reader, program.followed(&object)).await;
            (reading, repair) = read_with(&related);
            if let Some(error) = failure.filter(|_| lacks_related(&reading, &repair)) {
                return Err(error);
            }
            related_pods = related::ready_pods(&program.related, &related);
            note_failure(&self.last_failure, &meta, &reading);
        }
        for why in &reading.failures {
            let what = format!("{} {} by the Runbook {}", self.kind.name, meta.path(), self.name);
            reader.note_gap(&what, &ReadError::Malformed(why.clone()), Weight::Essential);
        }
        let is_patched = request.journal.read::<PatchJournal>().is_ok_and(|journal| !journal.runbook.is_empty());
        Ok(Some(Box::new(DeclaredCase {
            program,
            kind: self.kind.clone(),
            object,
            meta,
            reading,
            repair,
            related_pods,
            is_patched,
        })))
    }

    async fn undo(&self, reader: &Reader, request: &UndoRequest<'_>, journal: &mut Journal) -> Undo {
        let key = request.key;
        let write = async {
            let Some((object, meta)) = read(reader, &key.kind, &key.namespace, &key.name).await? else {
                return Ok(None);
            };
            // An expired marker of a built-in repair has other values, and is for its own runbook to take back.
            let is_custom = crate::engine::marker::Marker::on(&meta).is_some_and(|it| it.problem == Problem::Custom);
            let changes = if is_custom { request.marker_values::<Changes>(&meta)? } else { None };
            let Some(changes) = changes else { return Ok(None) };
            // The marker is enough if the journal cannot be read.
            let stays = journal.edit(|journal: &mut PatchJournal| {
                let stays = changes.fields.is_empty() || journal.patch == Patch::Stays;
                journal.patch = if stays { Patch::Stays } else { Patch::NotSent };
                stays
            });
            let changes = if stays == Ok(true) { Changes { fields: Vec::new() } } else { changes };
            Ok(Some(Write::patch_meta(&key.kind, &meta, changes.reverse(&object, &meta))))
        };
        Undo::of([write.await])
    }
}
