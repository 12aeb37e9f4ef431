//! `cargo run --example demo [-- --keep]`: jams things on a real control plane, and shows unsnag repair them.

use std::{env, process::ExitCode};

fn main() -> ExitCode {
    let keep = match env::args().nth(1).as_deref() {
        None => false,
        Some("--keep") => true,
        // The demo starts itself as the operator and the command line, so that one build serves.
        Some(_) => return unsnag::main(),
    };
    let program = env::current_exe().expect("the demo's own path");
    testbed::demo::run(&program, keep);
    ExitCode::SUCCESS
}
