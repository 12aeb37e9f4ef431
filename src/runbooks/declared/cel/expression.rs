//! One expression, parsed within limits.

use std::{collections::BTreeSet, panic::catch_unwind};

use cel::IdedExpr;

use super::{functions::ENV, rewrite::rewrite};
use crate::text::{clip, one_line};

const LONGEST: usize = 2048;
/// It counts brackets, and chains of operators or fields.
const DEEPEST: u16 = 64;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}{}: {message}", column.map_or(String::new(), |column| format!(", column {column}")))]
pub struct Fault {
    /// Such as `spec.causes[0].when`.
    pub field: String,
    pub message: String,
    /// From 1, in `line`.
    pub column: Option<usize>,
    pub line: String,
}

impl Fault {
    pub fn new(field: &str, message: impl Into<String>) -> Self {
        Self { field: field.to_owned(), message: message.into(), column: None, line: String::new() }
    }

    pub(super) fn pointing_at(self, source: &str, word: &str) -> Self {
        let is_whole = |line: &str, at: usize| {
            let around = [line[..at].chars().next_back(), line[at + word.len()..].chars().next()];
            around.into_iter().flatten().all(|c| !c.is_alphanumeric() && c != '_')
        };
        let find =
            |line: &str| Some((line.to_owned(), line.match_indices(word).find(|(at, _)| is_whole(line, *at))?.0));
        match source.lines().filter(|_| !word.is_empty()).find_map(find) {
            Some((line, at)) => Self { column: Some(line[..at].chars().count() + 1), line, ..self },
            None => self,
        }
    }
}

/// The first few field names of each path into `object`. An empty one stands for the whole.
pub type Paths = BTreeSet<Vec<String>>;

/// What an expression may use beside `object`.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub has_now: bool,
    /// The names under `related`.
    pub related: &'a [String],
}

pub struct Expression {
    pub field: String,
    pub source: String,
    pub(super) tree: IdedExpr,
    /// The names under `related` that it uses.
    pub(super) related: Vec<String>,
}

impl Expression {
    /// `paths` gains the parts of the object that it reads.
    pub fn compile(field: &str, source: &str, scope: Scope, paths: &mut Paths) -> Result<Self, Fault> {
        if source.chars().count() > LONGEST {
            return Err(Fault::new(field, format!("it is longer than {LONGEST} characters")));
        }
        let parse = || ENV.parser().max_recursion_depth(DEEPEST).parse(source);
        let parsed = catch_unwind(parse).map_err(|_| Fault::new(field, "it cannot be parsed"))?;
        let mut tree = parsed.map_err(|errors| {
            let Some(error) = errors.errors.first() else { return Fault::new(field, "it cannot be parsed") };
            let line = usize::try_from(error.pos.0 - 1).ok().and_then(|number| source.lines().nth(number));
            let fault = Fault::new(field, clip(&one_line(&error.msg), 300));
            Fault { column: line.and(error.pos.1.try_into().ok()), line: line.unwrap_or_default().to_owned(), ..fault }
        })?;
        let related = rewrite(&mut tree, scope, paths)
            .map_err(|refusal| Fault::new(field, refusal.message).pointing_at(source, &refusal.word))?;
        Ok(Self { field: field.to_owned(), source: source.to_owned(), tree, related })
    }
}
