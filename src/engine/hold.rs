//! Why a plan may not go on.

use crate::api::{Cause, HoldReason};

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub reason: HoldReason,
    pub message: String,
    pub causes: Vec<Cause>,
}

impl Hold {
    pub fn new(reason: HoldReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), causes: Vec::new() }
    }

    /// `Unsafe` for these causes, if there are any.
    pub fn unless_clear(causes: impl IntoIterator<Item = Cause>) -> Result<(), Self> {
        let causes = Cause::grouped(causes);
        let Some(first) = causes.first() else { return Ok(()) };
        let first = Self::from(first.clone());
        Err(Self { causes, ..first })
    }
}

impl From<Cause> for Hold {
    fn from(cause: Cause) -> Self {
        let message = format!("held until this clears: {}", cause.message);
        Self { reason: HoldReason::Unsafe, message, causes: vec![cause] }
    }
}
