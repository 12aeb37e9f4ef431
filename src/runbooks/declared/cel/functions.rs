//! The functions that expressions have: the crate's, and ours where Kubernetes has others or gives other values.

use std::{
    cmp::Ordering,
    sync::{Arc, LazyLock},
};

use cel::{
    Context, DeclarationError, Env, ExecutionError, RuntimeOptions, Value as Cel, common::types::DYN_TYPE, extensions,
    extractors::Arguments, objects::Opaque,
};

use super::{meter, patterns, quantity::Quantity, version::Version};

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(meter::MOST_STEPS));
    // It fails only for a name that is declared twice, which any test would show.
    let _ = extend(&mut env);
    Arc::new(env)
});

fn extend(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::sets)?;
    env.add_extension(extensions::network)?;
    env.add_extension(extensions::two_var_comprehensions)?;
    env.add_overload(meter::SIZED, "sized", vec![DYN_TYPE], meter::sized)?;
    env.add_overload(meter::SQUARED, "squared", vec![DYN_TYPE], meter::squared)
}

/// Those of the crate's that Kubernetes has too.
#[rustfmt::skip]
pub const OF_THE_CRATE: &[&str] = &[
    "size", "contains", "startsWith", "endsWith", "type", "dyn", "bool", "bytes", "double", "int", "uint", "string",
    "duration", "timestamp", "getFullYear", "getMonth", "getDayOfYear", "getDayOfMonth", "getDate", "getDayOfWeek",
    "getHours", "getMinutes", "getSeconds", "getMilliseconds",
    "optional.none", "optional.of", "optional.ofNonZeroValue", "value", "hasValue", "or", "orValue",
    "charAt", "lowerAscii", "upperAscii", "trim", "split", "substring", "format", "strings.quote",
    "sets.contains", "sets.equivalent", "sets.intersects",
    "ip", "isIP", "ip.isCanonical", "family", "isUnspecified", "isLoopback", "isGlobalUnicast", "isLinkLocalMulticast",
    "isLinkLocalUnicast", "cidr", "isCIDR", "containsIP", "containsCIDR", "masked", "prefixLength",
];

type Function = fn(&[Cel]) -> Result<Cel, ExecutionError>;
/// `None` for arguments that it cannot use.
type Plain = fn(&[Cel]) -> Option<Cel>;

/// A method gets its target as the first argument. Each is declared with an `@` before its name.
const METERED: [(&str, Function); 5] = [
    ("matches", patterns::matches),
    ("find", patterns::find),
    ("findAll", patterns::find_all),
    ("replace", replace),
    ("join", join),
];

#[rustfmt::skip]
const PLAIN: [(&str, Plain); 21] = [
    ("max", |args| extreme(args, Ordering::Greater)),
    ("min", |args| extreme(args, Ordering::Less)),
    ("sum", sum),
    ("isSorted", |args| list(args)?.windows(2).try_fold(true, |so_far, pair| Some(pair[0].partial_cmp(&pair[1])?.is_le() && so_far)).map(Cel::Bool)),
    ("indexOf", |args| position(args, |mut found| found.next())),
    ("lastIndexOf", |args| position(args, |found| found.last())),
    ("quantity", |args| Quantity::parse(text(args)?).map(opaque)),
    ("isQuantity", |args| Some(Quantity::parse(text(args)?).is_some().into())),
    ("isInteger", |args| Some(first::<Quantity>(args)?.as_integer().is_some().into())),
    ("asInteger", |args| first::<Quantity>(args)?.as_integer().map(Cel::Int)),
    ("asApproximateFloat", |args| Some(first::<Quantity>(args)?.as_float().into())),
    ("add", |args| plus(args, 1)),
    ("sub", |args| plus(args, -1)),
    ("semver", |args| version(args)?.map(opaque)),
    ("isSemver", |args| Some(version(args)?.is_some().into())),
    ("major", |args| first::<Version>(args)?.0.major.try_into().ok().map(Cel::Int)),
    ("minor", |args| first::<Version>(args)?.0.minor.try_into().ok().map(Cel::Int)),
    ("patch", |args| first::<Version>(args)?.0.patch.try_into().ok().map(Cel::Int)),
    ("isLessThan", |args| Some(compare(args)?.is_lt().into())),
    ("isGreaterThan", |args| Some(compare(args)?.is_gt().into())),
    ("compareTo", |args| Some(Cel::Int(compare(args)? as i64))),
];

