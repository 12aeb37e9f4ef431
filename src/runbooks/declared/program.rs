//! A Runbook that has compiled, and what it makes of one object.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    cel::{Evaluator, Expression, Fault, Paths, Related, Scope, with_object},
    pointer::Pointer,
    related::Relation,
};
use crate::{
    api::{Advice, Cause, DeclaredCause, DeclaredRepair, RelatedObjects, RunbookSpec},
    cluster::Kind,
    engine::{Certainty, Followed},
    text::{digest, one_line, quote, redact},
};

const LINES_PER_EXPRESSION: usize = 6;

pub struct Program {
    pub spec: RunbookSpec,
    pub digest: String,
    pub related: Vec<Relation>,
    causes: Vec<CompiledCause>,
    healthy: Option<Expression>,
    /// Why its patch is disruptive.
    pub disruption: Option<&'static str>,
    progress: Option<Expression>,
    pub repair: Option<CompiledRepair>,
    paths: Paths,
}

struct CompiledCause {
    when: Expression,
    since: Option<Expression>,
    evidence: Vec<Expression>,
}

pub struct CompiledRepair {
    unless: Vec<Expression>,
    pub set: Vec<(Pointer, Expression)>,
    verify: Expression,
}

/// Collects every fault, so that one run of `validate` shows them all.
#[derive(Default)]
struct Compiler {
    faults: Vec<Fault>,
    paths: Paths,
    /// The names under `related`.
    related: Vec<String>,
}

impl Compiler {
    fn keep<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.faults.push(fault)).ok()
    }

    fn expression(&mut self, field: &str, source: &str) -> Option<Expression> {
        let compiled =
            Expression::compile(field, source, Scope { has_now: false, related: &self.related }, &mut self.paths);
        self.keep(compiled)
    }

    fn relation(&mut self, index: usize, all: &[RelatedObjects]) -> Relation {
        let (field, declared) = (format!("spec.related[{index}]"), &all[index]);
        let kind = Kind::declared(&declared.kind.api_version, &declared.kind.kind);
        let faults = [
            super::rules::check_target(&kind).err(),
            all[..index]
                .iter()
                .any(|earlier| earlier.alias == declared.alias)
                .then_some("an earlier entry has the same `as`; rename one"),
            (declared.name.is_some() && declared.labels.is_some()).then_some("give name or labels, and not both"),
        ];
        self.faults.extend(faults.into_iter().flatten().map(|why| Fault::new(&field, why)));
        let mut part =
            |name: &str, source: &Option<String>| self.expression(&format!("{field}.{name}"), source.as_ref()?);
        Relation {
            name: declared.alias.clone(),
            kind: kind.into(),
            namespace: part("namespace", &declared.namespace),
            object_name: part("name", &declared.name),
            labels: part("labels", &declared.labels),
        }
    }

    fn cause(&mut self, index: usize, cause: &DeclaredCause) -> Option<CompiledCause> {
        let field = |name: &str| format!("spec.causes[{index}].{name}");
        let when = self.expression(&field("when"), &cause.when);
        let since = cause.since.as_ref().and_then(|source| self.expression(&field("since"), source));
        let evidence = cause.evidence.iter().enumerate();
        let evidence =
            evidence.filter_map(|(at, it)| self.expression(&field(&format!("evidence[{at}]")), it)).collect();
        Some(CompiledCause { when: when?, since, evidence })
    }

    fn repair(&mut self, kind: &Kind, repair: &DeclaredRepair) -> Option<CompiledRepair> {
        let unless = repair.unless.iter().enumerate();
        let unless = unless
            .filter_map(|(at, it)| self.expression(&format!("spec.repair.unless[{at}].when"), &it.when))
            .collect();
        let mut set: Vec<(Pointer, Expression)> = Vec::new();
        for (index, it) in repair.set.iter().enumerate() {
            let field = |name: &str| format!("spec.repair.set[{index}].{name}");
            let pointer = Pointer::allowed(kind, &it.path).and_then(|pointer| {
                let overlaps = set.iter().any(|(earlier, _)| earlier.overlaps(&pointer));
                if overlaps { Err("it overlaps an earlier path") } else { Ok(pointer) }
            });
            let pointer = self.keep(pointer.map_err(|why| Fault::new(&field("path"), why)));
            let value = Expression::compile(
                &field("value"),
                &it.value,
                Scope { has_now: true, related: &self.related },
                &mut self.paths,
            );
            set.extend(pointer.zip(self.keep(value)));
        }
        Some(CompiledRepair { unless, set, verify: self.expression("spec.repair.verify", &repair.verify)? })
    }
}

/// What the causes say of an object.
#[derive(Default)]
pub struct Reading {
    pub causes: Vec<(Cause, Certainty)>,
    pub progress: String,
    /// Whether `healthy` is false. It is not asked while a cause holds.
    pub is_unhealthy: bool,
    /// Of `when`, `since`, `healthy` and `progress`.
    pub failures: Vec<String>,
    /// Whether an expression has failed for want of related objects.
    pub lacks_related: bool,
}

/// What the repair's expressions say of it.
pub struct RepairReading {
    /// The messages of each `unless` that holds.
    pub objections: Result<Vec<String>, String>,
    pub values: Result<Vec<Value>, String>,
    pub is_verified: Result<bool, String>,
    pub lacks_related: bool,
}

