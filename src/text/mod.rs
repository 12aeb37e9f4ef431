//! Text on its way from a cluster to a person: without credentials, terminal codes or shell syntax.

mod redact;

pub use redact::{Message, redact, redact_log};

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// Whether a character makes a terminal or an editor show other text than there is.
pub fn is_control_or_bidi(c: char) -> bool {
    let is_direction =
        matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || is_direction || matches!(c, '\u{2028}' | '\u{2029}')
}

/// One line that a terminal shows as it is.
pub fn one_line(text: &str) -> String {
    let words: Vec<_> =
        text.split_ascii_whitespace().map(|word| word.replace(is_control_or_bidi, "\u{fffd}")).collect();
    words.join(" ")
}

/// At most `limit` bytes. The middle goes, because wrapped errors keep their cause at the end.
pub fn clip(text: &str, limit: usize) -> String {
    const GAP: &str = " … ";
    if text.len() <= limit {
        return text.to_owned();
    }
    let half = limit.saturating_sub(GAP.len()) / 2;
    let (head, tail) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    format!("{}{GAP}{}", &text[..head], &text[tail..])
}

/// One shell word.
pub fn quote(word: &str) -> String {
    shlex::try_quote(&one_line(word)).map(Cow::into_owned).unwrap_or_default()
}

/// A short, stable fingerprint of several parts.
pub fn digest(parts: &[&str]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hash.finalize().iter().take(6).map(|byte| format!("{byte:02x}")).collect()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(5).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The text between two marks, or up to the end if the second is absent.
pub fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    text.split_once(open)?.1.split(close).next()
}

/// The verdict of the first row that has a phrase in `message`. Phrases are lower case.
pub fn first_match<T: Copy>(message: &str, rows: &[(T, &[&str])]) -> Option<T> {
    let message = one_line(message).to_lowercase();
    rows.iter().find(|(_, phrases)| phrases.iter().any(|phrase| message.contains(phrase))).map(|row| row.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_stays_one_bounded_inert_word(text in "(?s).{0,80}", limit in 8usize..100) {
            prop_assert!(clip(&text, limit).len() <= limit);
            prop_assert!(!one_line(&text).contains(char::is_control));
            prop_assert_eq!(shlex::split(&quote(&text)), Some(vec![one_line(&text)]));
        }
    }
}