/// By a function of the crate, what its first argument goes through.
#[rustfmt::skip]
pub const BEFORE: [(&str, Plain); 4] = [("string", as_go_prints), ("duration", in_go_syntax), (IN_UTC, in_utc), ("format", simple_values)];
pub const IN_UTC: &str = "getHours";

pub fn is_ours(name: &str) -> bool {
    METERED.iter().any(|(own, _)| *own == name) || PLAIN.iter().any(|(own, _)| *own == name)
}

pub fn context() -> Context<'static, 'static> {
    let mut context = Context::with_env(ENV.clone());
    for (name, function) in METERED {
        let _ = context.add_function(&format!("@{name}"), move |Arguments(args): Arguments| function(&args));
    }
    for (name, function) in PLAIN.into_iter().chain(BEFORE) {
        let call = move |Arguments(args): Arguments| function(&args).ok_or_else(|| misfit(name));
        let _ = context.add_function(&format!("@{name}"), call);
    }
    context
}

pub fn misfit(function: &str) -> ExecutionError {
    ExecutionError::function_error(function, "")
}

fn opaque(value: impl Opaque) -> Cel {
    Cel::Opaque(Arc::new(value))
}

fn text(args: &[Cel]) -> Option<&str> {
    if let [Cel::String(text)] = args { Some(text) } else { None }
}

fn list(args: &[Cel]) -> Option<&[Cel]> {
    if let [Cel::List(items)] = args { Some(items) } else { None }
}

fn first<T: Opaque>(args: &[Cel]) -> Option<&T> {
    if let [Cel::Opaque(value), ..] = args { value.downcast_ref() } else { None }
}

fn extreme(args: &[Cel], wanted: Ordering) -> Option<Cel> {
    let (first, rest) = list(args).unwrap_or(args).split_first().filter(|_| args.len() > 1 || list(args).is_some())?;
    rest.iter().try_fold(first, |best, item| Some(if item.partial_cmp(best)? == wanted { item } else { best })).cloned()
}

fn sum(args: &[Cel]) -> Option<Cel> {
    let Some((first, rest)) = list(args)?.split_first() else { return Some(Cel::Int(0)) };
    let is_summed = matches!(first, Cel::Int(_) | Cel::UInt(_) | Cel::Float(_) | Cel::Duration(_));
    rest.iter().try_fold(first.clone(), |sum, item| (sum + item.clone()).ok()).filter(|_| is_summed)
}

/// In a list, or in a text by its characters.
fn position(args: &[Cel], pick: fn(std::vec::IntoIter<usize>) -> Option<usize>) -> Option<Cel> {
    let found: Vec<_> = match args {
        [Cel::List(items), wanted] => {
            (0..).zip(items.iter()).filter(|(_, item)| *item == wanted).map(|it| it.0).collect()
        }
        [Cel::String(text), Cel::String(part)] => {
            let starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
            (0..).zip(starts).filter(|(_, at)| text[*at..].starts_with(part.as_str())).map(|it| it.0).collect()
        }
        _ => return None,
    };
    pick(found.into_iter()).map_or(Some(-1), |at| at.try_into().ok()).map(Cel::Int)
}

fn plus(args: &[Cel], sign: i128) -> Option<Cel> {
    let other = if let [_, Cel::Int(number)] = args { Quantity::from(*number) } else { *first(args.get(1..)?)? };
    first::<Quantity>(args)?.plus(sign, other).map(opaque)
}

