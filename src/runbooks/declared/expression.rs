//! One CEL expression: compiled within limits.
//!
//! The `cel` crate has no cost limit, so each loop gets a call that counts its steps. Field selection is turned into
//! indexing, which the crate gets right: its own gives `false` for a field of a scalar, and fails on an absent `.?field`.

use std::{collections::BTreeSet, panic::catch_unwind};

use cel::{
    IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
    parser::Parser,
};

use crate::text::{clip, one_line};

const LONGEST: usize = 2048;
const DEEPEST: u16 = 32;
/// The parser's own limit does not count a chain of operators or fields, and running one takes stack.
const LONGEST_CHAIN: usize = 64;
const PATH_DEPTH: usize = 4;
const MOST_NESTED_LOOPS: usize = 2;
const MOST_VARIABLE_USES: usize = 64;

pub const STEP: &str = "@step";
pub const PATTERN: &str = "@pattern";
pub const BOUNDED: &str = "@bounded";
#[rustfmt::skip]
const FUNCTIONS: [&str; 31] = [
    "contains", "size", "max", "min", "startsWith", "endsWith", "string", "bytes", "double", "int", "uint", "none", "of",
    "ofNonZeroValue", "value", "hasValue", "or", "orValue", "matches", "duration", "timestamp", "getFullYear", "getMonth",
    "getDayOfYear", "getDayOfMonth", "getDate", "getDayOfWeek", "getHours", "getMinutes", "getSeconds", "getMilliseconds",
];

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

    fn pointing_at(self, source: &str, word: &str) -> Self {
        let is_whole = |line: &str, at: usize| {
            let around = [line[..at].chars().next_back(), line[at + word.len()..].chars().next()];
            around.into_iter().flatten().all(|c| !c.is_alphanumeric() && c != '_')
        };
        let find =
            |line: &str| Some((line.to_owned(), line.match_indices(word).find(|(at, _)| is_whole(line, *at))?.0));
        match source.lines().find_map(find) {
            Some((line, at)) => Self { column: Some(line[..at].chars().count() + 1), line, ..self },
            None => self,
        }
    }
}

/// The first few field names of each path into `object`. An empty one stands for the whole.
pub type Paths = BTreeSet<Vec<String>>;

pub struct Expression {
    pub field: String,
    pub source: String,
    pub tree: IdedExpr,
}

impl Expression {
    /// `paths` gains the parts of the object that it reads.
    pub fn compile(field: &str, source: &str, variables: &[&str], paths: &mut Paths) -> Result<Self, Fault> {
        if source.chars().count() > LONGEST {
            return Err(Fault::new(field, format!("it is longer than {LONGEST} characters")));
        }
        let parse = || Parser::new().enable_optional_syntax(true).max_recursion_depth(DEEPEST).parse(source);
        let parsed = catch_unwind(parse).map_err(|_| Fault::new(field, "it cannot be parsed"))?;
        let mut tree = parsed.map_err(|errors| {
            let Some(error) = errors.errors.first() else { return Fault::new(field, "it cannot be parsed") };
            let line = usize::try_from(error.pos.0 - 1).ok().and_then(|number| source.lines().nth(number));
            let fault = Fault::new(field, clip(&one_line(&error.msg), 300));
            Fault { column: line.and(error.pos.1.try_into().ok()), line: line.unwrap_or_default().to_owned(), ..fault }
        })?;
        let scope = variables.iter().map(|name| (*name).to_owned()).collect();
        let mut rewriter = Rewriter { field, source, paths, scope, loops: 0, uses: 0, depth: 0 };
        rewriter.rewrite(&mut tree)?;
        Ok(Self { field: field.to_owned(), source: source.to_owned(), tree })
    }
}

struct Rewriter<'a> {
    field: &'a str,
    source: &'a str,
    paths: &'a mut Paths,
    scope: Vec<String>,
    loops: usize,
    uses: usize,
    depth: usize,
}

fn call(name: &str, args: Vec<IdedExpr>) -> Expr {
    Expr::Call(CallExpr { func_name: name.to_owned(), target: None, args })
}

fn wrap(name: &str, node: &mut IdedExpr) {
    *node = IdedExpr { id: node.id, expr: call(name, vec![std::mem::take(node)]) };
}

/// The operand and the name, for `a.b`, `a.?b` and `a['b']`.
fn selection(expr: &Expr) -> Option<(&Expr, &str)> {
    match expr {
        Expr::Select(select) => Some((&select.operand.expr, &select.field)),
        Expr::Call(CallExpr { func_name, args, .. })
            if [operators::OPT_SELECT, operators::INDEX, operators::OPT_INDEX].contains(&func_name.as_str()) =>
        {
            let [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(name)), .. }] = &args[..] else {
                return None;
            };
            Some((&operand.expr, name.inner()))
        }
        _ => None,
    }
}

