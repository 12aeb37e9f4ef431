//! CEL as Kubernetes has it. An expression gives the value that an API server would, or is refused.
//!
//! `expression` parses, and `rewrite` checks the tree and corrects it where the `cel` crate differs. `functions`, `patterns`,
//! `quantity` and `version` add what the crate lacks. `evaluator` runs the result, and `meter` bounds its work.

mod evaluator;
mod expression;
mod functions;
mod meter;
mod patterns;
mod quantity;
mod rewrite;
#[cfg(test)]
mod tests;
mod types;
mod version;

pub use evaluator::{Evaluator, Related, with_object};
pub use expression::{Expression, Fault, Paths, Scope};