fn version(args: &[Cel]) -> Option<Option<Version>> {
    match args {
        [Cel::String(text)] | [Cel::String(text), Cel::Bool(false)] => Some(Version::parse(text)),
        [Cel::String(text), Cel::Bool(true)] => Some(Version::normalized(text)),
        _ => None,
    }
}

fn compare(args: &[Cel]) -> Option<Ordering> {
    let others = args.get(1..)?;
    let of_quantities = || Some(first::<Quantity>(args)?.nanos.cmp(&first::<Quantity>(others)?.nanos));
    of_quantities().or_else(|| Some(first::<Version>(args)?.0.cmp(&first::<Version>(others)?.0)))
}

/// Its result is charged before it is made, as that of [`join`] is.
fn replace(args: &[Cel]) -> Result<Cel, ExecutionError> {
    let (text, old, new, most) = match args {
        [Cel::String(text), Cel::String(old), Cel::String(new)] => (text, old, new, -1),
        [Cel::String(text), Cel::String(old), Cel::String(new), Cel::Int(most)] => (text, old, new, *most),
        _ => return Err(misfit("replace")),
    };
    let most = usize::try_from(most).unwrap_or(usize::MAX);
    meter::charge(text.matches(old.as_str()).take(most).count().saturating_mul(new.len()).saturating_add(text.len()))?;
    Ok(text.replacen(old.as_str(), new, most).into())
}

fn join(args: &[Cel]) -> Result<Cel, ExecutionError> {
    let (items, between) = match args {
        [Cel::List(items)] => (items, ""),
        [Cel::List(items), Cel::String(between)] => (items, between.as_str()),
        _ => return Err(misfit("join")),
    };
    meter::charge(items.len().saturating_mul(between.len()))?;
    let texts = items.iter().map(|item| text(std::slice::from_ref(item))).collect::<Option<Vec<_>>>();
    Ok(texts.ok_or_else(|| misfit("join"))?.join(between).into())
}

/// Go gives a large or small number an exponent of at least two digits, and a time the offset that it came with.
fn as_go_prints(args: &[Cel]) -> Option<Cel> {
    match args {
        [Cel::Float(number)] => {
            let scientific = format!("{number:e}");
            let (digits, exponent) = scientific.split_once('e')?;
            Some(match exponent.parse::<i32>().ok()? {
                -4..=5 => number.to_string().into(),
                exponent => format!("{digits}e{exponent:+03}").into(),
            })
        }
        [Cel::Timestamp(time)] if time.offset().local_minus_utc() != 0 => {
            let offset = jiff::tz::Offset::from_seconds(time.offset().local_minus_utc()).ok()?;
            Some(time.to_rfc3339().parse::<jiff::Timestamp>().ok()?.display_with_offset(offset).to_string().into())
        }
        _ => args.first().cloned(),
    }
}

/// The crate stops at the first character that it does not know, and takes what it has.
fn in_go_syntax(args: &[Cel]) -> Option<Cel> {
    let syntax = patterns::compile(r"^[-+]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+)$").ok()?;
    args.first().filter(|_| text(args).is_none_or(|text| syntax.is_match(text))).cloned()
}

fn in_utc(args: &[Cel]) -> Option<Cel> {
    if let [Cel::Timestamp(time)] = args {
        Some(Cel::Timestamp(time.to_utc().fixed_offset()))
    } else {
        args.first().cloned()
    }
}

/// Kubernetes formats other values as an older version of CEL did.
fn simple_values(args: &[Cel]) -> Option<Cel> {
    let is_simple = |item: &Cel| matches!(item, Cel::String(_) | Cel::Int(_) | Cel::UInt(_) | Cel::Bool(_));
    args.first().filter(|_| list(args).is_some_and(|items| items.iter().all(is_simple))).cloned()
}