fn path_into_object(expr: &Expr) -> Option<Vec<String>> {
    if matches!(expr, Expr::Ident(name) if name == "object") {
        return Some(Vec::new());
    }
    let (operand, name) = selection(expr)?;
    Some([path_into_object(operand)?, vec![name.to_owned()]].concat())
}

impl Rewriter<'_> {
    fn rewrite(&mut self, node: &mut IdedExpr) -> Result<(), Fault> {
        self.rewrite_within(node, false)
    }

    /// `is_in_path` says that a longer path, of which this is the start, has been noted.
    fn rewrite_within(&mut self, node: &mut IdedExpr, is_in_path: bool) -> Result<(), Fault> {
        self.depth += 1;
        if self.depth > LONGEST_CHAIN {
            return Err(Fault::new(self.field, format!("it chains or nests more than {LONGEST_CHAIN} operations")));
        }
        let path = path_into_object(&node.expr);
        let is_path = path.is_some();
        self.paths.extend(path.filter(|_| !is_in_path).map(|path| path.into_iter().take(PATH_DEPTH).collect()));
        match &mut node.expr {
            Expr::Literal(_) => {}
            Expr::Ident(name) => self.note_variable(name)?,
            Expr::Select(select) => {
                self.rewrite_within(&mut select.operand, is_path)?;
                if !select.test {
                    let name = IdedExpr {
                        id: node.id,
                        expr: Expr::Literal(LiteralValue::String(select.field.as_str().into())),
                    };
                    node.expr = call(operators::INDEX, vec![std::mem::take(&mut *select.operand), name]);
                }
            }
            Expr::Call(CallExpr { func_name, target, args }) => {
                let is_operator = !func_name.starts_with(char::is_alphabetic);
                if !is_operator && !FUNCTIONS.contains(&func_name.as_str()) {
                    return Err(Fault::new(self.field, format!("there is no function {func_name}"))
                        .pointing_at(self.source, func_name));
                } else if ["min", "max"].contains(&func_name.as_str()) && target.is_some() {
                    return Err(
                        Fault::new(self.field, format!("write {func_name}(list)")).pointing_at(self.source, func_name)
                    );
                } else if func_name == operators::OPT_SELECT {
                    *func_name = operators::OPT_INDEX.to_owned();
                }
                for operand in target.as_deref_mut().into_iter().chain(args.iter_mut()) {
                    self.rewrite_within(operand, is_path)?;
                }
                if let Some(pattern) = args.last_mut().filter(|_| func_name == "matches") {
                    wrap(PATTERN, pattern);
                }
            }
            Expr::List(list) => list.elements.iter_mut().try_for_each(|element| self.rewrite(element))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else { return Err(self.unsupported()) };
                    self.rewrite(&mut entry.key)?;
                    self.rewrite(&mut entry.value)?;
                }
            }
            Expr::Comprehension(it) => {
                self.rewrite(&mut it.iter_range)?;
                self.loops += 1;
                if self.loops > MOST_NESTED_LOOPS {
                    return Err(Fault::new(
                        self.field,
                        format!("loops may be nested {MOST_NESTED_LOOPS} deep at most"),
                    ));
                }
                let outer = self.scope.len();
                self.scope.extend([it.iter_var.clone(), it.accu_var.clone()].into_iter().chain(it.iter_var2.clone()));
                for part in [&mut it.accu_init, &mut it.loop_cond, &mut it.loop_step, &mut it.result] {
                    self.rewrite(part)?;
                }
                self.scope.truncate(outer);
                self.loops -= 1;
                wrap(BOUNDED, &mut it.iter_range);
                wrap(STEP, &mut it.loop_cond);
            }
            Expr::Struct(_) | Expr::Unspecified => return Err(self.unsupported()),
        }
        self.depth -= 1;
        Ok(())
    }

    fn unsupported(&self) -> Fault {
        Fault::new(self.field, "struct literals are not supported")
    }

    fn note_variable(&mut self, name: &str) -> Result<(), Fault> {
        self.uses += usize::from(!name.starts_with('@'));
        let fault = match name {
            _ if self.uses > MOST_VARIABLE_USES => format!("it uses variables more than {MOST_VARIABLE_USES} times"),
            _ if name == "optional" || self.scope.iter().any(|known| known == name) => return Ok(()),
            "now" => "only the values under `set` have `now`".to_owned(),
            _ => format!("there is no variable {name}; the target is `object`"),
        };
        Err(Fault::new(self.field, fault).pointing_at(self.source, name))
    }
}
