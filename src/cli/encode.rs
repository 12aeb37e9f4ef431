//! JSON and YAML for output. Control and direction characters are escaped, so a terminal shows what is there.

use serde::Serialize;

use super::outcome::Error;
use crate::text::is_control_or_bidi;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DataFormat {
    Json,
    Yaml,
}

/// For a command that has text for people too.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    Yaml,
}

impl ReportFormat {
    pub fn render(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<String, Error> {
        match self {
            Self::Text => Ok(text()),
            Self::Json => DataFormat::Json.encode(value),
            Self::Yaml => DataFormat::Yaml.encode(value),
        }
    }
}

/// For a command whose output also goes into a report or a pull request.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DocumentFormat {
    Text,
    Json,
    Yaml,
    Markdown,
}

impl DocumentFormat {
    pub fn render(
        self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
        markdown: impl FnOnce() -> String,
    ) -> Result<String, Error> {
        match self {
            Self::Text => Ok(text()),
            Self::Json => DataFormat::Json.encode(value),
            Self::Yaml => DataFormat::Yaml.encode(value),
            Self::Markdown => Ok(markdown()),
        }
    }
}

/// Those that neither encoder escapes by itself in every case.
fn needs_escape(c: char) -> bool {
    is_control_or_bidi(c) && c > '~'
}

fn escape(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut text, c| {
        if needs_escape(c) {
            text.push_str(&format!("\\u{:04x}", u32::from(c)))
        } else {
            text.push(c)
        }
        text
    })
}

fn yaml(value: &impl Serialize) -> Result<String, Error> {
    // Folded lines would break the commands in advice, and make for noisy diffs.
    Ok(serde_saphyr::to_string_with_options(value, serde_saphyr::ser_options! { prefer_block_scalars: false })?)
}

impl DataFormat {
    pub fn encode(self, value: &impl Serialize) -> Result<String, Error> {
        match self {
            Self::Json => Ok(escape(&serde_json::to_string_pretty(value).map_err(std::io::Error::from)?) + "\n"),
            Self::Yaml => match yaml(value)? {
                // YAML has escapes only within double quotes, which the encoder cannot be made to use. JSON is YAML too.
                text if text.contains(needs_escape) => Self::Json.encode(value),
                text => Ok(text),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn hostile_characters_are_escaped_and_read_back_as_they_were() {
        for name in ["a\u{202e}b", "a\u{1b}[2J", "a\u{9b}2J\u{7f}", "a\u{2028}\u{200f}\\u202e"] {
            for format in [DataFormat::Json, DataFormat::Yaml] {
                let text = format.encode(&json!({"name": name})).unwrap();
                assert!(!text.contains(|c| is_control_or_bidi(c) && c != '\n'), "{text:?}");
                assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap()["name"], name);
            }
        }
    }
}
