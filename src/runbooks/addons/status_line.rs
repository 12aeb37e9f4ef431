//! Where a deploy stands, by kapp's output.

use serde::{Deserialize, Serialize};

use crate::text::{between, redact};

const RETRYABLE: &str = "Retryable error: ";

const WAITING_ON: &str = "---- waiting on ";

/// The one line of kapp's output that tells where a deploy stands. The rest may show the package's values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct DeployStatusLine(String);

impl From<String> for DeployStatusLine {
    fn from(output: String) -> Self {
        let from_mark = |line: &str| Some(redact(line.get(line.find(RETRYABLE).or(line.find(WAITING_ON))?..)?));
        Self(output.lines().rev().find_map(from_mark).unwrap_or_default())
    }
}

impl DeployStatusLine {
    pub fn retryable_error(&self) -> Option<&str> {
        self.0.strip_prefix(RETRYABLE)
    }

    /// As in `---- waiting on 1 changes [4/5 done] ----`, where no change is left to be applied.
    pub fn has_applied_everything(&self) -> bool {
        let number = |open, close| between(&self.0, open, close)?.parse::<u64>().ok();
        let (awaited, done, all) = (number(WAITING_ON, " "), number("[", "/"), number("/", " "));
        all.is_some() && awaited.zip(done).map(|(awaited, done)| awaited.saturating_add(done)) == all
    }
}
