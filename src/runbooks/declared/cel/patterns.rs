//! `matches`, `find` and `findAll`. As in Go, and unlike in the crate, classes such as `\w` hold only ASCII.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use cel::{ExecutionError, Value as Cel};
use regex_lite::{Regex, RegexBuilder};

use super::{functions::misfit, meter::charge};

const LARGEST_PROGRAM: usize = 256 << 10;
const PATTERNS_KEPT: usize = 64;
/// For each character of a pattern, with its repetitions written out.
const WORK_TO_COMPILE: usize = 64;

thread_local! {
    static COMPILED: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default();
}

pub fn compile(pattern: &str) -> Result<Rc<Regex>, String> {
    if let Some(known) = COMPILED.with_borrow(|known| known.get(pattern).cloned()) {
        return Ok(known);
    } else if pattern.contains("(?i") && !pattern.is_ascii() {
        return Err("it cannot ignore the case of letters outside ASCII".to_owned());
    }
    let regex = Rc::new(RegexBuilder::new(pattern).size_limit(LARGEST_PROGRAM).build().map_err(|why| why.to_string())?);
    COMPILED.with_borrow_mut(|known| {
        if known.len() >= PATTERNS_KEPT {
            known.clear();
        }
        known.insert(pattern.to_owned(), regex.clone());
    });
    Ok(regex)
}

/// About how many states a search may be in at once.
fn width(pattern: &str) -> usize {
    let count = |after_brace: &str| after_brace.split('}').next()?.split(',').filter_map(|it| it.parse().ok()).max();
    let counts: Vec<usize> = pattern.split('{').skip(1).filter_map(count).collect();
    let repeated = match pattern.contains("){") {
        true => counts.iter().fold(pattern.len(), |width, count| width.saturating_mul(*count.max(&1))),
        false => counts.iter().fold(pattern.len(), |width, count| width.saturating_add(*count)),
    };
    repeated.min(LARGEST_PROGRAM / 16)
}

/// The same is charged whether or not the pattern is compiled already, so that the answer never depends on that.
fn prepare<'a>(name: &str, args: &'a [Cel]) -> Result<(&'a str, Rc<Regex>, usize), ExecutionError> {
    let [Cel::String(text), Cel::String(pattern), ..] = args else { return Err(misfit(name)) };
    let search = width(pattern).saturating_mul(text.len());
    charge(search.saturating_add(width(pattern) * WORK_TO_COMPILE))?;
    Ok((text, compile(pattern).map_err(|_| misfit(name))?, search))
}

pub fn matches(args: &[Cel]) -> Result<Cel, ExecutionError> {
    prepare("matches", args).map(|(text, regex, _)| regex.is_match(text).into())
}

pub fn find(args: &[Cel]) -> Result<Cel, ExecutionError> {
    prepare("find", args).map(|(text, regex, _)| regex.find(text).map_or("", |found| found.as_str()).into())
}

pub fn find_all(args: &[Cel]) -> Result<Cel, ExecutionError> {
    let (text, regex, search) = prepare("findAll", args)?;
    let most = match args {
        [_, _] => usize::MAX,
        [_, _, Cel::Int(most)] => usize::try_from(*most).unwrap_or(usize::MAX),
        _ => return Err(misfit("findAll")),
    };
    // Each search may read to the end of the text.
    let found = regex.find_iter(text).take(most).map(|found| charge(search).map(|()| Cel::from(found.as_str())));
    Ok(found.collect::<Result<Vec<_>, _>>()?.into())
}
