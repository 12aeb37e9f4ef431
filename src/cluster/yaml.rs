//! Parses the YAML documents of one file, within one budget for all of them.
//!
//! Plain content is bounded by the file's size. Aliases can multiply it, so the budget is tied to that size.

use std::{cell::Cell, rc::Rc};

use serde::de::DeserializeOwned;
use serde_saphyr::budget::{BudgetBreach, BudgetReport};

const MAX_DEPTH: usize = 100;
const SPARE_NODES: usize = 200_000;
const SPARE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
struct Left {
    nodes: usize,
    bytes: usize,
}

/// `None` once it is exceeded.
pub struct YamlBudget(Rc<Cell<Option<Left>>>);

impl YamlBudget {
    pub fn for_one_file() -> Self {
        Self(Rc::new(Cell::new(Some(Left { nodes: SPARE_NODES, bytes: SPARE_BYTES }))))
    }

    pub fn is_spent(&self) -> bool {
        self.0.get().is_none()
    }

    /// The error has a line number.
    pub fn parse<T: DeserializeOwned>(&mut self, document: &str) -> Result<T, (usize, String)> {
        // A node takes a byte or more, and an escape can make three bytes of two.
        let spare = self.0.get().unwrap_or(Left { nodes: 0, bytes: 0 });
        let left = Left { nodes: spare.nodes + document.len(), bytes: spare.bytes + 2 * document.len() };
        // Only aliases can take a document past its own length, so a large file lends a small document nothing.
        let budget = serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_events: usize::MAX,
            max_nodes: left.nodes.min(document.len() + SPARE_NODES),
            max_total_scalar_bytes: left.bytes.min(2 * document.len() + SPARE_BYTES),
        };
        let aliases = serde_saphyr::alias_limits! { max_total_replayed_events: usize::MAX };
        let options =
            serde_saphyr::options! { budget: budget, alias_limits: aliases, with_snippet: false, emit_comments: false };
        let shared = self.0.clone();
        let options = options.with_budget_report(move |report| shared.set(charge(left, &report)));
        serde_saphyr::from_str_with_options(document, options).map_err(|error| {
            let line = error.location().map_or(1, |place| place.line() as usize);
            let too_large = "its YAML aliases repeat too much, and the rest of the file is not read; write them out";
            (line, if self.is_spent() { too_large.to_owned() } else { error.to_string() })
        })
    }
}

fn charge(left: Left, report: &BudgetReport) -> Option<Left> {
    if matches!(report.breached, Some(BudgetBreach::Nodes { .. } | BudgetBreach::ScalarBytes { .. })) {
        return None;
    }
    Some(Left {
        nodes: left.nodes.checked_sub(report.nodes)?,
        bytes: left.bytes.checked_sub(report.total_scalar_bytes)?,
    })
}
