//! Lets many tests start, and only a few at a time use control planes.

use std::{
    cell::OnceCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Condvar, Mutex},
};

/// Tests mostly wait, so this is several for each core. A test that waits for its turn costs nothing.
const AT_ONCE: usize = 7;

static RUNNING: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

struct Turn;

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.0.lock().unwrap() -= 1;
        RUNNING.1.notify_one();
    }
}

/// The turn lasts as long as the test's thread. A thread that a test starts has no name, and shares its turn.
pub fn await_turn() {
    thread_local!(static TURN: OnceCell<Turn> = const { OnceCell::new() });
    let take = || {
        *RUNNING.1.wait_while(RUNNING.0.lock().unwrap(), |running| *running >= AT_ONCE).unwrap() += 1;
        Turn
    };
    if std::thread::current().name().is_some() {
        TURN.with(|turn| _ = turn.get_or_init(take));
    }
}

pub type Step<S> = (&'static str, fn(&mut S));

type Outcomes = Vec<Result<(), String>>;

/// Tests that take one costly set-up through its states, in order. See [`series!`].
pub struct Series<S>(Mutex<(Option<S>, Outcomes)>);

impl<S> Series<S> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(Mutex::new((None, Vec::new())))
    }

    /// Runs the steps up to this one, unless another test has, and gives its outcome.
    pub fn run(&self, name: &str, set_up: fn() -> S, steps: &[Step<S>]) -> Result<(), String> {
        let (state, outcomes) = &mut *self.0.lock().unwrap();
        let position = steps.iter().position(|step| step.0 == name).expect("a step");
        for (name, step) in steps.iter().take(position + 1).skip(outcomes.len()) {
            if let Some(Err(why)) = outcomes.last() {
                outcomes.push(Err(why.clone()));
                continue;
            }
            await_turn();
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                let mut current = state.take().unwrap_or_else(set_up);
                step(&mut current);
                *state = (outcomes.len() + 1 < steps.len()).then_some(current);
            }));
            outcomes.push(outcome.map_err(|panic| format!("{name}: {:?}", panic.downcast_ref::<String>())));
        }
        outcomes[position].clone()
    }
}

/// Makes a test of each function, in a module. They run in this order on one value, and none after one that fails.
#[macro_export]
macro_rules! series {
    ($module:ident: $state:ty = $set_up:expr; $($step:ident),+ $(,)?) => {
        mod $module {
            use super::*;

            static SERIES: $crate::Series<$state> = $crate::Series::new();
            const STEPS: &[$crate::Step<$state>] = &[$((stringify!($step), |state| super::$step(state))),+];

            $(#[test]
            fn $step() {
                SERIES.run(stringify!($step), $set_up, STEPS).unwrap();
            })+
        }
    };
}
