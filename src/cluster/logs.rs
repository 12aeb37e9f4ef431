//! The few lines of a container's log that may say why it ended.

use std::{collections::HashMap, sync::LazyLock};

use regex_lite::Regex;

use crate::{
    api::Crash,
    text::{clip, one_line, redact_log},
};

const LINES_READ: usize = 200;
const LINES_SHOWN: usize = 3;
const LINE_BYTES: usize = 400;

static TELLING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = "error|fatal|panic|exception|caused by|fail|denied|refused|cannot|can't|unable|not found|no such|in use|invalid";
    Regex::new(&format!(r"^[EF]\d{{4}} |(?i:{words})")).ok()
});

/// The last lines that tell of a failure, or else the last of all. Each is redacted.
pub fn telling_lines(log: &str) -> Vec<String> {
    // Those of a stack trace name many an exception, and say nothing.
    let is_frame = |line: &&str| line.starts_with([' ', '\t']) && line.trim_start().starts_with("at ");
    // The lines are read from the end, so a key's END comes first.
    let mut is_in_key = false;
    let is_outside_keys = |line: &&str| {
        let was_in_key = is_in_key || line.contains("-----END ");
        is_in_key = was_in_key && !line.contains("-----BEGIN ");
        !was_in_key
    };
    let lines = log.lines().rev().filter(is_outside_keys).filter(|line| !line.trim().is_empty() && !is_frame(line));
    let tail: Vec<_> = lines.take(LINES_READ).collect();
    let is_telling = |line: &&&str| TELLING.as_ref().is_some_and(|words| words.is_match(&clip(line, 4 * LINE_BYTES)));
    let telling: Vec<_> = tail.iter().filter(is_telling).copied().collect();
    let mut lines: Vec<String> = Vec::new();
    for line in if telling.is_empty() { tail } else { telling } {
        let line = clip(&one_line(&redact_log(line)), LINE_BYTES);
        if !lines.contains(&line) {
            lines.push(line);
        }
        if lines.len() == LINES_SHOWN {
            break;
        }
    }
    lines.reverse();
    lines
}

/// The logs that were saved beside objects, by namespace, pod and container, and by whether each is of a previous run.
#[derive(Default)]
pub struct Logs(HashMap<([String; 3], bool), Vec<String>>);

/// One of those.
pub struct SavedLog<'a> {
    /// Its namespace, pod and container.
    pub of: [&'a str; 3],
    pub is_previous: bool,
    pub text: &'a str,
}

impl Logs {
    pub fn add(&mut self, log: &SavedLog) {
        self.0.insert((log.of.map(str::to_owned), log.is_previous), telling_lines(log.text));
    }

    /// While a container waits to be restarted, its current log is that of the run that crashed.
    pub fn of(&self, crash: &Crash) -> Option<Vec<String>> {
        let name = [&crash.namespace, &crash.pod, &crash.container].map(String::clone);
        let saved = [crash.has_restarted, false].map(|is_previous| self.0.get(&(name.clone(), is_previous)));
        saved.into_iter().flatten().find(|lines| !lines.is_empty()).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[rustfmt::skip]
    fn the_lines_that_tell_of_a_failure_are_picked_and_redacted() {
        for (log, expected) in [
            ("starting\nERROR bind: address already in use\nbye\n", &["ERROR bind: address already in use"][..]),
            ("a\nb\n\nc\nd\n", &["b", "c", "d"]),
            ("Caused by: Access denied\n\tat a.b.SqlException.make(X.java:1)\n", &["Caused by: Access denied"]),
            ("error\nerror\nerror\n", &["error"]),
            ("fatal: login with password: hunter2 failed", &["fatal: login with password: [redacted] failed"]),
            ("cannot open root:hunter2@tcp(db:3306)/shop", &["cannot open [redacted]@tcp(db:3306)/shop"]),
            ("invalid key 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b", &["invalid key [redacted]"]),
            ("loading\n-----BEGIN PRIVATE KEY-----\nMIIE\nab==\n-----END PRIVATE KEY-----\n", &["loading"]),
            ("error with wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY in /var/lib/data/of/the/shop/and/its/cart", &["error with [redacted] in /var/lib/data/of/the/shop/and/its/cart"]),
            ("invalid header Authorization: Token hunter2", &["invalid header Authorization: [redacted]"]),
            (r#"failed {\"pass\":\"hunter2\"} password 'hunter2'"#, &[r#"failed {\"pass\":[redacted] password [redacted]"#]),
            ("\u{1b}[31mpanic", &["\u{fffd}[31mpanic"]),
            ("", &[]),
        ] {
            assert_eq!(telling_lines(log), expected, "{log}");
        }
    }
}