impl Program {
    pub fn compile(spec: &RunbookSpec) -> Result<Self, Vec<Fault>> {
        let (kind, mut compiler) = (Kind::declared(&spec.target.api_version, &spec.target.kind), Compiler::default());
        if let Err(why) = super::rules::check_target(&kind) {
            compiler.faults.push(Fault::new("spec.target", why));
        }
        let related = (0..spec.related.len()).map(|index| compiler.relation(index, &spec.related)).collect();
        // The watch on targets goes by it, and reads nothing else.
        let progress = spec.progress.as_ref().and_then(|source| compiler.expression("spec.progress", source));
        compiler.related = spec.related.iter().map(|it| it.alias.clone()).collect();
        let healthy = spec.healthy.as_ref().and_then(|source| compiler.expression("spec.healthy", source));
        let causes = spec.causes.iter().enumerate().filter_map(|(index, it)| compiler.cause(index, it)).collect();
        let repair = spec.repair.as_ref().and_then(|repair| compiler.repair(&kind, repair));
        let disruption = repair.iter().flat_map(|it| &it.set).find_map(|(path, _)| path.disruption(&kind));
        let Compiler { faults, paths, .. } = compiler;
        if !faults.is_empty() {
            return Err(faults);
        }
        Ok(Self {
            spec: spec.clone(),
            digest: digest(&[&json!(spec).to_string()]),
            related,
            causes,
            healthy,
            disruption,
            progress,
            repair,
            paths,
        })
    }

    /// By each name under `related`, which objects it means for this target.
    pub fn followed(&self, object: &Value) -> Vec<(String, Result<Followed, String>)> {
        if self.related.is_empty() {
            return Vec::new();
        }
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
        with_object(&self.paths, object, &Related::new(), Timestamp::UNIX_EPOCH, |evaluator| {
            self.related.iter().map(|it| (it.name.clone(), it.follow(evaluator, namespace))).collect()
        })
    }

    pub fn read(&self, object: &Value, related: &Related) -> Reading {
        let read = |evaluator: &Evaluator| {
            let mut reading = Reading::default();
            for (declared, compiled) in self.spec.causes.iter().zip(&self.causes) {
                match read_cause(evaluator, declared, compiled, object) {
                    Ok(cause) => reading.causes.extend(cause),
                    Err(why) => reading.failures.push(why),
                }
            }
            match self.healthy.as_ref().filter(|_| reading.causes.is_empty()).map(|it| evaluator.truth(it)) {
                Some(Ok(is_healthy)) => reading.is_unhealthy = !is_healthy,
                Some(Err(why)) => reading.failures.push(why),
                None => {}
            }
            // Progress matters only to what may be stuck.
            let may_be_stuck = !reading.causes.is_empty() || reading.is_unhealthy || evaluator.lacks_related();
            match self.progress.as_ref().filter(|_| may_be_stuck).map(|it| evaluator.value(it)) {
                Some(Ok(value)) => reading.progress = digest(&[&value.to_string()]),
                Some(Err(why)) => reading.failures.push(why),
                None => {}
            }
            Reading { lacks_related: evaluator.lacks_related(), ..reading }
        };
        with_object(&self.paths, object, related, Timestamp::UNIX_EPOCH, read)
    }

    pub fn read_repair(&self, object: &Value, related: &Related, now: Timestamp) -> Option<RepairReading> {
        let (declared, compiled) = self.spec.repair.as_ref().zip(self.repair.as_ref())?;
        let read = |evaluator: &Evaluator| {
            let objection = |(when, declared): (&Expression, &crate::api::Unless)| {
                evaluator.truth(when).map(|holds| holds.then(|| declared.message.clone())).transpose()
            };
            RepairReading {
                objections: compiled.unless.iter().zip(&declared.unless).filter_map(objection).collect(),
                values: compiled.set.iter().map(|(_, value)| evaluator.scalar(value)).collect(),
                is_verified: evaluator.truth(&compiled.verify),
                lacks_related: evaluator.lacks_related(),
            }
        };
        Some(with_object(&self.paths, object, related, now, read))
    }
}

fn read_cause(
    evaluator: &Evaluator,
    declared: &DeclaredCause,
    compiled: &CompiledCause,
    object: &Value,
) -> Result<Option<(Cause, Certainty)>, String> {
    if !evaluator.truth(&compiled.when)? {
        return Ok(None);
    }
    let since = compiled.since.as_ref().map(|since| evaluator.time(since)).transpose()?;
    let lines_of = |expression| match evaluator.value(expression) {
        Ok(Value::Array(lines)) => lines,
        Ok(line) => vec![line],
        Err(why) => vec![why.into()],
    };
    let lines = compiled.evidence.iter().flat_map(|it| lines_of(it).into_iter().take(LINES_PER_EXPRESSION));
    let lines = lines
        .filter(|line| !line.is_null())
        .map(|line| line.as_str().map_or_else(|| redact(&line.to_string()), redact));
    let cause = lines
        .filter(|line| !line.is_empty())
        .fold(Cause::new(declared.reason.as_str(), &declared.message), Cause::seen);
    Ok(Some((
        declared.advice.iter().map(|line| Advice::from(with_names(line, object))).fold(cause, Cause::with_advice),
        since.map_or(Certainty::Definite, Certainty::Waiting),
    )))
}

fn with_names(advice: &str, object: &Value) -> String {
    let fill = |advice: String, field: &str| {
        advice.replace(&format!("$({field})"), &quote(object["metadata"][field].as_str().unwrap_or_default()))
    };
    ["namespace", "name"].into_iter().fold(one_line(advice), fill)
}
