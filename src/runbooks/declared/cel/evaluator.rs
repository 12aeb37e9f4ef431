//! Runs expressions on one object.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    panic::{AssertUnwindSafe, catch_unwind},
};

use cel::{Context, ExecutionError, Value as Cel, objects::Key};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    expression::{Expression, Paths},
    functions, meter,
    rewrite::RELATED,
};

/// By their name under `related`: the objects, or why they are not known.
pub type Related = BTreeMap<String, Result<Vec<Value>, String>>;

const MISFIT: &str = "an operation does not fit its values";

thread_local! {
    static FUNCTIONS: Context<'static, 'static> = functions::context();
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

/// Scalars, times, and lists and maps of those.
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
        Cel::Map(map) => {
            let field = |(key, value): (&Key, &Cel)| Some((key.to_string(), to_json(value)?));
            Value::Object(map.map.iter().map(field).collect::<Option<_>>()?)
        }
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

pub struct Evaluator<'a> {
    context: Context<'a, 'static>,
    related: &'a Related,
    lacks_related: Cell<bool>,
}

pub fn with_object<T>(
    paths: &Paths,
    object: &Value,
    related: &Related,
    now: Timestamp,
    work: impl FnOnce(&Evaluator) -> T,
) -> T {
    FUNCTIONS.with(|functions| {
        let mut context = functions.new_inner_scope();
        context
            .add_variable_from_value("object", to_cel(&only(&Vec::from_iter(paths.iter().map(Vec::as_slice)), object)));
        // Those that are not known stay undeclared, so that only an expression whose value turns on them fails.
        for (name, objects) in related.iter().filter_map(|(name, objects)| Some((name, objects.as_ref().ok()?))) {
            context.add_variable_from_value(format!("{RELATED}{name}"), objects.iter().map(to_cel).collect::<Vec<_>>());
        }
        // The crate has a time type of its own.
        let now = now.strftime("%FT%TZ").to_string().parse().map_or(Cel::Null, Cel::Timestamp);
        context.add_variable_from_value("now", now);
        work(&Evaluator { context, related, lacks_related: Cell::new(false) })
    })
}

impl Evaluator<'_> {
    /// Whether an expression has failed for want of related objects.
    pub fn lacks_related(&self) -> bool {
        self.lacks_related.get()
    }

    /// The error never quotes a value, which may be a credential.
    pub fn json(&self, expression: &Expression) -> Result<Value, String> {
        let result = meter::within_budget(|| catch_unwind(AssertUnwindSafe(|| self.context.resolve(&expression.tree))));
        let why = match result {
            None | Some(Ok(Err(ExecutionError::IterationBudgetExceeded { .. }))) => {
                "it takes too many steps".to_owned()
            }
            Some(Ok(Ok(value))) => return to_json(&value).ok_or_else(|| wrong_type(expression, "a scalar")),
            Some(Ok(Err(error))) => self.explain(expression, &error),
            Some(Err(_)) => MISFIT.to_owned(),
        };
        Err(format!("{} failed: {why}", expression.field))
    }

    fn explain(&self, expression: &Expression, error: &ExecutionError) -> String {
        // Whichever error came to the top, the objects that are not known might have decided it.
        if let Some(name) = expression.related.iter().find(|name| !matches!(self.related.get(*name), Some(Ok(_)))) {
            self.lacks_related.set(true);
            let why = self.related.get(name).and_then(|objects| objects.as_ref().err());
            return format!("related.{name} is not known: {}", why.map_or("it was not read", String::as_str));
        }
        match error {
            ExecutionError::NoSuchKey(key) if expression.source.contains(key.as_str()) => {
                format!("there is no field {key}; write .?{key} and orValue where it may be absent")
            }
            ExecutionError::NoSuchKey(_) => "a key is absent".to_owned(),
            ExecutionError::IndexOutOfBounds(_) => "an index is past the end of its list".to_owned(),
            ExecutionError::FunctionError { function, .. } => {
                format!("{} cannot use its argument", function.trim_start_matches('@'))
            }
            _ => MISFIT.to_owned(),
        }
    }

    /// A scalar, or a list. A map may be a whole object, with all its settings.
    pub fn value(&self, expression: &Expression) -> Result<Value, String> {
        Some(self.json(expression)?).filter(|value| !has_map(value)).ok_or_else(|| wrong_type(expression, "a scalar"))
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

fn has_map(value: &Value) -> bool {
    value.is_object() || value.as_array().is_some_and(|items| items.iter().any(has_map))
}
