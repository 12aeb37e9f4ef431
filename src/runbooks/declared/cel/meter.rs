//! Counts the data that one expression goes through. The crate counts the steps of loops, however much each one does.

use std::cell::Cell;

use cel::{
    ExecutionError,
    common::{
        types::{CelBytes, CelOptional, CelString},
        value::{CowVal, Val},
    },
};

/// These give their argument back, and charge its size or the square of its length.
pub const SIZED: &str = "@sized";
pub const SQUARED: &str = "@squared";

pub const MOST_STEPS: u64 = 200_000;
/// In bytes, roughly.
const MOST_WORK: usize = 64 << 20;
const WORK_PER_VALUE: usize = 16;

thread_local! {
    static WORK: Cell<usize> = const { Cell::new(0) };
}

/// `None` if the budget ran out. `||` and `exists` can swallow the error that says so.
pub fn within_budget<T>(run: impl FnOnce() -> T) -> Option<T> {
    WORK.set(0);
    Some(run()).filter(|_| WORK.get() <= MOST_WORK)
}

pub fn charge(work: usize) -> Result<(), ExecutionError> {
    WORK.set(WORK.get().saturating_add(work));
    // The crate lets no operator swallow this one.
    if WORK.get() > MOST_WORK { Err(ExecutionError::IterationBudgetExceeded { limit: MOST_STEPS }) } else { Ok(()) }
}

fn size_of(value: &dyn Val) -> usize {
    let mut size = WORK_PER_VALUE
        + value.downcast_ref::<CelString>().map_or(0, |text| text.inner().len())
        + value.downcast_ref::<CelBytes>().map_or(0, |bytes| bytes.inner().len())
        + value.downcast_ref::<CelOptional>().and_then(CelOptional::option).map_or(0, size_of);
    let is_map = value.get_type().name() == "map";
    if let Some(mut items) = value.as_iterable().map(|items| items.iter()) {
        while let Some(item) = items.next() {
            let under_key = value.as_indexer().filter(|_| is_map).and_then(|map| map.get(item).ok());
            size += size_of(item) + under_key.map_or(0, |value| size_of(value.as_ref()));
        }
    }
    size
}

fn charging<'b, 'v>(
    mut args: Vec<CowVal<'b, 'v>>,
    cost: fn(&dyn Val) -> usize,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    charge(cost(value.as_ref())).map(|()| value)
}

pub fn sized<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    charging(args, size_of)
}

pub fn squared<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    charging(args, |value| {
        let length = value.as_sizer().map_or(0, |it| usize::try_from(*it.size().inner()).unwrap_or_default());
        length.saturating_mul(length)
    })
}
