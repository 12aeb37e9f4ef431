//! Whether what an attempt was about has changed since.
//!
//! A repair often changes its own subject: it replaces the Machine, or cures one member of two. So an attempt also
//! stores the inputs that only people change, as `KEY=VALUE KEY=VALUE ...`, each part a short hash.

use crate::text::digest;

/// Keeps twenty attempts within a record's size. The most important inputs come first.
const INPUTS_STORED: usize = 16;

#[derive(Debug, PartialEq)]
pub enum Inputs {
    /// The repair cannot change its subject, so that is the one input.
    WholeSubject,
    /// Names and values. One that could not be read is left out.
    Named(Vec<(String, String)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Same,
    /// An input that is known both then and now differs. One that came or went may be the repair's own doing.
    Changed,
    Unknown,
}

fn hashed((name, value): &(String, String)) -> String {
    let short = |text: &str, length| digest(&[text]).chars().take(length).collect::<String>();
    format!("{}={}", short(name, 6), short(value, 8))
}

/// What goes into `Attempt::inputs`.
pub fn stored_form(inputs: Inputs) -> String {
    match inputs {
        Inputs::WholeSubject => String::new(),
        Inputs::Named(inputs) => inputs.iter().take(INPUTS_STORED).map(hashed).collect::<Vec<_>>().join(" "),
    }
}

pub fn compare(has_same_subject: bool, stored_inputs: &str, inputs: Inputs) -> Comparison {
    let Inputs::Named(inputs) = inputs else {
        return if has_same_subject { Comparison::Same } else { Comparison::Changed };
    };
    let stored: Vec<_> = stored_inputs.split(' ').filter_map(|part| part.split_once('=')).collect();
    let mut comparison = if has_same_subject { Comparison::Same } else { Comparison::Unknown };
    for input in inputs.iter().map(hashed) {
        let Some((name, value)) = input.split_once('=') else { continue };
        match stored.iter().find(|(stored_name, _)| *stored_name == name) {
            Some((_, stored_value)) if *stored_value != value => return Comparison::Changed,
            Some(_) => comparison = Comparison::Same,
            None => {}
        }
    }
    comparison
}
