//! Goes through a parsed expression once. It refuses what would not give Kubernetes' value, puts in our own functions,
//! and has the meter charge for what can grow.

use std::mem::take;

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, operators},
};

use super::{
    expression::{Paths, Scope},
    functions::{self, IN_UTC, OF_THE_CRATE},
    meter::{SIZED, SQUARED},
    patterns, types,
};

/// `related.claim` becomes a variable whose name begins so.
pub const RELATED: &str = "@related_";

const PATH_DEPTH: usize = 4;
const NAMESPACES: [&str; 4] = ["optional", "sets", "strings", "ip"];
const TYPE_NAMES: [&str; 10] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

pub struct Refusal {
    pub message: String,
    /// The word to point at, if there is one.
    pub word: String,
}

fn refuse<T>(word: &str, message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal { message: message.into(), word: word.to_owned() })
}

/// Returns the names under `related` that it uses.
pub fn rewrite(tree: &mut IdedExpr, scope: Scope, paths: &mut Paths) -> Result<Vec<String>, Refusal> {
    let mut rewriter = Rewriter { scope, paths, related: Vec::new(), loops: Vec::new() };
    rewriter.node(tree, false).map(|()| rewriter.related)
}

struct Rewriter<'a> {
    scope: Scope<'a>,
    paths: &'a mut Paths,
    related: Vec<String>,
    /// The variables of each loop around the node in hand, the innermost last.
    loops: Vec<Vec<String>>,
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn call(name: &str, target: Option<IdedExpr>, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: name.to_owned(), target: target.map(Box::new), args }))
}

fn wrap(name: &str, node: &mut IdedExpr) {
    *node = call(name, None, vec![take(node)]);
}

fn literal_text(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}

/// The variable and the fields of `a.b`, `a.?b`, `a['b']` and any chain of those.
fn path_of(expr: &Expr) -> Option<Vec<String>> {
    let (operand, name) = match expr {
        Expr::Ident(name) => return Some(vec![name.clone()]),
        Expr::Select(select) => (&select.operand.expr, select.field.as_str()),
        Expr::Call(CallExpr { func_name, args, .. })
            if [operators::OPT_SELECT, operators::INDEX, operators::OPT_INDEX].contains(&func_name.as_str()) =>
        {
            (&args.first()?.expr, literal_text(args.get(1)?)?)
        }
        _ => return None,
    };
    Some([path_of(operand)?, vec![name.to_owned()]].concat())
}

/// The crate works out the argument of `or` and `orValue` even where it is not needed, and fails if that does.
fn only_if_needed(optional: IdedExpr, otherwise: IdedExpr, is_unwrapped: bool) -> IdedExpr {
    const BOUND: &str = "@optional";
    let bound = || node(Expr::Ident(BOUND.to_owned()));
    let present = if is_unwrapped { call("value", Some(bound()), Vec::new()) } else { bound() };
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Expr::List(ListExpr::default())),
        iter_var: "@unused".to_owned(),
        iter_var2: None,
        accu_var: BOUND.to_owned(),
        accu_init: optional,
        loop_cond: bound(),
        loop_step: bound(),
        result: call(
            operators::CONDITIONAL,
            None,
            vec![call("hasValue", Some(bound()), Vec::new()), present, otherwise],
        ),
    })))
}

