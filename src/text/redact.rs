//! Takes what looks like a credential out of text that other programs wrote.

use std::{fmt, ops::Deref, sync::LazyLock};

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

/// A message that another program wrote. What looks like a credential is gone once it is read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct Message(String);

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self(redact(&text))
    }
}

impl Deref for Message {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How the names of fields that hold a credential end.
#[rustfmt::skip]
const FIELDS: [&str; 12] = [
    "password", "passwd", "secret", "token", "signature", "sig", "credential", "apikey", "api_key", "accesskey",
    "access_key", "accountkey",
];

static CREDENTIALS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    // The groups are the parts to keep.
    [
        r"()-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?",
        r"()eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        // A port, which begins with a digit, is no password.
        r"(://)(?:[^/\s@]*:[^/\s@]+|[^/\s@]{8,}|[\w.-]+:[^\s@\d][^\s@]*)@",
        r"(\b[\w.-]+:)[^\s@]+(@tcp\()",
        r"(?i)(\bpassw(?:or)?d: +)\S+",
        r#"(hooks\.slack\.com/services/|/api/webhooks/|/webhookb2/|/bot\d+:)[^\s"]+"#,
        r"((?:Bearer|Basic) )[\w.~+/=-]{16,}",
        // Go's YAML parser quotes what it could not read.
        r"(cannot unmarshal [^`\n]*`)[^`]*(`)",
        // ytt quotes the lines of a values file, whatever they hold.
        r"(\b\d+ \| +(?:- )?[\w.-]+: +)[^\n]+",
        &format!(r#"(?i)((?:{})(?:=|\\?":\s*\\?"))[^\s&"\\]+"#, FIELDS.join("|")),
    ]
    .iter()
    .flat_map(|pattern| Regex::new(pattern))
    .collect()
});

/// Matching is the slow part of reading a large dump, and most messages need none.
fn may_hold_credential(text: &str) -> bool {
    let is_field = |before: &str| {
        let name = before.trim_end_matches('\\').as_bytes();
        let tail = |word: &str| name.get(name.len().saturating_sub(word.len())..).unwrap_or_default();
        FIELDS.iter().any(|word| tail(word).eq_ignore_ascii_case(word.as_bytes()))
    };
    ["-----", "eyJ", "Bearer ", "Basic ", " | ", "unmarshal", "@tcp(", "assw", "ASSW", "hooks.", "/webhook", "/bot"]
        .iter()
        .any(|hint| text.contains(hint))
        || (text.contains('@') && text.contains("://"))
        || text.split(['=', '"']).any(is_field)
}

pub fn redact(text: &str) -> String {
    let mut text = text.to_owned();
    if may_hold_credential(&text) {
        for pattern in CREDENTIALS.iter() {
            text = pattern.replace_all(&text, "${1}[redacted]${2}").into_owned();
        }
    }
    text
}

/// A program may log anything, so more is taken out of a log than out of a controller's message.
pub fn redact_log(line: &str) -> String {
    static IN_LOGS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        [
            r"(?i)(authorization: *).+",
            r#"(?i)((?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|key|auth(?:orization)?)\\?['"]?\s*[:=]>?\s*)(?:"[^"]*"|'[^']*'|(?:Bearer |Basic )?[^\s,;&)]+)"#,
            r#"(?i)((?:password|identified by) +)(?:"[^"]*"|'[^']*')"#,
            r"(?i)(--?(?:password|passwd|secret|token|[\w-]*key) +)\S+",
            r"(\s|^|//)[^\s/:@]*:[^\s@]+(@)",
            r"()\b(?:[A-Za-z0-9+_]{32,}={0,2}|AKIA[A-Z0-9]{16}|(?:xox[a-z]|sk|glpat)-[\w-]{16,})",
        ]
        .iter()
        .flat_map(|pattern| Regex::new(pattern))
        .collect()
    });
    let line = redact(line).split_inclusive([' ', '=', '"', '\'']).map(without_base64).collect();
    IN_LOGS.iter().fold(line, |line: String, pattern| pattern.replace_all(&line, "${1}[redacted]${2}").into_owned())
}

/// Unlike a path, a key in base64 has letters of both cases and digits, and little else. `word` may end in a separator.
fn without_base64(word: &str) -> String {
    let (body, end) = word.split_at(word.trim_end_matches([' ', '=', '"', '\'']).len());
    let has = |class: fn(&u8) -> bool| body.as_bytes().iter().any(class);
    let is_base64 = body.len() >= 32 && body.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
    let is_mixed = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase) && has(u8::is_ascii_digit);
    if is_base64 && is_mixed { format!("[redacted]{end}") } else { word.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[rustfmt::skip]
    fn credentials_are_redacted_and_their_context_is_kept() {
        for (text, expected) in [
            ("Get https://bob:hunter2@host/v2", "Get https://[redacted]host/v2"),
            ("token eyJhbGciOiJSUzI1.eyJhdWQiOlsiaH.c2ln rejected", "token [redacted] rejected"),
            ("blob?X-Amz-Signature=abc123&x=1", "blob?X-Amz-Signature=[redacted]&x=1"),
            ("Authorization: Bearer 0123456789abcdef0123", "Authorization: Bearer [redacted]"),
            (r#"{"password": "hunter2"}"#, r#"{"password": "[redacted]"}"#),
            ("-----BEGIN EC PRIVATE KEY-----\nMHcC\n-----END EC PRIVATE KEY----- x", "[redacted] x"),
            ("values.yaml:\n 7 |   pin: 8374 9201\n = found", "values.yaml:\n 7 |   pin: [redacted]\n = found"),
            ("redis://:hunter2@cache and https://ghp_hunter2@host", "redis://[redacted]cache and https://[redacted]host"),
            ("cannot unmarshal !!str `hunter2` into T", "cannot unmarshal !!str `[redacted]` into T"),
            ("postgres://u:hun/ter2@db/x", "postgres://[redacted]db/x"),
            ("root:hunter2@tcp(db) with password: hunter2", "root:[redacted]@tcp(db) with password: [redacted]"),
            (r#"Post "https://hooks.slack.com/services/T0/B0/x": EOF"#, r#"Post "https://hooks.slack.com/services/[redacted]": EOF"#),
            ("ssh://git@host/a oci://host:5000/a@sha256:0f", "ssh://git@host/a oci://host:5000/a@sha256:0f"),
            (r#"secret "pull" not found for a@sha256:0f"#, r#"secret "pull" not found for a@sha256:0f"#),
        ] {
            assert_eq!(redact(text), expected);
            assert_eq!(redact(expected), expected, "a dump is read twice, so this must not change again");
        }
    }

    #[test]
    fn every_credential_field_is_matched_and_an_ordinary_message_is_spared_the_matching() {
        for field in FIELDS.map(str::to_uppercase) {
            for (between, end) in [("=", ""), (r#"": ""#, r#"""#), (r#"\":\""#, r#"\""#)] {
                let with = |value| format!("my_{field}{between}{value}{end}");
                assert_eq!(redact(&with("hunter2")), with("[redacted]"));
            }
        }
        assert!(!may_hold_credential(r#"secrets "a": exceeded quota: q, requested: secrets=1, for a@sha256:0f"#));
    }
}
