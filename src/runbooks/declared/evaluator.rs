//! Runs a Runbook's expressions on one object, within a size and a count of steps.

use std::{
    cell::Cell,
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use cel::{Context, ExecutionError, Value as Cel};
use jiff::Timestamp;
use serde_json::Value;

use super::expression::{BOUNDED, Expression, PATTERN, Paths, STEP};

/// Of the parts of an object that the expressions read, and of any list that one loops over.
const LARGEST_VALUE: usize = 256 << 10;
/// Loop steps times the object's size, for all the expressions on one object. A busy machine gives the same answer.
const MOST_WORK: usize = 128 << 20;
const PATTERN_WORK: usize = MOST_WORK / 256;

#[derive(Clone, Copy)]
struct Meter {
    size: usize,
    work: usize,
    is_spent: bool,
}

thread_local! {
    static METER: Cell<Option<Meter>> = const { Cell::new(None) };
    static FUNCTION_TABLE: Context<'static> = {
        let mut context = Context::default();
        context.add_function(STEP, step);
        context.add_function(BOUNDED, bounded);
        context.add_function(PATTERN, pattern);
        context
    };
}

fn spend(is_spent: impl FnOnce(&Meter) -> bool) -> Result<(), ExecutionError> {
    let meter = METER.get().map(|it| Meter { work: it.work + it.size, is_spent: it.is_spent || is_spent(&it), ..it });
    METER.set(meter);
    if meter.is_some_and(|meter| meter.is_spent) { Err(ExecutionError::NoSuchOverload) } else { Ok(()) }
}

fn step(goes_on: bool) -> Result<bool, ExecutionError> {
    spend(|meter| meter.work > MOST_WORK).map(|()| goes_on)
}

/// The crate compiles a pattern at each call, which is dear however small the object is.
fn pattern(text: Cel) -> Result<Cel, ExecutionError> {
    METER.set(METER.get().map(|meter| Meter { work: meter.work + PATTERN_WORK, ..meter }));
    step(true).map(|_| text)
}

fn bounded(range: Cel) -> Result<Cel, ExecutionError> {
    spend(|_| size_of(&range) > LARGEST_VALUE).map(|()| range)
}

fn size_of(value: &Cel) -> usize {
    match value {
        Cel::List(items) => items.iter().map(size_of).sum::<usize>() + 1,
        Cel::Map(map) => map.map.iter().map(|(key, value)| size_of(&key.into()) + size_of(value)).sum::<usize>() + 1,
        Cel::String(text) => text.len() + 1,
        Cel::Bytes(bytes) => bytes.len() + 1,
        _ => 8,
    }
}

fn to_cel(value: &Value) -> Cel {
    match value {
        Value::Null => Cel::Null,
        Value::Bool(truth) => Cel::Bool(*truth),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| Cel::Float(number.as_f64().unwrap_or_default()), Cel::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            present.map(|(name, value)| (name.as_str(), to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

/// Scalars, times, and lists of those.
fn to_json(value: &Cel) -> Option<Value> {
    Some(match value {
        Cel::Null => Value::Null,
        Cel::Bool(truth) => (*truth).into(),
        Cel::Int(number) => (*number).into(),
        Cel::UInt(number) => (*number).into(),
        Cel::Float(number) => serde_json::Number::from_f64(*number)?.into(),
        Cel::String(text) => text.as_str().into(),
        Cel::Timestamp(time) => time.to_rfc3339().parse::<Timestamp>().ok()?.to_string().into(),
        Cel::List(items) => items.iter().map(to_json).collect::<Option<Vec<_>>>()?.into(),
        _ => return None,
    })
}

/// Each path is followed through maps, and keeps whole whatever else it meets.
fn only(paths: &[&[String]], value: &Value) -> Value {
    let Some(fields) = value.as_object().filter(|_| !paths.iter().any(|path| path.is_empty())) else {
        return value.clone();
    };
    let kept = fields.iter().filter_map(|(name, field)| {
        let rests: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(std::slice::from_ref(name))).collect();
        (!rests.is_empty()).then(|| (name.clone(), only(&rests, field)))
    });
    Value::Object(kept.collect())
}

/// Runs expressions on one object.
pub struct Evaluator<'a>(Context<'a>);

/// The error says that the object is too large.
pub fn with_object<T>(
    paths: &Paths,
    object: &Value,
    now: Timestamp,
    work: impl FnOnce(&Evaluator) -> T,
) -> Result<T, String> {
    let object = to_cel(&only(&Vec::from_iter(paths.iter().map(Vec::as_slice)), object));
    let size = size_of(&object);
    if size > LARGEST_VALUE {
        return Err(format!("the fields that it reads hold more than {} KiB", LARGEST_VALUE >> 10));
    }
    FUNCTION_TABLE.with(|functions| {
        let mut context = functions.new_inner_scope();
        context.add_variable_from_value("object", object);
        // The crate has a time type of its own.
        let now = now.strftime("%FT%TZ").to_string().parse().map_or(Cel::Null, Cel::Timestamp);
        context.add_variable_from_value("now", now);
        METER.set(Some(Meter { size: size.max(1024), work: 0, is_spent: false }));
        Ok(work(&Evaluator(context)))
    })
}

impl Evaluator<'_> {
    /// The error never quotes a value, which may be a credential.
    pub fn value(&self, expression: &Expression) -> Result<Value, String> {
        let result = catch_unwind(AssertUnwindSafe(|| self.0.resolve(&expression.tree)));
        let why = match result {
            // `||` and `exists` can swallow the error that stopped a loop.
            _ if METER.get().is_some_and(|meter| meter.is_spent) => {
                "it takes too long, or loops over too much".to_owned()
            }
            Ok(Ok(value)) => return to_json(&value).ok_or_else(|| wrong_type(expression, "a scalar")),
            Ok(Err(ExecutionError::NoSuchKey(key))) if expression.source.contains(key.as_str()) => {
                format!("there is no field {key}; write .?{key} and orValue where it may be absent")
            }
            Ok(Err(ExecutionError::NoSuchKey(_))) => "a key is absent".to_owned(),
            Ok(Err(ExecutionError::IndexOutOfBounds(_))) => "an index is past the end of its list".to_owned(),
            Ok(Err(ExecutionError::FunctionError { function, .. })) => format!("{function} cannot use its argument"),
            Ok(Err(_)) | Err(_) => "an operation does not fit its values".to_owned(),
        };
        Err(format!("{} failed: {why}", expression.field))
    }

    pub fn truth(&self, expression: &Expression) -> Result<bool, String> {
        self.value(expression)?.as_bool().ok_or_else(|| wrong_type(expression, "true or false"))
    }

    pub fn time(&self, expression: &Expression) -> Result<Timestamp, String> {
        let time = self.value(expression)?.as_str().and_then(|text| text.parse().ok());
        time.ok_or_else(|| wrong_type(expression, "a time"))
    }

    pub fn scalar(&self, expression: &Expression) -> Result<Value, String> {
        Some(self.value(expression)?)
            .filter(|value| !value.is_array())
            .ok_or_else(|| wrong_type(expression, "a scalar"))
    }
}

fn wrong_type(expression: &Expression, wanted: &str) -> String {
    format!("{} failed: it does not give {wanted}", expression.field)
}