impl Rewriter<'_> {
    fn is_local(&self, name: &str) -> bool {
        self.loops.iter().flatten().any(|local| local == name)
    }

    /// `is_in_path` says that a longer path, of which this is the start, has been dealt with.
    fn node(&mut self, node: &mut IdedExpr, is_in_path: bool) -> Result<(), Refusal> {
        // The crate copies the value at each optional step of a path.
        let (path, is_copied) = (path_of(&node.expr), types::type_of(&node.expr) == Some(types::Type::Optional));
        match &mut node.expr {
            Expr::Literal(_) => {}
            Expr::Ident(name) => self.variable(name)?,
            Expr::Select(select)
                if !select.test
                    && select.operand.expr == Expr::Ident("related".to_owned())
                    && !self.is_local("related") =>
            {
                node.expr = self.related(&select.field)?;
            }
            Expr::Select(select) => self.node(&mut select.operand, path.is_some())?,
            Expr::Call(it) => *node = self.call(take(it), path.is_some())?,
            Expr::List(list) => list.elements.iter_mut().try_for_each(|element| self.node(element, false))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else { return refuse("", NO_STRUCTS) };
                    self.node(&mut entry.key, false)?;
                    self.node(&mut entry.value, false)?;
                }
            }
            Expr::Comprehension(it) => self.comprehension(it)?,
            Expr::Struct(_) | Expr::Unspecified => return refuse("", NO_STRUCTS),
        }
        if let Some((variable, fields)) =
            path.as_ref().filter(|_| !is_in_path || is_copied).and_then(|path| path.split_first())
        {
            self.paths.extend(
                (variable == "object" && !is_in_path).then(|| fields.iter().take(PATH_DEPTH).cloned().collect()),
            );
            // Each step of a loop reads it anew. The loop's own variables are paid for with its range.
            if self.loops.last().is_some_and(|own| !own.contains(variable)) && !variable.starts_with('@') {
                wrap(SIZED, node);
            }
        }
        Ok(())
    }

    fn variable(&self, name: &str) -> Result<(), Refusal> {
        match name {
            _ if name == "object" || self.is_local(name) || TYPE_NAMES.contains(&name) => Ok(()),
            "now" if self.scope.has_now => Ok(()),
            "now" => refuse(name, "only the values under `set` have `now`"),
            "related" if !self.scope.related.is_empty() => refuse(name, "write related.NAME, which is always a list"),
            _ => refuse(name, format!("there is no variable {name}; the target is `object`")),
        }
    }

    fn related(&mut self, name: &str) -> Result<Expr, Refusal> {
        self.related.push(name.to_owned());
        match self.scope.related.iter().any(|known| known == name) {
            true => Ok(Expr::Ident(format!("{RELATED}{name}"))),
            false => refuse(name, format!("nothing under spec.related that this field can use is called {name}")),
        }
    }

    fn comprehension(&mut self, it: &mut ComprehensionExpr) -> Result<(), Refusal> {
        self.node(&mut it.iter_range, false)?;
        self.node(&mut it.accu_init, false)?;
        wrap(SIZED, &mut it.iter_range);
        self.loops.push([it.iter_var.clone(), it.accu_var.clone()].into_iter().chain(it.iter_var2.clone()).collect());
        [&mut it.loop_cond, &mut it.loop_step, &mut it.result]
            .into_iter()
            .try_for_each(|part| self.node(part, false))?;
        self.loops.pop();
        Ok(())
    }

    fn call(&mut self, mut it: CallExpr, is_path: bool) -> Result<IdedExpr, Refusal> {
        let namespace = match it.target.as_deref().map(|target| &target.expr) {
            Some(Expr::Ident(name)) if NAMESPACES.contains(&name.as_str()) && !self.is_local(name) => Some(name),
            _ => None,
        };
        let name = namespace.map_or_else(|| it.func_name.clone(), |namespace| format!("{namespace}.{}", it.func_name));
        let is_qualified = namespace.is_some();
        check(&name, &it)?;
        for operand in it.target.as_deref_mut().filter(|_| !is_qualified).into_iter().chain(&mut it.args) {
            self.node(operand, is_path)?;
        }
        Ok(corrected(&name, it))
    }
}

const NO_STRUCTS: &str = "struct literals are not supported";

fn check(name: &str, it: &CallExpr) -> Result<(), Refusal> {
    let is_operator = !name.starts_with(char::is_alphabetic);
    if !is_operator && !OF_THE_CRATE.contains(&name) && !functions::is_ours(name) {
        return refuse(&it.func_name, format!("there is no function {name}"));
    }
    let pattern = it.args.get(usize::from(it.target.is_none())).and_then(literal_text);
    let has_plain_verbs =
        |text: &str| text.replace("%%", "").split('%').skip(1).all(|rest| rest.starts_with(['s', 'd']));
    let why = match (name, &it.args[..]) {
        ("matches" | "find" | "findAll", _) => {
            pattern.and_then(|it| patterns::compile(it).err()).map(|why| format!("the pattern is not supported: {why}"))
        }
        ("format", _) if !it.target.as_deref().and_then(literal_text).is_some_and(has_plain_verbs) => {
            Some("there is format only on a literal text, with %s and %d".to_owned())
        }
        ("indexOf" | "lastIndexOf", [_, _]) => Some(format!("there is no {name} with an offset")),
        (operator, [left, right]) => types::mismatch(operator, &left.expr, &right.expr),
        _ => None,
    };
    why.map_or(Ok(()), |why| refuse(&it.func_name, why))
}

fn corrected(name: &str, mut it: CallExpr) -> IdedExpr {
    let adds_to_accumulator =
        matches!(it.args.first().map(|it| &it.expr), Some(Expr::Ident(name)) if name.starts_with('@'));
    match (name, it.target.as_deref_mut(), &mut it.args[..]) {
        _ if functions::is_ours(name) => {
            let args = it.target.map(|target| *target).into_iter().chain(it.args).collect();
            return call(&format!("@{name}"), None, args);
        }
        ("or" | "orValue", Some(optional), [otherwise]) if !matches!(otherwise.expr, Expr::Literal(_)) => {
            return only_if_needed(take(optional), take(otherwise), name == "orValue");
        }
        (operators::ADD, ..) if !adds_to_accumulator => return call(SIZED, None, vec![node(Expr::Call(it))]),
        ("string" | "duration" | "format", _, [argument]) => wrap(&format!("@{name}"), argument),
        (_, Some(time), []) if name.starts_with("get") => wrap(&format!("@{IN_UTC}"), time),

        (_, _, lists) if name.starts_with("sets.") => lists.iter_mut().for_each(|list| wrap(SQUARED, list)),
        _ => {}
    }
    node(Expr::Call(it))
}
